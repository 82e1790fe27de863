"""The secure sum of a run that needs every client: keys agreed once, and one message a total.

:doc:`/guide/encryption` states the protocol.
"""

import hashlib
import json

import numpy as np

from skfedfs._utils import Array
from skfedfs.federation.engine._channel import Channel
from skfedfs.federation.engine._halves import Arrays
from skfedfs.federation.engine._packet import MalformedPacketError, Packet, check_arrays, digest_of
from skfedfs.federation.privacy._encryption import Contributor
from skfedfs.federation.privacy._messages import enclose, expect, require_quorum, separate
from skfedfs.federation.privacy._peer_keys import SIGNATURE_BYTES, PeerKeys
from skfedfs.federation.privacy._primitives import (
    KEY_BYTES,
    KeyPair,
    as_array,
    derive,
    expand,
    new_seed,
)
from skfedfs.federation.privacy._vector_layout import Mask, VectorLayout

#: The steps that follow the greeting, and the one step of each total.
OPENING, MASK = ("keys", "agree", "seat"), "mask"
#: The section of a client's state that holds its keys.
SECTION = "pair keys"


def partners_per_side(n_members: int) -> int:
    """Return with how many neighbours on each side of the ring a client shares masks."""
    return max(8, 2 * n_members.bit_length() - 4)


def partners(name: str, ring: list[str]) -> set[str]:
    """Return a member's nearest on both sides."""
    place, most = ring.index(name), partners_per_side(len(ring))
    return {ring[(place + step) % len(ring)] for step in range(-most, most + 1)} - {name}


def agree_keys(channel: Channel, names: list[str]) -> None:
    """As the coordinator, collect every client's fresh key, and hand all of them to each."""

    def ask(step: str, arrays: Arrays, **sizes: int) -> Arrays:
        packets = dict.fromkeys(names, Packet({"step": step, "round": 0}, arrays))
        read = expect({name: (size,) for name, size in sizes.items()})
        answers = [answer for _, answer in channel.ask(packets, read)]
        return {f"{name}s": np.array([each[name] for each in answers]) for name in sizes}

    listed = ask("keys", {}, key=KEY_BYTES, commitment=KEY_BYTES, signature=SIGNATURE_BYTES)
    lots = ask("agree", listed, lot=KEY_BYTES)
    if len(names) > 2 * partners_per_side(len(names)) + 1:  # or else all are partners in any order
        ask("seat", lots)


def collect(channel: Channel, members: list[str], task: Packet, layout: VectorLayout) -> Array:
    """As the coordinator, add up the members' masked vectors. Without any one, that is noise."""
    packet = Packet({"step": MASK, **task.header, "members": members}, enclose(task))
    read = expect({"masked": (layout.n_words,)}, np.uint64)
    total, counted = layout.zeros(), []
    for name, answer in channel.ask(dict.fromkeys(members, packet), read):
        layout.add(total, answer["masked"])
        counted.append(name)
    require_quorum(counted, len(members), members, task.header["round"])
    return layout.decode(total)


