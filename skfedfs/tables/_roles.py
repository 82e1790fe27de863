"""Deciding from the names alone which columns are features, labels and ids."""

import os
import re
from collections import Counter
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

from skfedfs._advice import option
from skfedfs.tables._cells import is_truth
from skfedfs.tables._names import covered, lacks, listed, match, select
from skfedfs.tables._options import items
from skfedfs.tables._table import Number, Table
from skfedfs.tables.formats._arff import read_label_names

_PEOPLE = "patient|pat|subject|subj|usubj|participant|person|respondent|member|customer|user|record"
_PLACES = "site|hospital|cent(?:er|re)|ward|clinic"
PERSON = re.compile(f"{_PEOPLE}|pt?id$|^([er]?id|mrn|seqn)$", re.IGNORECASE)
#: Names of ids. Those of "lipid" and "uric acid" also end in "id".
ID = re.compile(
    rf"(?i:(.*[ _.-])?(id|uuid|mrn)|id[ _.-].*|[per]id|ptid|seqn|patient|subject|participant|"
    rf".*({_PEOPLE}|{_PLACES}|uniquep|stay|visit|encounter|case|sample|study|row)id|"
    rf"({_PEOPLE}|case|row|study|encounter)[ _.-]?(no\.?|nr\.?|num|nbr|number|code|key))"
    "|.*[a-z]I[dD]"
)


def assign_roles(table: Table) -> None:
    """Apply the options that choose columns. One file of several may lack an ignored column."""
    options, names = table.options, table.names
    _attach_rules(table)
    # Every column of that name goes, if the header repeats it.
    unwanted = covered(options.ignore, names)
    ignored = {at for at, name in enumerate(names) if name in unwanted}
    for role in ("client", "group", "weight", "id"):
        name = vars(options)[f"{role}_column"]
        column = None if name is None else match([name], names)[0]
        ignored.update(items(column))
        if name is None or (options.labels is False and role in ("group", "weight")):
            continue  # New rows need neither.
        if column is None:
            raise ValueError(lacks(table.path, f"{role} column", [name], names))
        table.roles[role] = column
    labels, table.single = _labels(table, options.labels, ignored)
    encoded: list[int] = []
    if options.columns is None:
        taken = ignored | table.aside | set(labels)
        if options.labels is False and table.own_labels is not None:
            taken.update(_labels(table, None, ignored)[0])
        features = [j for j in range(len(names)) if j not in taken]
        if options.dictionary is not None:
            features = [j for j in features if options.rule(names[j]).role == "feature"]
            known = [name for name, rule in options.rules.items() if rule.role == "feature"]
            absent = {*known} - {*names, *covered(options.ignore, known)}
            _lacks(table, "column", [] if options.partial else sorted(absent))
        if not (features or table.numbered):
            raise ValueError(f"{table.path} has no column left to be a feature.")
        table.left_out = {names[j]: table.types[j] for j in features if j in table.types}
        features = [j for j in features if j not in table.types]
    else:
        features, encoded = _given_features(table)
        if both := [names[column] for column in set(labels).intersection(features)]:
            raise ValueError(f"{table.path}: {listed(both)} cannot be both feature and label.")
    forced, unknown = select(options.categorical, names)
    _lacks(table, "categorical column", unknown if options.columns is None else [])
    for column in encoded + forced:
        if not table.rule(column).declared:
            table.rules[column] = replace(table.rule(column), kind="category")
    counts, unread = Counter(names), set(select(options.never, names)[0])
    for column in (j for j in [*features, *labels, *table.roles.values()] if j not in unread):
        fault = table.faults.get(column)
        if counts[names[column]] > 1:
            fault = f"appears {counts[names[column]]} times"
        elif column in table.types and table.roles.get("id") != column:
            fault = f"has the type of {table.types[column]}, which is neither a number nor text"
        if fault:
            name, advice = table.heading(column), option("ignore", [names[column]])
            table.note(f"{name!r} {fault}.", f"Correct it, or give {advice}.", column=name)
            unread.add(column)
    table.features, table.labels = ([j for j in js if j not in unread] for js in (features, labels))
    if options.labels is not False and table.numbers is None:
        used = {*features, *labels, *table.roles.values(), *table.types}
        table.ids = [j for j in range(len(names)) if j not in used and may_be_group(table, j)]


def may_be_group(table: Table, column: int) -> bool:
    """Tell whether a column is a key or an id, and not that of a place."""
    is_id = table.rule(column).role == "key" or ID.fullmatch(table.names[column])
    return bool(is_id) and not re.search(_PLACES, table.names[column], re.IGNORECASE)


