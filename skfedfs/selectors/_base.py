"""The base classes of selectors: a ranking, and the columns at its top."""

import copy
import time
import warnings
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skfedfs._advice import option
from skfedfs._base import ClientEstimator
from skfedfs._data import Data
from skfedfs._utils import Array, Matrix, varying_columns
from skfedfs._validation import COUNT, Interval, RealNotInt, by_name
from skfedfs.federation import Arrays, FederatedEstimator, Federation, Setting, Step, check_arrays
from skfedfs.selectors._grouping import Grouping, Names


class BaseSelector(SelectorMixin, ClientEstimator):
    """Base class of every selector: input checks, ranking and the transformer interface.

    A subclass implements ``_score_features(X, Y, clients)``, which returns one finite score per
    column, higher for better. X is float64, dense or CSR; so is Y, of 0 and 1; `clients` maps each
    id to its rows. A constructor of its own must keep the parameter below.

    Parameters
    ----------
    n_features_to_select : int, float or None, default=None
        A count, a share of the features, or None for half.

    Attributes
    ----------
    scores_ : ndarray of shape (n_features,)
        Higher is better.
    ranking_ : ndarray of shape (n_features,)
        Each feature's place, from 1. Ties go to the lower index; constant columns come last.
    clients_ : ndarray
        The ids of the clients, sorted.
    n_iter_ : int
        The number of rounds.
    history_ : list of dict
        A record of each round, ready for ``pandas.DataFrame``.

    Examples
    --------
    >>> import numpy as np
    >>> from skfedfs.selectors import BaseSelector
    >>> class Covariance(BaseSelector):
    ...     def _score_features(self, X, Y, clients):
    ...         return np.linalg.norm(X.T @ (Y - Y.mean(axis=0)), axis=1)
    >>> Covariance(1).fit([[1, 0], [2, 1], [2, 0], [1, 1]], [0, 1, 0, 1]).get_support()
    array([False,  True])
    """

    _parameter_constraints: dict[str, list[Any]] = {
        "n_features_to_select": [COUNT, Interval(RealNotInt, 0, 1, closed="right"), None],
    }

    history_: list[dict[str, Any]]

    def __init__(self, n_features_to_select: Any = None) -> None:
        self.n_features_to_select = n_features_to_select

    def _fit(self, data: Data) -> None:
        X, Y, clients = data.X, data.Y, data.by_client
        if X.shape[0] == 1:
            raise ValueError("Features cannot be ranked from 1 sample.")
        constant = None
        if self._may_inspect_rows():
            if not varying_columns(Y).any():
                raise ValueError(
                    "No label varies: every row has the same labels, or there is only one class."
                )
            constant = ~varying_columns(X)
        self.warn_if_too_many(X.shape[1])
        self._rank(self._score(replace(data, X=self._storage(X, len(clients)))), constant)

    def fit_transform(self, X: Any, y: Any = None, client_ids: Any = None, **params: Any) -> Any:
        """Rank the features as `fit` does, and return the selected columns of `X`."""
        return self.fit(X, y, client_ids, **params).transform(X)

    def transform(self, X: Any) -> Any:
        """Return the selected columns of `X`."""
        return super().transform(by_name(self, X))

    def source_columns(self) -> Array:
        """Return the positions of the selected columns."""
        return self.get_support(indices=True)

    @abstractmethod
    def _score_features(self, X: Matrix, Y: Matrix, clients: Mapping[Any, Array]) -> Array:
        """Return one finite score per column, higher for better."""

    def _score(self, data: Data) -> Array:
        """Return the scores, and keep the record of the fit."""
        start, clients = time.perf_counter(), data.by_client
        scores = self._score_features(data.X, data.Y, clients)
        self.clients_ = np.array(list(clients))
        self.n_iter_ = 1
        self.history_ = [
            {
                "round": 1,
                "clients": list(clients),
                "left_out": {},
                "objective": np.nan,
                "bytes_up": 0,
                "bytes_down": 0,
                "bytes_to_clusters": 0,
                "seconds": time.perf_counter() - start,
            }
        ]
        return scores

    def _storage(self, X: Matrix, n_clients: int) -> Matrix:
        """Return the same values, stored as this selector works on them fastest."""
        return X

    def _may_inspect_rows(self) -> bool:
        return True

    def _rank(self, scores: Array, constant: Array | None = None) -> None:
        scores = np.array(scores, dtype=np.float64)
        if scores.shape != (self.n_features_in_,) or not np.isfinite(scores).all():
            raise ValueError(
                f"{type(self).__name__} did not give one finite score for each of the "
                f"{self.n_features_in_} features. Very large values in X can cause this."
            )
        last = np.zeros(len(scores), dtype=bool) if constant is None else constant
        scores[last] = scores.min()
        self.scores_ = scores
        self.ranking_ = np.argsort(self._columns_in_order(scores, last)) + 1

    def _columns_in_order(self, scores: Array, last: Array) -> Array:
        return np.lexsort([-scores, last])

    def _n_selected(self, n_features: int) -> int:
        """Resolve `n_features_to_select`, which may have changed since `fit`, to a count."""
        k = self.n_features_to_select
        if isinstance(k, Integral):
            return min(int(k), n_features)
        return max(1, n_features // 2 if k is None else int(round(k * n_features, 9)))

    def warn_if_too_many(self, n_features: int) -> None:
        """Warn if more columns are asked for than there are.

        :meta private:
        """
        k = self.n_features_to_select
        if isinstance(k, Integral) and int(k) > n_features:
            warnings.warn(
                f"{option('n_features_to_select', int(k))} is above the {n_features} features, so "
                "all are kept.",
                stacklevel=5,
            )

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        self._validate_params()
        return self.ranking_ <= self._n_selected(len(self.ranking_))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "ranking_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        tags.target_tags.multi_output = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class BaseFederatedSelector(BaseSelector, FederatedEstimator, Step):
    """Base class of the selectors that run as a client half and a server half.

    A subclass implements ``_make_method(setting)``, which returns a
    :class:`~skfedfs.federation.Method`. When the last round is over, that method's server half
    must have an attribute ``scores``. Every part of :class:`~skfedfs.federation.Federation` then
    works with it; privacy needs a plan with a :class:`~skfedfs.federation.Release`. A constructor
    of its own must keep the parameters below, but may leave out `include` and `feature_groups`.

    Parameters
    ----------
    n_features_to_select : int, float or None, default=None
        A count, a share of the features, or None for half.
    include : array-like of str or int, default=None
        Names or positions of columns that rank first, whatever their scores. They count towards
        `n_features_to_select`.
    feature_groups : array-like of shape (n_features,) or dict, default=None
        An id for each column, in order or by name. A group ranks by its best column, is kept or
        dropped whole, and counts as one in `n_features_to_select`.
    federation : Federation, default=None
        What happens between clients and server. None is a plain weighted sum.
    n_jobs : int, default=None
        How many clients work at once. None means 1, and -1 one for each core.
    random_state : int, RandomState instance or None, default=None
        Seeds the generators that the halves are given.
    verbose : int, default=0
        Above 0, show a progress bar.

    Attributes
    ----------
    privacy_spent_ : PrivacySpent or None
        The guarantee that the fit gave, if it was private. The other attributes are those of
        :class:`BaseSelector`.
    """

    _parameter_constraints = {
        **BaseSelector._parameter_constraints,
        **FederatedEstimator._parameter_constraints,
        "include": ["array-like", str, None],
        "feature_groups": ["array-like", Mapping, None],
    }

    role = "selector"
    budget_weight = 4.0

    include: Any = None
    feature_groups: Any = None
    #: What those two came to in the last fit, if they constrain anything.
    _grouping: Grouping | None = None

    def __init__(
        self,
        n_features_to_select: Any = None,
        *,
        include: Any = None,
        feature_groups: Any = None,
        federation: Federation | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(n_features_to_select)
        self.include = include
        self.feature_groups = feature_groups
        self.federation = federation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def parameters_per_label(self, setting: Setting) -> int:
        """Count a linear model on all columns, which a selector's sums may give."""
        return setting.n_features + 1

    def check_columns(self, setting: Setting) -> None:
        """Raise if the count, `include` or `feature_groups` do not fit these columns."""
        grouping = self._grouping_for(setting.n_features, setting.feature_names)
        if isinstance(self.n_features_to_select, Integral):
            self._n_picks(grouping)
        self._make_method(setting)

    def narrowed(self, kept: Any, setting: Setting) -> Self:
        """Return a fitted copy whose `n_features_to_select` is `kept`."""
        narrow = copy.copy(self)
        narrow.n_features_to_select = kept
        return narrow

    def _score(self, data: Data) -> Array:
        self._simulate(data)
        return self.scores_

    def _score_features(self, X: Matrix, Y: Matrix, clients: Mapping[Any, Array]) -> Array:
        return self._score(Data(X, Y, clients))

    def _adopt(self, server: Any, setting: Setting) -> None:
        if setting.mechanism is None and setting.n_features > 1 and not np.any(server.scores):
            raise ValueError(
                "No column has a score, so any ranking would be arbitrary. The method found no "
                "client whose features and labels both vary."
            )
        self._keep_grouping(setting)
        self._rank(server.scores)

    def _export(self) -> Arrays:
        return {"scores": self.scores_, "ranking": self.ranking_.astype(np.float64)}

    def _import(self, arrays: Arrays, setting: Setting) -> None:
        check_arrays(arrays, dict.fromkeys(["scores", "ranking"], (setting.n_features,)))
        if not np.array_equal(np.sort(arrays["ranking"]), np.arange(setting.n_features) + 1):
            raise ValueError("its ranking does not give each column one place")
        self._keep_grouping(setting)
        self._fitted_grouping(setting.n_features).ranked(arrays["ranking"])
        self.scores_, self.ranking_ = arrays["scores"], arrays["ranking"].astype(np.intp)

    def _apply(self, X: Matrix) -> Matrix:
        return X[:, self.get_support(indices=True)]

    def _details(self, order: Array, picks: Array, names: Sequence[str]) -> dict[str, Any]:
        """Return what it adds to `describe_picks`, for the columns `order` and their `picks`."""
        return {}

    def _grouping_for(self, n_features: int, names: Names) -> Grouping:
        """Check `include` and `feature_groups` against these columns."""
        return Grouping.of(self.feature_groups, self.include, n_features, names)

    def _keep_grouping(self, setting: Setting) -> None:
        grouping = self._grouping_for(setting.n_features, setting.feature_names)
        self._grouping = (
            grouping if grouping.included or len(grouping) < setting.n_features else None
        )

    def _fitted_grouping(self, n_features: int | None = None) -> Grouping:
        return self._grouping or Grouping(np.arange(n_features or len(self.ranking_)), ())

    def _n_picks(self, grouping: Grouping) -> int:
        """Resolve `n_features_to_select` to a count of groups, before or after a fit."""
        k, n_included = self.n_features_to_select, len(grouping.included)
        if isinstance(k, Integral) and int(k) < n_included:
            raise ValueError(
                f"{option('n_features_to_select', int(k))} is below the {n_included} picks that "
                f"{option('include')} takes up. They count towards it."
            )
        return max(self._n_selected(len(grouping)), n_included)

    def _n_kept(self, grouping: Grouping) -> int:
        """Return how many groups the fitted selector keeps."""
        return self._n_picks(grouping)

    def _columns_in_order(self, scores: Array, last: Array) -> Array:
        return self._fitted_grouping(len(scores)).order(scores, last)

    def warn_if_too_many(self, n_features: int) -> None:
        """Warn if more columns are asked for than there are.

        :meta private:
        """
        if (ids := self.feature_groups) is not None:
            n_features = len(set(map(str, ids.values() if isinstance(ids, Mapping) else ids)))
        super().warn_if_too_many(n_features)

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        self._validate_params()
        grouping = self._fitted_grouping()
        return self.ranking_ <= grouping.n_columns(self.ranking_, self._n_kept(grouping))

    def _may_inspect_rows(self) -> bool:
        return self._checked_federation().privacy is None
