"""How Fed-AGFDO scores the candidates of its search."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skfedfs._utils import Array, Matrix
from skfedfs.selectors.manifold._fitness import SharedWeightFitness

#: A search is narrowed to a multiple of this many columns.
_STEP = 64
#: The fewest columns beyond the active ones, so that a new one seldom forces a change.
_SPARE = 4
#: Up to this many columns, their own square matrix is cheaper than the factor.
_FEW = 128


class Guided(NamedTuple):
    """J of a weight vector, plus `rate` times its distance from the global vector, relative to J.

    `guide` is that vector at the client's columns, and `elsewhere` its sum over the others.
    Without a global vector, `rate` is None.
    """

    base: SharedWeightFitness
    guide: Array
    elsewhere: float
    rate: float | None

    def of(self, weights: Array) -> float:
        """Score one vector."""
        value = self.base.of(weights)
        distance = np.abs(weights - self.guide).sum() + self.elsewhere
        return float(value + (self.rate or 0) * distance * max(value, 1))


class Decoding:
    """Scores a stack of populations by the weights max(0, candidate − zero_at).

    With `fallbacks` the weights are scaled to a largest of 1, and a candidate without any gets
    its client's fallback. Most columns soon decode to zero in every candidate, so each client is
    narrowed to those that do not, and to the nearest others. The columns come first in the
    working arrays: sums over them then run in order, and a stack's padding changes no bit.
    """

    def __init__(self, clients: Sequence[Guided], zero_at: Array, fallbacks: Array | None) -> None:
        self._clients, self._fallbacks = clients, fallbacks
        n_clients, length = zero_at.shape
        #: For each column and client: where its weight begins, its slope and its guide.
        self._terms = np.zeros((3, length + 1, n_clients), dtype=np.float32)
        self._terms[0] = 2  # beyond any candidate. The last column pads.
        for c, client in enumerate(clients):
            width = len(client.guide)
            self._terms[:, :width, c] = zero_at[c, :width], client.base.linear, client.guide
        self._zero_at = self._terms[0, :length].T.copy()
        self._rate = clients[0].rate
        self._unit, self._constant, self._whole_guide = np.array(
            [(c.base.unit, c.base.constant, c.guide.sum() + c.elsewhere) for c in clients]
        ).T[..., None]
        self._columns = np.full((length, n_clients), length)
        self._counts = np.zeros(n_clients, dtype=int)
        self._is_out = np.ones((n_clients, length), dtype=bool)
        #: For each client, the Gram matrix of its columns if they are few, or else their factor.
        self._forms: list[Matrix] = [None] * n_clients

    def __call__(self, population: Array) -> Array:
        """Return the fitness of each candidate."""
        if population.shape[2] > _STEP:
            self._follow(population.max(axis=1) - self._zero_at)
            weights = population[np.arange(len(population)), :, self._places]
        else:
            if not self._counts[0]:
                self._narrow(dict.fromkeys(range(len(population)), np.arange(population.shape[2])))
            weights = population.transpose(2, 0, 1).copy()
        zero_at, linear, guide = self._chosen
        weights -= zero_at
        weights.clip(0, np.inf, out=weights)
        if self._fallbacks is not None:
            largest = weights.max(axis=0)
            weights /= np.maximum(largest, 1e-30)

        terms, squares = self._quadratic(weights)
        terms += linear
        terms *= weights
        values = self._unit * (terms.sum(axis=0) + squares) + self._constant
        if self._rate:  # |w − g| = w + g − 2·min(w, g), which is g where w is 0
            shared = np.minimum(weights, guide, out=terms).sum(axis=0)
            distances = weights.sum(axis=0) - 2 * shared + self._whole_guide
            values += self._rate * distances * np.maximum(values, 1)
        return values if self._fallbacks is None else np.where(largest, values, self._fallbacks)

    def _follow(self, heights: Array) -> None:
        """Narrow anew each client that has an active column outside, or a quarter to spare."""
        active = heights > 0
        wanted = ((active.sum(axis=1) + _SPARE) // _STEP + 1) * _STEP
        stale = (active & self._is_out).any(axis=1) | (4 * wanted <= 3 * self._counts)
        if changed := (stale | (self._counts == 0)).nonzero()[0].tolist():
            self._narrow({c: np.argsort(-heights[c])[: wanted[c]] for c in changed})

    def _narrow(self, columns: dict[int, Array]) -> None:
        length = len(self._columns)
        for c, own in columns.items():
            self._columns[:, c], self._counts[c], self._is_out[c] = length, len(own), True
            self._columns[: len(own), c], self._is_out[c, own] = own, False
            base = self._clients[c].base
            # Columns that only pad the transform have no weight, so any row will do for them.
            rows = base.rows(np.minimum(own, len(base.linear) - 1))
            self._forms[c] = base.gram(rows) if len(own) <= _FEW else rows
        places = self._columns[: self._counts.max()]
        self._chosen = self._terms[:, places, np.arange(places.shape[1]), None]
        self._places = np.minimum(places, length - 1)
        alike = self._counts.min() == len(places) <= _FEW
        self._grams = np.array(self._forms) if alike else None

    def _quadratic(self, weights: Array) -> tuple[Array, Array | float]:
        """Return G·w for the clients that have a Gram matrix G, and wᵀGw for the others."""
        if self._grams is not None:
            products = np.empty_like(weights)
            np.matmul(self._grams, weights.swapaxes(0, 1), out=products.swapaxes(0, 1))
            return products, 0.0
        products, squares = np.zeros_like(weights), np.zeros_like(weights[0])
        for c, (count, form) in enumerate(zip(self._counts, self._forms, strict=True)):
            if count <= _FEW:
                np.matmul(form, weights[:count, c], out=products[:count, c])
            else:
                squares[c] = self._clients[c].base.squares(form, weights[:count, c].T)
        return products, squares
