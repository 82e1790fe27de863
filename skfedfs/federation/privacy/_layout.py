"""The uploads of one total as one vector of integers, each array in a format of its own."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from math import prod

import numpy as np

from skfedfs._utils import Array
from skfedfs.federation.engine._halves import Plan
from skfedfs.federation.privacy._fixed_point import UNITLESS, FixedPoint, in_blocks, wrap

#: The format and the number of entries of each array.
Formats = list[tuple[FixedPoint, int]]


def formats_of(plan: Plan, exact: bool, weighted: bool) -> Formats:
    """Choose the formats of an upload. Rows' weights may have any unit, and so may their sums."""
    unitless = () if weighted else (*plan.counts, *plan.unitless)
    return [
        (UNITLESS if name in unitless else FixedPoint.choose(exact), prod(shape))
        for name, shape in plan.shapes.items()
    ]


class Layout:
    """Sorts a vector's entries by format, the narrowest first, and holds all their limbs in a row.

    Within a format, the lowest limbs of all entries come first, then the next, and so on. Masks and
    other clients' vectors are then added limb by limb, whatever the formats.
    """

    def __init__(self, formats: Iterable[tuple[FixedPoint, int]]) -> None:
        codes, sizes = zip(*formats, strict=True)
        bits = np.repeat(np.array([code.bits for code in codes], dtype=np.int16), sizes)
        self._chosen = {code: bits == code.bits for code in sorted(set(codes))}
        self._counts = {code: np.count_nonzero(each) for code, each in self._chosen.items()}
        #: A format that can hold any of the entries.
        self.widest = max(codes)
        self.size, self.n_words = len(bits), int(bits.sum(dtype=np.int64)) // 64

    def zeros(self) -> Array:
        """Return the limbs of a vector of zeros, to add others to."""
        return np.zeros(2 * self.n_words, dtype=np.int64)

    def limbs(self, values: Array, n_terms: int) -> Array:
        """Return the limbs of one of `n_terms` vectors, unless their total could overflow."""
        limbs = self.zeros()
        for code, chosen, rows in self._parts(limbs):
            blocks = code.limb_blocks(values[chosen], n_terms)
            for into, block in zip(in_blocks(rows), blocks, strict=True):
                into[:] = block
        return limbs

    def words(self, limbs: Array) -> Array:
        """Carry through a sum of limbs in place, and return the words that travel."""
        for _, _, rows in self._parts(limbs):
            for block in in_blocks(rows):
                for lower, higher in pairwise(block.T):
                    higher += lower >> 32
        return limbs.astype("<u4").view("<u8")  # the cast keeps the low bits

    def decode(self, limbs: Array) -> Array:
        """Return the floats that a sum of limbs stands for."""
        values = np.empty(self.size)
        for code, chosen, rows in self._parts(limbs):
            values[chosen] = code.decode(wrap(rows))
        return values

    def _parts(self, limbs: Array) -> Iterator[tuple[FixedPoint, Array, Array]]:
        """Yield each format, which entries have it, and a view with a row of limbs for each."""
        start = 0
        for code, chosen in self._chosen.items():
            shape = code.bits // 32, self._counts[code]
            yield code, chosen, limbs[start : (start := start + prod(shape))].reshape(shape).T
