"""Reading each file, and putting them together as one data set."""

import os
import re
import warnings
from collections import Counter
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch

from skfedfs._advice import option
from skfedfs._utils import SPARSE_BELOW, Matrix
from skfedfs.tables import _table
from skfedfs.tables._align import agree_on_names, align, groups_of, origins
from skfedfs.tables._dictionary import bounds_of, read_dictionary, with_dictionary
from skfedfs.tables._encode import Encoder
from skfedfs.tables._names import covered, in_order, listed, look_alikes, match, select, to_json
from skfedfs.tables._options import Options, items
from skfedfs.tables._roles import assign_roles, is_xml
from skfedfs.tables._site import with_site_file
from skfedfs.tables._table import Table, stack_rows
from skfedfs.tables.formats._detect import read_table
from skfedfs.tables.formats._text import plain_name


def open_table(path: Path, options: Options) -> tuple[Table, Options]:
    """Open one file, and return it with the options that its site file gives it."""
    if options.site is True:
        raise ValueError(f"{option('site')} takes a site file, or False to read none.")
    options = with_site_file(path, options)
    if options.delimiter is not None and (
        len(options.delimiter) != 1 or options.delimiter in '"\r\n'
    ):
        raise ValueError(
            f"{option('delimiter')} must be one character, and no quote or line end, but it is "
            f"{options.delimiter!r}."
        )
    if options.tag_separator == "":
        raise ValueError(f"{option('tag_separator')} must not be empty.")
    return read_table(path, options), options


def combine(paths: list[Path], given: Options) -> tuple[Bunch, list[int]]:
    """Read, align and stack the files; also return the number of rows from each."""
    if not paths:
        raise ValueError("The list of files is empty.")
    options, declared = with_dictionary(given)
    parts, headers = zip(*(_read(path, options) for path in paths), strict=True)
    unmatched = set.intersection(*(set(select(given.ignore, names)[1]) for names in headers))
    if unmatched and options.columns is None:
        warnings.warn(
            f"{option('ignore')} names {listed(sorted(unmatched))}, which no file has.",
            stacklevel=4,
        )
    if len(parts) > 1 or options.columns is not None or parts[0].unrecorded:
        features, labels = agree_on_names(parts)
        if options.columns is not None:
            features = [name for one in options.columns for name in _expand(str(one), parts)]
        labels = _with_lacking(labels, options, parts) if declared is None else declared
        parts = tuple(
            align(part, features, labels, source=path, unrecorded=part.absent_tags)
            for part, path in zip(parts, paths, strict=True)
        )
    if len(parts) > 1 and options.columns is None:
        _warn_of_unused(parts, [name for names in headers for name in names])
    names = client_names(paths)
    bunch = _stack(parts, options.sparse_target)
    bunch.update(
        feature_groups=groups_of(bunch.feature_names, bunch.categories),
        lacking={n: one for n, p in zip(names, parts, strict=True) for one in p.lacking.values()},
        declared=declared is not None,
        bounds=None if declared is None else bounds_of(options.rules.values(), bunch.feature_names),
        options=_as_json(given, bunch),
    )
    if len(parts) > 1:
        pairs = zip(names, parts, strict=True)
        bunch.decided_by_rows = [f"{n}: {one}" for n, part in pairs for one in part.decided_by_rows]
    if declared is None:
        _warn_of_look_alikes(bunch)
    sizes = [part.data.shape[0] for part in parts]
    _warn_of_no_labels(
        bunch, bunch.get("client_ids", np.repeat(np.arange(len(names)), sizes)), paths
    )
    del bunch["absent_tags"]
    return bunch, sizes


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


def _read(path: Path, options: Options) -> tuple[Bunch, list[str]]:
    table, options = open_table(path, options)
    roles = assign_roles(table, options)
    part = Encoder(table, roles, options).encode()
    # Tags are lacking with their column. Where that is read, a tag that no row has is zeros.
    labels = [table.rules[column] for column in roles.labels if column in table.rules]
    read = {tag for rule in labels if rule.kind == "tags" for tag in rule.categories}
    part.absent_tags = [tag for tag in options.absent_tags if tag not in read]
    part.site_files = [] if options.site is None else [os.fspath(options.site)]
    part.lacking, part.options = {}, {"missing": options.missing}
    return part, table.names


def _expand(name: str, parts: tuple[Bunch, ...]) -> list[str]:
    """Replace the name of a categorical column by those of the features that it became."""
    encoded = [part.categories for part in parts if name not in part.feature_names]
    found = [(own, match([name], list(own))[0]) for own in encoded]
    levels = in_order(v for own, at in found if at is not None for v in list(own.values())[at])
    return [f"{name}={level}" for level in levels] or [name]


