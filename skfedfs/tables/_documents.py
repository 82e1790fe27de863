"""Reading the JSON or TOML of a data dictionary or a site file, and checking its form."""

import difflib
import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skfedfs.tables._names import clean, listed
from skfedfs.tables._table import Number
from skfedfs.tables.formats._text import decode

VERSION = 1
NUMBER = (int, float)
_KINDS = {str: "text", int: "a number", bool: "true or false", list: "a list", dict: "a table"}


def read_document(source: Any, what: str) -> tuple[dict[str, Any], str]:
    """Return a copy of a mapping, or the content of a file, and how errors should name it."""
    where = what if isinstance(source, Mapping) else str(path := Path(source).expanduser())
    try:
        if not isinstance(source, Mapping):
            text = decode(path, path.read_bytes())[0]
            is_json = path.suffix.lower() != ".toml" and text.lstrip()[:1] == "{"
            if is_json or path.suffix.lower() == ".json":
                source = json.loads(text, object_pairs_hook=_without_repeats)
            else:
                source = tomllib.loads(text)
        document = json.loads(json.dumps(source, default=_plain, allow_nan=False))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{where} is not valid JSON or TOML: {error}") from error
    if not isinstance(document, dict):
        raise ValueError(f"{where} must hold a table of properties.")
    if document.get("skfedfs", VERSION) != VERSION:
        raise ValueError(f"{where} is in the format of another version of skfedfs. Upgrade.")
    return document, where


def check_form(given: Any, form: Mapping[str, Any], where: str, *, closed: bool) -> None:
    """Hold properties to their types or choices. Refuse unknown ones, or at least misspelt ones."""
    if not isinstance(given, dict):
        raise ValueError(f"{where} must be a table of properties, but it is {given!r}.")
    for key, value in given.items():
        if key not in form:
            names = {name.lower(): name for name in form}
            near = difflib.get_close_matches(key.lower(), names, n=1, cutoff=0.8)
            if near or closed:
                hint = (
                    f"Is {names[near[0]]!r} meant?" if near else f"It takes {listed([*form], 20)}."
                )
                raise ValueError(f"{where} has the unknown property {key!r}. {hint}")
        elif isinstance(form[key], set):
            if not isinstance(value, str) or value not in form[key]:
                choices = listed(sorted(form[key]), 20)
                raise ValueError(f"{where}: {key} must be one of {choices}, but it is {value!r}.")
        elif form[key] is not None:
            kinds = form[key] if isinstance(form[key], tuple) else (form[key],)
            if type(value) not in kinds:
                wanted = " or ".join(_KINDS[kind] for kind in kinds if kind in _KINDS)
                raise ValueError(f"{where}: {key} must be {wanted}, but it is {value!r}.")


def as_cell(value: Any, where: str) -> str:
    """Spell a value, or the ``value`` of a labelled one, as a cell would hold it."""
    value = value["value"] if isinstance(value, dict) and "value" in value else value
    if isinstance(value, list | dict):
        raise ValueError(f"{where}: {value!r} is neither text nor a number.")
    if value is None or value == "":
        return Number("")
    if type(value) in NUMBER:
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
