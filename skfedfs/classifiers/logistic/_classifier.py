"""Logistic regression with the result that the pooled rows would give."""

import copy
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skfedfs._advice import option
from skfedfs._data import Data
from skfedfs._docs import with_common_docs
from skfedfs._utils import Array, Matrix
from skfedfs._validation import COUNT, POSITIVE, Interval, StrOptions, check_labels, check_weights
from skfedfs.classifiers._base import BaseFederatedClassifier
from skfedfs.classifiers.logistic._disclosure import DISCLOSURE
from skfedfs.classifiers.logistic._method import logistic_method
from skfedfs.classifiers.logistic._model import Model
from skfedfs.classifiers.logistic._private import PrivateLinear, linear_model
from skfedfs.classifiers.logistic._problem import ModelOptions
from skfedfs.federation import Arrays, Federation, Method, Setting, WeightedEstimator, restore
from skfedfs.summaries import Curves

#: A new site's intercepts are taken to lie about 3 from the pooled ones, which hardly binds them.
_RECALIBRATION_PRECISION = 0.1


@with_common_docs
class FederatedLogisticRegression(BaseFederatedClassifier, WeightedEstimator):
    """Logistic regression fitted from sums, with the result that the pooled rows would give.

    It tunes its own penalty, and gives each site an intercept that stays at the site. Labels may be
    unrecorded (NaN). With privacy it fits a linear stand-in, which has neither, and no intervals.
    See :doc:`/guide/logistic`.

    Parameters
    ----------
    C : "auto" or float, default="auto"
        "auto" tunes a penalty on the standardised weights, so that units do not matter. A number is
        the inverse strength of a penalty in the units of X, as in scikit-learn.
    terms : {"linear", "curves"}, default="linear"
        With "curves" a column's effect may bend at its quantiles, and is flat beyond the 1st and
        99th percentile. X may then hold NaN, and needs no imputer or scaler.
    site_effects : {"auto", "remove", "keep"}, default="auto"
        "remove" gives each site its own intercept, so that the weights compare rows within a site.
        "keep" fits one intercept for all. "auto" is "remove", except with one client, with privacy,
        and for a label that hardly varies within the clients.
    threshold : float or "f1", default=0.5
        The probability above which `predict` gives a label, or the second of two classes. "f1"
        takes for each label the one with the best F1 on the training rows.
    max_iter : int, default=1000
        The most rounds of descent.
    {common_parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_labels,)
        The classes of a 1-D target, or the column numbers of a label matrix.
    intercept_ : ndarray of shape (n_labels,)
        The intercepts for a row from no known site. Two classes have one, and one row in the
        following arrays: the log-odds of the second.
    coef_ : ndarray of shape (n_labels, n_features)
        The weight of each column. With curves it is the slope below the first knot, which is 0.
    knots_ : ndarray of shape (n_knots, n_features)
        Where each column's curve bends, or NaN for a knot that repeats. A linear model has none.
    hinge_coef_ : ndarray of shape (n_labels, n_knots, n_features)
        How much the slope changes at each knot.
    missing_coef_ : ndarray of shape (n_labels, n_features)
        What a missing value adds to the logit, in place of its column's curve. NaN without curves.
    site_intercepts_ : dict of str to ndarray
        What replaces `intercept_` at each site: all sites after a fit in one process, its own in a
        site's copy, and none in the coordinator's.
    usual_range_ : ndarray of shape (2, n_features)
        Each column's 1st and 99th percentile with curves, or else its mean ∓ 2.33 deviations.
    standard_errors_ : ndarray of the shape of `coef_`
        Of the unshrunk weights behind `effects`. NaN with curves, or if there are no intervals.
    thresholds_ : ndarray of shape (n_labels,)
        The probability above which each label is predicted.
    multilabel_ : bool
        Whether the target was a label matrix.
    {common_attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_wine
    >>> from skfedfs import FederatedLogisticRegression
    >>> X, y = load_wine(return_X_y=True)
    >>> model = FederatedLogisticRegression().fit(X, y, client_ids=np.arange(len(y)) % 4)
    >>> model.predict(X[[0, 100, 170]])
    array([0, 1, 2])
    """

    _parameter_constraints = {
        **BaseFederatedClassifier._parameter_constraints,
        "C": [POSITIVE, StrOptions({"auto"})],
        "terms": [StrOptions({"linear", "curves"})],
        "site_effects": [StrOptions({"auto", "remove", "keep"})],
        "threshold": [Interval(Real, 0, 1, closed="neither"), StrOptions({"f1"})],
        "max_iter": [COUNT],
    }
    takes_unrecorded = keeps_dtype = takes_weights = takes_groups = True
    disclosure = DISCLOSURE

    def __init__(
        self,
        C: float | str = "auto",
        *,
        terms: str = "linear",
        site_effects: str = "auto",
        threshold: float | str = 0.5,
        max_iter: int = 1000,
        federation: Federation | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.C = C
        self.terms = terms
        self.site_effects = site_effects
        self.threshold = threshold
        self.max_iter = max_iter
        self.federation = federation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def effects(self, start: Any = None, end: Any = None, level: Any = 0.95) -> pd.DataFrame:
        """Tell how each label's odds change as one column moves and the others stay.

        The ratios are free of the shrinkage of ``C="auto"``, and of that of the sites' intercepts.

        Parameters
        ----------
        start, end : array-like of shape (n_features,), default=None
            The values between which each column moves: by default from its mean to one standard
            deviation above, or with curves between its quartiles. With curves NaN means missing.
        level : float or array-like of shape (n_features,), default=0.95
            The level of the intervals.

        Returns
        -------
        effects : DataFrame
            The ``odds_ratio``, and the ``low`` and ``high`` end of its interval, for the position
            of each ``label`` and ``column``. With over two classes, the odds are those against the
            geometric mean of all.
        """
        check_is_fitted(self)
        usual, step = self._model.usual_change()
        start = np.broadcast_to(usual if start is None else start, usual.shape).astype(float)
        end = np.broadcast_to(start + step if end is None else end, usual.shape).astype(float)
        logs, variances = self._model.by_column(self._model.changes(start[None], end[None]))
        return self._ratios("column", logs[0], variances[0], level)

    def contrast(self, start: Any, end: Any, level: Any = 0.95) -> pd.DataFrame:
        """Compare whole rows, as `effects` does single columns.

        Rows that differ in the 0/1 columns of one variable compare two of its categories. Rows that
        differ in one column trace its curve. Rows that differ in several curves get no interval.

        Parameters
        ----------
        start, end : array-like of shape (n_rows, n_features) or (n_features,)
            The rows to compare with, and the rows to compare.
        level : float or array-like of shape (n_rows,), default=0.95
            The level of the intervals.

        Returns
        -------
        contrasts : DataFrame
            The ``odds_ratio``, ``low`` and ``high`` for the position of each ``label`` and ``row``.
        """
        check_is_fitted(self)
        start, end = np.broadcast_arrays(*(np.array(x, float, ndmin=2) for x in (start, end)))
        if start.shape[1:] != (self.n_features_in_,):
            raise ValueError(f"Rows need {self.n_features_in_} columns, but these are {end.shape}.")
        logs, variances = self._model.together(self._model.changes(start, end))
        return self._ratios("row", logs.T, variances.T, level)

    def recalibrate(
        self, X: Any, y: Any = None, site: str = "here", *, sample_weight: Any = None
    ) -> Self:
        """Make this a new site's own copy, whose mean risks are the rates in the site's rows.

        Only the intercepts change. A weak prior keeps them finite for a label without events.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The site's rows, as they reach this step.
        y : {array-like, sparse matrix} of shape (n_samples, n_labels) or (n_samples,)
            Their labels, which may be unrecorded (NaN), or their classes.
        site : str, default="here"
            The site's name in `site_intercepts_`.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self : object
            The model, which now predicts with these intercepts unless it is given `client_ids`.
        """
        data = X if isinstance(X, Data) else self._labelled(X, y, sample_weight)
        prior = np.outer([0, _RECALIBRATION_PRECISION], np.ones(len(self.classes_)))
        own = self._model.own_intercepts(data.X, data.Y, data.weights, prior)
        self.own_parts, self.home = {str(site): own}, str(site)
        return self

    @property
    def site_intercepts_(self) -> dict[str, Array]:
        """What replaces `intercept_` at each site that this copy knows."""
        return {k: self.intercept_ + self._reported(part) for k, part in self.own_parts.items()}

    @property
    def has_own_part(self) -> bool:  # type: ignore[override]
        """Whether the fitted model has an intercept for each site."""
        return "sites" in self._model.arrays

    def _labelled(self, X: Any, y: Any, weights: Any) -> Data:
        X, (Y, classes) = self._rows(X), check_labels(y, unrecorded=True)
        if classes is not None and not self.multilabel_:
            known = classes.astype(object)[:, None] == self.classes_
            if unknown := classes[~known.any(axis=1)].tolist():
                raise ValueError(f"y holds {unknown[:5]}, which are not among the model's classes.")
            Y = Y @ known
        elif classes is not None:
            raise ValueError("The model was fitted on a label matrix, so y must be one too.")
        if Y.shape != (shape := (X.shape[0], len(self.classes_))):
            raise ValueError(f"The labels must have the shape {shape}, but have {Y.shape}.")
        return Data(X, Y, weights=check_weights(weights, shape[0]))

    def _ratios(self, name: str, logs: Array, variances: Array, level: Any) -> pd.DataFrame:
        if not np.all((np.asarray(level) > 0) & (np.asarray(level) < 1)):
            raise ValueError(f"level must lie between 0 and 1, but it is {level}.")
        logs = self._reported(logs)
        margin = -ndtri((1 - np.asarray(level)) / 2) * self._errors(variances)
        label, place = np.indices(logs.shape).reshape(2, -1)
        with np.errstate(over="ignore"):
            ratio, low, high = np.exp([logs, logs - margin, logs + margin]).reshape(3, -1)
        places = {"label": label + self._binary, name: place}
        return pd.DataFrame(places | {"odds_ratio": ratio, "low": low, "high": high})

    def _reported(self, values: Array) -> Array:
        """Turn the values of two classes into those of the second against the first."""
        return values[1:] - values[:1] if self._binary else values

    def _errors(self, variances: Array) -> Array:
        errors = np.sqrt(variances.clip(0))
        return 2 * errors[1:] if self._binary else errors

    def _logits(self, X: Matrix) -> Array:
        return self._model.logits(X)

    def _own_part(self, X: Matrix, Y: Matrix, weights: Array | None) -> Array:
        return self._model.own_intercepts(X, Y, weights)

    def _fit(self, data: Data) -> None:
        if self.site_effects == "remove" and data.clients is None:
            raise ValueError(
                "site_effects='remove' needs each row's site, and no client_ids were given. In a "
                "Pipeline, give them to this step too."
            )
        super()._fit(data)

    def _make_method(self, setting: Setting) -> Method:
        if self.threshold != 0.5 and setting.multiclass and setting.n_labels > 2:
            raise ValueError(
                f"{option('threshold', self.threshold)} is for labels or two classes. Of "
                f"{setting.n_labels} classes the likeliest is predicted."
            )
        if setting.mechanism is None:
            C = None if self.C == "auto" else float(self.C)
            curves, tunes = self.terms == "curves", self.threshold == "f1"
            options = ModelOptions(C, curves, self.site_effects, tunes, int(self.max_iter))
            return logistic_method(setting, options)
        for name, value in ("terms", "curves"), ("site_effects", "remove"), ("threshold", "f1"):
            if self.get_params(deep=False)[name] == value:
                raise ValueError(
                    f"{name}={value!r} needs exact sums, which a private fit does not release. "
                    "Drop that, or privacy."
                )
        return PrivateLinear(setting)

    def _adopt(self, server: Any, setting: Setting) -> None:
        self._import(server.model, setting)

    def _export(self) -> Arrays:
        return dict(self._model.arrays)

    def _import(self, arrays: Arrays, setting: Setting) -> None:
        self._model = model = Model(arrays, setting, self.terms == "curves")
        equation = model.equation()
        self.knots_, self.usual_range_ = equation["knots"], model.usual_range()
        self.intercept_, self.coef_, self.hinge_coef_, self.missing_coef_ = (
            self._reported(equation[name])
            for name in ("intercept", "coef", "hinge_coef", "missing_coef")
        )
        self.standard_errors_ = self._errors(model.slope_variances())
        fixed = 0.5 if self.threshold == "f1" else float(self.threshold)
        self.thresholds_ = arrays.get("thresholds", np.full(setting.n_labels, fixed))

    def parameters_per_label(self, setting: Setting) -> int:
        """Count one label's weights, at the most, and its intercept."""
        return setting.n_features * (Curves.MOST_TERMS if self.terms == "curves" else 1) + 1

    @property
    def nests(self) -> bool:  # type: ignore[override]
        """Whether a model of fewer columns follows from this one's sums, as under privacy."""
        return self.federation is not None and self.federation.privacy is not None

    def narrowed(self, kept: Any, setting: Setting) -> Self:
        """Return the private model of fewer columns, which the same release gives at no cost."""
        model, narrow = self._model.arrays, copy.copy(self)
        sums = {"gram": model["gram"][kept][:, kept], "cross": model["cross"][kept]}
        sums |= {"moments": model["moments"][:, kept]}
        restore(narrow, linear_model(model | sums, setting.multiclass), setting)
        return narrow

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.terms == "curves"
        return tags
