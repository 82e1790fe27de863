"""Finding the knots of curves, in two rounds for most tables.

The first round gives each column's mean and deviation. The second counts and sums its values in
the bins of a grid that those two place, so the bins hold the same rows in any unit. A knot is the
mean of the bin that holds its quantile, which is exact for a value that repeats. A crowded bin, as
a wild value or a long tail leaves, is divided in the same way in a further round. Knots are saved
and shown, so a bin of a few rows is joined with its neighbours towards the median.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skfedfs._rows import FEWEST_ROWS
from skfedfs._utils import Array, Matrix
from skfedfs.federation import Arrays, ClientHalf, Method, Plan, Total, check_arrays
from skfedfs.summaries._chaining import Summary
from skfedfs.summaries._curves import LEVELS, Curves
from skfedfs.summaries._moments import Moments, spread_of
from skfedfs.summaries._sums import added, mean_of, weighted_blocks

#: The bins of a grid, of which the outer two are open, and how many make one deviation.
_BINS, _PER_DEVIATION = 32, 5
#: Where on the grid the mean lies. It is no round number, so that no typed value is on an edge.
_MIDDLE = _BINS / 2 - np.pi / 100
#: A bin is crowded if it holds more than one part in so many of its column.
_PARTS = 5
_LARGEST = np.finfo(np.float64).max


def _edges(grids: Array) -> Array:
    """Return the edges of grids, whose rows are the two limits, the start and the step."""
    low, high, start, step = grids[:, :, None]
    return np.hstack([low, (start + step * np.arange(1, _BINS)).clip(low, high), high])


def _origins(grids: Array) -> Array:
    """Return for each bin a point about which its sums do not cancel: 0, or else near the mean."""
    edges, mean = _edges(grids), grids[2] + _MIDDLE * grids[3]
    low, high = edges[:, :-1], edges[:, 1:]
    return np.minimum(np.maximum(low, mean[:, None]), high) * ((low > 0) | (high < 0))


@dataclass
class CurveKnots(Method, ClientHalf):
    """Finds the `result` from which `Curves` is made. NaN is left out."""

    n_features: int

    exact = in_blocks = merges = True
    max_rounds = 7
    memory_advice = "Use fewer columns."

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the result."""
        return Curves.ROWS, self.n_features

    def server(self, sizes: list[int], rng: np.random.Generator) -> Summary:
        return _KnotServer(self)

    def plan(self, request: Arrays) -> Plan:
        if not request:
            shapes = Moments(self.n_features).plan({}).shapes | {"weight": (1,)}
            return Plan(shapes, averaged=False, nature="statistic", counts=("n",))
        columns = request.get("columns", np.zeros(0))
        check_arrays({"columns": columns}, {"columns": (columns.size,)}, np.int64)
        rest = {name: array for name, array in request.items() if name != "columns"}
        check_arrays(rest, {"grids": (4, len(columns))})
        valid = (columns >= 0) & (columns < self.n_features) & (request["grids"][3] > 0)
        if not (valid.all() and 0 < len(columns) <= _PARTS * self.n_features):
            raise ValueError("The request's 'grids' are not ranges of columns.")
        shapes = dict.fromkeys(["bins", "bin_sums", "bin_squares"], (len(columns), _BINS))
        return Plan(dict(shapes), averaged=False, nature="statistic", counts=("bins",))

    def memory(self, sizes: list[int], n_workers: int, density: float | None) -> float:
        return 8 * self.n_features * _BINS * (12 + 8 * n_workers)

    def update(
        self,
        X: Matrix,
        Y: Matrix,
        state: Arrays,
        request: Arrays,
        rng: np.random.Generator,
        weights: Array | None = None,
    ) -> Arrays:
        if not request:
            weight = np.array([X.shape[0] if weights is None else weights.sum()], dtype=np.float64)
            return Moments(self.n_features).update(X, Y, state, {}, rng, weights) | {
                "weight": weight
            }
        columns, grids = request["columns"], request["grids"]
        origins = _origins(grids).ravel()
        made = 0 if sparse.issparse(X) else 16 * len(columns)  # small blocks stay in the cache
        return added(
            _binned(block, columns, grids, origins, w)
            for block, w in weighted_blocks(X, weights=weights, width=made)
        )


def _binned(
    block: Matrix, columns: Array, grids: Array, origins: Array, weights: Array | None
) -> Arrays:
    """Count and sum each column's values by the bins of its grid. Zeros are left out."""
    if sparse.issparse(block):
        block = block[:, columns]
        values, at, grids = block.data, block.indices.astype(np.intp), grids[:, block.indices]
        weights = None if weights is None else np.repeat(weights, np.diff(block.indptr))
    else:
        values, at = block.take(columns, axis=1), np.arange(len(columns))  # stays in C order
        weights = None if weights is None else np.repeat(weights, len(columns))
    low, high, start, step = grids
    with np.errstate(over="ignore", invalid="ignore"):
        cells = np.minimum(np.maximum((values - start) / step, 0.0), _BINS - 1) + at * _BINS
        inside = (low <= values) & (values < high) & (values != 0)
        cells = np.where(inside, cells, len(origins)).astype(np.intp).ravel()
        values = values.ravel() - origins.take(cells, mode="clip")
        weighted = values if weights is None else values * weights
        parts = {"bins": weights, "bin_sums": weighted, "bin_squares": weighted * values}
    return {
        name: np.bincount(cells, part, len(origins) + 1)[:-1].reshape(-1, _BINS).astype(np.float64)
        for name, part in parts.items()
    }


