"""Time the published selectors: against the printed equations, on two cores, on small clients.

Usage: speed.py [literal] [parallel] [small] [--repeats N]. The second needs two idle cores.
"""

import argparse
import os
import platform
import sys
import time

import numpy as np
import pandas as pd
from _common import ROOT, split, write_table
from threadpoolctl import threadpool_limits

from skfedfs import FederatedAGFDOSelector, FederatedHBCPSOSelector
from skfedfs._utils import dense

sys.path.append(str(ROOT / "tests"))
from literal_manifold import Literal

SELECTORS = {"AGFDO": FederatedAGFDOSelector, "HBCPSO": FederatedHBCPSOSelector}
SEED = 0


def seconds(function, *args, clock=time.process_time):
    start = clock()
    function(*args)
    return clock() - start


def fit(kind, name, n_clients=5, n_jobs=1):
    data = split(name, SEED, n_clients)
    kind(n_jobs=n_jobs, random_state=SEED).fit(data.X_train, data.Y_train, data.client_ids)


def literal_seconds(name):
    """Time a few candidates on each client's rows, and multiply out to a default fit."""
    data, defaults, rng = (
        split(name, SEED, 5),
        FederatedAGFDOSelector(),
        np.random.default_rng(SEED),
    )
    total = 0.0
    for client in np.unique(data.client_ids):
        rows = rng.permutation(np.flatnonzero(data.client_ids == client))[: defaults.max_rows]
        literal = Literal.agfdo(dense(data.X_train[rows]), dense(data.Y_train[rows]).astype(float))
        candidates = rng.random((3, data.X_train.shape[1]))
        total += np.mean([seconds(literal.fitness, w) for w in candidates])
    return total * defaults.n_rounds * defaults.n_generations * defaults.population_size


def literal(repeats):
    printed = "AGFDO, equations as printed"
    with threadpool_limits(1):
        for kind in SELECTORS.values():  # loads the data and the libraries
            fit(kind, "Reference")
        times = pd.DataFrame(
            {printed: literal_seconds("Reference")}
            | {label: seconds(fit, kind, "Reference") for label, kind in SELECTORS.items()}
            for _ in range(repeats)
        )
    ratios = times[["AGFDO"]].rdiv(times[printed], axis=0)
    table = pd.DataFrame({"seconds": times.median(), "times faster": ratios.median()})
    table = table.assign(lowest=ratios.min(), highest=ratios.max())
    write_table("speed_literal", table, digits=dict.fromkeys(table, 0) | {"seconds": 2})


def parallel(repeats):
    rows = {}
    for label, kind in SELECTORS.items():
        fit(kind, "Social", 10, 2)
        one, two = np.transpose(
            [
                [seconds(fit, kind, "Social", 10, n, clock=time.perf_counter) for n in (1, 2)]
                for _ in range(repeats)
            ]
        )
        rows[label] = {
            "seconds, n_jobs=1": np.median(one),
            "seconds, n_jobs=2": np.median(two),
            "times faster": np.median(one / two),
        }
    write_table("speed_parallel", pd.DataFrame.from_dict(rows, orient="index"), digits=2)


def small(repeats):
    def run(kind, n_clients):
        rng = np.random.default_rng(SEED)
        X = rng.normal(size=(5 * n_clients, 20))
        Y, ids = X[:, :3] > rng.normal(size=(len(X), 3)), np.arange(len(X)) // 5
        fit = kind(random_state=SEED).fit
        return np.median([seconds(fit, X, Y, ids) for _ in range(min(repeats, 3))])

    rows = {
        label: {f"seconds, {n:,} clients": run(kind, n) for n in (100, 1000)}
        for label, kind in SELECTORS.items()
    }
    write_table("speed_small", pd.DataFrame.from_dict(rows, orient="index"), digits=2)


def describe_machine():
    machine = {
        "system": f"{platform.system()} {platform.machine()}",
        "cores": os.cpu_count(),
        "Python": platform.python_version(),
        "NumPy": np.__version__,
    }
    write_table("speed_machine", pd.DataFrame([machine]), index=False)


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (literal, parallel, small)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    # Things to compare are timed in turn, this many times, since the machine's speed drifts.
    parser.add_argument("--repeats", type=int, default=7)
    args = parser.parse_args()
    for name in args.parts:
        PARTS[name](args.repeats)
    describe_machine()
