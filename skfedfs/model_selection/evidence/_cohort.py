"""The cohort: the rows that were left out, and the model's columns by outcome."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skfedfs._data import LEFT_OUT
from skfedfs._rows import blocks, is_few
from skfedfs._utils import Array, Matrix, dense
from skfedfs.federation import Arrays, Disclosure, Host, Method, Run, Setting
from skfedfs.model_selection._evidence_step import EvidenceStep
from skfedfs.model_selection.evidence._profile import profile_table, variables_in
from skfedfs.model_selection.evidence._small_cells import shown_parts
from skfedfs.summaries import OneRound

_MOST_COLUMNS = 60


class Cohort(EvidenceStep):
    """Describes the rows with and without each label. A row counts once, whatever its weight.

    It uses the profile of all rows, and then the step before the final model if there is one.
    """

    disclosure = Disclosure(
        "describes the rows with and without each label",
        "how many rows were left out, and for each label the level and spread of the model's "
        "columns among the rows with it and without",
        {
            "dropped": "how many rows were left out of the study, for each reason",
            "patients": "how many different patients the rows stand for",
            "sides": "for each label, how many rows have it and how many do not",
            "recorded": "among those, how many have a value in each of the model's columns",
            "marked": "among those, how many have the higher value of a column with two values",
            "powers": "among those, the sums of each column and of its squares",
        },
    )

    def method_in(self, run: Run, index: int) -> Method:
        """Describe the model's raw columns, in units that the profile gives."""
        profile, *before = run.stages[index].uses
        columns = _raw_columns(run, before[0] if before else None)[:_MOST_COLUMNS]
        facts = profile_table(run, profile).iloc[columns]
        two = facts["low"].notna().to_numpy()
        centre = facts["low"].fillna(facts["mean"]).to_numpy()
        unit = (facts["high"] - facts["low"]).fillna(facts["deviation"]).replace(0, 1).to_numpy()
        return _Sums(run.start.n_labels, columns, centre, unit, two)

    def first_state(self, index: int, client: Host) -> Arrays:
        """Return what only the reader of the client's rows knows."""
        groups, dropped = client.data.groups, client.data.left_out
        return {
            "dropped": np.array([dropped.get(reason, 0) for reason in LEFT_OUT], dtype=np.float64),
            "patients": np.array(float(client.n_rows if groups is None else len(set(groups)))),
        }

    def _make_method(self, setting: Setting) -> Method:
        return _Sums(setting.n_labels, *np.zeros((4, 0), dtype=np.intp))

    def _adopt(self, server: Any, setting: Setting) -> None:
        self.sums_ = server.sums


def _raw_columns(run: Run, index: int | None) -> Array:
    """Return the raw columns behind what a stage gives out, the best first."""
    columns = None
    while index is not None:
        step, index = run.step(index), run.stages[index].after
        if (sources := step.source_columns()) is None:
            return np.zeros(0, dtype=np.intp)
        if columns is None and step.role == "selector":
            sources = sources[np.argsort(step.ranking_[sources])]
        columns = sources if columns is None else sources[columns]
    return np.arange(run.start.n_features) if columns is None else pd.unique(columns)


