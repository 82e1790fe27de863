"""Small helpers that every layer may use."""

import csv
import importlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from threadpoolctl import ThreadpoolController

from skfedfs._file_kinds import kind_of

Array: TypeAlias = NDArray[Any]
#: A NumPy array or a SciPy sparse matrix. SciPy ships no types for the latter.
Matrix: TypeAlias = Any

#: Sparse products beat dense ones when less than this share of the entries is not zero.
SPARSE_BELOW = 0.1
# Text that is guarded already matches too, so that guarding can always be undone.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")


def dense(matrix: Matrix) -> Array:
    """Return `matrix` as a NumPy array, without a copy if it is one."""
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def stored_share(matrix: Matrix) -> float | None:
    """Return the share of a sparse matrix's entries that is stored, or None if it is dense."""
    size = max(matrix.shape[0] * matrix.shape[1], 1)
    return matrix.nnz / size if sparse.issparse(matrix) else None


def sparse_if_mostly_zero(matrix: Matrix) -> Matrix:
    """Return a NumPy array as CSR if products are faster that way, and any other as it is."""
    if sparse.issparse(matrix):
        return matrix
    parts = np.array_split(matrix, 1 + matrix.size // 2**22)  # so that no mask is as large as it
    if sum(np.count_nonzero(part != 0) for part in parts) >= SPARSE_BELOW * matrix.size:
        return matrix
    places = np.flatnonzero(matrix != 0)  # several times faster than SciPy's own conversion
    n_rows, width = matrix.shape
    places = places.astype(np.int32) if matrix.size < 2**31 else places
    bounds = np.searchsorted(places, width * np.arange(n_rows + 1)).astype(places.dtype)
    return sparse.csr_array((matrix.take(places), places % width, bounds), shape=matrix.shape)


@cache
def thread_pools() -> ThreadpoolController:
    """Return the controller of native thread pools, which is slow to build."""
    return ThreadpoolController()


def varying_columns(matrix: Matrix) -> Array:
    """Mark the columns that hold more than one value. No entry may be stored twice."""
    if not sparse.issparse(matrix):
        return matrix.max(axis=0) != matrix.min(axis=0)
    matrix = matrix.tocsr()
    counts = np.bincount(matrix.indices, matrix.data != 0, minlength=matrix.shape[1])
    varying = counts > 0
    if (full := counts == matrix.shape[0]).any():
        part = matrix[:, full]
        varying[full] = dense(part.max(axis=0)).ravel() != dense(part.min(axis=0)).ravel()
    return varying


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]}, which comes with the {extra!r} extra: "
            f'run pip install ".[{extra}]" in the skfedfs folder.'
        ) from error


def writable_path(path: str | os.PathLike[str]) -> Path:
    """Resolve `path`, or say why no file can be written there."""
    if is_stream(target := Path(path).expanduser().absolute()):
        return target
    target = target.resolve()
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"Cannot write {path}: its folder is read-only.")
    return target


def require_replaceable(path: str | os.PathLike[str], kind: str | bytes) -> None:
    """Refuse a path whose file is not of this kind, as `kind_of` tells them apart."""
    target = writable_path(path)
    if is_stream(target) or not target.exists() or not target.stat().st_size:
        return
    if (found := kind_of(target)) != kind:
        wanted = kind if isinstance(kind, str) else "a table with the same header"
        raise FileExistsError(
            f"Will not write over {path}, which is {f'{found}, and ' * isinstance(found, str)}not "
            f"{wanted}. Give another path, or remove that file first."
        )


@contextmanager
def atomic_path(path: str | os.PathLike[str], *, private: bool = False) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block ends without an error.

    A file of another kind than the new one is never replaced. A pipe or a device, such as
    ``/dev/stdout``, is written to. A `private` file can be read by its owner alone.
    """
    target = writable_path(path)
    beside = None if (stream := is_stream(target)) else target.parent
    with tempfile.TemporaryDirectory(dir=beside, prefix=".skfedfs-") as folder:
        scratch = Path(folder) / target.name
        yield scratch
        if stream:
            with scratch.open("rb") as source, target.open("ab") as sink:
                shutil.copyfileobj(source, sink)
            return
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            require_replaceable(path, kind_of(scratch))
            scratch.chmod(target.stat().st_mode)
        if private:
            scratch.chmod(0o600)
        scratch.replace(target)


def is_stream(path: str | os.PathLike[str]) -> bool:
    """Tell whether `path` is a pipe or a device."""
    path = Path(path).expanduser().absolute()
    # /dev/stdout may stand for a regular file, which the shell holds open.
    special = not path.is_file() or path.parent.as_posix() in ("/dev", "/dev/fd", "/proc/self/fd")
    return special and path.exists() and not path.is_dir()


def as_text_cell(text: str) -> str:
    """Guard text for a CSV file, so that a spreadsheet does not run it as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def quoting_for(text: str) -> Any:
    """Choose how to quote a CSV file with this text. Python leaves a carriage return bare."""
    return csv.QUOTE_NONNUMERIC if "\r" in text else csv.QUOTE_MINIMAL


def from_text_cell(cell: str) -> str:
    """Undo `as_text_cell`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell
