"""What the private imputer, scaler, selection within sites, model and search find."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import Pipeline, make_pipeline

from skfedfs import (
    FederatedForwardSelector,
    FederatedImputer,
    FederatedLogisticRegression,
    FederatedScaler,
)
from skfedfs._metric_table import SUMMED
from skfedfs.datasets import make_hospitals
from skfedfs.federation import (
    DifferentialPrivacy,
    Federation,
    PrivacyWarning,
    SecureSum,
    Setting,
    Total,
    build_run,
    federate,
)
from skfedfs.io import load_pipeline, save_pipeline
from skfedfs.model_selection import FederatedGridSearchCV
from skfedfs.model_selection.scoring._method import Scoring, metrics_of
from skfedfs.model_selection.scoring._private import PrivateScoring
from skfedfs.selectors.forward._median_splits import half_differences

pytestmark = pytest.mark.filterwarnings(
    "ignore:test_seed", "error::RuntimeWarning", "error:The privacy noise", "error:.*took most"
)
N = 6000
IDS = np.arange(N) % 3


def private(epsilon=1.0, delta=1e-5, **parts):
    return Federation(privacy=DifferentialPrivacy(epsilon, delta, test_seed=0), **parts)


def mixed_table():
    rng = np.random.default_rng(0)
    columns = [
        rng.normal(0, 1e-3, N),
        rng.normal(37, 0.7, N),
        rng.normal(-9000, 2000, N),
        rng.random(N),
        rng.random(N) < 0.3,
        rng.integers(0, 4, N),
        rng.choice([10, 20], N),
        rng.exponential(5, N) * (rng.random(N) < 0.4),
        np.where(rng.random(N) < 0.3, np.nan, rng.normal(100, 10, N)),
    ]
    return np.column_stack(columns)


def logistic_table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, 8))
    logits = X[:, :3] @ [[0.8, 0, 0.3], [0, -0.7, 0], [0.4, 0.4, -0.8]] + [-1.5, 0, -1]
    return X, 1.0 * (rng.random((N, 3)) < expit(logits)), logits


@pytest.mark.parametrize(("epsilon", "delta", "error"), [(1, 1e-5, 0.2), (50, 0, 0.12)])
@pytest.mark.parametrize("bounds", [None, (-1e5, [1, 45, 0, 1, 1, 3, 20, np.inf, 500])])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_scaler_finds_any_unit(epsilon, delta, error, bounds, form):
    X = mixed_table()
    federation = private(epsilon, delta, encryption=SecureSum())
    scaler = FederatedScaler(bounds=bounds, federation=federation).fit(form(X), client_ids=IDS)
    deviation = np.nanstd(X, axis=0)
    assert_allclose((scaler.center_ - np.nanmean(X, axis=0)) / deviation, 0, atol=error)
    assert_allclose(scaler.scale_, deviation, rtol=error)
    assert scaler.privacy_spent_[:2] == (epsilon, delta)


def test_quartiles_ignore_a_wild_code_and_values_are_clipped():
    X = mixed_table()[:, :3]
    X[:30] = 9999
    scaler = FederatedScaler(robust=True, federation=private(4)).fit(X)
    low, middle, high = np.quantile(X, [0.25, 0.5, 0.75], axis=0)
    assert_allclose((scaler.center_ - middle) / (high - low), 0, atol=0.1)
    assert_allclose(scaler.scale_, high - low, rtol=0.15)
    assert scaler.transform(X).max() == pytest.approx(3)


@pytest.mark.parametrize("strategy", ["mean", "median"])
def test_the_imputer_fills_and_marks(strategy):
    X = mixed_table()
    imputer = FederatedImputer(strategy, add_indicator=True, federation=private()).fit(X)
    assert_array_equal(imputer.indicator_features_, [8])
    assert imputer.statistics_[8] == pytest.approx(100, abs=2)
    assert imputer.statistics_[4] == pytest.approx(0.3 * (strategy == "mean"), abs=0.02)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_scaler_can_fill_gaps_with_the_centre(form):
    scaler = FederatedScaler(fill_gaps=True).fit(X := form(np.array([[1.0], [np.nan], [5]])))
    assert_allclose(sparse.csr_array(scaler.inverse_transform(scaler.transform(X))).data, [1, 3, 5])
    assert build_run(
        make_pipeline(scaler, FederatedForwardSelector()), Setting(2, 1), [], 0
    ).takes_gaps


@pytest.mark.parametrize("step", [FederatedImputer, FederatedScaler])
def test_columns_that_the_noise_hides_are_named(step):
    with pytest.warns(PrivacyWarning, match=r"hid the values of 9 of the 9 columns"):
        fitted = step(federation=private(0.1)).fit(mixed_table()[:20])
    assert not getattr(fitted, "center_", getattr(fitted, "statistics_", None)).any()


def test_sizes_beyond_the_bins_are_named():
    X = np.random.default_rng(0).normal(5, 1, (N, 3)) * [1e13, 1, 1e-13]
    with pytest.warns(PrivacyWarning, match=r"2 of the 3 columns, such as \[0, 2\]"):
        FederatedScaler(federation=private()).fit(X)


def test_unequal_units_are_announced_and_the_scaler_mends_them():
    X, Y, _ = logistic_table()
    X = (X + 5) * [1, 1, 1, 1, 1, 1, 300, 1]
    for step in (FederatedForwardSelector(3), FederatedLogisticRegression()):
        with pytest.warns(PrivacyWarning) as caught:
            federate(step, private()).fit(X, Y)
        assert any("1 of the 8 columns, led by [6]" in str(each.message) for each in caught)
    pipe = federate(make_pipeline(FederatedScaler(), FederatedForwardSelector(3)), private())
    assert_array_equal(pipe.fit(X, Y)[1].get_support(indices=True), [0, 1, 2])


def test_halves_match_the_mean_over_ways_to_break_ties():
    rng = np.random.default_rng(0)
    X, V = rng.integers(0, 3, (7, 4)).astype(float), rng.random((7, 2))
    ranks = np.argsort(np.argsort(X + rng.random((4000, 7, 4)) / 2, axis=1), axis=1)
    expected = np.sign(ranks - 3).mean(axis=0).T @ V / 2
    assert_allclose(half_differences(sparse.csr_array(X), V, np.arange(4)), expected, atol=0.02)


@pytest.mark.parametrize("k", [2, 6])
def test_selection_within_sites_passes_over_an_offset(k):
    data = make_hospitals(12_000, site_risk=1.0, unrecorded=True, random_state=0)
    options = {"include": [12], "feature_groups": data.feature_groups}
    federation = private(2, encryption=SecureSum())
    selector = FederatedForwardSelector(k, site_effects="remove", federation=federation, **options)
    chosen = set(selector.fit(data.data, data.target, data.client_ids).get_support(indices=True))
    assert chosen - set(data.informative) - {data.feature_names.index("diastolic")} == {12}
    assert selector.privacy_spent_.epsilon == 2
    assert selector.n_iter_ == 2 + (k == 2)


def test_gaps_in_a_label_do_not_speak_for_a_column():
    X, Y, _ = logistic_table()
    Y[X[:, 7] > 0, 1] = np.nan
    selector = FederatedForwardSelector(3, federation=private()).fit(X, Y)
    assert_array_equal(selector.get_support(indices=True), [0, 1, 2])
    model = FederatedLogisticRegression(federation=private(8)).fit(X, Y)
    assert_allclose(model.coef_[1, [1, 7]], [-0.7, 0], atol=0.15)


@pytest.mark.parametrize(("epsilon", "error"), [(1, 0.25), (100, 0.1)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_stand_in_is_near_the_logistic_fit(epsilon, error, form):
    X, Y, _ = logistic_table()
    X = 40 * X + 10
    model = FederatedLogisticRegression(federation=private(epsilon)).fit(form(X), Y)
    for label, y in enumerate(Y.T):
        exact = LogisticRegression().fit(X, y)
        assert_allclose(40 * model.coef_[label], 40 * exact.coef_[0], atol=error)
        loss = log_loss(y, model.predict_proba(form(X))[:, label])
        assert loss < log_loss(y, exact.predict_proba(X)) + error / 20
    assert_allclose(model.decision_function(X), X @ model.coef_.T + model.intercept_)
    assert np.isnan(model.standard_errors_).all()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_stand_in_takes_classes(n_classes):
    X, _, logits = logistic_table()
    chances = softmax(logits[:, :n_classes], axis=1)
    y = (np.random.default_rng(1).random((N, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    model = FederatedLogisticRegression(federation=private(4)).fit(X, y)
    assert log_loss(y, model.predict_proba(X)) < log_loss(y, chances) + 0.015


def test_curves_are_refused_and_drowning_is_announced():
    X, Y, _ = logistic_table()
    with pytest.raises(ValueError, match="terms='curves' needs"):
        FederatedLogisticRegression(terms="curves", federation=private()).fit(X, Y)
    for rows in (X[:30], np.zeros((30, 1)), np.full((30, 3), 1e300)):
        with pytest.warns(PrivacyWarning, match="drown the signal of 30 rows"):
            model = FederatedLogisticRegression(federation=private()).fit(rows, Y[:30])
        assert np.isfinite(model.predict_proba(rows)).all()


@pytest.mark.parametrize("multiclass", [False, True])
def test_scores_without_their_noise_are_the_open_ones(multiclass):
    _, Y, logits = logistic_table()
    chances = softmax(logits / 3, axis=1) if multiclass else expit(logits / 3)
    if multiclass:
        Y = np.eye(3)[Y.argmax(axis=1)]
    else:
        Y[::7, 0] = np.nan
    private = tuple(name for name in SUMMED if name != "pooled_roc_auc")
    method = PrivateScoring(Setting(3, 3, multiclass, "gaussian"), private)
    server = method.server([N], None)
    server.receive(Total(method.update(chances, Y, {}, {}, None), N, 1, 1e-9))
    expected = metrics_of(Scoring(3, multiclass).sums(chances, Y), multiclass)
    known = ~np.isnan(Y)
    areas = [roc_auc_score(Y[rows, j], chances[rows, j]) for j, rows in enumerate(known.T)]
    for name in private:
        value = np.mean(areas) if name == "roc_auc" else expected[name]
        assert server.sums[name][0] == pytest.approx(value), name


def test_the_stated_noise_of_a_score_is_its_noise():
    method, rng = (
        PrivateScoring(Setting(1, 1, False, "gaussian"), ("accuracy",)),
        np.random.default_rng(0),
    )
    found = []
    for _ in range(500):
        server = method.server([1000], None)
        server.receive(Total({"accuracy": rng.normal([[800], [200]], 10)}, 1000, 1, 10))
        found.append(server.sums["accuracy"])
    assert np.std(found, axis=0)[0] == pytest.approx(np.mean(found, axis=0)[1], rel=0.1)


def test_a_search_releases_once_for_all_values_of_k(tmp_path):
    X, Y, _ = logistic_table()
    X[::9, 4] = np.nan
    steps = (
        FederatedScaler(fill_gaps=True),
        FederatedForwardSelector(),
        FederatedLogisticRegression(),
    )
    search = FederatedGridSearchCV(
        Pipeline(list(zip("abc", steps, strict=True))),
        {"b__n_features_to_select": [1, 3, 6]},
        scoring="roc_auc",
        refit="smallest",
        federation=private(3, encryption=SecureSum()),
    )
    run = build_run(search, Setting(8, 3), ["one"], 0)
    assert [s.name for s in run.stages if s.sends and s.fold.count] == [*"abc", *["scores"] * 3]

    evidence = search.fit(X * 100, Y, IDS).evidence_
    assert search.privacy_spent_ == (3, 1e-5, "gaussian", 3)
    assert search.n_splits_ == 1
    assert evidence.curve["k"].tolist() == [1, 3, 6]
    assert sorted(evidence.columns) == ["x0", "x1", "x2"]
    exact = roc_auc_score(Y, search.predict_proba(X * 100))
    assert abs(search.best_score_ - exact) < 3 * evidence.curve["standard_error"][1] < 0.15
    assert evidence.scores.dropna(axis=1).columns.tolist() == [
        "candidate",
        "fold",
        "rows",
        "roc_auc",
    ]
    assert all(evidence[k] is None for k in ("labels", "calibration", "all_columns", "own"))

    save_pipeline(search, tmp_path / "search.json")
    again = load_pipeline(tmp_path / "search.json")
    assert_allclose(again.predict_proba(X), search.predict_proba(X))
    assert again.privacy_spent_ == search.privacy_spent_
