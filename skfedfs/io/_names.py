"""Naming the columns and labels of a result, so that it can find them in other tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from skfedfs._data import Data
from skfedfs._rows import as_float64
from skfedfs._targets import TargetFormat
from skfedfs._utils import Matrix
from skfedfs.federation import Step, name_result, steps_of
from skfedfs.model_selection import FederatedGridSearchCV, name_search


def pipeline_of(result: Any) -> Any:
    """Return what makes a result's predictions. A search without a refit has nothing."""
    if isinstance(result, FederatedGridSearchCV):
        return getattr(result, "best_estimator_", None)
    return result


def steps_in(result: Any) -> list[Any]:
    """List the steps of any result, a saved selection too."""
    pipeline = pipeline_of(result)
    if type(pipeline) is Pipeline:
        return [step for _, step in steps_of(pipeline)]
    return [] if pipeline is None else [pipeline]


def name_fitted(result: Any, features: Sequence[str] | None, target: TargetFormat | None) -> None:
    """Give a result that was not fitted here the names that a fit gives."""
    if (pipeline := pipeline_of(result)) is not None:
        name_result(pipeline, steps_in(result), features, target)
    if isinstance(result, FederatedGridSearchCV):
        name_search(result, features, target or result.target_)


def needed_columns(result: Any) -> Any:
    """Return the positions of the columns on which a result's output depends."""
    needed = None
    for step in reversed(steps_in(result)):
        sources = None if is_classifier(step) else step.source_columns()
        needed = sources if needed is None or sources is None else sources[needed]
    return np.arange(steps_in(result)[0].n_features_in_) if needed is None else np.unique(needed)


def find_by_name(result: Any) -> None:
    """Have a loaded result take from a DataFrame just the columns that it needs, by name."""
    if steps := steps_in(result):
        steps[0].needed_columns_ = _Needed(steps)


class _Needed:
    """Tells which columns are needed now, since a selector's k may change after loading."""

    def __init__(self, steps: list[Any]) -> None:
        self.steps = steps

    def __call__(self) -> Any:
        named = [(str(place), step) for place, step in enumerate(self.steps)]
        return needed_columns(Pipeline(named) if len(named) > 1 else self.steps[0])


def through_steps(result: Any, X: Matrix) -> Matrix:
    """Return checked rows, with all of a result's columns, as they would reach its classifier."""
    for step in steps_in(result):
        if not is_classifier(step):
            X = step._apply(X) if isinstance(step, Step) else X[:, step.get_support(indices=True)]
    return X


def fit_own_model(result: Any, X: Matrix, Y: Matrix) -> None:
    """If a result ends in a model that stays at each site, fit that on this site's rows."""
    for model in steps_in(result)[-1:]:
        if is_classifier(model) and not isinstance(model, Step):
            classes = steps_in(result)[0].setting_.multiclass
            y = result.label_names_[np.asarray(Y.argmax(axis=1)).ravel()] if classes else Y
            model.fit(through_steps(result, X), y)


def make_own(result: Any, client: str, data: Data) -> None:
    """Make a result this site's own copy: add to its model what only the site's rows give."""
    fit_own_model(result, data.X, data.Y)
    for model in steps_in(result)[-1:]:
        if isinstance(model, Step) and model.has_own_part:
            model.complete(client, through_steps(result, as_float64(data.X)), data.Y, data.weights)
