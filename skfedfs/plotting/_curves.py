"""A metric against the number of selected features."""

from typing import Any, Self

import pandas as pd

from skfedfs._metric_table import heading
from skfedfs.plotting._base import (
    add_legend,
    get_axes,
    line_style,
    literal,
    whole_ticks,
    with_defaults,
)


class MetricCurveDisplay:
    """A metric against the number of features kept, with one line per selector.

    Parameters
    ----------
    means : pandas.DataFrame
        One row per k and one column per selector.

    deviations : pandas.DataFrame, default=None
        Half the height of a band around each line, in the same layout.

    references : dict of str to float, default=None
        Levels to draw across the plot, such as the score of all features.

    metric : str, default="score"
        Names the vertical axis.

    title : str, default=None
        Title of the axes.

    Attributes
    ----------
    lines_ : list of matplotlib.lines.Line2D
        The selectors' lines, then the references.

    ax_ : matplotlib.axes.Axes
        The axes.

    figure_ : matplotlib.figure.Figure
        Their figure.

    Examples
    --------
    >>> import pandas as pd
    >>> from skfedfs.plotting import MetricCurveDisplay
    >>> means = pd.DataFrame({"mine": [0.5, 0.6], "random": [0.4, 0.45]}, index=[10, 20])
    >>> len(MetricCurveDisplay(means, metric="average_precision").plot().lines_)
    2
    """

    def __init__(
        self,
        means: pd.DataFrame,
        *,
        deviations: pd.DataFrame | None = None,
        references: dict[str, float] | None = None,
        metric: str = "score",
        title: str | None = None,
    ) -> None:
        self.means = means
        self.deviations = deviations
        self.references = references
        self.metric = metric
        self.title = title

    @classmethod
    def from_comparison(
        cls,
        comparison: Any,
        dataset: str | None = None,
        metric: str | None = None,
        *,
        bands: bool | None = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Plot the means over the splits of a comparison, on one data set.

        Parameters
        ----------
        comparison : Comparison
            The result of :func:`~skfedfs.evaluation.compare`.

        dataset : str, default=None
            Which data set. It may be left out if there is only one.

        metric : str, default=None
            A metric in the comparison's table. By default, its first.

        bands : bool, default=None
            Whether to shade one standard deviation. By default, for up to five selectors.

        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        **kwargs : dict
            Passed to :meth:`matplotlib.axes.Axes.plot`.

        Returns
        -------
        display : MetricCurveDisplay
            The drawn display.
        """
        names = list(comparison.datasets.index)
        if dataset is None and len(names) == 1:
            dataset = names[0]
        metric = metric or next(iter(comparison.metrics))
        runs = comparison.curves(dataset, metric)
        means = runs.groupby("k").mean().where(runs.notna().groupby("k").all())
        levels = means.filter(["All features"])
        means, deviations = means.drop(columns=levels.columns), runs.groupby("k").std()
        bands = means.shape[1] <= 5 if bands is None else bands
        display = cls(
            means,
            deviations=deviations if bands else None,
            references=levels.iloc[0].dropna().to_dict(),
            metric=metric,
            title=dataset,
        )
        return display.plot(ax, **kwargs)

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw on `ax`, or in a new figure. Keywords go to :meth:`matplotlib.axes.Axes.plot`."""
        ax = get_axes(ax)
        self.lines_, ks = [], self.means.index
        for number, (name, mean) in enumerate(self.means.items()):
            if mean.isna().all():
                continue
            style = with_defaults(kwargs, {**line_style(number), "label": literal(name)})
            self.lines_ += ax.plot(ks, mean, **style)
            if self.deviations is not None:
                low, high = mean - self.deviations[name], mean + self.deviations[name]
                ax.fill_between(ks, low, high, color=style["color"], alpha=0.15, linewidth=0)
        for name, level in (self.references or {}).items():
            self.lines_.append(ax.axhline(level, color="0.2", linestyle=":", label=literal(name)))
        ax.set(xlabel="Features kept", ylabel=literal(heading(self.metric)))
        if self.title is not None:
            ax.set_title(literal(self.title))
        whole_ticks(ax.xaxis)
        add_legend(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self
