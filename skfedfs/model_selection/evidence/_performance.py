"""The stages that measure the chosen model on each site's held-out predictions of all folds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from skfedfs._rows import as_float64
from skfedfs._utils import Array, Matrix, dense
from skfedfs.federation import (
    Arrays,
    ClientHalf,
    Disclosure,
    Federation,
    Host,
    Method,
    Plan,
    ServerHalf,
    Setting,
    Total,
    check_arrays,
)
from skfedfs.model_selection._evidence_step import EvidenceStep
from skfedfs.model_selection.evidence import _between_sites as between
from skfedfs.model_selection.evidence._measures import (
    FIGURES,
    MEASURES,
    ScoredRows,
    SlopeFit,
    as_table,
    figures,
    local_figures,
)
from skfedfs.model_selection.evidence._small_cells import shown_labels, shown_parts
from skfedfs.summaries import OneRound

MODELS, INTERCEPTS = ("selected", "all columns"), ("pooled", "own")
_GAIN = ("roc_auc_gain", "roc_auc_gain_low", "roc_auc_gain_high")
_MOST_ROUNDS = 12


def held_out_rows(client: Host, models: Array, n_intercepts: int) -> Arrays:
    """Give each of a client's rows the risks from the fold that left it out.

    `models` has a row of stages for each model, one for each fold.
    """
    run, n_rows = client.run, client.n_rows
    risks = np.empty((n_rows, n_intercepts, len(models), run.start.n_labels))
    for stages in models.T.tolist():
        fold = replace(run.stages[stages[0]].fold, held_out=True)
        if not len(rows := client.rows(fold)):
            continue
        here = client.apart()
        for place, index in enumerate(stages):
            if run.stages[index].local or not run.step(index).has_own_part:
                risks[rows, :, place] = here.features(index, fold)[:, None]
                continue
            X = as_float64(here.features(run.stages[index].after, fold))
            risks[rows, 0, place] = run.step(index)._apply(X)
            if n_intercepts > 1:
                risks[rows, 1, place] = here.features(index, fold)
    groups = client.data.groups
    return {"risks": risks, "groups": np.arange(n_rows) if groups is None else groups}


def _scored(state: Arrays, Y: Matrix, weights: Array | None) -> ScoredRows:
    return ScoredRows(state["risks"], dense(Y), weights, state["groups"])


class Performance(EvidenceStep):
    """Discrimination and calibration over all sites, and how they vary between them.

    It uses the chosen model of each fold, and then that on all columns if `n_models` is 2.
    """

    disclosure = Disclosure(
        "measures how well the chosen model's risks fit, and how that varies between sites",
        "for each label, counts of cases and sums over the rows that were set aside; also this "
        "site's own four scores, weighted, which totals over just three sites hide only weakly",
        {
            "counts": "for each label, how many rows have it and how many do not",
            "ratios": "for each label, sums that give the ROC AUC, the cases against those "
            "predicted, the Brier score, and their uncertainty",
            "slope": "for each label, nine sums that give the calibration slope",
            "scored": "for each label and score, 1 if this site has enough rows for it",
            "moments": "this site's four scores for each label, with their squares and variances",
            "weighted": "the same scores, weighted by how sure they are",
        },
    )

    def __init__(self, federation: Federation | None = None, n_models: int = 1) -> None:
        self.federation = federation
        self.n_models = n_models

    def first_state(self, index: int, client: Host) -> Arrays:
        """Return the client's held-out risks."""
        models = np.reshape(client.run.stages[index].uses, (self.n_models, -1))
        return held_out_rows(client, models, len(INTERCEPTS))

    def tables(self, own_intercepts: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Tabulate the figures of each model, and the summary over sites of the chosen one's."""
        found, summary = self.figures_.copy(), self.summary_.copy()
        counts = np.nan_to_num([found[1, 0, 0], found[0, 0, 0] - found[1, 0, 0]], nan=1)
        hidden = ~shown_labels(counts, self.setting_.multiclass)
        found[1:, ..., hidden] = summary[1:, :, hidden] = found[len(FIGURES) :, :, 0] = np.nan
        performance = [
            as_table(found[:, i, m], FIGURES + _GAIN).assign(model=model, intercept=intercept)
            for m, model in enumerate(MODELS[: self.n_models])
            for i, intercept in enumerate(INTERCEPTS[: 1 + own_intercepts])
        ]
        spread = [
            as_table(summary[:, place], between.SUMMARY).assign(measure=name)
            for place, name in enumerate(MEASURES)
        ]
        return _by_label(performance, ["model", "intercept"]), _by_label(spread, ["measure"])

    def _make_method(self, setting: Setting) -> Method:
        return _SlopeRounds((len(INTERCEPTS), self.n_models, setting.n_labels))

    def _adopt(self, server: Any, setting: Setting) -> None:
        self.figures_, self.summary_ = server.results()


def _by_label(tables: list[pd.DataFrame], keys: list[str]) -> pd.DataFrame:
    table = pd.concat(tables).sort_values("label", kind="stable", ignore_index=True)
    return table[["label", *keys, *table.columns.drop(["label", *keys])]]


@dataclass
class _SlopeRounds(Method, ClientHalf):
    """Newton's steps for the slopes. The first three rounds also carry the other sums.

    Each array of a request asks for its own uploads.
    """

    shape: tuple[int, int, int]

    exact = in_blocks = True
    max_rounds = _MOST_ROUNDS

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        return _SlopeServer(self.shape)

    def plan(self, request: Arrays) -> Plan:
        shape, by_measure = self.shape, (len(MEASURES), self.shape[-1])
        totals = {"counts": (4, shape[-1]), "ratios": (5, 4, *shape), "scored": by_measure}
        kinds: dict[str, tuple[tuple[int, ...], dict[str, Any]]] = {
            "line": ((2, *shape), {"slope": (9, *shape)}),
            "totals": ((), totals),
            "wanted": (by_measure, {"moments": (6, *by_measure)}),
            "variances": ((2, *by_measure), {"weighted": (3, *by_measure)}),
        }
        asked = {name: kind for name, kind in kinds.items() if name in request or name == "line"}
        check_arrays(request, {name: kind[0] for name, kind in asked.items()})
        shapes = {name: each for _, uploads in asked.values() for name, each in uploads.items()}
        return Plan(shapes, False, "statistic", counts=("counts",) * ("totals" in request))

    def update(
        self,
        X: Matrix,
        Y: Matrix,
        state: Arrays,
        request: Arrays,
        rng: np.random.Generator,
        weights: Array | None = None,
    ) -> Arrays:
        rows = _scored(state, Y, weights)
        upload = {"slope": rows.slope_sums(request["line"])}
        if "terms" not in state:
            state["terms"] = between.site_terms(rows)
        if "totals" in request:
            upload |= {"counts": rows.counts(), "ratios": rows.ratio_sums()}
            upload["scored"] = 1.0 * (state["terms"][0] > 0)
        if "wanted" in request:
            state["terms"] = state["terms"] * (request["wanted"] > 0)
            upload["moments"] = between.moment_sums(state["terms"])
        if "variances" in request:
            upload["weighted"] = between.weighted_sums(state["terms"], request["variances"])
        return upload


class _SlopeServer(ServerHalf):
    has_result = False

    def __init__(self, shape: tuple[int, int, int]) -> None:
        self._fit, self._n_rounds = SlopeFit(shape), 0
        self._next: Arrays = {"totals": np.zeros(())}
        self._sums = {
            "moments": np.zeros((6, len(MEASURES), shape[-1])),
            "weighted": np.zeros((3, len(MEASURES), shape[-1])),
        }

    def request(self) -> Arrays | None:
        return None if self.has_result else {"line": self._fit.line} | self._next

    def receive(self, total: Total) -> None:
        sums, self._next = total.arrays, {}
        self._sums |= sums
        self._fit.receive(sums["slope"], self._sums["counts"].round())
        if "scored" in sums and (wanted := sums["scored"].round() >= between.FEWEST_SITES).any():
            self._next = {"wanted": 1.0 * wanted}
        elif "moments" in sums:
            self._next = {"variances": between.variances_of(sums["moments"])}
        self._n_rounds += 1
        self.has_result = self._n_rounds == _MOST_ROUNDS or not (self._next or self._fit.open.any())

    def results(self) -> tuple[Array, Array]:
        sums = self._sums
        summary = between.summary_of(sums["scored"].round(), sums["moments"], sums["weighted"])
        return figures(sums["counts"].round(), sums["ratios"], self._fit), summary


class SitePerformance(EvidenceStep):
    """One site's figures, for a forest plot. Only a run without encryption asks for them."""

    disclosure = Disclosure(
        "shows how well the chosen model does at each site",
        "this site's cases and four scores for each label, unless one to four rows have it or "
        "lack it; the result shows them to all sites",
        {
            "figures": "for each label, this site's rows, cases and four scores with intervals",
            "known": "which of those are given",
        },
    )

    def first_state(self, index: int, client: Host) -> Arrays:
        """Return the client's held-out risks with the pooled intercept."""
        return held_out_rows(client, np.array([client.run.stages[index].uses]), 1)

    def _make_method(self, setting: Setting) -> Method:
        return _SiteRow(setting.n_labels)

    def _adopt(self, server: Any, setting: Setting) -> None:
        self.figures_ = np.where(server.sums["known"] > 0, server.sums["figures"], np.nan)


@dataclass
class _SiteRow(OneRound):
    n_labels: int

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return dict.fromkeys(["figures", "known"], (len(FIGURES), self.n_labels))

    def update(
        self,
        X: Matrix,
        Y: Matrix,
        state: Arrays,
        request: Arrays,
        rng: np.random.Generator,
        weights: Array | None = None,
    ) -> Arrays:
        found = local_figures(_scored(state, Y, weights))
        return {"figures": np.where(known := np.isfinite(found), found, 0), "known": 1.0 * known}


def own_figures(client: Host, models: list[int]) -> Array:
    """Return what `SitePerformance` would send, where the rows are."""
    state = held_out_rows(client, np.array([models]), 1)
    return local_figures(_scored(state, as_float64(client.Y), client.data.weights))


def site_table(
    found: dict[Any, Array], performance: pd.DataFrame, multiclass: bool
) -> pd.DataFrame:
    """Tabulate sites' figures, less those that would tell the few cases of the other sites."""
    stacked, totals = np.array(list(found.values())), performance.drop_duplicates("label")
    parts = np.array([stacked[:, 1], stacked[:, 0] - stacked[:, 1]])
    total = np.array([totals["events"], totals["rows"] - totals["events"]])
    for j in range(total.shape[1]):
        counts, whole = (parts[0], total[0]) if multiclass else (parts[:, :, j].T, total[:, j])
        stacked[~(shown_parts(counts, whole) & np.isfinite(whole).all()), 1:, j] = np.nan
    tables = [as_table(each).assign(client=name) for name, each in zip(found, stacked, strict=True)]
    return _by_label(tables, ["client"])
