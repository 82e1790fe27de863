"""Which rows of each client a stage uses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from skfedfs._utils import Array
from skfedfs.federation.engine._random import stream


@dataclass(frozen=True)
class Fold:
    """Which rows of each client a stage uses: by default, all.

    Either part `number` of `count` is set aside at every client, or the whole of the `clients` is.
    The stage uses the other rows or, with `held_out`, those.
    """

    number: int = 0
    count: int = 0
    clients: tuple[str, ...] = ()
    held_out: bool = False

    def rows(self, name: str, parts: Array) -> Array:
        """Return the positions of the rows that a client uses, given the part of each."""
        if self.count:
            return np.flatnonzero((parts == self.number) == self.held_out)
        return np.arange(len(parts) * self.takes(name))

    def size(self, name: str, n_rows: int, part_sizes: Sequence[int]) -> int:
        """Count those rows, given the rows in each part."""
        if self.count:
            return part_sizes[self.number] if self.held_out else n_rows - part_sizes[self.number]
        return n_rows * self.takes(name)

    def takes(self, name: str) -> bool:
        """Tell whether the client `name` has a part in this fold, if it has rows enough."""
        return bool(self.count) or (name in self.clients) == self.held_out

    @property
    def training(self) -> "Fold":
        """The rows that are not set aside."""
        return replace(self, held_out=False) if self.held_out else self


def deal_parts(name: str, n_rows: int, count: int, groups: Array | None = None) -> Array:
    """Deal a client's rows, or whole groups of them, evenly to `count` parts.

    No seed has a say, for a coordinator that chose folds could isolate a row.
    """
    if not count:
        return np.zeros(n_rows, dtype=np.int8)
    codes = np.arange(n_rows) if groups is None else pd.factorize(groups)[0]
    rng = stream(0, "folds", name)
    return ((rng.permutation(codes.max() + 1) + rng.integers(count)) % count)[codes]
