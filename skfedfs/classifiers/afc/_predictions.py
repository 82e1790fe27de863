"""What the fitted layers of the AFC classifier predict."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from skfedfs._rows import blocks
from skfedfs._utils import Array, Matrix
from skfedfs.classifiers._base import BaseFederatedClassifier, probabilities
from skfedfs.classifiers.afc._model import Layers
from skfedfs.classifiers.afc._network import raw_logits, unit_rows


class NetworkPredictions(BaseFederatedClassifier):
    """Labels rows with the final model, or with that of each round."""

    coefs_: list[Array]
    intercepts_: list[Array]
    unit_rows_: bool
    _stages: Sequence[Layers] = ()

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """Give :meth:`predict_proba` after each training round. It needs ``keep_rounds=True``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to label.

        Returns
        -------
        probabilities : iterator of ndarray of shape (n_samples, n_labels)
            One array for each training round, in order.
        """
        X = self._rows(X)
        if not self._stages:
            raise ValueError("The model of each round was not kept. Fit with keep_rounds=True.")
        return (probabilities(self._logits(X, each), not self.multilabel_) for each in self._stages)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Give :meth:`predict` after each training round. It needs ``keep_rounds=True``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to label.

        Returns
        -------
        y : iterator of ndarray of shape (n_samples, n_labels) or (n_samples,)
            One array for each training round, in order.
        """
        chances = self.staged_predict_proba(X)
        return map(self.target_.decode, chances)

    def _logits(self, X: Matrix, layers: Layers | None = None) -> Array:
        coefs, intercepts = layers or (self.coefs_, self.intercepts_)
        logits, start = np.empty((X.shape[0], len(intercepts[-1]))), 0
        for (block,) in blocks(X, width=sum(map(len, intercepts))):
            rows = unit_rows(block) if self.unit_rows_ else block
            with np.errstate(over="ignore", invalid="ignore"):
                logits[start : start + rows.shape[0]] = raw_logits(rows, coefs, intercepts)
            start += rows.shape[0]
        if (overflowed := ~np.isfinite(logits).all(axis=1)).any():
            raise ValueError(
                f"Row {overflowed.argmax()} of X is too large for the model: it overflows."
            )
        return logits
