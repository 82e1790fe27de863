"""Applying a result to a raw file, which is read as the study's files were."""

import copy
import os
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import Bunch

from skfedfs._advice import option
from skfedfs._rows import has_nan
from skfedfs._utils import Matrix, dense
from skfedfs.federation import Step
from skfedfs.io._names import fit_own_model, needed_columns, steps_in, through_steps
from skfedfs.io._results import load_pipeline
from skfedfs.io._selection import SavedSelection
from skfedfs.selectors import BaseSelector
from skfedfs.summaries import column_sums
from skfedfs.tables import align, listed, load_file

Log: TypeAlias = Callable[[str], None]

#: The options that fit one export's layout, and may not fit the next.
_LAYOUT = ("delimiter", "decimal", "encoding", "header", "skip_lines", "sheet")


def transform_file(
    result: Any,
    path: str | os.PathLike[str],
    *,
    n_features_to_select: int | None = None,
    log: Log = lambda line: None,
    **options: Any,
) -> Bunch:
    """Return a file's rows as they would reach a result's model, as ``skfedfs transform`` does.

    Parameters
    ----------
    result : path-like or estimator
        A saved result, or what :func:`load_pipeline` made of one.
    path : str or path-like
        The file. It needs only the selected columns.
    n_features_to_select : int, default=None
        Keep this many columns of the ranking instead of the saved number.
    log : callable, optional
        Gets each remark on how the file was read, such as ``print``.
    **options
        Those of :func:`~skfedfs.datasets.load_file`, in place of the study's own.

    Returns
    -------
    data : Bunch
        ``data`` and ``feature_names``, and with `labels` also ``target`` and ``target_names``.
    """
    result = _opened(result)
    if not (steps := [step for step in steps_in(result) if not is_classifier(step)]):
        raise ValueError("The result is a model on all columns. Use it to predict.")
    if n_features_to_select is not None:
        _keep(steps[-1], n_features_to_select)
    data, X, names = _read(result, path, {"labels": False} | options, log)
    for step in steps:
        names = step.get_feature_names_out(names)
    labels = {key: data[key] for key in ("target", "target_names") if options.get("labels")}
    return Bunch(data=through_steps(result, X), feature_names=list(names), **labels)


def predict_file(
    result: Any,
    path: str | os.PathLike[str],
    *,
    id_column: str | None = None,
    train: str | os.PathLike[str] | None = None,
    log: Log = lambda line: None,
    **options: Any,
) -> pd.DataFrame:
    """Return the probability of each label for each row of a file, as ``skfedfs predict`` does.

    Parameters
    ----------
    result : path-like or estimator
        A saved study, or what :func:`load_pipeline` made of one.
    path : str or path-like
        The file. It needs only the selected columns.
    id_column : str, default=None
        A column that names each row, and becomes the index.
    train : str or path-like, default=None
        If the model is :class:`~skfedfs.MLkNN`, which is not saved: this site's labelled rows.
    log : callable, optional
        Gets each remark on how the file was read, such as ``print``.
    **options
        Those of :func:`~skfedfs.datasets.load_file`, in place of the study's own.

    Returns
    -------
    probabilities : DataFrame
        A column for each label, and the file's rows in their order.
    """
    result = _opened(result)
    if not is_classifier(model := steps_in(result)[-1]):
        raise ValueError(
            "The result holds no model. Run the study with --model, or use it to transform."
        )
    local = not isinstance(model, Step)
    if local and train is None:
        raise ValueError(
            f"ML-kNN holds rows, so it is not saved. Give this site's with {option('train')}."
        )
    if train is not None:
        if not local:
            raise ValueError(f"{option('train')} is for ML-kNN. This result's model is trained.")
        data, X, _ = _read(result, train, options, log, complete=True)
        labels = getattr(result, "label_names_", data.target_names)
        fit_own_model(result, X, align(data, data.feature_names, labels, source=str(train)).target)

    options |= {"labels": False, "client_column": id_column}
    data, X, _ = _read(result, path, options, log, complete=True)
    X = through_steps(result, X)
    return pd.DataFrame(
        model.predict_proba(X) if local else model._apply(X),
        index=None if id_column is None else pd.Index(data.client_ids, name=id_column),
        columns=[str(name) for name in getattr(result, "label_names_", model.classes_)],
    )


def _opened(result: Any) -> Any:
    """Return a result that may be changed."""
    saved = isinstance(result, str | os.PathLike)
    if not steps_in(result := load_pipeline(result) if saved else copy.deepcopy(result)):
        raise ValueError("The result holds scores only: its search had refit=False.")
    return result


def _keep(selector: Any, k: int) -> None:
    flag = option("n_features_to_select")
    if not isinstance(selector, BaseSelector):
        raise ValueError(f"{flag} needs a result whose last step before the model is a selector.")
    params = selector.selector_["params"] if isinstance(selector, SavedSelection) else {}
    if any(params.get(name) is not None for name in ("feature_groups", "include")):
        raise ValueError(f"{flag} could cut a group or an included column. Select again.")
    selector.set_params(n_features_to_select=k)
    selector.warn_if_too_many(selector.n_features_in_)


