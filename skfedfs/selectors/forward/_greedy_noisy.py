"""Greedy selection from a noisy table of how much of each column falls on each label.

There is no Gram matrix to say that two columns repeat each other. Instead, evidence about a label
counts for less the more of it the earlier picks have brought.
"""

import heapq

import numpy as np

from skfedfs._utils import Array
from skfedfs.selectors.forward._greedy import column_scores

#: Evidence about one label is worth its sum to this power.
_RETURNS = 0.75
#: An excess must pass one deviation of the noise, and this many more for each factor e by which
#: its label is rarer than the commonest: a large entry under a rare label is more likely noise.
_RARITY = 0.4
#: Deviations of the noise added to a column's mass before dividing by it.
_MASS_FLOOR = 100


def label_evidence(tables: Array, noise: float) -> Array:
    """Measure how far each column exceeds, on each label, what independence would give.

    This is a χ² term, with the excess shrunk towards zero by what the noise could explain.

    Parameters
    ----------
    tables : ndarray of shape (2, n_features, n_labels)
        Noisy sums for the positive and for the negative parts of the columns.
    noise : float
        The standard deviation of the noise in each entry.

    Returns
    -------
    evidence : ndarray of shape (n_features, n_labels)
    """
    totals = tables.sum(axis=(1, 2))
    # Counts have no negative part, and its table would only add noise.
    tables = tables[(totals == totals.max()) | (totals > 3 * noise * np.sqrt(tables[0].size))]
    frequency = np.maximum(tables.sum(axis=(0, 1)), noise * np.sqrt(tables[..., 0].size))
    frequency /= frequency.sum()

    mass = np.maximum(tables @ frequency / (frequency @ frequency), 0)[..., None]
    excess = (tables - mass * frequency) / noise - 1 - _RARITY * np.log(frequency.max() / frequency)
    # A rounded max(0, excess), so that columns below the threshold still have an order.
    excess = noise * np.logaddexp(0, 8 * excess) / 8
    return (excess**2 / (mass + _MASS_FLOOR * noise + 1)).sum(axis=0) * np.sqrt(frequency)


def contrast_evidence(table: Array, noise: Array) -> Array:
    """Square what each entry of a signed table has beyond a deviation of its column's `noise`."""
    return (noise * np.logaddexp(0, 8 * (np.abs(table) / noise - 1)) / 8) ** 2


def cover_labels(
    evidence: Array, n_picks: int, groups: Array | None = None, include: tuple[int, ...] = ()
) -> tuple[Array, Array]:
    """Pick columns greedily for the worth of their evidence; return all scores and the gains.

    Gains are shares of the worth of all columns together. With `groups`, a pick is a group, whose
    evidence is the sum of its columns'. The groups in `include` come first.
    """
    groups = np.arange(len(evidence)) if groups is None else groups
    evidence, by_column = np.zeros((groups.max() + 1, evidence.shape[1])), evidence
    np.add.at(evidence, groups, by_column)
    held = np.zeros(evidence.shape[1])
    whole = max((evidence.sum(axis=0) ** _RETURNS).sum(), np.finfo(np.float64).tiny)

    def gain(rows: Array) -> Array:
        return ((held + rows) ** _RETURNS - held**_RETURNS).sum(axis=-1).clip(min=0) / whole

    # Gains only fall, so a column whose fresh gain beats the others' old ones is the best.
    queue = [(-value, j) for j, value in enumerate(gain(evidence).tolist()) if j not in include]
    heapq.heapify(queue)
    picks, gains = list(include), []
    for j in include:
        gains.append(float(gain(evidence[j])))
        held += evidence[j]
    while len(picks) < n_picks:
        j = heapq.heappop(queue)[1]
        entry = (-float(gain(evidence[j])), j)
        if queue and queue[0] < entry:
            heapq.heappush(queue, entry)
        else:
            picks.append(j)
            gains.append(-entry[0])
            held += evidence[j]

    left = gain(evidence)
    rest = np.argsort(-left, kind="stable")
    rest = rest[~np.isin(rest, picks)]
    merits = np.r_[gains, left[rest]]
    merits[: len(include)] = merits.max()
    return column_scores(np.r_[picks, rest], merits, groups), np.array(gains)
