"""The first totals of forward selection, centred and scaled for a search."""

from typing import Any

import numpy as np
from scipy.spatial.distance import squareform

from skfedfs._advice import option
from skfedfs._utils import Array
from skfedfs.federation import Total
from skfedfs.selectors.forward._gains import BlockGain, ColumnGain
from skfedfs.selectors.forward._problem import ForwardDesign
from skfedfs.selectors.forward._residuals import Chance, Residuals
from skfedfs.selectors.forward._significance import Noise, Significance
from skfedfs.selectors.forward._sums import centred
from skfedfs.selectors.forward._terms import Terms, label_rates
from skfedfs.summaries import BEND, mean_of, whole

#: A term is shifted if its variance is below this share of its mean square. Such a term has
#: almost no zeros, so shifting it keeps a sparse matrix sparse.
_CANCELS = 1e-3
#: Labels hardly vary within clients if less than this share of their variance lies there.
_HARDLY = 0.05
#: A column gives the labels away if they explain this share of it. A curve can bend towards them.
#: Of a flag for "any label" they explain much less, but at one of its values no row has a label.
_BAR, _BAR_OF_CURVES, _BAR_OF_FLAGS = 0.5, 0.7, 0.25
#: As seen through sums within sites, "no row" is up to this share of the usual rate.
_NO_ROW = 0.25


