"""What the labels were called and how they were spelt, which no sum tells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from skfedfs._utils import Array, Matrix


def label_numbers(n_labels: int) -> Array:
    """Return the ``classes_`` of a classifier of a label matrix: its column numbers.

    scikit-learn's scorers take one or two integers there for a binary problem, and then score a
    single column of the probabilities. They pass on every column if the numbers are objects.
    """
    return np.arange(n_labels).astype(np.intp if n_labels > 2 else object)


@dataclass(frozen=True, eq=False)
class TargetFormat:
    """How the training labels were given, so that a classifier can answer in the same way.

    `classes` is the estimator's ``classes_``: the classes of a 1-D target, or the column numbers
    of a label matrix. `spelling` holds a label matrix's values for off and on, and is None for a
    1-D target. `names` are those of the labels or classes, if they have any.
    """

    classes: Array
    spelling: Array | None
    names: tuple[str, ...] | None = None

    @classmethod
    def of(cls, y: Any, Y: Matrix, classes: Array | None) -> Self:
        """Describe the target `y`, from which ``check_labels`` made `Y` and `classes`."""
        if classes is not None:
            return cls(classes, None, tuple(map(str, classes)))
        values = y.tocsr().data if sparse.issparse(y) else np.asarray(y)
        dtype = values.dtype if values.dtype.kind in "biuf" else np.dtype(int)
        off = -1 if (values == -1).any() else 0
        names = tuple(map(str, y.columns)) if isinstance(y, pd.DataFrame) else None
        return cls(label_numbers(Y.shape[1]), np.array([off, 1], dtype=dtype), names)

    @classmethod
    def plain(cls, n_labels: int, multiclass: bool) -> Self:
        """Describe labels of 0 and 1, or classes from 0, that have no names."""
        if multiclass:
            return cls(np.arange(n_labels), None)
        return cls(label_numbers(n_labels), np.array([0, 1]))

    @classmethod
    def named(cls, names: Sequence[str], multiclass: bool) -> Self:
        """Describe the labels of files: 0 and 1 under these names, or the names as classes."""
        if multiclass:
            return cls(np.array(names), None, tuple(names))
        return cls(label_numbers(len(names)), np.array([0, 1]), tuple(names))

    @property
    def multilabel(self) -> bool:
        """Whether the target was a label matrix."""
        return self.spelling is not None

    def probabilities(self, per_label: Array) -> Array:
        """Make each row sum to one if the columns are classes, which exclude each other."""
        if self.multilabel:
            return per_label
        floored = np.maximum(per_label, np.finfo(np.float64).tiny)
        return floored / floored.sum(axis=1, keepdims=True)

    def decode(self, probabilities: Array) -> Array:
        """Return the labels more likely than not, or the likeliest class (the first on a tie)."""
        if self.spelling is None:
            return self.classes[probabilities.argmax(axis=1)]
        return np.where(probabilities > 0.5, self.spelling[1], self.spelling[0])
