"""A fitted pipeline or search, and how its files were read, as one JSON document."""

import os
import warnings
from collections.abc import Container
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from skfedfs._config import from_config, to_config
from skfedfs._targets import TargetFormat, label_numbers
from skfedfs._version import __version__
from skfedfs.federation import Setting, Step, check_arrays, restore, steps_of
from skfedfs.io import _search
from skfedfs.io._names import find_by_name, name_fitted, pipeline_of
from skfedfs.io._record import (
    open_document,
    record_of,
    restore_record,
    restore_source,
    source_of,
    write_document,
)
from skfedfs.model_selection import FederatedGridSearchCV

FORMAT = "skfedfs-pipeline"
_VERSION = 1
_FACTS = ("n_features", "n_labels", "multiclass", "mechanism", "encrypted", "unrecorded", "sparse")


def save_pipeline(estimator: Any, path: str | os.PathLike[str], data: Bunch | None = None) -> None:
    """Write a fitted pipeline, search or single federated estimator as versioned JSON.

    The file is replaced whole or not at all. It holds no rows and no pickle, so an ``MLkNN`` is
    saved unfitted.

    Parameters
    ----------
    estimator : estimator
        A :class:`~skfedfs.model_selection.FederatedGridSearchCV`, a ``Pipeline`` of federated
        steps, or one such step.
    path : str or path-like
        The file to write.
    data : Bunch, default=None
        What :func:`~skfedfs.datasets.load_files` returned for the fit. Its names, and the options
        with which it was read, are saved too, so that ``skfedfs predict`` can read a raw file.

    Notes
    -----
    The file has these keys. A site's own copy also holds that site's scores and intercepts, which
    no one else was sent.

    `format`, `version`, `skfedfs`, `checksum`
        ``"skfedfs-pipeline"``, 1, the version that wrote it, and a digest of all other values.
    `feature_names`, `label_names`, `classes`, `spelling`
        The names, if known, and how predictions are spelt.
    `reading`, `lacking`, `site_files`
        How the files were read, what each site did not record, and the site files used.
    `estimator`
        The classes and parameters of the steps. Only skfedfs's own and :doc:`registered
        </guide/extending>` classes are built.
    `steps`
        For each step its widths, its record, and its result as arrays, which are checked on
        loading.
    `search`
        The search's parameters, scores and evidence, or null.
    `record`
        The clients, the rounds and the privacy spent.

    Examples
    --------
    >>> import tempfile
    >>> from sklearn.pipeline import make_pipeline
    >>> from skfedfs import FederatedLogisticRegression, FederatedScaler
    >>> from skfedfs.io import load_pipeline
    >>> pipe = make_pipeline(FederatedScaler(), FederatedLogisticRegression())
    >>> pipe = pipe.fit([[1], [2], [8], [9]], ["low", "low", "high", "high"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_pipeline(pipe, f"{folder}/study.json")
    ...     load_pipeline(f"{folder}/study.json").predict([[7]]).tolist()
    ['high']
    """
    document = to_document(estimator)
    if data is not None:
        words = [each for each in document["classes"] or () if isinstance(each, str)]
        for kind, own, given in [
            ("columns", document["feature_names"] or [], list(data.feature_names)),
            ("labels", document["label_names"] or words, list(data.target_names)),
        ]:
            if own != given and sorted(own) == sorted(given):
                raise ValueError(f"data has the {kind} in another order than the fit had.")
        names = {"feature_names": list(data.feature_names), "label_names": list(data.target_names)}
        named = _restore(document | names, None)
        named.reading_, named.lacking_ = data.get("options"), data.get("lacking")
        named.site_files_ = data.get("site_files", [])
        document = to_document(named)
    if (pipeline := pipeline_of(estimator)) is not None:
        last = steps_of(pipeline)[-1][1]
        if not isinstance(last, Step) and last.__sklearn_is_fitted__():
            warnings.warn("MLkNN holds rows, so it is saved unfitted.", stacklevel=2)
    write_document(document, path)


