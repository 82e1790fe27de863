"""What a reader should check before relying on a study or a validation, the gravest first."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skfedfs._phrases import counted
from skfedfs._rows import is_few

#: The usual rules of thumb: for a model's events, and for those of a validation.
_EVENTS_PER_COLUMN, _FEWEST_EVENTS, _TO_VALIDATE = 10, 20, 100
#: Calibration is off if a ratio or a slope is clearly not 1, and this far from it.
_OFF = 1.25
#: Sites differ in their level of risk if observed over expected has this coefficient of variation,
#: and chance is this unlikely a cause.
_SPREAD, _CHANCE = 0.2, 0.01


class Concern(NamedTuple):
    """What was found, of which outcomes, columns or sites, and what to do about it."""

    finding: str
    names: list[str]
    advice: str


def outcome_names(search: Any) -> dict[int, str]:
    """Name the outcomes by their positions. Two classes are one outcome, the second."""
    word = "class" if search.evidence_.multiclass else "outcome"
    names = vars(search).get("label_names_", [f"{word} {each}" for each in search.classes_])
    first = int(search.evidence_.multiclass and len(names) == 2)
    return {j: str(name) for j, name in enumerate(names) if j >= first}


def figures_of(evidence: Bunch) -> pd.DataFrame | None:
    """Return each label's figures at the sites that took part, as far as the search has them."""
    if (table := evidence.performance) is not None:
        return table[table["model"] == "selected"].drop_duplicates("label", keep="last")
    if (table := evidence.labels) is None:
        return None
    table = table.rename(columns={"positives": "events"})
    few = is_few(table["events"]) | is_few(table["rows"] - table["events"])
    return table.assign(events=table["events"].mask(few))


def too_few_events(search: Any) -> Concern:
    """Name the outcomes with under ten events for each pick, or as few rows without one."""
    evidence, table = search.evidence_, figures_of(search.evidence_)
    n_picks = round(evidence.picks["share"].sum())
    if evidence.chosen is not None:
        n_picks = evidence.chosen["pick"].nunique()
    needed = max(_EVENTS_PER_COLUMN * n_picks, _FEWEST_EVENTS)
    return Concern(
        "Too few events for this model",
        [] if table is None or not n_picks else _with_fewer(table, outcome_names(search), needed),
        f"With {counted(n_picks, 'column')} it takes about {needed:,} rows with an "
        "outcome, and as many without.",
    )


def concerns_of(search: Any) -> list[Concern]:
    """List what to check in a fitted search."""
    evidence, names = search.evidence_, outcome_names(search)
    table, flags, between = figures_of(evidence), evidence.flags, evidence.between_sites
    found = [
        Concern(
            "A column nearly gives the labels away",
            evidence.get("leaks") or [],
            "If it is only known after the outcome, leave it out and run the study again.",
        ),
        too_few_events(search),
        Concern(
            "A column looks unlike the other sites'",
            [] if flags is None else [f"{r.column} at {r.client}" for r in flags.itertuples()],
            "Check its unit and its codes.",
        ),
        Concern(
            "A site was lost, and none of its rows count",
            [str(row.client) for row in evidence.clients.itertuples() if row.left_out],
            "",
        ),
    ]
    if evidence.performance is not None:
        found += _about_fit(table, names)
    if between is not None:
        level = between[between["measure"] == "observed_expected"]
        differs = (level["deviation"] > _SPREAD * level["mean"]) & (level["p_value"] < _CHANCE)
        found.append(
            Concern(
                "The level of risk differs between sites",
                _named(level, names, differs),
                "A new site should validate and recalibrate the model before using it.",
            )
        )
    found = [each for each in found if each.names]
    if evidence.columns == []:
        found.insert(0, Concern("No column is related to the outcomes beyond chance", [], ""))
    return found


def concerns_about(table: pd.DataFrame, names: dict[int, str]) -> list[Concern]:
    """List what to check in the table of a validation."""
    few = Concern(
        "Too few events to be sure",
        _with_fewer(table, names, _TO_VALIDATE),
        f"A validation takes about {_TO_VALIDATE} rows with an outcome, and as many without.",
    )
    return [each for each in [*_about_fit(table, names), few] if each.names]


def _about_fit(table: pd.DataFrame, names: dict[int, str]) -> list[Concern]:
    def off(measure: str, side: int) -> list[str]:
        value, low, high = (table[measure + end] for end in ("", "_low", "_high"))
        return _named(
            table,
            names,
            (value > _OFF) & (low > 1) if side > 0 else (value < 1 / _OFF) & (high < 1),
        )

    recalibrate = "Recalibrate the intercept."
    return [
        Concern(
            "Not clearly better than chance", _named(table, names, table["roc_auc_low"] <= 0.5), ""
        ),
        Concern("The risks are too low", off("observed_expected", 1), recalibrate),
        Concern("The risks are too high", off("observed_expected", -1), recalibrate),
        Concern(
            "The risks are too extreme", off("calibration_slope", -1), "See the calibration plot."
        ),
        Concern(
            "The risks vary too little", off("calibration_slope", 1), "See the calibration plot."
        ),
    ]


def _with_fewer(table: pd.DataFrame, names: dict[int, str], needed: int) -> list[str]:
    rarer = np.minimum(table["events"], table["rows"] - table["events"])
    return _named(table, names, ~(rarer >= needed))


def _named(table: pd.DataFrame, names: dict[int, str], marked: pd.Series) -> list[str]:
    return [names[j] for j in table["label"][marked] if j in names]
