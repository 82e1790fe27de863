"""What an exact forward selection tells its user, when the sums show that it may mislead."""

import warnings
from typing import Any

from skfedfs._advice import option
from skfedfs._phrases import columns_named
from skfedfs.federation import Setting
from skfedfs.summaries import WildValueWarning


class SiteEffectWarning(UserWarning):
    """Labels hardly vary within sites, so a selected column may only tell the sites apart."""


def warn_of_findings(server: Any, site_effects: str, setting: Setting) -> None:
    """Warn of what the finished server half found."""
    if site_effects == "auto" and not server.terms.per_site:
        warnings.warn(
            "The labels hardly vary within any client, so columns were compared across clients, "
            "and one can be picked only for telling them apart. If the clients are shards of one "
            f"population, say so with {option('site_effects', 'keep')}.",
            SiteEffectWarning,
            stacklevel=2,
        )
    if len(columns := server.sums.wild):
        warnings.warn(
            "At some site, a few far values make up nearly all the variance of "
            f"{columns_named(columns, setting.feature_names)}, which hides what the other rows "
            f"say from a linear search. Use {option('terms', 'curves')}, and declare any code for "
            "a missing value, such as 9999.",
            WildValueWarning,
            stacklevel=2,
        )
    if server.design.terms == "pairs" and server.n_leaders < setting.n_features:
        warnings.warn(
            f"The {setting.n_features:,} columns have too many pairs to scan, so only those with "
            f"one of the {server.n_leaders:,} best columns were tried. Two columns that matter "
            "only together may be missed. Select among fewer columns to try every pair.",
            stacklevel=2,
        )
