"""Checks on labels and classes."""

import warnings
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skfedfs._memory import require_memory
from skfedfs._phrases import column_title
from skfedfs._utils import Array, Matrix
from skfedfs._validation._features import canonical, first_marked

#: Classes become a sparse matrix if a dense one would have more entries than this.
_DENSE_LABELS = 2**20


def check_labels(y: Any, *, unrecorded: bool = False) -> tuple[Matrix, Array | None]:
    """Return labels as a float64 matrix of 0 and 1, and the classes if `y` was a list of them.

    A sparse matrix stays sparse (CSR). A 1-D `y` becomes one column per class, and so does a
    single column of anything but 0/1 or -1/+1. With `unrecorded`, NaN in a matrix is kept.
    """
    # An Arrow table's `columns` are its values.
    names = getattr(y, "column_names" if hasattr(type(y), "column_names") else "columns", None)
    if sparse.issparse(y) and y.ndim == 2:
        Y = canonical(y).astype(np.float64)
    else:
        Y = y.toarray() if sparse.issparse(y) else _label_array(y)
        if Y.ndim not in (1, 2):
            raise ValueError(f"Y must have one or two dimensions, but its shape is {Y.shape}.")
        if Y.ndim == 1 or (Y.shape[1] == 1 and not set(Y[~pd.isna(Y)].tolist()) <= {-1, 0, 1}):
            return _one_hot(Y.ravel())
        Y = _numbers(Y, names)
    if 0 in Y.shape:
        raise ValueError(f"Y is empty: its shape is {Y.shape}.")

    values = Y.data if sparse.issparse(Y) else Y
    require_memory(13 * values.size, "That is for a copy of Y. Pass it as a sparse matrix.")
    on, off = values == 1, values == 0
    signed = not off.any() and values.size == Y.shape[0] * Y.shape[1]
    gaps = np.isnan(values) & unrecorded
    wrong = ~(on | gaps | (values == -1 if signed else off))
    if wrong.any():
        row, column, value = first_marked(Y, wrong)
        raise ValueError(_not_a_label(value, row, column_title(column, names)))
    values = np.where(gaps, np.nan, on)
    if not sparse.issparse(Y):
        return values, None
    Y.data = values
    Y.eliminate_zeros()
    return Y, None


def _label_array(y: Any) -> Array:
    """Convert dense labels, and refuse a list of tags for each row, which would pass as classes."""
    try:
        Y = np.asarray(y)
    except ValueError:  # rows of different lengths
        Y = np.fromiter(y, dtype=object)
    if Y.dtype == object and Y.ndim and any(map(pd.api.types.is_list_like, Y.flat)):
        raise ValueError(
            "Y holds lists or sets, but must be a matrix with a 0/1 column for each label. "
            "scikit-learn's MultiLabelBinarizer makes one from each row's tags."
        )
    return Y


def _one_hot(y: Array) -> tuple[Matrix, Array]:
    missing = pd.isna(y)
    if missing.any():
        raise ValueError(f"y contains NaN or a missing class, first at row {missing.argmax()}.")
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    try:
        classes, codes = np.unique(y, return_inverse=True)
    except TypeError as error:
        raise ValueError("Unknown label type: y mixes strings and numbers.") from error
    for value in classes.tolist():
        if isinstance(value, float) and not value.is_integer():
            kind = "infinity" if np.isinf(value) else "continuous"
            raise ValueError(f"Unknown label type: {kind}. y holds {value}, which is no class.")
    if len(y) > 20 and len(classes) > len(y) / 2:
        warnings.warn(
            f"y has {len(classes)} classes in {len(y)} rows, so it may be a measurement. These "
            "estimators predict classes and labels, and do no regression.",
            stacklevel=2,
        )
    shape = len(y), len(classes)
    Y = sparse.csr_array((np.ones(len(y)), codes, np.arange(len(y) + 1)), shape=shape)
    return Y if shape[0] * shape[1] > _DENSE_LABELS else Y.toarray(), classes


def _numbers(Y: Array, names: Any) -> Array:
    if Y.dtype.kind not in "biuf":
        Y = np.where(pd.isna(Y), np.nan, Y.astype(object))
        for (row, column), value in np.ndenumerate(Y):
            if not isinstance(value, Real | np.bool_):
                raise ValueError(_not_a_label(value, row, column_title(column, names)))
        return Y.astype(np.float64)
    return Y


def _not_a_label(value: Any, row: int, column: str) -> str:
    if value != value:
        return (
            f"Y holds nan in column {column}, row {row}, and this cannot work with labels that "
            "are not recorded. Drop those rows or labels."
        )
    return (
        f"Y holds {value!r} in column {column}, row {row}, which is not a label. "
        "Use 0/1, -1/+1 or booleans, one spelling throughout."
    )
