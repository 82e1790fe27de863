"""Forward selection's server half: one regression on a fixed list of terms."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import squareform

from skfedfs._advice import option
from skfedfs._utils import Array
from skfedfs.federation import Arrays, ServerHalf, Setting, Total
from skfedfs.selectors.forward._gains import BlockGain, ColumnGain
from skfedfs.selectors.forward._greedy import Constraints, Criterion, Pick, Search, column_scores
from skfedfs.selectors.forward._pair_gain import PairGain
from skfedfs.selectors.forward._residuals import Chance, Residuals
from skfedfs.selectors.forward._site_bound import site_bound
from skfedfs.selectors.forward._sums import centred
from skfedfs.selectors.forward._terms import HINGES, Terms, label_rates

#: A term is shifted if its variance is below this share of its mean square. Such a term has
#: almost no zeros, so shifting it keeps a sparse matrix sparse.
_CANCELS = 1e-3
#: Up to this many terms, the whole Gram matrix in the clear costs less than further rounds.
_NARROW = 400
#: The number of picks to plan for when the search stops by itself.
TYPICAL_PICKS = 50
#: The server keeps at most this many batches of Gram columns that it has not used.
HELD_BATCHES = 3


@dataclass(frozen=True, eq=False)
class Problem:
    """The public choices of a fit, from which both sides derive every message."""

    setting: Setting
    limits: Constraints
    #: Each column's group, numbered from 0.
    groups: Array
    ridge: float
    scale: bool
    focus: float
    gram: str
    site_effects: str
    terms: str

    @property
    def per_site(self) -> bool:
        """Whether each client centres its sums by itself."""
        return self.site_effects == "remove"

    @property
    def blocked(self) -> bool:
        """Whether a pick can bring more than one term."""
        return self.terms != "linear" or self.groups.max() + 1 < len(self.groups)

    @property
    def judged(self) -> bool:
        """Whether gains are compared with chance, which takes the labels' covariance."""
        return self.blocked or self.limits.n_picks is None or self.limits.costs is not None

    @property
    def terms_per_column(self) -> int:
        """The most terms that a column has of its own."""
        return 1 if self.terms == "linear" else 1 + HINGES

    @property
    def expected_picks(self) -> int:
        """The number of picks to plan for."""
        limits = self.limits
        n_picks = limits.n_picks or TYPICAL_PICKS + len(limits.included)
        if limits.costs is None:
            return n_picks
        return min(n_picks, int((np.sort(limits.costs).cumsum() <= limits.budget).sum()) + 1)

    @property
    def whole(self) -> bool:
        """Whether the first sums carry the whole Gram matrix."""
        if self.gram != "auto":
            return self.gram == "whole"
        # Batches come to about two columns a pick, and the whole matrix to half of all columns.
        width = self.setting.n_features
        if width <= 4 * self.expected_picks:
            return True
        return width * self.terms_per_column <= _NARROW and not self.setting.encrypted

    def batch_size(self, n_picked: int = 0) -> int:
        """Return how many Gram columns to ask for at once."""
        wanted = max(1, self.expected_picks - (n_picked if self.limits.n_picks else 0))
        if self.setting.encrypted:  # a column asked for in vain costs more than a round
            return min(wanted, 32) * self.terms_per_column
        return min(wanted + wanted // 2 + 8, 128) * self.terms_per_column


class Regression(ServerHalf):
    """Runs a search, and asks for Gram columns whenever the next pick's are not in hand."""

    #: The first sums, once they are in: each term's mean about its shift, and the factors that
    #: scale terms and labels for the search.
    mean: Array
    unit: Array
    label_unit: Array
    #: Each label's rate, and the share of the rows that record it.
    rates: Array
    recorded: Array
    #: For each column, how many clients found wild values, and its share of variance between
    #: clients if it mostly tells them apart, or else 0.
    wild: Array
    site_shares: Array

    def __init__(self, design: Problem, terms: Terms, limits: Constraints) -> None:
        self.design = design
        self.terms = terms
        self.has_result = False
        self._limits = limits
        self._asked: Arrays = {}
        self._held: dict[int, Array] = {}
        self._opening: int | None = None
        self._rival: Search | None = None

    @property
    def picks(self) -> list[Pick]:
        """The groups taken, in order."""
        return self.search.picks

    @property
    def scores(self) -> Array:
        return column_scores(*self.search.ranking(), self.design.groups)

    @property
    def gains(self) -> Array:
        return np.array([pick.gain for pick in self.picks])

    @property
    def count(self) -> int:
        """The number of picks to keep."""
        return self.search.count

    def request(self) -> Arrays | None:
        return None if self.has_result else self.terms.arrays | self._asked

    def receive(self, total: Total) -> None:
        sums = total.arrays
        if self._asked:
            columns = self._asked["columns"]
            gram = sums["gram"] - np.outer(self.mean[columns], self.mean * total.n_rows)
            self._held |= {
                j: row * self.unit * self.unit[j]
                for j, row in zip(columns.tolist(), gram, strict=True)
            }
        elif not self._shift_for(sums, total.n_rows):
            self._start(total)
        else:
            return
        self._advance()
        self.objective = 1 - self.gains.sum()

    def _shift_for(self, sums: Arrays, n_rows: int) -> bool:
        """Arrange to ask again about a shift, if an offset would cancel in these sums."""
        if self.design.per_site or "shift" in self.terms.arrays:
            return False
        mean = sums["x"] / n_rows
        cancels = sums["xx"] - mean * sums["x"] < _CANCELS * sums["xx"]
        if cancels.any():
            self.terms |= {"shift": np.where(cancels, mean, 0.0)}
        return bool(cancels.any())

    def _start(self, total: Total) -> None:
        design, raw, n_rows = self.design, total.arrays, total.n_rows
        width, n_labels = design.setting.n_features, design.setting.n_labels
        blocks = self.terms.blocks(design.groups) if design.blocked else None
        raw["y"] = np.rint(raw["y"])
        self.mean = raw.get("x", np.zeros(len(self.terms))) / n_rows
        inner = blocks if "inner" in raw else None
        sums = raw if design.per_site else centred(raw, n_rows, n_labels, inner)
        self._scale_labels(sums, n_rows)

        # What is left of a constant term is the rounding of its sums, or of its shift.
        grain = 4 * np.spacing(self.terms.arrays.get("shift", 0.0))
        varying = sums["xx"] > np.maximum(1e-10 * raw["xx"], n_rows * grain**2)
        self.unit = unit = varying / np.sqrt(np.where(varying, sums["xx"], 1.0))
        cross = sums["xy"] * unit[:, None] * self.label_unit
        ridge = self._ridges(np.where(varying, sums["xx"], 0.0))
        self._check_columns(total, sums, cross)

        if design.whole:
            gram = squareform(sums["pairs"], checks=False)
            np.fill_diagonal(gram, sums["xx"])
            gram *= unit
            gram *= unit[:, None]
            self._held = dict(enumerate(gram))
        if blocks is not None:
            first, second = blocks.inner()
            within = (
                gram[first, second] if design.whole else sums["inner"] * unit[first] * unit[second]
            )
        freedom = n_rows - (total.n_clients if design.per_site else 1)

        def criterion() -> Criterion:
            chance = None
            if design.judged:
                chance = Chance(sums["yy"] * np.outer(self.label_unit, self.label_unit), freedom)
            self.residuals = Residuals(cross, varying, ridge, chance)
            if blocks is None:
                return ColumnGain(self.residuals, design.focus)
            gain = BlockGain(self.residuals, design.focus, blocks, within, width)
            if "factors" not in self.terms.arrays:
                return gain
            return PairGain(gain, self.terms.factors, design.groups)

        self._criterion: Callable[[], Criterion] = criterion
        self.search = Search(criterion(), self._limits)

    def _scale_labels(self, sums: Arrays, n_rows: int) -> None:
        self.rates, recorded = label_rates(sums["y"], n_rows, self.design.setting.n_labels)
        if not ((sums["y"] >= 0).all() and (recorded >= 0).all() and (self.rates <= 1).all()):
            raise ValueError(
                f"The total counts a label on fewer than none, or more than all, of the {n_rows:,} "
                "rows. A client has sent wrong sums."
            )
        if not (self.rates * (1 - self.rates)).any():
            raise ValueError(
                "No label varies: every row has the same labels, or there is only one class."
            )
        # A label's covariances shrink with its share of the rows. Divided by that share, their
        # squares are the gains on the rows that record it, and noise gains what it does elsewhere.
        self.recorded = recorded.clip(min=1) / n_rows
        if (spread := (sums["tt"] / self.recorded).sum()) <= 0:
            raise ValueError(
                f"No label varies within any client, so {option('site_effects', 'remove')} leaves "
                "nothing to explain."
            )
        self.label_unit = 1 / np.sqrt(spread * self.recorded)

    def _ridges(self, spread: Array) -> Array:
        ridge = np.full(len(spread), float(self.design.ridge))
        if not self.design.scale:
            own = spread[: self.terms.n_features]
            factor = own.mean() / np.maximum(np.where(own > 0, own, 1.0), 1e-100 * own.mean())
            ridge[: len(own) + len(self.terms.hinged)] *= np.r_[factor, factor[self.terms.hinged]]
        return ridge

    def _check_columns(self, total: Total, sums: Arrays, cross: Array) -> None:
        width, n_rows = self.terms.n_features, total.n_rows
        self.wild, self.site_shares = np.rint(total.arrays["wild"]), np.zeros(width)
        if not self.design.per_site:
            between = total.arrays["between"] - n_rows * self.mean[:width] ** 2
            shares = between * self.unit[:width] ** 2
            lengths = self.label_unit * np.sqrt(sums["tt"] * self.recorded)
            correlations = cross[:width] / np.where(lengths > 0, lengths, np.inf)
            self.site_shares = shares * site_bound(shares, correlations, n_rows, total.n_clients)

    def _advance(self) -> None:
        while (offer := self.search.best()) is not None or (offer := self._retry()) is not None:
            search = self.search
            needed = search.criterion.terms(offer)
            if any(term not in self._held for term in needed):
                self._ask_for(needed)
                return
            first_free = len(search.picks) == len(self._limits.included)
            if first_free and self._limits.budget < np.inf and self._rival is None:
                largest = search.best(per_cost=False)
                self._opening = None if largest == offer else largest
            search.take(offer, self._held)
        if self._rival is not None and self._rival.gain * (1 + 1e-8) >= self.search.gain:
            self.search = self._rival
        self._held = {}
        self.has_result = True

    def _retry(self) -> int | None:
        """Search again from the largest gain that the budget allows, which ratios can miss."""
        if self._opening is None or self._rival is not None:
            return None
        self._rival = self.search
        self.search = Search(self._criterion(), self._limits, self._opening)
        return self.search.best()

    def _ask_for(self, needed: list[int]) -> None:
        size, most = self.design.batch_size(len(self.picks)), self.design.batch_size()
        offers = self.search.promising()[: (HELD_BATCHES + 1) * most].tolist()
        likely = [term for offer in offers for term in self.search.criterion.terms(offer)]
        wanted = dict.fromkeys(needed + likely)
        kept = [term for term in wanted if term in self._held]
        lacking = [term for term in wanted if term not in self._held][:size]
        self._held = {j: self._held[j] for j in kept[: len(needed) + (HELD_BATCHES - 1) * most]}
        self._asked = {"columns": np.sort(lacking).astype(np.int64)}
