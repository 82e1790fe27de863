"""The site file, which says how one site's export differs from what was agreed."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from skfedfs.tables._dictionary import OUTSIDE, truths
from skfedfs.tables._documents import NUMBER, as_cell, as_cells, check_form, read_document
from skfedfs.tables._names import clean, lacks, listed, match, select
from skfedfs.tables._options import Options, Rule, items
from skfedfs.tables._table import Number
from skfedfs.tables.formats._text import plain_name

_LAYOUT = {
    **dict.fromkeys(["delimiter", "encoding", "tag_separator"], str),
    "decimal": {".", ","},
    "sheet": (str, int),
    "header": int,
    "skip_lines": list,
    "variables": (str, list),
}
_SITE = {
    **_LAYOUT,
    **dict.fromkeys(["unrecorded", "partly_recorded", "ignore"], (str, list)),
    "missingValues": list,
    "fields": dict,
    **dict.fromkeys(["skfedfs", "title", "description"]),
}
_FIELD = {
    **dict.fromkeys(["column", "unit", "delimiter", "description"], str),
    **dict.fromkeys(["factor", "divisor", "offset"], NUMBER),
    **dict.fromkeys(["missingValues", "trueValues", "falseValues"], list),
    "values": dict,
    "decimalChar": {".", ","},
    "outOfRange": OUTSIDE,
}
_RENAMED = {"delimiter": "separator", "decimalChar": "decimal", "outOfRange": "outside"}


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


def with_site_file(path: Path, options: Options) -> Options:
    """Return the options for one file. Its `site` is the site file that was used, or None."""
    source = find_site_file(path, options.dictionary) if options.site is None else options.site
    if source is None or source is False:
        return _with_tags_of_lists(replace(options, site=None))
    document, where = read_document(source, f"The site file of {path}")
    check_form(document, _SITE, where, closed=True)
    if not all(type(line) is int for line in document.get("skip_lines", ())):
        raise ValueError(f"{where}: skip_lines must hold the numbers of lines.")
    if document.get("header", 0) < 0:
        raise ValueError(f"{where}: header must be a line's number, or 0.")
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
    return _with_tags_of_lists(
        replace(
            options,
            **{key: document[key] for key in _LAYOUT if key in document},
            site=None if isinstance(source, Mapping) else Path(source).expanduser(),
            rules=rules,
            ignore=items(options.ignore) + items(document.get("ignore")),
            unrecorded=[*items(options.unrecorded), *never, *partly],
            never=never,
            codes=tuple(filter(None, as_cells(document.get("missingValues", ()), where))),
        )
    )


def _with_tags_of_lists(options: Options) -> Options:
    """Let a site that lacks a declared column of tags lack those tags."""
    lists = [
        rule for rule in options.rules.values() if rule.kind == "tags" and rule.role == "label"
    ]
    found = select(options.unrecorded, [rule.name for rule in lists])[0]
    return replace(options, absent_tags=tuple(tag for at in found for tag in lists[at].categories))


def _adapt(rule: Rule, field: Any, where: str) -> Rule:
    check_form(field, _FIELD, where, closed=True)
    converts = field.keys() & {"factor", "divisor", "offset"}
    if 0 in (field.get("factor"), field.get("divisor")):
        raise ValueError(f"{where}: a factor or a divisor of 0 would erase the column.")
    if converts and rule.kind not in (None, "number", "integer"):
        raise ValueError(f"{where} is no number, so {listed(sorted(converts))} cannot apply.")
    if rule.unit and field.get("unit", rule.unit) != rule.unit and not converts:
        raise ValueError(
            f"{where} is in {field['unit']}, and the data dictionary wants {rule.unit}. Give the "
            "factor or the divisor that converts it."
        )
    spellings = dict(rule.spellings)
    spellings.update(dict.fromkeys(as_cells(field.get("missingValues", ()), where), Number("")))
    for cell, meant in field.get("values", {}).items():
        spellings[clean(cell)] = "[]" if meant == [] else as_cell(meant, where)
    plain = ("column", "unit", "factor", "divisor", "offset", *_RENAMED)
    changes = {_RENAMED.get(key, key): field[key] for key in plain if key in field}
    if converts and "unit" not in field:  # A cell in the agreed unit must not be converted too.
        changes["unit"] = ""
    if (own := truths(field, where)) and rule.kind not in (None, "boolean"):
        raise ValueError(f"{where} is no boolean, so give its other spellings under 'values'.")
    return replace(rule, spellings=spellings, **changes, **own)
