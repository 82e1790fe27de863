"""
A whole study with no pooled row
================================

Four made-up hospitals select features, choose how many to keep, train a model and validate it.
Their table has mixed units and missing values, and all that leaves a hospital is sums.
"""

# %%
# The study
# ---------
# Across real sites, ``coordinator.fit(study)`` takes the place of ``study.fit``.

import pandas as pd

from skfedfs.datasets import make_hospitals
from skfedfs.model_selection import make_study

data = make_hospitals(1200, missing=0.1, random_state=0)
X = pd.DataFrame(data.data, columns=data.feature_names)
Y = pd.DataFrame(data.target, columns=data.target_names)
study = make_study([2, 4, 8, 12, 20], cv=3)
evidence = study.fit(X, Y, data.client_ids).evidence_
print(evidence.columns)

# %%
# Each odds ratio has an interval that allows for the selection. These are the ones for stroke
# that exclude 1.

effects = evidence.effects.query("label == 'stroke' and (low > 1 or high < 1)")
print(effects[["column", "change", "odds_ratio", "low", "high"]].round(2).to_string(index=False))

# %%
# The evidence
# ------------
# On the left, how many features it takes. On the right, each hospital's reason to take part: the
# joint model beside the one that it would get alone, both on its own held-out rows.

import matplotlib.pyplot as plt

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
curve = evidence.curve
left.errorbar(curve["k"], curve["mean"], curve["standard_error"], marker="o", label="selected")
left.axhline(evidence.all_columns["log_loss"].mean(), color="grey", ls="--", label="all features")
left.axhline(evidence.constant["log_loss"].mean(), color="black", ls=":", label="a constant")
left.set(xlabel="Features", ylabel="Log loss (lower is better)", xticks=curve["k"])
left.legend(loc="center right")

own = evidence.own.pivot(index="client", columns="model", values="roc_auc")
right.vlines(own.index, own["alone"], own["joint"], color="lightgrey")
right.plot(own["joint"], "o", label="joint model")
right.plot(own["alone"], "s", label="alone")
right.set(xlabel="Hospital", ylabel="ROC AUC (higher is better)", xticks=own.index)
right.legend()
plt.show()
