"""A logistic model with an optional hidden layer: its loss, gradients and descent.

Weights are a list that holds each layer's matrix and then its intercepts. Labels may be sparse,
and NaN among them is a label that the row does not record, which adds no loss.

Dense rows, labels and weights may all have one more axis in front. They are then a stack of
separate problems, and each gets the very numbers that it would get alone.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from skfedfs._rows import take
from skfedfs._utils import Array, Matrix, dense
from skfedfs.classifiers._base import probabilities

#: The constant input that stands behind each intercept. Rows have a length of about 1, spread
#: over many columns, so with a constant of 1 the intercepts alone would limit the step size.
CONSTANT = 0.25


@dataclass(frozen=True, eq=False)
class Rows:
    """The matrix ``values - offset``, held so that sparse values stay sparse."""

    values: Matrix
    offset: Array | None = None

    @classmethod
    def standardised(cls, X: Matrix, centre: Array, scale: Array) -> Self:
        """Represent ``(X - centre) / scale``."""
        if not sparse.issparse(X):
            return cls((X - centre) / scale)
        values = sparse.csr_array((X.data / scale[X.indices], X.indices, X.indptr), shape=X.shape)
        return cls(values, centre / scale)

    def __getitem__(self, rows: Array | slice) -> "Rows":
        return Rows(self.values[rows], self.offset)

    def times(self, matrix: Array) -> Array:
        """Multiply by `matrix` from the right."""
        product = self.values @ matrix
        return product if self.offset is None else product - self.offset @ matrix

    def transposed_times(self, matrix: Array) -> Array:
        """Multiply the transpose by `matrix`."""
        product = _transposed(self.values) @ matrix
        if self.offset is not None:
            product -= np.outer(self.offset, matrix.sum(axis=0))
        return product

    def powers(self, order: int) -> Array:
        """Sum ``|entry| ** order`` over each row."""
        if self.offset is None:
            return (np.abs(self.values) ** order).sum(axis=1)
        stored, blank = self.values.copy(), np.abs(self.offset) ** order
        columns = stored.indices
        stored.data = np.abs(stored.data - self.offset[columns]) ** order - blank[columns]
        return np.maximum(stored.sum(axis=1) + blank.sum(), 0.0)


@dataclass(frozen=True, eq=False)
class DeferredRows:
    """Rows that are standardised batch by batch, so that X is never copied or converted whole."""

    X: Matrix
    centre: Array
    scale: Array

    @property
    def offset(self) -> Array | None:
        """The offset of every batch."""
        return self.centre / self.scale if sparse.issparse(self.X) else None

    def __getitem__(self, rows: Array | slice) -> Rows:
        return Rows.standardised(take(self.X, rows), self.centre, self.scale)


def unit_rows(X: Matrix, shortest: float = 0.0) -> Matrix:
    """Divide each row by its length, or by `shortest` if that is more, without overflow."""
    largest = dense(abs(X).max(axis=1)).ravel()
    largest = np.where(largest > 0, largest, 1.0)
    X = _divide_rows(X, largest)
    with np.errstate(over="ignore"):
        lengths = np.maximum(np.sqrt((X * X).sum(axis=1)), shortest / largest)
    return _divide_rows(X, np.maximum(lengths, 1.0))


def _divide_rows(X: Matrix, divisors: Array) -> Matrix:
    if not sparse.issparse(X):
        return X / divisors[:, None]
    data = X.data / np.repeat(divisors, np.diff(X.indptr))
    return sparse.csr_array((data, X.indices, X.indptr), shape=X.shape)


def _transposed(matrix: Matrix) -> Matrix:
    return matrix.T if matrix.ndim == 2 else matrix.swapaxes(1, 2)


@dataclass(frozen=True)
class Network:
    """Layers of these widths, inputs first, with rectifiers between and a cross-entropy loss."""

    widths: tuple[int, ...]
    multiclass: bool

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """A name and the shape of each array of weights, in order."""
        shapes: dict[str, tuple[int, ...]] = {}
        for layer, (n_in, n_out) in enumerate(pairwise(self.widths)):
            shapes |= {f"coef{layer}": (n_in, n_out), f"intercept{layer}": (n_out,)}
        return shapes

    def initial(self, rng: np.random.Generator) -> list[Array]:
        """Return weights that give zero logits. A hidden layer keeps a row's length on average."""
        weights = [np.zeros(shape) for shape in self.shapes.values()]
        for matrix in weights[:-2:2]:
            matrix += rng.normal(0, np.sqrt(2 / matrix.shape[1]), matrix.shape)
        return weights

    def loss(self, weights: list[Array], rows: Rows, Y: Matrix) -> float | Array:
        """Return the cross-entropy, summed over labels and averaged over rows."""
        logits, Y = _forward(weights, rows)[1], dense(Y)
        flat = (*Y.shape[:-2], -1)
        if self.multiclass:
            logits -= logits.max(axis=-1, keepdims=True)
            partition = _dot(np.log(np.exp(logits).sum(axis=-1)), Y.sum(axis=-1))
        else:
            terms = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
            if (gaps := np.isnan(Y)).any():
                terms[gaps], Y = 0.0, np.where(gaps, 0.0, Y)
            partition = terms.reshape(flat).sum(axis=-1)
        return (partition - _dot(Y.reshape(flat), logits.reshape(flat))) / Y.shape[-2]

    def gradient_sum(
        self,
        weights: list[Array],
        rows: Rows,
        Y: Matrix,
        bound: float | None = None,
        order: int = 2,
    ) -> list[Array]:
        """Sum the rows' gradients, each cut down to `bound` in the norm of this `order`.

        In each layer a row's gradient is the outer product of its input and its error, so its
        norm is known without forming it.
        """
        inputs, logits = _forward(weights, rows)
        Y = dense(Y)
        errors = [probabilities(logits, self.multiclass) - Y]
        errors[0][np.isnan(Y)] = 0.0
        for matrix, hidden in zip(weights[-2:0:-2], inputs[:0:-1], strict=True):
            errors.insert(0, errors[0] @ _transposed(matrix) * (hidden.values > 0))
        if bound is not None:
            powers = sum(
                (layer.powers(order) + CONSTANT**order) * Rows(error).powers(order)
                for layer, error in zip(inputs, errors, strict=True)
            )
            factors = bound / np.maximum(powers ** (1 / order), bound)
            errors = [error * factors[:, None] for error in errors]
        sums = []
        for layer, error in zip(inputs, errors, strict=True):
            sums += [layer.transposed_times(error), CONSTANT * error.sum(axis=-2)]
        return sums

    def descend(
        self,
        start: list[Array],
        rows: Rows | DeferredRows,
        Y: Matrix,
        batches: list[Array],
        *,
        rate: float,
        alpha: float,
        proximal: float,
        corrections: list[Array] | None = None,
    ) -> list[Array]:
        """Take a step on each batch of row numbers, and return the new weights.

        The objective adds ``alpha / 2`` times the matrices' squared norm and ``proximal / 2``
        times the squared distance from `start`. Those two terms are stepped implicitly, so that
        no value of theirs can make the descent unstable. `corrections` are added to every gradient.
        For a stack of weights, `rows` and `Y` stay flat, and a batch has a row for each problem.
        """
        weights = [array.copy() for array in start]
        pull = rate * proximal
        shrink = 1 / (1 + pull + rate * alpha), 1 / (1 + pull)  # of matrices, and of intercepts
        # What every step adds, whatever its batch.
        drifts = [pull * array for array in start] if pull else None
        if corrections is not None:
            drifts = [pull * w - rate * c for w, c in zip(start, corrections, strict=True)]
        lazy = None
        if (offset := rows.offset) is not None:
            lazy = _LazyMatrix(start[0], offset, drifts[0] if drifts else None, shrink[0])
        for batch in batches:
            if lazy is None:
                steps = self.gradient_sum(weights, rows[batch], Y[batch])
            else:
                columns, values = _used_columns(rows[batch].values)
                first = [lazy.take(columns), weights[1] - lazy.offset_product() / CONSTANT]
                steps = self.gradient_sum(first + weights[2:], Rows(values), Y[batch])
            for step in steps:
                step *= rate / batch.shape[-1]
            if lazy is not None:
                lazy.step(columns, steps[0], steps[1] / CONSTANT)
            for index in range(0 if lazy is None else 1, len(weights)):
                array = weights[index]
                array -= steps[index]
                if drifts:
                    array += drifts[index]
                array *= shrink[index % 2]
        return weights if lazy is None else [lazy.take(slice(None)), *weights[1:]]


