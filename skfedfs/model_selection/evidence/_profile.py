"""A profile of the raw columns, and a check of one client's columns against the others'."""

import re
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skfedfs._data import Data
from skfedfs._rows import is_few
from skfedfs._utils import Array
from skfedfs.federation import (
    Arrays,
    Disclosure,
    Host,
    Method,
    Run,
    Setting,
    check_arrays,
    simulate,
)
from skfedfs.model_selection._evidence_step import EvidenceStep, names_in
from skfedfs.model_selection.evidence._profile_sums import FEWEST_VALUES, PROFILE, profile_method
from skfedfs.model_selection.evidence._small_cells import shown_parts
from skfedfs.summaries import words

#: A level is odd beyond this many of the others' deviations, and a spread beyond this factor.
_LEVEL, _SPREAD = 3.0, 4.0
#: Above this kurtosis, as with rare words, a column's spread differs much by chance.
_HEAVY_TAILS = 8.0
_FLAGS = ["client", "column", "sign", "mean", "deviation", "others_mean", "others_deviation"]


class ColumnProfile(EvidenceStep):
    """Describes each column. A row counts once, whatever its weight."""

    disclosure = Disclosure(
        "describes each column",
        "for each column, how many rows have a value, and sums that give its level, spread and "
        "shape; without a secure sum, the result shows all sites where this one's stand out",
        words.MOMENTS
        | {"shape": "sums that give each column's level, spread, skew and tails here"},
    )

    def _make_method(self, setting: Setting) -> Method:
        return profile_method(setting.n_features)

    def _adopt(self, server: Any, setting: Setting) -> None:
        self.table_ = server.result

    def _export(self) -> Arrays:
        return {"table": self.table_}

    def _import(self, arrays: Arrays, setting: Setting) -> None:
        check_arrays(arrays, {"table": (len(PROFILE), setting.n_features)})
        self.table_ = arrays["table"]


def profile_table(run: Run, index: int) -> pd.DataFrame:
    """Tabulate the profile of all rows. ``low`` and ``high`` are the values of a column of two."""
    pooled = _named(run.step(index).table_)
    deviation, two = np.sqrt(pooled.variance), _has_two_values(pooled)
    reach = np.sqrt(pooled.skewness**2 + 4) * np.array([[-1], [1]])
    values = pooled.mean + deviation * (pooled.skewness + reach) / 2
    low, high = np.where(two, np.where(np.abs(values) < 1e-9 * deviation, 0, values), np.nan)
    profile = {
        "column": names_in(run.start),
        "gaps": 1 - pooled.count / (sum(run.sizes.values()) or np.nan),  # which no client knows
        "mean": pooled.mean,
        "deviation": deviation,
        "skewness": pooled.skewness,
        "between_sites": pooled.between.clip(0, 1),
        "low": low,
        "high": high,
    }
    return pd.DataFrame(profile)


def variables_in(profile: pd.DataFrame) -> list[list[str]]:
    """List the sets of 0/1 columns, like ``sex=F``, that are the categories of one variable."""
    is_mark = (profile["low"] == 0) & np.isclose(profile["high"], 1)
    marks, sources = profile[is_mark].set_index("column")["mean"], defaultdict(list)
    for name in marks.index:  # the variable's name and the category's may both hold "="
        for sign in re.finditer("=", name):
            sources[name[: sign.start()]].append(name)
    return [each for each in sources.values() if np.isclose(marks[each].sum(), 1)]  # unlike tags


def counts_in(profile: pd.DataFrame, n_rows: int) -> Array:
    """Count each column's values, and if it has two, the higher and the lower."""
    recorded = n_rows * (1 - profile["gaps"].fillna(0))
    higher = recorded * (profile["mean"] - profile["low"]) / (profile["high"] - profile["low"])
    return np.array([recorded, higher, recorded - higher]).round()


