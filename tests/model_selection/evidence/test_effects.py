"""The odds ratios in a search's evidence."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from skfedfs import FederatedImputer, FederatedLogisticRegression, FederatedScaler
from skfedfs.model_selection import FederatedGridSearchCV, make_study

RNG = np.random.default_rng(0)
N = 900
WARD = pd.Series(RNG.choice(list("abc"), N, p=[0.2, 0.5, 0.3]))
X = pd.DataFrame({"age": RNG.normal(60, 10, N), "salt": RNG.normal(140, 4, N)})
X["smoker"], X["noise"] = 1.0 * (RNG.random(N) < 0.3), RNG.normal(size=N)
X = X.join(pd.get_dummies(WARD, prefix="ward", prefix_sep="=", dtype=float))
ODDS = (X["age"] - 60) / 10 + X["smoker"] + (WARD == "a") + ((X["salt"] - 140) / 4) ** 2 - 2
Y = pd.DataFrame({"flu": 1 * (ODDS + RNG.logistic(size=N) > 0)})
GROUPS = [0, 1, 2, 3, 4, 4, 4]


def fitted(*steps, X=X):
    return FederatedGridSearchCV(make_pipeline(*steps), {}, cv=2).fit(X, Y)


def test_ratios_and_intervals_are_those_of_statsmodels_in_the_columns_own_units():
    sm = pytest.importorskip("statsmodels.api")
    found = fitted(FederatedScaler(), FederatedLogisticRegression(C=1e5)).evidence_.effects
    table = X.drop(columns="ward=b")
    expected = sm.Logit(Y["flu"], sm.add_constant(table)).fit(disp=False)
    steps = np.where(table.nunique() > 2, table.std(ddof=0), 1)[:, None]
    logs = np.c_[expected.params, expected.conf_int()][1:] * steps
    assert found["column"].tolist() == table.columns.tolist()
    assert set(found["label"]) == {"flu"}
    assert_allclose(found[["odds_ratio", "low", "high"]], np.exp(logs), rtol=1e-3)
    assert found["change"].tolist()[2::2] == ["yes against no", "against ward=b"]


@pytest.mark.parametrize("before", [[], [FederatedImputer(), FederatedScaler()]])
def test_a_curve_is_stated_between_raw_values(before):
    search = fitted(*before, FederatedLogisticRegression(C=1.0, terms="curves"))
    effect = search.evidence_.effects.set_index("column").loc["age"]
    values = [float(each) for each in re.findall(r"[\d.]+", effect["change"])]
    assert_allclose(values, X["age"].quantile([0.75, 0.25]), atol=1)
    logits = search.decision_function(X.iloc[[1, 1]].assign(age=values))[:, 0]
    assert np.log(effect["odds_ratio"]) == pytest.approx(logits[0] - logits[1], rel=0.03)


def test_a_bend_and_a_missing_value_have_rows_of_their_own():
    table = X.assign(age=X["age"].mask((Y["flu"] == 1) & (RNG.random(N) < 0.4)))
    effects = make_study(3, cv=2).fit(table, Y).evidence_.effects.set_index("column")
    assert (effects.loc["salt", "low"] > 1).tolist() == [True, True]
    assert effects.loc["age", "change"].iloc[1].startswith("missing against")
    assert effects.loc["age", "odds_ratio"].iloc[1] > 5


def test_ratios_are_the_same_in_any_unit():
    ratios = [make_study(3, cv=2).fit(X * unit, Y).evidence_.effects for unit in (1, 1e-4)]
    assert_allclose(*(each[["odds_ratio", "low", "high"]] for each in ratios), rtol=1e-3)


def test_intervals_widen_for_picks_but_not_for_forced_columns():
    search = make_study(3, cv=2, include=["smoker"], feature_groups=GROUPS).fit(X, Y)
    effects = search.evidence_.effects.set_index("column")
    assert effects.loc["smoker", "level"] == 0.95
    assert_allclose(effects.drop(index="smoker")["level"], 1 - 0.05 * 2 / 4)
    model, names = search.best_estimator_[-1], search.best_estimator_[0].get_feature_names_out()
    plain = model.effects().set_index(names).loc["age"]
    wider = np.log(effects.loc["age", "high"] / effects.loc["age", "low"])
    assert wider / np.log(plain["high"] / plain["low"]) == pytest.approx(2.2414 / 1.96, rel=1e-3)


def test_some_categories_are_compared_with_the_rest():
    effects = make_study(1, cv=2).fit(X.filter(like="ward"), Y).evidence_.effects
    assert effects[["column", "change"]].to_numpy().tolist() == [
        ["ward=a", "against the categories not listed"]
    ]


def test_categories_with_missing_values_and_signs_in_their_names_are_each_shown_once():
    ages = pd.get_dummies(RNG.choice(["<40", ">=40", ">=40", ">=65"], N), dtype=float)
    table = ages.add_prefix("age>=1=").mask(pd.Series(RNG.random(N) < 0.3), axis=0)
    found = fitted(FederatedImputer(), FederatedLogisticRegression(terms="curves"), X=table)
    assert found.evidence_.effects["column"].tolist() == ["age>=1=<40", "age>=1=>=65"]
    assert set(found.evidence_.effects["change"]) == {"against age>=1=>=40"}
