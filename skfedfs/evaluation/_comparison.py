"""The outcome of a comparison, and the questions that it can answer."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from skfedfs._utils import Array
from skfedfs.evaluation import _formats, _report
from skfedfs.evaluation._measures import COSTS
from skfedfs.evaluation._pairwise import holm, wilcoxon_test
from skfedfs.evaluation._statistics import (
    FriedmanResult,
    friedman_test,
    paired_difference,
    selection_stability,
)

ALL_FEATURES = "All features"


def count_of(k: Any, n_features: int) -> int:
    """Turn a count or a share of the features into a count, as the selectors do."""
    if isinstance(k, Integral):
        return min(int(k), n_features)
    return max(1, int(round(k * n_features, 9)))


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What :func:`compare` returns.

    The methods share two parameters. `metric` is one of `metrics`, by default the first, or
    ``"fit_seconds"`` or ``"bytes_up"``. `k` is a count or a share of the features, a dict of them
    by data set, or None for the mean over every k. A split is one seed, or with folds one fold of
    one seed. † follows the name of a selector that is a reconstruction from an outline.

    Attributes
    ----------
    table : pandas.DataFrame
        One row per ``dataset``, ``selector``, ``seed`` and ``k``, with each metric,
        ``fit_seconds``, ``bytes_up`` (NaN if the selector records none) and ``reconstruction``.
        The metrics of a failed run are NaN. With `cv`, ``fold`` follows ``seed``, here and in the
        next two.

    rankings : dict
        Maps (dataset, selector, seed) to each feature's place, 1 for the best.

    failures : pandas.DataFrame
        The ``dataset``, ``selector``, ``seed`` and ``error`` of each run that failed.

    datasets : pandas.DataFrame
        Each data set's ``rows``, ``features``, ``labels``, ``clients`` and ``ks``.

    settings : dict
        The seeds, the classifier, the protocol and the version of skfedfs.

    metrics : dict of str to bool
        Each metric's name, and whether higher is better.
    """

    table: pd.DataFrame
    rankings: dict[tuple[Any, ...], Array]
    failures: pd.DataFrame
    datasets: pd.DataFrame
    settings: dict[str, Any]
    metrics: dict[str, bool]

    def scores(self, metric: str | None = None, k: Any = None) -> pd.DataFrame:
        """Return `metric` with a row per data set and split, and a column per selector."""
        metric, table = self._metric(metric), self.table
        if k is not None:
            wanted = table["dataset"].map(self._resolve(k))
            table = table[(table["k"] == wanted) | (table["selector"] == ALL_FEATURES)]
        runs = table.groupby(["dataset", *self._split_keys(), "selector"], sort=False)[
            metric
        ].mean()
        rows = runs.index.droplevel("selector").unique()
        labels = self._labels()
        return runs.unstack().reindex(index=rows, columns=list(labels)).rename(columns=labels)

    def means(self, metric: str | None = None, k: Any = None) -> pd.DataFrame:
        """Return the mean of `metric` over the splits, by data set and selector.

        It is NaN where any run failed, since a mean over other splits would not be comparable.
        """
        scores = self.scores(metric, k)
        complete = scores.notna().groupby("dataset", sort=False).all()
        return scores.groupby("dataset", sort=False).mean().where(complete)

    def friedman(
        self, metric: str | None = None, k: Any = None, *, alpha: float = 0.05
    ) -> FriedmanResult:
        """Run :func:`friedman_test` on :meth:`means`, without selectors that have failed runs."""
        means = self.means(metric, k).dropna(axis=1)
        return friedman_test(means, greater_is_better=self._higher_wins(metric), alpha=alpha)

    def wilcoxon(
        self,
        selector: str | None = None,
        metric: str | None = None,
        k: Any = None,
        *,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Run :func:`wilcoxon_test` on :meth:`means`, with wins, ties and losses by data set.

        It sets `selector` against each other one, or by default tests every pair. Selectors with
        failed runs are left out.
        """
        means, label = self.means(metric, k), None if selector is None else self._label(selector)
        means = means.loc[:, means.notna().all() | (means.columns == label)]
        return wilcoxon_test(means, label, greater_is_better=self._higher_wins(metric), alpha=alpha)

    def paired(
        self,
        selector: str,
        metric: str | None = None,
        k: Any = None,
        *,
        confidence: float = 0.95,
    ) -> pd.DataFrame:
        """Run :func:`paired_difference` over the splits, for `selector` against each other one.

        There is a row per data set and rival with complete results. A positive difference favours
        `selector`, for a loss too. ``holm`` is the p-value corrected for that data set's rivals.

        Folds that are the same for every seed count once each, with their mean over the seeds. On
        a fixed test set only the seeds vary, so a pair that they do not affect gets no row.
        """
        scores, label = self.scores(metric, k), self._label(selector)
        self._need_two_splits("A paired difference")
        scores = scores if self._higher_wins(metric) else -scores
        rows = []
        for dataset, runs in scores.groupby("dataset", sort=False):
            runs = runs.dropna(axis=1)
            repeated = dataset in self.settings.get("same_rows_for_every_seed", ())
            if repeated and len(runs) > len(self.settings["seeds"]):
                runs, repeated = runs.groupby("fold").mean(), False
            for rival in runs.columns.drop(label) if label in runs and len(runs) > 1 else ():
                if not repeated or np.ptp(runs[label] - runs[rival]) > 1e-12:
                    pair = paired_difference(runs[label], runs[rival], confidence=confidence)
                    rows.append((dataset, rival, *pair))
        columns = ["dataset", "rival", "difference", "low", "high", "pvalue", "d_z"]
        pairs = pd.DataFrame(rows, columns=columns).set_index(["dataset", "rival"])
        return pairs.assign(holm=pairs.groupby("dataset")["pvalue"].transform(holm))

    def stability(self, k: Any = None) -> pd.DataFrame:
        """Return :func:`selection_stability` across the splits, by data set and selector.

        It is NaN where a run failed, or where preprocessing gave the splits different widths.
        """
        self._need_two_splits("Stability")
        labels = {name: label for name, label in self._labels().items() if name != ALL_FEATURES}
        result = pd.DataFrame(np.nan, self.datasets.index.rename("dataset"), list(labels.values()))
        splits = self._splits()
        for dataset, n_features in self.datasets["features"].items():
            ks = self.datasets["ks"][dataset] if k is None else [self._resolve(k)[dataset]]
            ks = [one for one in ks if one < n_features]
            for name, label in labels.items():
                runs = [self.rankings.get((dataset, name, *split), ()) for split in splits[dataset]]
                if ks and len(runs) > 1 and all(len(run) == n_features for run in runs):
                    each = [selection_stability(np.array(runs) <= one) for one in ks]
                    result.loc[dataset, label] = np.mean(each)
        return result

    def curves(self, dataset: str, metric: str | None = None) -> pd.DataFrame:
        """Return `metric` on one data set, with a row per k and split and a column per selector.

        ``"All features"`` has the same value at every k.
        """
        metric, labels = self._metric(metric), self._labels()
        if dataset not in self.datasets.index:
            names = list(self.datasets.index)
            raise ValueError(f"dataset must be one of {names}, not {dataset!r}.")
        each = {}
        for k in self.datasets["ks"][dataset]:
            rows = self.table[self.table["dataset"] == dataset]
            rows = rows[(rows["k"] == k) | (rows["selector"] == ALL_FEATURES)]
            each[k] = rows.pivot(index=self._split_keys(), columns="selector", values=metric)
        return pd.concat(each, names=["k"])[list(labels)].rename(columns=labels)

    def summary(self, metric: str | None = None, k: Any = None, *, width: int | None = None) -> str:
        """Return plain text for a terminal: `metric` by data set, all metrics, and the tests.

        A star marks the best value in a column. Tables wider than `width` characters, by default
        the terminal's width, continue below.
        """
        sections = [_report.metric_section(self, self._metric(metric), k)]
        sections += [_report.overview_section(self, k), *_report.failure_sections(self)]
        return _formats.text(sections, width or shutil.get_terminal_size((100, 24)).columns)

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str:
        """Return :attr:`table` as CSV, and write it to `path` if there is one.

        A name that a spreadsheet would run as a formula gets a leading apostrophe.
        """
        return _formats.write(_formats.csv(self.table), path)

    def to_latex(
        self,
        path: str | os.PathLike[str] | None = None,
        metric: Any = None,
        k: Any = None,
        *,
        reference: str | None = None,
        label: str = "tab:",
    ) -> str:
        """Return a LaTeX table per metric, and write them to `path` if there is one.

        `metric` is a name or a list of names, by default all. Marks and counts set `reference`,
        by default the first selector, against the others, by :meth:`paired` and :meth:`wilcoxon`.
        A table's label is `label` and its metric, as in ``tab:micro_f1``. The tables need the
        ``booktabs`` and ``graphicx`` packages.
        """
        metrics = [metric] if isinstance(metric, str) else metric or self.metrics
        sections = {
            label + name: _report.metric_section(self, name, k, self._reference(reference))
            for name in metrics
        }
        return _formats.write(_formats.latex(sections), path)

    def to_html(
        self,
        path: str | os.PathLike[str] | None = None,
        k: Any = None,
        *,
        reference: str | None = None,
    ) -> str:
        """Return a report as one self-contained page, and write it to `path` if there is one.

        `reference` is as in :meth:`to_latex`. The page has pictures if Matplotlib, the ``plot``
        extra, is installed.
        """
        sections = _report.all_sections(self, k, self._reference(reference))
        return _formats.write(_formats.html(sections), path)

    def __repr__(self) -> str:
        return (
            f"<Comparison: selectors {list(self._labels().values())}, "
            f"data sets {list(self.datasets.index)}, seeds {self.settings['seeds']}>"
        )

    def _labels(self) -> dict[str, str]:
        marked = self.table.groupby("selector", sort=False)["reconstruction"].any()
        return {name: name + _report.MARK * bool(mark) for name, mark in marked.items()}

    def _label(self, selector: str) -> str:
        labels = self._labels()
        if selector not in (*labels, *labels.values()):
            raise ValueError(f"There is no selector {selector!r}. Choose from {list(labels)}.")
        return labels.get(selector, selector)

    def _reference(self, selector: str | None) -> str:
        return self._label(self.table["selector"].iloc[0] if selector is None else selector)

    def _metric(self, metric: str | None) -> str:
        quantities = [*self.metrics, *COSTS]
        if metric is not None and metric not in quantities:
            raise ValueError(f"metric must be one of {quantities}, not {metric!r}.")
        return metric or quantities[0]

    def _higher_wins(self, metric: str | None) -> bool:
        return self.metrics.get(self._metric(metric), False)

    def _split_keys(self) -> list[str]:
        return ["seed", "fold"] if "fold" in self.table else ["seed"]

    def _splits(self) -> dict[str, list[tuple[int, ...]]]:
        """List each data set's seeds, with their folds if there are any."""
        splits: dict[str, list[tuple[int, ...]]] = {name: [] for name in self.datasets.index}
        for name, *split in self.table[["dataset", *self._split_keys()]].drop_duplicates().values:
            splits[name].append(tuple(split))
        return splits

    def _most_splits(self) -> int:
        return max(map(len, self._splits().values()))

    def _resolve(self, k: Any) -> dict[str, int]:
        """Find the k that is meant for each data set."""
        resolved = {}
        for name, data in self.datasets.iterrows():
            asked = k.get(name) if isinstance(k, Mapping) else k
            if not isinstance(asked, Real) or count_of(asked, data.features) not in data.ks:
                raise ValueError(f"{name!r} was scored at k = {data.ks}, not at {asked!r}.")
            resolved[name] = count_of(asked, data.features)
        return resolved

    def _need_two_splits(self, what: str) -> None:
        if self._most_splits() < 2:
            raise ValueError(f"{what} needs at least 2 seeds or folds, and this comparison has 1.")
