"""One packet that carries the packets of several stages, and the results that they build on."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from skfedfs.federation.engine._halves import Arrays
from skfedfs.federation.engine._packet import MalformedPacketError, Packet

STEP = "stages"


@dataclass(frozen=True)
class Bundle:
    """Packets and results by the number of their stage. `attempt` counts the run's restarts."""

    parts: Mapping[int, Packet]
    results: Mapping[int, Arrays] = field(default_factory=dict)
    attempt: int = 0

    def packed(self) -> Packet:
        """Return the bundle as one packet."""
        header = {
            "step": STEP,
            "attempt": self.attempt,
            "parts": {str(index): part.header for index, part in self.parts.items()},
            "results": [str(index) for index in self.results],
        }
        sections = {f"p{index}": part.arrays for index, part in self.parts.items()}
        sections |= {f"r{index}": arrays for index, arrays in self.results.items()}
        arrays = {f"{key}/{name}": a for key, each in sections.items() for name, a in each.items()}
        return Packet(header, arrays)

    @classmethod
    def unpack(cls, packet: Packet, n_stages: int) -> "Bundle":
        """Check the form of a packet from the other side, and take it apart."""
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
