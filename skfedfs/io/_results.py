"""Any result: a selection, a classifier, or a pipeline with or without its search."""

import os
from collections.abc import Container
from typing import Any

from sklearn.base import is_classifier
from sklearn.utils import Bunch

from skfedfs.io import _classifier, _pipeline, _selection
from skfedfs.io._record import read_document, write_document
from skfedfs.selectors import BaseSelector


def load_pipeline(path: str | os.PathLike[str]) -> Any:
    """Read any saved result as a fitted estimator.

    It finds the columns of a DataFrame by name: in any order, among others, or just the chosen.

    Parameters
    ----------
    path : str or path-like
        A file written by :func:`save_pipeline`, :func:`save_selection`, or a command's ``-o``.

    Returns
    -------
    estimator : estimator
        The search, pipeline, selection or classifier that was saved. If they are known,
        `label_names_` name the columns of `predict_proba`, and `reading_` holds the options with
        which :func:`~skfedfs.datasets.load_file` read the files.
    """
    return from_document(read_document(path, "result"), str(path))


def save_classifier(
    classifier: Any, path: str | os.PathLike[str], data: Bunch | None = None
) -> None:
    """Write a fitted federated classifier as versioned JSON, as :func:`save_pipeline` does.

    Parameters
    ----------
    classifier : FederatedLogisticRegression or FederatedAFCClassifier
        The classifier, alone or at the end of a pipeline.
    path : str or path-like
        The file to write.
    data : Bunch, default=None
        The loaded files, for their names and reading options.
    """
    if not is_classifier(classifier):
        raise TypeError(f"A {type(classifier).__name__} is no classifier. Use save_pipeline.")
    _pipeline.save_pipeline(classifier, path, data)


def load_classifier(path: str | os.PathLike[str]) -> Any:
    """Read a saved classifier, as :func:`load_pipeline` does, and refuse any other result.

    Parameters
    ----------
    path : str or path-like
        A file written by :func:`save_classifier`, or by a command that trained a model.

    Returns
    -------
    classifier : estimator
        The fitted classifier. Its `label_names_` name the columns of `predict_proba`.
    """
    document = read_document(path, "classifier")
    if _format(document) != _pipeline.FORMAT:
        return _classifier.from_document(document, str(path))
    if not is_classifier(result := _pipeline.from_document(document, str(path))):
        raise ValueError(f"{path} is not a saved classifier. Use load_pipeline.")
    return result


def to_document(estimator: Any) -> dict[str, Any]:
    """Describe a fitted estimator in JSON values: a selector as a selection, else as a pipeline."""
    kind = _selection if isinstance(estimator, BaseSelector) else _pipeline
    return kind.to_document(estimator)


def from_document(document: Any, source: str, allowed: Container[str] | None = None) -> Any:
    """Check what `to_document` made, and return it as a fitted estimator.

    With `allowed`, a method of another package is not imported unless it is named there.
    """
    match _format(document):
        case _pipeline.FORMAT:
            return _pipeline.from_document(document, source, allowed)
        case _classifier.FORMAT:
            return _classifier.from_document(document, source)
    return _selection.from_document(document, source)


def save_result(estimator: Any, path: str | os.PathLike[str]) -> None:
    """Write any result, whole or not at all."""
    write_document(to_document(estimator), path)


def _format(document: Any) -> Any:
    return document.get("format") if isinstance(document, dict) else None
