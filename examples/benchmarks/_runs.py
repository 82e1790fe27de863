"""Many protocol runs at once, each remembered on disk."""

import time
import warnings
from collections import Counter

import pandas as pd
from _common import HEADLINE_K, average_precision, memo, split
from joblib import Parallel, delayed
from sklearn.base import clone, is_classifier

from skfedfs import (
    FederatedAGFDOSelector,
    FederatedForwardSelector,
    FederatedHBCPSOSelector,
    metrics,
)

PUBLISHED = {"AGFDO": FederatedAGFDOSelector(), "HBCPSO": FederatedHBCPSOSelector()}
#: Simulated clients differ only in their labels, so there is no site effect to remove.
OURS = {"Forward": FederatedForwardSelector(site_effects="keep"), **PUBLISHED}
#: The sets on which the Fed-AGFDO paper runs its ablations and sweeps.
THREE = ["Arts", "Reference", "Social"]


def variant(estimator, **params):
    """Return a copy of `estimator` with other parameters."""
    return clone(estimator).set_params(**params)


def run(estimator, name, seed, column_seed=None, **protocol):
    """Fit on one split at the headline k, and return test average precision and the record."""
    estimator = variant(estimator, random_state=seed)
    if not is_classifier(estimator):
        estimator.set_params(n_features_to_select=HEADLINE_K[name])

    def compute():
        data = split(name, seed, **protocol)
        if column_seed is not None:
            order = pd.Series(range(data.X_train.shape[1])).sample(frac=1, random_state=column_seed)
            data = data._replace(X_train=data.X_train[:, order], X_test=data.X_test[:, order])
        start = time.perf_counter()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # seeded noise and simulated faults both warn
            fitted = clone(estimator).fit(data.X_train, data.Y_train, data.client_ids)
        seconds = time.perf_counter() - start
        if is_classifier(fitted):
            score = metrics.average_precision(data.Y_test, fitted.predict_proba(data.X_test))
        else:
            score = average_precision(data, fitted.get_support())
        return {
            "ap": score,
            "seconds": seconds,
            "bytes_up": sum(record["bytes_up"] for record in fitted.history_),
            "n_rounds": len(fitted.history_),
            "left_out": Counter(c for record in fitted.history_ for c in record["left_out"]),
            "selected": None if is_classifier(fitted) else fitted.get_support(indices=True),
        }

    return memo("runs", (estimator, name, seed, column_seed, sorted(protocol.items())), compute)


def run_all(jobs):
    """Do each job, a dict of `run`'s arguments with its labels under "tags", on every core."""
    jobs = sorted(jobs, key=lambda job: (job["name"], job["seed"]))
    results = Parallel(-1)(
        delayed(run)(**{key: value for key, value in job.items() if key != "tags"}) for job in jobs
    )
    return pd.DataFrame(
        {"set": job["name"], "seed": job["seed"], **job["tags"], **result}
        for job, result in zip(jobs, results, strict=True)
    )


def jobs_for(estimator, names, seeds, tags, **arguments):
    """List the jobs that run one estimator on these data sets and seeds."""
    return [
        {"estimator": estimator, "name": name, "seed": seed, "tags": tags, **arguments}
        for name in names
        for seed in seeds
    ]
