"""What each side of the secure sum refuses from the other."""

import os

import numpy as np
import pytest
from encryption_helpers import Wire
from numpy.testing import assert_allclose

from skfedfs.federation import ClientError, DifferentialPrivacy, SecureSum
from skfedfs.federation.engine._channel import QuorumError
from skfedfs.federation.engine._packet import MalformedPacketError, Packet
from skfedfs.federation.privacy._dropouts import STEPS
from skfedfs.federation.privacy._peer_keys import PeerKeys
from skfedfs.federation.privacy._primitives import KeyPair, as_array

pytestmark = pytest.mark.filterwarnings("ignore:Client .* failed")


def header(**fields):
    return lambda packet: packet.header.update(fields)


def array(name, change):
    return lambda packet: packet.arrays.update({name: change(packet.arrays[name])})


def only_for(client, step, change):
    return lambda name, now, packet: change(packet) if (name, now) == (client, step) else None


def first_clients(count):
    def change(packet):
        del packet.header["clients"][count:]
        packet.arrays.update({name: rows[:count] for name, rows in packet.arrays.items()})

    return change


@pytest.mark.parametrize(
    ("step", "change", "message"),
    [
        ("keys", header(step="update"), "unknown step"),
        ("keys", header(step=["keys"]), "unknown step"),
        ("keys", header(round=True), "not the number of a round"),
        ("keys", header(round=2**70), "not the number of a round"),
        ("keys", header(members="01234"), "not a list of client names"),
        ("keys", header(members=[0, 1, 2]), "not a list of client names"),
        ("keys", header(members=list("011")), "twice"),
        ("keys", header(members=list("123")), "leaves this client out"),
        ("keys", header(members=list("01")), "it needs 3"),
        ("keys", header(step="mask"), "out of turn"),
        ("share", header(round=2), "out of turn"),
        ("share", header(step="keys", members=list("012")), "does not follow"),
        ("share", header(clients=list("01239")), "names '9'"),
        ("share", first_clients(2), "it needs 3"),
        ("share", array("keys", lambda keys: keys[::-1]), "not its own"),
        ("share", array("keys", lambda keys: keys[[0, 1, 2, 3, 3]]), "listed twice"),
        ("share", array("keys", lambda keys: keys[:4]), "shape"),
        ("share", array("keys", lambda keys: keys.astype(float)), "uint8"),
        ("share", lambda packet: packet.arrays.pop("signatures"), "expected the arrays"),
        ("mask", first_clients(2), "it needs 3"),
        ("mask", array("parcels", lambda parcels: parcels ^ 1), "was altered"),
        ("mask", array("parcels", lambda parcels: parcels[[0, 2, 1, 3, 4]]), "was altered"),
        ("confirm", header(step="unmask"), "out of turn"),
        ("confirm", first_clients(2), "it needs 3"),
        ("confirm", header(clients=list("1234")), "leaves this client out"),
        ("unmask", header(step="confirm"), "out of turn"),
        ("unmask", first_clients(2), "2 clients confirmed the survivors, but 3 must"),
        ("unmask", array("vouchers", lambda vouchers: vouchers[[0] * 5]), "was altered"),
    ],
)
def test_a_client_refuses_a_bad_packet_and_leaves_the_round(step, change, message):
    wire = Wire(SecureSum())
    wire.down = only_for("0", step, change)
    total, counted = wire.collect()
    assert list(wire.errors) == [("0", step)]
    assert isinstance(wire.errors["0", step], MalformedPacketError)
    assert message in str(wire.errors["0", step])
    assert wire.states["0"]["0/secure_sum"].keys() == {"round"}
    assert_allclose(total, wire.sum(counted), rtol=1e-14)


def test_peers_shown_different_survivors_give_up_nothing():
    wire = Wire(SecureSum())
    lists = {"0": "012", "1": "012", "2": "234", "3": "234", "4": "01234"}

    def down(name, step, packet):
        if step in ("confirm", "unmask"):
            packet.header["clients"] = list(lists[name])
        if step == "unmask":
            packet.arrays["vouchers"] = packet.arrays["vouchers"][[int(p) for p in lists[name]]]

    def up(name, step, packet):
        if step == "confirm":  # pad the vouchers, so that the coordinator goes on
            vouchers = np.zeros((5, packet.arrays["vouchers"].shape[1]), np.uint8)
            vouchers[[int(peer) for peer in lists[name]]] = packet.arrays["vouchers"]
            packet.arrays["vouchers"] = vouchers

    wire.down, wire.up = down, up
    with pytest.raises(QuorumError, match="0 of 5"):
        wire.collect()
    assert all("told something else" in str(wire.errors[name, "unmask"]) for name in lists)


