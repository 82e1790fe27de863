"""A block of rows as standardised terms, and the sums of a logistic model over it.

Weights have the shape (problems, outputs, terms): either many problems of one logistic output, or
one problem with a softmax over several. The last term is the constant. Whatever has a value for
each row, such as the logits, has the shape (problems, outputs, rows).
"""

from typing import Self

import numpy as np
from scipy import sparse

from skfedfs._rows import blocks
from skfedfs._utils import Array, Matrix, dense, shifted

#: A column is centred before any product if its mean lies this many deviations from zero.
_FAR = 30.0
#: Sparse rows give their Hessians faster than dense ones if less than this share is stored.
_SPARSE_HESSIANS = 0.08
#: Up to this many entries, all problems' Hessians are one product.
_AT_ONCE = 2**16


class Design:
    """Terms that are written out, centred and scaled."""

    def __init__(self, terms: Array) -> None:
        self.terms = terms

    @classmethod
    def of(cls, raw: Matrix, centre: Array, unit: Array) -> Self:
        """Return the design of ``(raw - centre) * unit``."""
        terms = np.ones((raw.shape[0], len(centre) + 1))
        np.subtract(dense(raw), centre, out=terms[:, :-1])
        terms *= np.append(unit, 1.0)
        return cls(terms)

    def times(self, weights: Array) -> Array:
        """Return the logits."""
        flat = weights.reshape(-1, weights.shape[2])
        return (flat @ self.terms.T).reshape(*weights.shape[:2], -1)

    def sums(self, values: Array) -> Array:
        """Sum `values` times each term over the rows."""
        return (values.reshape(-1, values.shape[2]) @ self.terms).reshape(*values.shape[:2], -1)

    def square_sums(self, values: Array, sums: Array) -> Array:
        """Sum `values` times each term's square, given what `sums` returns for them."""
        return (values.reshape(-1, values.shape[2]) @ self.terms**2).reshape(sums.shape)

    def hessians(self, chances: Array, counts: Array | float) -> Array:
        """Return each problem's Hessian."""
        Z = self.terms
        if chances.shape[1] > 1:
            roots = np.sqrt(counts) * np.ones_like(chances[:, :1])
            rooted = Z.T * roots[0]
            mixed = (chances[0, :, None] * rooted).reshape(-1, len(Z))
            hessian = -(mixed @ mixed.T)
            for start in range(0, len(hessian), Z.shape[1]):
                own = slice(start, start + Z.shape[1])
                hessian[own, own] += mixed[own] @ rooted.T
            return hessian[None]
        doubts = chances * (1 - chances) * counts
        if len(doubts) * Z.size <= _AT_ONCE:
            return (Z.T * doubts) @ Z
        if (doubts == doubts[..., :1]).all():  # as in the first round
            return doubts[..., :1] * (Z.T @ Z)
        hessians, weighted = np.empty((len(doubts), Z.shape[1], Z.shape[1])), np.empty_like(Z)
        for hessian, root in zip(hessians, np.sqrt(doubts), strict=True):
            np.multiply(Z, root.T, out=weighted)
            np.matmul(weighted.T, weighted, out=hessian)
        return hessians


class LazyDesign:
    """The same sums with the centring and scaling done last, so that rows are not copied.

    Sparse rows stay sparse.
    """

    def __init__(self, raw: Matrix, centre: Array, unit: Array) -> None:
        if (far := np.abs(centre * unit) > _FAR).any():
            shift = centre * far
            raw, centre = shifted(raw, shift), centre - shift
        self.raw, self.centre, self.unit = raw, centre, unit

    def times(self, weights: Array) -> Array:
        """Return the logits."""
        flat = weights.reshape(-1, weights.shape[2])
        slopes = flat[:, :-1] * self.unit
        logits = np.add(
            (self.raw @ slopes.T).T, (flat[:, -1] - slopes @ self.centre)[:, None], order="C"
        )
        return logits.reshape(*weights.shape[:2], -1)

    def sums(self, values: Array) -> Array:
        """Sum `values` times each term over the rows."""
        flat = values.reshape(-1, values.shape[2])
        totals = flat.sum(axis=1, keepdims=True)
        sums = (flat @ self.raw - totals * self.centre) * self.unit
        return np.hstack([sums, totals]).reshape(*values.shape[:2], -1)

    def square_sums(self, values: Array, sums: Array) -> Array:
        """Sum `values` times each term's square, given what `sums` returns for them."""
        raw = self.raw.power(2) if sparse.issparse(self.raw) else self.raw**2
        squares, offset = sums.copy(), self.centre * self.unit
        about_zero = (values.reshape(-1, values.shape[2]) @ raw).reshape(*values.shape[:2], -1)
        squares[..., :-1] = about_zero * self.unit**2
        squares[..., :-1] -= offset * (2 * sums[..., :-1] + offset * sums[..., -1:])
        return squares

    def hessians(self, chances: Array, counts: Array | float) -> Array:
        """Return each problem's Hessian."""
        raw, (n_problems, n_outputs, n_rows) = self.raw, chances.shape
        thin = sparse.issparse(raw) and raw.nnz < _SPARSE_HESSIANS * n_rows * raw.shape[1]
        if thin and n_outputs == 1:
            return self._sparse_hessians(chances * (1 - chances) * counts)
        counts, start = np.broadcast_to(counts, (n_problems, 1, n_rows)), 0
        hessians = np.zeros((n_problems, *[n_outputs * (raw.shape[1] + 1)] * 2))
        for (block,) in blocks(raw, width=n_outputs * raw.shape[1]):
            rows = slice(start, start := start + block.shape[0])
            design = Design.of(block, self.centre, self.unit)
            hessians += design.hessians(chances[..., rows], counts[..., rows])
        return hessians

    def _sparse_hessians(self, doubts: Array) -> Array:
        scaled = self.raw.copy()
        scaled.data *= self.unit[scaled.indices]
        flipped, offset = scaled.T.tocsr(), self.centre * self.unit
        entries, edges = flipped.data, self.sums(doubts)[:, 0]
        hessians = np.empty((*edges.shape, edges.shape[1]))
        hessians[:, -1] = hessians[:, :, -1] = edges
        for hessian, doubt, edge in zip(hessians, doubts[:, 0], edges, strict=True):
            flipped.data = entries * doubt[flipped.indices]
            cross = np.outer(offset, edge[:-1] + offset * edge[-1] / 2)
            hessian[:-1, :-1] = (flipped @ scaled).toarray() - cross - cross.T
        return hessians
