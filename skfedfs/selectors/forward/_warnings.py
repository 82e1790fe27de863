"""What an exact forward selection tells its user, when the sums show that it may mislead."""

import warnings
from typing import Any

import numpy as np

from skfedfs._advice import option
from skfedfs._utils import Array
from skfedfs.federation import Setting
from skfedfs.selectors._grouping import title
from skfedfs.summaries import WildValueWarning

_MOST_NAMED = 8


class SiteEffectWarning(UserWarning):
    """A selected column mostly tells sites apart, so it may say nothing about their rows."""


def warn_of_findings(server: Any, picked: Array, setting: Setting) -> None:
    """Warn of what the finished server half found. `picked` marks the selected columns."""

    def listed(columns: Array, shares: Array | None = None) -> str:
        titles = [
            title(j, setting.feature_names) + ("" if shares is None else f" ({shares[j]:.0%})")
            for j in columns[:_MOST_NAMED]
        ]
        more = f" and {len(columns) - len(titles)} more" if len(columns) > len(titles) else ""
        return f"column{'s' * (len(columns) > 1)} {', '.join(titles)}{more}"

    if len(columns := np.flatnonzero(picked & (server.site_shares > 0))):
        warnings.warn(
            "Much of the variance lies between sites, more than their labels explain, in the "
            f"selected {listed(columns, server.site_shares)}. Such a column can be picked only "
            "for telling sites apart, which is of no use at any one site or at a new one. Use "
            f"{option('site_effects', 'remove')}.",
            SiteEffectWarning,
            stacklevel=2,
        )
    if len(columns := np.flatnonzero(server.wild > 0)):
        warnings.warn(
            f"At some site, a few far values make up nearly all the variance of {listed(columns)}, "
            'which hides what the other rows say. If they are a code for "missing", such as 9999, '
            "make them gaps. Otherwise put FederatedScaler(robust=True, clip=5) first, as "
            "`skfedfs select --scale --robust --clip 5` does.",
            WildValueWarning,
            stacklevel=2,
        )
    if getattr(server, "n_leaders", setting.n_features) < setting.n_features:
        warnings.warn(
            f"The {setting.n_features:,} columns have too many pairs to scan, so only those with "
            f"one of the {server.n_leaders:,} best columns were tried. Two columns that matter "
            "only together may be missed. Select among fewer columns to try every pair.",
            stacklevel=2,
        )
