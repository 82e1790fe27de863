"""MATLAB files: which variables are the features and labels, and which way they lie."""

import itertools
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from skfedfs._advice import option
from skfedfs._utils import Matrix, dense
from skfedfs.tables._matrix import stack_rows, stored
from skfedfs.tables._names import clean, lacks, listed
from skfedfs.tables._options import Options, items
from skfedfs.tables._table import Table
from skfedfs.tables.formats._matlab_storage import read_variables

_FEATURES = {"data", "x", "features", "feature", "fea"}
_LABELS = {"target", "targets", "y", "labels", "label", "gnd"}
_PARTS = {"training": 1, "train": 1, "validation": 2, "valid": 2, "val": 2, "testing": 3, "test": 3}
_NAMES = {"x": "features?|fea|feat|attributes?|x", "y": "labels?|targets?|class|y"}


def read_matlab(path: Path, options: Options) -> Table:
    """Read the features and labels, and stack the training and test parts if there are any."""
    if len(given := items(options.variables)) > 2:
        raise ValueError(f"{option('variables')} takes the features' name, then the labels'.")
    bare = [name.removesuffix(".T") for name in given]
    found, texts = read_variables(path, lambda n: not given or n in bare or "name" in n.lower())
    if unknown := [name for name in bare if name not in found]:
        raise ValueError(lacks(path, "numeric matrix", unknown, []))
    pairs = [given] if given else _choose(path, found, options.labels is False)
    parts = [[found[n[:-2]].T if n.endswith(".T") else found[n] for n in pair] for pair in pairs]
    parts = _orient(path, parts, pairs, explicit=bool(given))
    X, *labels = (stack_rows(side) for side in zip(*parts, strict=True))
    table, widths = Table(path, [], X.shape[0], numbers=X), [M.shape[1] for M in parts[0]]
    for (letter, pattern), width in zip(_NAMES.items(), widths, strict=False):
        named = [name for name in texts if re.fullmatch(f"({pattern})_?names?", name, re.I)]
        names = next((texts[name] for name in named if len(texts[name]) == width), [""] * width)
        if named and width > 1 and not any(names):  # Beside one label, they name its classes.
            table.note(f"{named[0]!r} is not a list of {width} names.", doubt=named[0])
        table.names += [clean(name) or f"{letter}{j}" for j, name in enumerate(names)]
    for Y in labels:
        known = stored(Y)[np.isfinite(stored(Y))] if Y.shape[1] == 1 else np.zeros(0)
        is_classes = (known > 1).any() and (known % 1 == 0).all()
        table.beside = Y if is_classes else stack_rows([_unsigned(part[1]) for part in parts])
        table.own_labels = table.names[-1] if is_classes else table.names[X.shape[1] :]
        table.aside = set(range(X.shape[1], len(table.names)))

    # Beside its training part, a set is whole. The widths are lengths of means and coefficients.
    is_whole = any(_role(name)[0] == 1 for name in found)
    unread = [n for n in found if n not in pairs[0] + bare and not (is_whole and _role(n)[0] >= 0)]
    shapes = {name: found[name].shape for name in unread if not any(name in p for p in pairs)}
    counts = [{math.prod(s) // w for s in shapes.values() if w in s} for w in widths]
    if more := set.intersection(*counts) - {1, *widths}:
        names = [name for name, shape in shapes.items() if min(more) in shape]
        advice = f"Name the features and labels that you want with {option('variables')}."
        table.note(f"{listed(names)} may be more rows, but are not read.", advice, doubt=names[0])
    return table


def _choose(path: Path, found: dict[str, Any], unlabelled: bool) -> list[list[str]]:
    """Name the variables of each part: its features and, if there are any, its labels."""
    roles: dict[int, tuple[list[str], list[str]]] = {}
    for name in found:
        part, is_labels = _role(name)
        roles.setdefault(part, ([], []))[is_labels].append(name)
    # A file that has the whole set beside its parts would otherwise give each row twice.
    whole, split = ([roles[at] for at in way if at in roles] for way in ([0], [1, 2, 3]))
    ways = [way for way in (whole, split) if way and all(len(X) == 1 for X, _ in way)]
    labelled = [way for way in ways if all(len(Y) == 1 for _, Y in way)]
    for way in labelled + [way for way in ways if unlabelled or not any(Y for _, Y in way)]:
        return [X + Y if labelled else X for X, Y in way]
    if len(found) == 1 and not any(Y for _, Y in whole + split):
        return [list(found)]
    raise ValueError(
        f"{path}: cannot tell the features and the labels among its numeric matrices "
        f"({listed(list(found)) or 'it has none'}). Name them: {option('variables', ('X', 'Y'))}. "
        "Data in a struct, a table or a cell array must be saved as matrices first."
    )


def _role(name: str) -> tuple[int, bool]:
    """Tell a name's part, with 0 for the whole set and -1 if unknown, and whether it is labels."""
    part = next((part for part in _PARTS if part in name.lower()), "")
    word = name.lower().replace(part, "").strip("_")
    return _PARTS.get(part, 0) if word in _FEATURES | _LABELS else -1, word in _LABELS


def _orient(path: Path, parts: list[list], pairs: list[list[str]], explicit: bool) -> list[list]:
    """Turn the matrices so that rows are samples, in the same way in every part."""
    every = zip(itertools.chain(*pairs), itertools.chain(*parts), strict=True)
    shapes, fitting = ", ".join(f"{name} {matrix.shape}" for name, matrix in every), {}
    for turns in itertools.product(("", ".T")[: len(pairs[0])], repeat=len(pairs[0])):
        way = [[M.T if turn else M for M, turn in zip(part, turns, strict=True)] for part in parts]
        widths = {tuple(M.shape[1] for M in part) for part in way}
        if len(widths) == 1 and all(part[0].shape[0] == part[-1].shape[0] for part in way):
            fitting[turns] = way
    if not fitting:
        raise ValueError(f"{path}: {shapes} differ in their numbers of samples or of columns.")
    (first, way), *others = fitting.items()
    for turns, other in () if explicit else others:
        is_square = turns[0] == first[0] and way[0][1].shape != (1, 1)
        if is_square or other[0][0].shape[0] > way[0][0].shape[0]:
            ways = (tuple(map(str.__add__, pairs[0], ends)) for ends in (first, turns))
            advice = " or ".join(option("variables", one) for one in ways)
            raise ValueError(f"{path}: {shapes} fit in two ways. Give {advice}; .T transposes.")
    return way


def _unsigned(Y: Matrix) -> Matrix:
    """Turn -1/+1 into 0/1 part by part, since the parts of one file may differ."""
    values = stored(Y)
    if values.size == math.prod(Y.shape) and ((np.abs(values) == 1) | np.isnan(values)).all():
        return np.maximum(dense(Y), 0)
    return Y
