"""Results as versioned JSON, which loads as a fitted estimator."""

from skfedfs.io._apply import predict_file, transform_file
from skfedfs.io._names import make_own as make_own
from skfedfs.io._names import steps_in as steps_in
from skfedfs.io._pipeline import save_pipeline
from skfedfs.io._results import from_document as from_document
from skfedfs.io._results import load_classifier, load_pipeline, save_classifier
from skfedfs.io._results import save_result as save_result
from skfedfs.io._results import to_document as to_document
from skfedfs.io._selection import SavedSelection, load_selection, save_selection

__all__ = [
    "SavedSelection",
    "load_classifier",
    "load_pipeline",
    "load_selection",
    "predict_file",
    "save_classifier",
    "save_pipeline",
    "save_selection",
    "transform_file",
]
