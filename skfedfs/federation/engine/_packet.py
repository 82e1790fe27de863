"""The one form in which anything travels: a JSON header and named numeric arrays."""

import hashlib
import json
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from skfedfs.federation.engine._halves import Arrays

T = TypeVar("T")

_COMPACT = json.JSONEncoder(separators=(",", ":"))


class MalformedPacketError(ValueError):
    """A packet is not what the protocol calls for at this step."""


@dataclass(frozen=True)
class Packet:
    """One message. The header of a message to a client names its ``step`` and ``round``."""

    header: dict[str, Any] = field(default_factory=dict)
    arrays: Arrays = field(default_factory=dict)
    _readings: dict[Hashable, Any] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def once(self, key: Hashable, read: Callable[[], T]) -> T:
        """Return what `read` makes of this packet, which all clients in a process then share.

        It must depend on the packet and on `key` alone, and nobody may change it.
        """
        if key not in self._readings:
            self._readings[key] = read()
        return self._readings[key]

    @cached_property
    def nbytes(self) -> int:
        """The length of the header as compact JSON, plus each array's name and contents."""
        header = len(_COMPACT.encode(self.header)) if self.header else len("{}")
        return header + sum(len(name) + array.nbytes for name, array in self.arrays.items())


def check_arrays(
    arrays: Arrays, shapes: Mapping[str, tuple[int, ...]], dtype: DTypeLike = np.float64
) -> None:
    """Require exactly these names and shapes, this type, and finite values."""
    if arrays.keys() != shapes.keys():
        raise MalformedPacketError(f"expected the arrays {sorted(shapes)}, got {sorted(arrays)}")
    for name, shape in shapes.items():
        array = arrays[name]
        if array.shape != shape or array.dtype != dtype:
            raise MalformedPacketError(
                f"expected {name!r} as {np.dtype(dtype)} of shape {shape}, "
                f"got {array.dtype} of shape {array.shape}"
            )
        if array.dtype.kind == "f" and np.count_nonzero(np.isfinite(array)) < array.size:
            raise MalformedPacketError(f"{name!r} holds NaN or infinity")


def digest_of(arrays: Arrays) -> str:
    """Digest the names, types, shapes and contents of arrays."""
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
