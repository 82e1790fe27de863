"""Pooled quantiles from summed histograms, which do not depend on how the rows are split.

The first round counts each column's values by sign and order of magnitude. Each later one divides
the *bracket* that holds a wanted order statistic into even bins, and gives the shortest decimal in
it a bin of its own, so that a typed or repeated value is found exactly. Brackets are ranges of
*keys*: integers in the order of the floats. Only counts are sent, never a minimum or a maximum.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skfedfs._utils import Array, Matrix
from skfedfs.federation import Arrays, ClientHalf, Method, Plan, Total, check_arrays
from skfedfs.summaries._chaining import Summary
from skfedfs.summaries._sums import weighted_blocks, whole

_BINS = 256


def _keys(values: Array) -> Array:
    bits = np.abs(np.asarray(values, dtype=np.float64)).view(np.int64)
    sign = np.asarray(values, dtype=np.float64).view(np.int64) >> 63
    return (bits ^ sign) - sign


def _values(keys: Array) -> Array:
    return np.sign(keys) * np.abs(keys).view(np.float64)


_POWERS = _keys(np.r_[2.0 ** np.arange(-16, 33), 2.0**64, np.finfo(np.float64).max])
#: Zero and one have bins of their own. No bin holds both signs.
_FIRST_EDGES = np.unique(np.r_[-_POWERS, 0, 1, _keys(np.ones(1)) + 1, _POWERS, _POWERS[-1] + 1])
#: The first bin of a key, by its sign and exponent. Zero and one are in the bin before.
_FIRST_BINS = np.searchsorted(_FIRST_EDGES, (np.arange(-2048, 2048) << 52) + 1, side="right") - 1


def _shortest(low: Array, high: Array) -> Array:
    """Return the key of the number with the fewest digits in each bracket."""
    shape, start, best = low.shape, _values(low).ravel(), low.flatten()
    at, low, high = np.arange(len(best)), low.ravel(), high.ravel()
    with np.errstate(all="ignore"):
        leading = np.floor(np.log10(np.abs(start)))
        for digits in range(-1, 15):
            places = digits - leading[at]
            unit, found = 10.0 ** np.abs(places), np.zeros(len(at), dtype=bool)
            whole = np.floor(np.where(places > 0, start[at] * unit, start[at] / unit))
            whole = np.array([whole, whole + 1])
            for guess in _keys(np.nan_to_num(np.where(places > 0, whole / unit, whole * unit))):
                inside = (low[at] <= guess) & (guess < high[at])
                best[at[inside]], found = guess[inside], found | inside
            if not len(at := at[~found & np.isfinite(places)]):
                break
    return best.reshape(shape)


def _edges(brackets: Array) -> Array:
    """Return the edges of the bins of brackets, which are rows of a column and two keys."""
    low, high = brackets[:, 1:2], brackets[:, 2:3]
    even = low + np.minimum(((high - low - 1) // _BINS + 1) * np.arange(_BINS + 1), high - low)
    guess = _shortest(low, high)
    return np.sort(np.hstack([even, guess, guess + 1]), axis=1)


@dataclass
class Quantiles(Method, ClientHalf):
    """Finds the quantiles at `levels`, as NumPy interpolates them. NaN is left out.

    The `result` has a row for each level, and then one of each column's count.
    """

    n_features: int
    levels: tuple[float, ...]

    exact = in_blocks = merges = True
    memory_advice = "Use fewer columns."
    #: A quantile is off by at most this share of its column's interquartile range.
    tolerance = 1e-4
    #: Whether the outer quartiles are sought again among the values that are not the median.
    beside_ties = False

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the result."""
        return len(self.levels) + 1, self.n_features

    def server(self, sizes: list[int], rng: np.random.Generator) -> Summary:
        return _BracketServer(self)

    def plan(self, request: Arrays) -> Plan:
        shape = self.n_features, len(_FIRST_EDGES) - 1
        if request:
            count = np.size(request.get("brackets", ())) // 3
            check_arrays(request, {"brackets": (count, 3)}, np.int64)
            column, low, high = request["brackets"].T
            inside = (_FIRST_EDGES[0] <= low) & (low < high) & (high <= _FIRST_EDGES[-1])
            valid = inside & ((low > 0) | (high <= 0)) & (column >= 0) & (column < self.n_features)
            if not (valid.all() and 0 < count <= (2 * len(self.levels) + 2) * self.n_features):
                raise ValueError("The request's 'brackets' are not ranges of columns.")
            shape = count, _BINS + 2
        return Plan({"bins": shape}, averaged=False, nature="statistic", counts=("bins",))

    def memory(self, sizes: list[int], n_workers: int, density: float | None) -> float:
        per_column = len(_FIRST_EDGES) + (len(self.levels) + 2) * _BINS * (density or 1)
        return 8 * self.n_features * per_column * (4 + 3 * n_workers)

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
            parts = weighted_blocks(
                X, weights=weights, width=0 if sparse.issparse(X) else 3 * X.shape[1]
            )
            return {"bins": sum(_magnitudes(*part) for part in parts)}  # type: ignore[dict-item]
        brackets = request["brackets"]
        edges = _values(_edges(brackets))
        below = np.zeros(edges.shape)
        starts = np.flatnonzero(np.diff(brackets[:, 0], prepend=-1, append=-1)).tolist()
        for block, w in weighted_blocks(X, weights=weights):
            columns = _sorted_columns(block, brackets[starts[:-1], 0], w)
            for (values, running), start, end in zip(columns, starts[:-1], starts[1:], strict=True):
                places = values.searchsorted(edges[start:end])
                below[start:end] += places if running is None else running[places]
        return {"bins": np.diff(below, axis=1)}


