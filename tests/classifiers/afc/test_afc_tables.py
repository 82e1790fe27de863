"""The AFC classifier on untidy and large tables."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from skfedfs import FederatedAFCClassifier, FederatedScaler
from skfedfs.federation import (
    Clustering,
    Compression,
    DifferentialPrivacy,
    Federation,
    RandomSelection,
    Screening,
    SecureSum,
)
from skfedfs.selectors import WildValueWarning

pytestmark = pytest.mark.filterwarnings("ignore:test_seed")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(3000, 4))
Y = (2 * X[:, :3] - 1 > RNG.logistic(size=(3000, 3))) * 1.0
IDS = np.arange(3000) % 6
#: Only client 0 records the first label.
GAPS = np.where(np.outer(IDS > 0, [True, False, False]), np.nan, Y)


def fit(X=X, Y=Y, ids=IDS, **params):
    return FederatedAFCClassifier(**{"n_rounds": 5, "random_state": 0} | params).fit(X, Y, ids)


def private(**parts):
    return Federation(privacy=DifferentialPrivacy(4.0, test_seed=0), **parts)


def test_gaps_give_logistic_regression_on_the_rows_that_record_each_label():
    Z, gaps = (
        X[:200] / 2,
        np.where(np.random.default_rng(1).random((200, 3)) < 0.3, np.nan, Y[:200]),
    )
    params = {"local_epochs": 1, "batch_size": None, "alpha": 0.05, "scale": False}
    model = fit(Z, gaps, IDS[:200] % 2, n_rounds=400, **params)
    for found, y in zip(model.predict_proba(Z).T, gaps.T, strict=True):
        known = ~np.isnan(y)
        reference = LogisticRegression(C=1 / (0.05 * 200), tol=1e-10).fit(Z[known], y[known])
        assert_allclose(found, reference.predict_proba(Z)[:, 1], atol=1e-5)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, pd.DataFrame])
def test_a_label_of_one_client_learns_as_it_would_there_alone(container):
    params = {"scale": False, "batch_size": None, "alpha": 0.01}
    alone = fit(X[IDS == 0], Y[IDS == 0], None, **params).predict_proba(X)
    model = fit(Y=container(GAPS), **params)
    assert_allclose(model.predict_proba(X)[:, 0], alone[:, 0])
    assert_allclose(model.predict_proba(X)[:, 1:], fit(**params).predict_proba(X)[:, 1:])
    assert set(np.unique(model.predict(X))) == {0, 1}


@pytest.mark.parametrize(
    "params",
    [
        {"hidden_layer_size": 32, "learning_rate": 2},
        {"algorithm": "fedyogi"},
        {"algorithm": "scaffold"},
        {"federation": Federation(encryption=SecureSum())},
        {"federation": Federation(compression=Compression(), screening=Screening())},
        {"federation": Federation(selection=RandomSelection(), clustering=Clustering(2))},
        {"federation": private(encryption=SecureSum())},
    ],
)
def test_an_unrecorded_label_is_not_read_as_absent(params):
    chances = fit(Y=GAPS, n_rounds=12, **params).predict_proba(X)[:, 0]
    assert roc_auc_score(Y[:, 0], chances) > 0.8
    assert chances.mean() == pytest.approx(Y[:, 0].mean(), abs=0.1)  # as zeros it is 0.3 less


def with_a_code(offset):
    table = pd.DataFrame(X + offset, columns=["a", "b", "c", "d"])
    table.loc[1234, "b"] = 9999
    return table


@pytest.mark.parametrize("offset", [0, 100])
@pytest.mark.parametrize("parts", [{}, {"encryption": SecureSum()}, {"compression": Compression()}])
def test_one_wild_value_is_named(offset, parts):
    with pytest.warns(WildValueWarning, match="variance of column 'b', .*robust=True and clip=5"):
        model = fit(with_a_code(offset), n_rounds=1, federation=Federation(**parts))
    assert model.n_iter_ == 3


def test_the_robust_scaler_with_clip_is_the_remedy():
    table, clean = with_a_code(0), pd.DataFrame(X, columns=["a", "b", "c", "d"])
    with pytest.warns(UserWarning, match="far values"):
        spoilt = fit(table)
    classifier = FederatedAFCClassifier(n_rounds=5, random_state=0)
    mended = make_pipeline(FederatedScaler(robust=True, clip=5), classifier)
    with config_context(enable_metadata_routing=True), warnings.catch_warnings(action="error"):
        mended.fit(table, Y, client_ids=IDS)
    best, bad, good = (
        roc_auc_score(Y[:, 1], model.predict_proba(clean)[:, 1])
        for model in (fit(clean), spoilt, mended)
    )
    assert bad < best - 0.1
    assert good > best - 0.005


@pytest.mark.parametrize("load", [load_breast_cancer, load_digits])
@pytest.mark.parametrize("n_clients", [1, 10])
def test_long_tails_and_rare_pixels_are_not_wild(load, n_clients):
    rows, y = load(return_X_y=True)
    with warnings.catch_warnings(action="error"):
        assert fit(rows, y, np.arange(len(y)) % n_clients, n_rounds=1).n_iter_ == 3


def test_a_label_that_nobody_records_warns():
    federation = Federation(selection=RandomSelection(0.2))
    with pytest.warns(UserWarning, match="records label 0"):
        model = fit(Y=GAPS, n_rounds=1, federation=federation)
    assert 0 not in model.history_[-1]["clients"]


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("params", [{"algorithm": "scaffold"}, {}, {"federation": private()}])
def test_blocks_and_own_types_give_the_same_model(monkeypatch, container, params):
    Z, labels, ids = (4 * X[:600]).astype(np.int8), GAPS[:600], IDS[:600]
    params = params | {"hidden_layer_size": 3, "n_rounds": 2, "proximal": 0.01}
    expected = fit(Z.astype(float), labels, ids, **params)
    for name in ["_rows.BLOCK_ENTRIES", "classifiers.afc._averaging.BLOCK_ENTRIES"]:
        monkeypatch.setattr(f"skfedfs.{name}", 500)
    monkeypatch.setattr("skfedfs.classifiers.afc._averaging._DENSE_ENTRIES", 0)
    model = fit(container(Z), container(labels), ids, **params)
    assert_allclose(model.predict_proba(container(Z)), expected.predict_proba(Z * 1.0), atol=1e-9)
    losses = [[record["objective"] for record in each.history_] for each in (model, expected)]
    assert_allclose(*losses)


@pytest.mark.parametrize("federation", [None, private()])
def test_neither_float32_rows_nor_sparse_labels_are_copied_whole(monkeypatch, federation):
    for name in ["_rows.BLOCK_ENTRIES", "classifiers.afc._averaging.BLOCK_ENTRIES"]:
        monkeypatch.setattr(f"skfedfs.{name}", 2**15)
    rows = np.random.default_rng(0).random((20_000, 100), dtype=np.float32)
    labels = sparse.csr_array((np.ones(20_000), np.arange(20_000) % 120, np.arange(20_001)))
    before, ids = rows.copy(), np.arange(20_000) % 2
    tracemalloc.start()
    try:
        fit(rows, labels, ids, n_rounds=1, local_epochs=1, federation=federation)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < rows.nbytes / 2
    assert_array_equal(rows, before)