def test_peers_given_different_requests_give_up_nothing():
    wire = Wire(SecureSum())
    wire.down = only_for("0", "mask", lambda p: p.arrays.update({"request.0/w": np.zeros(2)}))
    with pytest.raises(QuorumError, match="0 of 5"):
        wire.collect()
    assert all("told something else" in str(wire.errors[name, "unmask"]) for name in wire.names)


def test_masks_do_not_cancel_for_another_request_even_if_that_client_never_confirms():
    wire = Wire(SecureSum(), late=[("0", "confirm")])
    wire.down = only_for("0", "mask", lambda p: p.arrays.update({"request.0/w": np.zeros(2)}))
    assert (np.abs(wire.collect()[0]) > 1e30).all()


def test_a_request_is_unmasked_around_a_dropout():
    wire = Wire(SecureSum(), late=[("0", "mask")])
    total, _ = wire.collect(request={"parcels": np.eye(3)[:, ::2], "scalar": np.array(2)})
    assert_allclose(total, wire.sum("1234"), rtol=1e-14)


def test_peers_shown_different_rosters_share_no_key():
    wire = Wire(SecureSum())
    wire.down = only_for("0", "keys", header(members=list("10234")))
    with pytest.raises(QuorumError):
        wire.collect()
    assert not any(step == "mask" for _, step, _ in wire.answers)


@pytest.mark.parametrize("step", ["keys", "share", "mask"])
def test_clients_hold_to_the_noise_quorum_when_the_coordinator_does_not(step):
    wire = Wire(SecureSum(), late=[("4", step)], privacy=DifferentialPrivacy())
    with pytest.raises(QuorumError):
        wire.collect(quorum=3)
    assert "it needs 5" in str(wire.errors["0", STEPS[STEPS.index(step) + 1]])
    assert "unmask" not in wire.steps()


@pytest.mark.parametrize("step", [None, "keys", "share", "mask"])
def test_without_noise_clients_refuse_a_second_total_over_another_set(step):
    wire = Wire(SecureSum())
    wire.collect()
    wire.late = [("4", step)]
    with pytest.raises(QuorumError):
        wire.collect(2, members=None if step else list("0123"), quorum=3)
    assert all("not the clients of the first total" in str(e) for e in wire.errors.values())
    assert {name for name, _ in wire.errors} == set("0123")
    assert ("0", "unmask", 2) not in wire.sent


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("change", [lambda a: a[1:], lambda a: a.astype(float)])
def test_the_coordinator_leaves_out_a_malformed_answer(step, change):
    wire = Wire(SecureSum(), 4)
    wire.up = only_for("1", step, lambda packet: array(min(packet.arrays), change)(packet))
    total, counted = wire.collect()
    assert "MalformedPacketError: expected" in wire.channel.log.left_out["1"]
    assert_allclose(total, wire.sum(counted), rtol=1e-14)


@pytest.mark.parametrize("fault", ["degenerate", "not fresh"])
def test_one_client_with_bad_keys_does_not_stop_the_others(fault):
    wire = Wire(SecureSum(), 4)

    def spoil(packet):
        copied = wire.answers["0", "keys", 1].arrays["keys"][1]
        packet.arrays["keys"][1] = 0 if fault == "degenerate" else copied

    wire.up = only_for("1", "keys", spoil)
    assert_allclose(wire.collect()[0], wire.sum("023"), rtol=1e-14)
    assert fault in wire.channel.log.left_out["1"]


@pytest.mark.parametrize(
    ("late", "owner"), [([], "1"), ([("0", "mask")], "0"), ([("0", "unmask")], "0")]
)
def test_a_wrong_share_gives_an_error_and_not_a_wrong_total(late, owner):
    wire = Wire(SecureSum(), late=late)
    wire.up = only_for("1", "unmask", array("shares", lambda shares: shares ^ 1))
    with pytest.raises(
        ClientError, match=f"shares of client '{owner}' do not give back its secret"
    ):
        wire.collect()


