"""Tells columns that share a unit, such as counts of words, from measurements that do not."""

import numpy as np
from scipy import sparse

from skfedfs._utils import Array, Matrix, dense

#: In a table of counts, at least this share of the columns are mostly zero and alike in size.
_MOST = 0.75
#: How far from the median size a column may be: one that is mostly zero, and any other.
_SPARSE_SPREAD, _FILLED_SPREAD = 32, 4


def count_factors(X: Matrix) -> Array | None:
    """Return None for a table of measurements, and else the factor that each column needs.

    Counts, TF-IDF weights and indicators are mostly zero, and say by their size how much a column
    matters, so their factor is 1. A measurement among them is brought to their median size.
    The size of a column is the mean magnitude of its nonzero values if it is mostly zero, and
    else twice its deviation. Every column must vary, and a sparse X store no zero.
    """
    n_rows, width = X.shape
    is_sparse = sparse.issparse(X)
    counts = np.bincount(X.indices, minlength=width) if is_sparse else (X != 0).sum(axis=0)
    rare = counts <= n_rows / 2
    if np.count_nonzero(rare) < _MOST * width:
        return None
    sizes = (abs(X) / n_rows).sum(axis=0) * (n_rows / counts)
    if not rare.all():
        sizes[~rare] *= 2 * (dense(X[:, ~rare]) / sizes[~rare]).std(axis=0)
    sizes = np.log2(np.maximum(sizes, 1e-300))
    gaps = np.median(sizes[rare]) - sizes
    alike = np.abs(gaps) <= np.log2(np.where(rare, _SPARSE_SPREAD, _FILLED_SPREAD))
    if np.count_nonzero(alike & rare) < _MOST * width:
        return None
    return np.where(alike, 1, 2 ** gaps.clip(-1000, 1000))
