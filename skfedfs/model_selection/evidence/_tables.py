"""The tables that a search draws from its summed scores."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skfedfs._targets import TargetFormat
from skfedfs.federation import Run, name_result
from skfedfs.model_selection._evidence_step import names_in
from skfedfs.model_selection._layout import Candidate
from skfedfs.model_selection.evidence._risk_groups import risk_tables
from skfedfs.model_selection.evidence._small_cells import shown_labels
from skfedfs.model_selection.scoring._method import site_areas
from skfedfs.selectors import best_first, count_picks, describe_picks


def scores_of(run: Run, stages: Sequence[Sequence[int]]) -> pd.DataFrame:
    """Tabulate the metrics of scoring stages, which are listed by candidate and then by fold."""
    return pd.DataFrame(
        {"candidate": number, "fold": _fold_name(run, index)}
        | run.step(index).metrics(run.start.multiclass)
        for number, folds in enumerate(stages)
        for index in folds
    )


def _fold_name(run: Run, index: int) -> object:
    fold = run.stages[index].fold
    return run.ids[fold.clients[0]] if len(fold.clients) == 1 else fold.number


def _selector_before(run: Run, model: int) -> tuple[Any, list[str]]:
    """Return the last selector before the stage `model`, or None, and its columns' names."""
    after = run.stages[model].after
    while after is not None and run.stages[after].role != "selector":
        after = run.stages[after].after
    if after is None:
        return None, names_in(run.setting(model))
    return run.step(after), names_in(run.setting(after))


def columns_of(run: Run, model: int) -> list[str]:
    """Name the columns that reach the stage `model`, the best first if a selector chose them."""
    selector, names = _selector_before(run, model)
    return names if selector is None else [names[j] for j in best_first(selector)]


def _models(run: Run, scoring: Sequence[int]) -> list[int]:
    """Return the models of those scoring stages that were fitted."""
    return [
        after for j in scoring if j in run.fitted and (after := run.stages[j].after) is not None
    ]


def curve_of(
    run: Run, candidates: list[Candidate], scores: pd.DataFrame, best: int, metric: str
) -> pd.DataFrame:
    """Tabulate the metric over k, for the candidates that differ from the best in k alone."""
    rows = []
    for number, candidate in enumerate(candidates):
        if candidate.family() == candidates[best].family():
            values = scores.loc[scores["candidate"] == number, metric]
            widths = [_k(run, model) for model in _models(run, candidate.scores)]
            k = round(float(np.mean(widths)))
            error = values.sem()
            if run.private:
                noises = [run.step(j).noise(metric) for j in candidate.scores if j in run.fitted]
                error = np.fmax(error, np.linalg.norm(noises) / len(noises))
            rows.append((number, k, values.mean(), error))
    curve = pd.DataFrame(rows, columns=["candidate", "k", "mean", "standard_error"])
    return curve.sort_values(["k", "candidate"], ignore_index=True)


def _k(run: Run, model: int) -> int:
    """Count what reaches a model as its selector does: a group of columns is one."""
    selector, names = _selector_before(run, model)
    return len(names) if selector is None else count_picks(selector)


def smallest_within(curve: pd.DataFrame, sign: int) -> pd.Series:
    """Return the curve's row of the fewest columns within one standard error of the best."""
    means = sign * curve["mean"]
    error = np.nan_to_num(curve["standard_error"][means.idxmax()])
    return curve[means >= means.max() - error - 1e-12].iloc[0]


def _by_label(run: Run, stages: list[int]) -> tuple[pd.DataFrame, ...]:
    """Tabulate each label's metrics, its calibration and its decision curve."""
    sums = [run.step(index).sums_ for index in stages]
    total = {name: np.sum([each[name] for each in sums], axis=0) for name in sums[0]}
    recorded, true, said, hits, losses = total["labels"][:5]
    areas = pd.DataFrame([site_areas(each) for each in sums])
    labels = {
        "label": np.arange(run.start.n_labels),
        "rows": recorded,
        "positives": true,
        "roc_auc": areas.mean(),
        "roc_auc_error": areas.sem(),
        "log_loss": losses / np.where(recorded > 0, recorded, np.nan),
        "f1": 2 * hits / np.maximum(true + said, 1e-9),
    }
    counts = total.get("counted", total["bins"]).sum(axis=2)[::-1].round()
    table, shown = pd.DataFrame(labels), shown_labels(counts, run.start.multiclass)
    table.loc[~shown, "positives":] = np.nan
    return table, *risk_tables(total, np.flatnonzero(shown))


def gather_evidence(run: Run, chosen: Candidate, folds: list[int]) -> Bunch:
    """Tabulate what the folds show of the chosen candidate."""
    stages = [chosen.scores[f] for f in folds]
    labels, groups, decisions = (None,) * 3 if run.private else _by_label(run, stages)
    picks = Counter(name for model in _models(run, stages) for name in columns_of(run, model))
    whole = [chosen.all_columns[f] for f in folds] if chosen.all_columns else None
    selector, names = _selector_before(run, chosen.final) if chosen.final >= 0 else (None, [])
    final = None if selector is None else describe_picks(selector, names)
    return Bunch(
        columns=columns_of(run, chosen.final) if chosen.final >= 0 else None,
        chosen=final,
        leaks=[] if final is None else final["column"][final["gives_away"]].tolist(),
        labels=labels,
        calibration=groups,
        decision_curve=decisions,
        picks=pd.DataFrame(
            [(name, count / len(folds)) for name, count in picks.most_common()],
            columns=["column", "share"],
        ),
        all_columns=whole and scores_of(run, [whole]).drop(columns="candidate"),
        clients=pd.DataFrame(
            [
                (client, run.sizes.get(name, 0), run.gone.get(name, ""))
                for name, client in run.ids.items()
            ],
            columns=["client", "rows", "left_out"],
        ),
        multiclass=run.start.multiclass,
        weighted=run.start.weighted,
        own=None,
    )


def name_search(search: Any, features: Sequence[str] | None, target: TargetFormat) -> None:
    """Name a fitted search's columns and labels, in its evidence too."""
    name_result(search, [], features, target)
    if (names := target.names) is None:
        return
    evidence = search.evidence_
    for key, table in evidence.items():
        if isinstance(table, pd.DataFrame) and "label" in table and key != "effects":
            table["name"] = [names[j] for j in table["label"]]
    if (effects := evidence.get("effects")) is not None:
        effects["label"] = [names[j] if isinstance(j, int) else j for j in effects["label"]]
