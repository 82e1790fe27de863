"""The multi-label k-nearest-neighbours classifier."""

import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skfedfs._utils import Array, Matrix
from skfedfs._validation import COUNT, POSITIVE, check_features, check_fit_input
from skfedfs.classifiers.mlknn._neighbors import NeighborIndex
from skfedfs.federation import Disclosure


class MLkNN(ClassifierMixin, BaseEstimator):
    r"""Multi-label k-nearest neighbours (ML-kNN).

    For each label, count how many of a row's `k` nearest training rows carry it, and apply
    Bayes' rule to that count :math:`c`:

    .. math::

        P(y = 1 \mid c) = \frac{P(y = 1) P(c \mid y = 1)}
                               {P(y = 1) P(c \mid y = 1) + P(y = 0) P(c \mid y = 0)}

    The terms on the right are smoothed frequencies among the training rows [1]_.

    Parameters
    ----------
    k : int, default=10
        Number of neighbours. With `k` or fewer training rows, all the other rows are used and
        `fit` warns.

    s : float, default=1.0
        Smoothing, added to every frequency. 1 is Laplace smoothing.

    Attributes
    ----------
    classes_ : ndarray of shape (n_labels,)
        The classes of a 1-D target, or the column numbers of a label matrix.

    k_ : int
        Number of neighbours in use.

    prior_ : ndarray of shape (n_labels,)
        Smoothed frequency of each label.

    posterior_ : ndarray of shape (n_labels, k + 1)
        Probability of each label, given how many neighbours carry it.

    n_features_in_ : int
        Number of features seen in `fit`.

    feature_names_in_ : ndarray of shape (n_features,)
        Names of those features, if X had string column names.

    Notes
    -----
    Distances are Euclidean. Of equally distant training rows the earlier one is nearer, for dense
    and sparse input alike. A training row is never its own neighbour, but its duplicates are.
    The fitted classifier holds the training rows: it is not federated.

    References
    ----------
    .. [1] M.-L. Zhang and Z.-H. Zhou, "ML-KNN: A lazy learning approach to multi-label
       learning", Pattern Recognition 40(7), 2007.

    Examples
    --------
    >>> from skfedfs import MLkNN
    >>> X = [[0], [1], [10], [11]]
    >>> Y = [[1, 1], [0, 1], [1, 0], [0, 0]]
    >>> model = MLkNN(k=1).fit(X, Y)
    >>> model.predict_proba([[0.1]])
    array([[0.25, 0.75]])
    >>> model.predict([[0.1]])
    array([[0, 1]])
    """

    _parameter_constraints = {"k": [COUNT], "s": [POSITIVE]}
    disclosure = Disclosure(
        "predicts from similar rows", "nothing: the model is fitted here, and stays here"
    )

    def __init__(self, k: int = 10, s: float = 1.0) -> None:
        self.k = k
        self.s = s

    def fit(self, X: Any, y: Any) -> Self:
        """Learn how a label's count among the neighbours relates to the label.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows.

        y : {array-like, sparse matrix} of shape (n_samples, n_labels) or (n_samples,)
            A label matrix (0/1, -1/+1 or boolean), or one class per row.

        Returns
        -------
        self : MLkNN
            The fitted classifier.
        """
        self._validate_params()
        self.__dict__.pop("posterior_", None)  # a failed fit must not leave an old model in use
        data = check_fit_input(self, X, y)
        assert data.target is not None
        X, Y = data.X, data.Y
        n_samples, n_labels = Y.shape
        self._target, self.classes_ = data.target, data.target.classes
        self.k_ = min(int(self.k), n_samples - 1)
        if self.k_ < self.k:
            warnings.warn(
                f"k={self.k} needs {self.k + 1} training rows, but there are {n_samples}. "
                f"Using k={self.k_}.",
                stacklevel=2,
            )
        self._labels = sparse.csr_array(Y, dtype=np.int32)
        self._index = NeighborIndex(X, self.k_)

        counts = self._count_labels(self._index.query_training_rows(X))
        n_on = np.bincount(self._labels.indices, minlength=n_labels)
        on = self._histogram(counts.multiply(self._labels), n_on)
        off = self._histogram(counts, np.full(n_labels, n_samples)) - on
        self.prior_ = (self.s + n_on) / (2 * self.s + n_samples)
        joint_on, joint_off = (
            (self.s + table.sum(axis=1, keepdims=True)) * self._smooth(table) for table in (on, off)
        )
        self.posterior_ = joint_on / (joint_on + joint_off)
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return the posterior probability of each label.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to label.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_labels)
            One column per label. After a fit on classes, each row is scaled to sum to one.
        """
        check_is_fitted(self)
        X = check_features(self, X, reset=False)
        counts = self._count_labels(self._index.query(X)).tocoo()
        posterior = np.tile(self.posterior_[:, 0], (X.shape[0], 1))
        posterior[counts.row, counts.col] = self.posterior_[counts.col, counts.data]
        return self._target.probabilities(posterior)

    def predict(self, X: Any) -> Array:
        """Return the labels with a posterior above one half, or the likeliest class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to label.

        Returns
        -------
        y : ndarray of shape (n_samples, n_labels) or (n_samples,)
            Predictions, spelt as the training labels were.
        """
        probabilities = self.predict_proba(X)
        return self._target.decode(probabilities)

    def _count_labels(self, neighbors: Array) -> Matrix:
        """Count each label among each row's neighbours, as a sparse matrix."""
        starts = np.arange(len(neighbors) + 1) * self.k_
        graph = sparse.csr_array(
            (np.ones(neighbors.size, dtype=np.int32), neighbors.ravel(), starts),
            shape=(len(neighbors), self._labels.shape[0]),
        )
        return graph @ self._labels

    def _histogram(self, counts: Matrix, totals: Array) -> Array:
        """For each label, how many of its `totals` rows have each count from 0 to k."""
        entries, width = counts.tocoo(), self.k_ + 1
        cells = entries.col.astype(np.intp) * width + entries.data
        table = np.bincount(cells, minlength=len(totals) * width).reshape(-1, width)
        table[:, 0] = totals - table[:, 1:].sum(axis=1)
        return table

    def _smooth(self, table: Array) -> Array:
        return (self.s + table) / (self.s * table.shape[1] + table.sum(axis=1, keepdims=True))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "posterior_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        tags.classifier_tags.multi_label = True
        return tags
