"""Forward selection on real sites' tables: site effects, warnings, curves and pairs.

python examples/benchmarks/tables.py [PART ...]
"""

import argparse
import time
import warnings
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
from _common import DATA, OTHERS, YAHOO, load, memo, write_table
from _pooled_rivals import RIVALS
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Bunch
from threadpoolctl import threadpool_limits

from skfedfs import FederatedAGFDOSelector, FederatedHBCPSOSelector, MLkNN, metrics
from skfedfs import FederatedForwardSelector as Forward
from skfedfs._utils import dense
from skfedfs.datasets import load_file, load_files, make_hospitals
from skfedfs.evaluation import make_split
from skfedfs.partition import dirichlet_partition
from skfedfs.selectors import SiteEffectWarning, WildValueWarning

SEEDS = range(5)
COMPLICATIONS = "FIBR_PREDS PREDS_TAH JELUD_TAH FIBR_JELUD A_V_BLOK OTEK_LANC RAZRIV DRESSLER ZSN"
#: The copy of Cleveland's file has 0 for disease, and codes of its own. These are the other files'.
CLEVELAND = {
    "cp": [4, 2, 3, 1],
    "restecg": [2, 0, 1],
    "slope": [3, 2, 1],
    "ca": [0, 1, 2, 3, np.nan],
    "thal": [np.nan, 6, 3, 7],
}
CHOICES = {
    "defaults": {},
    '`site_effects="remove"`': {"site_effects": "remove"},
    '`terms="curves"`': {"terms": "curves"},
    "both": {"site_effects": "remove", "terms": "curves"},
}
KEEP, REMOVE = 'forward, `"keep"`', 'forward, `"remove"`'


@cache
def table(name):
    """Read a data set as dense arrays, with NaN in its gaps."""
    if name == "birds":
        files = [DATA / f"mulan/birds-{part}.arff" for part in ("train", "test")]
        data = load_file(files, client_column="location")
    elif name.startswith("heart"):
        files = sorted(DATA.glob("sites/heart/*"))
        data = load_files(files, labels="target", missing="nan", accept="chol")
        data.target = (data.target[:, :1] == 0).astype(int)
        if name == "heart":
            rows = data.client_ids == "processed.cleveland"
            data.target[rows] ^= 1
            for column, codes in CLEVELAND.items():
                at = rows, data.feature_names.index(column)
                data.data[at] = np.take(codes, data.data[at].astype(int))
    elif name == "infarction":
        labels, ignore = [*COMPLICATIONS.split(), "REC_IM", "P_IM_STEN"], ["ID", "LET_IS", "SUM"]
        data = load_file(DATA / "clinical/MI.csv", labels=labels, ignore=ignore, missing="nan")
    else:
        data = load(name)
    return Bunch(X=dense(data.data), Y=dense(data.target), sites=data.get("client_ids"))


def prepared(name, seed):
    """Split a data set. Gaps get the training means, and the columns are standardised."""
    data = table(name)
    scaler = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    rows = make_split(np.arange(len(data.X))[:, None], data.Y, seed)
    train, test = (data.X[at.ravel().astype(int)] for at in (rows.X_train, rows.X_test))
    return rows._replace(X_train=scaler.fit_transform(train), X_test=scaler.transform(test))


def runs(topic, measure, **factors):
    """Return a row of measurements for each combination of the factors."""
    return pd.DataFrame(
        dict(zip(factors, key, strict=True)) | memo("tables", (topic, key), partial(measure, *key))
        for key in product(*factors.values())
    )


