"""A model's metrics under differential privacy: only those asked for, each as a noisy ratio.

A metric is the mean, over its parts, of a / (a + b). Replacing a row moves each of a and b by at
most 1. A metric has one part, or one for each label, weighted so that all metrics cost the same.
"""

from dataclasses import dataclass

import numpy as np

from skfedfs._rows import as_float64
from skfedfs._utils import Array, Matrix, dense
from skfedfs.federation import (
    Arrays,
    ClientHalf,
    Method,
    Plan,
    ServerHalf,
    Setting,
    Total,
    check_arrays,
)
from skfedfs.model_selection.scoring._method import Scoring, brier_count
from skfedfs.model_selection.scoring._pairs import ordered_pairs
from skfedfs.summaries import AskingServer, noisy_plan, order_of

#: The most that one label of one row adds to the log loss, as if its chance were 0.018.
_WORST_LOSS = 4.0
_BY_LABEL = ("macro_f1", "roc_auc")


@dataclass
class PrivateScoring(Method, ClientHalf):
    """One round, in which X holds the probability of each label."""

    setting: Setting
    metrics: tuple[str, ...]
    thresholds: Array | float = 0.5

    max_rounds = 1

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        return _RatioServer(self)

    def plan(self, request: Arrays) -> Plan:
        check_arrays(request, {})
        order = order_of(self.setting)
        shapes: dict[str, tuple[int, ...]] = {k: (2, self._n_parts(k)) for k in self.metrics}
        return noisy_plan(shapes, (2 * len(shapes)) ** (1 / order), order, 1.0)

    def update(
        self, X: Matrix, Y: Matrix, state: Arrays, request: Arrays, rng: np.random.Generator
    ) -> Arrays:
        chances, Y = dense(as_float64(X)), dense(Y)
        n_labels, multiclass = self.setting.n_labels, self.setting.multiclass
        sums = Scoring(n_labels, multiclass, self.thresholds).sums(chances, Y)
        n_rows, precision, coverage, ranking, exact, _ = sums["rows"]
        recorded, true, said, hits, _, squares = sums["labels"][:6]
        wrong, cells = true + said - 2 * hits, recorded.sum() / n_labels

        likely = np.where(Y == 1, chances, 1.0 if multiclass else 1 - chances)
        losses = -np.log(likely.clip(np.exp(-_WORST_LOSS))) * ~np.isnan(Y) / _WORST_LOSS
        loss = losses.sum(axis=1).clip(max=1).sum() if multiclass else losses.sum() / n_labels
        parts_and_wholes = {
            "average_precision": (precision, n_rows),
            "coverage": (coverage / max(n_labels - 1, 1), n_rows),
            "ranking_loss": (ranking, n_rows),
            "accuracy": (exact, n_rows),
            "hamming_loss": (wrong.sum() / n_labels, cells),
            "log_loss": (loss, n_rows if multiclass else cells),
            "brier": (squares.sum() / n_labels, cells),
            "micro_f1": (hits.sum() / n_labels, (hits + wrong / 2).sum() / n_labels),
            "macro_f1": (hits, hits + wrong / 2),
        }
        if "roc_auc" in self.metrics:
            right, on, off = ordered_pairs(chances, Y)
            # A row is in fewer pairs than there are rows.
            parts_and_wholes["roc_auc"] = right / len(Y), on * off / len(Y)
        return {
            name: self.weight(name) * np.reshape([part, whole - part], (2, -1))
            for name, (part, whole) in parts_and_wholes.items()
            if name in self.metrics
        }

    def weight(self, metric: str) -> float:
        """Return the factor of a metric's sums in the upload."""
        return self._n_parts(metric) ** (-1 / order_of(self.setting))

    def _n_parts(self, metric: str) -> int:
        return self.setting.n_labels if metric in _BY_LABEL else 1


class _RatioServer(AskingServer):
    #: The number of rows, and for each metric its value and the deviation of its noise.
    sums: Arrays

    def __init__(self, method: PrivateScoring) -> None:
        self._method = method

    def receive(self, total: Total) -> None:
        n_labels, multiclass = self._method.setting.n_labels, self._method.setting.multiclass
        units = {"coverage": n_labels - 1, "log_loss": _WORST_LOSS}
        units["brier"] = n_labels / brier_count(1, np.ones(n_labels), multiclass)
        self.sums, self.has_result = {"n_rows": np.array(float(total.n_rows))}, True
        for name, (a, b) in total.arrays.items():
            # A label with too few rows to stand above the noise is left out of the mean.
            seen = (a + b > 4 * total.noise) | (a + b == (a + b).max())
            wholes = (a + b)[seen].clip(total.noise)
            ratios = (0.5 + (a - b)[seen] / wholes / 2).clip(0, 1)
            errors = total.noise * np.hypot(ratios, 1 - ratios) / wholes
            found = np.array([ratios.mean(), np.linalg.norm(errors) / len(errors)])
            self.sums[name] = units.get(name, 1) * found
