"""The cross-entropy of linear models on a block of rows, with its gradient and curvature.

Weights have the shape (problems, outputs, terms): either many problems of one logistic output, or
one problem with a softmax over several.
"""

import numpy as np
from scipy import sparse
from scipy.special import expit, log_softmax

from skfedfs._utils import Array, Matrix, dense


def hinges(X: Matrix, knots: Array, usable: Array) -> Array:
    """Return max(x − q, 0) for each usable knot q, in the order of ``knots[usable]``."""
    return np.maximum(dense(X[:, usable.nonzero()[1]]) - knots[usable], 0)


class Design:
    """A block of rows as standardised terms: the columns, any hinges, and a constant.

    Sparse rows stay sparse. Only their full columns are centred; the rest get an `offset`.
    """

    def __init__(self, X: Matrix, centre: Array, scale: Array, bends: Array) -> None:
        """`scale` covers the columns and their `bends`."""
        n_rows, width = X.shape
        self.offset = np.zeros(len(scale) + 1)
        if sparse.issparse(X):
            shift = np.where(np.abs(centre) > scale[:width], centre, 0.0)
            ones = sparse.csr_array(np.ones((n_rows, 1)))
            parts = [X - ones @ sparse.csr_array(shift[None]), sparse.csr_array(bends), ones]
            self.terms = sparse.hstack(parts, format="csr")
            self.terms.data /= np.r_[scale, 1.0][self.terms.indices]
            self.offset[:width] = (centre - shift) / scale[:width]
        else:
            self.terms = np.hstack([X - centre, bends, np.ones((n_rows, 1))])
            self.terms[:, :-1] /= scale

    def times(self, weights: Array) -> Array:
        """Return the logits, as (rows, problems, outputs)."""
        flat = weights.reshape(-1, weights.shape[-1]).T
        return (self.terms @ flat - self.offset @ flat).reshape(-1, *weights.shape[:-1])

    def sums(self, values: Array, power: int = 1) -> Array:
        """Sum `values` times each term, or its square, over the rows."""
        flat = values.reshape(len(values), -1)
        total = (self.terms.T @ flat).T
        if power == 2:
            squares = self.terms.power(2) if sparse.issparse(self.terms) else self.terms**2
            total = (squares.T @ flat).T - 2 * self.offset * total
        total += np.outer(flat.sum(axis=0), (-self.offset) ** power)
        return total.reshape(*values.shape[1:], -1)

    def hessians(self, chances: Array, recorded: Array) -> Array:
        """Return the lower triangle of each problem's Hessian."""
        Z = dense(self.terms) - self.offset
        n_outputs, width = chances.shape[2], Z.shape[1]
        lower = np.tri(n_outputs * width, dtype=bool)
        if n_outputs == 1:
            roots = np.sqrt(chances * (1 - chances) * recorded)[:, :, 0]
            weighted = (Z * root[:, None] for root in roots.T)
            return np.array([(each.T @ each)[lower] for each in weighted])
        mixed = (chances[:, 0, :, None] * Z[:, None, :]).reshape(len(Z), -1)
        hessian = -(mixed.T @ mixed)
        for start in range(0, len(hessian), width):
            own = slice(start, start + width)
            hessian[own, own] += mixed[:, own].T @ Z
        return hessian[lower][None]


def cross_entropy(logits: Array, truth: Array, recorded: Array) -> tuple[Array, Array]:
    """Return each problem's summed loss, and the probabilities."""
    if logits.shape[2] > 1:
        logs = log_softmax(logits, axis=2)
        return -(truth * logs).sum(axis=(0, 2)), np.exp(logs)
    against = logits * (1 - 2 * truth)
    losses = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
    return (losses * recorded).sum(axis=(0, 2)), expit(logits)
