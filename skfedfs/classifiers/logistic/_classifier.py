"""Logistic regression with the result that the pooled rows would give."""

import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import norm
from sklearn.utils.validation import check_is_fitted

from skfedfs._docs import with_common_docs
from skfedfs._rows import blocks
from skfedfs._utils import Array, Matrix
from skfedfs._validation import COUNT, POSITIVE, StrOptions
from skfedfs.classifiers._base import BaseFederatedClassifier
from skfedfs.classifiers.logistic._design import Design, hinges
from skfedfs.classifiers.logistic._disclosure import DISCLOSURE
from skfedfs.classifiers.logistic._method import logistic_method
from skfedfs.classifiers.logistic._private import PrivateLinear, linear_model
from skfedfs.federation import (
    Arrays,
    Federation,
    Method,
    Setting,
    check_arrays,
    restore,
    within_reach,
)


@with_common_docs
class FederatedLogisticRegression(BaseFederatedClassifier):
    r"""Logistic regression fitted from sums, with the result that the pooled rows would give.

    For each label, or for all classes at once, it minimises

    .. math::

        C \sum_i \ell(w, b; x_i, y_i) + \tfrac{1}{2} \lVert w \rVert^2,

    where :math:`\ell` is the cross-entropy, as scikit-learn's ``LogisticRegression`` does. Clients
    send the gradient and Hessian of their own rows, and the server takes a step of Newton's
    method, as in GLORE (Wu et al. 2012). That needs about ten rounds. If the Hessians would have
    over a million distinct entries, labels × columns² / 2, L-BFGS takes over, with hundreds.

    A row adds nothing to a label that it does not record (NaN). A label that never varies gets
    its smoothed frequency and no weights.

    **With privacy it fits a linear stand-in**: ridge regression on noisy, clipped covariances,
    restated as log-odds. Its weights are shrunk towards zero, have no standard errors, and are
    fit for ranking and rough probabilities, not for reporting odds ratios. `C` and `max_iter` then
    play no part, curves are refused, and columns need comparable units and no large offset.

    Parameters
    ----------
    C : float, default=1.0
        The inverse strength of the penalty. It acts in the units of X, so scale the columns first.
    terms : {"linear", "curves"}, default="linear"
        With "curves" each column also enters through the hinges :math:`\max(x - q, 0)` at its
        pooled thirds, so that its effect can bend or be U-shaped. A column of two values has none.
    max_iter : int, default=1000
        The most rounds of descent.
    {common_parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_labels,)
        The classes of a 1-D target, or the column numbers of a label matrix.
    coef_ : ndarray of shape (n_labels, n_features)
        The weight of each column; with curves, its slope below the first knot. Two classes have
        one row, the log-odds of the second.
    intercept_ : ndarray of shape (n_labels,)
        The intercepts.
    standard_errors_ : ndarray of the shape of `coef_`
        From the inverse of the penalised Hessian, or NaN after L-BFGS or a private fit. They ignore
        that the columns may have been selected on the same rows, and are then too small.
    knots_ : ndarray of shape (n_knots, n_features)
        Where each column's hinges bend, or NaN where it has none. A linear model has no knots.
    hinge_coef_ : ndarray of shape (n_labels, n_knots, n_features)
        How much the slope changes at each knot.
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
        "C": [POSITIVE],
        "terms": [StrOptions({"linear", "curves"})],
        "max_iter": [COUNT],
    }
    takes_unrecorded = keeps_dtype = True
    disclosure = DISCLOSURE

    def __init__(
        self,
        C: float = 1.0,
        *,
        terms: str = "linear",
        max_iter: int = 1000,
        federation: Federation | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.C = C
        self.terms = terms
        self.max_iter = max_iter
        self.federation = federation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def effects(self, start: Any = None, end: Any = None, level: float = 0.95) -> pd.DataFrame:
        """Tell how each label's odds change as one column moves and the others stay.

        Parameters
        ----------
        start, end : array-like of shape (n_features,), default=None
            The values between which each column moves: by default from its pooled mean to one
            standard deviation above that.
        level : float, default=0.95
            The level of the intervals, which share the limits of `standard_errors_`.

        Returns
        -------
        effects : DataFrame
            The ``odds_ratio``, and the ``low`` and ``high`` end of its interval, for the position
            of each ``label`` and ``column``. With over two classes, the odds are those against the
            geometric mean of all.
        """
        check_is_fitted(self)
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, but it is {level}.")
        mean, deviation = self._model["moments"]
        start = mean if start is None else np.broadcast_to(start, mean.shape)
        end = start + deviation if end is None else np.broadcast_to(end, mean.shape)
        bends = np.maximum(end - self.knots_, 0) - np.maximum(start - self.knots_, 0)
        change = np.vstack([end - start, np.nan_to_num(bends)])
        logs = np.einsum("ltj,tj->lj", self._reported(self._model["weights"]), change)
        margin = norm.isf((1 - level) / 2) * self._errors(change)
        label, column = np.indices(logs.shape).reshape(2, -1)
        with np.errstate(over="ignore"):
            ratio, low, high = np.exp([logs, logs - margin, logs + margin]).reshape(3, -1)
        places = {"label": label + self._binary, "column": column}
        return pd.DataFrame(places | {"odds_ratio": ratio, "low": low, "high": high})

    def _reported(self, values: Array) -> Array:
        """Turn the values of two classes into those of the second against the first."""
        return values[1:] - values[:1] if self._binary else values

    def _errors(self, change: Array) -> Array:
        """Return the standard error of what these changes of each column's terms do."""
        if (covariance := self._model.get("covariance")) is None:
            return np.full(self.coef_.shape, np.nan)
        errors = np.sqrt(np.einsum("ljst,sj,tj->lj", covariance, change, change).clip(0))
        return 2 * errors[1:] if self._binary else errors

    def _logits(self, X: Matrix) -> Array:
        if "gram" in self._model:  # no row may make a private model fail
            weights = self._model["weights"][:, 0].T
            levels = self._model["levels"] - self._model["moments"][0] @ weights
            return np.vstack([within_reach(x) @ weights + levels for (x,) in blocks(X)])
        model, usable = self._model, ~np.isnan(self.knots_)
        weights, (centre, deviation) = model["weights"], model["moments"]
        scale = np.r_[np.where(deviation > 0, deviation, 1.0), np.ones(usable.sum())]
        terms = np.hstack([weights[:, 0], weights[:, 1:][:, usable]]) * scale
        terms = np.column_stack([terms, model["levels"]])
        with np.errstate(over="ignore", invalid="ignore"):
            parts = (
                Design(x, centre, scale, hinges(x, self.knots_, usable)).times(terms)
                for (x,) in blocks(
                    X, width=usable.sum() + (0 if sparse.issparse(X) else len(scale))
                )
            )
            logits = np.vstack(list(parts))
        if (overflowed := ~np.isfinite(logits).all(axis=1)).any():
            raise ValueError(f"Row {overflowed.argmax()} of X is too large for the model.")
        return logits

    def _make_method(self, setting: Setting) -> Method:
        if setting.mechanism is not None:
            if self.terms != "linear":
                raise ValueError(
                    "terms='curves' needs exact quantiles and Hessians, which a private fit does "
                    "not release. Drop that, or privacy."
                )
            return PrivateLinear(setting)
        return logistic_method(setting, float(self.C), self.terms == "curves", int(self.max_iter))

    def _adopt(self, server: Any, setting: Setting) -> None:
        self._import(server.model, setting)

    def _export(self) -> Arrays:
        return dict(self._model)

    def _import(self, arrays: Arrays, setting: Setting) -> None:
        width, n_labels = setting.n_features, setting.n_labels
        n_terms = 3 if self.terms == "curves" else 1
        shapes = {
            "weights": (n_labels, n_terms, width),
            "levels": (n_labels,),
            "moments": (2, width),
        }
        shapes |= dict.fromkeys(["knots", "usable"], (n_terms - 1, width))
        if "covariance" in arrays:
            shapes["covariance"] = n_labels, width, n_terms, n_terms
        if setting.mechanism is not None:
            shapes |= {"gram": (width, width), "cross": (width, n_labels)}
            shapes |= {"rates": (n_labels,), "shape": (2,)}
        check_arrays(arrays, shapes)
        self._model = dict(arrays)
        self.knots_ = np.where(arrays["usable"] != 0, arrays["knots"], np.nan)
        weights = self._reported(arrays["weights"])
        self.coef_, self.hinge_coef_ = weights[:, 0], weights[:, 1:]
        self.intercept_ = self._reported(arrays["levels"]) - self.coef_ @ arrays["moments"][0]
        self.standard_errors_ = self._errors(np.outer(np.arange(n_terms) == 0, np.ones(width)))

    def parameters_per_label(self, setting: Setting) -> int:
        """Count one label's weights, and its intercept."""
        return setting.n_features * (1 if self.terms == "linear" else 3) + 1

    @property
    def nests(self) -> bool:  # type: ignore[override]
        """Whether a model of fewer columns follows from this one's sums, as under privacy."""
        return self.federation is not None and self.federation.privacy is not None

    def narrowed(self, kept: Any, setting: Setting) -> Self:
        """Return the private model of fewer columns, which the same release gives at no cost."""
        model, narrow = self._model, copy.copy(self)
        sums = {"gram": model["gram"][kept][:, kept], "cross": model["cross"][kept]}
        sums |= {"moments": model["moments"][:, kept]}
        restore(narrow, linear_model(model | sums, setting.multiclass), setting)
        return narrow
