"""The uploads of one total as one vector of integers, each array in a format of its own."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from skfedfs._utils import Array
from skfedfs.federation.engine._halves import Plan
from skfedfs.federation.privacy._fixed_point import (
    COUNTS,
    UNITLESS,
    FixedPoint,
    in_blocks,
    limbs,
    wrap,
)
from skfedfs.federation.privacy._primitives import MASK_BLOCK, keystreams

#: The format and the number of entries of each array.
Formats = list[tuple[FixedPoint, int]]


def formats_of(plan: Plan, exact: bool, weighted: bool, n_terms: int) -> Formats:
    """Choose the formats of an upload. Rows' weights may have any unit, and so may their sums."""
    codes = dict.fromkeys(() if weighted else (*plan.counts, *plan.unitless), UNITLESS)
    if exact and not (weighted or plan.averaged or plan.release):
        codes |= dict.fromkeys(plan.counts, COUNTS)
    codes |= {name: FixedPoint.holding(bound, n_terms) for name, bound in plan.bounds.items()}
    other = FixedPoint.choose(exact)
    return [(codes.get(name, other), prod(shape)) for name, shape in plan.shapes.items()]


class Mask(NamedTuple):
    """The key of a stream of uniform limbs, and whether they are added or subtracted."""

    key: bytes
    added: bool = True

    def __neg__(self) -> "Mask":
        return Mask(self.key, not self.added)


class VectorLayout:
    """Sorts a vector's entries by format, the narrowest first, and holds all their limbs in a row.

    An entry of one word is one limb, which wraps around by itself. Within a wider format, the
    lowest limbs of all entries come first, then the next, and so on. Masks and other clients'
    vectors are then added limb by limb, whatever the formats.
    """

    def __init__(self, formats: Iterable[tuple[FixedPoint, int]]) -> None:
        spans, self.size = defaultdict(list), 0
        for code, size in formats:
            spans[code].append(slice(self.size, self.size + size))
            self.size += size
        self._spans = dict(sorted(spans.items()))
        self._counts = {code: sum(s.stop - s.start for s in spans[code]) for code in spans}
        #: A format that can hold any of the entries.
        self.widest = max(UNITLESS, *spans)
        self.n_words = sum(code.bits // 64 * size for code, size in self._counts.items())
        self._n_short = sum(size for code, size in self._counts.items() if code.bits == 64)

    def zeros(self) -> Array:
        """Return the limbs of a vector of zeros, to add others to."""
        return np.zeros(2 * self.n_words - self._n_short, dtype=np.int64)

    def limbs(self, values: Array, n_terms: int) -> Array:
        """Return the limbs of one of `n_terms` vectors, unless their total could overflow."""
        vector = self.zeros()
        for code, rows in self._parts(vector):
            own = np.concatenate([values[span] for span in self._spans[code]])
            if code.bits == 64:
                rows[:, 0] = code.scaled(own, n_terms)
                continue
            for into, block in zip(in_blocks(rows), code.limb_blocks(own, n_terms), strict=True):
                into[:] = block
        return vector

    def mask(self, vector: Array, masks: Sequence[Mask]) -> Array:
        """Add the masks to a vector of limbs in place, and return it."""
        keys, numbers = [mask.key for mask in masks], count()
        operations = [np.add if mask.added else np.subtract for mask in masks]
        for part, dtype in (vector[: self._n_short], "<i8"), (vector[self._n_short :], "<u4"):
            step = MASK_BLOCK // np.dtype(dtype).itemsize
            for block in (part[start : start + step] for start in range(0, len(part), step)):
                streams = keystreams(keys, next(numbers), len(block), dtype)
                for operation, stream in zip(operations, streams, strict=True):
                    operation(block, stream, block)
        return vector

    def words(self, vector: Array) -> Array:
        """Carry through a sum of limbs in place, and return the words that travel."""
        for _, rows in self._parts(vector):
            for lower, higher in pairwise(rows.T):
                higher += lower >> 32
        words, short = np.empty(self.n_words, "<u8"), self._n_short
        words[:short], limbs(words)[2 * short :] = vector[:short], vector[short:]  # the low bits
        return words

    def add(self, total: Array, words: Array) -> None:
        """Add a vector as it has travelled to a sum of limbs."""
        short = self._n_short
        total[:short] += words[:short].view(np.int64)
        total[short:] += limbs(words[short:])

    def decode(self, vector: Array) -> Array:
        """Return the floats that a sum of limbs stands for."""
        values = np.empty(self.size)
        for code, rows in self._parts(vector):
            own = rows[:, 0] * 2.0**-code.fraction if code.bits == 64 else code.decode(wrap(rows))
            for span in self._spans[code]:
                values[span], own = np.split(own, [span.stop - span.start])
        return values

    def _parts(self, vector: Array) -> Iterator[tuple[FixedPoint, Array]]:
        """Yield each format, and a view with a row of limbs for each of its entries."""
        start = 0
        for code in self._spans:
            shape = 1 if code.bits == 64 else code.bits // 32, self._counts[code]
            yield code, vector[start : (start := start + prod(shape))].reshape(shape).T