def _read(
    result: Any, file: Any, given: dict[str, Any], log: Log, complete: bool = False
) -> tuple[Bunch, Matrix, list[str]]:
    """Return the loaded file, its rows with all of the result's columns, and their names.

    Columns that the result does not need are not read, and are 0. With `complete`, there must be
    a value in every cell by the time that it reaches the model.
    """
    steps = steps_in(result)
    fills = any(isinstance(step, Step) and step.fills_missing for step in steps)
    options = _saved_options(result, fills)
    if layout := [key for key in _LAYOUT if options.get(key) is not None and key not in given]:
        flags = " ".join(option(key, options[key]) for key in layout)
        log(f"Reading {file} as the study's files were: {flags}")
    if not hasattr(steps[0], "feature_names_in_"):  # only positions can tell the columns apart
        own = {key: value for key, value in given.items() if (key, value) != ("labels", False)}
        data = load_file(file, **options | (given if complete else own))
        X, names = data.data, data.feature_names
        if X.shape[1] != steps[0].n_features_in_:
            raise ValueError(
                f"The result has no column names, so {file} must have the same "
                f"{steps[0].n_features_in_} features in the same order, but it has {X.shape[1]}. "
                f"Leave others out with {option('ignore')}."
            )
    else:
        names, needed = steps[0].feature_names_in_.tolist(), needed_columns(result)
        columns = [names[j] for j in needed]
        with warnings.catch_warnings():  # each row's id would be called a client
            warnings.filterwarnings("ignore", ".* leaves out every row of the client")
            data = load_file(file, **options | given | {"columns": columns})
        if expanded := [name for name in columns if name in data.categories]:
            raise ValueError(
                f"Column {expanded[0]!r} was selected as a number, but {file} is read with the "
                f"categories {listed(data.categories[expanded[0]])} in it."
            )
        # A result that was fitted on files has a name for each of their categories.
        if data.categories and hasattr(result, "reading_") and not data.declared:
            _warn_of_new_categories(file, options | given, list(data.categories), names)
        X = _spread(data.data, needed, len(names))
    if complete and not fills and has_nan(X):
        raise ValueError(f"{file} has gaps, and the study fills none. Run it with --impute.")
    if (used := getattr(result, "site_files_", None)) and not data.site_files:
        warnings.warn(
            f"The study's files were read with the site files {listed(used)}, and {file} with "
            f"none. If it has a site's own units or codes, give that one with {option('site')}.",
            stacklevel=2,
        )
    if data.n_dropped:
        log(f"Rows dropped for missing values: {data.n_dropped}.")
    if fills:
        _note_gaps(data, file, log)
    return data, sparse.csr_array(X) if sparse.issparse(X) else X, names


def _saved_options(result: Any, fills: bool) -> dict[str, Any]:
    """Return the options of the study's files that apply to a new one."""
    options = dict(getattr(result, "reading_", None) or {}) | {"client_column": None}
    if options.pop("missing", None) == "zero":  # dropping rows would put the output out of step
        return options | {"missing": "zero"}
    return options | ({"missing": "nan"} if fills else {})


def _warn_of_new_categories(
    file: Any, options: dict[str, Any], columns: list[str], names: list[str]
) -> None:
    whole = {"columns": columns, "categorical": columns, "missing": "nan"}
    data = load_file(file, **options | whole | {"labels": False, "client_column": None})
    for column, found in data.categories.items():
        known = [name[len(column) + 1 :] for name in names if name.startswith(f"{column}=")]
        if new := [category for category in found if category not in known]:
            warnings.warn(
                f"{file}: column {column!r} holds {listed(new)}, which the study never saw, so "
                f"those rows count as none of {listed(known)}.",
                stacklevel=2,
            )


def _note_gaps(data: Bunch, file: Any, log: Log) -> None:
    X = sparse.csr_array(data.data) if sparse.issparse(data.data) else data.data
    gaps = X.shape[0] - column_sums(X)["n"]
    if len(order := np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps)]):
        most = ", ".join(f"{gaps[j]:.0f} in {data.feature_names[j]!r}" for j in order[:5])
        more = ", and more" if len(order) > 5 else ""
        log(f"Gaps filled in the {X.shape[0]} rows of {file}: {most}{more}.")


def _spread(X: Matrix, places: Any, width: int) -> Matrix:
    """Put the columns of X at these ascending places among zeros; sparsely, if few are needed."""
    if not sparse.issparse(X) and X.shape[0] * width <= max(2**24, 4 * X.size):
        whole = np.zeros((X.shape[0], width))
        whole[:, places] = dense(X)
        return whole
    X = sparse.csr_array(X)
    return sparse.csr_array((X.data, places[X.indices], X.indptr), shape=(X.shape[0], width))
