"""Giving data from several files or sites the same columns, by name."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch

from skfedfs._advice import option
from skfedfs._utils import Array, Matrix, dense
from skfedfs.tables._matrix import to_csr, unknown_at
from skfedfs.tables._names import covered, in_order, lacks, match
from skfedfs.tables._options import items
from skfedfs.tables._table import check_size

_NUMBERED = re.compile("x[0-9]+")
# In place of a column's index: one of zeros, and one of NaN.
_ZERO, _UNKNOWN = -1, -2


def agree_on_names(descriptions: Sequence[Mapping[str, Any]]) -> tuple[list[str], list[str]]:
    """Return the feature names and label names that cover several loaded files.

    Only ``feature_names``, ``target_names``, ``categories``, ``label_categories``,
    ``labels_from_tags`` and ``numbered_columns`` are read from each, so no rows are needed. Columns
    keep the order of the first file. Tags, categories and numbered columns are sorted.
    """
    features = _union([(one["feature_names"], one["categories"], False) for one in descriptions])
    labels = _union(
        [
            (one["target_names"], one.get("label_categories", {}), one["labels_from_tags"])
            for one in descriptions
        ]
    )
    if all(one["numbered_columns"] for one in descriptions):
        features = in_order(features)
    if all(one["labels_from_tags"] for one in descriptions):
        labels = in_order(labels)
    return features, labels


def align(
    bunch: Bunch,
    feature_names: Sequence[str],
    target_names: Sequence[str] | None = None,
    *,
    source: object = "The data",
    unrecorded: Any = None,
) -> Bunch:
    """Return a copy of a loaded Bunch with exactly these features and labels, in this order.

    A name that the Bunch lacks becomes NaN if its own ``unrecorded`` or the argument covers it,
    and is listed in ``lacking``, under `source`. Otherwise, what a file can lack merely because no
    row had it becomes zeros: a tag, a category of a column that it does have, and a numbered
    column. They are NaN in a row whose tags or category are. Any other name raises a ValueError,
    which starts with `source`. Columns and labels that are not asked for are left out.
    `target_names=None` leaves the labels as they are.
    """
    optional = items(bunch.get("unrecorded")) + items(unrecorded)
    lacked = {name for names in bunch.get("lacking", {}).values() for name in names}
    aligned, lacking = Bunch(**bunch), []
    for kind, names, data, own, levels, is_open in [
        ("column", feature_names, "data", "feature_names", "categories", "numbered_columns"),
        ("label", target_names, "target", "target_names", "label_categories", "labels_from_tags"),
    ]:
        wanted = [str(name) for name in (bunch.get(own, ()) if names is None else names)]
        if names is not None:
            found, aligned[levels], absent = _locate(
                wanted, bunch[own], bunch.get(levels, {}), bool(bunch.get(is_open)), kind
            )
            present = {*bunch[own], *bunch.get(levels, {})} - lacked
            for place, stem in _unrecorded(wanted, absent, optional, present).items():
                found[place] = _UNKNOWN
                lacking.append(stem)
                if stem != wanted[place]:
                    aligned[levels].setdefault(stem, []).append(wanted[place][len(stem) + 1 :])
            if unknown := [wanted[place] for place in absent if found[place] is None]:
                used = set(found)
                spare = [name for at, name in enumerate(bunch[own]) if at not in used]
                raise ValueError(_explain(source, kind, unknown, spare))
            aligned[data], aligned[own] = _take(bunch[data], np.array(found, dtype=np.intp)), wanted
            new = [place for place, at in enumerate(found) if at == _ZERO]
            for rows, places in _gaps(bunch, kind, {wanted[at]: at for at in new}, lacked):
                aligned[data] = aligned[data] + unknown_at(rows, places, aligned[data].shape)
            if kind == "column" and bunch.get("bounds") is not None:
                at = np.maximum(np.array(found, dtype=np.intp), -1)
                low, high = bunch.bounds
                aligned.bounds = np.append(low, -np.inf)[at], np.append(high, np.inf)[at]
        lacking += [name for name in (*wanted, *aligned.get(levels, {})) if name in lacked]
    aligned.feature_groups = groups_of(aligned.feature_names, aligned.categories)
    aligned.lacking = {str(source): list(dict.fromkeys(lacking))} if lacking else {}
    return aligned


def groups_of(names: Sequence[str], categories: Mapping[str, Sequence[str]]) -> Array:
    """Number the features by the column that they came from."""
    if not categories:
        return np.arange(len(names))
    ids: dict[str, int] = {}
    return np.array([ids.setdefault(name, len(ids)) for name in origins(names, categories)], int)


def origins(names: Sequence[str], categories: Mapping[str, Sequence[str]]) -> list[str]:
    """Name the column that each feature or label came from."""
    origin = {f"{name}={level}": name for name, found in categories.items() for level in found}
    return [origin.get(name, name) for name in names]


def _union(files: list[tuple[Sequence[str], Mapping[str, Sequence[str]], bool]]) -> list[str]:
    """Join the names of several files, each with its categories and whether case matters."""
    columns: list[str] = []
    levels: dict[str, list[Sequence[str]]] = {}
    for names, categories, exact in files:
        own = list(dict.fromkeys(origins(names, categories)))
        found = [None] * len(own) if exact else match(own, columns)
        for name, at in zip(own, found, strict=True):
            if name in categories:
                levels.setdefault(name if at is None else columns[at], []).append(categories[name])
        new = [name for name, at in zip(own, found, strict=True) if at is None]
        columns = list(dict.fromkeys(columns + new))
    every = {name: in_order(v for one in sets for v in one) for name, sets in levels.items()}
    return [
        name for c in columns for name in ([f"{c}={v}" for v in every[c]] if c in every else [c])
    ]


def _locate(
    wanted: list[str], own: list[str], levels: Mapping[str, Any], is_open: bool, kind: str
) -> tuple[list[int | None], dict[str, list[str]], list[int]]:
    """Find each wanted name. Also return the categories among them, and the places not found."""
    index = {name: at for at, name in enumerate(own)}
    # Exactly, so that whether a name is accepted never tells which tags or columns the rows use.
    found = [index.get(name) for name in wanted] if is_open else match(wanted, own)
    categories: dict[str, list[str]] = {}
    absent = []
    for place, name in enumerate(wanted):
        if levels and (category := _category(name, list(levels))):
            # The column's name may differ in case; the category's may not.
            stem, column, level = category
            found[place] = index.get(f"{column}={level}", _ZERO)
            categories.setdefault(stem, []).append(level)
        elif found[place] is None:
            absent.append(place)
            if is_open and (kind == "label" or _NUMBERED.fullmatch(name)):
                found[place] = _ZERO
    return found, categories, absent


def _gaps(
    bunch: Bunch, kind: str, new: dict[str, int], lacked: set[str]
) -> Iterator[tuple[Array, list[int]]]:
    """Yield the rows that lack a column's value, and the places of its new tags or categories."""
    if not new:
        return
    if kind == "column":
        matrix, own, levels = bunch.data, bunch.feature_names, bunch.categories
    else:
        matrix, own, levels = bunch.target, bunch.target_names, bunch.get("label_categories", {})
    by_column = defaultdict(list)
    for name, place in new.items():
        category = _category(name, list(levels))
        by_column[category[1] if category else None].append(place)
    for column, places in by_column.items():
        if column is None:
            others = [at for at, name in enumerate(own) if kind == "label" and name not in lacked]
        else:
            others = [at for at, name in enumerate(origins(own, levels)) if name == column]
        if others:
            rows = np.flatnonzero(np.isnan(dense(matrix[:, others[:1]])))
        else:  # A column without any category is missing in every row.
            as_nan = kind == "column" and bunch.get("options", {}).get("missing") == "nan"
            rows = np.arange(matrix.shape[0] if column is not None and as_nan else 0)
        if len(rows):
            yield rows, places


