"""The logistic model equals scikit-learn's on the pooled rows, and tunes itself."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_recall_curve
from step_helpers import draw

from skfedfs import FederatedLogisticRegression, FederatedScaler, _rows
from skfedfs._data import Data
from skfedfs._validation import check_client_ids
from skfedfs.classifiers.logistic import _descent, _method, _problem
from skfedfs.federation import DifferentialPrivacy, Federation, SecureSum

every_seed = pytest.mark.parametrize("seed", range(4))
both_kinds = pytest.mark.parametrize("container", [np.array, sparse.csr_array])


def reference(X, y, C=1.0):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return LogisticRegression(C=C, solver="newton-cg", tol=1e-12, max_iter=500).fit(X, y)


@every_seed
@both_kinds
@pytest.mark.parametrize("newton", [True, False])
def test_logistic_model(seed, container, newton, monkeypatch):
    monkeypatch.setattr(_problem, "HESSIAN_ENTRIES", 2**20 * newton)
    monkeypatch.setattr(_rows, "BLOCK_ENTRIES", 4000)
    X, Y, ids = draw(seed)
    C = [1.0, 0.01, 100.0, 1.0][seed]
    model = FederatedLogisticRegression(C, site_effects="keep").fit(container(X), Y, ids)
    expected = np.column_stack([reference(X, y, C).predict_proba(X)[:, 1] for y in Y.T])
    assert_allclose(model.predict_proba(container(X)), expected, atol=1e-6)
    assert model.n_iter_ <= (12 if newton else 80)
    for y in (Y[:, 0], np.array(list("abcd"))[Y.sum(axis=1).astype(int)]):
        model, expected = clone(model).fit(container(X), y, ids), reference(X, y, C)
        assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)
        assert_allclose(model.coef_, expected.coef_, atol=1e-4)
        assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-3)
        assert_array_equal(model.predict(X), expected.predict(X))


@both_kinds
@pytest.mark.parametrize("narrow", [320, 0])
def test_the_sums_do_not_depend_on_how_rows_are_held(container, narrow, monkeypatch):
    X, Y, ids = draw(0)
    X = np.c_[X, sparse.random(len(X), 150, 0.01, random_state=0).toarray()]
    Y[ids == 0, 1] = np.nan
    monkeypatch.setattr(_problem, "NARROW", narrow)
    expected = FederatedLogisticRegression().fit(X, Y, ids)
    monkeypatch.setattr(_method, "_KEPT", 0)
    monkeypatch.setattr(_rows, "BLOCK_ENTRIES", 4000)
    found = FederatedLogisticRegression().fit(container(X), Y, ids)
    assert_allclose(found.predict_proba(X, ids), expected.predict_proba(X, ids), atol=1e-6)
    assert_allclose(found.standard_errors_, expected.standard_errors_, rtol=1e-4)


def test_a_wide_model_gets_the_same_errors_from_one_last_hessian(monkeypatch):
    X, Y, ids = draw(1)
    expected = FederatedLogisticRegression(1.0, site_effects="keep").fit(X, Y, ids)
    monkeypatch.setattr(_problem, "NARROW", 0)
    found = clone(expected).fit(X, Y, ids)
    assert_allclose(found.coef_, expected.coef_, atol=1e-5)
    assert_allclose(found.standard_errors_, expected.standard_errors_, rtol=1e-3)


@pytest.mark.parametrize("terms", ["linear", "curves"])
@pytest.mark.parametrize("entries", [2**20, 0])
def test_the_tuned_model_is_the_same_in_any_unit(terms, entries, monkeypatch):
    monkeypatch.setattr(_problem, "HESSIAN_ENTRIES", entries)
    X, Y, ids = draw(0)
    other = X * [1e-4, 88.4, 1e6, 1, 0.01] + [1.01, 0, 0, 1, 0]
    model = FederatedLogisticRegression(terms=terms)
    expected, found = (clone(model).fit(x, Y, ids).predict_proba(x, ids) for x in (X, other))
    assert_allclose(found, expected, atol=1e-6)


def test_a_hessian_that_is_used_again_saves_uploads_and_changes_little(monkeypatch):
    X, Y, ids = draw(0)
    found = FederatedLogisticRegression().fit(X, Y, ids)
    monkeypatch.setattr(_descent, "_DRIFT", {True: -1, False: -1})
    expected = FederatedLogisticRegression().fit(X, Y, ids)
    assert_allclose(found.predict_proba(X, ids), expected.predict_proba(X, ids), atol=5e-3)
    assert_allclose(found.effects(), expected.effects(), rtol=5e-3)
    sent, before = (sum(each["bytes_up"] for each in m.history_) for m in (found, expected))
    assert sent < before


def test_the_tuned_penalty_is_a_fixed_point_of_the_evidence(monkeypatch):
    monkeypatch.setattr(_descent, "_TUNING", {True: range(40)})
    monkeypatch.setattr(_descent, "_TUNED", 0)
    monkeypatch.setattr(_descent, "_DRIFT", {True: 0, False: 0})
    X, Y, _ = draw(0)
    model = FederatedLogisticRegression().fit(X, Y)
    Z, chances = (
        np.c_[(X - X.mean(axis=0)) / X.std(axis=0), np.ones(len(X))],
        model.predict_proba(X),
    )
    w = model.coef_ * X.std(axis=0)
    penalty = (Y - chances).T @ Z[:, :5] / w  # where the gradient is zero
    inverses = [
        np.linalg.inv(Z.T * (p * (1 - p)) @ Z + np.diag([*each, 0]))
        for p, each in zip(chances.T, penalty, strict=True)
    ]
    gamma = 1 - penalty * np.einsum("lii->li", inverses)[:, :5]
    strength, factor = np.ones(3), np.ones(5)
    for _ in range(500):
        strength = (gamma.sum(axis=1) + 1) / (w**2 @ factor + 0.25)
        factor = (gamma.sum(axis=0) + 2) / (strength @ w**2 + 2)
    assert_allclose(penalty, np.outer(strength, factor), rtol=1e-3)


@pytest.mark.parametrize("entries", [2**20, 0])
def test_the_tuned_model_is_calibrated_where_an_untuned_one_overfits(entries, monkeypatch):
    monkeypatch.setattr(_problem, "HESSIAN_ENTRIES", entries)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5300, 60))
    y = X[:, :10].sum(axis=1) * 0.4 + rng.logistic(size=len(X)) > 1
    slopes = []
    for C in "auto", 1.0:
        logits = FederatedLogisticRegression(C).fit(X[:300], y[:300]).decision_function(X[300:])
        slopes.append(reference(logits[:, None], y[300:], 1e6).coef_[0, 0])
    assert 0.75 < slopes[0] < 1.3 and slopes[1] < 0.5


@both_kinds
@pytest.mark.parametrize("terms", ["linear", "curves"])
@pytest.mark.parametrize("classes", [False, True])
def test_weights_are_repeated_rows(container, terms, classes):
    X, Y, ids = draw(0, gaps=0.1 * (terms == "curves"))
    y, counts = Y.sum(axis=1) if classes else Y, np.random.default_rng(0).integers(4, size=len(X))
    model = FederatedLogisticRegression(terms=terms, threshold=0.5 if classes else "f1")
    found = clone(model).fit(container(X), y, ids, sample_weight=counts)
    expected = model.fit(*(np.repeat(each, counts, axis=0) for each in (X, y, ids)))
    assert_allclose(found.predict_proba(X, ids), expected.predict_proba(X, ids), atol=1e-7)
    assert_array_equal(found.thresholds_, expected.thresholds_)
    assert_allclose(found.effects(), expected.effects(), rtol=1e-5)


@pytest.mark.parametrize("classes", [False, True])
def test_thresholds_give_the_best_f1_on_the_training_rows(classes):
    rng = np.random.default_rng(0)
    X, ids = rng.normal(size=(3000, 3)), np.arange(3000) % 3
    Y = 1 * (X * 0.7 + ids[:, None] / 2 + rng.logistic(size=X.shape) > [4, 2, -1])
    Y = Y[:, :1] if classes else Y
    y = Y[:, 0] if classes else Y
    model = FederatedLogisticRegression(threshold="f1").fit(X, y, ids)
    chances, said = model.predict_proba(X)[:, classes:], model.predict(X).reshape(Y.shape)
    for truth, chance, call in zip(Y.T, chances.T, said.T, strict=True):
        precision, recall, _ = precision_recall_curve(truth, chance)
        best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-9))
        assert f1_score(truth, call) > best - 0.02
    model.set_params(threshold=0.1).fit(X, y, ids)
    assert_array_equal(model.predict(X).reshape(Y.shape), chances > 0.1)
    with pytest.raises(ValueError, match="for labels or two classes"):
        model.fit(X, ids)


@pytest.mark.parametrize("choice", [{"site_effects": "remove"}, {"threshold": "f1"}])
def test_a_private_fit_refuses_what_needs_exact_sums(choice):
    X, Y, ids = draw(0)
    private = Federation(privacy=DifferentialPrivacy(epsilon=1.0))
    with pytest.raises(ValueError, match="needs exact sums"):
        FederatedLogisticRegression(federation=private, **choice).fit(X, Y, ids)
    with pytest.raises(ValueError, match="takes no weights"):
        FederatedLogisticRegression(federation=private).fit(X, Y, ids, sample_weight=ids + 1)


@both_kinds
@pytest.mark.parametrize("terms", ["linear", "curves"])
def test_no_column_gives_the_rates(container, terms):
    _, Y, ids = draw(0)
    data = Data(container(np.zeros((len(Y), 0))), Y, check_client_ids(ids, len(Y)))
    model = FederatedLogisticRegression(terms=terms).fit(data)
    assert_allclose(model._apply(data.X)[0], Y.mean(axis=0), atol=1e-3)
    assert model.effects().empty


def test_standard_errors_are_those_of_the_inverse_hessian():
    X, Y, ids = draw(1)
    for y in (Y[:, :1], Y[:, 0]):
        model = FederatedLogisticRegression(2.0, site_effects="keep").fit(X, y, ids)
        p, Z = expit(X @ model.coef_[0] + model.intercept_), np.c_[X, np.ones(len(X))]
        hessian = Z.T * (p * (1 - p)) @ Z + np.diag([0.5] * 5 + [0])
        errors = np.sqrt(np.diag(np.linalg.inv(hessian)))[:5]
        assert_allclose(model.standard_errors_[0], errors, rtol=1e-3)
        table = model.effects(0, 1)
        assert_allclose(np.log(table["high"] / table["odds_ratio"]), 1.959964 * errors, rtol=1e-3)


def test_standard_errors_of_classes_match_their_spread_over_samples():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 1))
    draws = (np.argmax(X * [1, 0, -1] + rng.gumbel(size=(400, 3)), axis=1) for _ in range(50))
    models = [FederatedLogisticRegression(1e4, site_effects="keep").fit(X, y) for y in draws]
    claimed = np.mean([each.standard_errors_ for each in models], axis=0)
    assert_allclose(claimed, np.std([each.coef_ for each in models], axis=0), rtol=0.3)


@pytest.mark.filterwarnings("error")
@both_kinds
@pytest.mark.parametrize("encryption", [None, SecureSum()])
def test_hard_cases_give_finite_right_answers(container, encryption):
    X, Y, _ = draw(2)
    X, ids = np.round(X * 64) / 64, np.arange(len(X)) % 3  # exact beside the offset
    Y = np.c_[Y[:, 0], X[:, 0] > 0, np.zeros(len(X)), np.ones(len(X))]
    far, parts = container(X + np.array([1e12, 0, 0, 0, 0])), Federation(encryption=encryption)
    found = (
        FederatedLogisticRegression(1e4, site_effects="keep", federation=parts)
        .fit(far, Y, ids)
        .predict_proba(far)
    )
    for j in (0, 1):
        assert_allclose(found[:, j], reference(X, Y[:, j], 1e4).predict_proba(X)[:, 1], atol=1e-5)
    assert_allclose(found[0, 2:], np.array([0.5, len(X) + 0.5]) / (len(X) + 1))
    assert_allclose(FederatedScaler(federation=parts).fit(far, Y, ids).scale_, X.std(axis=0))


def test_a_row_adds_nothing_to_a_label_that_it_does_not_record():
    X, Y, _ = draw(3)
    ids = np.arange(len(X)) % 3
    partial = np.where((ids == 0)[:, None] & [False, True, False], np.nan, Y)
    model = FederatedLogisticRegression(1.0, site_effects="keep").fit(X, partial, ids)
    for j, rows in enumerate([ids >= 0, ids > 0]):
        expected = reference(X[rows], Y[rows, j]).predict_proba(X)[:, 1]
        assert_allclose(model.predict_proba(X)[:, j], expected, atol=1e-6)


def test_a_fit_that_runs_out_of_rounds_says_so():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        FederatedLogisticRegression(max_iter=2).fit(*draw(0))


def test_a_label_that_no_row_records_is_warned_of():
    with pytest.warns(UserWarning, match=r"records the labels at the positions \[1\]"):
        FederatedLogisticRegression().fit([[0], [1]], [[0, np.nan], [1, np.nan]])