@dataclass
class _Sums(OneRound):
    """The sums have a row for the rows with each label, then those without, then all rows."""

    n_labels: int
    columns: Array
    centre: Array
    unit: Array
    two_valued: Array

    @property
    def counts(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(name for name in self.shapes if name not in ("patients", "powers"))

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        shape = 2 * self.n_labels + 1, len(self.columns)
        by_column = {"sides": shape[:1], "recorded": shape, "marked": shape, "powers": (2, *shape)}
        return {"dropped": (len(LEFT_OUT),), "patients": ()} | (by_column if shape[1] else {})

    def update(
        self,
        X: Matrix,
        Y: Matrix,
        state: Arrays,
        request: Arrays,
        rng: np.random.Generator,
        weights: Array | None = None,
    ) -> Arrays:
        if not len(self.columns):
            return dict(state)
        sums, sizes = np.zeros((3, *self.shapes["recorded"])), np.zeros(self.shapes["sides"])
        for x, y in blocks(X, Y, width=4 * (len(self.columns) + self.n_labels)):
            z, y = (dense(x[:, self.columns]) - self.centre) / self.unit, dense(y)
            sides, known = 1.0 * np.vstack([y.T == 1, y.T == 0, np.ones(len(y))]), ~np.isnan(z)
            z = np.where(known, z, 0)
            sums += [sides @ each for each in (known, z, z * z)]
            sizes += sides.sum(axis=1)
        marked = (sums[1] * self.two_valued).round()
        return state | {"sides": sizes, "recorded": sums[0], "marked": marked, "powers": sums[1:]}


def left_out_of(run: Run, index: int) -> pd.DataFrame:
    """Tabulate the rows that were left out for each reason, with NaN for a few."""
    counts = run.step(index).sums_["dropped"].round()
    table = pd.DataFrame({"reason": LEFT_OUT, "rows": np.where(is_few(counts), np.nan, counts)})
    return table[counts > 0].reset_index(drop=True)


@np.errstate(all="ignore")
def cohort_of(run: Run, index: int, profile: pd.DataFrame, labels: Array) -> pd.DataFrame | None:
    """Tabulate the columns by outcome, for the labels and the columns that may be shown at all."""
    method: Any = run.method(index)
    if not len(method.columns):
        return None
    sums, n_labels = run.step(index).sums_, run.start.n_labels
    recorded, marked = sums["recorded"].round(), sums["marked"].round()
    level, square = sums["powers"] / recorded
    deviation = method.unit * np.sqrt((square - level**2).clip(0) * recorded / (recorded - 1))
    found = np.array([
        recorded,
        np.where(method.two_valued, marked, np.nan),
        method.centre + method.unit * level,
        deviation,
    ])[:, :-1].reshape(4, 2, n_labels, -1)  # fmt: skip

    names = profile["column"].to_numpy()[method.columns]
    whole = profile_table(run, run.stages[index].uses[0])
    variables = [np.isin(names, members) for members in variables_in(whole)]
    shown, counted = np.zeros((2, *found.shape[1:]), dtype=bool)
    missing = sums["sides"].round()[:, None] - recorded
    for j in labels:
        sides = [np.arange(n_labels)] * 2 if run.start.multiclass else [[j], [j, n_labels + j]]
        on, both = (_shown(recorded, marked, rows, variables) for rows in sides)
        shown[:, j] = on, on & both
        counted[:, j] = ~is_few(_with_rest(missing, sides[1])).any(axis=1)
    # A few missing values would follow from the counts, and from an exact share.
    found[:2, ~counted] = np.nan
    rough = method.centre + method.unit * level[:-1].reshape(shown.shape).round(2)
    found[2] = np.where(method.two_valued & ~counted, rough, found[2])
    found[3, ..., method.two_valued] = np.nan
    found[:, ~(shown & profile["mean"].notna().to_numpy()[method.columns])] = np.nan
    side, label, column = np.indices(shown.shape).reshape(3, -1)
    table = {"label": label, "column": names[column], "outcome": 1 - side}
    table |= dict(zip(["rows", "count", "mean", "deviation"], found.reshape(4, -1), strict=True))
    return pd.DataFrame(table).iloc[np.lexsort([side, column, label])].reset_index(drop=True)


def _with_rest(counts: Array, sides: Any) -> Array:
    """Return for each column its counts on these sides, and that among all other rows."""
    return np.vstack([counts[sides], counts[-1] - counts[sides].sum(axis=0)]).T


def _shown(recorded: Array, marked: Array, sides: Any, variables: list[Array]) -> Array:
    """Mark the columns that may be shown for these sides, beside the figures of all rows."""
    recorded, marked = _with_rest(recorded, sides), _with_rest(marked, sides)
    shown = np.all(~is_few(np.hstack([recorded, marked, recorded - marked])), axis=1)
    for members in variables:
        if members.any():
            parts = np.where(shown[members, None], marked[members], np.nan)
            shown[members] = shown_parts(parts, recorded[members].max(axis=0))
    return shown
