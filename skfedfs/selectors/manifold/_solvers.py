"""Solvers for positive definite systems with many right-hand sides, and for a row graph's."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from skfedfs._utils import Array, Matrix

_PANEL = 64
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


def solve_definite(matrix: Array, diagonal: Array | float, right: Array) -> Array:
    """Solve once with matrix + diag(diagonal), in the precision of `matrix`."""
    if len(matrix) > _PANEL:
        return Cholesky(matrix, np.broadcast_to(diagonal, len(matrix))).solve(right)
    work = matrix.copy()
    work.ravel()[:: len(work) + 1] += diagonal
    _, solution, failed = lapack.dposv(work.T, right, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return solution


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


class Cholesky:
    """The factorisation of matrix + diag(diagonal) in panels, in the precision of `matrix`.

    SciPy's factorisation holds the interpreter lock, so clients could not run side by side, and
    NumPy has no triangular solve. Here nearly all the work is matrix products, which release it.
    """

    def __init__(self, matrix: Array, diagonal: Array) -> None:
        #: The upper factor, filled only to the right of its diagonal blocks.
        self._upper = upper = np.empty(matrix.shape, matrix.dtype)
        #: Each panel's rows, and the inverse of its diagonal block of the lower factor.
        self._panels = []
        factorise, invert = lapack.get_lapack_funcs(("potrf", "trtri"), dtype=matrix.dtype)
        for start in range(0, len(matrix), _PANEL):
            own, width = slice(start, start + _PANEL), min(_PANEL, len(matrix) - start)
            panel = upper[:start, own].T @ upper[:start, start:]
            np.subtract(matrix[own, start:], panel, out=panel)
            panel.ravel()[:: panel.shape[1] + 1] += diagonal[own]
            corner, failed = factorise(panel[:, :width].T)
            if failed:
                raise np.linalg.LinAlgError("The matrix is not positive definite.")
            inverse = invert(corner, overwrite_c=True)[0].T
            np.matmul(inverse, panel[:, width:], out=upper[own, own.stop :])
            self._panels.append((own, inverse))

    def solve(self, right: Array) -> Array:
        """Return one solution per column of `right`."""
        upper, x = self._upper, right.astype(self._upper.dtype, order="C")
        for own, inverse in self._panels:
            x[own] = inverse @ (x[own] - upper[: own.start, own].T @ x[: own.start])
        for own, inverse in reversed(self._panels):
            x[own] = inverse.T @ (x[own] - upper[own, own.stop :] @ x[own.stop :])
        return x


class ShiftedGraph:
    """Solves (laplacian + shift·I)·f = r, with a shift for each column of r.

    A sparse Laplacian is only multiplied. A dense one is diagonalised once for all shifts if it
    is small, and otherwise inverted once for each, of which there should be few.
    """

    def __init__(self, laplacian: Matrix) -> None:
        self.laplacian = laplacian
        self._inverses: dict[float, Array] = {}

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        return laplacian_spectrum(self.laplacian)

    def solve(self, shifts: Array, right: Array, start: Array | None, effort: Effort) -> Array:
        """Return one solution per column of `right`."""
        if sparse.issparse(self.laplacian):
            diagonal = self.laplacian.diagonal()[:, None] + shifts
            return conjugate_gradient(
                lambda f: self.laplacian @ f + shifts * f, diagonal, right, start, effort
            )
        if len(right) <= _PANEL:
            values, vectors = self._spectrum
            return vectors @ (vectors.T @ right / (values[:, None] + shifts))
        solution = np.empty_like(right)
        bounds = [0, *(np.flatnonzero(np.diff(shifts)) + 1), len(shifts)]
        for first, stop in pairwise(bounds):
            inverse = self.inverse(shifts[first])
            solution[:, first:stop] = inverse @ right[:, first:stop].astype(
                inverse.dtype, copy=False
            )
        return solution

    def inverse(self, shift: float) -> Array:
        """Return the inverse of a dense laplacian + shift·I."""
        if shift not in self._inverses:
            degree = self.laplacian.diagonal().max()
            condition = degree / shift if 1e-9 < shift < 1e15 else np.inf
            work: Array = self.laplacian.astype(precision(len(self.laplacian), condition))
            # A Laplacian is singular, so the shift must not be lost in rounding.
            work.ravel()[:: len(work) + 1] += max(shift, 1e-12 * degree)
            factorise, invert = lapack.get_lapack_funcs(("potrf", "potri"), [work])
            half = invert(factorise(work.T, overwrite_a=True)[0], overwrite_c=True)[0]
            self._inverses[shift] = whole = np.add(half, half.T, order="C")
            whole.ravel()[:: len(whole) + 1] /= 2
        return self._inverses[shift]


def laplacian_spectrum(laplacian: Array) -> tuple[Array, Array]:
    """Diagonalise a dense Laplacian, without the negative eigenvalues that rounding gives."""
    values, vectors = np.linalg.eigh(laplacian)
    return np.maximum(values, 0), vectors


def _column_products(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->j", left, right)


def _ratio(top: Array, bottom: Array) -> Array:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
