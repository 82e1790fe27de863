"""One call for all clients gives what a message to each gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from skfedfs import (
    FederatedForwardSelector,
    FederatedImputer,
    FederatedLogisticRegression,
    FederatedScaler,
)
from skfedfs.federation import ClientError, Federation, Participant, SecureSum
from skfedfs.federation.faults import Scaling
from skfedfs.federation.simulation import _merged
from skfedfs.model_selection import make_study

RNG = np.random.default_rng(0)
IDS = RNG.permutation(np.repeat(np.arange(7), [1, 2, 9, 20, 28, 30, 60]))
X = RNG.normal(size=(len(IDS), 5)) + RNG.normal(size=(7, 5))[IDS]
Y = 1.0 * (X[:, :3] + RNG.normal(size=(7, 3))[IDS] > RNG.logistic(size=(len(IDS), 3)))
X[:, 4] = 1e6 + IDS % 3  # constant at each site
X[np.flatnonzero(IDS == 6)[0], 3] = 9999
GAPS = np.where(RNG.random(X.shape) < 0.1, np.nan, X)
UNRECORDED = np.where((RNG.random(Y.shape) < 0.1) | np.outer(IDS == 3, [1, 0, 0]), np.nan, Y)


@pytest.fixture
def both(monkeypatch):
    """Fit with a message to each client and then merged, and list the methods still asked apart."""
    answered, handle = [], Participant.handle

    def watch(participant, packet):
        answer = handle(participant, packet)
        answered.append(type(participant.method).__name__ if participant.name else "all")
        return answer

    monkeypatch.setattr(Participant, "handle", watch)

    def fit(estimator, *data, **more):
        apart = clone(estimator).fit(*data, IDS, **more)
        answered.clear()
        monkeypatch.setattr(_merged, "_FEW", 0)
        return apart, clone(estimator).fit(*data, IDS, **more), set(answered)

    return fit


def assert_same(apart, merged):
    for name, array in apart._export().items():
        assert_allclose(merged._export()[name], array, rtol=1e-5, atol=1e-6, err_msg=name)
    for one, other in zip(apart.history_, merged.history_, strict=True):
        assert all(one[key] == other[key] for key in ("clients", "bytes_up", "bytes_down"))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("estimator", "rows", "labels"),
    [
        (FederatedImputer(strategy="median"), GAPS, Y),
        (FederatedScaler(), X, Y),
        (FederatedForwardSelector(3), X, Y),
        (FederatedForwardSelector(3, gram="columns", terms="curves"), GAPS, UNRECORDED),
        (FederatedForwardSelector(3, site_effects="keep"), X, UNRECORDED),
        (FederatedForwardSelector(terms="curves"), GAPS, Y),
        (FederatedLogisticRegression(terms="curves"), GAPS, UNRECORDED),
        (FederatedLogisticRegression(C=1.0, threshold="f1"), X, Y[:, 0]),
        (FederatedLogisticRegression(site_effects="keep"), X, Y),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_step_is_the_same(both, estimator, rows, labels):
    apart, merged, answered = both(estimator, rows, labels)
    assert answered == {"all"}
    assert_same(apart, merged)


def test_a_model_on_weighted_rows_and_diagonals_is_the_same(both, monkeypatch):
    monkeypatch.setattr("skfedfs.classifiers.logistic._problem.HESSIAN_ENTRIES", 0)
    weights = np.random.default_rng(1).integers(0, 3, len(X)) + 0.5
    apart, merged, answered = both(
        FederatedLogisticRegression(), X[:, :3], Y, sample_weight=weights
    )
    assert answered == {"all"}
    assert_same(apart, merged)


def test_a_wild_value_is_still_found(both):
    with pytest.warns(UserWarning, match="a few far values") as caught:
        both(FederatedForwardSelector(2), X, Y)
    assert len(caught) == 2


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("cv", [2, "clients"])
def test_a_study_is_the_same(both, cv):
    apart, merged, answered = both(make_study(2, cv=cv).set_params(references=False), GAPS, Y)
    assert answered == {"all", "Scoring"}
    assert_allclose(merged.evidence_.scores, apart.evidence_.scores, rtol=1e-6)
    assert_allclose(merged.predict_proba(GAPS, IDS), apart.predict_proba(GAPS, IDS), rtol=1e-6)


@pytest.mark.parametrize(
    "federation", [Federation(encryption=SecureSum()), Federation(faults={2: Scaling(2)})]
)
def test_a_part_that_concerns_single_clients_gets_their_uploads(both, federation):
    assert "all" not in both(FederatedScaler(federation=federation), X, Y)[2]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_repeated_rows_still_count_for_less(both):
    study = make_study(2, cv=2).set_params(references=False)
    apart, merged, _ = both(study, GAPS, Y, groups=IDS * 1000 + np.arange(len(IDS)) // 20)
    for one, other in zip(apart.best_estimator_, merged.best_estimator_, strict=True):
        assert_same(one, other)
    assert_allclose(merged.best_estimator_[0].p_values_, apart.best_estimator_[0].p_values_, 1e-6)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_only_the_largest_clients_get_a_search_of_their_own(monkeypatch):
    monkeypatch.setattr("skfedfs.model_selection._site_alone._MOST_ALONE", 2)
    own = make_study(2, cv=2).fit(X, Y, IDS).evidence_.own.dropna(subset="log_loss")
    assert own.groupby("model")["client"].agg(set).to_dict() == {
        "alone": {5, 6},
        "joint": {2, 3, 4, 5, 6},  # the others have too few rows to show
    }


def test_the_client_at_fault_is_named(monkeypatch):
    monkeypatch.setattr(_merged, "_FEW", 0)
    with pytest.raises(ClientError, match=r"Client 4 failed .* overflow"):
        FederatedScaler().fit(np.where(IDS[:, None] == 4, 1e200, X), Y, IDS)
