import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from skfedfs import MLkNN
from skfedfs.classifiers.mlknn import _neighbors
from skfedfs.classifiers.mlknn._neighbors import NeighborIndex


def literal_neighbors(X, queries, k, training=False):
    distances = np.array([((X - query) ** 2).sum(axis=1) for query in queries])
    if training:
        np.fill_diagonal(distances, np.inf)
    return np.argsort(distances, axis=1, kind="stable")[:, :k]


def literal_mlknn(X, Y, queries, k, s):
    seen = Y[literal_neighbors(X, X, k, training=True)].sum(axis=1)
    asked = Y[literal_neighbors(X, queries, k)].sum(axis=1)
    result = np.empty(asked.shape)
    for (row, label), count in np.ndenumerate(asked):
        joint = []
        for value in (0, 1):
            counts = seen[Y[:, label] == value, label]
            prior = (s + len(counts)) / (2 * s + len(Y))
            joint.append(prior * (s + (counts == count).sum()) / (s * (k + 1) + len(counts)))
        result[row, label] = joint[1] / sum(joint)
    return result


def tied_data(seed, n=400, d=6, density=0.3):
    """Small integers, so that distances are exact and very often equal."""
    rng = np.random.default_rng(seed)
    X = rng.integers(1, 4, (n, d)) * (rng.random((n, d)) < density)
    return X.astype(float), (rng.random((n, 4)) < 0.3).astype(int)


@pytest.mark.parametrize(("y", "expected"), [([1, 0, 1, 0], 0.25), ([1, 1, 0, 0], 0.75)])
def test_worked_example(y, expected):
    model = MLkNN(k=1).fit([[0], [1], [10], [11]], y)
    np.testing.assert_allclose(model.predict_proba([[0.1]]), [[1 - expected, expected]])


@pytest.mark.parametrize("container", [np.array, sparse.csr_matrix, sparse.coo_array])
@pytest.mark.parametrize(
    ("d", "density", "k", "s"),
    [(2, 0.1, 10, 1), (6, 0.6, 3, 0.5), (30, 0.1, 10, 1), (300, 0.01, 1, 2), (3, 0, 5, 1)],
)
def test_equals_the_literal_form_among_ties(container, d, density, k, s):
    X, Y = tied_data(d, d=d, density=density)
    model = MLkNN(k, s).fit(container(X[:300]), container(Y[:300]))
    expected = literal_mlknn(X[:300], Y[:300], X[300:], k, s)
    np.testing.assert_allclose(model.predict_proba(container(X[300:])), expected, rtol=1e-12)


@pytest.mark.parametrize("d", [1, 8, 300])
def test_neighbors_match_scikit_learn_across_blocks(d, monkeypatch):
    for name, value in {"_BLOCK": 2000, "_PAIRS": 500, "_QUERIES": 250}.items():
        monkeypatch.setattr(_neighbors, name, value)
    X = np.random.default_rng(d).normal(size=(600, d))
    expected = NearestNeighbors(n_neighbors=7).fit(X).kneighbors(return_distance=False)
    np.testing.assert_array_equal(NeighborIndex(X, 7).query_training_rows(X), expected)


def test_a_row_is_not_its_own_neighbor_among_duplicates():
    X = np.ones((6, 2))
    found = NeighborIndex(X, 2).query_training_rows(X)
    assert found.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1], [0, 1]]


@pytest.mark.parametrize(("d", "density"), [(20, 0.1), (20, 0.5), (400, 0.01)])
def test_dense_and_sparse_agree_where_only_rounding_separates_rows(d, density):
    X, Y = tied_data(0, d=d, density=density)
    X /= np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1)
    expected = MLkNN().fit(X, Y).predict_proba(X)
    forms = [np.asfortranarray(X), sparse.csc_array(X)]
    for train in forms:
        for test in forms:
            np.testing.assert_array_equal(MLkNN().fit(train, Y).predict_proba(test), expected)


@pytest.mark.parametrize(("d", "density"), [(6, 0.5), (300, 0.02)])
@pytest.mark.parametrize(
    "change",
    [
        lambda X: X + 1e12,
        lambda X: X + 1e12 * (np.arange(X.shape[1]) == 0),
        lambda X: X * 2.0**600,
        lambda X: X * 2.0**-600,
    ],
)
def test_offsets_and_units_change_nothing(change, d, density):
    X, Y = tied_data(1, d=d, density=density)
    expected = MLkNN().fit(X, Y).predict_proba(X)
    np.testing.assert_array_equal(MLkNN().fit(change(X), Y).predict_proba(change(X)), expected)


@pytest.mark.parametrize("gap", [1e3, 1e9, 1e30])
def test_far_apart_groups_and_outliers(gap):
    X = np.random.default_rng(0).normal(size=(500, 4))
    X[::2, 0] += gap
    X[7, 1] = 50 * gap
    found = NeighborIndex(X, 5).query_training_rows(X)
    np.testing.assert_array_equal(found, literal_neighbors(X, X, 5, training=True))


@pytest.mark.parametrize(
    "spell", [lambda Y: Y, lambda Y: 2 * Y - 1, lambda Y: Y == 1, lambda Y: Y.astype("f4")]
)
def test_predictions_are_spelt_like_the_labels(spell):
    X, Y = tied_data(2)
    Y[:, 0] = X[:, 0] > 0
    expected = spell((MLkNN().fit(X, Y).predict_proba(X) > 0.5).astype(int))
    predicted = MLkNN().fit(X, pd.DataFrame(spell(Y))).predict(X)
    np.testing.assert_array_equal(predicted, expected, strict=True)


def test_labels_that_never_vary():
    X, Y = tied_data(3)
    Y[:, 0], Y[:, 1] = 0, 1
    assert (MLkNN().fit(X, Y).predict(X)[:, :2] == [0, 1]).all()


@pytest.mark.parametrize("n", [1, 4])
def test_too_few_rows_lower_k_with_a_warning(n):
    X, Y = tied_data(4)
    with pytest.warns(UserWarning, match=f"Using k={n - 1}"):
        model = MLkNN().fit(X[:n], Y[:n])
    np.testing.assert_allclose(model.predict_proba(X), literal_mlknn(X[:n], Y[:n], X, n - 1, 1))


@pytest.mark.parametrize("params", [{"k": 0}, {"k": 1.5}, {"s": 0}])
def test_bad_parameters(params):
    with pytest.raises(ValueError, match=f"'{next(iter(params))}' parameter"):
        MLkNN(**params).fit(*tied_data(0))


def test_memory_is_far_below_a_distance_matrix_or_a_dense_copy():
    rng = np.random.default_rng(0)
    n, d = 5000, 20_000
    where = np.repeat(np.arange(n), 10), rng.integers(d, size=10 * n)
    X = sparse.csr_array((rng.random(10 * n), where), shape=(n, d))
    Y = sparse.eye_array(n, format="csr")
    tracemalloc.start()
    MLkNN().fit(X, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n * n * 8 / 5
