"""MATLAB files: which variables are the features and labels, and which way they lie."""

import itertools
import math
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from skfedfs._advice import option
from skfedfs._utils import Array, Matrix, dense
from skfedfs.tables._matrix import stack_rows, stored, to_csr
from skfedfs.tables._names import clean, lacks, listed
from skfedfs.tables._options import Options
from skfedfs.tables._table import Table, check_size
from skfedfs.tables.formats import _matlab_storage as storage

_FEATURES = {"data", "x", "features", "feature", "fea"}
_LABELS = {"target", "targets", "y", "labels", "label", "gnd"}
_PARTS = {"training": 1, "train": 1, "validation": 2, "valid": 2, "val": 2, "testing": 3, "test": 3}
_FEATURE_NAMES = re.compile(r"(features?|fea|feat|attributes?|x)_?names?", re.IGNORECASE)
_LABEL_NAMES = re.compile(r"(labels?|targets?|class|y)_?names?", re.IGNORECASE)


def read_matlab(path: Path, options: Options) -> Table:
    """Read the features and labels, and stack the training and test parts if there are any."""
    with path.open("rb") as file:
        head = file.read(520)
    is_hdf5 = b"\x89HDF" in (head[:4], head[512:516])
    if head.startswith(b"# Created by Octave"):
        raise ValueError(f"{path} is in Octave's own text format. Write it with save -v7.")
    found, texts = (storage.list_hdf5 if is_hdf5 else storage.list_classic)(path)
    pairs = _choose(path, found, options)
    wanted = {name.removesuffix(".T") for pair in pairs for name in pair}
    if unknown := sorted(wanted - found.keys()):
        raise ValueError(lacks(path, "numeric matrix", unknown, list(found)))
    for name in sorted(wanted):
        shape, n_stored = found[name]
        size = math.prod(shape) if n_stored is None else n_stored
        # Which way it lies is not known yet, and there may be more rows than columns.
        check_size(f"{path}, variable {name!r}", max(shape), min(shape), size)
    loaded = (storage.load_hdf5 if is_hdf5 else storage.load_classic)(path, wanted)
    matrices = {name: _as_floats(path, name, loaded.pop(name)) for name in wanted}

    parts = [
        [matrices[name[:-2]].T if name.endswith(".T") else matrices[name] for name in pair]
        for pair in pairs
    ]
    if len(parts[0]) == 2:
        parts = _orient(path, parts, pairs, explicit=options.variables is not None)
        if options.variables is None:
            _warn_of_more_rows(path, found, *parts[0])
    for side in zip(*parts, strict=True):
        if len({matrix.shape[1] for matrix in side}) > 1:
            raise ValueError(f"{path}: {_shapes(pairs, parts)} do not have the same columns.")
        check_size(path, sum(matrix.shape[0] for matrix in side), side[0].shape[1], 0)
    X = stack_rows([part[0] for part in parts])
    read_text = storage.text_hdf5 if is_hdf5 else storage.text_classic

    def names_of(pattern: re.Pattern[str], letter: str, count: int) -> list[str]:
        for variable in filter(pattern.fullmatch, texts):
            if (given := read_text(path, variable, count)) is not None:
                return [clean(name) or f"{letter}{j}" for j, name in enumerate(given)]
            if count > 1:  # Beside one column of labels, these are the names of its classes.
                warnings.warn(
                    f"{path}: {variable!r} is not a list of {count} names as a cell array or a "
                    f"character matrix, so they are {letter}0, {letter}1, ...",
                    stacklevel=2,
                )
        return [f"{letter}{j}" for j in range(count)]

    table = Table(path, names_of(_FEATURE_NAMES, "x", X.shape[1]), X.shape[0], numbers=X)
    if len(parts[0]) == 2:
        labels = [part[1] for part in parts]
        is_classes = labels[0].shape[1] == 1 and _are_classes(stored(stack_rows(labels)))
        Y = stack_rows(labels if is_classes else [_unsigned(Y) for Y in labels])
        names = ["y0"] if is_classes else names_of(_LABEL_NAMES, "y", Y.shape[1])
        table.own_labels = names[0] if is_classes else names
        table.aside = set(range(X.shape[1], X.shape[1] + Y.shape[1]))
        table.names += names
        table.beside = sparse.csr_array(Y) if sparse.issparse(Y) else Y
    if sparse.issparse(X):
        table.numbers = sparse.csr_array(table.numbers)
    return table


