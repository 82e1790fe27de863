"""A fitted selector's picks, as a table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from skfedfs._utils import Array
from skfedfs.selectors._base import BaseFederatedSelector, BaseSelector


def best_first(selector: BaseSelector) -> Array:
    """Return the positions of the selected columns, in the order of their ranking."""
    return np.argsort(selector.ranking_)[: selector.get_support().sum()]


def count_picks(selector: BaseFederatedSelector) -> int:
    """Count what is selected, with the columns of a group as one."""
    return len(set(selector._fitted_grouping().groups[selector.get_support()]))


def describe_picks(selector: BaseFederatedSelector, names: Sequence[str]) -> pd.DataFrame:
    """List the selected columns, best first, with how each entered.

    The columns of a group share their ``pick``. ``gain`` and ``p_value`` are NaN unless the
    selector measures what a pick adds. ``gives_away`` marks a column that the labels nearly decide.
    """
    order, grouping = best_first(selector), selector._fitted_grouping()
    groups = grouping.groups[order]
    table = pd.DataFrame(
        {
            "column": [names[j] for j in order],
            "pick": pd.factorize(groups)[0] + 1,
            "gain": np.nan,
            "included": np.isin(groups, grouping.included),
            "curve": False,
            "p_value": np.nan,
            "gives_away": False,
            "partner": "",
        }
    )
    return table.assign(**selector._details(order, table["pick"].to_numpy() - 1, names))
