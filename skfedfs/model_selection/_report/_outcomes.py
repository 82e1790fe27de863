"""Gathering what the report of a study shows about each outcome."""

import math
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skfedfs._rows import FEWEST_ROWS
from skfedfs.federation import steps_of
from skfedfs.model_selection._equation import curve_table, model_table
from skfedfs.model_selection._report._axes import Axis
from skfedfs.model_selection._report._page import MEASURES, by_label, records
from skfedfs.model_selection.evidence._concerns import figures_of, outcome_names
from skfedfs.model_selection.evidence._effects import effects_of, levels_of
from skfedfs.model_selection.evidence._profile import shown_profile

_MOST_EFFECTS, _MOST_CURVES, _MOST_IN_EQUATION, _MOST_INTERCEPTS = 60, 30, 100, 20
Row = dict[str, Any]


def outcomes_of(search: Any) -> list[Bunch]:
    """Return each outcome's part of every table. Two classes are one outcome, the second."""
    evidence, names, n_labels = search.evidence_, outcome_names(search), len(search.classes_)
    best = vars(search).get("best_estimator_")
    steps = [] if best is None else [step for _, step in steps_of(best)]
    effects = (
        evidence.effects if "effects" in evidence else effects_of(steps, evidence, evidence.profile)
    )
    if effects is not None:
        places = {name: j for j, name in names.items()} | {j: j for j in names}
        effects = effects.assign(label=effects["label"].map(places))
    equation, curves, n_rows = None, None, evidence.clients["rows"].sum()
    if effects is not None and steps[-1].n_features_in_ <= _MOST_IN_EQUATION:
        with suppress(ValueError):  # a step of another package has no equation
            equation, curves = model_table(best), curve_table(best, levels_of(steps, evidence))
    if equation is not None and curves is not None and (profile := evidence.profile) is not None:
        # The weights and knots of a column that a few rows set apart would describe those rows.
        hidden = profile["column"][shown_profile(profile, n_rows)["mean"].isna()]
        curves = curves[~curves["column"].isin(hidden)]
        equation = None if equation["column"].isin(hidden).any() else equation
    tables = {key: evidence[key] for key in ("performance", "between_sites", "sites", "cohort")}
    tables |= {"calibration": evidence.calibration, "decisions": evidence.decision_curve}
    tables |= {"effects": effects, "equation": equation, "curves": curves}
    split = {key: by_label(table, n_labels) for key, table in tables.items()}
    figures = {row["label"]: row for row in records(figures_of(evidence))}
    return [
        _outcome(search, j, name, figures.get(j), {key: rows[j] for key, rows in split.items()})
        for j, name in names.items()
    ]


def _outcome(search: Any, j: int, name: str, figures: Row | None, own: Row) -> Bunch:
    evidence = search.evidence_
    whole = [row for row in own["performance"] if row["model"] != "selected"]
    between = {row["measure"]: row for row in own["between_sites"]}
    found = Bunch(
        name=name,
        figures=figures,
        whole=whole[-1] if whole else None,
        between=between,
        partly_recorded=bool(whole or own["performance"])
        and own["performance"][0]["rows"] < evidence.clients["rows"].sum(),
        effects=[],
        has_details=False,
    )
    if figures and not math.isfinite(figures["events"]):
        return found
    places = {column: at for at, column in enumerate(evidence.columns or [])}

    def place(column: str) -> int:
        return places.get(column, len(places))

    forest = _forest(own["performance"][0], own["sites"], between) if between else None
    drawn = [(key, list(rows)) for key, rows in groupby(own["curves"], itemgetter("column"))]
    found.update(
        points=[each for each in own["calibration"] if each["rows"] >= FEWEST_ROWS],
        decisions=own["decisions"],
        forest=forest,
        cohort=_cohort(own["cohort"], evidence.profile),
        effects=sorted(_clearest(own["effects"]), key=lambda each: place(each["column"])),
        n_effects=len(own["effects"]),
        curves=sorted(drawn, key=lambda each: place(each[0]))[:_MOST_CURVES],
        odds_axis=_odds_axis(own["curves"]),
        equation=own["equation"] and _equation(search, j, own["equation"], own["sites"], place),
    )
    found.has_details = any(found[key] for key in ("points", "forest", "effects", "equation"))
    return found


