"""The cases of speed.py that fit one estimator."""

import sys
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from timeit import repeat

import numpy as np
from _common import ROOT, split
from _timing import Case, Growth
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, MultiTaskLasso
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from skfedfs import (
    FederatedAFCClassifier,
    FederatedAGFDOSelector,
    FederatedForwardSelector,
    FederatedHBCPSOSelector,
    FederatedImputer,
    FederatedLogisticRegression,
    FederatedScaler,
    MLkNN,
)
from skfedfs import baselines as rivals
from skfedfs._utils import dense
from skfedfs.datasets import make_federated_multilabel
from skfedfs.federation import DifferentialPrivacy, Federation, SecureSum

sys.path.append(str(ROOT / "tests"))
from literal_manifold import Literal

SEED = 7
USUAL = {"rows": 2000, "columns": 40, "labels": 4, "clients": 5}
AGFDO, HBCPSO = FederatedAGFDOSelector(), FederatedHBCPSOSelector()
LASSO = MultiTaskLasso(0.02)


def generated(rows, columns, labels, clients, **options):
    """Return X, Y and the client ids of `make_federated_multilabel`."""
    data = make_federated_multilabel(
        rows, columns, labels, n_clients=clients, random_state=SEED, **options
    )
    return data.data, data.target, data.client_ids


def yahoo(name, clients=5):
    return lambda: split(name, SEED, clients)[:3]


def fit(estimator, data=generated, *, pooled=False, **parameters):
    """Return the job that fits a copy of `estimator` on ``data(**size)``."""

    def job(**size):
        X, Y, ids = data(**size)
        model = clone(estimator).set_params(**parameters)
        if "random_state" in model.get_params():
            model.set_params(random_state=SEED)
        return partial(model.fit, X, Y) if pooled else partial(figures, model, X, Y, ids)

    return job


def figures(model, X, Y, ids):
    history = model.fit(X, Y, ids).history_
    sent = sum(record["bytes_up"] + record["bytes_down"] for record in history)
    return {"rounds": len(history), "MB sent": sent / 1e6}


def released(checkout, estimator, data):
    """Return the job that fits the class of `estimator` as the package in `checkout` has it."""

    def job():
        arguments = data()
        for name in [name for name in sys.modules if name.partition(".")[0] == "skfedfs"]:
            del sys.modules[name]
        sys.path.insert(0, str(checkout))
        package = import_module("skfedfs")
        assert Path(package.__file__).is_relative_to(checkout)
        return partial(
            getattr(package, type(estimator).__name__)(random_state=SEED).fit, *arguments
        )

    return job


def printed_equations(data):
    """Time a few candidates on each client's rows, and multiply out to AGFDO's default fit."""
    (X, Y, ids), rng, clients = data(), np.random.default_rng(SEED), []
    for client in np.unique(ids):
        rows = rng.permutation(np.flatnonzero(ids == client))[: AGFDO.max_rows]
        clients.append(Literal.agfdo(dense(X[rows]), dense(Y[rows]).astype(float)))
    n_candidates = AGFDO.n_rounds * AGFDO.n_generations * AGFDO.population_size

    def quickest(literal):
        return min(repeat(lambda: literal.fitness(rng.random(X.shape[1])), number=1, repeat=10))

    with threadpool_limits(1):  # as the selector has it
        seconds = sum(map(quickest, clients))
    return lambda: {"seconds": seconds * n_candidates}


def twice(job):
    """Return the job that makes the call of `job` in two processes at once."""

    def both(call):
        processes = [get_context("fork").Process(target=call) for _ in range(2)]
        for process in processes:
            process.start()
        for process in processes:
            process.join()

    return lambda: partial(both, job())


def published(release):
    reference, social = yahoo("Reference"), yahoo("Social", 10)
    title = "AGFDO on Reference, against its equations as printed"
    printed = partial(printed_equations, reference)
    yield Case(title, fit(AGFDO, reference), printed, times_less=10_000)
    title = "HBCPSO on Reference, against release 0.2.0"
    yield Case(title, fit(HBCPSO, reference), released(release, HBCPSO, reference), times_less=1.7)
    for name, selector in {"AGFDO": AGFDO, "HBCPSO": HBCPSO}.items():
        title = f"{name} on Social with ten clients, two jobs against one"
        yield Case(title, fit(selector, social, n_jobs=2), fit(selector, social), times_less=1.5)
    alone = fit(AGFDO, social)
    yield Case("The machine: two such fits in two processes, against one", twice(alone), alone)


