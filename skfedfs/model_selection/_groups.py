"""Which rows of a client must share a fold: those of a patient, and copies of a row."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from skfedfs._data import WEIGHTLESS, Data
from skfedfs._rows import blocks, subset
from skfedfs._utils import Array, Matrix

#: Equal rows are copies if chance would give fewer than this many of them. Otherwise they are
#: different patients, as in a table of a few yes-or-no columns.
_BY_CHANCE = 0.1


def for_folds(data: Data, whole: Matrix | None = None) -> Data:
    """Drop the rows without weight, and give the copies of a row at each client one group.

    A site gives its `whole` table, so that a job cannot move a row by its choice of columns.
    """
    whole = data.X if whole is None else whole
    if data.weights is not None and not data.weights.all():
        kept, X = data.weights > 0, data.X
        place = np.cumsum(kept) - 1
        own = {name: place[rows[kept[rows]]] for name, rows in data.by_client.items()}
        clients = data.clients and {name: rows for name, rows in own.items() if len(rows)}
        left_out = {**data.left_out, WEIGHTLESS: int((~kept).sum())}
        data = data.take(np.flatnonzero(kept))
        data = replace(data, X=X[kept], clients=clients, left_out=left_out)
        whole = whole[kept]
    groups = np.empty(data.X.shape[0], dtype=np.intp)
    for rows in data.by_client.values():
        given = None if data.groups is None else data.groups[rows]
        groups[rows] = with_copies(subset(whole, rows), given)
    return replace(data, groups=groups)


def with_copies(X: Matrix, groups: Array | None) -> Array:
    """Number one client's groups, after joining those that hold copies of a row."""
    copies = _copies(X)
    if groups is None:
        return copies
    n_rows, groups = len(copies), pd.factorize(groups)[0]
    links = sparse.coo_array((np.ones(n_rows), (groups, n_rows + copies)), (2 * n_rows,) * 2)
    return connected_components(links, directed=False)[1][groups]


def _copies(X: Matrix) -> Array:
    """Give each row a number, which its copies share."""
    digests = [_row_sums(*_cells(block)[::2]) for (block,) in blocks(X)]
    _, first, kinds = np.unique(np.concatenate(digests), return_index=True, return_inverse=True)
    if len(first) == len(kinds):
        return kinds
    # How likely a row is if each column is drawn by itself from the distinct rows.
    cells, columns, starts = _cells(X[first])
    values = pd.factorize(cells)[0]
    zeros = np.log(np.maximum(len(first) - np.bincount(columns), 1) / len(first))
    gains = np.log(np.bincount(values)[values] / len(first)) - zeros[columns]
    expected = len(first) * np.exp(zeros.sum() + _row_sums(gains, starts))
    return np.where(expected[kinds] < _BY_CHANCE, first[kinds], np.arange(len(kinds)))


def _cells(X: Matrix) -> tuple[Array, Array, Array]:
    """Return a hash of each value that is not zero, its column, and where each row starts."""
    X = sparse.csr_array(X, dtype=np.float64, copy=True)
    X.eliminate_zeros()
    values = pd.util.hash_array(np.where(np.isnan(X.data), np.nan, X.data))
    return pd.util.hash_array(values + X.indices.astype(np.uint64)), X.indices, X.indptr


def _row_sums(values: Array, starts: Array) -> Array:
    return np.diff(np.concatenate([np.zeros(1, values.dtype), values.cumsum()])[starts])
