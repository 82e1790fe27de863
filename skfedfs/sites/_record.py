"""What the ledger says of a run's steps and uploads."""

from collections import Counter
from collections.abc import Iterable
from math import prod
from typing import Any

from skfedfs import _registry
from skfedfs.federation import Run

#: The step that uploads an array, the array's name, and its shape.
Upload = tuple[str, str, tuple[int, ...]]


def step_entries(run: Run) -> list[dict[str, Any]]:
    """List each step once: its method, how often it is fitted, and what protects its uploads."""
    found = Counter[tuple[str, str, bool, bool, bool]]()
    for index, stage in enumerate(run.stages):
        entry = _registry.entry_of(stage.owner or stage.estimator)
        assert entry is not None
        if stage.sends:
            parts = run.federation(index)
            protection = parts.encryption is not None, parts.privacy is not None
            found[stage.name, entry.name, True, *protection] += 1
        elif stage.local:
            found[stage.name, entry.name, False, False, False] += 1
    keys = "name", "method", "uploads", "secure_sum", "noise", "fits"
    return [dict(zip(keys, [*step, n], strict=True)) for step, n in found.items()]


def arrays_in(uploads: Iterable[Upload]) -> list[dict[str, Any]]:
    """List each array once, with its bytes as 64-bit numbers, before any mask or compression."""
    return [
        {"step": step, "name": name, "shape": list(shape), "bytes": 8 * prod(shape), "times": n}
        for (step, name, shape), n in Counter(uploads).items()
    ]
