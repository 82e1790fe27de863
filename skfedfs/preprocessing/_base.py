"""The base class of federated transformers."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skfedfs._utils import Array
from skfedfs._validation import check_features
from skfedfs.federation import FederatedEstimator, PrivacyWarning, Setting, Step


class BaseFederatedTransformer(OneToOneFeatureMixin, TransformerMixin, FederatedEstimator, Step):
    """Base class of the federated steps that transform each row by itself.

    A subclass implements ``_make_method``, ``_adopt``, ``_export``, ``_import`` and ``_apply``, as
    :doc:`/guide/extending` shows. Its constructor has the parameters `federation`, `n_jobs`,
    `random_state` and `verbose`. If its output has other columns than its input, it also overrides
    `get_feature_names_out` and `source_columns`.
    """

    role = "transformer"
    budget_weight = 1.0
    takes_unrecorded = keeps_dtype = True

    def fit_transform(self, X: Any, y: Any = None, client_ids: Any = None, **params: Any) -> Any:
        """Learn as `fit` does, and return `X` transformed."""
        return self.fit(X, y, client_ids, **params).transform(X)

    def transform(self, X: Any) -> Any:
        """Transform rows, each by itself.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Any rows with the columns of the fit.

        Returns
        -------
        X : {ndarray, sparse matrix}
            A new matrix of float64.
        """
        check_is_fitted(self)
        return self._apply(check_features(self, X, reset=False))

    def source_columns(self) -> Array | None:
        """Return the input column behind each output column."""
        return np.arange(self.n_features_in_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


def warn_of_hidden(hidden: Array, setting: Setting, outcome: str) -> None:
    """Name the columns whose noisy histograms showed nothing, and say what became of them."""
    if places := np.flatnonzero(hidden).tolist():
        names = [setting.feature_names[j] for j in places] if setting.feature_names else places
        warnings.warn(
            f"The privacy noise hid the values of {len(names)} of the {len(hidden)} columns, such "
            f"as {names[:5]}, so {outcome}. Use more rows, fewer columns or a larger epsilon, and "
            "a secure sum if there is none, so that the clients share one noise. "
            "Sizes must be from 1e-9 to 1e12.",
            PrivacyWarning,
            stacklevel=2,
        )
