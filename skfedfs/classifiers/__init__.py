"""Classifiers for label matrices and for classes."""

from skfedfs.classifiers._spelling import answer_as as answer_as
from skfedfs.classifiers._targets import TargetFormat as TargetFormat
from skfedfs.classifiers._targets import label_numbers as label_numbers
from skfedfs.classifiers.afc._classifier import FederatedAFCClassifier
from skfedfs.classifiers.logistic._classifier import FederatedLogisticRegression
from skfedfs.classifiers.mlknn._classifier import MLkNN
from skfedfs.classifiers.mlknn._neighbors import NeighborIndex as NeighborIndex

__all__ = ["FederatedAFCClassifier", "FederatedLogisticRegression", "MLkNN"]
