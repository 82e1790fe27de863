"""Each column's centre and spread under differential privacy, from two noisy histograms.

The first has a bin for each doubling of size, and finds where a column's values lie, whatever
their unit. The second has even bins there. Gaps, zeros and ones have bins of their own in both.
A row falls in one bin for each column, whatever the request, so replacing it changes two counts
for each column by one.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skfedfs._rows import blocks
from skfedfs._utils import Array, Matrix
from skfedfs.federation import (
    Arrays,
    ClientHalf,
    Method,
    Plan,
    Release,
    ServerHalf,
    Total,
    check_arrays,
)
from skfedfs.summaries._noisy_histograms import (
    CLEAR,
    clear_runs,
    weighted_moments,
    weighted_quantiles,
    with_total,
)
from skfedfs.summaries._rounds import AskingServer

#: The edges of the bins of size, from about 1e-9 to 1e12. The outer bins take all that is beyond.
_SIZES = 2.0 ** np.arange(-30, 41)
_N_SIZES = len(_SIZES) - 1
_FIRST_SHARE = 0.45
_FEWEST_BINS, _MOST_BINS = 10, 128
#: The bins for gaps, zeros and ones come first.
_APART = 3
#: The points that stand for a bin's values, as shares of its width.
_WITHIN = (np.arange(4) + 0.5) / 4
#: The share of values at each end that the even bins need not cover.
_TAIL = 0.02


@dataclass
class PrivateHistograms(Method, ClientHalf):
    """`bounds` are each column's lowest and highest value, which may be infinite."""

    n_features: int
    bounds: Array | None = None

    in_blocks = True
    max_rounds = 2

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        return _HistogramServer(self)

    def plan(self, request: Arrays) -> Plan:
        width, n_bins, share = self.n_features, 2 * _N_SIZES, _FIRST_SHARE
        if request:
            check_arrays(request, {"start": (width,), "step": (width,), "bins": ()})
            if request["bins"] not in range(_FEWEST_BINS, _MOST_BINS + 1):
                raise ValueError(f"A histogram has {_FEWEST_BINS} to {_MOST_BINS} bins.")
            if (request["step"] <= 0).any():
                raise ValueError("The bins of a histogram must have a width.")
            n_bins, share = int(request["bins"]), 1 - _FIRST_SHARE
        release = Release(np.sqrt(2 * width), 2 * width, share)
        shapes: dict[str, tuple[int, ...]] = {"histograms": (width, _APART + n_bins)}
        return Plan(shapes, averaged=False, nature="statistic", release=release, compressible=False)

    def memory(self, sizes: list[int], n_workers: int, density: float | None) -> float:
        return 8 * self.n_features * 2 * _N_SIZES * (16 + 6 * n_workers)

    def update(
        self, X: Matrix, Y: Matrix, state: Arrays, request: Arrays, rng: np.random.Generator
    ) -> Arrays:
        counts = np.zeros(self.plan(request).shapes["histograms"])
        every = np.arange(self.n_features)
        for (x,) in blocks(X):
            values, columns = (x.data, x.indices) if sparse.issparse(x) else (x, every)
            cells = columns * np.intp(counts.shape[1]) + self._bins(values, columns, request)
            counts += np.bincount(cells.ravel(), minlength=counts.size).reshape(counts.shape)
        not_stored = X.shape[0] - counts.sum(axis=1)
        counts[every, self._bins(np.zeros(len(every)), every, request)] += not_stored
        return {"histograms": counts}

    def _bins(self, values: Array, columns: Array, request: Arrays) -> Array:
        gaps, values = np.isnan(values), np.nan_to_num(values)
        if self.bounds is not None:
            values = np.clip(values, *self.bounds[:, columns])
        if request:
            with np.errstate(over="ignore", under="ignore"):
                steps = (values - request["start"][columns]) / request["step"][columns]
            bins = steps.clip(0, request["bins"] - 1).astype(np.intp)
        else:
            bins = np.searchsorted(_SIZES[1:-1], np.abs(values)) + _N_SIZES * (values < 0)
        return np.select([gaps, values == 0, values == 1], [0, 1, 2], bins + _APART)


