"""Forward selection on exact sums, against brute force and across splits."""

import pickle
import tracemalloc
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression

from skfedfs import FederatedForwardSelector
from skfedfs._data import Data
from skfedfs.federation import ClientError, Federation, SecureSum, Setting
from skfedfs.federation.faults import Failing, Scaling, SignFlip

#: These tests compare splits of the rows, which only pooled centring leaves alike.
Forward = partial(FederatedForwardSelector, site_effects="keep")
ROUTES = pytest.mark.parametrize("gram", ["whole", "columns"])
FORMATS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
USEFUL = [3, 7, 12, 20]


def planted(seed=0, n=400, d=40):
    """Half-empty columns, of which those in USEFUL decide one label each."""
    rng = np.random.default_rng(seed)
    X = rng.random((n, d)) * (rng.random((n, d)) < 0.5)
    return X, (X[:, USEFUL] + 0.15 * rng.normal(size=(n, 4)) > 0.4).astype(int)


def order(selector):
    return np.argsort(selector.ranking_)


def brute_force(X, Y, k, ridge, scale, focus):
    """Refit ridge regression for every candidate; return the picks and their gains."""
    Z, T = X - X.mean(axis=0), Y - Y.mean(axis=0)
    spread = (Z**2).sum(axis=0)
    penalty = ridge * (spread if scale else np.full(len(spread), spread.mean()))

    def losses(columns):
        A = np.vstack([Z[:, columns], np.diag(np.sqrt(penalty[columns]))])
        B = np.vstack([T, np.zeros((len(columns), T.shape[1]))])
        return ((A @ np.linalg.lstsq(A, B, rcond=None)[0] - B) ** 2).sum(axis=0)

    picks, gains, before = [], [], (T**2).sum(axis=0)
    for _ in range(k):
        drops = {j: before - losses([*picks, j]) for j in range(X.shape[1]) if j not in picks}
        picks.append(max(drops, key=lambda j: np.linalg.norm(drops[j], focus)))
        gains.append(drops[picks[-1]].sum() / (T**2).sum())
        before = before - drops[picks[-1]]
    return picks, gains


@ROUTES
@pytest.mark.parametrize(
    ("ridge", "scale", "focus"), [(0.01, True, 2), (0, True, 1), (0.1, False, 1), (2, False, 3.5)]
)
def test_matches_a_brute_force_refit(gram, ridge, scale, focus):
    X, Y = planted(n=80, d=24)
    rng = np.random.default_rng(1)
    X = (X + 0.2 * X @ rng.normal(size=(24, 24))) * rng.uniform(0.3, 3, 24)
    selector = Forward(18, ridge=ridge, scale=scale, focus=focus, gram=gram)
    selector.fit(X, Y, np.arange(80) % 3)
    picks, gains = brute_force(X, Y, 18, ridge, scale, focus)
    assert_array_equal(order(selector)[:18], picks)
    assert_allclose(selector.gains_, gains, rtol=1e-8)
    assert selector.history_[-1]["objective"] == pytest.approx(1 - sum(gains))


def test_matches_scikit_learn_without_a_ridge():
    X, Y = planted(n=60, d=21)
    everything = [(np.arange(60), np.arange(60))]
    reference = SequentialFeatureSelector(
        LinearRegression(), n_features_to_select=6, scoring="neg_mean_squared_error", cv=everything
    )
    ours = Forward(6, ridge=0, focus=1).fit(X, Y)
    assert_array_equal(ours.get_support(), reference.fit(X, Y).get_support())


@pytest.mark.parametrize(("seed", "n_clients"), [(0, 1), (1, 5), (2, 5), (3, 23), (4, 200)])
def test_ranking_is_the_same_for_any_split_format_and_route(seed, n_clients):
    X, Y = planted(seed, d=60)
    X[:, [1, 30, 31, 50]] = X[:, [7, 3, 40, 41]] * [1, 1, -3, 0.1]  # exact ties
    X[:, [5, 6, 8]] = 0.1, 0, 1e9 / 3
    X[:, 12] += 1e9
    expected = Forward(12).fit(X, Y)
    assert set(order(expected)[-7:]) > {7, 30}
    assert_array_equal(order(expected)[-3:], [5, 6, 8])

    rng = np.random.default_rng(seed)
    rows = np.argsort(Y[:, 0] + rng.random(400))  # clients see different labels
    ids = np.sort(np.r_[np.arange(n_clients), rng.integers(n_clients, size=400 - n_clients)])
    for form in (np.asarray, sparse.csr_array):
        for gram in ("whole", "columns"):
            found = Forward(12, gram=gram).fit(form(X[rows]), form(Y[rows]), ids)
            assert_array_equal(found.ranking_, expected.ranking_)
            assert_allclose(found.scores_, expected.scores_, atol=1e-10)


