"""Calibration plots and decision curves, from histograms of the risks of rows with each outcome."""

import numpy as np
import pandas as pd

from skfedfs._rows import FEWEST_ROWS
from skfedfs._utils import Array
from skfedfs.federation import Arrays
from skfedfs.model_selection.scoring._method import bin_risks

_N_GROUPS = 10
_CALIBRATION = ["label", "rows", "predicted", "observed"]
_DECISIONS = ["label", "threshold", "net_benefit", "treat_all", "sensitivity", "specificity"]


def risk_tables(sums: Arrays, labels: Array) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Tabulate the calibration and the decision curve of these labels, from `Scoring`'s sums.

    Both cut the risks at the same places, which have enough rows with and without the label between
    them. So no difference between their points rests on a few rows.
    """
    bins, counted = sums["bins"], sums.get("counted", sums["bins"]).round()
    edges, middles = bin_risks(bins.shape[2])
    groups, decisions = [], []
    for j in labels.tolist():
        if not (starts := _cell_starts(counted[:, j])):
            continue
        off, on, risks, rows = (
            np.add.reduceat(each, starts)
            for each in (*bins[:, j], bins[:, j].sum(axis=0) * middles, counted[:, j].sum(axis=0))
        )
        group = (_N_GROUPS * (rows.cumsum() - rows / 2) / rows.sum()).astype(np.intp)
        joined = pd.DataFrame([rows, risks, on, on + off]).T.groupby(group).sum().to_numpy()
        groups += [(j, n, risk / size, cases / size) for n, risk, cases, size in joined]

        threshold, size = edges[np.array(starts[1:], dtype=np.intp) - 1], on.sum() + off.sum()
        caught, alarms = (each[::-1].cumsum()[::-1][1:] for each in (on, off))
        harm = threshold / (1 - threshold)
        benefits = (caught - harm * alarms) / size, (on.sum() - harm * off.sum()) / size
        points = zip(threshold, *benefits, caught / on.sum(), 1 - alarms / off.sum(), strict=True)
        decisions += [(j, *point) for point in points]
    return pd.DataFrame(groups, columns=_CALIBRATION), pd.DataFrame(decisions, columns=_DECISIONS)


def _cell_starts(counts: Array) -> list[int]:
    """Join bins into as many cells as have enough rows of either kind, and return their starts."""
    before = np.hstack([np.zeros((2, 1)), counts.cumsum(axis=1)])
    starts, start = [], 0
    while (before[:, -1] - before[:, start] >= FEWEST_ROWS).all():
        starts.append(start)
        ends = [int(np.searchsorted(each, each[start] + FEWEST_ROWS)) for each in before]
        start = min(max(*ends, start + 1), counts.shape[1])  # whatever a faulty site has sent
    return starts
