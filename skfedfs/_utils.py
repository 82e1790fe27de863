"""Helpers for dense and sparse matrices alike, and for the libraries around them."""

import importlib
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, cached_property
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from threadpoolctl import ThreadpoolController

Array: TypeAlias = NDArray[Any]
#: A NumPy array or a SciPy sparse matrix. SciPy ships no types for the latter.
Matrix: TypeAlias = Any
T = TypeVar("T")

#: Sparse products beat dense ones when less than this share of the entries is not zero.
SPARSE_BELOW = 0.1


def dense(matrix: Matrix) -> Array:
    """Return `matrix` as a NumPy array, without a copy if it is one."""
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def stored_share(matrix: Matrix) -> float | None:
    """Return the share of a sparse matrix's entries that is stored, or None if it is dense."""
    size = max(matrix.shape[0] * matrix.shape[1], 1)
    return matrix.nnz / size if sparse.issparse(matrix) else None


def sparse_if_mostly_zero(matrix: Matrix) -> Matrix:
    """Return a NumPy array as CSR if products are faster that way, and any other as it is."""
    if sparse.issparse(matrix):
        return matrix
    parts = np.array_split(matrix, 1 + matrix.size // 2**22)  # so that no mask is as large as it
    if sum(np.count_nonzero(part != 0) for part in parts) >= SPARSE_BELOW * matrix.size:
        return matrix
    places = np.flatnonzero(matrix != 0)  # several times faster than SciPy's own conversion
    n_rows, width = matrix.shape
    places = places.astype(np.int32) if matrix.size < 2**31 else places
    bounds = np.searchsorted(places, width * np.arange(n_rows + 1)).astype(places.dtype)
    return sparse.csr_array((matrix.take(places), places % width, bounds), shape=matrix.shape)


@cache
def thread_pools() -> ThreadpoolController:
    """Return the controller of native thread pools, which is slow to build."""
    return ThreadpoolController()


def varying_columns(matrix: Matrix) -> Array:
    """Mark the columns that hold more than one value. No entry may be stored twice."""
    if not sparse.issparse(matrix):
        return matrix.max(axis=0) != matrix.min(axis=0)
    matrix = matrix.tocsr()
    counts = np.bincount(matrix.indices, matrix.data != 0, minlength=matrix.shape[1])
    varying = counts > 0
    if (full := counts == matrix.shape[0]).any():
        part = matrix[:, full]
        varying[full] = dense(part.max(axis=0)).ravel() != dense(part.min(axis=0)).ravel()
    return varying


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]}, which comes with the {extra!r} extra: "
            f'run pip install ".[{extra}]" in the skfedfs folder.'
        ) from error


def shifted(X: Matrix, shift: Array) -> Matrix:
    """Subtract a number from each column. Sparse X fills up only where that is not zero."""
    if not sparse.issparse(X):
        return X - shift
    if not shift.any():
        return X
    return X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(shift[None])


def side_by_side(X: Matrix, more: Matrix) -> Matrix:
    """Append columns, and keep X dense or sparse as it is."""
    if sparse.issparse(X):
        return sparse.hstack([X, sparse.csr_array(more)], format="csr")
    return np.hstack([X, more])


class unlocked_cached_property(cached_property[T]):
    """For a client's own objects. Python 3.11 has one lock for all, so clients would take turns."""

    def __init__(self, func: Callable[[Any], T]) -> None:
        super().__init__(func)
        self.lock = nullcontext()
