"""The terms that a model weighs: the columns themselves, or their curves."""

import numpy as np
from scipy import sparse

from skfedfs._utils import Array, Matrix, dense, side_by_side
from skfedfs.summaries import BEND, LINE, Curves

#: The kinds of term, each with a penalty of its own. A bowl is the sum of a column's two bends,
#: and a wave their difference. The mark for a missing value counts as a line.
STRAIGHT, BOWL, WAVE = range(3)


class Lines:
    """Each column itself, and then the hinges max(x − q, 0) that models of release 0.2 hold.

    Attributes
    ----------
    slots, columns : ndarray of shape (n_terms,)
        Each term's place in an array of the shape `shape`, which is (slots, columns).
    """

    def __init__(self, knots: Array) -> None:
        """`knots` has NaN where a column has no hinge, and no rows for a linear model."""
        self.knots, self.shape = knots, (len(knots) + 1, knots.shape[1])
        used = np.vstack([np.ones(knots.shape[1], dtype=bool), ~np.isnan(knots)])
        self.slots, self.columns = used.nonzero()

    def terms(self, X: Matrix) -> Matrix:
        """Return the terms of a block of rows."""
        if not len(bent := self.columns[self.shape[1] :]):
            return X
        hinges = np.maximum(dense(X[:, bent]) - self.knots[~np.isnan(self.knots)], 0)
        return side_by_side(X, hinges)


class Bends:
    """The terms of `Curves`, with the attributes of `Lines`."""

    def __init__(self, summary: Array) -> None:
        self.curves = curves = Curves(summary)
        self.terms, self.columns = curves.terms, curves.columns
        self.shape = Curves.MOST_TERMS, curves.n_features
        second = np.ones(len(curves), dtype=bool)
        bends = np.flatnonzero(curves.kinds == BEND)
        second[bends[np.unique(self.columns[bends], return_index=True)[1]]] = False
        self.slots = np.select([curves.kinds == LINE, curves.kinds == BEND], [0, 1 + second], 3)
        places = np.full(self.shape, -1)
        places[self.slots, self.columns] = np.arange(len(curves))
        pairs = np.hstack([places[[0, 1]], places[[0, 2]], places[[1, 2]]])
        #: The positions of each two terms of one column that are correlated, as two rows.
        self.pairs = pairs[:, (pairs >= 0).all(axis=0)]

    def with_pairs(self, X: Matrix) -> Matrix:
        """Return the terms and then the sums of their `pairs`, whose variances `mixing` needs."""
        terms = self.terms(X)
        return side_by_side(terms, terms[:, self.pairs[0]] + terms[:, self.pairs[1]])

    def mixing(self, variances: Array) -> tuple[Matrix, Array, Array]:
        """Recombine each column's terms into uncorrelated ones: its line, its bowl and its wave.

        A penalty on the last two then leaves the trend alone, and gradients alone descend fast.
        Returns the matrix by which the terms are multiplied, and the new variances and kinds.
        """
        n_terms, slots, columns = len(self.slots), self.slots, self.columns
        gram = np.zeros((self.shape[1], self.shape[0], self.shape[0]))
        gram[columns, slots, slots] = variances[:n_terms]
        left, right = self.pairs
        shared = (variances[n_terms:] - variances[left] - variances[right]) / 2
        gram[columns[left], slots[left], slots[right]] = shared
        gram[columns[left], slots[right], slots[left]] = shared
        mix = np.tile(np.eye(self.shape[0]), (len(gram), 1, 1))
        mix[columns[slots == 2], 2, 1] = 1.0

        def product(one: int, other: int) -> Array:
            return np.einsum("js,jst,jt->j", mix[:, :, one], gram, mix[:, :, other])

        for done, later in (0, 1), (0, 2), (1, 2):
            share = product(done, later) / np.maximum(product(done, done), 1e-12)
            mix[:, :, later] -= share[:, None] * mix[:, :, done]
        left_over = np.array([product(slot, slot) for slot in range(self.shape[0])])[slots, columns]
        rows, into = np.r_[:n_terms, left, right], np.r_[:n_terms, right, left]
        entries = mix[columns[rows], slots[rows], slots[into]]
        matrix = sparse.csr_array((entries, (rows, into)), shape=(n_terms, n_terms))
        kinds = np.array([STRAIGHT, BOWL, WAVE, STRAIGHT])[slots]
        return matrix, np.where(left_over > 1e-10, left_over, 0.0), kinds
