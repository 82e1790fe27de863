"""ROC AUC, observed over expected, calibration slope and Brier score, with their intervals.

Each follows from sums that add up over sites. Each variance is a sandwich over groups of rows, so
a patient's rows count as one observation, and the unit of the weights does not matter.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logit, ndtri, stdtrit

from skfedfs._rows import BLOCK_ENTRIES, FEWEST_ROWS, is_few
from skfedfs._utils import Array, Matrix, dense
from skfedfs._validation import check_groups, check_weights
from skfedfs.model_selection.scoring._pairs import weight_below

MEASURES = ("roc_auc", "observed_expected", "calibration_slope", "brier")
#: The columns of a table of figures.
FIGURES = (
    "rows",
    "events",
    *(f"{name}{end}" for name in MEASURES for end in ("", "_low", "_high")),
)
#: The upper quantile of a 95% interval.
UPPER = 0.975
#: A risk of 0 or 1 counts as this many log-odds.
_SURE = 20.0
#: Newton's steps, as the root mean square of the change in log-odds: the last and the longest.
_SETTLED, _LONGEST = 3e-3, 3.0


@dataclass(frozen=True)
class ScoredRows:
    """One site's labels beside the risks of some models.

    Attributes
    ----------
    risks : ndarray of shape (n_rows, n_intercepts, n_models, n_labels)
        Versions of a model that differ in an intercept order the rows alike, so the ROC AUC is
        that of the first.
    Y : ndarray of shape (n_rows, n_labels)
        0, 1 or NaN.
    weights, groups : ndarray of shape (n_rows,) or None
        Each row's weight, and the id of its group.
    """

    risks: Array
    Y: Array
    weights: Array | None = None
    groups: Array | None = None

    def first(self) -> Self:
        """Keep the first version of the first model."""
        return replace(self, risks=self.risks[:, :1, :1])

    def counts(self) -> Array:
        """Count the rows with and without each label, and again if there are both."""
        counted = 1.0 if self.weights is None else 1.0 * (self.weights[:, None] > 0)
        counts = np.array([np.sum(counted * (value == self.Y), axis=0) for value in (1, 0)])
        return np.vstack([counts, counts * counts.all(axis=0)])

    def ratio_sums(self) -> Array:
        """Write four figures as Σu / Σm, and return Σu, Σm, Σu², Σum and Σm² over the groups.

        They are the ROC AUC, observed over expected, the Brier score, and the ROC AUC less that of
        the first model.
        """
        return self._in_blocks(self._ratio_sums)

    def slope_sums(self, line: Array) -> Array:
        """Return the loss, gradient, Hessian and squared gradients of the labels' regression.

        That is a logistic one on the log-odds, at the intercepts and slopes in `line`.
        """
        return self._in_blocks(partial(self._slope_sums, line=line))

    def _in_blocks(self, work: Callable[[Array, Array, Array, slice], Array]) -> Array:
        step, found = max(1, BLOCK_ENTRIES // (8 * self.risks[..., 0].size)), []
        each = 1.0 if self.weights is None else self.weights[:, None, None, None]
        for at in (slice(first, first + step) for first in range(0, self.Y.shape[1], step)):
            y = self.Y[:, None, None, at]
            found.append(work(self.risks[..., at], each * (y == 1), each * (y == 0), at))
        return np.concatenate(found, axis=-1)

    def _by_group(self, terms: Array) -> Array:
        if self._members is None:
            return terms
        return (self._members @ terms.reshape(len(terms), -1)).reshape(-1, *terms.shape[1:])

    @cached_property
    def _members(self) -> Matrix | None:
        """Which rows each group has, or None if no two share one."""
        if self.groups is None or (codes := pd.factorize(self.groups)[0]).max() + 1 == len(codes):
            return None
        return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))

    def _ratio_sums(self, risks: Array, on: Array, off: Array, at: slice) -> Array:
        # DeLong's terms: the share of the other kind of rows that each row is ordered against.
        events, others = on.sum(axis=0), off.sum(axis=0)
        scale = np.where(others > 0, 1 / np.where(others > 0, others, 1), 0)
        order = np.argsort(risks[:, :1], axis=0)
        scores, *sides = (np.take_along_axis(each, order, 0) for each in (risks[:, :1], on, off))
        lower_on, lower_off = lower = np.empty((2, *order.shape))
        for into, side in zip(lower, sides, strict=True):
            np.put_along_axis(into, order, weight_below(scores, side), 0)
        ordered = scale * (on * lower_off + off * (events - lower_on))
        pairs = scale * (on * others + off * events)
        sums = np.empty((5, 4, *risks.shape[1:]))
        for place, terms in enumerate([
            (ordered, pairs),
            (on, (on + off) * risks),
            (on * (1 - risks) ** 2 + off * risks**2, on + off),
            (ordered - ordered[:, :, :1], pairs),
        ]):  # fmt: skip
            u, m = np.broadcast_arrays(*map(self._by_group, terms))
            sums[:, place] = [each.sum(axis=0) for each in (u, m, u * u, u * m, m * m)]
        return sums

    def _slope_sums(self, risks: Array, on: Array, off: Array, at: slice, line: Array) -> Array:
        x = logit(risks).clip(-_SURE, _SURE)
        logits = line[0, ..., at] + line[1, ..., at] * x
        fitted, each = expit(logits), on + off
        loss, left = each * np.logaddexp(0, logits) - on * logits, on - each * fitted
        spread, a, b = each * fitted * (1 - fitted), self._by_group(left), self._by_group(left * x)
        terms = loss, a, b, spread, spread * x, spread * x * x, a * a, a * b, b * b
        return np.array([term.sum(axis=0) for term in terms])


class SlopeFit:
    """Newton's method for calibration slopes, which halves a step that raises the loss.

    A `slope` and its `variance` stay NaN if the risks are constant or separate the classes.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        #: Where the next sums are wanted.
        self.line = np.array([np.zeros(shape), np.ones(shape)])
        self.slope, self.variance, self._loss = np.full((3, *shape), np.nan)
        self._best, self.open = self.line, np.ones(shape, dtype=bool)

    @np.errstate(all="ignore")
    def receive(self, sums: Array, counts: Array) -> None:
        """Take the `slope_sums` at `line`, and move that."""
        loss, a, b, size, first, second, aa, ab, bb = sums
        centre = first / size
        spread = second - centre * first
        better = ~(loss > self._loss)
        turn = (b - centre * a) / spread
        step = np.array([a / size - centre * turn, turn])
        length = np.sqrt((a / size) ** 2 + turn**2 * spread / size)
        self.open &= is_enough(counts[:2]) & ~(better & ~(spread > 1e-10 * size))
        settled = self.open & better & (length < _SETTLED)
        self.slope[settled] = (self.line[1] + turn)[settled]
        self.variance[settled] = ((bb - 2 * centre * ab + centre**2 * aa) / spread**2)[settled]
        self.open &= ~settled
        self._best, self._loss = np.where(better, self.line, self._best), np.fmin(loss, self._loss)
        step = np.where(
            better, step / np.maximum(length / _LONGEST, 1), (self.line - self._best) / 2
        )
        self.line = self._best + np.where(self.open, np.nan_to_num(step), 0)


