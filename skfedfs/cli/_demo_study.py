"""The demo's study, and its table."""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skfedfs import _registry
from skfedfs._metric_table import METRICS, USUAL
from skfedfs._utils import Array
from skfedfs.classifiers import FederatedLogisticRegression
from skfedfs.cli import _files
from skfedfs.cli._output import note_what_was_read
from skfedfs.datasets import load_digit_segments
from skfedfs.evaluation import Split, make_split
from skfedfs.model_selection import Scoring, metrics_of
from skfedfs.partition import label_skew
from skfedfs.preprocessing import FederatedImputer, FederatedScaler
from skfedfs.tables import load_file

_TITLES = {"agfdo": "Fed-AGFDO", "hbcpso": "Fed-HBCPSO", "forward": "forward selection"}
_N_CLIENTS = 5
_RANDOM_DRAWS = 5


def run_demo(args: argparse.Namespace) -> None:
    """Run the study with each selector and with the references, and print the test metrics."""
    if args.file is None:
        name, data = "Digit segments", load_digit_segments()
    else:
        options: dict[str, Any] = {"missing": "nan", **_files.file_options(args)}
        name, data = Path(args.file).name, load_file(args.file, **options)
        note_what_was_read(data)
    n_rows, n_features = data.data.shape
    k = max(1, min(50, n_features // 4)) if args.k is None else args.k
    if not 1 <= k <= n_features:
        raise ValueError(f"-k must be from 1 to the {n_features} columns of {name}.")
    split = make_split(data.data, data.target, args.seed, n_clients=_N_CLIENTS)
    sizes = ", ".join(map(str, np.bincount(split.client_ids)))
    skew = label_skew(split.Y_train, split.client_ids)
    print(f"{name}: {n_rows} rows, {n_features} columns, {data.target.shape[1]} labels")
    print(
        f"Clients hold {sizes} rows (label skew {skew:.2f}); "
        f"their logistic model is tested on {split.X_test.shape[0]} others.\n",
        flush=True,
    )

    filled, rows = _through(FederatedImputer(), split), {}
    for method, title in _TITLES.items():
        start = time.perf_counter()
        rows[title] = _measure(_through(_selector(method, k, args.seed), filled))
        rows[title]["seconds"] = time.perf_counter() - start
    rows["all features"] = _measure(filled)
    rng = np.random.default_rng(args.seed)
    draws = [rng.permutation(n_features)[:k] for _ in range(_RANDOM_DRAWS)]
    rows["random features"] = _mean([_measure(_columns(filled, each)) for each in draws])
    own = [_alone(filled, split.client_ids == client) for client in np.unique(split.client_ids)]
    rows["each client alone"] = _mean(
        [_measure(_through(_selector("forward", k, args.seed), each)) for each in own if each]
    )

    table = pd.DataFrame(rows).T.astype({"columns": "Int64"})
    table = table.rename(columns={"average precision": "AP"})
    print(table.to_string(float_format="{:.3f}".format, na_rep=""))
    print(
        "\nNo row was pooled in any step. A client alone uses forward selection."
        "\nHigher is better for average precision (AP) and F1, lower for coverage and the losses."
        f"\nRandom features are the mean of {_RANDOM_DRAWS} draws."
    )


def _selector(method: str, k: int, seed: int) -> Any:
    return _registry.BUILT_IN[method].load()(k, n_jobs=-1, random_state=seed)


def _through(step: Any, split: Split) -> Split:
    train = step.fit_transform(split.X_train, split.Y_train, split.client_ids)
    return Split(train, split.Y_train, split.client_ids, step.transform(split.X_test), split.Y_test)


def _columns(split: Split, columns: Array) -> Split:
    train, test = split.X_train[:, columns], split.X_test[:, columns]
    return Split(train, split.Y_train, split.client_ids, test, split.Y_test)


def _alone(split: Split, rows: Array) -> Split | None:
    """Keep one client's training rows, unless none of their labels varies."""
    own = split.X_train[rows], split.Y_train[rows], split.client_ids[rows]
    return Split(*own, split.X_test, split.Y_test) if np.ptp(own[1], axis=0).any() else None


def _measure(split: Split) -> dict[str, float]:
    split = _through(FederatedScaler(), split)
    model = FederatedLogisticRegression(n_jobs=-1)
    chances = model.fit(split.X_train, split.Y_train, split.client_ids).predict_proba(split.X_test)
    found = metrics_of(Scoring(chances.shape[1], False).sums(chances, split.Y_test), False)
    return {"columns": split.X_test.shape[1]} | {METRICS[name].title: found[name] for name in USUAL}


def _mean(rows: list[dict[str, float]]) -> dict[str, float]:
    return pd.DataFrame(rows).mean().to_dict()
