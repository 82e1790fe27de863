"""The label graphs and the linear systems, against their dense and literal forms."""

import numpy as np
import pytest
from literal_manifold import binary_graph, heat_graph
from numpy.testing import assert_allclose

from skfedfs import FederatedAGFDOSelector, FederatedHBCPSOSelector
from skfedfs.selectors.manifold import _label_graphs as _labels
from skfedfs.selectors.manifold import _ridge, _solvers
from skfedfs.selectors.manifold._centered import Centered, center
from skfedfs.selectors.manifold._label_graphs import complete_label_graph, heat_label_graph
from skfedfs.selectors.manifold._ridge import WeightedRidge
from skfedfs.selectors.manifold._solvers import EXACT


def assert_stands_for(graph, laplacian):
    identity = np.eye(len(laplacian))
    turned = graph.turn(identity)
    assert_allclose(turned @ turned.T, identity, atol=1e-12)
    assert_allclose(graph.turn_back(turned), identity, atol=1e-12)
    assert_allclose(graph.turn_back(turned * graph.values), laplacian, atol=1e-11)


@pytest.mark.parametrize(("n_labels", "n_used"), [(1, 1), (2, 1), (2, 2), (9, 0), (9, 4), (9, 9)])
def test_the_complete_label_graph_is_the_literal_one(n_labels, n_used):
    Y = np.eye(n_labels) * (np.arange(n_labels) < n_used)
    graph = complete_label_graph(Y, 0.7)
    assert_stands_for(graph, 0.7 * binary_graph(Y.T, n_labels - 1))
    assert_allclose(graph.turn(Y)[:, len(graph.values) - n_labels + n_used :], 0, atol=1e-15)


@pytest.mark.parametrize(("n_rows", "n_labels"), [(30, 5), (3, 40), (8, 300), (40, 201)])
def test_the_heat_label_graph_is_the_literal_one(n_rows, n_labels):
    Y = (np.random.default_rng(0).random((n_rows, n_labels)) < 0.2).astype(float)
    graph = heat_label_graph(Y, 0.7)
    assert_stands_for(graph, 0.7 * heat_graph(Y.T, n_labels - 1))
    if n_labels > 200:
        assert graph.basis.shape[1] == np.unique(Y, axis=1).shape[1]


def test_merging_equal_labels_changes_no_score(monkeypatch):
    X = np.random.default_rng(0).normal(size=(80, 10))
    Y = X[:, [0, 1, 1, 2, 2, 2, 3]] > [0, 0, 0, 1, 1, 1, 9]
    selector = FederatedHBCPSOSelector(n_swarm_iter=0, random_state=0)
    apart = selector.fit(X, Y).scores_
    monkeypatch.setattr(_labels, "_FEW", 0)
    assert_allclose(selector.fit(X, Y).scores_, apart, atol=1e-6)


@pytest.mark.parametrize("shape", [(300, 280), (260, 700)], ids=["columns", "rows"])
@pytest.mark.parametrize(("unit", "least"), [(1, 1), (1, 1e-2), (1, 1e-6), (1e40, 1e80)])
def test_a_large_step_has_three_good_digits_whatever_its_condition(shape, unit, least):
    rng = np.random.default_rng(0)
    Z, F = center(rng.normal(size=shape)) * unit, center(rng.normal(size=(shape[0], 3)))
    Z[:, 1::2] = Z[:, ::2]  # so that only the ridge keeps the system definite
    ridge = least * 10 ** rng.uniform(1, 3, shape[1])
    W = WeightedRidge(Centered(Z)).solve(ridge, F, None, EXACT)
    literal = np.linalg.solve(Z.T @ Z + np.diag(ridge), Z.T @ F)
    assert_allclose(W, literal, rtol=0, atol=1e-3 * abs(literal).max())


@pytest.mark.parametrize("n_strong", [0, 1, 100])
@pytest.mark.parametrize("alike", [0, 0.5, 100], ids=["unrelated", "related", "nearly copies"])
def test_a_step_that_factorises_only_the_strong_columns_nears_the_literal_one(
    n_strong, alike, monkeypatch
):
    rng, sizes, factorise = np.random.default_rng(0), [], _ridge.Cholesky
    monkeypatch.setattr(_ridge, "Cholesky", lambda A, d: sizes.append(len(A)) or factorise(A, d))
    Z = center(rng.normal(size=(300, 400)) + alike * rng.normal(size=(300, 1))) / (1 + alike)
    F, is_strong = center(rng.normal(size=(300, 3))), rng.permutation(400) < n_strong
    ridge = (Z**2).sum(axis=0) * np.where(is_strong, 0.1, 10 ** rng.uniform(3.01, 6, 400))
    literal = np.linalg.solve(Z.T @ Z + np.diag(ridge), Z.T @ F)
    start = literal * rng.uniform(0.9, 1.1, (400, 1))
    W = WeightedRidge(Centered(Z)).solve(ridge, F, start, EXACT, Z @ start)
    assert sizes[0] == n_strong
    system = Z.T @ Z + np.diag(ridge)
    after, before = (np.vdot(each - literal, system @ (each - literal)) for each in (W, start))
    assert after < 0.01 * before


@pytest.mark.parametrize("kind", [FederatedAGFDOSelector, FederatedHBCPSOSelector])
@pytest.mark.parametrize("shape", [(300, 400), (260, 700)], ids=["columns", "rows"])
def test_single_precision_moves_no_score_by_more_than_a_thousandth(kind, shape, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.random(shape) * (rng.random(shape) < 0.1)
    search = "n_generations" if kind is FederatedAGFDOSelector else "n_swarm_iter"
    selector = kind(n_rounds=2, random_state=0, **{search: 0})
    single = selector.fit(X, X[:, :4] > 0).scores_
    monkeypatch.setattr(_solvers, "_SMALLEST_SINGLE", np.inf)
    double = selector.fit(X, X[:, :4] > 0).scores_
    assert 0 < abs(single - double).max() < 1e-3 * double.max()
