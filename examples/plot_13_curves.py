"""
Risks that are not straight lines
=================================

A value can be dangerous both when high and when low. A straight line through such a U has no
slope, so linear selection passes it over. ``terms="curves"`` lets each column's line bend twice,
and ``terms="pairs"`` also finds columns that matter only together.
"""

# %%
# At these generated hospitals, ``temperature`` and ``calcium`` have a U-shaped risk. We add a fifth
# label, which is likely when exactly one of two tests is high.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skfedfs import FederatedForwardSelector
from skfedfs.datasets import make_hospitals

data = make_hospitals(random_state=0)
X = pd.DataFrame(data.data, columns=data.feature_names)
Y = pd.DataFrame(data.target, columns=data.target_names)
discordant = (X.test_1 > X.test_1.median()) != (X.test_2 > X.test_2.median())
Y["recall"] = (np.random.default_rng(0).random(len(X)) < 0.1 + 0.4 * discordant).astype(int)

fig, axes = plt.subplots(1, 3, figsize=(11, 3.5), layout="constrained")
for ax, column, label in zip(
    axes, ["temperature", "calcium"], ["infection", "seizure"], strict=False
):
    tenths = pd.qcut(X[column], 10, labels=False)
    centres = X[column].groupby(tenths).mean()
    ax.plot(centres, Y[label].groupby(tenths).mean(), "o-", label="observed")
    ax.plot(centres, np.polyval(np.polyfit(X[column], Y[label], 1), centres), "--", label="line")
    ax.set(xlabel=column, ylabel=f"rate of {label}")
axes[0].legend()
cells = axes[2].hexbin(X.test_1, X.test_2, Y.recall, gridsize=10, mincnt=10)
axes[2].set(xlabel="test_1", ylabel="test_2")
fig.colorbar(cells, label="rate of recall")

# %%
# ``"auto"`` keeps the columns that pass a test. Each kind of term finds what the last one missed.
gains = {}
for terms in ["linear", "curves", "pairs"]:
    selector = FederatedForwardSelector("auto", terms=terms)
    selector.fit(X, Y, client_ids=data.client_ids)
    kept = np.argsort(selector.ranking_)[: selector.n_features_to_select_]
    gains[terms] = pd.Series(selector.gains_[: len(kept)], index=X.columns[kept])

table = pd.DataFrame(gains).fillna(0).sort_values("pairs")
ax = table.plot.barh(figsize=(7, 5.5), width=0.8, xlabel="share of the labels' variance gained")
ax.figure.set_layout_engine("constrained")
plt.show()

# %%
# The result says how the columns entered. Give the classifier curves too, or it cannot use them.
print("through a curve:", X.columns[selector.curves_].tolist())
for column, partner in selector.pairs_:
    print(X.columns[column], "with", X.columns[partner])
