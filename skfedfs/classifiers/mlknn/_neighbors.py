"""Exact nearest neighbours, with ties broken by row number.

A matrix product estimates every distance quickly, but its rounding depends on the BLAS and on the
offsets in the data. So it only draws up a shortlist, wide enough to cover that rounding. Distances
on the shortlist are then summed from the differences of the values.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse

from skfedfs._utils import Array, Matrix, dense, shifted

#: Entries in one block of distances or differences. Small blocks stay in the processor's cache.
_BLOCK = 2**18
#: Shortlisted pairs that are collected before they are measured.
_PAIRS = 2**17
#: Queries that are prepared together.
_QUERIES = 2**13
#: Sparse rows with at most this many columns go through the dense product, which is then faster.
_NARROW = 256


class NeighborIndex:
    """Finds the `k` training rows nearest to a query; `k` must be below the number of rows."""

    def __init__(self, X: Matrix, k: int) -> None:
        self.k = k
        # The values choose the storage, so dense and sparse input get the same arithmetic.
        filled = np.count_nonzero(X.data if sparse.issparse(X) else X)
        self.sparse = filled < X.shape[0] * X.shape[1] / 4
        # Copies of a row after the first k + 1 lose every tie, so they are nobody's neighbour.
        X = self._stored(X)
        groups = pd.Series(_group_equal_rows(X))
        self.numbers = np.flatnonzero(groups.groupby(groups).cumcount().to_numpy() <= k)
        self.rows = X[self.numbers]
        self.center = _center(self.rows)

    def query(self, X: Matrix) -> Array:
        """Return each row's neighbours as training row numbers, nearest first."""
        return self._nearest(X)[:, : self.k]

    def query_training_rows(self, X: Matrix) -> Array:
        """Do as `query` for the training matrix itself, leaving each row out of its own list."""
        found = self._nearest(X)
        itself = found == np.arange(len(found))[:, None]
        itself[~itself.any(axis=1), -1] = True
        return found[~itself].reshape(len(found), self.k)

    def _stored(self, X: Matrix) -> Matrix:
        if not self.sparse:
            return np.ascontiguousarray(dense(X))
        return sparse.csr_array(X)

    def _nearest(self, X: Matrix) -> Array:
        parts = []
        for start in range(0, X.shape[0], _QUERIES):
            queries = self._stored(X[start : start + _QUERIES])
            groups = _group_equal_rows(queries)
            distinct = queries[np.unique(groups, return_index=True)[1]]
            parts.append(self._search(distinct)[groups])
        return self.numbers[np.concatenate(parts)]

    def _search(self, queries: Matrix) -> Array:
        # A power of two rescales without rounding, and keeps the squares from overflowing.
        largest = max(abs(queries).max(), abs(self.rows).max(), 1e-300)
        scale = np.ldexp(1.0, -np.frexp(largest)[1])
        queries, rows, center = queries * scale, self.rows * scale, self.center * scale
        wanted = self.k + 1
        parts = []
        for query, row in _shortlists(_shift(queries, center), _shift(rows, center), wanted):
            # The same order as np.lexsort((distances, query)), several times faster.
            ranks = np.unique(_squared_distances(queries, rows, query, row), return_inverse=True)[1]
            order = np.argsort(query * len(ranks) + ranks, kind="stable")
            starts = np.flatnonzero(np.diff(query, prepend=-1))
            parts.append(row[order[starts[:, None] + np.arange(wanted)]])
        return np.concatenate(parts)


def _group_equal_rows(X: Matrix) -> Array:
    """Give rows with the same stored values the same number, in order of first appearance."""
    if sparse.issparse(X):
        entries = np.column_stack([X.indices, X.data]).tobytes()
        keys = (entries[16 * start : 16 * stop] for start, stop in pairwise(X.indptr.tolist()))
    else:
        keys = (row.tobytes() for row in X)
    seen: dict[bytes, int] = {}
    return np.array([seen.setdefault(key, len(seen)) for key in keys])


