import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import get_scorer, log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, PredefinedSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skfedfs import (
    FederatedAFCClassifier,
    FederatedAGFDOSelector,
    FederatedForwardSelector,
    FederatedHBCPSOSelector,
    FederatedImputer,
    FederatedLogisticRegression,
    FederatedScaler,
    MLkNN,
    metrics,
)
from skfedfs.datasets import make_federated_multilabel
from skfedfs.federation import ClientError, Federation, Participant, SecureSum
from skfedfs.federation.engine._folds import deal_parts
from skfedfs.federation.faults import Failing
from skfedfs.federation.simulation import _simulate as _simulation
from skfedfs.federation.simulation._threads import LocalRuntime
from skfedfs.model_selection import FederatedGridSearchCV
from skfedfs.model_selection.scoring._method import Scoring, metrics_of

DATA = make_federated_multilabel(240, 10, 4, n_clients=3, n_informative=4, random_state=0)
Y, IDS = DATA.target, DATA.client_ids
X = np.where(np.random.default_rng(0).random(DATA.data.shape) < 0.05, np.nan, DATA.data)
K = "select__n_features_to_select"
SIX = ["average_precision", "coverage", "ranking_loss", "hamming_loss", "macro_f1", "micro_f1"]
SCORERS = {name: getattr(metrics, f"{name}_scorer") for name in SIX} | {"accuracy": "accuracy"}
pytestmark = pytest.mark.filterwarnings("ignore:.*site_effects")


def pipeline(**steps):
    usual = {
        "impute": FederatedImputer(),
        "scale": FederatedScaler(),
        "select": FederatedForwardSelector(3, site_effects="keep"),
        "classify": FederatedLogisticRegression(site_effects="keep"),
    }
    return Pipeline(list((usual | steps).items()))


def search(grid=None, pipe=None, **options):
    usual = {"cv": 3, "scoring": metrics.average_precision_scorer, "references": False}
    return FederatedGridSearchCV(pipe or pipeline(), grid or {K: [2, 4]}, **usual | options)


def fold_numbers(count):
    numbers = np.empty(len(IDS), dtype=int)
    for client in np.unique(IDS):
        own = np.flatnonzero(client == IDS)
        numbers[own] = deal_parts(str(client), len(own), count)
    return numbers


def assert_same_scores(found, expected):
    keys = [key for key in expected.cv_results_ if "_test_" in key and "rank" not in key[:5]]
    for key in keys:
        assert_allclose(found.cv_results_[key], expected.cv_results_[key], atol=1e-9, err_msg=key)
    assert found.best_params_ == expected.best_params_


@pytest.mark.parametrize(
    "y", [Y, np.array(list("abcd"))[Y.argmax(axis=1)]], ids=["labels", "classes"]
)
def test_leaving_clients_out_equals_scikit_learn(y):
    grid, options = {K: [2, 4], "classify__C": [0.1, 1]}, {"scoring": SCORERS, "refit": "coverage"}
    expected = GridSearchCV(pipeline(), grid, cv=LeaveOneGroupOut(), **options).fit(
        X, y, groups=IDS
    )
    found = search(grid, cv="clients", **options).fit(X, y, IDS)
    assert_same_scores(found, expected)
    assert found.cv_results_["params"] == expected.cv_results_["params"]
    assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=1e-8)
    assert_array_equal(found.predict(X), expected.predict(X))
    assert found.score(X, y) == pytest.approx(expected.score(X, y))


@pytest.mark.parametrize(
    "steps",
    [
        {"impute": FederatedImputer("median", add_indicator=True)},
        {"select": FederatedAGFDOSelector(n_rounds=2, n_generations=3, random_state=1)},
        {"select": FederatedHBCPSOSelector(n_rounds=1, n_swarm_iter=2, random_state=1)},
        {"classify": FederatedAFCClassifier(n_rounds=3, random_state=2), "scale": "passthrough"},
    ],
    ids=["median", "agfdo", "hbcpso", "afc"],
)
def test_folds_equal_separate_fits_on_the_same_clients(steps):
    pipe, folds = pipeline(**steps), PredefinedSplit(fold_numbers(2))
    with config_context(enable_metadata_routing=True):
        expected = GridSearchCV(pipe, {K: [2, 4]}, cv=folds, scoring="accuracy")
        expected.fit(X, Y, client_ids=IDS)
    found = search(pipe=pipe, cv=2, scoring="accuracy").fit(X, Y, IDS)
    assert_same_scores(found, expected)
    assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=1e-9)


def test_encryption_sparsity_threads_and_taking_turns_change_no_number(monkeypatch):
    expected = search().fit(X, Y, IDS)
    assert_same_scores(
        search(federation=Federation(encryption=SecureSum())).fit(X, Y, IDS), expected
    )
    assert_same_scores(
        search(n_jobs=2).fit(sparse.csr_array(X), sparse.csr_array(Y), IDS), expected
    )
    monkeypatch.setattr(_simulation, "_SIDE_BY_SIDE", 0)
    in_turns = search().fit(X, Y, IDS)
    assert_same_scores(in_turns, expected)
    assert [r["steps"] for r in in_turns.history_] == [r["steps"] for r in expected.history_]


