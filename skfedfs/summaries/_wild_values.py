"""Finding the columns that a few wild values rule."""

import numpy as np
from scipy import sparse

from skfedfs._rows import take
from skfedfs._utils import Array, Matrix, dense

#: The rows from which a client judges how far a column's ordinary values spread.
_SAMPLE, _GLANCE = 200, 24
_FEWEST_ROWS = 50


class WildValueWarning(UserWarning):
    """A few values, such as a code for "missing", make up nearly all of a column's variance."""


def wild_columns(X: Matrix, variance: Array) -> Array:
    """Mark the columns whose `variance`, at this client, is nearly all due to a few far values.

    That is so if the deviation exceeds the span of the middle 95% of the values, which is four
    deviations in a normal column, or is 20 times that of the middle half. A column that is mostly
    one value, such as a rare word, has no ordinary spread to compare with, and is never marked.
    """
    n_rows, width = X.shape
    wild = np.zeros(width, dtype=bool)
    if n_rows < _FEWEST_ROWS:
        return wild
    size, deviation = min(n_rows, _SAMPLE), np.sqrt(variance.clip(min=0))
    sample = take(X, slice(None) if size == n_rows else np.arange(size) * n_rows // size)
    if sparse.issparse(sample):
        judged = np.flatnonzero(np.bincount(sample.indices, minlength=width) >= size // 10)
    else:  # the quartiles of a few rows clear most columns, and are much faster to find
        few = np.sort(take(sample, np.arange(_GLANCE) * size // _GLANCE), axis=0)
        judged = np.flatnonzero(deviation > 1.5 * (few[-1 - _GLANCE // 4] - few[_GLANCE // 4]))
    sample, deviation = np.sort(dense(sample[:, judged]), axis=0), deviation[judged]
    places = np.ceil(np.array([0.025, 0.1, 0.25]) * (size - 1)).astype(np.intp)
    low, middle, high = sample[places], sample[size // 2], sample[-1 - places]
    # Where the bulk has few values they must be whole steps apart, unlike a rare mark's 0 and the
    # mean that fills its gaps.
    bulk = sample[places[1] : size - places[1]]
    spreads = ((bulk[1:] > bulk[:-1]).sum(axis=0) >= size // 10) | (high[1] - low[1] >= 1)
    many = (low[2] < middle) & (middle < high[2]) & (deviation > 20 * (high[2] - low[2]))
    wild[judged] = spreads & (many | (deviation > high[0] - low[0]))
    return wild
