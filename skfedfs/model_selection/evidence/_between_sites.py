"""How much each measure varies between sites: a random-effects summary from two sums over them.

The variance between sites is DerSimonian and Kacker's (2007) moment estimate. Its weights are the
sites' sizes, since weights from estimated variances favour sites that have few events by chance.
"""

import numpy as np
from scipy.special import chdtrc, stdtrit

from skfedfs._rows import FEWEST_ROWS
from skfedfs._utils import Array
from skfedfs.model_selection.evidence._measures import (
    UPPER,
    ScoredRows,
    estimates,
    intervals,
    local_sums,
)

#: A summary needs this many sites, and sums over fewer would give a site's figures away.
FEWEST_SITES = 3
#: With fewer events, or rows without one, a site's slope is too high and too erratic to average.
_FEWEST_FOR_SLOPE = 10
SUMMARY = ("sites", "mean", "low", "high", "deviation", "p_value", "new_low", "new_high")


@np.errstate(all="ignore")
def site_terms(rows: ScoredRows) -> Array:
    """Return a site's size, value and variance for each measure and label; 0 if it has none.

    Observed over expected and the Brier score count at a site without events too, for leaving it
    out would raise them.
    """
    counts, ratios, fit = local_sums(rows.first())
    values, variances = (each[:4, 0, 0] for each in estimates(counts, ratios, fit))
    n_rows = counts[:2].sum(axis=0)
    values[2, counts[:2].min(axis=0) < _FEWEST_FOR_SLOPE] = np.nan
    mixed, expected = counts[0] * counts[1] / n_rows, (n_rows * ratios[1, 1] / ratios[1, 2])[0, 0]
    terms = np.array([[mixed, expected, mixed, n_rows], values, variances])
    return np.where(np.isfinite(terms).all(axis=0) & (n_rows >= FEWEST_ROWS), terms, 0)


def moment_sums(terms: Array) -> Array:
    """Return a site's part of the first sum."""
    size, value, variance = terms
    return size * np.array([size > 0, size, value, value**2, variance, size * variance])


def _scatter(moments: Array) -> tuple[Array, Array]:
    """Return the sites' weighted sum of squares, and what chance alone would make of it."""
    sizes, _, first, second, within, within_by_size = moments
    return second - first**2 / sizes, within - within_by_size / sizes


@np.errstate(all="ignore")
def variances_of(moments: Array) -> Array:
    """Return the variance between sites, and that within a site of size 1."""
    (sizes, squares, *_, within_by_size), excess = moments, np.subtract(*_scatter(moments))
    found = np.array([excess / (sizes - squares / sizes), within_by_size / sizes])
    return np.where(np.isfinite(found), found, 0).clip(0)


def weighted_sums(terms: Array, variances: Array) -> Array:
    """Return a site's part of the second sum."""
    (size, value, _), (between, within) = terms, variances
    whole = size * between + within
    weight = size / np.where(whole > 1e-12, whole, np.inf)
    return weight * np.array([np.ones_like(value), value, value**2])


@np.errstate(all="ignore")
def summary_of(n_sites: Array, moments: Array, weighted: Array) -> Array:
    """Return the rows of `SUMMARY`, each by measure and label.

    The mean's variance is Hartung and Knapp's, but never below the plain one. For a new site, the
    variance between sites counts as at least what chance could hide: its standard error at 0.
    """
    (weight, first, second), variances = weighted, variances_of(moments)
    mean = first / np.where(weight > 0, weight, np.nan)
    variance = np.maximum((second - first * mean) / (n_sites - 1), 1) / weight
    unseen = (n_sites / weight - variances[0]) * np.sqrt(2 / (n_sites - 1))
    mean_ends, new_ends = (
        intervals(mean, stdtrit(n_sites - 1, UPPER) * np.sqrt(each)).reshape(4, 3, -1)
        for each in (variance, variance + np.maximum(variances[0], unseen))
    )
    cochran = (n_sites - 1) * np.divide(*_scatter(moments)).clip(0)
    spread = np.array([np.sqrt(variances[0]), chdtrc(n_sites - 1, cochran)]) + 0 * mean
    return np.array([n_sites, *mean_ends.swapaxes(0, 1), *spread, *new_ends.swapaxes(0, 1)[1:]])
