"""The first exchange of a run, in which each client tells how many rows it has."""

from skfedfs.federation.engine._channel import Channel, ClientError
from skfedfs.federation.engine._packet import MalformedPacketError, Packet

_MAX_ROWS = 2**40


def greet(channel: Channel, n_parts: int) -> tuple[dict[str, int], dict[str, list[int]]]:
    """Ask the clients for their row counts: in all, and in each part that they have dealt."""
    parts = {}

    def read(name: str, packet: Packet) -> int:
        n_rows, parts[name] = packet.header.get("n_rows"), packet.header.get("parts", [])
        if type(n_rows) is not int or not 0 < n_rows <= _MAX_ROWS:
            raise MalformedPacketError(f"{n_rows!r} is not a row count")
        own = parts[name]
        counts = isinstance(own, list) and all(type(n) is int and n >= 0 for n in own)
        if n_parts and not (counts and len(own) == n_parts and sum(own) == n_rows):
            raise MalformedPacketError("the sizes of its folds do not add up to its rows")
        return n_rows

    hello = Packet({"step": "hello", "round": 0})
    sizes = dict(channel.ask(dict.fromkeys(sorted(channel.clients), hello), read))
    if not sizes:
        raise ClientError(f"No client answered. {channel.absences()}")
    return sizes, {name: parts[name] for name in sizes}
