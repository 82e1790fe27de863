"""Pooled means and variances from sums."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skfedfs._utils import Array, Matrix
from skfedfs.federation import Arrays, ClientHalf, Method, Plan, Total, check_arrays
from skfedfs.summaries._chaining import Summary
from skfedfs.summaries._sums import mean_of, weighted_blocks, whole

#: Sums are taken again about the mean if a variance is below this share of its mean square.
_CANCELS = 1e-6


def column_sums(
    X: Matrix, shift: Array | None = None, unit: Array | None = None, weights: Array | None = None
) -> Arrays:
    """Return each column's count ``n``, and the sums ``x`` and ``xx`` of (x − shift) / unit.

    NaN is left out, and a row counts as often as its weight says. A sparse matrix stays sparse.
    """
    width = X.shape[1]
    shift = np.zeros(width) if shift is None else shift
    unit = np.ones(width) if unit is None else unit
    n, x, xx = np.zeros((3, width))
    made = 0 if sparse.issparse(X) else 16 * width  # small blocks stay in the cache
    with np.errstate(over="ignore"):
        for block, w in weighted_blocks(X, weights=weights, width=made):
            w = np.ones(block.shape[0]) if w is None else w
            if sparse.issparse(block):
                known = ~np.isnan(block.data)
                at = block.indices[known]
                values = (block.data[known] - shift[at]) / unit[at]
                each = np.repeat(w, np.diff(block.indptr))
                full = np.bincount(block.indices, minlength=width) == block.shape[0]
                zeros = np.where(full, 0.0, w.sum() - np.bincount(block.indices, each, width))
                each = each[known]
                blank = np.where(zeros > 0, -shift / unit, 0.0)
                n += zeros + np.bincount(at, each, width)
                x += zeros * blank + np.bincount(at, each * values, width)
                xx += zeros * blank**2 + np.bincount(at, each * values * values, width)
            else:
                values = (block - shift) / unit
                gaps = np.isnan(values)
                values[gaps] = 0.0
                weighted = values if weights is None else values * w[:, None]
                n += w @ ~gaps if gaps.any() else w.sum()
                x += w @ values
                xx += np.einsum("ij,ij->j", weighted, values)
    return {"n": n, "x": x, "xx": xx}


def spread_of(n: Array | float, x: Array, xx: Array, shift: Array | float = 0.0) -> Array:
    """Return each column's sum of squares about its mean: 0 where only rounding is left."""
    spread = xx - x * mean_of(x, n)
    rounding = np.maximum(1e-10 * xx, n * (4 * np.spacing(shift)) ** 2)
    return np.where(spread > rounding, spread, 0.0)


@dataclass
class Moments(Method, ClientHalf):
    """Finds each column's count, mean and variance, which are the rows of its `result`.

    That takes one round, or two if an offset would cancel. Without `variances` they are 0.
    """

    n_features: int
    variances: bool = True

    exact = in_blocks = merges = True
    max_rounds = 2

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the result."""
        return 3, self.n_features

    def server(self, sizes: list[int], rng: np.random.Generator) -> Summary:
        return _MomentServer()

    def plan(self, request: Arrays) -> Plan:
        check_arrays(request, {"shift": (self.n_features,)} if request else {})
        shapes = dict.fromkeys(["n", "x", "xx"][: 2 + self.variances], (self.n_features,))
        return Plan(dict(shapes), averaged=False, nature="statistic", counts=("n",))

    def update(
        self,
        X: Matrix,
        Y: Matrix,
        state: Arrays,
        request: Arrays,
        rng: np.random.Generator,
        weights: Array | None = None,
    ) -> Arrays:
        sums = self._sums(X, Y, state, request.get("shift"), weights)
        if not self.variances:
            del sums["xx"]
        if not all(np.isfinite(each).all() for each in sums.values()):
            raise ValueError("The sums of a column overflow. Scale it down.")
        return sums

    def _sums(
        self, X: Matrix, Y: Matrix, state: Arrays, shift: Array | None, weights: Array | None
    ) -> Arrays:
        return column_sums(X, shift, weights=weights)


class _MomentServer(Summary):
    def receive(self, total: Total) -> None:
        self.n_rows = total.n_rows
        n, x = whole(total.arrays["n"]), total.arrays["x"]
        xx, shift = total.arrays.get("xx", np.zeros_like(x)), self.asked.get("shift", 0.0)
        mean, spread = shift + mean_of(x, n), spread_of(n, x, xx, shift)
        if not self.asked and (cancels := spread < _CANCELS * xx).any():
            self.asked = {"shift": np.where(cancels, mean, 0.0)}
            return
        self.result, self.has_result = np.array([n, mean, mean_of(spread, n)]), True