class _LazyMatrix:
    """The first matrix of a descent on sparse rows, as ``a·V + b·drift + outer(offset, u)``.

    Centring and the penalties change every entry in every step. Held in this form, a step costs
    only as much as the columns that its batch uses.
    """

    def __init__(self, start: Array, offset: Array, drift: Array | None, shrink: float) -> None:
        self._offset, self._drift, self._shrink = offset, drift, shrink
        self._a, self._V = 1.0, start.copy()
        self._b, self._u = 0.0, np.zeros(start.shape[1])
        self._offset_V, self._offset_offset = offset @ start, offset @ offset
        self._offset_drift = 0.0 if drift is None else offset @ drift

    def take(self, columns: Array | slice) -> Array:
        """Return the matrix's rows for these columns of X."""
        taken = self._a * self._V[columns] + np.outer(self._offset[columns], self._u)
        return taken if self._drift is None else taken + self._b * self._drift[columns]

    def offset_product(self) -> Array:
        """Return ``offset @ matrix``."""
        centring = self._offset_offset * self._u
        return self._a * self._offset_V + self._b * self._offset_drift + centring

    def step(self, columns: Array, stored: Array, errors: Array) -> None:
        """Subtract `stored` at `columns`, add the drift and ``outer(offset, errors)``; shrink."""
        stored = stored / self._a
        self._V[columns] -= stored
        self._offset_V -= self._offset[columns] @ stored
        self._u = (self._u + errors) * self._shrink
        self._b = (self._b + 1) * self._shrink
        self._a *= self._shrink
        if self._a < 1e-50:  # before dividing by it could overflow
            self._V *= self._a
            self._offset_V *= self._a
            self._a = 1.0


