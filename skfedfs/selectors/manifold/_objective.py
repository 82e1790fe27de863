"""The manifold objective that both published selectors minimise."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from skfedfs._utils import Array, Matrix, unlocked_cached_property
from skfedfs.selectors.manifold._centered import Centered, center
from skfedfs.selectors.manifold._label_graphs import LabelGraph
from skfedfs.selectors.manifold._ridge import WeightedRidge
from skfedfs.selectors.manifold._solvers import EXACT, Effort, ShiftedGraph

#: Keeps the reweighting finite at a row of zeros, and the W step solvable without a penalty.
EPS = 1e-8
#: Inside the alternation, an iterative step need only improve on the last one.
ROUGH_EMBEDDING = Effort(1e-2, 50)
#: An iterative W step gets as many iterations as these multiplications pay for, from 4 to 30.
_WEIGHTS_BUDGET = 4e8
#: A column of F below this share of all F moves the row norms by the share's square.
_NEGLIGIBLE = 1e-6


class Iterates(NamedTuple):
    """Where an alternation ended, and J after each of its iterations."""

    F: Array
    W: Array
    values: list[float]


class _Point(NamedTuple):
    """F, also in the label graph's coordinates, and W, with ZW and its row norms."""

    F: Array
    turned: Array
    W: Array
    fitted: Array
    norms: Array


