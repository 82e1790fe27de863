"""Running a centralised selector at each client, and averaging."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags

from skfedfs._data import Data
from skfedfs._utils import Array, Matrix, varying_columns
from skfedfs._validation import COUNT, HasMethods
from skfedfs.baselines._linear import divide
from skfedfs.baselines._local import fit_at_client, quiet_constant_columns, read_scores
from skfedfs.baselines._one_round import AveragedRound
from skfedfs.federation import Arrays, Federation, Setting
from skfedfs.selectors import BaseFederatedSelector


class PerClientSelector(BaseFederatedSelector):
    """Fit a centralised selector at each client, and average the scores.

    This is how the Fed-MFSDHBCPSO paper federates its centralised baselines. Each client scales its
    scores to [0, 1], and the server averages them by row count. A client that is too small, or
    whose labels or features never vary, sends zeros, which change no feature's place.

    Parameters
    ----------
    estimator : estimator
        A selector of this package, or anything in scikit-learn's style. Its scores are the first
        that it has of ``scores_``, ``feature_importances_``, ``coef_`` (a norm over the labels),
        ``ranking_``, those of its ``estimator_``, and ``get_support()``. If it refuses a label
        matrix, it is fitted to each label in turn and the scaled scores are averaged.
    n_features_to_select : int, float or None, default=None
        A count, a share of the features, or None for half.
    min_rows : int, default=2
        The fewest rows on which `estimator` is fitted.
    federation : Federation, default=None
        What happens between the clients and the server. Privacy noise is refused.
    n_jobs : int, default=None
        How many clients work at once.
    random_state : int, RandomState or None, default=None
        Gives each client its own seed for every ``random_state`` that `estimator` leaves at None.
    verbose : int, default=0
        Whether to show a progress bar.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.feature_selection import SelectKBest
    >>> from skfedfs.baselines import PerClientSelector
    >>> X = np.random.default_rng(0).random((200, 8))
    >>> selector = PerClientSelector(SelectKBest(k="all"), 2)
    >>> selector.fit(X, X[:, [3, 6]] > 0.5, np.arange(200) % 4).get_support(indices=True)
    array([3, 6])
    """

    _parameter_constraints = {
        **BaseFederatedSelector._parameter_constraints,
        "estimator": [HasMethods(["fit"])],
        "min_rows": [COUNT],
    }

    def __init__(
        self,
        estimator: Any,
        n_features_to_select: float | None = None,
        *,
        min_rows: int = 2,
        federation: Federation | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.n_features_to_select = n_features_to_select
        self.min_rows = min_rows
        self.federation = federation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _make_method(self, setting: Setting) -> AveragedRound:
        return _PerClient(setting, self.estimator, self.min_rows)

    def _score(self, data: Data) -> Array:
        with quiet_constant_columns():
            return super()._score(data)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator):
            tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        return tags


class _PerClient(AveragedRound):
    def __init__(self, setting: Setting, estimator: Any, min_rows: int) -> None:
        super().__init__({"scores": (setting.n_features,)})
        self.estimator, self.min_rows = estimator, min_rows

    def upload(self, X: Matrix, Y: Matrix, rng: np.random.Generator) -> Arrays:
        columns, labels = varying_columns(X), varying_columns(Y)
        if X.shape[0] < self.min_rows or not (columns.any() and labels.any()):
            return {"scores": np.zeros(X.shape[1])}
        fits = fit_at_client(self.estimator, X, Y, rng)
        total = sum(_scaled(read_scores(fit, X.shape[1]), columns) for fit in fits)
        return {"scores": np.asarray(total) / len(fits)}

    def score(self, average: Arrays) -> Array:
        return average["scores"]


def _scaled(scores: Array, varying: Array) -> Array:
    """Scale to [0, 1]. Infinity is 1; NaN and constant columns are 0."""
    known = varying & np.isfinite(scores)
    scaled = (varying & (scores == np.inf)).astype(np.float64)
    if known.any():
        low, high = scores[known].min(), scores[known].max()
        if not known.all():  # keep the worst known score above the unknown ones
            low -= 1e-6 * (high - low) or max(1.0, abs(low))
        top = 0.5 if scaled.any() else 1.0
        scaled[known] = top * divide(scores[known] - low, high - low)
    return scaled
