"""Forward selection: accuracy beside pooled rivals, and the effect of its parameters.

python examples/benchmarks/forward.py [accuracy] [variants]
"""

import argparse

import numpy as np
import pandas as pd
from _common import (
    HEADLINE_K,
    OTHERS,
    YAHOO,
    average_precision,
    memo,
    split,
    top,
    write_table,
)
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_selection import chi2
from sklearn.linear_model import MultiTaskLasso
from sklearn.preprocessing import StandardScaler

from skfedfs import FederatedForwardSelector
from skfedfs._utils import dense, varying_columns

SEEDS = range(5)


def best(scores, k):
    return np.argsort(-scores, kind="stable")[:k]


def forward(**parameters):
    def select(data, k, seed):
        selector = FederatedForwardSelector(k, **parameters)
        return top(selector.fit(data.X_train, data.Y_train, data.client_ids), k)

    return select


def automatic(data, k, seed):
    selector = FederatedForwardSelector("auto").fit(data.X_train, data.Y_train, data.client_ids)
    return selector.get_support(indices=True)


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
    "forward": forward(),
    "chi-squared": chi_squared,
    "extra trees": extra_trees,
    "MultiTaskLasso": lasso,
    "all features": lambda data, k, seed: np.arange(data.X_train.shape[1]),
    "smallest client": smallest_client,
}
VARIANTS = {
    "forward": forward(),
    "`focus=1`": forward(focus=1),
    "`ridge=1`": forward(ridge=1),
    "`focus=1, scale=False, ridge=0.1`": forward(focus=1, scale=False, ridge=0.1),
    '`n_features_to_select="auto"`': automatic,
}


def measure(methods):
    """Return the test average precision and the columns kept, by method, data set and seed."""

    def run(method, name, seed):
        data = split(name, seed)
        columns = methods[method](data, HEADLINE_K[name], seed)
        return {"precision": average_precision(data, columns), "columns": len(columns)}

    return pd.DataFrame(
        {"method": method, "data set": name, "seed": seed}
        | memo("forward", (method, name, seed), lambda key=(method, name, seed): run(*key))
        for name in YAHOO + OTHERS
        for seed in SEEDS
        for method in methods
    )


def accuracy():
    table = measure(RIVALS).pivot_table("precision", "data set", "method", sort=False)
    table = table.rename_axis(columns=None)
    table.loc["**Yahoo mean**"] = table.loc[YAHOO].mean()
    table.loc["**others' mean**"] = table.loc[OTHERS].mean()
    write_table("forward_accuracy", table.loc[[*YAHOO, table.index[-2], *OTHERS, table.index[-1]]])


def variants():
    runs = measure(VARIANTS).replace({"method": {"forward": "defaults"}})
    table = {}
    for group, names in {"Yahoo": YAHOO, "others": OTHERS}.items():
        part = runs[runs["data set"].isin(names)]
        by_seed = part.pivot_table("precision", "seed", "method", sort=False)
        table[group] = by_seed.mean()
        table[f"{group}, error"] = by_seed.sub(by_seed["defaults"], axis=0).sem().drop("defaults")
        table[f"{group}, columns"] = part.groupby("method")["columns"].mean()
    table = pd.DataFrame(table, index=runs["method"].unique()).rename_axis("parameters")
    write_table("forward_variants", table, {"Yahoo, columns": 0, "others, columns": 0})


if __name__ == "__main__":
    parts = {"accuracy": accuracy, "variants": variants}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    chosen = parser.parse_args().parts or parts
    if unknown := set(chosen) - set(parts):
        parser.error(f"there is no part {min(unknown)!r}")
    for part in chosen:
        parts[part]()
