"""Columns to include, groups that stay whole, and costs."""

import numpy as np
import pandas as pd
import pytest
from literal_forward import picked
from numpy.testing import assert_array_equal
from sklearn.base import clone

from skfedfs import FederatedAGFDOSelector, FederatedHBCPSOSelector
from skfedfs import FederatedForwardSelector as Forward
from skfedfs.federation import DifferentialPrivacy, Federation, Setting
from skfedfs.io import load_selection, save_selection

NAMES = ["age", "ward=a", "crp", "ward=b", "hb", "sex", "ward=c", "flat"]
GROUPS = ["age", "ward", "crp", "ward", "hb", "sex", "ward", "flat"]
WARD = ["ward=a", "ward=b", "ward=c"]


def table(n=3000):
    """The labels follow ward=b most, then crp, then hb."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 8)), columns=NAMES).assign(flat=0.0)
    X[WARD] = np.eye(3)[rng.integers(3, size=n)]
    scores = np.column_stack([8 * X["ward=b"] - 4, 1.5 * X.crp, 0.7 * X.hb])
    return X, scores + rng.normal(size=(n, 3)) > 0


PRIVATE = Federation(privacy=DifferentialPrivacy(50.0))
SELECTORS = pytest.mark.parametrize(
    "selector",
    [
        Forward(),
        Forward(terms="curves"),
        Forward(federation=PRIVATE),
        FederatedAGFDOSelector(n_rounds=1, n_generations=0, random_state=0),
        FederatedHBCPSOSelector(n_rounds=1, n_swarm_iter=0, max_rows=300, random_state=0),
    ],
    ids=["linear", "curves", "private", "AGFDO", "HBCPSO"],
)


@SELECTORS
def test_a_group_counts_as_one_and_what_is_included_comes_first(selector, tmp_path):
    X, Y = table()
    selector = clone(selector).set_params(
        n_features_to_select=4, include=["flat", 0], feature_groups=GROUPS
    )
    kept = ["age", "ward=a", "crp", "ward=b", "ward=c", "flat"]
    assert selector.fit(X, Y).get_feature_names_out().tolist() == kept
    assert set(selector.ranking_[[0, 7]]) == {1, 2}

    save_selection(selector, tmp_path / "selection.json")
    assert load_selection(tmp_path / "selection.json").get_feature_names_out().tolist() == kept
    setting = Setting(8, 3, feature_names=tuple(NAMES))
    at_site = clone(selector)
    at_site._import(selector._export(), setting)
    assert_array_equal(at_site.get_support(), selector.get_support())
    with pytest.raises(ValueError, match="splits a group"):
        at_site._import(selector._export() | {"ranking": np.arange(1.0, 9)}, setting)

    fewer = clone(selector).set_params(n_features_to_select=3).fit(X, Y)
    assert_array_equal(selector.narrowed(3, setting).get_support(), fewer.get_support())


@SELECTORS
def test_including_one_column_includes_its_group(selector):
    X, Y = table()
    selector = clone(selector).set_params(n_features_to_select=0.1, include="ward=c")
    selector.set_params(feature_groups=dict(zip(NAMES, GROUPS, strict=True)))
    assert selector.fit(X, Y[:, 1]).get_feature_names_out().tolist() == WARD


def test_auto_keeps_what_is_included_and_judges_the_rest_beside_it():
    X, Y = table()
    X["age"] = X.crp + 1e-3 * X.age
    selector = Forward("auto", include=["age", "sex"], feature_groups=GROUPS).fit(X, Y)
    assert picked(selector, GROUPS) == ["age", "sex", "ward", "hb"]
    assert selector.n_features_to_select_ == 6


@pytest.mark.parametrize("gram", ["whole", "columns"])
def test_a_group_larger_than_a_batch(gram):
    rng = np.random.default_rng(0)
    kinds = rng.integers(40, size=1000)
    X, groups = np.c_[rng.normal(size=(1000, 5)), np.eye(40)[kinds]], np.arange(45).clip(max=5)
    selector = Forward(1, feature_groups=groups, gram=gram)
    assert picked(selector.fit(X, kinds % 2), groups) == [5]
    # Its 39 terms explain more of a weak label than the true column does, but only by chance.
    assert picked(selector.fit(X, X[:, 2] + 5 * rng.normal(size=1000) > 0), groups) == [2]


@pytest.mark.parametrize("gram", ["whole", "columns"])
@pytest.mark.parametrize(
    ("ward", "budget", "expected"),
    [
        (3, 12, ["crp", "hb", "ward"]),  # by gain per cost
        (3, 4, ["crp", "hb", "sex"]),  # the ward is beyond the budget
        (9, 28, ["ward", "hb"]),  # which cheap picks would have left no room for
    ],
)
def test_costs_and_a_budget(gram, ward, budget, expected):
    X, Y = table()
    Y = np.c_[Y, Y[:, 0]]
    costs = dict(zip(NAMES, [50, ward, 2, ward, 1, 0.01, ward, 1], strict=True))
    selector = Forward(3, feature_groups=GROUPS, costs=costs, budget=budget, gram=gram, focus=1)
    selector.set_params(ridge=0).fit(X, Y)
    assert sorted(picked(selector, GROUPS)) == sorted(expected)
    assert sum(costs[name] for name in selector.get_feature_names_out()) <= budget


def test_a_budget_alone_sets_the_count_and_cheap_noise_waits():
    X, Y = table()
    costs = pd.Series([1e-6, 9, 0.1, 9, 0.2, 1e-6, 9, 9], index=NAMES).iloc[::-1]
    assert picked(Forward("auto", costs=costs).fit(X, Y)) == [2, 4, 3]
    selector = Forward(costs=costs, budget=0.3).fit(X, Y)
    assert picked(selector) == [2, 4]
    assert picked(selector.set_params(n_features_to_select=5)) == [2, 4]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"include": ["crb"]}, "'crb', which is not a column. Did you mean 'crp'"),
        ({"include": ["wart"]}, "Did you mean 'ward'"),
        ({"include": [8]}, "positions from 0 to 7"),
        ({"include": np.arange(8) < 2}, "positions from 0 to 7"),
        ({"include": [0, 1, 2]}, "below the 3 picks that include= takes up"),
        ({"feature_groups": [0, 1]}, "each of the 8 columns"),
        ({"feature_groups": [*range(7), np.nan]}, "nan for column 'flat'"),
        ({"costs": {"age": 1}}, "no value for column 'ward=a'"),
        ({"costs": -np.ones(8)}, "not negative"),
        ({"costs": np.arange(8)}, "'age' costs nothing"),
        ({"budget": 3}, "needs costs"),
        ({"budget": 0.5, "costs": np.ones(8)}, "the cheapest pick"),
        ({"budget": 1.5, "costs": np.ones(8), "include": [0, 1]}, "the included columns cost"),
        ({"budget": 1, "costs": np.arange(8, 0, -1)}, "No column that varies is within"),
    ],
)
def test_wrong_constraints_are_named(wrong, message):
    with pytest.raises(ValueError, match=message):
        Forward(2, **wrong).fit(*table(50))


def test_names_need_named_columns():
    X, Y = table(50)
    with pytest.raises(ValueError, match="have no names"):
        Forward(2, include=["age"]).fit(X.to_numpy(), Y)
