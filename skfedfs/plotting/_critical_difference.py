"""The critical-difference diagram."""

from typing import Any, Self

import numpy as np
import pandas as pd

from skfedfs._metric_table import heading
from skfedfs._utils import Array
from skfedfs.plotting._base import get_axes, literal


class CriticalDifferenceDisplay:
    """Methods on a line of mean ranks. A bar joins those that Nemenyi's test cannot tell apart.

    Parameters
    ----------
    ranks : pandas.Series or dict
        Mean rank of each method; 1 is the best.

    critical_difference : float
        The largest gap between mean ranks that is not significant.

    metric : str, default=None
        What the methods were ranked by, for the axis.

    Attributes
    ----------
    groups_ : list of list
        The methods under each bar.

    ax_ : matplotlib.axes.Axes
        The axes.

    figure_ : matplotlib.figure.Figure
        Their figure.

    Examples
    --------
    >>> from skfedfs.plotting import CriticalDifferenceDisplay
    >>> CriticalDifferenceDisplay({"a": 1.2, "b": 1.9, "c": 2.9}, 1.1).plot().groups_
    [['a', 'b'], ['b', 'c']]
    """

    def __init__(
        self, ranks: Any, critical_difference: float, *, metric: str | None = None
    ) -> None:
        self.ranks = ranks
        self.critical_difference = critical_difference
        self.metric = metric

    @classmethod
    def from_comparison(
        cls,
        comparison: Any,
        metric: str | None = None,
        k: Any = None,
        *,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> Self:
        """Rank the selectors of a comparison over its data sets.

        Parameters
        ----------
        comparison : Comparison
            The result of :func:`~skfedfs.evaluation.compare`, on two or more data sets.

        metric : str, default=None
            A metric in the comparison's table. By default, its first.

        k : int or dict of str to int, default=None
            Number of features kept. By default the metric is averaged over every k.

        alpha : float, default=0.05
            Significance level.

        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        display : CriticalDifferenceDisplay
            The drawn display.
        """
        test = comparison.friedman(metric, k, alpha=alpha)
        metric = metric or next(iter(comparison.metrics))
        return cls(test.ranks, test.critical_difference, metric=metric).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or in a new figure."""
        ranks = pd.Series(self.ranks, dtype=float).sort_values(kind="stable")
        if len(ranks) < 2 or ranks.isna().any():
            raise ValueError("A critical-difference diagram needs the ranks of 2 or more methods.")
        spans = _spans(ranks.to_numpy(), self.critical_difference)
        self.groups_ = [ranks.index[first : last + 1].tolist() for first, last in spans]
        # Heights are in rows of text, counted down from the line of ranks.
        n, top = len(ranks), 1 + 0.4 * len(spans)
        n_left = (n + 1) // 2
        ax = get_axes(ax, (8, 0.25 * (top + n_left + 3)))
        worst = max(n, np.ceil(ranks.max()))
        left, right = 1 - 0.03 * worst, 1.03 * worst

        for number, (name, rank) in enumerate(ranks.items()):
            on_left = number < n_left
            row, edge = (top + number, left) if on_left else (top + n - 1 - number, right)
            ax.plot([rank, rank, edge], [0, row, row], color="0.4", linewidth=0.9, clip_on=False)
            ax.annotate(
                f"{literal(name)} ({rank:.2f})",
                (edge, row),
                xytext=(-4 if on_left else 4, 0),
                textcoords="offset points",
                ha="right" if on_left else "left",
                va="center",
                annotation_clip=False,
            )
        for number, span in enumerate(spans):
            height = [0.5 + 0.4 * number] * 2
            ax.plot(ranks.iloc[list(span)], height, "C0", linewidth=3, marker="o", markersize=2)

        ruler = top + n_left + 0.2
        ax.plot([1, 1 + self.critical_difference], [ruler] * 2, color="0.2", marker="|")
        ax.text(1, ruler + 0.4, f"Critical difference: {self.critical_difference:.2f}", va="top")
        subject = "Mean" if self.metric is None else f"{literal(heading(self.metric))}: mean"
        ax.set(
            xlim=(left, max(right, 1 + 1.01 * self.critical_difference)),
            ylim=(ruler + 1.2, 0),
            xticks=np.arange(1, worst + 1, 1 + worst // 25),
            yticks=[],
            xlabel=f"{subject} rank (1 is best)",
        )
        ax.xaxis.tick_top()
        ax.xaxis.set_label_position("top")
        ax.spines[["left", "right", "bottom"]].set_visible(False)
        ax.spines["top"].set_bounds(1, worst)
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _spans(ranks: Array, critical_difference: float) -> list[tuple[int, int]]:
    """Find the longest runs of sorted ranks that lie within the critical difference."""
    spans: list[tuple[int, int]] = []
    for first, rank in enumerate(ranks):
        last = int(np.flatnonzero(ranks - rank <= critical_difference)[-1])
        if last > first and (not spans or last > spans[-1][1]):
            spans.append((first, last))
    return spans
