"""Reading the format "skfedfs-classifier", which holds an AFC classifier alone."""

from typing import Any

import numpy as np

from skfedfs._config import from_config
from skfedfs._targets import TargetFormat
from skfedfs.classifiers import FederatedAFCClassifier
from skfedfs.federation import Setting, restore
from skfedfs.io._names import find_by_name, name_fitted
from skfedfs.io._record import (
    open_document,
    restore_record,
    restore_source,
)

FORMAT = "skfedfs-classifier"
_VERSION = 1


def from_document(document: Any, source: str) -> FederatedAFCClassifier:
    """Check the document, and return it as a fitted classifier."""
    return open_document(document, source, "classifier", _VERSION, _restore)


def _restore(document: dict[str, Any]) -> FederatedAFCClassifier:
    model = from_config(document["classifier"], allowed=())
    if not isinstance(model, FederatedAFCClassifier):
        raise ValueError("it describes another estimator")
    features, labels = document["feature_names"], document["label_names"]
    if {type(name) for name in [*features, *labels]} != {str}:
        raise ValueError("its names are not text")
    coefs, intercepts = (
        [np.asarray_chkfinite(layer, dtype=np.float64) for layer in document[key]]
        for key in ("coefs", "intercepts")
    )
    hidden = [] if model.hidden_layer_size is None else [model.hidden_layer_size]
    inputs, outputs = [len(features), *hidden], [*hidden, len(labels)]
    shapes = [*zip(inputs, outputs, strict=True), *zip(outputs, strict=True)]
    if [layer.shape for layer in coefs + intercepts] != shapes:
        raise ValueError("its weights do not fit its columns and labels")

    multiclass, mechanism = (
        not document["multilabel"],
        "gaussian" if document["unit_rows"] else None,
    )
    layers = {"coef": coefs, "intercept": intercepts}
    arrays = {f"{name}{i}": a for name, each in layers.items() for i, a in enumerate(each)}
    restore(model, arrays, Setting(len(features), len(labels), multiclass, mechanism))
    name_fitted(model, features, TargetFormat.named(labels, multiclass))
    restore_record(model, document)
    restore_source(model, document)
    find_by_name(model)
    return model