class Totals:
    """Reads the answer to the first request. `prepare` must follow, unless it is asked again.

    Attributes
    ----------
    weight : float
        The number of rows, or their weight.
    mean, unit : ndarray of shape (n_terms,)
        Each term's mean about its shift, and the factor that gives it the length 1.
    rates, recorded, label_unit : ndarray of shape (n_labels,)
        Each label's rate, the share of the rows that record it, and its factor.
    gram : ndarray or None
        The scaled Gram matrix, if it came whole.
    """

    def __init__(self, design: ForwardDesign, terms: Terms, total: Total) -> None:
        self._design, self._terms, self._raw = design, terms, total.arrays
        unweighted: Any = [total.n_rows, total.n_rows, total.n_clients]
        self.weight, n_rows, n_clients = self._raw.get("weight", unweighted)
        self._freedom = n_rows - (n_clients if terms.per_site else 1)
        self.mean = self._raw.get("x", np.zeros(len(terms))) / self.weight
        self.wild = np.flatnonzero(self._raw.get("wild", np.zeros(0)) > 0.5)
        counts = self._raw["y"] = whole(self._raw["y"])
        self.rates, recorded = label_rates(counts, self.weight, design.setting.n_labels)
        if not ((counts >= 0).all() and (recorded >= 0).all() and (self.rates < 1 + 1e-9).all()):
            raise ValueError(
                "The total counts a label on fewer than none, or more than all, of the "
                f"{total.n_rows:,} rows. A client has sent wrong sums."
            )
        self.recorded = np.where(recorded > 0, recorded / self.weight, 1.0)
        self._spread = recorded * self.rates * (1 - self.rates) * (self.rates < 1 - 1e-12)
        if not self._spread.any():
            raise ValueError(
                "No label varies: every row has the same labels, or there is only one class."
            )

    def better_terms(self) -> Terms | None:
        """Return the terms with which to ask again, if these sums will not do."""
        terms, raw = self._terms, self._raw
        if terms.per_site:
            within = raw["tt"].sum() / self._spread.sum()
            if self._design.site_effects == "auto" and within < _HARDLY:
                return terms.pooled()
            if within < 1e-12:
                raise ValueError(
                    f"No label varies within any client, so {option('site_effects', 'remove')} "
                    "leaves nothing to explain."
                )
        elif "shift" not in terms.arrays:
            cancels = raw["xx"] - self.mean * raw["x"] < _CANCELS * raw["xx"]
            if cancels.any():
                return terms | {"shift": np.where(cancels, self.mean, 0.0)}
        return None

    def prepare(self) -> None:
        """Centre and scale the sums."""
        design, terms, raw = self._design, self._terms, self._raw
        self.blocks = blocks = terms.blocks(design.groups)
        sums, inner = raw, blocks if "inner" in raw else None
        if not terms.per_site:
            sums = centred(raw, self.weight, design.setting.n_labels, inner)

        # What is left of a constant term is the rounding of its sums, or of its shift.
        grain = 4 * np.spacing(terms.arrays.get("shift", 0.0))
        self._varying = sums["xx"] > np.maximum(1e-10 * raw["xx"], self.weight * grain**2)
        xx, tt = sums["xx"] * self._varying, sums["tt"] * (sums["tt"] > 1e-12 * self._spread)
        self.unit = unit = mean_of(np.ones(len(xx)), np.sqrt(xx.clip(min=0)))
        self.label_unit = self._label_units(tt)
        self._cross, self._ridge = sums["xy"] * unit[:, None] * self.label_unit, self._ridges(xx)

        self.gram, (first, second) = None, blocks.inner()
        if design.whole:
            self.gram = gram = squareform(sums["pairs"], checks=False)
            np.fill_diagonal(gram, xx)
            gram *= unit
            gram *= unit[:, None]
            self._inner = gram[first, second]
        else:
            self._inner = sums.get("inner", np.zeros(0)) * unit[first] * unit[second]

        inflation = np.broadcast_to(1.0, self._cross.shape)
        if terms.per_site:
            inflation = mean_of(sums["xxtt"] * (self._freedom * unit**2)[:, None], tt).clip(min=1)
        self._noise = Noise(
            sums["yy"] * np.outer(self.label_unit, self.label_unit),
            self._freedom,
            sums["xxx"] * unit * unit * unit * np.sqrt(self.weight),
            mean_of(1 - 2 * self.rates, np.sqrt(tt / self.weight)),
            inflation,
        )
        self.tests = Significance(blocks, self._inner, self._varying, self._noise)
        self._raw = {}

    def gain(self) -> ColumnGain:
        """Return the criterion with which a search starts."""
        chance, focus = Chance(self._noise.covariance, self._freedom), self._design.focus
        residuals = Residuals(self._cross, self._varying, self._ridge, chance)
        if not self._design.blocked:
            return ColumnGain(residuals, self.tests, focus)
        noise, bends = None if self._terms.curves is None else self._noise, self._terms.bends
        return BlockGain(residuals, self.tests, focus, self.blocks, self._inner, bends, noise)

    def giveaway_bars(self) -> Array:
        """Return how much of each term the labels must explain, for it to give them away."""
        terms, skews = self._terms, self._noise.term_skews
        bars = np.full(len(terms), _BAR)
        if terms.curves is None:  # the sums do not tell which columns have two values
            return bars
        # A flag's skew gives its two standardised values, and its line the labels' rates there.
        values = (skews + np.outer([-1, 1], np.sqrt(skews**2 + 4))) / 2
        per_label = self.label_unit * self.recorded * np.sqrt(self.weight)
        slopes = self._cross @ mean_of(np.ones(len(per_label)), per_label)
        bars[(1 + values * slopes / self.rates.sum()).min(axis=0) < _NO_ROW] = _BAR_OF_FLAGS
        bent = np.isin(terms.columns, terms.columns[terms.curves.kinds == BEND])
        bars[np.flatnonzero(bent)] = _BAR_OF_CURVES
        return bars

    def _label_units(self, spread: Array) -> Array:
        if self._terms.curves is not None:  # standardised, so that a rare outcome counts
            return mean_of(np.ones(len(spread)), np.sqrt(spread * np.count_nonzero(spread)))
        # A label's covariances shrink with its share of the rows. Divided by that share, their
        # squares are the gains on the rows that record it, and noise gains what it does elsewhere.
        return (spread > 0) / np.sqrt((spread / self.recorded).sum() * self.recorded)

    def _ridges(self, spread: Array) -> Array:
        ridge, columns = np.full(len(spread), float(self._design.ridge)), self._terms.columns
        if not self._design.scale and (own := spread[: self._terms.n_features]).any():
            factor = own.mean() / np.maximum(np.where(own > 0, own, 1.0), 1e-100 * own.mean())
            ridge[: len(columns)] *= factor[columns]
        return ridge
