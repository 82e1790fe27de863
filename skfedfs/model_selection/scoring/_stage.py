"""The stage that scores held-out rows, and the scorers that its sums can serve."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from skfedfs._advice import option
from skfedfs._metric_table import METRICS, SUMMED
from skfedfs._utils import dense
from skfedfs._validation import check_labels
from skfedfs.federation import Arrays, Disclosure, Federation, Method, Setting, check_arrays
from skfedfs.metrics import SCORERS
from skfedfs.model_selection._evidence_step import EvidenceStep
from skfedfs.model_selection.scoring._method import Scoring, metrics_of
from skfedfs.model_selection.scoring._private import PrivateScoring

#: scikit-learn's names, where they mean the same.
_NAMES = {alias: name for name in SUMMED for alias in METRICS[name].sklearn}


class HeldOutScores(EvidenceStep):
    """Adds up what the metrics need, over rows that a model has turned into probabilities."""

    disclosure = Disclosure(
        "scores models on rows that were set aside",
        "sums of errors, and for each label the counts of rows with and without it in narrow "
        "ranges of predicted risk",
        {
            "rows": "the number of rows set aside, and the sums of four scores over them",
            "labels": "for each label, counts of cases and of right calls, and the summed error",
            "bins": "for each label, how many rows with and without it have each predicted risk",
        },
        dict.fromkeys(
            ["average_precision", "coverage", "*_loss", "*_f1", "accuracy", "roc_auc"],
            "two sums over the rows set aside, from which this score follows",
        ),
    )

    def __init__(self, federation: Federation | None = None, scoring: Any = None) -> None:
        self.federation = federation
        self.scoring = scoring

    def metrics(self, multiclass: bool) -> dict[str, float]:
        """Return every metric, and the rows behind them. Under privacy those not asked are NaN."""
        if not self.private:
            return metrics_of(self.sums_, multiclass)
        found = {name: float(self.sums_.get(name, [np.nan])[0]) for name in SUMMED}
        return {"rows": float(self.sums_["n_rows"])} | found

    def noise(self, metric: str) -> float:
        """Return the deviation of the privacy noise in a metric."""
        return float(self.sums_[metric][1])

    @property
    def private(self) -> bool:
        """Whether the sums are noisy, and so hold no more than the metrics asked for."""
        return "n_rows" in self.sums_

    def _make_method(self, setting: Setting) -> Method:
        if setting.mechanism is not None:
            asked = set(resolve_scoring(self.scoring, setting).values())
            return PrivateScoring(setting, tuple(sorted(asked)))
        return Scoring(setting.n_labels, setting.multiclass)

    def _adopt(self, server: Any, setting: Setting) -> None:
        self.sums_ = server.sums

    def _export(self) -> Arrays:
        return self.sums_

    def _import(self, arrays: Arrays, setting: Setting) -> None:
        shapes = self._make_method(setting).plan({}).shapes
        if setting.mechanism is not None:
            shapes = {"n_rows": (), **dict.fromkeys(shapes, (2,))}
        check_arrays(arrays, shapes)
        self.sums_ = arrays


def score_rows(estimator: Any, X: Any, y: Any, *, metric: str, labels: list[str]) -> float:
    """Score a fitted classifier on rows at hand, through the same sums. Higher is better.

    A DataFrame whose columns are the `labels` may have them in any order.
    """
    chances = estimator.predict_proba(X)
    if isinstance(y, pd.DataFrame) and sorted(map(str, y.columns)) == sorted(labels):
        y = y if list(map(str, y.columns)) == labels else y.rename(columns=str)[labels]
    Y, classes = check_labels(y, unrecorded=True)
    if classes is not None:
        Y = classes[dense(Y).argmax(axis=1), None] == estimator.classes_
    if Y.shape != chances.shape:
        raise ValueError(f"y has the shape {Y.shape}, but the predictions {chances.shape}.")
    sums = Scoring(Y.shape[1], classes is not None).sums(chances, Y)
    return METRICS[metric].sign * metrics_of(sums, classes is not None)[metric]


def protection_of(federation: Federation | None) -> Federation:
    """Keep the parts of a federation that protect rows, and drop those that lose precision."""
    kept = ("privacy", "encryption", "on_client_error", "timeout", "faults")
    return Federation(**{name: getattr(federation or Federation(), name) for name in kept})


def resolve_scoring(scoring: Any, setting: Setting) -> dict[str, str]:
    """Map each name that ends a key of `cv_results_` to its metric."""
    if isinstance(scoring, list | tuple | set):
        if not all(isinstance(name, str) for name in scoring):
            raise ValueError("A list for scoring holds names. Give scorers in a dict.")
        scoring = {name: name for name in sorted(scoring)}
    named = scoring if isinstance(scoring, Mapping) else {"score": scoring}
    if not named:
        raise ValueError("scoring is empty.")
    return {str(name): _metric(scorer, setting) for name, scorer in named.items()}


def _metric(scorer: Any, setting: Setting) -> str:
    if scorer is None:
        return "accuracy"
    if scorer == "auto":
        return "average_precision" if setting.n_labels > 2 else "roc_auc"
    if isinstance(scorer, str) and scorer in _NAMES:
        return _NAMES[scorer]
    for name in SUMMED:
        if scorer == SCORERS.get(name):
            if METRICS[name].ranks and setting.n_labels == 1:
                raise ValueError(
                    f"{name} ranks the labels of a row, and there is only one. Use "
                    f"{option('scoring', 'roc_auc')}."
                )
            return name
    raise ValueError(
        f"The scoring {scorer!r} cannot be computed from sums. Use a scorer of skfedfs.metrics, "
        f"such as average_precision_scorer, or one of {', '.join(map(repr, ['auto', *_NAMES]))}."
    )
