"""
How do I write my own federated selector?
=========================================

Say what a client computes from its rows, and what the server does with the total. The package adds
the input checks, the scikit-learn interface and the parts of the federation. Here we score a column
by its squared correlations with the labels, and run that under secure aggregation.
"""

# %%
# The two halves
# --------------
# A correlation follows from four sums, and sums add up across clients. The
# :class:`~skfedfs.federation.ClientHalf` is the only code that sees rows. These operations suit
# both dense and sparse arrays.

import numpy as np
from scipy import sparse

from skfedfs.federation import ClientHalf, Method, Plan, ServerHalf


class SumsClient(ClientHalf):
    def update(self, X, Y, state, request, rng):
        Y = Y.toarray() if sparse.issparse(Y) else Y
        return {"x": X.sum(axis=0), "xx": (X * X).sum(axis=0), "y": Y.sum(axis=0), "xy": X.T @ Y}


# %%
# The :class:`~skfedfs.federation.ServerHalf` asks for rounds until it returns ``None``, and sees
# only their totals. It must end up with ``scores``, one for each column.


class CorrelationServer(ServerHalf):
    scores = None

    def request(self):
        return {} if self.scores is None else None  # one round, with nothing to send

    def receive(self, total):
        x, xx, y, xy = (total.arrays[name] / total.n_rows for name in ["x", "xx", "y", "xy"])
        covariances = xy - np.outer(x, y)
        variances = np.outer(xx - x**2, y - y**2)
        self.scores = (covariances**2 / np.maximum(variances, 1e-12)).mean(axis=1)


# %%
# The method and the estimator
# ----------------------------
# A :class:`~skfedfs.federation.Method` builds the halves. Its :class:`~skfedfs.federation.Plan`
# names the arrays of an upload, which lets the federation check, mask and add them.


class CorrelationMethod(Method):
    exact = True  # refuse the parts that would lose entries or clients

    def __init__(self, setting):
        self.setting = setting

    def client(self):
        return SumsClient()

    def server(self, sizes, rng):
        return CorrelationServer()

    def plan(self, request):
        d, n_labels = self.setting.n_features, self.setting.n_labels
        shapes = {"x": (d,), "xx": (d,), "y": (n_labels,), "xy": (d, n_labels)}
        return Plan(shapes, averaged=False, nature="statistic")


# %%
# The estimator fills in the one hook of :class:`~skfedfs.selectors.BaseFederatedSelector`.

from skfedfs.selectors import BaseFederatedSelector


class CorrelationSelector(BaseFederatedSelector):
    def _make_method(self, setting):
        return CorrelationMethod(setting)


# %%
# Run it under secure aggregation
# -------------------------------
# With :class:`~skfedfs.federation.SecureSum`, which needs the ``crypto`` extra, each upload is
# masked and only the total can be read. We check the scores against NumPy on the pooled rows.

import matplotlib.pyplot as plt

from skfedfs.datasets import make_federated_multilabel
from skfedfs.federation import Federation, SecureSum

data = make_federated_multilabel(1000, 30, n_informative=6, n_redundant=0, random_state=0)
selector = CorrelationSelector(6, federation=Federation(encryption=SecureSum()))
selector.fit(data.data, data.target, client_ids=data.client_ids)

pooled = (np.corrcoef(data.data.T, data.target.T)[:30, 30:] ** 2).mean(axis=1)
print("Selected:   ", selector.get_support(indices=True))
print("Informative:", data.informative)
print(f"Largest difference from the pooled scores: {np.abs(selector.scores_ - pooled).max():.0e}")

figure, ax = plt.subplots(figsize=(7, 4.2), layout="constrained")
ax.bar(range(30), selector.scores_, label="Five clients, secure aggregation")
ax.plot(pooled, "o", color="C1", markersize=4, label="NumPy on the pooled rows")
ax.set(xlabel="Column", ylabel="Mean squared correlation with the labels")
ax.margins(y=0.25)
ax.legend(ncols=2, loc="upper center")
plt.show()

# %%
# Every dot sits on top of its bar, and the informative columns stand out. None of the four classes
# mentions a key or a mask.
#
# :doc:`/guide/extending` goes on to privacy noise, fitted attributes, the checks of
# :mod:`skfedfs.testing`, and running a method of your own at real sites.
