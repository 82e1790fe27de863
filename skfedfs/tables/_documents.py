"""Reading a data dictionary or a site file, and checking its form against a JSON Schema."""

import difflib
import io
import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from skfedfs._utils import import_extra
from skfedfs.tables import _redcap
from skfedfs.tables._names import clean, listed
from skfedfs.tables._options import items
from skfedfs.tables._table import Number
from skfedfs.tables.formats._text import decode

VERSION = 1
TEXT, NUMBER, LIST, TABLE = ({"type": kind} for kind in ("string", "number", "array", "object"))
NAMES, MARK = {"type": ["string", "array"]}, {"enum": [".", ","]}
#: What a field may say in both documents.
FIELD: dict[str, Any] = {
    **dict.fromkeys(["unit", "delimiter", "groupChar"], TEXT),
    **dict.fromkeys(["missingValues", "trueValues", "falseValues"], LIST),
    "values": TABLE,
    "decimalChar": MARK,
    "bareNumber": {"type": "boolean"},
    "outOfRange": {"enum": ["error", "missing", "clip"]},
    "description": {},
}
_KINDS = {"string": "text", "boolean": "true or false", "array": "a list", "object": "a table"}


def read_document(source: Any, what: str) -> tuple[dict[str, Any], str]:
    """Return a copy of a mapping, or the content of a file, and how errors should name it."""
    where = what if isinstance(source, Mapping) else str(path := Path(source).expanduser())
    try:
        if not isinstance(source, Mapping):
            source = _parse(decode(path, path.read_bytes())[0], path.suffix.lower())
        document = json.loads(json.dumps(source, default=_plain, allow_nan=False))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{where} is not valid JSON, TOML or YAML: {error}") from error
    if not isinstance(document, dict):
        raise ValueError(f"{where} must hold a table of properties.")
    if document.get("skfedfs", VERSION) != VERSION:
        raise ValueError(f"{where} is in the format of another version of skfedfs. Upgrade.")
    return document, where


def _parse(text: str, suffix: str) -> Any:
    if redcap := _redcap.HEADER.search(text):
        text, form = text[redcap.start() :], {"sep": redcap[2], "skipinitialspace": True}
        rows = pd.read_csv(io.StringIO(text), dtype=str, na_filter=False, index_col=False, **form)
        return _redcap.as_schema(rows)
    if suffix == ".json" or (suffix != ".toml" and text.lstrip()[:1] == "{"):
        return json.loads(text, object_pairs_hook=_without_repeats)
    if suffix not in (".yaml", ".yml") and not re.search("^(schema|fields):$", text, re.MULTILINE):
        return tomllib.loads(text)
    yaml = import_extra("yaml", "files", "Reading YAML")
    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            raise ValueError("it uses an alias, which can stand for any amount of text")
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise ValueError(error) from error


def check_form(given: Any, form: Mapping[str, Any], where: str, *, closed: bool) -> None:
    """Hold properties to their schemas. Refuse unknown ones, or at least misspelt ones."""
    from jsonschema import Draft202012Validator

    for error in Draft202012Validator(TABLE | {"properties": form}).iter_errors(given):
        kinds = [_KINDS.get(kind, f"a {kind}") for kind in items(error.schema.get("type"))]
        wanted = " or ".join(kinds) or f"one of {listed(error.schema['enum'], 20)}"
        wanted += " of 0 or more" * (error.validator == "minimum")
        place = f"{where}: {error.path[0]}" if error.path else where
        raise ValueError(f"{place} must be {wanted}, but it is {error.instance!r}.")
    names = {name.lower(): name for name in form}
    for key in given.keys() - form.keys():
        near = difflib.get_close_matches(key.lower(), names, n=1, cutoff=0.8)
        if near or closed:
            hint = f"Is {names[near[0]]!r} meant?" if near else f"It takes {listed([*form], 20)}."
            raise ValueError(f"{where} has the unknown property {key!r}. {hint}")


def shared_parts(field: dict[str, Any], where: str) -> dict[str, Any]:
    """Return the parts of a rule that the properties in `FIELD` give."""
    names = {"unit": "unit", "delimiter": "separator", "decimalChar": "decimal"}
    names |= {"groupChar": "grouping", "bareNumber": "bare", "outOfRange": "outside"}
    found = {part: field[key] for key, part in names.items() if key in field}
    yes, no = (as_cells(field.get(key, ()), where) for key in ("trueValues", "falseValues"))
    if both := sorted(set(yes) & set(no)):
        raise ValueError(f"{where}: {listed(both)} cannot be both true and false.")
    if truths := dict.fromkeys(yes, 1.0) | dict.fromkeys(no, 0.0):
        found |= {"truths": truths, "only_truths": bool(yes and no)}
    codes = filter(None, as_cells(field.get("missingValues", ()), where))
    values = field.get("values", {}).items()
    meant = {clean(cell): "[]" if one == [] else as_cell(one, where) for cell, one in values}
    return found | {"spellings": dict.fromkeys(codes, Number("")) | meant}


def as_cell(value: Any, where: str) -> str:
    """Spell a value, or the ``value`` of a labelled one, as a cell would hold it."""
    value = value["value"] if isinstance(value, dict) and "value" in value else value
    if isinstance(value, list | dict):
        raise ValueError(f"{where}: {value!r} is neither text nor a number.")
    if value is None or value == "":
        return Number("")
    if type(value) in (int, float):
        return Number.of(value)
    # A number in quotes is a number too, whatever the file's decimal mark.
    return Number(value) if re.fullmatch(r"-?[0-9]+\.[0-9]+", str(value)) else clean(str(value))


def as_cells(values: Any, where: str) -> tuple[str, ...]:
    """Spell a list of values as cells."""
    return tuple(str.__str__(as_cell(value, where)) for value in values)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"{key!r} is given twice")
        found[key] = value
    return found


def _plain(value: Any) -> Any:
    """Stand in for what JSON lacks: other mappings, NumPy's types and TOML's dates."""
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)
