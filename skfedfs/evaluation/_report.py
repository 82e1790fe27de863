"""What the summary, the LaTeX tables and the HTML report say about a comparison."""

import io
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import pandas as pd

from skfedfs._metric_table import heading
from skfedfs.evaluation._formats import Best, Section
from skfedfs.evaluation._measures import COSTS
from skfedfs.plotting import CriticalDifferenceDisplay, MetricCurveDisplay

MARK = "†"
_GAP, _WORSE, _BETTER = "–", "•", "◦"
_LEVEL = 0.05


def metric_section(comparison: Any, metric: str, k: Any, reference: str | None = None) -> Section:
    """Tabulate one metric by selector and data set, with the tests, and any against `reference`."""
    means, spec, higher = (
        comparison.means(metric, k),
        _spec(metric),
        comparison._higher_wins(metric),
    )
    deviations = comparison.scores(metric, k).groupby("dataset", sort=False).std()
    marks = _marks(comparison, metric, k, reference)
    columns = [
        _column(name, row, spec, higher, deviations.loc[name], marks.get(name))
        for name, row in means.iterrows()
    ]
    n_seeds = len(comparison.settings["seeds"])
    splits = f"{n_seeds} seeds" if n_seeds > 1 else "one seed"
    splits = f"the folds of {splits}" if "fold" in comparison.table else splits
    several = comparison._most_splits() > 1
    notes = [f"Mean ± standard deviation over {splits}." if several else "One seed."]
    if marks:
        notes.append(
            f"{_WORSE} marks a result significantly worse than that of {reference}, and {_BETTER} "
            f"a better one: paired t-tests at {_LEVEL}, with Holm's correction in each data set. "
            "The splits share rows, so the marks are optimistic."
        )
    if len(means) > 1:
        columns.append(_column("Mean", means.mean(skipna=False), spec, higher))
    if _can_rank(means):
        test = comparison.friedman(metric, k)
        columns.append(_column("Rank", test.ranks.reindex(means.columns), ".2f", False))
        notes.append(
            f"Friedman test of {len(test.ranks)} methods on {test.n_datasets} data sets: "
            f"chi-squared = {test.chi2:.2f}, Iman–Davenport F = {test.statistic:.2f}, "
            f"p = {test.pvalue:.2g}. Nemenyi's critical difference at {test.alpha:g} is "
            f"{test.critical_difference:.2f} ranks."
        )
        if reference in test.ranks:
            pairs = comparison.wilcoxon(reference, metric, k).loc[reference]
            counts = {r.Index: f"{r.wins}/{r.ties}/{r.losses}" for r in pairs.itertuples()}
            columns.append(["W/T/L", *(counts.get(label, _GAP) for label in means.columns)])
            columns.append(_column("p", pairs["holm"].reindex(means.columns), ".2g", None))
            notes.append(
                f"W/T/L counts the data sets on which {reference} wins, ties and loses, and p is "
                "from Wilcoxon's test over them, with Holm's correction."
            )
    title = f"{heading(metric)}, {_at(k)} ({'higher' if higher else 'lower'} is better)"
    return _section(title, means.columns, columns, notes)


def _marks(comparison: Any, metric: str, k: Any, reference: str | None) -> dict[Any, Any]:
    """For each data set that was tested, mark the rivals that differ from `reference`."""
    marks: dict[Any, dict[str, str]] = {}
    if reference is not None and comparison._most_splits() > 1:
        for (dataset, rival), pair in comparison.paired(reference, metric, k).iterrows():
            mark = _WORSE if pair.difference > 0 else _BETTER
            marks.setdefault(dataset, {})[rival] = mark if pair.holm <= _LEVEL else ""
    return marks


def overview_section(comparison: Any, k: Any) -> Section:
    """Tabulate every quantity by selector, as a mean over the data sets."""
    metrics = comparison.metrics
    means = {name: comparison.means(name, k).mean(skipna=False) for name in (*metrics, *COSTS)}
    columns = [
        _column(heading(name), values, _spec(name), metrics.get(name))
        for name, values in means.items()
        if name in metrics or values.notna().any()
    ]
    title = f"Overview, {_at(k)}, over all data sets"
    return _section(title, means[COSTS[0]].index, columns, [])


def failure_sections(comparison: Any) -> list[Section]:
    """List the failed runs, if there are any, with one line for all the seeds of an error."""
    labels = comparison._labels()
    groups = comparison.failures.groupby(["selector", "dataset", "error"], sort=False)["seed"]
    notes = [
        f"{labels[selector]} on {dataset}, seeds {seeds.unique().tolist()}: {error}"
        for (selector, dataset, error), seeds in groups
    ]
    return [Section("Failed runs", [], notes)] if notes else []


def all_sections(comparison: Any, k: Any, reference: str) -> list[Section]:
    """Assemble the full report."""
    overview, draw = overview_section(comparison, k), find_spec("matplotlib") is not None
    if not draw:
        overview.notes.append("Install the plot extra of skfedfs to get pictures in this report.")
    sections = [overview, *failure_sections(comparison)]
    for metric in comparison.metrics:
        sections.append(metric_section(comparison, metric, k, reference))
        if draw:
            sections[-1].pictures += _pictures(comparison, metric, k)
    if comparison._most_splits() > 1:
        sections += _paired_sections(comparison, k)
        note = "Nogueira's index across splits: 1 for the same columns every time, 0 for chance."
        stability = comparison.stability(k)
        columns = [_column(name, row, ".3f", True) for name, row in stability.iterrows()]
        sections.append(_section(f"Stability, {_at(k)}", stability.columns, columns, [note]))
    for cost in COSTS:
        if comparison.table[cost].notna().any():
            means = comparison.means(cost).dropna(axis=1, how="all")
            columns = [_column(name, row, _spec(cost), None) for name, row in means.iterrows()]
            sections.append(_section(f"{heading(cost)}, mean per fit", means.columns, columns, []))
    return [*sections, _protocol_section(comparison)]