class ManifoldObjective:
    """Regression onto an embedding F of the labels that is smooth over two graphs.

    ::

        J(F, W) = fit_weight·(‖H(XW − F)‖² + ‖F − Y‖²)
                  + tr(Fᵀ·rows·F) + tr(F·labels·Fᵀ) + penalty·‖W‖₂,₁

    Parameters
    ----------
    Z : Centered
        The centred features HX.
    Y : ndarray of shape (n_rows, n_labels)
        The labels.
    rows : matrix
        The Laplacian over rows, dense or CSR, times its weight.
    labels : LabelGraph
        The Laplacian over labels, times its weight.
    fit_weight, penalty : float
        The other two weights. `penalty` may be set later.
    """

    def __init__(
        self,
        Z: Centered,
        Y: Array,
        rows: Matrix,
        labels: LabelGraph,
        fit_weight: float = 1.0,
        penalty: float = 0.0,
    ) -> None:
        self.Z, self.Y, self.labels = Z, Y, labels
        self.fit_weight, self.penalty = fit_weight, penalty
        self.graph = ShiftedGraph(rows)
        self.ridge = WeightedRidge(Z)
        # In the eigenvectors of `labels`, the Sylvester equation for F splits into one system
        # per column. In each, the mean separates from the rest, since a Laplacian ignores it.
        self._shifts = 2 * fit_weight + labels.values
        self._mean = labels.turn(Y.mean(axis=0)) * (fit_weight / (fit_weight + labels.values))
        self._centered_labels = center(Y)

    def value(self, F: Array, W: Array) -> float:
        """Return J."""
        return self._value(_Point(F, self.labels.turn(F), W, self.Z.dot(W), row_norms(W)))

    def embedding(self, W: Array, effort: Effort = EXACT) -> Array:
        """Take the F step: return the best F for `W`."""
        start = center(self.labels.turn(self.smoothed_labels))
        return self.labels.turn_back(self._embedding(self.Z.dot(W), start, effort))

    @unlocked_cached_property
    def smoothed_labels(self) -> Array:
        """The best F for W = 0."""
        return self.labels.turn_back(self._embedding(0.0, None, EXACT))

    def weights(
        self,
        F: Array,
        norms: Array,
        start: Array | None = None,
        effort: Effort = EXACT,
        fitted: Array | None = None,
    ) -> Array:
        """Take the W step, with the penalty replaced by its quadratic bound at these row norms."""
        ridge = (self.penalty / (2 * norms + EPS) + EPS) / self.fit_weight
        return self.ridge.solve(ridge, F, start, effort, fitted)

    def zeroing_penalty(self) -> float:
        """Return the smallest penalty at which W = 0 is the minimum."""
        return 2 * self.fit_weight * row_norms(self.Z.transposed_dot(self.smoothed_labels)).max()

    def set_penalty(self, sparsity: float | str, share: float) -> None:
        """Set `penalty` to `sparsity`, or for "auto" to `share` of the zeroing penalty."""
        self.penalty = share * self.zeroing_penalty() if sparsity == "auto" else float(sparsity)

    def descend(
        self, F: Array, norms: Array, n_iter: int, tol: float = 0.0, W: Array | None = None
    ) -> Iterates:
        """Alternate the W step and the F step, beginning with a W step reweighted by `norms`.

        J never rises from one of the `n_iter` ≥ 1 iterations to the next. With `tol`, the run
        stops once J falls by less than that share. `W` is where an iterative solve starts.
        """
        values: list[float] = []
        for point in islice(self._alternate(F, norms, W), n_iter):
            values.append(self._value(point))
            if tol and len(values) > 1 and values[-2] - values[-1] < tol * values[-2]:
                break
        return Iterates(point.F, point.W, values)

    def norms_after(self, F: Array, norms: Array, n_iter: int) -> Array:
        """Return the row norms of the W that `descend` would end at, without computing J."""
        if not self.ridge.is_direct:
            return next(islice(self._alternate(F, norms, None), n_iter - 1, None)).norms
        # Exact steps give the same norms in the label graph's coordinates. Each of those is
        # then a problem of its own, and dies away if the labels are zero in it.
        F, shifts = self.labels.turn(F), self._shifts
        targets = self.labels.turn(self._centered_labels)
        lasting = row_norms(targets.T) > _NEGLIGIBLE**2 * np.linalg.norm(targets)
        W = self.weights(F, norms)
        for _ in range(n_iter - 1):
            fitted, norms = self.Z.dot(W), row_norms(W)
            right = float(self.fit_weight) * (fitted + targets.astype(fitted.dtype))
            F = center(self.graph.solve(shifts, right, None, EXACT))
            if not (live := lasting | (row_norms(F.T) >= _NEGLIGIBLE * np.linalg.norm(F))).all():
                F, W, fitted, targets, shifts, lasting = (
                    a.compress(live, axis=-1) for a in (F, W, fitted, targets, shifts, lasting)
                )
            W = self.weights(F, norms, W, fitted=fitted)
        return row_norms(W)

    def _alternate(self, F: Array, norms: Array, W: Array | None) -> Iterator[_Point]:
        affordable = int(_WEIGHTS_BUDGET / (self.Z.values.size * F.shape[1]))
        effort = Effort(3e-2, min(max(affordable, 4), 30))
        turned, fitted = self.labels.turn(F), None
        while True:
            W = self.weights(F, norms, W, effort, fitted)
            fitted, norms = self.Z.dot(W), row_norms(W)
            turned = self._embedding(fitted, center(turned), ROUGH_EMBEDDING)
            F = self.labels.turn_back(turned)
            yield _Point(F, turned, W, fitted, norms)

    def _value(self, point: _Point) -> float:
        F = point.F
        misfit, drift = point.fitted - center(F), F - self.Y
        return float(
            self.fit_weight * (np.vdot(misfit, misfit) + np.vdot(drift, drift))
            + np.vdot(F, self.graph.laplacian @ F)
            + np.einsum("ij,ij->j", point.turned, point.turned) @ self.labels.values
            + self.penalty * point.norms.sum()
        )

    def _embedding(self, fitted: Array | float, start: Array | None, effort: Effort) -> Array:
        """Take the F step in the label graph's coordinates."""
        right = self.labels.turn(self.fit_weight * (fitted + self._centered_labels))
        return center(self.graph.solve(self._shifts, right, start, effort)) + self._mean


def row_norms(W: Array) -> Array:
    """Return the length of each row."""
    return np.sqrt(np.einsum("ij,ij->i", W, W), dtype=np.float64)
