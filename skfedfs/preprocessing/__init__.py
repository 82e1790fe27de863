"""Filling gaps and scaling columns, as the pooled rows would."""

from skfedfs.preprocessing._base import BaseFederatedTransformer
from skfedfs.preprocessing._imputer import FederatedImputer
from skfedfs.preprocessing._scaler import FederatedScaler

__all__ = ["BaseFederatedTransformer", "FederatedImputer", "FederatedScaler"]
