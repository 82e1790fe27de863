"""What the round loop needs from whatever carries its packets."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from skfedfs.federation.engine._packet import Packet


@dataclass(frozen=True)
class Reply:
    """A client's answer, or the exception that stands for it, and how long it took."""

    client: str
    answer: Packet | Exception
    seconds: float


class Runtime(Protocol):
    """Carries packets to each client's `Participant` and brings the answers back."""

    @property
    def clients(self) -> Mapping[str, Any]:
        """Each client's name, which is its id as a string, and the id to report it under."""
        ...

    def exchange(self, packets: Mapping[str, Packet], timeout: float | None) -> Iterator[Reply]:
        """Send each client its packet, and yield one reply for each in the order of `packets`.

        A client that has not answered after `timeout` seconds gets a `TimeoutError` as answer.
        """
        ...
