"""What every federated estimator shares: its common parameters, and a fit in one process."""

from numbers import Integral
from typing import Any, Self

from skfedfs._base import ClientEstimator
from skfedfs._data import Data
from skfedfs.federation.engine._random import draw_seed
from skfedfs.federation.parts._federation import Federation
from skfedfs.federation.parts._part import require_parts
from skfedfs.federation.simulation._simulate import simulate


class FederatedEstimator(ClientEstimator):
    """Declares the common parameters, and fits with every client in this process."""

    _parameter_constraints: dict[str, list[Any]] = {
        "federation": [Federation, None],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    federation: Any
    n_jobs: int | None
    random_state: Any
    verbose: int

    def set_params(self, **params: Any) -> Self:
        """Set parameters, those of the federation and its parts too, and return the estimator."""
        require_parts(self, params)
        return super().set_params(**params)

    def _checked_federation(self) -> Federation:
        federation = Federation() if self.federation is None else self.federation
        federation._check()
        return federation

    def _fit(self, data: Data) -> None:
        self._simulate(data)

    def _simulate(self, data: Data) -> None:
        fitted = simulate(self, data, seed=draw_seed(self.random_state), n_jobs=self.n_jobs)
        self.__dict__.update(vars(fitted))


class WeightedEstimator(FederatedEstimator):
    """A federated estimator whose `fit` takes `sample_weight`."""

    takes_weights = True

    def fit(
        self,
        X: Any,
        y: Any = None,
        client_ids: Any = None,
        *,
        sample_weight: Any = None,
        Y: Any = None,
    ) -> Self:
        """Learn from the rows of all clients, in this process.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows of all clients.
        y : {array-like, sparse matrix} of shape (n_samples, n_labels) or (n_samples,)
            A label matrix of 0/1, -1/+1 or booleans, with NaN for "not recorded", or one class per
            row. The imputer and the scaler need none.
        client_ids : array-like of shape (n_samples,), default=None
            The client that holds each row, as integers or strings. None means one client.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts. A private fit refuses weights.
        Y : {array-like, sparse matrix}, default=None
            Another name for `y`.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        return self._check_and_fit(X, y, Y, client_ids, sample_weight=sample_weight)
