"""How the commands show a result: its columns, its evidence, and how the run went."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from skfedfs._metric_table import METRICS
from skfedfs._phrases import counted
from skfedfs.cli._output import note, printable
from skfedfs.federation import FederatedEstimator
from skfedfs.io import steps_in
from skfedfs.model_selection import (
    FederatedGridSearchCV,
    figures_of,
    leaves_clients_out,
    outcome_names,
    too_few_events,
)
from skfedfs.selectors import BaseSelector, best_first
from skfedfs.tables import listed

#: With more sites or labels than this, they get no line each.
_MOST_LINES = 12


def show(result: Any) -> None:
    """Print the chosen columns, best first, and the evidence; on standard error, the rest."""
    steps = steps_in(result)
    names = getattr(steps[0], "feature_names_in_", None) if steps else None
    summary, searched = "Done", isinstance(result, FederatedGridSearchCV)
    if searched:
        _print_leaks(result.evidence_.get("leaks", ()))
        if (few := too_few_events(result)).names:
            print(printable(f"{few.finding}: {listed(few.names)}. {few.advice}"))
    for step in steps:
        if is_classifier(step):
            _print_model(result, step)
            continue
        if isinstance(step, BaseSelector):
            _print_columns(step, names, searched)
            summary = f"Kept {step.get_support().sum()} of {step.n_features_in_} columns"
        names = step.get_feature_names_out(names)
    if searched:
        _print_evidence(result)
    sys.stdout.flush()
    _note_run(result, summary)


def _print_leaks(columns: Sequence[str]) -> None:
    for name in columns:
        print(
            f"Check {printable(name)}: it nearly gives the labels away. If it is only known after "
            "the outcome, leave it out with --ignore and run again."
        )


def _print_columns(selector: Any, known: Any, searched: bool) -> None:
    best = best_first(selector)
    if not len(best):
        print("The list is empty: no column is related to the labels beyond what chance explains.")
        return
    leaks = () if searched else getattr(selector, "giveaways_", ())
    _print_leaks([f"x{j}" if known is None else known[j] for j in leaks])
    names = [f"x{j}" if known is None else printable(known[j]) for j in best]
    width = max(len("column"), *map(len, names))
    print(f"rank  {'column':<{width}}  score")
    for place, (name, score) in enumerate(zip(names, selector.scores_[best], strict=True), 1):
        print(f"{place:>4}  {name:<{width}}  {score:.6g}")


def _print_model(result: Any, model: Any) -> None:
    if not isinstance(model, FederatedEstimator):
        print("ML-kNN holds rows, so each site trains its own: skfedfs predict --train FILE.")
        return
    n_labels, width = len(result.label_names_), model.n_features_in_
    if not width:
        print("The model gives every row the same risk of each label.")
        return
    labels, columns = counted(n_labels, "label"), counted(width, "column")
    print(f"Trained a classifier for {labels} on {columns} in {model.n_iter_} rounds.")


def _print_evidence(search: Any) -> None:
    evidence, metric = search.evidence_, search.evidence_.metric
    title = METRICS[metric].title
    held = f"{search.n_splits_} folds" if search.n_splits_ > 1 else "one fold"
    if leaves_clients_out(search.cv):
        singly = search.n_splits_ == len(search.clients_)
        held = (
            f"{'each site' if singly else f'{search.n_splits_} groups of sites'} left out in turn"
        )
    print(f"\n   k  {title} on held-out rows ± standard error ({held})")
    for row in evidence.curve.itertuples():
        marks = ["chosen"] * (row.candidate == evidence.candidate)
        if row.k == evidence.smallest_k and len(evidence.curve) > 1:
            marks.append("the fewest within one standard error of the best")
        print(f"{row.k:>4}  {_estimate(row.mean, row.standard_error)}  {'; '.join(marks)}".rstrip())
    if evidence.all_columns is not None:
        scores = evidence.all_columns[metric]
        print(f" all  {_estimate(scores.mean(), scores.sem())}")
    chosen = evidence.scores[evidence.scores["candidate"] == evidence.candidate]
    if (constant := evidence.get("constant")) is not None:
        print(f"none  {_estimate(constant[metric].mean(), constant[metric].sem())}  a constant")
        gain = METRICS[metric].sign * (chosen[metric].mean() - constant[metric].mean())
        if gain <= 0 and evidence.columns != []:
            print("The chosen model is no better than a constant, so do not rely on its columns.")
    if metric != "roc_auc" and (areas := chosen["roc_auc"]).notna().any():
        within = ", within sites" * (len(search.clients_) > 1 and "pooled_roc_auc" in chosen)
        area = _estimate(areas.mean(), areas.sem())
        print(f"ROC AUC of the chosen model{within}: {area} (a constant gets 0.500)")
    if others := {
        k: v for k, v in getattr(search, "best_params_", {}).items() if "to_select" not in k
    }:
        print(f"Best of the grid: {', '.join(f'{k}={v}' for k, v in others.items())}.")
    if evidence.performance is not None:
        _print_outcomes(search)
    if evidence.own is not None and len(search.clients_) > 1:
        _print_sites(evidence.own, metric)


def _print_outcomes(search: Any) -> None:
    names, table = outcome_names(search), figures_of(search.evidence_)
    if table is None or len(names) > _MOST_LINES:
        return
    width = max(len(printable(name)) for name in ["label", *names.values()])
    print(f"\n{'label':<{width}}   events  ROC AUC (95% interval)")
    for row in table[table["label"].isin(names)].itertuples():
        events = f"{row.events:,.0f}" if np.isfinite(row.events) else "hidden"
        area = f"{row.roc_auc:.3f}" if np.isfinite(row.roc_auc) else ""
        if np.isfinite(row.roc_auc_low):
            area += f" ({row.roc_auc_low:.3f} to {row.roc_auc_high:.3f})"
        print(f"{printable(names[row.label]):<{width}}  {events:>7}  {area}".rstrip())


def _print_sites(own: pd.DataFrame, metric: str) -> None:
    scores = own.pivot(index="client", columns="model", values=metric)[["joint", "alone"]]
    print()
    if len(scores) > _MOST_LINES:
        gains = METRICS[metric].sign * (scores["joint"] - scores["alone"]).dropna()
        print(
            f"Of {len(scores)} sites, {len(gains)} were also fitted alone, and the joint model is "
            f"better at {(gains > 0).sum()}."
        )
        return
    for client, *values in scores.itertuples():
        joint, alone = (f"{value:.3f}".replace("nan", "no score") for value in values)
        print(printable(f"At {client}: {joint} with the joint model, {alone} alone."))


def _estimate(mean: float, error: float) -> str:
    return f"{mean:.3f}" + (f" ± {error:.3f}" if np.isfinite(error) else "")


def _note_run(result: Any, summary: str) -> None:
    history = result.history_
    note(
        f"{summary}; clients: {len(result.clients_)}, rounds: {result.n_iter_}, "
        f"bytes uploaded: {sum(record['bytes_up'] for record in history):,}."
    )
    absences: dict[object, list[str]] = {}
    for record in history:
        for client, reason in record["left_out"].items():
            if reason != "not selected":
                absences.setdefault(client, []).append(reason)
    _note_each(
        [f"{c} was left out of {len(why)} of the rounds ({why[0]})" for c, why in absences.items()]
    )
    lacking = getattr(result, "lacking_", None) or {}
    _note_each(
        [f"{client} does not record {', '.join(names)}" for client, names in lacking.items()]
    )
    if spent := result.privacy_spent_:
        note(f"Privacy spent: epsilon {spent.epsilon:g}, delta {spent.delta:g}.")


def _note_each(facts: list[str]) -> None:
    shown = facts if len(facts) <= _MOST_LINES else facts[:3]
    for fact in shown:
        note(f"Client {fact}.")
    if len(shown) < len(facts):
        note(
            f"The same holds for {len(facts) - len(shown)} more clients, as the saved result says."
        )
