"""Drafting a data dictionary from the rows of one file."""

import json
import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from skfedfs.tables._cells import is_truth, respell, to_label, to_number
from skfedfs.tables._combine import open_table
from skfedfs.tables._documents import VERSION
from skfedfs.tables._labels import are_slots
from skfedfs.tables._numbers import parse
from skfedfs.tables._options import Options, Rule
from skfedfs.tables._roles import Roles, assign_roles
from skfedfs.tables._table import Table
from skfedfs.tables._words import declared_words, read_tags, read_words

_MOST_CATEGORIES = 30


def draft_dictionary(path: str | os.PathLike[str], **given: Any) -> dict[str, Any]:
    """Describe each column of a file as a field of a Table Schema, for a person to correct.

    The parameters are those of `load_file`. Categories and ranges come from the rows.
    """
    table, options = open_table(Path(path).expanduser(), Options(**given))
    unusable, table.faults = set(table.faults), {}
    if options.labels is None and table.labels is None:
        options = replace(options, labels=False)
    roles = assign_roles(table, options)
    used = [j for j in roles.features + roles.labels if j not in unusable]
    table.read([], used, ".")
    decimal = parse(table, [used], [], options.decimal)[1]
    is_wordy = any(_numbers(table, j, decimal, label=True) is None for j in roles.labels)
    if is_wordy and len(roles.labels) > 1 and not roles.categorical.intersection(roles.labels):
        roles.tags = options.tag_separator is not None or are_slots(table, roles.labels)
    fields, labels, features = [], set(roles.labels), set(used)
    for column, name in enumerate(table.names):
        if column == roles.client:
            fields.append({"name": name, "type": "string", "role": "client"})
        elif column in labels:
            fields.append(
                {"name": name, "role": "label", **_label(table, column, roles, options, decimal)}
            )
        elif column in features:
            fields.append({"name": name, **_feature(table, column, roles, decimal)})
        elif column not in table.aside:
            fields.append({"name": name, "role": "ignore"})
    return {"skfedfs": VERSION, "fields": fields}


def dictionary_text(document: dict[str, Any], *, toml: bool) -> str:
    """Write a drafted dictionary as JSON or TOML, with a line for each field."""

    def spell(value: Any) -> str:
        if toml and isinstance(value, dict):
            return "{ " + ", ".join(f"{key} = {spell(one)}" for key, one in value.items()) + " }"
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

    fields = ",\n".join(f"  {spell(field)}" for field in document["fields"])
    if toml:
        return f"skfedfs = {document['skfedfs']}\nfields = [\n{fields},\n]\n"
    return f'{{"skfedfs": {document["skfedfs"]}, "fields": [\n{fields}\n]}}\n'


def _numbers(table: Table, column: int, decimal: str, label: bool = False) -> list[float] | None:
    """Return a column's distinct numbers, or None if a good part of its cells are words."""
    cells, rule = table.cells(column), table.rules.get(column, Rule(""))
    read = to_label if label else to_number
    values = [read(cell, decimal) for cell in respell(cells.values, rule, decimal)]
    words = cells.rows([value is None for value in values])
    known = cells.rows([value is not None and math.isfinite(value) for value in values])
    is_stray = not label and not any(map(is_truth, cells.values)) and 4 * len(words) < len(known)
    if len(words) and not is_stray:
        return None
    numbers = (value for value in values if value is not None and math.isfinite(value))
    return [value * rule.factor / rule.divisor + rule.offset for value in numbers]


def _categories(table: Table, column: int) -> list[str]:
    words = read_words(table, column)
    return words.indicators(declared_words(table, column, words))[1]


def _label(
    table: Table, column: int, roles: Roles, options: Options, decimal: str
) -> dict[str, Any]:
    numbers = _numbers(table, column, decimal, label=True)
    is_slot = roles.tags and len(roles.labels) > 1
    if numbers is not None and set(numbers) <= {0, 1} and not is_slot:
        return {"type": "boolean"}
    if numbers is not None and set(numbers) <= {-1, 1} and not is_slot:
        return {"type": "boolean", "falseValues": ["-1"]}
    if not roles.tags:
        return {"type": "string", "categories": _categories(table, column)}
    columns, separator = roles.labels, options.tag_separator
    every = (read_tags(table, j, separator, len(columns) == 1).indicators([])[1] for j in columns)
    field = {"type": "list", "categories": list(dict.fromkeys(t for tags in every for t in tags))}
    return field | ({"delimiter": separator} if separator else {})


def _feature(table: Table, column: int, roles: Roles, decimal: str) -> dict[str, Any]:
    numbers, cells = _numbers(table, column, decimal), table.cells(column)
    if column in roles.categorical or numbers is None:
        is_few = len(cells.values) <= min(_MOST_CATEGORIES, max(2, table.n_rows // 2))
        if column in roles.categorical or is_few:
            return {"type": "string", "categories": _categories(table, column)}
        return {"type": "string", "role": "ignore"}
    if not numbers:
        return {"type": "number"}
    if set(numbers) <= {0, 1}:
        return {"type": "boolean"}
    # Round limits well beyond the rows' own, which other sites will exceed.
    low, high = min(numbers), max(numbers)
    margin = (high - low) / 2 or abs(high) or 1.0
    digits = -math.floor(math.log10(margin))
    low = max(low - margin, 0 if low >= 0 else -np.inf)
    ends = math.floor(low * 10.0**digits), math.ceil((high + margin) * 10.0**digits)
    low, high = (end * 10**-digits if digits <= 0 else end / 10**digits for end in ends)
    return {"type": "number", "constraints": {"minimum": low, "maximum": high}}
