"""Vectors of wide fixed-point integers, added modulo a power of two."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import frexp

import numpy as np

from skfedfs._utils import Array

_LIMB_BITS = 32
#: Entries worked on at a time, so that their limbs stay in the processor's cache.
_BLOCK = 4096


@dataclass(frozen=True, order=True)
class FixedPoint:
    """Numbers as two's-complement integers of `bits` bits, `fraction` of them after the point.

    An encoded vector has a row of little-endian 64-bit words for each entry. While it is being
    added up it is held as *limbs*: 32 bits to an int64, so that 2³⁰ terms can be added or
    subtracted before `wrap` has to carry.
    """

    bits: int
    fraction: int

    @classmethod
    def choose(cls, exact: bool) -> "FixedPoint":
        """Return the format for sums of squares if `exact`, or else for scores and updates."""
        return cls(320, 160) if exact else cls(192, 128)

    @classmethod
    def holding(cls, bound: float, n_terms: int) -> "FixedPoint":
        """Return the finest format of one word for `n_terms` values, none larger than `bound`."""
        return cls(64, 63 - n_terms.bit_length() - frexp(bound)[1])

    def magnitude_bits(self, n_terms: int) -> int:
        """Return the bits that each of `n_terms` integers may fill if their sum is to fit."""
        return self.bits - 1 - n_terms.bit_length()

    def encode(self, values: Array, n_terms: int) -> Array:
        """Encode one of `n_terms` vectors, unless their total could overflow."""
        return np.concatenate(
            [wrap(block.astype(np.int64)) for block in self.limb_blocks(values, n_terms)]
        )

    def scaled(self, values: Array, n_terms: int) -> Array:
        """Return the integers of one of `n_terms` vectors as floats, if their total must fit."""
        # These messages reach the coordinator, so they quote no value.
        with np.errstate(over="ignore"):
            scaled = np.asarray(values, dtype=np.float64) * 2.0**self.fraction
        np.rint(scaled, out=scaled)
        limit = 2.0 ** self.magnitude_bits(n_terms)
        if not -limit < scaled.min(initial=0) <= scaled.max(initial=0) < limit:
            if not np.isfinite(values).all():
                raise ValueError("The upload holds NaN or infinity.")
            raise ValueError(
                f"The upload holds a value of {limit / 2.0**self.fraction:.2g} or more, so the "
                "encrypted total could overflow. Scale the features down."
            )
        return scaled

    def limb_blocks(self, values: Array, n_terms: int) -> Iterator[Array]:
        """Do as `encode`, but yield the limbs as floats, a block at a time and not yet wrapped."""
        for rest in in_blocks(self.scaled(values, n_terms)):
            # Powers of two scale exactly, and the subtraction only clears leading bits.
            leading = np.trunc(rest / self._units[:, None])
            leading[:-1] -= leading[1:] * 2.0**_LIMB_BITS
            yield leading.T

    def decode(self, words: Array) -> Array:
        """Return the floats that an encoded vector stands for."""
        return np.concatenate([self._decode(block) for block in in_blocks(words)])

    def from_bytes(self, data: bytes) -> Array:
        """Read little-endian integers as an encoded vector."""
        return np.frombuffer(data, dtype="<u8").reshape(-1, self.bits // 64)

    @property
    def _units(self) -> Array:
        return 2.0 ** np.arange(0, self.bits, _LIMB_BITS)

    def _decode(self, words: Array) -> Array:
        sign = np.where(words[:, -1] >> np.uint64(63), -1, 1).astype(np.int64)
        magnitude = limbs(wrap(limbs(words) * sign[:, None]))
        values = np.zeros(len(words))
        for place, unit in enumerate(self._units * 2.0**-self.fraction):
            values += magnitude[:, place] * unit
        return sign * values


#: The formats of sums whose size no unit changes, and of counts without noise.
UNITLESS, COUNTS = FixedPoint(128, 64), FixedPoint(64, 12)


def in_blocks(vector: Array) -> Iterator[Array]:
    """Yield views of consecutive entries of a vector, which may be empty."""
    for start in range(0, max(len(vector), 1), _BLOCK):
        yield vector[start : start + _BLOCK]


def limbs(words: Array) -> Array:
    """View an encoded vector as limbs."""
    return np.ascontiguousarray(words, dtype="<u8").view("<u4")


def wrap(total: Array) -> Array:
    """Carry through a sum of limbs, drop the last carry and return the encoded vector."""
    digits = np.empty(total.shape, dtype="<u4")
    carry = np.zeros(len(total), dtype=np.int64)
    for place in range(total.shape[1]):
        carry += total[:, place]
        digits[:, place] = carry  # the cast keeps the low bits
        carry >>= _LIMB_BITS
    return digits.view("<u8")
