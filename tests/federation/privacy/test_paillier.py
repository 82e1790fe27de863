import gc
import random
import weakref

import numpy as np
import pytest
from encryption_helpers import Wire
from numpy.testing import assert_allclose, assert_array_equal
from toy_method import MeanSelector, toy_data

from skfedfs.federation import ClientError, Clustering, DifferentialPrivacy, Federation, Paillier
from skfedfs.federation.engine._channel import QuorumError
from skfedfs.federation.privacy._fixed_point import FixedPoint
from skfedfs.federation.privacy._paillier import KeyHolder, Packing

pytestmark = pytest.mark.filterwarnings("ignore:Client .* failed", "ignore:A Paillier key of")

SMALL = Paillier(key_bits=512)


@pytest.fixture
def opened(monkeypatch):
    """Each call of a key holder, as (holder, ciphertexts)."""
    calls, decrypt = [], KeyHolder.decrypt

    def spy(self, summed, *args):
        calls.append((self, summed))
        return decrypt(self, summed, *args)

    monkeypatch.setattr(KeyHolder, "decrypt", spy)
    return calls


@pytest.mark.filterwarnings("error")
def test_default_keys_and_the_bytes_counted():
    X, Y, ids = toy_data(3, 19)
    selector = MeanSelector(n_rounds=2, federation=Federation(encryption=Paillier())).fit(X, Y, ids)
    assert_allclose(selector.scores_, X.mean(axis=0), rtol=1e-14)
    # 19 means and a loss fill two ciphertexts of 4096 bits.
    assert selector.history_[1]["bytes_up"] == 3 * (2 * 512 + len("{}ciphertexts"))


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("key_bits", [576, 640, 2048])
@pytest.mark.parametrize(("n_terms", "n_added"), [(3, 3), (7, 7), (8, 8), (8, 5)])
def test_packed_signs_and_carries_stay_in_their_slots(exact, key_bits, n_terms, n_added):
    code = FixedPoint.choose(exact)
    packing = Packing(code, key_bits, n_terms)
    largest = np.nextafter(2.0 ** (code.magnitude_bits(n_terms) - code.fraction), 0)
    values = np.random.default_rng(0).choice([largest, -largest, 0, -(2.0**-code.fraction)], 41)
    summed = [n_added * plaintext for plaintext in packing.pack(values)]
    assert len(summed) == packing.count(41)
    assert max(summed).bit_length() < key_bits
    assert_array_equal(packing.unpack(summed, 41, n_added), n_added * values)


def test_the_key_holder_gets_only_the_product_of_those_in_time(opened):
    wire = Wire(SMALL, 4, 3, late=[("2", "encrypt")])
    total, counted = wire.collect()
    assert counted == list("013")
    assert_allclose(total, wire.sum(counted), rtol=1e-14)

    ((holder, summed),) = opened
    uploads = {
        name: int.from_bytes(wire.answers[name, "encrypt", 1].arrays["ciphertexts"][0].tobytes())
        for name in wire.names
    }
    assert summed[0] == uploads["0"] * uploads["1"] * uploads["3"] % holder.public_key.nsquare
    for claimed in (["2"], wire.names):
        with pytest.raises(ClientError, match="already opened a total of round 1"):
            holder.decrypt([uploads["2"]], 1, claimed)


def test_one_key_per_fit_and_fresh_ciphertexts_per_round(opened):
    first, second = Wire(SMALL, 3, 4), Wire(SMALL, 3, 4)
    first.collect(1), first.collect(2), second.collect(1)
    a, b, c = (holder.public_key.n for holder, _ in opened)
    assert a == b != c
    (modulus,) = first.sent["0", "encrypt", 2].arrays.values()
    assert int.from_bytes(modulus.tobytes()) == a
    before, after = (first.answers["0", "encrypt", n].arrays["ciphertexts"] for n in (1, 2))
    assert np.mean(before == after) < 0.1