@pytest.fixture(scope="module")
def private():
    return {name: os.urandom(32) for name in "01234"}


@pytest.fixture
def pins(private):
    return {name: PeerKeys(key, None, "").public_key for name, key in private.items()}


@pytest.mark.parametrize("pinning", ["01234", ""])
def test_all_sites_may_pin_or_none(private, pins, pinning):
    keys = {n: PeerKeys(key, pins if n in pinning else None, "run") for n, key in private.items()}
    wire = Wire(SecureSum(), keys=keys)
    assert_allclose(wire.collect()[0], wire.sum("01234"), rtol=1e-14)
    assert not wire.errors


def test_a_site_shares_no_secret_with_peers_that_pin_nobody(private, pins):
    keys = {n: PeerKeys(key, pins if n == "0" else None, "run") for n, key in private.items()}
    wire = Wire(SecureSum(), keys=keys)
    assert wire.collect()[1] == list("1234")
    assert "'1' pins no peers" in str(wire.errors["0", "share"])


def test_a_site_shares_no_secret_with_a_peer_that_pinned_another_key(private, pins):
    keys = {n: PeerKeys(key, pins, "run") for n, key in private.items()}
    keys["1"].pins["2"] = PeerKeys(os.urandom(32), None, "").public_key
    wire = Wire(SecureSum(), keys=keys)
    with pytest.raises(ClientError):
        wire.collect()
    assert "pinned another key for a member" in str(wire.errors["0", "share"])


def test_a_site_refuses_an_unpinned_member(private, pins):
    del pins["4"], pins["0"]  # it needs no pin for itself
    wire = Wire(SecureSum(), keys={"0": PeerKeys(private["0"], pins, "run")})
    assert wire.collect()[1] == list("1234")
    assert "holds '4', who has no pinned key" in str(wire.errors["0", "keys"])


@pytest.mark.parametrize("row", range(3))
def test_a_site_refuses_a_swapped_key(private, pins, row):
    wire = Wire(SecureSum(), keys={n: PeerKeys(key, pins, "run") for n, key in private.items()})

    def swap(packet):
        packet.arrays["keys"][3, row] = as_array(KeyPair(os.urandom(16)).public)

    wire.down = only_for("0", "share", swap)
    assert wire.collect()[1] == list("1234")
    assert "keys of '3' are not signed" in str(wire.errors["0", "share"])


def test_a_site_refuses_a_peer_that_does_not_sign(private, pins):
    wire = Wire(SecureSum(), keys={"0": PeerKeys(private["0"], pins, "run")})
    assert wire.collect()[1] == list("1234")
    assert "are not signed" in str(wire.errors["0", "share"])


@pytest.mark.parametrize(
    "other",
    [{"run": "b"}, {"name": "2"}, {"number": 2}, {"members": list("013")}, {"fresh": b"other"}],
    ids=min,
)
def test_a_signature_holds_for_one_run_round_and_roster(private, pins, other):
    facts = {"name": "1", "number": 1, "members": list("012"), "fresh": b"keys"}
    signature = PeerKeys(private["1"], pins, "a").sign(**facts)
    PeerKeys(private["0"], pins, "a").verify(**facts, signature=signature)
    facts |= other
    site = PeerKeys(private["0"], pins, facts.pop("run", "a"))
    with pytest.raises(MalformedPacketError, match="not signed"):
        site.verify(**facts, signature=signature)


def test_unusable_long_term_keys_are_refused(private, pins):
    with pytest.raises(ValueError, match="signing key must be a raw Ed25519 key"):
        PeerKeys(b"short", pins, "run")
    with pytest.raises(ValueError, match="pinned key of '1' must be"):
        PeerKeys(private["0"], {"1": pins["1"].hex()}, "run")
    with pytest.raises(ValueError, match="pinned to the same key"):
        PeerKeys(private["0"], pins | {"2": pins["1"]}, "run")


def test_an_encrypted_client_never_uploads_in_the_clear():
    with pytest.raises(MalformedPacketError, match="unknown step 'update'"):
        Wire(SecureSum()).handle("0", Packet({"step": "update", "round": 1}))