class _HistogramServer(AskingServer):
    #: For each column: its mean and deviation, its quartiles as `Quartiles` defines them,
    #: whether it has gaps, whether the noise hid its values, and whether it has both bounds.
    moments: tuple[Array, Array]
    quartiles: Array
    has_gaps: Array
    hidden: Array
    bounded: Array

    def __init__(self, method: PrivateHistograms) -> None:
        endless = np.outer([-np.inf, np.inf], np.ones(method.n_features))
        bounds = endless if method.bounds is None else method.bounds
        self._bounds, self.bounded = bounds[..., None], (np.abs(bounds) <= _SIZES[-1]).all(axis=0)

    def receive(self, total: Total) -> None:
        shares, noise = total.arrays["histograms"] / total.n_rows, total.noise / total.n_rows
        if self.asked:
            self._summarise(shares, noise)
        else:
            self._locate(shares, noise)

    def _locate(self, shares: Array, noise: float) -> None:
        """Lay even bins over the sizes that stand above the noise."""
        self._first = shares[:, :_APART], noise
        edges = np.clip(np.r_[_SIZES, -_SIZES], *self._bounds).reshape(len(shares), 2, -1)
        possible = edges[..., 1:] != edges[..., :-1]
        sizes = shares[:, _APART:].reshape(possible.shape) * possible
        # If the three bins apart lack rows, those rows are somewhere: the best run will do.
        lacking = 1 - shares[:, :_APART].sum(axis=1) > 4 * np.sqrt(_APART) * noise
        kept = clear_runs(sizes, noise, np.where(lacking, CLEAR - 1, CLEAR))
        weights = (sizes * kept).clip(0).reshape(len(sizes), -1)
        ends = np.sort([edges[..., :-1], edges[..., 1:]], axis=0).reshape(2, len(sizes), -1)
        (low,) = weighted_quantiles(ends[0], weights, (_TAIL,))
        (high,) = weighted_quantiles(ends[1], weights, (1 - _TAIL,))
        # A run lacks the tails of its hump, the more so the more noise there is.
        narrow = (low * high > 0) & (np.abs(high + low) > 2.9 * (high - low))  # one doubling
        margin = (high - low) * np.minimum(np.where(narrow, 0.1, 0.3), 6 * noise)
        least, most = self._bounds[..., 0]
        found, bounded = weights.any(axis=1), self.bounded
        low = np.where(found, np.maximum(low - margin, least), np.where(bounded, least, 0))
        high = np.where(found, np.minimum(high + margin, most), np.where(bounded, most, 1))
        self._found = found
        self._clear = (sizes * kept)[..., 1:-1].sum(axis=(1, 2)) > 0.5
        n_bins = np.clip(np.floor(0.4 / noise), _FEWEST_BINS, _MOST_BINS)
        self.asked = {"start": low, "step": (high - low) / n_bins, "bins": np.array(n_bins)}

    def _summarise(self, shares: Array, noise: float) -> None:
        """Describe each column by weighted points, of which the first two are 0 and 1."""
        first, first_noise = self._first
        trust = noise**2 / (noise**2 + first_noise**2)
        apart = trust * first + (1 - trust) * shares[:, :_APART]
        apart_noise, bins = noise * np.sqrt(1 - trust), shares[:, _APART:]
        clear = apart > 3 * apart_noise
        self.has_gaps = clear[:, 0]

        # A column that shows zeros or ones and nothing else is taken to hold no other value.
        rest = 1 - apart.sum(axis=1)
        others = self._found | (rest > 4 * np.sqrt(_APART) * apart_noise)
        binary = ~others & clear[:, 1:].any(axis=1)
        self.hidden = ~(self._found | binary | (self.bounded & others))
        # Rows that fill an outer bin lie anywhere beyond it, unless the first round placed them.
        missed = bins[:, [0, -1]].max(axis=1) > 0.7 + 2 * noise
        self.hidden |= missed & ~self._clear & ~self.bounded
        apart *= clear | (binary[:, None] & [False, True, True])
        rest = np.where(binary, 0, (1 - apart.sum(axis=1)).clip(noise))
        two = with_total(apart[:, 1:], (1 - apart[:, 0]).clip(noise)).clip(apart_noise)
        atoms = np.where(binary[:, None], two, apart[:, 1:])

        steps = (np.arange(bins.shape[1])[:, None] + _WITHIN).ravel()
        start, step = self.asked["start"][:, None], self.asked["step"][:, None]
        points, weights = start + step * steps, with_total(bins, rest).repeat(len(_WITHIN), axis=1)
        # What noise leaves in bins far from the hump would inflate the deviation.
        low, high = weighted_quantiles(points, weights, (0.25, 0.75))[..., None]
        runs = clear_runs(bins[:, None], noise, CLEAR)[:, 0]
        reach = 1.5 * (high - low) + step
        near = (low - reach <= points) & (points <= high + reach)
        weights *= (near | runs.repeat(len(_WITHIN), axis=1)) / len(_WITHIN)

        points = np.hstack([np.clip([0.0, 1.0], *self._bounds), points])
        weights = np.hstack([atoms, weights])
        self.moments = weighted_moments(points, weights)
        self.quartiles = low, median, high = weighted_quantiles(points, weights, (0.25, 0.5, 0.75))
        # Quartiles in one bin are taken for a tie. If nothing shows beside it, the grid will do.
        tied, rest = high - low < step[:, 0], weights * (np.abs(points - median[:, None]) >= step)
        grid = start[:, 0] + np.outer([0.25, 0.75], step * bins.shape[1])
        beside = np.where(rest.any(axis=1), weighted_quantiles(points, rest, (0.25, 0.75)), grid)
        self.quartiles[::2, tied] = beside[:, tied]
        self.has_result = True
