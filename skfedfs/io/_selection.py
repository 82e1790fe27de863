"""Saving a selection as JSON, and loading it as a fitted transformer."""

import copy
import math
import os
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skfedfs._config import to_config
from skfedfs._utils import Array, Matrix
from skfedfs._validation import Interval
from skfedfs._version import __version__
from skfedfs.federation import PrivacySpent
from skfedfs.io._names import find_by_name
from skfedfs.io._record import (
    open_document,
    read_document,
    record_of,
    restore_record,
    restore_source,
    source_of,
    write_document,
)
from skfedfs.selectors import BaseSelector, best_first

_FORMAT = "skfedfs-selection"
_VERSION = 1
_SAVED_APART = {"simulated_", "scores_", "ranking_", "clients_", "n_iter_", "n_features_in_"}


class SavedSelection(BaseSelector):
    """A selection read by :func:`load_selection`. It stays as it is, even through `fit`.

    Parameters
    ----------
    n_features_to_select : int, float or None
        How much of the ranking to keep; at first, as much as the saved selector kept.

    Attributes
    ----------
    selector_ : dict
        The class and parameters of the selector that made the selection.
    privacy_spent_ : PrivacySpent or None
        Its guarantee, if the fit was private. `clients_`, `history_`, `feature_names_in_` and every
        attribute of numbers, such as `ranking_`, `gains_` and `curves_`, are also that selector's.
    """

    _parameter_constraints = {
        "n_features_to_select": [
            *BaseSelector._parameter_constraints["n_features_to_select"],
            Interval(Integral, 0, None, closed="left"),  # 0 if the search found nothing
        ]
    }

    selector_: dict[str, Any]
    privacy_spent_: PrivacySpent | None
    feature_names_in_: Array

    def fit(self, X: Any, y: Any = None, client_ids: Any = None, *, Y: Any = None) -> Self:
        """Do nothing, so that a pipeline can fit its later steps on the saved columns."""
        check_is_fitted(self, msg="A SavedSelection comes from load_selection, not from fit.")
        return self

    def _score_features(self, X: Matrix, Y: Matrix, clients: Mapping[Any, Array]) -> Array:
        return self.scores_

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.input_tags.allow_nan = False, True
        return tags


def save_selection(selector: BaseSelector, path: str | os.PathLike[str]) -> None:
    """Write a fitted selector's result, parameters and history as versioned JSON.

    The file is replaced whole or not at all. It holds no rows and no pickle.

    Parameters
    ----------
    selector : BaseSelector
        Any fitted selector of this package, or a subclass of its base classes.
    path : str or path-like
        The file to write.

    Notes
    -----
    The file has these keys:

    `format`, `version`, `skfedfs`, `checksum`
        ``"skfedfs-selection"``, 1, the version that wrote it, and a digest of all other values.
    `selected`
        The selected features, best first, by name or else by position.
    `selector`
        The class and parameters, from which nothing is built.
    `privacy_spent`, `clients`, `n_iter`, `history`
        The fitted attributes of those names, with `left_out` as pairs and null for what is unknown.
    `reading`, `lacking`, `site_files`
        As in :func:`save_pipeline`.
    `feature_names`, `scores`, `ranking`
        One entry for every feature.
    `attributes`
        The other fitted attributes of numbers, such as `gains_` and `curves_`.

    Examples
    --------
    >>> import tempfile
    >>> from skfedfs import FederatedForwardSelector
    >>> from skfedfs.datasets import load_digit_segments
    >>> digits = load_digit_segments()
    >>> selector = FederatedForwardSelector(10).fit(digits.data, digits.target)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_selection(selector, f"{folder}/selection.json")
    ...     load_selection(f"{folder}/selection.json").transform(digits.data).shape
    (1797, 10)
    """
    write_document(to_document(selector), path)


def load_selection(path: str | os.PathLike[str]) -> SavedSelection:
    """Read a file written by :func:`save_selection` or ``skfedfs select``.

    Parameters
    ----------
    path : str or path-like
        The file to read.

    Returns
    -------
    selection : SavedSelection
        A fitted transformer. It finds the columns of a DataFrame by name.
    """
    return from_document(read_document(path, "selection"), str(path))


def to_document(selector: BaseSelector) -> dict[str, Any]:
    """Describe a fitted selector in JSON values."""
    if not isinstance(selector, BaseSelector):
        raise TypeError(f"Only a skfedfs selector can be saved, not a {type(selector).__name__}.")
    check_is_fitted(selector)
    names = getattr(selector, "feature_names_in_", None)
    best = best_first(selector)
    saved = isinstance(selector, SavedSelection)
    return {
        "format": _FORMAT,
        "version": _VERSION,
        "skfedfs": __version__,
        "selected": (best if names is None else names[best]).tolist(),
        "selector": selector.selector_ if saved else to_config(selector, strict=False),
        **record_of(selector),
        **source_of(selector),
        "feature_names": None if names is None else names.tolist(),
        "scores": selector.scores_.tolist(),
        "ranking": selector.ranking_.tolist(),
        "attributes": {
            name: _described(np.asarray(value))
            for name, value in vars(selector).items()
            if _is_further_attribute(name) and _holds_numbers(value)
        },
    }


def _is_further_attribute(name: str) -> bool:
    return name.endswith("_") and name[0] != "_" and name not in _SAVED_APART


def _holds_numbers(value: Any) -> bool:
    return isinstance(value, np.ndarray | Real) and np.asarray(value).dtype.kind in "biuf"


def _described(array: Array) -> dict[str, Any]:
    values = [x if math.isfinite(x) else str(x) for x in array.ravel().tolist()]
    return {"type": array.dtype.name, "shape": list(array.shape), "values": values}


def from_document(document: Any, source: str) -> SavedSelection:
    """Check what `to_document` made, and return it as a fitted transformer."""
    return open_document(document, source, "selection", _VERSION, _restore)


def _restore(document: dict[str, Any]) -> SavedSelection:
    scores = np.asarray_chkfinite(document["scores"], dtype=np.float64)
    ranking, names = np.array(document["ranking"]), document["feature_names"]
    if scores.ndim != 1 or sorted(ranking.tolist()) != list(range(1, len(scores) + 1)):
        raise ValueError("its ranking does not give each scored column one place")
    if names is not None and (len(names) != len(scores) or {type(n) for n in names} != {str}):
        raise ValueError("it does not have one name for each column")
    selected = document["selected"]
    best = np.argsort(ranking)[: len(selected)].tolist()
    if selected != (best if names is None else [names[j] for j in best]):
        raise ValueError("its selected columns are not the top of its ranking")

    selection = SavedSelection(len(selected))
    for name, each in document.get("attributes", {}).items():
        array = np.array(each["values"], dtype=each["type"]).reshape(each["shape"])
        if not (_is_further_attribute(name) and _holds_numbers(array)):
            raise ValueError(f"{name!r} is no attribute of numbers")
        setattr(selection, name, array if array.ndim else array.item())
    selection.scores_, selection.ranking_ = scores, ranking.astype(np.intp)
    selection.n_features_in_ = len(scores)
    if names is not None:
        selection.feature_names_in_ = np.array(names, dtype=object)
    selection.selector_ = dict(document["selector"])
    restore_record(selection, document)
    restore_source(selection, document)
    find_by_name(selection)
    return selection
