"""Gathering what the report of a study shows."""

import math
import os
from itertools import groupby
from operator import itemgetter
from typing import Any

import pandas as pd
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from skfedfs._metric_table import METRICS, SUMMED, heading
from skfedfs._rows import FEWEST_ROWS
from skfedfs.federation import Step, steps_of
from skfedfs.model_selection._cv import leaves_clients_out
from skfedfs.model_selection._report._outcomes import outcomes_of
from skfedfs.model_selection._report._page import records, write_page
from skfedfs.model_selection._search import FederatedGridSearchCV
from skfedfs.model_selection.evidence._concerns import concerns_of
from skfedfs.model_selection.evidence._profile import shown_profile

_MOST_PROFILED, _MOST_IN_SUMMARY = 200, 6
#: These say little about a diagnosis or two.
_FOR_TAGS = ("average_precision", "ranking_loss", "coverage", "hamming_loss", "micro_f1")


def save_report(search: Any, path: str | os.PathLike[str]) -> None:
    """Write a search's evidence as one HTML page, which :doc:`/guide/report` explains.

    The page needs no other file and runs no script. It is replaced whole or not at all.

    Parameters
    ----------
    search : FederatedGridSearchCV
        A fitted search, or one that :func:`~skfedfs.io.load_pipeline` returned.
    path : str or path-like
        The file to write.
    """
    check_is_fitted(search)
    if not isinstance(search, FederatedGridSearchCV):
        raise TypeError(f"A {type(search).__name__} has no evidence. Use FederatedGridSearchCV.")
    write_page("study.html", _facts(search), path)


def _facts(search: Any) -> dict[str, Any]:
    evidence, known = search.evidence_, vars(search)
    best, outcomes = known.get("best_estimator_"), outcomes_of(search)
    steps = [step for _, step in steps_of(search.estimator if best is None else best)]
    federations = [search.federation or s.federation for s in steps if isinstance(s, Step)]
    clients, lacking = records(evidence.clients), known.get("lacking_") or {}
    n_rows, metrics = sum(each["rows"] for each in clients), _metrics(evidence)
    if search.privacy_spent_:  # one fold has no spread, but the noise is known
        curve = evidence.curve.set_index("candidate")
        metrics[0]["error"] = curve["standard_error"].get(evidence.candidate, math.nan)
    shown = [each for each in outcomes if each.figures and math.isfinite(each.figures["events"])]
    shown = [] if evidence.performance is None else shown
    if len(shown) > _MOST_IN_SUMMARY:
        shown = sorted(shown, key=lambda each: -each.figures["events"])[:_MOST_IN_SUMMARY]
    table, between = evidence.performance, evidence.between_sites
    return {
        "search": search,
        "evidence": evidence,
        "steps": steps,
        "concerns": concerns_of(search),
        "simulated": known.get("simulated_", True),
        "spent": search.privacy_spent_,
        "by_site": leaves_clients_out(search.cv),
        "refitted": best is not None,
        "encrypted": all(each is not None and each.encryption is not None for each in federations),
        "weighted": evidence.get("weighted"),
        "softmax": evidence.multiclass and len(search.classes_) > 2,
        "clients": [each | {"lacks": lacking.get(str(each["client"]), [])} for each in clients],
        "n_sites": sum(not each["left_out"] for each in clients),
        "n_rows": n_rows,
        "n_patients": evidence.n_patients if (evidence.n_patients or n_rows) < n_rows else None,
        "left_out": records(evidence.left_out),
        "n_too_rare": known.get("n_too_rare_") or {},
        "metrics": metrics,
        "metric": next(each for each in metrics if each["name"] == evidence.metric),
        "area": next((each for each in metrics if each["name"] == "roc_auc"), None),
        "curve": records(evidence.curve),
        "flags": records(evidence.flags),
        "own": _own(evidence) if len(clients) > 1 else {},
        "outcomes": outcomes,
        "headline": shown,
        "has_whole": any(each.whole for each in outcomes),
        "has_spread": between is not None and between["mean"].notna().any(),
        "level": max(
            (e["level"] for each in outcomes for e in each.effects if math.isfinite(e["low"])),
            default=None,
        ),
        "own_intercepts": table is not None and (table["intercept"] == "own").any(),
        **_columns(evidence),
    }


def _metrics(evidence: Bunch) -> list[dict[str, Any]]:
    scores = evidence.scores[evidence.scores["candidate"] == evidence.candidate]
    others = {"whole": evidence.all_columns, "constant": evidence.get("constant")}
    tags = evidence.get("tags", True) and not evidence.multiclass
    return [
        METRICS[name]._asdict()
        | {"name": name, "title": heading(name), "words": METRICS[name].title}
        | _estimate(scores[name])
        | {key: None if table is None else _estimate(table[name]) for key, table in others.items()}
        for name in sorted(
            SUMMED, key=lambda name: (name != evidence.metric, "roc_auc" not in name)
        )
        if name in scores and scores[name].notna().any()
        if tags or name not in _FOR_TAGS or name == evidence.metric
    ]


def _estimate(scores: pd.Series) -> dict[str, float]:
    return {"mean": scores.mean(), "error": scores.sem()}


def _columns(evidence: Bunch) -> dict[str, Any]:
    shares = dict(zip(evidence.picks["column"], evidence.picks["share"], strict=True))
    if (listed := evidence.profile) is not None:  # 0.2 saved it whole
        listed = shown_profile(listed, evidence.clients["rows"].sum())
    profile = {each["column"]: each for each in records(listed)}
    chosen = [
        {"p_value": math.nan, "share": shares.get(each["column"], 0.0)}
        | each
        | {"profile": profile.get(each["column"])}
        for each in records(evidence.chosen)
    ]
    others = shares.keys() - {each["column"] for each in chosen}
    if len(profile) > _MOST_PROFILED:
        listed = listed.nlargest(_MOST_PROFILED, "between_sites")
    return {
        "chosen": chosen,
        "picks": [_pick(list(rows)) for _, rows in groupby(chosen, itemgetter("pick"))],
        "also_picked": [(name, share) for name, share in shares.items() if name in others],
        "profile": records(listed),
    }


def _pick(columns: list[dict[str, Any]]) -> str:
    """Name a pick: the categories of a variable by that, and another group by its columns."""
    names = [each["column"] for each in columns]
    variable = names[0].partition("=")[0]
    if names[1:] and all(name.startswith(f"{variable}=") for name in names):
        return f"{variable} ({len(names)} categories)"
    return " + ".join(names)


def _own(evidence: Bunch) -> dict[str, dict[str, Any]]:
    rows = records(evidence.own)
    return {
        str(joint["client"]): {
            "joint": joint.get(evidence.metric, math.nan),
            "alone": alone.get(evidence.metric, math.nan),
            "problem": alone["problem"],
            "only_alone": [c for c in alone["columns"] or () if c not in (joint["columns"] or ())],
            "shared": [c for c in alone["columns"] or () if c in (joint["columns"] or ())],
        }
        for joint, alone in zip(rows[::2], rows[1::2], strict=True)
        if joint["rows"] >= FEWEST_ROWS
    }
