"""What every defence shares: the uploads of a round, and what may be done to them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from skfedfs._utils import Array
from skfedfs.federation.engine._halves import Plan
from skfedfs.federation.parts._part import Part

#: With fewer uploads than this, nothing tells which of them is the odd one.
MIN_UPLOADS = 3


@dataclass
class Uploads:
    """The uploads of one round that are still in, one row each, as a defence sees them."""

    plan: Plan
    senders: list[str]
    vectors: Array
    n_rows: Array
    #: The weights in the average. A plain sum has none, and ignores them.
    weights: Array
    #: The factor by which each vector has been shortened.
    factors: Array
    #: Why each of the other senders is out.
    left_out: dict[str, str] = field(default_factory=dict)
    #: To be called with the vectors and weights that have passed every defence.
    observers: list[Callable[[Array, Array], None]] = field(default_factory=list)

    @property
    def per_row(self) -> Array:
        """The vectors as averages, since a plain sum grows with the rows behind it."""
        return self.vectors if self.plan.averaged else self.vectors / self.n_rows[:, None]

    def leave_out(self, reasons: Mapping[int, str]) -> None:
        """Drop the rows in `reasons`."""
        if not reasons:
            return
        self.left_out |= {self.senders[row]: reason for row, reason in reasons.items()}
        kept = [row for row in range(len(self.senders)) if row not in reasons]
        self.senders = [self.senders[row] for row in kept]
        self.vectors, self.n_rows = self.vectors[kept], self.n_rows[kept]
        self.weights, self.factors = self.weights[kept], self.factors[kept]

    def shorten(self, factors: Array) -> None:
        """Multiply each vector by its factor."""
        self.vectors = self.vectors * factors[:, None]
        self.factors = self.factors * factors

    def discount(self, factors: Array) -> None:
        """Multiply each upload's part in the total by its factor."""
        if self.plan.averaged:
            self.weights = self.weights * factors
        else:
            self.shorten(factors)


class Defence(Part, ABC):
    """A rule that leaves out, shortens or discounts some of a round's uploads."""

    #: Whether it can judge nothing but model updates.
    _needs_steps = False

    @abstractmethod
    def _judge(self, uploads: Uploads, memory: dict[str, Any]) -> None:
        """Change `uploads`. `memory` is this defence's own, and lasts for the fit."""

    @property
    def _fewest(self) -> int:
        """The fewest uploads that a round must be able to have."""
        return 1


def polar(vectors: Array) -> tuple[Array, Array]:
    """Return the length and direction of each row, without overflow."""
    largest = np.abs(vectors).max(axis=1, keepdims=True)
    scaled = vectors / np.where(largest > 0, largest, 1.0)
    lengths = np.linalg.norm(scaled, axis=1, keepdims=True)
    with np.errstate(over="ignore"):
        return (lengths * largest).ravel(), scaled / np.where(lengths > 0, lengths, 1.0)