def test_no_held_out_row_reaches_a_fitted_step(monkeypatch):
    """Labels name the rows here, since steps change the features but never the labels."""
    named = np.c_[Y, (np.arange(len(Y))[:, None] >> np.arange(8)) & 1]
    seen, update = [], Participant._update

    def spy(participant, request, number):
        rows = (participant.Y[:, -8:] @ 2 ** np.arange(8)).astype(int)
        assert participant.X.shape[0] == len(rows)
        seen.append((isinstance(participant.method, Scoring), frozenset(rows)))
        return update(participant, request, number)

    monkeypatch.setattr(Participant, "_update", spy)
    search(refit=False).fit(X, named, IDS)
    numbers = fold_numbers(3)
    for scored, wanted in [(True, np.equal), (False, np.not_equal)]:
        parts = [(c == IDS) & wanted(numbers, f) for c in range(3) for f in range(3)]
        expected = {frozenset(np.flatnonzero(part)) for part in parts}
        assert {rows for scoring, rows in seen if scoring == scored} == expected


def test_folds_are_even_and_no_seed_moves_them():
    assert np.ptp(np.bincount(fold_numbers(5)[IDS == 0])) <= 1
    assert_same_scores(search(random_state=1).fit(X, Y, IDS), search(random_state=2).fit(X, Y, IDS))


def test_exchanges_do_not_grow_with_folds_or_candidates(monkeypatch):
    calls, exchange = [], LocalRuntime.exchange
    monkeypatch.setattr(LocalRuntime, "exchange", lambda *a: calls.append(1) or exchange(*a))
    pipe, counts = pipeline(classify=FederatedAFCClassifier(n_rounds=4)), []
    for cv, ks in [(2, [3]), (6, [1, 2, 3, 5, 8])]:
        calls.clear()
        fitted = search({K: ks}, pipe, cv=cv).fit(X, Y, IDS)
        counts.append(len(calls))
        assert len(calls) == 1 + len(fitted.history_)
    assert counts[0] == counts[1]


def test_summed_metrics_equal_scikit_learn():
    rng = np.random.default_rng(0)
    chances = rng.random((3000, 3)) ** 2
    truth = 1.0 * (rng.random(chances.shape) < chances)
    sums = Scoring(3, False).sums(chances, truth)
    found = metrics_of(sums, False)
    assert found["roc_auc"] == pytest.approx(roc_auc_score(truth, chances), abs=2e-4)
    assert found["log_loss"] == pytest.approx(log_loss(truth.ravel(), chances.ravel()))

    shares = chances / chances.sum(axis=1, keepdims=True)
    y = (rng.random((3000, 1)) > shares.cumsum(axis=1)).sum(axis=1)
    found = metrics_of(Scoring(3, True).sums(shares, np.eye(3)[y]), True)
    assert found["log_loss"] == pytest.approx(log_loss(y, shares))
    assert found["roc_auc"] == pytest.approx(roc_auc_score(y, shares, multi_class="ovr"), abs=2e-4)


def test_a_label_that_is_not_recorded_is_not_scored():
    chances = np.random.default_rng(0).random((len(Y), 5))
    found = metrics_of(Scoring(5, False).sums(chances, np.c_[Y, np.full(len(Y), np.nan)]), False)
    assert found == pytest.approx(metrics_of(Scoring(4, False).sums(chances[:, :4], Y), False))


def test_the_evidence():
    frame = pd.DataFrame(X).add_prefix("c")
    fitted = search({K: [8, 1, 4, 6]}, references=True, refit="smallest").fit(frame, Y, IDS)
    evidence, results = fitted.evidence_, fitted.cv_results_
    splits = np.array([results[f"split{f}_test_score"] for f in range(3)])
    top = splits.mean(axis=0).argmax()
    enough = splits.mean(axis=0) >= splits[:, top].mean() - splits[:, top].std(ddof=1) / 3**0.5
    assert evidence.curve["k"].tolist() == [1, 4, 6, 8]
    assert evidence.smallest_k == fitted.best_params_[K] == np.array([8, 1, 4, 6])[enough].min()
    assert set(evidence.columns) == set(fitted.best_estimator_[:-1].get_feature_names_out())

    k, numbers = evidence.smallest_k, fold_numbers(3)
    chosen = pipeline(select=FederatedForwardSelector(k, site_effects="keep"))
    fits = [clone(chosen).fit(frame[numbers != f], Y[numbers != f]) for f in range(3)]
    picks = pd.Series([name for fit in fits for name in fit[:-1].get_feature_names_out()])
    assert dict(evidence.picks.to_numpy()) == (picks.value_counts() / 3).to_dict()
    whole = search({"select": ["passthrough"]}).fit(frame, Y, IDS)
    assert evidence.all_columns["average_precision"].mean() == pytest.approx(whole.best_score_)
    assert_array_equal(evidence.labels["positives"], Y.sum(axis=0))
    assert evidence.clients["rows"].tolist() == np.bincount(IDS).tolist()

    own, scorer = evidence.own.set_index(["client", "model"]), metrics.average_precision_scorer
    parts = [((IDS == 1) & (numbers != f), (IDS == 1) & (numbers == f)) for f in range(3)]
    alone = [clone(chosen).fit(frame[train], Y[train]) for train, _ in parts]
    for model, each in [("joint", fits), ("alone", alone)]:
        scores = [scorer(fit, frame[t], Y[t]) for fit, (_, t) in zip(each, parts, strict=True)]
        assert own.loc[(1, model), "average_precision"] == pytest.approx(np.mean(scores))
    by_itself = clone(chosen).fit(frame[IDS == 1], Y[IDS == 1])[:-1].get_feature_names_out()
    assert set(own.loc[(1, "alone"), "columns"]) == set(by_itself)


