"""A REDCap data dictionary as a Table Schema."""

import io
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from skfedfs.tables._cells import is_truth, to_number

#: How the file starts, as the web page and as the API export it.
_HEADER = re.compile(r'(?im)^[" ]*(Variable ?/ ?Field.Name|field_name)[" ]*([,;\t|])')
_TYPES = {"yesno": "boolean", "truefalse": "boolean", "calc": "number", "slider": "number"}


def read_redcap(text: str) -> dict[str, Any] | None:
    """Translate the rows, whose columns REDCap keeps in one order. An export may lack fields."""
    if not (start := _HEADER.search(text)):
        return None
    how: Any = {"sep": start[2], "skipinitialspace": True, "na_filter": False, "index_col": False}
    frame = pd.read_csv(io.StringIO(text[start.start() :]), dtype=str, **how)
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
        is_clear = len(set(choices.values()) - {"", *choices}) == len(choices)
        words = {"categories": [*choices.values()], "values": choices} if is_clear else {}
        yield {"name": name, "type": "string", "categories": [*choices], **words}
    elif validation.startswith(("date", "time")):
        yield {"name": name, "type": "datetime"}
    else:
        is_number = validation.startswith(("number", "integer"))
        yield {"name": name, "type": _TYPES.get(kind, "number" if is_number else "string")}