def to_document(estimator: Any) -> dict[str, Any]:
    """Describe a fitted pipeline, search or step in JSON values."""
    searched = isinstance(estimator, FederatedGridSearchCV)
    if searched:
        check_is_fitted(estimator)
    pipeline = pipeline_of(estimator)
    steps = [] if pipeline is None else [s for _, s in steps_of(pipeline) if isinstance(s, Step)]
    for step in steps:
        check_is_fitted(step)
    first = steps[0] if steps else estimator
    features, labels = getattr(first, "feature_names_in_", None), None
    if hasattr(estimator, "label_names_"):
        labels = estimator.label_names_.tolist()
    model: Any = estimator if searched else steps[-1]
    spelling = model.target_.spelling if is_classifier(model) else None
    return {
        "format": FORMAT,
        "version": _VERSION,
        "skfedfs": __version__,
        "feature_names": None if features is None else features.tolist(),
        "label_names": labels,
        "classes": model.classes_.tolist() if is_classifier(model) else None,
        "spelling": None if spelling is None else spelling.tolist(),
        **source_of(estimator),
        "record": record_of(estimator) if hasattr(estimator, "history_") else None,
        "estimator": None if pipeline is None else to_config(pipeline, lasting=True),
        "search": _search.to_part(estimator) if searched else None,
        "steps": [_describe(step) for step in steps],
    }


def _describe(step: Any) -> dict[str, Any]:
    parts = {client: part.tolist() for client, part in step.own_parts.items()}
    own = {"own": {"home": step.home, "parts": parts}} if parts else {}
    return own | {
        "setting": {name: getattr(step.setting_, name) for name in _FACTS},
        "record": record_of(step),
        "result": {
            name: {"shape": list(array.shape), "values": array.ravel().tolist()}
            for name, array in step._export().items()
        },
    }


def from_document(document: Any, source: str, allowed: Container[str] | None = None) -> Any:
    """Check what `to_document` made, and return the fitted estimator."""
    return open_document(document, source, "pipeline", _VERSION, lambda d: _restore(d, allowed))


def _restore(document: dict[str, Any], allowed: Container[str] | None) -> Any:
    features, labels = document["feature_names"], document["label_names"]
    if not all(isinstance(name, str) for name in [*(features or ()), *(labels or ())]):
        raise ValueError("its names are not text")
    estimator = None
    if document["estimator"] is not None:
        estimator = from_config(document["estimator"], allowed)
        _restore_steps(estimator, document)
    if document["search"] is not None:
        estimator = _search.from_part(document["search"], estimator, allowed)
    if estimator is None:
        raise ValueError("it holds no estimator")
    if document["record"] is not None:
        restore_record(estimator, document["record"])
    restore_source(estimator, document)
    name_fitted(estimator, features, _target(document))
    find_by_name(estimator)
    return estimator


def _target(document: dict[str, Any]) -> TargetFormat | None:
    names, classes = document["label_names"] and tuple(document["label_names"]), document["classes"]
    facts = document["search"] or document["steps"][-1]["setting"]
    if classes is None:  # it has no model
        return TargetFormat.named(names, facts["multiclass"]) if names else None
    if facts["multiclass"]:
        return TargetFormat(np.array(classes), None, names)
    return TargetFormat(
        label_numbers(len(classes)), np.array(document["spelling"] or [0, 1]), names
    )


def _restore_steps(estimator: Any, document: dict[str, Any]) -> None:
    steps: list[Any] = [step for _, step in steps_of(estimator) if isinstance(step, Step)]
    names = document["feature_names"] and tuple(document["feature_names"])
    width = len(names) if names else document["steps"][0]["setting"]["n_features"]
    if len(steps) != len(document["steps"]):
        raise ValueError("it does not have one result for each step")
    for step, saved in zip(steps, document["steps"], strict=True):
        setting = replace(Setting(**saved["setting"]), feature_names=names)
        if setting.n_features != width:
            raise ValueError("a step does not fit the columns that reach it")
        arrays = {
            name: np.array(each["values"], dtype=np.float64).reshape(each["shape"])
            for name, each in saved["result"].items()
        }
        step._validate_params()
        restore(step, arrays, setting)
        restore_record(step, saved["record"])
        if "own" in saved:
            _restore_own(step, saved["own"], setting.n_labels)
        output = step.output_setting(setting)
        names, width = output.feature_names, output.n_features
    if is_classifier(steps[-1]) and len(document["classes"]) != setting.n_labels:
        raise ValueError("its classes do not fit its model")


def _restore_own(step: Step, own: dict[str, Any], n_labels: int) -> None:
    parts = {client: np.array(part, dtype=np.float64) for client, part in own["parts"].items()}
    check_arrays(parts, dict.fromkeys(parts, (n_labels,)))
    if not is_classifier(step) or own["home"] not in (None, *parts):
        raise ValueError("its sites' own parts do not fit its model")
    step.own_parts, step.home = parts, own["home"]
