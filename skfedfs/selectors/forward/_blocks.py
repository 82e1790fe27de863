"""Blocks of terms that are picked whole, such as a curve or a variable's categories."""

from collections.abc import Iterator

import numpy as np

from skfedfs._utils import Array
from skfedfs.selectors.forward._residuals import SPENT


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

    def grams(self, inner: Array, diagonal: Array) -> Iterator[Array]:
        """Yield each stack's Gram matrices, as (size, size, n_blocks), from those entries."""
        for _, terms in self.stacks:
            size, count = terms.shape
            above = np.triu_indices(size, 1)
            entries, inner = np.split(inner, [len(above[0]) * count])
            gram = np.empty((size, size, count))
            gram[above] = gram[above[::-1]] = entries.reshape(-1, count)
            gram[np.diag_indices(size)] = diagonal[terms]
            yield gram


def sweep(gram: Array, cross: Array) -> Array:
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
