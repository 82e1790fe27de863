"""The runtime that reaches each client through a Flower grid.

A SuperLink hands a message out once, and drops it if its node is silent for a minute. But a node
answers in order. So a site whose answer is slow to come is sent a ping, and if the ping's answer
comes first, then the request or its answer was lost, and the request goes out again.
"""

import itertools
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from flwr.app import DEFAULT_TTL, Message, MessageType, RecordDict
from tqdm import tqdm

from skfedfs.federation import MalformedPacketError, Packet, Reply
from skfedfs.flower._wire import decode, encode
from skfedfs.sites import Link

POLL_SECONDS = 0.2
PING_ACTION = "ping"
PING = f"{MessageType.QUERY}.{PING_ACTION}"
#: The wait before the first ping. It doubles while a site is busy, where pings would pile up.
_PING_SECONDS = 20
#: Flower's codes for a message, a reply and a node that the SuperLink has given up on.
_UNAVAILABLE = (3, 4, 5)
_MAX_REASON = 500
#: After this long, the user is told who is awaited.
PATIENCE_SECONDS = 10


def say_awaited(names: Iterable[str], what: str) -> None:
    """Tell the user which sites hold up the run, above any progress bar."""
    tqdm.write(f"Waiting for {', '.join(sorted(names))} {what}.", file=sys.stderr)


class SiteError(RuntimeError):
    """A site refused, failed or is gone."""


class Grid(Protocol):
    """The part of Flower's grid that a run needs."""

    def push_messages(self, messages: Iterable[Message], /) -> Iterable[str]:
        """Send messages, and return their ids."""
        ...

    def pull_messages(self, ids: Iterable[str], /) -> Iterable[Message]:
        """Return the replies that have come to these messages."""
        ...


@dataclass
class _Request:
    """A request without an answer. It has no `content` once it is overdue."""

    content: RecordDict | None
    number: str
    timeout: float
    #: The ids of the messages that are out for it, pings included.
    ids: set[str] = field(default_factory=set)
    pings: set[str] = field(default_factory=set)
    last_sent: float = 0.0


class GridRuntime(Link):
    """Exchanges packets with sites, each of which is a Flower node.

    `wait` passes the given seconds between two looks for replies, or fewer if it learns of one.
    """

    def __init__(
        self,
        grid: Grid,
        nodes: Mapping[int, str | None],
        wait: Callable[[float], None] = time.sleep,
    ) -> None:
        super().__init__(nodes)
        self._grid, self._wait = grid, wait
        self._open: dict[str, _Request] = {}
        self._numbers, self._timed_out = itertools.count(1), False

    @property
    def left_behind(self) -> bool:
        """Whether a site may have missed the end of the run."""
        return self._timed_out or bool(self._open)

    def _carry(self, packets: Mapping[str, Packet], timeout: float) -> dict[str, Reply]:
        start, number = time.monotonic(), str(next(self._numbers))
        self._collect()  # overdue answers are thrown away, but their senders are back

        replies: dict[str, Reply] = {}
        for name, packet in packets.items():
            if name in self._open:
                late = f"no answer within {self._open[name].timeout:g} s to an earlier message"
                replies[name] = Reply(name, TimeoutError(late), timeout)
            elif self._push(name, request := _Request(encode(packet), number, timeout)):
                self._open[name] = request
            else:
                replies[name] = Reply(name, SiteError("the SuperLink took no message for it"), 0.0)

        said = False
        while waiting := packets.keys() - replies.keys():
            if not said and (said := time.monotonic() - start >= PATIENCE_SECONDS):
                say_awaited(waiting, f"to answer, up to {timeout:g} s")
            self._wait(POLL_SECONDS)
            for name, message in self._collect().items():
                if name in waiting:
                    replies[name] = Reply(name, _read(message), time.monotonic() - start)
            if time.monotonic() - start >= timeout:  # Checked last: sending may take that long.
                for name in waiting - replies.keys():
                    self._open[name].content, self._timed_out = None, True
                    error = TimeoutError(f"no answer within {timeout:g} s")
                    replies[name] = Reply(name, error, timeout)
        return replies

    def _collect(self) -> dict[str, Message]:
        """Return the answers that have come, and follow up the other requests."""
        ids = [key for request in self._open.values() for key in request.ids]
        pulled = self._grid.pull_messages(ids) if ids else []
        arrived = {reply.metadata.reply_to_message_id: reply for reply in pulled}
        answers = {}
        for name, request in list(self._open.items()):
            heard = {key for key in request.ids & arrived.keys() if _is_from_site(arrived[key])}
            request.ids -= arrived.keys()
            pause = _PING_SECONDS * 2 ** len(request.ids & request.pings)
            if answered := heard - request.pings:
                answers[name] = arrived[answered.pop()]
                del self._open[name]
            elif heard and request.content is None:
                del self._open[name]
            elif heard:
                request.ids -= request.pings  # they tell nothing of the copy that goes out now
                self._push(name, request)
            elif time.monotonic() - request.last_sent >= pause:
                self._push(name, request, ping=True)
        return answers

    def _push(self, name: str, request: _Request, *, ping: bool = False) -> bool:
        content, kind = (RecordDict(), PING) if ping else (request.content, MessageType.QUERY)
        assert content is not None
        ttl = DEFAULT_TTL + request.timeout
        message = Message(content, self.nodes[name], kind, ttl=ttl, group_id=request.number)
        keys = set(filter(None, self._grid.push_messages([message])))
        request.ids |= keys
        if ping:
            request.pings |= keys
        request.last_sent = time.monotonic()
        return bool(keys)


def timeout_of(message: Message) -> float:
    """Return how long the coordinator waits for the answer to a message."""
    return message.metadata.ttl - DEFAULT_TTL


def _is_from_site(reply: Message) -> bool:
    return not (reply.has_error() and reply.error.code in _UNAVAILABLE)


def _read(message: Message) -> Packet | Exception:
    if message.has_error():
        reason = (message.error.reason or "no reason given")[:_MAX_REASON]
        return SiteError("".join(c if c.isprintable() else " " for c in reason))
    try:
        return decode(message.content)
    except MalformedPacketError as error:
        return error
