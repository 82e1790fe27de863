"""The manifold objective along two families of W, as quadratics that score a whole population."""

from typing import NamedTuple

import numpy as np

from skfedfs._utils import Array, Matrix
from skfedfs.selectors.manifold._centered import center
from skfedfs.selectors.manifold._cholesky import Cholesky
from skfedfs.selectors.manifold._objective import ManifoldObjective, row_norms
from skfedfs.selectors.manifold._search import Fitness


class SharedWeightFitness(NamedTuple):
    """J at W = w·1ᵀ and the best F, for w ≥ 0: unit·(‖wᵀ·factor·root‖² + linearᵀw) + constant.

    Such a W lies in the null space of the label Laplacian, so F can be eliminated with the row
    graph alone. `unit` keeps the rest within single precision. Only a sparse factor has a root.
    """

    factor: Matrix
    linear: Array
    unit: Array
    constant: Array
    root: Array | None = None

    @classmethod
    def build(cls, objective: ManifoldObjective) -> "SharedWeightFitness":
        """Reduce an objective whose row graph is dense."""
        Z, weight, n_labels = objective.Z, objective.fit_weight, objective.Y.shape[1]
        F = objective.smoothed_labels
        linear = objective.penalty * np.sqrt(n_labels) - 2 * weight * Z.transposed_dot(F.sum(1))
        largest = max(Z.squared_norms.max(), 1e-300)
        unit = max(n_labels * weight * largest, np.abs(linear).max())
        constant = weight * np.vdot(objective.Y - F, objective.Y)  # J at W = 0, since F is best
        terms = linear / unit, np.array(unit), np.array(constant)
        smoothing = objective.graph.inverse(2 * weight) * -float(weight)
        root = Cholesky(smoothing, 1.0)
        values = Z.packed.values * np.sqrt(n_labels * weight / unit)
        if Z.packed.is_sparse:
            return cls(values.T.tocsr().astype(smoothing.dtype), *terms, center(root.upper.T))
        return cls(np.ascontiguousarray(root.times(values).T), *terms)

    def of(self, weights: Array) -> float:
        """Score one vector."""
        image = self._smoothed(weights.astype(self.factor.dtype) @ self.factor)
        return float(self.unit * (float(image @ image) + weights @ self.linear) + self.constant)

    def rows(self, columns: Array) -> Matrix:
        """Return the factor's part for some columns, in single precision."""
        return self.factor[columns].astype(np.float32, copy=False)

    def gram(self, rows: Matrix) -> Array:
        """Return the matrix of the quadratic form over the columns that `rows` stands for."""
        image = self._smoothed(rows)
        return (image @ image.T).astype(np.float32, copy=False)

    def squares(self, rows: Matrix, weights: Array) -> Array:
        """Return that form's value for each row of `weights`."""
        image = self._smoothed(weights @ rows)
        return np.einsum("ij,ij->i", image, image)

    def _smoothed(self, image: Matrix) -> Array:
        return image if self.root is None else image @ self.root


class GateFitness(NamedTuple):
    """The change in J, for a fixed F, when some rows of W are multiplied by 1 + m, for m ≥ −1.

    It is unit·(mᵀ·quadratic·m + linearᵀm), where `unit` keeps the rest within single precision.
    """

    quadratic: Array
    linear: Array
    unit: float

    @classmethod
    def build(cls, objective: ManifoldObjective, F: Array, W: Array, rows: Array) -> "GateFitness":
        """Reduce the objective to these rows."""
        Z, weight, gated = objective.Z, objective.fit_weight, W[rows].astype(np.float64)
        quadratic = weight * objective.ridge.gram_of(rows) * (gated @ gated.T)
        slope = 2 * weight * Z.transposed_dot(Z.dot(W) - F)[rows]
        linear = np.einsum("ij,ij->i", slope, gated) + objective.penalty * row_norms(gated)
        unit = max(quadratic.max(), np.abs(linear).max(), 1e-300)
        quadratic /= unit
        quadratic[np.abs(quadratic) < 1e-20] = 0  # subnormal products are slow
        return cls(quadratic.astype(np.float32), (linear / unit).astype(np.float32), unit)


def gate_fitness(clients: list[GateFitness]) -> Fitness:
    """Return the function that scores the moves m of a stack of clients, each in its own unit."""
    quadratics = np.array([each.quadratic for each in clients])
    linears = np.array([each.linear for each in clients])[:, None]

    def evaluate(moves: Array) -> Array:
        slopes = moves @ quadratics
        slopes += linears
        return np.einsum("cij,cij->ci", slopes, moves)

    return evaluate
