"""Packets as the content of Flower messages: two lines of JSON, then raw numbers, in pieces."""

import json
import math
from typing import Any, NoReturn

import numpy as np
from flwr.app import ConfigRecord, RecordDict

from skfedfs.federation import Arrays, MalformedPacketError, Packet

MAX_HEADER_BYTES = 60 * 2**20
MAX_ARRAY_BYTES = 2**30
#: Flower sends each record in one request, which has 30 s. This takes 8 s at 256 kbit/s.
PIECE_BYTES = 2**18
_MAX_NAME = 256
_MAX_AXES = 32
_TYPES = {
    "bool",
    "float16",
    "float32",
    "float64",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}


def encode(packet: Packet) -> RecordDict:
    """Turn a packet into the content of a Flower message."""
    header, (index, data) = _as_json(packet.header), pack(packet.arrays)
    _check_sizes(len(header) + len(index), len(data))
    return cut(b"\n".join([header.encode(), index.encode(), data]))


def decode(content: RecordDict) -> Packet:
    """Check the content of a Flower message, and turn it into a packet."""
    header, _, rest = join(content).partition(b"\n")
    index, _, data = rest.partition(b"\n")
    _check_sizes(len(header) + len(index), len(data))
    return Packet(_parse(header, dict), unpack(index, data))


def cut(data: bytes) -> RecordDict:
    """Return bytes as numbered records, each small enough for a slow line."""
    pieces = (data[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES))
    return RecordDict({str(n): ConfigRecord({"bytes": piece}) for n, piece in enumerate(pieces)})


def join(content: RecordDict) -> bytes:
    """Undo `cut`."""
    pieces = []
    for number in range(len(content)):
        match content.get(str(number)):
            case {"bytes": bytes(piece), **more} if not more:
                pieces.append(piece)
            case _:
                raise MalformedPacketError(
                    "the message is not a JSON header and named arrays; all parties need the same "
                    "version of skfedfs"
                )
    return b"".join(pieces)


def pack(arrays: Arrays) -> tuple[str, bytes]:
    """Return an index of the arrays, and all their bytes.

    Flower's own arrays cost two requests each, and have a header from which NumPy would allocate.
    """
    index, parts = [], []
    for name, array in arrays.items():
        if (kind := array.dtype.name) not in _TYPES:
            raise MalformedPacketError(f"{name!r} has the type {array.dtype}, which is no number")
        index.append([name, kind, array.shape])
        parts.append(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).data)
    return _as_json(index), b"".join(parts)


def unpack(index: str | bytes, data: bytes) -> Arrays:
    """Undo `pack`, and trust neither part."""
    rest, arrays = memoryview(data), {}
    for entry in _parse(index, list):
        name, array = _array(entry, rest)
        if name in arrays:
            raise MalformedPacketError(f"two arrays are called {name!r}")
        arrays[name], rest = array, rest[array.nbytes :]
    if rest:
        raise MalformedPacketError("the index of the arrays does not fit their bytes")
    return arrays


def _check_sizes(text: int, numbers: int) -> None:
    if text > MAX_HEADER_BYTES:
        raise MalformedPacketError(f"the header is over the limit of {MAX_HEADER_BYTES:,} bytes")
    if numbers > MAX_ARRAY_BYTES:
        raise MalformedPacketError(f"the message is over the limit of {MAX_ARRAY_BYTES:,} bytes")


def _as_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _parse(text: str | bytes, kind: type) -> Any:
    def refuse(word: str) -> NoReturn:
        raise ValueError(word)

    def finite(number: str) -> float:
        return value if math.isfinite(value := float(number)) else refuse(number)

    try:
        value = json.loads(text, parse_constant=refuse, parse_float=finite)
    except (ValueError, RecursionError):
        raise MalformedPacketError("the header is not JSON") from None
    if not isinstance(value, kind):
        raise MalformedPacketError("the header is JSON of the wrong kind")
    return value


def _array(entry: Any, data: memoryview) -> tuple[str, np.ndarray]:
    """Read the array at the start of `data`, which `entry` of the index describes."""
    match entry:
        case [str(name), str(kind), list(shape)] if len(name) <= _MAX_NAME and kind in _TYPES:
            dtype = np.dtype(kind)
        case _:
            raise MalformedPacketError("an entry of the index is not a named array of raw numbers")
    if (
        len(shape) > _MAX_AXES
        or not all(type(length) is int and length >= 0 for length in shape)
        or math.prod(max(length, 1) for length in shape) > MAX_ARRAY_BYTES
        or (size := math.prod(shape) * dtype.itemsize) > len(data)
    ):
        raise MalformedPacketError(f"the shape of {name!r} does not fit its bytes")
    stored = np.uint8 if dtype.kind == "b" else dtype.newbyteorder("<")
    return name, np.frombuffer(data[:size], stored).astype(dtype).reshape(shape)
