"""
Is one selector really better than another?
===========================================

A win on one data set may be luck. :func:`~skfedfs.evaluation.compare` runs selectors on shared
splits of many, and a critical-difference diagram shows which differences are beyond chance.
"""

# %%
# Run the comparison
# ------------------
# Twelve small generated data sets stand in for yours. They differ in width, in noise and in how
# many columns repeat others. Any scikit-learn selector can join: one whose ``fit`` takes no
# ``client_ids`` sees the pooled rows.

from itertools import product

from sklearn.ensemble import ExtraTreesClassifier

from skfedfs import FederatedAGFDOSelector, FederatedForwardSelector, FederatedHBCPSOSelector
from skfedfs.baselines import FMLFSSelector, RandomSelector
from skfedfs.datasets import make_federated_multilabel
from skfedfs.evaluation import compare

datasets = {
    f"set {seed}": make_federated_multilabel(
        400, width, n_redundant=copies, noise=noise, random_state=seed
    )
    for seed, (width, noise, copies) in enumerate(product([40, 80], [0.3, 0.8], [0, 4, 8]))
}
selectors = {
    "Forward": FederatedForwardSelector(),
    "AGFDO": FederatedAGFDOSelector(n_rounds=1, n_generations=10),
    "HBCPSO": FederatedHBCPSOSelector(n_rounds=2, n_swarm_iter=10),
    "FMLFS": FMLFSSelector(),
    "Pooled extra trees": ExtraTreesClassifier(20),
    "Random": RandomSelector(),
}
result = compare(selectors, datasets, seeds=1, ks=10)
print(result.means("average_precision").round(2).to_string())
print(f"Friedman's test: p = {result.friedman().pvalue:.1g}")

# %%
# Rank the methods
# ----------------
# Each method is ranked on each data set, and drawn at its mean rank. A thick bar joins those that
# Nemenyi's test cannot tell apart. A dagger marks a baseline reconstructed from an outline.

import matplotlib.pyplot as plt

from skfedfs.plotting import CriticalDifferenceDisplay

CriticalDifferenceDisplay.from_comparison(result, "average_precision")
plt.show()

# %%
# Forward selection has the best mean rank, and shares no bar with random columns or with keeping
# them all. But one bar joins it to its neighbours: a dozen data sets are too few for this test
# to separate good methods. Wilcoxon's test asks about one method at a time, and so sees more:

print(result.wilcoxon("Forward").round(3).to_string())

# %%
# These are small budgets, one seed, and labels that are linear in the columns, which suits a linear
# method. For a paper, use real data and more seeds; :doc:`/guide/evaluation` shows how to resume a
# long run and export its tables.
