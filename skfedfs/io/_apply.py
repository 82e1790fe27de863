"""Applying a result to a raw file, which is read as the study's files were."""

import copy
import os
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import Bunch, get_tags

from skfedfs._advice import option
from skfedfs._rows import has_nan
from skfedfs._utils import Array, Matrix, dense
from skfedfs.federation import Step
from skfedfs.io._names import fit_own_model, needed_columns, steps_in, through_steps
from skfedfs.io._outside import rows_without_risk
from skfedfs.io._results import load_pipeline
from skfedfs.io._selection import SavedSelection
from skfedfs.selectors import BaseSelector
from skfedfs.tables import align, count_missing, covered, listed, load_file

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
    result = opened(result)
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
        A column for each label, and the file's rows in their order. A row that has no data, or a
        value far outside what the study saw, gets NaN and a warning, unless `accept` covers the
        columns.
    """
    result = ready_to_predict(result, train, options, log)
    options |= {"labels": False, "id_column": id_column}
    data, _, risks = read_and_predict(result, path, options, log)
    return pd.DataFrame(
        risks,
        index=None if id_column is None else pd.Index(data.row_ids, dtype=object, name=id_column),
        columns=label_names(result),
    )


def ready_to_predict(result: Any, train: Any, options: dict[str, Any], log: Log) -> Any:
    """Open a result that has a model. One that stays at each site is fitted on the file `train`."""
    result = opened(result)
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
    return result


def read_and_predict(
    result: Any, path: Any, options: dict[str, Any], log: Log, most_unseen: float = 0.0
) -> tuple[Bunch, Matrix, Array]:
    """Return the loaded file, its rows as they reach the model, and their risks or NaN.

    Up to the share `most_unseen` of the rows may hold a new category, and then get no risk.
    """
    data, X, _ = _read(result, path, options, log, complete=True, most_unseen=most_unseen)
    X, model = through_steps(result, X), steps_in(result)[-1]
    risks = model._apply(X) if isinstance(model, Step) else model.predict_proba(X)
    risks[rows_without_risk(result, data, path, options.get("accept"))] = np.nan
    risks[data.get("unseen", [])] = np.nan
    return data, X, risks


def label_names(result: Any) -> list[str]:
    """Name the columns of a result's probabilities."""
    return [str(name) for name in vars(result).get("label_names_", steps_in(result)[-1].classes_)]


def opened(result: Any) -> Any:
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
    result: Any,
    file: Any,
    given: dict[str, Any],
    log: Log,
    complete: bool = False,
    most_unseen: float = 0.0,
) -> tuple[Bunch, Matrix, list[str]]:
    """Return the loaded file, its rows with all of the result's columns, and their names.

    Columns that the result does not need are not read, and are 0. With `complete`, there must be
    a value in every cell by the time that it reaches the model.
    """
    steps = steps_in(result)
    fills = any(isinstance(step, Step) and step.fills_missing for step in steps)
    fills = fills or all(get_tags(step).input_tags.allow_nan for step in steps)
    options = _saved_options(result, fills)
    accepted = given.get("accept")
    if accepted is not None and "accept" in options:
        given = given | {"accept": np.r_[np.ravel(options["accept"]), np.ravel(accepted)].tolist()}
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
        load = partial(load_file, file, **options | given)
        data = load(columns=columns)
        if expanded := [name for name in columns if name in data.categories]:
            raise ValueError(
                f"Column {expanded[0]!r} was selected as a number, but {file} is read with the "
                f"categories {listed(data.categories[expanded[0]])} in it."
            )
        # A result that was fitted on files has a name for each of their categories.
        if data.categories and hasattr(result, "reading_") and not data.declared:
            expected = vars(result).get("n_other_categories_", {})
            new, refusal = _new_categories(file, data, names, accepted, expected, log)
            if new and most_unseen:
                wider = load(columns=columns + new)
                data.unseen = (dense(wider.data[:, len(columns) :]) == 1).any(axis=1)
            if new and (not most_unseen or data.unseen.mean() > most_unseen):
                raise ValueError(refusal)
            if new:
                log(f"The study lacks {listed(new)}, so rows with that get no risk.")
        X = _spread(data.data, needed, len(names))
    if complete and not fills and has_nan(X):
        raise ValueError(f"{file} has missing values. Run the study with --impute to fill them.")
    is_told = "site" in given or covered(accepted, ["*"])
    if (used := getattr(result, "site_files_", None)) and not (data.site_files or is_told):
        raise ValueError(
            f"The study's files were read with the site files {listed(used)}, and {file} has none. "
            f"Give its site's own with {option('site')}. If it is in the agreed units and codes, "
            f"give {option('site', False)}."
        )
    if data.n_dropped:
        log(f"Rows dropped for missing values: {data.n_dropped}.")
    if gaps := sorted(count_missing(data).items(), key=lambda one: -one[1]):
        most = ", ".join(f"{count} in {name!r}" for name, count in gaps[:5])
        log(f"Missing in the {X.shape[0]} rows of {file}: {most}{', and more' * (len(gaps) > 5)}.")
    return data, sparse.csr_array(X) if sparse.issparse(X) else X, names


def _saved_options(result: Any, fills: bool) -> dict[str, Any]:
    """Return the options of the study's files that apply to a new one."""
    options = dict(getattr(result, "reading_", None) or {}) | {"client_column": None}
    if options.pop("missing", None) == "zero":  # dropping rows would put the output out of step
        return options | {"missing": "zero"}
    return options | ({"missing": "nan"} if fills else {})


def _new_categories(
    file: Any, data: Bunch, names: list[str], accept: Any, expected: dict[str, int], log: Log
) -> tuple[list[str], str]:
    """Return the features of categories that the study lacks, and the words to refuse them.

    As many as the study left out at this copy's own site count as no category instead.
    """
    features, said = [], []
    for column, found in data.all_categories.items():
        start = f"{column}=".casefold()
        known = [name[len(start) :] for name in names if name.casefold().startswith(start)]
        if not (new := [one for one in found if one not in known]) or covered(accept, [column]):
            continue
        misspelt = {one.casefold() for one in new} & {one.casefold() for one in known}
        if len(new) <= expected.get(column, 0) and not misspelt:
            log(f"Column {column!r}: the study lacks {listed(new)}, which counts as no category.")
        else:
            features += [f"{column}={one}" for one in new]
            said.append(
                f"{file}: column {column!r} holds {listed(new)}, which the study never saw. Say in "
                f"a site file which of {listed(known)} is meant, or give "
                f"{option('accept', [column])} to count it as none of them."
            )
            if misspelt:
                raise ValueError(said[-1])
    return features, "\n".join(said)


def _spread(X: Matrix, places: Any, width: int) -> Matrix:
    """Put the columns of X at these ascending places among zeros; sparsely, if few are needed."""
    if not sparse.issparse(X) and X.shape[0] * width <= max(2**24, 4 * X.size):
        whole = np.zeros((X.shape[0], width))
        whole[:, places] = dense(X)
        return whole
    X = sparse.csr_array(X)
    return sparse.csr_array((X.data, places[X.indices], X.indptr), shape=(X.shape[0], width))
