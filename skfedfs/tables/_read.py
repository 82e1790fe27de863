"""The one road from files or a frame to a data set: open, draft the schema, apply it, and doubt."""

import os
import re
from collections import Counter
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch

from skfedfs._advice import option
from skfedfs._utils import SPARSE_BELOW, Matrix
from skfedfs.tables import _table
from skfedfs.tables._align import agree_on_names, align, groups_of, origins
from skfedfs.tables._apply import SchemaReader
from skfedfs.tables._dictionary import bounds_of, read_dictionary, with_dictionary
from skfedfs.tables._doubts import doubt_rows, doubt_spellings, doubt_values
from skfedfs.tables._draft import draft_features
from skfedfs.tables._draft_labels import draft_labels
from skfedfs.tables._matrix import stack_rows
from skfedfs.tables._names import covered, in_order, lacks, match, select, to_json
from skfedfs.tables._numbers import parse
from skfedfs.tables._options import Options, items
from skfedfs.tables._roles import assign_roles, is_xml
from skfedfs.tables._site import with_site_file
from skfedfs.tables._table import Problem, Table
from skfedfs.tables.formats._detect import read_table
from skfedfs.tables.formats._text import plain_name


class Reading(NamedTuple):
    """The data, unless a problem kept it from being put together, and all that is wrong."""

    data: Any
    problems: list[Problem]
    tables: list[Table]
    #: The number of rows from each file.
    sizes: list[int]


def read(sources: list[Any], given: Options, *, need_labels: bool = True) -> Reading:
    """Read files, or a frame, and go on past what is wrong."""
    if not sources:
        raise ValueError("The list of files is empty.")
    options, declared = with_dictionary(given, need_labels)
    tables = [_open(source, options, need_labels) for source in sources]
    draft_features(tables)
    draft_labels(tables)
    names = client_names([Path(table.path) for table in tables])
    data, sizes, problems = None, [], []
    try:
        parts = [SchemaReader(table).read() for table in tables]
        sizes = [part.data.shape[0] for part in parts]
        problems += [*_unknown_names(tables, given, parts), *doubt_spellings(parts)]
        data = _combine(tables, names, parts, options, declared)
        data.options = _as_json(given, data)
        problems += doubt_values(data, names, tables, sizes)
    except ValueError:  # What was found before is the likelier cause.
        if not any(one.doubt is None for table in tables for one in table.problems):
            raise
    problems = [one for table in tables for one in table.problems] + problems
    doubted = list({one.doubt for one in problems if one.doubt is not None})
    accepted = {str(table.path): covered(table.options.accept, doubted) for table in tables}
    accepted[""] = set().union(*accepted.values())
    problems = [one for one in problems if one.doubt not in accepted[one.source]]
    return Reading(data, problems, tables, sizes)


def _open(source: Any, options: Options, need_labels: bool) -> Table:
    options = with_site_file(source if isinstance(source, Path) else None, options)
    if (mark := options.delimiter) is not None and (len(mark) != 1 or mark in '"\r\n'):
        raise ValueError(f"{option('delimiter', mark)} must be one character, and no quote.")
    if options.tag_separator == "":
        raise ValueError(f"{option('tag_separator')} must not be empty.")
    table = read_table(source, options)
    unlabelled = not need_labels and options.labels is None and table.own_labels is None
    table.options = replace(options, labels=False) if unlabelled else options
    assign_roles(table)
    parse(table)
    doubt_rows(table)
    return table


def _unknown_names(tables: list[Table], given: Options, parts: list[Bunch]) -> list[Problem]:
    """Doubt a slip that would leave a column in, or a tag read as "never happened"."""
    names = [name for table in tables for name in [*table.names, *table.options.rules]]
    known = {"ignore": names, "unrecorded": names + [n for p in parts for n in p.target_names]}
    found = []
    for key in [*known][: len(tables)] if given.columns is None else ():
        for name in select(vars(given)[key], known[key])[1]:
            text = lacks("the data", "column", [name], known[key])
            found.append(Problem("", text, f"Correct {option(key)}.", doubt=name))
    return found


def _combine(tables: list, names: list, parts: list, options: Options, declared: Any) -> Bunch:
    """Align and stack the files."""
    found = parts[0].categories
    if len(parts) > 1 or options.columns is not None or parts[0].unrecorded:
        features, labels = agree_on_names(parts)
        if options.columns is not None:
            features = [name for one in options.columns for name in _expand(str(one), parts)]
        labels = _with_lacking(labels, options, parts) if declared is None else declared
        parts = [_align(*one, features, labels) for one in zip(tables, parts, strict=True)]
    bunch = _stack(parts, options.sparse_target)
    left_out = {name: why for table in tables for name, why in table.left_out.items()}
    if not (bunch.feature_names or bunch.numbered_columns or options.columns is not None):
        why = "".join(f" {name!r} is left out: {why}." for name, why in list(left_out.items())[:5])
        raise ValueError(f"{tables[0].path} has no column left to be a feature.{why}")
    decided = [(name, one) for name, t in zip(names, tables, strict=True) for one in t.decided]
    bunch.update(
        feature_groups=groups_of(bunch.feature_names, bunch.categories),
        lacking={n: one for n, p in zip(names, parts, strict=True) for one in p.lacking.values()},
        left_out=left_out,
        all_categories=found,
        accepted=to_json([one for table in tables for one in items(table.options.accept)]),
        declared=declared is not None,
        bounds=None if declared is None else bounds_of(options.rules.values(), bunch.feature_names),
        site_files=[os.fspath(t.options.site) for t in tables if t.options.site is not None],
        decided_by_rows=[f"{n}: " * (len(tables) > 1) + one for n, one in dict.fromkeys(decided)],
    )
    return bunch


