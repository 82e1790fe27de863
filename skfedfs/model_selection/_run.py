"""A search as a run: score the candidates, choose one, and fit it on all rows."""

import copy
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from skfedfs._metric_table import METRICS
from skfedfs._rows import FEWEST_ROWS
from skfedfs._targets import TargetFormat
from skfedfs.federation import (
    Arrays,
    Fold,
    Host,
    Method,
    PrivacyWarning,
    Run,
    Setting,
    assemble,
    keep_record,
    steps_of,
)
from skfedfs.model_selection._columns import check_columns
from skfedfs.model_selection._cv import folds_of, leaves_clients_out, require_hidden, usable_folds
from skfedfs.model_selection._evidence_step import EvidenceStep
from skfedfs.model_selection._layout import (
    Candidate,
    StagePlanner,
    candidates_of,
    is_private,
)
from skfedfs.model_selection._results import results_of, seconds_for
from skfedfs.model_selection._site_alone import own_view
from skfedfs.model_selection.evidence._effects import effects_of
from skfedfs.model_selection.evidence._stages import EvidenceStages
from skfedfs.model_selection.evidence._tables import (
    curve_of,
    gather_evidence,
    name_search,
    scores_of,
    smallest_within,
)
from skfedfs.model_selection.scoring._stage import resolve_scoring

_MOST_NOISE = 0.05
#: Labels are tags if at least this share of the rows has one.
_TAGGED = 0.95