def _unrecorded(
    wanted: list[str], absent: list[int], optional: list[Any], present: set[str]
) -> dict[int, str]:
    """Map each absent place that may be unrecorded to the column that it would come from."""
    stems = {place: wanted[place].partition("=")[0] for place in absent if optional}
    allowed = covered(optional, list({*stems.values(), *(wanted[place] for place in stems)}))
    # A column that is there, but as numbers in one file and categories in another, is not lacking.
    return {
        place: stem if stem in allowed else wanted[place]
        for place, stem in stems.items()
        if stem not in present and (stem in allowed or wanted[place] in allowed)
    }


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


def _take(matrix: Matrix, found: Array) -> Matrix:
    """Pick columns by index, or make them of zeros or of NaN."""
    if np.array_equal(found, np.arange(matrix.shape[1])):
        return matrix
    places, unknown = np.flatnonzero(found >= 0), np.flatnonzero(found == _UNKNOWN)
    shape, dtype = (matrix.shape[0], len(found)), np.float64 if len(unknown) else matrix.dtype
    if sparse.issparse(matrix):
        entries = matrix[:, found[places]].tocoo()
        taken = to_csr(entries.data, entries.row, places[entries.col], shape)
        return (taken + unknown_at(np.arange(shape[0]), unknown, shape)).astype(dtype)
    check_size("The aligned data", *shape)
    if not matrix.shape[1]:
        matrix = np.zeros((shape[0], 1))
    taken = matrix.take(np.maximum(found, 0), axis=1).astype(dtype, copy=False)
    taken[:, found == _ZERO] = 0
    if len(unknown):
        taken[:, unknown] = np.nan
    return taken
