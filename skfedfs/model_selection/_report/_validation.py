"""Gathering what the page of a validation at one site shows."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from skfedfs.model_selection._report._page import by_label, records, write_page
from skfedfs.model_selection.evidence._concerns import concerns_about, outcome_names
from skfedfs.model_selection.evidence._measures import performance_of, scored_rows
from skfedfs.model_selection.evidence._risk_groups import risk_tables
from skfedfs.model_selection.scoring._method import Scoring


def save_validation_report(
    path: str | os.PathLike[str],
    risks: Any,
    Y: Any,
    label_names: Sequence[str],
    *,
    notes: Sequence[str] = (),
    weights: Any = None,
    groups: Any = None,
    study: Any = None,
) -> None:
    """Write the table of `performance_of` as a page, with calibration plots and decision curves.

    `notes` are sentences for its top. A `study`, which is a fitted search, adds its own figures for
    the labels of the same names, and what it expected of a new site.
    """
    rows, table = scored_rows(risks, Y, weights, groups), performance_of(risks, Y, weights, groups)
    n_labels = len(label_names)
    scoring = Scoring(n_labels, False, weighted=weights is not None)
    sums = scoring.sums(rows.risks[:, 0, 0], rows.Y, rows.weights)
    points, decisions = (by_label(t, n_labels) for t in risk_tables(sums, np.arange(n_labels)))
    earlier = {} if study is None else _expected(study)
    outcomes = [
        {"name": name, "figures": figures, "points": points[j], "decisions": decisions[j]}
        | earlier.get(name, {"study": None, "between": None})
        for j, (name, figures) in enumerate(zip(label_names, records(table), strict=True))
    ]
    concerns = concerns_about(table, dict(enumerate(label_names)))
    facts = {"outcomes": outcomes, "notes": notes, "n_rows": len(rows.Y), "concerns": concerns}
    write_page("validation.html", facts, path)


def _expected(study: Any) -> dict[str, dict[str, Any]]:
    evidence, n_labels = study.evidence_, len(study.classes_)
    found, between = (by_label(evidence[key], n_labels) for key in ("performance", "between_sites"))
    return {
        name: {
            "study": found[j][0] if found[j] else None,
            "between": any(np.isfinite(row["mean"]) for row in between[j])
            and {row["measure"]: row for row in between[j]},
        }
        for j, name in outcome_names(study).items()
    }
