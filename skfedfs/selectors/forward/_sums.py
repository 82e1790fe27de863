"""The sums over a client's rows that forward selection needs, and how they are centred.

``x`` and ``xx`` are the sums of the terms and of their squares, ``y`` those of the labels, and
``xy`` and ``yy`` those of the products. Of the terms' Gram matrix there are ``pairs``, all that is
above the diagonal, ``inner``, the entries within blocks, or ``gram``, some whole columns.
"""

from collections.abc import Collection

import numpy as np
from scipy import sparse
from scipy.spatial.distance import squareform

from skfedfs._utils import Array, Matrix
from skfedfs.federation import Arrays
from skfedfs.selectors.forward._gains import Blocks
from skfedfs.selectors.forward._terms import label_rates
from skfedfs.summaries._sums import inner_products


def first_sums(Z: Matrix, Y: Matrix, wanted: Collection[str], blocks: Blocks | None) -> Arrays:
    """Return the sums that start a search, with those of the optional ones that are `wanted`."""
    ones = np.ones(Z.shape[0])
    if sparse.issparse(Z):
        squares = np.bincount(Z.indices, Z.data**2, minlength=Z.shape[1]).astype(np.float64)
    else:
        squares = np.einsum("ij,ij->j", Z, Z)
    sums = {"x": ones @ Z, "xx": squares, "y": ones @ Y, "xy": inner_products(Z, Y)}
    if "yy" in wanted:
        sums["yy"] = inner_products(Y, Y)
    if "pairs" in wanted:
        sums["pairs"] = squareform(inner_products(Z, Z), checks=False)
    if blocks is not None:
        sums["inner"] = _within_blocks(Z, blocks)
    return sums


def gram_columns(Z: Matrix, columns: Array) -> Array:
    """Return these columns of ZᵀZ, as rows."""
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


def centred(sums: Arrays, n_rows: int, n_labels: int, blocks: Blocks | None) -> Arrays:
    """Return `first_sums` as they would be for centred terms and labels, with ``tt`` for ``x``.

    ``tt`` holds the labels' sums of squares. A label is centred on the rows that record it, and is
    0 on the others. That is the same as filling its gaps with its rate.
    """
    x, y = sums["x"], sums["y"]
    mean, rates = x / n_rows, label_rates(y, n_rows, n_labels)[0]

    def filled(array: Array) -> Array:
        return array if len(y) == n_labels else array[:, :n_labels] + array[:, n_labels:] * rates

    result = {
        "xx": sums["xx"] - mean * x,
        "y": y,
        "tt": y[:n_labels] * (1 - rates),
        "xy": filled(sums["xy"] - np.outer(mean, y)),
    }
    if "yy" in sums:
        result["yy"] = filled(filled(sums["yy"] - np.outer(y, y / n_rows)).T)
    if "pairs" in sums:
        result["pairs"] = sums["pairs"] - squareform(np.outer(mean, x), checks=False)
    if blocks is not None:
        first, second = blocks.inner()
        result["inner"] = sums["inner"] - mean[first] * x[second]
    return result
