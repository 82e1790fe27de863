"""Rows for the tests of single steps."""

import numpy as np


def draw(seed, gaps=0.0):
    """Return rows in mixed units, three labels, and a random split among clients."""
    rng = np.random.default_rng(seed)
    n = rng.integers(60, 300)
    Z = rng.normal(size=(n, 5))
    Y = (Z @ rng.normal(size=(5, 3)) + rng.logistic(size=(n, 3)) > [0, 1, 3]).astype(float)
    X = Z * [1, 10, 0.1, 1, 1] + [0, 50, 0, 0, 0]
    X[:, 3] = X[:, 3] > 0.5
    X[:, 4] *= X[:, 4] > 1
    X[rng.random(X.shape) < gaps] = np.nan
    return X, Y, rng.integers(rng.integers(1, 7), size=n)
