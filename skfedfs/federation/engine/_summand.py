"""A client's part in one encrypted total, which holds the uploads of one stage or of several."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from skfedfs._utils import Array
from skfedfs.federation.engine._halves import Arrays
from skfedfs.federation.engine._packet import MalformedPacketError, Packet, digest_of
from skfedfs.federation.engine._participant import Participant
from skfedfs.federation.privacy._encryption import MIN_CLIENTS
from skfedfs.federation.privacy._messages import read_names
from skfedfs.federation.privacy._pairwise import KeyRing
from skfedfs.federation.privacy._peer_keys import PeerKeys
from skfedfs.federation.privacy._primitives import as_array
from skfedfs.federation.privacy._vector_layout import VectorLayout, formats_of


def rounds_in(index: int, packet: Packet) -> dict[int, int]:
    """Return the round of each stage for which a packet to the stage `index` asks."""
    joined = packet.header.get("joined", [])
    if not isinstance(joined, list) or not all(
        isinstance(pair, list) and [*map(type, pair)] == [int, int] for pair in joined
    ):
        raise MalformedPacketError("'joined' is not a list of stages and their rounds")
    rounds: dict[int, Any] = dict([(index, packet.header.get("round")), *joined])
    if len(rounds) <= len(joined):
        raise MalformedPacketError("'joined' names a stage twice")
    return rounds


@dataclass
class Summand:
    """Checks who is in a total, and makes the one vector that a scheme then hides.

    Attributes
    ----------
    participants : dict of int to Participant
        This client in each stage of the total. The first holds the scheme's state.
    contexts : list of str
        For each of them, a digest of the results that it builds on.
    roster : list of str
        The clients that have a part in these stages, as this client has derived them.
    grouped : bool
        Whether other stages of the run have other rosters.
    weighted : bool
        Whether the run's rows have weights.
    ring : KeyRing
        This client's keys for the run.
    on_members : callable
        A real site's say on a total over this many clients.
    """

    participants: Mapping[int, Participant]
    contexts: list[str]
    roster: list[str]
    grouped: bool
    weighted: bool
    ring: KeyRing
    on_members: Callable[[int], None]

    def __post_init__(self) -> None:
        first = next(iter(self.participants.values()))
        self.name, self.state, self._run = first.name, first.state, first.run
        self._federation, self._private = first.federation, first.federation.privacy is not None
        self.peer_keys: PeerKeys | None = None
        if self.ring.peer_keys is not None:
            self.peer_keys = self.ring.peer_keys.within(" ".join(self.contexts))
        self._asked: list[list] = []
        self._began = False

    def respond(self, packet: Packet) -> Packet:
        """Answer a step, unless an upload without noise has failed in this fit.

        Whether an upload overflows depends on the rows, so a coordinator that could ask again and
        again would measure it, mask or no mask.
        """
        if "failed" in self._run:
            raise ValueError("After a failed upload, this client answers no more in this fit.")
        assert self._federation.encryption is not None
        try:
            if self._federation._pairwise:
                return self.ring.mask(packet, self)
            return self._federation.encryption._respond(packet, self)
        except Exception:
            if self._began and not self._private:
                self._run["failed"] = np.ones(())
            raise

    def quorum(self, n_members: int) -> int:
        """Return the fewest contributions that a total over `n_members` may hold."""
        return max(MIN_CLIENTS, self._federation._quorum(n_members))

    def members(self, packet: Packet) -> list[str]:
        """Return the clients over whom `packet` asks for a total, if there may be one."""
        members = read_names(packet, "members", self.name, self.roster)
        if len(members) < (needed := self.quorum(len(members))):
            raise MalformedPacketError(
                f"a total over {len(members)} clients would reveal too much: it needs {needed}"
            )
        self.allow(members)
        self.on_members(len(members))
        return members

    def allow(self, clients: list[str]) -> None:
        """Refuse a total over these clients of the roster, if another could differ by a few."""
        federation = self._federation
        everyone = federation._pairwise and not (federation.selection or federation.clustering)
        whole = everyone or (self.grouped and not self._private)
        if whole and len(clients) < len(self.roster):
            raise MalformedPacketError(
                f"the total leaves out {min(set(self.roster) - set(clients))!r}, and the "
                "difference of two totals would reveal an upload"
            )
        if "cohort" in self._run and not np.array_equal(self._run["cohort"], _cohort(clients)):
            raise MalformedPacketError(
                "these are not the clients of the first total, and without privacy noise the "
                "difference of two totals would reveal an upload"
            )

    def commit(self, clients: list[str]) -> None:
        """Note that a total over these clients may now be revealed."""
        if not (self._private or self.grouped):
            self._run["cohort"] = _cohort(clients)

    def contribution(self, task: Packet, n_members: int) -> tuple[Array, VectorLayout]:
        """Compute the stages' flat, weighted and noised uploads, as one vector.

        The scheme must see to it that no total of fewer than `quorum(n_members)` contributions is
        revealed, for this one holds only its share of the noise.
        """
        first, vectors, plans = next(iter(self.participants)), [], []
        tasks = task.once(_tasks, lambda: _tasks(first, task))
        for (index, each), context in zip(self.participants.items(), self.contexts, strict=True):
            request, digest = tasks[index]
            plan = each.admit(request)
            self._began = True
            # Earlier requests shape a client's state. With noise, clients may miss rounds.
            past = b"" if self._private else each.progress.get("asked", as_array(b"")).tobytes()
            asked = hashlib.sha256(past + digest).digest()
            each.progress["asked"] = as_array(asked)
            self._asked.append([context, asked.hex()])
            vectors.append(each.contribution(request, plan, self._federation._quorum(n_members)))
            plans.append((plan, each.method.exact, self.weighted, n_members))
        formats = (part for each in plans for part in formats_of(*each))
        return np.concatenate(vectors), task.once(
            (VectorLayout, n_members), lambda: VectorLayout(formats)
        )

    def asked(self) -> str:
        """Digest all on which the contribution rests, and on which peers must therefore agree."""
        return hashlib.sha256(json.dumps(self._asked).encode()).hexdigest()


def _tasks(first: int, task: Packet) -> dict[int, tuple[Packet, bytes]]:
    """Take a total's task apart into each stage's request, with a digest of that and its round."""
    rounds = rounds_in(first, task)
    requests: dict[str, Arrays] = {str(index): {} for index in rounds}
    for whole, array in task.arrays.items():
        key, _, name = whole.partition("/")
        if key not in requests:
            raise MalformedPacketError("an array belongs to no stage of the total")
        requests[key][name] = array
    return {
        index: (Packet({"round": number}, arrays), f"{number} {digest_of(arrays)}".encode())
        for (index, number), arrays in zip(rounds.items(), requests.values(), strict=True)
    }


def _cohort(clients: list[str]) -> Array:
    return as_array(hashlib.sha256(json.dumps(sorted(clients)).encode()).digest())