class Quartiles(Quantiles):
    """Finds each column's quartiles, and its median between them.

    A value that fills the middle of a column, as an imputed one does, draws the quartiles together.
    If it more than halves their range, the outer two are those of the column's other values.
    """

    beside_ties = True

    def __init__(self, n_features: int) -> None:
        super().__init__(n_features, (0.25, 0.5, 0.75))


def _sorted_columns(
    block: Matrix, columns: Array, weights: Array | None
) -> Iterator[tuple[Array, Array | None]]:
    """Yield each column's values in order, NaN last, and the weight before each if rows have any.

    No bracket holds zero, so a sparse column's zeros are left out.
    """
    parts: Iterable[tuple[Array, Array | slice]]
    if sparse.issparse(block):
        stored = block[:, columns].tocsc()
        cuts = stored.indptr[1:-1]
        parts = zip(np.split(stored.data, cuts), np.split(stored.indices, cuts), strict=True)
    else:
        parts = ((values, slice(None)) for values in np.ascontiguousarray(block.T[columns]))
    for values, rows in parts:
        if weights is None:
            values.sort()
            yield values, None
        else:
            order = values.argsort()
            yield values[order], np.r_[0.0, np.cumsum(weights[rows][order])]


def _magnitudes(block: Matrix, weights: Array | None) -> Array:
    """Count each column's values in the first bins."""
    width, n_bins = block.shape[1], len(_FIRST_EDGES) - 1
    values, columns = (
        (block.data, block.indices) if sparse.issparse(block) else (block, np.arange(width))
    )
    cells = _FIRST_BINS.take((_keys(values) >> 52) + 2048, mode="clip")
    cells -= (values == 0) | (values == 1)
    cells += columns.astype(np.int64) * n_bins
    cells[np.isnan(values)] = width * n_bins
    each = None
    if weights is not None:
        each = np.repeat(weights, np.diff(block.indptr) if sparse.issparse(block) else width)
    counts: Array = np.bincount(cells.ravel(), each, width * n_bins + 1)[:-1].reshape(width, n_bins)
    if sparse.issparse(block):
        total, counts = block.shape[0] if weights is None else weights.sum(), counts * 1.0
        zeros = total - np.bincount(columns, each, width)
        counts[:, np.searchsorted(_FIRST_EDGES, 0)] += zeros * (zeros > 1e-12 * total)
    return counts


