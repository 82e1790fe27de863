"""Forward selection on real sites' tables: site effects, unrecorded labels, curves and groups."""

import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from literal_forward import picked, refit
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skfedfs import FederatedForwardSelector as Forward
from skfedfs import _rows
from skfedfs.datasets import make_hospitals
from skfedfs.federation import DifferentialPrivacy, Federation, SecureSum, Setting
from skfedfs.federation.faults import Failing
from skfedfs.selectors import SiteEffectWarning, WildValueWarning

strictly = pytest.mark.filterwarnings("error")
GROUPS = [0, 1, 2, 3, 4, 5, 1, 7, 8, 9, 9, 9]


def table(seed=0, n=150):
    """Typed values with offsets by site, a count, a 0/1 column, and three one-hot columns."""
    rng = np.random.default_rng(seed)
    sites = rng.integers(3, size=n)
    X = rng.normal(size=(n, 7)) @ (np.eye(7) + 0.2 * rng.normal(size=(7, 7)))
    kinds = np.eye(3)[rng.integers(3, size=n)]
    X = np.column_stack([X, rng.poisson(0.8, n), rng.random(n) < 0.3, kinds])
    scores = np.column_stack([X[:, 0] + X[:, 8], X[:, 2] ** 2 - 1, X[:, 6] + 2 * X[:, 10] - 1])
    Y = scores + 0.5 * (sites[:, None] - 1) + 0.5 * rng.normal(size=(n, 3)) > 0
    X[:, :7] += rng.normal(size=(3, 7))[sites]
    return X.round(2), Y.astype(float), sites


