"""Both papers' ablations and sweeps, each beside the default on the same splits.

Name `yahoo` or `own` to run one part: the three Yahoo sets, or the Fed-MFSDHBCPSO paper's own.
"""

import sys

import numpy as np
import pandas as pd
from _common import HBCPSO_SETS, HEADLINE_K, split, write_table
from _runs import PUBLISHED, THREE, jobs_for, run_all, variant
from _suites import AS_PUBLISHED, PER_CLIENT_WRAPPERS, run_suite

from skfedfs.evaluation import paired_difference
from skfedfs.federation import Federation, RandomSelection
from skfedfs.partition import label_skew

SEEDS = range(3)
AGFDO, HBCPSO = PUBLISHED["AGFDO"], PUBLISHED["HBCPSO"]
HBCPSO_ABLATIONS = {
    "default": {},
    "no PSO": {"max_speed": 0.0},
    "no breeding": {"breeding_interval": None},
    "no outer layer": {"n_swarm_iter": 0},
    "no graphs": {"graph_weight": 0.0, "label_weight": 0.0},
    "no sparsity": {"sparsity": 0.0},
    "no inner layer": {"n_inner_iter": 0},
}


def named(base, changes):
    """Map each title to the estimator with those parameters, and to no change of protocol."""
    return {title: (variant(base, **params), {}) for title, params in changes.items()}


def sweep(base, **values):
    changes = {f"`{name}={value}`": {name: value} for name in values for value in values[name]}
    return named(base, changes)


def skewed(alpha):
    splits = (split(name, seed, alpha=alpha) for name in THREE for seed in SEEDS)
    skew = np.mean([label_skew(data.Y_train, data.client_ids) for data in splits])
    return f"Dirichlet({alpha}), skew {skew:.2f}"


def tables():
    taking_part = {
        f"10 clients, {share:.0%} a round": (
            variant(AGFDO, federation=Federation(selection=RandomSelection(share))),
            {"n_clients": 10},
        )
        for share in (0.8, 0.5)
    }
    return {
        "agfdo_ablations": named(
            AGFDO,
            {
                "default": {},
                "no anchors": {"n_anchors": 0},
                "no diversity test": {"anchor_diversity": 0.0},
                "one anchor": {"n_anchors": 1},
                "no transform": {"domain": "original"},
                "structure scores alone": {"n_generations": 0},
                "search alone": {"init": "random"},
            },
        ),
        "agfdo_sweeps": {"default": (AGFDO, {})}
        | sweep(
            AGFDO,
            n_anchors=[2, 4, 8, 10],
            exploration=[0.5, 0.6, 0.7, 0.9],
            elite_mixing=[0.2, 0.6, 0.8, 1.0],
            consistency=[0.01, 0.1, 0.2],
        ),
        "agfdo_federation": {f"default: 5 clients, {skewed(0.5)}": (AGFDO, {})}
        | {f"{n} clients": (AGFDO, {"n_clients": n}) for n in (10, 20)}
        | {skewed(alpha): (AGFDO, {"alpha": alpha}) for alpha in (0.1, 1.0)}
        | taking_part
        | sweep(AGFDO, n_rounds=[1, 3, 10])
        | {f"column order {n}": (AGFDO, {"column_seed": n}) for n in range(1, 4)},
        "hbcpso_ablations": named(HBCPSO, HBCPSO_ABLATIONS),
        "hbcpso_sweeps": {"default": (HBCPSO, {})}
        | sweep(
            HBCPSO, graph_weight=[0.1, 1.0], label_weight=[0.1, 1.0], sparsity=[0.01, 0.1, 1.0]
        ),
    }


def write_changes(name, runs):
    """Tabulate average precision, given by set and seed, against the first column's."""
    table = runs.groupby(level=0, sort=False).mean().T.rename_axis("variant")
    table["mean"] = table.mean(axis=1)
    default, *others = runs
    changes = pd.DataFrame({t: paired_difference(runs[t], runs[default]) for t in others}).T
    table["change (95% interval)"] = changes.apply(
        lambda row: "{difference:+.4f} ({low:+.4f}, {high:+.4f})".format(**row), axis=1
    )
    write_table(name, table, seeds=len(SEEDS))


def yahoo():
    for name, rows in tables().items():
        runs = run_all(
            job
            for title, (estimator, protocol) in rows.items()
            for job in jobs_for(estimator, THREE, SEEDS, {"variant": title}, **protocol)
        )
        write_changes(name, runs.pivot_table("ap", ["set", "seed"], "variant")[list(rows)])


def own():
    def scores(rows):
        selectors = {title: selector for title, (selector, _) in rows.items()}
        ks = {name: HEADLINE_K[name] for name in HBCPSO_SETS}
        return run_suite("mulan", selectors, SEEDS, ks, all_features=False).scores()

    wrappers = run_suite("mulan", PER_CLIENT_WRAPPERS, SEEDS, all_features=False)
    runs = scores(named(AS_PUBLISHED, HBCPSO_ABLATIONS)).join(wrappers.scores(k=HEADLINE_K))
    write_changes("hbcpso_own_ablations", runs.rename(columns={"default": "as published"}))
    rows = {"as published": (AS_PUBLISHED, {})} | sweep(
        AS_PUBLISHED, graph_weight=[0.1, 1.0], label_weight=[0.1, 1.0], sparsity=[0.01, 1.0, "auto"]
    )
    write_changes("hbcpso_own_sweeps", scores(rows))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["yahoo", "own"]:
        {"yahoo": yahoo, "own": own}[part]()
