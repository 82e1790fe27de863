"""Sums of products, and sums over blocks of rows."""

from collections.abc import Iterable

from scipy import sparse

from skfedfs._utils import Array, Matrix
from skfedfs.federation import Arrays


def inner_products(left: Matrix, right: Matrix) -> Array:
    """Return ``left.T @ right`` as a NumPy array, making neither operand dense."""
    if sparse.issparse(left) and sparse.issparse(right):
        return (left.T.tocsr() @ right).toarray()
    return (right.T @ left).T if sparse.issparse(right) else left.T @ right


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
