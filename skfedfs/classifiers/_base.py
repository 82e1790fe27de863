"""The base class of federated classifiers: what they predict from their logits."""

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skfedfs._targets import TargetFormat
from skfedfs._utils import Array, Matrix
from skfedfs._validation import check_client_ids, check_features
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
    thresholds_ : ndarray of shape (n_labels,)
        The probability above which each label, or the second of two classes, is predicted.
    """

    __metadata_request__predict = {"client_ids": True}
    __metadata_request__predict_proba = {"client_ids": True}
    __metadata_request__decision_function = {"client_ids": True}
    __metadata_request__score = {"client_ids": True}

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

    def decision_function(self, X: Any, client_ids: Any = None) -> Array:
        """Return the logits.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to label.
        client_ids : array-like of shape (n_samples,), default=None
            Each row's site, for a model with an intercept for each. A site that this copy does not
            know gets the pooled one. None means no known site, or in a site's own copy that site.

        Returns
        -------
        logits : ndarray of shape (n_samples, n_labels) or (n_samples,)
            One column per label or class. For two classes, the log-odds of the second.
        """
        logits = self._site_logits(self._rows(X), client_ids)
        return logits[:, 1] - logits[:, 0] if self._binary else logits

    def predict_proba(self, X: Any, client_ids: Any = None) -> Array:
        """Return the probability of each label or class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to label.
        client_ids : array-like of shape (n_samples,), default=None
            Each row's site, for a model with an intercept for each. A site that this copy does not
            know gets the pooled one. None means no known site, or in a site's own copy that site.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_labels)
            After a fit on classes, each row sums to one.
        """
        return probabilities(self._site_logits(self._rows(X), client_ids), not self.multilabel_)

    def predict(self, X: Any, client_ids: Any = None) -> Array:
        """Return the labels whose probability is above `thresholds_`, or the likeliest class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to label.
        client_ids : array-like of shape (n_samples,), default=None
            Each row's site, for a model with an intercept for each. A site that this copy does not
            know gets the pooled one. None means no known site, or in a site's own copy that site.

        Returns
        -------
        y : ndarray of shape (n_samples, n_labels) or (n_samples,)
            Predictions, spelt as the training labels were.
        """
        chances = self.predict_proba(X, client_ids)
        if self._binary:
            return self.classes_[(chances[:, 1] > self.thresholds_[1]).astype(np.intp)]
        return self.target_.decode(chances > self.thresholds_ if self.multilabel_ else chances)

    def score(self, X: Any, y: Any, sample_weight: Any = None, client_ids: Any = None) -> float:
        """Return the share of rows whose class, or whose every label, is predicted right.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to label.
        y : array-like of shape (n_samples, n_labels) or (n_samples,)
            Their true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.
        client_ids : array-like of shape (n_samples,), default=None
            As for `predict`.

        Returns
        -------
        accuracy : float
            Between 0 and 1.
        """
        return accuracy_score(y, self.predict(X, client_ids), sample_weight=sample_weight)

    def _site_logits(self, X: Matrix, client_ids: Any) -> Array:
        """Add to the logits the own part of each row's site, which is an intercept."""
        logits = self._logits(X)
        if client_ids is None:
            return logits if self.home is None else logits + self.own_parts[self.home]
        for client, rows in check_client_ids(client_ids, len(logits)).items():
            logits[rows] += self.own_parts.get(str(client), 0.0)
        return logits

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
        self.thresholds_ = np.full(setting.n_labels, 0.5)

    def _apply(self, X: Matrix) -> Matrix:
        return probabilities(self._site_logits(X, None), not self.multilabel_)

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
