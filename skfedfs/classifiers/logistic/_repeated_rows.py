"""Standard errors that allow for several rows of one patient, as the sandwich estimator does.

The variance of the gradient is the Hessian plus the products of the gradients of every two rows of
a patient. Only those products come from the residuals, so that rare columns keep sound errors.
"""

from collections.abc import Iterator

import numpy as np

from skfedfs._rows import BLOCK_ENTRIES
from skfedfs._utils import Array

#: With fewer patients of several rows a site sends no products, which would describe those few.
_FEWEST = 5
#: No variance shrinks below this share of what independent rows would give.
_LEAST = 0.25


def repeated_rows(groups: Array | None, width: int) -> Iterator[tuple[Array, Array]]:
    """Yield blocks of the rows that share a group, and where each group starts in the block."""
    if groups is None:
        return
    codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)[1:]
    if (sizes > 1).sum() < _FEWEST:
        return
    order = codes.argsort(kind="stable")
    ends = sizes[sizes > 1].cumsum()
    cuts = ends[:-1][np.diff(ends * width // BLOCK_ENTRIES) > 0]
    for rows in np.split(order[sizes[codes[order]] > 1], cuts):
        yield rows, np.flatnonzero(np.diff(codes[rows], prepend=-1))


def pair_products(terms: Array, errors: Array, starts: Array, absorbed: Array | None) -> Array:
    """Sum, for each problem, the products of the gradients of two different rows of a group.

    `errors` has the shape (problems, outputs, rows). `absorbed`, of the shape (problems, outputs,
    weights), is how far the site's intercepts move back as each weight moves.
    """
    products = []
    for problem, error in enumerate(errors):
        each = (error.T[:, :, None] * terms[:, None]).reshape(len(terms), -1)
        if absorbed is not None:
            each -= error.T @ absorbed[problem]
        totals = np.add.reduceat(each, starts)
        products.append(totals.T @ totals - each.T @ each)
    return np.array(products)


def sandwich(covariances: Array, products: Array) -> Array:
    """Widen the inverses of the Hessians by the summed `pair_products`."""
    values, vectors = np.linalg.eigh(covariances)
    root = vectors * np.sqrt(values.clip(0))[:, None]
    excess, axes = np.linalg.eigh(root.transpose(0, 2, 1) @ products @ root)
    root = root @ axes * np.sqrt((1 + excess).clip(_LEAST))[:, None]
    return root @ root.transpose(0, 2, 1)
