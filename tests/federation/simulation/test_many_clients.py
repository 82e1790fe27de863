"""What clients in one process share, and that none of it changes a result."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from skfedfs import (
    FederatedAFCClassifier,
    FederatedAGFDOSelector,
    FederatedHBCPSOSelector,
    FederatedScaler,
)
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
    SecureSum,
    federate,
    simulate,
)
from skfedfs.federation.faults import Failing, LabelFlip
from skfedfs.federation.simulation import _stacks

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
    """The number of clients in each stack."""
    sizes, serve = [], _stacks._serve

    def watch(waiting):
        sizes.extend(Counter((call.function, call.key) for _, call in waiting).values())
        return serve(waiting)

    monkeypatch.setattr(_stacks, "_serve", watch)
    monkeypatch.setattr("skfedfs.classifiers.afc._averaging._STACK", 8)
    return sizes


def work_alone(monkeypatch):
    monkeypatch.setattr(_stacks, "_serve", lambda waiting: [(lane, []) for lane, _ in waiting])


def assert_same_alone(monkeypatch, fit, X):
    found = fit()
    work_alone(monkeypatch)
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
    assert 1 < max(stacked) <= 8


@pytest.mark.parametrize(
    "selector",
    [
        FederatedAGFDOSelector(n_generations=30),
        FederatedAGFDOSelector(n_generations=8, init="random", anchor_diversity=0.1),
        FederatedHBCPSOSelector(n_swarm_iter=12, population_size=7, n_inner_iter=0),
    ],
    ids=["agfdo", "free", "hbcpso"],
)
@pytest.mark.parametrize(
    ("width", "params"),
    [(7, {}), (7, {"federation": Federation(encryption=SecureSum())}), (300, {"n_jobs": 2})],
)
def test_a_stack_of_searches_changes_no_bit(monkeypatch, stacked, selector, width, params):
    rng, ids = np.random.default_rng(0), np.repeat(np.arange(5), [4, 9, 30, 30, 47])
    X = rng.normal(size=(len(ids), width))
    X[ids == 1, 5] = 0
    selector = clone(selector).set_params(n_rounds=2, random_state=0, **params)
    found = clone(selector).fit(X, X[:, :3] > 0, ids).scores_
    assert max(stacked) > 1
    work_alone(monkeypatch)
    assert_array_equal(found, selector.fit(X, X[:, :3] > 0, ids).scores_)


def test_a_stage_of_a_pipeline_is_stacked_too(monkeypatch, stacked):
    pipeline = make_pipeline(FederatedScaler(), model())
    assert_same_alone(monkeypatch, lambda: simulate(pipeline, Data(X, Y, CLIENTS), seed=0), X)
    assert sum(stacked) == 4 * 15


def test_a_client_that_diverges_in_a_stack_fails_alone(monkeypatch, stacked):
    wild = np.where(IDS[:, None] == 2, 1e200, 1) * X
    each = model(scale=False, learning_rate=0.5, federation=Federation(on_client_error="skip"))
    with pytest.warns(UserWarning, match="Client 2 failed.*diverged"):
        found = assert_same_alone(monkeypatch, lambda: clone(each).fit(wild, Y, IDS), X)
    assert [list(record["left_out"]) for record in found.history_] == [[2]] * 4
    assert stacked


def test_a_client_in_a_stack_is_judged_by_the_time_that_it_needs_alone(monkeypatch, stacked):
    clock, train = [0.0], AveragingMethod._train_small

    def slow(self, tasks):
        clock[0] += len(tasks[0][0])  # however many they are
        return train(self, tasks)

    monkeypatch.setattr(AveragingMethod, "_train_small", slow)
    monkeypatch.setattr(_stacks, "_FEW", 1)
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])
    with pytest.warns(UserWarning, match="no answer within 6 s"):
        found = model(federation=Federation(timeout=6, on_client_error="skip")).fit(X, Y, IDS)
    assert list(found.history_[-1]["left_out"]) == [11, 12, 13, 14]
    assert sum(stacked) == 4 * 15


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
