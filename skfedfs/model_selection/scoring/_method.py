"""The sums from which a model's metrics follow: of terms by row, by label, and of histograms."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from skfedfs._rows import blocks
from skfedfs._utils import Array, Matrix, dense
from skfedfs.federation import Arrays, ClientHalf, Method, Plan, ServerHalf, Total, check_arrays
from skfedfs.metrics import rank_true_labels

#: Histograms of probabilities have even bins of log-odds within this reach, and two for the tails.
_REACH = 12.0
_MOST_BINS, _FEWEST_BINS, _BINS_OF_ALL_LABELS = 384, 48, 2**15
_EPSILON = np.finfo(np.float64).eps


@dataclass
class Scoring(Method, ClientHalf):
    """One round, in which X holds the probability of each label."""

    n_labels: int
    multiclass: bool

    exact = in_blocks = True
    max_rounds = 1

    def client(self) -> ClientHalf:
        return self

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        return _Server()

    def plan(self, request: Arrays) -> Plan:
        check_arrays(request, {})
        n_bins = np.clip(_BINS_OF_ALL_LABELS // self.n_labels, _FEWEST_BINS, _MOST_BINS)
        shapes = {
            "rows": (5,),
            "labels": (5, self.n_labels),
            "bins": (2, self.n_labels, int(n_bins) + 2),
        }
        return Plan(shapes, averaged=False, nature="statistic", counts=("bins",))

    def update(
        self, X: Matrix, Y: Matrix, state: Arrays, request: Arrays, rng: np.random.Generator
    ) -> Arrays:
        return self.sums(X, Y)

    def sums(self, X: Matrix, Y: Matrix) -> Arrays:
        """Return the sums for the probabilities X and the true labels Y."""
        sums = {name: np.zeros(shape) for name, shape in self.plan({}).shapes.items()}
        bins = sums["bins"]
        edges = expit(np.linspace(-_REACH, _REACH, bins.shape[2] - 1))
        for chances, y in blocks(X, Y, width=8 * self.n_labels):
            y = dense(y)
            recorded, truth = ~np.isnan(y), y == 1
            likely = np.where(truth, chances, 1.0 if self.multiclass else 1 - chances)
            losses = -np.log(np.maximum(likely, _EPSILON)) * recorded
            said = chances > 0.5
            if self.multiclass:
                said = chances.argmax(axis=1)[:, None] == np.arange(self.n_labels)
            said &= recorded
            sums["rows"] += _row_terms(truth, recorded, chances, said)
            sums["labels"] += np.sum([recorded, truth, said, truth & said, losses], axis=1)
            label = recorded.nonzero()[1]
            place = (
                truth[recorded].astype(np.intp),
                label,
                np.searchsorted(edges, chances[recorded]),
            )
            cells = np.ravel_multi_index(place, bins.shape)
            bins += np.bincount(cells, minlength=bins.size).reshape(bins.shape)
        return sums


def _row_terms(truth: Array, recorded: Array, chances: Array, said: Array) -> Array:
    """Sum over the rows that record any label, each ranked among the labels that it records."""
    kept = recorded.any(axis=1)
    if not kept.any():
        return np.zeros(5)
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
    ]
    return np.sum(terms, axis=1)


class _Server(ServerHalf):
    has_result = False
    sums: Arrays

    def request(self) -> Arrays | None:
        return None if self.has_result else {}

    def receive(self, total: Total) -> None:
        self.sums, self.has_result = total.arrays, True


def metrics_of(sums: Arrays, multiclass: bool) -> dict[str, float]:
    """Return every metric, and the number of rows behind them. What is undefined is NaN."""
    n_rows, precision, coverage, ranking, exact = sums["rows"]
    recorded, true, said, hits, losses = sums["labels"]
    areas, seen = roc_areas(sums["bins"]), recorded > 0
    with np.errstate(invalid="ignore", divide="ignore"):
        found = {
            "average_precision": precision / n_rows,
            "coverage": coverage / n_rows,
            "ranking_loss": ranking / n_rows,
            "hamming_loss": (true + said - 2 * hits).sum() / recorded.sum(),
            "macro_f1": (2 * hits / np.maximum(true + said, 1))[seen].sum() / seen.sum(),
            "micro_f1": 2 * hits.sum() / max((true + said).sum(), 1),
            "accuracy": exact / n_rows,
            "log_loss": losses.sum() / (n_rows if multiclass else recorded.sum()),
            "roc_auc": np.nansum(areas) / np.isfinite(areas).sum(),
        }
    return {"rows": float(n_rows)} | {name: float(value) for name, value in found.items()}


def roc_areas(bins: Array) -> Array:
    """Return each label's ROC AUC, with the rows of a bin as ties; NaN if it has one class."""
    off, on = bins
    pairs = off.sum(axis=1) * on.sum(axis=1)
    right = (on * (off.cumsum(axis=1) - off / 2)).sum(axis=1)
    return right / np.where(pairs > 0, pairs, np.nan)


def calibration(bins: Array, n_groups: int = 10) -> Array:
    """Join one label's bins into groups of about as many rows.

    Return each group's rows, mean probability and share of positives. A row's probability counts
    as the middle of its bin.
    """
    rows, width = bins.sum(axis=0), 2 * _REACH / (bins.shape[1] - 2)
    middles = expit(np.linspace(-_REACH - width / 2, _REACH + width / 2, len(rows)))
    group = (n_groups * (rows.cumsum() - rows / 2) / max(rows.sum(), 1)).astype(np.intp)
    sizes, chances, on = (np.bincount(group, each) for each in (rows, rows * middles, bins[1]))
    held = sizes > 0
    return np.column_stack([sizes[held], chances[held] / sizes[held], on[held] / sizes[held]])
