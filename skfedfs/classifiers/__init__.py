"""Classifiers for label matrices and for classes."""

from skfedfs.classifiers._base import BaseFederatedClassifier
from skfedfs.classifiers.afc._classifier import FederatedAFCClassifier
from skfedfs.classifiers.logistic._classifier import FederatedLogisticRegression
from skfedfs.classifiers.mlknn._classifier import MLkNN
from skfedfs.classifiers.mlknn._neighbors import NeighborIndex as NeighborIndex

__all__ = [
    "BaseFederatedClassifier",
    "FederatedAFCClassifier",
    "FederatedLogisticRegression",
    "MLkNN",
]
