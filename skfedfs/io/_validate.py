"""Scoring a saved study on a new site's labelled file, and recalibrating it there."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skfedfs._advice import option
from skfedfs._data import Data
from skfedfs._file_kinds import REPORT, RESULT
from skfedfs._utils import Array, dense
from skfedfs._writing import check_outputs
from skfedfs.classifiers import FederatedLogisticRegression
from skfedfs.federation import Step
from skfedfs.io._apply import Log, label_names, read_and_predict, ready_to_predict
from skfedfs.io._csv import write_frame
from skfedfs.io._names import steps_in
from skfedfs.io._results import save_result
from skfedfs.model_selection import FederatedGridSearchCV, performance_of, save_validation_report
from skfedfs.tables import align, listed, plain_name

#: With fewer events, chance moves the recalibrated odds by more than about a half.
_FEW_EVENTS = 25
#: If more of the rows than this are far outside the study's, the rest are no fair sample.
_MOST_OUTSIDE = 0.1


def validate_file(
    result: Any,
    path: str | os.PathLike[str],
    *,
    output: str | os.PathLike[str] | None = None,
    report: str | os.PathLike[str] | None = None,
    recalibrate: str | os.PathLike[str] | None = None,
    train: str | os.PathLike[str] | None = None,
    log: Log = lambda line: None,
    **options: Any,
) -> pd.DataFrame:
    """Score a study on a labelled file, as ``skfedfs validate`` does. Nothing is sent.

    The risks are those of :func:`predict_file`, and rows that get none are left out. So are those
    of a category that the study lacks, up to a tenth of all rows.

    Parameters
    ----------
    result : path-like or estimator
        A saved study, or a fitted search, pipeline or model. It is not changed.
    path : str or path-like
        The file. It needs only the selected columns and the labels.
    output : str or path-like, default=None
        Where to write the table as CSV.
    report : str or path-like, default=None
        Where to write the figures and the calibration plots as one HTML page.
    recalibrate : str or path-like, default=None
        Where to save a copy of a logistic model's study with this site's intercepts. The figures
        are those from before that.
    train : str or path-like, default=None
        If the model is :class:`~skfedfs.MLkNN`, which is not saved: other labelled rows.
    log : callable, optional
        Gets each remark on how the file was read, such as ``print``.
    **options
        Those of :func:`~skfedfs.datasets.load_file`, in place of the study's own.

    Returns
    -------
    performance : DataFrame
        What :func:`~skfedfs.model_selection.performance_of` returns, with each ``label``'s name.
        Of two classes it has the second.
    """
    # The table is written first, so its refusal leaves nothing either.
    check_outputs([(output, None), (report, REPORT), (recalibrate, RESULT)], [result, path, train])
    result = ready_to_predict(result, train, options, log)
    model, names = steps_in(result)[-1], label_names(result)
    if recalibrate is not None and not isinstance(model, FederatedLogisticRegression):
        raise ValueError(f"{option('recalibrate')} needs a study with the logistic model.")
    classes = steps_in(result)[0].setting_.multiclass
    options = _with_labels(result, classes, options)
    data, X, risks = read_and_predict(result, path, options, log, _MOST_OUTSIDE)
    Y, kept = _labels(result, data, classes, path), np.all(~np.isnan(risks), axis=1)
    _refuse_many_outside(data, kept, path)
    if classes:
        kept &= ~np.isnan(Y).any(axis=1)
    if np.isnan(Y[kept]).all():
        raise ValueError(f"No row of {path} has both a risk and a recorded label.")

    name, n_rows = Path(path).name, len(Y) + data.n_dropped
    notes = [f"The figures rest on {kept.sum():,} of the {n_rows:,} rows of {name}."]
    if data.n_dropped:
        notes.append(f"Rows dropped for missing values: {data.n_dropped:,}.")
    if not kept.all():
        notes.append(
            "Rows left out because they are empty, or outside what the study saw: "
            f"{(~kept).sum():,}."
        )
    if isinstance(model, Step) and model.home is not None:
        notes.append(f"This copy of the study predicts with the intercepts of {model.home}.")
    for line in notes:
        log(line)
    weights, groups = (v if v is None else v[kept] for v in (data.sample_weight, data.groups))
    shown = slice(int(classes and len(names) == 2), None)
    scored = risks[kept, shown], Y[kept, shown]
    table = performance_of(*scored, weights, groups).assign(label=names[shown])
    if output is not None:
        write_frame(table.astype({"rows": "Int64", "events": "Int64"}), output)
    if report is not None:
        study = result if isinstance(result, FederatedGridSearchCV) else None
        facts: dict[str, Any] = {
            "notes": notes,
            "weights": weights,
            "groups": groups,
            "study": study,
        }
        save_validation_report(report, *scored, names[shown], **facts)
    if recalibrate is not None:
        _warn_of_few_events(Y[kept, shown], names[shown], path)
        site = plain_name(Path(path)).stem
        model.recalibrate(Data(X[kept], Y[kept], weights=weights), site=site)
        save_result(result, recalibrate)
    return table


def _with_labels(result: Any, classes: bool, given: dict[str, Any]) -> dict[str, Any]:
    """Add the options that labelled rows need, where neither the user nor the study gave them."""
    saved = vars(result).get("reading_") or {}
    known, added = saved | given, dict[str, Any]()
    if saved.get("missing") == "drop":  # unlike a prediction, a score needs no row for each row
        added["missing"] = "drop"
    if known.get("dictionary") is not None:
        return added | given
    if classes and isinstance(column := known.get("labels"), str):  # even if it holds yes and no
        return added | given | {"categorical": [*np.ravel(known.get("categorical") or []), column]}
    if not (saved or classes) and "label_names_" in vars(result):
        added["labels"] = label_names(result)
    return added | given


def _labels(result: Any, data: Bunch, classes: bool, path: Any) -> Array:
    """Return the file's labels in the order of the study's."""
    names = label_names(result)
    if classes or "label_names_" in vars(result):
        Y = dense(align(data, data.feature_names, names, source=str(path)).target)
    elif (Y := dense(data.target)).shape[1] != len(names):
        raise ValueError(
            f"The result has no label names, so {path} must have the same {len(names)} labels in "
            f"the same order, but it has {Y.shape[1]}."
        )
    if classes and (odd := np.flatnonzero(np.abs(Y.sum(axis=1) - 1) > 0)).size:
        raise ValueError(
            f"{path}: {len(odd):,} rows, first row {odd[0] + 1}, do not have exactly one of the "
            f"study's classes, {listed(names)}."
        )
    if not classes and data.labels_from_tags and not set(names) & set(data.target_names):
        raise ValueError(
            f"{path} holds {listed(data.target_names)}, and none of the study's labels, "
            f"{listed(names)}. Say in a site file which is meant."
        )
    return Y.astype(np.float64)


def _refuse_many_outside(data: Bunch, kept: Array, path: Any) -> None:
    far = (~np.isnan(dense(data.data[~kept])).all(axis=1)).sum()
    if far > _MOST_OUTSIDE * len(kept):
        raise ValueError(
            f"{path}: {far:,} of {len(kept):,} rows are far outside what the study saw, so the "
            "rest would give a wrong picture. State the units and codes in a site file, or give "
            f"{option('accept')} for those columns."
        )


def _warn_of_few_events(Y: Array, names: list[str], path: Any) -> None:
    fewer = np.minimum((Y == 1).sum(axis=0), (Y == 0).sum(axis=0))
    if few := np.flatnonzero((fewer < _FEW_EVENTS) & ~np.isnan(Y).all(axis=0)).tolist():
        warnings.warn(
            f"{path} has fewer than {_FEW_EVENTS} rows with, or without, "
            f"{listed([names[j] for j in few])}. Their recalibrated risks are uncertain.",
            stacklevel=3,
        )
