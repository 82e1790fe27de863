"""Reading a data dictionary or a site file, and checking its form against JSON Schemas."""

import difflib
import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skfedfs._utils import import_extra
from skfedfs.tables._names import clean, listed, refuse_repeats
from skfedfs.tables._options import items
from skfedfs.tables._redcap import read_redcap
from skfedfs.tables._table import Number, damaged
from skfedfs.tables.formats._text import decode

VERSION = 1
TEXT, NUMBER, LIST, TABLE = ({"type": kind} for kind in ("string", "number", "array", "object"))
NAMES, MARK = {"type": ["string", "array"]}, {"enum": [".", ","]}
#: What a field may say in both documents.
_FIELD: dict[str, Any] = {
    **dict.fromkeys(["unit", "delimiter", "groupChar"], TEXT),
    **dict.fromkeys(["missingValues", "trueValues", "falseValues"], LIST),
    **{"values": TABLE, "decimalChar": MARK, "bareNumber": {"type": "boolean"}, "description": {}},
    "outOfRange": {"enum": ["error", "missing", "clip"]},
}
_LIMITS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
CONVERSION = dict.fromkeys(["factor", "divisor", "offset"], NUMBER)
UNUSABLE = {"date", "time", "datetime", "yearmonth", "duration", "object", "geopoint", "geojson"}
_USABLE = ["number", "integer", "year", "boolean", "string", "list", "array", "any"]
#: The options that fit one export's layout.
LAYOUT = {
    **dict.fromkeys(["delimiter", "encoding", "tag_separator"], TEXT),
    **{"decimal": MARK, "sheet": {"type": ["string", "integer"]}, "variables": NAMES},
    "header": {"type": "integer", "minimum": 0, "title": "must be a whole number of 0 or more"},
    "skip_lines": LIST | {"items": {"type": "integer"}},
}
_MISPLACED = {"not": {}, "title": "must go in 'constraints'"}
#: The properties of each part of a document.
_FORMS: dict[str, dict[str, Any]] = {
    "schema": {
        **dict.fromkeys(["fields", "missingValues"], LIST),
        **dict.fromkeys(["primaryKey", "partly_recorded", "accept"], NAMES),
        **{key: {} for key in ("fieldsMatch", "uniqueKeys", "foreignKeys", "skfedfs")},
        **{"outOfRange": _FIELD["outOfRange"], "undeclared": {"enum": ["ignore", "read"]}},
    },
    "field": {
        **dict.fromkeys([*_LIMITS, "enum", "required", "min", "max", "range"], _MISPLACED),
        **{key: {"not": {}, "title": "belongs in a site file"} for key in ("column", *CONVERSION)},
        **{"name": TEXT, "yesAbove": NUMBER, "constraints": TABLE, **_FIELD},
        **{"categories": LIST, "yesValues": LIST, "type": {"enum": _USABLE + sorted(UNUSABLE)}},
        "role": {"enum": ["feature", "label", "client", "group", "ignore"]},
        **{key: {} for key in ("title", "format", "categoriesOrdered", "itemType", "rdfType")},
    },
    "constraints": {
        **{key: {"type": ["number", "string"]} for key in _LIMITS},
        **{"required": {"type": "boolean"}, "unique": {"type": "boolean"}, "enum": LIST},
        **{key: {} for key in ("minLength", "maxLength", "pattern", "jsonSchema")},
    },
    "site": {
        **dict.fromkeys(["unrecorded", "partly_recorded", "ignore", "accept"], NAMES),
        **{"missingValues": LIST, "fields": TABLE, **LAYOUT},
        **{key: {} for key in ("skfedfs", "title", "description")},
    },
    "site's field": {**_FIELD, **CONVERSION, "column": TEXT},
}
_KINDS = {"string": "text", "boolean": "true or false", "array": "a list", "object": "a table"}


def read_document(source: Any, what: str) -> tuple[dict[str, Any], str]:
    """Return a copy of a mapping, or the content of a file, and how errors should name it."""
    where = what if isinstance(source, Mapping) else str(path := Path(source).expanduser())
    content = None if isinstance(source, Mapping) else path.read_bytes()
    with damaged(where, "not valid JSON, TOML or YAML"):
        if content is not None:
            source = _parse("\n".join(decode(path, content)[0]), path.suffix.lower())
        document = json.loads(json.dumps(source, default=_plain, allow_nan=False))
    if not isinstance(document, dict):
        raise ValueError(f"{where} must hold a table of properties.")
    if document.get("skfedfs", VERSION) != VERSION:
        raise ValueError(f"{where} is in the format of another version of skfedfs. Upgrade.")
    return document, where


def _parse(text: str, suffix: str) -> Any:
    if schema := read_redcap(text):
        return schema
    if suffix == ".json" or (suffix != ".toml" and text.lstrip()[:1] == "{"):
        return json.loads(text, object_pairs_hook=_without_repeats)
    if suffix not in (".yaml", ".yml") and not re.search("^(schema|fields):$", text, re.MULTILINE):
        return tomllib.loads(text)
    yaml = import_extra("yaml", "files", "Reading YAML")
    if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
        raise ValueError("it uses an alias, which can stand for any amount of text")
    return yaml.safe_load(text)


def check_form(given: Any, part: str, where: str) -> None:
    """Hold properties to their schemas. Refuse unknown ones, or at least misspelt ones."""
    from jsonschema import Draft202012Validator

    form = _FORMS[part]
    for error in Draft202012Validator(TABLE | {"properties": form}).iter_errors(given):
        kinds = [_KINDS.get(kind, f"a {kind}") for kind in items(error.schema.get("type"))]
        wanted = " or ".join(kinds) or f"one of {listed(error.schema.get('enum', []), 20)}"
        text = error.schema.get("title", f"must be {wanted}, but it is {error.instance!r}")
        raise ValueError(f"{where}{f': {error.path[0]}' if error.path else ''} {text}.")
    names = {name.lower(): name for name, one in form.items() if "not" not in one}
    for key in given.keys() - form.keys():
        near = difflib.get_close_matches(key.lower(), names, n=1, cutoff=0.8)
        if near or part not in ("schema", "field"):  # A Table Schema may have its own.
            hint = f"Is {names[near[0]]!r} meant?" if near else f"It takes {listed([*form], 20)}."
            raise ValueError(f"{where} has the unknown property {key!r}. {hint}")


def shared_parts(field: dict[str, Any], where: str) -> dict[str, Any]:
    """Return the parts of a rule that the properties of both documents give."""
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
    if value in (None, "") or type(value) in (int, float):
        return Number.of("" if value is None else value)
    # A number in quotes is a number too, whatever the file's decimal mark.
    return Number(value) if re.fullmatch(r"-?[0-9]+\.[0-9]+", str(value)) else clean(str(value))


def as_cells(values: Any, where: str) -> tuple[str, ...]:
    """Spell a list of values as cells."""
    return tuple(str.__str__(as_cell(value, where)) for value in values)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    refuse_repeats("an object", [key for key, _ in pairs])
    return dict(pairs)


def _plain(value: Any) -> Any:
    """Stand in for what JSON lacks: other mappings, NumPy's types and TOML's dates."""
    is_array = hasattr(value, "tolist")
    return dict(value) if isinstance(value, Mapping) else value.tolist() if is_array else str(value)
