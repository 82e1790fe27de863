"""The data dictionary: a Frictionless Table Schema that says what each column is."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from skfedfs._advice import option
from skfedfs._utils import Array
from skfedfs.tables import _documents
from skfedfs.tables._align import groups_of
from skfedfs.tables._cells import as_declared, to_number
from skfedfs.tables._documents import as_cell, as_cells, check_form, read_document, shared_parts
from skfedfs.tables._names import clean, covered, in_order, lacks, match, refuse_repeats, select
from skfedfs.tables._options import Options, Rule, items

_NUMERIC = {"number": "number", "integer": "integer", "year": "integer"}
_NAME, _ALONE = "The data dictionary", ("client", "group")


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
        levels = {rule.name: rule.categories for rule in self._rules if rule.is_encoded}
        return groups_of(self.feature_names, levels)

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
    >>> sex = {"name": "sex", "categories": ["F", "M"]}
    >>> read_dictionary({"fields": [{"name": "age", "type": "number"}, sex]}).feature_names
    ['age', 'sex=F', 'sex=M']
    """
    document, where = read_document(dictionary, _NAME)
    if isinstance(resources := document.get("resources"), list) and len(resources) == 1:
        document = resources[0]
    if isinstance(document, dict) and isinstance(document.get("schema"), dict):
        document = document["schema"]
    check_form(document, "schema", where)
    if not (document.get("fields") or document.get("missingValues") or document.get("accept")):
        raise ValueError(f"{where} is no Table Schema: it needs a list called 'fields'.")
    fields = enumerate(document.get("fields", ()))
    found = DataDictionary(document, tuple(_rule(one, document, where, at) for at, one in fields))
    refuse_repeats(where, [rule.name for rule in found._rules])
    refuse_repeats(where, found.feature_names + found.target_names)
    refuse_repeats(f"{where}, as a role,", [r.role for r in found._rules if r.role in _ALONE])
    return found


def with_dictionary(options: Options, need_labels: bool) -> tuple[Options, list[str] | None]:
    """Fill in the options from their dictionary. If it leaves nothing open, name its labels too."""
    if options.dictionary is None:
        return options, None
    agreed, wanted = read_dictionary(options.dictionary), options.labels
    schema, rules = agreed.document, {rule.name: rule for rule in agreed._rules}
    unwanted = covered(options.ignore, [*rules])
    unwanted |= {str(options.client_column), str(options.group_column), str(options.weight_column)}
    features, labels = (
        [rule for rule in agreed._with_role(role) if rule.name not in unwanted]
        for role in ("feature", "label")
    )
    if wanted is None:  # Else REDCap's only checkbox field may hold them.
        boxes = list({name.partition("___")[0] for name in rules if "___" in name})
        wanted = [rule.name for rule in labels] or (len(boxes) == 1 and boxes)
        if need_labels and not wanted:
            advice = f"Give a field the role 'label', or name the labels with {option('labels')}."
            raise ValueError(f"{_NAME} declares no label. {advice}")
    roles = {r.role: n for n, r in rules.items() if wanted is not False and n not in unwanted}
    is_read = schema.get("undeclared", "ignore" if agreed.feature_names else "read") == "read"
    unknown = select(schema.get("partly_recorded"), [*rules, *agreed.target_names])[1]
    if unknown and not is_read:
        raise ValueError(lacks(_NAME, "label", unknown, agreed.target_names))
    options = replace(
        options,
        labels=wanted,
        rules=rules,
        others=_rule({"name": "other", "role": "feature" if is_read else "ignore"}, schema, _NAME),
        accept=items(options.accept) + items(schema.get("accept")),
        unrecorded=items(options.unrecorded) + items(schema.get("partly_recorded")),
        partial=schema.get("fieldsMatch") == "partial",
        client_column=options.client_column or roles.get("client"),
        group_column=options.group_column or roles.get("group"),
    )
    is_open = is_read or options.partial or any(rule.kind is None for rule in features + labels)
    if is_open or not (labels or wanted is False):
        return _with_open_dictionary(options), None
    if options.categorical is not None or (wanted and isinstance(wanted, Integral | os.PathLike)):
        advice = f"leave out {option('categorical')}, and give {option('labels')} only by name"
        raise ValueError(f"A data dictionary says what each column is, so {advice}.")
    chosen, unknown = select(wanted or None, names := [rule.name for rule in labels])
    if unknown or not (chosen or wanted is False):
        raise ValueError(lacks(_NAME, "label", unknown or [""], names))
    columns = _names(features)
    if options.columns is not None:
        known = {rule.name: _names([rule]) for rule in features} | {n: [n] for n in columns}
        given, every = [str(name) for name in options.columns], list(known)
        found = dict(zip(given, match(given, every), strict=True))
        if unknown := [name for name, at in found.items() if at is None]:
            raise ValueError(lacks(_NAME, "feature", unknown, columns))
        columns = [name for at in found.values() if at is not None for name in known[every[at]]]
    options = replace(options, columns=columns, labels=[names[at] for at in chosen] or False)
    return options, _names(labels[at] for at in chosen)