class KeyRing:
    """A client's keys for a run with the clients `names`. All that it knows is in `state`."""

    def __init__(
        self, name: str, names: list[str], state: Arrays, peer_keys: PeerKeys | None
    ) -> None:
        self.name, self.names, self.state, self.peer_keys = name, names, state, peer_keys

    def open(self, packet: Packet) -> Packet:
        """Answer the steps of `OPENING`, once each and in order."""
        step, done = packet.header["step"], int(self.state.get("steps", 0))
        if OPENING.index(step) != done:
            raise MalformedPacketError(f"step {step!r} is out of turn: keys are agreed once")
        self.state["steps"] = np.array(len(OPENING))  # after a refusal no step may follow
        answer = (self._keys, self._agree, self._seat)[done](packet)
        self.state["steps"] = np.array(done + 1)
        return Packet({}, answer)

    def mask(self, packet: Packet, contributor: Contributor) -> Packet:
        """Upload the contributor's vector under one mask for each of its partners."""
        if (step := packet.header.get("step")) != MASK:
            raise MalformedPacketError(f"unknown step {step!r}")
        if "counter" not in self.state:
            raise MalformedPacketError("no keys have been agreed for this run")
        counter = packet.header.get("counter")
        if type(counter) is not int or not self.state["counter"] < counter < 2**63:
            raise MalformedPacketError(f"counter {counter!r} does not follow the last one used")
        self.state["counter"] = np.array(counter)
        arrays, task = separate(packet)
        check_arrays(arrays, {})
        members = contributor.members(packet)
        contributor.commit(members)
        links = self._links(self._partners(members, contributor.roster))

        vector, layout = contributor.contribution(task, len(members))
        facts = ["skfedfs pair mask 1", counter, members, contributor.asked()]
        digest = hashlib.sha256(json.dumps(facts).encode()).digest()
        masks = [Mask(expand(link, digest), added=self.name < peer) for peer, link in links.items()]
        masked = layout.mask(layout.limbs(vector, len(members)), masks)
        return Packet({}, {"masked": layout.words(masked)})

    def _keys(self, packet: Packet) -> Arrays:
        check_arrays(packet.arrays, {})
        seed, signature = new_seed(), bytes(SIGNATURE_BYTES)
        key = KeyPair(seed).public
        if self.peer_keys is not None:
            self.peer_keys.require_pinned([name for name in self.names if name != self.name])
            signature = self.peer_keys.sign(self.name, 0, self.names, key)
        lot = as_array(derive(seed, b"lot"))
        public = {"key": as_array(key), "commitment": _commitment(lot)}
        self.state |= {"seed": as_array(seed), "lot": lot} | public
        return public | {"signature": as_array(signature)}

    def _agree(self, packet: Packet) -> Arrays:
        count = len(self.names)
        sizes = {"keys": KEY_BYTES, "commitments": KEY_BYTES, "signatures": SIGNATURE_BYTES}
        check_arrays(packet.arrays, {name: (count, size) for name, size in sizes.items()}, np.uint8)
        keys, commitments, signatures = (packet.arrays[name] for name in sizes)
        for what, listed in ("key", keys), ("commitment", commitments):
            if not np.array_equal(listed[self.names.index(self.name)], self.state[what]):
                raise MalformedPacketError(f"the {what} listed for this client is not its own")
        if len({key.tobytes() for key in keys}) < count:
            raise MalformedPacketError("a key is listed twice")
        run_id = ""
        if self.peer_keys is not None:
            self.peer_keys.verify_all(self.name, 0, self.names, self.names, keys, signatures)
            run_id = self.peer_keys.run_id
        facts = json.dumps(["skfedfs pair key 1", run_id, self.names]).encode()
        digest = hashlib.sha256(facts + digest_of(packet.arrays).encode()).digest()
        self.state |= {"keys": keys, "digest": as_array(digest), "counter": np.array(0)}
        self.state |= {"links": np.zeros_like(keys), "linked": np.zeros(count, dtype=bool)}
        self.state["commitments"] = commitments
        return {"lot": self.state["lot"]}

    def _seat(self, packet: Packet) -> Arrays:
        """Put the clients in a random order. All were bound before this one showed its lot."""
        commitments = self.state.pop("commitments")
        check_arrays(packet.arrays, {"lots": commitments.shape}, np.uint8)
        lots = packet.arrays["lots"]
        if not np.array_equal([_commitment(lot) for lot in lots], commitments):
            raise MalformedPacketError("a lot is not the one to which its client was committed")
        drawn = hashlib.sha256(lots.tobytes()).digest()
        tickets = [hashlib.sha256(drawn + n.to_bytes(4)).digest() for n in range(len(lots))]
        self.state["seats"] = np.array(sorted(range(len(lots)), key=tickets.__getitem__))
        return {}

    def _partners(self, members: list[str], roster: list[str]) -> set[str]:
        """Mask with all members, unless the coordinator had a say in neither them nor their order.

        It could otherwise surround a client with those that collude with it.
        """
        present = set(members)
        if "seats" not in self.state or present != set(roster):
            return present - {self.name}
        seated = (self.names[place] for place in self.state["seats"].tolist())
        return partners(self.name, [name for name in seated if name in present])

    def _links(self, peers: set[str]) -> dict[str, bytes]:
        """Return the key shared with each peer, which is derived when first needed."""
        state = self.state
        places = {name: place for place, name in enumerate(self.names) if name in peers}
        linked = state["linked"].tolist()
        if new := [place for place in places.values() if not linked[place]]:
            pair, purpose = KeyPair(state["seed"].tobytes()), state["digest"].tobytes()
            state |= {"links": state["links"].copy(), "linked": state["linked"].copy()}
            for place in new:
                link = pair.agree(state["keys"][place].tobytes(), purpose)
                state["links"][place], state["linked"][place] = as_array(link), True
        links = state["links"].tobytes()
        return {name: links[at * KEY_BYTES : (at + 1) * KEY_BYTES] for name, at in places.items()}


def _commitment(lot: Array) -> Array:
    return as_array(hashlib.sha256(lot.tobytes()).digest())