def _center(X: Matrix) -> Array:
    """Find a typical value of each column. It is zero where most of a column is."""
    sample = X[:: max(1, X.shape[0] // 64)]
    full = np.flatnonzero(dense((sample != 0).sum(axis=0)).ravel() > sample.shape[0] / 2)
    center = np.zeros(X.shape[1])
    center[full] = np.sort(dense(sample[:, full]), axis=0)[sample.shape[0] // 2]
    return center


def _shift(X: Matrix, center: Array) -> Matrix:
    return shifted(dense(X) if X.shape[1] <= _NARROW else X, center)


def _shortlists(queries: Matrix, rows: Matrix, wanted: int) -> Iterator[tuple[Array, Array]]:
    """Yield sorted (query, row) pairs that include each query's `wanted` nearest rows."""
    n_queries, n_rows = queries.shape[0], rows.shape[0]
    single = not sparse.issparse(rows) and rows.shape[1] <= 4096
    screen = _Screen(queries, rows, wanted, np.float32 if single else np.float64)
    step = max(_BLOCK // n_rows, min(64, 16 * _BLOCK // n_rows), 1)
    found, count = [], 0
    for start in range(0, n_queries, step):
        pairs = screen.pairs(start, start + step)
        if single and len(pairs) > step * (4 * wanted + n_rows / 16):
            # Single precision cannot tell these rows apart.
            single, screen = False, _Screen(queries, rows, wanted, np.float64)
            pairs = screen.pairs(start, start + step)
        found.append(pairs + start * n_rows)
        count += len(pairs)
        if count >= _PAIRS or start + step >= n_queries:
            yield np.divmod(np.concatenate(found), n_rows)
            found, count = [], 0


class _Screen:
    """Estimates squared distances as |q|² + |x|² − 2q·x, with a bound on the error."""

    def __init__(self, queries: Matrix, rows: Matrix, wanted: int, dtype: type) -> None:
        self.wanted, self.dtype = wanted, dtype
        self.norms, row_norms = ((M * M).sum(axis=1) for M in (queries, rows))
        if sparse.issparse(rows):
            self.left, self.right, self.row_norms = queries, (-2 * rows).T.tocsr(), row_norms
        else:
            left = [queries, self.norms[:, None], np.ones((queries.shape[0], 1))]
            right = [-2 * rows, np.ones((rows.shape[0], 1)), row_norms[:, None]]
            self.left, self.right = np.hstack(left, dtype=dtype), np.hstack(right, dtype=dtype).T
        limits = np.finfo(dtype)
        self.relative = 2 * (rows.shape[1] + 8) * float(limits.eps)
        self.absolute = 8 * (rows.shape[1] + 8) * float(limits.tiny)

    def pairs(self, start: int, stop: int) -> Array:
        """Return the flat positions of the candidates in one block of queries."""
        estimate, norms = self.left[start:stop] @ self.right, self.norms[start:stop]
        if sparse.issparse(estimate):
            estimate = estimate.toarray()
            estimate += self.row_norms
            estimate += norms[:, None]
        # Minima of disjoint groups belong to different rows, so the wanted-th smallest of them
        # bounds the wanted-th smallest estimate, at a fraction of the cost of a partition.
        n_groups = min(estimate.shape[1], max(256, 16 * self.wanted))
        used = estimate.shape[1] // n_groups * n_groups
        minima = estimate[:, :used].reshape(len(estimate), -1, n_groups).min(axis=1)
        bound = np.partition(minima, self.wanted - 1, axis=1)[:, self.wanted - 1]
        # The error is under relative·(|q|² + |x|²), and |x|² ≤ 2|q|² + 2·distance².
        slack = 3 * self.relative * norms + self.absolute
        limit = (bound + slack) * (1 + 5 * self.relative) + slack
        return np.flatnonzero(estimate <= limit.astype(self.dtype)[:, None])


def _squared_distances(queries: Matrix, rows: Matrix, query: Array, row: Array) -> Array:
    """Measure the listed pairs from the differences of their values."""
    is_sparse = sparse.issparse(rows)
    width = sum(M.nnz / M.shape[0] for M in (queries, rows)) if is_sparse else 4 * rows.shape[1]
    step = max(1, int(_BLOCK / max(width, 1)))
    result = np.empty(len(query))
    for start in range(0, len(query), step):
        part = slice(start, start + step)
        difference = queries[query[part]] - rows[row[part]]
        if is_sparse:
            difference.data **= 2
            result[part] = difference @ np.ones(rows.shape[1])
        else:
            result[part] = np.square(difference, out=difference).sum(axis=1)
    return result
