"""A logistic model's odds ratios, for changes that are stated in the columns' own units."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skfedfs._rows import is_few
from skfedfs._utils import dense
from skfedfs.classifiers import FederatedLogisticRegression
from skfedfs.model_selection._evidence_step import names_in
from skfedfs.model_selection.evidence._profile import counts_in, variables_in
from skfedfs.summaries import OFTEN_MISSING

_COLUMNS = ["label", "column", "odds_ratio", "low", "high", "change", "level"]
#: The share of the intervals that may miss.
_MISSES = 0.05
#: A step, in deviations, that is too small for a scaler to clip.
_NUDGE = 2.0**-6


class _Change(NamedTuple):
    """One column's move between two values as the model gets them. Another may move back."""

    column: int
    start: float
    end: float
    words: str
    back: int | None = None


def number(value: float, digits: int = 3) -> str:
    """Spell a number to a few significant digits, without an exponent if it is of everyday size."""
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if 1e3 <= abs(rounded) < 1e12 else f"{rounded:g}"


def effects_of(steps: list[Any], evidence: Bunch, profile: Any) -> pd.DataFrame | None:
    """Return each label's odds ratios, if the fitted steps end in a logistic model.

    `profile` is whole, or None. A label or a value that only a few rows have gets no ratio.
    """
    if not (steps and isinstance(steps[-1], FederatedLogisticRegression)):
        return None
    table = _effects(steps, evidence, profile)
    if evidence.labels is not None:
        table = table[table["label"].isin(shown_in(evidence.labels))]
    if profile is not None:
        n_rows = evidence.clients["rows"].sum()
        counts, names = counts_in(profile, n_rows), profile["column"]
        rare, seldom_missing = names[is_few(counts).any(axis=0)], names[is_few(n_rows - counts[0])]
        missing = table["change"].astype(str).str.startswith("missing against")
        raw = table["column"].map(dict(zip(_names(steps), _sources(steps, names), strict=True)))
        table = table[~(raw.isin(rare) | missing & raw.isin(seldom_missing))]
    return table.reset_index(drop=True)


def shown_in(labels: pd.DataFrame) -> np.ndarray:
    """Return the positions of the labels whose counts are not hidden."""
    return np.flatnonzero(labels["positives"].notna())


def _names(steps: list[Any]) -> list[str]:
    names = list(vars(steps[0]).get("feature_names_in_", names_in(steps[0].setting_)))
    for step in steps[:-1]:
        names = list(step.get_feature_names_out(names))
    return names


def _sources(steps: list[Any], raw_names: pd.Series) -> np.ndarray:
    """Name the raw column behind each of the model's, such as that of an imputer's indicator."""
    names = raw_names.to_numpy()
    for step in steps[:-1]:
        if (sources := step.source_columns()) is None:
            return np.array(_names(steps))
        names = names[sources]
    return names


def _effects(steps: list[Any], evidence: Bunch, profile: pd.DataFrame | None) -> pd.DataFrame:
    model, picks, names = steps[-1], evidence.chosen, _names(steps)
    if not names:
        return pd.DataFrame(columns=_COLUMNS)
    levels = levels_of(steps, evidence)
    if profile is None:  # so the columns' own units are not known
        table = model.effects(level=levels)
        words = "upper against lower quartile" if model.terms == "curves" else "1 SD above the mean"
        at = table["column"].to_numpy()
        return table.assign(column=np.array(names)[at], change=words, level=levels[at])[_COLUMNS]

    bent = set() if picks is None else set(picks["column"][picks["curve"]])
    changes = _changes(steps, profile, names, bent)
    start, end = np.zeros((2, len(changes), len(names)))
    own = {each.column: each for each in reversed(changes)}
    for row, change in enumerate(changes):
        start[row, change.column], end[row, change.column] = change.start, change.end
        if (back := change.back) is not None:
            start[row, back], end[row, back] = own[back].end, own[back].start
    at, texts = np.array([c.column for c in changes]), np.array([c.words for c in changes])
    table = model.contrast(start, end, levels[at])
    row = table["row"].to_numpy()
    table = table.assign(column=np.array(names)[at[row]], change=texts[row], level=levels[at[row]])
    return table.loc[table["change"] != "", _COLUMNS].reset_index(drop=True)


