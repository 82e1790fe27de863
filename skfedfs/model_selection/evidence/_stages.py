"""Adding the stages of the evidence to a search, and reading their results."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from skfedfs._rows import is_few
from skfedfs.federation import Federation, Fold, Host, Run, Stage
from skfedfs.model_selection._layout import Candidate
from skfedfs.model_selection.evidence._cohort import Cohort, cohort_of, left_out_of
from skfedfs.model_selection.evidence._effects import shown_in
from skfedfs.model_selection.evidence._performance import (
    Performance,
    SitePerformance,
    own_figures,
    site_table,
)
from skfedfs.model_selection.evidence._profile import (
    ColumnProfile,
    own_flags,
    profile_evidence,
    profile_table,
)

#: The classes of these stages, by their names on a site's disclosure page.
STEPS = {
    "profile": ColumnProfile,
    "performance": Performance,
    "site performance": SitePerformance,
    "cohort": Cohort,
}
_TABLES = (
    *("profile", "profile_totals", "flags", "performance", "between_sites", "sites"),
    *("cohort", "left_out", "n_patients"),
)
#: What is None in the evidence of a search without these stages, or of one that 0.2 saved.
OPTIONAL_EVIDENCE = (*_TABLES, "decision_curve")


@dataclass
class EvidenceStages:
    """The numbers of the stages. A list begins with that of all rows, and each site's follow.

    Under encryption no site has a stage of its own: it works out the same for its own copy.
    """

    profiles: list[int] = field(default_factory=list)
    #: For each candidate. Only those of the chosen one are ever asked for.
    performance: list[list[int]] = field(default_factory=list)
    cohorts: list[int] = field(default_factory=list)

    @classmethod
    def added_to(
        cls, run: Run, candidates: list[Candidate], clients: list[str], federation: Federation
    ) -> "EvidenceStages":
        """Append the stages to those of `run`."""
        names = {kind: name for name, kind in STEPS.items()}

        def add(step: Any, fold: Fold = Fold(), uses: Any = ()) -> int:  # noqa: B008
            name = names[type(step)]
            run.stages.append(Stage(name, step, fold=fold, owner=run.estimator, uses=tuple(uses)))
            return len(run.stages) - 1

        apart = [] if run.encrypted or len(clients) < 2 else clients
        sites = [Fold(clients=(name,), held_out=True) for name in apart]
        profile, by_site, cohort = (k(federation) for k in (ColumnProfile, SitePerformance, Cohort))
        added = cls([add(profile, fold) for fold in (Fold(), *sites)])
        for each in candidates:
            chosen, whole = _models(run, each.scores), _models(run, each.all_columns)
            total = add(Performance(federation, 1 + bool(whole)), uses=chosen + whole)
            added.performance.append([total, *(add(by_site, fold, chosen) for fold in sites)])
            before = None if each.final < 0 else run.stages[each.final].after
            uses = [added.profiles[0], *([] if before is None else [before])]
            added.cohorts.append(add(cohort, uses=uses))
        return added

    def wanted(self, run: Run, candidate: int | None = None) -> list[int]:
        """List the stages for any candidate, and those for this one, at the clients still there."""
        stages = self.profiles
        if candidate is not None and self.profiles:
            stages = [*stages, *self.performance[candidate], self.cohorts[candidate]]
        return [j for j in stages if set(run.stages[j].fold.clients) <= run.sizes.keys()]

    def tables(self, run: Run, candidate: int, evidence: Any) -> dict[str, Any]:
        """Tabulate the results, given the rest of the evidence."""
        if not self.profiles:
            return dict.fromkeys(_TABLES)
        (total, *sites), cohort = self.performance[candidate], self.cohorts[candidate]
        uses = [run.stages[j] for j in run.stages[total].uses]
        own = any(
            stage.fold.count and not stage.local and run.step(j).has_own_part
            for j, stage in zip(run.stages[total].uses, uses, strict=True)
        )
        performance, between = run.step(total).tables(own)
        found = {
            run.ids[run.stages[j].fold.clients[0]]: run.step(j).figures_
            for j in sites
            if j in run.fitted
        }
        patients = run.step(cohort).sums_["patients"].round()
        tables = profile_evidence(run, self.wanted(run)) | {
            "performance": performance,
            "between_sites": between if len(run.sizes) > 1 else None,
            "sites": site_table(found, performance, run.start.multiclass) if found else None,
            "left_out": left_out_of(run, cohort),
            "n_patients": None if is_few(sum(run.sizes.values()) - patients) else int(patients),
        }
        labels = shown_in(evidence.labels)
        tables["cohort"] = cohort_of(run, cohort, tables["profile"], labels)
        if evidence.columns == []:
            _without_order(tables)
        return tables

    def whole_profile(self, run: Run) -> pd.DataFrame | None:
        """Return the profile with nothing hidden, to compute with."""
        return profile_table(run, self.profiles[0]) if self.profiles else None

    def at_client(self, result: Any, client: Host, chosen: Candidate) -> None:
        """Add to a client's copy of an encrypted study its own flags and figures."""
        evidence, ids = result.evidence_, {str(each): each for each in result.clients_.tolist()}
        evidence.flags = own_flags(client, evidence.profile_totals)
        found = {ids[client.name]: own_figures(client, _models(client.run, chosen.scores))}
        evidence.sites = site_table(found, evidence.performance, evidence.multiclass)
        if "name" in evidence.performance:
            evidence.sites["name"] = result.label_names_
        if evidence.columns == []:
            _without_order(evidence)


def _models(run: Run, scoring: list[int]) -> list[Any]:
    return [run.stages[index].after for index in scoring]


def _without_order(tables: Any) -> None:
    """Blank the ROC AUC and slope of an empty list, whose risks differ only between the folds."""
    ordered = "roc_auc|calibration_slope"
    if (between := tables["between_sites"]) is not None:
        between.loc[between["measure"].str.match(ordered), "mean":"new_high"] = np.nan
    if (sites := tables["sites"]) is not None:
        sites[sites.filter(regex=ordered).columns] = np.nan
    table = tables["performance"]
    table.loc[table["model"] == "selected", table.filter(regex=ordered).columns] = np.nan
    table[table.filter(like="gain").columns] = np.nan
