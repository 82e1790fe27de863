"""A mock coordinator that breaks the protocol of the secure sum learns no upload."""

import os
from itertools import product

import numpy as np
import pytest
from encryption_helpers import Wire, looks_uniform, wide
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline

from skfedfs import FederatedImputer
from skfedfs.federation import (
    Clustering,
    DifferentialPrivacy,
    MalformedPacketError,
    Packet,
    PeerKeys,
    RandomSelection,
    SecureSum,
)
from skfedfs.federation.engine._bundle import Bundle
from skfedfs.federation.privacy._fixed_point import limbs
from skfedfs.federation.privacy._primitives import KeyPair, as_array
from skfedfs.model_selection import make_study

SIZE = 300
LAYOUT = wide(SIZE)


class Mock(Wire):
    """A coordinator that sends whatever a test tells it to."""

    def __init__(self, n_clients=4, **options):
        super().__init__(SecureSum(), n_clients, SIZE, on_client_error="raise", **options)
        self.names.sort()

    def agree(self, alter=lambda name, listed: None):
        fresh = [self.send(n, Packet({"step": "keys", "round": 0})).arrays for n in self.names]
        lots = []
        for name in self.names:
            listed = {f"{key}s": np.array([each[key] for each in fresh]) for key in fresh[0]}
            alter(name, listed)
            lots.append(
                self.send(name, Packet({"step": "agree", "round": 0}, listed)).arrays["lot"]
            )
        self.lots = np.array(lots)
        return self

    def seat(self, name):
        self.send(name, Packet({"step": "seat", "round": 0}, {"lots": self.lots}))

    def partners(self, name, **changes):
        """Ask a client for an upload, and return those with whom it has shared a mask so far."""
        self.ask(name, **changes)
        return set(np.array(self.names)[self.states[name]["pair keys"]["linked"]])

    def ask(self, name, number=1, w=0.0, stage=0, results=None, **changes):
        header = {"step": "mask", "round": number, "counter": number, "members": self.names}
        packet = Packet(header | changes, {f"request.{stage}/w": np.array(w)})
        return self.send(name, Bundle({stage: packet}, results)).arrays[f"p{stage}/masked"]


def total(uploads):
    return LAYOUT.decode(sum(limbs(each).astype(np.int64) for each in uploads))


def readable(uploads):
    """List the sums and differences of uploads that are not uniform noise."""
    terms = np.array([limbs(each) for each in uploads], dtype=np.int64)
    signs = [each for each in product([0, 1, -1], repeat=len(terms)) if each > (0,) * len(terms)]
    return [each for each in signs if not looks_uniform(LAYOUT.words(np.array(each) @ terms))]


def test_an_honest_coordinator_can_read_the_total_and_nothing_else():
    mock = Mock(3).agree()
    uploads = [mock.ask(name, number) for number in (1, 2) for name in mock.names]
    assert_allclose(total(uploads[:3]), mock.sum("012"), rtol=1e-14)
    assert all(len(set(signs[:3])) == len(set(signs[3:])) == 1 for signs in readable(uploads))


def test_masks_are_new_in_each_run():
    assert not readable([Mock().agree().ask("0"), Mock().agree().ask("0")])


@pytest.mark.parametrize("counter", [5, 4, 0, -1, 6.0, True, None, 2**63])
def test_a_counter_is_used_once(counter):
    mock = Mock().agree()
    mock.ask("0", counter=5)
    with pytest.raises(MalformedPacketError, match=r"counter .* does not follow"):
        mock.ask("0", 2, w=1.0, counter=counter)


def test_a_round_is_not_answered_again_under_a_new_counter():
    mock = Mock().agree()
    mock.ask("0")
    with pytest.raises(MalformedPacketError, match="round 1 does not follow"):
        mock.ask("0", counter=2)


