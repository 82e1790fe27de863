"""The criteria for single columns, and for blocks of terms such as a curve or a group."""

from dataclasses import dataclass

import numpy as np

from skfedfs._utils import Array
from skfedfs.selectors.forward._blocks import Blocks, sweep
from skfedfs.selectors.forward._greedy import (
    CLOSED,
    CONSTANT,
    FRESH,
    REDUNDANT,
    Criterion,
    Pick,
    TermKind,
)
from skfedfs.selectors.forward._residuals import SPENT, Residuals
from skfedfs.selectors.forward._significance import Noise, Significance

#: A gain below this share of the labels' variance is rounding.
_NO_GAIN = 1e-13


def joined(gains: Array, focus: float) -> Array:
    """Join gains on the single labels by the norm of order `focus`. `gains` is overwritten."""
    if focus != 1:
        gains **= focus
    return gains.sum(axis=-1) ** (1 / focus)


class ColumnGain(Criterion):
    """Offers each term alone, for what it lowers the ridge objective.

    `focus` is the order of the norm that joins the gains on the single labels. 1 adds them up.
    """

    def __init__(self, residuals: Residuals, tests: Significance, focus: float) -> None:
        self.residuals, self.chance, self.tests = residuals, residuals.chance, tests
        self.focus = focus
        #: How many independent terms each offer would add.
        self.ranks = self._ranks()
        self.tiers = np.where(self.ranks > 0, FRESH, CONSTANT)
        #: How many offers a useless one is the best of.
        self.n_rivals = max(1, int(np.count_nonzero(self.ranks)))
        self._measure()

    def terms(self, offer: int) -> list[int]:
        return [offer]

    def take(self, offer: int, gram: dict[int, Array]) -> list[Pick]:
        gain, entry = self._remove(offer, gram)
        self.ranks = self._ranks()
        self.tiers[(self.tiers == FRESH) & (self.ranks == 0)] = REDUNDANT
        self.tiers[offer] = CLOSED
        self._measure()
        return [Pick(offer, gain, entry)]

    def p_values(self, offers: Array) -> Array:
        return self.tests.of_others(self.residuals, offers)

    def proven(self) -> Array:
        return self.totals() > self.chance.best_of(self.n_rivals, self.ranks)

    def totals(self) -> Array:
        """Return what each offer gains on all labels together."""
        return self._per_length(np.square(self.residuals.cross).sum(axis=1))

    def _remove(self, offer: int, gram: dict[int, Array]) -> tuple[float, TermKind]:
        return self.residuals.take(offer, gram[offer])[0], TermKind.LINEAR

    def _ranks(self) -> Array:
        return (self.residuals.plain.left > SPENT).astype(np.intp)

    def _measure(self) -> None:
        self.merits = self._merits()
        self.merits[self.merits < _NO_GAIN] = 0.0

    def _merits(self) -> Array:
        return self._per_length(joined(np.square(self.residuals.cross), self.focus))

    def _per_length(self, values: Array) -> Array:
        left = self.residuals.ridged.left
        return np.divide(values, left, out=np.zeros(len(left)), where=left > SPENT)


@dataclass
class _Stack:
    """Blocks of one size, and what is left of their Gram matrices: (size, size, n_blocks)."""

    blocks: Array
    terms: Array
    ridged: Array
    plain: Array


class BlockGain(ColumnGain):
    """Offers blocks of terms whole. Each term beyond the first is charged what noise would gain.

    Parameters
    ----------
    blocks : Blocks
    inner : ndarray
        The entries of G at ``blocks.inner()``.
    bends : ndarray
        Marks the terms that bend a column's line into a curve.
    noise : Noise or None
        If given, merits are discounted as tests are. Standardised labels need that, or a rare
        column would win by meeting a rare label once.
    """

    def __init__(
        self,
        residuals: Residuals,
        tests: Significance,
        focus: float,
        blocks: Blocks,
        inner: Array,
        bends: Array,
        noise: Noise | None,
    ) -> None:
        self._blocks = blocks
        self._bends, self._noise = bends, noise
        self._stacks = []
        grams = (blocks.grams(inner, each.left) for each in (residuals.ridged, residuals.plain))
        for (members, terms), ridged, plain in zip(blocks.stacks, *grams, strict=True):
            self._stacks.append(_Stack(members, terms, ridged, plain))
        super().__init__(residuals, tests, focus)

    def terms(self, offer: int) -> list[int]:
        return self._blocks[offer]

    def totals(self) -> Array:
        return self.gains.sum(axis=1)

    def _remove(self, offer: int, gram: dict[int, Array]) -> tuple[float, TermKind]:
        residuals, terms = self.residuals, self.terms(offer)
        n_ridged, n_plain = len(residuals.ridged.pivots), len(residuals.plain.pivots)
        bent = self._bends[terms]
        by_chance = self.chance.best_of(self.n_rivals, int(bent.sum()))
        gains, explained = np.array([residuals.take(term, gram[term]) for term in terms]).T
        for stack in self._stacks:
            for left, new in (
                (stack.ridged, residuals.ridged.factor[n_ridged:]),
                (stack.plain, residuals.plain.factor[n_plain:]),
            ):
                components = new[:, stack.terms]
                left -= np.einsum("kib,kjb->ijb", components, components)
        curved = explained[bent].sum() > max(by_chance, explained[~bent].sum())
        return gains.sum(), TermKind.CURVE if curved else TermKind.LINEAR

    def _ranks(self) -> Array:
        ranks = np.empty(len(self._blocks), dtype=np.intp)
        for stack in self._stacks:
            ranks[stack.blocks] = sweep(stack.plain, np.empty((0, *stack.terms.shape)))
        return ranks

    def _merits(self) -> Array:
        cross = self.residuals.cross.T
        gains = np.empty((len(cross), len(self._blocks)))
        worth = gains if self._noise is None else np.empty_like(gains)
        for stack in self._stacks:
            steps = cross.take(stack.terms, axis=1)
            sweep(stack.ridged, steps)
            gains[:, stack.blocks] = np.einsum("lib,lib->lb", steps, steps)
            if self._noise is not None:
                worth[:, stack.blocks] = self._noise.discounted(stack.terms, steps)
        #: What each block gains on each label.
        self.gains = gains.T
        charges = np.outer(self.chance.per_term, (self.ranks - 1).clip(min=0))
        return joined((worth - charges).clip(min=0).T, self.focus)
