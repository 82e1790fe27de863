"""Feature election: clients nominate columns, and the server counts their votes."""

import warnings
from math import ceil
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from skfedfs._data import Data
from skfedfs._utils import SPARSE_BELOW, Array, Matrix, dense, varying_columns
from skfedfs._validation import HasMethods
from skfedfs.baselines._linear import compact
from skfedfs.baselines._local import fit_at_client, quiet_constant_columns, read_scores
from skfedfs.baselines._one_round import AveragedRound
from skfedfs.baselines._reconstruction import Reconstruction
from skfedfs.federation import Arrays, Federation, Setting
from skfedfs.selectors import BaseFederatedSelector

#: Added to the score of a column that any client nominates, and again if all do.
_TIER = 2.0


class FeatureElectionSelector(Reconstruction, BaseFederatedSelector):
    """Feature election, as in Flower's example of that name, for several labels.

    Each client nominates the columns that its own selector keeps, and scales their scores to
    [0, 1]. The columns that every client nominates come first, then those that some do, each by
    the average of those scores by row count.

    The original [1]_ takes one label and gives a set, which :meth:`elect` returns. Several labels
    and the order within the set are our extension, so this counts as a reconstruction.

    Parameters
    ----------
    n_features_to_select : int, float or None, default=None
        A count, a share of the features, or None for half.
    estimator : estimator, default=None
        A client's selector, read as by :class:`PerClientSelector`. It nominates its
        ``get_support()``, or else the columns that score above 1e-6. The default is the
        original's: a lasso with ``alpha=0.01`` on the client's standardised columns.
    federation : Federation, default=None
        What happens between the clients and the server. Privacy noise is refused.
    n_jobs : int, default=None
        How many clients work at once.
    random_state : int, RandomState or None, default=None
        Gives each client its own seed for every ``random_state`` that `estimator` leaves at None.
    verbose : int, default=0
        Whether to show a progress bar.

    References
    ----------
    .. [1] I. Christofilogiannis, G. Valavanis, A. Shevtsov, I. Lamprou and S. Ioannidis, "FLASH:
       A Framework for Federated Learning with Attribute Selection and Hyperparameter
       Optimization", FLTA, 2025, doi:10.1109/FLTA67013.2025.11336571. Ours follows
       ``examples/feature-election`` in Flower's repository.

    Examples
    --------
    >>> import numpy as np
    >>> from skfedfs.baselines import FeatureElectionSelector
    >>> X = np.random.default_rng(0).random((200, 8))
    >>> selector = FeatureElectionSelector(2)
    >>> selector.fit(X, X[:, [3, 6]] > 0.5, np.arange(200) % 4).get_support(indices=True)
    array([3, 6])
    """

    _parameter_constraints = {
        **BaseFederatedSelector._parameter_constraints,
        "estimator": [HasMethods(["fit"]), None],
    }

    def __init__(
        self,
        n_features_to_select: float | None = None,
        *,
        estimator: Any = None,
        federation: Federation | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.estimator = estimator
        self.federation = federation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def elect(self, freedom_degree: float) -> Array:
        """Return the original's set of columns.

        Parameters
        ----------
        freedom_degree : float
            The share of the disputed columns to add to the unanimous ones: 0 gives the
            intersection of the clients' choices, and 1 their union.

        Returns
        -------
        support : ndarray of shape (n_features,)
            A mask.
        """
        check_is_fitted(self)
        if not 0 <= freedom_degree <= 1:
            raise ValueError(f"freedom_degree must be from 0 to 1, not {freedom_degree!r}.")
        unanimous, nominated = ((self.scores_ > n * _TIER - 0.5).sum() for n in (2, 1))
        return self.ranking_ <= unanimous + ceil(freedom_degree * (nominated - unanimous))

    def _make_method(self, setting: Setting) -> AveragedRound:
        return _Election(setting, self.estimator)

    def _score(self, data: Data) -> Array:
        with quiet_constant_columns():
            if self.estimator is None:  # the original's 1,000 iterations are part of the method
                warnings.filterwarnings("ignore", category=ConvergenceWarning)
            return super()._score(data)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator):
            tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        return tags


class _Election(AveragedRound):
    def __init__(self, setting: Setting, estimator: Any) -> None:
        # Votes against are sent too, since only a sum of zeros survives rounding exactly.
        super().__init__(dict.fromkeys(["for", "against", "scores"], (setting.n_features,)))
        self.estimator = estimator

    def memory(self, sizes: list[int], n_workers: int, density: float | None) -> float:
        stored = 1.0 if density is None else min(1.0, density / SPARSE_BELOW)
        return 24 * n_workers * max(sizes) * self.shapes["for"][0] * stored

    def upload(self, X: Matrix, Y: Matrix, rng: np.random.Generator) -> Arrays:
        d, varying = X.shape[1], varying_columns(X)
        if not (varying.any() and varying_columns(Y).any()):
            return {name: np.zeros(d) for name in self.shapes}  # it abstains
        if self.estimator is None:
            X = compact(X)
            X = StandardScaler(with_mean=isinstance(X, np.ndarray)).fit_transform(X)
            lasso = Lasso(alpha=0.01, random_state=0)  # or it draws an unused seed from NumPy's
            fits = [lasso.fit(X, dense(Y[:, varying_columns(Y)]))]
        else:
            fits = fit_at_client(self.estimator, X, Y, rng)
        each = [np.nan_to_num(read_scores(fit, d), posinf=1e300, neginf=-1e300) for fit in fits]
        masks = [
            fit.get_support() if hasattr(fit, "get_support") else scores > 1e-6
            for fit, scores in zip(fits, each, strict=True)
        ]
        chosen, scores = np.any(masks, axis=0) & varying, np.mean(each, axis=0)
        if not chosen.any():
            chosen[np.where(varying, scores, -np.inf).argmax()] = True
        low, span, scaled = scores[chosen].min(), np.ptp(scores[chosen]), np.zeros(d)
        scaled[chosen] = (scores[chosen] - low) / span if span else 1.0
        return {"for": chosen.astype(float), "against": (~chosen).astype(float), "scores": scaled}

    def score(self, average: Arrays) -> Array:
        nominated = average["for"] > 0
        tiers = nominated * (1 + (average["against"] <= 0))
        return _TIER * tiers + np.clip(average["scores"], 0, 1)
