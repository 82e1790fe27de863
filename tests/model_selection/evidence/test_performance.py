"""A search's figures against those of held-out predictions that are made and pooled by hand."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn.base import clone
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.pipeline import make_pipeline

from skfedfs import FederatedForwardSelector, FederatedLogisticRegression
from skfedfs._data import Data
from skfedfs.federation import Federation, SecureSum
from skfedfs.federation.engine._folds import deal_parts
from skfedfs.model_selection import FederatedGridSearchCV, for_folds, make_study, performance_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
RNG = np.random.default_rng(0)
SIZES, LEVELS = {"a": 300, "b": 240, "c": 180, "d": 120}, [-1, 0, 1, -0.5]
IDS, N = np.repeat(list(SIZES), list(SIZES.values())), sum(SIZES.values())
X = pd.DataFrame(RNG.normal(size=(N, 4)), columns=["age", "salt", "u", "v"])
X["smoker"] = 1.0 * (RNG.random(N) < 0.4)
ODDS = (
    np.c_[X["age"] + X["smoker"], X["salt"] - 1] + np.repeat(LEVELS, list(SIZES.values()))[:, None]
)
Y = pd.DataFrame(1.0 * (ODDS + RNG.logistic(size=ODDS.shape) > 0), columns=["flu", "gout"])
Y.loc[IDS == "d", "gout"] = np.nan
PATIENTS, WEIGHTS = np.arange(N) // 2, RNG.gamma(4, size=N) / 4
PIPE = make_pipeline(FederatedForwardSelector(3), FederatedLogisticRegression())


@cache
def evidence(cv=2, encrypted=False):
    federation = Federation(encryption=SecureSum() if encrypted else None)
    search = FederatedGridSearchCV(PIPE, {}, cv=cv, federation=federation)
    return search.fit(X, Y, IDS, PATIENTS, sample_weight=WEIGHTS).evidence_


@cache
def held_out(model, cv=2):
    """Return the held-out risks with each kind of intercept."""
    folds, clients = IDS, {name: np.flatnonzero(name == IDS) for name in SIZES}
    if cv != "clients":
        groups = for_folds(Data(X.to_numpy(), Y.to_numpy(), clients, groups=PATIENTS)).groups
        folds = np.concatenate([deal_parts(k, len(r), cv, groups[r]) for k, r in clients.items()])
    risks = {"pooled": np.empty(Y.shape), "own": np.empty(Y.shape)}
    for test in (folds == each for each in np.unique(folds)):
        rest, table = {"client_ids": IDS[~test], "sample_weight": WEIGHTS[~test]}, X.to_numpy()
        if model == "selected":
            table = clone(PIPE[0]).fit(table[~test], Y[~test], **rest).transform(table)
        fitted = clone(PIPE[1]).fit(table[~test], Y[~test], **rest)
        risks["pooled"][test] = fitted.predict_proba(table[test])
        risks["own"][test] = fitted.predict_proba(table[test], IDS[test])
    return risks


@pytest.mark.parametrize("cv", [2, "clients"])
def test_each_figure_is_that_of_the_pooled_held_out_risks(cv):
    table = evidence(cv).performance
    assert set(table["intercept"]) == ({"pooled", "own"} if cv == 2 else {"pooled"})
    for row in table.itertuples():
        known, risks = Y[row.name].notna().to_numpy(), held_out(row.model, cv)
        y, w, ids = Y[row.name].to_numpy()[known], WEIGHTS[known], IDS[known]
        p, order = (risks[kind][known, row.label] for kind in (row.intercept, "pooled"))
        sites = [ids == name for name in np.unique(ids)]
        areas = [roc_auc_score(y[s], order[s], sample_weight=w[s]) for s in sites]
        line = sm.GLM(y, sm.add_constant(logit(p)), sm.families.Binomial(), var_weights=w).fit()
        expected = [
            np.average(areas, weights=[w[s] @ y[s] for s in sites]),
            (w @ y) / (w @ p),
            line.params[1],
            brier_score_loss(y, p, sample_weight=w),
        ]
        found = [row.roc_auc, row.observed_expected, row.calibration_slope, row.brier]
        assert (row.rows, row.events) == (len(y), y.sum())
        assert_allclose(found, expected, atol=1e-3)
        pooled = performance_of(p, y, w, PATIENTS[known]).filter(regex="^(?!roc).*_(low|high)")
        assert_allclose(
            table.loc[row.Index, pooled.columns].astype(float), pooled.iloc[0], atol=2e-3
        )
    selected, whole = (table[table["model"] == each] for each in ("selected", "all columns"))
    assert_allclose(whole["roc_auc_gain"], whole["roc_auc"] - selected["roc_auc"].to_numpy())
    assert (whole["roc_auc_gain_high"] - whole["roc_auc_gain_low"]).between(1e-3, 0.06).all()


def test_a_sites_row_is_its_own_validation_and_shows_its_level():
    sites, risks = evidence().sites, held_out("selected")["pooled"]
    for name, rows in ((name, name == IDS) for name in SIZES):
        expected = performance_of(risks[rows], Y[rows], WEIGHTS[rows], PATIENTS[rows])
        assert_allclose(sites[sites["client"] == name][expected.columns], expected, atol=2e-3)
    flu = sites[sites["name"] == "flu"].set_index("client")
    assert flu.loc["a", "observed_expected_high"] < 1 < flu.loc["c", "observed_expected_low"]
    summary = evidence().between_sites.set_index(["name", "measure"])
    level = summary.loc["flu", "observed_expected"]
    assert level["deviation"] == pytest.approx(flu["observed_expected"].std(), rel=0.3)
    assert level["new_low"] < flu["observed_expected"].min()
    assert summary["sites"].tolist() == [4] * 4 + [3] * 4


def test_calibration_and_net_benefit_are_those_of_the_pooled_risks():
    y, p = Y["flu"].to_numpy(), held_out("selected")["own"][:, 0]
    curve = evidence().decision_curve.query("name == 'flu'")
    assert len(curve) > 10
    for row in curve.itertuples():
        gains, called = y - (1 - y) * row.threshold / (1 - row.threshold), p > row.threshold
        assert row.net_benefit == pytest.approx(np.average(gains * called, weights=WEIGHTS))
        assert row.treat_all == pytest.approx(np.average(gains, weights=WEIGHTS))
        assert row.sensitivity == pytest.approx(np.average(called, weights=WEIGHTS * y))
        assert row.specificity == pytest.approx(np.average(~called, weights=WEIGHTS * (1 - y)))
    cells = pd.crosstab(np.searchsorted(curve["threshold"], p), y)
    assert cells.min(axis=None) >= 5
    points = evidence().calibration.query("name == 'flu'")
    groups = np.split(np.argsort(p), points["rows"].cumsum().to_numpy(int)[:-1])
    assert 7 <= len(groups) <= 10
    for name, values, error in [("predicted", p, 3e-3), ("observed", y, 1e-9)]:
        means = [np.average(values[rows], weights=WEIGHTS[rows]) for rows in groups]
        assert_allclose(points[name], means, atol=error)


def test_the_cohort_is_that_of_pandas():
    found = evidence()
    assert found.n_patients == N // 2
    assert found.cohort["column"].unique().tolist() == found.columns
    for row in found.cohort.itertuples():
        values = X.loc[Y[row.name] == row.outcome, row.column]
        assert (row.rows, row.mean) == (len(values), pytest.approx(values.mean()))
        two = row.column == "smoker"
        expected = [values.sum(), np.nan] if two else [np.nan, values.std()]
        assert_allclose([row.count, row.deviation], expected)


def test_a_secure_sum_gives_the_same_totals_and_no_site():
    hidden = evidence(encrypted=True)
    assert hidden.sites is None
    for name in ("performance", "between_sites", "cohort", "decision_curve"):
        pd.testing.assert_frame_equal(hidden[name], evidence()[name], atol=1e-5)


def test_an_empty_list_has_a_level_of_risk_but_no_order():
    found = make_study(cv=2, fdr=0.001).fit(X[["u", "v"]], Y, IDS).evidence_
    assert found.columns == []
    assert found.cohort is None
    for table in (found.performance.query("model == 'selected'"), found.sites.query("rows > 0")):
        assert table[["roc_auc", "calibration_slope"]].isna().all(axis=None)
        assert table[["observed_expected", "brier"]].notna().all(axis=None)


def test_rows_without_weight_are_counted_as_left_out():
    search = FederatedGridSearchCV(PIPE[1], {}, cv=2)
    for n_rows, shown in [(7, 7), (3, np.nan)]:
        found = search.fit(X, Y, IDS, sample_weight=np.arange(N) >= n_rows).evidence_.left_out
        assert found["reason"].tolist() == ["a weight of 0"]
        assert_allclose(found["rows"], [shown])