def _forest(total: Row, sites: list[Row], between: dict[str, Row]) -> Row:
    def with_cells(row: Row) -> Row:
        cells = [[row[each.name + end] for end in ("", "_low", "_high")] for each in MEASURES]
        return row | {"cells": cells}

    hidden = [row for row in sites if row["rows"] and math.isnan(row["events"])]
    without = [row for row in sites if row["events"] == 0 and row["observed_expected_high"] > 1]
    shown = [row for row in sites if row["events"] > 0 or row["observed_expected_high"] <= 1]
    summaries = [between[each.name] for each in MEASURES]
    top = 1.2 * max(np.nan_to_num([0.01, *(row["brier"] for row in [total, *shown])]))
    return {
        "sites": [*map(with_cells, shown)],
        "n_hidden": len(hidden),
        "n_without": len(without),
        "total": with_cells(total),
        "mean": any(math.isfinite(each["mean"]) for each in summaries)
        and [[each["mean"], each["low"], each["high"]] for each in summaries],
        "new": [[math.nan, each["new_low"], each["new_high"]] for each in summaries],
        "axes": [
            Axis(low, high, 16, 136, each.name == "observed_expected")
            for each in MEASURES
            for low, high in [each.limits or (0, top)]
        ],
    }


def _cohort(rows: list[Row], profile: pd.DataFrame | None) -> list[Row]:
    facts = {each["column"]: each for each in records(profile)} if rows else {}
    return [
        facts[on["column"]] | {"sides": [on, off]}
        for on, off in zip(rows[::2], rows[1::2], strict=True)
    ]


def _clearest(effects: list[Row]) -> list[Row]:
    """Keep the effects whose interval, or else ratio, lies farthest from 1."""

    def nearness(effect: Row) -> float:
        ends = np.nan_to_num([effect["low"], effect["high"]], nan=effect["odds_ratio"])
        return min(1 / max(ends[0], 1e-300), ends[1])

    kept = sorted(range(len(effects)), key=lambda at: nearness(effects[at]))[:_MOST_EFFECTS]
    return [effects[at] for at in sorted(kept)]


def _odds_axis(points: list[Row]) -> Axis:
    """Return one scale for an outcome's curves, so that a weak one looks flat."""
    logs = np.log([1, *(each["odds_ratio"] for each in points)]).clip(-6, 6)
    low, high = np.exp([min(logs.min() - 0.3, -0.8), max(logs.max() + 0.3, 0.8)])
    return Axis(low, high, 98, 6, logarithmic=True)


def _equation(
    search: Any, j: int, rows: list[Row], sites: list[Row], place: Callable[[str], int]
) -> Row:
    """Write each column's pieces as the points that they join."""
    model, columns = steps_of(search.best_estimator_)[-1][1], []
    for name, group in groupby(
        (r for r in rows if r["kind"] in ("value", "missing")), itemgetter("column")
    ):
        *pieces, missing = group
        points = [(p["at_least"], p["constant"] + p["slope"] * p["at_least"]) for p in pieces[1:]]
        ends = {"below": pieces[0]["slope"], "above": pieces[-1]["slope"]}
        constants = {"constant": pieces[0]["constant"], "missing": missing["constant"]}
        columns.append({"name": name, "points": points} | ends | constants)
    at = j - len(search.classes_) + len(model.intercept_)
    # A site's intercept tells how many events it has.
    open_sites = [str(row["client"]) for row in sites if math.isfinite(row["events"])]
    own = [(k, model.site_intercepts_[k][at]) for k in open_sites if k in model.own_parts]
    return {
        "intercept": model.intercept_[at],
        "sites": own if len(own) <= _MOST_INTERCEPTS else [],
        "columns": sorted(columns, key=lambda each: place(each["name"])),
        "width": max([1, *(len(each["points"]) for each in columns)]),
    }
