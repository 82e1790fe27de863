"""The first exchange of a run, in which the coordinator learns each site's name and columns."""

from typing import Any

from skfedfs.federation import ClientError, MalformedPacketError, Packet, Run
from skfedfs.sites._columns import check_description
from skfedfs.sites._keys import is_site_name
from skfedfs.sites._link import Link


def introduce(runtime: Link, request: Packet, outline: Run) -> dict[str, dict[str, Any]]:
    """Learn each site's name and columns, and file it in `runtime` under that name."""
    answers: dict[str, dict[str, Any]] = {}
    for reply in runtime.exchange(dict.fromkeys(runtime.nodes, request), outline.timeout):
        if isinstance(reply.answer, Exception):
            runtime.lost[reply.client] = reply.answer
            continue
        try:
            name = _read_name(reply.answer, runtime.expected[runtime.nodes[reply.client]])
            check_description(reply.answer.header.get("columns"))
        except MalformedPacketError as error:
            runtime.lost[reply.client] = error
            continue
        if name in answers:
            raise ValueError(f"Two sites are called {name!r}. Each needs a name of its own.")
        runtime.nodes[name] = runtime.nodes.pop(reply.client)
        answers[name] = reply.answer.header
    if runtime.lost and (not outline.skips or not answers):
        raise ClientError(why_lost(runtime))
    order = answers if all(runtime.expected.values()) else sorted(answers)  # node ids are random
    return {name: answers[name] for name in order}


def why_lost(runtime: Link) -> str:
    """Give the reason of each site that takes no part."""
    return " ".join(f"Site {name!r}: {str(why).rstrip('.')}." for name, why in runtime.lost.items())


def _read_name(packet: Packet, expected: str | None) -> str:
    match packet.header:
        case {"name": str(name), "nonce": str(nonce)} if is_site_name(name) and len(nonce) <= 64:
            if expected not in (None, name):
                raise MalformedPacketError(f"it calls itself {name!r}")
            return name
    raise MalformedPacketError("it did not give its name")
