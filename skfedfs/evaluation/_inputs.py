"""Check what `compare` was given, before any work."""

import copy
import warnings
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.model_selection import KFold, LeaveOneGroupOut

from skfedfs._utils import Array, dense
from skfedfs._validation import (
    HasMethods,
    check_client_ids,
    check_fit_input,
    check_labels,
    check_splits,
)
from skfedfs.evaluation._comparison import ALL_FEATURES, count_of
from skfedfs.evaluation._nested import takers
from skfedfs.evaluation._split import Rows
from skfedfs.evaluation._tasks import Dataset, SplitPlan

_ESTIMATOR = HasMethods(["fit", "get_params"])


def check_selectors(selectors: Any) -> dict[str, Any]:
    """Return the selectors by name."""
    named = selectors
    if not isinstance(selectors, Mapping):
        named = {type(selector).__name__: selector for selector in selectors}
        if len(named) < len(selectors):
            raise ValueError("Two selectors have the same class. Name them in a dict.")
    if not named:
        raise ValueError("selectors is empty.")
    for name, selector in named.items():
        if not isinstance(name, str) or name == ALL_FEATURES:
            raise ValueError(f"A selector's name must be a string other than {ALL_FEATURES!r}.")
        if isinstance(selector, type) or not _ESTIMATOR.is_satisfied_by(selector):
            raise TypeError(f"Selector {name!r} must be an estimator instance, not {selector!r}.")
    return dict(named)


def warn_if_ids_are_lost(estimators: list[Any]) -> None:
    """Warn of each federated estimator that would train on pooled rows, as one client."""
    for taker, obstacle in takers(estimators):
        if obstacle is not None:
            warnings.warn(
                f"{type(obstacle).__name__} cannot pass client_ids on to the "
                f"{type(taker).__name__} inside it, which will see all training rows as one "
                "client. Use a wrapper that routes metadata, or whose fit takes client_ids.",
                stacklevel=4,
            )


def check_folds(
    given: Any, test_set: Any, cv: Any, protocol: dict[str, Any], seeds: list[int]
) -> list[SplitPlan]:
    """Check one data set, and return its splits for every seed."""
    X, y, ids = _unpack(given)
    if test_set is not None:
        if cv is not None:
            raise ValueError("It has a test set, so it cannot have cv too.")
        X, y, ids, rows = _with_test_rows(X, y, ids, *_unpack(test_set)[:2])
        cv = [rows]
    if "preprocess" in protocol:  # X may hold anything that the transformer takes.
        X = X.tocsr() if sparse.issparse(X) else X
        Y, classes = check_labels(y)
        if _length(X) != Y.shape[0]:
            raise ValueError(f"X has {_length(X)} rows and Y has {Y.shape[0]}.")
        multiclass = classes is not None
        clients: Mapping[Any, Any] = check_client_ids(ids, Y.shape[0])
    else:
        checked = check_fit_input(BaseEstimator(), X, y, ids)
        X, Y, multiclass, clients = checked.X, checked.Y, checked.multiclass, checked.by_client
    if ids is not None:
        ids = np.repeat(list(clients), [len(rows) for rows in clients.values()])
        ids = ids[np.argsort(np.concatenate(list(clients.values())))]
        protocol = {k: v for k, v in protocol.items() if k not in ("n_clients", "alpha")}
        protocol["partition"] = ids
    data = Dataset(X, dense(Y).astype(np.int64), multiclass, protocol)
    if cv is None:
        return [SplitPlan(data, seed, 0, None) for seed in seeds]
    if not (isinstance(cv, Integral | str) or hasattr(cv, "split")):
        cv = list(cv)
    return [
        SplitPlan(data, seed, number, rows)
        for seed in seeds
        for number, rows in enumerate(_rows(cv, data, ids, seed))
    ]


