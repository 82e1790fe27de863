"""Scales and ticks for the pictures, which the template draws as SVG."""

import math
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Axis:
    """Maps values from `low` to `high` onto coordinates from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float
    logarithmic: bool = False

    @classmethod
    def around(cls, values: Iterable[float], start: float, end: float) -> "Axis":
        """Return an axis that holds the finite `values`, with a margin."""
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        margin = 0.08 * (max(finite) - min(finite)) or 0.05
        return cls(min(finite) - margin, max(finite) + margin, start, end)

    def __call__(self, value: float, within: bool = True) -> float:
        scale = math.log if self.logarithmic else float
        low, high = scale(self.low), scale(self.high)
        value = min(max(value, self.low), self.high) if within else value
        share = (scale(value) - low) / (high - low)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self, most: int = 6) -> list[float]:
        """Return up to about `most` round values within the axis, and at least two."""
        unit = 10 ** math.floor(math.log10((self.high - self.low) / most))
        step = next(m * unit for m in (1, 2, 5, 10) if (self.high - self.low) / (m * unit) <= most)
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        if last <= first:
            return self.ticks(most + 1)
        return [float(f"{step * number:.12g}") for number in range(first, last + 1)]

    def powers(self) -> list[float]:
        """Return round values within a logarithmic axis."""
        wide = self.high / self.low > 40
        values = [0.01, 0.1, 1, 10, 100] if wide else [0.1, 0.2, 0.5, 1, 2, 5, 10, 20]
        return [value for value in values if self.low <= value <= self.high]
