"""How Fed-AGFDO scores the candidates of its search."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skfedfs._utils import Array, Matrix
from skfedfs.selectors.manifold._fitness import SharedWeightFitness

#: A search is narrowed to a multiple of this many columns.
_STEP = 64
#: A column this close to a weight is kept, so that one which gets a weight is seldom missing.
_MARGIN = 0.02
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
        self._near = self._terms[0, :length].T.copy() - _MARGIN
        self._rate = clients[0].rate
        self._unit, self._constant, self._whole_guide = np.array(
            [(c.base.unit, c.base.constant, c.guide.sum() + c.elsewhere) for c in clients]
        ).T[..., None]
        #: The sum of a client's guide over the columns that were left out.
        self._other_guide = self._whole_guide.copy()
        self._columns = np.full((length, n_clients), length)
        self._counts = np.zeros(n_clients, dtype=int)
        #: The height above which a column that was left out has a weight.
        self._bars = np.full((n_clients, length), -np.inf, dtype=np.float32)
        #: For each client, the Gram matrix of its columns if they are few, or else their factor.
        self._forms: list[Matrix] = [None] * n_clients

    def __call__(self, population: Array) -> Array:
        """Return the fitness of each candidate."""
        if population.shape[2] > _STEP:
            self._follow(population.max(axis=1))
            weights = population[np.arange(len(population)), :, self._places]
        else:
            if not self._counts[0]:
                every = np.arange(population.shape[2])
                self._narrow(dict.fromkeys(range(len(population)), every))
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
        if self._rate:
            weights -= guide
            distances = np.abs(weights, out=weights).sum(axis=0) + self._other_guide
            values += self._rate * distances * np.maximum(values, 1)
        return values if self._fallbacks is None else np.where(largest, values, self._fallbacks)

    def _follow(self, tops: Array) -> None:
        """Narrow anew each client that has a column with a weight outside, or many to spare."""
        stale = (tops > self._bars).any(axis=1)
        wanted = ((tops > self._near).sum(axis=1) // _STEP + 1) * _STEP
        if changed := (stale | (4 * wanted <= 3 * self._counts)).nonzero()[0].tolist():
            orders = (self._near - tops).take(changed, axis=0).argsort(axis=1)
            self._narrow({c: own[: wanted[c]] for c, own in zip(changed, orders, strict=True)})

    def _narrow(self, columns: dict[int, Array]) -> None:
        n_clients, length = self._bars.shape
        for c, own in columns.items():
            self._columns[:, c], self._counts[c], self._bars[c] = (
                length,
                len(own),
                self._terms[0, :-1, c],
            )
            self._columns[: len(own), c] = own
            self._bars[c].put(own, np.inf)
            self._other_guide[c] = self._whole_guide[c] - self._terms[2, own, c].sum()
            base = self._clients[c].base
            # Columns that only pad the transform have no weight, so any row will do for them.
            rows = base.rows(np.minimum(own, len(base.linear) - 1))
            self._forms[c] = base.gram(rows) if len(own) <= _FEW else rows
        places = self._columns[: self._counts.max()]
        flat = places * n_clients + np.arange(n_clients)
        self._chosen = self._terms.reshape(3, -1).take(flat, axis=1)[..., None]
        self._places = np.minimum(places, length - 1)
        alike = self._counts.min() == len(places) <= _FEW
        self._grams = np.array(self._forms) if alike else None

    def _quadratic(self, weights: Array) -> tuple[Array, Array | float]:
        """Return G·w for the clients that have a Gram matrix G, and wᵀGw for the others."""
        if self._grams is not None:
            products = np.empty_like(weights)
            np.matmul(self._grams, weights.swapaxes(0, 1), out=products.swapaxes(0, 1))
            return products, 0.0
        products, squares = np.zeros(weights.shape, "f"), np.zeros(weights.shape[1:], "f")
        for c, (count, form) in enumerate(zip(self._counts.tolist(), self._forms, strict=True)):
            if count <= _FEW:
                np.matmul(form, weights[:count, c], out=products[:count, c])
            else:
                squares[c] = self._clients[c].base.squares(form, weights[:count, c].T)
        return products, squares
