"""Each site has an intercept, which stays there, and odds ratios compare rows within sites."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from site_helpers import Network, write_files
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from statsmodels.discrete.conditional_models import ConditionalLogit

from skfedfs import FederatedLogisticRegression, FederatedScaler
from skfedfs.classifiers.logistic import _problem, _repeated_rows
from skfedfs.datasets import load_files
from skfedfs.federation import Federation, SecureSum
from skfedfs.federation.engine._folds import deal_parts
from skfedfs.io import load_pipeline, save_pipeline
from skfedfs.model_selection import FederatedGridSearchCV


def trial(seed=0, n_sites=4, n_rows=2000):
    """A drug with an odds ratio of 0.6, which the sicker sites give more often."""
    rng = np.random.default_rng(seed)
    ids = np.arange(n_rows) % n_sites
    sick = np.linspace(-1.5, 1.5, n_sites)[ids]
    X = np.c_[rng.logistic(size=n_rows) < 1.3 * sick, rng.normal(0.85, 0.1, n_rows)]
    logits = sick - 1 + np.log(0.6) * X[:, 0] + 8 * (X[:, 1] - 0.85)
    return X, 1 * (rng.logistic(size=n_rows) < logits), ids


@pytest.mark.parametrize("C", ["auto", 1e6])
@pytest.mark.parametrize("encryption", [None, SecureSum()])
def test_odds_ratios_are_those_of_statsmodels_with_site_terms(C, encryption):
    X, y, ids = trial()
    expected = sm.Logit(y, np.c_[X, np.eye(4)[ids]]).fit(disp=0)
    for target in y, y[:, None]:
        model = FederatedLogisticRegression(C, federation=Federation(encryption=encryption))
        table = model.fit(X, target, ids).effects(0, 1, level=[0.95, 0.99])
        assert_allclose(np.log(table["odds_ratio"]), expected.params[:2], rtol=3e-3)
        ends = [expected.conf_int(0.05)[0], expected.conf_int(0.01)[1]]
        assert_allclose(np.log(table[["low", "high"]]), ends, rtol=5e-3)
    assert table["low"][0] < 0.6 < table["high"][0] < 1
    assert model.set_params(site_effects="keep").fit(X, y, ids).effects(0, 1)["low"][0] > 1


def test_the_odds_of_classes_are_those_of_statsmodels_with_site_terms():
    X, y, ids = trial(1)
    y = y + trial(2)[1] * X[:, 0].astype(int) + (np.arange(len(y)) % 7 == 0)
    y = y.clip(max=2)
    expected = sm.MNLogit(y, np.c_[X, np.eye(4)[ids]]).fit(disp=0).params[:2]
    logs = np.log(FederatedLogisticRegression().fit(X, y, ids).effects(0, 1)["odds_ratio"])
    logs = logs.to_numpy().reshape(3, 2)
    assert_allclose((logs[1:] - logs[0]).T, expected, rtol=0.01, atol=0.01)


def test_a_category_has_an_interval_against_any_other():
    X, y, ids = trial()
    ward = np.eye(3)[(np.arange(len(y)) // 4 + y * (X[:, 1] > 0.9)) % 5 % 3]
    expected = sm.Logit(y, np.c_[ward[:, 1:], X, np.eye(4)[ids]]).fit(disp=0)
    for terms in "linear", "curves":
        model = FederatedLogisticRegression(terms=terms).fit(np.c_[ward, X], y, ids)
        table = model.contrast(np.eye(5)[0], np.eye(5)[1:3])
        limit = 2e-3 if terms == "linear" else 0.03
        assert_allclose(np.log(table["odds_ratio"]), expected.params[:2], atol=limit)
        assert_allclose(np.log(table[["low", "high"]]), expected.conf_int()[:2], atol=limit)


@pytest.mark.parametrize("entries", [2**20, 0])
@pytest.mark.parametrize("kind", ["labels", "two classes", "three classes"])
def test_the_intercepts_are_the_optimum_and_a_new_site_gets_the_pooled_rate(
    kind, entries, monkeypatch
):
    monkeypatch.setattr(_problem, "HESSIAN_ENTRIES", entries)
    X, y, ids = trial(n_sites=40)
    y = y + trial(1, n_sites=40)[1] * (kind == "three classes")
    Y = y[:, None] if kind == "labels" else np.eye(y.max() + 1)[y]
    model = FederatedLogisticRegression(0.5).fit(X, Y if kind == "labels" else y, ids)
    assert_allclose(model.predict_proba(X).mean(axis=0), Y.mean(axis=0), atol=1e-3)
    errors = (Y - model.predict_proba(X, ids))[:, kind == "two classes" :]
    assert_allclose(errors.T @ X, model.coef_ / 0.5, atol=1e-3)
    own = np.array([model.site_intercepts_[str(site)] for site in range(40)])
    own, by_site = own - own.mean(axis=0), np.eye(40)[ids].T @ errors
    precision = (by_site * own).sum() / (own**2).sum()
    assert_allclose(by_site, precision * own, atol=1e-3)
    assert 0.5 < precision < 2.5  # the true variance is 0.8


def test_small_sites_that_do_not_differ_are_drawn_together():
    X, y, _ = trial(n_sites=1, n_rows=3000)
    model = FederatedLogisticRegression().fit(X, y, np.arange(3000) % 200)
    assert np.std(list(model.site_intercepts_.values())) < 0.2  # each site's own estimate: 0.6


@pytest.mark.parametrize("sizes", [[2] * 200, [1, 3, 4, 12] * 30])
def test_small_sites_give_the_odds_ratios_of_conditional_regression(sizes):
    rng, ids = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    sick = rng.normal(size=len(sizes))[ids]
    X = rng.normal(size=(len(ids), 1)) + sick[:, None]
    y = 1 * (X[:, 0] + sick + rng.logistic(size=len(ids)) > 1)
    expected = ConditionalLogit(y, X, groups=ids).fit(disp=0)
    found = np.log(FederatedLogisticRegression().fit(X, y, ids).effects(0, 1).iloc[0, 2:])
    assert_allclose(found, [*expected.params, *expected.conf_int()[0]], atol=0.4 * expected.bse[0])


@pytest.mark.parametrize("encryption", [None, SecureSum()])
@pytest.mark.parametrize("site_effects", ["auto", "keep"])
def test_intervals_allow_for_several_rows_of_a_patient(site_effects, encryption, monkeypatch):
    monkeypatch.setattr(_repeated_rows, "BLOCK_ENTRIES", 2000)
    rng = np.random.default_rng(0)
    patient = rng.permutation(np.repeat(np.arange(900), rng.integers(1, 7, 900)))
    ids, (trait, frailty) = patient % 3, rng.normal(size=(2, 900))[:, patient]
    X = np.c_[trait + ids, rng.normal(size=len(ids))]
    y = 1 * (X.sum(axis=1) / 2 + 2 * frailty + rng.logistic(size=len(ids)) > 1)
    sites = np.eye(3)[ids] if site_effects == "auto" else np.ones(len(ids))
    fit = sm.Logit(y, np.c_[X, sites]).fit
    expected = fit(disp=0, cov_type="cluster", cov_kwds={"groups": patient}).bse[:2]
    assert expected[0] > 1.3 * fit(disp=0).bse[0]
    model = FederatedLogisticRegression(site_effects=site_effects)
    search = FederatedGridSearchCV(model, {}, cv=2, references=False)
    search.set_params(federation=Federation(encryption=encryption)).fit(X, y, ids, groups=patient)
    assert_allclose(search.best_estimator_.standard_errors_[0], expected, rtol=0.03)


def test_copies_of_every_row_leave_the_intervals_of_classes_as_they_were():
    X, y, ids = trial(n_rows=1200)
    y = y + trial(1, n_rows=1200)[1]
    once = FederatedLogisticRegression().fit(X, y, ids).standard_errors_
    search = FederatedGridSearchCV(FederatedLogisticRegression(), {}, cv=2, references=False)
    X, y, ids, patient = (np.repeat(each, 2, axis=0) for each in (X, y, ids, np.arange(1200)))
    search.fit(X, y, ids, groups=patient)
    assert_allclose(search.best_estimator_.standard_errors_, once, rtol=0.04)


def test_a_new_site_is_recalibrated_on_its_own_rows():
    X, y, ids = trial()
    names, new = np.array(["no", "yes"]), ids == 3
    model = FederatedLogisticRegression().fit(X[~new], names[y[~new]], ids[~new])
    before, counts = model.decision_function(X), 1 + np.arange(new.sum()) % 3
    model.recalibrate(X[new], names[y[new]], "east", sample_weight=counts)
    rate = np.average(y[new], weights=counts)
    assert np.average(model.predict_proba(X[new])[:, 1], weights=counts) == pytest.approx(
        rate, 1e-3
    )
    assert np.ptp(model.decision_function(X) - before) < 1e-9
    assert_allclose(model.decision_function(X, ids * 0 + 9), before)
    assert 0 < model.recalibrate(X[:9], ["no"] * 9).predict_proba(X[:9])[:, 1].mean() < 0.05
    with pytest.raises(ValueError, match="'maybe'"):
        model.recalibrate(X[:2], ["no", "maybe"])


def test_a_label_that_the_site_decides_gets_no_site_terms():
    X, y, _ = trial()
    ids, Y = 2 * y + np.arange(len(y)) % 2, np.c_[y, trial(1)[1]]
    model = FederatedLogisticRegression(1.0).fit(X, Y, ids)
    pooled = clone(model).fit(X, Y)
    assert_allclose(model.predict_proba(X, ids)[:, 0], pooled.predict_proba(X)[:, 0], atol=1e-5)
    assert pooled.site_intercepts_ == {}


def test_removing_site_effects_needs_the_sites():
    with pytest.raises(ValueError, match="no client_ids were given"):
        FederatedLogisticRegression(site_effects="remove").fit(*trial()[:2])


def test_ids_choose_the_intercept_through_a_pipeline_and_a_saved_file(tmp_path):
    X, y, ids = trial()
    pipe = make_pipeline(FederatedScaler(), FederatedLogisticRegression())
    with config_context(enable_metadata_routing=True):
        own = pipe.fit(X, y, client_ids=ids).decision_function(X, client_ids=ids)
    model, Z = pipe[-1], pipe[0].transform(X)
    intercepts = np.array([model.site_intercepts_[str(site)][0] for site in ids])
    assert_allclose(own, Z @ model.coef_[0] + intercepts)
    assert_allclose(pipe.decision_function(X), Z @ model.coef_[0] + model.intercept_)
    assert_array_equal(pipe.predict_proba(X, client_ids=ids + 9), pipe.predict_proba(X))
    save_pipeline(pipe, tmp_path / "study.json")
    chances = load_pipeline(tmp_path / "study.json").predict_proba(X, client_ids=ids)
    assert_allclose(chances, pipe.predict_proba(X, client_ids=ids))
    assert model.fit(Z, y).site_intercepts_ == {}


@pytest.mark.parametrize("cv", [2, "clients"])
def test_held_out_rows_get_the_intercept_of_their_site_s_training_rows(cv):
    X, y, ids = trial(n_rows=400)
    folds = ids.copy()
    for site in range(4 * (cv == 2)):
        folds[ids == site] = deal_parts(str(site), 100, 2)
    model = FederatedLogisticRegression()
    search = FederatedGridSearchCV(model, {}, cv=cv, scoring="neg_log_loss", references=False)
    found = search.fit(X, y, ids).cv_results_
    for fold in np.unique(folds):
        train, test = folds != fold, folds == fold
        chances = model.fit(X[train], y[train], ids[train]).predict_proba(X[test], ids[test])
        assert -found[f"split{fold}_test_score"][0] == pytest.approx(log_loss(y[test], chances))
    best = search.best_estimator_
    assert_allclose(best.predict_proba(X, ids), model.fit(X, y, ids).predict_proba(X, ids))


def test_a_real_site_keeps_its_intercept_to_itself(tmp_path):
    files = write_files(tmp_path, {"north": 40, "south": 50, "west": 60})
    data, net = load_files(list(files.values()), "tags"), Network(tmp_path, files)
    model = FederatedLogisticRegression(federation=Federation(encryption=SecureSum()))
    expected = clone(model).fit(data.data, data.target, data.client_ids)
    X, public = pd.DataFrame(data.data, columns=data.feature_names), net.fit(model)
    assert public.site_intercepts_ == {}
    assert_allclose(public.predict_proba(X), expected.predict_proba(data.data), atol=1e-8)
    for name, result in net.results.items():
        save_pipeline(result, path := tmp_path / f"{name}.json")
        assert list(json.loads(path.read_text())["steps"][0]["own"]["parts"]) == [name]
        own = expected.predict_proba(data.data, [name] * len(X))
        assert np.abs(own - public.predict_proba(X)).max() > 1e-3
        assert_allclose(load_pipeline(path).predict_proba(X), own, atol=1e-8)
