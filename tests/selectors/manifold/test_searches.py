import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skfedfs.selectors.agfdo._frequency_search import (
    FrequencySearch,
    choose_anchors,
    spectral_noise,
)
from skfedfs.selectors.hbcpso._swarm import BreedingSwarm

CENTRE = np.linspace(0.2, 0.8, 12)


def sphere(points):
    return ((points - CENTRE) ** 2).sum(axis=1)


def rastrigin(points):
    x = 5 * (points - CENTRE)
    return (x**2 + 10 * (1 - np.cos(2 * np.pi * x))).sum(axis=1)


@pytest.mark.parametrize("function", [sphere, rastrigin])
@pytest.mark.parametrize(
    "search",
    [
        FrequencySearch(),
        FrequencySearch(domain="original"),
        FrequencySearch(n_anchors=0),
        BreedingSwarm(),
        BreedingSwarm(breeding_interval=None),
        BreedingSwarm(max_speed=0, breeding_interval=1),
    ],
)
def test_a_search_beats_random_search_with_the_same_budget(search, function):
    found, random = [], []
    for seed in range(3):
        rng, seen = np.random.default_rng(seed), []

        def fitness(points, seen=seen):
            assert points.min() >= 0 and points.max() <= 1
            seen.extend(function(points))
            return function(points)

        bounds = [(0, 1)] if isinstance(search, BreedingSwarm) else []
        best, history = search.minimize(fitness, rng.random((30, 12)), *bounds, rng)
        assert history == sorted(history, reverse=True)
        assert history[-1] == min(seen) == pytest.approx(function(best[None])[0])
        found.append(history[-1])
        random.append(function(rng.random((len(seen), 12))).min())
    assert np.mean(found) < 0.8 * np.mean(random)


@pytest.mark.parametrize("length", [1, 2, 7, 8])
def test_the_real_transform_gives_the_literal_noise(length):
    rng, count = np.random.default_rng(0), 40_000
    population = np.tile(rng.random(length) ** 3, (count, 1))
    eta = rng.normal(size=population.shape) + 1j * rng.normal(size=population.shape)
    literal = np.fft.ifft(0.3 * np.abs(np.fft.fft(population)) * eta).real
    fast = spectral_noise(population.astype(np.float32), 0.3, rng)
    assert_allclose(np.cov(fast.T), np.cov(literal.T), atol=0.03 * literal.var())
    # Each bin apart, since the weak ones hardly show in the covariance.
    powers = [np.mean(np.abs(np.fft.fft(noise)) ** 2, axis=0) for noise in (fast, literal)]
    assert_allclose(*powers, rtol=0.04)
    direction = rng.normal(size=length)
    assert stats.ks_2samp(fast @ direction, literal @ direction).pvalue > 0.001


@pytest.mark.parametrize("guided", [False, True])
def test_without_noise_an_offspring_is_the_literal_one(guided):
    rng, seen = np.random.default_rng(0), []
    population, guide = rng.random((10, 12)) ** 2, rng.random(12)

    def fitness(points):
        seen.append(points.copy())
        return sphere(points)

    search = FrequencySearch(n_generations=5, exploration=0)
    search.minimize(fitness, population, rng, guide if guided else None, 0.3)

    P = population[np.argsort(sphere(population))]
    anchors = []
    for p in P[:6]:
        if all(1 - abs(p @ a) / np.linalg.norm(p) / np.linalg.norm(a) >= 0.3 for a in anchors):
            anchors.append(p)
    assert 1 < len(anchors) < 6
    spectrum = np.fft.fft(P) + 0.8 * np.fft.fft(np.mean(anchors, axis=0) - P.mean(axis=0))
    target, b = 0.7 * P[0] + 0.3 * guide if guided else P[0], 0.4 * 2 / 5
    expected = np.fft.ifft((1 - b) * spectrum + b * np.fft.fft(target)).real.clip(0, 1)
    assert_allclose(seen[1], expected, atol=1e-6)


@pytest.mark.parametrize("n_estimates", [0, 10, 100])
def test_estimates_change_nothing_even_where_they_get_the_order_wrong(n_estimates):
    errors, used = np.random.default_rng(1), []

    def fitness(points):
        return 1e4 + sphere(points)

    def estimate(points):
        used.append(len(used) < n_estimates)
        return (
            fitness(points) * (1 + errors.uniform(-1e-6, 1e-6, len(points))) if used[-1] else None
        )

    def search(fitness, **options):
        rng = np.random.default_rng(0)
        return FrequencySearch().minimize(fitness, rng.random((30, 12)), rng, **options).best

    exact = search(fitness)
    assert search(fitness, estimate=estimate).tolist() == exact.tolist()
    assert sum(used) == n_estimates
    rough = search(lambda points: fitness(points) * (1 + errors.uniform(-1e-6, 1e-6, 30)))
    assert rough.tolist() != exact.tolist()


def test_an_anchor_must_be_far_from_all_kept_before_it():
    best = np.array([[1, 0, 0], [1, 0.1, 0], [0, 1, 0], [0.1, 1, 0], [0, 0, 1.0]])
    assert choose_anchors(best, 0.3) == [0, 2, 4]
    assert choose_anchors(best, 0) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("size", [3, 4, 30])
def test_a_swarm_keeps_a_particle_that_starts_at_the_minimum(size):
    rng = np.random.default_rng(0)
    population = rng.random((size, 12))
    population[-1] = CENTRE
    assert_allclose(BreedingSwarm().minimize(sphere, population, (0, 1), rng).best, CENTRE, rtol=0)


@pytest.mark.parametrize(("stall_limit", "renewed"), [(20, True), (21, False)])
def test_only_a_stalled_restorer_is_drawn_anew(stall_limit, renewed):
    seen = []

    def flat(points):
        seen.append(points.copy())
        return np.zeros(len(points))

    swarm = BreedingSwarm(n_iter=20, stall_limit=stall_limit)
    swarm.minimize(flat, np.full((6, 2), 0.5), (0, 1), np.random.default_rng(0))
    assert (seen[-1] != 0.5).all(axis=1).tolist() == [renewed, renewed, False, False]
