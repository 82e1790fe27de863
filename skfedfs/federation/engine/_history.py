"""The record of a fit that an estimator keeps."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from skfedfs.federation.engine._loop import Outcome
from skfedfs.federation.privacy._differential import PrivacySpent

Record = dict[str, Any]

_SUMMED = ("bytes_up", "bytes_down", "bytes_to_clusters")


def joined_history(outcomes: Iterable[tuple[str, Outcome]], clients: list[Any]) -> list[Record]:
    """Join the named steps' records into one for each round, in which they share their messages."""
    rounds: dict[int, list[tuple[str, Record]]] = defaultdict(list)
    for name, outcome in outcomes:
        for number, record in enumerate(outcome.history, start=outcome.start + 1):
            rounds[number].append((name, record))
    return [_joined(number, rounds[number], clients) for number in sorted(rounds)]


def _joined(number: int, parts: list[tuple[str, Record]], clients: list[Any]) -> Record:
    records = [record for _, record in parts]
    counted = {client for record in records for client in record["clients"]}
    return {
        "round": number,
        "steps": list(dict.fromkeys(name for name, _ in parts)),
        "clients": [client for client in clients if client in counted],
        "left_out": {k: why for each in records for k, why in each["left_out"].items()},
        "objective": records[0]["objective"] if len(records) == 1 else np.nan,
        **{key: sum(record[key] for record in records) for key in _SUMMED},
        "seconds": max(record["seconds"] for record in records),
    }


def keep_record(
    estimator: Any, clients: list[Any], history: list[Record], spent: PrivacySpent | None
) -> None:
    """Set the attributes that every federated estimator has after a fit."""
    estimator.clients_ = np.array(clients)
    estimator.history_ = history
    estimator.n_iter_ = sum(bool(record["clients"]) for record in history)
    estimator.privacy_spent_ = spent
