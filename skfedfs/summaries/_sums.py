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


class Sites:
    """The clients whose rows lie one after another in a call of a method that `merges`."""

    def __init__(self, sizes: Array) -> None:
        self.sizes, self.starts = sizes, np.cumsum(sizes) - sizes

    @classmethod
    def of(cls, state: Arrays) -> "Sites | None":
        """Return them, or None in the call of one client."""
        return cls(state["sizes"]) if "sizes" in state else None

    def sums(self, values: Array, axis: int = 0) -> Array:
        """Sum over each site's rows."""
        return np.add.reduceat(values, self.starts, axis=axis)

    def spread(self, values: Array, axis: int = 0) -> Array:
        """Give each row the value of its site."""
        return np.repeat(values, self.sizes, axis=axis)

    def centred(self, Z: Array) -> Array:
        """Subtract each site's means. A column that is constant there becomes exactly 0."""
        Z = Z - self.spread(Z[self.starts])
        return Z - self.spread(self.sums(Z) / self.sizes[:, None])

    def products(self, values: Array, Z: Array) -> Array:
        """Sum each row of `values` times Z by site, into the shape (values, sites, columns)."""
        count, n_rows = values.shape
        edges = np.append(np.add.outer(n_rows * np.arange(count), self.starts), values.size)
        apart = sparse.csr_array((values.ravel(), np.tile(np.arange(n_rows), count), edges))
        return (apart @ Z).reshape(count, len(self.sizes), -1)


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
