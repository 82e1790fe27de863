"""What the round loop asks of a scheme that hides single uploads."""

from abc import ABC, abstractmethod
from typing import Protocol

from skfedfs._utils import Array
from skfedfs.federation.engine._channel import Channel
from skfedfs.federation.engine._halves import Arrays
from skfedfs.federation.engine._packet import Packet
from skfedfs.federation.parts._part import Part
from skfedfs.federation.privacy._peer_keys import PeerKeys

#: With two clients, each could subtract its own upload from the total and read the other's.
MIN_CLIENTS = 3


class Contributor(Protocol):
    """What a scheme needs from a client. `Participant` explains each member."""

    name: str
    state: dict[str, Arrays]
    run: Arrays
    peer_keys: PeerKeys | None
    exact: bool
    private: bool

    def quorum(self, n_members: int) -> int: ...

    def contribution(self, packet: Packet, n_members: int) -> Array: ...


class Encryption(Part, ABC):
    """A protocol by which the coordinator learns the sum of the clients' vectors alone.

    An instance holds parameters only. A client's secrets live in its participant's state.
    """

    @abstractmethod
    def _collect(
        self,
        channel: Channel,
        members: list[str],
        task: Packet,
        *,
        size: int,
        exact: bool,
        quorum: int,
        session: dict,
    ) -> tuple[Array, list[str]]:
        """Run the coordinator's side for one total; return it and the clients that are in it.

        `task` holds the round's number and the request, for `Participant.contribution`, whose
        vectors have `size` entries. `exact` totals need the range and precision of sums of
        squares. If fewer than `quorum` members would be in the total, or fewer than the scheme
        itself needs, raise `QuorumError` before anything is revealed. `session` is an empty
        dict at first, and lasts for the fit.
        """

    @abstractmethod
    def _respond(self, packet: Packet, participant: Contributor) -> Packet:
        """Run a client's side of one step."""
