"""A client's side of the secure sum that survives dropouts."""

import hashlib
import json
from collections.abc import Callable

import numpy as np

from skfedfs._utils import Array
from skfedfs.federation.engine._halves import Arrays
from skfedfs.federation.engine._packet import MalformedPacketError, Packet, check_arrays
from skfedfs.federation.privacy._dropouts import (
    ABORT,
    MASK_KEY,
    MESSAGE_KEY,
    PARCEL_BYTES,
    SELF_MASK,
    STEPS,
    Roster,
    fingerprint,
)
from skfedfs.federation.privacy._encryption import Contributor
from skfedfs.federation.privacy._messages import read_names, separate
from skfedfs.federation.privacy._peer_keys import SIGNATURE_BYTES
from skfedfs.federation.privacy._primitives import (
    KEY_BYTES,
    SEAL_BYTES,
    SEED_BYTES,
    KeyPair,
    as_array,
    as_rows,
    new_seed,
    seal,
    split,
    unseal,
)


class DoubleMaskingClient:
    """Answers one packet, trusting nothing in it and keeping all it knows in the state.

    The steps come once each and in order. A client that refuses one is out for the round.
    """

    roster: Roster

    def __init__(self, contributor: Contributor, threshold: Callable[[int], int]) -> None:
        self.contributor = contributor
        self.name = contributor.name
        self.threshold = threshold
        self.state = contributor.state.setdefault("secure_sum", {"round": np.array(0)})

    def respond(self, packet: Packet) -> Packet:
        """Answer `packet`, and erase the round's secrets if that ends the round."""
        step = packet.header.get("step")
        goes_on = False
        try:
            if step == ABORT:
                return Packet()
            if step not in STEPS:
                raise MalformedPacketError(f"unknown step {step!r}")
            self._enter(STEPS.index(step), packet)
            answer = getattr(self, f"_{step}")(packet)
            goes_on = step != STEPS[-1]
            return Packet({}, answer)
        finally:
            if not goes_on:
                self._erase()

    def _enter(self, index: int, packet: Packet) -> None:
        state, number = self.state, packet.header.get("round")
        if type(number) is not int or not 0 < number < 2**31:
            raise MalformedPacketError(f"{number!r} is not the number of a round")
        if index == 0:
            if number <= state["round"]:
                raise MalformedPacketError(f"round {number} does not follow the last one answered")
            self._erase()
            state["round"] = np.array(number)
            state["members"] = _store(self.contributor.members(packet))
        elif number != state["round"] or state.get("next_step") != index:
            raise MalformedPacketError(f"step {STEPS[index]!r} of round {number} is out of turn")
        state["next_step"] = np.array(index + 1)
        members = _load(state["members"])
        self.roster = Roster(number, members, self.threshold(len(members)))

    def _erase(self) -> None:
        for name in self.state.keys() - {"round"}:
            del self.state[name]

    def _keys(self, packet: Packet) -> Arrays:
        """Make this round's secrets and publish the keys that go with them."""
        roster, peer_keys = self.roster, self.contributor.peer_keys
        check_arrays(packet.arrays, {})
        self._require_enough(roster.members)
        if peer_keys is not None:
            peer_keys.require_pinned([name for name in roster.members if name != self.name])

        seeds = message, mask, own = [new_seed() for _ in range(3)]
        fresh = as_rows([KeyPair(message).public, KeyPair(mask).public, fingerprint(own)])
        self.state |= {"seeds": as_rows(seeds), "fresh": fresh}
        signature = bytes(SIGNATURE_BYTES)
        if peer_keys is not None:
            signature = peer_keys.sign(self.name, roster.number, roster.members, fresh.tobytes())
        return {"keys": fresh.copy(), "signature": as_array(signature)}

    def _share(self, packet: Packet) -> Arrays:
        """Check the peers' keys, and seal for each its shares of this client's two seeds."""
        roster, peer_keys = self.roster, self.contributor.peer_keys
        clients = self._read_clients(packet, roster.members)
        shapes = {
            "keys": (len(clients), 3, KEY_BYTES),
            "signatures": (len(clients), SIGNATURE_BYTES),
        }
        check_arrays(packet.arrays, shapes, np.uint8)
        keys = packet.arrays["keys"]
        if not np.array_equal(keys[clients.index(self.name)], self.state["fresh"]):
            raise MalformedPacketError("the keys listed for this client are not its own")
        if len({key.tobytes() for key in keys.reshape(-1, KEY_BYTES)}) < 3 * len(clients):
            raise MalformedPacketError("a key is listed twice")

        if peer_keys is not None:
            signatures = packet.arrays["signatures"]
            peer_keys.verify_all(
                self.name, roster.number, roster.members, clients, keys, signatures
            )

        pair = KeyPair(self._seed(MESSAGE_KEY))
        links = np.zeros((len(roster.members), KEY_BYTES), dtype=np.uint8)
        mask_keys = np.zeros_like(links)
        for name, fresh in zip(clients, keys, strict=True):
            link = pair.agree(fresh[MESSAGE_KEY].tobytes(), roster.purpose("messages"))
            links[roster.places[name]] = as_array(link)
            mask_keys[roster.places[name]] = fresh[MASK_KEY]
        self.state |= {"links": links, "mask_keys": mask_keys, "clients": _store(clients)}

        own, pairwise = (
            split(self._seed(which), roster.threshold, len(roster.members))
            for which in (SELF_MASK, MASK_KEY)
        )
        shares = {name: own[place] + pairwise[place] for name, place in roster.places.items()}
        return {"parcels": as_rows(self._seal(name, shares[name], "shares") for name in clients)}

    def _mask(self, packet: Packet) -> Arrays:
        """Keep the peers' shares, and upload this client's vector under both kinds of mask."""
        state = self.state
        clients = self._read_clients(packet, _load(state["clients"]))
        arrays, task = separate(packet)
        roster = self.roster.answering(task.arrays)
        check_arrays(arrays, {"parcels": (len(clients), PARCEL_BYTES)}, np.uint8)
        shares = as_rows(
            self._unseal(name, parcel, "shares")
            for name, parcel in zip(clients, arrays["parcels"], strict=True)
        ).reshape(-1, 2, SEED_BYTES)
        # Asked for its own self mask, a client gives the seed, which saves the coordinator from
        # rebuilding it. The vouchers that it needs first would unlock its peers' shares as well.
        shares[clients.index(self.name), 0] = state["seeds"][SELF_MASK]

        n_members = len(roster.members)
        vector, layout = self.contributor.contribution(task, n_members)
        masks = [roster.self_mask(self._seed(SELF_MASK))]
        pair = KeyPair(self._seed(MASK_KEY))
        for name in clients:
            if name != self.name:
                key = state["mask_keys"][roster.places[name]].tobytes()
                masks.append(roster.pair_mask(self.name, pair, name, key))
        del state["seeds"]
        state["request"] = as_array(f"{roster.request} {self.contributor.asked()}".encode())
        state |= {"shares": shares, "clients": _store(clients)}
        return {"masked": layout.words(layout.mask(layout.limbs(vector, n_members), masks))}

    def _confirm(self, packet: Packet) -> Arrays:
        """Commit to one list of survivors, and vouch for it to each of them."""
        survivors = self._read_clients(packet, _load(self.state["clients"]))
        check_arrays(packet.arrays, {})
        self.state["survivors"] = _store(survivors)
        self.contributor.commit(survivors)
        view = self._view()
        return {"vouchers": as_rows(self._seal(name, b"", view) for name in survivors)}

    def _unmask(self, packet: Packet) -> Arrays:
        """Give up one share for each peer: of a survivor's self mask, or of a dropout's key."""
        survivors = _load(self.state["survivors"])
        witnesses = read_names(packet, "clients", self.name, survivors)
        check_arrays(packet.arrays, {"vouchers": (len(witnesses), SEAL_BYTES)}, np.uint8)
        if len(witnesses) < self.roster.threshold:
            raise MalformedPacketError(
                f"{len(witnesses)} clients confirmed the survivors, but "
                f"{self.roster.threshold} must"
            )
        view = self._view()
        for name, voucher in zip(witnesses, packet.arrays["vouchers"], strict=True):
            self._unseal(name, voucher, view)
        survived = set(survivors)
        dropped = [int(name not in survived) for name in _load(self.state["clients"])]
        return {"shares": self.state["shares"][np.arange(len(dropped)), dropped]}

    def _read_clients(self, packet: Packet, among: list[str]) -> list[str]:
        clients = read_names(packet, "clients", self.name, among)
        self._require_enough(clients)
        return clients

    def _require_enough(self, clients: list[str]) -> None:
        quorum = self.contributor.quorum(len(self.roster.members))
        needed = max(self.roster.threshold, quorum)
        if len(clients) < needed:
            raise MalformedPacketError(
                f"a total over {len(clients)} clients would reveal too much: it needs {needed}"
            )
        self.contributor.allow(clients)

    def _seed(self, which: int) -> bytes:
        """Return the secret behind that row of this client's fresh keys."""
        return self.state["seeds"][which].tobytes()

    def _view(self) -> str:
        """Digest what was asked, who shared and who survived, as this client was told."""
        told = ("request", "clients", "survivors")
        view = json.dumps([self.state[name].tobytes().decode() for name in told])
        return hashlib.sha256(view.encode()).hexdigest()

    def _link(self, peer: str) -> bytes:
        return self.state["links"][self.roster.places[peer]].tobytes()

    def _seal(self, peer: str, message: bytes, subject: str) -> bytes:
        return seal(self._link(peer), message, json.dumps([self.name, peer, subject]).encode())

    def _unseal(self, peer: str, sealed: Array, subject: str) -> bytes:
        label = json.dumps([peer, self.name, subject]).encode()
        message = unseal(self._link(peer), sealed.tobytes(), label)
        if message is None:
            raise MalformedPacketError(
                f"the message from {peer!r} was altered, or that client was told something else"
            )
        return message


def _store(names: list[str]) -> Array:
    return as_array(json.dumps(names).encode())


def _load(array: Array) -> list[str]:
    return json.loads(array.tobytes())
