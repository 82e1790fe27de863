"""The metrics of a comparison: ours by name, and any scorer in scikit-learn's style."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils.metaestimators import available_if

from skfedfs._metric_table import USUAL
from skfedfs._targets import label_numbers
from skfedfs._utils import Array, Matrix
from skfedfs.metrics import SCORERS, Scorer

#: Names, each with its scorer.
Metrics = dict[str, Any]

DEFAULT_METRICS: Metrics = {name: SCORERS[name] for name in USUAL}
COSTS = ("fit_seconds", "bytes_up")
_TAKEN = ("dataset", "selector", "seed", "fold", "k", "reconstruction", *COSTS)


def check_metrics(metrics: Any) -> Metrics:
    """Resolve the `metrics` parameter of `compare`."""
    if metrics is None:
        return DEFAULT_METRICS
    if not isinstance(metrics, Mapping):
        names = [metrics] if isinstance(metrics, str) else list(metrics)
        if not all(isinstance(name, str) for name in names):
            raise ValueError('Name your own metrics in a dict, as in {"mine": make_scorer(f)}.')
        metrics = dict(zip(names, names, strict=True))
    if not metrics:
        raise ValueError("metrics is empty.")
    for name in metrics:
        if not isinstance(name, str) or name in _TAKEN:
            raise ValueError(f"A metric's name must be a string other than {_TAKEN}: {name!r}.")
    return {name: _scorer(name, given) for name, given in metrics.items()}


def higher_wins(scorer: Any) -> bool:
    """Tell a score from a loss. Ours are reported as they are, and other scorers negate a loss."""
    return not isinstance(scorer, Scorer) or scorer.sign > 0


class Answers(ClassifierMixin, BaseEstimator):
    """What a classifier said about the test rows, as a classifier that a scorer can ask again."""

    def __init__(self, X: Matrix, scores: Array, predicted: Array, probabilities: bool) -> None:
        self.X, self.scores, self.predicted = X, scores, predicted
        self.probabilities = probabilities
        self.classes_ = label_numbers(scores.shape[1])

    def measure(self, Y: Array, metrics: Metrics) -> dict[str, float]:
        """Return each metric, given the true labels."""
        values = {}
        for name, scorer in metrics.items():
            if isinstance(scorer, Scorer):
                values[name] = scorer.metric(Y, self.scores if scorer.ranks else self.predicted)
            else:
                values[name] = float(scorer(self, self.X, Y))
            if not np.isfinite(values[name]):
                raise ValueError(
                    f"The metric {name!r} is {values[name]}. If it is a mean over labels, one of "
                    "them may not vary in the test rows."
                )
        return values

    def predict(self, X: Matrix) -> Array:
        return self._about(X, self.predicted.astype(np.int64))

    def decision_function(self, X: Matrix) -> Array:
        return self._about(X, self.scores.copy())

    @available_if(lambda self: self.probabilities)
    def predict_proba(self, X: Matrix) -> Array:
        return self._about(X, self.scores.clip(0, 1))

    def _about(self, X: Matrix, answer: Array) -> Array:
        if X is not self.X:
            raise ValueError("A metric can only ask the classifier about the X that it was given.")
        return answer


def _scorer(name: str, given: Any) -> Any:
    if isinstance(given, str):
        if given not in (*SCORERS, *get_scorer_names()):
            raise ValueError(
                f"There is no metric {given!r}. Choose from {', '.join(SCORERS)}, or name "
                "one of scikit-learn's scorers."
            )
        return SCORERS.get(given) or get_scorer(given)
    try:
        inspect.signature(given).bind("estimator", "X", "y")
    except TypeError:
        raise ValueError(
            f"The metric {name!r} must be a scorer, called as scorer(estimator, X, y). Wrap a "
            "function of (y_true, y_pred) in sklearn.metrics.make_scorer, which says whether it "
            "takes probabilities and whether greater is better."
        ) from None
    return given
