"""An estimator's parameters as plain JSON, and back."""

import inspect
import math
from collections.abc import Container, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.model_selection import GroupKFold, KFold, LeaveOneGroupOut
from sklearn.pipeline import Pipeline

from skfedfs import _registry, federation, metrics

_MAX_DEPTH = 16
#: What a stored configuration means by leaving out a parameter that came after it was written.
_IF_ABSENT: dict[str, dict[str, Any]] = {
    "FederatedAGFDOSelector": {"scale": None},
    "FederatedForwardSelector": {"site_effects": "keep"},
    "FederatedHBCPSOSelector": {"scale": None},
    "FederatedLogisticRegression": {"site_effects": "keep"},
}


class MissingMethodError(ValueError):
    """A sound configuration names a method of another package, which cannot be used here."""


def to_config(
    estimator: BaseEstimator, *, strict: bool = True, lasting: bool = False
) -> dict[str, Any]:
    """Describe `estimator` and its parts as JSON.

    With `strict`, refuse whatever `from_config` could not rebuild. Without it the result is a
    record for people, in which such a value stands as its text. With `lasting`, what only matters
    while a fit runs in this process is left out: faults, generators, and a function for `refit`.
    """
    name = type(estimator).__name__
    if (entry := _registry.entry_of(estimator)) is not None:
        name = entry.key
    elif strict and _parts().get(name) is not type(estimator):
        raise ValueError(
            f"{name} cannot be sent to a site or saved: only skfedfs's own classes can, and those "
            f"that an installed package lists under the entry point group {_registry.GROUP}."
        )
    params = estimator.get_params(deep=False)
    if type(estimator) is Pipeline:  # its other parameters mean nothing at a site
        params = {"steps": params["steps"]}
    if isinstance(params.get("cv"), list):
        if strict and not lasting:
            raise ValueError("A site deals its own folds, so cv cannot be a list of splits there.")
        params["cv"] = len(params["cv"])  # row numbers are not kept
    if lasting:
        params = {key: _lasting(key, value) for key, value in params.items()}
    return {"class": name, "params": {k: _encode(v, strict, lasting) for k, v in params.items()}}


def _lasting(name: str, value: Any) -> Any:
    if name == "refit" and callable(value):
        return True
    return None if isinstance(value, np.random.RandomState) or name == "faults" else value


def from_config(config: Any, allowed: Container[str] | None = None) -> Any:
    """Rebuild an estimator or part from `to_config`. Only registered classes are built.

    With `allowed`, a method of another package is not even imported unless it is named there.
    """
    built = _decode(config, 0, allowed)
    if not isinstance(built, BaseEstimator):
        raise ValueError("The configuration does not describe an estimator.")
    return built


def _parts() -> dict[str, type]:
    """Return the classes besides methods that a configuration may name."""
    found = {name: getattr(federation, name) for name in federation.__all__}
    parts = {k: v for k, v in found.items() if isinstance(v, type) and issubclass(v, BaseEstimator)}
    return parts | {"Pipeline": Pipeline}


def _encode(value: Any, strict: bool, lasting: bool) -> Any:
    encode = partial(_encode, strict=strict, lasting=lasting)
    if isinstance(value, pd.Series) and pd.api.types.is_string_dtype(value.index):
        value = value.to_dict()
    if isinstance(value, np.generic | np.ndarray | pd.Index | pd.Series):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, BaseEstimator):
        return to_config(value, strict=strict, lasting=lasting)
    if isinstance(value, type(metrics.coverage_scorer)) and repr(value) in metrics.__all__:
        return {"scorer": repr(value)}
    if isinstance(value, KFold | GroupKFold):  # a search uses nothing else of a splitter
        return {"folds": int(value.n_splits), "of_clients": isinstance(value, GroupKFold)}
    if isinstance(value, LeaveOneGroupOut):
        return "clients"
    if isinstance(value, Mapping):  # as pairs, since JSON would turn integer keys into strings
        return {"items": [[encode(k), encode(v)] for k, v in value.items()]}
    if isinstance(value, list | tuple | range | set):
        return [encode(item) for item in value]
    if strict:
        raise ValueError(f"A {type(value).__name__} cannot be sent to a site as a parameter.")
    return getattr(value, "__name__", type(value).__name__)


def _decode(value: Any, depth: int, allowed: Container[str] | None) -> Any:
    if depth > _MAX_DEPTH:
        raise ValueError("The configuration is nested too deeply.")
    match value:
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [_decode(item, depth + 1, allowed) for item in value]
        case {"float": "nan" | "inf" | "-inf" as text}:
            return float(text)
        case {"scorer": str(name)} if name.endswith("_scorer") and name in metrics.__all__:
            return getattr(metrics, name)
        case {"folds": int(count), "of_clients": bool(of_clients)}:
            return (GroupKFold if of_clients else KFold)(count)
        case {"items": list(pairs)} if all(map(_is_pair, pairs)):
            return {key: _decode(item, depth + 1, allowed) for key, item in pairs}
        case {"class": str(name), "params": dict(params)}:
            values = {key: _decode(item, depth + 1, allowed) for key, item in params.items()}
            return _build(name, values, allowed)
    raise ValueError("The configuration holds a value of an unknown form.")


def _build(name: str, params: dict[str, Any], allowed: Container[str] | None) -> Any:
    entry = _registry.find(name, allowed)
    if (cls := _parts().get(name) if entry is None else entry.load()) is None:
        if ":" not in name:
            raise ValueError(f"The configuration names {name!r}, which is no skfedfs class.")
        # A site does not tell the coordinator which of the two it is.
        also = "" if allowed is None else ", and named under `methods` in the site's policy"
        raise MissingMethodError(
            f"The method {name!r} comes from another package. It must be installed here{also}."
        )
    known = {"steps"} if cls is Pipeline else inspect.signature(cls).parameters.keys()
    if unknown := params.keys() - known:
        raise ValueError(f"{name} has no parameter {min(unknown)!r} in this version.")
    if cls is Pipeline:
        steps = params.get("steps")
        if not (isinstance(steps, list) and all(map(_is_pair, steps))):
            raise ValueError("The steps of a pipeline must be pairs of a name and an estimator.")
        params = {"steps": [(str(key), step) for key, step in steps]}
    built = cls(**_IF_ABSENT.get(name, {}) | params)
    if name == "FederatedGridSearchCV" and "prepare" not in params:
        parts = built.get_params().values()
        private = any(isinstance(part, federation.DifferentialPrivacy) for part in parts)
        built.scoring = _first_scoring(built.scoring, private)
    return built


def _first_scoring(scoring: Any, private: bool) -> Any:
    """Name what a search's scores meant before it had `prepare`."""
    meant = {None: "accuracy", "auto": "ranking"}
    meant |= dict.fromkeys(() if private else ("roc_auc", "roc_auc_ovr"), "pooled_roc_auc")
    if isinstance(scoring, list) and meant.keys() & scoring:
        scoring = {name: name for name in sorted(scoring)}
    if isinstance(scoring, dict):
        return {name: _first_scoring(each, private) for name, each in scoring.items()}
    return meant.get(scoring, scoring) if isinstance(scoring, str | None) else scoring


def _is_pair(item: Any) -> bool:
    return isinstance(item, list) and len(item) == 2 and isinstance(item[0], int | str)
