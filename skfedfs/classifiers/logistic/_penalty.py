"""Penalties that tune themselves, by MacKay's updates of the evidence."""

import numpy as np

from skfedfs._utils import Array

#: For each kind of term, the sum of squared weights that is assumed before any row is seen.
_PRIOR_SQUARES = np.array([0.25, 0.01, 0.01])
_FIRST_STRENGTHS = np.array([4.0, 30.0, 100.0])
#: How many labels' worth of evidence holds a term's factor at 1.
_PRIOR_LABELS = 2.0
#: The variance of the sites' intercepts that is assumed, with the weight of one site.
SITE_VARIANCE = 0.25


class TunedPenalty:
    """A penalty λ · c on each standardised weight.

    Each problem has a strength λ for each kind of term. Each term has a factor c, through which
    the labels share what they learn about a column.
    """

    def __init__(self, kinds: Array, n_problems: int) -> None:
        self._kinds, self._members = kinds, 1.0 * (kinds[:, None] == np.arange(len(_PRIOR_SQUARES)))
        self._strengths = np.tile(_FIRST_STRENGTHS, (n_problems, 1))
        self._factors = np.ones(len(kinds))

    @property
    def values(self) -> Array:
        """The penalty, as (problems, terms)."""
        return self._strengths[:, self._kinds] * self._factors

    def update(self, squares: Array, determined: Array) -> None:
        """Take each weight's square, and the share of it that the rows determine."""
        self._strengths = (determined @ self._members + 1) / (
            (squares * self._factors) @ self._members + _PRIOR_SQUARES
        )
        spent = (self._strengths[:, self._kinds] * squares).sum(axis=0)
        self._factors = (determined.sum(axis=0) + _PRIOR_LABELS) / (spent + _PRIOR_LABELS)


def tuned_precisions(precisions: Array, sums: Array, n_sites: int) -> Array:
    """Return better precisions τ of the sites' intercepts u.

    `sums` holds Σu², Σρ and Σρ² over the sites, where ρ is the share of u that a site's rows
    determine. MacKay's update has the same fixed point, but with many small sites it takes dozens
    of rounds to get there. This step, Fisher's scoring, takes two or three.
    """
    squares, shares, information = sums
    variances = 1 / precisions
    determined = shares * (1 - 1 / n_sites)  # the common intercept takes one site's worth
    excess = squares + SITE_VARIANCE - (determined + 1) * variances
    better = variances + excess / (information * (1 - 1 / n_sites) + 1)
    return 1 / np.maximum(better, variances / 5)
