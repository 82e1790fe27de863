"""
What happens as the data is split over more clients?
====================================================

Real clients are small and unlike each other: a clinic sees only some diseases. Here the same
training rows are dealt out to more and more clients, each with its own taste in labels.
"""

# %%
# Split the same rows in several ways
# -----------------------------------
# The clients are shards of one population, so forward selection is told to keep site effects. The
# published selectors get small budgets, to keep the example quick.

import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline

from skfedfs import FederatedAGFDOSelector, FederatedForwardSelector, FederatedHBCPSOSelector, MLkNN
from skfedfs.datasets import make_federated_multilabel
from skfedfs.metrics import average_precision_scorer
from skfedfs.partition import dirichlet_partition

data = make_federated_multilabel(
    1600, n_features=80, n_labels=8, n_informative=12, n_redundant=0, random_state=0
)
X_train, X_test, Y_train, Y_test = train_test_split(
    data.data, data.target, train_size=600, random_state=0
)
selectors = {
    "Forward": FederatedForwardSelector(12, site_effects="keep"),
    "AGFDO": FederatedAGFDOSelector(12, n_rounds=1, n_generations=5, random_state=0),
    "HBCPSO": FederatedHBCPSOSelector(12, n_rounds=2, n_swarm_iter=5, random_state=0),
}
splits = {n: dirichlet_partition(Y_train, n, random_state=0) for n in [1, 3, 10, 30, 100]}

precision = pd.DataFrame(index=list(splits), columns=list(selectors), dtype=float)
for n_clients, ids in splits.items():
    for name, selector in selectors.items():
        pipe = Pipeline([("select", selector), ("classify", MLkNN())])
        pipe.fit(X_train, Y_train, select__client_ids=ids)
        precision.loc[n_clients, name] = average_precision_scorer(pipe, X_test, Y_test)

# %%
# On the left is the split over ten clients. Without skew, each line of that map would have one
# colour.

import matplotlib.pyplot as plt

from skfedfs.plotting import LabelSkewDisplay

figure, (left, right) = plt.subplots(1, 2, figsize=(9.5, 4), layout="constrained")
LabelSkewDisplay.from_partition(Y_train, splits[10], ax=left)
precision.plot(ax=right, style=["o-", "s--", "^:"], logx=True)
right.set_xticks(precision.index, precision.index)
right.minorticks_off()
right.set(xlabel="Clients", ylabel="Label-ranking AP", title="The same rows, more clients")
plt.show()

# %%
# Forward selection gives a flat line. It works on sums, and the total is the same however the rows
# are split. The published selectors average the clients' own scores. That stays close while each
# client has enough rows to find the useful columns by itself, and fails once it has only a handful.
