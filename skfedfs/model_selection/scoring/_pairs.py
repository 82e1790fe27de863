"""The exact ROC AUC of one client's rows, as counts of pairs."""

import numpy as np

from skfedfs._utils import Array


def ordered_pairs(scores: Array, Y: Array, weights: Array | None = None) -> Array:
    """Compare, for each label, every row that has it with every row that does not.

    Return the pairs in which the former scores higher, with a tie as half, and the rows of either
    kind. `scores` has a column for each label, or one for all.
    """
    order = np.argsort(scores, axis=0)
    scores, Y = np.take_along_axis(scores, order, 0), np.take_along_axis(Y, order, 0)
    each = 1.0 if weights is None else weights[order]
    on, off = each * (Y == 1), each * (Y == 0)
    right = (on * weight_below(scores, off)).sum(axis=0)
    return np.array([right, on.sum(axis=0), off.sum(axis=0)])


def weight_below(scores: Array, weights: Array) -> Array:
    """Return for each of the sorted rows the weight of those that score lower, a tie as half."""
    edges = np.ones((len(scores) + 1, *scores.shape[1:]), dtype=bool)
    edges[1:-1] = scores[1:] != scores[:-1]
    through = weights.cumsum(axis=0)
    below = np.maximum.accumulate((through - weights) * edges[:-1])
    not_above = np.minimum.accumulate(np.where(edges[1:], through, np.inf)[::-1])[::-1]
    return (below + not_above) / 2


def event_sums(scores: Array, Y: Array, weights: Array | None = None) -> Array:
    """Return each label's events, and those times its ROC AUC; both are 0 without a pair."""
    right, on, off = ordered_pairs(scores, Y, weights)
    return np.array([on * (off > 0), right / np.where(off > 0, off, 1)])


def mean_areas(events: Array, ordered: Array) -> Array:
    """Turn the totals of `event_sums` into the clients' mean ROC AUC, weighted by their events."""
    return ordered / np.where(events > 1e-9, events, np.nan)
