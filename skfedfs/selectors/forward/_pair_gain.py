"""The criterion for columns that matter together: curves, and products of two columns."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from skfedfs._utils import Array
from skfedfs.selectors.forward._gains import BlockGain, joined
from skfedfs.selectors.forward._greedy import (
    CLOSED,
    CONSTANT,
    FRESH,
    ONCE_USEFUL,
    PROVEN,
    Criterion,
    Pick,
    TermKind,
)
from skfedfs.selectors.forward._residuals import LEVEL


def beyond_chance(sums: Array, squares: Array, near: Array, limit: int) -> Array:
    """Return the pairs, at most `limit`, that go with the residuals more than chance allows.

    Parameters
    ----------
    sums, squares : ndarray of shape (n_residuals, n_pairs)
        Σ r·zᵢ·zⱼ and Σ (r·zᵢ·zⱼ)², for uncorrelated residuals r. The first over the root of the
        second is about standard normal for a useless pair, however heavy the tails.
    near : ndarray of shape (n_pairs,)
        Marks the pairs with a column that is useful alone. They are few, so they are tested as a
        family of their own, against a lower bar.
    """
    evidence = np.divide(sums**2, squares, out=np.zeros_like(sums), where=squares > 0).sum(axis=0)
    families = np.maximum([len(near), near.sum()], 1)
    excess = evidence - chdtri(len(sums), LEVEL / 2 / families)[near.astype(np.intp)]
    passed = np.flatnonzero(excess > 0)
    # Rounded, so that the order of summation does not decide between copies.
    return np.sort(passed[np.argsort(-excess[passed].round(6), kind="stable")[:limit]])


class PairGain(Criterion):
    """Offers each group with the products that it would complete, and both groups of a product.

    A product is charged 2·ln d times what noise would gain, since it is the best of d times as many
    candidates as a column is. When no offer beats chance, the groups that did so before any pick
    come first: to most classifiers a column that repeats the picks does less harm than noise.

    Parameters
    ----------
    blocks : BlockGain
        Over the groups, and then each product as a block of its own.
    columns : ndarray of shape (n_products, 2)
        The columns of each product.
    groups : ndarray of shape (n_features,)
        Each column's group. Those of a product differ.
    """

    def __init__(self, blocks: BlockGain, columns: Array, groups: Array) -> None:
        self.couples = groups[columns]
        self._blocks = blocks
        self._columns = columns
        self._n_groups = len(blocks.merits) - len(columns)
        self._taken = np.zeros(self._n_groups, dtype=bool)
        self._before = np.zeros(self._n_groups)
        self._measure()
        self._before = np.where(self.proven(), self.merits, 0.0)[: self._n_groups]
        np.maximum.at(self._before, self.couples, self._products()[:, None] / 2)

    def terms(self, offer: int) -> list[int]:
        groups = self._groups(offer)
        blocks = [*groups, *(self._n_groups + self._completed(groups))]
        return [term for block in blocks for term in self._blocks.terms(block)]

    def take(self, offer: int, gram: dict[int, Array]) -> list[Pick]:
        groups = self._groups(offer)
        products = self._completed(groups)
        picks, proven = {}, self._blocks.proven()
        for group in groups:
            picks[group] = self._blocks.take(group, gram)[0]
        self._taken[groups] = True
        while (merits := self._products()[products]).any():
            product = products[merits.argmax()]
            (taken,) = self._blocks.take(self._n_groups + product, gram)
            self._credit(picks, product, taken.gain, proven)
        self._measure()
        return list(picks.values())

    def proven(self) -> Array:
        return self.tiers == PROVEN

    def p_values(self, offers: Array) -> Array:
        # A product has passed the scan, which is the stricter test.
        found, alone = np.zeros(len(offers)), ~self._with_product[offers]
        found[alone] = self._blocks.p_values(offers[alone])
        return found

    def _credit(self, picks: dict[int, Pick], product: int, gain: float, proven: Array) -> None:
        """Share a product's gain among the new groups that it rests on."""
        new = [side for side in (0, 1) if self.couples[product, side] in picks]
        for side in new:
            pick = picks[self.couples[product, side]]
            share = gain / len(new)
            if pick.pair is None and (share > pick.gain or not proven[pick.group]):
                own, other = self._columns[product, [side, 1 - side]].tolist()
                pick = replace(pick, entry=TermKind.PAIR, pair=(own, other))
            picks[pick.group] = replace(pick, gain=pick.gain + share)

    def _groups(self, offer: int) -> list[int]:
        if offer < self._n_groups:
            return [offer]
        couple = self.couples[offer - self._n_groups]
        return couple[np.argsort(-self._blocks.merits[couple], kind="stable")].tolist()

    def _completed(self, groups: list[int]) -> Array:
        new = np.isin(self.couples, groups)
        return np.flatnonzero(new.any(axis=1) & (new | self._taken[self.couples]).all(axis=1))

    def _bar(self) -> float:
        """Return what a product must gain to be taken."""
        return float(self._blocks.chance.best_of(self._blocks.n_rivals, 1))

    def _products(self) -> Array:
        """Return each product's merit, after its charge; 0 if it does not beat chance."""
        blocks, products = self._blocks, slice(self._n_groups, None)
        gains = blocks.gains[products]
        charge = 2 * np.log(self._n_groups) * blocks.chance.per_term
        useful = (blocks.tiers[products] == FRESH) & (gains.sum(axis=1) > self._bar())
        return useful * joined((gains - charge).clip(min=0), blocks.focus)

    def _measure(self) -> None:
        blocks, groups = self._blocks, slice(self._n_groups)
        own, tiers = blocks.merits[groups], blocks.tiers[groups].copy()
        products, taken = self._products(), self._taken[self.couples]
        completing = np.zeros(self._n_groups)
        np.maximum.at(completing, self.couples, products[:, None] * taken[:, ::-1])
        merits = own + completing

        proven = (tiers < CONSTANT) & (completing > 0) | (tiers == FRESH) & blocks.proven()[groups]
        once = (tiers < CONSTANT) & ~proven & (self._before > 0)
        tiers[proven], tiers[once], merits[once] = PROVEN, ONCE_USEFUL, self._before[once]
        on_offer = ~taken.any(axis=1) & (products > 0)
        self._with_product = np.r_[completing > 0, np.ones(len(products), dtype=bool)]
        self.tiers = np.r_[tiers, np.where(on_offer, PROVEN, CLOSED)]
        self.merits = np.r_[merits, products + own[self.couples].max(axis=1, initial=0.0)]
