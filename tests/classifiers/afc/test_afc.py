import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import normalize
from sklearn.utils.estimator_checks import parametrize_with_checks

from skfedfs import FederatedAFCClassifier, FederatedForwardSelector
from skfedfs._data import Data
from skfedfs._targets import TargetFormat
from skfedfs._validation import check_client_ids, check_labels
from skfedfs.federation import (
    AdaptiveSelection,
    ClientError,
    Clustering,
    Compression,
    Federation,
    Screening,
    SecureSum,
    restore,
)
from skfedfs.federation.faults import Fault, Scaling, SignFlip
from skfedfs.federation.simulation._simulate import simulate
from skfedfs.partition import dirichlet_partition

X, y = load_wine(return_X_y=True)
Y = np.column_stack([y == 0, y != 1]).astype(int)
IDS = dirichlet_partition(y, n_clients=4, random_state=0)


def fit(X=X, y=y, ids=IDS, **params):
    return FederatedAFCClassifier(**{"n_rounds": 8, "random_state": 0} | params).fit(X, y, ids)


@parametrize_with_checks([FederatedAFCClassifier(8, n_rounds=4)])
def test_scikit_learn_checks_with_a_hidden_layer(estimator, check):
    check(estimator)


@pytest.mark.parametrize("target", [y, Y])
def test_one_full_step_a_round_reaches_logistic_regression_on_the_pooled_rows(target):
    Z = (X[:, :4] - X[:, :4].mean(axis=0)) / X[:, :4].std(axis=0) / 2
    model = fit(Z, target, n_rounds=400, local_epochs=1, batch_size=None, alpha=0.05, scale=False)
    reference = LogisticRegression(C=1 / (0.05 * len(Z)), tol=1e-10)
    if target.ndim == 1:
        expected = reference.fit(Z, target).predict_proba(Z)
    else:
        expected = np.transpose([reference.fit(Z, t).predict_proba(Z)[:, 1] for t in target.T])
    assert_allclose(model.predict_proba(Z), expected, atol=1e-5)


@pytest.mark.parametrize("hidden", [None, 16])
def test_defaults_suit_unscaled_columns(hidden):
    X, y = load_breast_cancer(return_X_y=True)
    ids = dirichlet_partition(y[::2], random_state=0)
    model = FederatedAFCClassifier(hidden, random_state=0).fit(X[::2], y[::2], ids)
    assert model.score(X[1::2], y[1::2]) > 0.94


def test_defaults_suit_sparse_text():
    rng = np.random.default_rng(0)
    topics = rng.integers(0, 4, 600)
    words = rng.dirichlet(np.full(400, 0.3), 4)
    X = sparse.csr_array(normalize([rng.multinomial(10, words[topic]) for topic in topics]))
    ids = dirichlet_partition(topics[:400], random_state=0)
    model = FederatedAFCClassifier(random_state=0).fit(X[:400], topics[:400], ids)
    pooled = LogisticRegression().fit(X[:400], topics[:400])
    assert model.score(X[400:], topics[400:]) > pooled.score(X[400:], topics[400:]) - 0.03


def test_a_hidden_layer_learns_what_no_line_can():
    X = np.random.default_rng(0).normal(size=(300, 2))
    y, ids = X[:, 0] * X[:, 1] > 0, np.arange(300) % 3
    assert fit(X, y, ids, hidden_layer_size=16, n_rounds=20).score(X, y) > 0.9
    assert fit(X, y, ids).score(X, y) < 0.7


@pytest.mark.parametrize("compression", [None, Compression(keep=0.1, bits=1)])
def test_units_offsets_and_constant_columns_do_not_matter(compression):
    federation = Federation(compression=compression)
    plain = np.column_stack([X, np.zeros(len(X)), np.full(len(X), 0.1)])
    moved = plain * np.logspace(-150, 150, 15)
    moved[:, 7] += 1e7
    first, second = (fit(Z, federation=federation, n_rounds=3) for Z in (plain, moved))
    assert_allclose(first.predict_proba(plain), second.predict_proba(moved), atol=1e-3)
    assert np.abs(first.coefs_[0][-2:]).max() < 1e-6


@pytest.mark.parametrize("hidden", [None, 4])
def test_sparse_input_gives_the_dense_model(monkeypatch, hidden):
    monkeypatch.setattr("skfedfs.classifiers.afc._averaging._DENSE_ENTRIES", 0)
    Z = X * (np.random.default_rng(0).random(X.shape) < 0.4)
    model = fit(sparse.coo_matrix(Z), sparse.csr_array(Y), hidden_layer_size=hidden)
    expected = fit(Z, Y, hidden_layer_size=hidden).predict_proba(Z)
    assert_allclose(model.predict_proba(sparse.csc_array(Z)), expected, atol=1e-9)


@pytest.mark.parametrize("target", [2 * Y - 1, Y > 0, np.array(["a", "b", "c"])[y], y == 1])
def test_predictions_are_spelt_as_the_labels_were(target):
    predicted = fit(y=target).predict(X)
    assert predicted.dtype == target.dtype
    assert np.mean(predicted == target) > 0.95


