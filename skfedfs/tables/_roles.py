"""Deciding which columns of a table are features, labels and client ids."""

import os
import re
from collections import Counter
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

from skfedfs._advice import option
from skfedfs.tables._cells import level_values
from skfedfs.tables._names import covered, lacks, listed, match, select
from skfedfs.tables._options import Departure, Options, Rule, items
from skfedfs.tables._table import Number, Table
from skfedfs.tables.formats._arff import read_label_names

_ID = re.compile(r"(?i:(.*[ _.-])?id|.*pid)|.*[a-z]I[dD]")
_PLACE = re.compile("site|hospital|cent(er|re)|ward|clinic", re.IGNORECASE)


@dataclass
class Roles:
    """The indices of the columns that are read."""

    features: list[int]
    #: The columns that hold categories: by the options, the dictionary or the file's own word.
    categorical: set[int]
    labels: list[int]
    #: Whether `labels` is one column of tags.
    tags: bool
    client: int | None
    group: int | None
    weight: int | None
    #: The ids and keys that are not read. One that repeats is the group.
    ids: list[int]


def assign_roles(table: Table, options: Options) -> Roles:
    """Apply the options that choose columns. One file of several may lack an ignored column."""
    _attach_rules(table, options)
    # Every column of that name goes, if the header repeats it.
    unwanted = covered(options.ignore, table.names)
    ignored = {at for at, name in enumerate(table.names) if name in unwanted}
    declared = [rule.name for rule in options.rules.values() if rule.role == "group"]
    client = _one(table, "client", options.client_column)
    group = weight = None
    if options.labels is not False:  # New rows need neither.
        group = _one(table, "group", options.group_column or next(iter(declared), None))
        weight = _one(table, "weight", options.weight_column)
    apart = covered([*items(options.group_column), *items(options.weight_column)], table.names)
    ignored.update(j for j, name in enumerate(table.names) if name in apart or j == client)
    labels, tags = _labels(table, options.labels, ignored, options)
    categorical = {
        column for column, levels in table.levels.items() if level_values(levels) is None
    }
    if options.columns is None:
        taken = ignored | table.aside | set(labels)
        if options.labels is False and table.labels is not None:
            taken.update(_labels(table, None, ignored, options)[0])
        features = [column for column in range(len(table.names)) if column not in taken]
        if not features and not table.numbered:
            raise ValueError(f"{table.path} has no column left to be a feature.")
    else:
        features, encoded = _given_features(table, options)
        categorical |= encoded
        if both := [table.names[column] for column in set(labels).intersection(features)]:
            raise ValueError(f"{table.path}: {listed(both)} cannot be both feature and label.")
    forced, unknown = select(options.categorical, table.names)
    if options.columns is None:
        _lacks(table, "categorical column", unknown, options)
    categorical.update(forced)
    for column, rule in table.rules.items():
        if rule.kind:
            (categorical.add if rule.is_encoded else categorical.discard)(column)
    never = set(select(options.never, table.names)[0])
    used = [j for j in features + labels if j not in never] + items(client)
    usable = set(used) - never - _check_usable(table, used)
    features, labels = ([j for j in columns if j in usable] for columns in (features, labels))
    keys = {column for column, rule in table.rules.items() if rule.role == "key"}
    unread = set(range(len(table.names))) - {*used, weight} - table.faults.keys()
    ids = [j for j in sorted(unread) if j in keys or _ID.fullmatch(table.names[j])]
    ids = [j for j in ids if not _PLACE.search(table.names[j]) and options.labels is not False]
    return Roles(features, categorical, labels, tags and bool(labels), client, group, weight, ids)


def _one(table: Table, role: str, name: str | None) -> int | None:
    if name is None:
        return None
    if (column := match([name], table.names)[0]) is None:
        raise ValueError(lacks(table.path, f"{role} column", [name], table.names))
    return column


def _attach_rules(table: Table, options: Options) -> None:
    """Give the columns their agreed names, and the rules that go with those."""
    rules = sorted(options.rules.values(), key=lambda rule: rule.column is None)
    found = match([rule.column or rule.name for rule in rules], table.names) if rules else []
    counts = Counter(table.names)
    for rule, column in zip(rules, found, strict=True):
        if column is not None and column not in table.rules:
            table.rules[column], table.headings[column] = rule, table.names[column]
            if counts[table.names[column]] > 1:
                table.faults[column] = f"appears {counts[table.names[column]]} times"
        elif not rule.kind and options.dictionary is None and options.columns is None:
            _lacks(table, "column that its site file calls", [rule.column or rule.name], options)
    # A column must not pass for one that the site file says is called otherwise.
    for column in select([rule.name for rule in rules if rule.column], table.names)[0]:
        if column not in table.rules:
            table.headings[column] = table.names[column]
            table.names[column] += " (not read)"
            table.aside.add(column)
    for column, rule in table.rules.items():
        table.names[column] = rule.name
    for column, name in enumerate(table.names if options.codes else ()):
        rule = table.rules.get(column, Rule(name))
        codes = dict.fromkeys(options.codes, Number(""))
        table.rules[column] = replace(rule, spellings={**codes, **rule.spellings})


