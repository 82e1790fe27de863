"""Checks on features, labels and client ids, shared by every estimator."""

import math
import re
import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

# scikit-learn has no public home for these yet, so this is the one place that imports them.
from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    RealNotInt,
    StrOptions,
    validate_params,
)
from sklearn.utils.validation import validate_data

from skfedfs._data import Data
from skfedfs._memory import require_memory
from skfedfs._phrases import column_title
from skfedfs._rows import blocks
from skfedfs._targets import TargetFormat
from skfedfs._utils import Array, Matrix

__all__ = [
    "COUNT",
    "NON_NEGATIVE",
    "POSITIVE",
    "SHARE",
    "HasMethods",
    "Interval",
    "RealNotInt",
    "StrOptions",
    "check_client_ids",
    "check_features",
    "check_fit_input",
    "check_labels",
    "validate_params",
]

COUNT = Interval(Integral, 1, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
SHARE = Interval(Real, 0, 1, closed="right")
_NUMBER_TYPES = ["float64", "float32", "float16", "bool"]
_NUMBER_TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
#: Classes become a sparse matrix if a dense one would have more entries than this.
_DENSE_LABELS = 2**20


def check_fit_input(
    estimator: BaseEstimator,
    X: Any,
    y: Any,
    client_ids: Any = None,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    own_type: bool = False,
    unrecorded: bool = False,
) -> Data:
    """Check all that `fit` was given. A transformer that needs no labels gets a column of zeros."""
    tags = get_tags(estimator)
    supervised = tags.target_tags.required or tags.transformer_tags is None
    if supervised and y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    by_row = {"client_ids": client_ids, "groups": groups, "sample_weight": sample_weight}
    _warn_if_unpaired(X=X, Y=y if supervised else None, **by_row)
    X = check_features(estimator, X, reset=True, own_type=own_type)
    n_rows, names = X.shape[0], vars(estimator).get("feature_names_in_")
    Y, target = np.zeros((n_rows, 1)), None
    if supervised:
        Y, classes = check_labels(y, unrecorded=unrecorded)
        target = TargetFormat.of(y, Y, classes)
    if n_rows != Y.shape[0]:
        raise ValueError(
            f"X has {n_rows} rows and Y has {Y.shape[0]}: inconsistent numbers of samples."
        )
    return Data(
        X,
        Y,
        None if client_ids is None else check_client_ids(client_ids, n_rows),
        None if names is None else tuple(map(str, names)),
        target,
        check_groups(groups, n_rows),
        check_weights(sample_weight, n_rows),
    )


def check_groups(groups: Any, n_samples: int) -> Array | None:
    """Number the groups. A row without an id is a group of its own."""
    if groups is None:
        return None
    codes = pd.factorize(_one_per_row(groups, "groups", n_samples))[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def check_weights(weights: Any, n_samples: int) -> Array | None:
    """Return weights as float64."""
    if weights is None:
        return None
    weights = _one_per_row(weights, "sample_weight", n_samples).astype(np.float64)
    if (wrong := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise ValueError(
            f"sample_weight must be finite and not negative, but is {weights[wrong][0]} in row "
            f"{wrong.argmax()}."
        )
    if not weights.any():
        raise ValueError("sample_weight must hold a weight that is not zero.")
    return weights


def _one_per_row(values: Any, name: str, n_samples: int) -> Array:
    if isinstance(values, str):
        raise ValueError(
            f"{name} must hold one value per row, but it is the text {values!r}. "
            "If that names a column, pass the column itself, and drop it from X."
        )
    values = np.asarray(values, dtype=None if hasattr(values, "dtype") else object)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values.ravel()
    if values.ndim != 1:
        raise ValueError(f"{name} must hold one value per row, but its shape is {values.shape}.")
    if len(values) != n_samples:
        raise ValueError(f"X has {n_samples} rows but {name} has {len(values)}.")
    return values


def by_name(estimator: Any, X: Any) -> Any:
    """For a loaded result, arrange a DataFrame as its fit was.

    A column that is not needed becomes 0, unless it is there and fit for use.
    """
    names, needed = map(vars(estimator).get, ("feature_names_in_", "needed_columns_"))
    if names is None or needed is None or not isinstance(X, pd.DataFrame):
        return X
    wanted = pd.Index(names[needed()])
    if len(absent := wanted.difference(X.columns, sort=False)):
        raise ValueError(f"X lacks the columns {absent.tolist()}, which this result needs.")
    found = X.loc[:, X.columns.isin(wanted)]
    if found.columns.has_duplicates:
        raise ValueError(
            f"X has the column {found.columns[found.columns.duplicated()][0]!r} twice."
        )
    spare = X.loc[:, X.columns.isin(names) & ~X.columns.isin(wanted) & ~X.columns.duplicated()]
    spare = spare.select_dtypes(["number", "bool"], exclude=["complex", "timedelta"])
    values = spare.to_numpy(np.float64, na_value=np.nan)
    gaps_pass = get_tags(estimator).input_tags.allow_nan
    usable = spare.columns[(np.isfinite(values) | gaps_pass & np.isnan(values)).all(axis=0)]
    kept = (X.columns.isin(wanted) | X.columns.isin(usable)) & ~X.columns.duplicated()
    return X.loc[:, kept].reindex(columns=names, fill_value=0)


def check_features(
    estimator: BaseEstimator, X: Any, *, reset: bool, own_type: bool = False
) -> Matrix:
    """Return X as finite float64, either a NumPy array or a canonical CSR array.

    With `own_type`, other types of number are not converted. NaN passes if the estimator's tags
    allow it.
    """
    X = by_name(estimator, X)
    _refuse_categories_and_dates(X)
    columns = X.columns if isinstance(X, pd.DataFrame) else None
    dtype = _NUMBER_TYPES if own_type else np.float64
    require_memory(
        _bytes_to_convert(X, _NUMBER_TYPES if own_type else ["float64"]),
        "That is for a copy of X as one array of numbers. Use fewer rows or columns.",
    )
    options: dict[str, Any] = {"accept_sparse": "csr", "dtype": dtype, "ensure_all_finite": False}
    if not reset and vars(estimator).get("n_features_in_") == 0:  # it follows an empty selection
        options["ensure_min_features"] = 0
    try:
        X = validate_data(estimator, X, reset=reset, **options)
    except (TypeError, ValueError):
        if columns is not None:
            _refuse_unreadable_column(X)
        raise
    if sparse.issparse(X):
        X = _canonical(X)
    allow_nan, start = estimator.__sklearn_tags__().input_tags.allow_nan, 0
    for (block,) in blocks(X):
        values = block.data if sparse.issparse(block) else block
        wrong = np.isinf(values) if allow_nan else ~np.isfinite(values)
        if wrong.any():
            row, column, value = _first(block, wrong)
            names = getattr(estimator, "feature_names_in_", columns)
            raise ValueError(
                f"X contains {'NaN' if np.isnan(value) else 'infinity'} in column "
                f"{column_title(column, names)}, first at row {start + row}. Impute or drop "
                "such values first."
            )
        start += block.shape[0]
    return X


def check_labels(y: Any, *, unrecorded: bool = False) -> tuple[Matrix, Array | None]:
    """Return labels as a float64 matrix of 0 and 1, and the classes if `y` was a list of them.

    A sparse matrix stays sparse (CSR). A 1-D `y` becomes one column per class, and so does a
    single column of anything but 0/1 or -1/+1. With `unrecorded`, NaN in a matrix is kept.
    """
    # An Arrow table's `columns` are its values.
    names = getattr(y, "column_names" if hasattr(type(y), "column_names") else "columns", None)
    if sparse.issparse(y) and y.ndim == 2:
        Y = _canonical(y).astype(np.float64)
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
        row, column, value = _first(Y, wrong)
        raise ValueError(_not_a_label(value, row, column_title(column, names)))
    values = np.where(gaps, np.nan, on)
    if not sparse.issparse(Y):
        return values, None
    Y.data = values
    Y.eliminate_zeros()
    return Y, None


def check_client_ids(client_ids: Any, n_samples: int) -> dict[Any, Array]:
    """Map each client's id, in sorted order, to its row numbers. No ids means one client, 0."""
    if client_ids is None:
        return {0: np.arange(n_samples)}
    codes, found = pd.factorize(_one_per_row(client_ids, "client_ids", n_samples))
    clients = [_client_id(value) for value in found.tolist()]
    missing = (codes < 0) | np.isin(codes, [i for i, name in enumerate(clients) if name == ""])
    if missing.any():
        raise ValueError(f"client_ids is missing the client of row {missing.argmax()}.")
    if len({type(client) for client in clients}) > 1:
        raise ValueError("client_ids mixes integers and strings. Use one kind.")
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return dict(sorted(zip(clients, rows, strict=True), key=lambda pair: pair[0]))


def _bytes_to_convert(X: Any, kept: list[str]) -> int:
    """Return the size of the copy that checking X makes, unless its type is among those `kept`."""
    if sparse.issparse(X):
        # Some versions of SciPy widen the indices when they change the format.
        index_bytes = X.indices.itemsize if X.format == "csr" else 8
        return 0 if X.format == "csr" and X.dtype.name in kept else (8 + index_bytes) * X.nnz
    if isinstance(X, np.ndarray):
        return 0 if X.dtype.name in kept else 8 * X.size
    if isinstance(X, pd.DataFrame) and X.size:
        if all(isinstance(dtype, pd.SparseDtype) for dtype in X.dtypes):
            return int(24 * X.sparse.density * X.size)
        if len(set(X.dtypes)) == 1 and (dtype := X.dtypes.iloc[0]).name in kept:
            ends = X.iloc[:1].to_numpy(), X.iloc[:, -1].to_numpy()  # views, if it is one block
            return 0 if np.may_share_memory(*ends) else dtype.itemsize * X.size
    return 8 * math.prod(getattr(X, "shape", [0]))


def _client_id(value: Any) -> int | str:
    if isinstance(value, str):
        return str(value) if value.strip() else ""
    if isinstance(value, Integral | np.bool_) or (isinstance(value, Real) and value % 1 == 0):
        return int(value)  # type: ignore[arg-type]
    raise ValueError(f"client_ids must be integers or strings, but one is {value!r}.")


def _refuse_categories_and_dates(X: Any) -> None:
    """Refuse the columns that scikit-learn would turn into numbers which mean nothing."""
    if isinstance(X, pd.DataFrame):
        types = dict(zip(X.dtypes, X.columns, strict=True))
    elif isinstance(X, np.ndarray):
        types = {X.dtype: 0}
    else:  # polars and Arrow
        schema = getattr(X, "schema", {})
        pairs = schema.items() if isinstance(schema, dict) else ((f.name, f.type) for f in schema)
        types = {kind: name for name, kind in pairs}
    for kind, name in types.items():
        if found := re.match("(?i)(categor|enum|dictionary)|date|time|duration|period", str(kind)):
            raise ValueError(
                f"X holds {'categories' if found[1] else 'dates or times'} in column {name!r}, "
                "which are not numbers. Encode that column or drop it, as "
                "skfedfs.datasets.load_frame does."
            )


def _refuse_unreadable_column(frame: pd.DataFrame) -> None:
    """Name the column that cannot become numbers, if there is one. scikit-learn does not."""
    all_sparse = all(isinstance(dtype, pd.SparseDtype) for dtype in frame.dtypes)
    for at, dtype in enumerate(frame.dtypes):
        name = column_title(at, frame.columns)
        if all_sparse and dtype.fill_value != 0:
            raise ValueError(
                f"Column {name} of X is sparse with a fill value of {dtype.fill_value}, not 0. "
                "Use X.sparse.to_dense(), or X.astype(pandas.SparseDtype(float, 0))."
            )
        if dtype.kind in "biufc":
            continue
        for row, value in enumerate(frame.iloc[:, at]):
            try:
                float(np.nan if value is None else value)
            except (TypeError, ValueError):
                raise ValueError(
                    f"X holds {value!r} in column {name}, row {row}, which is not a number. "
                    "Encode that column, or drop it."
                ) from None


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


def _canonical(matrix: Matrix) -> Matrix:
    matrix = sparse.csr_array(matrix)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _first(matrix: Matrix, marked: Array) -> tuple[int, int, float]:
    """Find the row, column and value of the first marked entry (stored entry, if sparse)."""
    at = int(marked.argmax())
    if sparse.issparse(matrix):
        row = int(np.searchsorted(matrix.indptr, at, side="right")) - 1
        return row, int(matrix.indices[at]), matrix.data[at].item()
    row, column = divmod(at, matrix.shape[1])
    return row, column, matrix[row, column].item()


def _warn_if_unpaired(**inputs: Any) -> None:
    indexes = [(k, v.index) for k, v in inputs.items() if isinstance(v, pd.Series | pd.DataFrame)]
    for name, index in indexes[1:]:
        first_name, first = indexes[0]
        if len(index) != len(first) or index.equals(first):
            continue
        if index.isin(first).all() and first.isin(index).all():
            problem = "the same index in different orders"
            advice = f"use {name}.loc[{first_name}.index] to pair them by index"
        else:
            problem = "indexes of different rows"
            advice = f"if that is meant, pass {name}.to_numpy()"
        warnings.warn(
            f"{first_name} and {name} have {problem}. Rows are paired by position; {advice}.",
            stacklevel=5,
        )
