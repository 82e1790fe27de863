"""The site file, which says how one site's export differs from what was agreed."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from skfedfs._advice import option
from skfedfs.tables import _documents
from skfedfs.tables._documents import as_cells, check_form, read_document, shared_parts
from skfedfs.tables._names import clean, lacks, listed, match, refuse_repeats, select
from skfedfs.tables._options import Options, Rule, items
from skfedfs.tables._table import Number
from skfedfs.tables.formats._text import plain_name


def find_site_file(path: str | os.PathLike[str], dictionary: Any = None) -> Path | None:
    """Find ``NAME.site.toml`` or ``.json`` beside ``NAME.csv``, or else beside the dictionary."""
    stem = plain_name(Path(path)).stem
    for beside in (one for one in (path, dictionary) if isinstance(one, str | os.PathLike)):
        named = [Path(beside).expanduser().with_name(f"{stem}.site.{k}") for k in ("toml", "json")]
        if len(found := [one for one in named if one.is_file()]) > 1:
            raise ValueError(f"{path} has two site files, {found[0]} and {found[1]}. Remove one.")
        if found:
            return found[0]
    return None


def with_site_file(path: Path | None, options: Options) -> Options:
    """Return the options for one file. Its `site` is the site file that was used, or None."""
    if (source := options.site) is None and path:
        source = find_site_file(path, options.dictionary)
    if source is None or source is False:
        return replace(options, site=None)
    if source is True:
        raise ValueError(f"{option('site')} takes a site file, or False to read none.")
    document, where = read_document(source, f"The site file of {path or 'the frame'}")
    check_form(document, "site", where)
    never, partly, ignore, accept, codes = (
        as_cells(items(document.get(key)), where)
        for key in ("unrecorded", "partly_recorded", "ignore", "accept", "missingValues")
    )
    rules, fields, names = dict(options.rules), document.get("fields", {}), [*options.rules]
    tags = [tag for rule in rules.values() if rule.kind == "tags" for tag in rule.categories]
    unknown = select([*fields, *never, *partly], names + tags)[1]
    if unknown and options.others.role == "ignore":
        raise ValueError(f"{where}: {lacks('the data dictionary', 'field', unknown, names)}")
    for (name, field), at in zip(fields.items(), match([*fields], names), strict=True):
        rule = options.rule(clean(name) if at is None else names[at])
        rules[rule.name] = _adapt(rule, field, f"{where}, field {name!r}")
    refuse_repeats(f"{where}, as a column,", [r.column for r in rules.values() if r.column])
    return replace(
        options,
        **{key: document[key] for key in _documents.LAYOUT if key in document},
        site=None if isinstance(source, Mapping) else Path(source).expanduser(),
        rules=rules,
        ignore=[*items(options.ignore), *ignore],
        accept=[*items(options.accept), *accept],
        unrecorded=[*items(options.unrecorded), *never, *partly],
        never=never,
        codes=tuple(filter(None, codes)),
    )


def _adapt(rule: Rule, field: Any, where: str) -> Rule:
    check_form(field, "site's field", where)
    converts = field.keys() & _documents.CONVERSION.keys()
    if 0 in (field.get("factor"), field.get("divisor")):
        raise ValueError(f"{where}: a factor or a divisor of 0 would erase the column.")
    if converts and rule.kind not in (None, "number", "integer"):
        raise ValueError(f"{where} is no number, so {listed(sorted(converts))} cannot apply.")
    if rule.unit and field.get("unit", rule.unit) != rule.unit and not converts:
        advice = "Give the factor or the divisor that converts it."
        raise ValueError(
            f"{where} is in {field['unit']}, and the study wants {rule.unit}. {advice}"
        )
    changes = {key: field[key] for key in field.keys() & {*converts, "column"}}
    changes |= shared_parts(field, where)
    if converts and "unit" not in field:  # A cell in the agreed unit must not be converted too.
        changes["unit"] = ""
    if "truths" in changes and rule.kind not in (None, "boolean"):
        raise ValueError(f"{where} is no boolean, so give its other spellings under 'values'.")
    own, agreed = replace(rule, **changes), dict(rule.spellings)
    for cell, meant in agreed.items() if converts else ():
        if isinstance(meant, Number) and meant:  # The dictionary's numbers are in the agreed unit.
            agreed[cell] = Number.of((float(meant) - own.offset) * own.divisor / own.factor)
    return replace(own, spellings={**agreed, **own.spellings})