def _labels(
    table: Table, given: Any, ignored: set[int], options: Options
) -> tuple[list[int], bool]:
    if given is False:
        return [], False
    labels = table.labels if given is None else given
    if labels is None:
        raise ValueError(
            f"{table.path} does not say which columns are labels. Give {option('labels')}: a list "
            "of names, a pattern such as 'label_*', a count (3 for the first three columns, -3 for "
            f"the last three), or the name of a column of tags. It has {listed(table.names, 12)}."
        )
    if isinstance(given, Integral) and (apart := _labels_apart(table)):
        # Counting off columns would take features for labels, and pass over the real ones.
        if table.labels != apart or abs(int(given)) != len(apart):
            raise ValueError(
                f"{table.path} keeps its labels apart from its features, in {listed(apart)}, so a "
                f"label count of {given} does not fit. Leave out {option('labels')}."
            )
        labels = apart
    unknown: list[str] = []
    if isinstance(labels, Integral):
        # The count in an ARFF file is of all its columns; the user's is of those that are read.
        passed = set() if given is None else ignored | table.aside
        columns = [column for column in range(len(table.names)) if column not in passed]
        count = int(labels)
        if not 0 < abs(count) < len(columns) or labels is True:
            raise ValueError(
                f"{table.path}: a label count of {labels} does not fit its {len(columns)} columns. "
                f"Give {option('labels', 3)} for the first three, or {option('labels', -3)} for "
                "the last three."
            )
        found = columns[:count] if count > 0 else columns[count:]
    elif isinstance(labels, str) and (column := match([labels], table.names)[0]) is not None:
        return [column], True
    elif is_xml(labels):
        names = read_label_names(Path(labels))
        found, unknown = select(names, table.names)
        _lacks(table, f"column for {labels}'s label", unknown, options)
        found.sort()
    else:
        found, unknown = select(labels, table.names)
        _lacks(table, "label column", unknown, options)
    found = [column for column in dict.fromkeys(found) if column not in ignored]
    if not (found or unknown):
        raise ValueError(
            f"{table.path}: no label is left. To read none, give {option('labels', False)}."
        )
    return found, False


def is_xml(labels: Any) -> bool:
    """Tell whether `labels` is the path of one of Mulan's files."""
    return isinstance(labels, os.PathLike) or str(labels).lower().endswith(".xml")


def _labels_apart(table: Table) -> list[str]:
    """Name the columns of labels that a MATLAB or svmlight file holds beside its features."""
    if isinstance(table.labels, str):
        return [table.labels]
    return table.labels if isinstance(table.labels, list) else []


def _given_features(table: Table, options: Options) -> tuple[list[int], set[int]]:
    """Find the columns behind feature names: "colour=red" comes from the column "colour"."""
    wanted = [str(name) for name in options.columns]
    features, encoded, unknown = [], set(), []
    for name, column in zip(wanted, match(wanted, table.names), strict=True):
        if column is None:
            stems = [name[:at] for at, mark in enumerate(name) if mark == "="]
            found = match(stems, table.names) if stems else []
            column = next((at for at in reversed(found) if at is not None), None)
            if column is None:
                declared = [stem for stem in stems if stem in options.rules]
                may_lack = covered(options.unrecorded, stems)
                unknown.append(next(iter([*declared, *may_lack, name])))
                continue
            encoded.add(column)
        features.append(column)
    if not table.numbered:  # A numbered column that never appears becomes zeros.
        _lacks(table, "column", list(dict.fromkeys(unknown)), options)
    return list(dict.fromkeys(features)), encoded


def _lacks(table: Table, kind: str, unknown: list[str], options: Options) -> None:
    """Refuse a file for lacking names, unless it may."""
    allowed = covered(options.unrecorded, unknown)
    rules = options.rules
    unknown = [rules[n].column or n if n in rules else n for n in unknown if n not in allowed]
    if not unknown:
        return
    spare = [table.heading(j) for j in range(len(table.names)) if j not in table.rules]
    advice = f"If it is not recorded there, say so with {option('unrecorded')}."
    if options.dictionary is not None:
        advice = "Give its name there in the site file, or list it as unrecorded."
    for name in unknown:
        if table.departures is None:
            raise ValueError(f"{lacks(table.path, kind, unknown, spare)} {advice}")
        table.departures.append(
            Departure(None, name, lacks("the file", kind, [name], spare), advice)
        )


def _check_usable(table: Table, columns: list[int]) -> set[int]:
    """Refuse the columns that cannot be read, or, in a check, return them."""
    counts, faulty = Counter(table.names), set()
    for column in columns:
        name, heading = table.names[column], table.heading(column)
        fault = f"appears {counts[name]} times" if counts[name] > 1 else table.faults.get(column)
        if fault:
            advice = f"Correct it, or give {option('ignore', [name])}."
            if table.departures is None:
                raise ValueError(f"{table.path}: column {heading!r} {fault}. {advice}")
            table.departures.append(Departure(None, heading, f"it {fault}.", advice))
            faulty.add(column)
    return faulty
