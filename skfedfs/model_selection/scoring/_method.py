"""The sums from which a model's metrics follow: of terms by row, by label, and of histograms."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from skfedfs._rows import BLOCK_ENTRIES
from skfedfs._utils import Array, Matrix, dense
from skfedfs.federation import Arrays
from skfedfs.metrics import rank_true_labels
from skfedfs.model_selection.scoring._pairs import event_sums, mean_areas
from skfedfs.summaries import OneSum, weighted_blocks

#: Histograms of probabilities have even bins of log-odds within this reach, and two for the tails.
_REACH = 12.0
_MOST_BINS, _FEWEST_BINS, _BINS_OF_ALL_LABELS = 384, 48, 2**15
_EPSILON = np.finfo(np.float64).eps


@dataclass
class Scoring(OneSum):
    """One round, in which X holds the probability of each label.

    ``rows`` holds the rows, the sums of four scores over them, and the rows with any label.
    ``labels`` holds for each label the rows that record it, have it, are said to have it, and both;
    the log losses and squared errors; and the two `event_sums`.
    """

    n_labels: int
    multiclass: bool
    #: The probabilities above which the model says that a row has each label.
    thresholds: Array | float = 0.5
    #: Whether rows have weights, so that ``counted`` must hold the ``bins`` without them.
    weighted: bool = False

    @property
    def counts(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("counted" if self.weighted else "bins",)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        n_bins = min(max(_BINS_OF_ALL_LABELS // self.n_labels, _FEWEST_BINS), _MOST_BINS)
        histograms = dict.fromkeys(["bins", *self.counts], (2, self.n_labels, n_bins + 2))
        return {"rows": (6,), "labels": (8, self.n_labels), **histograms}

    def sums(self, X: Matrix, Y: Matrix, weights: Array | None = None) -> Arrays:
        """Return the sums for the probabilities X and the true labels Y."""
        sums = {name: np.zeros(shape) for name, shape in self.shapes.items()}
        bins = sums["bins"]
        edges = bin_risks(bins.shape[2])[0]
        for chances, y, w in weighted_blocks(X, Y, weights=weights, width=8 * self.n_labels):
            y = dense(y)
            each = np.ones(len(y)) if w is None else w
            recorded, truth = ~np.isnan(y), y == 1
            likely = np.where(truth, chances, 1.0 if self.multiclass else 1 - chances)
            losses = -np.log(np.maximum(likely, _EPSILON)) * recorded
            said = chances > self.thresholds
            if self.multiclass:
                called = said[:, 1] if self.n_labels == 2 else chances.argmax(axis=1)
                said = called[:, None] == np.arange(self.n_labels)
            said &= recorded
            sums["rows"] += _row_terms(truth, recorded, chances, said, each)
            squares = (chances - truth) ** 2 * recorded
            terms = np.array([recorded, truth, said, truth & said, losses, squares])
            sums["labels"][:6] += each @ terms
            row, label = recorded.nonzero()
            place = (
                truth[recorded].astype(np.intp),
                label,
                np.searchsorted(edges, chances[recorded]),
            )
            cells = np.ravel_multi_index(place, bins.shape)
            bins += np.bincount(cells, each[row], bins.size).reshape(bins.shape)
            if self.weighted:
                sums["counted"] += np.bincount(cells, each[row] > 0, bins.size).reshape(bins.shape)
        step = max(1, BLOCK_ENTRIES // (8 * X.shape[0]))
        for at in (slice(first, first + step) for first in range(0, self.n_labels, step)):
            sums["labels"][6:, at] = event_sums(X[:, at], dense(Y[:, at]), weights)
        return sums


def _row_terms(truth: Array, recorded: Array, chances: Array, said: Array, each: Array) -> Array:
    """Sum over the rows that record any label, each ranked among the labels that it records."""
    kept = recorded.any(axis=1)
    if not kept.any():
        return np.zeros(6)
    truth, recorded, said = truth[kept], recorded[kept], said[kept]
    scores = np.where(recorded, chances[kept], -1.0)
    row, rank, hits, n_true = rank_true_labels(truth, scores)
    some, count = n_true > 0, len(truth)
    precision = np.bincount(row, hits / rank, count) / np.maximum(n_true, 1)
    depth = np.ones(count)
    np.maximum.at(depth, row, rank)
    pairs = np.maximum(n_true * (recorded.sum(axis=1) - n_true), 1)
    terms = [
        np.ones(count),
        np.where(some, precision, 1),
        depth - 1,
        np.bincount(row, rank - hits, count) / pairs,
        (truth == said).all(axis=1),
        some,
    ]
    return np.array(terms) @ each[kept]


def metrics_of(sums: Arrays, multiclass: bool) -> dict[str, float]:
    """Return every metric, and the number of rows behind them. What is undefined is NaN."""
    n_rows, precision, coverage, ranking, exact, _ = sums["rows"]
    recorded, true, said, hits, losses, squares = sums["labels"][:6]
    areas, pooled, seen = site_areas(sums), roc_areas(sums["bins"]), recorded > 0
    with np.errstate(invalid="ignore", divide="ignore"):
        found = {
            "average_precision": precision / n_rows,
            "coverage": coverage / n_rows,
            "ranking_loss": ranking / n_rows,
            "hamming_loss": (true + said - 2 * hits).sum() / recorded.sum(),
            "macro_f1": (2 * hits / np.maximum(true + said, 1e-9))[seen].sum() / seen.sum(),
            "micro_f1": 2 * hits.sum() / max((true + said).sum(), 1e-9),
            "accuracy": exact / n_rows,
            "log_loss": losses.sum() / (n_rows if multiclass else recorded.sum()),
            "brier": squares.sum() / brier_count(n_rows, recorded, multiclass),
            "roc_auc": np.nansum(areas) / np.isfinite(areas).sum(),
            "pooled_roc_auc": np.nansum(pooled) / np.isfinite(pooled).sum(),
        }
    return {"rows": float(n_rows)} | {name: float(value) for name, value in found.items()}


def brier_count(n_rows: float, recorded: Array, multiclass: bool) -> float:
    """Return the divisor of the squared errors. As in scikit-learn, over two classes add up."""
    return n_rows if multiclass and len(recorded) > 2 else recorded.sum()


def site_areas(sums: Arrays) -> Array:
    """Return each label's ROC AUC within clients, or over all rows if no client has any pair."""
    areas = mean_areas(*sums["labels"][6:])
    return areas if np.isfinite(areas).any() else roc_areas(sums["bins"])


def roc_areas(bins: Array) -> Array:
    """Return each label's pooled ROC AUC, with a bin's rows as ties; NaN if it has one class."""
    off, on = bins
    pairs = off.sum(axis=1) * on.sum(axis=1)
    right = (on * (off.cumsum(axis=1) - off / 2)).sum(axis=1)
    return right / np.where(pairs > 0, pairs, np.nan)


def bin_risks(n_bins: int) -> tuple[Array, Array]:
    """Return the probabilities between the bins of a histogram, and those in their middles."""
    edges, width = np.linspace(-_REACH, _REACH, n_bins - 1, retstep=True)
    return expit(edges), expit(np.r_[edges - width / 2, _REACH + width / 2])
