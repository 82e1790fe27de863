"""P-values of blocks of terms, from centred sums alone.

A block's statistic is the share of the whitened labels that it explains beyond the picks, which is
Pillai's trace. Two corrections keep useless columns out of its tail. A rare column and a rare label
meet in a count of rows, so their part is taken as a Poisson deviance. And a column that varies most
at the sites where a label does, or repeats with it over a patient's rows, is noisier than the
totals say, so its part is scaled down.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import betainc

from skfedfs._utils import Array
from skfedfs.selectors.forward._blocks import Blocks, sweep
from skfedfs.selectors.forward._residuals import SPENT, Elimination, Residuals
from skfedfs.summaries import mean_of

#: The chance that any useless block is taken to give the labels away.
_BEYOND_DOUBT = 0.01


def _tail_factor(u: Array) -> Array:
    """Return the Poisson deviance over z², for a count that is 1 + u times its mean, if u > 0."""
    u = u.clip(min=1e-4)  # below which rounding would show
    return 2 * ((1 + u) * np.log1p(u) - u) / u**2


@dataclass(frozen=True, eq=False)
class Noise:
    """How useless terms behave against the labels."""

    #: TᵀT, for the labels as the search scales them.
    covariance: Array
    #: The number of rows, less that of the intercepts.
    freedom: float
    term_skews: Array
    label_skews: Array
    #: For each term and label, the variance of their product's sum over that of equal sites
    #: and independent rows.
    inflation: Array

    def discounted(self, terms: Array, steps: Array) -> Array:
        """Return blocks' gains on each label with both corrections, from their terms' steps."""
        skews = mean_of(self.label_skews, np.sqrt(self.covariance.diagonal().clip(min=0)))
        factors = _tail_factor(steps * self.term_skews[terms] * skews[:, None, None])
        return (steps**2 * factors / np.moveaxis(self.inflation[terms], -1, 0)).sum(axis=1)


class Significance:
    """Tests blocks against the labels. `inner` holds the entries of G at ``blocks.inner()``."""

    def __init__(self, blocks: Blocks, inner: Array, varying: Array, noise: Noise) -> None:
        self._blocks, self._noise = blocks, noise
        # What is rare goes first, in blocks and among labels, and so keeps its own skew.
        self._stacks = []
        for (members, terms), gram in zip(blocks.stacks, blocks.grams(inner, varying), strict=True):
            order = np.argsort(-np.abs(noise.term_skews[terms]).round(6), axis=0, kind="stable")
            gram = gram[order[:, None], order, np.arange(len(members))]
            self._stacks.append((members, np.take_along_axis(terms, order, 0), gram))
        spread = noise.covariance.diagonal()
        unit = (spread > 0) / np.sqrt(np.where(spread > 0, spread, 1))
        correlations = noise.covariance * np.outer(unit, unit)
        labels, shares = Elimination(correlations.diagonal()), []
        for label in np.argsort(-np.abs(noise.label_skews).round(6), kind="stable").tolist():
            if labels.left[label] > SPENT:
                shares.append(labels.left[label])
                labels.remove(label, correlations[label])
        self._labels = at = np.array(labels.pivots)
        self._unit, self._correlations = unit[at], correlations[np.ix_(at, at)]
        self._label_skews = noise.label_skews[at] / np.sqrt(shares)

    def of_others(self, residuals: Residuals, wanted: Array) -> Array:
        """Return the p-value of each of these blocks, given all that is taken."""
        found, factor, effects = (
            np.ones(len(self._blocks)),
            residuals.plain.factor,
            residuals.effects,
        )
        asked, root = np.zeros(len(found), dtype=bool), self._root(effects)
        asked[wanted] = True
        for members, terms, gram in self._stacks:
            if (at := asked[members]).any():
                terms, known = terms[:, at], factor[:, terms[:, at]]
                gram = gram[..., at] - np.einsum("kib,kjb->ijb", known, known)
                cross = residuals.whole_cross[terms] - np.tensordot(known, effects, (0, 0))
                steps, ranks = self._steps(gram, cross, root)
                found[members[at]] = self._p(terms, steps, ranks, len(effects))
        return found[wanted]

    def of_taken(self, residuals: Residuals, kept: Array) -> Array:
        """Return the p-value of each of these blocks, which are taken, given the rest of them."""
        pivots = np.array(residuals.plain.pivots, dtype=np.intp)
        factor, effects = residuals.plain.factor, residuals.effects
        if not (stay := np.isin(self._blocks.owners[pivots], kept)).all():
            pivots = pivots[stay]
            basis = np.linalg.qr(factor[:, pivots])[0].T
            factor, effects = basis @ factor, basis @ effects
        found, owners = np.ones(len(self._blocks)), self._blocks.owners[pivots]
        if not len(pivots):
            return found[kept]
        # A row of the inverse is a direction that one term has and no other.
        inverse, root = (
            solve_triangular(factor[:, pivots], np.eye(len(pivots))),
            self._root(effects),
        )
        inverse /= np.linalg.norm(inverse, axis=1, keepdims=True)
        for members, terms, _ in self._stacks:
            if (at := np.isin(members, owners)).any():
                terms = terms[:, at]
                gram = np.empty((len(terms), *terms.shape))
                cross = np.empty((*terms.shape, effects.shape[1]))
                for place, block in enumerate(members[at]):
                    own = inverse[owners == block]
                    own = np.linalg.qr(own.T)[0].T if len(own) > 1 else own
                    parts = own @ factor[:, terms[:, place]]
                    gram[..., place], cross[:, place] = parts.T @ parts, parts.T @ (own @ effects)
                steps, ranks = self._steps(gram, cross, root)
                # The labels are whitened as they would be had the block not been taken.
                wider = np.linalg.cholesky(
                    np.einsum("lib,ljb->bij", steps, steps) + np.eye(len(terms))
                )
                steps = np.linalg.solve(wider, steps.T).T
                found[members[at]] = self._p(terms, steps, ranks, len(effects) - ranks)
        return found[kept]

    def giveaways(self, residuals: Residuals, wanted: Array, bars: Array) -> Array:
        """Return those of these blocks of which the labels explain more than some term's bar."""
        found, root = [np.empty(0, dtype=np.intp)], self._root(residuals.effects[:0])
        for members, terms, gram in self._stacks:
            if (at := np.isin(members, wanted)).any():
                steps, ranks = self._steps(gram[..., at], residuals.whole_cross[terms[:, at]], root)
                left = 1 - np.linalg.eigvalsh(np.einsum("lib,ljb->bij", steps, steps))[:, -1]
                fitted = (len(root) + ranks) / self._noise.freedom  # what chance explains
                sure = self._p(terms[:, at], steps, ranks, 0) < _BEYOND_DOUBT / len(self._blocks)
                bar = bars[terms[:, at]].min(axis=0)
                found.append(members[at][sure & (left < (1 - bar) * (1 - fitted))])
        return np.concatenate(found)

    def _root(self, effects: Array) -> Array:
        """Factorise the labels' covariance, as terms with these effects leave it."""
        effects = effects[:, self._labels] * self._unit
        left = self._correlations - effects.T @ effects
        try:
            return np.linalg.cholesky(left + SPENT * np.eye(len(left)))
        except np.linalg.LinAlgError:  # a perfect fit, and rounding beyond it
            lowest = np.linalg.eigvalsh(left)[0]
            return np.linalg.cholesky(left + (SPENT + 2 * abs(lowest)) * np.eye(len(left)))

    def _steps(self, gram: Array, cross: Array, root: Array) -> tuple[Array, Array]:
        """Return the correlations of whitened terms and labels, and the blocks' ranks."""
        flat = (cross[..., self._labels] * self._unit).reshape(-1, len(root))
        steps = solve_triangular(root, flat.T, lower=True).reshape(len(root), *gram.shape[1:])
        return steps, sweep(gram, steps)

    def _p(self, terms: Array, steps: Array, ranks: Array, n_given: Array | int) -> Array:
        noise, n_labels = self._noise, len(self._labels)
        inflation = np.moveaxis(noise.inflation[terms][..., self._labels], -1, 0)
        u = steps * noise.term_skews[terms] * self._label_skews[:, None, None]
        trace = (steps**2 * _tail_factor(u) / inflation).sum(axis=(0, 1))
        most = np.minimum(ranks, n_labels)
        used, spare = ranks * n_labels, most * (noise.freedom - n_given) - ranks * n_labels
        left = (1 - trace / most.clip(min=1)).clip(0, 1)
        found = betainc(spare.clip(min=1) / 2, used.clip(min=1) / 2, left)
        return np.where(spare >= 1, found, 1.0)