def _paired_sections(comparison: Any, k: Any) -> list[Section]:
    """Set the selector with the best mean in the first metric against each of the others."""
    metric, higher = next(iter(comparison.metrics.items()))
    means = comparison.means(k=k).mean(skipna=False) * (1 if higher else -1)
    labels = comparison._labels()
    ranked = list({labels[selector] for _, selector, *_ in comparison.rankings})
    candidates = means[means.index.isin(ranked)].dropna()
    if candidates.empty or (pairs := comparison.paired(candidates.idxmax(), k=k)).empty:
        return []
    leader = candidates.idxmax()
    rows = [["Against", "Data set", "Difference", "95% interval", "p", "Cohen's dz"]]
    for (dataset, rival), pair in pairs.iterrows():
        interval = f"{pair.low:+.4f} to {pair.high:+.4f}"
        numbers = [f"{pair.difference:+.4f}", interval, f"{pair.pvalue:.2g}", f"{pair.d_z:+.2f}"]
        rows.append([rival, str(dataset), *numbers])
    note = (
        f"A positive difference favours {leader}, the selector with the best mean. Seeds split the "
        "same rows again and the p-values are not adjusted for their number, so both the "
        "intervals and the p-values are optimistic."
    )
    title = f"Paired differences, between {leader} and the others: {heading(metric)}"
    return [Section(title, rows, [note, *_mark_notes(means.index)])]


def _protocol_section(comparison: Any) -> Section:
    rows = [["Data set", "Rows", "Features", "Labels", "Clients", "k"]]
    for name, *counts, ks in comparison.datasets.itertuples():
        rows.append([str(name), *map(str, counts), ", ".join(map(str, ks))])
    settings = comparison.settings.items()
    note = "; ".join(f"{name}: {getattr(value, '__name__', value)}" for name, value in settings)
    return Section("Data and protocol", rows, [note])


def _pictures(comparison: Any, metric: str, k: Any) -> list[tuple[str, bytes]]:
    # Figures made without pyplot open no window and leave nothing behind.
    from matplotlib.figure import Figure

    figures, means = {}, comparison.means(metric, k)
    if _can_rank(means):
        figure = Figure((8, 1.2 + 0.15 * means.shape[1]))
        CriticalDifferenceDisplay.from_comparison(comparison, metric, k, ax=figure.subplots())
        figures["Critical differences"] = figure
    names = [name for name, ks in comparison.datasets["ks"].items() if len(ks) > 1]
    if names:
        n_columns = min(len(names), 4 if len(names) > 6 or len(names) == 4 else 3)
        n_rows = -(-len(names) // n_columns)
        figure = Figure((max(3.3 * n_columns, 5), 2.9 * n_rows))
        figure.subplots_adjust(left=0.06, right=0.99, wspace=0.28, hspace=0.42)
        legend = {}
        for number, name in enumerate(names):
            ax = figure.add_subplot(n_rows, n_columns, number + 1)
            display = MetricCurveDisplay.from_comparison(comparison, name, metric, ax=ax)
            legend.update({line.get_label(): line for line in display.lines_})
            ax.legend([], []).remove()
            ax.set_ylabel(ax.get_ylabel() if number % n_columns == 0 else "")
        figure.legend(
            legend.values(), legend, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False
        )
        figures["Curves against the number of features"] = figure
    pictures = []
    for description, figure in figures.items():
        png = io.BytesIO()
        figure.savefig(png, dpi=100, bbox_inches="tight", metadata={"Software": None})
        pictures.append((f"{description}: {heading(metric)}", png.getvalue()))
    return pictures


def _section(title: str, labels: Any, columns: list[list[str]], notes: list[str]) -> Section:
    rows = [list(row) for row in zip(["Selector", *labels], *columns, strict=True)]
    return Section(title, rows, notes + _mark_notes(labels))


def _mark_notes(labels: Any) -> list[str]:
    note = f"{MARK} Reconstructed from an outline; the authors' own method may do better or worse."
    return [note] if any(label.endswith(MARK) for label in labels) else []


def _column(
    header: Any,
    values: pd.Series,
    spec: str,
    higher: bool | None,
    deviations: Any = None,
    marks: dict[str, str] | None = None,
) -> list[str]:
    """Format a column, marking the values that print as the best one does."""
    best = None if higher is None else format(values.max() if higher else values.min(), spec)
    cells = [str(header)]
    for label, value in values.items():
        cell = shown = _GAP if pd.isna(value) else format(value, spec)
        if shown != _GAP and deviations is not None and pd.notna(deviations[label]):
            cell += f"±{deviations[label]:{spec}}"
        cell = (marks or {}).get(label, "") + cell
        cells.append(Best(cell) if shown == best and values.count() > 1 else cell)
    return cells


def _can_rank(means: pd.DataFrame) -> bool:
    return min(means.dropna(axis=1).shape) > 1


def _spec(quantity: str) -> str:
    return {"coverage": ".3f", "fit_seconds": ".2f", "bytes_up": ",.0f"}.get(quantity, ".4f")


def _at(k: Any) -> str:
    if isinstance(k, Mapping):
        return "at k = " + ", ".join(f"{value} ({name})" for name, value in k.items())
    return "mean over k" if k is None else f"at k = {k}"
