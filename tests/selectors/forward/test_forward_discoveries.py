"""P-values, and the list that a false discovery rate allows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from skfedfs import FederatedForwardSelector as Forward
from skfedfs.datasets import make_hospitals
from skfedfs.io import load_selection, save_selection
from skfedfs.model_selection import make_study
from skfedfs.selectors import describe_picks
from skfedfs.selectors.forward import _repeated_rows


def balanced(seed=0, n=240, d=8):
    """Two labels that half of the rows have at each of three sites, so that nothing is skewed."""
    rng = np.random.default_rng(seed)
    sites, X = np.arange(n) % 3, rng.normal(size=(n, d))
    X[:, 1] += X[:, 0]
    scores = 0.4 * X[:, [0, 2]] + 0.2 * X[:, [3]] + rng.normal(size=(n, 2))
    Y = pd.DataFrame(scores).groupby(sites).rank(pct=True).to_numpy() > 0.5
    return X + rng.normal(size=(3, d))[sites], Y * 1.0, sites


def f_test(Z, given, Y):
    """Test Z beyond `given`, where Z or Y has one column."""
    one, many = (Z, Y) if Z.shape[1] == 1 else (Y, Z)
    without, within = (
        np.linalg.lstsq(A, one, rcond=None)[1][0] for A in (given, np.c_[given, many])
    )
    used, spare = many.shape[1], len(Y) - given.shape[1] - many.shape[1]
    return stats.f.sf((without - within) / used / (within / spare), used, spare)


@pytest.mark.parametrize("gram", ["whole", "columns"])
def test_p_values_are_those_of_an_f_test_given_the_other_picks(gram):
    X, Y, sites = balanced()
    selector = Forward(4, ridge=1, gram=gram).fit(X, Y, sites)
    others = selector.get_support() & ~np.eye(8, dtype=bool)
    expected = [f_test(X[:, [j]], np.c_[np.eye(3)[sites], X[:, others[j]]], Y) for j in range(8)]
    assert_allclose(np.log(selector.p_values_), np.log(expected), rtol=1e-4)


def test_a_group_is_one_test():
    X, Y, _ = balanced()
    selector = Forward(1, feature_groups=[0, 0, 1, 1, 1, 2, 3, 4]).fit(X, Y[:, 0])
    ones = np.ones((len(X), 1))
    expected = f_test(X[:, :2], ones, Y[:, :1]), f_test(X[:, 2:5], np.c_[ones, X[:, :2]], Y[:, :1])
    assert_allclose(selector.p_values_[:5], np.repeat(expected, [2, 3]), rtol=1e-3)


def test_a_pick_that_later_ones_make_needless_is_dropped():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 10))
    X[:, 0] = X[:, 1] + X[:, 2] + 0.7 * X[:, 0]
    y = X[:, 1] + X[:, 2] + rng.normal(size=2000) > 0
    assert Forward(3).fit(X, y).ranking_[0] == 1
    for gram in ("whole", "columns"):
        selector = Forward("auto", gram=gram).fit(X, y)
        assert selector.get_support(indices=True).tolist() == [1, 2]
        assert_allclose(selector.gains_.sum(), Forward(2).fit(X[:, 1:3], y).gains_.sum())


@pytest.mark.parametrize("terms", ["linear", "curves"])
def test_rare_columns_that_meet_rare_labels_by_chance_are_not_kept(terms):
    kept = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X, Y = rng.random((600, 150)) < 0.005, rng.random((600, 4)) < 0.01
        kept.append(Forward("auto", terms=terms).fit(X, Y).n_features_to_select_)
    assert sum(kept) <= 2


def test_noise_that_varies_only_where_the_label_does_is_not_kept():
    rng = np.random.default_rng(0)
    sites = np.arange(1500) % 5
    X, y = rng.normal(size=(1500, 100)) * (sites == 0)[:, None], rng.random(1500) < 0.5
    selector = Forward("auto").fit(X, y & (sites == 0), sites)
    assert selector.n_features_to_select_ == 0
    assert stats.kstest(selector.p_values_, "uniform").pvalue > 0.01


def test_a_higher_rate_keeps_more():
    X, Y, sites = balanced(d=30)
    few, many = (Forward("auto", fdr=q).fit(X, Y, sites).get_support() for q in (1e-4, 0.5))
    assert few.sum() < many.sum()


@pytest.mark.filterwarnings("ignore:No features were selected")
@pytest.mark.parametrize("terms", ["linear", "curves", "pairs"])
def test_an_empty_list_is_saved_loaded_and_applied(terms, tmp_path):
    X, Y, sites = balanced()
    X = pd.DataFrame(X[:, 4:], columns=list("abcd"))
    selector = Forward("auto", terms=terms, fdr=0.01).fit(X, Y, sites)
    save_selection(selector, tmp_path / "none.json")
    for each in (selector, load_selection(tmp_path / "none.json")):
        assert each.transform(X).shape == (240, 0)
        assert not len(each.get_feature_names_out())
    assert describe_picks(selector, list(X)).empty
    assert selector.set_params(include=["c"]).fit(X, Y, sites).get_support(True).tolist() == [2]


@pytest.mark.parametrize("terms", ["linear", "curves"])
def test_a_column_made_from_the_labels_is_marked(terms):
    X, Y, sites = balanced()
    X[:, 5] = Y.any(axis=1) * (1 + Y[:, 0])
    selector = Forward(4, terms=terms).fit(X, Y, sites)
    assert_array_equal(selector.giveaways_, [5])
    assert describe_picks(selector, "abcdefgh").query("gives_away").column.tolist() == ["f"]


@pytest.mark.parametrize("terms", ["linear", "curves"])
def test_a_flag_for_any_of_several_labels_is_marked_and_no_cause_is(terms):
    data = make_hospitals(random_state=0)
    X = np.c_[data.target.any(axis=1), data.data]
    selector = Forward("auto", terms=terms).fit(X, data.target, data.client_ids)
    assert_array_equal(selector.giveaways_, [0])


@pytest.mark.parametrize("flip", [False, True])
def test_a_flag_for_any_of_five_common_labels_is_marked(flip):
    rng = np.random.default_rng(0)
    sites, X = np.arange(2000) % 3, rng.normal(size=(2000, 5))
    Y = X + 0.4 * sites[:, None] + rng.logistic(size=X.shape) > 1.2
    flag = Y.any(axis=1) ^ flip
    assert np.corrcoef(flag, Y.sum(axis=1))[0, 1] ** 2 < 0.4
    X, Y = np.c_[flag, X > 0], np.where((sites == 0)[:, None] & (np.arange(5) == 0), np.nan, Y)
    assert_array_equal(Forward(6, terms="curves").fit(X, Y, sites).giveaways_, [0])


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_the_rows_of_one_patient_are_not_independent_evidence(form, monkeypatch):
    monkeypatch.setattr(_repeated_rows, "BLOCK_ENTRIES", 50_000)
    rng = np.random.default_rng(0)
    patients = rng.permutation(np.repeat(np.arange(300), rng.integers(1, 9, 300)))
    X = rng.normal(size=(len(patients), 101))
    X[:, :51] = 0.3 * X[:, :51] + rng.normal(size=(300, 51))[patients]  # the others vary freely
    y = X[:, 0] + 2 * rng.normal(size=300)[patients] > 0
    assert Forward("auto").fit(X, y).n_features_to_select_ > 5
    study = make_study(cv=2).set_params(references=False)
    selector = study.fit(form(X), y, patients % 3, groups=patients).best_estimator_["select"]
    assert selector.get_support(indices=True).tolist() == [0]
    for p_values in np.split(selector.p_values_[1:], 2):
        assert stats.kstest(p_values, "uniform").pvalue > 0.01
