"""The terms through which a column enters a curve. They need no scaling and no imputation.

A column is mapped to r in [0, 1], linearly between its knots and flat beyond them, so that a wild
value counts as an ordinary high or low one. Its terms are r, up to two bends |r - c| at the knots
near its quartiles, and a mark for a missing value. A missing value is the mean of each other term.
"""

import numpy as np
from scipy import sparse

from skfedfs._utils import Array, Matrix

#: The quantiles at which a column has its knots.
LEVELS = (0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99)
#: The kinds of term.
LINE, BEND, MISSING = range(3)
#: A column gets a term for missing values if more than this share of it is missing.
OFTEN_MISSING = 0.02
#: How many values are mapped at once, so that the work stays in the processor's cache.
_CHUNK = 2**13


class Curves:
    """The terms of every column: first each column's r, then the bends, then the marks.

    Every term is measured from its value at x = 0, which keeps a sparse matrix sparse. A column of
    two values has r alone, and a constant column's r is always 0.

    Parameters
    ----------
    summary : ndarray of shape (ROWS, n_features)
        The result of `CurveKnots`, which is all that must be stored or sent. For each column it
        holds the knots, the share that is missing, and the means and then the deviations of r and
        the two bends. ``summary[:, kept]`` describes the same terms for fewer columns.

    Attributes
    ----------
    knots : ndarray of shape (7, n_features)
        In the columns' own units, rising. Where values tie, a knot repeats.
    columns, kinds : ndarray of shape (n_terms,)
        Each term's column, and whether it is a LINE, a BEND or a mark for MISSING.
    means, deviations : ndarray of shape (n_terms,)
        Of the terms over the pooled rows. They come from histograms, and so are close, not exact.
    """

    ROWS = len(LEVELS) + 7
    #: The most terms that one column has.
    MOST_TERMS = 4

    def __init__(self, summary: Array) -> None:
        self.summary, self.n_features = summary, summary.shape[1]
        self.knots = knots = np.sort(summary[: len(LEVELS)], axis=0)
        self._widths = np.diff(knots, axis=0)
        ranks = np.vstack([np.zeros(self.n_features), np.cumsum(self._widths > 0, axis=0)])
        last, span = ranks[-1], knots[-1] - knots[0]
        self._places = (ranks / last.clip(min=1) + (knots - knots[0]) / np.where(last, span, 1)) / 2
        self._slopes = np.diff(self._places, axis=0) / np.where(self._widths, self._widths, 1)
        self._zero = self._mapped(np.zeros(self.n_features), slice(None))

        # The quartiles' knots, or the nearest that have others on both sides.
        inner = np.minimum(ranks[[2, 4]].clip(min=1), last - 1)
        self._corners = np.take_along_axis(self._places, (ranks >= inner[:, None]).argmax(1), 0)
        missing = summary[len(LEVELS)].clip(0, 1)
        marked = (missing > OFTEN_MISSING) & (missing < 1)
        used = np.array([np.ones_like(marked), last > 1, inner[1] > inner[0], marked])
        self._rows, self.columns = used.nonzero()
        self.kinds = np.array([LINE, BEND, BEND, MISSING])[self._rows]
        self._bent, self._marked = (self.columns[self.kinds == kind] for kind in (BEND, MISSING))
        self._bends = self._corners[used[1:3]]
        self._bends_at_zero = np.abs(self._zero[self._bent] - self._bends)
        self.means = np.vstack([summary[-6:-3], missing])[used]
        self.deviations = np.vstack([summary[-3:], np.sqrt(missing * (1 - missing))])[used]

    def __len__(self) -> int:
        return len(self.columns)

    def terms(self, X: Matrix) -> Matrix:
        """Return the terms of a block of float64 rows, which may hold NaN. CSR stays CSR."""
        if sparse.issparse(X):
            return self._sparse_terms(X)
        width, end = self.n_features, self.n_features + len(self._bent)
        terms, step = np.empty((len(X), len(self))), max(1, _CHUNK // max(width, 1))
        for start in range(0, len(X), step):
            rows, out = X[start : start + step], terms[start : start + step]
            r = self._mapped(rows, slice(None))
            np.subtract(r, self._zero, out=out[:, :width])
            bends = np.abs(r.take(self._bent, axis=1) - self._bends)
            np.subtract(bends, self._bends_at_zero, out=out[:, width:end])
            out[:, end:] = np.isnan(rows.take(self._marked, axis=1))
            np.copyto(out, self.means, where=np.isnan(out))
        return terms

    def shapes(self, values: Array, columns: Array) -> Array:
        """Return r and both bends, used or not, of single recorded values of these columns."""
        r, zero, corners = self._mapped(values, columns), self._zero[columns], self._corners
        bends = np.abs(r - corners[:, columns]) - np.abs(zero - corners[:, columns])
        return np.vstack([r - zero, bends])

    def functions(self, weights: Array) -> tuple[Array, Array]:
        """Say what each column adds to ``terms(X) @ weights.T``, for weights (n_outputs, n_terms).

        Returns
        -------
        at_knots : ndarray of shape (n_outputs, 7, n_features)
            What it adds at each knot. That is linear between the knots, and flat beyond them.
        if_missing : ndarray of shape (n_outputs, n_features)
            What it adds if it is missing.
        """
        spread = np.zeros((len(weights), self.MOST_TERMS, self.n_features))
        spread[:, self._rows, self.columns] = weights
        columns = np.tile(np.arange(self.n_features), len(LEVELS))
        shapes = self.shapes(self.knots.ravel(), columns).reshape(3, *self.knots.shape)
        if_missing = (spread[:, :3] * self.summary[-6:-3]).sum(axis=1) + spread[:, 3]
        return np.einsum("otj,tkj->okj", spread[:, :3], shapes), if_missing

    def hinges(self, at_knots: Array) -> tuple[Array, Array]:
        """Write such functions as ``at_knots[:, 0] + Σ coefficient · max(x - knot, 0)``.

        Returns the knots, with NaN for each that repeats or is a constant column's, and the
        coefficients, in the shape of `at_knots`.
        """
        last = np.vstack([self._widths > 0, self.knots[-1] > self.knots[0]])
        slopes = np.diff(at_knots, axis=1) / np.where(self._widths, self._widths, 1)
        coefficients, before = np.zeros_like(at_knots), np.zeros_like(at_knots[:, 0])
        for k in range(len(LEVELS)):
            after = np.where(last[k], slopes[:, k] if k < len(LEVELS) - 1 else 0.0, before)
            coefficients[:, k], before = after - before, after
        return np.where(last, self.knots, np.nan), coefficients

    def _mapped(self, values: Array, columns: Array | slice) -> Array:
        """Return r of values whose last axis runs over `columns`."""
        with np.errstate(over="ignore"):
            along = values[..., None, :] - self.knots[:-1, columns]
        np.maximum(along, 0.0, out=along)
        np.minimum(along, self._widths[:, columns], out=along)
        return np.einsum("...kj,kj->...j", along, self._slopes[:, columns])

    def _sparse_terms(self, X: Matrix) -> Matrix:
        terms = sparse.csr_array(X[:, self.columns])
        for start in range(0, terms.nnz, _CHUNK):
            values, at = terms.data[start : start + _CHUNK], terms.indices[start : start + _CHUNK]
            gaps = np.isnan(values)
            found = np.choose(self._rows[at], [*self.shapes(values, self.columns[at]), gaps])
            values[:] = np.where(np.isnan(found), self.means[at], found)
        terms.eliminate_zeros()
        return terms
