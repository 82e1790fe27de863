"""The baseline of every metric: a model that gives all rows each label's overall rate."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skfedfs._utils import Array, Matrix, dense
from skfedfs.federation import Arrays, Disclosure, Method, Setting, check_arrays
from skfedfs.model_selection._evidence_step import EvidenceStep
from skfedfs.summaries import OneSum, weighted_blocks


@dataclass
class _LabelCounts(OneSum):
    n_labels: int

    merges = True

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"cases": (2, self.n_labels)}

    def sums(self, X: Matrix, Y: Matrix, weights: Array | None = None) -> Arrays:
        cases = np.zeros((2, self.n_labels))
        for y, w in weighted_blocks(Y, weights=weights, width=self.n_labels):
            each, y = np.ones(y.shape[0]) if w is None else w, dense(y)
            cases += each @ (y == 0), each @ (y == 1)
        return {"cases": cases}


class ConstantModel(EvidenceStep):
    """Predicts the rate of each label among the training rows."""

    disclosure = Disclosure(
        "finds how common each label is, as a baseline for the scores",
        "for each label, how many rows have it and how many do not",
        {"cases": "for each label, how many rows have it and how many do not"},
    )

    def _make_method(self, setting: Setting) -> Method:
        return _LabelCounts(setting.n_labels)

    def _adopt(self, server: Any, setting: Setting) -> None:
        off, on = server.sums["cases"]
        # A rate of 0 would make the log loss of one held-out case huge, and any model look good.
        least = 0.5 / np.maximum(off + on + 1, 1)
        rates = (on / np.maximum(off + on, 1e-9)).clip(least, 1 - least)
        self.rates_ = rates.round(12)  # equal rates must stay tied under encryption, which rounds

    def _export(self) -> Arrays:
        return {"rates": self.rates_}

    def _import(self, arrays: Arrays, setting: Setting) -> None:
        check_arrays(arrays, {"rates": (setting.n_labels,)})
        self.rates_ = arrays["rates"]

    def _apply(self, X: Matrix) -> Matrix:
        return np.tile(self.rates_, (X.shape[0], 1))
