"""Multi-output ridge regression that grows by one term at a time, from centred sums alone.

With Z and T the centred terms and labels, it reads C = ZᵀT, the diagonal of G = ZᵀZ, and the
columns of G that belong to the terms taken. Each is one step of a pivoted Cholesky factorisation,
so k terms among d cost O(d·k·(k + L)).
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.blas import dger
from scipy.special import chdtri

from skfedfs._utils import Array

#: A term with less than this share of its variance left is a combination of those taken.
SPENT = 1e-8
#: The probability with which the best of useless candidates may pass for a useful one.
LEVEL = 0.05


class Elimination:
    """Removes the directions of terms, one at a time, from a Gram matrix."""

    def __init__(self, diagonal: Array) -> None:
        self.left = diagonal.copy()
        self.pivots: list[int] = []
        self._factor = np.empty((16, len(diagonal)))

    @property
    def factor(self) -> Array:
        """Every term's component along each direction removed so far, one direction to a row."""
        return self._factor[: len(self.pivots)]

    def remove(self, term: int, column: Array) -> Array:
        """Return each term's component along the part of `term` that is new."""
        done = self.factor
        root = np.sqrt(self.left[term])
        component = (column - done[:, term] @ done) / root
        component[term] = root
        if len(done) == len(self._factor):
            self._factor = np.concatenate([done, np.empty((len(done) // 2, len(column)))])
        self._factor[len(done)] = component
        self.pivots.append(term)
        self.left -= component**2
        return component


class Chance:
    """What useless terms would explain of the labels, as they are left by the terms taken.

    A useless term removes from the labels' residual covariance R a weighted sum of χ² variables,
    which is close to one χ² with tr(R)²/‖R‖² degrees of freedom.

    Parameters
    ----------
    covariance : ndarray of shape (n_labels, n_labels)
        TᵀT, scaled to trace 1.
    freedom : float
        The number of rows, less that of the intercepts.
    """

    def __init__(self, covariance: Array, freedom: float) -> None:
        self.covariance = covariance.copy()
        self._freedom = freedom

    @property
    def per_term(self) -> Array:
        """What one useless term gains on each label, on average."""
        return self.covariance.diagonal().clip(min=0) / max(self._freedom, 1)

    def best_of(self, n_rivals: float, n_terms: Array | int) -> Array:
        """Return the gain that the best of so many useless blocks exceeds only rarely."""
        left = np.trace(self.covariance)
        if left <= SPENT or self._freedom < 2:
            return np.full(np.shape(n_terms), np.inf)
        shape = left**2 / np.square(self.covariance).sum()
        sizes = np.arange(np.max(n_terms, initial=0) + 1).clip(min=1)
        return chdtri(shape * sizes, LEVEL / n_rivals)[n_terms] / shape * left / self._freedom

    def remove(self, effect: Array) -> None:
        """Allow for a term that has been taken, by its effect on each label."""
        self.covariance -= np.outer(effect, effect)
        self._freedom -= 1


class Residuals:
    """What is left of the labels and of every term, once some terms have been taken.

    Parameters
    ----------
    cross : ndarray of shape (n_terms, n_labels)
        C, for terms and labels scaled so that a squared entry is a share of the labels' variance.
    varying : ndarray of shape (n_terms,)
        Marks the terms that are not constant. Their diagonal entries of G are 1.
    ridge : ndarray of shape (n_terms,)
        What is added to that diagonal.
    chance : Chance
        Is kept up to date.
    """

    def __init__(self, cross: Array, varying: Array, ridge: Array, chance: Chance) -> None:
        self.cross = np.array(cross * varying[:, None], order="F")
        self.ridged = Elimination(varying * (1 + ridge))
        # With a ridge, a copy of a pick keeps some gain. Only the plain residual tells it apart.
        self.plain = Elimination(varying * 1.0)
        self.chance = chance
        #: C before any term was taken, and what each direction of `plain` took of the labels.
        self.whole_cross = cross
        self.effects = np.empty((0, cross.shape[1]))

    def take(self, term: int, column: Array) -> tuple[float, float]:
        """Take `term`, given its column of G; return its gain with the ridge and without."""
        gain = explained = 0.0
        if (left := self.plain.left[term]) > SPENT:
            effect = self.whole_cross[term] - self.plain.factor[:, term] @ self.effects
            effect /= np.sqrt(left)
            self.effects = np.vstack([self.effects, effect])
            self.plain.remove(term, column)
            explained = float(effect @ effect)
            self.chance.remove(effect)
        if (left := self.ridged.left[term]) > SPENT:
            step = self.cross[term] / np.sqrt(left)
            component = self.ridged.remove(term, column)
            self.cross = dger(-1.0, component, step, a=self.cross, overwrite_a=True)
            gain = float(step @ step)
        return gain, explained

    def directions(self) -> Array:
        """Return, as columns, combinations of the labels whose residuals are uncorrelated.

        The one that varies most comes first, and there is at least one.
        """
        values, vectors = np.linalg.eigh(self.chance.covariance)
        return vectors[:, ::-1][:, : max(1, np.count_nonzero(values > SPENT))]

    def model(self) -> tuple[Array, Array]:
        """Return the terms taken, and their ridge coefficients for each label."""
        terms = np.array(self.ridged.pivots, dtype=np.int64)
        if not len(terms):
            return terms, self.whole_cross[terms]
        root = self.ridged.factor[:, terms]
        steps = solve_triangular(root, self.whole_cross[terms], trans="T")
        return terms, solve_triangular(root, steps)