def _with_lacking(labels: list[str], options: Options, parts: tuple[Bunch, ...]) -> list[str]:
    """Put a list of labels in its own order, with those that no file has."""
    wanted = [] if isinstance(options.labels, str) else items(options.labels)
    is_plain = all(isinstance(name, str) and not set(name) & set("*?[") for name in wanted)
    if not (wanted and is_plain) or any(p.labels_from_tags or p.label_categories for p in parts):
        return labels
    optional = covered([one for part in parts for one in part.unrecorded], wanted)
    found = zip(wanted, match(wanted, labels), strict=True)
    named = [
        name if at is None else labels[at]
        for name, at in found
        if at is not None or name in optional
    ]
    return list(dict.fromkeys(named + labels))


def _stack(parts: tuple[Bunch, ...], sparse_target: bool | str) -> Bunch:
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
        raise ValueError(
            f"{Y.shape[0]:,} rows of {Y.shape[1]:,} labels are over the limit of "
            f"{_table.MAX_CELLS:,} stored values. Check {option('labels')}, or give "
            f"{option('sparse_target', True)}."
        )
    bunch.update(
        data=_as_matrix(X) if sparse.issparse(X) else np.ascontiguousarray(X),
        target=_as_matrix(Y) if sparse_target else Y.toarray(),
        labels_from_tags=all(part.labels_from_tags for part in parts),
        numbered_columns=all(part.numbered_columns for part in parts),
        n_dropped=sum(part.n_dropped for part in parts),
        unrecorded=[one for one in bunch.unrecorded if all(one in p.unrecorded for p in parts)],
        site_files=[file for part in parts for file in part.site_files],
    )
    if bunch.sample_weight is not None:
        bunch.sample_weight = np.concatenate([part.sample_weight for part in parts])
    if any(part.groups is not None for part in parts):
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
    given = replace(given, site=None, sparse_target=False)
    if given.dictionary is not None:
        given = replace(given, dictionary=read_dictionary(given.dictionary).document)
    elif is_xml(given.labels):
        columns = origins(bunch.target_names, bunch.label_categories)
        given = replace(given, labels=list(dict.fromkeys(columns)))
    values, usual = {f.name: to_json(getattr(given, f.name)) for f in fields(given)}, Options()
    return {k: v for k, v in values.items() if v != to_json(getattr(usual, k))}


def _warn_of_unused(parts: tuple[Bunch, ...], columns: list[str]) -> None:
    """Point out a slip in `unrecorded`, which would leave a tag read as "never happened"."""
    given = [one for part in parts for one in part.unrecorded]
    if given and (unknown := select(given, [*columns, *parts[0].target_names])[1]):
        warnings.warn(
            f"{listed(sorted(set(unknown)))} is said to be unrecorded, but no file has it.",
            stacklevel=5,
        )


def _warn_of_look_alikes(bunch: Bunch) -> None:
    columns = bunch.categories | bunch.label_categories
    words = {f"values of {column!r}": levels for column, levels in columns.items()}
    if bunch.labels_from_tags:
        words["tags"] = bunch.target_names
    if "client_ids" in bunch:
        words["clients"] = np.unique(bunch.client_ids).astype(str).tolist()
    for kind, names in words.items():
        if alike := look_alikes(names):
            warnings.warn(
                f"The {kind} {listed(alike)} look alike, but are read as different. "
                "If they are the same, spell them in one way.",
                stacklevel=5,
            )


def _warn_of_no_labels(bunch: Bunch, ids: Any, paths: list[Path]) -> None:
    """Point out a site in which no label ever occurs, since it may not record them."""
    if bunch.labels_from_tags and not bunch.target_names:
        warnings.warn("No row has a tag, so there are no labels.", stacklevel=5)
    labelled = np.zeros(len(ids), dtype=bool)
    labelled[bunch.target.nonzero()[0]] = True
    names, sizes = np.unique(ids, return_counts=True)
    least = 1 if bunch.labels_from_tags and "client_ids" not in bunch else 3
    for name in np.setdiff1d(names[sizes >= least], ids[labelled]) if labelled.any() else ():
        who = f"The client {name.item()!r}" if "client_ids" in bunch else paths[name]
        warnings.warn(
            f"{who} has no label at all, which is read as 'never happened'. If it does not record "
            f"the labels, say so with {option('unrecorded')} or in a site file.",
            stacklevel=5,
        )
