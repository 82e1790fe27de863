"""Feature election and SSFMLFS, against their definitions written out."""

from itertools import product

import numpy as np
import pytest
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Lasso
from sklearn.preprocessing import minmax_scale, scale

from skfedfs._data import Data
from skfedfs.baselines import FeatureElectionSelector, SSFMLFSSelector, _ssfmlfs
from skfedfs.federation import Federation, SecureSum


def table(seed, n=150, d=14, n_labels=4):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * rng.uniform(0.1, 10, d)
    Y = scale(X[:, :n_labels]) + 0.3 * rng.normal(size=(n, n_labels)) > 0
    return X, Y.astype(int), rng.choice(3, n, p=[0.5, 0.3, 0.2])


@pytest.mark.parametrize("encryption", [None, SecureSum()])
@pytest.mark.parametrize("seed", range(3))
def test_election_on_one_label_is_the_originals(seed, encryption):
    X, Y, ids = table(seed, 600, 30, 1)
    masks, total = [], np.zeros(30)
    for rows in (ids == client for client in range(3)):
        sizes = np.abs(Lasso(alpha=0.01).fit(scale(X[rows]), Y[rows, 0]).coef_)
        masks.append(sizes > 1e-6)
        total[masks[-1]] += rows.mean() * minmax_scale(sizes[masks[-1]])
    everyone, anyone = np.all(masks, axis=0), np.any(masks, axis=0)
    disputed = sorted(np.flatnonzero(anyone & ~everyone), key=lambda column: -total[column])
    assert everyone.any()
    assert len(disputed) > 5
    selector = FeatureElectionSelector(federation=Federation(encryption=encryption)).fit(X, Y, ids)
    for freedom in (0, 0.1, 0.4, 1):
        expected = everyone.copy()
        expected[disputed[: int(np.ceil(freedom * len(disputed)))]] = True
        np.testing.assert_array_equal(selector.elect(freedom), expected)
    with pytest.raises(ValueError, match="from 0 to 1"):
        selector.elect(40)


def test_any_selector_can_nominate_and_a_client_without_labels_abstains():
    X, Y, ids = table(0, 400, n_labels=2)
    Y[ids == 2] = 0
    selector = FeatureElectionSelector(estimator=SelectKBest(k=1)).fit(X, Y, ids)
    assert np.flatnonzero(selector.elect(0)).tolist() == [0, 1]
    assert selector.elect(1).sum() == 2


def similarity(column, radius):
    gaps = np.abs(column[:, None] - column)
    return np.where(gaps <= radius, 1 - gaps, 0)


def literal_distances(X, ids):
    """Equations 3, 5 and 7 of the paper, with rows of different clients unrelated."""
    parts = [minmax_scale(X[ids == client]) for client in np.unique(ids)]
    spread = np.average([p.std(axis=0, ddof=1) for p in parts], 0, [len(p) for p in parts])
    d, distance = X.shape[1], np.zeros((X.shape[1],) * 2)
    for part, a, b in product(parts, range(d), range(d)):
        first, second = (similarity(part[:, j], spread[j] / 1.2) for j in (a, b))
        both = np.minimum(first, second).sum(axis=1)
        joint = 1 - both / len(X)
        mutual = 1 - (first.sum(axis=1) + second.sum(axis=1) - both) / len(X)
        distance[a, b] += (joint - mutual).sum() / len(X)
    return spread / 1.2, distance


def graph(X, ids, **params):
    selector = SSFMLFSSelector(random_state=0, **params)
    selector._simulate(
        Data(X, np.zeros((len(X), 1)), {c: np.flatnonzero(ids == c) for c in range(3)})
    )
    radius, distance = selector._graph
    return radius, distance / distance.sum()


def test_summed_distances_are_joint_entropy_less_mutual_information():
    X, _, ids = table(0, d=6)
    radius, distance = literal_distances(X, ids)
    found = graph(X, ids, max_pairs=None)
    np.testing.assert_allclose(found[0], radius)
    np.testing.assert_allclose(found[1], distance / distance.sum(), atol=1e-12)
    np.testing.assert_allclose(graph(X, ids, max_pairs=800)[1], found[1], rtol=0.1)


def test_dependency_and_page_rank_equal_their_definitions():
    rng = np.random.default_rng(0)
    X, Y, radius = rng.random((30, 5)), rng.random((30, 6)), np.full(5, 0.3)
    unlike = np.argsort(np.corrcoef(Y), axis=1)[:, :4]
    expected = [
        np.take_along_axis(1 - similarity(column, 0.3), unlike, axis=1).mean() for column in X.T
    ]
    weights = _ssfmlfs.dependency(X, Y, radius, 4)
    np.testing.assert_allclose(weights, expected)
    edges = np.abs(X.T[:, None] - X.T).sum(axis=2)
    scores = np.ones(5)
    for _ in range(300):
        scores = 0.15 * weights + 0.85 * edges @ (scores / edges.sum(axis=1))
    np.testing.assert_allclose(_ssfmlfs.page_rank(weights, edges, 0.85), scores)


def test_only_the_servers_share_of_the_labels_is_read():
    X, Y, _ = table(0, 20, 5, 3)
    selector = SSFMLFSSelector(labelled_share=0.25, n_neighbors=1, random_state=0)
    expected, read = selector.fit(X, Y).scores_, set()
    for row, labels in product(range(20), ([1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1])):
        changed = Y.copy()
        changed[row] = labels
        if not np.array_equal(selector.fit(X, changed).scores_, expected):
            read.add(row)
    assert len(read) == 5
