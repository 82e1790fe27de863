"""Gathering what the page shows from a fitted search."""

import math
import os
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from skfedfs._metric_table import METRICS, SUMMED, heading
from skfedfs._utils import atomic_path
from skfedfs._version import __version__
from skfedfs.federation import Step, steps_of
from skfedfs.model_selection._cv import leaves_clients_out
from skfedfs.model_selection._effects import effects_of, number
from skfedfs.model_selection._report._axes import Axis

_MOST_EFFECTS, _MOST_PROFILED = 30, 200


def save_report(search: Any, path: str | os.PathLike[str]) -> None:
    """Write a search's evidence as one HTML page that a clinician can read.

    The page needs no other file and runs no script. It is replaced whole or not at all.

    Parameters
    ----------
    search : FederatedGridSearchCV
        A fitted search, or one that :func:`~skfedfs.io.load_pipeline` returned.
    path : str or path-like
        The file to write.
    """
    check_is_fitted(search)
    if not hasattr(search, "evidence_"):
        raise TypeError(f"A {type(search).__name__} has no evidence. Use FederatedGridSearchCV.")
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
    )
    environment.filters |= {"number": number, "score": _score, "percent": _percent}
    environment.tests["finite"] = math.isfinite
    page = environment.get_template("page.html").render(_facts(search), Axis=Axis)
    with atomic_path(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _score(value: float) -> str:
    return f"{value:.3f}" if math.isfinite(value) else "–"


def _percent(share: float) -> str:
    if not math.isfinite(share):
        return "–"
    return f"{share:.1%}" if 0.0005 <= share < 0.095 else f"{share:.0%}"


def _records(table: pd.DataFrame | None) -> list[dict[str, Any]]:
    return [] if table is None else table.to_dict("records")


def _facts(search: Any) -> dict[str, Any]:
    evidence, best = search.evidence_, getattr(search, "best_estimator_", None)
    steps = [step for _, step in steps_of(search.estimator if best is None else best)]
    federations = [search.federation or s.federation for s in steps if isinstance(s, Step)]  # type: ignore[attr-defined]
    scores = evidence.scores[evidence.scores["candidate"] == evidence.candidate]
    metrics = [
        METRICS[name]._asdict()
        | {"name": name, "title": heading(name)}
        | _estimate(scores, name)
        | {"whole": None if evidence.all_columns is None else _estimate(evidence.all_columns, name)}
        for name in sorted(SUMMED, key=lambda name: name != "roc_auc")
        if name in scores and scores[name].notna().any()
    ]
    clients = _records(evidence.clients)
    lacking = getattr(search, "lacking_", None) or {}
    return {
        "version": __version__,
        "search": search,
        "evidence": evidence,
        "steps": [step for step in steps if not is_classifier(step)],
        "model": steps[-1],
        "by_site": leaves_clients_out(search.cv),
        "refitted": best is not None,
        "encrypted": all(each is not None and each.encryption is not None for each in federations),
        "clients": [each | {"lacks": lacking.get(str(each["client"]), [])} for each in clients],
        "n_sites": sum(not each["left_out"] for each in clients),
        "n_rows": sum(each["rows"] for each in clients),
        "metrics": metrics,
        "metric": next(each for each in metrics if each["name"] == evidence.metric),
        "area": next((each for each in metrics if each["name"] == "roc_auc"), None),
        "curve": _records(evidence.curve),
        "flags": _records(evidence.flags),
        "own": _own(evidence),
        **_columns(evidence),
        "labels": _labels(search, steps if best is not None else []),
    }


def _estimate(scores: pd.DataFrame, name: str) -> dict[str, float]:
    return {"mean": scores[name].mean(), "error": scores[name].sem()}


def _columns(evidence: Any) -> dict[str, Any]:
    shares = dict(zip(evidence.picks["column"], evidence.picks["share"], strict=True))
    profile = {each["column"]: each for each in _records(evidence.profile)}
    chosen = [
        each | {"share": shares.get(each["column"], 0.0), "profile": profile.get(each["column"])}
        for each in _records(evidence.chosen)
    ]
    others = shares.keys() - {each["column"] for each in chosen}
    return {
        "chosen": chosen,
        "also_picked": [(name, share) for name, share in shares.items() if name in others],
        "profile": sorted(profile.values(), key=lambda c: -c["between_sites"])[:_MOST_PROFILED],
    }


def _labels(search: Any, steps: list[Any]) -> list[dict[str, Any]]:
    evidence = search.evidence_
    effects = evidence.get("effects")
    if "effects" not in evidence:
        effects = effects_of(steps, evidence)  # a study from before they were stored
    names = getattr(search, "label_names_", [f"outcome {j}" for j in range(len(search.classes_))])
    scores = _records(evidence.labels)
    labels = []
    for j, name in enumerate(names):
        label = {"name": name, "scores": scores[j] if scores else None, "points": [], "effects": []}
        if evidence.calibration is not None:
            label["points"] = _records(evidence.calibration[evidence.calibration["label"] == j])
        if effects is not None:
            own = effects[effects["label"].isin([j, name])]
            # The clearest first: how far the interval's nearer end, or else the ratio, is from 1.
            ends = own[["low", "high"]].apply(lambda end, own=own: end.fillna(own["odds_ratio"]))
            clarity = pd.concat([ends["low"], 1 / ends["high"]], axis=1).max(axis=1)
            order = clarity.groupby(own["column"].to_numpy()).transform("max").to_numpy()
            label["effects"] = _records(own.iloc[(-order).argsort(kind="stable")][:_MOST_EFFECTS])
            label["n_effects"] = len(own)
        labels.append(label)
    return labels


def _own(evidence: Any) -> list[dict[str, Any]]:
    rows = _records(evidence.own)
    return [
        {
            "client": joint["client"],
            "joint": joint.get(evidence.metric, math.nan),
            "alone": alone.get(evidence.metric, math.nan),
            "problem": alone["problem"],
            "only_alone": [c for c in alone["columns"] or () if c not in (joint["columns"] or ())],
            "shared": [c for c in alone["columns"] or () if c in (joint["columns"] or ())],
        }
        for joint, alone in sorted(
            zip(rows[::2], rows[1::2], strict=True), key=lambda pair: pair[0]["client"]
        )
    ]
