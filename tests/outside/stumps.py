"""Boosted stumps, as another package would write them: on skfedfs's public names alone."""

import numpy as np
from scipy import sparse
from scipy.special import expit

from skfedfs.classifiers import BaseFederatedClassifier
from skfedfs.federation import ClientHalf, Disclosure, Method, Plan, ServerHalf, check_arrays

#: Where a scaled column may be cut.
CUTS = np.array([-1.0, 0.0, 1.0])


def above(X):
    X = X.toarray() if sparse.issparse(X) else X
    return 1.0 * (X[:, :, None] > CUTS).reshape(len(X), -1)


def logits(X, model):
    return above(X) @ model["steps"] + model["levels"]


class Boosting(Method, ClientHalf):
    exact = True

    def __init__(self, setting, n_stumps):
        self.shape = setting.n_features * len(CUTS), setting.n_labels
        self.n_stumps = n_stumps

    def client(self):
        return self

    def server(self, sizes, rng):
        return Server(self.shape, self.n_stumps)

    def plan(self, request):
        check_arrays(request, {"steps": self.shape, "levels": self.shape[1:]})
        sides = 2, *self.shape
        return Plan({"errors": sides, "doubts": sides}, averaged=False, nature="statistic")

    def update(self, X, Y, state, request, rng):
        risks, sides = expit(logits(X, request)), np.array([1 - above(X).T, above(X).T])
        return {"errors": sides @ (Y - risks), "doubts": sides @ (risks * (1 - risks))}


class Server(ServerHalf):
    def __init__(self, shape, n_stumps):
        self.model, self.left = {"steps": np.zeros(shape), "levels": np.zeros(shape[1])}, n_stumps

    def request(self):
        return {name: array.copy() for name, array in self.model.items()} if self.left else None

    def receive(self, total):
        leaves = total.arrays["errors"] / (total.arrays["doubts"] + 1)
        best = (leaves * total.arrays["errors"]).sum(axis=0).round(8).argmax(axis=0)
        labels = np.arange(len(best))
        low, high = leaves[:, best, labels]
        self.model["levels"] += low
        self.model["steps"][best, labels] += high - low
        self.left -= 1


class StumpsClassifier(BaseFederatedClassifier):
    disclosure = Disclosure(
        "trains boosted stumps",
        "in each round, sums of the model's errors on each side of each cut",
        {
            "errors": "the summed error on each side of each cut",
            "doubts": "the summed variance on each side of each cut",
        },
    )

    def __init__(self, n_stumps=8, *, federation=None, n_jobs=None, random_state=None, verbose=0):
        self.n_stumps = n_stumps
        self.federation = federation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def parameters_per_label(self, setting):
        return 3 * self.n_stumps  # a cut and two leaves

    def _make_method(self, setting):
        return Boosting(setting, self.n_stumps)

    def _adopt(self, server, setting):
        self.model_ = server.model

    def _export(self):
        return self.model_

    def _import(self, arrays, setting):
        self._make_method(setting).plan(arrays)
        self.model_ = arrays

    def _logits(self, X):
        return logits(X, self.model_)
