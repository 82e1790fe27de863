"""
Features that only tell sites apart
===================================

Hospitals differ in their instruments and in how common each outcome is. In the pooled rows, a
feature with an offset per site then seems to predict the outcome, though it says nothing about any
patient. So forward selection compares patients only with others at the same site.
"""

# %%
# Four generated hospitals. ``phosphate`` is noise, but reads higher where infections are common.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skfedfs import FederatedForwardSelector
from skfedfs.datasets import make_hospitals

data = make_hospitals(20_000, random_state=0)
X = pd.DataFrame(data.data, columns=data.feature_names)
Y = pd.DataFrame(data.target, columns=data.target_names)
sites = data.client_ids


def rates(rows):
    """Return the mean phosphate and the rate of infection, in each fifth of these rows."""
    fifths = pd.qcut(X.phosphate[rows], 5, labels=False)
    return X.phosphate[rows].groupby(fifths).mean(), Y.infection[rows].groupby(fifths).mean()


fig, ax = plt.subplots(layout="constrained")
ax.plot(*rates(sites >= 0), "k--", label="all rows pooled")
for site in np.unique(sites):
    ax.plot(*rates(sites == site), "o-", label=f"site {site}")
ax.set(xlabel="phosphate", ylabel="rate of infection", title="A slope that no site has")
ax.legend()

# %%
# ``site_effects="keep"`` follows the pooled rows, and finds ``phosphate`` significant. The default
# does not. The bars are the gains of the picks, as shares of the labels' variance.
fig, axes = plt.subplots(1, 2, figsize=(9, 4), sharex=True, layout="constrained")
for ax, site_effects in zip(axes, ["keep", "auto"], strict=True):
    selector = FederatedForwardSelector("auto", site_effects=site_effects).fit(X, Y, sites)
    picks = np.argsort(selector.ranking_)[: selector.n_features_to_select_]
    colours = np.where(np.isin(picks, data.informative), "tab:blue", "tab:red")
    ax.barh(X.columns[picks], selector.gains_, color=colours)
    ax.set(title=f'site_effects="{site_effects}"', xlabel="gain (red: not a cause)")
    ax.invert_yaxis()
plt.show()
