"""Laplacians of the graphs over rows."""

import numpy as np
from scipy import sparse

from skfedfs._utils import Array, Matrix
from skfedfs.selectors.manifold._centered import Centered

#: A graph with at most this many nodes is held dense.
_TINY = 64
#: Squared distances that agree to this share count as tied, whatever the rounding.
_TIE = 1e-10


def nearest_rows(Z: Centered, n_neighbors: int) -> tuple[Array, Array]:
    """Return each row's nearest other rows, by row number, and the squared distances to them.

    Ties go to the lower row number. The rounding of a distance depends on the units of the data,
    so ties are recognised within a tolerance.
    """
    Z, n_rows = Z.packed, Z.shape[0]
    k = min(n_neighbors, n_rows - 1)
    values = Z.values
    norms = (values * values).sum(axis=1) if Z.is_sparse else np.einsum("ij,ij->i", values, values)
    neighbors, distances = np.empty((n_rows, k), dtype=np.intp), np.empty((n_rows, k))
    for rows, block in Z.row_products():
        block *= -2
        block += norms  # the squared distance, less the row's own squared norm
        np.fill_diagonal(block[:, rows], np.inf)
        own = norms[rows, None]
        last = np.partition(block, k - 1, axis=1)[:, k - 1, None]
        slack = _TIE * (2 * own + last)
        chosen = block <= last + slack
        crowded = np.flatnonzero(np.count_nonzero(chosen, axis=1) > k)
        if len(crowded):
            sure = block[crowded] < (last - slack)[crowded]
            tied = chosen[crowded] & ~sure
            room = k - np.count_nonzero(sure, axis=1, keepdims=True)
            chosen[crowded] = sure | (tied & (tied.cumsum(axis=1, dtype=np.int32) <= room))
        found = np.flatnonzero(chosen).reshape(len(block), k)
        squares = block.ravel()[found] + own
        neighbors[rows], distances[rows] = found % n_rows, np.where(squares > slack, squares, 0)
    return neighbors, distances


def binary_laplacian(Z: Centered, n_neighbors: int) -> Array:
    """Link each row to its nearest with weight 1, and average that with its transpose."""
    neighbors, _ = nearest_rows(Z, n_neighbors)
    own, laplacian = np.arange(Z.shape[0])[:, None], np.zeros((Z.shape[0], Z.shape[0]))
    laplacian[own, neighbors] = -0.5
    laplacian[neighbors, own] -= 0.5
    np.fill_diagonal(laplacian, -laplacian.sum(axis=1))
    return laplacian


def heat_laplacian(Z: Centered, n_neighbors: int) -> Matrix:
    """Link two rows if either is among the other's nearest, with weight exp(−distance²/σ²).

    σ² is the mean squared distance over the links. The result is sparse unless it is tiny.
    """
    n_rows = Z.shape[0]
    neighbors, distances = nearest_rows(Z, n_neighbors)
    own = np.arange(n_rows)[:, None]
    pairs = np.minimum(own, neighbors) * n_rows + np.maximum(own, neighbors)
    pairs, first = np.unique(pairs, return_index=True)
    weights, ends = _heat(distances.ravel()[first]), np.divmod(pairs, n_rows)
    if n_rows <= _TINY:
        links = np.zeros((n_rows, n_rows))
        links[ends] = weights
    else:
        links = sparse.csr_array((weights, ends), shape=(n_rows, n_rows))
    return _laplacian(links + links.T)


def _heat(squared_distances: Array) -> Array:
    if not squared_distances.any():
        return np.ones_like(squared_distances)
    return np.exp(-squared_distances / squared_distances.mean())


def _laplacian(links: Matrix) -> Matrix:
    degrees = links.sum(axis=1)
    if sparse.issparse(links):
        return (sparse.diags_array(degrees) - links).tocsr()
    return np.diag(degrees) - links
