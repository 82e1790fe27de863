"""The halves of a method that needs the pooled products of every pair of features and labels.

The pooled means and variances come first, and then one exact sum of the products of the
standardised columns. Standardising keeps large offsets from cancelling.
"""

from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np

from skfedfs._utils import Array, Matrix, dense
from skfedfs.baselines._linear import TOO_WIDE, divide
from skfedfs.baselines._one_round import OneRoundServer
from skfedfs.federation import Arrays, ClientHalf, Method, Plan, ServerHalf, Setting, Total
from skfedfs.summaries import AfterSummary, Moments

_BLOCK = 2**21


class PooledProducts(Method, ClientHalf):
    """A subclass says how standardised features are coded, and scores their moments."""

    exact = True
    memory_advice = TOO_WIDE

    def __init__(self, setting: Setting, selector: Any, moments: Array) -> None:
        self.n_features, self.selector = setting.n_features, selector
        self.width = setting.n_features + setting.n_labels
        self.mean, self.scale = moments[1], divide(1, np.sqrt(moments[2]))

    @classmethod
    def after_moments(cls, setting: Setting, selector: Any) -> Method:
        """Build the whole method, with the parameters of `selector`."""
        return AfterSummary(Moments(setting.n_features), partial(cls, setting, selector))

    def code(self, standardised: Array) -> Array:
        """Return the values to multiply, for some rows of standardised features."""
        return standardised

    @abstractmethod
    def score(self, means: Array, products: Array, n_rows: int, rng: np.random.Generator) -> Array:
        """Score the features from the means and mean products of coded features, then labels."""

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        return OneRoundServer(partial(self._score_total, rng))

    def memory(self, sizes: list[int], n_workers: int, density: float | None) -> float:
        return 8 * self.width**2 * (6 + 3 * n_workers + len(sizes) / 2)

    def plan(self, request: Arrays) -> Plan:
        if request:
            raise ValueError("This method's request holds no arrays.")
        n_products = self.width * (self.width + 1) // 2
        shapes: dict[str, tuple[int, ...]] = {"sums": (self.width,), "products": (n_products,)}
        return Plan(shapes, averaged=False, nature="statistic")

    def update(
        self, X: Matrix, Y: Matrix, state: Arrays, request: Arrays, rng: np.random.Generator
    ) -> Arrays:
        sums, products = np.zeros(self.width), np.zeros((self.width, self.width))
        step = max(64, _BLOCK // self.width)
        for start in range(0, X.shape[0], step):
            x, y = dense(X[start : start + step]), dense(Y[start : start + step])
            block = np.hstack([self.code((x - self.mean) * self.scale), y])
            sums += block.sum(axis=0)
            products += block.T @ block
        return {"sums": sums, "products": products[np.tri(self.width, dtype=bool)]}

    def _score_total(self, rng: np.random.Generator, total: Total) -> Array:
        means = total.arrays["sums"] / total.n_rows
        lower = np.tri(len(means), dtype=bool)
        products = np.empty(lower.shape)
        products[lower] = products.T[lower] = total.arrays["products"] / total.n_rows
        return self.score(means, products, total.n_rows, rng)
