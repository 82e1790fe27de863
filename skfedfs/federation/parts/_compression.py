"""Sparsified, quantised and packed uploads."""

from math import ceil
from numbers import Integral

import numpy as np

from skfedfs._utils import Array
from skfedfs._validation import SHARE, Interval
from skfedfs.federation.engine._halves import LOSS, Arrays, Plan
from skfedfs.federation.engine._packet import MalformedPacketError, check_arrays
from skfedfs.federation.parts._part import Part

_RANGE = np.dtype("<f8")
_RANGE_BYTES = 4 * _RANGE.itemsize
#: Each byte with its bits reversed: numbers are packed lowest bit first.
_REVERSED = np.packbits(np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little"))


class Compression(Part):
    """Send only the largest entries of each upload, at a few bits each.

    What is lost is carried into the next round: a model update has the last round's error added
    to it, and a vector of scores is sent as its difference from what the server already holds.
    Positions are packed as a bitmap or as a list, whichever is shorter.

    Parameters
    ----------
    keep : float, default=0.25
        The share of the entries to send, the largest by magnitude.
    bits : int or None, default=8
        Bits per value, from 1 to 32: a sign, and a level between the smallest and the largest
        magnitude of that sign. None sends the values as they are.

    Examples
    --------
    >>> from skfedfs.federation import Compression, Federation
    >>> Federation(compression=Compression(keep=0.1, bits=4))
    Federation(compression=Compression(bits=4, keep=0.1))
    """

    _parameter_constraints = {
        "keep": [SHARE],
        "bits": [Interval(Integral, 1, 32, closed="both"), None],
    }

    def __init__(self, keep: float = 0.25, bits: int | None = 8) -> None:
        self.keep = keep
        self.bits = bits

    def _encode(self, upload: Arrays, plan: Plan, memory: Arrays) -> Arrays:
        """Pack `upload`, and note in the sender's `memory` what the receiver still lacks."""
        check_arrays(upload, plan.shapes)
        if not plan.compressible:
            return upload
        vector = plan._without_loss._flatten(upload)
        owed = vector + memory.get("error", 0.0) - memory.get("held", 0.0)
        packed, sent = self._pack(owed)
        if plan.nature == "level":
            memory["held"] = memory.get("held", 0.0) + sent
        elif plan.nature == "step":
            memory["error"] = owed - sent
        return {"packed": packed} | _loss(upload)

    def _decode(self, message: Arrays, plan: Plan, memory: Arrays) -> Arrays:
        """Undo `_encode`, with the receiver's `memory` of this sender."""
        if not plan.compressible:
            return message
        plan, rest = plan._without_loss, {k: v for k, v in message.items() if k != LOSS}
        check_arrays(rest, {"packed": (self._n_bytes(plan._size),)}, np.uint8)
        with np.errstate(all="ignore"):
            vector = self._unpack(message["packed"], plan._size) + memory.get("held", 0.0)
        if plan.nature == "level":
            memory["held"] = vector.copy()
        return plan._unflatten(vector) | _loss(message)

    def _layout(self, size: int) -> tuple[int, int, int]:
        """Return how many entries are kept, and the bits of one position and of all."""
        kept = max(1, ceil(round(self.keep * size, 9)))
        width = max(1, (size - 1).bit_length())
        return kept, width, 0 if kept == size else min(size, kept * width)

    def _n_bytes(self, size: int) -> int:
        kept, _, position_bits = self._layout(size)
        values = 8 * kept if self.bits is None else _RANGE_BYTES + ceil(kept * self.bits / 8)
        return ceil(position_bits / 8) + values

    def _pack(self, vector: Array) -> tuple[Array, Array]:
        """Return the message, and the vector that `_unpack` will make of it."""
        kept, width, position_bits = self._layout(vector.size)
        marked = _largest(np.abs(vector), kept)
        where = marked.nonzero()[0]
        if position_bits == vector.size:
            parts = [np.packbits(marked)]
        else:
            parts = [_to_bits(where, width)] if position_bits else []
        values, sent = vector[where], np.zeros(vector.size)
        if self.bits is None:
            parts.append(values.astype(_RANGE).view(np.uint8))
        else:
            ranges, codes = _quantise(values, self.bits)
            parts += [ranges.view(np.uint8), _to_bits(codes, self.bits)]
            values = _dequantise(ranges, codes)
        sent[where] = values
        return np.concatenate(parts), sent

    def _unpack(self, packed: Array, size: int) -> Array:
        kept, width, position_bits = self._layout(size)
        cut = ceil(position_bits / 8)
        positions, rest = packed[:cut], packed[cut:]
        if position_bits == size:
            where = np.unpackbits(positions, count=size).nonzero()[0]
        else:
            where = _from_bits(positions, kept, width) if position_bits else np.arange(size)
        if len(where) != kept or where.max() >= size:
            raise MalformedPacketError("the packed positions do not fit the upload")
        vector = np.zeros(size)
        if self.bits is None:
            vector[where] = np.frombuffer(rest.tobytes(), _RANGE)
        else:
            ranges = np.frombuffer(rest[:_RANGE_BYTES].tobytes(), _RANGE)
            codes = _from_bits(rest[_RANGE_BYTES:], kept, self.bits)
            vector[where] = _dequantise(ranges, codes)
        return vector


def _loss(arrays: Arrays) -> Arrays:
    return {LOSS: arrays[LOSS]} if LOSS in arrays else {}


def _largest(sizes: Array, count: int) -> Array:
    """Mark the `count` largest sizes, the earlier ones on a tie, without sorting."""
    least = np.partition(sizes, -count)[-count]
    marked = sizes > least
    marked[(sizes == least).nonzero()[0][: count - np.count_nonzero(marked)]] = True
    return marked


def _quantise(values: Array, bits: int) -> tuple[Array, Array]:
    """Return the lowest level and the step for each sign, and each value's code."""
    top = 2 ** (bits - 1) - 1
    ranges = np.zeros((2, 2), dtype=_RANGE)
    codes = np.zeros(values.size, dtype=np.int64)
    for sign, side in enumerate([values >= 0, values < 0]):
        if len(found := values[side]):
            low = found.min() if top else found.mean()
            step = (found.max() - low) / top if top else 0.0
            ranges[sign] = low, step
            levels = np.minimum(np.rint((found - low) / step), top) if step else 0
            codes[side] = 2 * levels + sign
    return ranges.ravel(), codes


def _dequantise(ranges: Array, codes: Array) -> Array:
    low, step = ranges.reshape(2, 2)[codes % 2].T
    return low + step * (codes // 2)


def _to_bits(numbers: Array, width: int) -> Array:
    if width == 8:
        return _REVERSED[numbers]
    return np.packbits((numbers[:, None] >> np.arange(width) & 1).astype(bool))


def _from_bits(packed: Array, count: int, width: int) -> Array:
    if width == 8:
        return _REVERSED[packed[:count]].astype(np.int64)
    bits = np.unpackbits(packed, count=count * width).reshape(count, width)
    return bits @ (1 << np.arange(width, dtype=np.int64))
