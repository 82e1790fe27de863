"""A logistic model's odds ratios, for changes that are stated in the columns' own units."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from skfedfs._utils import Array

#: A curve is shown at this many deviations on either side of the mean.
_REACH = 1.5
_OTHERS = "against the other categories"


def number(value: float, digits: int = 3) -> str:
    """Spell a number to a few significant digits, without an exponent if it is of everyday size."""
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if 1e3 <= abs(rounded) < 1e12 else f"{rounded:g}"


def effects_of(steps: list[Any], profile: pd.DataFrame | None) -> pd.DataFrame:
    """Return each label's odds ratios, with the column's ``name`` and the ``change`` in words."""
    *before, model = steps
    names = getattr(steps[0], "feature_names_in_", None)
    names = [f"x{j}" for j in range(steps[0].n_features_in_)] if names is None else list(names)
    if profile is None:  # so the columns' own units are not known
        for step in before:
            names = step.get_feature_names_out(names)
        table = model.effects()
        return table.assign(name=np.array(names)[table["column"]], change="1 SD above the mean")

    values, words = _landmarks(profile)
    for step in before:
        if step.role == "selector":
            words = words[:, step.get_support()]
        values, names = step._apply(values), step.get_feature_names_out(names)
        if added := values.shape[1] - words.shape[1]:  # the imputer's indicators
            values[:, -added:] = np.array([[0], [1], [0], [0]])
            words = np.hstack(
                [words, np.full((3, added), "missing against recorded", dtype=object)]
            )
    # A column of two values has one effect, even if its filled gaps gave it a knot.
    bent = np.isfinite(model.knots_).any(axis=0) & (words[1] != words[2])
    parts = []
    for row, shown in enumerate([~bent, bent, bent]):
        table = model.effects(values[0], values[row + 1])
        table = table[shown[table["column"]]]
        at = table["column"].to_numpy()
        parts.append(table.assign(name=np.array(names, dtype=object)[at], change=words[row, at]))
    table = pd.concat(parts).sort_values(["label", "column"], kind="stable", ignore_index=True)
    return _compare_categories(table, profile)


def _compare_categories(table: pd.DataFrame, profile: pd.DataFrame) -> pd.DataFrame:
    """Restate the effects of 0/1 columns that are the categories of one column, like ``sex=F``.

    One cannot be switched on while the others stay. If the model lacks some categories, those are
    what a weight compares with. If it has all, only differences of weights mean anything, and
    their intervals would need covariances between columns, which the model does not keep.
    """
    for shares in _categories(profile):
        rows = table["name"].isin(shares.index)
        if table["name"][rows].nunique() < len(shares):
            alone = table["name"][rows].nunique() == 1
            table.loc[rows, "change"] = _OTHERS if alone else "against the unselected categories"
            continue
        logs, share = np.log(table["odds_ratio"][rows]), table["name"][rows].map(shares)
        mean = (share * logs).groupby(table["label"][rows]).transform("sum")
        table.loc[rows, "odds_ratio"] = np.exp((logs - mean) / (1 - share))
        table.loc[rows, ["low", "high"]] = np.nan
        table.loc[rows, "change"] = _OTHERS
    return table


def _categories(profile: pd.DataFrame) -> Iterator[pd.Series]:
    """Yield the shares of each set of 0/1 columns that have one source, and add up to 1.

    The source's name and the category's may both hold "=". Tags do not add up to 1.
    """
    is_mark = (profile["low"] == 0) & np.isclose(profile["high"], 1)
    marks, sources = profile[is_mark].set_index("column")["mean"], defaultdict(list)
    for name in marks.index:
        for sign in re.finditer("=", name):
            sources[name[: sign.start()]].append(name)
    for names in dict.fromkeys(map(tuple, sources.values())):
        if np.isclose((shares := marks[list(names)]).sum(), 1):
            yield shares


def _landmarks(profile: pd.DataFrame) -> tuple[Array, Array]:
    """Return four values of each raw column, and words for the changes from the first.

    They are a reference, one step up from it, and a low and a high value for a curve.
    """
    values, words = [], []
    for column in profile.itertuples():
        mean, step = column.mean, float(f"{column.deviation or 1:.2g}")
        if np.isfinite(column.low):
            off, on = number(column.low, 6), number(column.high, 6)
            values.append([column.low, column.high, column.high, column.high])
            words.append(
                ["yes against no" if (off, on) == ("0", "1") else f"{on} against {off}"] * 3
            )
            continue
        places = int(1 - np.floor(np.log10(step)))
        middle, low, high = (round(mean + reach * step, places) for reach in (0, -_REACH, _REACH))
        low = max(low, 0.0) if mean > 0 and column.skewness > 1 else low  # as for counts
        values.append([middle, middle + step, low, high])
        against = [f"{number(each, 12)} against {number(middle, 12)}" for each in (low, high)]
        words.append([f"per {number(step)} more", *against])
    return np.array(values).T, np.array(words, dtype=object).T
