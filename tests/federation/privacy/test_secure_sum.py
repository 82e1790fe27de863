"""The secure sum that survives dropouts, among honest parties, some of whom drop out."""

from itertools import combinations, product

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from encryption_helpers import Wire, looks_uniform, wide
from numpy.testing import assert_allclose
from toy_method import MeanSelector, toy_data

from skfedfs.federation import ClientError, Federation, SecureSum
from skfedfs.federation.engine._channel import QuorumError
from skfedfs.federation.faults import Failing
from skfedfs.federation.privacy._dropouts import (
    MASK_KEY,
    SELF_MASK,
    STEPS,
    Roster,
    fingerprint,
)
from skfedfs.federation.privacy._fixed_point import FixedPoint, limbs
from skfedfs.federation.privacy._primitives import MASK_BLOCK, KeyPair, combine, new_seed, split
from skfedfs.federation.privacy._vector_layout import Mask, VectorLayout

pytestmark = pytest.mark.filterwarnings("ignore:Client .* failed")

LAYOUT = wide(1000)


def without(words, masks):
    return LAYOUT.words(LAYOUT.mask(limbs(words).astype(np.int64), [-mask for mask in masks]))


def test_a_mask_is_aes_in_counter_mode_with_a_nonce_for_each_block():
    """Two blocks for the entries of one word, and then two for the limbs of the others."""
    key, short, long = bytes(range(32)), MASK_BLOCK // 8 + 10, MASK_BLOCK // 16 + 10
    layout = VectorLayout([(FixedPoint(128, 64), long), (FixedPoint(64, 0), short)])
    starts = [block.to_bytes(12) + (2).to_bytes(4) for block in range(4)]
    ciphers = [Cipher(algorithms.AES(key), modes.CTR(start)).encryptor() for start in starts]
    streams = [cipher.update(bytes(MASK_BLOCK)) for cipher in ciphers]
    words = layout.words(layout.mask(layout.zeros(), [Mask(key)]))
    assert words.tobytes() == streams[0] + streams[1][:80] + streams[2] + streams[3][:160]


def test_a_long_vector_is_unmasked_around_a_dropout():
    wire = Wire(SecureSum(), 4, 10_000, late=[("1", "mask")])
    assert_allclose(wire.collect()[0], wire.sum("023"), rtol=1e-13)


@pytest.mark.parametrize(("threshold", "n_holders"), [(3, 3), (3, 5), (11, 300)])
def test_a_threshold_of_shares_gives_back_a_seed_and_one_fewer_does_not(threshold, n_holders):
    rng = np.random.default_rng(0)
    for seed in (new_seed(), bytes(16)):
        shares = list(enumerate(split(seed, threshold, n_holders)))
        some = [shares[place] for place in rng.permutation(n_holders)[:threshold]]
        assert combine(some) == combine(shares[-threshold:]) == seed
        assert combine(some[1:]) != seed


@pytest.mark.parametrize(
    ("threshold", "n_members", "expected"),
    [
        (0.5, 3, 3),
        (0.5, 5, 3),
        (0.5, 6, 4),
        (0.5, 20, 11),
        (2 / 3, 9, 7),
        (0.58, 50, 30),
        (1, 6, 6),
    ],
)
def test_threshold(threshold, n_members, expected):
    assert SecureSum(threshold=threshold)._threshold(n_members) == expected


def test_a_threshold_below_half_is_refused():
    with pytest.raises(ValueError, match="threshold"):
        MeanSelector(federation=Federation(encryption=SecureSum(threshold=0.4))).fit(*toy_data())


def test_uploads_look_uniform_and_are_fresh():
    first, second = Wire(SecureSum(), 3, 1000), Wire(SecureSum(), 3, 1000)
    for wire, number in [(first, 1), (first, 2), (second, 1)]:  # the same rows and seed each time
        assert_allclose(wire.collect(number)[0], wire.sum("012"), rtol=1e-14)
    assert first.steps() == set(STEPS)
    assert first.sent["0", "keys", 1].header["members"] == ["0", "1", "2"]

    uploads = [
        wire.answers[name, "mask", number].arrays["masked"]
        for (wire, number), name in product([(first, 1), (first, 2), (second, 1)], "012")
    ]
    assert not looks_uniform(LAYOUT.words(LAYOUT.limbs(first.sum("0"), 3)))
    assert all(looks_uniform(upload) for upload in uploads)
    for a, b in combinations(uploads, 2):
        assert looks_uniform(LAYOUT.words(limbs(a).astype(np.int64) - limbs(b)))


