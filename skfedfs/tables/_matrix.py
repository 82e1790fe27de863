"""Building dense and sparse matrices, within the limits on their size."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy import sparse

from skfedfs._utils import Array, Matrix
from skfedfs.tables._table import check_size

#: Rows that are copied at a time. A power of two would make columns evict each other from cache.
_ROWS = 4104


def to_csr(values: Any, rows: Any, columns: Any, shape: tuple[int, int]) -> Matrix:
    """Build a CSR array with the 32-bit indices that scikit-learn's estimators ask for."""
    at = np.asarray(rows, dtype=np.int32), np.asarray(columns, dtype=np.int32)
    return sparse.csr_array((np.asarray(values, dtype=np.float64), at), shape=shape)


def unknown_at(rows: Any, columns: Any, shape: tuple[int, int]) -> Matrix:
    """Build a CSR array that is NaN wherever one of the rows meets one of the columns."""
    check_size("The unrecorded values", len(rows), len(columns))
    at = np.repeat(rows, len(columns)), np.tile(columns, len(rows))
    return to_csr(np.full(len(at[0]), np.nan), *at, shape)


def stored(matrix: Matrix) -> Array:
    """Return the values that a matrix stores, as a view."""
    return matrix.data if sparse.issparse(matrix) else matrix


def positions(matrix: Matrix, marked: Array) -> tuple[Array, Array]:
    """Return the rows and columns of the marked ones among the stored values, row by row."""
    at = np.flatnonzero(marked)
    if not sparse.issparse(matrix):
        return np.divmod(at, matrix.shape[1])
    return np.searchsorted(matrix.indptr, at, side="right") - 1, matrix.indices[at]


def stack_rows(parts: Sequence[Matrix]) -> Matrix:
    """Stack matrices; the result is sparse if any of them is."""
    if len(parts) == 1:
        return parts[0]
    if any(sparse.issparse(part) for part in parts):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.vstack(parts)


def join(block: Matrix, places: Sequence[int], columns: dict[int, Any], n_rows: int) -> Matrix:
    """Put a block's columns at these places, and further columns at theirs. Sparse if it is."""
    if block is not None and not columns:
        return block
    if sparse.issparse(block):
        parts = [sparse.csr_array(one.reshape(-1, 1)) for one in columns.values()]
        return sparse.hstack([block, *parts], format="csr")[:, np.argsort([*places, *columns])]
    check_size("The table", n_rows, len(places) + len(columns))
    joined, at = np.empty((n_rows, len(places) + len(columns))), list(columns)
    if places:
        joined[:, places] = block

    def fill(start: int) -> None:
        piece = np.array([one[start : start + _ROWS] for one in columns.values()], np.float64)
        joined[start : start + _ROWS, at if places else slice(None)] = piece.T

    on_all_cores(fill, range(0, n_rows if columns else 0, _ROWS))
    return joined


def on_all_cores(function: Callable[[int], Any], starts: range) -> list[Any]:
    """Call a function that releases the interpreter's lock for each block of rows."""
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        return list((pool.map if len(starts) > 1 else map)(function, starts))
