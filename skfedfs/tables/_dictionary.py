"""The data dictionary: a Frictionless Table Schema that says what each column is."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from skfedfs._advice import option
from skfedfs._utils import Array
from skfedfs.tables._align import groups_of
from skfedfs.tables._cells import as_declared, to_number
from skfedfs.tables._documents import (
    FIELD,
    LIST,
    NAMES,
    NUMBER,
    TABLE,
    TEXT,
    as_cell,
    as_cells,
    check_form,
    read_document,
    shared_parts,
)
from skfedfs.tables._names import clean, covered, in_order, lacks, listed, match, select
from skfedfs.tables._options import Options, Rule, items

_NUMERIC = {"number": "number", "integer": "integer", "year": "integer"}
_UNUSABLE = {"date", "time", "datetime", "yearmonth", "duration", "object", "geopoint", "geojson"}
_SCHEMA = {
    **dict.fromkeys(["fields", "missingValues"], LIST),
    **dict.fromkeys(["primaryKey", "partly_recorded", "accept"], NAMES),
    **{key: {} for key in ("fieldsMatch", "uniqueKeys", "foreignKeys", "skfedfs")},
    "outOfRange": FIELD["outOfRange"],
}
_FIELD = {
    **FIELD,
    **{"name": TEXT, "yesAbove": NUMBER, "constraints": TABLE},
    **dict.fromkeys(["categories", "yesValues"], LIST),
    "type": {"enum": sorted([*_NUMERIC, *_UNUSABLE, "boolean", "string", "list", "array", "any"])},
    "role": {"enum": ["feature", "label", "client", "group", "ignore"]},
    **{key: {} for key in ("title", "format", "categoriesOrdered", "itemType", "rdfType")},
}
_LIMITS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
_CONSTRAINTS = {
    **{key: {"type": ["number", "string"]} for key in _LIMITS},
    **{"required": {"type": "boolean"}, "unique": {"type": "boolean"}, "enum": LIST},
    **{key: {} for key in ("minLength", "maxLength", "pattern", "jsonSchema")},
}


@dataclass(frozen=True)
class DataDictionary:
    """What the sites of a study agreed on, as :func:`read_dictionary` returns it.

    Attributes
    ----------
    document : dict
        The Table Schema, in types that JSON can hold.
    """

    document: dict[str, Any]
    _rules: tuple[Rule, ...]

    @property
    def feature_names(self) -> list[str]:
        """The features of every file that is read with it, with one for each category."""
        return _names(self._with_role("feature"))

    @property
    def target_names(self) -> list[str]:
        """The labels of every file that is read with it."""
        return _names(self._with_role("label"))

    @property
    def feature_groups(self) -> Array:
        """For each feature, the number of the column that it comes from."""
        features = self._with_role("feature")
        return groups_of(
            self.feature_names, {r.name: r.categories for r in features if r.is_encoded}
        )

    @property
    def bounds(self) -> tuple[Array, Array]:
        """The lowest and the highest value of each feature, infinite where none is declared."""
        return bounds_of(self._rules, self.feature_names)

    def _with_role(self, role: str) -> list[Rule]:
        return [rule for rule in self._rules if rule.role == role]


def read_dictionary(dictionary: str | os.PathLike[str] | Mapping[str, Any]) -> DataDictionary:
    """Read and check a data dictionary, without any file of rows.

    Parameters
    ----------
    dictionary : path-like or mapping
        A Table Schema in JSON, TOML or YAML, or its parsed content; what ``frictionless
        describe`` writes for one table; or the CSV file of a REDCap data dictionary.

    Returns
    -------
    dictionary : DataDictionary
        The names, groups and bounds that it declares.

    Examples
    --------
    >>> from skfedfs.datasets import read_dictionary
    >>> agreed = read_dictionary({"fields": [
    ...     {"name": "age", "type": "number", "constraints": {"minimum": 18, "maximum": 110}},
    ...     {"name": "sex", "type": "string", "categories": ["F", "M"]},
    ...     {"name": "grade", "type": "integer", "role": "label", "yesAbove": 0},
    ... ]})
    >>> agreed.feature_names, agreed.target_names
    (['age', 'sex=F', 'sex=M'], ['grade'])
    >>> agreed.bounds
    (array([18.,  0.,  0.]), array([110.,   1.,   1.]))
    """
    document, where = read_document(dictionary, "The data dictionary")
    if isinstance(resources := document.get("resources"), list) and len(resources) == 1:
        document = resources[0]
    if isinstance(document, dict) and isinstance(document.get("schema"), dict):
        document = document["schema"]
    check_form(document, _SCHEMA, where, closed=False)
    if not document.get("fields"):
        raise ValueError(f"{where} is no Table Schema: it needs a list called 'fields'.")
    rules = tuple(_rule(field, document, where, at) for at, field in enumerate(document["fields"]))
    found = DataDictionary(document, rules)
    for names in ([rule.name for rule in rules], found.feature_names + found.target_names):
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"{where} declares {listed(twice)} more than once.")
    for role in (role for role in ("client", "group") if len(found._with_role(role)) > 1):
        raise ValueError(f"{where} gives more than one field the role {role!r}.")
    if not found.feature_names:
        raise ValueError(f"{where} declares no feature.")
    return found


def with_dictionary(options: Options, need_labels: bool) -> tuple[Options, list[str] | None]:
    """Fill in the options from their dictionary. If it leaves nothing open, name its labels too."""
    if options.dictionary is None:
        return options, None
    agreed = read_dictionary(options.dictionary)
    rules, labels = {rule.name: rule for rule in agreed._rules}, agreed._with_role("label")
    boxes = {name.partition("___")[0] for name in rules if "___" in name}
    if options.labels is None and not labels and len(boxes) == 1:  # REDCap's only checkbox field
        options = replace(options, labels=[*boxes])
    if options.labels is None and not labels:
        if need_labels:
            raise ValueError(
                "The data dictionary declares no label. Give a field the role 'label', or name "
                f"the labels with {option('labels')}."
            )
        options = replace(options, labels=False)
    unwanted = covered(options.ignore, [*rules])
    roles = {
        r.role: n for n, r in rules.items() if options.labels is not False and n not in unwanted
    }
    own = {key: items(agreed.document.get(key)) for key in ("accept", "partly_recorded")}
    if unknown := select(own["partly_recorded"], [*rules, *agreed.target_names])[1]:
        raise ValueError(lacks("The data dictionary", "label", unknown, agreed.target_names))
    options = replace(
        options,
        rules=rules,
        accept=items(options.accept) + own["accept"],
        unrecorded=items(options.unrecorded) + own["partly_recorded"],
        partial=agreed.document.get("fieldsMatch") == "partial",
        client_column=options.client_column or roles.get("client"),
        group_column=options.group_column or roles.get("group"),
    )
    is_open = any(rule.kind is None and rule.role in ("feature", "label") for rule in agreed._rules)
    if is_open or options.partial or not (labels or options.labels is False):
        return _with_open_dictionary(options, labels), None
    if options.categorical is not None or (
        isinstance(options.labels, Integral | os.PathLike) and options.labels is not False
    ):
        raise ValueError(
            f"A data dictionary says what each column is, so leave out {option('categorical')}, "
            f"and use {option('labels')} only to choose among its labels by name."
        )
    unwanted |= {str(options.client_column), str(options.group_column), str(options.weight_column)}
    features, labels = (
        [rule for rule in agreed._with_role(role) if rule.name not in unwanted]
        for role in ("feature", "label")
    )
    if options.labels is False:
        labels = []
    elif options.labels is not None:
        labels = _chosen(options.labels, labels)
    columns = _names(features)
    if options.columns is not None:
        known = {rule.name: _names([rule]) for rule in features} | {n: [n] for n in columns}
        wanted, every = [str(name) for name in options.columns], list(known)
        found = match(wanted, every)
        if unknown := [name for name, at in zip(wanted, found, strict=True) if at is None]:
            raise ValueError(lacks("The data dictionary", "feature", unknown, columns))
        columns = [name for at in found if at is not None for name in known[every[at]]]
    chosen = [rule.name for rule in labels] or False
    return replace(options, columns=columns, labels=chosen), _names(labels)


def _with_open_dictionary(options: Options, declared: list[Rule]) -> Options:
    """Choose the labels among the fields, and leave the rest to the draft."""
    rules, labels = dict(options.rules), options.labels
    if labels is None:
        labels = [rule.name for rule in declared]
    elif not isinstance(labels, Integral):  # A checkbox of REDCap has a column for each choice.
        boxes = [[n for n in rules if n.startswith(f"{one}___")] for one in items(labels)]
        pairs = zip(boxes, items(labels), strict=True)
        labels = [name for own, one in pairs for name in own or [one]] if any(boxes) else labels
    numbers = [n for n, rule in rules.items() if rule.kind in _NUMERIC and rule.role != "label"]
    for name in covered(options.categorical, numbers) | covered(labels or None, numbers):
        rules[name] = replace(rules[name], kind=None, declared=False)
    return replace(options, rules=rules, labels=labels)


def bounds_of(rules: Iterable[Rule], feature_names: list[str]) -> tuple[Array, Array]:
    """Return the declared range of each feature."""
    ranges = {}
    for rule in rules:
        is_binary = rule.kind not in _NUMERIC or rule.yes_above is not None
        ranges.update(dict.fromkeys(_names([rule]), (0, 1) if is_binary else (rule.low, rule.high)))
    low, high = np.array([ranges[name] for name in feature_names], dtype=float).reshape(-1, 2).T
    return low, high


def _chosen(wanted: Any, labels: list[Rule]) -> list[Rule]:
    found, unknown = select(wanted, names := [rule.name for rule in labels])
    if unknown or not found:
        raise ValueError(lacks("The data dictionary", "label", unknown or [""], names))
    return [labels[at] for at in found]


def _names(rules: Iterable[Rule]) -> list[str]:
    names: list[str] = []
    tags: set[str] = set()
    for rule in rules:
        if rule.kind == "tags" and rule.role == "label" and rule.is_encoded:
            names += [tag for tag in rule.categories if tag not in tags]
            tags.update(rule.categories)
        else:
            names += (
                [f"{rule.name}={v}" for v in rule.categories] if rule.is_encoded else [rule.name]
            )
    return names


def _rule(field: Any, schema: dict[str, Any], source: str, at: int) -> Rule:
    name = clean(str(field.get("name", ""))) if isinstance(field, dict) else ""
    where = f"{source}, field {name or at + 1!r}"
    check_form(field, _FIELD, where, closed=False)
    if not name:
        raise ValueError(f"{where} has no name.")
    if misplaced := sorted(field.keys() & {*_LIMITS, "enum", "required", "min", "max", "range"}):
        raise ValueError(f"{where}: limits go in 'constraints', but {listed(misplaced)} does not.")
    if misplaced := sorted(field.keys() & {"column", "factor", "divisor", "offset"}):
        raise ValueError(f"{where}: {listed(misplaced)} belongs in a site file.")
    limits, kind = field.get("constraints", {}), field.get("type", "any")
    check_form(limits, _CONSTRAINTS, f"{where}, constraints", closed=True)
    is_key = name in items(schema.get("primaryKey"))
    # frictionless calls a row index field1.
    is_unusable = kind in _UNUSABLE or (name == "field1" and at == 0 and len(field) == 2)
    role = field.get("role", "ignore" if is_unusable or is_key else "feature")
    if role in ("ignore", "group"):
        return Rule(name, "key" if is_key and role == "ignore" else role)
    shared = {key: schema[key] for key in ("missingValues", "outOfRange") if key in schema}
    parts = shared_parts(shared | field, where)

    values = field.get("categories", () if kind in _NUMERIC else limits.get("enum", ()))
    categories = tuple(in_order(as_cells(values, where)))
    if len(categories) != len(values) or "" in categories:
        raise ValueError(f"{where}: the categories must be different, and none may be empty.")
    for value in values:
        if isinstance(value, dict) and as_cell(value.get("label"), where) not in ("", *categories):
            parts["spellings"][as_cell(value["label"], where)] = as_cell(value, where)
    if categories and kind != "boolean":
        kind = "tags" if kind in ("list", "array") else "category"
    elif role == "client":
        kind = "category"
    elif kind not in (*_NUMERIC, "boolean"):
        kind = None  # The rows will show what it holds.
    rule = Rule(
        name,
        role,
        _NUMERIC.get(kind, kind),
        declared=kind is not None,
        categories=categories if kind != "boolean" else (),
        yes_above=field.get("yesAbove"),
        yes_values=as_cells(field.get("yesValues", ()), where),
        required=limits.get("required", False),
        **parts,
    )
    rule = replace(rule, **_range(limits, rule, where)) if kind in _NUMERIC else rule
    _check_yes(rule, where)
    return rule


def _range(limits: dict[str, Any], rule: Rule, where: str) -> dict[str, Any]:
    def number(value: Any) -> float:
        cell = as_declared(value, rule) if isinstance(value, str) else as_cell(value, where)
        found = to_number(cell, rule.decimal or ".")
        found = to_number(cell) if found is None else found
        if found is None or np.isnan(found):
            raise ValueError(f"{where}: the limit {value!r} is not a number.")
        return found

    given = {key: number(limits[key]) for key in _LIMITS if key in limits}
    allowed = tuple(map(number, limits.get("enum", ())))
    lows = [given.get("minimum", -np.inf), min(allowed, default=-np.inf)]
    highs = [given.get("maximum", np.inf), max(allowed, default=np.inf)]
    for key, ends, way in [("exclusiveMinimum", lows, 1), ("exclusiveMaximum", highs, -1)]:
        if key in given:
            beside = np.nextafter(given[key], way * np.inf)
            ends.append(given[key] + way if rule.kind == "integer" else beside)
    if max(lows) > min(highs):
        raise ValueError(f"{where}: its minimum is above its maximum.")
    return {"low": max(lows), "high": min(highs), "allowed": allowed}


def _check_yes(rule: Rule, where: str) -> None:
    is_number = rule.kind in _NUMERIC
    if rule.truths and rule.kind != "boolean":
        raise ValueError(f"{where}: trueValues and falseValues need the type 'boolean'.")
    if rule.yes_above is not None and not is_number:
        raise ValueError(f"{where}: yesAbove needs a number without categories.")
    if rule.yes_values and (rule.kind != "category" or set(rule.yes_values) - set(rule.categories)):
        raise ValueError(
            f"{where}: yesValues must be among its categories, and it must be no list."
        )
    if rule.role == "label" and is_number and rule.yes_above is None:
        raise ValueError(
            f"{where} is a label, so say which numbers are yes with yesAbove, or give it the type "
            "'boolean', or its categories."
        )
