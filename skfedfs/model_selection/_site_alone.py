"""What a client gains by taking part: the joint list and model beside those it gets alone.

All of it is computed at the client from results that it holds, and none of it is sent.
"""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import Bunch

from skfedfs._rows import as_float64
from skfedfs._targets import TargetFormat
from skfedfs.federation import (
    ClientError,
    Fold,
    Host,
    Planner,
    Run,
    Setting,
    Step,
    simulate,
    steps_of,
)
from skfedfs.model_selection._cv import usable_folds
from skfedfs.model_selection._layout import Candidate
from skfedfs.model_selection.evidence._tables import columns_of, scores_of
from skfedfs.model_selection.scoring._method import metrics_of

#: The folds in which a client judges its own model, if the search left whole clients out.
_OWN_FOLDS = 5
#: In one process so many clients get a search of their own. A simulation takes the largest first.
_MOST_ALONE = 10


def own_view(client: Host, chosen: Candidate, result: Any) -> pd.DataFrame:
    """Tabulate the metrics of both models on this client's held-out rows, as means over folds."""
    run, name = client.run, client.name
    folds: list[Fold] = []
    joint = []
    for index in chosen.scores:
        if client.size(fold := run.stages[index].fold):
            scoring: Any = run.method(index)
            sums = scoring.sums(*client.inputs(index), client.weights(fold))
            joint.append(metrics_of(sums, run.start.multiclass))
            folds.append(fold)
    together = {"model": "joint", "columns": result.evidence_.columns, "problem": ""}
    rows = [together | _means(pd.DataFrame(joint))]
    try:
        if (so_far := result.evidence_.own) is not None and len(so_far) >= 2 * _MOST_ALONE:
            raise ValueError(
                f"In one process only the {_MOST_ALONE} largest sites are fitted alone."
            )
        alone = _alone(client, chosen, result, folds[0].count or _OWN_FOLDS)
    except (ValueError, ClientError) as error:  # such as a label that never varies here
        rows.append({"model": "alone", "columns": None, "problem": str(error)})
    else:
        scores = alone.scores.drop(columns=["candidate", "fold"])
        rows.append({"model": "alone", "columns": alone.columns, "problem": ""} | _means(scores))
    table = pd.DataFrame(rows)
    table.insert(0, "client", {str(each): each for each in result.clients_.tolist()}[name])
    return table


def _means(scores: pd.DataFrame) -> dict[str, Any]:
    return scores.mean().to_dict() | {"rows": scores["rows"].sum()}


def _alone(client: Host, chosen: Candidate, result: Any, n_folds: int) -> Any:
    """Validate the chosen pipeline on this client's rows only, in the folds of the joint search."""
    estimator, start = clone(chosen.estimator), client.run.start
    for _, step in steps_of(estimator):
        if isinstance(step, Step):
            step.set_params(federation=None, verbose=0)  # type: ignore[attr-defined]
    search = type(result)(estimator, {}, cv=n_folds, references=False)
    own = replace(
        client.data,
        X=as_float64(client.X),
        clients={client.name: np.arange(client.X.shape[0])},
        feature_names=start.feature_names,
        target=TargetFormat.plain(start.n_labels, start.multiclass),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they would be taken for warnings about the joint fit
        return simulate(_Alone(search), own, seed=client.run.seed)


@dataclass
class _Alone(Planner):
    """A search of one candidate, cut down to its scores and its list of columns."""

    search: Any

    def plan_run(self, start: Setting, clients: Sequence[str], seed: int) -> Run:
        whole: Any = self.search.plan_run(start, clients, seed)
        return _AloneRun(self.search, whole.stages, start, seed, only=whole.candidates[0])


@dataclass(kw_only=True)
class _AloneRun(Run):
    only: Candidate

    def finish(self, fit: Callable[[Iterable[int]], None]) -> Bunch:
        scores, final = self.only.scores, self.only.final
        usable_folds(self, [self.stages[index].fold for index in scores])
        fit([*scores, *self.before(final)])
        return Bunch(scores=scores_of(self, [scores]), columns=columns_of(self, final), history_=[])
