"""Solvers for positive definite systems with many right-hand sides, and for a row graph's."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skfedfs._utils import Array, Matrix, unlocked_cached_property
from skfedfs.selectors.manifold._cholesky import Cholesky

#: A graph with at most this many rows is small.
_FEW = 64
#: From this size on, a system is solved in single precision, up to this condition number.
_SMALLEST_SINGLE, _WORST_SINGLE = 256, 1e4


class Effort(NamedTuple):
    """When an iterative solve stops: at this share of its first residual, or after `max_iter`."""

    residual: float
    max_iter: int


EXACT = Effort(1e-13, 10_000)


def precision(size: int, condition: float) -> type:
    """Choose the type in which to factorise a system, whose solution needs three good digits."""
    return np.float32 if size >= _SMALLEST_SINGLE and condition <= _WORST_SINGLE else np.float64


def conjugate_gradient(
    apply: Callable[[Array], Array],
    diagonal: Array,
    right: Array,
    start: Array | None,
    effort: Effort,
) -> Array:
    """Solve ``apply(x) = right``, a positive definite system for each column.

    Every step lowers the quadratic that the system minimises, so stopping early still improves
    on `start`. SciPy's solver takes one column at a time, which is many times slower here.
    """
    solution = np.zeros_like(right) if start is None else start.copy()
    residual = right.copy() if start is None else right - apply(start)
    direction = residual / diagonal
    size = _column_products(residual, direction)
    goal = effort.residual**2 * size.sum()
    for _ in range(effort.max_iter):
        if size.sum() <= goal:
            break
        image = apply(direction)
        step = _ratio(size, _column_products(direction, image))
        residual -= np.multiply(image, step, out=image)
        solution += np.multiply(direction, step, out=image)
        scaled = np.divide(residual, diagonal, out=image)
        size, previous = _column_products(residual, scaled), size
        direction *= _ratio(size, previous)
        direction += scaled
    return solution


class ShiftedGraph:
    """Solves (laplacian + shift·I)·f = r, with a shift for each column of r.

    A sparse Laplacian is only multiplied. A dense one is diagonalised once for all shifts if it
    is small, and otherwise inverted once for each, of which there should be few.
    """

    def __init__(self, laplacian: Matrix) -> None:
        self.laplacian = laplacian
        self._inverses: dict[float, Array] = {}

    @unlocked_cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        return laplacian_spectrum(self.laplacian)

    def solve(self, shifts: Array, right: Array, start: Array | None, effort: Effort) -> Array:
        """Return one solution per column of `right`."""
        if sparse.issparse(self.laplacian):
            diagonal = self.laplacian.diagonal()[:, None] + shifts
            return conjugate_gradient(
                lambda f: self.laplacian @ f + shifts * f, diagonal, right, start, effort
            )
        if len(right) <= _FEW:
            values, vectors = self._spectrum
            return vectors @ (vectors.T @ right / (values[:, None] + shifts))
        solution = np.empty_like(right)
        bounds = [0, *(np.flatnonzero(np.diff(shifts)) + 1), len(shifts)]
        for first, stop in pairwise(bounds):
            inverse = self.inverse(shifts[first])
            columns = right[:, first:stop].astype(inverse.dtype, copy=False)
            solution[:, first:stop] = inverse @ columns
        return solution

    def inverse(self, shift: float) -> Array:
        """Return the inverse of a dense laplacian + shift·I."""
        if shift not in self._inverses:
            degree = self.laplacian.diagonal().max()
            condition = degree / shift if 1e-9 < shift < 1e15 else np.inf
            work = self.laplacian.astype(precision(len(self.laplacian), condition), copy=False)
            # A Laplacian is singular, so the shift must not be lost in rounding.
            self._inverses[shift] = Cholesky(work, max(shift, 1e-12 * degree)).inverse()
        return self._inverses[shift]


def laplacian_spectrum(laplacian: Array) -> tuple[Array, Array]:
    """Diagonalise a dense Laplacian, without the negative eigenvalues that rounding gives."""
    values, vectors = np.linalg.eigh(laplacian)
    return np.maximum(values, 0), vectors


def _column_products(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->j", left, right)


def _ratio(top: Array, bottom: Array) -> Array:
    return top / np.where(bottom > 0, bottom, np.inf)