def _align(table: Table, part: Bunch, features: list[str], labels: list[str]) -> Bunch:
    """Give a file all columns. Tags are lacking with their column; anything else is a problem."""
    rules, read = table.options.rules.values(), [table.rule(j) for j in table.labels]
    lists = [rule for rule in rules if rule.kind == "tags" and rule.role == "label"]
    absent = [lists[at] for at in select(table.options.unrecorded, [r.name for r in lists])[0]]
    tags = {t for rule in absent for t in rule.categories} - {t for r in read for t in r.categories}
    try:
        return align(part, features, labels, source="the file", unrecorded=[*tags])
    except ValueError as error:
        if not any(one.column and not one.lines for one in table.problems):  # else it is told
            table.note(str(error))
        return align(part, features, labels, source=table.path, unrecorded="*")


def client_names(paths: list[Path]) -> list[str]:
    """Give each file a different name: its own without the extension, where that will do."""
    stems = [plain_name(path).stem for path in paths]
    placed = [f"{p.absolute().parent.name}/{s}" for p, s in zip(paths, stems, strict=True)]
    n_stems, n_placed = Counter(stems), Counter(placed)
    names: dict[str, None] = {}
    for stem, with_folder in zip(stems, placed, strict=True):
        name = base = stem if n_stems[stem] == n_placed[with_folder] else with_folder
        number = 1
        while name in names or (number > 1 and name in n_stems):
            number += 1
            name = f"{base}-{number}"
        names[name] = None
    return list(names)


def _expand(name: str, parts: list[Bunch]) -> list[str]:
    """Replace the name of a categorical column by those of the features that it became."""
    encoded = [part.categories for part in parts if name not in part.feature_names]
    found = [(own, match([name], list(own))[0]) for own in encoded]
    levels = in_order(v for own, at in found if at is not None for v in list(own.values())[at])
    return [f"{name}={level}" for level in levels] or [name]


def _with_lacking(labels: list[str], options: Options, parts: list[Bunch]) -> list[str]:
    """Put a list of labels in its own order, with those that no file has."""
    wanted = [] if isinstance(options.labels, str) else items(options.labels)
    is_plain = all(isinstance(name, str) and not set(name) & set("*?[") for name in wanted)
    if not (wanted and is_plain) or any(p.labels_from_tags or p.label_categories for p in parts):
        return labels
    optional = covered([one for part in parts for one in part.unrecorded], wanted)
    found = zip(wanted, match(wanted, labels), strict=True)
    named = [n if at is None else labels[at] for n, at in found if at is not None or n in optional]
    return list(dict.fromkeys(named + labels))


def _stack(parts: list[Bunch], sparse_target: bool | str) -> Bunch:
    bunch = Bunch(**parts[0])
    X, Y = (stack_rows([part[key] for part in parts]) for key in ("data", "target"))
    for matrix in filter(sparse.issparse, (X, Y)):
        matrix.eliminate_zeros()
        matrix.sort_indices()
    Y = Y if np.isnan(Y.data).any() else Y.astype(np.int64)
    size = Y.shape[0] * Y.shape[1]
    if sparse_target == "auto":
        sparse_target = size > 1_000_000 and Y.nnz < SPARSE_BELOW * size
    if not sparse_target and size > _table.MAX_CELLS:
        advice = f"Check {option('labels')}, or give {option('sparse_target', True)}."
        raise ValueError(f"{size:,} labels are over the limit of {_table.MAX_CELLS:,}. {advice}")
    bunch.update(
        data=_as_matrix(X) if sparse.issparse(X) else np.ascontiguousarray(X),
        target=_as_matrix(Y) if sparse_target else Y.toarray(),
        labels_from_tags=all(part.labels_from_tags for part in parts),
        numbered_columns=all(part.numbered_columns for part in parts),
        n_dropped=sum(part.n_dropped for part in parts),
        unrecorded=[one for one in bunch.unrecorded if all(one in p.unrecorded for p in parts)],
        group_name=next(filter(None, (part.group_name for part in parts)), None),
    )
    for key in (key for key in ("sample_weight", "row_ids") if bunch.get(key) is not None):
        bunch[key] = np.concatenate([part[key] for part in parts])
    if bunch.group_name and len(parts) > 1:
        alone = np.array([f"no id in row {row + 1}" for row in range(X.shape[0])], dtype=object)
        own = np.split(alone, np.cumsum([part.data.shape[0] for part in parts]))
        pairs = zip(parts, own, strict=False)
        bunch.groups = np.concatenate([ids if p.groups is None else p.groups for p, ids in pairs])
    if "client_ids" in bunch:
        ids = np.concatenate([part.client_ids for part in parts])
        whole = all(re.fullmatch("0|-?[1-9][0-9]{0,17}", name) for name in np.unique(ids))
        bunch.client_ids = ids.astype(np.int64) if whole else ids
    return bunch


def _as_matrix(X: Matrix) -> Matrix:
    """Make a CSR matrix, since scikit-multilearn takes no sparse array, with 32-bit indices."""
    return sparse.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape)


def _as_json(given: Options, bunch: Bunch) -> dict[str, Any]:
    """Return the options that the user gave, with the content of the files that they name."""
    given = replace(given, site=None, sparse_target=False, id_column=None)
    if given.dictionary is not None:
        given = replace(given, dictionary=read_dictionary(given.dictionary).document)
    elif is_xml(given.labels):
        columns = origins(bunch.target_names, bunch.label_categories)
        given = replace(given, labels=list(dict.fromkeys(columns)))
    values, usual = {f.name: to_json(getattr(given, f.name)) for f in fields(given)}, Options()
    return {k: v for k, v in values.items() if v != to_json(getattr(usual, k))}
