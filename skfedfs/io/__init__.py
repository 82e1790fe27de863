"""Results as versioned JSON, which loads as a fitted estimator."""

from skfedfs.io._apply import predict_file, transform_file
from skfedfs.io._csv import write_frame as write_frame
from skfedfs.io._export import export_model
from skfedfs.io._names import make_own as make_own
from skfedfs.io._names import steps_in as steps_in
from skfedfs.io._pipeline import save_pipeline
from skfedfs.io._results import from_document as from_document
from skfedfs.io._results import load_classifier, load_pipeline, save_classifier
from skfedfs.io._results import save_result as save_result
from skfedfs.io._results import to_document as to_document
from skfedfs.io._selection import SavedSelection, load_selection, save_selection
from skfedfs.io._validate import validate_file

__all__ = [
    "SavedSelection",
    "export_model",
    "load_classifier",
    "load_pipeline",
    "load_selection",
    "predict_file",
    "save_classifier",
    "save_pipeline",
    "save_selection",
    "transform_file",
    "validate_file",
]
