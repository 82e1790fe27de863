"""Telling what was read, and all that is wrong with a file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skfedfs._advice import option
from skfedfs._phrases import counted
from skfedfs.tables._align import origins
from skfedfs.tables._dictionary import read_dictionary
from skfedfs.tables._matrix import positions, stored
from skfedfs.tables._names import covered, listed, quoted
from skfedfs.tables._options import Options, items
from skfedfs.tables._read import Reading, read
from skfedfs.tables._table import Problem, Table


def explain(problems: Sequence[Problem]) -> str:
    """Word each kind of problem once, with its first place, its other columns and its remedy."""
    by_column: dict[Any, list[Problem]] = {}
    for one in problems:
        key = one.column or one.doubt, one.advice.split(" If the line")[0]
        by_column.setdefault(key, []).append(one)
    kinds: dict[Any, list[list[Problem]]] = {}
    for own in by_column.values():
        kinds.setdefault((own[0].text, own[0].advice[:40]), []).append(own)
    said = []
    for own, *others in list(kinds.values())[:50]:
        first, n_cells = own[0], sum(len(one.lines) for one in own)
        place = [first.source, *(f"{first.unit} {line}" for line in first.lines[:1])]
        place += [f"column {first.column!r}"] if first.column else []
        n_files = len({one.source for one in own})
        text = f"{', '.join(filter(None, place))}: {first.text}".removeprefix(": ")
        text += f" ({n_cells:,} rows{f' in {n_files} files' * (n_files > 1)})" * (n_cells > 1)
        if others:
            text += f" So it is in {listed([str(one[0].column) for one in others], 50)}."
        names = [one[0].doubt for one in [own, *others]]
        keep = f" To take it as it stands, give {option('accept', names)}." if first.doubt else ""
        said.append(f"{text} {first.advice}{keep}".strip())
    more = [f"There are {len(kinds) - 50} more, which skfedfs check lists."] * (len(kinds) > 50)
    return "\n".join(said + more)


def count_missing(data: Bunch) -> dict[str, int]:
    """Count the missing values of each column that has any."""
    found: dict[str, int] = {}
    for matrix, names in [
        (data.data, origins(data.feature_names, data.categories)),
        (data.target, origins(data.target_names, data.label_categories)),
    ]:
        counts = np.bincount(positions(matrix, np.isnan(stored(matrix)))[1])
        found |= {names[at]: int(counts[at]) for at in np.flatnonzero(counts)}
    return found


def summarize(data: Bunch) -> list[str]:
    """Say in a few lines what a loader read."""

    def line(title: str, entries: list[str], most: int = 12) -> list[str]:
        more = f", and {len(entries) - most:,} more" * (len(entries) > most)
        return [f"{title}: {', '.join(entries[:most])}{more}."] * bool(entries)

    n, width = data.data.shape
    counts = np.asarray((data.target == 1).sum(axis=0)).ravel()
    gaps = sorted(count_missing(data).items(), key=lambda one: -one[1])
    kinds = [f"{name} ({listed(levels, 4)})" for name, levels in data.categories.items()]
    lines = [f"Read {counted(n, 'row')} of {counted(width, 'feature')}."]
    lines += line("Labels", [f"{y} {c:,}" for y, c in zip(data.target_names, counts, strict=True)])
    lines += line("Categories", kinds, 6)
    lines += line("Missing", [f"{name} {max(0.01, m / n):.0%}" for name, m in gaps], 6)
    lines += line("Left out", [f"{name} ({why})" for name, why in data.left_out.items()], 30)
    lines += line("Rows that share a fold", [f"those of one {g}" for g in items(data.group_name)])
    return lines + line("Rows dropped for missing values", [str(data.n_dropped)][: data.n_dropped])


def check_file(path: str | os.PathLike[str], **given: Any) -> tuple[Reading, list[str]]:
    """Read a file as `load_file` would, but past what is wrong. Also return notes on it."""
    given["missing"] = "zero" if given.get("missing") in ("zero", "drop") else "nan"
    reading = read([Path(path).expanduser()], Options(**given), need_labels=False)
    [table], n_problems = reading.tables, len(reading.tables[0].problems)
    options = table.options
    notes = [] if options.site is None else [f"The site file is {options.site}."]
    if options.dictionary is not None:
        _check_keys(table, read_dictionary(options.dictionary).document)
        reading.problems.extend(table.problems[n_problems:])
        known = {*options.rules, *covered(options.ignore, table.names)}
        extra = [j for j, name in enumerate(table.names) if name not in known]
        names = [table.heading(j) for j in extra if j not in table.aside]
        if names and options.others.role == "ignore":
            notes.append(f"Not in the dictionary, and so not read: {listed(names, 20)}.")
    absent = [name for name in options.rules if name not in table.names]
    if unrecorded := sorted({*options.never, *covered(options.unrecorded, absent)}):
        notes.append(f"Not recorded here: {listed(unrecorded, 20)}.")
    return reading, notes + [f"Before a private run: {one}" for one in dict.fromkeys(table.decided)]


def _check_keys(table: Table, schema: dict[str, Any]) -> None:
    """Note the rows that repeat what must be unique."""
    fields = schema.get("fields", ())
    keys = [items(schema.get("primaryKey")), *map(items, items(schema.get("uniqueKeys")))]
    keys += [[one["name"]] for one in fields if one.get("constraints", {}).get("unique")]
    place = {rule.name: j for j, rule in table.rules.items() if j not in table.faults}
    # A record of REDCap may have many rows.
    for key in dict.fromkeys(tuple(map(str, key)) for key in keys[table.options.partial :]):
        if key and set(key) <= place.keys():
            cells = [table.cells(place[name]) for name in key]
            rows = np.flatnonzero(pd.DataFrame(np.c_[*(one.codes for one in cells)]).duplicated())
            for one in cells:
                rows = np.setdiff1d(rows, one.rows([not cell.strip() for cell in one.values]))

            def say(row: int, cells: list = cells) -> str:
                shown = ", ".join(quoted(one.at(row)) for one in cells)
                return f"{shown} is repeated, but must be unique."

            table.refuse(rows, place[key[0]], say)
