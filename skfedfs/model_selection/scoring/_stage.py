"""The stage that scores held-out rows, and the scorers that its sums can serve."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from skfedfs._advice import option
from skfedfs._metric_table import METRICS, SUMMED
from skfedfs._utils import dense
from skfedfs._validation import check_labels, check_weights
from skfedfs.classifiers import BaseFederatedClassifier
from skfedfs.federation import (
    Arrays,
    Disclosure,
    Federation,
    Method,
    Planner,
    Run,
    Setting,
    check_arrays,
)
from skfedfs.metrics import SCORERS
from skfedfs.model_selection._evidence_step import EvidenceStep
from skfedfs.model_selection.scoring._method import Scoring, metrics_of
from skfedfs.model_selection.scoring._private import PrivateScoring

#: scikit-learn's names, where they mean the same.
_NAMES = {alias: name for name in SUMMED for alias in METRICS[name].sklearn}
_NAMES["pooled_roc_auc"] = "pooled_roc_auc"


class HeldOutScores(EvidenceStep):
    """Adds up what the metrics need, over rows that a model has turned into probabilities."""

    disclosure = Disclosure(
        "scores models on rows that were set aside",
        "sums of errors, and for each label the counts of rows with and without it in narrow "
        "ranges of predicted risk",
        {
            "rows": "the number of rows set aside, and five sums of scores over them",
            "labels": "for each label, counts of cases and of right calls, the summed errors, and "
            "how well the risks order this site's rows",
            "bins": "for each label, how many rows with and without it have each predicted risk",
            "counted": "the same without the rows' weights",
        },
        dict.fromkeys(
            ["average_precision", "coverage", "*_loss", "*_f1", "accuracy", "roc_auc", "brier"],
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

    def method_in(self, run: Run, index: int) -> Method:
        """Call a label at the thresholds of the model before it."""
        method: Any = super().method_in(run, index)
        if (model := run.stages[index].after) is None or run.stages[model].local:
            return method
        return replace(method, thresholds=thresholds_of(run.step(model)))

    def _make_method(self, setting: Setting) -> Method:
        if setting.mechanism is not None:
            asked = set(resolve_scoring(self.scoring, setting).values())
            if "pooled_roc_auc" in asked:
                raise ValueError("A private search compares rows within a site. Use 'roc_auc'.")
            return PrivateScoring(setting, tuple(sorted(asked)))
        return Scoring(setting.n_labels, setting.multiclass, weighted=setting.weighted)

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


def score_rows(
    estimator: Any, X: Any, y: Any, sample_weight: Any = None, *, metric: str, labels: list[str]
) -> float:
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
    scoring = Scoring(Y.shape[1], classes is not None, thresholds_of(estimator))
    sums = scoring.sums(chances, Y, check_weights(sample_weight, Y.shape[0]))
    return METRICS[metric].sign * metrics_of(sums, classes is not None)[metric]


def thresholds_of(model: Any) -> Any:
    """Return the probabilities above which a classifier, pipeline or search gives each label."""
    if isinstance(model, Planner):
        return thresholds_of(model.best_estimator_)  # type: ignore[attr-defined]
    if isinstance(model, Pipeline):
        return thresholds_of(model[-1])
    return model.thresholds_ if isinstance(model, BaseFederatedClassifier) else 0.5


def protection_of(federation: Federation | None) -> Federation:
    """Keep the parts of a federation that protect rows, and drop those that lose precision."""
    kept = ("privacy", "encryption", "on_client_error", "timeout", "faults")
    return Federation(**{name: getattr(federation or Federation(), name) for name in kept})


def resolve_scoring(scoring: Any, setting: Setting, tags: bool | None = None) -> dict[str, str]:
    """Map each name that ends a key of `cv_results_` to its metric.

    `tags` tells whether nearly every row has a label. Where that cannot be counted, as under
    privacy, the labels of a sparse table are taken for tags.
    """
    tags = setting.sparse if tags is None else tags
    if isinstance(scoring, list | tuple | set):
        if not all(isinstance(name, str) for name in scoring):
            raise ValueError("A list for scoring holds names. Give scorers in a dict.")
        scoring = {name: name for name in sorted(scoring)}
    named = scoring if isinstance(scoring, Mapping) else {"score": scoring}
    if not named:
        raise ValueError("scoring is empty.")
    return {str(name): _metric(scorer, setting, tags) for name, scorer in named.items()}


def _metric(scorer: Any, setting: Setting, tags: bool) -> str:
    if scorer is None or scorer == "auto":
        ranks = tags and setting.n_labels > 2 and not setting.multiclass
        return "average_precision" if ranks else "log_loss"
    if scorer == "ranking":
        area = "pooled_roc_auc" if setting.mechanism is None else "roc_auc"
        return "average_precision" if setting.n_labels > 2 else area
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
        f"such as average_precision_scorer, or one of {['auto', 'ranking', *_NAMES]}."
    )
