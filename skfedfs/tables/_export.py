"""Writing a drafted schema as a data dictionary, for a person to correct."""

import json
import math
from typing import Any

import numpy as np

from skfedfs._utils import dense
from skfedfs.tables._cells import is_absent, to_label
from skfedfs.tables._documents import VERSION
from skfedfs.tables._read import Reading
from skfedfs.tables._table import Cells, Table

#: The spellings of no and yes that a Table Schema knows unless it lists others.
_USUAL = {"0", "false", "False", "FALSE", "1", "true", "True", "TRUE"}


def draft_dictionary(reading: Reading) -> dict[str, Any]:
    """Describe each column of one file as a field. Categories and ranges come from the rows."""
    [table], data = reading.tables, reading.data
    roles = {j: role for role, j in table.roles.items() if role in ("client", "group")}
    roles |= {j: "group" for j, name in enumerate(table.names) if name == data.group_name}
    doubted, labels, fields = {one.column for one in reading.problems}, set(table.labels), []
    places = {name: at for at, name in enumerate(data.feature_names)}
    table.load([], [*table.features, *labels])
    for column, name in enumerate(table.names):
        rule, field = table.rule(column), {"type": "string", "role": roles.get(column, "ignore")}
        levels = (data.categories | data.label_categories).get(name)
        if levels is not None:
            field = {"type": "string", "categories": levels}
        elif column in labels and rule.kind == "tags":
            field = {"type": "list", "categories": data.target_names}
            field |= {"delimiter": mark} if (mark := table.options.tag_separator) else {}
        elif column in labels:
            field = _boolean(table, column)
        elif name in places and name not in data.left_out:
            numbers = dense(data.data[:, [places[name]]])
            numbers = numbers[np.isfinite(numbers)]
            if len(numbers) and np.isin(numbers, (0, 1)).all():
                field = _boolean(table, column)
            else:  # A range that holds a code would say that it is a value.
                field = _number(numbers[:0] if name in doubted else numbers)
                field |= {"decimalChar": ","} if table.decimal == "," and table.delimiter else {}
        elif column in table.aside and table.numbers is not None:
            continue
        fields.append({"name": name, **field, **({"role": "label"} if column in labels else {})})
    texts = (one.values for j, one in table.columns.items() if isinstance(one, Cells))
    codes = sorted({"", *(cell for own in texts for cell in own if is_absent(cell))})
    return {"skfedfs": VERSION, "missingValues": codes, "fields": fields}


def dictionary_text(document: dict[str, Any], *, toml: bool) -> str:
    """Write a drafted dictionary as JSON or TOML, with a line for each field."""

    def spell(value: Any) -> str:
        if toml and isinstance(value, dict):
            return "{ " + ", ".join(f"{key} = {spell(one)}" for key, one in value.items()) + " }"
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

    fields = ",\n".join(f"  {spell(field)}" for field in document["fields"])
    codes = spell(document["missingValues"])
    if toml:
        return f"skfedfs = {VERSION}\nmissingValues = {codes}\nfields = [\n{fields},\n]\n"
    return f'{{"skfedfs": {VERSION}, "missingValues": {codes}, "fields": [\n{fields}\n]}}\n'


def _boolean(table: Table, column: int) -> dict[str, Any]:
    cells = table.cells(column).values if column in table.columns or column in table.labels else []
    field: dict[str, Any] = {"type": "boolean"}
    for key, meant in [("trueValues", (1,)), ("falseValues", (0, -1))]:
        spelt = sorted(cell for cell in cells if to_label(cell, table.decimal or ".") in meant)
        if set(spelt) - _USUAL and not (table.rule(column).spellings or table.rule(column).truths):
            field[key] = spelt
    return field


def _number(numbers: Any) -> dict[str, Any]:
    if not len(numbers):
        return {"type": "number"}
    # Round limits well beyond the rows' own, which other sites will exceed.
    low, high = float(numbers.min()), float(numbers.max())
    margin = (high - low) / 2 or abs(high) or 1.0
    digits = -math.floor(math.log10(margin))
    low = max(low - margin, 0 if low >= 0 else -np.inf)
    ends = math.floor(low * 10.0**digits), math.ceil((high + margin) * 10.0**digits)
    low, high = (end * 10**-digits if digits <= 0 else end / 10**digits for end in ends)
    return {"type": "number", "constraints": {"minimum": low, "maximum": high}}
