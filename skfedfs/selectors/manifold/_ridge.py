"""The linear system of the manifold objective's W step."""

import numpy as np

from skfedfs._utils import Array
from skfedfs.selectors.manifold._centered import Centered
from skfedfs.selectors.manifold._cholesky import Cholesky
from skfedfs.selectors.manifold._solvers import Effort, conjugate_gradient, precision

#: The largest system that is factorised.
LARGEST_DIRECT = 1500
#: A column is weak if its squared norm is below this share of its ridge.
_WEAK = 1e-2
#: Those shares may add up to this over the weak columns. Below 1, a step still lowers J.
_ALL_WEAK = 0.9


class WeightedRidge:
    """Solves (ZᵀZ + diag(ridge))·W = ZᵀF through the smaller side of Z, if either is small.

    A large system is solved in single precision, if the ridge keeps it well conditioned.
    """

    def __init__(self, Z: Centered) -> None:
        self.Z = Z
        self.is_direct = min(Z.shape) <= LARGEST_DIRECT
        # The system over rows is built anew for each ridge; the one over columns only once.
        self._over_columns = Z.shape[1] <= min(2.5 * Z.shape[0], LARGEST_DIRECT)
        #: ZᵀZ, once a step has needed it. It may be handed to the next solver for this Z.
        self.gram: Array | None = None

    def solve(
        self,
        ridge: Array,
        F: Array,
        start: Array | None,
        effort: Effort,
        fitted: Array | None = None,
    ) -> Array:
        """Return W, in the precision of the step. `fitted` is Z·start, if the caller has it."""
        Z = self.Z
        # Duplicate columns would make the system singular if rounding swallowed the ridge.
        ridge = np.maximum(ridge, 1e-9 * Z.squared_norms)
        if not self.is_direct:
            return self._iterate(ridge, F, start, effort)
        strengths = Z.squared_norms / ridge
        dtype = precision(Z.shape[self._over_columns], (total := strengths.sum()) / 50)
        if dtype is np.float32 and (ridge.min() < 1e-9 or ridge.max() > 1e12 or total < 1e-3):
            dtype = np.float64  # for its range
        F = F.astype(dtype, copy=False)
        if not self._over_columns:  # by Woodbury's identity
            kernel = Z.packed.kernel(1 / ridge, dtype)
            return Z.transposed_dot(Cholesky(kernel, 1.0).solve(F)) / ridge.astype(dtype)[:, None]
        if self.gram is None or self.gram.dtype != dtype:
            self.gram = Z.packed.gram(dtype=dtype)
        if dtype is np.float64 or start is None:
            return Cholesky(self.gram, ridge).solve(Z.transposed_dot(F))
        # As a correction to `start`, the step may be a rough one.
        misfit = F - (Z.dot(start) if fitted is None else fitted)
        residual = Z.transposed_dot(misfit) - ridge.astype(dtype)[:, None] * start
        return start + _solve_without_weak(self.gram, ridge, strengths, residual)

    def gram_of(self, columns: Array) -> Array:
        """Return the part of ZᵀZ for some columns."""
        if self.gram is None:
            return self.Z.packed.gram(columns)
        return self.gram[columns].take(columns, axis=1).astype(np.float64)

    def _iterate(self, ridge: Array, F: Array, start: Array | None, effort: Effort) -> Array:
        Z = self.Z

        def apply(W: Array) -> Array:
            image = Z.transposed_dot(Z.dot(W))
            image += ridge[:, None] * W
            return image

        diagonal = (Z.squared_norms + ridge)[:, None]
        return conjugate_gradient(apply, diagonal, Z.transposed_dot(F), start, effort)


def _solve_without_weak(gram: Array, ridge: Array, strengths: Array, right: Array) -> Array:
    """Solve with gram + diag(ridge), but factorise only the strong columns.

    Reweighting soon makes most columns weak, and the block of those is all but diagonal.
    """
    order = strengths.argsort()
    ranked = strengths[order]
    n_weak = np.count_nonzero((ranked < _WEAK) & (ranked.cumsum() < _ALL_WEAK))
    if n_weak < 0.15 * len(order):
        return Cholesky(gram, ridge).solve(right)
    weak, strong = np.sort(order[:n_weak]), np.sort(order[n_weak:])
    rows, x = gram[strong], right.astype(gram.dtype)
    factor, links = Cholesky(rows.take(strong, axis=1), ridge[strong]), rows.take(weak, axis=1)
    diagonal = (gram.diagonal() + ridge)[weak, None].astype(gram.dtype)
    x[strong] = solved = factor.solve(x[strong] - links @ (x[weak] / diagonal))
    x[weak] = (x[weak] - links.T @ solved) / diagonal
    return x
