import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skfedfs.selectors.agfdo._frequency_search import (
    FrequencySearch,
    anchor_shares,
    perturb_spectra,
)
from skfedfs.selectors.hbcpso._swarm import BreedingSwarm
from skfedfs.selectors.manifold._search import draw_places, windows

CENTRE = np.linspace(0.2, 0.8, 12)


def sphere(points):
    return ((points - CENTRE) ** 2).sum(axis=-1)


def rastrigin(points):
    x = 5 * (points - CENTRE)
    return (x**2 + 10 * (1 - np.cos(2 * np.pi * x))).sum(axis=-1)


def minimize(search, fitness, population, rng, *guided):
    """Run the search of one client, and return its best candidate and that one's fitness."""
    if isinstance(search, BreedingSwarm):
        rest = (0, 1), draw_places(rng, search.n_draws)[None]
    else:
        rest = draw_places(rng, search.n_generations)[None], *guided
    best, value = search.minimize(lambda stack: fitness(stack[0])[None], population[None], *rest)
    return best[0], value[0]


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
    for seed in range(20):
        rng, seen = np.random.default_rng(seed), []

        def fitness(points, seen=seen):
            assert points.min() >= 0 and points.max() <= 1
            seen.extend(function(points))
            return function(points)

        best, value = minimize(search, fitness, rng.random((30, 12)), rng)
        assert value == min(seen) == pytest.approx(function(best))
        found.append(value)
        random.append(function(rng.random((len(seen), 12))).min())
    assert np.mean(found) < (0.5 if function is sphere else 0.9) * np.mean(random)


@pytest.mark.parametrize("length", [1, 2, 3, 7, 8])
def test_the_real_transform_gives_the_literal_noise(length):
    rng, count = np.random.default_rng(0), 40_000
    population = np.tile(rng.random(length) ** 3, (count, 1))
    eta = rng.normal(size=population.shape) + 1j * rng.normal(size=population.shape)
    literal = np.fft.ifft(0.3 * np.abs(np.fft.fft(population)) * eta).real
    noise = windows("normal", length + 2)[draw_places(rng, count)]
    fast = 2 * perturb_spectra(population.astype(np.float32), noise, 0.3, 0.5) - population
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
    minimize(search, fitness, population, rng, guide[None] if guided else None, 0.3)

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


@pytest.mark.parametrize(("distribution", "law"), [("normal", "norm"), ("uniform", "uniform")])
def test_draws_from_the_table_are_independent_and_follow_their_law(distribution, law):
    draws = windows(distribution, 5000)[draw_places(np.random.default_rng(0), 100)]
    assert stats.kstest(draws[0], law).pvalue > 0.001
    assert abs(np.corrcoef(draws) - np.eye(100)).max() < 0.07


def test_an_anchor_must_be_far_from_all_kept_before_it():
    best = np.array([[1, 0, 0], [1, 0.1, 0], [0, 1, 0], [0.1, 1, 0], [0, 0, 1.0]])
    stack = np.array([best, best[[0, 1, 1, 1, 4]]])
    assert_allclose(anchor_shares(stack, 0.3) * [[3], [2]], [[1, 0, 1, 0, 1], [1, 0, 0, 0, 1]])
    assert_allclose(anchor_shares(stack, 0), 0.2)


@pytest.mark.parametrize("size", [3, 4, 30])
def test_a_swarm_keeps_a_particle_that_starts_at_the_minimum(size):
    rng = np.random.default_rng(0)
    population = rng.random((size, 12))
    population[-1] = CENTRE
    assert_allclose(minimize(BreedingSwarm(), sphere, population, rng)[0], CENTRE)


@pytest.mark.parametrize(("stall_limit", "renewed"), [(20, True), (21, False)])
def test_only_a_stalled_restorer_is_drawn_anew(stall_limit, renewed):
    seen = []

    def flat(points):
        seen.append(points.copy())
        return np.zeros(len(points))

    swarm = BreedingSwarm(n_iter=20, stall_limit=stall_limit)
    minimize(swarm, flat, np.full((6, 2), 0.5), np.random.default_rng(0))
    assert (seen[-1] != 0.5).all(axis=1).tolist() == [renewed, renewed, False, False]


def test_children_are_those_of_the_stated_operators():
    rng, seen = np.random.default_rng(0), []
    population = 0.4 + 0.2 * rng.random((9, 50))

    def by_row(points):
        seen.append(points.copy())
        return np.arange(len(points))

    minimize(BreedingSwarm(1, max_speed=0, breeding_interval=1), by_row, population, rng)
    maintainers, restorers, steriles = np.split(population, 3)

    def lies_along(step, directions):
        return any(((step / each > -1e-3) & (step / each < 1.001)).all() for each in directions)

    for i, (selfed, crossed) in enumerate(zip(*np.split(seen[1], 2), strict=True)):
        assert lies_along(selfed - restorers[i], maintainers[0] - np.delete(restorers, i, axis=0))
        assert lies_along(crossed - steriles[i], maintainers - steriles[i])
    assert abs(seen[1] - population[3:]).max(axis=1).min() > 0.01
