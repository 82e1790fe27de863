import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from skfedfs import FederatedAFCClassifier
from skfedfs.classifiers.afc._algorithms import FedYogi
from skfedfs.classifiers.afc._network import CONSTANT
from skfedfs.federation import (
    Clustering,
    Compression,
    DifferentialPrivacy,
    Federation,
    Krum,
    RandomSelection,
    SecureSum,
    Total,
)
from skfedfs.federation.faults import Failing

RNG = np.random.default_rng(0)
IDS = np.repeat(np.arange(4), [10, 20, 30, 40])
X = (RNG.normal(size=(100, 3)) + RNG.normal(size=(4, 3))[IDS]) / 2
Y = (X @ RNG.normal(size=(3, 2)) + RNG.normal(size=(4, 2))[IDS] > RNG.logistic(size=(100, 2))) * 1
#: The model as one matrix, whose last row is the intercepts.
Z = np.column_stack([X, np.full(100, CONSTANT)])
RATE, STEPS = 0.5, 5


def fit(X=X, **params):
    defaults = {"n_rounds": 6, "local_epochs": STEPS, "batch_size": None, "learning_rate": RATE}
    model = FederatedAFCClassifier(scale=False, alpha=0, random_state=0, **defaults)
    return model.set_params(**params).fit(X, Y, IDS)


def descend(x, client, correction=0):
    rows, y = client == IDS, x
    for _ in range(STEPS):
        y = y - RATE * (Z[rows].T @ (expit(Z[rows] @ y) - Y[rows]) / rows.sum() + correction)
    return y


@pytest.mark.parametrize("selection", [None, RandomSelection()])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_scaffold_equals_the_papers_algorithm(monkeypatch, selection, container):
    monkeypatch.setattr("skfedfs.classifiers.afc._averaging._DENSE_ENTRIES", 0)
    federation = Federation(selection=selection)
    model = fit(container(X), algorithm="scaffold", server_learning_rate=1.5, federation=federation)
    x, c, own, shares = np.zeros((4, 2)), 0, np.zeros((4, 4, 2)), np.bincount(IDS) / 100
    for record in model.history_:
        asked, moves, changes = record["clients"], [], []
        for i in asked:
            y = descend(x, i, c - own[i])
            new = own[i] - c + (x - y) / (STEPS * RATE)
            moves.append(y - x)
            changes.append(new - own[i])
            own[i] = new
        x = x + 1.5 * np.average(moves, axis=0, weights=shares[asked])
        c = c + shares[asked].sum() * np.average(changes, axis=0, weights=shares[asked])
    assert_allclose(model.decision_function(X), Z @ x, atol=1e-12)


def test_fedyogi_equals_the_papers_algorithm():
    x, m, v = np.zeros((4, 2)), 0, 1e-6
    for _ in range(6):
        delta = np.average([descend(x, i) - x for i in range(4)], 0, np.bincount(IDS))
        m = 0.9 * m + 0.1 * delta
        v = v - 0.01 * delta**2 * np.sign(v - delta**2)
        x = x + 0.2 * m / (np.sqrt(v) + 1e-3)
    model = fit(algorithm="fedyogi", server_learning_rate=0.2)
    assert_allclose(model.decision_function(X), Z @ x, atol=1e-12)


def test_fedyogi_equals_flowers_from_the_same_start():
    strategy, common = map(pytest.importorskip, ["flwr.server.strategy", "flwr.common"])
    x, memory, rng = np.zeros(5), {"square_x": 0.0}, np.random.default_rng(0)
    theirs = strategy.FedYogi(initial_parameters=common.ndarrays_to_parameters([x]), eta=0.1)
    for number, change in enumerate(rng.normal(size=(5, 5)) * rng.random((5, 1)) ** 4):
        answer = common.FitRes(None, common.ndarrays_to_parameters([x + change]), 1, {})
        theirs.aggregate_fit(number + 2, [(None, answer)], [])
        x = x + FedYogi(0.1).step("x", Total({"x": change}, 1, 1), 1, memory)
        assert_allclose(x, theirs.current_weights[0])


@pytest.mark.filterwarnings("ignore:Client 3 failed")
@pytest.mark.parametrize(
    "parts",
    [
        {},
        {"selection": RandomSelection()},
        {"faults": {3: Failing([2])}, "on_client_error": "skip"},
    ],
)
def test_scaffold_reaches_the_pooled_model_where_fedavg_drifts(parts):
    reference = LogisticRegression(C=1 / (0.05 * 100), tol=1e-10)
    pooled = np.transpose([reference.fit(X, y).predict_proba(X)[:, 1] for y in Y.T])
    params = {"n_rounds": 150, "learning_rate": 2, "alpha": 0.05, "federation": Federation(**parts)}
    assert_allclose(fit(algorithm="scaffold", **params).predict_proba(X), pooled, atol=1e-4)
    assert np.abs(fit(**params).predict_proba(X) - pooled).max() > 0.01


@pytest.mark.parametrize("algorithm", ["scaffold", "fedyogi"])
@pytest.mark.parametrize("parts", [{"clustering": Clustering(2)}, {"encryption": SecureSum()}])
def test_lossless_parts_change_nothing(algorithm, parts):
    params = {"algorithm": algorithm, "n_rounds": 3, "scale": True, "hidden_layer_size": 3}
    plain, other = fit(**params), fit(federation=Federation(**parts), **params)
    assert_allclose(other.predict_proba(X), plain.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(
    ("algorithm", "parts", "message"),
    [
        ("scaffold", {"compression": Compression()}, "with compression"),
        ("scaffold", {"screening": [Krum(0)]}, "with screening"),
        ("scaffold", {"clustering": Clustering(weighted=False)}, "unweighted"),
        ("scaffold", {"selection": RandomSelection(), "on_client_error": "skip"}, "both client"),
        ("scaffold", {"privacy": DifferentialPrivacy()}, "take none"),
        ("fedyogi", {"privacy": DifferentialPrivacy()}, "take none"),
    ],
)
def test_what_cannot_work_is_refused(algorithm, parts, message):
    with pytest.raises(ValueError, match=message):
        fit(algorithm=algorithm, federation=Federation(**parts))