def is_enough(counts: Array) -> Array:
    """Tell for each label whether enough rows have it, and enough do not."""
    return counts.min(axis=0) >= FEWEST_ROWS


@np.errstate(all="ignore")
def estimates(counts: Array, ratios: Array, fit: SlopeFit) -> tuple[Array, Array]:
    """Return the values and the variances of `MEASURES`, and then of the gain in ROC AUC."""
    u, m, uu, um, mm = ratios
    values = np.where(m > 0, u / m, np.nan)
    variances = (uu - 2 * values * um + values**2 * mm).clip(0) / m**2
    rows, paired = counts[:2].sum(axis=0), counts[2:].min(axis=0)
    # The terms of the ROC AUC count each pair twice.
    variances[[0, 3]] *= 4 * paired / (paired - 1)
    variances[[1, 2]] *= rows / (rows - 1)
    values[[0, 3]] = np.where(is_enough(counts[2:]), values[[0, 3]], np.nan)
    return np.insert(values, 2, fit.slope, axis=0), np.insert(variances, 2, fit.variance, axis=0)


@np.errstate(all="ignore")
def intervals(values: Array, margins: Array) -> Array:
    """Return each value, and both ends of its interval on the scale that suits its measure.

    The result has the rows of `FIGURES` after the counts. `margins` are in the values' own units.
    """
    found = []
    for name, value, margin in zip((*MEASURES, "gain"), values, margins, strict=False):
        ends = np.multiply.outer([-1, 1], np.where(margin > 1e-7, margin, np.nan))
        if name in ("roc_auc", "brier"):
            ends = expit(logit(value) + ends / (value * (1 - value)))
        else:
            ends = value * np.exp(ends / value) if name == "observed_expected" else value + ends
        found += [value, *ends]
    return np.array(found)