@pytest.mark.parametrize("site_effects", ["keep", "remove"])
@pytest.mark.parametrize(
    ("curves", "groups", "include", "gaps", "ridge"),
    [
        (False, None, [], False, 0.01),
        (False, None, [3, 5], True, 0.001),
        (False, GROUPS, [], False, 0),
        (True, None, [], False, 0.01),
        (True, GROUPS, [4], True, 0.1),
    ],
)
def test_matches_a_refit_on_the_rows(site_effects, curves, groups, include, gaps, ridge):
    X, Y, sites = table()
    if gaps:
        Y[sites == 1, 1] = Y[::4, 2] = np.nan
    options = {"include": include, "ridge": ridge}
    own = sites if site_effects == "remove" else None
    picks, gains = refit(X, Y, 7, sites=own, curves=curves, groups=groups, **options)
    options |= {"site_effects": site_effects, "terms": "curves" if curves else "linear"}
    for form, gram in [
        (np.asarray, "whole"),
        (np.asarray, "columns"),
        (sparse.csr_array, "columns"),
    ]:
        selector = Forward(7, feature_groups=groups, gram=gram, **options)
        selector.fit(form(X), form(Y), sites)
        assert picked(selector, groups) == picks
        assert_allclose(selector.gains_, gains, rtol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_a_constant_per_site_changes_no_linear_pick(seed):
    X, Y, sites = table(seed)
    expected = Forward(8, site_effects="remove").fit(X, Y, sites)
    rng = np.random.default_rng(seed)
    offsets = rng.normal(size=(3, 12)) * 10.0 ** rng.integers(-2, 10, size=(3, 12))
    offsets *= rng.random((3, 12)) < 0.7
    form, gram = [np.asarray, sparse.csr_array][seed % 2], ["whole", "columns"][seed // 3]
    found = Forward(8, site_effects="remove", gram=gram).fit(form(X + offsets[sites]), Y, sites)
    assert_array_equal(found.ranking_, expected.ranking_)
    assert_allclose(found.gains_, expected.gains_, rtol=1e-4)


def test_what_only_names_the_site_is_constant():
    X, Y, sites = table()
    X[:, 1] = np.array([0.1, 1e9 / 3, -7])[sites]
    selector = Forward(12, site_effects="remove").fit(X, Y, sites)
    assert (selector.ranking_[1], selector.scores_[1]) == (12, 0)
    with pytest.raises(ValueError, match="No label varies within any client"):
        selector.fit(X, sites == 1, sites)


@pytest.mark.parametrize("site_effects", ["keep", "remove"])
@pytest.mark.parametrize("terms", ["linear", "curves", "pairs"])
def test_blocks_of_rows_and_a_secure_sum_change_nothing(site_effects, terms, monkeypatch):
    X, Y, sites = table(n=600)
    Y[:, 0] = (X[:, 3] - X[:, 3].mean()) * (X[:, 7] - 0.5) > 0
    Y[sites == 2, 1] = np.nan
    selector = Forward(5, site_effects=site_effects, terms=terms, feature_groups=GROUPS)
    expected = selector.fit(X, Y, sites)._export()
    assert len(expected["pairs"]) or terms != "pairs"
    monkeypatch.setattr(_rows, "BLOCK_ENTRIES", 2000)
    selector.set_params(federation=Federation(encryption=SecureSum()), gram="columns")
    for name, found in selector.fit(sparse.csr_array(X), Y, sites)._export().items():
        assert_allclose(found, expected[name], atol=1e-9)


def test_curves_do_not_depend_on_the_split_or_on_a_lost_client():
    X, Y, _ = table(n=400)
    X[:, 2] += 1e9
    ids = np.arange(400) % 4
    selector = partial(Forward, 5, terms="curves", site_effects="keep")
    expected = selector().fit(X[ids < 3], Y[ids < 3])
    last = selector(gram="columns").fit(X, Y, ids).n_iter_
    federation = Federation(on_client_error="skip", faults={3: Failing(rounds=[last])})
    with pytest.warns(UserWarning, match="Client 3"):
        found = selector(gram="columns", federation=federation).fit(X, Y, ids)
    assert_array_equal(found.ranking_, expected.ranking_)
    assert_allclose(found.gains_, expected.gains_, rtol=1e-6)


@strictly
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("terms", ["curves", "pairs"])
def test_auto_finds_what_matters_at_the_hospitals(seed, terms):
    data = make_hospitals(6000, unrecorded=True, missing=0.1, random_state=seed)
    selector = Forward("auto", terms=terms)
    selector.set_params(feature_groups=data.feature_groups)
    selector.fit(data.data, data.target, data.client_ids)
    assert selector.get_support()[data.informative].all()
    # A useless pair passes the scan in about one fit of twenty.
    assert selector.n_features_to_select_ <= len(data.informative) + (terms == "pairs")
    assert_array_equal(selector.curves_, data.curved)


def test_a_label_that_one_site_lacks_is_not_read_as_absent():
    rng = np.random.default_rng(0)
    sites = np.arange(900) % 3
    X = rng.normal(size=(900, 5)) + 2 * np.outer(sites == 0, [0, 0, 0, 0, 1])
    Y = np.column_stack([X[:, 1] + 2 * rng.normal(size=900) > -2, np.zeros(900)]).astype(float)
    Y[sites == 0, 0] = Y[:, 1] = np.nan
    assert picked(Forward("auto", site_effects="keep").fit(X, Y, sites)) == [1]
    assert picked(Forward(1, site_effects="keep").fit(X, np.nan_to_num(Y), sites)) == [4]
    with pytest.raises(ValueError, match="No label varies"):
        Forward(1).fit(X, Y * np.nan, sites)


@strictly
@pytest.mark.parametrize("seed", range(4))
def test_noise_with_a_small_offset_is_not_picked_by_default(seed):
    data = make_hospitals(site_offset=0.5, site_risk=1.0, random_state=seed)
    selector = Forward(10, terms="curves", feature_groups=data.feature_groups)
    rows = data.data, data.target, data.client_ids
    assert_array_equal(selector.fit(*rows).get_support(indices=True), data.informative)
    assert selector.set_params(site_effects="keep").fit(*rows).p_values_[data.offset[0]] < 1e-4


@pytest.mark.parametrize("terms", ["linear", "curves", "pairs"])
def test_clients_of_one_class_each_are_compared_with_each_other(terms):
    X, Y, _ = table()
    X[:, 3] += 1e9
    with pytest.warns(SiteEffectWarning, match="hardly vary.*site_effects='keep'"):
        found = Forward(4, terms=terms).fit(X, Y[:, 0], Y[:, 0].astype(int))
    assert_allclose(found.gains_, Forward(4, terms=terms).fit(X, Y[:, 0]).gains_, rtol=1e-5)


def test_removing_site_effects_needs_the_sites():
    with pytest.raises(ValueError, match="'remove' needs client_ids"):
        Forward(2, site_effects="remove").fit(*table()[:2])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("column", "code", "rows"),
    [(7, 9999, [0]), (1, 9999, [1700]), (23, -99, [5]), (0, 9999, slice(0, 3000, 9))],
)
def test_a_code_for_missing_is_named(form, column, code, rows):
    data = make_hospitals(3000, random_state=0)
    data.data[rows, column] = code
    with pytest.warns(WildValueWarning, match=f"of column {column}, .*terms='curves'"):
        Forward(5, site_effects="remove").fit(form(data.data), data.target, data.client_ids)


@strictly
def test_curves_find_the_column_that_a_code_hides_from_a_line():
    data = make_hospitals(3000, random_state=0)
    data.data[5, 1] = 99999
    rows = data.data, data.target, data.client_ids
    with pytest.warns(WildValueWarning):
        assert not Forward(8).fit(*rows).get_support()[1]
    selector = Forward(10, terms="curves", feature_groups=data.feature_groups).fit(*rows)
    assert_array_equal(selector.get_support(indices=True), data.informative)


def test_curves_count_a_rare_outcome_and_a_test_that_was_not_ordered():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 12))
    Y = np.c_[0.4 * X[:, :6] + rng.logistic(size=(4000, 6)) > 0, X[:, 6] + X[:, 11] / 2 > 2.8]
    assert (
        picked(Forward(1).fit(X[:, :11], Y))
        != [6]
        == picked(Forward(1, terms="curves").fit(X[:, :11], Y))
    )
    X[Y[:, 0] & (rng.random(4000) < 0.3), 9] = np.nan
    assert picked(Forward("auto", terms="curves").fit(X, Y[:, 0])) == [9, 0]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("site_effects", ["keep", "auto"])