def _choose(path: Path, found: dict[str, Any], options: Options) -> list[list[str]]:
    """Name the variables of each part: its features and, if there are any, its labels."""
    if options.variables is not None:
        chosen = [options.variables] if isinstance(options.variables, str) else options.variables
        if len(chosen) not in (1, 2):
            raise ValueError(f"{option('variables')} takes the features' name, then the labels'.")
        return [list(chosen)]
    roles: dict[int, tuple[list[str], list[str]]] = {}
    for name in found:
        if role := _role(name):
            part, is_labels = role
            roles.setdefault(part, ([], []))[is_labels].append(name)
    # A file that has the whole set beside its parts would otherwise give each row twice.
    whole = [roles.pop(0)] if 0 in roles else []
    split = [roles[at] for at in sorted(roles)]
    ways = [way for way in (whole, split) if way and all(len(X) == 1 for X, _ in way)]
    labelled = [way for way in ways if all(len(Y) == 1 for _, Y in way)]
    bare = [way for way in ways if options.labels is False or not any(Y for _, Y in way)]
    if way := next(iter(labelled + bare), None):
        if way is whole and 1 not in roles and (rest := [x for X, _ in split for x in X]):
            warnings.warn(
                f"{path}: {whole[0][0][0]!r} is taken for the whole set, so {listed(rest)} is "
                f"not read. Name the features and labels that you want with {option('variables')}.",
                stacklevel=2,
            )
        return [X + Y if labelled else X for X, Y in way]
    if len(found) == 1 and not any(Y for _, Y in whole + split):
        return [list(found)]
    raise ValueError(
        f"{path}: cannot tell the features and the labels among its numeric matrices "
        f"({listed(list(found)) or 'it has none'}). Name them: {option('variables', ('X', 'Y'))}. "
        "Data in a struct, a table or a cell array must be saved as matrices first."
    )


def _role(name: str) -> tuple[int, bool] | None:
    """Tell from a known name its part, with 0 for the whole set, and whether it holds labels."""
    part = next((part for part in _PARTS if part in name.lower()), "")
    word = name.lower().replace(part, "").strip("_")
    return (_PARTS.get(part, 0), word in _LABELS) if word in _FEATURES | _LABELS else None


def _warn_of_more_rows(path: Path, found: dict[str, Any], X: Matrix, Y: Matrix) -> None:
    """Point out two variables of unknown names that are shaped like another part."""
    widths = X.shape[1], Y.shape[1]
    features, labels = (
        [
            (name, math.prod(shape) // width)
            for name, (shape, _) in found.items()
            if width in shape and not _role(name)
        ]
        for width in widths
    )
    for (x, n_rows), (y, n_labelled) in itertools.product(features, labels):
        # The other lengths are those of means, covariances and coefficients.
        if x != y and n_rows == n_labelled and n_rows not in (1, *widths):
            warnings.warn(
                f"{path}: {x!r} and {y!r} look like {n_rows:,} more rows, but are not read. "
                f"Name the features and labels that you want with {option('variables')}.",
                stacklevel=2,
            )
            return


def _orient(
    path: Path, parts: list[list[Matrix]], pairs: list[list[str]], explicit: bool
) -> list[list[Matrix]]:
    """Turn the matrices so that rows are samples, in the same way in every part."""
    fitting = {}
    for turns in itertools.product(("", ".T"), repeat=2):
        way = [[M.T if turn else M for M, turn in zip(part, turns, strict=True)] for part in parts]
        if all(X.shape[0] == Y.shape[0] for X, Y in way):
            fitting[turns] = way
    if not fitting:
        raise ValueError(f"{path}: {_shapes(pairs, parts)} do not have the same number of samples.")
    (first, way), *others = fitting.items()
    if explicit:
        return way
    for turns, other in others:
        is_square = turns[0] == first[0] and way[0][1].shape != (1, 1)
        if is_square or other[0][0].shape[0] > way[0][0].shape[0]:
            one, another = (tuple(map(str.__add__, pairs[0], ends)) for ends in (first, turns))
            doubt = f"{pairs[0][1]!r} is square, so " if is_square else ""
            raise ValueError(
                f"{path}: {doubt}{_shapes(pairs, parts)} fit together in two ways. Give "
                f"{option('variables', one)} or {option('variables', another)}, where .T says that "
                "the samples are columns."
            )
    return way


def _shapes(pairs: list[list[str]], parts: list[list[Matrix]]) -> str:
    return ", ".join(
        f"{name} {matrix.shape}"
        for pair, part in zip(pairs, parts, strict=True)
        for name, matrix in zip(pair, part, strict=True)
    )


def _are_classes(values: Array) -> bool:
    """Tell class numbers from one 0/1 label, and from a measurement."""
    known = values[np.isfinite(values)]
    return bool((known > 1).any() and (known % 1 == 0).all())


def _unsigned(Y: Matrix) -> Matrix:
    """Turn -1/+1 into 0/1 part by part, since the parts of one file may differ."""
    values = stored(Y)
    if values.size == math.prod(Y.shape) and ((np.abs(values) == 1) | np.isnan(values)).all():
        return np.maximum(dense(Y), 0)
    return Y


def _as_floats(path: Path, name: str, matrix: Matrix) -> Matrix:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise ValueError(f"{path}: {name!r} is not a two-dimensional matrix of real numbers.")
    if not sparse.issparse(matrix):
        return matrix if matrix.dtype == np.float32 else matrix.astype(np.float64, copy=False)
    with storage.reading(path):
        if matrix.format == "csc":
            matrix.check_format(full_check=True)
        entries = matrix.tocoo()
        return to_csr(entries.data, entries.row, entries.col, entries.shape)
