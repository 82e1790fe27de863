"""Columns that matter only together."""

import numpy as np
import pytest
from literal_forward import basis, picked
from numpy.testing import assert_allclose, assert_array_equal

from skfedfs import FederatedForwardSelector as Forward
from skfedfs import _memory
from skfedfs.selectors.forward import _pair_search as _forward_pairs
from skfedfs.selectors.forward._terms import Terms

pytestmark = pytest.mark.filterwarnings("error")


def crossed(seed=0, n=900, d=30):
    """One label follows a product, one a line, and one a curve."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    scores = np.column_stack([X[:, 3] * X[:, 17], X[:, 5], X[:, 9] ** 2 - 1])
    return X, scores + 0.5 * rng.normal(size=(n, 3)) > 0, np.arange(n) % 3


@pytest.mark.parametrize("seed", range(4))
def test_auto_keeps_the_pair_and_says_how_each_column_entered(seed):
    X, Y, ids = crossed(seed)
    selector = Forward("auto", terms="pairs").fit(1e3 * X + 1e9, Y, ids)
    assert_array_equal(selector.get_support(indices=True), [3, 5, 9, 17])
    assert sorted(selector.pairs_.tolist()) == [[3, 17], [17, 3]]
    assert selector.curves_.tolist() == [9]
    assert sorted(picked(Forward("auto", terms="curves").fit(X, Y, ids))) == [5, 9]


@pytest.mark.parametrize("terms", ["curves", "pairs"])
def test_auto_finds_next_to_nothing_in_heavy_tailed_noise(terms):
    counts = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X, Y = rng.exponential(size=(400, 25)).round(1), rng.random((400, 3)) < 0.3
        counts.append(Forward("auto", terms=terms).fit(X, Y).n_features_to_select_)
    assert sum(counts) <= 1


def test_the_gains_are_those_of_a_regression_with_the_product():
    X, Y, ids = crossed()
    X = X.round(2)
    selector = Forward(4, terms="pairs", ridge=0, site_effects="keep").fit(X, Y, ids)
    curves = [basis(x, True) for x in X.T[[3, 17, 5, 9]]]
    Z = np.column_stack([np.ones(900), curves[0][:, 0] * curves[1][:, 0], *curves])
    left = np.linalg.lstsq(Z, Y / Y.std(axis=0), rcond=None)[1].sum()
    assert selector.gains_.sum() == pytest.approx(1 - left / (900 * 3))


@pytest.mark.parametrize("per_site", [False, True])
def test_the_scan_is_its_formula(per_site):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(40, 4)), (rng.random((40, 2)) < 0.5).astype(float)
    Y[:9, 1] = np.nan
    centre, unit, base, order = rng.random(4), rng.random(4), rng.random(2), np.array([2, 0, 3, 1])
    weights, mix = rng.random((2, 2, 2))
    request = {"order": order, "fitted": [0, 3], "weights": weights, "base": base, "mix": mix}
    terms = Terms(4) | {"centre": centre, "unit": unit}
    found = _forward_pairs.scan(X, Y, None, terms if per_site else terms.pooled(), request)

    left = Y - X[:, [0, 3]] @ weights
    r = np.nan_to_num(left - (np.nanmean(left, axis=0) if per_site else base)) @ mix
    z = ((X - centre) * unit)[:, order]
    each = [
        [r[:, m] * z[:, i] * z[:, j] for i in range(4) for j in range(i + 1, 4)] for m in (0, 1)
    ]
    assert_allclose(found, [np.sum(each, axis=2), np.square(each).sum(axis=2)])


def test_a_pair_needs_room_for_both_columns():
    X, Y, ids = crossed()
    assert picked(Forward(1, terms="pairs").fit(X, Y[:, [0, 2]], ids)) == [9]
    assert sorted(picked(Forward(2, terms="pairs").fit(X, Y[:, 0], ids))) == [3, 17]
    selector = Forward(4, terms="pairs", include=[17], costs=np.ones(30), budget=4).fit(X, Y, ids)
    assert sorted(picked(selector)) == [3, 5, 9, 17]
    assert selector.pairs_.tolist() == [[3, 17]]
    assert not selector.nests


def test_spare_picks_go_to_columns_that_were_useful_and_not_to_noise():
    X, Y, ids = crossed()
    X[:, [20, 21]] = X[:, [3, 5]] + 0.3 * X[:, [20, 21]]
    assert sorted(picked(Forward(6, terms="pairs").fit(X, Y, ids))) == [3, 5, 9, 17, 20, 21]


def test_offsets_by_site_neither_make_a_pair_nor_hide_one():
    X, Y, ids = crossed()
    X[:, [3, 17, 20]] += np.array([[4, -4, 9], [0, 5, 0], [-3, 0, -9]])[ids]
    Y[ids == 0, 1] ^= True  # a slope that differs by site, which column 20 could stand for
    selector = Forward("auto", terms="pairs", site_effects="remove").fit(X, Y, ids)
    assert sorted(picked(selector)) == [3, 5, 9, 17]


def test_wide_data_pairs_only_the_best_columns_and_says_so(monkeypatch):
    monkeypatch.setattr(_forward_pairs, "_SCAN", 1000)
    X, Y, ids = crossed(d=60)
    Y[:, 0] = X[:, 5] * X[:, 40] > 0
    with pytest.warns(UserWarning, match="one of the 16 best columns"):
        selector = Forward(3, terms="pairs").fit(X, Y, ids)
    assert selector.pairs_.tolist() == [[40, 5]]


def test_a_scan_that_cannot_fit_is_refused_before_it_starts(monkeypatch):
    monkeypatch.setattr(_memory, "available_memory", lambda: 2e8)
    X, Y, ids = crossed(n=30, d=1000)
    X = X.round()
    Forward(3, terms="curves").fit(X, Y, ids)
    monkeypatch.setattr(_forward_pairs.PairSearch, "__init__", None)
    with pytest.raises(MemoryError, match="terms='linear'"):
        Forward(3, terms="pairs").fit(X, Y, ids)
