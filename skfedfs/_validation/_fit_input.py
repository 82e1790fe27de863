"""Checks on all that `fit` is given, and on the ids and weights of its rows."""

import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from skfedfs._data import Data
from skfedfs._targets import TargetFormat
from skfedfs._utils import Array
from skfedfs._validation._features import check_features
from skfedfs._validation._labels import check_labels


def check_fit_input(
    estimator: BaseEstimator,
    X: Any,
    y: Any,
    client_ids: Any = None,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    own_type: bool = False,
    unrecorded: bool = False,
) -> Data:
    """Check all that `fit` was given. A transformer that needs no labels gets a column of zeros."""
    tags = get_tags(estimator)
    supervised = tags.target_tags.required or tags.transformer_tags is None
    if supervised and y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    by_row = {"client_ids": client_ids, "groups": groups, "sample_weight": sample_weight}
    _warn_if_unpaired(X=X, Y=y if supervised else None, **by_row)
    X = check_features(estimator, X, reset=True, own_type=own_type)
    n_rows, names = X.shape[0], vars(estimator).get("feature_names_in_")
    Y, target = np.zeros((n_rows, 1)), None
    if supervised:
        Y, classes = check_labels(y, unrecorded=unrecorded)
        target = TargetFormat.of(y, Y, classes)
    if n_rows != Y.shape[0]:
        raise ValueError(
            f"X has {n_rows} rows and Y has {Y.shape[0]}: inconsistent numbers of samples."
        )
    return Data(
        X,
        Y,
        None if client_ids is None else check_client_ids(client_ids, n_rows),
        None if names is None else tuple(map(str, names)),
        target,
        check_groups(groups, n_rows),
        check_weights(sample_weight, n_rows),
    )


def check_client_ids(client_ids: Any, n_samples: int) -> dict[Any, Array]:
    """Map each client's id, in sorted order, to its row numbers. No ids means one client, 0."""
    if client_ids is None:
        return {0: np.arange(n_samples)}
    codes, found = pd.factorize(_one_per_row(client_ids, "client_ids", n_samples))
    clients = [_client_id(value) for value in found.tolist()]
    missing = (codes < 0) | np.isin(codes, [i for i, name in enumerate(clients) if name == ""])
    if missing.any():
        raise ValueError(f"client_ids is missing the client of row {missing.argmax()}.")
    if len({type(client) for client in clients}) > 1:
        raise ValueError("client_ids mixes integers and strings. Use one kind.")
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return dict(sorted(zip(clients, rows, strict=True), key=lambda pair: pair[0]))


def check_groups(groups: Any, n_samples: int) -> Array | None:
    """Number the groups. A row without an id is a group of its own."""
    if groups is None:
        return None
    codes = pd.factorize(_one_per_row(groups, "groups", n_samples))[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def check_weights(weights: Any, n_samples: int) -> Array | None:
    """Return weights as float64."""
    if weights is None:
        return None
    weights = _one_per_row(weights, "sample_weight", n_samples).astype(np.float64)
    if (wrong := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise ValueError(
            f"sample_weight must be finite and not negative, but is {weights[wrong][0]} in row "
            f"{wrong.argmax()}."
        )
    if not weights.any():
        raise ValueError("sample_weight must hold a weight that is not zero.")
    return weights


def check_splits(splits: Any, n_samples: int) -> list[tuple[Array, Array]]:
    """Return each split's training and test rows as row numbers."""
    everyone = np.arange(n_samples)
    try:
        return [(everyone[np.asarray(a)], everyone[np.asarray(b)]) for a, b in splits]
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(f"cv must give pairs of training and test rows: {error}.") from error


def _one_per_row(values: Any, name: str, n_samples: int) -> Array:
    if isinstance(values, str):
        raise ValueError(
            f"{name} must hold one value per row, but it is the text {values!r}. "
            "If that names a column, pass the column itself, and drop it from X."
        )
    values = np.asarray(values, dtype=None if hasattr(values, "dtype") else object)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values.ravel()
    if values.ndim != 1:
        raise ValueError(f"{name} must hold one value per row, but its shape is {values.shape}.")
    if len(values) != n_samples:
        raise ValueError(f"X has {n_samples} rows but {name} has {len(values)}.")
    return values


def _client_id(value: Any) -> int | str:
    if isinstance(value, str):
        return str(value) if value.strip() else ""
    if isinstance(value, Integral | np.bool_) or (isinstance(value, Real) and value % 1 == 0):
        return int(value)  # type: ignore[arg-type]
    raise ValueError(f"client_ids must be integers or strings, but one is {value!r}.")


def _warn_if_unpaired(**inputs: Any) -> None:
    indexes = [(k, v.index) for k, v in inputs.items() if isinstance(v, pd.Series | pd.DataFrame)]
    for name, index in indexes[1:]:
        first_name, first = indexes[0]
        if len(index) != len(first) or index.equals(first):
            continue
        if index.isin(first).all() and first.isin(index).all():
            problem = "the same index in different orders"
            advice = f"use {name}.loc[{first_name}.index] to pair them by index"
        else:
            problem = "indexes of different rows"
            advice = f"if that is meant, pass {name}.to_numpy()"
        warnings.warn(
            f"{first_name} and {name} have {problem}. Rows are paired by position; {advice}.",
            stacklevel=5,
        )