@np.errstate(all="ignore")
def figures(counts: Array, ratios: Array, fit: SlopeFit) -> Array:
    """Return the rows of `FIGURES` and three for the gain in ROC AUC, with NaN for what is hidden.

    A sandwich is too thin if one class is small, so that class gives Student's t its degrees.
    """
    values, variances = estimates(counts, ratios, fit)
    margins = np.sqrt(variances) * stdtrit(counts[:2].min(axis=0) - 1, UPPER)
    margins[1] = np.sqrt(variances[1]) * ndtri(UPPER)
    rows, found = counts[:2].sum(axis=0), intervals(values, margins)
    # Without any event the interval is Poisson's exact one.
    expected = rows * ratios[1, 1] / ratios[1, 2]
    found[4:6] = np.where(counts[0] == 0, [0 * expected, -np.log(1 - UPPER) / expected], found[4:6])
    found = np.array(np.broadcast_arrays(rows, counts[0], *found))
    found[1:, ..., is_few(counts[:2]).any(axis=0) | (rows == 0)] = np.nan
    return found


def local_sums(rows: ScoredRows) -> tuple[Array, Array, SlopeFit]:
    """Return the arguments of `figures` for rows that are all at hand."""
    counts, fit = rows.counts(), SlopeFit(rows.risks.shape[1:])
    for _ in range(30 * is_enough(counts[:2]).any()):
        fit.receive(rows.slope_sums(fit.line), counts)
        if not fit.open.any():
            break
    return counts, rows.ratio_sums(), fit


def local_figures(rows: ScoredRows) -> Array:
    """Return the rows of `FIGURES` for the first model, with a column for each label."""
    return figures(*local_sums(rows.first()))[: len(FIGURES), 0, 0]


def as_table(found: Array, columns: tuple[str, ...] = FIGURES) -> pd.DataFrame:
    """Turn figures into a table with a row for each label."""
    return pd.DataFrame({"label": range(found.shape[1])} | dict(zip(columns, found, strict=False)))


def scored_rows(risks: Any, Y: Any, weights: Any = None, groups: Any = None) -> ScoredRows:
    """Check the arguments of `performance_of`."""
    risks, Y = (dense(x).astype(np.float64) for x in (risks, Y))
    risks, Y = (x[:, None] if x.ndim == 1 else x for x in (risks, Y))
    if risks.shape != Y.shape or Y.ndim != 2 or not Y.size:
        raise ValueError(f"risks has the shape {risks.shape}, and Y {Y.shape}. Both need rows.")
    if not ((risks >= 0) & (risks <= 1)).all():
        raise ValueError("risks must be probabilities, from 0 to 1.")
    if not ((Y == 0) | (Y == 1) | np.isnan(Y)).all():
        raise ValueError("Y must hold 0, 1, or NaN for a label that is not recorded.")
    weights, groups = check_weights(weights, len(Y)), check_groups(groups, len(Y))
    return ScoredRows(risks[:, None, None], Y, weights, groups)


def performance_of(risks: Any, Y: Any, weights: Any = None, groups: Any = None) -> pd.DataFrame:
    """Measure how well predicted risks fit one site's labels, with 95% intervals.

    Parameters
    ----------
    risks : array-like of shape (n_samples, n_labels) or (n_samples,)
        The predicted probability of each label.
    Y : {array-like, sparse matrix} of the shape of `risks`
        0 or 1, or NaN where a row does not record a label.
    weights : array-like of shape (n_samples,), default=None
        Each row's weight in the figures. It does not narrow the intervals, or change the counts.
    groups : array-like of shape (n_samples,), default=None
        The patient of each row. A patient's rows count as one observation in the intervals.

    Returns
    -------
    performance : DataFrame
        For the position of each ``label``: ``rows``, ``events``, and ``roc_auc``,
        ``observed_expected``, ``calibration_slope`` and ``brier``, each with a ``_low`` and a
        ``_high``. With one to four events, or rows without one, all but ``rows`` are NaN.

    Examples
    --------
    >>> from skfedfs.model_selection import performance_of
    >>> table = performance_of([0.2] * 20 + [0.6] * 20, [0, 0, 0, 1] * 5 + [0, 1, 1, 1] * 5)
    >>> table[["events", "roc_auc", "observed_expected"]].round(2)
       events  roc_auc  observed_expected
    0    20.0     0.75               1.25
    """
    return as_table(local_figures(scored_rows(risks, Y, weights, groups)))
