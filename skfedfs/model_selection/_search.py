"""A grid search whose folds, fits and scores all stay with the clients."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MetaEstimatorMixin
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, KFold, LeaveOneGroupOut
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch, Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skfedfs._data import Data
from skfedfs._docs import with_common_docs
from skfedfs._targets import TargetFormat
from skfedfs._utils import Array
from skfedfs._validation import HasMethods, Interval, StrOptions
from skfedfs.federation import FederatedEstimator, Federation, Planner, Run, Setting, steps_of
from skfedfs.model_selection._cv import parts_of
from skfedfs.model_selection._groups import for_folds
from skfedfs.model_selection._layout import candidates_of, is_private
from skfedfs.model_selection._run import SearchRun
from skfedfs.model_selection.evidence._stages import STEPS
from skfedfs.model_selection.scoring._constant import ConstantModel
from skfedfs.model_selection.scoring._stage import HeldOutScores, resolve_scoring, score_rows


def _has_decision_function(search: Any) -> bool:
    return hasattr(getattr(search, "best_estimator_", search.estimator), "decision_function")


@with_common_docs
class FederatedGridSearchCV(ClassifierMixin, MetaEstimatorMixin, FederatedEstimator, Planner):
    """Tune and validate a federated pipeline, as ``GridSearchCV`` does, with no pooled row.

    Every step is fitted inside each fold, and held-out rows are scored where they are, through
    sums. A step that candidates have in common is fitted once, and so is a ranking for all values
    of k. Folds and candidates share their messages, so more of them cost no more exchanges.

    Parameters
    ----------
    estimator : estimator
        A federated classifier, or a ``Pipeline`` of federated steps that ends in one or in
        :class:`~skfedfs.MLkNN`. Each client fits that on its own rows, and keeps it.
    param_grid : dict or list of dict
        The values to try for each parameter. ``{}`` validates `estimator` as it is.
    scoring : scorer, str, list or dict, default=None
        A scorer of :mod:`skfedfs.metrics`; ``"roc_auc"``, ``"pooled_roc_auc"``,
        ``"neg_log_loss"``, ``"neg_brier_score"``, ``"f1_macro"``, ``"f1_micro"`` or
        ``"accuracy"``; or several. None and ``"auto"`` are the log loss, or label-ranking average
        precision if nearly every row has one of over two labels, as with tags. ``"ranking"`` is
        that precision, or for one or two labels the ROC AUC, pooled unless the search is private.
        `evidence_` holds all of them in any case.
    cv : int, "clients", KFold, LeaveOneGroupOut, GroupKFold or list, default=5
        A number or ``KFold(n)`` holds out a share of each client's rows. The client deals them by
        a fixed shuffle, whatever the splitter's own settings. "clients" or ``LeaveOneGroupOut()``
        leaves each client out in turn, and ``GroupKFold(n)`` each of n groups of clients. Under
        encryption a group needs three. In one process and without privacy, it may also be a list
        of training and test rows that holds out each row once, such as a splitter gives.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all rows. "smallest" takes instead the fewest columns
        that come within one standard error of it. With several scores, the name of the one that
        decides. In one process, also a function from `cv_results_` to an index.
    references : bool, default=True
        Whether to validate, for comparison, the same model on all columns and the pipeline that
        each client would get alone (in one process, the ten largest); and to gather what a report
        needs: the profile of the columns, the cohort, and each label's figures with intervals.
    prepare : bool, default=False
        Whether to suit the steps to the table, as :func:`make_study` does. Curves become lines if
        the table is sparse or the run private. A dense table gets an imputer if a step cannot take
        missing values, and a scaler under privacy or before ``MLkNN``.
    federation : Federation, default=None
        Replaces that of every step. With None, each step keeps its own. A privacy budget given
        here is for the whole search, which then holds out only one of the `cv` folds and releases
        only the metrics of `scoring`: see :doc:`/guide/privacy`.
    n_jobs : int, default=None
        How many clients work at once. None means 1, and -1 all cores.
    random_state : int, RandomState or None, default=None
        Seeds the steps that have no seed of their own. It does not change the folds.
    verbose : int, default=0
        Above 0, show a progress bar.

    Attributes
    ----------
    cv_results_ : dict of str to ndarray
        The parameters and test scores of each candidate, under scikit-learn's names. Folds and
        candidates share their rounds, so their times overlap. Under privacy they are NaN.
    best_estimator_ : estimator
        The chosen candidate, fitted on all rows. An ``MLkNN`` in it is not fitted.
    best_index_, best_params_, best_score_
        Its place in `cv_results_`, its parameters and its mean score.
    refit_time_ : float
        The seconds that the rounds of that fit took.
    n_splits_ : int
        The number of folds.
    evidence_ : Bunch
        The tables behind :doc:`the report </guide/report>`, which the notes below list.
    classes_ : ndarray
        The classes of a 1-D target, or the column numbers of a label matrix.
    {common_attributes}

    Notes
    -----
    The tables of `evidence_` describe the chosen candidate. In them `label` is a position, with its
    `name` beside it, and a value that rests on under five rows is NaN. What was not computed is
    None, as are most entries from `performance` on with ``references=False``.

    `scores`, `all_columns`, `constant`
        Every metric in each fold: for each candidate, without the selector, and for a constant.
    `metric`, `candidate`
        The metric that decided, and the chosen index.
    `curve`, `smallest_k`
        That metric for each `k`, and the smallest k within one standard error of the best.
    `columns`, `chosen`, `leaks`
        The selected features, best first; the `gain` and `p_value` of each; those that give a label
        away.
    `picks`
        The `share` of folds that selected each feature.
    `labels`
        Each label's counts, and its ROC AUC, log loss and F1.
    `calibration`, `decision_curve`
        The `predicted` and `observed` risk in up to ten groups; `net_benefit`, `sensitivity` and
        `specificity` by `threshold`.
    `effects`
        The odds ratios, by the label's name.
    `clients`
        Each site's rows, and why it was `left_out`.
    `performance`
        The columns of :func:`performance_of` for each `model` and `intercept`, and the
        `roc_auc_gain` of all features.
    `sites`
        The same for each `client`, with the pooled intercept.
    `between_sites`
        Each `measure` with its `mean`, `low` and `high` over sites, its `deviation`, Cochran's
        `p_value`, and `new_low` and `new_high` for a new site.
    `cohort`
        The `mean` and `deviation`, or the `count`, of the model's first 60 features, by `outcome`.
    `left_out`, `n_patients`
        The `rows` left out for each `reason`; the number of groups.
    `profile`, `flags`
        Each feature's missing values, mean, deviation and share of variance `between_sites`; the
        unusual features by site.
    `own`
        Each site's scores with the ``"joint"`` model, and ``"alone"``.

    Examples
    --------
    >>> from sklearn.pipeline import Pipeline
    >>> from skfedfs import FederatedForwardSelector, FederatedLogisticRegression
    >>> from skfedfs.datasets import make_federated_multilabel
    >>> from skfedfs.model_selection import FederatedGridSearchCV
    >>> data = make_federated_multilabel(600, 20, 4, n_informative=6, random_state=0)
    >>> pipe = Pipeline(
    ...     [("select", FederatedForwardSelector()), ("classify", FederatedLogisticRegression())]
    ... )
    >>> search = FederatedGridSearchCV(
    ...     pipe, {"select__n_features_to_select": [2, 6]}, scoring="roc_auc", cv=3
    ... )
    >>> search.fit(data.data, data.target, data.client_ids).best_params_
    {'select__n_features_to_select': 6}
    """

    _parameter_constraints = {
        **FederatedEstimator._parameter_constraints,
        "estimator": [HasMethods(["fit"])],
        "param_grid": [Mapping, list],
        "scoring": [str, callable, list, tuple, set, Mapping, None],
        "cv": [
            Interval(Integral, 2, 1000, closed="both"),
            StrOptions({"clients"}),
            *(KFold, LeaveOneGroupOut, GroupKFold, list),
        ],
        "refit": [bool, str, callable],
        "references": ["boolean"],
        "prepare": ["boolean"],
    }
    __metadata_request__fit = {"client_ids": True, "groups": True}
    __metadata_request__predict = {"client_ids": True}
    __metadata_request__predict_proba = {"client_ids": True}
    __metadata_request__decision_function = {"client_ids": True}
    takes_unrecorded = takes_weights = keeps_dtype = True
    own_steps = {"scores": HeldOutScores, "constant": ConstantModel, **STEPS}

    best_estimator_: Any
    evidence_: Bunch
    multimetric_: bool
    target_: TargetFormat

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        scoring: Any = None,
        cv: Any = 5,
        refit: Any = True,
        references: bool = True,
        prepare: bool = False,
        federation: Federation | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.scoring = scoring
        self.cv = cv
        self.refit = refit
        self.references = references
        self.prepare = prepare
        self.federation = federation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any = None,
        client_ids: Any = None,
        groups: Any = None,
        *,
        sample_weight: Any = None,
        Y: Any = None,
    ) -> Self:
        """Validate every candidate and fit the best, with all clients in this process.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows of all clients.
        y : {array-like, sparse matrix} of shape (n_samples, n_labels) or (n_samples,)
            A label matrix, with NaN for "not recorded", or one class per row.
        client_ids : array-like of shape (n_samples,), default=None
            The client that holds each row, as integers or strings. None means one client.
        groups : array-like of shape (n_samples,), default=None
            The patient of each row. A client keeps the rows of one in the same fold, as it does
            copies of a row. A private search refuses an id that repeats.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts, in every step and score. A private search refuses it.
        Y : {array-like, sparse matrix}, default=None
            Another name for `y`.

        Returns
        -------
        self : object
            The fitted search.
        """
        return self._check_and_fit(X, y, Y, client_ids, groups=groups, sample_weight=sample_weight)

    def _fit(self, data: Data) -> None:
        start = Setting(data.X.shape[1], data.Y.shape[1])
        candidates = candidates_of(self, start)
        params = [each.estimator.get_params() for each in candidates]
        asked = [
            value for each in params for k, value in each.items() if k.endswith("site_effects")
        ]
        if data.clients is None and "remove" in asked:
            raise ValueError("site_effects='remove' needs each row's site. Give client_ids.")
        if isinstance(self.cv, list):
            data = replace(data, parts=parts_of(self.cv, data))
        if not is_private(candidates):
            data = for_folds(data)
        elif data.groups is not None and len(np.unique(data.groups)) < len(data.groups):
            raise ValueError(
                "Some rows belong to one group, such as a patient. A private search protects "
                "single rows, and its folds cannot depend on them. Keep one row of each group."
            )
        self._simulate(data)

    @property
    def classes_(self) -> Array:
        """The classes of a 1-D target, or the column numbers of a label matrix."""
        return self.target_.classes

    def predict(self, X: Any, client_ids: Any = None) -> Array:
        """Return the labels or classes that `best_estimator_` predicts."""
        return self._ask("predict", X, client_ids)

    def predict_proba(self, X: Any, client_ids: Any = None) -> Array:
        """Return the probabilities of `best_estimator_`, as (n_samples, n_labels).

        With `client_ids`, rows of a client that took part get that client's own intercepts.
        """
        return self._ask("predict_proba", X, client_ids)

    @available_if(_has_decision_function)
    def decision_function(self, X: Any, client_ids: Any = None) -> Array:
        """Return the logits of `best_estimator_`, if its classifier has them."""
        return self._ask("decision_function", X, client_ids)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score `best_estimator_` on these rows, as those of one new site. Higher is better."""
        model = self._model()
        return self._scorer(self.evidence_.metric)(model, X, y, sample_weight)

    def _ask(self, method: str, X: Any, client_ids: Any) -> Array:
        *before, model = (step for _, step in steps_of(self._model()))
        for step in before:
            X = step.transform(X)
        return getattr(model, method)(X, **{} if client_ids is None else {"client_ids": client_ids})

    @property
    def scorer_(self) -> Any:
        """The function ``scorer(estimator, X, y)`` of the search's score, or a dict of several."""
        check_is_fitted(self)
        setting = Setting(self.n_features_in_, len(self.classes_), self.evidence_.multiclass)
        named = resolve_scoring(self.scoring, setting, self.evidence_.get("tags"))
        scorers = {name: self._scorer(metric) for name, metric in named.items()}
        return scorers if self.multimetric_ else scorers["score"]

    def _scorer(self, metric: str) -> Callable[..., float]:
        return partial(score_rows, metric=metric, labels=list(self.target_.names or ()))

    def _model(self) -> Any:
        check_is_fitted(self)
        if not hasattr(self, "best_estimator_"):
            raise NotFittedError("With refit=False no model was fitted on all rows.")
        last = steps_of(self.best_estimator_)[-1][1]
        check_is_fitted(
            last,
            msg="%(name)s holds rows, so each site fits its own: with pipe = search.best_estimator_"
            ", call pipe[-1].fit(pipe[:-1].transform(X), Y) on that site's rows.",
        )
        return self.best_estimator_

    def plan_run(self, start: Setting, clients: Sequence[str], seed: int) -> Run:
        """Return the stages of the search.

        :meta private:
        """
        self._validate_params()
        return SearchRun.of(self, start, clients, seed)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        # Whether gaps are filled in time is checked with the stages, which a grid can change.
        tags.input_tags.allow_nan = self.prepare or isinstance(self.estimator, Pipeline)
        tags.input_tags.allow_nan |= get_tags(self.estimator).input_tags.allow_nan
        tags.target_tags.multi_output = True
        tags.classifier_tags.multi_label = True
        return tags
