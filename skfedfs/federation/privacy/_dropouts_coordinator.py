"""The coordinator's side of the secure sum that survives dropouts."""

from collections.abc import Callable, Iterator

import numpy as np

from skfedfs._utils import Array
from skfedfs.federation.engine._channel import Channel, ClientError, QuorumError
from skfedfs.federation.engine._halves import Arrays
from skfedfs.federation.engine._packet import MalformedPacketError, Packet
from skfedfs.federation.privacy._dropouts import (
    ABORT,
    MASK_KEY,
    MESSAGE_KEY,
    PARCEL_BYTES,
    SELF_MASK,
    Roster,
    fingerprint,
)
from skfedfs.federation.privacy._messages import enclose, expect, note_dropouts, require_quorum
from skfedfs.federation.privacy._peer_keys import SIGNATURE_BYTES
from skfedfs.federation.privacy._primitives import (
    KEY_BYTES,
    SEAL_BYTES,
    SEED_BYTES,
    KeyPair,
    combine,
    new_seed,
)
from skfedfs.federation.privacy._vector_layout import VectorLayout


class DoubleMaskingCoordinator:
    """Leads the members of one total through the five steps."""

    def __init__(self, channel: Channel, roster: Roster, task: Packet, quorum: int) -> None:
        self.channel = channel
        self.roster = roster
        self.task = task
        self.needed = max(roster.threshold, quorum)
        #: Those who have answered every step so far.
        self.present: list[str] = []

    def collect(self, layout: VectorLayout) -> tuple[Array, list[str]]:
        """Return the total and the clients that are in it."""
        roster = self.roster.answering(self.task.arrays)
        require_quorum(roster.members, self.needed, roster.members, roster.number)
        self.present = roster.members
        try:
            keys = self._keys()
            parcels = self._share(keys)
            total = self._mask(parcels, layout)
            survivors = self.present
            vouchers = self._confirm()
        except QuorumError:
            list(self._ask(ABORT, lambda name: {}, expect({}), needed=0))
            raise
        seeds = self._unmask(vouchers, list(parcels))

        masks = []
        for name, seed in seeds.items():
            fresh = keys[name]["keys"]
            if name in survivors:
                _require_match(fingerprint(seed), fresh[SELF_MASK], name)
                masks.append(-roster.self_mask(seed))
                continue
            pair = KeyPair(seed)
            _require_match(pair.public, fresh[MASK_KEY], name)
            for peer in survivors:  # add the masks that the missing upload would have held
                key = keys[peer]["keys"][MASK_KEY].tobytes()
                masks.append(roster.pair_mask(name, pair, peer, key))
        note_dropouts(self.channel, roster.members, survivors)
        return layout.decode(layout.mask(total, masks)), survivors

    def _keys(self) -> dict[str, Arrays]:
        checked = expect({"keys": (3, KEY_BYTES), "signature": (SIGNATURE_BYTES,)})
        probe = KeyPair(new_seed())
        seen: set[bytes] = set()

        def read(name: str, packet: Packet) -> Arrays:
            """Leave out a client with bad keys here, or else all its peers would refuse."""
            keys = [key.tobytes() for key in checked(name, packet)["keys"]]
            if len(set(keys) - seen) < len(keys):
                raise MalformedPacketError("its keys are not fresh")
            try:
                probe.agree(keys[MESSAGE_KEY], b"")
                probe.agree(keys[MASK_KEY], b"")
            except ValueError:
                raise MalformedPacketError("its keys are degenerate") from None
            seen.update(keys)
            return packet.arrays

        return dict(self._ask("keys", lambda name: {}, read, self.needed, field="members"))

    def _share(self, keys: dict[str, Arrays]) -> dict[str, dict[str, Array]]:
        arrays = {
            "keys": np.array([answer["keys"] for answer in keys.values()]),
            "signatures": np.array([answer["signature"] for answer in keys.values()]),
        }
        read = expect({"parcels": (len(keys), PARCEL_BYTES)})
        return {
            name: dict(zip(keys, answer["parcels"], strict=True))
            for name, answer in self._ask("share", lambda name: arrays, read, self.needed)
        }

    def _mask(self, parcels: dict[str, dict[str, Array]], layout: VectorLayout) -> Array:
        total, request = layout.zeros(), enclose(self.task)
        for _, answer in self._ask(
            "mask",
            lambda name: {"parcels": _addressed_to(name, parcels), **request},
            expect({"masked": (layout.n_words,)}, np.uint64),
            self.needed,
        ):
            layout.add(total, answer["masked"])
        return total

    def _confirm(self) -> dict[str, dict[str, Array]]:
        survivors = self.present
        read = expect({"vouchers": (len(survivors), SEAL_BYTES)})
        return {
            name: dict(zip(survivors, answer["vouchers"], strict=True))
            for name, answer in self._ask("confirm", lambda name: {}, read, self.roster.threshold)
        }

    def _unmask(self, vouchers: dict[str, dict[str, Array]], owners: list[str]) -> dict[str, bytes]:
        """Return, for each client that shared its seeds, the one that is given up.

        A client that answers gives its own seed whole. Only the others' must be rebuilt.
        """
        roster = self.roster
        answers = self._ask(
            "unmask",
            lambda name: {"vouchers": _addressed_to(name, vouchers)},
            expect({"shares": (len(owners), SEED_BYTES)}),
            roster.threshold,
        )
        given = {name: answer["shares"] for name, answer in answers}
        holders = list(given)[: roster.threshold]
        return {
            owner: given[owner][row].tobytes()
            if owner in given
            else combine([(roster.places[name], given[name][row].tobytes()) for name in holders])
            for row, owner in enumerate(owners)
        }

    def _ask(
        self,
        step: str,
        arrays: Callable[[str], Arrays],
        read: Callable[[str, Packet], Arrays],
        needed: int,
        field: str = "clients",
    ) -> Iterator[tuple[str, Arrays]]:
        """Yield the answers of those present; raise QuorumError at the end if too few came."""
        roster = self.roster
        header = {"step": step, **self.task.header, field: self.present}
        packets = {name: Packet(header, arrays(name)) for name in self.present}
        self.present = []
        for name, answer in self.channel.ask(packets, read):
            self.present.append(name)
            yield name, answer
        require_quorum(self.present, needed, roster.members, roster.number)


def _addressed_to(name: str, post: dict[str, dict[str, Array]]) -> Array:
    return np.array([sent[name] for sent in post.values()])


def _require_match(rebuilt: bytes, published: Array, name: str) -> None:
    if rebuilt != published.tobytes():
        raise ClientError(
            f"The shares of client {name!r} do not give back its secret, so the total cannot be "
            "unmasked. It, or one of its peers, sent a wrong share."
        )
