"""Suiting a pipeline to a table, from facts that every party knows."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from skfedfs.classifiers import FederatedLogisticRegression
from skfedfs.federation import Setting, Step
from skfedfs.preprocessing import FederatedImputer, FederatedScaler
from skfedfs.selectors import FederatedForwardSelector

#: What "auto" keeps under privacy, where no column can be tested.
_PRIVATE_COUNT = 10

Steps = list[tuple[str, Any]]


def prepared(steps: Steps, setting: Setting, private: bool, *, missing: bool = True) -> Steps:
    """Return copies of the steps that work on such a table, with those that they need first.

    Sparse tables hold counts or weights in one unit, and so get no further step. Without
    `missing`, the table is known to have no missing value.
    """
    steps = [(name, _suited(clone(step), setting, private)) for name, step in steps]
    if setting.sparse:
        return steps
    own = [step for _, step in steps]
    scaled = any(isinstance(step, FederatedScaler) for step in own)
    fills = missing and not _takes_missing(own)
    if private and not scaled and (fills or isinstance(own[-1], FederatedLogisticRegression)):
        at = int(isinstance(own[0], FederatedImputer))  # one release can serve both
        return [*steps[:at], ("scale", FederatedScaler(fill_gaps=fills)), *steps[at:]]
    if not isinstance(own[-1], Step) and not scaled:  # ML-kNN measures distances
        steps.insert(-1, ("scale", FederatedScaler()))
    return [("impute", FederatedImputer())] * fills + steps


def _suited(step: Any, setting: Setting, private: bool) -> Any:
    bends = isinstance(step, FederatedForwardSelector | FederatedLogisticRegression)
    if bends and step.terms == "curves" and (private or setting.sparse):
        step.terms = "linear"
    if private and isinstance(step, FederatedLogisticRegression):
        step.site_effects = "auto"  # the private model has none, though a selector may
    forward = isinstance(step, FederatedForwardSelector)
    if private and forward and step.n_features_to_select == "auto":
        forced = 0 if step.include is None else len(np.atleast_1d(step.include))
        step.n_features_to_select = min(_PRIVATE_COUNT + forced, setting.n_features)
    return step


def _takes_missing(steps: list[Any]) -> bool:
    for step in steps:
        if not get_tags(step).input_tags.allow_nan:
            return False
        if step.fills_missing:
            break
    return True
