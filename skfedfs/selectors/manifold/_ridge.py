"""The linear system of the manifold objective's W step."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from skfedfs._utils import Array
from skfedfs.selectors.manifold._centered import Centered
from skfedfs.selectors.manifold._solvers import Cholesky, Effort, conjugate_gradient

#: The largest system that is factorised.
LARGEST_DIRECT = 1500
#: From this size on, a system with few right-hand sides is factorised in single precision.
_SMALLEST_SINGLE = 256
#: A refinement ends once the error that it leaves is about this share of the solution.
_SETTLED = 5e-10
#: A column is weak if its squared norm is below this share of its ridge.
_WEAK = 1e-3


class WeightedRidge:
    """Solves (ZᵀZ + diag(ridge))·W = ZᵀF through the smaller side of Z, if either is small."""

    def __init__(self, Z: Centered) -> None:
        self.Z = Z
        self.is_direct = min(Z.shape) <= LARGEST_DIRECT
        # The system over rows is built anew for each ridge; the one over columns only once.
        self._over_columns = Z.shape[1] <= min(1.5 * Z.shape[0], LARGEST_DIRECT)
        self._single_suffices = True
        self._grams: dict[type, Array] = {}

    def solve(
        self,
        ridge: Array,
        F: Array,
        start: Array | None,
        effort: Effort,
        fitted: Array | None = None,
    ) -> Array:
        """Return W. `fitted` is Z·start, from a caller that has it."""
        Z = self.Z
        # Duplicate columns would make the system singular if rounding swallowed the ridge.
        ridge = np.maximum(ridge, 1e-9 * Z.squared_norms)
        if not self.is_direct:
            return self._iterate(ridge, F, start, effort)
        size = Z.shape[1] if self._over_columns else Z.shape[0]
        pays = size >= max(_SMALLEST_SINGLE, 8 * F.shape[1])
        if pays and self._single_suffices and ridge.min() > 1e-9 and ridge.max() < 1e15:
            with suppress(np.linalg.LinAlgError):
                return self._in_single_precision(ridge, F, start, fitted)
            self._single_suffices = False
        if self._over_columns:
            return Cholesky(self._gram(np.float64), ridge).solve(Z.transposed_dot(F))
        return self._from_dual(ridge, self._over_rows(ridge, np.float64).solve(F))

    def _iterate(self, ridge: Array, F: Array, start: Array | None, effort: Effort) -> Array:
        Z = self.Z

        def apply(W: Array) -> Array:
            image = Z.transposed_dot(Z.dot(W))
            image += ridge[:, None] * W
            return image

        diagonal = (Z.squared_norms + ridge)[:, None]
        return conjugate_gradient(apply, diagonal, Z.transposed_dot(F), start, effort)

    def _in_single_precision(
        self, ridge: Array, F: Array, start: Array | None, fitted: Array | None
    ) -> Array:
        Z = self.Z

        def residual(W: Array, fitted: Array) -> Array:
            return Z.transposed_dot(F - fitted) - ridge[:, None] * W

        solve: Callable[[Array], Array]
        # Weak columns cost little here, so this side pays for more columns than in double.
        if Z.shape[1] > min(1.9 * Z.shape[0], LARGEST_DIRECT):
            solve = self._over_rows(ridge, np.float32).solve
            dual = _refine(solve, lambda x: F - x - Z.dot(self._from_dual(ridge, x)), 0.0, F)
            return self._from_dual(ridge, dual)
        gram, strong = self._gram(np.float32), Z.squared_norms > _WEAK * ridge
        if start is None or fitted is None or strong.mean() > 0.85:
            solve = Cholesky(gram, ridge).solve
            return _refine(solve, lambda W: residual(W, Z.dot(W)), 0.0, Z.transposed_dot(F))
        solve = _without_weak(gram, ridge, strong)
        return _refine(solve, lambda W: residual(W, Z.dot(W)), start, residual(start, fitted))

    def _gram(self, dtype: type) -> Array:
        if dtype not in self._grams:
            self._grams = {dtype: self.Z.packed.gram(dtype=dtype)}
        return self._grams[dtype]

    def _over_rows(self, ridge: Array, dtype: type) -> Cholesky:
        return Cholesky(self.Z.packed.kernel(1 / ridge, dtype), np.ones(self.Z.shape[0]))

    def _from_dual(self, ridge: Array, dual: Array) -> Array:
        """Turn the solution over rows into W, by Woodbury's identity."""
        W = self.Z.transposed_dot(dual)
        W /= ridge[:, None]
        return W


def _without_weak(gram: Array, ridge: Array, is_strong: Array) -> Callable[[Array], Array]:
    """Return a rough solver of gram + diag(ridge) that factorises only the strong columns.

    Reweighting soon makes most columns weak, and the block of those is all but diagonal.
    """
    strong, weak = is_strong.nonzero()[0], (~is_strong).nonzero()[0]
    rows = gram[strong]
    factor, links = Cholesky(rows.take(strong, axis=1), ridge[strong]), rows.take(weak, axis=1)
    diagonal = (gram.diagonal() + ridge)[weak, None].astype(gram.dtype)

    def solve(right: Array) -> Array:
        x = right.astype(gram.dtype)
        x[strong] = factor.solve(x[strong] - links @ (x[weak] / diagonal))
        x[weak] = (x[weak] - links.T @ x[strong]) / diagonal
        return x

    return solve


def _refine(
    solve: Callable[[Array], Array],
    residual: Callable[[Array], Array],
    start: Array | float,
    first_residual: Array,
) -> Array:
    """Correct `start` with a rough `solve` until it settles, or else raise LinAlgError."""
    step = solve(first_residual).astype(np.float64)
    solution, moved = start + step, np.linalg.norm(step)
    for _ in range(3):
        step = solve(residual(solution)).astype(np.float64)
        solution += step
        moved, before = np.linalg.norm(step), moved
        # The next step would be smaller by as much as this one was.
        if moved**2 <= _SETTLED * before * np.linalg.norm(solution):
            return solution
    raise np.linalg.LinAlgError("The refinement does not settle.")
