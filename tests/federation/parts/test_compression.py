from math import ceil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from toy_method import MeanSelector, toy_data

from skfedfs.federation import Compression, Federation, Plan
from skfedfs.federation.engine._packet import MalformedPacketError
from skfedfs.federation.faults import Slow


def round_trip(compression, vector, nature="statistic", sender=None, receiver=None):
    plan = Plan({"x": vector.shape}, nature=nature)
    message = compression._encode({"x": vector}, plan, {} if sender is None else sender)
    return compression._decode(message, plan, {} if receiver is None else receiver)["x"], message


@pytest.mark.parametrize("seed", range(40))
def test_the_largest_entries_arrive_within_half_a_level(seed):
    rng = np.random.default_rng(seed)
    size, keep = int(rng.integers(1, 400)), rng.choice([0.01, 0.1, 0.5, 1.0])
    bits = [None, 2, 3, 8, 13, 32][seed % 6]
    vector = rng.normal(size=size) * 10.0 ** rng.integers(-20, 20)
    kept = ceil(round(keep * size, 9))
    expected = np.where(np.abs(vector) >= np.sort(np.abs(vector))[-kept], vector, 0.0)

    decoded, message = round_trip(Compression(keep, bits), vector)
    half_level = 0 if bits is None else np.abs(vector).max() / (2**bits - 2)
    assert_allclose(decoded, expected, rtol=1e-12, atol=half_level)
    assert_array_equal(np.sign(decoded), np.sign(expected))
    assert message["packed"].dtype == np.uint8
    assert message["packed"].size <= 34 + (kept * (bits or 64) + min(size, kept * 9)) / 8


def test_one_bit_sends_the_mean_of_each_sign():
    decoded, _ = round_trip(Compression(1.0, 1), np.array([1.0, 3.0, -4.0, -6.0]))
    assert decoded.tolist() == [2, 2, -5, -5]


def test_the_error_of_a_step_is_carried_into_the_next():
    steps = np.random.default_rng(0).normal(size=(30, 50))
    memory = {}
    sent = [round_trip(Compression(0.1, 4), step, "step", memory)[0] for step in steps]
    assert_allclose(np.sum(sent, axis=0) + memory["error"], steps.sum(axis=0))
    assert np.count_nonzero(sent, axis=1).tolist() == [5] * 30


def test_a_level_converges_to_what_the_client_holds():
    level, sender, receiver = np.random.default_rng(0).random(50), {}, {}
    errors = [
        np.abs(round_trip(Compression(0.2, 6), level, "level", sender, receiver)[0] - level).max()
        for _ in range(10)
    ]
    assert errors[0] > 0.5
    assert errors[-1] < 1e-3


@pytest.mark.filterwarnings("ignore:Client")
def test_both_ends_start_afresh_after_a_lost_upload():
    X, Y, ids = toy_data()
    federation = Federation(
        compression=Compression(0.5, None),
        faults={0: Slow(rounds=[2])},
        timeout=30,
        on_client_error="skip",
    )
    selector = MeanSelector(n_rounds=4, federation=federation).fit(X, Y, ids)
    assert list(selector.history_[1]["left_out"]) == [0]
    assert_allclose(selector.scores_, X.mean(axis=0))


def test_history_reports_the_packed_length():
    X, Y, ids = toy_data(n_features=800)
    selector = MeanSelector(n_rounds=2, federation=Federation(compression=Compression(0.25, 4)))
    packed = 800 // 8 + 32 + 200 * 4 // 8
    expected = 6 * (len("{}" + "packed" + "loss") + 8 + packed)
    assert selector.fit(X, Y, ids).history_[1]["bytes_up"] == expected


@pytest.mark.parametrize("keep", [0.02, 0.5])
def test_a_damaged_message_is_refused(keep):
    compression, plan = Compression(keep), Plan({"x": (100,)})
    packed = round_trip(compression, np.arange(100.0))[1]["packed"]
    for damaged in (packed[:-1], np.full_like(packed, 255), packed.astype(np.int64)):
        with pytest.raises(MalformedPacketError):
            compression._decode({"packed": damaged}, plan, {})
