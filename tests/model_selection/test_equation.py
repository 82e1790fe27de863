"""The equation and the curves of a pipeline, in the raw columns' units."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.pipeline import make_pipeline

from skfedfs import (
    FederatedAFCClassifier,
    FederatedForwardSelector,
    FederatedImputer,
    FederatedLogisticRegression,
    FederatedScaler,
)
from skfedfs._data import Data
from skfedfs.model_selection._equation import curve_table, model_table

CURVES = FederatedLogisticRegression(terms="curves")


def draw(seed, spread=1):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(400, 4)) * spread
    Y = 1 * (np.c_[np.abs(Z[:, 0]) + Z[:, 1], Z[:, 2] - Z[:, 1]] + rng.logistic(size=(400, 2)) > 1)
    X = np.c_[4.2 + Z[:, 0] / 2, np.exp(Z[:, 1]), Z[:, 2] > 0, Z[:, 3], [7.0] * 400]
    X[rng.random(X.shape) < [0.1, 0.3, 0.1, 0, 0]] = np.nan
    return X, Y, np.arange(400) % 3


def logits_of(table, X):
    logits = table[table["kind"] == "intercept"].set_index("label")["constant"]
    logits = pd.DataFrame([logits] * len(X))
    for row in table[table["kind"].isin(["value", "missing"])].itertuples():
        x = X[:, int(row.column[1:])]
        inside = ~((x < row.at_least) | (x >= row.below)) & (np.isnan(x) == (row.kind == "missing"))
        logits[row.label] += np.where(inside, row.constant + row.slope * np.nan_to_num(x), 0)
    return logits.to_numpy()


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    "steps",
    [
        [CURVES],
        [FederatedScaler(robust=True, clip=1), CURVES],
        [FederatedImputer(add_indicator=True), FederatedScaler(clip=2), CURVES],
        [FederatedScaler(clip=3, fill_gaps=True), FederatedScaler(), FederatedLogisticRegression()],
        [
            FederatedScaler(),
            FederatedImputer("median", add_indicator=True),
            FederatedForwardSelector(2, include=[6]),
            FederatedLogisticRegression(),
        ],
    ],
)
def test_the_table_is_the_whole_pipeline(steps, container):
    X, Y, _ = draw(0)
    pipe, new = make_pipeline(*steps).fit(container(X), Y), draw(1, spread=3)[0]
    new[:3, 0], new[3:6, 3] = [1e30, -1e30, 0], np.nan
    assert_allclose(logits_of(model_table(pipe), new), pipe.decision_function(new), 1e-9, 1e-9)


def test_sites_and_two_classes():
    X, Y, ids = draw(0)
    model = CURVES.fit(X, Y[:, 0], ids)
    table = model_table(model)
    assert set(table["label"]) == {1}
    added = table[table["kind"] == "site"].set_index("column")["constant"][ids.astype(str)]
    assert_allclose(logits_of(table, X)[:, 0] + added, model.decision_function(X, ids))
    model.complete("north", X[:50], np.eye(2)[Y[:50, 0]])
    table = model_table(model)
    assert "site" not in set(table["kind"])
    assert_allclose(logits_of(table, X)[:, 0], model.decision_function(X))


def test_curves_are_the_same_after_a_scaler_and_are_the_model_s_contrasts():
    X, Y, _ = draw(0)
    scaled = curve_table(make_pipeline(FederatedScaler(), CURVES).fit(X, Y), 0.99)
    curves = curve_table(CURVES.fit(X, Y), 0.99)
    pd.testing.assert_frame_equal(scaled, curves, rtol=1e-5)
    assert curves["column"].unique().tolist() == ["x0", "x1", "x3"]
    bowl = curves[(curves["label"] == 0) & (curves["column"] == "x0")]
    assert_allclose(bowl["reference"], np.nanmedian(X[:, 0]), atol=0.06)
    start, end = (np.outer(bowl[key], np.eye(5)[0]) for key in ("reference", "value"))
    expected, keys = CURVES.contrast(start, end, 0.99), ["odds_ratio", "low", "high"]
    assert_allclose(bowl[keys], expected.loc[expected["label"] == 0, keys])
    assert (bowl["odds_ratio"].iloc[[0, -1]] > 2).all()


def test_a_linear_model_has_no_curve_and_takes_no_missing_value():
    X, Y, _ = draw(0)
    model = FederatedLogisticRegression().fit(np.nan_to_num(X), Y)
    table = model_table(model)
    assert curve_table(model).empty
    assert (table["constant"].isna() == (table["kind"] == "missing")).all()
    with pytest.raises(ValueError, match="ends in FederatedAFCClassifier"):
        model_table(FederatedAFCClassifier())


@pytest.mark.parametrize("terms", ["linear", "curves"])
def test_an_empty_selection_leaves_the_intercepts(terms):
    Y = draw(0)[1]
    model = FederatedLogisticRegression(terms=terms).fit(Data(np.zeros((len(Y), 0)), 1.0 * Y))
    assert_allclose(expit(model_table(model)["constant"]), Y.mean(axis=0), atol=1e-3)
    assert curve_table(model).empty
