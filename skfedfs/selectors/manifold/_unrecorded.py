"""Labels that some rows or clients do not record, for methods that upload one score per column.

A column that matters for such a label scores only where it is recorded, and an average over all
clients would dilute it. So a first round, the census, finds how widely each label is recorded.
Later requests carry a boost for each label, which makes up for the rows that lack it.
"""

import numpy as np

from skfedfs._rows import blocks, count_recorded
from skfedfs._utils import Array, Matrix, dense
from skfedfs.federation import Arrays, check_arrays
from skfedfs.selectors.manifold._centered import center_varying_columns

#: Rows added above and below the line in every ratio of all rows to recording rows. A label that
#: far fewer rows record is then not made up for, since that would mostly magnify noise.
_PRIOR_ROWS = 50
#: A client boosts a label only if it has this many rows with it, and as many without.
_LEAST_COUNT = 5
#: A covariance speaks for a label with what its square has above this many times that of chance.
_CHANCE = 4
_LARGEST_BOOST = 1e12


def census_request() -> Arrays:
    """Return the request that asks how widely each label is recorded."""
    return {"census": np.ones(())}


def check_request(request: Arrays, shapes: dict[str, tuple[int, ...]], n_labels: int) -> None:
    """Refuse all but a census, or a boost beside arrays of these shapes."""
    if "census" in request:
        check_arrays(request, {"census": ()})
        return
    check_arrays(request, shapes | {"boost": (n_labels,)})
    if not 1 <= request["boost"].min() <= request["boost"].max() <= _LARGEST_BOOST:
        raise ValueError(f"A label's boost must lie between 1 and {_LARGEST_BOOST:g}.")


def boost(n_recorded: Array) -> Array:
    """Return the factor that brings each label up to the most widely recorded one."""
    factors = (n_recorded.max() + _PRIOR_ROWS) / (n_recorded.clip(0) + _PRIOR_ROWS)
    return np.where(n_recorded > 0, factors.clip(1, _LARGEST_BOOST), 1.0)


def row_worth(Y: Matrix) -> Array:
    """Weigh each row by the rarest label that it records, and by zero if it records none."""
    worth = 1 / np.maximum(count_recorded(Y), 1)
    parts = [(_recorded(block) * worth).max(axis=1) for (block,) in blocks(Y, width=Y.shape[1])]
    return np.concatenate(parts)


def fill(Y: Array, stretch: Array | None = None) -> Array:
    """Return the labels that any row records, with its mean where a row does not.

    That shrinks a label's covariances by the share of rows that record it. Its deviations are
    stretched to undo this, or else by the factors given.
    """
    recorded = ~np.isnan(Y)
    counts = recorded.sum(axis=0)
    if stretch is None:
        stretch = _stretch(counts, len(Y))
    means = np.nansum(Y, axis=0) / np.maximum(counts, 1)
    # In this form a label that is not stretched keeps its values to the last bit.
    filled = np.where(recorded, Y + (stretch - 1) * (Y - means), means)
    return filled.compress(counts > 0, axis=1)


def strength(Y: Array) -> Array:
    """Return the share of each label's covariances that `fill` leaves: 1 if it has no gap."""
    counts = np.count_nonzero(~np.isnan(Y), axis=0)
    return counts * _stretch(counts, len(Y)) / len(Y)


def lift(X: Matrix, Y: Array, boosts: Array) -> Array:
    """Return for each column that varies the mean boost of the labels that it goes with."""
    counts = np.minimum((Y == 1).sum(axis=0), (Y == 0).sum(axis=0))
    extra = np.where(counts >= _LEAST_COUNT, boosts - 1, 0)[~np.isnan(Y).all(axis=0)]
    Z, labels = center_varying_columns(X, scale="standard")[1], fill(Y)
    labels -= labels.mean(axis=0)
    chance = np.square(labels).sum(axis=0)
    evidence = np.maximum(np.square(Z.transposed_dot(labels)) - _CHANCE * chance, 0)
    # The last term keeps a column that barely beats chance from getting the whole boost.
    return 1 + evidence @ extra / (evidence.sum(axis=1) + chance.max())


def _stretch(counts: Array, n_rows: int) -> Array:
    return (n_rows + _PRIOR_ROWS) / (counts + _PRIOR_ROWS)


def _recorded(Y: Matrix) -> Array:
    return ~np.isnan(dense(Y))
