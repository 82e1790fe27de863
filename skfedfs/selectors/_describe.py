"""A fitted selector's picks, as a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd


def describe_picks(selector: Any, names: Sequence[str]) -> pd.DataFrame:
    """List the selected columns, best first, with how each entered.

    The columns of a group share their ``pick``. ``gain`` and ``p_value`` are NaN unless the
    selector measures what a pick adds. ``gives_away`` marks a column that the labels nearly decide.
    """
    order = np.argsort(selector.ranking_)[: selector.get_support().sum()]
    grouping = selector._fitted_grouping()
    groups = grouping.groups[order]
    picks = pd.factorize(groups)[0]
    gains = np.r_[getattr(selector, "gains_", ()), np.full(len(order), np.nan)]
    partners = dict(np.reshape(getattr(selector, "pairs_", ()), (-1, 2)).tolist())
    return pd.DataFrame(
        {
            "column": [names[j] for j in order],
            "pick": picks + 1,
            "gain": gains[picks],
            "included": np.isin(groups, grouping.included),
            "curve": np.isin(order, getattr(selector, "curves_", ())),
            "p_value": getattr(selector, "p_values_", np.full(len(names), np.nan))[order],
            "gives_away": np.isin(order, getattr(selector, "giveaways_", ())),
            "partner": [names[partners[j]] if j in partners else "" for j in order.tolist()],
        }
    )
