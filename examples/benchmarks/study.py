"""`make_study` on five tables beside pooled models, its lists, intervals and private route."""

import sys
import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from _common import memo, write_table
from _tables import table
from lightgbm import LGBMClassifier
from scipy.stats import norm
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skfedfs import (
    FederatedForwardSelector,
    FederatedImputer,
    FederatedLogisticRegression,
    FederatedScaler,
)
from skfedfs.datasets import make_hospitals
from skfedfs.federation import DifferentialPrivacy, Federation, SecureSum, federate
from skfedfs.model_selection import make_study

TABLES = ["eICU", "infarction", "birds", "emotions", "hospitals"]
SEEDS = range(3)
K = 12


def study(X, Y, sites, X_new, sites_new):
    """The folds have no say in a study of one candidate, so there are only two."""
    fitted = make_study(K, cv=2).set_params(references=False).fit(X, Y, sites)
    return fitted.predict_proba(X_new, client_ids=sites_new)


def earlier_defaults(X, Y, sites, X_new, sites_new):
    pipe = make_pipeline(
        FederatedImputer(),
        FederatedScaler(),
        FederatedForwardSelector(K, site_effects="keep"),
        FederatedLogisticRegression(1.0, site_effects="keep"),
    )
    return pipe.fit(X, Y).predict_proba(X_new)


def by_label(model, X, Y, sites, X_new, sites_new):
    return np.column_stack(
        [
            clone(model).fit(X, y).predict_proba(X_new)[:, 1]
            if min(y.sum(), (1 - y).sum()) >= 3
            else np.full(len(X_new), (y.sum() + 0.5) / (len(y) + 1))
            for y in Y.T
        ]
    )


TREES = LGBMClassifier(
    n_estimators=150,
    num_leaves=8,
    learning_rate=0.03,
    min_child_samples=30,
    colsample_bytree=0.5,
    n_jobs=1,
    verbose=-1,
)
LASSO = make_pipeline(
    SimpleImputer(add_indicator=True),
    StandardScaler(),
    GridSearchCV(
        LogisticRegression(l1_ratio=1, solver="liblinear", intercept_scaling=10, random_state=0),
        {"C": [0.01, 0.03, 0.1, 0.3]},
        scoring="neg_log_loss",
        cv=3,
    ),
)


def trees_with_site(X, Y, sites, X_new, sites_new):
    known = np.unique(sites)
    X, X_new = np.c_[X, sites[:, None] == known], np.c_[X_new, sites_new[:, None] == known]
    return by_label(TREES, X, Y, sites, X_new, sites_new)


MODELS = {
    f"`make_study({K})`": study,
    "defaults of 0.2.0": earlier_defaults,
    "pooled LightGBM": partial(by_label, TREES),
    "pooled LightGBM with the site": trees_with_site,
    "pooled lasso": partial(by_label, LASSO),
}


def scores(Y, chances, sites):
    """Weight each site's ROC AUC by its events, and take the mean over the labels."""
    areas = []
    for y, p in zip(Y.T, chances.T, strict=True):
        judged = [at for site in np.unique(sites) if np.ptp(y[at := sites == site])]
        if judged:
            own = [roc_auc_score(y[at], p[at]) for at in judged]
            areas.append(np.average(own, weights=[y[at].sum() for at in judged]))
    return {"ROC AUC": np.mean(areas), "log loss": log_loss(Y.ravel(), chances.ravel())}


def measure(name, model, seed):
    """Test on 30% of the rows or, without a seed, on each site when it is left out."""
    X, Y, sites = (table(name)[key] for key in ("X", "Y", "sites"))
    if seed is None:
        splits = list(LeaveOneGroupOut().split(X, groups=sites))
    else:
        splits = [train_test_split(np.arange(len(X)), test_size=0.3, random_state=seed)]
    with warnings.catch_warnings(action="ignore"):
        chances = [MODELS[model](X[a], Y[a], sites[a], X[b], sites[b]) for a, b in splits]
    tested = np.concatenate([b for _, b in splits])
    return scores(Y[tested], np.vstack(chances), sites[tested])


def compare(title, names, models, seeds):
    keys = list(product(names, models, seeds))
    runs = pd.DataFrame(
        {"table": key[0], "model": key[1]} | memo("study_tables", key, partial(measure, *key))
        for key in keys
    )
    write_means(title, runs)


def write_means(title, runs):
    means = runs.groupby(["table", "model"], sort=False).mean()
    means = pd.concat([means, pd.concat({"mean": means.groupby("model", sort=False).mean()})])
    cells = means.apply(lambda row: "{:.3f} / {:.3f}".format(*row), axis=1).unstack()
    rows, columns = [*runs["table"].unique(), "mean"], runs["model"].unique()
    splits = runs.groupby(["table", "model"]).size().max()
    write_table(title, cells.loc[rows, columns].rename_axis(f"table (runs: {splits})"))


def tables():
    compare("study_tables", TABLES, MODELS, SEEDS)


