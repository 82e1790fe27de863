"""The one object that carries rows from a reader or a `fit` to the clients."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from skfedfs._rows import subset
from skfedfs._targets import TargetFormat
from skfedfs._utils import Array, Matrix

#: Why a row may be left out of a study before it begins.
LEFT_OUT = MISSING, WEIGHTLESS, RARE_CLASS = "a missing value", "a weight of 0", "too rare a class"


@dataclass(frozen=True, eq=False)
class Data:
    """Checked rows, with all that is known about them.

    Attributes
    ----------
    X, Y : ndarray or CSR array
        The features, and the labels as 0 and 1, or NaN where a row does not record one.
    clients : mapping or None
        Each client's row numbers, by its id in sorted order. None if no ids were given.
    groups : ndarray or None
        An id for each row. Rows with one id, such as a patient's, belong together.
    weights : ndarray or None
        How many times each row counts.
    parts : ndarray or None
        The fold that holds out each row, if the user chose them.
    left_out : mapping
        How many further rows there were, for each reason in `LEFT_OUT`.
    """

    X: Matrix
    Y: Matrix
    clients: Mapping[Any, Array] | None = None
    feature_names: tuple[str, ...] | None = None
    target: TargetFormat | None = None
    groups: Array | None = None
    weights: Array | None = None
    left_out: Mapping[str, int] = field(default_factory=dict)
    parts: Array | None = None

    @property
    def multiclass(self) -> bool:
        """Whether Y was made from one class for each row."""
        return self.target is not None and not self.target.multilabel

    @property
    def by_client(self) -> Mapping[Any, Array]:
        """Each client's row numbers. Without ids, the client 0 has all rows."""
        return {0: np.arange(self.X.shape[0])} if self.clients is None else self.clients

    def take(self, rows: Array) -> Self:
        """Return these distinct rows, in ascending order, as those of one client."""
        if len(rows) == self.X.shape[0]:
            return replace(self, clients=None)
        return replace(
            self,
            X=subset(self.X, rows),
            Y=self.Y[rows],
            clients=None,
            groups=None if self.groups is None else self.groups[rows],
            weights=None if self.weights is None else self.weights[rows],
            parts=None if self.parts is None else self.parts[rows],
            left_out=self.left_out if 0 in rows[:1] else {},  # so that a sum has them once
        )
