"""Choosing what to show so that no count of a few rows appears, or follows by subtraction."""

import numpy as np

from skfedfs._rows import is_few
from skfedfs._utils import Array


def shown_parts(parts: Array, total: Array) -> Array:
    """Mark the parts of a known total that may be shown.

    `parts` has a row for each, such as a site, and a column for each kind of row that is counted.
    A part with NaN is hidden already. If the hidden ones and those not listed together hold a few
    rows of a kind, the smallest other part with that kind is hidden as well.
    """
    shown = np.all(~(is_few(parts) | np.isnan(parts)), axis=1)
    while (few := is_few(total - parts[shown].sum(axis=0))).any():
        if not len(others := np.flatnonzero(shown & (parts[:, few.argmax()] > 0.5))):
            return np.zeros_like(shown)
        shown[others[parts[others].sum(axis=1).argmin()]] = False
    return shown


def shown_labels(counts: Array, multiclass: bool) -> Array:
    """Mark the labels whose `counts` of rows with and without them may be shown."""
    shown = np.all(~is_few(counts), axis=0)
    return shown & shown_parts(counts[0, :, None], counts[0].sum()[None]) if multiclass else shown