def _with_open_dictionary(options: Options) -> Options:
    """Choose the labels among the fields, and leave the rest to the draft."""
    rules, labels = dict(options.rules), options.labels
    if not isinstance(labels, Integral):  # A checkbox of REDCap has a column for each choice.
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


def _names(rules: Iterable[Rule]) -> list[str]:
    names, tags = [], set[str]()
    for rule in rules:
        if rule.kind == "tags" and rule.role == "label" and rule.is_encoded:
            names += [tag for tag in rule.categories if tag not in tags]
            tags.update(rule.categories)
        else:
            levels = [f"{rule.name}={level}" for level in rule.categories]
            names += levels if rule.is_encoded else [rule.name]
    return names


def _rule(field: Any, schema: dict[str, Any], source: str, at: int = -1) -> Rule:
    name = clean(str(field.get("name", ""))) if isinstance(field, dict) else ""
    where = f"{source}, field {name or at + 1!r}"
    check_form(field, "field", where)
    if not name:
        raise ValueError(f"{where} has no name.")
    limits, kind = field.get("constraints", {}), field.get("type", "any")
    check_form(limits, "constraints", f"{where}, constraints")
    is_key = name in items(schema.get("primaryKey"))
    # frictionless calls a row index field1.
    is_unusable = kind in _documents.UNUSABLE or (name == "field1" and at == 0 and len(field) == 2)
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
    if categories := categories * (kind != "boolean"):
        kind = "tags" if kind in ("list", "array") else "category"
    elif kind not in (*_NUMERIC, "boolean") or role == "client":
        kind = "category" if role == "client" else None  # The rows will show what it holds.
    parts |= {"yes_above": field.get("yesAbove"), "required": limits.get("required", False)}
    parts |= {"yes_values": as_cells(field.get("yesValues", ()), where), "categories": categories}
    rule = Rule(name, role, _NUMERIC.get(kind, kind), declared=kind is not None, **parts)
    is_among = kind == "category" and {*rule.yes_values} <= {*categories}
    needs_rule = (is_number := kind in _NUMERIC) and role == "label" and rule.yes_above is None
    for is_wrong, text in [
        (rule.truths and kind != "boolean", "trueValues and falseValues need the type 'boolean'"),
        (rule.yes_above is not None and not is_number, "yesAbove needs a number"),
        (rule.yes_values and not is_among, "yesValues must be among its categories, in no list"),
        (needs_rule, "a label needs yesAbove, the type 'boolean', or categories"),
    ]:
        if is_wrong:
            raise ValueError(f"{where}: {text}.")
    return replace(rule, **_range(limits, rule, where)) if is_number else rule


def _range(limits: dict[str, Any], rule: Rule, where: str) -> dict[str, Any]:
    def number(value: Any) -> float:
        cell = as_declared(value, rule) if isinstance(value, str) else as_cell(value, where)
        found = to_number(cell, rule.decimal or ".")
        found = to_number(cell) if found is None else found
        if found is None or np.isnan(found):
            raise ValueError(f"{where}: the limit {value!r} is not a number.")
        return found

    given = {key: number(limits[key]) for key in limits if key.endswith("imum")}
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
