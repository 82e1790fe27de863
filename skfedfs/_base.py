"""The one `fit`: it checks the input, and calls a hook."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from skfedfs._data import Data
from skfedfs._validation import check_fit_input


class ClientEstimator(BaseEstimator, ABC):
    """An estimator whose rows belong to clients."""

    __metadata_request__fit = {"client_ids": True}

    #: Whether Y may hold NaN, for a label that a row does not record.
    takes_unrecorded = False
    #: Whether X may stay in its own type of number, because it is read in blocks.
    keeps_dtype = False
    #: Whether rows may have weights. Its client halves then get them as the keyword `weights`.
    takes_weights = False

    n_features_in_: int
    feature_names_in_: np.ndarray

    def fit(self, X: Any, y: Any = None, client_ids: Any = None, *, Y: Any = None) -> Self:
        """Learn from the rows of all clients, in this process.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows of all clients.
        y : {array-like, sparse matrix} of shape (n_samples, n_labels) or (n_samples,)
            A label matrix of 0/1, -1/+1 or booleans, or one class per row. The imputer and the
            scaler need none.
        client_ids : array-like of shape (n_samples,), default=None
            The client that holds each row, as integers or strings. None means one client.
        Y : {array-like, sparse matrix}, default=None
            Another name for `y`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        return self._check_and_fit(X, y, Y, client_ids)

    @abstractmethod
    def _fit(self, data: Data) -> None:
        """Set the fitted attributes."""

    def _check_and_fit(self, X: Any, y: Any, Y: Any, client_ids: Any, **by_row: Any) -> Self:
        """Fit on what `fit` was given. X may be `Data`, which holds all the rest."""
        if y is not None and Y is not None:
            raise TypeError("The labels were given twice, as y and as Y.")
        self._validate_params()
        self._forget()
        try:
            if isinstance(X, Data):
                self.n_features_in_ = X.X.shape[1]
                if X.feature_names is not None:
                    self.feature_names_in_ = np.array(X.feature_names, dtype=object)
            else:
                takes = {"own_type": self.keeps_dtype, "unrecorded": self.takes_unrecorded}
                X = check_fit_input(self, X, Y if y is None else y, client_ids, **takes, **by_row)
            self._fit(X)
        except BaseException:
            self._forget()  # a failed fit leaves neither an old result nor half of a new one
            raise
        return self

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
