"""The secure sum of a run that needs every client: keys agreed once, and one message a total.

:doc:`/guide/encryption` states the protocol.
"""

import hashlib
import json

import numpy as np

from skfedfs._utils import Array
from skfedfs.federation.engine._channel import Channel
from skfedfs.federation.engine._halves import Arrays
from skfedfs.federation.engine._packet import MalformedPacketError, Packet, check_arrays
from skfedfs.federation.privacy._encryption import Contributor
from skfedfs.federation.privacy._fixed_point import limbs
from skfedfs.federation.privacy._layout import Layout
from skfedfs.federation.privacy._masking import Mask, add_masks
from skfedfs.federation.privacy._messages import enclose, expect, require_quorum, separate
from skfedfs.federation.privacy._peer_keys import SIGNATURE_BYTES, PeerKeys
from skfedfs.federation.privacy._primitives import KEY_BYTES, KeyPair, as_array, expand, new_seed

#: The two steps that follow the greeting, and the one step of each total.
OPENING, MASK = ("keys", "agree"), "mask"
#: The section of a client's state that holds its keys.
SECTION = "pair keys"
#: How many of the members on each side of it a client shares masks with.
_EACH_SIDE = 8


def partners(name: str, members: list[str]) -> set[str]:
    """Return a member's nearest on both sides, when all stand in a ring.

    The others then stay connected by masks unless as many as a member's partners are taken out,
    and a client's work does not grow with the members.
    """
    place = members.index(name)
    steps = range(-_EACH_SIDE, _EACH_SIDE + 1)
    return {members[(place + step) % len(members)] for step in steps} - {name}


def agree_keys(channel: Channel, names: list[str]) -> None:
    """As the coordinator, collect every client's fresh key, and hand all of them to each."""

    def ask(step: str, arrays: Arrays, shapes: dict[str, tuple[int, ...]]) -> list[Arrays]:
        packets = dict.fromkeys(names, Packet({"step": step, "round": 0}, arrays))
        return [answer for _, answer in channel.ask(packets, expect(shapes))]

    fresh = ask("keys", {}, {"key": (KEY_BYTES,), "signature": (SIGNATURE_BYTES,)})
    listed = {f"{name}s": np.array([each[name] for each in fresh]) for name in fresh[0]}
    ask("agree", listed, {})


def collect(channel: Channel, members: list[str], task: Packet, layout: Layout) -> Array:
    """As the coordinator, add up the members' masked vectors. Without any one, that is noise."""
    packet = Packet({"step": MASK, **task.header, "members": members}, enclose(task))
    read = expect({"masked": (layout.n_words,)}, np.uint64)
    total, counted = layout.zeros(), []
    for name, answer in channel.ask(dict.fromkeys(members, packet), read):
        total += limbs(answer["masked"])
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
        self.state["steps"] = np.array(done + 1)
        return Packet({}, self._agree(packet) if done else self._keys(packet))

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
        links = self._links(partners(self.name, members))

        vector, layout = contributor.contribution(task, len(members))
        facts = ["skfedfs pair mask 1", counter, members, contributor.asked()]
        digest = hashlib.sha256(json.dumps(facts).encode()).digest()
        masks = [Mask(expand(link, digest), added=self.name < peer) for peer, link in links.items()]
        masked = add_masks(layout.limbs(vector, len(members)), masks)
        return Packet({}, {"masked": layout.words(masked)})

    def _keys(self, packet: Packet) -> Arrays:
        check_arrays(packet.arrays, {})
        seed, signature = new_seed(), bytes(SIGNATURE_BYTES)
        key = KeyPair(seed).public
        if self.peer_keys is not None:
            self.peer_keys.require_pinned([name for name in self.names if name != self.name])
            signature = self.peer_keys.sign(self.name, 0, self.names, key)
        self.state |= {"seed": as_array(seed), "key": as_array(key)}
        return {"key": as_array(key), "signature": as_array(signature)}

    def _agree(self, packet: Packet) -> Arrays:
        count = len(self.names)
        shapes = {"keys": (count, KEY_BYTES), "signatures": (count, SIGNATURE_BYTES)}
        check_arrays(packet.arrays, shapes, np.uint8)
        keys, signatures = packet.arrays["keys"], packet.arrays["signatures"]
        if not np.array_equal(keys[self.names.index(self.name)], self.state.get("key", ())):
            raise MalformedPacketError("the key listed for this client is not its own")
        if len({key.tobytes() for key in keys}) < count:
            raise MalformedPacketError("a key is listed twice")
        run_id = ""
        if self.peer_keys is not None:
            self.peer_keys.verify_all(self.name, 0, self.names, self.names, keys, signatures)
            run_id = self.peer_keys.run_id
        facts = json.dumps(["skfedfs pair key 1", run_id, self.names]).encode()
        digest = hashlib.sha256(facts + keys.tobytes() + signatures.tobytes()).digest()
        self.state |= {"keys": keys, "digest": as_array(digest), "counter": np.array(0)}
        self.state |= {"links": np.zeros_like(keys), "linked": np.zeros(count, dtype=bool)}
        return {}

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
