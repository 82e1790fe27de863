"""The new rows about which a study can say nothing."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch

from skfedfs._advice import option
from skfedfs._utils import Array
from skfedfs.model_selection import FederatedGridSearchCV
from skfedfs.tables import covered, listed

#: A value is far outside beyond this many times the width of the study's usual range.
_REACH = 5


def rows_without_risk(result: Any, data: Bunch, file: Any, accept: Any) -> Array:
    """Mark the rows with no data or a value far outside the study's, and warn of them."""
    X, names = data.data, data.feature_names
    if sparse.issparse(X) or not names or covered(accept, ["*"]):
        return np.zeros(X.shape[0], dtype=bool)
    low, high, reach = ranges_of(result, names, accept)
    far, empty = (low - reach > X) | (high + reach < X), np.isnan(X).all(axis=1)
    # Well below a positive range, 0 and -1 are codes for a missing value.
    floor = np.where(low > 0, low - reach / (4 * _REACH), -np.inf)
    far |= (floor > X) & (X <= 0) & (np.trunc(X) == X)
    if len(rows := np.flatnonzero(far.any(axis=1))):
        at, columns = far[rows[0]].argmax(), [names[j] for j in np.flatnonzero(far.any(axis=0))]
        warnings.warn(
            f"{file}: {len(rows):,} of {len(X):,} rows get no risk, for values of "
            f"{listed(columns)} far outside what the study saw. Row {rows[0] + 1} has "
            f"{X[rows[0], at]:g}, where {low[at]:.3g} to {high[at]:.3g} is usual. Say in a site "
            f"file what that means, or give {option('accept', columns)}.",
            stacklevel=3,
        )
    if empty.any():
        warnings.warn(
            f"{file}: {empty.sum():,} of {len(X):,} rows get no risk, since all of the study's "
            f"columns are missing there. The first is row {empty.argmax() + 1}.",
            stacklevel=3,
        )
    return far.any(axis=1) | empty


def ranges_of(result: Any, names: list[str], accept: Any) -> tuple[Array, Array, Array]:
    """Return the ends of each column's usual range, and how far beyond them a value gets a risk."""
    ranges, accepted, unknown = _usual_ranges(result), covered(accept, names), (-np.inf, np.inf)
    ends = [unknown if name in accepted else ranges.get(name, unknown) for name in names]
    low, high = np.reshape(ends, (-1, 2)).T
    return low, high, np.where(high > low, _REACH * (high - low), np.inf)


def _usual_ranges(result: Any) -> dict[str, tuple[float, float]]:
    """Return for each raw column the range that held nearly all of the study's values."""
    if not isinstance(result, FederatedGridSearchCV) or result.evidence_.profile is None:
        return {}
    profile = result.evidence_.profile
    reach, is_two = 2.33 * profile.deviation, profile.low.notna()
    # Of two values, the rarer may be many deviations away.
    low = profile.low.where(is_two, profile["mean"] - reach)
    high = profile.high.where(is_two, profile["mean"] + reach)
    return dict(zip(profile.column, zip(low, high, strict=True), strict=True))
