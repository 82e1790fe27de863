"""Get a ranking of the features from any selector, pipeline or search."""

import time
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest, chi2
from sklearn.pipeline import Pipeline

from skfedfs._utils import Array, dense
from skfedfs.baselines import Reconstruction
from skfedfs.evaluation._nested import call_with_ids, seeded, set_everywhere
from skfedfs.evaluation._split import Split, target


def configure(selector: Any, seed: int, ks: list[int]) -> Any:
    """Clone `selector`, seeded at every depth and set to rank as far as `ks` needs."""
    selector = seeded(selector, seed)
    ranker = _ranker(selector)
    # Greedy selection orders what it keeps, and elimination what it drops.
    set_everywhere(ranker, n_features_to_select=min(ks) if isinstance(ranker, RFE) else max(ks))
    if isinstance(ranker, SelectKBest):
        ranker.set_params(k="all" if ranker is selector else max(ks))
    return selector


def is_reconstruction(selector: Any) -> bool:
    """Tell whether the selector, or one that it wraps, was written from an outline."""
    parts = [selector, *selector.get_params().values()]
    return any(isinstance(part, Reconstruction) for part in parts)


def fit_ranking(selector: Any, split: Split, one_class_per_row: bool) -> dict[str, Any]:
    """Fit a clone of `selector`; return the columns from best to worst, and what the fit cost."""
    selector = clone(selector)
    # Copies, so that a selector that works in place cannot change what the classifier sees.
    X, y = split.X_train.copy(), target(split.Y_train, one_class_per_row)
    if y.ndim == 2 and getattr(_ranker(selector), "score_func", None) is chi2:
        y = y[:, y.any(axis=0)]  # One label without a training row would make every score 0 / 0.
    start = time.perf_counter()
    call_with_ids(selector, "fit", X, y, split.client_ids)
    seconds = time.perf_counter() - start
    sent = _uploads(selector)
    return {
        "order": _order(selector, X.shape[1]).tolist(),
        "fit_seconds": seconds,
        "bytes_up": int(sum(sent)) if sent else None,
    }


def _is_search(estimator: Any) -> bool:
    grids = ("param_grid", "param_distributions", "search_spaces")
    return hasattr(estimator, "estimator") and any(hasattr(estimator, name) for name in grids)


def _steps(estimator: Any) -> list[Any]:
    """List the steps of a pipeline, with those of inner ones. Anything else is its own step."""
    if not isinstance(estimator, Pipeline):
        return [] if estimator in (None, "passthrough") else [estimator]
    return [inner for _, step in estimator.steps for inner in _steps(step)]


def _ranking_step(steps: list[Any]) -> int:
    """Find the last selector, or else the last step."""
    selectors = [at for at, step in enumerate(steps) if hasattr(_ranker(step), "get_support")]
    return selectors[-1] if selectors else len(steps) - 1


def _ranker(estimator: Any) -> Any:
    """Return the part of `estimator` that gives the ranking."""
    if _is_search(estimator):
        return _ranker(estimator.estimator)
    if isinstance(estimator, Pipeline):
        steps = _steps(estimator)
        return _ranker(steps[_ranking_step(steps)])
    return estimator


def _uploads(fitted: Any) -> list[int]:
    histories = [getattr(step, "history_", None) for step in _steps(fitted)]
    rounds = [line for history in histories if isinstance(history, list) for line in history]
    return [line["bytes_up"] for line in rounds if isinstance(line, dict) and "bytes_up" in line]


def _order(fitted: Any, n_features: int) -> Array:
    """Return the columns that `fitted` was given, from best to worst."""
    if _is_search(fitted):
        if not hasattr(fitted, "best_estimator_"):
            raise ValueError(f"{type(fitted).__name__} needs refit, to have a selector to read.")
        return _order(fitted.best_estimator_, n_features)
    if not isinstance(fitted, Pipeline):
        return np.argsort(_costs(fitted, n_features), kind="stable")  # NaN sorts last.
    steps = _steps(fitted)
    at, columns, dropped = _ranking_step(steps), np.arange(n_features), []
    for step in steps[:at]:
        kept, rest = _kept(step, len(columns)), np.arange(len(columns))
        if hasattr(step, "ranking_") or hasattr(step, "scores_"):
            rest = _order(step, len(columns))
        dropped.append(columns[rest[~np.isin(rest, kept)]])
        columns = columns[kept]
    return np.concatenate([columns[_order(steps[at], len(columns))], *dropped[::-1]])


def _kept(step: Any, n_features: int) -> Array:
    """Find the column of its input that each column of a step's output stands for."""
    name = type(step).__name__
    if not hasattr(step, "get_feature_names_out"):
        raise TypeError(
            f"{name} comes before the selector but has no get_feature_names_out, so its columns "
            "cannot be traced. Pass it as preprocess, or for a FunctionTransformer set "
            'feature_names_out="one-to-one".'
        )
    given = getattr(step, "feature_names_in_", [f"x{at}" for at in range(n_features)])
    places = {column: at for at, column in enumerate(given)}
    # A ColumnTransformer puts its part's name before each column's.
    made = step.get_feature_names_out(np.array(given, dtype=object))
    kept = [places.get(column, places.get(column.partition("__")[2], -1)) for column in made]
    if -1 in kept or len(set(kept)) < len(kept):
        raise ValueError(
            f"{name} makes new columns, so the selector after it does not rank those of the data. "
            "Pass it as preprocess, and every selector will rank the new ones."
        )
    return np.array(kept)


def _costs(selector: Any, n_features: int) -> Array:
    model = selector.estimator_ if isinstance(selector, SelectFromModel) else selector
    name = type(selector).__name__
    if getattr(selector, "ranking_", None) is not None:
        cost = np.asarray(selector.ranking_, dtype=np.float64)
    elif getattr(selector, "scores_", None) is not None:
        cost = -np.asarray(selector.scores_, dtype=np.float64)
    elif hasattr(model, "feature_importances_"):
        cost = -model.feature_importances_
    elif hasattr(model, "coef_"):
        cost = -np.linalg.norm(np.atleast_2d(dense(model.coef_)), axis=0)
    else:
        raise TypeError(
            f"{name} does not rank the features: once fitted it needs ranking_, scores_, "
            "feature_importances_ or coef_."
        )
    if cost.shape != (n_features,):
        raise ValueError(
            f"{name} ranked {n_features} features with an array of shape {cost.shape}."
        )
    if np.isnan(cost).all():
        raise ValueError(f"{name} scored every feature NaN.")
    return cost