def check_ks(ks: Any, name: str, n_features: int) -> list[int]:
    """Return the numbers of columns to keep, sorted."""
    if ks is None:
        return sorted({-(-step * min(n_features, 100) // 10) for step in range(1, 11)})
    listed = list(ks) if isinstance(ks, Iterable) else [ks]
    # The last step of np.arange can be a hair over 1.
    listed = [round(k, 12) if isinstance(k, float) else k for k in listed]
    if not listed or not all(
        int(k) >= 1 if isinstance(k, Integral) else isinstance(k, Real) and 0 < float(k) <= 1
        for k in listed
    ):
        raise ValueError(
            f"ks must be integers of at least 1, or shares above 0 and up to 1, but is {ks!r}."
        )
    if max(listed) > n_features:
        warnings.warn(
            f"{name!r} has {n_features} features, so any larger k becomes {n_features}.",
            stacklevel=4,
        )
    return sorted({count_of(k, n_features) for k in listed})


def check_seeds(seeds: Any) -> list[int]:
    """Return the seeds, each once."""
    listed = list(range(seeds) if isinstance(seeds, Integral) else seeds)
    if not listed or not all(isinstance(v, Integral) and 0 <= int(v) < 2**32 for v in listed):
        raise ValueError(f"seeds must be integers of at least 0, but is {seeds!r}.")
    return list(dict.fromkeys(map(int, listed)))


def _unpack(given: Any) -> tuple[Any, Any, Any]:
    if isinstance(given, Mapping) and "data" in given and "target" in given:
        return given["data"], given["target"], given.get("client_ids")
    if not isinstance(given, tuple | list) or len(given) not in (2, 3):
        raise ValueError("Give a Bunch with data and target, (X, Y) or (X, Y, client_ids).")
    return given[0], given[1], given[2] if len(given) == 3 else None


def _length(values: Any) -> int:
    return values.shape[0] if hasattr(values, "shape") else len(values)


def _with_test_rows(X: Any, y: Any, ids: Any, X_test: Any, y_test: Any) -> tuple[Any, ...]:
    """Put the test rows below the others; return X, y, the ids and which rows are which."""
    n, n_test = _length(X), _length(X_test)
    for part, count, labels in (("X", n, y), ("The test set's X", n_test, y_test)):
        if count != _length(labels):
            raise ValueError(f"{part} has {count} rows and its Y has {_length(labels)}.")
    if ids is not None:  # A test row's client is never read.
        check_client_ids(ids, n)
        ids = np.pad(np.asarray(ids, dtype=object).ravel(), (0, n_test), "edge")
    rows = np.arange(n), n + np.arange(n_test)
    return _stack(X, X_test, "features"), _stack(y, y_test, "labels"), ids, rows


def _stack(top: Any, bottom: Any, what: str) -> Any:
    if isinstance(top, pd.DataFrame) and isinstance(bottom, pd.DataFrame):
        if odd := top.columns.symmetric_difference(bottom.columns).tolist():
            raise ValueError(f"The test set and the data differ in the {what} {odd[:5]}.")
        return pd.concat([top, bottom], ignore_index=True)
    top, bottom = (part if sparse.issparse(part) else np.asarray(part) for part in (top, bottom))
    if top.shape[1:] != bottom.shape[1:]:
        raise ValueError(
            f"The test set's {what} have the shape {bottom.shape}, and the data's {top.shape}."
        )
    if sparse.issparse(top) or sparse.issparse(bottom):
        return sparse.vstack([sparse.csr_array(top), sparse.csr_array(bottom)])
    return np.concatenate([top, bottom])


def _rows(cv: Any, data: Dataset, ids: Array | None, seed: int) -> list[Rows]:
    if isinstance(cv, str):
        if cv != "clients":
            raise ValueError(f'cv must be a count, "clients" or splits, not {cv!r}.')
        if ids is None:
            raise ValueError("To leave each client out in turn, the data needs its own client_ids.")
        cv = LeaveOneGroupOut()
    cv = KFold(int(cv), shuffle=True) if isinstance(cv, Integral) else copy.deepcopy(cv)
    if getattr(cv, "random_state", 0) is None and getattr(cv, "shuffle", True):
        cv.random_state = seed
    if hasattr(cv, "split"):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            cv = list(cv.split(data.X, data.Y.argmax(1) if data.one_class_per_row else data.Y, ids))
    pairs = check_splits(cv, len(data.Y))
    if not pairs or not all(a.size and b.size and not np.isin(b, a).any() for a, b in pairs):
        raise ValueError("cv must give splits with training rows, and test rows not among them.")
    return pairs
