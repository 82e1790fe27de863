"""The logistic model equals scikit-learn's on the pooled rows."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from step_helpers import draw

from skfedfs import FederatedLogisticRegression, FederatedScaler, _rows
from skfedfs.classifiers.logistic import _method as _logistic
from skfedfs.federation import Federation, SecureSum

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
    monkeypatch.setattr(_logistic, "NEWTON_ENTRIES", 2**20 * newton)
    monkeypatch.setattr(_rows, "BLOCK_ENTRIES", 4000)
    X, Y, ids = draw(seed)
    C = [1.0, 0.01, 100.0, 1.0][seed]
    model = FederatedLogisticRegression(C).fit(container(X), Y, ids)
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
def test_curves_are_a_linear_model_on_hinges_at_the_thirds(container):
    X, Y, ids = draw(0)
    X = X.round(2)
    Y[:, 0] = np.abs(X[:, 0]) > 1
    model = FederatedLogisticRegression(terms="curves").fit(container(X), Y, ids)
    thirds = np.quantile(X[:, :3], [1 / 3, 2 / 3], axis=0, method="lower")
    assert_array_equal(model.knots_, np.c_[thirds, np.full((2, 2), np.nan)])
    terms = np.hstack([X, *(np.maximum(X[:, :3] - knot, 0) for knot in thirds)])
    expected = reference(terms, Y[:, 0])
    assert_allclose(model.predict_proba(X)[:, 0], expected.predict_proba(terms)[:, 1], atol=1e-6)
    assert_allclose(model.hinge_coef_[0, :, :3].ravel(), expected.coef_[0, 5:], atol=1e-5)
    moved = np.tile(X[0], (6, 1)) + np.eye(6, 5)
    logits = model.decision_function(moved)
    ratios = model.effects(X[0], X[0] + 1)["odds_ratio"].to_numpy().reshape(3, 5)
    assert_allclose(np.log(ratios), (logits[:5] - logits[5]).T, atol=1e-9)


def test_standard_errors_are_those_of_the_inverse_hessian():
    X, Y, ids = draw(1)
    for y in (Y[:, :1], Y[:, 0]):
        model = FederatedLogisticRegression(2.0).fit(X, y, ids)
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
    models = [FederatedLogisticRegression(1e4).fit(X, y) for y in draws]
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
    found = FederatedLogisticRegression(1e4, federation=parts).fit(far, Y, ids).predict_proba(far)
    for j in (0, 1):
        assert_allclose(found[:, j], reference(X, Y[:, j], 1e4).predict_proba(X)[:, 1], atol=1e-5)
    assert_allclose(found[0, 2:], np.array([0.5, len(X) + 0.5]) / (len(X) + 1))
    assert_allclose(FederatedScaler(federation=parts).fit(far, Y, ids).scale_, X.std(axis=0))


def test_a_row_adds_nothing_to_a_label_that_it_does_not_record():
    X, Y, _ = draw(3)
    ids = np.arange(len(X)) % 3
    partial = np.where((ids == 0)[:, None] & [False, True, False], np.nan, Y)
    model = FederatedLogisticRegression().fit(X, partial, ids)
    for j, rows in enumerate([ids >= 0, ids > 0]):
        expected = reference(X[rows], Y[rows, j]).predict_proba(X)[:, 1]
        assert_allclose(model.predict_proba(X)[:, j], expected, atol=1e-6)


def test_a_fit_that_runs_out_of_rounds_says_so():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        FederatedLogisticRegression(max_iter=2).fit(*draw(0))


def test_a_label_that_no_row_records_is_warned_of():
    with pytest.warns(UserWarning, match=r"records the labels at the positions \[1\]"):
        FederatedLogisticRegression().fit([[0], [1]], [[0, np.nan], [1, np.nan]])