def test_one_seed_gives_one_model_whatever_n_jobs():
    first, second = (fit(hidden_layer_size=4, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert_array_equal(first.decision_function(X), second.decision_function(X))
    other = fit(hidden_layer_size=4, random_state=1)
    assert not np.allclose(first.decision_function(X), other.decision_function(X))


@pytest.mark.parametrize("parts", [{"clustering": Clustering(2)}, {"encryption": SecureSum()}])
def test_lossless_parts_give_the_plain_model(parts):
    model = fit(federation=Federation(**parts))
    assert_allclose(model.predict_proba(X), fit().predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("compression", [None, Compression()])
def test_selection_by_loss_gets_through_the_opening_rounds(compression):
    selection = AdaptiveSelection(relevance="loss", compute_weight=0, network_weight=0)
    model = fit(federation=Federation(selection=selection, compression=compression), n_rounds=20)
    assert model.score(X, y) > 0.9
    assert selection.relevance == "loss"


def test_the_proximal_term_holds_clients_near_the_global_model():
    free, held = (np.abs(fit(n_rounds=1, proximal=mu).coefs_[0]).sum() for mu in (0, 100))
    assert held < free / 100


def test_stages_are_the_models_of_shorter_fits():
    model = fit(keep_rounds=True)
    stages = list(model.staged_predict_proba(X))
    assert len(stages) == 8 == model.n_iter_ - 2
    assert_array_equal(stages[2], fit(n_rounds=3).predict_proba(X))
    assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))
    losses = [record["objective"] for record in model.history_[2:]]
    assert losses[0] == pytest.approx(np.log(3))
    assert losses[3] == pytest.approx(-np.log(stages[2][np.arange(len(y)), y]).mean())
    with pytest.raises(ValueError, match="keep_rounds=True"):
        fit().staged_predict(X)


@pytest.mark.parametrize("routing", [False, True])
def test_it_follows_a_selector_and_both_get_the_ids(routing):
    pipeline = Pipeline(
        [("select", FederatedForwardSelector(5)), ("classify", FederatedAFCClassifier(n_rounds=8))]
    )
    names = ["client_ids"] if routing else ["select__client_ids", "classify__client_ids"]
    with config_context(enable_metadata_routing=routing):
        pipeline.fit(X, Y, **dict.fromkeys(names, IDS))
        assert pipeline.score(X, Y) > 0.85
    assert pipeline[0].clients_.tolist() == pipeline[1].clients_.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("classes", [None, np.array(["a", "b", "c"])])
def test_a_fit_on_a_runtime_needs_no_rows_and_its_state_is_plain(classes):
    model = FederatedAFCClassifier(3, n_rounds=8)
    target = TargetFormat(np.arange(3) if classes is None else classes, None)
    clients = check_client_ids(IDS, len(y))
    model = simulate(model, Data(X, check_labels(y)[0], clients, target=target), seed=0)
    expected = fit(hidden_layer_size=3).predict(X)
    assert_array_equal(model.predict(X), expected if classes is None else classes[expected])

    copy = FederatedAFCClassifier(3)
    arrays = json.loads(json.dumps(model._export(), default=np.ndarray.tolist))
    restore(copy, {name: np.array(each) for name, each in arrays.items()}, model.setting_)
    assert_array_equal(copy.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    "params", [{"learning_rate": 1e300}, {"hidden_layer_size": 8, "learning_rate": 1e6}]
)
def test_divergence_is_an_error_that_leaves_no_model(params):
    model = fit().set_params(alpha=0, **params)
    with pytest.raises(ClientError, match=r"diverged.*learning_rate"):
        model.fit(X, y, IDS)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_rising_loss_warns():
    with pytest.warns(ConvergenceWarning, match="loss rose"):
        fit(scale=False)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="one class"):
        fit(y=np.zeros(len(X)))
    with pytest.raises(ValueError, match="Row 1 of X is too large"):
        fit().predict([X[0], np.full(13, 1.7e308)])


class Reformed(Fault):
    """Flips the sign of its first model updates only."""

    def before_step(self, step, round_number):
        self._hostile = round_number <= 6

    def alter_upload(self, upload, n_features):
        return SignFlip().alter_upload(upload, n_features) if self._hostile else upload


def screened_rounds(faults):
    """Mark, for each training round and client, whether the update was left out."""
    X, y = load_digits(return_X_y=True)
    ids = dirichlet_partition(y, n_clients=20, random_state=0)
    model = fit(X, y, ids, n_rounds=30, federation=Federation(screening=Screening(), faults=faults))
    return np.array(
        [[i in record["left_out"] for i in range(20)] for record in model.history_[-30:]]
    )


@pytest.mark.parametrize("fault", [SignFlip(), Scaling()])
def test_screening_tells_attackers_from_skewed_clients(fault):
    attackers = [2, 7, 12, 17]
    left_out = screened_rounds(dict.fromkeys(attackers, fault))
    assert left_out[:, attackers].mean() >= 0.95
    assert np.delete(left_out, attackers, axis=1).mean() <= 0.05


def test_screening_lets_a_reformed_client_back():
    left_out = screened_rounds({7: Reformed()})[:, 7]
    assert left_out[1:4].all()
    assert not left_out[-10:].any()


def test_a_summary_that_compression_spares_is_still_screened():
    class Huge(Fault):
        def alter_rows(self, X, Y, rng):
            return X * 1e30, Y

    federation = Federation(compression=Compression(), screening=Screening(), faults={3: Huge()})
    left_out = fit(federation=federation, n_rounds=1, learning_rate=1e-9).history_[0]["left_out"]
    assert left_out[3].startswith("screened: norm")