class _KnotServer(Summary):
    """Keeps the bins that need no dividing, as rows: column, count, mean, and 1 if of one value."""

    def __init__(self, method: CurveKnots) -> None:
        self._method, self._rounds = method, 0
        self._bins: list[Array] = []

    def receive(self, total: Total) -> None:
        sums, width = total.arrays, self._method.n_features
        self.n_rows, self._rounds = total.n_rows, self._rounds + 1
        if not self.asked:
            n, self._weight = sums["n"], sums["weight"][0]
            self._counts, mean = n, mean_of(sums["x"], n)
            # Where an offset has cancelled the deviation, a wide grid finds it in the next round.
            deviation = np.sqrt(mean_of(spread_of(n, sums["x"], sums["xx"]), n))
            deviation = np.where(deviation > 0, deviation, np.where(mean, 1e-5 * np.abs(mean), 1))
            limit = np.full(width, _LARGEST)
            self._ask(np.arange(width), -limit, limit, mean, deviation)
            return
        n, edges = sums["bins"], _edges(self.asked["grids"])
        if (n < 0).any():
            raise ValueError("A histogram has a negative count. A client has sent wrong sums.")
        if self._rounds == 2:
            zeros = self._counts - n.sum(axis=1)
            self._bins.append(np.array([np.arange(width), zeros, [0] * width, [1] * width]))
        columns = np.broadcast_to(self.asked["columns"][:, None], n.shape)
        mean = _origins(self.asked["grids"]) + mean_of(sums["bin_sums"], n)
        spread = spread_of(n, sums["bin_sums"], sums["bin_squares"], mean)
        crowded = (_PARTS * n > (1 + 1e-9) * self._counts[columns]) & (spread > 0)
        crowded &= self._rounds < self._method.max_rounds
        self._bins.append(np.array([columns, n, mean, spread == 0])[:, ~crowded])
        if crowded.any():
            parts = columns, edges[:, :-1], edges[:, 1:], mean, np.sqrt(mean_of(spread, n))
            self._ask(*(part[crowded] for part in parts))
        else:
            self.result, self.has_result = self._summary(), True

    def _ask(self, columns: Array, low: Array, high: Array, mean: Array, deviation: Array) -> None:
        step = deviation / _PER_DEVIATION
        grids = np.array([low, high, mean - _MIDDLE * step, step])
        self.asked = {"columns": columns.astype(np.int64), "grids": grids}

    def _summary(self) -> Array:
        width, bins = self._method.n_features, np.hstack(self._bins)
        bins = bins[:, bins[1] > 1e-9 * self._counts[bins[0].astype(np.intp)]]
        columns, n, values, tied = bins[:, np.lexsort(bins[[2, 0]])]
        columns = columns.astype(np.intp)
        # Whole weights count rows. With others, a row is taken to have the mean weight.
        row = self._weight / self.n_rows if (np.abs(n - n.round()) > 1e-9 * n).any() else 1.0
        least = FEWEST_ROWS * row * (1 - 1e-9)

        def mean(of: Array, weights: Array) -> Array:
            return mean_of(*(np.bincount(columns, each, width) for each in (of * weights, weights)))

        summary, seen = np.zeros(self._method.shape), np.unique(columns)
        knots = summary[: len(LEVELS)]
        shares = np.cumsum(n / np.bincount(columns, n)[columns])
        at = shares.searchsorted(np.add.outer(LEVELS, range(len(seen))) - 1e-9)
        knots[:, seen] = _joined_means(at, columns, n, values, (tied > 0) & (n >= least), least)
        # A column that is nearly all one value runs from the mean below it to the mean above. A
        # side of a few rows counts only if the column would otherwise be lost.
        flat, common = knots[0] == knots[-1], knots[0, columns]
        sides = n * [values < common, values > common]
        sizes = np.array([np.bincount(columns, side, width) for side in sides])
        counts = flat & (sizes > 0) & ((sizes >= least) | (sizes.max(axis=0) < least))
        for end, side, reaches in zip((0, -1), sides, counts, strict=True):
            knots[end, reaches] = mean(values, side)[reaches]
        # A few missing values get no term, whose weights would tell those rows' labels.
        recorded = np.where(self._weight - self._counts < least, 1, self._counts / self._weight)
        summary[len(LEVELS)] = np.round(1 - recorded, 12)
        for row, shape in enumerate(Curves(summary).shapes(values, columns)):
            summary[row - 6] = centre = mean(shape, n)
            summary[row - 3] = np.sqrt(mean((shape - centre[columns]) ** 2, n) * recorded)
        return summary


def _joined_means(
    at: Array, columns: Array, n: Array, values: Array, common: Array, least: float
) -> Array:
    """Return the rising means of the bins `at` each level, joined with others up to `least` rows.

    On meeting a `common` value it takes that alone, since a mean would give the few others away.
    """
    first, last = columns.searchsorted(columns[at]), columns.searchsorted(columns[at], "right") - 1
    low, high, size, lower = at, at, n[at], np.array(LEVELS)[:, None] <= 0.5
    for _ in range(FEWEST_ROWS - 1):
        up = (size < least) & (high < last) & (lower | (low == first))
        down = (size < least) & (low > first) & ~up
        low, high = low - down, high + up
        new, grown = np.where(up, high, low), up | down
        low, high = np.where(grown & common[new], new, [low, high])
        size = size + grown * n[new]
    steps = np.arange(FEWEST_ROWS)[:, None, None]
    bins = np.minimum(low + steps, high)
    weights = n[bins] * (low + steps <= high)
    return np.sort(values[low] + np.average(values[bins] - values[low], 0, weights), axis=0)
