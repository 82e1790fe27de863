"""Private forward selection within sites: the labels above each site's medians, less those below.

Medians need no units, and whatever sets a whole site apart falls on both sides alike. A column's
entry is half the sum of the label directions in its upper half, less that in its lower half.
Replacing a row takes at most two directions out of this and puts two in, each at a half. None has
a negative entry, so the entry moves by at most √2, or by 2 in the L1 norm. Rows that tie at the
median are shared between the halves, which is the mean over all ways to break the tie.
"""

import numpy as np

from skfedfs._rows import BLOCK_ENTRIES
from skfedfs._utils import Array, Matrix, dense
from skfedfs.summaries import inner_products


def half_differences(X: Matrix, directions: Matrix, columns: Array) -> Array:
    """Return the entry of each of these columns, as (columns, labels)."""
    step = max(1, BLOCK_ENTRIES // X.shape[0])
    parts = (dense(X[:, columns[at : at + step]]) for at in range(0, len(columns), step))
    return np.vstack([inner_products(_sides(x), directions) / 2 for x in parts])


def _sides(X: Array) -> Array:
    """Return 1 above each column's median and -1 below, and at it whatever makes the sum 0."""
    median = np.partition(X, len(X) // 2, axis=0)[len(X) // 2]
    sides, tied = 1.0 * (median < X) - (median > X), median == X
    return sides - tied * (sides.sum(axis=0) / tied.sum(axis=0))
