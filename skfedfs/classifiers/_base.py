"""The base class of federated classifiers: what they predict from their logits."""

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skfedfs._targets import TargetFormat
from skfedfs._utils import Array, Matrix
from skfedfs._validation import check_features
from skfedfs.federation import FederatedEstimator, Setting, Step


class BaseFederatedClassifier(ClassifierMixin, FederatedEstimator, Step):
    """Base class of the federated classifiers, for label matrices and for classes.

    A subclass implements ``_make_method``, ``_adopt``, ``_export``, ``_import``, ``_logits`` and
    `parameters_per_label`, as :doc:`/guide/extending` shows. Its constructor has the parameters
    `federation`, `n_jobs`, `random_state` and `verbose`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_labels,)
        The classes of a 1-D target, or the column numbers of a label matrix.
    multilabel_ : bool
        Whether the target was a label matrix.
    """

    role = "classifier"
    budget_weight = 3.0

    target_: TargetFormat

    @property
    def classes_(self) -> Array:
        """The classes of a 1-D target, or the column numbers of a label matrix."""
        return self.target_.classes

    @property
    def multilabel_(self) -> bool:
        """Whether the target was a label matrix."""
        return self.target_.multilabel

    @abstractmethod
    def parameters_per_label(self, setting: Setting) -> int:
        """Count the parameters of one label's model, for a site's ``max_parameters_per_row``."""

    def decision_function(self, X: Any) -> Array:
        """Return the logits.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to label.

        Returns
        -------
        logits : ndarray of shape (n_samples, n_labels) or (n_samples,)
            One column per label or class. For two classes, the log-odds of the second.
        """
        logits = self._logits(self._rows(X))
        return logits[:, 1] - logits[:, 0] if self._binary else logits

    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each label or class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to label.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_labels)
            After a fit on classes, each row sums to one.
        """
        return self._apply(self._rows(X))

    def predict(self, X: Any) -> Array:
        """Return the labels that are more likely than not, or the likeliest class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to label.

        Returns
        -------
        y : ndarray of shape (n_samples, n_labels) or (n_samples,)
            Predictions, spelt as the training labels were.
        """
        chances = self.predict_proba(X)
        return self.target_.decode(chances)

    @abstractmethod
    def _logits(self, X: Matrix) -> Array:
        """Return a column for each label or class, for checked rows."""

    @property
    def _binary(self) -> bool:
        return not self.multilabel_ and len(self.classes_) == 2

    def _rows(self, X: Any) -> Matrix:
        check_is_fitted(self)
        return check_features(self, X, reset=False, own_type=self.keeps_dtype)

    def _begin(self, setting: Setting) -> None:
        super()._begin(setting)
        self.target_ = TargetFormat.plain(setting.n_labels, setting.multiclass)

    def _apply(self, X: Matrix) -> Matrix:
        return probabilities(self._logits(X), not self.multilabel_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        tags.classifier_tags.multi_label = True
        return tags


def probabilities(logits: Array, multiclass: bool) -> Array:
    """Apply the softmax to each row, or the logistic function to each entry."""
    if not multiclass:
        return expit(logits)
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)
