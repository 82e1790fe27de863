"""What chooses by default, the ROC AUC within sites, and the constant beside each metric."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import brier_score_loss, f1_score, log_loss, roc_auc_score

from skfedfs import FederatedLogisticRegression, metrics
from skfedfs._config import from_config, to_config
from skfedfs.federation import Federation, SecureSum
from skfedfs.model_selection import FederatedGridSearchCV, Scoring, metrics_of
from skfedfs.model_selection.scoring._pairs import ordered_pairs

RNG = np.random.default_rng(0)
IDS = np.repeat([0, 1, 2], 200)
X = RNG.normal(size=(600, 2))
Y = 1 * (X[:, :1] + RNG.logistic(size=(600, 3)) > 2)


def search(model=None, **options):
    model = model or FederatedLogisticRegression(site_effects="keep")
    return FederatedGridSearchCV(model, {}, references=False, **{"cv": 2} | options)


@pytest.mark.parametrize("seed", range(5))
def test_pairs_give_the_weighted_area_with_ties_and_unrecorded_labels(seed):
    rng = np.random.default_rng(seed)
    scores, weights = rng.integers(6, size=(50, 3)) / 5, rng.random(50)
    truth = rng.choice([0, 1, np.nan], (50, 3))
    right, on, off = ordered_pairs(scores, truth, weights)
    for j, kept in enumerate(~np.isnan(truth.T)):
        area = roc_auc_score(truth[kept, j], scores[kept, j], sample_weight=weights[kept])
        assert right[j] / on[j] / off[j] == pytest.approx(area)


def test_sites_count_by_their_events_and_one_without_a_pair_not_at_all():
    chances, truth = RNG.random((600, 1)), np.where(IDS[:, None] == 2, 1.0, Y[:, :1])
    parts = [Scoring(1, False).sums(chances[i == IDS], truth[i == IDS]) for i in range(3)]
    found = metrics_of({name: sum(each[name] for each in parts) for name in parts[0]}, False)
    areas = [roc_auc_score(truth[i == IDS], chances[i == IDS]) for i in range(2)]
    assert found["roc_auc"] == pytest.approx(
        np.average(areas, weights=np.bincount(IDS, Y[:, 0])[:2])
    )
    assert found["brier"] == pytest.approx(brier_score_loss(truth[:, 0], chances[:, 0]))


@pytest.mark.parametrize("federation", [None, Federation(encryption=SecureSum())])
def test_telling_sites_apart_earns_no_roc_auc(federation):
    y = 1 * (2 * IDS + RNG.logistic(size=600) > 2)
    scores = search(federation=federation).fit(X + 5 * IDS[:, None], y, IDS).evidence_.scores
    assert scores["pooled_roc_auc"].mean() > 0.75
    assert scores["roc_auc"].mean() == pytest.approx(0.5, abs=0.08)


def test_log_loss_chooses_unless_the_labels_are_tags():
    tags = np.c_[Y, Y.sum(axis=1) == 0]
    for y, metric in [(Y, "log_loss"), (tags, "average_precision"), (Y.sum(axis=1), "log_loss")]:
        fitted = search().fit(X, y, IDS)
        assert fitted.evidence_.metric == metric
        assert fitted.scorer_(fitted, X, y) == fitted.score(X, y)


@pytest.mark.parametrize(("stored", "metric"), [(None, "accuracy"), ("auto", "average_precision")])
def test_a_stored_search_keeps_its_old_default(stored, metric):
    config = to_config(search(scoring=stored))
    assert from_config(config).scoring == stored
    del config["params"]["prepare"]
    assert from_config(config).fit(X, Y, IDS).evidence_.metric == metric


def test_the_constant_is_the_rate_of_the_training_rows():
    constant = search(cv="clients").fit(X, Y, IDS).evidence_.constant.iloc[1]
    truth, rates = Y[IDS == 1], np.tile(Y[IDS != 1].mean(axis=0), (200, 1))
    expected = [
        log_loss(truth.ravel(), rates.ravel()),
        metrics.average_precision(truth, rates),
        0.5,
    ]
    assert_allclose(constant[["log_loss", "average_precision", "roc_auc"]], expected)


def test_f1_uses_the_thresholds_of_each_folds_model():
    model = FederatedLogisticRegression(threshold="f1", site_effects="keep")
    fitted = search(model, cv="clients", scoring="f1_macro").fit(X, Y, IDS)
    said = model.fit(X[IDS != 0], Y[IDS != 0]).predict(X[IDS == 0])
    assert (model.thresholds_ < 0.4).all()
    expected = f1_score(Y[IDS == 0], said, average="macro")
    assert fitted.cv_results_["split0_test_score"][0] == pytest.approx(expected)
    assert fitted.score(X, Y) == pytest.approx(f1_score(Y, fitted.predict(X), average="macro"))
