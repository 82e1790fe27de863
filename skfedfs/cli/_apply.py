"""Applying a saved result to a raw file."""

import argparse
import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import Bunch

from skfedfs._rows import has_nan
from skfedfs._utils import Matrix, dense
from skfedfs.cli import _files
from skfedfs.cli._csv import check_table_path, write_table
from skfedfs.cli._options import as_flag
from skfedfs.cli._output import note, note_dropped_rows
from skfedfs.federation import Step
from skfedfs.io import fit_own_model, load_pipeline, needed_columns, steps_in, through_steps
from skfedfs.selectors import BaseSelector
from skfedfs.summaries import column_sums
from skfedfs.tables import align, listed, load_file

#: The options that fit one export's layout, and may not fit the next.
_LAYOUT = ("delimiter", "decimal", "encoding", "header", "skip_lines", "sheet")


def transform(args: argparse.Namespace) -> None:
    """Write the file's rows as they would reach the result's model."""
    result, steps = _open(args)
    steps = [step for step in steps if not is_classifier(step)]
    if not steps:
        raise ValueError(f"{args.result} is a model on all columns. Use skfedfs predict.")
    if args.k is not None:
        _keep(steps[-1], args.k)
    given = _files.file_options(args)
    data, X, names = _read(result, args.file, {"labels": False} | given, args.result)
    for step in steps:
        names = step.get_feature_names_out(names)
    header, blocks = list(names), [through_steps(result, X)]
    if args.labels is not None:
        header, blocks = header + data.target_names, [*blocks, data.target]
    write_table(args.output, header, blocks)


def predict(args: argparse.Namespace) -> None:
    """Write the probability of each label for each row of the file."""
    result, steps = _open(args)
    if not is_classifier(model := steps[-1]):
        raise ValueError(
            f"{args.result} holds no model. Run the study with --model, or use skfedfs transform."
        )
    given, local = _files.file_options(args), not isinstance(model, Step)
    if local and args.train is None:
        raise ValueError("ML-kNN holds rows, so it is not saved. Give this site's with --train.")
    if args.train is not None:
        if not local:
            raise ValueError(f"--train is for ML-kNN. The model in {args.result} is trained.")
        data, X, _ = _read(result, args.train, given, args.result, complete=True)
        labels = getattr(result, "label_names_", data.target_names)
        fit_own_model(result, X, align(data, data.feature_names, labels, source=args.train).target)

    given |= {"labels": False, "client_column": args.id}
    data, X, _ = _read(result, args.file, given, args.result, complete=True)
    X = through_steps(result, X)
    chances = model.predict_proba(X) if local else model._apply(X)
    header = [str(name) for name in getattr(result, "label_names_", model.classes_)]
    if args.id is None:
        write_table(args.output, header, [chances])
    else:
        write_table(args.output, [args.id, *header], [chances], ids=data.client_ids)


def _open(args: argparse.Namespace) -> tuple[Any, list[Any]]:
    inputs = [args.result, args.file, getattr(args, "train", None), args.dictionary, args.site_file]
    check_table_path(args.output, [one for one in inputs if one is not None])
    result = load_pipeline(args.result)
    if not (steps := steps_in(result)):
        raise ValueError(f"{args.result} holds scores only: its search had refit=False.")
    return result, steps


def _keep(selector: Any, k: int) -> None:
    if not hasattr(selector, "ranking_"):
        raise ValueError("-k needs a result whose last step before the model is a selector.")
    params = selector.selector_["params"] if hasattr(selector, "selector_") else {}
    if any(params.get(name) is not None for name in ("feature_groups", "include")):
        raise ValueError("-k could cut a group or an included column of this list. Select again.")
    selector.set_params(n_features_to_select=k)
    selector._warn_if_too_many(selector.n_features_in_)


def _read(
    result: Any, file: str, given: dict[str, Any], source: str, complete: bool = False
) -> tuple[Bunch, Matrix, list[str]]:
    """Return the loaded file, its rows with all of the result's columns, and their names.

    Columns that the result does not need are not read, and are 0. With `complete`, there must be
    a value in every cell by the time that it reaches the model.
    """
    steps = steps_in(result)
    fills = any(getattr(step, "_fills_gaps", False) for step in steps)
    options = _saved_options(result, fills)
    if layout := [key for key in _LAYOUT if options.get(key) is not None and key not in given]:
        flags = " ".join(as_flag(key, options[key]) for key in layout)
        note(f"Reading {file} as the study's files were: {flags}")
    if not hasattr(steps[0], "feature_names_in_"):  # only positions can tell the columns apart
        own = {key: value for key, value in given.items() if (key, value) != ("labels", False)}
        data = load_file(file, **options | (given if complete else own))
        X, names = data.data, data.feature_names
        if X.shape[1] != steps[0].n_features_in_:
            raise ValueError(
                f"{source} has no column names, so {file} must have the same "
                f"{steps[0].n_features_in_} features in the same order, but it has {X.shape[1]}. "
                "Leave others out with --ignore."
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
            "none. If it has a site's own units or codes, give that one with --site-file.",
            stacklevel=2,
        )
    note_dropped_rows(data)
    if fills:
        _note_gaps(data, file)
    return data, sparse.csr_array(X) if sparse.issparse(X) else X, names


def _saved_options(result: Any, fills: bool) -> dict[str, Any]:
    """Return the options of the study's files that apply to a new one."""
    options = dict(getattr(result, "reading_", None) or {}) | {"client_column": None}
    if isinstance(result, BaseSelector) and options.get("dictionary") is None:
        return {}
    if options.pop("missing", None) == "zero":  # dropping rows would put the output out of step
        return options | {"missing": "zero"}
    return options | ({"missing": "nan"} if fills else {})


def _warn_of_new_categories(
    file: str, options: dict[str, Any], columns: list[str], names: list[str]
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


def _note_gaps(data: Bunch, file: str) -> None:
    X = sparse.csr_array(data.data) if sparse.issparse(data.data) else data.data
    gaps = X.shape[0] - column_sums(X)["n"]
    if len(order := np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps)]):
        most = ", ".join(f"{gaps[j]:.0f} in {data.feature_names[j]!r}" for j in order[:5])
        more = ", and more" if len(order) > 5 else ""
        note(f"Gaps filled in the {X.shape[0]} rows of {file}: {most}{more}.")


def _spread(X: Matrix, places: Any, width: int) -> Matrix:
    """Put the columns of X at these ascending places among zeros; sparsely, if few are needed."""
    if not sparse.issparse(X) and X.shape[0] * width <= max(2**24, 4 * X.size):
        whole = np.zeros((X.shape[0], width))
        whole[:, places] = dense(X)
        return whole
    X = sparse.csr_array(X)
    return sparse.csr_array((X.data, places[X.indices], X.indptr), shape=(X.shape[0], width))