def shown_profile(profile: pd.DataFrame, n_rows: int) -> pd.DataFrame:
    """Blank the columns that a few rows set apart, and the share of a few missing values."""
    counts, profile = counts_in(profile, n_rows), profile.copy()
    shown = np.all(~is_few(counts), axis=0)
    for members in (profile["column"].isin(each).to_numpy() for each in variables_in(profile)):
        shown[members] &= shown_parts(counts[1, members, None], counts[0, members][:1])
    profile.loc[is_few(n_rows - counts[0]), "gaps"] = np.nan
    profile.loc[~shown, "gaps":] = np.nan
    return profile


def profile_evidence(run: Run, stages: list[int]) -> dict[str, Any]:
    """Tabulate the profile, and the flags of the clients that were profiled apart."""
    totals, names, n_rows = run.step(stages[0]).table_, names_in(run.start), sum(run.sizes.values())
    flags = [
        row
        for index in stages[1:]
        for row in _flags(
            run.ids[run.stages[index].fold.clients[0]], run.step(index).table_, totals, names
        )
    ]
    profile = shown_profile(profile_table(run, stages[0]), n_rows)
    shown = np.vstack([np.where(profile["gaps"].isna(), n_rows, totals[0]), totals[1:]])
    return {
        "profile": profile,
        "profile_totals": np.where(profile["mean"].isna(), np.nan, shown).tolist(),
        "flags": pd.DataFrame(flags, columns=_FLAGS),
    }


def own_flags(client: Host, totals: Any) -> pd.DataFrame:
    """Check a client's own columns against the totals, where they are."""
    own = simulate(ColumnProfile(), Data(client.X, client.Y), seed=0).table_
    rows = _flags(client.name, own, np.array(totals, dtype=np.float64), names_in(client.run.start))
    return pd.DataFrame(rows, columns=_FLAGS)


def _named(table: Array) -> Bunch:
    return Bunch(**dict(zip(PROFILE, table, strict=True)))


def _has_two_values(profile: Bunch) -> Array:
    """No other distribution has a kurtosis as low as its squared skewness plus one."""
    return (profile.variance > 0) & (profile.kurtosis < (profile.skewness**2 + 1) * (1 + 1e-8))


def _flags(client: Any, table: Array, totals: Array, names: list[str]) -> list[tuple[Any, ...]]:
    """List the columns in which one client stands apart from all the others together.

    Where the others disagree among themselves, as they do if one of them is odd, it takes more.
    """
    own, pooled = _named(table), _named(totals)
    rest = _named(totals - table)  # of use in the rows that add up
    count, judged = np.maximum(rest.count, 1), np.maximum(np.rint(rest.judged), 1)
    mean = pooled.mean + own.count * (pooled.mean - own.mean) / count
    squares = pooled.count * pooled.variance - own.count * own.variance
    apart = own.count * count / np.maximum(pooled.count, 1) * (own.mean - mean) ** 2
    deviation = np.sqrt(np.maximum(squares - apart, 0) / count)

    usual = rest.log_spread / judged
    discord = np.sqrt(np.maximum(rest.log_spread_squared / judged - usual**2, 0))
    excess = own.log_spread - usual
    odd_spread = (own.judged > 0) & (np.abs(excess) > np.maximum(np.log(_SPREAD), 3 * discord))
    signs = {
        "constant": own.variance == 0,
        "wider": odd_spread & (excess > 0),
        "narrower": odd_spread & (excess < 0),
        "level": np.abs(own.mean - mean) > _LEVEL * deviation,
    }
    sign = np.select(list(signs.values()), list(signs), "")
    fair = (own.count >= FEWEST_VALUES) & (rest.judged > 0.5) & ~_has_two_values(pooled)
    fair &= rest.log_kurtosis / judged < np.log(_HEAVY_TAILS)
    return [
        (client, names[j], str(sign[j]), own.mean[j], own.variance[j] ** 0.5, mean[j], deviation[j])
        for j in np.flatnonzero(fair & (sign != ""))
    ]
