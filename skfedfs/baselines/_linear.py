"""The linear algebra that several baselines share."""

import numpy as np
from scipy import linalg, sparse

from skfedfs._memory import require_memory
from skfedfs._utils import SPARSE_BELOW, Array, Matrix, dense, shifted

TOO_WIDE = "This method compares every pair of columns. Drop columns first, or use another."


def compact(X: Matrix) -> Matrix:
    """Store X by its values, so that dense and sparse input get the same, faster arithmetic."""
    size = X.shape[0] * X.shape[1]
    if np.count_nonzero(X.data if sparse.issparse(X) else X) < SPARSE_BELOW * size:
        return sparse.csr_array(X)
    require_memory(16 * size, "Use fewer rows or columns.")
    return np.ascontiguousarray(dense(X))


def dense_labels(Y: Matrix, copies: int) -> Array:
    """Return Y as an array, if there is room for this many arrays of its size."""
    require_memory(8 * copies * Y.shape[0] * Y.shape[1], "Use fewer rows or labels.")
    return dense(Y)


def without_offsets(X: Matrix) -> Matrix:
    """Centre the columns whose mean could swamp their spread. Sparse X stays sparse."""
    mean = X.mean(axis=0)
    if not sparse.issparse(X):
        return X - mean
    full = (X != 0).sum(axis=0) > X.shape[0] / 2
    return shifted(X, mean * full)


def centred_gram(X: Matrix) -> Array:
    """Return XᵀHX, where H centres columns, for X from `without_offsets`."""
    mean = X.mean(axis=0)
    gram = dense(X.T @ X)
    gram -= np.outer(X.shape[0] * mean, mean)
    return gram


def solve_ridge(gram: Array, ridge: float | Array, right: Array) -> Array:
    """Solve (gram + diag(ridge)) W = right."""
    system = gram.copy()
    # The relative term keeps duplicate columns solvable when their scale dwarfs the ridge.
    np.fill_diagonal(system, np.diag(gram) * (1 + 1e-12) + ridge)
    factor = linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, right, check_finite=False)


def spectral_norm(matrix: Array) -> float:
    """Estimate the largest absolute eigenvalue of a symmetric matrix, by power iteration."""
    vector, norm = np.random.default_rng(0).random(len(matrix)), 0.0
    for _ in range(30):
        vector = matrix @ divide(vector, np.linalg.norm(vector))
        norm = float(np.linalg.norm(vector))
    return norm


def soft_threshold(values: Array, threshold: float) -> Array:
    """Move every value towards zero by `threshold`, and no further."""
    return values - np.clip(values, -threshold, threshold)


def cosines(A: Array, B: Array) -> Array:
    """Return the cosine of each row of A with each row of B, or 0 where either is zero."""
    return divide(A @ B.T, np.outer(np.linalg.norm(A, axis=1), np.linalg.norm(B, axis=1)))


def divide(above: Array | float, below: Array | float | np.floating) -> Array:
    """Divide, with 0 wherever `below` is 0."""
    result = np.zeros(np.broadcast_shapes(np.shape(above), np.shape(below)))
    return np.divide(above, below, out=result, where=np.not_equal(below, 0))
