"""Anchor-guided frequency-domain search over the unit cube."""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from scipy import fft

from skfedfs._utils import Array
from skfedfs.selectors.manifold._search import Fitness, SearchResult, first_rows, windows


@dataclass(frozen=True)
class FrequencySearch:
    """Perturbs the spectrum of each candidate, and pulls it towards anchors and the best.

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
        places: Array,
        guide: Array | None = None,
        guide_share: float = 0.0,
    ) -> SearchResult:
        """Evolve a population for each client, which has one of `places` for each generation.

        A client's row of `guide` makes up `guide_share` of its target, beside the best.
        """
        n_clients, size, length = population.shape
        normals = windows("normal", size * (length + 2))
        # The survivors of one pool, of parents and offspring, are the next one's parents.
        pool, spare = np.empty((2, 2, *population.shape), dtype=np.float32)
        rows = np.arange(2 * n_clients * size).reshape(2, n_clients, size).swapaxes(0, 1).ravel()
        firsts = first_rows(n_clients, 2 * size)
        values = np.full((n_clients, 2 * size), np.inf)
        pool[0] = pool[1] = population
        for generation in range(1, self.n_generations + 1):
            if generation > 1:
                noise = normals[places[:, generation - 1]]
                progress = generation / self.n_generations
                self._breed(pool[0], progress, noise, guide, guide_share, out=pool[1])
            values[:, size:] = fitness(pool[1])
            order = values.argsort(axis=1)[:, :size] + firsts
            values[:, :size] = values.take(order)
            # This mode writes straight to `out`.
            pool.reshape(-1, length).take(rows.take(order), axis=0, out=spare[0], mode="clip")
            pool, spare = spare, pool
        return SearchResult(pool[0, :, 0].astype(np.float64), values[:, 0])

    def _breed(
        self,
        parents: Array,
        progress: float,
        noise: Array,
        guide: Array | None,
        guide_share: float,
        out: Array,
    ) -> None:
        """Write one offspring for each of `parents`, which are sorted from the best."""
        n_clients, size, _ = parents.shape
        mixing = float(self.elite_mixing * progress)
        # The transform is linear, so both pulls are one shift: a weighted sum of the parents.
        step = (1 - mixing) * self.anchor_weight if self.n_anchors else 0.0
        weights = np.full((n_clients, 1, size), -step / size, dtype=np.float32)
        if step:
            anchors = anchor_shares(parents[:, : self.n_anchors], self.anchor_diversity)
            weights[:, 0, : anchors.shape[1]] += step * anchors
        weights[:, 0, 0] += mixing if guide is None else mixing * (1 - guide_share)
        shift = weights @ parents
        if guide is not None:
            shift += mixing * guide_share * guide[:, None]

        strength = float(self.exploration * (1 - progress) * self.perturbation)
        perturb = perturb_spectra if self.domain == "frequency" else _perturb_entries
        moved = perturb(parents, noise.reshape(n_clients, size, -1), strength, 1 - mixing)
        moved += shift
        moved.clip(0, 1, out=out)


def anchor_shares(best: Array, diversity: float) -> Array:
    """Go through each client's `best` in order, keeping those far enough from all kept so far.

    Return the share of each in the mean of those kept. Trailing zeros may be left out.
    """
    squares = np.einsum("cij,cij->ci", best, best)[..., None]
    limits = squares * ((1 - diversity) ** 2 if diversity else 2)  # on the squared cosine
    if ((best @ best[:, 0, :, None]) ** 2 > limits * squares[:, :1]).all():  # as nearly always
        return np.ones((len(best), 1))
    close = (best @ best.swapaxes(1, 2)) ** 2 > limits * squares.swapaxes(1, 2)
    kept = np.ones(best.shape[:2], dtype=bool)
    for i in range(1, best.shape[1]):
        kept[:, i] = ~(close[:, :i, i] & kept[:, :i]).any(axis=1)
    return kept / kept.sum(axis=1, keepdims=True)


def perturb_spectra(population: Array, noise: Array, strength: float, factor: float) -> Array:
    """Draw factor·Re IFFT(S + strength·|S|·η), with S = FFT(population) and η complex normal.

    `noise` is standard normal, two entries longer than a candidate, and is overwritten. Since η
    has no preferred angle, S·η has the distribution of |S|·η. Taking the real part averages each
    bin with its mirror image, which halves the variance of all but those that are their own.
    """
    length = population.shape[-1]
    spectra = fft.rfft(population)
    noise *= factor * strength * sqrt(0.5)
    gains = noise[..., : 2 * spectra.shape[-1]].view(np.complex64)
    gains.real[..., :: (length + 1) // 2] *= sqrt(2)
    gains += factor
    spectra *= gains
    return fft.irfft(spectra, length, overwrite_x=True)


def _perturb_entries(population: Array, noise: Array, strength: float, factor: float) -> Array:
    return population * (factor + factor * strength * noise[..., :-2])


def fast_length(length: int) -> int:
    """Return the least length from `length` up that transforms quickly."""
    return fft.next_fast_len(length, real=True)
