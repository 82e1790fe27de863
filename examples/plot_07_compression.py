"""
How few bytes can the clients get away with?
============================================

A client of the published selectors uploads a score for every column in every round.
:class:`~skfedfs.federation.Compression` sends only the largest, at a few bits each, and makes up
for the rest in later rounds. We tighten it until the selection suffers.
"""

# %%
# Fit under tighter and tighter compression
# -----------------------------------------
# The generated table has 1,000 columns, of which 20 matter. The bytes in ``history_`` are the
# lengths of the packed messages, headers included.

from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline

from skfedfs import FederatedHBCPSOSelector, MLkNN
from skfedfs.datasets import make_federated_multilabel
from skfedfs.federation import Compression, Federation
from skfedfs.metrics import average_precision_scorer

data = make_federated_multilabel(
    1500, n_features=1000, n_labels=8, n_informative=20, n_redundant=0, random_state=0
)
X_train, X_test, Y_train, Y_test, ids, _ = train_test_split(
    data.data, data.target, data.client_ids, train_size=750, random_state=0
)
selector = FederatedHBCPSOSelector(20, n_rounds=2, n_swarm_iter=5, random_state=0)
pipe = Pipeline([("select", selector), ("classify", MLkNN())])

settings = {"uncompressed": None}
for keep in [1.0, 0.25, 0.05, 0.01, 0.003, 0.001]:
    settings[f"keep {100 * keep:g}%"] = Compression(keep=keep, bits=8)

uploaded, precision = [], []
for compression in settings.values():
    selector.set_params(federation=Federation(compression=compression))
    pipe.fit(X_train, Y_train, select__client_ids=ids)
    uploaded.append(sum(record["bytes_up"] for record in selector.history_))
    precision.append(average_precision_scorer(pipe, X_test, Y_test))

# %%
# Every compressed setting has 8 bits a value.

import matplotlib.pyplot as plt
from matplotlib.ticker import EngFormatter

figure, ax = plt.subplots(figsize=(7.5, 4.2), layout="constrained")
ax.semilogx(uploaded, precision, "o-")
for name, x, y in zip(settings, uploaded, precision, strict=True):
    ax.annotate(name, (x, y), xytext=(5, -12), textcoords="offset points", fontsize="small")
ax.xaxis.set_major_formatter(EngFormatter(unit="B"))
ax.margins(0.2, 0.1)
ax.set(xlabel="Uploaded by all clients in the whole fit", ylabel="Label-ranking average precision")
plt.show()

# %%
# Read the curve from the right. Fewer bits and fewer entries cost nothing for a long way, because a
# selection rests on the few largest scores. The drop comes when a client can no longer name, over
# all its rounds, as many columns as are wanted. By then a message is mostly header, so there is
# little left to save. Data with many weakly useful columns needs a larger ``keep``.
#
# Forward selection needs exact sums, and refuses compression.
