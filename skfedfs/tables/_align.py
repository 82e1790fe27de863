"""Giving data from several files or sites the same columns, by name."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import Bunch

from skfedfs._advice import option
from skfedfs._utils import Array, Matrix
from skfedfs.tables._matrix import to_csr, unknown_at
from skfedfs.tables._names import covered, in_order, lacks, match
from skfedfs.tables._options import items
from skfedfs.tables._table import check_size

#: For features and for labels: the keys of the matrix, its names, its categories, and whether the
#: rows alone decide which names there are.
_KEYS = {
    "column": ("data", "feature_names", "categories", "numbered_columns"),
    "label": ("target", "target_names", "label_categories", "labels_from_tags"),
}


def agree_on_names(descriptions: Sequence[Mapping[str, Any]]) -> tuple[list[str], list[str]]:
    """Return the feature names and label names that cover several loaded files.

    No rows are needed. Columns keep the order of the first file. Tags, categories and numbered
    columns are sorted.
    """
    agreed = []
    for kind, (_, own, levels, is_open) in _KEYS.items():
        files = [(d[own], d.get(levels, {}), kind == "label" and d[is_open]) for d in descriptions]
        agreed.append((in_order if all(d[is_open] for d in descriptions) else list)(_union(files)))
    return agreed[0], agreed[1]


def align(
    bunch: Bunch,
    feature_names: Sequence[str],
    target_names: Sequence[str] | None = None,
    *,
    source: object = "The data",
    unrecorded: Any = None,
) -> Bunch:
    """Return a copy of a loaded Bunch with exactly these features and labels, in this order.

    A name that it lacks becomes NaN if its own ``unrecorded`` or the argument covers it, and is
    listed in ``lacking``. A tag, category or numbered column that merely no row had becomes zeros.
    Any other raises a ValueError about `source`. `target_names=None` keeps the labels.
    """
    optional = items(bunch.get("unrecorded")) + items(unrecorded)
    lacked = {name for names in bunch.get("lacking", {}).values() for name in names}
    aligned, lacking = Bunch(**bunch), []
    for kind, names in [("column", feature_names), ("label", target_names)]:
        data, own, levels, _ = _KEYS[kind]
        wanted = [str(name) for name in (bunch.get(own, ()) if names is None else names)]
        if names is not None:
            found, scale, aligned[levels], absent = _locate(wanted, bunch, kind, lacked)
            present = {*bunch[own], *bunch.get(levels, {})} - lacked
            for place, stem in _unrecorded(wanted, list(absent), optional, present).items():
                found[place], scale[place], absent[place] = -1, np.nan, True
                lacking.append(stem)
                if stem != wanted[place]:
                    aligned[levels].setdefault(stem, []).append(wanted[place][len(stem) + 1 :])
            if unknown := [wanted[place] for place, may_be in absent.items() if not may_be]:
                spare = np.delete(bunch[own], found[scale == 1]).tolist()
                raise ValueError(_explain(source, kind, unknown, spare))
            aligned[data], aligned[own] = _take(bunch[data], found, scale), wanted
            if kind == "column" and bunch.get("bounds") is not None:
                ends = np.c_[np.array(bunch.bounds), [-np.inf, np.inf]]
                aligned.bounds = tuple(ends[:, np.where(scale == 1, found, -1)])
        lacking += [name for name in (*wanted, *aligned.get(levels, {})) if name in lacked]
    aligned.feature_groups = groups_of(aligned.feature_names, aligned.categories)
    aligned.lacking = {str(source): list(dict.fromkeys(lacking))} if lacking else {}
    return aligned


def groups_of(names: Sequence[str], categories: Mapping[str, Sequence[str]]) -> Array:
    """Number the features by the column that they came from."""
    return pd.factorize(np.array(origins(names, categories), dtype=object))[0]


def origins(names: Sequence[str], categories: Mapping[str, Sequence[str]]) -> list[str]:
    """Name the column that each feature or label came from."""
    origin = {f"{name}={level}": name for name, found in categories.items() for level in found}
    return [origin.get(name, name) for name in names]


def _union(files: list[tuple[Sequence[str], Mapping[str, Sequence[str]], bool]]) -> list[str]:
    """Join the names of several files, each with its categories and whether case matters."""
    columns: list[str] = []
    levels: dict[str, list[str]] = {}
    for names, categories, exact in files:
        own = list(dict.fromkeys(origins(names, categories)))
        found = [None] * len(own) if exact else match(own, columns)
        for name, at in zip(own, found, strict=True):
            if name in categories:
                levels.setdefault(name if at is None else columns[at], []).extend(categories[name])
        new = [name for name, at in zip(own, found, strict=True) if at is None]
        columns = list(dict.fromkeys(columns + new))
    every = {c: [f"{c}={v}" for v in in_order(found)] for c, found in levels.items()}
    return [name for column in columns for name in every.get(column, [column])]


def _locate(wanted: list[str], bunch: Bunch, kind: str, lacked: set[str]) -> tuple:
    """Find each wanted name as a column's index, or -1, and a factor.

    A new tag or category is another of its column times 0, and so is missing where that one is.
    Also return the categories among the names, and for each place not found whether it may be.
    """
    own, levels, is_open = (bunch.get(key, {}) for key in _KEYS[kind][1:])
    index = {name: at for at, name in enumerate(own)}
    # Exactly, so that whether a name is accepted never tells which tags or columns the rows use.
    found = [index.get(name) for name in wanted] if is_open else match(wanted, own)
    tag = next((index[name] for name in own if name not in lacked), -1) if kind == "label" else -1
    keeps_gaps = kind == "column" and bunch.get("options", {}).get("missing") == "nan"
    scale, categories, absent = np.ones(len(wanted)), dict[str, list[str]](), {}
    for place, name in enumerate(wanted):
        if levels and (category := _category(name, list(levels))):
            stem, column, level = category  # The column's name may differ in case, but not this.
            categories.setdefault(stem, []).append(level)
            known = (index.get(f"{column}={one}") for one in (level, *levels[column]))
            found[place] = next((at for at in known if at is not None), -1)
            is_empty = found[place] == -1 and keeps_gaps
            scale[place] = np.nan if is_empty else f"{column}={level}" in index
        elif found[place] is None:
            found[place], scale[place] = tag, 0
            absent[place] = is_open and (kind == "label" or re.fullmatch("x[0-9]+", name))
    return np.array(found, dtype=np.intp), scale, categories, absent


def _unrecorded(wanted: list[str], absent: list, optional: list, present: set) -> dict[int, str]:
    """Map each absent place that may be unrecorded to the column that it would come from."""
    stems = {place: wanted[place].partition("=")[0] for place in absent if optional}
    allowed = covered(optional, list({*stems.values(), *(wanted[place] for place in stems)}))
    # A column that is there, but as numbers in one file and categories in another, is not lacking.
    names = {at: s if s in allowed else wanted[at] for at, s in stems.items() if s not in present}
    return {at: name for at, name in names.items() if name in allowed}


def _explain(source: object, kind: str, unknown: list[str], spare: list[str]) -> str:
    message = lacks(source, kind, unknown, spare)
    if category := _category(unknown[0], spare):
        return f"{message} To read it as categories, give {option('categorical', [category[1]])}."
    stem = unknown[0].partition("=")[0]
    return f"{message} If it is not recorded there, give {option('unrecorded', [stem])}."


def _category(name: str, columns: list[str]) -> tuple[str, str, str] | None:
    """Split "Colour=red" into "Colour", the column here that it means, and "red"."""
    for cut in reversed([at for at, mark in enumerate(name) if mark == "="]):
        if (at := match([name[:cut]], columns)[0]) is not None:
            return name[:cut], columns[at], name[cut + 1 :]
    return None


def _take(matrix: Matrix, found: Array, scale: Array) -> Matrix:
    """Pick columns by index, with -1 for one of zeros, and multiply them."""
    if np.array_equal(found, np.arange(matrix.shape[1])) and (scale == 1).all():
        return matrix
    known, unknown = np.flatnonzero(found >= 0), np.flatnonzero(np.isnan(scale))
    shape, dtype = (matrix.shape[0], len(found)), np.float64 if len(unknown) else matrix.dtype
    if sparse.issparse(matrix):
        picker = to_csr(scale[known], found[known], known, (matrix.shape[1], len(found)))
        taken = sparse.csr_array(matrix) @ picker + unknown_at(range(shape[0]), unknown, shape)
        return taken.astype(dtype).sorted_indices()
    check_size("The aligned data", *shape)
    taken = np.zeros(shape, dtype)
    taken[:, known] = matrix[:, found[known]]
    return np.multiply(taken, scale.astype(dtype), out=taken)
