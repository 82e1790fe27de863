"""Finding columns that matter together: a search for curves, a scan of pairs, and a last search.

The scan sets the product of each two standardised columns against what the first search left of
the labels. The products that beat chance become further terms of the last search.
"""

from collections.abc import Iterator
from math import comb
from typing import Any

import numpy as np

from skfedfs._utils import Array, Matrix, dense
from skfedfs.federation import Arrays, ServerHalf, Total
from skfedfs.selectors.forward._greedy import Constraints
from skfedfs.selectors.forward._pair_gain import beyond_chance
from skfedfs.selectors.forward._problem import TYPICAL_PICKS, ForwardDesign
from skfedfs.selectors.forward._regression import Regression
from skfedfs.selectors.forward._residuals import LEVEL
from skfedfs.selectors.forward._terms import PRODUCTS, Terms, checked
from skfedfs.summaries import added, mean_of

#: About the most numbers in a scan's upload. Beyond it, only the best columns lead a pair.
_SCAN = 2**22
_FEWEST_LEADERS = 16
#: The fewest and the most combinations of the labels that a scan uses, if there are so many.
_MIXES = 4, 16

SCAN_ARRAYS = {"order", "fitted", "weights", "base", "mix"}


def most_mixes(n_features: int, n_labels: int) -> int:
    """Return how many combinations of the labels a scan may use."""
    return min(n_labels, int(np.clip(_SCAN // n_features**2, *_MIXES)))


def n_leaders(n_features: int, n_mixes: int) -> int:
    """Return how many columns a scan pairs with all the others."""
    if n_mixes * n_features**2 <= _SCAN:
        return n_features
    return min(n_features, max(_FEWEST_LEADERS, _SCAN // (2 * n_mixes * n_features)))


def scan_shape(n_features: int, n_mixes: int) -> tuple[int, int, int]:
    """Return the shape of a scan's upload: sums and sums of squares, by combination and pair."""
    followers = n_features - n_leaders(n_features, n_mixes)
    return 2, n_mixes, comb(n_features, 2) - comb(followers, 2)


def check_scan(request: Arrays, terms: Terms, n_labels: int) -> tuple[int, int, int]:
    """Return the shape of the upload that answers a request for a scan, or raise ValueError."""
    width = terms.n_features
    checked(request, "centre", (width,))
    if len(np.unique(checked(request, "order", (width,), width))) < width:
        raise ValueError("The request's 'order' must name each column once.")
    fitted = checked(request, "fitted", (range(len(terms) + 1),), len(terms))
    checked(request, "weights", (len(fitted), n_labels))
    checked(request, "base", (n_labels,))
    mix = checked(request, "mix", (n_labels, range(1, most_mixes(width, n_labels) + 1)))
    return scan_shape(width, mix.shape[1])


def _scanned(n_features: int, n_mixes: int) -> Array:
    """Mark the pairs of a scan, in a table of leaders by columns."""
    return np.arange(n_leaders(n_features, n_mixes))[:, None] < np.arange(n_features)


def scan(X: Matrix, Y: Matrix, weights: Array | None, terms: Terms, request: Arrays) -> Array:
    """Return a client's Σ r·zᵢ·zⱼ and Σ (r·zᵢ·zⱼ)², for each combination r of its residuals."""
    width, mix = terms.n_features, request["mix"]
    scanned = _scanned(width, mix.shape[1])

    def residuals(base: Array) -> Iterator[tuple[Matrix, Array, Array]]:
        for Z, labels, w in terms.read(X, Y, weights, shifts=False, width=2 * (width + len(base))):
            left = dense(labels) - Z[:, request["fitted"]] @ request["weights"] - base
            yield Z, left, np.ones(len(left)) if w is None else w

    base = request["base"]
    if terms.per_site:
        own = added(
            {"sum": w @ np.nan_to_num(left), "count": w @ ~np.isnan(left)}
            for _, left, w in residuals(np.zeros_like(base))
        )
        base = mean_of(own["sum"], own["count"])
    total = np.zeros(scan_shape(width, mix.shape[1]))
    for Z, left, w in residuals(base):
        z, left = terms.standardised(Z, request["order"]), np.nan_to_num(left) @ mix
        for sums in total:
            for row, weight in zip(sums, w * left.T, strict=True):
                row += ((z[:, : len(scanned)] * weight[:, None]).T @ z)[scanned]
            z, left = z**2, left**2
    return total


class PairSearch(ServerHalf):
    """The server half for pairs. Its result is that of `regression`, once it is over."""

    def __init__(self, design: ForwardDesign, terms: Terms) -> None:
        self.design = design
        self.has_result = False
        self._terms = terms
        self._scan: Arrays | None = None
        #: How many columns were paired with all the others.
        self.n_leaders = terms.n_features
        self.regression = Regression(
            design, terms, Constraints(None, most=TYPICAL_PICKS, fdr=LEVEL)
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("regression"), name)

    def request(self) -> Arrays | None:
        return self.regression.request() if self._scan is None else self._scan

    def receive(self, total: Total) -> None:
        if self._scan is not None:
            terms = self._terms | {"factors": self._shortlist(self._scan, total.arrays["scan"])}
            self.regression, self._scan = Regression(self.design, terms, self.design.limits), None
            return
        self.regression.receive(total)
        if "factors" in self.regression.terms.arrays:
            self.objective, self.has_result = self.regression.objective, self.regression.has_result
        elif self.regression.has_result:
            self._scan = self._describe_scan(self.regression)

    def _describe_scan(self, first: Regression) -> Arrays:
        width, n_labels = self.design.setting.n_features, self.design.setting.n_labels
        sums = first.sums
        centre = sums.mean + first.terms.arrays.get("shift", 0.0)
        self._terms = self._terms if first.terms.per_site else self._terms.pooled()
        self._terms |= {"centre": centre[:width], "unit": sums.unit[:width] * np.sqrt(sums.weight)}
        fitted, weights = first.residuals.model()
        weights = weights * sums.unit[fitted, None] * mean_of(1 / sums.recorded, sums.label_unit)
        mixes = first.residuals.directions()[:, : most_mixes(width, n_labels)]
        return self._terms.arrays | {
            "order": np.argsort(-first.scores, kind="stable").astype(np.int64),
            "fitted": fitted,
            "weights": weights,
            "base": sums.rates - centre[fitted] @ weights,
            "mix": mixes * sums.label_unit[:, None] / sums.label_unit.max(),
        }

    def _shortlist(self, request: Arrays, sums: Array) -> Array:
        groups, first = self.design.groups, self.regression
        scanned = _scanned(len(groups), sums.shape[1])
        self.n_leaders = len(scanned)
        pairs = request["order"][np.argwhere(scanned)]
        owners = groups[pairs]
        sums[0][:, owners[:, 0] == owners[:, 1]] = 0
        useful = [pick.group for pick in first.picks]
        near = np.isin(owners, [*useful, *self.design.limits.included]).sum(axis=1) > 0
        return np.sort(pairs[beyond_chance(sums[0], sums[1], near, PRODUCTS)], axis=1)
