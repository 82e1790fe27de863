"""Reading a matrix in blocks of rows, so that it is never copied or converted whole."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skfedfs._utils import Array, Matrix

#: The stored entries of a block, which makes 16 MB.
BLOCK_ENTRIES = 2**21
#: No report or profile shows a value that rests on fewer rows, and real sites fit none.
FEWEST_ROWS = 5


@dataclass(frozen=True, eq=False)
class Subset:
    """Some rows of a NumPy array, which stay where they are until they are read."""

    matrix: Array
    rows: Array

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return len(self.rows), self.matrix.shape[1]

    def __getitem__(self, rows: Array | slice) -> Array:
        return self.matrix[self.rows[rows]]


def subset(matrix: Matrix, rows: Array) -> Matrix:
    """Return these rows: as a copy if the matrix is sparse or small, and else as a `Subset`."""
    if isinstance(matrix, Subset):
        return subset(matrix.matrix, matrix.rows[rows])
    copy = sparse.issparse(matrix) or matrix.size <= 4 * BLOCK_ENTRIES
    return matrix[rows] if copy else Subset(matrix, rows)


def take(matrix: Matrix, rows: Array | slice) -> Matrix:
    """Return these rows as float64."""
    return matrix[rows].astype(np.float64, copy=False)


def as_float64(matrix: Matrix) -> Matrix:
    """Return all rows as float64, without a copy if they are."""
    whole = matrix[:] if isinstance(matrix, Subset) else matrix
    return whole.astype(np.float64, copy=False)


def n_stored(matrix: Matrix) -> int:
    """Count the entries that take up memory."""
    return matrix.nnz if sparse.issparse(matrix) else matrix.shape[0] * matrix.shape[1]


def blocks(*matrices: Matrix, width: float = 0) -> Iterator[tuple[Matrix, ...]]:
    """Yield the same rows of each matrix as float64, block by block. They must not be changed.

    `width` is the number of further entries that the caller makes of each row.
    """
    n_rows = matrices[0].shape[0]
    entries = sum(map(n_stored, matrices)) + width * n_rows
    step = max(1, int(BLOCK_ENTRIES * n_rows / max(entries, 1)))
    if step >= n_rows:
        yield tuple(map(as_float64, matrices))
        return
    for start in range(0, n_rows, step):
        yield tuple(take(matrix, slice(start, start + step)) for matrix in matrices)


def has_nan(matrix: Matrix) -> bool:
    """Tell whether any entry is NaN."""
    return any(np.isnan(b.data if sparse.issparse(b) else b).any() for (b,) in blocks(matrix))


def count_recorded(matrix: Matrix) -> Array:
    """Count the entries of each column that are not NaN."""
    n_rows, width = matrix.shape
    if sparse.issparse(matrix):
        return n_rows - np.bincount(matrix.indices[np.isnan(matrix.data)], minlength=width)
    return n_rows - np.sum([np.isnan(block).sum(axis=0) for (block,) in blocks(matrix)], axis=0)


def is_few(counts: Array, least: int = FEWEST_ROWS) -> Array:
    """Mark the counts of rows that are neither 0 nor enough."""
    return (counts > 0.5) & (counts < least - 0.5)
