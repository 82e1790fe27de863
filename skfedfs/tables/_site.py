"""The site file, which says how one site's export differs from what was agreed."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from skfedfs._advice import option
from skfedfs.tables._documents import (
    FIELD,
    LIST,
    MARK,
    NAMES,
    NUMBER,
    TABLE,
    TEXT,
    as_cells,
    check_form,
    read_document,
    shared_parts,
)
from skfedfs.tables._names import clean, lacks, listed, match, select
from skfedfs.tables._options import Options, Rule, items
from skfedfs.tables._table import Number
from skfedfs.tables.formats._text import plain_name

_LAYOUT = {
    **dict.fromkeys(["delimiter", "encoding", "tag_separator"], TEXT),
    "decimal": MARK,
    "sheet": {"type": ["string", "integer"]},
    "header": {"type": "integer", "minimum": 0},
    "skip_lines": LIST | {"items": {"type": "integer"}},
    "variables": NAMES,
}
_SITE = {
    **_LAYOUT,
    **dict.fromkeys(["unrecorded", "partly_recorded", "ignore", "accept"], NAMES),
    **{"missingValues": LIST, "fields": TABLE, "skfedfs": {}, "title": {}, "description": {}},
}
_CONVERSION = dict.fromkeys(["factor", "divisor", "offset"], NUMBER)
_FIELD = {**FIELD, **_CONVERSION, "column": TEXT}


def find_site_file(path: str | os.PathLike[str], dictionary: Any = None) -> Path | None:
    """Find the site file of ``NAME.csv``: ``NAME.site.toml`` or ``NAME.site.json``.

    It is looked for beside the file, and then beside the dictionary, if that is a path.
    """
    path = Path(path).expanduser()
    folders = [path.parent]
    if isinstance(dictionary, str | os.PathLike):
        folders.append(Path(dictionary).expanduser().parent)
    for folder in folders:
        named = [folder / f"{plain_name(path).stem}.site.{kind}" for kind in ("toml", "json")]
        found = [one for one in named if one.is_file()]
        if len(found) > 1:
            raise ValueError(f"{path} has two site files, {found[0]} and {found[1]}. Remove one.")
        if found:
            return found[0]
    return None


def with_site_file(path: Path | None, options: Options) -> Options:
    """Return the options for one file. Its `site` is the site file that was used, or None."""
    source = (
        find_site_file(path, options.dictionary) if path and options.site is None else options.site
    )
    if source is None or source is False:
        return replace(options, site=None)
    if source is True:
        raise ValueError(f"{option('site')} takes a site file, or False to read none.")
    document, where = read_document(source, f"The site file of {path or 'the frame'}")
    check_form(document, _SITE, where, closed=True)
    never, partly = (
        as_cells(items(document.get(key)), where) for key in ("unrecorded", "partly_recorded")
    )
    rules, fields = dict(options.rules), document.get("fields", {})
    names = list(rules)
    if options.dictionary is not None:
        tags = [tag for rule in rules.values() if rule.kind == "tags" for tag in rule.categories]
        unknown = [n for n, at in zip(fields, match([*fields], names), strict=True) if at is None]
        if unknown := unknown + select(never + partly, names + tags)[1]:
            raise ValueError(f"{where}: {lacks('the data dictionary', 'field', unknown, names)}")
    for (name, field), at in zip(fields.items(), match([*fields], names), strict=True):
        rule = Rule(clean(name)) if at is None else rules[names[at]]
        rules[rule.name] = _adapt(rule, field, f"{where}, field {name!r}")
    sources = [rule.column for rule in rules.values() if rule.column]
    if twice := sorted({name for name in sources if sources.count(name) > 1}):
        raise ValueError(f"{where} gives the column {listed(twice)} to more than one field.")
    return replace(
        options,
        **{key: document[key] for key in _LAYOUT if key in document},
        site=None if isinstance(source, Mapping) else Path(source).expanduser(),
        rules=rules,
        ignore=items(options.ignore) + items(document.get("ignore")),
        accept=items(options.accept) + items(document.get("accept")),
        unrecorded=[*items(options.unrecorded), *never, *partly],
        never=never,
        codes=tuple(filter(None, as_cells(document.get("missingValues", ()), where))),
    )


def _adapt(rule: Rule, field: Any, where: str) -> Rule:
    check_form(field, _FIELD, where, closed=True)
    converts = field.keys() & _CONVERSION.keys()
    if 0 in (field.get("factor"), field.get("divisor")):
        raise ValueError(f"{where}: a factor or a divisor of 0 would erase the column.")
    if converts and rule.kind not in (None, "number", "integer"):
        raise ValueError(f"{where} is no number, so {listed(sorted(converts))} cannot apply.")
    if rule.unit and field.get("unit", rule.unit) != rule.unit and not converts:
        raise ValueError(
            f"{where} is in {field['unit']}, and the data dictionary wants {rule.unit}. Give the "
            "factor or the divisor that converts it."
        )
    changes = shared_parts(field, where) | {
        k: field[k] for k in field.keys() & {*converts, "column"}
    }
    if converts and "unit" not in field:  # A cell in the agreed unit must not be converted too.
        changes["unit"] = ""
    if "truths" in changes and rule.kind not in (None, "boolean"):
        raise ValueError(f"{where} is no boolean, so give its other spellings under 'values'.")
    own, agreed = replace(rule, **changes), dict(rule.spellings)
    for cell, meant in agreed.items() if converts else ():
        if isinstance(meant, Number) and meant:  # The dictionary's numbers are in the agreed unit.
            agreed[cell] = Number.of((float(meant) - own.offset) * own.divisor / own.factor)
    return replace(own, spellings={**agreed, **own.spellings})