def warned(selector, X, Y, ids):
    """Fit, and return the kinds of warning that it gave."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        selector.fit(X, Y, ids)
    return {each.category for each in caught}


def hospitals():
    def measure(choice, seed):
        data = make_hospitals(missing=0.1, unrecorded=True, random_state=seed)
        X = SimpleImputer().fit_transform(data.data)
        selector = Forward(10, feature_groups=data.feature_groups, **CHOICES[choice])
        kinds = warned(selector, X, data.target, data.client_ids)
        picks = selector.get_support(indices=True)
        selector.set_params(n_features_to_select="auto").fit(X, data.target, data.client_ids)
        return {
            "all right": np.array_equal(picks, data.informative),
            "with a column of offset noise": np.isin(data.offset, picks).any(),
            "with both U-shaped columns": np.isin(data.curved, picks).all(),
            "warned": SiteEffectWarning in kinds,
            'all right with `"auto"`': np.array_equal(selector.get_support(True), data.informative),
        }

    found = runs("hospitals", measure, parameters=CHOICES, seed=range(20)).drop(columns="seed")
    write_table("tables_hospitals", found.groupby("parameters", sort=False).sum())


def offsets():
    selectors = {
        KEEP: Forward(10),
        REMOVE: Forward(10, site_effects="remove"),
        "AGFDO": FederatedAGFDOSelector(10, random_state=0),
        "HBCPSO": FederatedHBCPSOSelector(10, random_state=0),
    }

    def measure(name, seed, selector):
        data, rng = prepared(name, seed), np.random.default_rng(seed)
        offset = 3 * rng.normal(size=(6, 30))
        train, test = (
            np.c_[X, (rng.normal(size=(len(X), 30)) + offset[sites]) / np.sqrt(10)]
            for X, sites in [(data.X_train, data.client_ids), (data.X_test, 5)]
        )
        kinds = warned(selectors[selector], train, data.Y_train, data.client_ids)
        kept = selectors[selector].get_support()
        scores = MLkNN().fit(train[:, kept], data.Y_train).predict_proba(test[:, kept])
        return {
            "noise picks": kept[-30:].sum(),
            "average precision": metrics.average_precision(data.Y_test, scores),
            "fits with a noise pick": kept[-30:].any(),
            "fits that warned": SiteEffectWarning in kinds,
        }

    found = runs(
        "offsets", measure, name=["emotions", "scene", "birds"], seed=range(3), selector=selectors
    )
    how = {name: "sum" if name.startswith("fits") else "mean" for name in found.columns[3:]}
    write_table(
        "tables_offsets",
        found.groupby("selector", sort=False).agg(how),
        {"noise picks": 1, "average precision": 3},
    )


def sites():
    def left_out(name, k, fill, site_effects):
        data, scores = table(name), []
        for train, test in LeaveOneGroupOut().split(data.X, groups=data.sites):
            steps = make_pipeline(SimpleImputer(strategy=fill), StandardScaler())
            X, Y = steps.fit(data.X[train]).transform(data.X), data.Y
            kept = Forward(k, site_effects=site_effects).fit(X[train], Y[train], data.sites[train])
            X, areas = kept.transform(X), []
            for y in Y.T:
                if y[train].std() and y[test].std():
                    model = LogisticRegression(max_iter=1000).fit(X[train], y[train])
                    areas.append(roc_auc_score(y[test], model.decision_function(X[test])))
            scores += [np.mean(areas)] if areas else []
        return np.mean(scores)

    cases = {
        "heart disease, 5 columns, gaps as zeros": ("heart", 5, "constant"),
        "heart disease, 5 columns, gaps as means": ("heart", 5, "mean"),
        "the same, with Cleveland's file as it stands": ("heart as it stands", 5, "mean"),
        "birds, 10 columns": ("birds", 10, "mean"),
    }
    found = {
        f'`"{choice}"`': {title: left_out(*case, choice) for title, case in cases.items()}
        for choice in ("keep", "remove")
    }
    write_table("tables_sites", pd.DataFrame(found).rename_axis("data"), 3)


def alarms():
    def measure(name, alpha, seed):
        data = table(name)
        X = np.where(np.isnan(data.X), np.nanmean(data.X, axis=0), data.X)
        ids = dirichlet_partition(data.Y, n_clients=5, alpha=alpha, random_state=seed)
        kinds = warned(Forward(10), X, data.Y, ids)
        return {"site": SiteEffectWarning in kinds, "wild": WildValueWarning in kinds}

    names = [*YAHOO, *OTHERS, "birds", "heart", "infarction"]
    found = runs("alarms", measure, name=names, alpha=[0.1, 0.5], seed=SEEDS)
    rows = {
        title: {
            "fits": len(found),
            "warned": found[kind].sum(),
            "on": ", ".join(
                f"{n} ({c})" for n, c in found.name[found[kind]].value_counts().items()
            ),
        }
        for kind, title in {"site": "site effects", "wild": "wild values"}.items()
    }
    write_table("tables_alarms", pd.DataFrame.from_dict(rows, "index").rename_axis("warning"))


def select(method, data, k, seed):
    """Return the columns that a method picks, and its processor time."""
    start = time.process_time()
    if method in RIVALS:
        columns = RIVALS[method](data.X_train, data.Y_train, k, seed)[:k]
    else:
        selector = Forward(k, terms=method).fit(data.X_train, data.Y_train, data.client_ids)
        columns = selector.get_support(indices=True)
    return np.sort(columns), time.process_time() - start


METHODS = {name: f'forward, `"{name}"`' for name in ("linear", "curves", "pairs")}
METHODS |= {name: f"{name}, pooled" for name in RIVALS}


def write_methods(name, found, scores):
    scores["seconds"] = found.groupby("method").seconds.mean()
    scores = scores.rename(METHODS).rename_axis(index="selection", columns=None)
    write_table(name, scores, dict.fromkeys(scores, 3) | {"seconds": 2})


def curve_run(name, seed, method):
    data = prepared(name, seed)
    columns, seconds = select(method, data, 10, seed)
    forest = ExtraTreesRegressor(100, max_features="sqrt", min_samples_leaf=2, random_state=seed)
    scores = forest.fit(data.X_train[:, columns], data.Y_train).predict(data.X_test[:, columns])
    rows = data.Y_test.any(axis=1)
    return {"score": metrics.average_precision(data.Y_test[rows], scores[rows]), "seconds": seconds}


def curves():
    names = ["emotions", "scene", "birds", "infarction"]
    found = runs("curves", curve_run, name=names, seed=SEEDS, method=METHODS)
    scores = found.pivot_table("score", "method", "name", sort=False)
    scores.insert(3, "their mean", scores[names[:3]].mean(axis=1))
    write_methods("tables_curves", found, scores)


def madelon(seed, n_rows=2600):
    """Guyon's design: 32 clusters on the corners of a 5-cube, 15 mixtures, and 480 of noise."""
    rng = np.random.default_rng(seed)
    corner = rng.integers(32, size=n_rows)
    shapes = rng.uniform(-1, 1, size=(32, 5, 5))
    X = np.einsum("ni,nij->nj", rng.normal(size=(n_rows, 5)), shapes[corner])
    X += 4 * (corner[:, None] >> np.arange(5) & 1) - 2
    X = np.c_[X, X @ rng.uniform(-1, 1, size=(5, 15)), rng.normal(size=(n_rows, 480))]
    X = StandardScaler().fit_transform(X[:, rng.permutation(500)])
    y = (rng.permutation(32) % 2)[corner, None]
    return make_split(X, y, seed, test_size=600, partition="even")


def pair_run(seed, method):
    data, found = madelon(seed), {}
    ranked = RIVALS.get(method)
    start = time.process_time()
    order = ranked and ranked(data.X_train, data.Y_train, 10, seed)
    seconds = time.process_time() - start
    for k in (5, 10):
        columns, found["seconds"] = (
            (order[:k], seconds) if ranked else select(method, data, k, seed)
        )
        model = KNeighborsClassifier().fit(data.X_train[:, columns], data.Y_train[:, 0])
        found[f"k = {k}"] = model.score(data.X_test[:, columns], data.Y_test[:, 0])
    return found


def pairs():
    found = runs("pairs", pair_run, seed=SEEDS, method=METHODS)
    write_methods(
        "tables_pairs", found, found.groupby("method", sort=False)[["k = 5", "k = 10"]].mean()
    )


if __name__ == "__main__":
    parts = {f.__name__: f for f in (hospitals, offsets, sites, alarms, curves, pairs)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    chosen = parser.parse_args().parts or parts
    if unknown := set(chosen) - set(parts):
        parser.error(f"there is no part {min(unknown)!r}")
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for part in chosen:
            parts[part]()
