"""Getting variables out of a MATLAB file: SciPy reads versions 4 to 7, and h5py version 7.3."""

import inspect
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from scipy import io, sparse

from skfedfs._utils import import_extra
from skfedfs.tables._table import MAX_COLUMNS, check_size, damaged

_NUMERIC = re.compile(r"double|single|logical|sparse|u?int\d+")
_LONGEST_NAME = 1_000
reading = partial(damaged, what="damaged, or is not a MATLAB file")


def list_classic(path: Path) -> tuple[dict[str, Any], list[str]]:
    """List the numeric variables, and those that may hold text.

    A numeric one is mapped to its shape and, if sparse, a bound on its entries, or 0.
    """
    with reading(path), path.open("rb") as file:
        try:
            variables = io.whosmat(file)
        except TypeError:  # SciPy cannot list an object, such as a string or a table.
            variables = []
            for single in _one_by_one(file):
                with suppress(TypeError):
                    variables += io.whosmat(single)
    # SciPy calls a sparse logical matrix "logical", so there the shape says nothing of the size.
    found = {
        name: (shape, 0 if kind in ("sparse", "logical") else None)
        for name, shape, kind in variables
        if _NUMERIC.fullmatch(kind) and all(shape) and not name.startswith("__")
    }
    return found, [
        name
        for name, shape, kind in variables
        if kind in ("cell", "char") and math.prod(shape) <= MAX_COLUMNS
    ]


def _one_by_one(file: BinaryIO) -> Iterator[BytesIO]:
    """Yield the start of each variable as a file of its own, which is enough to list it."""
    file.seek(0)
    header = file.read(128)
    while tag := file.read(8):
        size = int.from_bytes(tag[4:], "little" if header.endswith(b"IM") else "big")
        end = file.tell() + size
        yield BytesIO(header + tag + file.read(min(size, 1 << 20)))
        file.seek(end)


def text_classic(path: Path, name: str, count: int) -> list[str] | None:
    """Read a character matrix or a cell array of text, if it has `count` entries."""
    cells = [np.asarray(cell) for cell in load_classic(path, {name})[name].ravel()]
    if len(cells) != count or any(cell.size and cell.dtype.kind != "U" for cell in cells):
        return None
    return ["".join(cell.ravel()) for cell in cells]


def load_classic(path: Path, names: set[str]) -> dict[str, Any]:
    """Read these variables with SciPy."""
    # Newer SciPy warns unless told which sparse type to return, and older SciPy cannot be told.
    choice = {"spmatrix": False} if "spmatrix" in inspect.signature(io.loadmat).parameters else {}
    with reading(path), path.open("rb") as file:
        loaded = io.loadmat(file, variable_names=sorted(names), **choice)
    for name in names:
        check_size(f"{path}, variable {name!r}", 0, 0, loaded[name].size)
    return loaded


def list_hdf5(path: Path) -> tuple[dict[str, Any], list[str]]:
    """Do what `list_classic` does, for version 7.3."""
    h5py = import_extra("h5py", "files", "Reading MATLAB 7.3")

    def own(group: Any, name: str) -> Any:
        """Return a member, unless it is kept in another file."""
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            return None
        item = group[name]
        return None if isinstance(item, h5py.Dataset) and _is_foreign(item) else item

    found: dict[str, Any] = {}
    texts = []
    with reading(path), h5py.File(path, "r") as file:
        for name in file:
            item = own(file, name)
            if isinstance(item, h5py.Group) and "MATLAB_sparse" in item.attrs:
                members = [own(item, key) for key in item]
                if all(isinstance(member, h5py.Dataset) for member in members):
                    shape = int(item.attrs["MATLAB_sparse"]), item["jc"].size - 1
                    found[name] = shape, max(member.size for member in members)
            elif isinstance(item, h5py.Dataset) and item.ndim and not _is_empty(item):
                if not _NUMERIC.fullmatch(_class_of(item)):
                    texts.append(name)
                elif item.dtype.kind in "biuf":
                    found[name] = item.shape, None
    return found, texts


def _is_foreign(dataset: Any) -> bool:
    return bool(dataset.is_virtual or dataset.external)


def _is_empty(item: Any) -> bool:
    return bool(item.attrs.get("MATLAB_empty"))


def _class_of(item: Any) -> str:
    return str(np.asarray(item.attrs.get("MATLAB_class", "double")).astype(str).item())


def text_hdf5(path: Path, name: str, count: int) -> list[str] | None:
    """Read a character matrix or a cell array of text, if it has `count` entries."""
    h5py = import_extra("h5py", "files", "Reading MATLAB 7.3")
    names = []
    with reading(path), h5py.File(path, "r") as file:
        item = file[name]
        is_cell = _class_of(item) == "cell" and item.size == count
        longest = _LONGEST_NAME * (1 if is_cell else count)
        for text in (file[link] for link in item[()].ravel()) if is_cell else [item]:
            if _is_empty(text):
                names.append("")
            elif _class_of(text) != "char" or _is_foreign(text) or text.size > longest:
                return None
            else:
                names += [row.astype("<u2").tobytes().decode("utf-16-le") for row in text[()].T]
    return names if len(names) == count else None


def load_hdf5(path: Path, names: set[str]) -> dict[str, Any]:
    """Read these variables with h5py."""
    h5py = import_extra("h5py", "files", "Reading MATLAB 7.3")
    loaded = {}
    with reading(path), h5py.File(path, "r") as file:
        for name in names:
            item = file[name]
            if isinstance(item, h5py.Dataset):
                loaded[name] = item[()].T  # MATLAB stores columns first.
                continue
            # A sparse matrix of zeros has neither entries nor row numbers.
            values, rows = (
                item[key][()].ravel() if key in item else np.empty(0) for key in ("data", "ir")
            )
            starts = item["jc"][()].ravel().astype(np.int64)
            loaded[name] = sparse.csc_array(
                (values, np.asarray(rows, dtype=np.int64), starts),
                shape=(int(item.attrs["MATLAB_sparse"]), len(starts) - 1),
            )
    return loaded