@pytest.mark.parametrize("ridge", [0, 0.01, 10])
@pytest.mark.parametrize("seed", range(4))
def test_more_picks_than_rows(seed, ridge):
    X, Y = planted(seed, n=9, d=30)
    one = Forward(20, ridge=ridge).fit(X, Y)
    many = Forward(20, ridge=ridge, gram="columns").fit(sparse.csr_array(X), Y, np.arange(9))
    assert_array_equal(one.ranking_, many.ranking_)
    assert one.gains_.min() >= 0
    assert one.gains_.sum() <= 1 + 1e-9


@ROUTES
@pytest.mark.parametrize("ridge", [0, 0.01, 5])
def test_copies_and_combinations_wait_until_nothing_else_is_left(gram, ridge):
    X, Y = planted(d=25)
    X = np.column_stack([X, X[:, 3], 5 - 2 * X[:, 7]])
    assert set(order(Forward(27, ridge=ridge, gram=gram).fit(X, Y))[-2:]) == {25, 26}
    X = np.column_stack([X, X[:, 12] + X[:, 20]])
    chosen = Forward(25, ridge=ridge, gram=gram).fit_transform(X, Y)
    assert np.linalg.matrix_rank(chosen - chosen.mean(axis=0)) == 25


@ROUTES
@FORMATS
@pytest.mark.parametrize("column", [0, 7])
@pytest.mark.parametrize(("factor", "offset"), [(1, 1e9), (1e6, 0), (1e-6, 0), (1e6, -1e15)])
def test_units_and_offsets_change_nothing(gram, form, column, factor, offset):
    X, Y = planted()
    expected = Forward(8).fit(X, Y)
    X[:, column] = X[:, column] * factor + offset
    found = Forward(8, gram=gram).fit(form(X), Y, np.arange(400) % 7)
    assert set(order(found)[:4]) == set(USEFUL)
    assert_array_equal(found.ranking_, expected.ranking_)
    assert_allclose(found.gains_, expected.gains_, rtol=1e-5)


@ROUTES
def test_a_secure_sum_changes_nothing(gram):
    X, Y = planted()
    X[:, [0, 1, 2]] = X[:, [7, 1, 2]] * [1, 0, 1e-6] + [0, 1e9 / 3, 0]
    X[:, 12] += 1e9
    secure = Forward(8, gram=gram, federation=Federation(encryption=SecureSum()))
    secure.fit(X, Y, np.arange(400) % 3)
    assert_array_equal(secure.ranking_, Forward(8).fit(X, Y).ranking_)


def test_a_lost_client_gives_the_answer_of_the_others():
    X, Y = planted()
    ids = np.arange(400) % 3
    federation = Federation(on_client_error="skip", faults={2: Failing(rounds=[2])})
    with pytest.warns(UserWarning, match="Client 2"):
        found = Forward(8, gram="columns", federation=federation).fit(X, Y, ids)
    assert_allclose(found.scores_, Forward(8).fit(X[ids < 2], Y[ids < 2]).scores_)


def test_grams_beside_kilometres():
    X, Y = planted()
    units = 10.0 ** np.random.default_rng(0).integers(-6, 7, 40)
    assert_array_equal(Forward(9).fit(X * units, Y).ranking_, Forward(9).fit(X, Y).ranking_)


@FORMATS
def test_constant_columns_are_found_from_the_sums_alone(form):
    X, Y = planted(n=999)
    constant = [0, 1, 2, 4, 5]
    X[:, constant] = 0, 0.1, 1e9 / 7, -1e-30, 1e30 / 3
    X[:, 6] = 1e9
    X[0, 6] += 1
    selector = Forward(40)
    clients = {0: np.arange(900), 1: np.arange(900, 999)}
    selector.n_features_in_ = 40
    selector._score(Data(form(X), Y.astype(float), clients))  # as at real sites, with no pooled X
    assert_array_equal(order(selector)[-5:], constant)
    assert len(selector.gains_) == 35
    with pytest.raises(ValueError, match="No label varies"):
        selector._score(Data(form(X), np.ones((999, 2)), clients))


def test_nothing_to_rank_by():
    with pytest.raises(ValueError, match="No column has a score"):
        Forward(1).fit(np.ones((4, 3)), [0, 1, 0, 1])


def test_overflow_names_the_column():
    X, Y = planted()
    X[0, 9] = 1e200
    with pytest.raises(ClientError, match="column 9 overflow"):
        Forward(2).fit(X, Y)


def test_scores_order_features_as_the_ranking_does_though_gains_rise():
    rng = np.random.default_rng(0)
    signal, nuisance = rng.normal(size=(2, 500))
    X = np.column_stack(
        [0.1 * rng.normal(size=500) + nuisance, signal + 2 * nuisance, np.ones(500)]
    )
    selector = Forward(2).fit(X, signal > 0)
    assert selector.gains_[1] > selector.gains_[0]
    assert_array_equal(selector.ranking_, [2, 1, 3])
    assert selector.scores_[1] > selector.scores_[0] > selector.scores_[2] == 0


