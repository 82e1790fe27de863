"""Generated tables with known causes, on which a list's false share can be counted."""

import numpy as np

#: How each design differs from independent normal columns and common labels at one site.
DESIGNS = {
    "independent": {},
    "correlated": {"correlation": 0.6},
    "weak effects": {"effect": 0.2},
    "rare columns": {"rare": True},
    "rare columns and labels": {"rare": True, "base": -4.0},
    "curved, skewed, with missing values": {"correlation": 0.3, "curved": True},
    "site offsets": {"correlation": 0.3, "offset": 0.5},
    "all at once": {"correlation": 0.6, "curved": True, "rare": True, "offset": 0.5, "base": -3.0},
}


def draw(seed, correlation=0.0, effect=0.5, rare=False, curved=False, offset=0.0, base=-1.0):
    """Return 2,000 rows of 150 columns, their five labels and sites, and the 15 causes."""
    rng, (n_rows, width) = np.random.default_rng(seed), (2000, 150)
    sites, X = rng.integers(5, size=n_rows), rng.normal(size=(n_rows, width))
    for j in range(1, width):  # each column follows the one before
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    if rare:  # every other column is 1 in about 0.5 to 5% of the rows
        X[:, ::2] = X[:, ::2] > rng.uniform(1.65, 2.6, width // 2)
    causes = rng.choice(width, 15, replace=False)
    flags = rare & (causes % 2 == 0)
    effects = X[:, causes] * np.where(flags, 4, 1)
    bent = curved & ~flags & (np.arange(15) < 7)
    effects[:, bent] = effects[:, bent] ** 2 - 1
    acts = np.eye(5)[np.arange(15) % 5] + np.eye(5)[(np.arange(15) + 1) % 5]  # on two labels each
    log_odds = base + effect * effects @ acts + 1.5 * offset * rng.normal(size=(5, 1))[sites]
    Y = (log_odds + rng.logistic(size=log_odds.shape) > 0).astype(int)
    measured = ~(rare & (np.arange(width) % 2 == 0))
    X += measured * offset * rng.normal(size=(5, width))[sites]
    if curved:
        X[:, 1::4] = np.exp(X[:, 1::4])
        X[(rng.random(X.shape) < 0.1) & measured] = np.nan
    return X, Y, sites, np.sort(causes)
