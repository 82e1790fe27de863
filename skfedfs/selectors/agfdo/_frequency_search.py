"""Anchor-guided frequency-domain search over the unit cube."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import fft, special

from skfedfs._utils import Array
from skfedfs.selectors.manifold._search_result import Fitness, SearchResult

#: Estimates that are closer than this share of their size do not settle an order.
_DOUBT = 4e-6


@dataclass(frozen=True)
class FrequencySearch:
    """Perturbs the spectrum of each candidate, and pulls it towards anchors and the best.

    The transform is linear, so only the noise passes through it. Candidates are kept in single
    precision, which the noise dwarfs.

    Attributes
    ----------
    n_generations : int
        The number of generations T, counting the one given.
    n_anchors : int
        How many of the best candidates may become anchors. 0 switches their pull off.
    anchor_diversity : float
        The least 1 − |cosine| between two anchors.
    anchor_weight : float
        The step along the anchors' mean less the population's mean.
    exploration, perturbation : float
        In generation t the noise is ``exploration·(1 − t/T)·perturbation`` times each amplitude.
    elite_mixing : float
        In generation t an offspring moves ``elite_mixing·t/T`` of the way to the best.
    domain : {"frequency", "original"}
        Where the noise is added.
    """

    n_generations: int = 100
    n_anchors: int = 6
    anchor_diversity: float = 0.3
    anchor_weight: float = 0.8
    exploration: float = 0.8
    perturbation: float = 0.1
    elite_mixing: float = 0.4
    domain: str = "frequency"

    def minimize(
        self,
        fitness: Fitness,
        population: Array,
        rng: np.random.Generator,
        guide: Array | None = None,
        guide_share: float = 0.0,
        estimate: Callable[[Array], Array | None] | None = None,
    ) -> SearchResult:
        """Evolve `population`. A `guide` makes up `guide_share` of the target, beside the best.

        `estimate` is a quicker `fitness`, in single precision, which serves until it returns None.
        Only the order of the candidates matters, so `fitness` is needed just for the close calls.
        """
        size = len(population)
        # The survivors of one pool, of parents and then offspring, are the next one's parents.
        pool, spare = np.empty((2, 2 * size, population.shape[1]), dtype=np.float32)
        pool[:size] = population
        values = np.empty(0)
        history: list[float] = []
        for generation in range(1, self.n_generations + 1):
            if generation > 1:
                progress = generation / self.n_generations
                self._breed(pool[:size], progress, rng, guide, guide_share, out=pool[size:])
            known, filled = len(values), len(values) + size
            if estimate is None:
                values = np.concatenate([values, fitness(pool[known:filled])])
            elif (rough := estimate(pool[known:filled])) is None:
                estimate, values = None, fitness(pool[:filled])
            else:
                values = np.concatenate([values, rough])
                if len(close := _close_calls(values, size)):
                    values[close] = fitness(pool[close])
            order = values.argsort(kind="stable")[:size]
            pool.take(order, axis=0, out=spare[:size], mode="clip")  # this mode is unbuffered
            pool, spare, values = spare, pool, values[order]
            history.append(float(values[0]))
        return SearchResult(pool[0].astype(np.float64), history)

    def _breed(
        self,
        parents: Array,
        progress: float,
        rng: np.random.Generator,
        guide: Array | None,
        guide_share: float,
        out: Array,
    ) -> None:
        """Write one offspring for each of `parents`, which are sorted from the best."""
        mixing = self.elite_mixing * progress
        # All offspring get the same shift, which is a weighted sum of the parents.
        weights = np.zeros(len(parents), dtype=np.float32)
        if self.n_anchors:
            anchors = choose_anchors(parents[: self.n_anchors], self.anchor_diversity)
            step = (1 - mixing) * self.anchor_weight
            weights.fill(-step / len(parents))
            for anchor in anchors:
                weights[anchor] += np.float32(step / len(anchors))
        weights[0] += mixing if guide is None else mixing * (1 - guide_share)
        shift = weights @ parents
        if guide is not None:
            shift += mixing * guide_share * guide

        strength = float(self.exploration * (1 - progress) * self.perturbation)
        if self.domain == "frequency":
            moved = spectral_noise(parents, strength, rng)
        else:
            moved = strength * parents * _normal(parents.shape, rng)
        moved += parents
        moved *= 1 - mixing
        moved += shift
        moved.clip(0, 1, out=out)


def _close_calls(values: Array, n_kept: int) -> Array:
    """Return the candidates whose place among the `n_kept` lowest is in doubt."""
    order = values.argsort()
    ranked = values[order]
    doubt = _DOUBT * abs(ranked[n_kept - 1])
    ranked = ranked[: ranked.searchsorted(ranked[n_kept - 1] + doubt, side="right")]
    close = (ranked[1:] - ranked[:-1] <= doubt).nonzero()[0]
    return order[np.union1d(close, close + 1)] if len(close) else close


def choose_anchors(best: Array, diversity: float) -> list[int]:
    """Go through `best` in order, keeping each row that is far enough from all kept so far."""
    products = (best @ best.T).tolist()
    limit = (1 - diversity) ** 2  # on the squared cosine
    kept = [0]
    for i, row in enumerate(products[1:], start=1):
        for j in kept:
            if diversity and row[j] ** 2 > limit * row[i] * products[j][j]:
                break
        else:
            kept.append(i)
    return kept


def spectral_noise(population: Array, strength: float, rng: np.random.Generator) -> Array:
    """Draw Re IFFT(strength·|FFT(population)|·η), where both parts of η are standard normal.

    Taking the real part averages each bin with its mirror image. So real transforms give the
    same distribution with half the variance in every bin but those that are their own mirror.
    """
    size, length = population.shape
    amplitudes = np.abs(fft.rfft(population))
    amplitudes *= _bin_deviations(length) * np.float32(strength)
    spectrum = _normal((size, 2 * amplitudes.shape[1]), rng).view(np.complex64)
    spectrum *= amplitudes
    return fft.irfft(spectrum, length, overwrite_x=True)


def fast_length(length: int) -> int:
    """Return the least length from `length` up that transforms quickly."""
    return fft.next_fast_len(length, real=True)


@cache
def _bin_deviations(length: int) -> Array:
    own_mirror = 2 * np.arange(length // 2 + 1) % length == 0
    return np.where(own_mirror, 1, np.sqrt(0.5)).astype(np.float32)


@cache
def _quantiles() -> Array:
    return special.ndtri((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)


def _normal(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Draw among 65,536 quantiles of the standard normal, five times faster than from all of it."""
    count = shape[0] * shape[1]
    picks = rng.bit_generator.random_raw(-(-count // 4)).view(np.uint16)[:count]
    return _quantiles().take(picks, mode="wrap").reshape(shape)
