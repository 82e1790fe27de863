"""Giving a fitted result the names of its columns and labels."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils._set_output import _get_output_config

from skfedfs._base import ClientEstimator
from skfedfs._targets import TargetFormat


def name_result(
    result: Any, steps: Sequence[Any], features: Sequence[str] | None, target: TargetFormat | None
) -> None:
    """Name the columns of `result` and of the first of its `steps`, and the labels of its model."""
    own = [result] if isinstance(result, ClientEstimator) else []
    if features is not None:
        for each in own + list(steps[:1]):
            if each.n_features_in_ != len(features):
                raise ValueError(f"{len(features)} names do not fit {each.n_features_in_} columns")
            each.feature_names_in_ = np.array(features, dtype=object)
    # As in a pipeline's own fit, a step that will be handed frames knows their columns.
    for before, step in pairwise(steps):
        framed = _get_output_config("transform", before)["dense"] != "default"
        if framed and isinstance(step, ClientEstimator) and step.n_features_in_:
            step.feature_names_in_ = before.get_feature_names_out()
    if target is None:
        return
    if target.names is not None:
        if len(target.names) != len(target.classes):
            raise ValueError(f"{len(target.names)} names do not fit {len(target.classes)} labels")
        result.label_names_ = np.array(target.names, dtype=object)
    for each in own + list(steps[-1:]):
        if is_classifier(each) and isinstance(each, ClientEstimator):
            each.target_ = target  # type: ignore[attr-defined]
