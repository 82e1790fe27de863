"""The scores and evidence of a search, as part of a saved pipeline."""

import math
from collections.abc import Container
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Bunch

from skfedfs._config import from_config, to_config
from skfedfs.model_selection import OPTIONAL_EVIDENCE, FederatedGridSearchCV, parameter_columns


def to_part(search: Any) -> dict[str, Any]:
    """Describe a fitted search, apart from its best pipeline."""
    results = search.cv_results_
    return {
        "estimator": to_config(search, lasting=True),
        "n_features": search.n_features_in_,
        "multiclass": search.evidence_.multiclass,
        "best_index": _plain(getattr(search, "best_index_", None)),
        "best_score": getattr(search, "best_score_", None),
        "refit_time": _plain(getattr(search, "refit_time_", None)),
        "results": {key: _plain(results[key]) for key in results if not key.startswith("param")},
        "evidence": {name: _plain(value) for name, value in search.evidence_.items()},
    }


def from_part(part: dict[str, Any], best: Any, allowed: Container[str] | None) -> Any:
    """Return the search that `to_part` described, around its `best` pipeline."""
    search = from_config(part["estimator"], allowed)
    if not isinstance(search, FederatedGridSearchCV):
        raise ValueError("its search is none")
    params = list(ParameterGrid(search.param_grid))
    results = {
        key: np.array(values, dtype=np.int32 if key.startswith("rank") else np.float64)
        for key, values in part["results"].items()
    }
    if any(values.shape != (len(params),) for values in results.values()):
        raise ValueError("its scores do not fit its candidates")
    evidence = {name: _rich(value) for name, value in part["evidence"].items()}
    fitted = {
        "cv_results_": parameter_columns(params) | results,
        "evidence_": Bunch(**evidence | {name: evidence.get(name) for name in OPTIONAL_EVIDENCE}),
        "n_features_in_": int(part["n_features"]),
        "n_splits_": len({key.partition("_")[0] for key in results if key.startswith("split")}),
        "multimetric_": "mean_test_score" not in results,
    }
    if (index := part["best_index"]) is not None:
        fitted |= {"best_index_": index, "best_params_": params[index]}
        fitted["best_score_"] = float(part["best_score"])
    if part.get("refit_time") is not None:
        fitted["refit_time_"] = float(part["refit_time"])
    search.__dict__.update(fitted | ({} if best is None else {"best_estimator_": best}))
    return search


def _plain(value: Any) -> Any:
    """Turn tables and arrays into JSON values, with null for a number that is not finite."""
    if isinstance(value, pd.DataFrame):
        real = [name for name in value if value[name].dtype.kind == "f" and len(value)]
        return {"table": {name: _plain(value[name].tolist()) for name in value}, "real": real}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _rich(value: Any) -> Any:
    if isinstance(value, dict):
        return pd.DataFrame(value["table"]).astype(dict.fromkeys(value["real"], np.float64))
    return value