@pytest.mark.parametrize(
    "other", [{"w": 1.0}, {"counter": 2}, {"round": 2}, {"members": list("1023")}], ids=min
)
def test_a_site_that_is_told_something_else_turns_the_total_into_noise(other):
    mock = Mock().agree()
    assert not readable([mock.ask("0", **other), *map(mock.ask, "123")])


def test_a_request_that_differed_once_spoils_every_later_total():
    """Or it could set the others' state, so that their next uploads are predictable."""
    mock = Mock().agree()
    for name in mock.names:
        mock.ask(name, w=float(name == "0"))
    assert not readable([mock.ask(name, 2) for name in mock.names])


@pytest.mark.parametrize("fill", [0.0, 1.0])
def test_sites_that_were_given_different_results_share_no_mask(fill):
    mock = Mock()
    mock.estimator = make_pipeline(FederatedImputer(federation=mock.federation), mock.estimator)
    mock.agree()

    def ask(name, value):
        result = {"fill": np.full(SIZE, value), "marked": np.zeros(SIZE)}
        return mock.ask(name, stage=1, results={0: result})

    uploads = [ask("0", fill), *(ask(name, 0.0) for name in "123")]
    assert readable(uploads) == ([] if fill else [(1, 1, 1, 1)])


@pytest.mark.parametrize(
    ("members", "problem"),
    [("012", "leaves out '3'"), ("01", "needs 3"), ("01239", "names '9'"), ("01223", "twice")],
)
def test_the_roster_is_that_of_the_run(members, problem):
    with pytest.raises(MalformedPacketError, match=problem):
        Mock().agree().ask("0", members=list(members))


@pytest.mark.parametrize(
    ("members", "problem"), [("135", "leaves out '7'"), ("13570", "names '0'")]
)
def test_a_group_that_is_left_out_is_left_out_whole(members, problem):
    mock = Mock(8)
    mock.estimator = make_study(2, cv=GroupKFold(2), federation=mock.federation)
    with pytest.raises(MalformedPacketError, match=problem):
        mock.agree().ask("1", members=list(members))


def test_groups_that_are_left_out_do_not_go_with_clusters():
    mock = Mock(12, clustering=Clustering(2))
    with pytest.raises(ValueError, match="Drop the clusters"):
        make_study(2, cv=GroupKFold(2), federation=mock.federation).fit(mock.X, mock.Y, mock.ids)


def test_a_cluster_cannot_change_and_clusters_that_overlap_give_noise():
    mock = Mock(6, clustering=Clustering(2)).agree()
    uploads = [mock.ask(name, members=list("012")) for name in "012"]
    assert_allclose(total(uploads), mock.sum("012"), rtol=1e-14)
    with pytest.raises(MalformedPacketError, match="not the clients of the first total"):
        mock.ask("0", 2, members=list("0123"))
    assert readable([*uploads, mock.ask("3", members=list("0123"))]) == [(1, 1, 1, 0)]


def test_with_noise_the_roster_may_change_but_must_hold_enough_shares():
    privacy = DifferentialPrivacy(min_contributors=4)
    mock = Mock(5, privacy=privacy, selection=RandomSelection(0.8)).agree()
    for number, members in enumerate(["0123", "0124"], start=1):
        uploads = [mock.ask(name, number, members=list(members)) for name in members]
        assert readable(uploads) == [(1, 1, 1, 1)]
    with pytest.raises(MalformedPacketError, match="needs 4"):
        mock.ask("4", 3, members=list("234"))


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"step": "update"}, "unknown step"),
        ({"step": "keys"}, "unknown step"),
        ({"joined": [[0, 1]]}, "twice"),
        ({"joined": [[7, 1]]}, "no stage of this run"),
        ({"joined": [[-1, 1]]}, "no stage of this run"),
        ({"joined": "0"}, "not a list of stages"),
    ],
)
def test_a_malformed_packet_gets_no_upload(changes, problem):
    with pytest.raises(MalformedPacketError, match=problem):
        Mock().agree().ask("0", **changes)


