"""What the private routes share: rows of bounded length, label rates, and a warning on units.

`order` is that of the norm in which a mechanism needs its bound: 1 for Laplace noise, else 2.
"""

import warnings
from dataclasses import dataclass
from math import prod

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from skfedfs._utils import Array, Matrix, dense
from skfedfs.federation import Arrays, Plan, PrivacyWarning, Release, Setting, Total

#: Room in a sensitivity for the rounding of lengths and sums.
MARGIN = 1 + 1e-6


def order_of(setting: Setting) -> int:
    """Return the order of the norm that this fit's noise is calibrated to."""
    return 1 if setting.mechanism == "laplace" else 2


def noisy_plan(shapes: dict[str, tuple[int, ...]], bound: float, order: int, share: float) -> Plan:
    """Plan an upload that replacing a row moves by at most `bound`, in the norm of this order."""
    l1 = bound if order == 1 else bound * np.sqrt(sum(map(prod, shapes.values())))
    release = Release(bound * MARGIN, l1 * MARGIN, share)
    return Plan(shapes, averaged=False, nature="statistic", release=release, compressible=False)


def signed_parts(X: Matrix) -> Matrix:
    """Return the positive parts of the columns, and then the negative ones, as a CSR array."""
    X = sparse.csr_array(X)
    places = X.indices + X.shape[1] * (X.data < 0)
    return sparse.csr_array((np.abs(X.data), places, X.indptr), shape=(X.shape[0], 2 * X.shape[1]))


def label_directions(Y: Matrix, order: int) -> Matrix:
    """Return each row's labels, and a mark for having none, at length 1."""
    Y = sparse.csr_array(Y)
    unlabelled = sparse.csr_array(Y.sum(axis=1)[:, None] == 0)
    return normalize(sparse.hstack([Y, unlabelled], format="csr", dtype=np.float64), f"l{order}")


@dataclass(frozen=True)
class LabelRates:
    """A release of how common each label is. A row with over `most` labels counts for less."""

    setting: Setting
    most: float

    @property
    def _gap(self) -> float:
        return (self.most / self.setting.n_labels) ** (1 / order_of(self.setting))

    def plan(self, share: float) -> Plan:
        """Describe the upload."""
        setting, order = self.setting, order_of(self.setting)
        power = min(2 * self.most, setting.n_labels) + self.most * setting.unrecorded
        shapes: dict[str, tuple[int, ...]] = {"labels": (1 + setting.unrecorded, setting.n_labels)}
        return noisy_plan(shapes, power ** (1 / order), order, share)

    def sums(self, Y: Matrix) -> Arrays:
        """Sum the labels and, if some may not be recorded, their gaps."""
        Y = dense(Y)
        on = Y == 1
        weights = self.most / np.maximum(on.sum(axis=1), self.most)
        sums = [weights ** (1 / order_of(self.setting)) @ on, self._gap * np.isnan(Y).sum(axis=0)]
        return {"labels": np.array(sums[: 1 + self.setting.unrecorded])}

    def read(self, total: Total) -> tuple[Array, Array]:
        """Return each label's rate among the rows that record it, and the share of those rows."""
        shares, noise = total.arrays["labels"] / total.n_rows, total.noise / total.n_rows
        gaps = shares[1:].sum(axis=0)
        recorded = (1 - gaps * (gaps > 2 * noise) / self._gap).clip(0.05, 1)
        least = np.clip(noise / 2, 1e-6, 0.25)
        return (shares[0] / recorded).clip(least, 1 - least), recorded


def warn_if_lopsided(sizes: Array, noise: float, setting: Setting) -> None:
    """Warn if a few columns took most of every row's length.

    `sizes` are the columns' mean sizes in rows of length 1, each with noise of this deviation.
    """
    taken = (sizes * (sizes > 4 * noise)) ** order_of(setting)
    largest = np.argsort(-taken)
    held = taken[largest].cumsum()
    few = largest[: np.searchsorted(held, 0.9 * held[-1]) + 1].tolist()
    if held[-1] > 0.6 and taken.max() > 0.1 and len(few) <= len(sizes) / 3:
        names = [setting.feature_names[j] for j in few] if setting.feature_names else few
        warnings.warn(
            f"{len(few)} of the {len(sizes)} columns, led by {names[:5]}, took most of every row's "
            "length, so the private fit can hardly see the others. If units differ, put "
            "FederatedScaler first, and give both steps one budget with federate().",
            PrivacyWarning,
            stacklevel=2,
        )
