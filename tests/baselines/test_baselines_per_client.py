"""The wrapper that runs a centralised selector at each client."""

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest, chi2
from sklearn.linear_model import LogisticRegression, MultiTaskLasso, Ridge
from sklearn.neighbors import KNeighborsClassifier

from skfedfs.baselines import MLCOPRASSelector, PerClientSelector, RandomSelector
from skfedfs.federation import ClientError

pytestmark = pytest.mark.filterwarnings("error")


def data():
    X = np.random.default_rng(0).random((240, 8))
    return X, np.c_[X[:, 2] > 0.5, X[:, 5] < 0.4], np.repeat(["a", "b"], [160, 80])


class OnlySupport:
    def fit(self, X, Y):
        self.best = np.abs(np.corrcoef(X.T, Y.T)[: X.shape[1], X.shape[1] :]).max(axis=1) > 0.5
        X[:] = 0

    def get_support(self):
        return self.best


class Fixed:
    def __init__(self, scores):
        self.scores_ = scores

    def fit(self, X, Y):
        if len(X) < 5:
            raise ValueError("too few rows")


@pytest.mark.parametrize("n_labels", [1, 2])
@pytest.mark.parametrize(
    "estimator",
    [
        MLCOPRASSelector(),
        SelectKBest(k=2),
        SelectKBest(chi2, k=2),
        ExtraTreesClassifier(10),
        Ridge(),
        LogisticRegression(),
        RFE(Ridge(), n_features_to_select=1),
        SelectFromModel(MultiTaskLasso(0.01)),
        OnlySupport(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_every_kind_of_score_is_read(estimator, n_labels):
    X, Y, ids = data()
    selector = PerClientSelector(estimator, n_labels, random_state=0).fit(X, Y[:, :n_labels], ids)
    assert selector.get_support(indices=True).tolist() == [2, 5][:n_labels]


def test_scaled_scores_are_averaged_by_row_count():
    X, Y, ids = data()
    expected = 0
    for rows in (ids == "a", ids == "b"):
        scores = MLCOPRASSelector().fit(X[rows], Y[rows]).scores_
        expected += rows.mean() * (scores - scores.min()) / np.ptp(scores)
    selector = PerClientSelector(MLCOPRASSelector()).fit(X, Y, ids)
    np.testing.assert_allclose(selector.scores_, expected)
    assert selector.history_[0]["bytes_up"] > 2 * 8 * 8


@pytest.mark.parametrize("estimator", [MLCOPRASSelector(), SelectKBest(k=2)])
def test_clients_with_nothing_to_say_change_no_place(estimator):
    X, Y, ids = data()
    X[ids == "a", 0] = 1
    expected = PerClientSelector(estimator).fit(X, Y, ids).ranking_
    X = np.vstack([X, X[:4], np.ones((2, 8))])
    Y = np.vstack([Y, np.ones((4, 2)), np.eye(2)])
    ids = [*ids, "one row", *["same labels"] * 3, *["same features"] * 2]
    np.testing.assert_array_equal(PerClientSelector(estimator).fit(X, Y, ids).ranking_, expected)


def test_no_client_with_anything_to_say_is_an_error():
    X, Y, _ = data()
    with pytest.raises(ValueError, match="No column has a score"):
        PerClientSelector(Ridge()).fit(X, Y[:, :1], client_ids=Y[:, 0])


def test_min_rows_spares_an_estimator_that_needs_more():
    X, Y, ids = data()
    ids[:3], Y[:2] = "c", np.eye(2)
    selector = PerClientSelector(Fixed(np.arange(8)))
    with pytest.raises((ClientError, ValueError), match=r"'c'.*too few rows"):
        selector.fit(X, Y, ids)
    assert selector.set_params(min_rows=5).fit(X, Y, ids).ranking_[7] == 1


def test_infinite_scores_come_first_and_missing_ones_last():
    scores = np.array([np.nan, 1, 2, np.inf, -np.inf, 3, 4, 5])
    ranking = PerClientSelector(Fixed(scores)).fit(*data()).ranking_
    assert ranking.tolist() == [7, 6, 5, 1, 8, 4, 3, 2]


def test_an_estimator_without_scores_is_named():
    with pytest.raises((ClientError, TypeError), match="KNeighborsClassifier gives no score"):
        PerClientSelector(KNeighborsClassifier()).fit(*data())


def test_one_seed_gives_one_result_whatever_n_jobs():
    one, two, other = (
        PerClientSelector(RandomSelector(), n_jobs=n_jobs, random_state=seed).fit(*data()).scores_
        for n_jobs, seed in [(1, 0), (2, 0), (1, 1)]
    )
    assert one.tolist() == two.tolist() != other.tolist()
