"""The rivals' fast arithmetic against literal formulas and outside references."""

from itertools import combinations, islice
from math import ceil

import numpy as np
import pytest
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting
from scipy import linalg, sparse, stats
from scipy.spatial.distance import cdist
from sklearn.linear_model import Lasso, Ridge
from sklearn.metrics import mutual_info_score

from skfedfs import MLkNN
from skfedfs.baselines import (
    FedCMFSSelector,
    FMLFSSelector,
    FuzzyFMFSSelector,
    GLFSSelector,
    LRDGSelector,
    MLCOPRASSelector,
    PDMFSSelector,
)
from skfedfs.baselines._fedcmfs import BlanketSearch, partial_correlations
from skfedfs.baselines._fmlfs import pareto_scores
from skfedfs.baselines._glfs import RowGroup, solve_groups
from skfedfs.baselines._hamming import HammingLoss
from skfedfs.baselines._information import mutual_information, shares, split_at_median
from skfedfs.baselines._linear import centred_gram, without_offsets
from skfedfs.baselines._lrdg import heat_graph
from skfedfs.baselines._pdmfs import llsf, row_information


def data(n=60, d=9, n_labels=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, (X @ rng.normal(size=(d, n_labels)) + rng.normal(size=(n, n_labels)) > 0.5) * 1.0


def bits(A, B):
    def entropy(codes):
        share = np.unique(codes, return_counts=True)[1] / len(codes)
        return -share @ np.log2(share)

    return np.array([[entropy(a) + entropy(b) - entropy(2 * a + b) for b in B.T] for a in A.T])


def halves(X):
    return np.sort(X, axis=0)[(len(X) - 1) // 2] < X


def test_sparse_gram_survives_an_offset():
    X = data()[0] * (data(seed=1)[0] > 1)
    centred = X - X.mean(axis=0)
    X[:, 0] += 1e9
    gram = centred_gram(without_offsets(sparse.csr_array(X)))
    np.testing.assert_allclose(gram, centred.T @ centred, atol=1e-5)


def test_information_matches_scikit_learn():
    X, Y = data()
    X += np.linspace(-3, 3, 9)
    X[:, 0] = np.arange(60) > 10  # its median is its largest value
    expected = halves(X)
    expected[:, 0] = X[:, 0]
    found = mutual_information(*shares(split_at_median(X), Y))
    nats = [[mutual_info_score(a, b) for b in Y.T] for a in expected.T]
    np.testing.assert_allclose(found * np.log(2), nats, atol=1e-11)


def test_copras_follows_its_formula():
    X, Y = data()
    table = np.abs(Ridge(alpha=3.0).fit(X, Y).coef_.T)
    weights = 1 - stats.entropy(table) / np.log(9)
    significance = (table / table.sum(axis=0) * weights / weights.sum()).sum(axis=1)
    found = MLCOPRASSelector(ridge=3.0).fit(X, Y).scores_
    np.testing.assert_allclose(found, significance / significance.max())


@pytest.mark.parametrize("seed", range(5))
def test_pareto_fronts_match_pymoo(seed):
    points = np.random.default_rng(seed).integers(8, size=(60, 2)).astype(float)
    _, front = NonDominatedSorting().do(-points, return_rank=True)
    np.testing.assert_array_equal(front.max() + 1 - np.ceil(pareto_scores(points)), front)


def test_crowded_points_come_last_in_their_front():
    x = np.array([0.0, 1, 2, 6, 10])
    crowding = np.array([np.inf, 0.4, 1.0, 1.6, np.inf])
    np.testing.assert_allclose(pareto_scores(np.c_[x, -x]), 1 - 0.5 / (1 + crowding))


def test_fmlfs_averages_the_clients_tables():
    X, Y = data(n=82)
    ids = np.arange(82) >= 31
    relevance = distance = 0
    for rows in (ids, ~ids):
        bins = halves(X[rows])
        pairs = bits(bins, bins)
        relevance += rows.mean() * bits(bins, Y[rows])
        distance += rows.mean() * (np.add.outer(np.diag(pairs), np.diag(pairs)) - 2 * pairs)
    expected = pareto_scores(np.c_[relevance.max(axis=1), distance.max(axis=1)].round(9))
    np.testing.assert_allclose(FMLFSSelector().fit(X, Y, ids).scores_, expected, atol=1e-6)


def test_fuzzy_relevance_is_that_of_the_soft_tables():
    X, Y = data()
    high = np.clip((1 + stats.zscore(X)) / 2, 0, 1)
    relevance = np.zeros(9)
    for j, label in np.ndindex(9, 4):
        table = np.array([high[:, j], 1 - high[:, j]]) @ np.c_[Y[:, label], 1 - Y[:, label]] / 60
        relevance[j] += (table * np.log2(table / np.outer(table.sum(1), table.sum(0)))).sum()

    class NoAnts(FuzzyFMFSSelector):
        def _pheromone(self, relevance, redundancy, rng):
            return relevance

    found = NoAnts().fit(X, Y, np.arange(60) % 3).scores_
    np.testing.assert_allclose(found, relevance / relevance.max())


def test_ants_prefer_a_fresh_feature_to_a_redundant_one():
    relevance, redundancy = np.array([1, 0.9, 0.8, *[0.01] * 7]), np.eye(10)
    redundancy[0, 1] = redundancy[1, 0] = 0.95
    pheromone = FuzzyFMFSSelector()._pheromone(relevance, redundancy, np.random.default_rng(0))
    assert pheromone[2] > pheromone[1] > pheromone[3:].max()


def residual_correlation(X, a, b, given):
    design = np.c_[np.ones(len(X)), X[:, list(given)]]
    residuals = X[:, [a, b]] - design @ np.linalg.lstsq(design, X[:, [a, b]], rcond=None)[0]
    return np.corrcoef(residuals.T)[0, 1]


def test_partial_correlations_are_those_of_residuals():
    X, sets = np.hstack(data()), [(1, 2, 3), (4, 10, 2)]
    found = partial_correlations(np.corrcoef(X.T), 12, np.array([0, 7]), sets)
    expected = [[residual_correlation(X, 12, c, given) for c in (0, 7)] for given in sets]
    np.testing.assert_allclose(found, expected, atol=1e-8)


@pytest.mark.parametrize("order", [0, 1, 2, 3])
def test_the_search_equals_one_test_at_a_time(order):
    rng = np.random.default_rng(order)
    X = rng.normal(size=(200, 6)) @ rng.normal(size=(6, 14)) + rng.normal(size=(200, 14))
    correlations, members = np.corrcoef(X.T), []
    for candidate in np.argsort(-np.abs(correlations[13]))[1:]:
        sets = [given for size in range(order + 1) for given in combinations(members, size)]
        z = [np.arctanh(residual_correlation(X, 13, candidate, given)) for given in sets]
        p = 2 * stats.norm.sf(np.abs(z) * np.sqrt([197 - len(given) for given in sets]))
        if p.max() < 0.05:
            members.append(candidate)
    assert BlanketSearch(correlations, 200, 0.05, order).features_of(13, 13, 0.0) == members


def test_a_feature_hidden_by_another_label_is_recovered():
    chain = 0.7 ** np.abs(np.subtract.outer(range(3), range(3)))  # feature, label, label
    assert BlanketSearch(chain, 500, 0.05, 2).features_of(2, 1, 0.0) == [0]


def test_a_feature_that_its_own_neighbour_screens_off_is_corrected():
    # 0 is the strongest, so it is kept first; only 1 and 2 together explain it away.
    loadings = np.array([[1, 1, 0.3, 0], [1, 0, 0, 0], [0, 1, 0, 0], [1, 1, 0, 2]])
    loadings /= np.linalg.norm(loadings, axis=1, keepdims=True)
    search = BlanketSearch(loadings @ loadings.T, 50_000, 0.05, 2)
    assert 0 in search.features_of(3, 3, 0.0)
    assert 0 not in search.features_of(3, 3, 1.0)


def test_fedcmfs_ranks_a_copy_below_a_weaker_cause():
    X, _ = data(n=500)
    X[:, 2] = X[:, 0]
    assert FedCMFSSelector(2).fit(X, 2 * X[:, 0] + X[:, 1] > 0).get_support()[:2].all()


def test_fedcmfs_is_not_led_by_a_label_of_one_row():
    X, _ = data(n=500)
    X[:, 1] = np.arange(500) == 0
    Y = np.c_[X[:, 0] > 0, X[:, 1]]
    assert FedCMFSSelector().fit(X, Y).ranking_[:2].tolist() == [1, 2]


def test_glfs_soft_labels_solve_the_sylvester_equation():
    Y, fitted = data()[1], data(d=4)[0]
    mean = Y.mean(axis=0, keepdims=True)
    U = np.diag(np.nan_to_num(1 - cdist(Y, mean, "cosine")).ravel())
    P = 0.7 * np.eye(4) + 0.3 * (1 - cdist(Y.T, Y.T, "cosine"))
    right = fitted + 2 * U @ np.tile(mean, (60, 1)) + Y @ P.T
    expected = linalg.solve_sylvester(np.eye(60) + 2 * U, P @ P.T, right)
    np.testing.assert_allclose(RowGroup(Y, 2.0, 0.3).soft_labels(fitted), expected, atol=1e-10)


@pytest.mark.parametrize("ridge", [100.0, 1e-3])  # the second is too hard for conjugate gradients
def test_glfs_group_solve(ridge):
    X, rng = data(n=40, d=80)[0], np.random.default_rng(0)
    ridges, right = ridge * rng.uniform(1, 9, (80, 2)), rng.normal(size=(80, 3))
    groups = [np.array([0, 2]), np.array([1])]
    found = solve_groups(X.T @ X, ridges, groups, right, np.ones((80, 3)))
    for number, group in enumerate(groups):
        expected = np.linalg.solve(X.T @ X + np.diag(ridges[:, number]), right[:, group])
        np.testing.assert_allclose(found[:, group], expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("specific_sparsity", [1000.0, 2.0])
def test_glfs_descends_and_settles(specific_sparsity):
    X, Y = data()
    rows, labels = np.split(np.arange(60), 2), np.split(np.arange(4), 2)
    steps = GLFSSelector(specific_sparsity=specific_sparsity)._descend(X, Y, rows, labels)
    objective = np.array([value for _, value in islice(steps, 150)])
    assert objective[-1] < 0.98 * objective[0]
    assert np.diff(objective).max() < 1e-3 * objective[-1]
    assert abs(objective[-1] - objective[-2]) < 1e-5 * objective[-1]


def literal_graph(X, k):
    distances = cdist(X, X, "sqeuclidean")
    linked = np.eye(len(X), dtype=bool)
    for i, row in enumerate(distances):
        linked[i, [j for j in np.argsort(row, kind="stable") if j != i][:k]] = True
    return np.exp(-distances / 2) * (linked | linked.T)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_heat_graph(store):
    X = data()[0].clip(0)
    np.testing.assert_allclose(heat_graph(store(X), 5).toarray(), literal_graph(X, 5))


def test_lrdg_stops_where_the_published_rule_does():
    X, Y = data(n=30, d=5, n_labels=6)
    rng, (alpha, beta, gamma) = np.random.default_rng(0), (2.0, 0.5, 0.3)
    selector = LRDGSelector(label_weight=alpha, latent_weight=beta, graph_weight=gamma)
    W, V = selector.set_params(max_iter=2000)._descend(
        X, Y, rng.random((5, 6)), rng.random((30, 6))
    )
    H, A = np.eye(30) - 1 / 30, literal_graph(X, 5)
    LY, LV = (np.diag(G.sum(axis=1)) - G for G in (literal_graph(Y, 5), literal_graph(V.T, 3)))
    residual = H @ (V - X @ W)
    by_V = residual + alpha * (V - Y) + 2 * beta * (V @ V.T - A) @ V + gamma * LY @ V
    by_W = gamma * W @ LV - X.T @ residual
    for values, gradient in [(V, by_V), (W, by_W)]:
        assert values.max() > 0.05
        assert np.abs(values * gradient).max() < 1e-3
        assert gradient.min() > -1e-2


def test_llsf_without_label_correlation_is_the_lasso():
    X, Y = data()
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    expected = Lasso(alpha=2 / 60, fit_intercept=False, tol=1e-10).fit(unit, Y).coef_.T
    assert 0 < np.count_nonzero(expected) < expected.size
    np.testing.assert_allclose(llsf(X, Y, 0.0, 2.0), expected, atol=1e-4)


def test_row_information_is_mutual_information_over_the_labels():
    Y = data(n=20, n_labels=6)[1]
    used = np.random.default_rng(0).random((9, 6)) < np.linspace(0, 1, 9)[:, None]
    expected = bits((used * np.arange(1, 7)).T, Y.T).mean(axis=1)
    np.testing.assert_allclose(row_information(used, Y), expected, atol=1e-12)


@pytest.mark.parametrize("redundancy", ["mutual_information", "joint_entropy"])
def test_pdmfs_thins_and_merges_its_channels(redundancy):
    X, Y = data(n=301, d=30)
    pairs = bits(halves(X), halves(X))
    if redundancy == "joint_entropy":
        pairs = np.add.outer(np.diag(pairs), np.diag(pairs)) - pairs

    def thinned(features):
        return sorted(features, key=lambda a: sum(pairs[a, b] for b in features if b != a))

    first = np.argsort(-bits(halves(X), Y).sum(axis=1))
    information = row_information(llsf(X, Y, 0.1, 4.0) != 0, Y).round(10)
    second = sorted(first, key=lambda feature: -information[feature])
    assert set(first[:10]) != set(second[:10])
    kept = [thinned(channel[:10])[: ceil(0.6 * 10)] for channel in (first, second)]
    expected = thinned({*kept[0], *kept[1]})
    selector = PDMFSSelector(redundancy=redundancy, correlation_weight=0.1, sparsity=4.0).fit(X, Y)
    assert np.argsort(selector.ranking_)[: len(expected)].tolist() == expected


@pytest.mark.parametrize("k", [1, 10])
@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_hamming_loss_matches_mlknn(seed, ties, k):
    X, Y = data(n=150, d=5, seed=seed)
    weights = np.random.default_rng(seed).random(5)
    if ties:
        X, weights = (X > 0) * 1.0, np.ceil(2 * weights) / 2
    X += 1e6
    predicted = MLkNN(k=k).fit(X[:100] * weights, Y[:100]).predict(X[100:] * weights)
    assert HammingLoss(X, Y, 100, k)(weights) == np.mean(predicted != Y[100:])
