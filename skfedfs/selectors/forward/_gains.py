"""The criteria for single columns, and for blocks of terms such as a curve or a group."""

from dataclasses import dataclass

import numpy as np

from skfedfs._utils import Array
from skfedfs.selectors.forward._greedy import (
    CLOSED,
    CONSTANT,
    FRESH,
    REDUNDANT,
    Criterion,
    Pick,
    TermKind,
)
from skfedfs.selectors.forward._residuals import SPENT, Chance, Residuals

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

    def __init__(self, residuals: Residuals, focus: float) -> None:
        self.residuals = residuals
        self.focus = focus
        #: How many independent terms each offer would add.
        self.ranks = self._ranks()
        self.tiers = np.where(self.ranks > 0, FRESH, CONSTANT)
        #: How many offers a useless one is the best of.
        self.n_rivals = max(1, int(np.count_nonzero(self.ranks)))
        self._measure()

    @property
    def chance(self) -> Chance:
        """What useless terms would gain now."""
        if self.residuals.chance is None:
            raise ValueError("Chance cannot be judged without the labels' covariance.")
        return self.residuals.chance

    def terms(self, offer: int) -> list[int]:
        return [offer]

    def take(self, offer: int, gram: dict[int, Array]) -> list[Pick]:
        charge = 0.0
        if self.residuals.chance is not None:
            charge = float(self.chance.best_of(self.n_rivals, self.ranks[offer]))
        gain, explained, entry = self._remove(offer, gram)
        self.ranks = self._ranks()
        self.tiers[(self.tiers == FRESH) & (self.ranks == 0)] = REDUNDANT
        self.tiers[offer] = CLOSED
        self._measure()
        return [Pick(offer, gain, explained - charge, entry)]

    def proven(self) -> Array:
        return self.totals() > self.chance.best_of(self.n_rivals, self.ranks)

    def totals(self) -> Array:
        """Return what each offer gains on all labels together."""
        return self._per_length(np.square(self.residuals.cross).sum(axis=1))

    def _remove(self, offer: int, gram: dict[int, Array]) -> tuple[float, float, TermKind]:
        return *self.residuals.take(offer, gram[offer]), TermKind.LINEAR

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


class Blocks:
    """The terms of each block, laid out so that blocks of one size are worked on together.

    `owners` gives each term's block, numbered from 0 without gaps.
    """

    def __init__(self, owners: Array) -> None:
        self.owners = owners
        sizes = np.bincount(owners)
        self._order = np.argsort(owners, kind="stable")
        self._starts = np.r_[0, np.cumsum(sizes)]
        #: For each size, those blocks, and their terms in an array of shape (size, n_blocks).
        self.stacks = [
            (blocks, self._order[self._starts[blocks] + np.arange(size)[:, None]])
            for size in np.unique(sizes)
            for blocks in [np.flatnonzero(sizes == size)]
        ]

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, block: int) -> list[int]:
        return self._order[self._starts[block] : self._starts[block + 1]].tolist()

    @property
    def n_inner(self) -> int:
        """The number of pairs of terms that share a block."""
        return sum(terms.size * (len(terms) - 1) // 2 for _, terms in self.stacks)

    def inner(self) -> tuple[Array, Array]:
        """Return the two terms of each of those pairs."""
        pairs = [terms[np.array(np.triu_indices(len(terms), 1))] for _, terms in self.stacks]
        first, second = np.hstack([pair.reshape(2, -1) for pair in pairs])
        return first, second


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
    n_straight : int
        The terms from this one on are hinges, which bend a column's line into a curve.
    """

    def __init__(
        self, residuals: Residuals, focus: float, blocks: Blocks, inner: Array, n_straight: int
    ) -> None:
        self._blocks = blocks
        self._n_straight = n_straight
        self._stacks = []
        for members, terms in blocks.stacks:
            size, count = terms.shape
            above, diagonal = np.triu_indices(size, 1), np.diag_indices(size)
            entries, inner = np.split(inner, [len(above[0]) * count])
            plain = np.empty((size, size, count))
            plain[above] = plain[above[::-1]] = entries.reshape(-1, count)
            plain[diagonal] = residuals.plain.left[terms]
            ridged = plain.copy()
            ridged[diagonal] = residuals.ridged.left[terms]
            self._stacks.append(_Stack(members, terms, ridged, plain))
        super().__init__(residuals, focus)

    def terms(self, offer: int) -> list[int]:
        return self._blocks[offer]

    def totals(self) -> Array:
        return self.gains.sum(axis=1)

    def _remove(self, offer: int, gram: dict[int, Array]) -> tuple[float, float, TermKind]:
        residuals, terms = self.residuals, self.terms(offer)
        n_ridged, n_plain = len(residuals.ridged.pivots), len(residuals.plain.pivots)
        bent = np.array(terms) >= self._n_straight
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
        return gains.sum(), explained.sum(), TermKind.CURVE if curved else TermKind.LINEAR

    def _ranks(self) -> Array:
        ranks = np.empty(len(self._blocks), dtype=np.intp)
        for stack in self._stacks:
            ranks[stack.blocks] = _sweep(stack.plain, np.empty((0, *stack.terms.shape)))
        return ranks

    def _merits(self) -> Array:
        cross = self.residuals.cross.T
        gains = np.empty((len(cross), len(self._blocks)))
        for stack in self._stacks:
            steps = cross.take(stack.terms, axis=1)
            _sweep(stack.ridged, steps)
            gains[:, stack.blocks] = np.einsum("lib,lib->lb", steps, steps)
        #: What each block gains on each label.
        self.gains = gains.T
        charges = np.outer(self.chance.per_term, (self.ranks - 1).clip(min=0))
        return joined((gains - charges).clip(min=0).T, self.focus)


def _sweep(gram: Array, cross: Array) -> Array:
    """Factorise a stack of Gram matrices, passing over spent terms, and return their ranks.

    `cross`, of shape (n_labels, size, n_blocks), is overwritten by each term's step on each label.
    """
    gram, ranks = gram.copy(), np.zeros(gram.shape[2], dtype=np.intp)
    for i in range(len(gram)):
        new = gram[i, i] > SPENT
        unit = new / np.sqrt(np.where(new, gram[i, i], 1.0))
        along = gram[i, i + 1 :] * unit
        gram[i + 1 :, i + 1 :] -= along[:, None] * along
        cross[:, i] *= unit
        cross[:, i + 1 :] -= cross[:, i, None] * along
        ranks += new
    return ranks
