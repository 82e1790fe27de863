import json

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, ConfigRecord, MetricRecord, RecordDict
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects

from skfedfs.federation.engine._packet import MalformedPacketError, Packet, digest_of
from skfedfs.flower import _wire
from skfedfs.flower._wire import decode, encode


def content(text="{}", index=(), data=b""):
    return _wire.cut(f"{text}\n{json.dumps(index)}\n".encode() + data)


def test_no_piece_is_larger_than_a_slow_line_can_take():
    packet = Packet({"text": "é\n" * 10**5}, {"a": np.full(10**6, ord("\n"), np.uint8)})
    sent = encode(packet)
    assert max(len(part.deflate()) for part in get_all_nested_objects(sent).values()) < 270_000
    assert decode(sent).header == packet.header
    assert digest_of(decode(sent).arrays) == digest_of(packet.arrays)


def test_thousands_of_arrays_take_no_more_requests_than_one():
    rng = np.random.default_rng(0)
    kinds = rng.choice(sorted(_wire._TYPES), 5000)
    arrays = {f"p{i}": rng.integers(9, size=i % 7).astype(kind) for i, kind in enumerate(kinds)}
    sent = encode(Packet({}, arrays))
    assert len(get_all_nested_objects(sent)) == len(get_all_nested_objects(content(data=b"1")))
    assert digest_of(decode(sent).arrays) == digest_of(arrays)


@pytest.mark.parametrize("dtype", [*sorted(_wire._TYPES), ">f8"])
@pytest.mark.parametrize("shape", [(), (0,), (5,), (2, 0), (3, 4)])
def test_a_packet_arrives_as_it_was_sent(dtype, shape):
    array = np.array(np.random.default_rng(0).integers(0, 100, shape), dtype=dtype).T
    header = {"step": "update", "names": ["größe", "=1+1"], "seed": 2**70, "x": 0.1}
    arrived = decode(encode(Packet(header, {"a": array})))
    assert arrived.header == header
    assert arrived.arrays["a"].dtype.name == array.dtype.name
    assert arrived.arrays["a"].shape == array.shape
    assert arrived.arrays["a"].flags.writeable
    np.testing.assert_array_equal(arrived.arrays["a"], array)


@pytest.mark.parametrize("array", [np.array([None]), np.array(["text"]), np.array([1j])])
def test_only_numbers_are_sent(array):
    with pytest.raises(MalformedPacketError, match="no number"):
        encode(Packet({}, {"a": array}))


@pytest.mark.parametrize(
    ("index", "size", "problem"),
    [
        ([["a", "object", [1]]], 8, "raw numbers"),
        ([["a" * 300, "float64", [1]]], 8, "raw numbers"),
        ([["a", "float64"]], 8, "raw numbers"),
        ({"a": 1}, 8, "wrong kind"),
        ([["a", "float64", [1]]] * 2, 16, "two arrays"),
        ([["a", "float64", [10**6, 10**6]]], 8, "does not fit"),
        ([["a", "float64", [0, 10**30]]], 0, "does not fit"),
        ([["a", "float64", [-1, -1]]], 8, "does not fit"),
        ([["a", "float64", [True]]], 8, "does not fit"),
        ([["a", "float64", [1]]], 7, "does not fit"),
        ([["a", "float64", [1]]], 9, "does not fit"),
        ([["a", "float64", [1] * 40]], 8, "does not fit"),
    ],
)
def test_a_false_array_is_refused(index, size, problem):
    with pytest.raises(MalformedPacketError, match=problem):
        decode(content(index=index, data=bytes(size)))


@pytest.mark.parametrize(
    "text", ["", "[]", "{", '{"x": NaN}', '{"x": 1e999}', "[" * 10**5], ids=lambda text: text[:12]
)
def test_a_false_header_is_refused(text):
    with pytest.raises(MalformedPacketError, match="JSON"):
        decode(content(text))


@pytest.mark.parametrize(
    "records",
    [
        {"header": ConfigRecord({"json": "{}", "index": "[]"})},
        {"0": ConfigRecord({"bytes": "{}\n[]\n"})},
        {"0": ConfigRecord({"bytes": b"{}\n[]\n", "more": ""})},
        {**content(), "1": MetricRecord()},
        {**content(), "1": ArrayRecord({"bytes": Array(np.zeros(1))})},
        {**content(), "2": content()["0"]},
    ],
)
def test_other_records_are_refused(records):
    with pytest.raises(MalformedPacketError, match="not a JSON header"):
        decode(RecordDict(records))


@pytest.mark.parametrize("limit", ["MAX_HEADER_BYTES", "MAX_ARRAY_BYTES"])
def test_sizes_are_limited_at_both_ends(limit, monkeypatch):
    packet = Packet({"text": "x" * 100}, {"a": np.zeros(100)})
    sent = encode(packet)
    monkeypatch.setattr(_wire, limit, 99)
    with pytest.raises(MalformedPacketError, match="over the limit"):
        decode(sent)
    with pytest.raises(MalformedPacketError, match="over the limit"):
        encode(packet)