@pytest.mark.filterwarnings("ignore:test_seed")
def test_no_seed_repeats_a_key_or_a_blinding(opened, monkeypatch):
    def fit():
        federation = Federation(encryption=SMALL, privacy=DifferentialPrivacy(test_seed=0))
        state = random.getstate()
        random.seed(0)
        try:
            return MeanSelector(federation=federation, random_state=0).fit(*toy_data(3, 4))
        finally:
            random.setstate(state)

    first = fit()
    fit()
    (a, summed), (b, _) = opened
    assert a.public_key.n != b.public_key.n

    pair = a.public_key, a._private_key
    monkeypatch.setattr("phe.generate_paillier_keypair", lambda n_length: pair)
    assert_array_equal(fit().scores_, first.scores_)
    fit()
    assert len({summed[0], opened[2][1][0], opened[3][1][0]}) == 3


def test_the_fitted_selector_holds_no_key(opened):
    selector = MeanSelector(federation=Federation(encryption=SMALL)).fit(*toy_data(3, 4))
    holder, _ = opened.pop()
    keys = [weakref.ref(holder.public_key), weakref.ref(holder._private_key)]
    del holder
    gc.collect()
    assert selector.n_iter_ == 1
    assert [key() for key in keys] == [None, None]


def test_each_cluster_is_opened_once_a_round_and_relayed_in_the_clear(opened):
    federation = Federation(encryption=SMALL, clustering=Clustering(2))
    selector = MeanSelector(n_rounds=2, federation=federation).fit(*toy_data(6, 19))
    assert len(opened) == 2 * 2
    # 19 means and a loss fill ten ciphertexts of 1024 bits.
    record = selector.history_[1]
    assert record["bytes_to_clusters"] == 6 * (10 * 128 + len("{}ciphertexts"))
    assert record["bytes_up"] == 2 * (20 * 8 + len('{"n_rows":36}xloss'))


def test_below_the_quorum_nothing_is_decrypted(opened):
    with pytest.raises(QuorumError, match="needs 4 clients, but 3 of 4 are left"):
        Wire(SMALL, 4, 3, late=[("2", "encrypt")]).collect(quorum=4)
    assert not opened


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: p.header.update(step="update"), "unknown step"),
        (lambda p: p.header.update(round=0), "does not follow"),
        (lambda p: p.header.update(members=["0", "1"]), "it needs 3"),
        (lambda p: p.arrays.update(modulus=p.arrays["modulus"][:32]), "shape"),
        (lambda p: p.arrays["modulus"].put(0, 0), "not a public key of 512 bits"),
        (lambda p: p.arrays["modulus"].put(-1, 2), "not a public key of 512 bits"),
    ],
)
def test_a_client_refuses_a_bad_packet(change, message):
    wire = Wire(SMALL, 4, 3)
    wire.down = lambda name, step, packet: change(packet) if name == "0" else None
    assert wire.collect()[1] == list("123")
    assert message in str(wire.errors["0", "encrypt"])


@pytest.mark.parametrize("byte", [0, 255])
def test_what_is_no_ciphertext_is_left_out(byte):
    wire = Wire(SMALL, 4, 3)
    wire.up = lambda name, step, p: p.arrays["ciphertexts"].fill(byte) if name == "0" else None
    assert_allclose(wire.collect()[0], wire.sum("123"), rtol=1e-14)
    assert "no ciphertext" in wire.channel.log.left_out["0"]


def test_a_damaged_ciphertext_is_reported():
    wire = Wire(SMALL, 4, 3)
    wire.up = lambda name, step, p: p.arrays["ciphertexts"][0, -16:].fill(7)
    with pytest.raises(ClientError, match="garbled"):
        wire.collect()


def test_short_keys_warn_and_odd_ones_are_refused():
    with pytest.warns(UserWarning, match="512 bits is too short"):
        MeanSelector(federation=Federation(encryption=SMALL)).fit(*toy_data(3, 4))
    with pytest.raises(ValueError, match="multiple of 64"):
        MeanSelector(federation=Federation(encryption=Paillier(key_bits=2049))).fit(*toy_data())
