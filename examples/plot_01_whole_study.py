"""
A whole study with no pooled row
================================

Four made-up hospitals fill their gaps, scale, select, choose how many columns to keep, train and
validate. All that leaves a hospital is sums.
"""

# %%
# The study
# ---------
# Across real sites, ``coordinator.fit(search)`` takes the place of ``search.fit``.

import pandas as pd
from sklearn.pipeline import Pipeline

from skfedfs import (
    FederatedForwardSelector,
    FederatedImputer,
    FederatedLogisticRegression,
    FederatedScaler,
)
from skfedfs.datasets import make_hospitals
from skfedfs.model_selection import FederatedGridSearchCV

data = make_hospitals(1200, missing=0.1, random_state=0)
X = pd.DataFrame(data.data, columns=data.feature_names)
Y = pd.DataFrame(data.target, columns=data.target_names)
pipe = Pipeline(
    [
        ("impute", FederatedImputer()),
        ("scale", FederatedScaler()),
        ("select", FederatedForwardSelector(site_effects="remove", terms="curves")),
        ("classify", FederatedLogisticRegression(terms="curves")),
    ]
)
grid = {"select__n_features_to_select": [2, 4, 6, 8, 10, 14, 20]}
search = FederatedGridSearchCV(pipe, grid, scoring="roc_auc", cv=4, refit="smallest")
evidence = search.fit(X, Y, data.client_ids).evidence_
print(evidence.columns)

# %%
# The evidence
# ------------
# On the left, how many columns it takes. On the right, each hospital's reason to take part: the
# joint model beside the one that it would get alone, both on its own held-out rows.

import matplotlib.pyplot as plt

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained", sharey=True)
curve = evidence.curve
left.errorbar(curve["k"], curve["mean"], curve["standard_error"], marker="o", label="selected")
left.axhline(evidence.all_columns["roc_auc"].mean(), color="grey", ls="--", label="all columns")
left.axvline(evidence.smallest_k, color="black", ls=":", label="fewest within one error")
left.set(xlabel="Columns", ylabel="ROC AUC on held-out rows", xticks=curve["k"])
left.legend()

own = evidence.own.pivot(index="client", columns="model", values="roc_auc")
right.vlines(own.index, own["alone"], own["joint"], color="lightgrey")
right.plot(own["joint"], "o", label="joint model")
right.plot(own["alone"], "s", label="alone")
right.set(xlabel="Hospital", xticks=own.index)
right.legend()
plt.show()
