"""The opening rounds in which clients agree on a centre and a scale for each column.

The first round finds each column's order of magnitude, from logarithms. Later ones sum moments in
those units. So every number sent is of modest size whatever the units of X, which is what
fixed-point encryption and screening need.
"""

import warnings

import numpy as np
from scipy import sparse

from skfedfs._advice import option
from skfedfs._phrases import columns_named
from skfedfs._rows import blocks, n_stored
from skfedfs._utils import Array, Matrix
from skfedfs.federation import Arrays, Plan
from skfedfs.summaries import WildValueWarning, column_sums, spread_of, wild_columns

#: The round of magnitudes, and at most three of moments.
MAX_ROUNDS = 4
_LARGEST_LOG = 700.0
#: An average below this may be rounding error.
_SMALL = 1e-8
#: A column is spoilt if clients with wild values hold more than this share of its variance.
_WILD_SHARE = 0.8


def summarise(X: Matrix, request: Arrays) -> Arrays:
    """Return a client's three numbers for each column, to be averaged by row count.

    With the moments comes ``wild``: the column's variance if a few far values make it up, or 0.
    """
    n_rows = X.shape[0]
    parts = blocks(X, width=2 * n_stored(X) / n_rows)
    counts, logs = np.sum([_nonzero_sums(block, not request) for (block,) in parts], axis=0)
    if not request:
        magnitudes = [logs / np.maximum(counts, 1), counts > 0, np.zeros(len(logs))]
        return {"summary": np.column_stack(magnitudes)}
    sums = column_sums(X, request["centre"], request["scale"])
    if not np.isfinite(sums["xx"]).all():
        raise FloatingPointError("the squares overflow")
    variance = spread_of(n_rows, sums["x"], sums["xx"]) / n_rows
    with np.errstate(over="ignore", invalid="ignore"):
        wild = wild_columns(X, variance * request["scale"] ** 2)
    summary = np.column_stack([sums["x"], sums["xx"], counts]) / n_rows
    return {"summary": summary, "wild": wild * variance}


def plan(request: Arrays, n_features: int) -> Plan:
    """Describe what `summarise` returns."""
    shapes = {"summary": (n_features, 3), **({"wild": (n_features,)} if request else {})}
    return Plan(shapes, nature="statistic", compressible=False, notes=("wild",))


def _nonzero_sums(X: Matrix, with_logs: bool) -> Array:
    """Count each column's entries that are not zero, and sum the logarithms of their sizes."""
    sums = np.zeros((2, X.shape[1]))
    if sparse.issparse(X):
        columns, values = X.indices[X.data != 0], X.data[X.data != 0]
        sums[0] = np.bincount(columns, minlength=X.shape[1])
        if with_logs:
            sums[1] = np.bincount(columns, np.log(np.abs(values)), X.shape[1])
    else:
        sums[0] = (X != 0).sum(axis=0)
        if with_logs:
            sums[1] = np.log(np.abs(X) + (X == 0)).sum(axis=0)
    return sums


class Scaler:
    """The server's running estimate of each column's centre and scale.

    The centre is the mean. The squared scale is the variance over the share of entries that are
    not zero: the usual standard deviation for a dense column, but the size of a typical entry
    for a rare word, which would otherwise be blown up. At the end all scales are multiplied by
    one number that gives rows a mean squared length of 1.
    """

    def __init__(self, n_features: int, enabled: bool) -> None:
        self.centre, self.scale = np.zeros(n_features), np.ones(n_features)
        self.done = not enabled
        #: The columns whose scale is set by a few far values.
        self.wild = np.zeros(n_features, dtype=bool)
        self._magnitudes = self.scale
        self._rounds = 0

    def request(self) -> Arrays:
        """Return what `summarise` needs."""
        return {"centre": self.centre, "scale": self.scale} if self._rounds else {}

    def receive(self, total: Arrays) -> None:
        """Take the average of the clients' summaries."""
        summary = total["summary"]
        self._rounds += 1
        if self._rounds == 1:
            self._take_magnitudes(summary[:, 0], summary[:, 1].clip(0))
        else:
            self._take_moments(summary[:, 0], summary[:, 1], summary[:, 2].clip(0))
            variance = spread_of(1.0, summary[:, 0], summary[:, 1])
            self.wild = total["wild"] > _WILD_SHARE * variance + _SMALL

    def _take_magnitudes(self, logs: Array, seen: Array) -> None:
        usual = logs.sum() / (seen.sum() + _SMALL)  # stands in for a column that nobody has
        logs = np.where(seen > _SMALL, logs / np.maximum(seen, _SMALL), usual)
        self.scale = self._magnitudes = np.exp(logs.clip(-_LARGEST_LOG, _LARGEST_LOG))

    def _take_moments(self, mean: Array, square: Array, filled: Array) -> None:
        variance = spread_of(1.0, mean, square)
        self.centre = self.centre + self.scale * mean
        scale = self.scale * np.sqrt((variance + _SMALL) / (filled + _SMALL))
        # A spread that is lost beside an offset shows in another round, about the new centre.
        lost = (variance < _SMALL) & (filled > 0.5)
        self.done = not lost.any() or self._rounds == MAX_ROUNDS
        if self.done:
            scale = np.where(lost, self._magnitudes, scale)  # these are constant
            scale *= np.sqrt(max(1.0, float(variance @ (self.scale / scale) ** 2)))
        self.scale = scale


def warn_of_wild_columns(columns: Array, names: tuple[str, ...] | None) -> None:
    """Name the columns, if any, whose scale is set by a few far values."""
    if not len(columns):
        return
    warnings.warn(
        "A few far values make up nearly all the variance of "
        f"{columns_named(columns.tolist(), names)}, so the model will hardly use the other "
        'values. If they are a code for "missing", such as 9999, make them NaN. Otherwise put '
        f"FederatedScaler first, with {option('robust', True)} and {option('clip', 5)}.",
        WildValueWarning,
        stacklevel=2,
    )
