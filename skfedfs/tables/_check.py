"""Finding all that is wrong with a file at once, without loading it for a fit."""

import os
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skfedfs.tables._combine import open_table
from skfedfs.tables._dictionary import read_dictionary, with_dictionary
from skfedfs.tables._encode import Encoder
from skfedfs.tables._names import covered, listed, quoted
from skfedfs.tables._options import Departure, Options, items
from skfedfs.tables._roles import assign_roles
from skfedfs.tables._table import Table


@dataclass
class Report:
    """What a check found."""

    departures: list[Departure]
    #: The number of missing values in each column that is read.
    gaps: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    n_rows: int = 0
    #: What the places of the departures count: "line", or "row" in a file that has no lines.
    unit: str = "line"


def check_file(path: str | os.PathLike[str], **given: Any) -> Report:
    """Read a file as `load_file` would with these parameters, and go on past what is wrong.

    A gap in a feature is counted, and is a departure only where the dictionary requires a value.
    """
    report = Report([])
    missing = given.pop("missing", None)
    options = Options(**given, missing="zero" if missing in ("zero", "drop") else "nan")
    options = with_dictionary(replace(options, departures=report.departures))[0]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        table, options = open_table(Path(path).expanduser(), options)
        report.n_rows, report.unit = table.n_rows, "row" if table.lines is None else "line"
        if options.labels is None and table.labels is None:
            options = replace(options, labels=False)
        try:
            roles = assign_roles(table, options)
            encoder = Encoder(table, roles, options)
            bunch = encoder.encode()
        except ValueError as error:  # Nothing can be read until this is settled.
            if options.dictionary is None and not report.departures:
                raise
            report.departures.append(Departure(None, None, str(error)))
            return report
    used = [*roles.features, *roles.labels, *items(roles.client)]
    for column in sorted(used):
        count = encoder.gaps.counts[column] - len(table.refused.get(column, ()))
        report.gaps[table.heading(column)] = max(0, count)
    if options.dictionary is not None:
        _check_keys(table, read_dictionary(options.dictionary).document)
    report.notes = _notes(table, options, bunch) + [str(one.message) for one in caught]
    return report


def _check_keys(table: Table, schema: dict[str, Any]) -> None:
    """Note the rows that repeat what must be unique."""
    keys = [items(schema.get("primaryKey")), *map(items, items(schema.get("uniqueKeys")))]
    keys += [[one["name"]] for one in schema["fields"] if one.get("constraints", {}).get("unique")]
    place = {rule.name: column for column, rule in table.rules.items()}
    for key in dict.fromkeys(tuple(map(str, key)) for key in keys):
        if key and all(name in place and place[name] not in table.faults for name in key):
            cells = [table.cells(place[name]) for name in key]
            repeated = pd.DataFrame({at: one.codes for at, one in enumerate(cells)}).duplicated()
            rows = np.flatnonzero(repeated)
            for one in cells:
                rows = np.setdiff1d(rows, one.rows([not cell.strip() for cell in one.values]))
            for row in rows.tolist():
                shown = ", ".join(quoted(one.at(row)) for one in cells)
                table.refuse([row], place[key[0]], f"{shown} is repeated, but must be unique.")


def _notes(table: Table, options: Options, bunch: Bunch) -> list[str]:
    notes = [] if options.site is None else [f"The site file is {options.site}."]
    if options.dictionary is not None:
        known = {
            *table.aside,
            *(j for j, rule in table.rules.items() if rule.name in options.rules),
        }
        extra = [table.heading(j) for j in range(len(table.names)) if j not in known]
        if extra := [name for name in extra if name not in covered(options.ignore, [name])]:
            notes.append(f"Not in the dictionary, and so not read: {listed(extra, 20)}.")
    absent = [name for name in options.rules if name not in table.names]
    if unrecorded := sorted({*options.never, *covered(options.unrecorded, absent)}):
        notes.append(f"Not recorded here: {listed(unrecorded, 20)}.")
    counts = np.bincount(bunch.target.indices[bunch.target.data == 1], None, bunch.target.shape[1])
    if never := [name for name, count in zip(bunch.target_names, counts, strict=True) if not count]:
        notes.append(
            f"No row has the label {listed(never, 20)}, which is read as 'never happened'. If it "
            "is not recorded here, list it as unrecorded."
        )
    return notes + [f"Before a private run: {one}" for one in bunch.decided_by_rows]
