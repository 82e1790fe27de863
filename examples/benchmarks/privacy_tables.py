"""Whole pipelines under one privacy budget: planted tables, clinical ones and the Yahoo sets."""

import sys
import warnings

import numpy as np
from _common import HEADLINE_K, YAHOO, average_precision, split, write_table
from _factorial import runs
from _tables import table
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from skfedfs import (
    FederatedForwardSelector,
    FederatedImputer,
    FederatedLogisticRegression,
    FederatedScaler,
    metrics,
)
from skfedfs.datasets import make_federated_multilabel, make_hospitals
from skfedfs.evaluation import make_split
from skfedfs.federation import DifferentialPrivacy, Federation, SecureSum, federate

OPEN = "no privacy"
OFFSETS = {"positive": (2, 8), "around 0": (0, 0)}
PLANTED = ["raw units", "scaler", "scaler, loose bounds", "within sites", "scaled for free", OPEN]
#: The steps before the selector, and its site_effects.
CLINICAL = {
    "imputer": ([FederatedImputer()], "keep"),
    "imputer, scaler": ([FederatedImputer(), FederatedScaler()], "keep"),
    "scaler that fills": ([FederatedScaler(fill_gaps=True)], "keep"),
    "scaler that fills, within sites": ([FederatedScaler(fill_gaps=True)], "remove"),
}
JOINT = "joint logistic model"


def fitted(steps, epsilon, seed, X, Y, ids):
    # The noise is seeded only so that these figures can be made again.
    privacy = DifferentialPrivacy(float(epsilon), test_seed=seed)
    federation = Federation(privacy=privacy, encryption=SecureSum()) if epsilon else Federation()
    pipe = federate(make_pipeline(*steps), federation)
    with warnings.catch_warnings(action="ignore"):
        return pipe.fit(X, Y, **{f"{name}__client_ids": ids for name in pipe.named_steps})


def planted(route, means, rows, seed):
    options = {"n_informative": 12, "n_redundant": 0, "label_density": 0.2, "noise": 1.0}
    data = make_federated_multilabel(rows, 80, 6, alpha=None, random_state=seed, **options)
    rng = np.random.default_rng(seed)
    units = np.exp(rng.uniform(np.log(0.1), np.log(300), 80))
    X = (data.data + rng.uniform(*OFFSETS[means], 80)) * units
    steps = [FederatedForwardSelector(12, site_effects="remove" if "sites" in route else "keep")]
    if route.startswith("scaler"):
        bounds = (-10 * units, 20 * units) if "bounds" in route else None
        steps.insert(0, FederatedScaler(bounds=bounds))
    X = data.data if route == "scaled for free" else X
    pipe = fitted(steps, route != OPEN, seed, X, data.target, data.client_ids)
    return {"found": pipe[-1].get_support()[data.informative].mean()}


def clinical(name, route, epsilon, seed):
    groups = useful = None
    if name == "infarction":
        data = table(name)
        X, Y = data.X, data.Y
        rows = make_split(np.arange(len(X))[:, None], Y, seed)
        train, test = (at.ravel().astype(int) for at in (rows.X_train, rows.X_test))
        ids = rows.client_ids
    else:
        data = make_hospitals(8000, missing=0.1, random_state=seed)
        X, Y, groups, useful = data.data, data.target, data.feature_groups, data.informative
        train, test, ids = slice(0, None, 2), slice(1, None, 2), data.client_ids[::2]
    before, site_effects = CLINICAL[route]
    selector = FederatedForwardSelector(10, site_effects=site_effects, feature_groups=groups)
    steps = [*before, selector, FederatedLogisticRegression(site_effects="keep")]
    pipe = fitted(steps, epsilon, seed, X[train], Y[train], ids)
    scores = {"auc": roc_auc_score(Y[test], pipe.predict_proba(X[test]))}
    if groups is not None:
        scores["found"] = len(set(groups[pipe[-2].get_support()]) & set(groups[useful])) / 10
    return scores


def yahoo(name, seed, model, epsilon):
    data, steps = split(name, seed), [FederatedForwardSelector(HEADLINE_K[name])]
    steps += [FederatedLogisticRegression()] if model == JOINT else []
    noise = 100 * seed + YAHOO.index(name)
    pipe = fitted(steps, epsilon, noise, data.X_train, data.Y_train, data.client_ids)
    if model != JOINT:
        return {"ap": average_precision(data, pipe[0].get_support())}
    return {"ap": metrics.average_precision(data.Y_test, pipe.predict_proba(data.X_test))}


def write_planted():
    factors = {"route": PLANTED, "means": OFFSETS, "rows": [3000, 10_000], "seed": range(20)}
    found = runs("private planted", planted, **factors)
    means = found.pivot_table("found", "route", ["means", "rows"], sort=False)
    means.columns = [f"{kind}, {rows:,} rows" for kind, rows in means.columns]
    write_table("privacy_planted", means, digits=2)
    print("largest standard error", found.groupby(list(factors)[:3])["found"].sem().max())


def write_clinical():
    names = ["hospitals", "infarction"]
    factors = {"name": names, "route": CLINICAL, "epsilon": [1, 4, 0], "seed": range(5)}
    scores = runs("private clinical", clinical, **factors)
    means = scores.groupby(["name", "route", "epsilon"], sort=False)[["auc", "found"]].mean()
    cells = means.apply(
        lambda row: f"{row.auc:.3f} ({row.found:.0%})".removesuffix(" (nan%)"), axis=1
    )
    cells = cells.unstack(sort=False).rename(columns=lambda e: f"ε = {e}" if e else OPEN)
    write_table("privacy_clinical", cells.rename_axis(["table", "before the model"]))


def write_yahoo():
    factors = {"name": YAHOO, "seed": range(5), "model": [JOINT, "ML-kNN, not private"]}
    scores = runs("private yahoo", yahoo, **factors, epsilon=[1])
    by_seed = scores.pivot_table("ap", "model", "seed", sort=False)
    summary = by_seed.agg(["mean", "sem"], axis=1)
    write_table("privacy_yahoo", summary.set_axis(["average precision", "standard error"], axis=1))


if __name__ == "__main__":
    parts = {"planted": write_planted, "clinical": write_clinical, "yahoo": write_yahoo}
    for part in sys.argv[1:] or parts:
        parts[part]()