def _used_columns(X: Matrix) -> tuple[Array, Matrix]:
    """Return the columns of a CSR array that hold an entry, and the array cut down to them."""
    columns, indices = np.unique(X.indices, return_inverse=True)
    return columns, sparse.csr_array((X.data, indices, X.indptr), shape=(X.shape[0], len(columns)))


def _forward(weights: list[Array], rows: Rows) -> tuple[list[Rows], Array]:
    """Return each layer's input, and the logits."""
    inputs = [rows]
    for index in range(0, len(weights), 2):
        sums = inputs[-1].times(weights[index]) + CONSTANT * weights[index + 1][..., None, :]
        if index + 2 < len(weights):
            inputs.append(Rows(np.maximum(sums, 0)))
    return inputs, sums


def _dot(left: Array, right: Array) -> Array:
    return (left[..., None, :] @ right[..., None])[..., 0, 0]


def in_raw_units(
    weights: list[Array], centre: Array, scale: Array
) -> tuple[list[Array], list[Array]]:
    """Return the matrices and intercepts that act on X as `weights` do on standardised X."""
    matrices = [weights[0] / scale[:, None], *(matrix.copy() for matrix in weights[2::2])]
    intercepts = [CONSTANT * array for array in weights[1::2]]
    intercepts[0] -= centre @ matrices[0]
    return matrices, intercepts


def raw_logits(X: Matrix, matrices: list[Array], intercepts: list[Array]) -> Array:
    """Apply the layers that `in_raw_units` returned."""
    for matrix, intercept in zip(matrices[:-1], intercepts[:-1], strict=True):
        X = np.maximum(X @ matrix + intercept, 0)
    return X @ matrices[-1] + intercepts[-1]
