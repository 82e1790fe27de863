"""Forward selection's server half: one regression on a fixed list of terms."""

from dataclasses import replace

import numpy as np

from skfedfs._utils import Array
from skfedfs.federation import Arrays, ServerHalf, Total
from skfedfs.selectors.forward._gains import BlockGain
from skfedfs.selectors.forward._greedy import Constraints, Pick, Search, column_scores
from skfedfs.selectors.forward._pair_gain import PairGain
from skfedfs.selectors.forward._problem import HELD_BATCHES, ForwardDesign
from skfedfs.selectors.forward._residuals import Residuals
from skfedfs.selectors.forward._terms import Terms
from skfedfs.selectors.forward._totals import Totals


class Regression(ServerHalf):
    """Runs a search, and asks for Gram columns whenever the next pick's are not in hand."""

    sums: Totals
    search: Search
    residuals: Residuals

    def __init__(self, design: ForwardDesign, terms: Terms, limits: Constraints) -> None:
        self.design = design
        self.terms = terms
        self.has_result = False
        self._limits = limits
        self._asked: Arrays = {}
        self._held: dict[int, Array] = {}
        #: The Gram columns of the picks, with which a search that drops some is made again.
        self._used: dict[int, Array] = {}
        self._opening: int | None = None
        self._rival: tuple[Search, Residuals] | None = None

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

    def p_values(self) -> Array:
        """Return each group's p-value, given all other picks. A pair's is that of its product."""
        groups, (products, couples) = self.design.groups, self._products()
        taken = np.r_[[pick.group for pick in self.picks], products].astype(np.intp)
        found = self.sums.tests.of_others(self.residuals, np.arange(len(self.sums.blocks)))
        found[taken] = self.sums.tests.of_taken(self.residuals, taken)
        np.minimum.at(found, couples, found[products, None])
        return found[: groups.max() + 1]

    def giveaways(self) -> Array:
        """Return the picks that the labels nearly decide."""
        picks = np.array([pick.group for pick in self.picks])
        return self.sums.tests.giveaways(self.residuals, picks, self.sums.giveaway_bars())

    def request(self) -> Arrays | None:
        return None if self.has_result else self.terms.arrays | self._asked

    def receive(self, total: Total) -> None:
        if self._asked:
            sums, columns = self.sums, self._asked["columns"]
            gram = total.arrays["gram"] - np.outer(sums.mean[columns], sums.mean * sums.weight)
            self._held |= {
                j: row * sums.unit * sums.unit[j]
                for j, row in zip(columns.tolist(), gram, strict=True)
            }
        else:
            self.sums = Totals(self.design, self.terms, total)
            if (terms := self.sums.better_terms()) is not None:
                self.terms = terms
                return
            self.sums.prepare()
            self._held = {} if self.sums.gram is None else dict(enumerate(self.sums.gram))
            self._begin(self._limits, [])
        self._advance()
        self.objective = 1 - self.gains.sum()

    def _begin(self, limits: Constraints, opening: list[int]) -> None:
        gain = self.sums.gain()
        self.residuals = gain.residuals
        if isinstance(gain, BlockGain) and "factors" in self.terms.arrays:
            self.search = Search(
                PairGain(gain, self.terms.factors, self.design.groups), limits, opening
            )
        else:
            self.search = Search(gain, limits, opening)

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
            if self._limits.n_picks is None:
                self._used |= {term: self._held[term] for term in needed}
        if self._rival is not None and self._rival[0].gain * (1 + 1e-8) >= self.search.gain:
            self.search, self.residuals = self._rival
        if self._limits.n_picks is None:
            self._drop_the_needless()
        self._held, self._used, self.sums.gram = {}, {}, None
        self.has_result = True

    def _retry(self) -> int | None:
        """Search again from the largest gain that the budget allows, which ratios can miss."""
        if self._opening is None or self._rival is not None:
            return None
        self._rival = self.search, self.residuals
        self._begin(self._limits, [self._opening])
        return self.search.best()

    def _products(self) -> tuple[Array, Array]:
        """Return the blocks of the products that were taken, and the two groups of each."""
        first = self.design.groups.max() + 1
        blocks = self.sums.blocks.owners[self.residuals.plain.pivots]
        products = blocks[blocks >= first]
        return products, self.design.groups[self.terms.factors[products - first]]

    def _drop_the_needless(self) -> None:
        """Drop the worst pick until the list ends where its p-values lie furthest below the line.

        The line is Benjamini and Hochberg's. They would end the list where it is crossed, so that
        sure picks carry a doubtful one. This is the rule of Soloff, Xiang and Fithian (2024).
        """
        products, couples = self._products()
        kept, offers = [pick.group for pick in self.picks], self.search.offers
        free = set(kept) & set(offers) - {*self._limits.included, *couples.ravel().tolist()}
        dropped: set[int] = set()
        while free - dropped:
            found = self.sums.tests.of_taken(self.residuals, np.r_[kept, products])[: len(kept)]
            found[[group not in free for group in kept]] = 0.0
            counts = np.arange(len(self._limits.included), len(kept) + 1)
            margins = self.search.level(counts) - np.r_[0.0, np.sort(found)][counts]
            if margins[-1] >= margins.max():
                break
            dropped.add(kept.pop(int(found.argmax())))
        if dropped:
            self._begin(replace(self._limits, most=0), [o for o in offers if o not in dropped])
            while (offer := self.search.best()) is not None:
                self.search.take(offer, self._used)

    def _ask_for(self, needed: list[int]) -> None:
        size, most = self.design.batch_size(len(self.picks)), self.design.batch_size()
        offers = self.search.promising()[: (HELD_BATCHES + 1) * most].tolist()
        likely = [term for offer in offers for term in self.search.criterion.terms(offer)]
        wanted = dict.fromkeys(needed + likely)
        kept = [term for term in wanted if term in self._held]
        lacking = [term for term in wanted if term not in self._held][:size]
        self._held = {j: self._held[j] for j in kept[: len(needed) + (HELD_BATCHES - 1) * most]}
        self._asked = {"columns": np.sort(lacking).astype(np.int64)}
