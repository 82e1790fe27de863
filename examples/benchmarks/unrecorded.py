"""How the published selectors fare when two of six labels go unrecorded in most rows.

Usage: unrecorded.py [open] [private]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from _common import memo, write_table
from _runs import PUBLISHED, variant

from skfedfs.federation import DifferentialPrivacy, Federation, SecureSum

SEEDS = {"open": range(8), "private": range(5)}
#: Which rows record the first two labels, from each row's site and a uniform draw.
RECORDED = {
    "all rows": lambda sites, draws: sites >= 0,
    "two sites of four": lambda sites, draws: sites < 2,
    "one site of four": lambda sites, draws: sites < 1,
    "a fifth of the rows": lambda sites, draws: draws < 0.2,
}


def found(selector, case, gap, seed, n_rows, n_columns):
    """Return the shares kept of the columns behind the two labels, and behind the other four."""
    rng = np.random.default_rng(seed)
    X, sites = rng.normal(size=(n_rows, n_columns)), np.arange(n_rows) % 4
    logits = 0.8 * (X[:, 0:12:2] + X[:, 1:12:2]) - 1
    Y = (logits + rng.logistic(size=logits.shape) > 0).astype(float)
    Y[~RECORDED[case](sites, rng.random(n_rows)), :2] = gap
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "test_seed")
        kept = selector.fit(X, Y, sites).get_support()
    return kept[:4].mean(), kept[4:12].mean()


def table(route):
    rows = {}
    for title, selector in PUBLISHED.items():
        for case in RECORDED:
            for reading, gap in {"as 0": 0.0, "as NaN": np.nan}.items():
                shares = []
                for seed in SEEDS[route]:
                    each = variant(selector, n_features_to_select=12, scale=None, random_state=seed)
                    size = 1200, 80
                    if route == "private":
                        privacy, size = DifferentialPrivacy(4.0, test_seed=seed), (3000, 30)
                        each.set_params(
                            federation=Federation(privacy=privacy, encryption=SecureSum())
                        )
                    key = each, case, gap if case != "all rows" else 0.0, seed, *size
                    shares.append(memo("unrecorded", key, lambda key=key: found(*key)))
                cell = "{:.2f} / {:.2f}".format(*np.mean(shares, axis=0))
                rows.setdefault(case, {})[f"{title}, gaps {reading}"] = cell
    write_table(f"unrecorded_{route}", pd.DataFrame(rows).T.rename_axis("recorded by"))


if __name__ == "__main__":
    for name in sys.argv[1:] or ["open", "private"]:
        table(name)