def test_another_count_after_fit():
    X, Y = planted()
    selector = Forward(10).fit(X, Y)
    fewer = selector.set_params(n_features_to_select=6).get_support()
    assert_array_equal(fewer, Forward(6).fit(X, Y).get_support())
    with pytest.warns(UserWarning, match="made 10 picks"):
        more = selector.set_params(n_features_to_select=15).get_support()
    assert_array_equal(more, selector.ranking_ <= 15)
    with pytest.raises(ValueError, match="fit again"):
        selector.set_params(n_features_to_select="auto").get_support()


@ROUTES
@pytest.mark.parametrize("seed", range(4))
def test_auto_keeps_the_useful_columns_only(gram, seed):
    X, Y = planted(seed, d=200)
    X[:, 100:104] = X[:, USEFUL] + 0.1 * np.random.default_rng(seed).normal(size=(400, 4))
    selector = Forward("auto", gram=gram).fit(X, np.tile(Y, 5), np.arange(400) % 4)
    assert_array_equal(selector.get_support(indices=True), USEFUL)
    assert selector.n_features_to_select_ == 4
    assert len(selector.gains_) == 4


def test_auto_keeps_no_noise_and_stops_at_a_perfect_fit():
    X, Y = planted()
    assert Forward("auto").fit(X, Y[::-1]).n_features_to_select_ == 0
    X[:, USEFUL] = Y
    assert_array_equal(Forward("auto").fit(X, Y).get_support(indices=True), USEFUL)


def test_the_route_follows_the_cost():
    X, Y = planted(d=600)
    narrow, wide = Forward(5).fit(X[:, :100], Y), Forward(5).fit(X, Y)
    assert narrow.n_iter_ == 1
    assert 1 < wide.n_iter_ <= 4
    assert sum(record["bytes_up"] for record in wide.history_) < 8 * 600**2 / 8
    assert not Forward(5)._make_method(Setting(100, 4, encrypted=True)).whole
    assert Forward(50)._make_method(Setting(100, 4, encrypted=True)).whole


def test_sparse_input_stays_sparse_and_within_the_estimate():
    rng = np.random.default_rng(0)
    n, d = 20_000, 5_000
    X = sparse.csr_array((rng.random(5 * n), (np.arange(5 * n) // 5, rng.integers(d, size=5 * n))))
    X = sparse.hstack([X, sparse.csr_array(1e9 + rng.random((n, 1)))], format="csr")
    Y = X[:, :100] > 0
    selector = Forward(10)
    tracemalloc.start()
    selector.fit(X, Y, np.arange(n) % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert selector.get_support(indices=True).max() < 100
    estimate = selector._make_method(Setting(d + 1, 100)).memory([n // 2] * 2, 1, 6 / d)
    assert estimate / 3 < peak < 1.3 * estimate
    assert len(pickle.dumps(selector)) < 28 * d


def test_a_job_too_large_is_refused():
    X = sparse.eye_array(4, 2_000_000, format="csr")
    with pytest.raises(MemoryError, match="n_features_to_select"):
        Forward().fit(X, [0, 1, 0, 1])


@pytest.mark.parametrize(
    "asked",
    [
        {"rows": [0]},
        {"shift": np.zeros(9)},
        {"shift": np.full(100, np.nan)},
        {"columns": [1.0]},
        {"columns": [1, 1]},
        {"columns": [-1]},
        {"columns": [100]},
        {"columns": [[1]]},
        {"columns": 1},
        {"columns": np.arange(0)},
        {"columns": np.arange(99)},
    ],
)
def test_malformed_requests_are_refused(asked):
    with pytest.raises(ValueError, match="request"):
        Forward(5)._make_method(Setting(100, 2)).plan({k: np.array(v) for k, v in asked.items()})


@ROUTES
@pytest.mark.parametrize("share", [0.01, 0.08])
def test_working_on_mostly_zeros_sparsely_changes_no_pick(gram, share, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.random((1500, 300)) * (rng.random((1500, 300)) < share)
    X[:, 5], X[:, 7] = 3.0, X[:, 7] + 1e9
    Y, ids = X[:, USEFUL] > X[:, USEFUL].min(axis=0), np.arange(1500) % 2
    selector = Forward(20, gram=gram)
    assert sparse.issparse(selector._storage(X, 2))
    fast = selector.fit(X, Y, ids)
    monkeypatch.setattr(FederatedForwardSelector, "_storage", lambda self, X, n_clients: X)
    plain = Forward(20, gram=gram).fit(X, Y, ids)
    assert set(order(fast)[:4]) == set(USEFUL)
    assert_array_equal(order(fast)[:20], order(plain)[:20])
    assert_allclose(fast.gains_, plain.gains_, rtol=1e-7)


@pytest.mark.parametrize("fault", [Scaling(100), SignFlip()])
def test_impossible_label_counts_are_blamed_on_a_client(fault):
    X, Y = planted()
    selector = Forward(4, federation=Federation(faults={1: fault}))
    with pytest.raises(ValueError, match="A client has sent wrong sums"):
        selector.fit(X, Y, np.arange(400) > 50)
