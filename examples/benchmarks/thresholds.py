"""What the logistic model's tuned thresholds do for rare labels, on held-out rows."""

import numpy as np
import pandas as pd
from _common import HEADLINE_K, YAHOO, split, write_table
from _tables import table
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split

from skfedfs import FederatedForwardSelector, FederatedLogisticRegression

SEEDS = range(2)


def measure(k, terms, X, Y, ids, X_new, Y_new):
    selector = FederatedForwardSelector(k, terms=terms).fit(X, Y, ids)
    model = FederatedLogisticRegression(terms=terms, threshold="f1")
    risks = model.fit(selector.transform(X), Y, ids).predict_proba(selector.transform(X_new))
    found = {}
    for name, threshold in {"0.5": 0.5, '`"f1"`': model.thresholds_}.items():
        said = risks > threshold
        found[f"macro F1, {name}"] = f1_score(Y_new, said, average="macro", zero_division=0)
        found[f"labels never predicted, {name}"] = (~said.any(axis=0)).sum()
    return found


def infarction(seed):
    data = table("infarction")
    X, X_new, Y, Y_new = train_test_split(data.X, data.Y, test_size=0.3, random_state=seed)
    return measure(12, "curves", X, Y, np.zeros(len(X), int), X_new, Y_new)


if __name__ == "__main__":
    runs = {
        "the eight Yahoo sets": [
            measure(HEADLINE_K[name], "linear", *split(name, seed)[:5])
            for name in YAHOO
            for seed in SEEDS
        ],
        "infarction, 11 labels": [infarction(seed) for seed in SEEDS],
    }
    means = pd.DataFrame({name: pd.DataFrame(each).mean() for name, each in runs.items()}).T
    means = means.sort_index(
        axis=1, ascending=False, key=lambda names: names.str[:1], kind="stable"
    )
    write_table("thresholds", means, {name: 3 if "F1" in name else 1 for name in means})