def _attach_rules(table: Table) -> None:
    """Give the columns their agreed names, and the rules that go with those."""
    options = table.options
    rules = sorted(options.rules.values(), key=lambda rule: rule.column is None)
    found = match([rule.column or rule.name for rule in rules], table.names) if rules else []
    counts = Counter(table.names)
    for rule, column in zip(rules, found, strict=True):
        if column is not None and column not in table.rules:
            table.rules[column], table.headings[column] = rule, table.names[column]
            if counts[table.names[column]] > 1:
                table.faults[column] = f"appears {counts[table.names[column]]} times"
        elif options.dictionary is None and options.columns is None:
            _lacks(table, "column that its site file calls", [rule.column or rule.name])
    # A column must not pass for one that the site file says is called otherwise.
    for column in select([rule.name for rule in rules if rule.column], table.names)[0]:
        if column not in table.rules:
            table.headings[column] = table.names[column]
            table.names[column] += " (not read)"
            table.aside.add(column)
    for column, rule in table.rules.items():
        table.names[column] = rule.name
    is_shared = options.codes or options.others.spellings
    for column in range(len(table.names)) if is_shared else table.meanings.keys() - table.levels:
        rule = table.rules.get(column) or replace(options.others, name=table.names[column])
        meanings = table.meanings.get(column, {})
        words = {*rule.categories, *rule.truths}
        # The file's word for a number counts where it is what the dictionary asks for.
        spellings = dict.fromkeys(options.codes, Number("")) | {
            code: word
            for code, word in meanings.items()
            if code not in words and (word in words or (rule.kind == "boolean" and is_truth(word)))
        }
        table.rules[column] = replace(rule, spellings={**spellings, **rule.spellings})


def _labels(table: Table, given: Any, ignored: set[int]) -> tuple[list[int], bool]:
    if given is False:
        return [], False
    own, names = table.own_labels, table.names
    if (labels := own if given is None else given) is None:
        raise ValueError(
            f"{table.path} does not say which columns are labels. Give {option('labels')}: a list "
            "of names, a pattern such as 'label_*', a count (3 for the first three columns, -3 for "
            f"the last three), or the name of a column of tags. It has {listed(names, 12)}."
        )
    # Counting off columns would take features for labels, and pass over the real ones.
    is_count = isinstance(given, Integral) and isinstance(own, str | list)
    if is_count and (isinstance(labels := own, str) or abs(int(given)) != len(own)):
        text = f"so a count of {given} does not fit. Leave out {option('labels')}."
        raise ValueError(f"{table.path} keeps its labels apart from its features, {text}")
    unknown: list[str] = []
    if isinstance(labels, Integral):
        # The count in an ARFF file is of all its columns; the user's is of those that are read.
        passed = set() if given is None else ignored | table.aside
        columns, count = [j for j in range(len(names)) if j not in passed], int(labels)
        if not 0 < abs(count) < len(columns) or labels is True:
            text = f"a label count of {labels} does not fit its {len(columns)} columns"
            raise ValueError(f"{table.path}: {text}. 3 is the first three, and -3 the last three.")
        found = columns[:count] if count > 0 else columns[count:]
    elif isinstance(labels, str) and (column := match([labels], names)[0]) is not None:
        return [column], True
    elif is_xml(labels):
        found, unknown = select(read_label_names(Path(labels)), names)
        _lacks(table, f"column for {labels}'s label", unknown)
        found.sort()
    else:
        found, unknown = select(labels, names)
        if rows := [n for n in unknown[:5] if n in map(str.strip, table.cells(0).values)]:
            advice = "The table needs a row for each sample, so transpose it."
            raise ValueError(f"{table.path}: {listed(rows)} names a row, and no column. {advice}")
        _lacks(table, "label column", unknown)
    found = [column for column in dict.fromkeys(found) if column not in ignored]
    if not (found or unknown):
        raise ValueError(f"{table.path}: no label is left. {option('labels', False)} reads none.")
    return found, False


def is_xml(labels: Any) -> bool:
    """Tell whether `labels` is the path of one of Mulan's files."""
    return isinstance(labels, os.PathLike) or str(labels).lower().endswith(".xml")


def _given_features(table: Table) -> tuple[list[int], list[int]]:
    """Find the columns behind feature names: "colour=red" comes from the column "colour"."""
    options, wanted = table.options, [str(name) for name in table.options.columns]
    features, encoded, unknown = [], [], []
    for name, column in zip(wanted, match(wanted, table.names), strict=True):
        if column is None:
            stems = [name[:at] for at, mark in enumerate(name) if mark == "="]
            found = match(stems, table.names) if stems else []
            column = next((at for at in reversed(found) if at is not None), None)
            if column is None:
                declared = [stem for stem in stems if stem in options.rules]
                unknown.append(next(iter([*declared, *covered(options.unrecorded, stems), name])))
                continue
            encoded.append(column)
        features.append(column)
    if not table.numbered:  # A numbered column that never appears becomes zeros.
        _lacks(table, "column", list(dict.fromkeys(unknown)))
    return list(dict.fromkeys(features)), encoded


def _lacks(table: Table, kind: str, unknown: list[str]) -> None:
    """Note the names that a file lacks, unless it may."""
    options, allowed = table.options, covered(table.options.unrecorded, unknown)
    unknown = [options.rule(n).column or n for n in unknown if n not in allowed]
    spare = [table.heading(j) for j in range(len(table.names)) if unknown and j not in table.rules]
    advice = f"If it is not recorded there, say so with {option('unrecorded')}."
    if options.dictionary is not None:
        advice = "Give its name there in the site file, or list it as unrecorded."
    # The search for a near name is slow, so the first few get it.
    for names in filter(None, [*([name] for name in unknown[:10]), unknown[10:]]):
        table.note(lacks("the file", kind, names, spare), advice, column=names[0])