def test_keys_are_agreed_once_and_first():
    mock = Mock()
    with pytest.raises(MalformedPacketError, match="no keys have been agreed"):
        mock.ask("0")
    mock.agree()
    for step in ("keys", "agree"):
        with pytest.raises(MalformedPacketError, match="keys are agreed once"):
            mock.send("0", Packet({"step": step, "round": 0}))


def swap(row, new):
    def alter(name, listed):
        if name == "0":
            listed["keys"][row] = new(listed["keys"])

    return alter


def stranger(keys):
    return as_array(KeyPair(os.urandom(16)).public)


@pytest.mark.parametrize(
    ("alter", "problem"),
    [
        (swap(0, stranger), "not its own"),
        (lambda name, listed: listed["commitments"].fill(0), "commitment listed .* not its own"),
        (swap(1, lambda keys: keys[2]), "listed twice"),
        (lambda name, listed: listed.update(keys=listed["keys"][:3]), "shape"),
    ],
)
def test_a_wrong_list_of_keys_is_refused_for_good(alter, problem):
    mock = Mock()
    with pytest.raises(MalformedPacketError, match=problem):
        mock.agree(alter)
    with pytest.raises(MalformedPacketError, match="no keys have been agreed"):
        mock.ask("0")
    with pytest.raises(MalformedPacketError, match="out of turn"):
        mock.send("0", Packet({"step": "seat", "round": 0}))


def test_the_coordinator_cannot_choose_a_clients_partners():
    """Neither by the order of the members, nor by the names: each run draws them anew."""
    drawn = []
    for mock in Mock(50).agree(), Mock(50).agree():
        mock.seat("0")
        drawn.append(mock.partners("0"))
        shuffled = np.random.default_rng(0).permutation(mock.names).tolist()
        assert mock.partners("0", number=2, members=shuffled) == drawn[-1]
    assert len(drawn[0]) == len(drawn[1]) == 16
    assert drawn[0] != drawn[1]


def test_a_lot_cannot_be_changed_once_the_others_are_known():
    mock = Mock(20).agree()
    mock.lots[7, 0] ^= 1
    with pytest.raises(MalformedPacketError, match="a lot is not the one"):
        mock.seat("0")
    assert len(mock.partners("0")) == 19


def test_members_that_the_coordinator_chose_are_all_partners():
    mock = Mock(24, privacy=DifferentialPrivacy(), selection=RandomSelection(0.9)).agree()
    mock.seat("0")
    assert mock.partners("0", members=mock.names[:-1]) == set(mock.names[1:-1])


def signing(pinned, on_peers=None):
    private = {name: os.urandom(32) for name in "0123"}
    public = {name: PeerKeys(key, None, "").public_key for name, key in private.items()}
    pins = public if pinned else None
    return {n: PeerKeys(key, pins, "run", on_peers) for n, key in private.items()}, public


@pytest.mark.parametrize("pinned", [False, True])
def test_a_swapped_key_fails_its_signature(pinned):
    with pytest.raises(MalformedPacketError, match="keys of '2' are not signed"):
        Mock(keys=signing(pinned)[0]).agree(swap(2, stranger))


@pytest.mark.parametrize("skip", [False, True])
@pytest.mark.parametrize("pinned", [False, True])
def test_a_site_sees_who_signed_even_without_pins(pinned, skip):
    seen = []
    keys, public = signing(pinned, seen.append)
    Wire(SecureSum(), 4, keys=keys).collect() if skip else Mock(keys=keys).agree()
    assert seen == [public] * 4


def test_a_site_that_refuses_its_peers_uploads_nothing():
    def refuse(signers):
        raise ValueError("a key has changed")

    mock = Mock(keys=signing(False, refuse)[0])
    with pytest.raises(ValueError, match="a key has changed"):
        mock.agree()
    with pytest.raises(MalformedPacketError, match="no keys have been agreed"):
        mock.ask("0")
