"""How much less several rows of one patient say than as many independent rows."""

import numpy as np
from scipy import sparse

from skfedfs._rows import BLOCK_ENTRIES, n_stored, take
from skfedfs._utils import Array, Matrix, dense
from skfedfs.selectors.forward._terms import Terms
from skfedfs.summaries import Curves, Sites, mean_of


def design_effects(terms: Terms, X: Matrix, Y: Matrix, rates: Array, groups: Array) -> Array:
    """Return, by term and label, the factor by which groups widen the variance of their product.

    That is 1 + (m - 1) times the term's and the label's correlations within a group, where m is the
    size of the average row's group. It is 1 if either of the two varies freely within groups.
    """
    codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)[1:]
    n_rows, squared_sizes = len(codes), float(sizes @ sizes)
    if squared_sizes == n_rows:
        return np.ones(())
    per_row = Curves.MOST_TERMS * (n_stored(X) / n_rows + len(terms.factors) + Y.shape[1])
    ends = np.cumsum(sizes)
    cuts = ends[:-1][np.diff(ends * per_row // BLOCK_ENTRIES) > 0]  # no group is parted
    origin = terms.evaluate(take(X, slice(1)))  # from which no offset cancels
    sums = np.zeros((4, len(terms) + Y.shape[1]))
    for rows in np.split(codes.argsort(), cuts):
        Z, T = terms.evaluate(take(X, rows)), np.nan_to_num(dense(take(Y, rows)) - rates)
        places = codes[rows] - codes[rows[0]], np.arange(len(rows))
        members = sparse.csr_array((np.ones(len(rows)), places))
        sums += np.c_[_sums(Z if sparse.issparse(Z) else Z - origin, members), _sums(T, members)]
    x, xx, by_size, by_group = sums
    mean, others = x / n_rows, squared_sizes / n_rows - 1
    spread, between = xx - mean * x, by_group - mean * (2 * by_size - mean * squared_sizes)
    correlations = ((mean_of(between, spread) - 1) / others).clip(0, 1)
    return 1 + others * np.outer(*np.split(correlations, [len(terms)]))


def effects_by_site(
    terms: Terms, X: Array, Y: Array, sites: Sites, groups: Array
) -> dict[int, Array]:
    """Return the `design_effects` of each site that has a group of several rows, by its place."""
    found = {}
    for place, (start, size) in enumerate(zip(sites.starts, sites.sizes, strict=True)):
        rows = slice(start, start + size)
        if len(set(groups[rows].tolist())) < size:
            rates = mean_of((Y[rows] == 1).sum(axis=0), (~np.isnan(Y[rows])).sum(axis=0))
            found[place] = design_effects(terms, X[rows], Y[rows], rates, groups[rows])
    return found


def _sums(Z: Matrix, members: Matrix) -> Array:
    """Sum the values and their squares, and the groups' totals times their sizes and themselves."""
    totals, sizes = members @ Z, members.sum(axis=1)
    return np.array([Z.sum(axis=0), (Z * Z).sum(axis=0), sizes @ totals, (totals * totals).sum(0)])
