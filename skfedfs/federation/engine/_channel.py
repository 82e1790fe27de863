"""The coordinator's line to its clients: it counts bytes and applies the policy on failures."""

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from skfedfs._advice import option
from skfedfs.federation.engine._packet import MalformedPacketError, Packet
from skfedfs.federation.engine._runtime import Runtime

T = TypeVar("T")


class ClientError(RuntimeError):
    """A client failed, or too few are left to go on."""


class QuorumError(ClientError):
    """Too few clients are left for a total to be revealed."""


@dataclass
class RoundLog:
    """What happened on the channel in one round."""

    bytes_up: int = 0
    bytes_down: int = 0
    bytes_to_clusters: int = 0
    left_out: dict[str, str] = field(default_factory=dict)
    failed: set[str] = field(default_factory=set)
    seconds: dict[str, float] = field(default_factory=dict)


class Channel:
    """Exchanges packets through a runtime, on behalf of the round loop and its parts."""

    #: In a simulation, gives the sum of all clients' answers to a packet.
    merged: Callable[[Packet], Packet] | None = None

    def __init__(
        self, runtime: Runtime, *, skip: bool, screened: bool = False, timeout: float | None = None
    ) -> None:
        self.log = RoundLog()
        self.clients = runtime.clients
        self._runtime = runtime
        self._skip = skip
        self._screened = screened
        self._timeout = timeout
        self._warned: set[str] = set()

    def ask(
        self, packets: Mapping[str, Packet], read: Callable[[str, Packet], T]
    ) -> Iterator[tuple[str, T]]:
        """Send the packets, and yield each client's name with its answer as `read` takes it.

        `read` raises `MalformedPacketError` for an answer that it cannot accept. A client that
        fails either way is left out. Unless failures are skipped, the first one is raised once
        all have answered, so the iterator must be run to its end.
        """
        log = self.log
        log.bytes_down += sum(packet.nbytes for packet in packets.values())
        failures: list[tuple[str, Exception]] = []
        for reply in self._runtime.exchange(packets, self._timeout):
            name = reply.client
            log.seconds[name] = log.seconds.get(name, 0.0) + reply.seconds
            if isinstance(reply.answer, Exception):
                failures.append((name, reply.answer))
                continue
            log.bytes_up += reply.answer.nbytes
            try:
                value = read(name, reply.answer)
            except MalformedPacketError as error:
                if self._screened:
                    log.left_out[name] = f"screened: {error}"
                else:
                    failures.append((name, error))
            else:
                yield name, value
        for name, failure in failures:
            self._fail(name, failure)

    def ask_merged(self, packet: Packet, n_clients: int, read: Callable[[Packet], T]) -> T | None:
        """Return the sum of the answers as `read` takes it, or None if each must be asked."""
        if self.merged is None:
            return None
        try:
            value = read(answer := self.merged(packet))
        except ValueError:  # asked in turn, the client at fault is named
            self.merged = None
            return None
        self.log.bytes_down += n_clients * packet.nbytes
        self.log.bytes_up += n_clients * answer.nbytes
        return value

    def absences(self) -> str:
        """Say why each client that was asked is left out of this round."""
        return " ".join(
            f"Client {self.clients[name]!r} {reason.rstrip('.')}."
            for name, reason in self.log.left_out.items()
            if reason != "not selected"
        )

    def twin(self) -> "Channel":
        """Return a channel with the same clients and policy, and a log of its own."""
        twin = copy.copy(self)
        twin.log = RoundLog()
        return twin

    def close_round(self) -> RoundLog:
        """Return the log so far and start a new one."""
        log, self.log = self.log, RoundLog()
        return log

    def _fail(self, name: str, error: Exception) -> None:
        reason = f"{type(error).__name__}: {error}"
        message = f"Client {self.clients[name]!r} failed with {reason.rstrip('.')}."
        if not self._skip:
            raise ClientError(
                f"{message} To go on without a failing client, use "
                f"{option('on_client_error', 'skip')}."
            ) from error
        self.log.left_out[name] = f"failed: {reason}"
        self.log.failed.add(name)
        if name not in self._warned:
            self._warned.add(name)
            warnings.warn(f"{message} It is left out; see history_.", stacklevel=2)