class _BracketServer(Summary):
    """Narrows a bracket for each wanted rank. The last two, the quartiles, only give a scale."""

    def __init__(self, method: Quantiles) -> None:
        self._method = method
        self._scale = 1.0
        #: The result for all values, while that for the values beside ties is sought.
        self._of_all: Array | None = None

    def receive(self, total: Total) -> None:
        bins, self.n_rows = whole(total.arrays["bins"]), total.n_rows
        if not self.asked and (bins % 1).any():
            # Ranks count rows, so weights that are small fractions are scaled to a mean of 1.
            self._scale = max(1.0, total.n_rows / bins.sum(axis=1).max())
        bins = whole(bins * self._scale)
        if (bins < 0).any():
            raise ValueError("A histogram has a negative count. A client has sent wrong sums.")
        if self.asked:
            self._narrow(bins, _edges(self.asked["brackets"]))
        else:
            self._first = bins, np.broadcast_to(_FIRST_EDGES, (len(bins), len(_FIRST_EDGES)))
            self._start(bins.sum(axis=1))
            self._narrow(*self._first)

    def _narrow(self, bins: Array, edges: Array) -> None:
        ranks, below, at = self._ranks[self._open], self._below[self._open], self._histogram
        running = np.cumsum(np.pad(bins, ((0, 0), (1, 0))), axis=1)
        place = (running[at, 1:-1] <= (ranks - below)[:, None]).sum(axis=1)
        self._low[self._open], self._high[self._open] = edges[at, place], edges[at, place + 1]
        self._below[self._open] = below + running[at, place]
        self._within[self._open] = bins[at, place]
        self._ask()

    def _start(self, counts: Array) -> None:
        last = np.maximum(counts - 1, 0)
        places = np.outer(self._method.levels, last)
        quartiles = [np.ceil(last / 4), np.floor(3 * last / 4)]
        self._counts, self._weights = counts, places % 1
        self._ranks = np.vstack([np.floor(places), np.ceil(places), *quartiles])
        self._below, self._within = np.zeros((2, *self._ranks.shape))
        self._low = np.zeros(self._ranks.shape, dtype=np.int64)
        self._high = self._low + 1
        self._open = np.broadcast_to(counts > 0, self._ranks.shape)
        self._histogram = self._open.nonzero()[1]

    def _look_beside_ties(self) -> None:
        """Where the median is a third of the rows, seek the quartiles of the others."""
        below, tied = self._below[1], self._within[1]
        again = (tied > np.maximum(self._counts / 3, 1)) & (tied < self._counts)
        places = np.outer([0.25, 0.75], np.maximum(self._counts - tied - 1, 0))
        rows = [0, 2, 3, 5, 6, 7]  # below each quartile, above it, and the two of the scale
        ranks = np.vstack([np.floor(places), np.ceil(places), np.ceil(places[0]), places[1] // 1])
        self._open = np.outer(np.isin(range(8), rows), again)
        self._ranks[self._open] = (ranks + tied * (ranks >= below))[:, again].ravel()
        self._weights[::2, again] = places[:, again] % 1
        self._below[self._open], self._histogram = 0, self._open.nonzero()[1]
        self._narrow(*self._first)

    def _ask(self) -> None:
        low, top = _values(self._low), _values(self._high - 1)
        scale = np.maximum(low[-1] / 2 - top[-2] / 2, 0)  # at most half the interquartile range
        self._open = top - low > 2 * self._method.tolerance * scale
        self._open &= self._within > 0
        self._open[-2:] &= self._open[:-2].any(axis=0) & ((top - low)[-2:] > 2 * scale)
        if self._open.any():
            wanted = [self._open.nonzero()[1], self._low[self._open], self._high[self._open]]
            order = np.lexsort(wanted[::-1])  # several times faster than np.unique on rows
            brackets = np.column_stack(wanted)[order]
            new = np.r_[True, (brackets[1:] != brackets[:-1]).any(axis=1)]
            self.asked, self._histogram = {"brackets": brackets[new]}, np.empty_like(order)
            self._histogram[order] = np.cumsum(new) - 1
            return
        low, high = np.split(_values(_shortest(self._low, self._high))[:-2], 2)
        self.result = np.vstack([low + self._weights * (high - low), self._counts / self._scale])
        if self._of_all is not None:
            halved = np.ptp(self._of_all[:3], axis=0) < np.ptp(self.result[:3], axis=0) / 2
            self.result = np.where(halved, self.result, self._of_all)
        elif self._method.beside_ties:
            self._of_all = self.result
            self._look_beside_ties()
            return
        self.has_result = True
