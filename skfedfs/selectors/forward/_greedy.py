"""A forward search over groups of columns, which knows nothing of how a gain is measured.

A *criterion* makes offers and says what each is worth. The search takes the best one that the
count and the budget allow, and decides when to stop. A column that stands alone is a group of one.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from skfedfs._utils import Array

#: Gains this close, relatively, are equal. Rounding depends on how the rows were split, and must
#: not decide between two copies of a column.
_TIE = 1e-8
#: The step between the scores of features that would otherwise be equal.
_STEP = 1e-13
#: Costs that add up to the budget may exceed it by this share, through rounding.
_SLACK = 1e-9

#: The tiers of offers, best first. Worth decides only within a tier.
PROVEN, ONCE_USEFUL, FRESH, REDUNDANT, CONSTANT, CLOSED = range(6)


class TermKind(IntEnum):
    """The kind of term through which a group was picked."""

    LINEAR = 1
    CURVE = 2
    PAIR = 3


@dataclass(frozen=True)
class Pick:
    """One group that has been taken."""

    group: int
    #: The share of the labels' variance by which it lowered the objective.
    gain: float
    entry: TermKind = TermKind.LINEAR
    #: If it came in a pair, its own column and the other one.
    pair: tuple[int, int] | None = None


class Criterion(ABC):
    """Says what each offer would gain, given the offers taken so far.

    Offer g is group g alone. Any further offer is a row of `couples`, two groups at once.
    """

    #: The worth and the tier of each offer. One that holds a group already taken is CLOSED.
    merits: Array
    tiers: Array
    couples: Array = np.empty((0, 2), dtype=np.intp)

    @abstractmethod
    def terms(self, offer: int) -> list[int]:
        """Return the terms whose columns of the Gram matrix `take` needs."""

    @abstractmethod
    def take(self, offer: int, gram: dict[int, Array]) -> list[Pick]:
        """Accept an offer, and bring `merits` and `tiers` up to date."""

    @abstractmethod
    def proven(self) -> Array:
        """Mark the offers that gain more than the best of useless ones would."""

    @abstractmethod
    def p_values(self, offers: Array) -> Array:
        """Return how often useless offers would explain as much as these do."""


@dataclass(frozen=True)
class Constraints:
    """What a search must keep to. With `n_picks` None it stops by the rate `fdr`."""

    n_picks: int | None
    #: The groups to take first, whatever they gain.
    included: tuple[int, ...] = ()
    #: One for each group. With them, offers are compared by merit per cost.
    costs: Array | None = None
    budget: float = np.inf
    #: The most picks of a search that stops by itself.
    most: float = np.inf
    fdr: float = 0.1

    @property
    def funds(self) -> float:
        """The budget, with room for rounding."""
        return self.budget * (1 + _SLACK)


class Search:
    """Takes a criterion's offers one at a time. `opening` lists offers to take before any other."""

    def __init__(
        self, criterion: Criterion, limits: Constraints, opening: Sequence[int] = ()
    ) -> None:
        self.criterion = criterion
        self.limits = limits
        self.picks: list[Pick] = []
        #: The offers that brought them.
        self.offers: list[int] = []
        self._due = list(dict.fromkeys([*limits.included, *opening]))
        self._n_groups = len(criterion.merits) - len(criterion.couples)
        self._sizes = self._per_offer(np.ones(self._n_groups))
        self._costs = self._sizes if limits.costs is None else self._per_offer(limits.costs)
        self._funds = limits.funds
        self._merits: list[float] = []
        free = np.delete(criterion.tiers[: self._n_groups], limits.included) < CONSTANT
        self._n_tests = max(1, int(free.sum()))

    @property
    def gain(self) -> float:
        """What the picks gain together."""
        return sum(pick.gain for pick in self.picks)

    def level(self, n_picks: Array | int) -> Array | float:
        """Return the largest p-value that Benjamini and Hochberg allow among so many picks."""
        return self.limits.fdr * (n_picks - len(self.limits.included)) / self._n_tests

    def best(self, per_cost: bool = True) -> int | None:
        """Return the offer to take next, or None if the search is over."""
        if self._due:
            return self._due[0]
        if len(self.picks) >= min(self.limits.n_picks or np.inf, self.limits.most):
            return None
        tiers, worth = self._standing(per_cost)
        first = _first(tiers, worth)
        if first is None or self.limits.n_picks is not None:
            return first
        level = self.level(len(self.picks) + 1)
        if self.criterion.p_values(np.array([first]))[0] <= level:  # which spares testing the rest
            return first
        offers, passed = np.flatnonzero(tiers < CONSTANT), np.zeros(len(tiers), dtype=bool)
        passed[offers] = self.criterion.p_values(offers) <= level
        return _first(np.where(passed, tiers, CLOSED), worth)

    def take(self, offer: int, gram: dict[int, Array]) -> None:
        """Take what `best` returned, given the Gram columns of its terms."""
        self._due = self._due[1:]
        self._funds -= self._costs[offer]
        merit = self.criterion.merits[offer] / self._costs[offer] if self._costs[offer] else 0.0
        picks = self.criterion.take(offer, gram)
        self.picks += picks
        self.offers.append(offer)
        self._merits += [merit] * len(picks)

    def promising(self) -> Array:
        """Return the offers that could be taken now, the best first."""
        return _in_order(*self._standing())

    def ranking(self) -> tuple[Array, Array]:
        """Return the picks and then the other groups that vary, with the merit of each."""
        tiers = self.criterion.tiers[: self._n_groups]
        worth = self._worth()[: self._n_groups]
        rest = _in_order(tiers, worth)
        merits = np.r_[self._merits, worth[rest] * (tiers[rest] < REDUNDANT)]
        merits[: len(self.limits.included)] = merits.max(initial=0.0)
        return np.r_[[pick.group for pick in self.picks], rest].astype(np.intp), merits

    def _per_offer(self, values: Array) -> Array:
        return np.r_[values, values[self.criterion.couples].sum(axis=1)]

    def _worth(self) -> Array:
        return self.criterion.merits / np.where(self._costs > 0, self._costs, 1.0)

    def _standing(self, per_cost: bool = True) -> tuple[Array, Array]:
        tiers, limits = self.criterion.tiers, self.limits
        if limits.costs is not None:  # or cheap noise would come before dear signal
            tiers = np.where(self.criterion.proven() & (tiers == FRESH), PROVEN, tiers)
        room = np.inf if limits.n_picks is None else limits.n_picks - len(self.picks)
        tiers = np.where((self._sizes > room) | (self._costs > self._funds), CLOSED, tiers)
        return tiers, self._worth() if per_cost else self.criterion.merits