def levels_of(steps: list[Any], evidence: Bunch) -> np.ndarray:
    """Widen the intervals of k picks among d, so that only 5% of those miss.

    That is the false coverage rate of Benjamini and Yekutieli (2005). Forced columns were no picks.
    """
    picks, names = evidence.chosen, _names(steps)
    if picks is None:
        return np.full(len(names), 1 - _MISSES)
    first = next(step for step in steps if step.role == "selector")
    ids = first.feature_groups
    n_candidates = first.n_features_in_ if ids is None else pd.Series(ids).nunique()
    forced = picks["pick"][picks["included"]].nunique()
    share = (picks["pick"].nunique() - forced) / max(n_candidates - forced, 1)
    plain = np.isin(names, picks["column"][picks["included"]])
    return 1 - _MISSES * np.where(plain, 1, min(share, 1))


def _changes(
    steps: list[Any], profile: pd.DataFrame, names: list[str], bent: set[str]
) -> list[_Change]:
    """Choose the changes to show. A reference category's has no words, and is not shown."""
    model, columns = steps[-1], profile.set_index("column")
    marks = _landmarks(steps, profile, names)
    marked = model.terms == "curves" and not any(step.fills_missing for step in steps)
    references, changes = _references(profile, names), []
    for j, name in enumerate(names):
        if name not in columns.index:
            changes.append(_Change(j, marks[0, j], marks[1, j], "missing against recorded"))
            continue
        column = columns.loc[name]
        if name in references:
            usual = references[name]
            words = "" if usual == name else f"against {usual or 'the categories not listed'}"
            back = names.index(usual) if usual and words else None
            changes.append(_Change(j, marks[0, j], marks[1, j], words, back))
            continue
        if np.isfinite(column["low"]):
            off, on = number(column["low"], 6), number(column["high"], 6)
            words = "yes against no" if (off, on) == ("0", "1") else f"{on} against {off}"
            changes.append(_Change(j, marks[0, j], marks[1, j], words))
        elif model.terms != "curves":
            words = f"per {number(column['deviation'] or 1)} more"
            changes.append(_Change(j, marks[0, j], marks[1, j], words))
        else:
            changes += _along_curve(j, model.knots_[:, j], marks[:, j], column, name in bent)
        if marked and column["gaps"] > OFTEN_MISSING:
            changes.append(_Change(j, marks[0, j], np.nan, "missing against " + _usual(column)))
    return changes


def _usual(column: pd.Series) -> str:
    return number(column["low" if np.isfinite(column["low"]) else "mean"])


def _along_curve(
    j: int, knots: np.ndarray, marks: np.ndarray, column: pd.Series, bent: bool
) -> Iterator[_Change]:
    """Compare the quartiles or, if the effect bends, the 10th and 90th centile with the median."""
    knots = pd.Series(knots).ffill().bfill().fillna(marks[0]).to_numpy()
    pairs = [(a, b) for a, b in knots[[[3, 1], [3, 5]] if bent else [[2, 4]]] if a != b]
    unit = _NUDGE * (column["deviation"] or 1) / (marks[2] - marks[0] or np.nan)
    for start, end in pairs or [(knots[0], knots[-1])]:
        low, high = (column["mean"] + (value - marks[0]) * unit for value in (start, end))
        low, high = (0 if abs(v) < 1e-6 * column["deviation"] else v for v in (low, high))
        known = np.isfinite(unit)
        words = f"{number(high)} against {number(low)}" if known else "between its quantiles"
        yield _Change(j, start, end, words)


def _landmarks(steps: list[Any], profile: pd.DataFrame, names: list[str]) -> np.ndarray:
    """Return, as the model gets them, a usual value of each column, a step up, and a nudge up."""
    two, step = profile["low"].notna(), profile["deviation"].replace(0, 1)
    usual = profile["low"].where(two, profile["mean"])
    up = profile["high"].where(two, usual + step)
    # The last row is missing, to find what an imputer's indicators become.
    values = np.array([usual, up, usual + _NUDGE * step, np.nan * usual])
    for each in steps[:-1]:
        values = dense(each._apply(values))
    added = ~np.isin(names, profile["column"])
    values[1, added] = values[3, added]
    return values[:3]


def _references(profile: pd.DataFrame, names: list[str]) -> dict[str, str | None]:
    """Map each 0/1 column that is a category, like ``sex=F``, to the one it is compared with.

    If the model has all categories of a variable, that is the commonest. Otherwise it is None,
    for the categories that the model lacks.
    """
    shares = profile.set_index("column")["mean"].round(9)
    references: dict[str, str | None] = {}
    for members in variables_in(profile):
        usual = shares[members].idxmax() if set(members) <= set(names) else None
        references |= dict.fromkeys(members, usual)
    return references
