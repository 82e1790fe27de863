"""Centring and scaling columns by their pooled moments or quartiles."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from skfedfs._docs import with_common_docs
from skfedfs._utils import Array, Matrix, dense
from skfedfs._validation import POSITIVE, check_features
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
from skfedfs.summaries import Moments, OnTransformedRows, PrivateHistograms, Quartiles, words

#: What `clip` is under privacy, unless it is given.
_PRIVATE_CLIP = 3.0


@with_common_docs
class FederatedScaler(BaseFederatedTransformer, WeightedEstimator):
    """Centre and scale each column as the pooled rows would.

    The result is that of scikit-learn's ``StandardScaler``, or with `robust` of its
    ``RobustScaler``, however the rows are split. NaN is left out of the fit, and passed on. A fit
    on sparse input scales without centring, so that it stays sparse.

    With privacy the centre and scale are estimates from two noisy histograms, which ignore far
    outliers and need no `bounds`. They suit 0/1 columns, and others with one hump.

    Parameters
    ----------
    robust : bool, default=False
        Use the median and the interquartile range, which a wild value does not move. They come
        from histograms, in about four rounds, and each quartile is off by at most 0.0001 of that
        range. The mean and the standard deviation take one round, or two beside a large offset.
    clip : float, default=None
        Bring values back to within this many deviations, `scale_`, of the centre. With `robust`,
        this tames a code such as 9999. After a sparse fit, zeros stay zeros. With privacy None
        means 3, so that a column whose scale was misjudged cannot crowd out the others.
    bounds : pair of float or of array-like of shape (n_features,), default=None
        The lowest and highest possible values, known without a look at the rows. A value beyond
        one counts as that bound, in `fit` and in `transform`.
    fill_gaps : bool, default=False
        Let `transform` fill missing values with the centre. Under privacy this saves an imputer's
        share of the budget.
    {common_parameters}

    Attributes
    ----------
    center_, scale_ : ndarray of shape (n_features,)
        Each column's mean and standard deviation, or its median and interquartile range. If a third
        of the rows have the median, as after imputation, and that more than halves the range, it is
        that of the other values, widened to hold the median. A constant column has the scale 1.
    mean_ : ndarray of shape (n_features,)
        The same as `center_`, without `robust`.
    centered_ : bool
        Whether `transform` subtracts the centre: it does unless the fit was on sparse input.
    {common_attributes}

    Examples
    --------
    >>> from skfedfs import FederatedScaler
    >>> X = [[1.0], [2.0], [3.0], [4.0], [9999.0]]
    >>> FederatedScaler(robust=True, clip=3).fit_transform(X, client_ids=[0, 0, 1, 1, 1]).ravel()
    array([-1. , -0.5,  0. ,  0.5,  3. ])
    """

    _parameter_constraints = {
        **BaseFederatedTransformer._parameter_constraints,
        "robust": ["boolean"],
        "clip": [POSITIVE, None],
        "bounds": ["array-like", None],
        "fill_gaps": ["boolean"],
    }
    disclosure = Disclosure(
        "puts columns on one scale",
        "for each column, the sum of its values and of their squares, or their counts in narrow "
        "ranges",
        words.MOMENTS | words.QUANTILES,
        words.HISTOGRAMS,
    )

    def __init__(
        self,
        robust: bool = False,
        *,
        clip: float | None = None,
        bounds: Any = None,
        fill_gaps: bool = False,
        federation: Federation | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.robust = robust
        self.clip = clip
        self.bounds = bounds
        self.fill_gaps = fill_gaps
        self.federation = federation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def inverse_transform(self, X: Any) -> Matrix:
        """Return scaled rows in their own units. What was clipped stays so."""
        check_is_fitted(self)
        X = check_features(FederatedScaler(), X, reset=True)
        if X.shape[1] != len(self.scale_):
            raise ValueError(f"X has {X.shape[1]} columns, but the scaler has {len(self.scale_)}.")
        if self.centered_:
            return dense(X) * self.scale_ + self.center_
        return _by_column(X, np.multiply, self.scale_)

    @property
    def fills_missing(self) -> bool:  # type: ignore[override]
        """Whether no NaN is left in the output."""
        return self.fill_gaps

    def _make_method(self, setting: Setting) -> Method:
        width = setting.n_features
        if setting.mechanism is not None:
            return PrivateHistograms(width, None if self.bounds is None else self._bounds(setting))
        method = Quartiles(width) if self.robust else Moments(width)
        if self.bounds is None:
            return method
        return OnTransformedRows(method, partial(_clipped, limits=self._bounds(setting)))

    def _bounds(self, setting: Setting) -> Array:
        try:
            low, high = (np.broadcast_to(each, setting.n_features) for each in self.bounds)
            limits = np.array([low, high], dtype=np.float64)
        except (TypeError, ValueError):
            raise ValueError(
                "bounds must be a pair, (low, high), each a number or one for each of the "
                f"{setting.n_features} columns."
            ) from None
        if not (ordered := limits[0] < limits[1]).all():
            raise ValueError(f"The low bound of column {ordered.argmin()} is not below the high.")
        return _around_zero(limits) if setting.sparse else limits

    def _adopt(self, server: Any, setting: Setting) -> None:
        if setting.mechanism is not None:
            centre, scale = server.moments
            if self.robust:
                centre, scale = server.quartiles[1], np.ptp(server.quartiles, axis=0)
            unknown = server.hidden & ~server.bounded
            centre, scale = centre * ~unknown, scale * ~unknown
            warn_of_hidden(server.hidden, setting, "they are scaled by their bounds, or not at all")
        elif self.robust:
            centre, scale = server.result[1], np.ptp(server.result[:3], axis=0)
            scale *= scale > 4 * np.spacing(np.abs(centre))  # not rounding
        else:
            centre, scale = server.result[1], np.sqrt(server.result[2])
        self._import({"centre": centre, "scale": np.where(scale > 0, scale, 1.0)}, setting)

    def _export(self) -> Arrays:
        return {"centre": self.center_, "scale": self.scale_}

    def _import(self, arrays: Arrays, setting: Setting) -> None:
        check_arrays(arrays, dict.fromkeys(["centre", "scale"], (setting.n_features,)))
        centre, scale = arrays["centre"], arrays["scale"]
        if (scale <= 0).any():
            raise ValueError("the scale of every column must be positive")
        clip = self.clip or (np.inf if setting.mechanism is None else _PRIVATE_CLIP)
        limits = centre + np.outer([-1, 1], scale) * clip
        if self.bounds is not None:
            limits = np.clip(limits, *self._bounds(setting))
        self._limits = _around_zero(limits) if setting.sparse else limits
        self.centered_, self.center_, self.scale_ = not setting.sparse, centre, scale
        self.__dict__.pop("mean_", None)
        if not self.robust:
            self.mean_ = centre

    def _apply(self, X: Matrix) -> Matrix:
        X = _clipped(dense(X) if self.centered_ else X, self._limits)
        if self.fill_gaps:
            X = _by_column(X, lambda x, centre: np.where(np.isnan(x), centre, x), self.center_)
        if not self.centered_:
            return _by_column(X, np.divide, self.scale_)
        X -= self.center_
        X /= self.scale_
        return X

    def output_setting(self, setting: Setting) -> Setting:
        """Return the facts about the scaled rows, which are dense once centred."""
        return replace(setting, sparse=not self.centered_)


def _around_zero(limits: Array) -> Array:
    return np.array([np.minimum(limits[0], 0), np.maximum(limits[1], 0)])


def _clipped(X: Matrix, limits: Array) -> Matrix:
    return _by_column(X, np.clip, *limits)


def _by_column(X: Matrix, function: Any, *values: Array) -> Matrix:
    """Return a copy of X with a function of each stored entry and of its column's values."""
    if not sparse.issparse(X):
        return function(X, *values)
    X = X.copy()
    X.data = function(X.data, *(each[X.indices] for each in values))
    return X
