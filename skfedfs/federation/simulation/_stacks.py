"""A short cut for many small clients in one process, who cost more in calls than in arithmetic."""

import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from skfedfs.federation.engine._packet import Packet
from skfedfs.federation.engine._participant import Participant

#: The fewest clients for whom a stack pays, and the most in one, which bounds its working arrays.
_FEWEST, _MOST = 4, 256


def update_ahead(tasks: Iterable[tuple[Participant, Packet]]) -> dict[str, float]:
    """Let a method serve at once the clients that have one request and one count of rows.

    Each still gets its packet, and passes its own upload through all checks and parts. Return
    the seconds that each would have needed alone, since selection and timeouts judge by those.
    """
    groups: dict[tuple[int, int], tuple[Packet, list[Participant]]] = {}
    for participant, packet in tasks:
        groups.setdefault((id(packet), participant.X.shape[0]), (packet, []))[1].append(participant)
    seconds: dict[str, float] = defaultdict(float)
    for packet, alike in groups.values():
        if len(alike) >= _FEWEST and packet.header["step"] == "update":
            served = _serve(alike, packet)
            alone = _time_alone(served[0], packet) if served else 0.0
            for participant in served:
                seconds[participant.name] += alone
    return seconds


def _serve(alike: list[Participant], packet: Packet) -> list[Participant]:
    """Hand the participants their updates, and return those that got one."""
    number, method = packet.header["round"], alike[0].method
    for start in range(0, len(alike), _MOST):
        stack = alike[start : start + _MOST]
        rows, rngs = [(each.X, each.Y) for each in stack], (each.stream(number) for each in stack)
        with suppress(ValueError):  # then each works alone, and only the culprit fails
            for place, upload in enumerate(method._update_alike(rows, packet.arrays, rngs)):
                stack[place].ahead = {number: upload}
    return [each for each in alike if number in each.ahead]


def _time_alone(one: Participant, packet: Packet) -> float:
    start = time.perf_counter()
    one.method.client().update(one.X, one.Y, {}, packet.arrays, one.stream(packet.header["round"]))
    return time.perf_counter() - start
