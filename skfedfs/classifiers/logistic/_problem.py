"""What both halves derive from the pooled moments: the terms' units, and the problems to solve."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skfedfs._utils import Array, Matrix
from skfedfs.classifiers.logistic._basis import STRAIGHT, Bends, Lines
from skfedfs.classifiers.logistic._design import Design, LazyDesign
from skfedfs.federation import Setting
from skfedfs.summaries import Curves

#: Hessians are sent only if all of them together have at most this many distinct entries.
HESSIAN_ENTRIES = 2**20
#: Up to this many weights in a problem they are sent in every round, and beyond it when needed.
NARROW = 320
#: A label hardly varies within the sites if less than this share of its variance lies there.
_HARDLY = 0.1


@dataclass(frozen=True)
class ModelOptions:
    """The estimator's parameters. `C` is None if the penalty is tuned."""

    C: float | None
    curves: bool
    site_effects: str
    tunes_thresholds: bool
    max_iter: int


class LogisticProblem:
    """The standardised terms ``(basis.terms(X) @ mixing - centre) * unit``, and the labels.

    Attributes
    ----------
    varying : ndarray
        The labels that some rows have and others lack.
    groups : ndarray of shape (n_problems, n_outputs)
        The labels of each problem. Two classes are one problem: the second against the first.
    by_site : ndarray of shape (n_problems,)
        Whether a problem gets an intercept for each site, if there are several.
    """

    def __init__(
        self, setting: Setting, options: ModelOptions, bends: Bends | None, moments: Array
    ) -> None:
        self.setting, self.options = setting, options
        terms, labels, within = np.split(moments, [-2 * setting.n_labels, -setting.n_labels], 1)
        self.n_recorded, self.rates = labels[:2]
        self.n_rows = terms[0].max(initial=0)
        self.basis = bends or Lines(np.zeros((0, setting.n_features)))
        self.centre, variances = terms[1], np.abs(terms[2])
        self.mixing, self.kinds = None, np.full(len(variances), STRAIGHT)
        if bends is not None:
            self.mixing, variances, self.kinds = bends.mixing(variances)
            self.centre = self.centre[: len(variances)] @ self.mixing
        self.deviation = np.sqrt(variances)
        if options.C is not None:  # what the penalty holds back anyway needs no magnifying
            variances = variances + 1 / (options.C * max(self.n_rows, 1))
        self.unit = 1 / np.sqrt(np.where(variances > 0, variances, 1 + self.centre**2))

        self.varying = np.flatnonzero(labels[2] > 0)
        softmax = setting.multiclass and len(self.varying) > 2
        self.n_outputs = len(self.varying) if softmax else 1
        groups = self.varying.astype(np.int64).reshape(-1, self.n_outputs)
        self.groups = groups[1:] if setting.multiclass and not softmax else groups
        self.by_site = within[2, self.groups].sum(1) >= _HARDLY * labels[2, self.groups].sum(1)
        if options.site_effects != "auto":
            self.by_site[:] = options.site_effects == "remove"

        self.size = self.n_outputs * (len(self.centre) + 1)
        self.has_hessians = len(self.groups) * self.size * (self.size + 1) // 2 <= HESSIAN_ENTRIES
        self.narrow = self.has_hessians and self.size <= NARROW

    @staticmethod
    def memory(setting: Setting, options: ModelOptions, n_workers: int) -> float:
        """Estimate the bytes of the descent from the sizes alone."""
        width = setting.n_features * (Curves.MOST_TERMS if options.curves else 1) + 1
        weights = setting.n_labels * width
        hessians = min(weights * (weights if setting.multiclass else width), 2 * HESSIAN_ENTRIES)
        return 8 * (hessians * (4 + 2 * n_workers) + weights * (90 + 12 * n_workers))

    def design(self, X: Matrix) -> Design:
        """Return a block of rows as standardised terms."""
        return Design.of(self._terms(X), self.centre, self.unit)

    def lazy_design(self, X: Matrix) -> LazyDesign:
        """Return the same, without writing them out."""
        return LazyDesign(self._terms(X), self.centre, self.unit)

    def to_basis(self) -> Matrix:
        """Return the matrix that turns standardised weights, as columns, into the basis's."""
        scaling = sparse.diags_array(self.unit, shape=(len(self.unit),) * 2, format="csr")
        return scaling if self.mixing is None else self.mixing @ scaling

    def _terms(self, X: Matrix) -> Matrix:
        terms = self.basis.terms(X)
        return terms if self.mixing is None else terms @ self.mixing
