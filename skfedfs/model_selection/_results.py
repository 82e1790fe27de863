"""A search's `cv_results_`, under scikit-learn's names."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from skfedfs._metric_table import METRICS
from skfedfs.federation import Run
from skfedfs.model_selection._layout import Candidate


def results_of(
    run: Run,
    candidates: list[Candidate],
    stages: list[list[int]],
    scores: pd.DataFrame,
    scoring: dict[str, str],
) -> dict[str, Any]:
    """Return `cv_results_` for the scoring `stages` of each candidate, and their `scores`."""
    scored = np.array([[_seconds(run, index) for index in each] for each in stages])
    fitted = np.array([[seconds_for(run, index) for index in each] for each in stages]) - scored
    results = parameter_columns([candidate.params for candidate in candidates])
    for name, seconds in [("fit", fitted), ("score", scored)]:
        results[f"mean_{name}_time"] = seconds.mean(axis=1)
        results[f"std_{name}_time"] = seconds.std(axis=1)
    for name, metric in scoring.items():
        table = METRICS[metric].sign * scores[metric].to_numpy().reshape(len(candidates), -1)
        if np.isnan(table).all(axis=1).any():
            raise ValueError(f"{metric} is undefined in every fold: no label has both classes.")
        results |= {f"split{f}_test_{name}": column for f, column in enumerate(table.T)}
        means = np.nanmean(table, axis=1)
        results[f"mean_test_{name}"], results[f"std_test_{name}"] = means, np.nanstd(table, axis=1)
        # Rounding depends on the split and on encryption, and must not choose between equals.
        results[f"rank_test_{name}"] = rankdata(-means.round(10), method="min").astype(np.int32)
    return results


def parameter_columns(params: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the entries of `cv_results_` that hold the candidates' parameters."""
    columns: dict[str, Any] = {}
    for at, each in enumerate(params):
        for name, value in each.items():
            if f"param_{name}" not in columns:
                columns[f"param_{name}"] = np.ma.masked_all(len(params), dtype=object)
            columns[f"param_{name}"][at] = value
    return columns | {"params": params}


def seconds_for(run: Run, last: int) -> float:
    """Return how long the rounds took that led to a stage, or NaN if privacy hides that."""
    return sum(_seconds(run, index) for index in [*run.before(last), last])


def _seconds(run: Run, index: int) -> float:
    history = run.outcomes[index].history if index in run.outcomes else []
    return np.nan if run.private else sum(record["seconds"] for record in history)
