"""A limit on the size of values in a private run, where an overflow would tell of its row."""

from scipy import sparse

from skfedfs._utils import Matrix

#: Products of several numbers up to this size are finite.
REACH = 1e50


def within_reach(X: Matrix) -> Matrix:
    """Return a copy of X in which no value is larger than `REACH`."""
    if not sparse.issparse(X):
        return X.clip(-REACH, REACH)
    X = X.copy()
    X.data = within_reach(X.data)
    return X
