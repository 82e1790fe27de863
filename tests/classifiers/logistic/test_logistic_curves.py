"""Curves take a table as it is, and can be read in its own units."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from step_helpers import draw

from skfedfs import FederatedLogisticRegression
from skfedfs.io import load_pipeline, save_pipeline


def table(n_rows=3000):
    """A U-shaped risk, a test that is ordered for the sick, a 0/1 column and a constant."""
    rng = np.random.default_rng(0)
    Z, ordered = rng.normal(size=(n_rows, 2)), rng.random(n_rows) < 0.6
    X = np.c_[4.2 + Z[:, 0] / 2, np.where(ordered, Z[:, 1], np.nan), Z[:, 1] > 1, [7.0] * n_rows]
    logits = np.abs(Z[:, 0]) * 1.5 + ordered - 3
    return X, 1 * (rng.logistic(size=n_rows) < logits), logits


def test_curves_find_a_bowl_and_what_a_missing_value_means_despite_wild_values():
    X, y, logits = table()
    X[:2, 0] = 9999, -1e30
    model = FederatedLogisticRegression(terms="curves").fit(X, y, np.arange(len(y)) % 3)
    assert np.corrcoef(model.decision_function(X)[2:], logits[2:])[0, 1] > 0.95
    missing = model.effects(0, np.nan).iloc[1]
    assert missing["low"] < np.exp(-1) < missing["high"] < 1
    assert_allclose(model.usual_range_[:, 0], np.quantile(X[:, 0], [0.01, 0.99]), atol=0.1)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("classes", [False, True])
def test_the_attributes_are_the_whole_model(container, classes, tmp_path):
    X, Y, ids = draw(0, gaps=0.1)
    fitted = FederatedLogisticRegression(terms="curves")
    fitted.fit(container(X), Y.sum(axis=1) if classes else Y, ids)
    save_pipeline(fitted, tmp_path / "model.json")
    model, X = load_pipeline(tmp_path / "model.json"), draw(1, gaps=0.2)[0] * 1.5
    hinges = np.nan_to_num(np.maximum(X[:, None] - model.knots_, 0))
    added = np.einsum("nkj,lkj->nlj", hinges, model.hinge_coef_) + X[:, None] * model.coef_
    added = np.where(np.isnan(X[:, None]), model.missing_coef_, added)
    assert_allclose(fitted.decision_function(container(X)), model.intercept_ + added.sum(axis=2))


def test_a_curve_and_its_band_are_those_of_statsmodels_on_the_same_terms():
    X, y, _ = table()
    model = FederatedLogisticRegression(terms="curves").fit(X[:, :3], y)
    terms = model._model.basis.terms
    expected = sm.Logit(y, np.c_[terms(X[:, :3]), np.ones(len(y))]).fit(disp=0)
    start = np.array([[4.2, 0.0, 0.0]])
    end = start + np.array([[-1, 0, 0], [0.3, 0, 0], [9, 0, 0], [0, np.nan, 0], [0, 0, 1]])
    test = expected.t_test(np.c_[terms(end) - terms(start), np.zeros(5)])
    found = np.log(model.contrast(start, end)[["odds_ratio", "low", "high"]])
    assert_allclose(found, np.c_[test.effect, test.conf_int()], atol=5e-3)
    assert model.contrast(start, start + 1)["low"].isna().all()


def test_a_linear_model_refuses_missing_values():
    with pytest.raises(ValueError, match="NaN"):
        FederatedLogisticRegression().fit(*table(50)[:2])
