"""Writing a page from a template: its number formats, and what all templates know."""

import math
import os
from typing import Any, NamedTuple

import pandas as pd

from skfedfs._rows import FEWEST_ROWS
from skfedfs._templates import templates
from skfedfs._version import __version__
from skfedfs._writing import write_text
from skfedfs.model_selection._report._axes import Axis
from skfedfs.model_selection.evidence._effects import number


class Measure(NamedTuple):
    """How a measure is shown. Without `limits`, a forest plot's scale follows the values."""

    name: str
    title: str
    digits: int
    guide: float = math.nan
    limits: tuple[float, float] | None = None
    ticks: tuple[float, ...] = ()


MEASURES = (
    Measure("roc_auc", "ROC AUC", 3, 0.5, (0.4, 1), (0.5, 0.75, 1)),
    Measure("observed_expected", "Observed / expected", 2, 1, (0.25, 4), (0.25, 1, 4)),
    Measure("calibration_slope", "Calibration slope", 2, 1, (0, 2), (0, 1, 2)),
    Measure("brier", "Brier score", 3),
)


def write_page(template: str, facts: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Fill in a template, and replace the file whole or not at all."""
    environment = templates(
        __package__,
        number=number,
        score=_score,
        ratio=lambda odds: f"{odds:.2f}" if 0.095 <= odds < 100 else number(odds, 2),
        like=_like,
        percent=_percent,
        whole=lambda count: f"{count:,.0f}" if math.isfinite(count) else "hidden",
        missing=lambda gaps: _percent(gaps) if gaps >= 0 else f"under {FEWEST_ROWS} rows",
        p_value=lambda p: "< 0.0001" if p < 1e-4 else number(p, 2) if p >= 0 else "–",
    )
    environment.tests["finite"] = math.isfinite
    environment.globals |= {"Axis": Axis, "MEASURES": MEASURES, "FEWEST_ROWS": FEWEST_ROWS}
    page = environment.get_template(template).render(facts, version=__version__)
    write_text(path, page)


def records(table: pd.DataFrame | None) -> list[dict[str, Any]]:
    """Return a table's rows for a template."""
    return [] if table is None else table.to_dict("records")


def by_label(table: pd.DataFrame | None, n_labels: int) -> list[list[dict[str, Any]]]:
    """Return the rows of each label."""
    found: list[list[dict[str, Any]]] = [[] for _ in range(n_labels)]
    for row in records(table):
        found[row["label"]].append(row)
    return found


def _score(value: float, digits: int = 3) -> str:
    if not math.isfinite(value):
        return "–"
    return number(value, 2) if abs(value) >= 1e4 else f"{value:z.{digits}f}".replace("-", "−")


def _like(value: float, deviation: float) -> str:
    """Spell a value to the third significant digit of its deviation."""
    if not (1e-8 < deviation < 1e12):
        return number(value, 4) if math.isfinite(value) else "–"
    return f"{value:z,.{max(0, 2 - math.floor(math.log10(deviation)))}f}"


def _percent(share: float) -> str:
    if not math.isfinite(share):
        return "–"
    return f"{share:.1%}" if 0.0005 <= share < 0.095 else f"{share:.0%}"
