"""What a classifier predicts from its logits."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from skfedfs._utils import Array, Matrix
from skfedfs._validation import check_features
from skfedfs.classifiers._targets import TargetFormat


class LogitPredictions(ABC):
    """Turns a logit for each label or class into probabilities and labels."""

    classes_: Array
    multilabel_: bool
    #: The values for off and on in which a label matrix is predicted.
    _spelling: Array = np.array([0, 1])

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
        return self._decode(self.predict_proba(X))

    @abstractmethod
    def _logits(self, X: Matrix) -> Array:
        """Return a column for each label or class, for checked rows."""

    @property
    def _binary(self) -> bool:
        return not self.multilabel_ and len(self.classes_) == 2

    def _rows(self, X: Any) -> Matrix:
        check_is_fitted(self)
        return check_features(self, X, reset=False, own_type=True)

    def _decode(self, chances: Array) -> Array:
        spelling = self._spelling if self.multilabel_ else None
        return TargetFormat(self.classes_, spelling).decode(chances)

    def _apply(self, X: Matrix) -> Matrix:
        return probabilities(self._logits(X), not self.multilabel_)


def probabilities(logits: Array, multiclass: bool) -> Array:
    """Apply the softmax to each row, or the logistic function to each entry."""
    if not multiclass:
        return expit(logits)
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)