def small_clients(release):
    def data():
        X, Y, _ = generated(5000, 20, 3, 1)
        return X, Y, np.arange(len(X)) // 5

    for name, selector in {"AGFDO": AGFDO, "HBCPSO": HBCPSO}.items():
        title = f"{name}, against release 0.2.0"
        yield Case(title, fit(selector, data), released(release, selector, data), times_less=5)
    yield Case("AFC classifier", fit(FederatedAFCClassifier(), data))


def logistic():
    ours = FederatedLogisticRegression(1.0, site_effects="keep")
    theirs = OneVsRestClassifier(LogisticRegression(tol=1e-6, max_iter=10_000))
    for title, data in {
        "sparse 20,000 × 600": partial(generated, 20_000, 600, 5, 5, entries_per_row=30),
        "dense 10,000 × 1,400": partial(generated, 10_000, 1400, 5, 5),
    }.items():
        jobs = fit(ours, data), fit(theirs, data, pooled=True)
        yield Case(f"Logistic model, {title}, against scikit-learn", *jobs, at_most=3)
        yield Case("The same with our defaults", fit(FederatedLogisticRegression(), data), jobs[1])
    curves = fit(FederatedLogisticRegression(terms="curves"), partial(generated, 2000, 300, 5, 5))
    yield Case("Logistic model with curves, 2,000 × 300", curves, figure="rounds", at_most=40)


def large():
    def tall():
        rng = np.random.default_rng(SEED)
        X = rng.standard_normal((1_000_000, 100), dtype=np.float32)
        return X, X[:, :5] + X[:, 5:10] > 0, rng.integers(5, size=len(X))

    def size_of_x():
        return lambda: {"MB": 1_000_000 * 100 * 4 / 1e6}

    for terms in ("linear", "curves"):
        title = f'Forward, `terms="{terms}"`, 1,000,000 × 100 float32, against the size of X'
        job = fit(FederatedForwardSelector(10, terms=terms), tall)
        yield Case(title, job, size_of_x, figure="MB", at_most=0.3)
    text = partial(generated, 20_000, 20_000, 40, 5, n_informative=100, entries_per_row=100)
    selectors = {"Forward": FederatedForwardSelector(), "AGFDO": AGFDO, "HBCPSO": HBCPSO}
    for name, selector in selectors.items():
        job = fit(selector, text, n_features_to_select=100, n_jobs=2)
        yield Case(f"{name}, sparse 20,000 × 20,000 with 40 labels, two jobs", job)


def selectors():
    forward, pooled = partial(FederatedForwardSelector, 10), fit(LASSO, pooled=True)
    for title, selector in {
        "Forward": forward(),
        "Forward, curves": forward(terms="curves"),
        "Forward, pairs": forward(terms="pairs"),
        "Forward, secure sum": forward(federation=Federation(encryption=SecureSum())),
        "Forward, private": forward(federation=Federation(privacy=DifferentialPrivacy(1.0))),
        "AGFDO": AGFDO,
        "HBCPSO": HBCPSO,
    }.items():
        yield Growth(title, fit(selector), pooled, USUAL)


def models():
    def with_missing_values(**size):
        X, Y, ids = generated(**size)
        return np.where(np.random.default_rng(SEED).random(X.shape) < 0.1, np.nan, X), Y, ids

    def fit_and_predict(model):
        def job(**size):
            X, Y, _ = generated(**size)
            return lambda: clone(model).fit(X, Y).predict_proba(X)

        return job

    by_label = OneVsRestClassifier(LogisticRegression())
    network = MLPClassifier(max_iter=50)
    for title, ours, theirs, data in [
        (
            "Imputer",
            FederatedImputer("median"),
            SimpleImputer(strategy="median"),
            with_missing_values,
        ),
        ("Scaler", FederatedScaler(), StandardScaler(), generated),
        ("Logistic model", FederatedLogisticRegression(), by_label, generated),
        ("AFC classifier", FederatedAFCClassifier(), network, generated),
    ]:
        yield Growth(title, fit(ours, data), fit(theirs, data, pooled=True), USUAL)
    jobs = fit_and_predict(MLkNN()), fit_and_predict(KNeighborsClassifier(10))
    yield Growth("ML-kNN, with prediction", *jobs, USUAL)


def baselines():
    size, pooled = {"rows": 200, "columns": 15, "labels": 3, "clients": 3}, fit(LASSO, pooled=True)
    for name in rivals.__all__:
        if name not in ("OriginalOrderSelector", "RandomSelector", "PerClientSelector"):
            selector = getattr(rivals, name)(5)
            job = fit(selector, pooled="federation" not in selector.get_params())
            yield Growth(name.removesuffix("Selector"), job, pooled, size)
