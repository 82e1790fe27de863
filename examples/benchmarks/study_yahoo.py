"""Accuracy on the Yahoo sets when no row is pooled, not even to train the classifier."""

from functools import partial

import numpy as np
import pandas as pd
from _common import HEADLINE_K, YAHOO, average_precision, memo, split, write_table
from sklearn.pipeline import make_pipeline

import skfedfs
from skfedfs import metrics

SEEDS = range(5)
SELECTORS = {
    "forward selection": partial(skfedfs.FederatedForwardSelector, site_effects="keep"),
    "Fed-MFSDHBCPSO": skfedfs.FederatedHBCPSOSelector,
    "Fed-AGFDO": skfedfs.FederatedAGFDOSelector,
}


def tested(part, model, columns, rows=slice(None), **fit):
    model.fit(part.X_train[rows][:, columns], part.Y_train[rows], **fit)
    return metrics.average_precision(part.Y_test, model.predict_proba(part.X_test[:, columns]))


def logistic():
    model = skfedfs.FederatedLogisticRegression(1.0, site_effects="keep")
    return make_pipeline(skfedfs.FederatedScaler(), model)


def measure(name, seed, title):
    part = split(name, seed)
    ids, selector = part.client_ids, SELECTORS[title](HEADLINE_K[name], random_state=seed)
    columns = selector.fit(part.X_train, part.Y_train, ids).get_support(indices=True)
    routed = {f"{step}__client_ids": ids for step in logistic().named_steps}
    clients = [ids == client for client in np.unique(ids)]
    return {
        "joint logistic model": tested(part, logistic(), columns, **routed),
        "ML-kNN at one site": np.mean([tested(part, skfedfs.MLkNN(), columns, c) for c in clients]),
        "ML-kNN on pooled rows": average_precision(part, columns),
    }


if __name__ == "__main__":
    keys = [(name, seed, title) for seed in SEEDS for name in YAHOO for title in SELECTORS]
    runs = pd.DataFrame(
        [memo("study_yahoo", key, lambda key=key: measure(*key)) for key in keys],
        index=pd.MultiIndex.from_tuples(keys, names=["set", "seed", "columns from"]),
    )
    write_table("study_yahoo", runs.groupby("columns from", sort=False).mean(), 3)
