"""How Fed-AGFDO scores the candidates of its search."""

from collections.abc import Callable

import numpy as np

from skfedfs._utils import Array
from skfedfs.federation import Arrays
from skfedfs.selectors.manifold._fitness import SharedWeightFitness

#: An estimate saves time while the active columns' part of the factor has this many entries.
_WORTH_ESTIMATING = 100_000


class Guided:
    """J of a weight vector, plus a penalty on its distance from the global vector."""

    def __init__(self, state: Arrays, guide: Array | None, consistency: float) -> None:
        self.base = SharedWeightFitness(state)
        self.guide = None
        if guide is not None:
            guide = guide.clip(0, 1)  # compression can leave entries outside
            self.guide, self._total = guide[state["columns"]], guide.sum()
            self._rate = consistency / len(guide)

    def over(self, columns: Array, dtype: type = np.float64) -> Callable[[Array], Array]:
        """Return a function of rows that each hold a vector at `columns`, and zeros elsewhere."""
        base = self.base.over(columns, dtype)
        if self.guide is None:
            return base
        guide: Array = self.guide[columns].astype(dtype, copy=False)
        rates: Array = np.full(len(columns), self._rate, dtype)
        elsewhere = self._rate * (self._total - self.guide[columns].sum())

        def evaluate(weights: Array) -> Array:
            values = base(weights)
            return values + (np.abs(weights - guide) @ rates + elsewhere) * np.maximum(values, 1)

        return evaluate

    def of(self, weights: Array) -> float:
        """Score one vector."""
        columns = weights.nonzero()[0]
        return float(self.over(columns)(weights[None, columns])[0])


class Decoding:
    """Scores candidates by the weights max(0, lowest + reach·candidate), scaled to at most 1.

    Most columns soon decode to zero in every candidate, and then cost nothing. The fitness is
    narrowed to the active ones, anew only when one joins them or a good part has left.
    """

    def __init__(self, fitness: Guided, lowest: Array, reach: float, fallback: float) -> None:
        self.fitness, self.fallback = fitness, fallback
        #: A weight is in proportion to how far the candidate lies above this.
        self._zero_at = -lowest / max(reach, 1e-300)
        self._narrow(np.arange(0))

    def __call__(self, population: Array) -> Array:
        """Return the fitness of each row."""
        active = self._active(population)
        kept = np.count_nonzero(active[self._columns])
        if not 0.8 * len(self._columns) <= kept == np.count_nonzero(active):
            self._narrow(active.nonzero()[0])
        chosen = population.take(self._columns, axis=1).astype(np.float64)
        return self._score(chosen, self._chosen_zero_at, self._evaluate)

    def estimate(self, population: Array) -> Array | None:
        """Return the fitness in single precision, or None if that saves no time or overflows."""
        columns, base = self._active(population).nonzero()[0], self.fitness.base
        if base.root is not None or len(columns) * base.factor.shape[1] < _WORTH_ESTIMATING:
            return None
        with np.errstate(all="ignore"):
            zero_at = self._zero_at[columns].astype(np.float32)
            evaluate = self.fitness.over(columns, np.float32)
            values = self._score(population.take(columns, axis=1), zero_at, evaluate)
        return values if np.isfinite(values).all() else None

    def _active(self, population: Array) -> Array:
        return population.max(axis=0)[: len(self._zero_at)] > self._zero_at

    def _narrow(self, columns: Array) -> None:
        self._columns, self._chosen_zero_at = columns, self._zero_at[columns]
        self._evaluate = self.fitness.over(columns)

    def _score(self, weights: Array, zero_at: Array, evaluate: Callable[[Array], Array]) -> Array:
        np.maximum(weights, zero_at, out=weights)
        weights -= zero_at
        largest = weights.max(axis=1, initial=0)
        if np.count_nonzero(largest) == len(largest):
            weights /= largest[:, None]
            return evaluate(weights)
        weights /= np.where(largest > 0, largest, 1)[:, None]
        return np.where(largest > 0, evaluate(weights), self.fallback)
