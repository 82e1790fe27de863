"""Small selectors and data for the tests of evaluation and plotting."""

import os

import numpy as np
from sklearn.base import BaseEstimator

from skfedfs.baselines import Reconstruction


class Covariance(BaseEstimator):
    """Ranks by covariance with the labels, blurred by `noise`. Each fit adds a line to `log`."""

    def __init__(self, noise=0.0, n_features_to_select=None, random_state=None, log=None):
        self.noise = noise
        self.n_features_to_select = n_features_to_select
        self.random_state = random_state
        self.log = log

    def fit(self, X, Y, client_ids=None):
        if self.log:
            with open(self.log, "a") as file:
                sizes = np.unique(client_ids, return_counts=True)[1].tolist()
                print(self.random_state, self.n_features_to_select, sizes, file=file)
        blur = np.random.default_rng(self.random_state).normal(size=X.shape[1])
        self.scores_ = np.abs(X.T @ (Y - Y.mean(axis=0))).sum(axis=1) + self.noise * blur
        self.history_ = [{"round": r, "bytes_up": 100 * r, "bytes_down": 7} for r in (1, 2)]
        return self


class Outline(Reconstruction, Covariance):
    pass


class Faulty(Covariance):
    def fit(self, X, Y, client_ids=None):
        if self.random_state == 1:
            raise RuntimeError("no <luck>")
        return super().fit(X, Y, client_ids)


class Dying(Covariance):
    def fit(self, X, Y, client_ids=None):
        os._exit(1)


class Wrapper(BaseEstimator):
    def __init__(self, selector):
        self.selector = selector

    def fit(self, X, Y, client_ids=None):
        self.scores_ = self.selector.fit(X, Y, client_ids).scores_
        return self


def planted(seed=0, n=100, d=12):
    """Three labels, decided by the last three columns."""
    X = np.random.default_rng(seed).normal(size=(n, d))
    return X, (X[:, -3:] > 0.2).astype(int)
