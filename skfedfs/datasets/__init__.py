"""Multi-label data: read from files, bundled or generated."""

from skfedfs.datasets._digits import load_digit_segments
from skfedfs.datasets._generate import make_federated_multilabel
from skfedfs.datasets._hospitals import make_hospitals
from skfedfs.tables import DataDictionary, load_file, load_files, load_frame, read_dictionary

__all__ = [
    "DataDictionary",
    "load_digit_segments",
    "load_file",
    "load_files",
    "load_frame",
    "make_federated_multilabel",
    "make_hospitals",
    "read_dictionary",
]
