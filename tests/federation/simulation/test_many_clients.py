"""What clients in one process share, and that none of it changes a result."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from skfedfs import FederatedAFCClassifier, FederatedScaler
from skfedfs._data import Data
from skfedfs.classifiers.afc._averaging import AveragingMethod
from skfedfs.federation import (
    AdaptiveSelection,
    Clustering,
    Compression,
    Federation,
    Packet,
    Participant,
    Screening,
    federate,
    simulate,
)
from skfedfs.federation.faults import Failing, LabelFlip

RNG = np.random.default_rng(0)
IDS = np.repeat(np.arange(15), [5] * 8 + [1] * 3 + [40] * 3 + [7])
CLIENTS = {client: np.flatnonzero(client == IDS) for client in range(15)}
X = RNG.normal(size=(len(IDS), 6)) * (RNG.random((len(IDS), 6)) < 0.7)
Y = (X[:, :3] > RNG.normal(size=(len(X), 3))) * 1.0
AFC = Federation(
    selection=AdaptiveSelection(compute_weight=0, network_weight=0),
    clustering=Clustering(every=2),
    compression=Compression(),
    screening=Screening(),
    faults={0: LabelFlip(), 1: Failing(rounds=[4])},
    on_client_error="skip",
)


def model(**params):
    return FederatedAFCClassifier(n_rounds=4, random_state=0, **params)


@pytest.fixture
def stacked(monkeypatch):
    """The number of clients in each stack that was trained."""
    sizes, update = [], AveragingMethod._update_alike

    def watch(*arguments):
        if uploads := update(*arguments):
            sizes.append(len(uploads))
        return uploads

    monkeypatch.setattr(AveragingMethod, "_update_alike", watch)
    monkeypatch.setattr("skfedfs.federation.simulation._stacks._FEWEST", 2)
    monkeypatch.setattr("skfedfs.federation.simulation._stacks._MOST", 5)
    return sizes


def assert_same_alone(monkeypatch, fit, X):
    found = fit()
    monkeypatch.setattr("skfedfs.federation.simulation._threads.update_ahead", lambda tasks: {})
    expected = fit()
    assert_array_equal(found.predict_proba(X), expected.predict_proba(X))
    records = [[r | {"seconds": 0} for r in each.history_] for each in (found, expected)]
    np.testing.assert_equal(*records)
    return found


@pytest.mark.filterwarnings("ignore:Client 1 failed")
@pytest.mark.parametrize(
    ("X", "Y", "params"),
    [
        (X, Y, {}),
        (X, Y, {"n_jobs": 2, "algorithm": "fedyogi", "batch_size": 2}),
        (X, Y, {"federation": AFC}),
        (X, X[:, :4].argmax(axis=1), {"hidden_layer_size": 3, "learning_rate": 1}),
        (X, np.where(RNG.random(Y.shape) < 0.5, np.nan, Y), {"proximal": 0.1}),
        (sparse.csr_array(X), sparse.csr_array(Y), {}),
        (np.asfortranarray(X, dtype=np.float32), np.asfortranarray(Y), {}),
        (X[:, :1], Y[:, :1], {}),
    ],
)
def test_a_stack_gives_each_client_what_it_gets_alone(monkeypatch, stacked, X, Y, params):
    assert_same_alone(monkeypatch, lambda: model(**params).fit(X, Y, IDS), X)
    assert 1 < max(stacked) <= 5


def test_a_stage_of_a_pipeline_is_stacked_too(monkeypatch, stacked):
    pipeline = make_pipeline(FederatedScaler(), model())
    assert_same_alone(monkeypatch, lambda: simulate(pipeline, Data(X, Y, CLIENTS), seed=0), X)
    assert sum(stacked) == 4 * 14


def test_a_client_that_diverges_in_a_stack_fails_alone(monkeypatch, stacked):
    wild = np.where(IDS[:, None] == 2, 1e200, 1) * X
    each = model(scale=False, learning_rate=0.5, federation=Federation(on_client_error="skip"))
    with pytest.warns(UserWarning, match="Client 2 failed.*diverged"):
        found = assert_same_alone(monkeypatch, lambda: clone(each).fit(wild, Y, IDS), X)
    assert [list(record["left_out"]) for record in found.history_] == [[2]] * 4
    assert stacked


def test_a_client_in_a_stack_is_judged_by_the_time_that_it_needs_alone(monkeypatch, stacked):
    clock, update = [0.0], AveragingMethod.update

    def slow(self, X, Y, state, request, rng):
        clock[0] += len(X) * ("coef0" in request)
        return update(self, X, Y, state, request, rng)

    monkeypatch.setattr(AveragingMethod, "update", slow)
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])
    with pytest.warns(UserWarning, match="no answer within 6 s"):
        found = model(federation=Federation(timeout=6, on_client_error="skip")).fit(X, Y, IDS)
    assert list(found.history_[-1]["left_out"]) == [11, 12, 13, 14]
    assert sum(stacked) == 4 * 14


@pytest.mark.parametrize("params", [{"algorithm": "scaffold"}, {"hidden_layer_size": 500}])
def test_clients_with_state_or_much_work_work_alone(stacked, params):
    model(learning_rate=1, **params).fit(X, Y, IDS)
    assert not stacked


def test_a_request_is_checked_once_for_all_clients_and_anew_in_each_round(monkeypatch):
    seen, plan = [], AveragingMethod.plan
    monkeypatch.setattr(AveragingMethod, "plan", lambda *a: seen.append(1) or plan(*a))
    fitted = simulate(make_pipeline(FederatedScaler(), model()), Data(X, Y, CLIENTS), seed=0)
    assert len(seen) == 2 * fitted[-1].n_iter_  # at the coordinator, and for the clients


def test_a_run_starts_again_without_a_client_whose_upload_is_malformed(monkeypatch):
    handle = Participant.handle

    def spoil(self, packet):
        return Packet() if self.name == "3" and "coef0" in packet.arrays else handle(self, packet)

    monkeypatch.setattr(Participant, "handle", spoil)
    pipeline = make_pipeline(FederatedScaler(), model())
    pipeline = federate(pipeline, Federation(on_client_error="skip"))
    with pytest.warns(UserWarning, match="Client 3 failed") as caught:
        found = simulate(pipeline, Data(X, Y, CLIENTS), seed=0)
    assert "starts again" in str(caught[-1].message)
    others = {client: rows for client, rows in CLIENTS.items() if client != 3}
    expected = simulate(pipeline, Data(X, Y, others), seed=0)
    assert_array_equal(found.predict_proba(X), expected.predict_proba(X))
