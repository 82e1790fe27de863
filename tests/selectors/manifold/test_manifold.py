from itertools import pairwise

import numpy as np
import pytest
from literal_manifold import Literal
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import MultiTaskLasso

from skfedfs import FederatedAGFDOSelector, FederatedHBCPSOSelector
from skfedfs.federation import Setting
from skfedfs.selectors.agfdo import _fitness as _decoding
from skfedfs.selectors.agfdo._fitness import Decoding, Guided
from skfedfs.selectors.manifold import _centered, _ridge
from skfedfs.selectors.manifold._fitness import GateFitness, SharedWeightFitness, gate_fitness
from skfedfs.selectors.manifold._objective import row_norms

WEIGHTS = [(1.0, 1.0, 100.0), (0.5, 0.5, 0.1), (3.0, 0.2, 2.0), (0.1, 0.0, 0.03)]
SHAPES = [(90, 70), (70, 150), (20, 9)]


@pytest.fixture(params=["dense", "sparse", "sparse and iterative"], autouse=True)
def storage(request, monkeypatch):
    """Send small problems down the paths that large ones take."""
    if "sparse" in request.param:
        monkeypatch.setattr(_centered, "SMALL", 0)
        monkeypatch.setattr(_centered, "FILLED", 1.0)
    if "iterative" in request.param:
        monkeypatch.setattr(_ridge, "LARGEST_DIRECT", 0)


def problem(method, shape, weights, unused=0):
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, shape) * (rng.random(shape) < 0.4)
    X[:, 0] = 50 + rng.normal(size=len(X))
    Y = (X[:, 1:5] + rng.normal(size=(len(X), 4)) > 0.7).astype(float)
    Y = np.insert(Y, [2] * unused, 0, axis=1)
    alpha, beta, gamma = weights
    if method == "agfdo":
        selector = FederatedAGFDOSelector(fit_weight=alpha, label_weight=beta, sparsity=gamma)
    else:
        selector = FederatedHBCPSOSelector(graph_weight=alpha, label_weight=beta, sparsity=gamma)
    selector.set_params(scale=None)
    size = shape[1], Y.shape[1]
    columns, fast = selector._make_method(Setting(*size)).objective(sparse.csr_array(X), Y)
    assert len(columns) == shape[1]
    return fast, getattr(Literal, method)(X, Y, *weights), rng.normal(size=size)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("method", ["agfdo", "hbcpso"])
def test_value_and_steps_equal_the_literal_ones(method, shape, weights):
    fast, literal, W = problem(method, shape, weights)
    F = literal.f_step(W)
    assert_allclose(fast.embedding(W), F, atol=1e-8, rtol=0)
    assert_allclose(fast.weights(F, row_norms(W)), literal.w_step(F, W), atol=1e-8, rtol=0)
    assert_allclose(fast.value(F + 0.1, W), literal.value(F + 0.1, W), rtol=1e-10)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("few", [128, 8])
def test_shared_weight_fitness_equals_the_literal_one(shape, weights, few, monkeypatch):
    monkeypatch.setattr(_decoding, "_FEW", few)
    fast, literal, _ = problem("agfdo", shape, weights)
    fitness, rng = SharedWeightFitness.build(fast), np.random.default_rng(1)
    w, guide, zero_at = rng.random((3, shape[1]))
    assert fitness.of(w) == pytest.approx(literal.fitness(w), rel=1e-10)

    def expected(candidate):
        w = np.maximum(candidate - zero_at, 0)
        if not w.any():
            return -1
        value = literal.fitness(w / w.max())
        return value + 0.01 * (abs(w / w.max() - guide).sum() + 3) * max(value, 1)

    decoding = Decoding([Guided(fitness, guide, 3, 0.01)], zero_at[None], np.array([[-1]]))
    for reach in (1, 0.6, 0.6, 0.2, 0.2, 0.3, 1, 0):  # so that columns leave and come back
        population = reach * rng.random((1, 2, shape[1]), np.float32)
        assert_allclose(decoding(population)[0], list(map(expected, population[0])), rtol=1e-5)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("unused", [0, 1, 6])
def test_the_norms_are_the_literal_ones_however_many_labels_have_no_row(shape, weights, unused):
    fast, literal, W = problem("agfdo", shape, weights, unused)
    F = literal.f_step(W)
    found = fast.norms_after(F, row_norms(W), 12)
    assert_allclose(found, row_norms(fast.descend(F, row_norms(W), 12).W), atol=1e-9, rtol=0)
    if fast.ridge.is_direct:
        for _ in range(12):
            W = literal.w_step(literal.f_step(W), W)
        assert_allclose(found, row_norms(W), atol=1e-8, rtol=0)


@pytest.mark.parametrize("weights", WEIGHTS)
def test_gate_fitness_is_the_change_in_the_literal_value(weights):
    fast, literal, W = problem("hbcpso", SHAPES[0], weights)
    F, rows = literal.f_step(W / 2), np.array([0, 3, 4, 20])
    gates = np.ones((3, len(W)))
    gates[1:, rows] = np.random.default_rng(1).uniform(0, 2, (2, 4))
    expected = [literal.value(F, g[:, None] * W) - literal.value(F, W) for g in gates]
    fitness = GateFitness.build(fast, F, W, rows)
    found = gate_fitness([fitness])(gates[None, :, rows] - 1)[0] * fitness.unit
    assert_allclose(found, expected, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("weights", [*WEIGHTS, (1.0, 1.0, 0.0)])
@pytest.mark.parametrize("shape", SHAPES[:2])
@pytest.mark.parametrize("method", ["agfdo", "hbcpso"])
def test_the_objective_never_rises(method, shape, weights):
    fast, literal, W = problem(method, shape, weights)
    start = fast.embedding(W)
    F, end, values = fast.descend(start, row_norms(W), 15, W=W)
    assert len(values) == 15
    assert all(b <= a * (1 + 1e-7) for a, b in pairwise([literal.value(start, W), *values]))
    assert values[-1] < values[0]
    assert values[-1] == pytest.approx(literal.value(F, end), rel=1e-10)


def test_the_descent_ends_where_scikit_learns_group_lasso_does():
    fast, literal, W = problem("hbcpso", SHAPES[2], (0.5, 0.5, 2.0))
    F, W, _ = fast.descend(fast.embedding(W), row_norms(W), 200)
    reference = MultiTaskLasso(alpha=2.0 / (2 * len(F)), tol=1e-12).fit(literal.X, F)
    assert_allclose(W, reference.coef_.T, atol=1e-4)


@pytest.mark.parametrize("method", ["agfdo", "hbcpso"])
def test_the_zeroing_penalty_is_the_smallest_that_zeroes_every_row(method):
    fast, _, W = problem(method, SHAPES[2], WEIGHTS[2])
    largest = []
    for share in (0.9, 1.1):
        fast.set_penalty("auto", share)
        largest.append(row_norms(fast.descend(fast.embedding(W), row_norms(W), 150).W).max())
    assert largest[1] < 1e-6 < 1e-3 < largest[0]