@pytest.mark.parametrize("steps", list(product(STEPS, repeat=2)), ids="-".join)
def test_two_late_clients_leave_the_right_total(steps):
    wire = Wire(SecureSum(), late=list(zip("03", steps, strict=True)))
    total, counted = wire.collect()
    lost = {name for name, step in wire.late if step in ("keys", "share", "mask")}
    assert counted == [name for name in wire.names if name not in lost]
    assert_allclose(total, wire.sum(counted), rtol=1e-14)


@pytest.mark.parametrize("step", STEPS)
def test_below_the_threshold_the_round_stops_and_secrets_are_erased(step):
    wire = Wire(SecureSum(), 6, late=[(name, step) for name in "012"])
    with pytest.raises(QuorumError, match="needs 4 clients, but 3 of 6 are left"):
        wire.collect()
    assert wire.steps() - {"abort"} == set(STEPS[: STEPS.index(step) + 1])
    for name in "345":
        assert wire.states[name]["0/secure_sum"].keys() == {"round"}


def test_no_secret_outlives_a_round():
    wire = Wire(SecureSum())
    wire.collect()
    assert all(state["0/secure_sum"].keys() == {"round"} for state in wire.states.values())


def test_a_late_upload_stays_hidden():
    wire = Wire(SecureSum(), 5, 1000, late=[("2", "mask")])
    own = []  # the seed of the late client's self mask, to show that nothing else hides it

    def peek(name, step, packet):
        if (name, step) == ("2", "share"):
            own.append(wire.states["2"]["0/secure_sum"]["seeds"][SELF_MASK].tobytes())

    wire.down = peek
    _, survivors = wire.collect()
    roster = Roster(1, wire.names, 3).answering({})
    keys = {name: wire.answers[name, "keys", 1].arrays["keys"] for name in wire.names}
    shares = {name: wire.answers[name, "unmask", 1].arrays["shares"] for name in survivors}

    # Whichever three peers the server takes, it gets the pairwise key and not the self mask.
    (seed,) = {
        combine([(int(name), shares[name][2].tobytes()) for name in three])
        for three in combinations(survivors, 3)
    }
    assert KeyPair(seed).public == keys["2"][MASK_KEY].tobytes()
    assert fingerprint(seed) != keys["2"][SELF_MASK].tobytes()

    pair_masks = [
        roster.pair_mask("2", KeyPair(seed), peer, keys[peer][MASK_KEY].tobytes())
        for peer in survivors
    ]
    rest = without(wire.answers["2", "mask", 1].arrays["masked"], pair_masks)
    assert looks_uniform(rest)
    assert_allclose(LAYOUT.decode(limbs(without(rest, [roster.self_mask(own[0])]))), wire.sum("2"))

    # Nor can it ask again for the self mask.
    for peer in survivors:
        assert "shares" not in wire.states[peer]["0/secure_sum"]
        with pytest.raises(ValueError, match="out of turn"):
            wire.handle(peer, wire.sent[peer, "unmask", 1])


def test_a_survivor_stays_hidden_under_its_pairwise_masks():
    wire = Wire(SecureSum(), 4, 1000)
    wire.collect()
    seed, *shares = [wire.answers[n, "unmask", 1].arrays["shares"][0].tobytes() for n in "0123"]
    # A survivor that gives its own seed tells no more than its peers do.
    assert combine(list(enumerate(shares, 1))) == seed
    assert fingerprint(seed) == wire.answers["0", "keys", 1].arrays["keys"][SELF_MASK].tobytes()
    roster = Roster(1, wire.names, 3).answering({})
    upload = wire.answers["0", "mask", 1].arrays["masked"]
    assert looks_uniform(without(upload, [roster.self_mask(seed)]))


@pytest.mark.parametrize("step", ["keys", "agree", "mask"])
def test_a_failure_at_any_step_names_the_client(step):
    federation = Federation(encryption=SecureSum(), faults={2: Failing(step=step)})
    with pytest.raises(ClientError, match="Client 2 failed with ConnectionError"):
        MeanSelector(federation=federation).fit(*toy_data(4))


@pytest.mark.parametrize("step", ["confirm", "unmask"])
def test_a_client_that_has_uploaded_may_leave_in_any_round(step):
    X, Y, ids = toy_data(4)
    faults = {2: Failing(step=step)}
    federation = Federation(encryption=SecureSum(), faults=faults, on_client_error="skip")
    selector = MeanSelector(n_rounds=2, federation=federation).fit(X, Y, ids)
    assert [record["clients"] for record in selector.history_] == [[0, 1, 2, 3]] * 2
    assert_allclose(selector.scores_, X.mean(axis=0), rtol=1e-14)
