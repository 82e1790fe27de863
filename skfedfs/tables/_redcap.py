"""A REDCap data dictionary as a Table Schema."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from skfedfs.tables._cells import is_truth, to_number

#: How the file starts, as the web page and as the API export it.
HEADER = re.compile(r'(?im)^[" ]*(Variable ?/ ?Field.Name|field_name)[" ]*([,;\t|])')
_TYPES = {"yesno": "boolean", "truefalse": "boolean", "calc": "number", "slider": "number"}


def as_schema(frame: pd.DataFrame) -> dict[str, Any]:
    """Translate the rows, whose columns REDCap keeps in one order. An export may lack fields."""
    rows = [[*map(str.strip, row), *[""] * 11] for row in frame.to_numpy() if row[0].strip()]
    fields = [field for row in rows for field in _fields(row)]
    return {"primaryKey": [row[0] for row in rows[:1]], "fieldsMatch": "partial", "fields": fields}


def _fields(row: list[str]) -> Iterator[dict[str, Any]]:
    name, kind, validation, is_identifier = row[0], row[3], row[7], row[10].lower() == "y"
    pairs = (choice.partition(",") for choice in row[5].split("|") if "," in choice)
    choices = {code.strip(): label.strip() for code, _, label in pairs}
    if is_identifier or kind in ("notes", "file", "descriptive"):
        yield {"name": name, "role": "ignore"}
    elif kind == "checkbox":
        for code, label in choices.items():
            column = f"{name}___{re.sub('[^a-z0-9]', '_', code.lower())}"
            yield {"name": column, "type": "boolean", "title": label}
    elif kind in ("radio", "dropdown") and choices and all(map(is_truth, choices.values())):
        values = {code: to_number(label) for code, label in choices.items()}
        yield {"name": name, "type": "boolean", "values": values}
    elif kind in ("radio", "dropdown") and choices:
        words = set(choices.values())
        is_clear = len(words - {"", *choices}) == len(choices)
        found = {"categories": [*choices.values()], "values": choices}
        yield {
            "name": name,
            "type": "string",
            **(found if is_clear else {"categories": [*choices]}),
        }
    elif validation.startswith(("date", "time")):
        yield {"name": name, "type": "datetime"}
    else:
        is_number = validation.startswith(("number", "integer"))
        yield {"name": name, "type": _TYPES.get(kind, "number" if is_number else "string")}