@dataclass
class SearchRun(Run):
    """The stages of a `FederatedGridSearchCV`."""

    candidates: list[Candidate] = field(default_factory=list)
    folds: list[Fold] = field(default_factory=list)
    evidence: EvidenceStages = field(default_factory=EvidenceStages)
    constant: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, search: Any, start: Setting, clients: Sequence[str], seed: int) -> "SearchRun":
        """Lay out the stages, or say why this search cannot work."""
        candidates = candidates_of(search, start)
        folds = folds_of(search.cv, clients, is_private(candidates))
        planner = StagePlanner(search, candidates, folds)
        stages, by_client = planner.stages, leaves_clients_out(search.cv)
        run = cls(search, stages, start, seed, candidates=candidates, folds=folds)
        run.constant = planner.constant
        run._chooser()
        if search.references and not run.private:
            federation = run.federation(candidates[0].scores[0])
            run.evidence = EvidenceStages.added_to(run, candidates, list(clients), federation)
        if run.encrypted:
            require_hidden(folds, len(clients))
        if by_client and any(stage.local for stage in stages):
            raise ValueError(
                "MLkNN is fitted at each client and stays there, so a client that is left out has "
                "no model to score. Use a number of folds."
            )
        if run.private and any(stage.local for stage in stages):
            raise ValueError(
                "A private search cannot score MLkNN: one training row can change its predictions "
                "for all held-out rows. Use FederatedLogisticRegression."
            )
        if run.private and by_client and search.federation is None:
            raise ValueError(
                "With clients left out, the steps' own budgets would be spent in every fold. "
                "Give the search one budget in all, with federation=."
            )
        return run

    def method(self, index: int) -> Method:
        step = self.stages[index].estimator
        if index not in self._methods and isinstance(step, EvidenceStep):
            self._methods[index] = step.method_in(self, index)
        return super().method(index)

    def first_state(self, index: int, client: Host) -> Arrays:
        return self.stages[index].estimator.first_state(index, client)

    def courses(self) -> list[list[int]]:
        in_folds = [index for index, stage in enumerate(self.stages) if stage.fold != Fold()]
        finals = {each.final for each in self.candidates if each.final >= 0}
        return [[*in_folds, *self.before(final), final] for final in finals] or [in_folds]

    def finish(self, fit: Callable[[Iterable[int]], None]) -> Any:
        check_columns(self)
        search, candidates = copy.copy(self.estimator), self.candidates
        folds = usable_folds(self, self.folds)
        wanted = [candidate.scores[f] for candidate in candidates for f in folds]
        wanted += [each.all_columns[f] for each in candidates if each.all_columns for f in folds]
        if search.refit is not False and not self.private:  # it saves as many rounds again
            wanted += [candidate.final for candidate in candidates]
        constant = [self.constant[f] for f in folds if self.constant]
        fit(wanted + constant + self.evidence.wanted(self, 0 if len(candidates) == 1 else None))

        stages = [[each.scores[f] for f in folds] for each in candidates]
        scores, tags = scores_of(self, stages), self._has_tags(stages[0])
        scoring = resolve_scoring(search.scoring, self.first_setting(stages[0][0]), tags)
        chooser = self._chooser()
        search.n_splits_, search.multimetric_ = len(folds), list(scoring) != ["score"]
        search.cv_results_ = results_of(self, candidates, stages, scores, scoring)
        name = chooser or next(iter(scoring))
        best = int(search.cv_results_[f"rank_test_{name}"].argmin())
        curve = curve_of(self, candidates, scores, best, scoring[name])
        if self.private and (error := curve["standard_error"].median()) > _MOST_NOISE:
            warnings.warn(
                f"With the privacy noise each {scoring[name]} has a standard error of about "
                f"{error:.2f}, so the choice may be close to random. Use fewer candidates, a "
                "smaller cv or a larger epsilon.",
                PrivacyWarning,
                stacklevel=2,
            )
        smallest = smallest_within(curve, METRICS[scoring[name]].sign)
        if callable(search.refit):
            best = search.refit(search.cv_results_)
            if not isinstance(best, Integral) or not 0 <= int(best) < len(candidates):
                raise ValueError(f"refit returned {best!r}, which is not a candidate's index.")
        elif search.refit == "smallest" and not search.multimetric_:
            best = int(smallest["candidate"])
        if chooser is not None or callable(search.refit):
            search.best_index_, search.best_params_ = best, candidates[best].params
            search.best_score_ = float(search.cv_results_[f"mean_test_{name}"][best])
        chosen = candidates[best]
        fit(self.evidence.wanted(self, best))
        if search.refit is not False:
            fit([chosen.final])
            search.best_estimator_ = assemble(self, chosen.estimator, chosen.final)
            search.refit_time_ = seconds_for(self, chosen.final)

        search.evidence_ = gather_evidence(self, chosen, folds)
        search.evidence_.update(
            self.evidence.tables(self, best, search.evidence_),
            constant=scores_of(self, [constant]).drop(columns="candidate") if constant else None,
            tags=tags,
            metric=scoring[name],
            candidate=best,
            scores=scores,
            curve=curve,
            smallest_k=int(smallest["k"]),
        )
        steps = [] if search.refit is False else [s for _, s in steps_of(search.best_estimator_)]
        search.evidence_.effects = effects_of(
            steps, search.evidence_, self.evidence.whole_profile(self)
        )
        search.n_features_in_ = self.start.n_features
        target = self.target or TargetFormat.plain(self.start.n_labels, self.start.multiclass)
        name_search(search, self.start.feature_names, target)
        keep_record(search, list(self.ids.values()), self.history(), self.privacy_spent())
        return search

    def at_client(self, result: Any, client: Host) -> None:
        if self.estimator.references and not self.private:
            evidence = result.evidence_
            chosen = self.candidates[evidence.candidate]
            if self.encrypted:
                self.evidence.at_client(result, client, chosen)
            own = own_view(client, chosen, result)
            if client.n_rows < FEWEST_ROWS:
                own[own.select_dtypes(float).columns] = np.nan
            evidence.own = (
                own if evidence.own is None else pd.concat([evidence.own, own], ignore_index=True)
            )

    def _has_tags(self, stages: list[int]) -> bool:
        """Tell whether nearly every held-out row has a label."""
        if self.private:
            return self.start.sparse
        rows = np.sum([self.step(index).sums_["rows"] for index in stages], axis=0)
        return bool(rows[-1] >= _TAGGED * rows[0])

    def _chooser(self) -> str | None:
        """Return the name of the score that picks the best candidate, if one does."""
        refit, names = (
            self.estimator.refit,
            list(resolve_scoring(self.estimator.scoring, self.start)),
        )
        if names == ["score"]:
            if isinstance(refit, str) and refit != "smallest":
                raise ValueError(f"refit must be True, False, 'smallest' or a callable: {refit!r}.")
            return "score"
        if refit is False or callable(refit):
            return None
        if refit not in names:
            raise ValueError(f"With several scores, refit must name one of {names}, or be False.")
        return refit
