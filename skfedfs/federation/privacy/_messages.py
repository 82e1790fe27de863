"""The parts of a packet that the encryption schemes write and check in the same way."""

from collections.abc import Callable, Sequence

import numpy as np

from skfedfs.federation.engine._channel import Channel, QuorumError
from skfedfs.federation.engine._halves import Arrays
from skfedfs.federation.engine._packet import MalformedPacketError, Packet, check_arrays

_REQUEST = "request."


def read_names(packet: Packet, field: str, own: str, among: list[str] | None = None) -> list[str]:
    """Return a header's list of distinct clients, which holds `own` and none outside `among`."""
    names = packet.header.get(field)
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise MalformedPacketError(f"{field!r} is not a list of client names")
    if len(set(names)) < len(names):
        raise MalformedPacketError(f"{field!r} names a client twice")
    if own not in names:
        raise MalformedPacketError(f"{field!r} leaves this client out")
    if among is not None and (strangers := set(names).difference(among)):
        raise MalformedPacketError(f"{field!r} names {min(strangers)!r}, who missed a step")
    return names


def enclose(task: Packet) -> Arrays:
    """Name the arrays of a method's request so that they can travel beside a scheme's own."""
    return {_REQUEST + name: array for name, array in task.arrays.items()}


def separate(packet: Packet) -> tuple[Arrays, Packet]:
    """Return a packet's own arrays, and the task that was enclosed with them."""

    def read() -> tuple[Arrays, Packet]:
        own, request = {}, {}
        for name, array in packet.arrays.items():
            if name.startswith(_REQUEST):
                request[name.removeprefix(_REQUEST)] = array
            else:
                own[name] = array
        return own, Packet(packet.header, request)

    return packet.once(separate, read)


def expect(
    shapes: dict[str, tuple[int, ...]], dtype: type = np.uint8
) -> Callable[[str, Packet], Arrays]:
    """Return a reader of answers that takes just these arrays."""

    def read(name: str, packet: Packet) -> Arrays:
        check_arrays(packet.arrays, shapes, dtype)
        return packet.arrays

    return read


def require_quorum(left: Sequence[str], needed: int, members: list[str], number: int) -> None:
    """Raise QuorumError if fewer than `needed` clients are left."""
    if len(left) < needed:
        raise QuorumError(
            f"The encrypted total of round {number} needs {needed} clients, but {len(left)} of "
            f"{len(members)} are left, so it stays hidden."
        )


def note_dropouts(channel: Channel, members: list[str], counted: list[str]) -> None:
    """Mark all who are not in a total as failed, even if screening excused a malformed answer.

    Without privacy the loop then asks them no more, as later totals must leave them out too.
    """
    channel.log.failed.update(set(members).difference(counted))
