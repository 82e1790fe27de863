"""Getting variables out of a MATLAB file: SciPy reads versions 4 to 7, and h5py version 7.3."""

import inspect
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io, sparse

from skfedfs._utils import import_extra
from skfedfs.tables._table import check_size, damaged


def read_variables(path: Path, is_wanted: Any) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """Return those of the wanted variables that are matrices of numbers, and lists of words."""
    with path.open("rb") as file:
        head = file.read(520)
    if head.startswith(b"# Created by Octave"):
        raise ValueError(f"{path} is in Octave's own text format. Write it with save -v7.")
    is_hdf5 = b"\x89HDF" in (head[:4], head[512:516])
    matrices, texts = {}, {}
    with damaged(path, "damaged, or is not a MATLAB file"):
        for name, value in (_hdf5 if is_hdf5 else _classic)(path, is_wanted).items():
            if value.dtype.kind in "OU":
                cells = [np.asarray(cell) for cell in value.ravel()]
                if all(cell.dtype.kind == "U" or not cell.size for cell in cells):
                    texts[name] = ["".join(cell.ravel()) for cell in cells]
            elif value.ndim == 2 and all(value.shape) and value.dtype.kind in "biuf":
                # Which way it lies is not known yet, and there may be more rows than columns.
                check_size(path, max(value.shape), min(value.shape), value.size)
                if sparse.issparse(value):
                    sparse.csc_array(value).check_format(full_check=True)
                    value = sparse.csr_array(value, dtype=np.float64)
                matrices[name] = value
    return matrices, texts


def _classic(path: Path, is_wanted: Any) -> dict[str, Any]:
    # Newer SciPy warns unless told which sparse type to return, and older SciPy cannot be told.
    how: Any = {"spmatrix": False} if "spmatrix" in inspect.signature(io.loadmat).parameters else {}
    with path.open("rb") as file:
        with suppress(TypeError):  # SciPy cannot list an object, such as a string or a table.
            listed = [one for one in io.whosmat(file) if is_wanted(one[0])]
            how["variable_names"] = [name for name, _, _ in listed]
            for _, shape, kind in listed:  # A logical matrix may be sparse too.
                check_size(path, 0, 0, 0 if kind in ("sparse", "logical") else math.prod(shape))
        return {k: v for k, v in io.loadmat(file, **how).items() if not k.startswith("__")}


def _hdf5(path: Path, is_wanted: Any) -> dict[str, Any]:
    h5py = import_extra("h5py", "files", "Reading MATLAB 7.3")

    def read(group: Any, name: Any) -> Any:
        """Read a variable. A struct, and what is kept in another file, is empty."""
        if isinstance(name, str) and type(group.get(name, getlink=True)) is not h5py.HardLink:
            return np.zeros(0)
        if "MATLAB_sparse" in (item := group[name]).attrs:
            values, rows, starts = (read(item, key).ravel() for key in ("data", "ir", "jc"))
            shape = int(item.attrs["MATLAB_sparse"]), len(starts) - 1
            return sparse.csc_array((values, rows.astype(int), starts.astype(int)), shape=shape)
        is_empty = isinstance(item, h5py.Group) or item.attrs.get("MATLAB_empty")
        if is_empty or item.is_virtual or item.external:
            return np.zeros(0)
        check_size(path, 0, 0, item.size)
        values = np.atleast_1d(item[()]).T  # MATLAB stores columns first.
        kind = np.asarray(item.attrs.get("MATLAB_class", "")).astype(str).item()
        if kind == "char":
            return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in values])
        if kind == "cell" and isinstance(name, str):
            return np.fromiter((read(group, link) for link in values.ravel()), object)
        return np.zeros(0) if "MATLAB_object_decode" in item.attrs else values

    with h5py.File(path, "r") as file:
        return {name: read(file, name) for name in file if is_wanted(name)}
