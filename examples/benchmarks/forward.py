"""Forward selection: its false discoveries, and its accuracy beside pooled selectors.

python examples/benchmarks/forward.py [discoveries] [shuffled] [defaults] [accuracy]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from _common import HEADLINE_K, OTHERS, YAHOO, average_precision, split, top, write_table
from _designs import DESIGNS, draw
from _factorial import runs
from _tables import table
from hidimstat import ModelXKnockoff
from hidimstat.samplers import GaussianKnockoffs
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_selection import chi2
from sklearn.impute import SimpleImputer
from sklearn.linear_model import MultiTaskLasso
from sklearn.preprocessing import StandardScaler, scale
from threadpoolctl import threadpool_limits

from skfedfs import FederatedForwardSelector, FederatedLogisticRegression, metrics
from skfedfs._utils import dense, varying_columns

SEEDS = range(5)
TEXT = [*YAHOO, "enron", "medical", "bibtex", "VirusGO"]
TABLES = ["emotions", "flags", "scene", "birds", "heart", "infarction", "eICU"]


def best(scores, k):
    return np.argsort(-scores, kind="stable")[:k]


def forward(data, k, seed):
    selector = FederatedForwardSelector(k, site_effects="keep")
    return top(selector.fit(data.X_train, data.Y_train, data.client_ids), k)


def smallest_client(data, k, seed):
    ids, sizes = np.unique(data.client_ids, return_counts=True)
    rows = np.flatnonzero(data.client_ids == ids[sizes.argmin()])
    if not varying_columns(data.Y_train[rows]).any():  # alone, it could only guess
        return np.random.default_rng(seed).permutation(data.X_train.shape[1])[:k]
    return top(FederatedForwardSelector(k).fit(data.X_train[rows], data.Y_train[rows]), k)


def chi_squared(data, k, seed):
    X = dense(data.X_train)
    X = sparse.csr_array(X - X.min(axis=0).clip(max=0))
    scores = [chi2(X, y)[0] for y in dense(data.Y_train).T if 0 < y.mean() < 1]
    return best(np.nansum(scores, axis=0), k)


def extra_trees(data, k, seed):
    forest = ExtraTreesRegressor(50, max_features="sqrt", min_samples_leaf=5, random_state=seed)
    return best(forest.fit(dense(data.X_train), dense(data.Y_train)).feature_importances_, k)


def lasso_path(Z, Y, k):
    """Lower MultiTaskLasso's penalty until it keeps k columns; return it and the row norms.

    Each fit sees only the columns that break the optimality condition, through a square root of
    their Gram matrix. That is the same solution at a small part of the cost.
    """
    gram, cross = Z.T @ Z / len(Z), Z.T @ Y / len(Z)
    W, active = np.zeros_like(cross), np.zeros(len(gram), dtype=bool)
    largest = np.linalg.norm(cross, axis=1).max()
    for alpha in largest * 0.95 ** np.arange(1, 200):
        while True:
            if active.any():
                values, vectors = np.linalg.eigh(gram[np.ix_(active, active)])
                roots, vectors = np.sqrt(values[values > 1e-9]), vectors[:, values > 1e-9]
                model = MultiTaskLasso(alpha / len(roots), fit_intercept=False, max_iter=10_000)
                model.fit((vectors * roots).T, (vectors / roots).T @ cross[active])
                W[active] = model.coef_.T
            wanted = np.linalg.norm(cross - gram[:, active] @ W[active], axis=1) > alpha
            if not (wanted & ~active).any():
                break
            active |= wanted
        if W.any(axis=1).sum() >= k:
            break
    return alpha, np.linalg.norm(W, axis=1)


def lasso(data, k, seed):
    Z = StandardScaler().fit_transform(dense(data.X_train))
    return best(lasso_path(Z, dense(data.Y_train), k)[1], k)


RIVALS = {
    "forward": forward,
    "chi-squared": chi_squared,
    "extra trees": extra_trees,
    "MultiTaskLasso": lasso,
    "all features": lambda data, k, seed: np.arange(data.X_train.shape[1]),
    "smallest client": smallest_client,
}


def accuracy():
    def measure(name, seed, method):
        data = split(name, seed)
        return {"score": average_precision(data, RIVALS[method](data, HEADLINE_K[name], seed))}

    found = runs("forward", measure, name=YAHOO + OTHERS, seed=SEEDS, method=RIVALS)
    means = found.pivot_table("score", "name", "method", sort=False)
    means = means.rename_axis(index="data set", columns=None)
    means.loc["**Yahoo mean**"] = means.loc[YAHOO].mean()
    means.loc["**others' mean**"] = means.loc[OTHERS].mean()
    write_table("forward_accuracy", means.loc[[*YAHOO, means.index[-2], *OTHERS, means.index[-1]]])


def defaults(seeds=SEEDS):
    choices = {'`site_effects="keep"`': {"site_effects": "keep"}, "defaults": {}}

    def measure(name, seed, parameters):
        data, options = split(name, seed), choices[parameters]
        X, Y, ids = data[:3]
        kept = FederatedForwardSelector(HEADLINE_K[name], **options).fit(X, Y, ids).get_support()
        model = FederatedLogisticRegression(**options).fit(X[:, kept], Y, ids)
        chances = model.predict_proba(data.X_test[:, kept])
        return {
            "joint logistic model": metrics.average_precision(data.Y_test, chances),
            "ML-kNN on pooled rows": average_precision(data, kept),
        }

    found = runs("forward defaults", measure, name=YAHOO, seed=seeds, parameters=choices)
    means = found.drop(columns=["name", "seed"]).groupby("parameters", sort=False).mean()
    write_table("forward_defaults", means.assign(seeds=len(seeds)))


def knockoffs(X, Y, sites, fdr, seed):
    """Return the list that hidimstat's Gaussian knockoffs give, with a multi-task lasso.

    Columns and labels are centred within sites, and a missing value is its site's mean.
    """
    X, Y = (pd.DataFrame(each).astype(float) for each in (X, Y))
    X, Y = (scale((each - each.groupby(sites).transform("mean")).fillna(0)) for each in (X, Y))
    copies = GaussianKnockoffs().fit(X).sample(random_state=seed)[0]
    lasso = MultiTaskLasso(2 / np.sqrt(len(X))).fit(np.c_[X, copies], Y)
    lead = np.subtract(*np.split(np.linalg.norm(lasso.coef_, axis=0), 2))
    return np.flatnonzero((lead > 0) & (lead >= ModelXKnockoff.knockoff_threshold(lead, fdr)))


def discoveries(seeds=range(1000, 1020)):
    def measure(design, seed):
        X, Y, sites, causes = draw(seed, **DESIGNS[design])

        def picks(X, **options):
            return FederatedForwardSelector("auto", **options).fit(X, Y, sites).get_support(True)

        lists = {
            "curves": picks(X, terms="curves"),
            "linear": picks(filled := SimpleImputer().fit_transform(X)),
            'linear, `"keep"`': picks(filled, site_effects="keep"),
            "knockoffs, pooled": knockoffs(X, Y, sites, 0.1, seed),
        }
        found = {}
        for title, kept in lists.items():
            found["false", title] = np.isin(kept, causes, invert=True).sum() / max(len(kept), 1)
            found["found", title] = np.isin(causes, kept).mean()
        return found

    found = runs("forward discoveries", measure, design=DESIGNS, seed=seeds).drop(columns="seed")
    means = found.groupby("design", sort=False).mean()
    means.loc["**mean**"] = means.mean()
    means.columns = pd.MultiIndex.from_tuples(means.columns)
    cells = means["false"].map("{:.2f} / ".format) + means["found"].map("{:.2f}".format)
    write_table("forward_discoveries", cells)
    print("standard errors", found.groupby("design").sem().max(), sep="\n")


def shuffled(seeds=range(1000, 1020)):
    def measure(name, seed):
        data, rng = table(name), np.random.default_rng(seed)
        order = np.empty(len(data.Y), dtype=int)  # each site keeps its own labels
        order[np.argsort(data.sites)] = np.lexsort([rng.random(len(order)), data.sites])
        selector = FederatedForwardSelector("auto", terms="linear" if name in TEXT else "curves")
        return {"kept": selector.fit(data.X, data.Y[order], data.sites).n_features_to_select_}

    found = runs("forward shuffled", measure, name=TEXT + TABLES, seed=seeds)
    print(found.assign(empty=found.kept == 0).groupby("name", sort=False)["empty"].mean())
    rows = {}
    for title, names in {"text, linear": TEXT, "tables, curves": TABLES}.items():
        part = found[found.name.isin(names)]
        by_set = (part.kept == 0).groupby(part.name).mean()
        rows[title] = {
            "runs": len(part),
            "empty lists": f"{by_set.mean():.0%}",
            "on the worst set": f"{by_set.min():.0%} ({by_set.idxmin()})",
            "longest list": part.kept.max(),
        }
    write_table("forward_shuffled", pd.DataFrame.from_dict(rows, "index").rename_axis("data"))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (discoveries, shuffled, defaults, accuracy)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    chosen = parser.parse_args().parts or parts
    if unknown := set(chosen) - set(parts):
        parser.error(f"there is no part {min(unknown)!r}")
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for part in chosen:
            parts[part]()
