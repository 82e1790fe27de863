"""Filling gaps with each column's pooled mean or median."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from skfedfs._docs import with_common_docs
from skfedfs._utils import Array, Matrix
from skfedfs._validation import StrOptions
from skfedfs.federation import (
    Arrays,
    Disclosure,
    Federation,
    Method,
    Setting,
    WeightedEstimator,
    check_arrays,
)
from skfedfs.preprocessing._base import BaseFederatedTransformer, warn_of_hidden
from skfedfs.summaries import Moments, OnTransformedRows, PrivateHistograms, Quantiles, words


@with_common_docs
class FederatedImputer(BaseFederatedTransformer, WeightedEstimator):
    """Fill each missing value with its column's mean or median over all clients.

    The result is that of scikit-learn's ``SimpleImputer`` on the pooled rows, however they are
    split. Every column is kept, and sparse input stays sparse.

    With privacy the values are estimates from two noisy histograms, and a column counts as having
    missing values if they stand above the noise. ``FederatedScaler(fill_gaps=True)`` fills and
    scales for the price of one step.

    Parameters
    ----------
    strategy : {"mean", "median"}, default="mean"
        The mean takes one round. The median comes from histograms, in about four, and is off by at
        most 0.0001 of the column's interquartile range.
    add_indicator : bool, default=False
        Append a 0/1 column, ``missingindicator_<name>``, for each column that had NaN in `fit`.
    {common_parameters}

    Attributes
    ----------
    statistics_ : ndarray of shape (n_features,)
        The value that fills each column. It is 0, with a warning, for one that no row has.
    indicator_features_ : ndarray
        The positions of the columns that get an indicator.
    {common_attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from skfedfs import FederatedImputer
    >>> X = [[1.0], [np.nan], [2.0], [6.0]]
    >>> FederatedImputer().fit_transform(X, client_ids=["north", "north", "south", "south"]).ravel()
    array([1., 3., 2., 6.])
    """

    _parameter_constraints = {
        **BaseFederatedTransformer._parameter_constraints,
        "strategy": [StrOptions({"mean", "median"})],
        "add_indicator": ["boolean"],
    }
    fills_missing = True
    disclosure = Disclosure(
        "fills missing values",
        "for each column, how many rows have a value, and their sum or their counts in narrow "
        "ranges",
        words.COUNTS | words.SUMS | words.QUANTILES,
        words.HISTOGRAMS,
    )

    def __init__(
        self,
        strategy: str = "mean",
        *,
        add_indicator: bool = False,
        federation: Federation | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.strategy = strategy
        self.add_indicator = add_indicator
        self.federation = federation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the columns, and then those of the indicators."""
        names = super().get_feature_names_out(input_features)
        marks = [f"missingindicator_{name}" for name in names[self.indicator_features_]]
        return np.array([*names, *marks], dtype=object)

    def source_columns(self) -> Array:
        """Return the input column behind each output column."""
        return np.r_[np.arange(self.n_features_in_), self.indicator_features_]

    def _make_method(self, setting: Setting) -> Method:
        if setting.mechanism is not None:
            return PrivateHistograms(setting.n_features)
        width = setting.n_features + setting.weighted
        method = Quantiles(width, (0.5,)) if self.strategy == "median" else Moments(width, False)
        # The count of a further column without gaps is the weight of all rows.
        return OnTransformedRows(method, _with_zeros) if setting.weighted else method

    def _adopt(self, server: Any, setting: Setting) -> None:
        if setting.mechanism is not None:
            fill = server.quartiles[1] if self.strategy == "median" else server.moments[0]
            warn_of_hidden(server.hidden, setting, "their missing values become 0")
            self._import({"fill": fill * ~server.hidden, "marked": 1.0 * server.has_gaps}, setting)
            return
        fill, counts = server.result if self.strategy == "median" else server.result[1::-1]
        total = counts[-1] if setting.weighted else server.n_rows
        fill, counts = fill[: setting.n_features], counts[: setting.n_features]
        if (empty := np.flatnonzero(counts == 0).tolist()) != []:
            names = [setting.feature_names[j] for j in empty] if setting.feature_names else empty
            warnings.warn(
                f"No row has a value in the columns {names}; they become 0.", stacklevel=2
            )
        self._import({"fill": fill, "marked": 1.0 * (counts < total * (1 - 1e-12))}, setting)

    def _export(self) -> Arrays:
        marked = np.isin(np.arange(len(self.statistics_)), self.indicator_features_)
        return {"fill": self.statistics_, "marked": 1.0 * marked}

    def _import(self, arrays: Arrays, setting: Setting) -> None:
        check_arrays(arrays, dict.fromkeys(["fill", "marked"], (setting.n_features,)))
        self.indicator_features_ = np.flatnonzero(arrays["marked"] * self.add_indicator)
        self.statistics_ = arrays["fill"]

    def _apply(self, X: Matrix) -> Matrix:
        marks = X[:, self.indicator_features_]
        if not sparse.issparse(X):
            filled = np.where(np.isnan(X), self.statistics_, X)
            return np.hstack([filled, np.isnan(marks)]) if marks.shape[1] else filled
        filled = X.copy()
        filled.data = np.where(np.isnan(X.data), self.statistics_[X.indices], X.data)
        marks.data = 1.0 * np.isnan(marks.data)
        filled = sparse.hstack([filled, marks], format="csr")
        filled.eliminate_zeros()
        return filled


def _with_zeros(X: Matrix) -> Matrix:
    if sparse.issparse(X):
        return sparse.csr_array((X.data, X.indices, X.indptr), shape=(X.shape[0], X.shape[1] + 1))
    return np.pad(X, ((0, 0), (0, 1)))
