"""A search as a run: score the candidates, choose one, and fit it on all rows."""

import copy
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from skfedfs._metric_table import METRICS
from skfedfs._targets import TargetFormat
from skfedfs.federation import Fold, Host, PrivacyWarning, Run, Setting, assemble, keep_record
from skfedfs.model_selection._columns import check_columns
from skfedfs.model_selection._evidence import (
    curve_of,
    gather_evidence,
    name_search,
    scores_of,
    smallest_within,
)
from skfedfs.model_selection._layout import (
    Candidate,
    StagePlanner,
    candidates_of,
    folds_of,
    is_private,
)
from skfedfs.model_selection._profile import own_flags, profile_evidence, profile_stages
from skfedfs.model_selection._site_alone import own_view
from skfedfs.model_selection.scoring._stage import resolve_scoring

_MOST_NOISE = 0.05


@dataclass
class SearchRun(Run):
    """The stages of a `FederatedGridSearchCV`."""

    candidates: list[Candidate] = field(default_factory=list)
    folds: list[Fold] = field(default_factory=list)
    profiles: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, search: Any, start: Setting, clients: Sequence[str], seed: int) -> "SearchRun":
        """Lay out the stages, or say why this search cannot work."""
        candidates = candidates_of(search)
        folds = folds_of(search.cv, clients, is_private(candidates))
        stages = StagePlanner(search, candidates, folds).stages
        run = cls(search, stages, start, seed, candidates=candidates, folds=folds)
        run._chooser()
        if search.references and not run.private:
            added = profile_stages(run, list(clients), run.federation(candidates[0].scores[0]))
            run.profiles = list(range(len(stages), len(stages) + len(added)))
            stages += added
        if search.cv == "clients" and run.encrypted:
            raise ValueError(
                "cv='clients' gives totals that differ by one client, which would undo the "
                "encryption. Use a number of folds."
            )
        if search.cv == "clients" and any(stage.local for stage in stages):
            raise ValueError(
                "MLkNN is fitted at each client and stays there, so a client that is left out has "
                "no model to score. Use a number of folds, or a federated classifier."
            )
        if run.private and any(stage.local for stage in stages):
            raise ValueError(
                "A private search cannot score MLkNN: one training row can change its predictions "
                "for all held-out rows. Use FederatedLogisticRegression."
            )
        if run.private and search.cv == "clients" and search.federation is None:
            raise ValueError(
                "With cv='clients' the steps' own budgets would be spent once for each client. "
                "Give the search one budget in all, with federation=."
            )
        return run

    def courses(self) -> list[list[int]]:
        in_folds = [index for index, stage in enumerate(self.stages) if stage.fold != Fold()]
        finals = {each.final for each in self.candidates if each.final >= 0}
        return [[*in_folds, *self.before(final), final] for final in finals] or [in_folds]

    def finish(self, fit: Callable[[Iterable[int]], None]) -> Any:
        check_columns(self)
        search, candidates, folds = copy.copy(self.estimator), self.candidates, self._usable()
        wanted = [candidate.scores[f] for candidate in candidates for f in folds]
        wanted += [each.all_columns[f] for each in candidates if each.all_columns for f in folds]
        if search.refit is not False and not self.private:  # it saves as many rounds again
            wanted += [candidate.final for candidate in candidates]
        profiles = [j for j in self.profiles if {*self.stages[j].fold.clients} <= {*self.sizes}]
        fit(wanted + profiles)

        scores = scores_of(self, [[each.scores[f] for f in folds] for each in candidates])
        scoring, chooser = resolve_scoring(search.scoring, self.start), self._chooser()
        search.n_splits_, search.multimetric_ = len(folds), list(scoring) != ["score"]
        search.cv_results_ = _results(candidates, scores, scoring)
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
        if search.refit is not False:
            fit([candidates[best].final])
            chosen = candidates[best]
            search.best_estimator_ = assemble(self, chosen.estimator, chosen.final)

        search.evidence_ = gather_evidence(self, candidates[best], folds)
        search.evidence_.update(
            profile_evidence(self, profiles),
            metric=scoring[name],
            candidate=best,
            scores=scores,
            curve=curve,
            smallest_k=int(smallest["k"]),
        )
        search.n_features_in_ = self.start.n_features
        target = self.target or TargetFormat.plain(self.start.n_labels, self.start.multiclass)
        name_search(search, self.start.feature_names, target)
        keep_record(search, list(self.ids.values()), self.history(), self.privacy_spent())
        return search

    def at_client(self, result: Any, client: Host) -> None:
        if self.estimator.references and not self.private:
            evidence = result.evidence_
            if self.encrypted:
                evidence.flags = own_flags(client, evidence.profile_totals)
            own = own_view(client, self.candidates[evidence.candidate], result)
            evidence.own = (
                own if evidence.own is None else pd.concat([evidence.own, own], ignore_index=True)
            )

    def _usable(self) -> list[int]:
        """List the folds that have rows on both sides."""
        usable = []
        for number, fold in enumerate(self.folds):
            used = sum(self.size(fold, name) for name in self.sizes)
            if 0 < used < sum(self.sizes.values()):
                usable.append(number)
            elif fold.count:
                raise ValueError(
                    f"cv={fold.count} leaves a fold empty, with n_samples="
                    f"{sum(self.sizes.values())}. Use fewer folds."
                )
        if not usable:
            raise ValueError("cv='clients' needs two clients, and only one is left.")
        return usable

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


def _results(
    candidates: list[Candidate], scores: pd.DataFrame, scoring: dict[str, str]
) -> dict[str, Any]:
    """Return `cv_results_`, as scikit-learn has it but for the times."""
    results = parameter_columns([candidate.params for candidate in candidates])
    for name, metric in scoring.items():
        table = METRICS[metric].sign * scores[metric].to_numpy().reshape(len(candidates), -1)
        if np.isnan(table).all(axis=1).any():
            raise ValueError(f"{metric} is undefined in every fold: no label has both classes.")
        results |= {f"split{f}_test_{name}": column for f, column in enumerate(table.T)}
        means = np.nanmean(table, axis=1)
        results[f"mean_test_{name}"], results[f"std_test_{name}"] = means, np.nanstd(table, axis=1)
        # Rounding depends on the split and on encryption, and must not choose between equals.
        results[f"rank_test_{name}"] = rankdata(-means.round(10), method="min").astype(np.int32)
    return results


def parameter_columns(params: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the entries of `cv_results_` that hold the candidates' parameters."""
    columns: dict[str, Any] = {}
    for at, each in enumerate(params):
        for name, value in each.items():
            if f"param_{name}" not in columns:
                columns[f"param_{name}"] = np.ma.masked_all(len(params), dtype=object)
            columns[f"param_{name}"][at] = value
    return columns | {"params": params}
