"""Sums that describe each column: its shape, and how its level and spread differ by client."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from skfedfs._rows import blocks
from skfedfs._utils import Array, Matrix
from skfedfs.federation import Arrays, ClientHalf, Method, Plan, Total, check_arrays
from skfedfs.summaries import AfterSummary, Moments, Summary

#: The rows of the result. The last four add up over the clients at which a column can be judged:
#: one for each, the logarithm of its deviation there, the square of that, and of its kurtosis.
PROFILE = (
    *("count", "mean", "variance", "between", "skewness", "kurtosis"),
    *("judged", "log_spread", "log_spread_squared", "log_kurtosis"),
)
#: With fewer values than this, a client's level and spread say little.
FEWEST_VALUES = 20


def profile_method(n_features: int) -> Method:
    """Build the method: pooled moments, then sums in their units."""
    return _Unweighted(Moments(n_features), _Shape)


class _Unweighted(AfterSummary):
    def update(self, *arguments: Any, weights: Array | None = None) -> Arrays:  # type: ignore[override]
        return super().update(*arguments)


def _power_sums(X: Matrix, centre: Array, unit: Array) -> Array:
    """Sum the powers 0 to 4 of (x − centre) / unit for each column, leaving NaN out."""
    width, sums = X.shape[1], np.zeros((5, X.shape[1]))
    for (block,) in blocks(X):
        if sparse.issparse(block):
            at, values = block.indices, (block.data - centre[block.indices]) / unit[block.indices]
            zeros = block.shape[0] - np.bincount(at, minlength=width)
            sums += zeros * np.where(zeros > 0, -centre / unit, 0) ** np.arange(5)[:, None]
            add = partial(np.bincount, at, minlength=width)
        else:
            values, add = (block - centre) / unit, partial(np.sum, axis=0)
        terms, values = 1.0 * ~np.isnan(values), np.nan_to_num(values)
        for power in range(5):
            sums[power] += add(terms)
            terms *= values
    return sums


class _Shape(Method, ClientHalf):
    exact = in_blocks = True

    def __init__(self, moments: Array) -> None:
        self.moments = moments

    def server(self, sizes: list[int], rng: np.random.Generator) -> Summary:
        return _ShapeServer(self.moments)

    def plan(self, request: Arrays) -> Plan:
        check_arrays(request, {})
        return Plan({"shape": (7, self.moments.shape[1])}, averaged=False, nature="statistic")

    def update(
        self, X: Matrix, Y: Matrix, state: Arrays, request: Arrays, rng: np.random.Generator
    ) -> Arrays:
        _, mean, variance = self.moments
        unit = np.sqrt(np.where(variance > 0, variance, 1.0))
        n, first, _, third, fourth = _power_sums(X, mean, unit)
        level = first / np.maximum(n, 1)
        _, _, square, _, quartic = _power_sums(X, mean + level * unit, unit) / np.maximum(n, 1)
        judged = (n >= FEWEST_VALUES) & (square > 1e-20) & (variance > 0)
        square, quartic = np.where(judged, [square, quartic], 1.0)
        spread = judged * np.log(unit * np.sqrt(square))
        own = [judged, spread, spread**2, np.log(quartic / square**2)]
        return {"shape": np.array([n * level**2, third, fourth, *own])}


class _ShapeServer(Summary):
    def __init__(self, moments: Array) -> None:
        self._moments = moments

    def receive(self, total: Total) -> None:
        shape, (count, _, variance) = total.arrays["shape"], self._moments
        shape[:3] *= (variance > 0) / np.maximum(count, 1)
        self.result, self.has_result = np.vstack([self._moments, shape]), True
