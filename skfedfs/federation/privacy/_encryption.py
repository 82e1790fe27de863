"""What the round loop asks of a scheme that hides single uploads."""

from abc import ABC, abstractmethod
from typing import Protocol

from skfedfs._utils import Array
from skfedfs.federation.engine._channel import Channel
from skfedfs.federation.engine._halves import Arrays
from skfedfs.federation.engine._packet import Packet
from skfedfs.federation.parts._part import Part
from skfedfs.federation.privacy._peer_keys import PeerKeys
from skfedfs.federation.privacy._vector_layout import VectorLayout

#: With two clients, each could subtract its own upload from the total and read the other's.
MIN_CLIENTS = 3


class Contributor(Protocol):
    """What a scheme needs from a client. `Summand` explains each member."""

    name: str
    roster: list[str]
    state: dict[str, Arrays]
    peer_keys: PeerKeys | None

    def quorum(self, n_members: int) -> int: ...

    def members(self, packet: Packet) -> list[str]: ...

    def allow(self, clients: list[str]) -> None: ...

    def commit(self, clients: list[str]) -> None: ...

    def contribution(self, task: Packet, n_members: int) -> tuple[Array, VectorLayout]: ...

    def asked(self) -> str: ...


class Encryption(Part, ABC):
    """A protocol by which the coordinator learns the sum of the clients' vectors alone.

    An instance holds parameters only. A client's secrets live in its state.
    """

    @abstractmethod
    def _collect(
        self,
        channel: Channel,
        members: list[str],
        task: Packet,
        *,
        layout: VectorLayout,
        quorum: int,
        session: dict,
    ) -> tuple[Array, list[str]]:
        """Run the coordinator's side for one total; return it and the clients that are in it.

        `task` holds the round's number and the requests, for `Contributor.contribution`, whose
        vectors have this `layout`.
        If fewer than `quorum` members would be in the total, or fewer than the scheme
        itself needs, raise `QuorumError` before anything is revealed. `session` is an empty
        dict at first, and lasts for the fit.
        """

    @abstractmethod
    def _respond(self, packet: Packet, contributor: Contributor) -> Packet:
        """Run a client's side of one step."""
