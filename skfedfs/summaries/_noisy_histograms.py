"""Reading where a column's values lie from histograms that are mostly noise."""

import numpy as np

from skfedfs._utils import Array

#: The lengths of the runs of bins that are tested against the noise, and how many are sought.
_RUN_LENGTHS, _MOST_RUNS = (1, 2, 3, 4, 6, 8, 12), 12
#: The deviations of the noise by which a run must stand out among some hundred empty bins.
CLEAR = 4.7


def clear_runs(counts: Array, noise: float, first: Array | float) -> Array:
    """Mark the runs of bins that stand above the noise.

    `counts` has the shape (columns, signs, bins). A run may take both of two signs, so that
    values around zero are not halved. Each column's best run needs `first` deviations only.
    """
    left, kept = counts.copy(), np.zeros(counts.shape, dtype=bool)
    places, open_ = np.arange(counts.shape[2]), np.arange(len(counts))
    needed = first
    for _ in range(_MOST_RUNS):
        own = left[open_]
        ways = np.concatenate([own, own.sum(axis=1, keepdims=True) / np.sqrt(2)], axis=1)
        sums = np.pad(ways.cumsum(axis=2), [(0, 0), (0, 0), (1, 0)])
        best = np.zeros((4, len(open_)))
        for length in (each for each in _RUN_LENGTHS if each <= len(places)):
            runs = sums[..., length:] - sums[..., :-length]
            flat = runs.reshape(len(runs), -1) / (noise * np.sqrt(length))
            way, start = np.divmod(flat.argmax(axis=1), runs.shape[2])
            found = np.array([flat.max(axis=1), way, start, start + length])
            best = np.where(found[0] > best[0], found, best)
        clear = best[0] > needed
        open_, needed = open_[clear], CLEAR
        if not len(open_):
            break
        _, way, start, end = best[:, clear, None, None]
        signs = (way == 2) | (way == np.arange(counts.shape[1])[:, None])
        kept[open_] |= signs & (start <= places) & (places < end)
        left[kept] = 0
    return kept


def with_total(counts: Array, totals: Array) -> Array:
    """Return the nearest counts that are not negative and add up to each row's total."""
    excess = -np.sort(-counts, axis=1).cumsum(axis=1) - totals[:, None]
    level = (excess / np.arange(1, counts.shape[1] + 1)).max(axis=1, keepdims=True)
    return np.maximum(counts - level, 0)


def weighted_quantiles(values: Array, weights: Array, levels: tuple[float, ...]) -> Array:
    """Return, for each level and row, the least value with that share of the weight up to it."""
    order = np.argsort(values, axis=1)
    below = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
    places = np.array([(below < level * below[:, -1:]).sum(axis=1) for level in levels])
    return np.take_along_axis(values, order, axis=1)[np.arange(len(values)), places]


def weighted_moments(values: Array, weights: Array) -> tuple[Array, Array]:
    """Return each row's mean and standard deviation; 0 where it has no weight."""
    totals = weights.sum(axis=1, keepdims=True)
    shares = weights / np.where(totals > 0, totals, 1)
    mean = (shares * values).sum(axis=1)
    return mean, np.sqrt((shares * (values - mean[:, None]) ** 2).sum(axis=1))
