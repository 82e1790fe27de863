"""One packet that carries the packets of several stages, and the results that they build on."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from skfedfs.federation.engine._halves import Arrays
from skfedfs.federation.engine._packet import MalformedPacketError, Packet

STEP = "stages"


class Bundle(Packet):
    """Packets and results by the number of their stage. `attempt` counts the run's restarts.

    Its header and arrays are put together only if it travels, or if someone looks.
    """

    parts: Mapping[int, Packet]
    results: Mapping[int, Arrays]
    attempt: int

    def __init__(
        self,
        parts: Mapping[int, Packet],
        results: Mapping[int, Arrays] | None = None,
        attempt: int = 0,
    ) -> None:
        vars(self).update(parts=parts, results=results or {}, attempt=attempt, _readings={})

    @cached_property
    def header(self) -> dict[str, Any]:  # type: ignore[override]
        return {
            "step": STEP,
            "attempt": self.attempt,
            "parts": {str(index): part.header for index, part in self.parts.items()},
            "results": [str(index) for index in self.results],
        }

    @cached_property
    def arrays(self) -> Arrays:  # type: ignore[override]
        sections = {f"p{index}": part.arrays for index, part in self.parts.items()}
        sections |= {f"r{index}": arrays for index, arrays in self.results.items()}
        return {f"{key}/{name}": a for key, each in sections.items() for name, a in each.items()}

    def packed(self) -> Packet:
        """Return the bundle as it arrives from another process."""
        return Packet(self.header, self.arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return Packet, (self.header, self.arrays)

    @classmethod
    def of(cls, packet: Packet, n_stages: int) -> "Bundle":
        """Check the form of a packet from the other side, and take it apart."""
        if isinstance(packet, Bundle):
            return packet
        numbers = {str(index): index for index in range(n_stages)}
        match packet.header:
            case {"attempt": int(attempt), "parts": dict(headers), "results": list(done)} if all(
                isinstance(key, str) and key in numbers for key in [*headers, *done]
            ) and all(isinstance(header, dict) for header in headers.values()):
                pass
            case _:
                raise MalformedPacketError("the message does not name stages of this run")
        sections: dict[str, Arrays] = {f"p{key}": {} for key in headers}
        sections |= {f"r{key}": {} for key in done}
        for whole, array in packet.arrays.items():
            key, _, name = whole.partition("/")
            if key not in sections:
                raise MalformedPacketError("an array belongs to no stage of the message")
            sections[key][name] = array
        parts = {numbers[key]: Packet(each, sections[f"p{key}"]) for key, each in headers.items()}
        return cls(parts, {numbers[key]: sections[f"r{key}"] for key in done}, attempt)
