"""Finding the arrays that a job asks for, by running it on made-up rows."""

import warnings
from collections.abc import Mapping
from itertools import count
from typing import Any

import numpy as np
from sklearn.base import clone

from skfedfs._data import Data
from skfedfs.federation import Arrays, Host, Packet, Participant, Plan, Reply, conduct
from skfedfs.sites._job import Job, agreed_run
from skfedfs.sites._link import Link
from skfedfs.sites._record import Upload
from skfedfs.tables import read_dictionary

_ROWS, _MOST_SITES = 100, 50


def fixed_names(job: Job) -> tuple[list[str], list[str]]:
    """Return the features and labels that a job fixes, and an empty list for what it does not."""
    features, labels = list(job.feature_names or ()), list(job.label_names or ())
    if job.dictionary is None:
        return features, labels
    declared = read_dictionary(job.dictionary)
    return features or declared.feature_names, labels or declared.target_names


def rehearse(job: Job, unrecorded: bool = False) -> list[Upload]:
    """Return what one site uploads. Real rows may take other rounds, and other numbers of them.

    With `unrecorded`, some site has said that it does not record every label.
    """
    estimator = clone(job.protected(None))
    estimator.set_params(**{k: 0 for k in estimator.get_params() if k.split("__")[-1] == "verbose"})
    features, labels = fixed_names(job)
    agreed: dict[str, Any] = {
        "features": features or [f"x{j}" for j in range(30)],
        "labels": labels or ["a", "b", "c"],
        "multiclass": job.multiclass,
        "unrecorded": unrecorded,
        "seed": 0,
        "sites": [f"site {number}" for number in range(_fewest_sites(job))],
    }
    rng, width, n_labels = np.random.default_rng(0), len(agreed["features"]), len(agreed["labels"])
    hosts: dict[str, Host] = {}
    for name in agreed["sites"]:
        X = rng.normal(size=(_ROWS, width))
        scores = X[:, np.arange(n_labels) % width] + rng.normal(size=(_ROWS, n_labels))
        Y = scores == scores.max(axis=1, keepdims=True) if job.multiclass else scores > 0
        run = agreed_run(clone(estimator), agreed, None)
        patients = None if run.private else np.arange(_ROWS) // 2
        hosts[name] = Host(name, Data(X, Y.astype(np.float64), groups=patients), run)

    uploads: list[Upload] = []

    def watch(index: int, participant: Participant) -> None:
        def note(plan: Plan, upload: Arrays) -> None:
            uploads.extend((run.stages[index].name, *array) for array in plan.shapes.items())

        participant.after_upload = note

    hosts[name].guard = watch
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they would be about the made-up rows
        conduct(run.fresh(), _Direct(hosts))
    return uploads


def _fewest_sites(job: Job) -> int:
    for n_sites in count(3):
        try:
            job.check(n_sites)
        except ValueError:
            if n_sites == _MOST_SITES:
                raise
        else:
            break
    return n_sites


class _Direct(Link):
    def __init__(self, hosts: Mapping[str, Host]) -> None:
        super().__init__(dict(enumerate(hosts)))
        self._hosts = hosts

    def _carry(self, packets: Mapping[str, Packet], timeout: float) -> dict[str, Reply]:
        return {name: Reply(name, self._hosts[name].handle(p), 0.0) for name, p in packets.items()}
