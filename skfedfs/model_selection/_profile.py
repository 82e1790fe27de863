"""A profile of the raw columns, and a check of one client's columns against the others'."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skfedfs._data import Data
from skfedfs._utils import Array
from skfedfs.federation import (
    Arrays,
    Disclosure,
    Federation,
    Fold,
    Host,
    Method,
    Run,
    Setting,
    Stage,
    check_arrays,
    simulate,
)
from skfedfs.model_selection._evidence_step import EvidenceStep, names_in
from skfedfs.model_selection._profile_sums import FEWEST_VALUES, PROFILE, profile_method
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


def profile_stages(run: Run, clients: list[str], federation: Federation) -> list[Stage]:
    """Profile all rows and, unless encryption is to hide them, each client's."""
    apart = [] if run.encrypted or len(clients) < 2 else clients
    folds = [Fold(), *(Fold(clients=(name,), held_out=True) for name in apart)]
    step = ColumnProfile(federation)
    return [Stage("profile", step, fold=fold, owner=run.estimator) for fold in folds]


def profile_evidence(run: Run, stages: list[int]) -> dict[str, Any]:
    """Tabulate the profile, and the flags of the clients that were profiled apart."""
    if not stages:
        return {"profile": None, "profile_totals": None, "flags": None}
    totals, names = run.step(stages[0]).table_, names_in(run.start)
    pooled = _named(totals)
    deviation, two = np.sqrt(pooled.variance), _has_two_values(pooled)
    reach = np.sqrt(pooled.skewness**2 + 4) * np.array([[-1], [1]])
    values = pooled.mean + deviation * (pooled.skewness + reach) / 2
    low, high = np.where(two, np.where(np.abs(values) < 1e-9 * deviation, 0, values), np.nan)
    profile = {
        "column": names,
        "gaps": 1 - pooled.count / sum(run.sizes.values()),
        "mean": pooled.mean,
        "deviation": deviation,
        "skewness": pooled.skewness,
        "between_sites": pooled.between.clip(0, 1),
        "low": low,
        "high": high,
    }
    flags = [
        row
        for index in stages[1:]
        for row in _flags(
            run.ids[run.stages[index].fold.clients[0]], run.step(index).table_, totals, names
        )
    ]
    return {
        "profile": pd.DataFrame(profile),
        "profile_totals": totals.tolist(),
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
