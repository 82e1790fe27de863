"""Checks on a matrix of features."""

import math
import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from skfedfs._memory import require_memory
from skfedfs._phrases import column_title
from skfedfs._rows import blocks
from skfedfs._utils import Array, Matrix

_NUMBER_TYPES = ["float64", "float32", "float16", "bool"]
_NUMBER_TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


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
        X = canonical(X)
    allow_nan, start = estimator.__sklearn_tags__().input_tags.allow_nan, 0
    for (block,) in blocks(X):
        values = block.data if sparse.issparse(block) else block
        wrong = np.isinf(values) if allow_nan else ~np.isfinite(values)
        if wrong.any():
            row, column, value = first_marked(block, wrong)
            names = getattr(estimator, "feature_names_in_", columns)
            raise ValueError(
                f"X contains {'NaN' if np.isnan(value) else 'infinity'} in column "
                f"{column_title(column, names)}, first at row {start + row}. Impute or drop "
                "such values first."
            )
        start += block.shape[0]
    return X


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


def canonical(matrix: Matrix) -> Matrix:
    matrix = sparse.csr_array(matrix)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def first_marked(matrix: Matrix, marked: Array) -> tuple[int, int, float]:
    """Find the row, column and value of the first marked entry (stored entry, if sparse)."""
    at = int(marked.argmax())
    if sparse.issparse(matrix):
        row = int(np.searchsorted(matrix.indptr, at, side="right")) - 1
        return row, int(matrix.indices[at]), matrix.data[at].item()
    row, column = divmod(at, matrix.shape[1])
    return row, column, matrix[row, column].item()