def new_sites():
    models = [name for name in MODELS if "the site" not in name]
    compare("study_new_sites", ["eICU", "heart", "hospitals"], models, [None])


#: Columns, their correlation with their neighbours, true log odds ratios, and how many are kept.
DESIGNS = {
    "noise alone, 5 of 50": (50, 0.0, [], 5),
    "weak effects, 10 of 50": (50, 0.0, [0.15] * 5, 10),
    "correlated, 8 of 40": (40, 0.5, [0.5, 0, 0, 0.5, 0, 0, 0.3], 8),
    '`"auto"` of 50': (50, 0.0, [0.4] * 4 + [0.15] * 4, "auto"),
}


def misses(design, seed):
    """Judge each interval against the limit of a model of those picks, from a far larger sample."""
    width, correlation, effects, k = DESIGNS[design]
    rng, n_rows, n_all = np.random.default_rng(seed), 1000, 40_000
    X = rng.standard_normal((n_all, width))
    for j in range(1, width):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    sites = np.arange(n_all) % 2
    y = 1 * (X[:, : len(effects)] @ effects + sites - 1.5 + rng.logistic(size=n_all) > 0)
    found = make_study(k, cv=2).fit(X[:n_rows], y[:n_rows, None], sites[:n_rows]).evidence_.effects
    if found.empty:
        return {"missed": 0.0, "missed at 95%": 0.0}
    picks, at = np.unique(found["column"].str[1:].astype(int), return_inverse=True)
    limit = LogisticRegression(C=1e6).fit(np.c_[X[:, picks], sites][n_rows:], y[n_rows:])
    end, start = found["change"].str.split(" against ", expand=True).astype(float).to_numpy().T
    error = abs(np.log(found["odds_ratio"]) - limit.coef_[0, at] * (end - start))
    reach = np.log(found["high"] / found["odds_ratio"])
    plain = reach * norm.ppf(0.975) / norm.ppf((1 + found["level"]) / 2)
    return {"missed": np.mean(error > reach), "missed at 95%": np.mean(error > plain)}


def intervals(seeds=range(30)):
    runs = pd.DataFrame(
        {"design": key[0]} | memo("study_intervals", key, partial(misses, *key))
        for key in product(DESIGNS, seeds)
    )
    means = runs.groupby("design", sort=False).mean()
    write_table("study_intervals", means.rename_axis(f"design (runs: {len(seeds)})"), 3)


def causes():
    """Count what the default list of the generated hospitals gets wrong."""
    runs = []
    for seed in range(20):
        data = make_hospitals(missing=0.1, random_state=seed)
        groups = data.feature_groups
        select = make_study(feature_groups=groups).estimator["select"]
        found = set(groups[select.fit(data.data, data.target, data.client_ids).get_support()])
        true = set(groups[data.informative])
        runs.append([found == true, len(true - found), len(found - true)])
    names = ["share of exact lists", "causes missed", "other features kept"]
    write_table("study_causes", pd.DataFrame([np.mean(runs, 0)], columns=names), 2, index=False)


#: The steps before a private selector, and its site_effects.
ROUTES = {
    "a scaler that fills": ([FederatedScaler(fill_gaps=True)], "keep"),
    "the same, within sites": ([FederatedScaler(fill_gaps=True)], "remove"),
    "an imputer and a scaler": ([FederatedImputer(), FederatedScaler()], "keep"),
    "both, within sites": ([FederatedImputer(), FederatedScaler()], "remove"),
}


def private_scores(name, route, epsilon, seed):
    X, Y, sites = (table(name)[key] for key in ("X", "Y", "sites"))
    if not sites.any():  # a secure sum needs several
        sites = np.arange(len(X)) % 4
    train, test = train_test_split(np.arange(len(X)), test_size=0.3, random_state=seed)
    before, site_effects = ROUTES[route]
    select = FederatedForwardSelector(10, site_effects=site_effects)
    # The noise is seeded only so that these figures can be made again.
    privacy = DifferentialPrivacy(float(epsilon), test_seed=seed)
    pipe = make_pipeline(*before, select, FederatedLogisticRegression())
    pipe = federate(pipe, Federation(privacy=privacy, encryption=SecureSum()))
    ids = {f"{step}__client_ids": sites[train] for step in pipe.named_steps}
    with warnings.catch_warnings(action="ignore"):
        chances = pipe.fit(X[train], Y[train], **ids).predict_proba(X[test])
    return scores(Y[test], chances, sites[test])


def private():
    """The route was chosen on these seeds."""
    runs = pd.DataFrame(
        {"table": f"{key[0]}, ε = {key[2]}", "model": key[1]}
        | memo("study_private", key, partial(private_scores, *key))
        for key in product(["eICU", "infarction", "hospitals"], ROUTES, [1, 4], range(100, 104))
    )
    write_means("study_private", runs)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tables, new_sites, causes, intervals, private)}
    for part in sys.argv[1:] or parts:
        parts[part]()