@pytest.mark.parametrize(
    ("terms", "gram"), [("linear", "columns"), ("curves", "whole"), ("pairs", "columns")]
)
def test_weights_are_repeated_rows(form, site_effects, terms, gram):
    X, Y, sites = table(n=300)
    Y[:, 0] = (X[:, 3] - X[:, 3].mean()) * (X[:, 7] - 0.5) > 0
    Y[::7, 1], sites[:9] = np.nan, 3
    weights = np.random.default_rng(0).integers(4, size=300) * (sites < 3)
    selector = Forward("auto", site_effects=site_effects, terms=terms, gram=gram)
    expected = selector.fit(*(each.repeat(weights, axis=0) for each in (X, Y, sites)))._export()
    for name, found in selector.fit(form(X), Y, sites, sample_weight=weights)._export().items():
        assert_allclose(found, expected[name], atol=1e-8)


def test_weights_that_add_up_to_one_change_nothing_and_privacy_refuses_them():
    X, Y, sites = table()
    selector, weights = Forward("auto", terms="curves"), np.full(150, 1 / 150)
    expected = selector.fit(X, Y, sites).p_values_
    assert_allclose(selector.fit(X, Y, sites, sample_weight=weights).p_values_, expected, rtol=1e-6)
    private = Forward(3, federation=Federation(privacy=DifferentialPrivacy(1.0)))
    with pytest.raises(ValueError, match="no weights"):
        private.fit(X, Y, sites, sample_weight=weights)


def test_include_takes_the_name_of_a_variable():
    data = make_hospitals(500, random_state=0)
    X = pd.DataFrame(data.data, columns=data.feature_names)
    selector = Forward(1, include="ward", feature_groups=data.feature_groups).fit(X, data.target)
    assert sorted(selector.get_feature_names_out()) == sorted(X.columns[-3:])
    with pytest.raises(ValueError, match=r"'wadr', which is not a column.*Did you mean 'ward'"):
        selector.set_params(include=["wadr"]).fit(X, data.target)


@pytest.mark.parametrize("choice", [{"terms": "curves"}, {"costs": np.ones(12)}])
def test_privacy_refuses_what_it_cannot_do(choice):
    X, Y, sites = table()
    selector = Forward(3, federation=Federation(privacy=DifferentialPrivacy(1.0)), **choice)
    with pytest.raises(ValueError, match=next(iter(choice))):
        selector.fit(X, Y, sites)


@pytest.mark.parametrize(
    "asked",
    [
        {"pooled": 1.0},
        {"low": np.zeros(8)},
        {"columns": [9]},
        {"factors": [[0, 1]]},
        {"factors": [[0, 9]], "centre": np.zeros(9), "unit": np.ones(9)},
        {"factors": np.zeros((257, 2), int), "centre": np.zeros(9), "unit": np.ones(9)},
        {"shift": np.zeros(9)},
        {"mix": np.ones((2, 1))},
        {"order": np.arange(9)},
    ],
)
def test_malformed_terms_are_refused(asked):
    method = Forward(3, terms="pairs", site_effects="remove")._make_method(Setting(9, 2))
    plan = method.then(np.zeros(method.first.shape)).plan
    assert plan({}).shapes["xy"] == (9, 2)
    with pytest.raises(ValueError, match="request"):
        plan({k: np.array(v) for k, v in asked.items()})


def peak_of(fit):
    tracemalloc.start()
    try:
        with warnings.catch_warnings(action="ignore"):
            fit()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("options", [{}, {"site_effects": "remove", "terms": "curves"}])
def test_float32_rows_are_never_copied_whole(options, monkeypatch):
    monkeypatch.setattr(_rows, "BLOCK_ENTRIES", 2**14)
    X = np.random.default_rng(0).standard_normal((30_000, 60), dtype=np.float32).round(1)
    Y, ids = X[:, :2] > 0, np.arange(len(X)) % 2
    assert peak_of(lambda: Forward(4, **options).fit(X, Y, ids)) < X.nbytes / 2


def test_curves_form_nothing_square_on_wide_data():
    rng = np.random.default_rng(0)
    X = rng.integers(5, size=(150, 4000)).astype(float)
    selector = Forward(2, terms="curves")
    assert peak_of(lambda: selector.fit(X, abs(X[:, 7] - 2) > 1)) < 8 * 4000**2 / 2
    assert selector.curves_.tolist() == [7]


@strictly
def test_a_rare_mark_whose_gaps_hold_its_mean_is_not_wild():
    X, Y, sites = table(n=900)
    X[:, 8] = np.arange(900) < 6
    X[10::4, 8] = 6 / 900
    assert Forward(12, site_effects="remove").fit(X, Y, sites).get_support().all()