def test_mlknn_is_fitted_at_each_client_and_stays_there():
    pipe, numbers = pipeline(classify=MLkNN(3)), fold_numbers(2)
    fitted = search({K: [3]}, pipe, cv=2).fit(X, Y, IDS)
    shared = clone(pipe)[:-1].fit(X[numbers != 0], Y[numbers != 0]).transform(X)
    chances = np.zeros(Y.shape)
    for own in (client == IDS for client in range(3)):
        train = own & (numbers != 0)
        chances[own] = MLkNN(3).fit(shared[train], Y[train]).predict_proba(shared[own])
    expected = metrics.average_precision(Y[numbers == 0], chances[numbers == 0])
    assert fitted.cv_results_["split0_test_score"][0] == pytest.approx(expected)
    with pytest.raises(NotFittedError, match="each site fits its own"):
        fitted.predict(X)


def test_a_fitted_search_holds_no_rows():
    few, many = (
        len(pickle.dumps(search().fit(np.tile(X, (n, 1)), np.tile(Y, (n, 1)), np.tile(IDS, n))))
        for n in (5, 15)
    )
    assert many < few + 10 * len(X)  # under a byte for each added row


def test_under_encryption_a_lost_client_ends_the_run():
    faults, ids = {1: Failing(rounds=[3])}, np.arange(len(X)) % 4
    parts = Federation(encryption=SecureSum(), faults=faults, on_client_error="skip")
    with pytest.raises(ClientError, match=r"Client 1 failed.*'classify'.*cannot go on"):
        search(cv=2, federation=parts).fit(X, Y, ids)


@pytest.mark.parametrize(
    ("unfit", "problem"),
    [
        (
            search(cv="clients", federation=Federation(encryption=SecureSum())),
            "undo the encryption",
        ),
        (search(pipe=pipeline(classify=MLkNN()), cv="clients"), "no model to score"),
        (search(pipe=pipeline()[:-1]), "must end in a classifier"),
        (search(pipe=pipeline(scale=StandardScaler())), "StandardScaler .step 'scale'."),
        (search(pipe=pipeline()[1:]), "FederatedImputer"),
        (search(scoring="average_precision"), "average_precision_scorer"),
        (search(scoring=["roc_auc", "accuracy"]), "refit must name"),
        (search({K: [0, 3]}), "n_features_to_select"),
        (search({"select__colour": [1]}), "colour"),
        (search(cv=150), "Use fewer folds"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(unfit, problem):
    with pytest.raises(ValueError, match=problem):
        unfit.fit(X, Y, IDS)


@pytest.mark.parametrize("y", [Y, Y[:, :2], Y[:, :1], Y[:, 0]], ids=["4", "2", "1", "classes"])
def test_logits_and_scorers_are_those_of_the_best_model(y):
    fitted = search(scoring="roc_auc", cv=2, references=False).fit(X, y, IDS)
    logits = fitted.decision_function(X)
    assert_array_equal(logits, fitted.best_estimator_.decision_function(X))
    area = roc_auc_score(y, logits)
    assert get_scorer("roc_auc")(fitted, X, y) == pytest.approx(area)
    assert fitted.scorer_(fitted.best_estimator_, X, y) == fitted.score(X, y)
    assert fitted.score(X, y) == pytest.approx(area, abs=0.005)


def test_several_scores_have_a_scorer_each():
    unfit = search(scoring=["accuracy", "neg_log_loss"], refit="accuracy", cv=2, references=False)
    assert not hasattr(unfit, "scorer_")
    fitted = unfit.fit(X, Y[:, 0], IDS)
    scorers = pickle.loads(pickle.dumps(fitted.scorer_))
    assert list(scorers) == ["accuracy", "neg_log_loss"]
    for name, scorer in scorers.items():
        assert scorer(fitted, X, Y[:, 0]) == pytest.approx(get_scorer(name)(fitted, X, Y[:, 0]))


@pytest.mark.parametrize("select", [FederatedForwardSelector(), FederatedAGFDOSelector()])
def test_a_k_below_the_included_columns_is_refused_before_any_upload(select, monkeypatch):
    monkeypatch.delattr(Participant, "handle")
    unfit = search({K: [2, 4]}, pipeline(select=select.set_params(include=[0, 1, 2])))
    with pytest.raises(ValueError, match=r"^n_features_to_select=2 is below the 3 picks"):
        unfit.fit(X, Y, IDS)
