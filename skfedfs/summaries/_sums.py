"""Sums of products, and sums over blocks of rows."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from skfedfs._rows import blocks
from skfedfs._utils import Array, Matrix
from skfedfs.federation import Arrays


def inner_products(left: Matrix, right: Matrix) -> Array:
    """Return ``left.T @ right`` as a NumPy array, making neither operand dense."""
    if sparse.issparse(left) and sparse.issparse(right):
        return (left.T.tocsr() @ right).toarray()
    return (right.T @ left).T if sparse.issparse(right) else left.T @ right


def weighted_blocks(*matrices: Matrix, weights: Array | None, width: float = 0) -> Iterator[Any]:
    """Yield what `blocks` does, and after the matrices their rows' weights, or None."""
    start = 0
    for parts in blocks(*matrices, width=width):
        rows = slice(start, start := start + parts[0].shape[0])
        yield *parts, None if weights is None else weights[rows]


def mean_of(total: Array, count: Array | float) -> Array:
    """Divide by a count of rows, or by their weight. The mean of nothing is 0."""
    return total / np.where(count > 0, count, np.inf)


def whole(counts: Array) -> Array:
    """Take the rounding out of summed counts. Sums of weights need not be whole numbers."""
    return np.where(np.abs(counts - np.rint(counts)) < 1e-9, np.rint(counts), counts)


def added(parts: Iterable[Arrays]) -> Arrays:
    """Add up the sums of blocks of rows, into the arrays of the first."""
    total: Arrays = {}
    for part in parts:
        for name, array in part.items():
            if name in total:
                total[name] += array
            else:
                total[name] = array
    return total
