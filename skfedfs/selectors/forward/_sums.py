"""The sums over a client's rows that forward selection needs, and how they are centred.

``x``, ``xx`` and ``xxx`` are the sums of the terms' powers, ``y`` those of the labels, and ``xy``
and ``yy`` those of the products. Of the terms' Gram matrix there are ``pairs``, all that is above
the diagonal, ``inner``, the entries within blocks, or ``gram``, some whole columns.
"""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import squareform

from skfedfs._utils import Array, Matrix
from skfedfs.federation import Arrays
from skfedfs.selectors.forward._blocks import Blocks
from skfedfs.selectors.forward._terms import label_rates
from skfedfs.summaries import Sites, inner_products, mean_of


def first_sums(
    Z: Matrix, Y: Matrix, weights: Array | None, blocks: Blocks | None, whole: bool
) -> Arrays:
    """Return the sums that start a search, with the `whole` Gram matrix or that within `blocks`."""
    w = np.ones(Z.shape[0]) if weights is None else weights
    sums = {"y": w @ Y}
    if sparse.issparse(Z):
        power = np.repeat(w, np.diff(Z.indptr))
        for name in ("x", "xx", "xxx"):
            power *= Z.data
            sums[name] = np.bincount(Z.indices, power, Z.shape[1]).astype(np.float64)
    else:
        power = Z * Z
        sums |= {"x": w @ Z, "xx": w @ power, "xxx": w @ np.multiply(power, Z, out=power)}
    Z, Y = _rooted(Z, weights), _rooted(Y, weights)
    sums |= {"xy": inner_products(Z, Y), "yy": inner_products(Y, Y)}
    if whole:
        sums["pairs"] = squareform(inner_products(Z, Z), checks=False)
    elif blocks is not None:
        sums["inner"] = _within_blocks(Z, blocks)
    return sums


def _rooted(Z: Matrix, weights: Array | None) -> Matrix:
    """Scale rows so that their products are weighted."""
    if weights is None:
        return Z
    if not sparse.issparse(Z):
        return Z * np.sqrt(weights)[:, None]
    roots = np.repeat(np.sqrt(weights), np.diff(Z.indptr))
    return sparse.csr_array((Z.data * roots, Z.indices, Z.indptr), shape=Z.shape)


def gram_columns(Z: Matrix, weights: Array | None, columns: Array) -> Array:
    """Return these columns of ZᵀZ, as rows."""
    Z = _rooted(Z, weights)
    batch = Z[:, columns]
    # A small batch that is full enough is multiplied faster as an array.
    if sparse.issparse(Z) and Z.shape[0] * len(columns) <= min(2**20, 25 * batch.nnz):
        batch = batch.toarray()
    return inner_products(batch, Z)


def _within_blocks(Z: Matrix, blocks: Blocks) -> Array:
    if not blocks.n_inner:
        return np.empty(0)
    if sparse.issparse(Z):
        # With a row for each row and block, only terms that share a block ever meet.
        entries = Z.tocoo()
        cells = entries.row.astype(np.int64) * len(blocks) + blocks.owners[entries.col]
        rows = np.unique(cells, return_inverse=True)[1]
        shape = (rows.max(initial=0) + 1, Z.shape[1])
        apart = sparse.csr_array((entries.data, (rows, entries.col)), shape=shape)
        return np.asarray((apart.T.tocsr() @ apart)[blocks.inner()]).ravel()
    pieces = []
    for _, terms in blocks.stacks:
        if len(terms) > 1:
            stack, (first, second) = Z.T[terms.T], np.triu_indices(len(terms), 1)
            pieces.append((stack @ stack.transpose(0, 2, 1))[:, first, second].T.ravel())
    return np.concatenate(pieces)


def centred(sums: Arrays, n_rows: float, n_labels: int, blocks: Blocks | None) -> Arrays:
    """Return `first_sums` as they would be for centred terms and labels, with ``tt`` for ``x``.

    ``tt`` holds the labels' sums of squares. A label is centred on the rows that record it, and is
    0 on the others. That is the same as filling its gaps with its rate.
    """
    x, y = sums["x"], sums["y"]
    mean, rates = mean_of(x, n_rows), label_rates(y, n_rows, n_labels)[0]

    def filled(array: Array) -> Array:
        return array if len(y) == n_labels else array[:, :n_labels] + array[:, n_labels:] * rates

    result = {
        "xx": sums["xx"] - mean * x,
        "xxx": sums["xxx"] - mean * (3 * sums["xx"] - 2 * mean * x),
        "y": y,
        "tt": y[:n_labels] * (1 - rates) * (rates < 1 - 1e-12),
        "xy": filled(sums["xy"] - np.outer(mean, y)),
        "yy": filled(filled(sums["yy"] - np.outer(y, mean_of(y, n_rows))).T),
    }
    if "pairs" in sums:
        result["pairs"] = sums["pairs"] - squareform(np.outer(mean, x), checks=False)
    if blocks is not None:
        first, second = blocks.inner()
        result["inner"] = sums["inner"] - mean[first] * x[second]
    return result


def sums_within(
    Z: Array, Y: Array, sites: Sites, blocks: Blocks | None, whole: bool, widened: dict[int, Array]
) -> Arrays:
    """Add up what `centred` gives at several sites, from terms that each has centred already.

    `widened` holds the factors of ``xxtt`` at the sites with repeated rows.
    """
    recorded, truth = ~np.isnan(Y), 1.0 * (Y == 1)
    rates = mean_of(sites.sums(truth), sites.sums(1.0 * recorded))
    T = (truth - sites.spread(rates)) * recorded
    sums, squares = first_sums(Z, T, None, blocks, whole), sites.sums(T * T)
    del sums["x"]
    xx, variances = sites.sums(Z * Z), mean_of(squares, sites.sizes[:, None] - 1)
    sums["xxtt"] = xx.T @ variances
    for place, factors in widened.items():
        sums["xxtt"] += np.outer(xx[place], variances[place]) * (factors - 1)
    return sums | {"tt": squares.sum(axis=0)}