def _first(tiers: Array, worth: Array) -> int | None:
    if (tier := tiers.min()) >= CONSTANT:
        return None
    worth = np.where(tiers == tier, worth, -1.0)
    return int(np.argmax(worth >= worth.max() * (1 - _TIE)))


def _in_order(tiers: Array, worth: Array) -> Array:
    order = np.lexsort([-worth, tiers])
    tiers, worth = tiers[order], worth[order]
    apart = (worth[1:] < worth[:-1] * (1 - _TIE)) | (tiers[1:] != tiers[:-1])
    order = order[np.lexsort([order, np.r_[0, np.cumsum(apart)]])]
    return order[tiers < CONSTANT]


def column_scores(order: Array, merits: Array, groups: Array) -> Array:
    """Return `falling_scores` for the columns of the groups in `order`, each group's together."""
    places = np.full(groups.max() + 1, len(order))
    places[order] = np.arange(len(order))
    columns = np.argsort(places[groups], kind="stable")[: np.sum(places[groups] < len(order))]
    return falling_scores(columns, merits[places[groups[columns]]], len(groups))


def falling_scores(order: Array, merits: Array, n_features: int) -> Array:
    """Turn the merits of the features in `order` into scores that fall strictly in that order.

    A later pick can gain more than an earlier one, so each merit is capped by those before it.
    Features that are not listed get 0.
    """
    scores = np.zeros(n_features)
    step = _STEP * max(1.0, merits.max(initial=0.0))
    scores[order] = np.minimum.accumulate(merits) + step * np.arange(len(order), 0, -1)
    return scores
