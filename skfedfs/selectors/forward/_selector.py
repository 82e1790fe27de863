"""Forward selection on sums that the clients add up."""

import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any, Self

import numpy as np

from skfedfs._advice import option
from skfedfs._utils import Array, Matrix, sparse_if_mostly_zero
from skfedfs._validation import NON_NEGATIVE, POSITIVE, Interval, StrOptions
from skfedfs.federation import Arrays, Federation, Method, Setting, check_arrays
from skfedfs.selectors._base import BaseFederatedSelector
from skfedfs.selectors._grouping import Grouping
from skfedfs.selectors.forward._disclosure import DISCLOSURE
from skfedfs.selectors.forward._greedy import Constraints, TermKind
from skfedfs.selectors.forward._method import exact_forward
from skfedfs.selectors.forward._private import private_forward
from skfedfs.selectors.forward._regression import Problem
from skfedfs.selectors.forward._warnings import warn_of_findings

#: For clients with fewer entries than this, each call into SciPy costs more than sparsity saves.
_SMALL_CLIENT = 200_000


class FederatedForwardSelector(BaseFederatedSelector):
    r"""Pick columns one at a time, with the result that the pooled rows would give.

    Clients send sums over their rows: of each column and label, and of their products. From the
    totals the server runs a greedy search for the set :math:`S` that minimises

    .. math::

        \min_W \|Z_S W - T\|^2 + \lambda \sum_{j \in S} \|Z_j\|^2 \|W_j\|^2,

    where :math:`Z` and :math:`T` are the centred features and labels. Each pick is judged by what
    it adds to those before it, so a copy of a pick is passed over. Unless site effects are removed,
    the picks do not depend on how the rows are split among clients. NaN in Y is a label that the
    row does not record.

    Parameters
    ----------
    n_features_to_select : int, float, "auto" or None, default=None
        A count, a share, or None for half, or with a `budget` for as many as it allows. "auto"
        stops where further columns explain no more than useless ones would by chance. Time and
        memory grow with this number, so give a count for wide data.
    site_effects : {"keep", "remove"}, default="keep"
        "remove" gives each client an intercept of its own, so that a column gains nothing by
        telling sites apart. Use it for real sites. "keep" warns of a pick that mostly does so.
    terms : {"linear", "curves", "pairs"}, default="linear"
        "curves" lets each column's line bend at its pooled thirds, which finds a U-shaped risk.
        "pairs" also finds columns that matter through their product.
    include : array-like of str or int, default=None
        Names or positions of columns to select whatever they gain. They count as picks, and the
        others are judged by what they add to them.
    feature_groups : array-like of shape (n_features,) or dict, default=None
        An id for each column, in order or by name. A group is kept or dropped whole, and counts as
        one in `n_features_to_select`.
    costs : array-like of shape (n_features,) or dict, default=None
        The cost of each column, in order or by name. Picks then go by gain per cost. A group costs
        the sum of its columns.
    budget : float, default=None
        The most that the selected columns may cost together, those of `include` among them.
    ridge : float, default=0.01
        The penalty :math:`\lambda`, as a share of a column's variance.
    scale : bool, default=True
        Whether to standardise columns by their pooled deviation, so that units do not matter.
        If False, `ridge` is a share of the mean variance, which holds back columns of small spread.
    focus : float, default=2.0
        From 1 to 8: the order of the norm that joins a column's gains on the single labels. 1 adds
        them up, which is plain greedy ridge regression. Higher values prefer a column that says
        much about one label to one that says a little about many.
    gram : {"auto", "whole", "columns"}, default="auto"
        Whether clients send the whole Gram matrix in one round, or the columns of it that the
        search needs in a few. The picks are the same. "auto" takes the cheaper way.
    federation : Federation, default=None
        The parts between clients and server. Exact sums rule out compression, screening and
        client selection. With privacy, clients send one noisy table of clipped column-by-label
        sums instead. Those parts then work, `ridge`, `scale`, `focus` and `gram` play no part,
        and "auto", curves, pairs and costs are refused. Columns then need comparable units, from a
        private :class:`~skfedfs.FederatedScaler`, unless site effects are removed.
    n_jobs : int, default=None
        How many clients work at once. None means 1, and -1 all cores.
    random_state : int, RandomState or None, default=None
        Seeds the parts of `federation`. The search itself is not random.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    gains_ : ndarray of shape (n_picks,)
        The share of the labels' variance by which each pick, a column or a group, lowered the
        objective, in the order of `ranking_`. With "auto" it includes the picks that were tried
        and not kept. In a private fit, each pick's share of the evidence in the noisy table.
    curves_ : ndarray of int
        The selected columns that entered through a curve: their bends explained more than chance
        would, and more than their straight line.
    pairs_ : ndarray of shape (n_pairs, 2)
        Each selected column that entered through a product, and its partner in it.
    n_features_to_select_ : int
        The number of columns that `fit` selected.
    ranking_ : ndarray of shape (n_features,)
        Each feature's place, from 1: the picks in order, the others by their remaining gain,
        then combinations of the picks, then constant columns. Ties go to the lower index. The
        columns of a group follow each other.
    scores_ : ndarray of shape (n_features,)
        The gain that earned each feature its place, as `focus` measures it and per cost, capped by
        the scores before it so that the order is that of `ranking_`.
    clients_ : ndarray
        The ids of the clients, sorted.
    n_iter_ : int
        The number of rounds.
    history_ : list of dict
        A record of each round, ready for ``pandas.DataFrame``. Its objective is 1 minus the gains
        so far.
    privacy_spent_ : PrivacySpent or None
        The guarantee that the fit gave, if it was private.
    n_features_in_ : int
        Number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Names of those features, if X had string column names.

    Notes
    -----
    Lowering `n_features_to_select` after `fit` gives what a new fit would, except with pairs or a
    budget. Raising it beyond the picks adds features by their remaining gain, unchecked against
    each other, with a warning, and with a budget adds none. Changing it to "auto" needs a new fit.

    Sums reveal more than a ranking does: over a few rows they reveal the rows.

    Examples
    --------
    >>> import numpy as np
    >>> from skfedfs import FederatedForwardSelector
    >>> X = np.random.default_rng(0).normal(size=(300, 6))
    >>> X[:, 2] = X[:, 1]
    >>> Y = np.column_stack([X[:, 1] > 0, abs(X[:, 4]) > 1])
    >>> selector = FederatedForwardSelector("auto", terms="curves")
    >>> selector.fit(X, Y, client_ids=np.arange(300) % 3).get_support(indices=True)
    array([1, 4])
    >>> selector.curves_
    array([4])
    """

    _parameter_constraints = {
        **BaseFederatedSelector._parameter_constraints,
        "n_features_to_select": [
            *BaseFederatedSelector._parameter_constraints["n_features_to_select"],
            StrOptions({"auto"}),
        ],
        "site_effects": [StrOptions({"keep", "remove"})],
        "terms": [StrOptions({"linear", "curves", "pairs"})],
        "costs": ["array-like", Mapping, None],
        "budget": [POSITIVE, None],
        "ridge": [NON_NEGATIVE],
        "scale": ["boolean"],
        "focus": [Interval(Real, 1, 8, closed="both")],
        "gram": [StrOptions({"auto", "whole", "columns"})],
    }
    takes_unrecorded = keeps_dtype = True
    disclosure = DISCLOSURE

    def __init__(
        self,
        n_features_to_select: int | float | str | None = None,
        *,
        site_effects: str = "keep",
        terms: str = "linear",
        include: Any = None,
        feature_groups: Any = None,
        costs: Any = None,
        budget: float | None = None,
        ridge: float = 0.01,
        scale: bool = True,
        focus: float = 2.0,
        gram: str = "auto",
        federation: Federation | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.site_effects = site_effects
        self.terms = terms
        self.include = include
        self.feature_groups = feature_groups
        self.costs = costs
        self.budget = budget
        self.ridge = ridge
        self.scale = scale
        self.focus = focus
        self.gram = gram
        self.federation = federation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _storage(self, X: Matrix, n_clients: int) -> Matrix:
        return X if X.size < _SMALL_CLIENT * n_clients else sparse_if_mostly_zero(X)

    def _may_inspect_rows(self) -> bool:
        return False  # the sums show which columns and labels are constant

    def _make_method(self, setting: Setting) -> Method:
        grouping = self._grouping_for(setting.n_features, setting.feature_names)
        limits = self._limits(grouping, setting)
        if setting.mechanism is not None:
            return private_forward(
                setting,
                limits.n_picks,
                site_effects=self.site_effects,
                terms=self.terms,
                include=limits.included,
                groups=grouping.groups,
                costs=limits.costs,
            )
        options = ("ridge", "scale", "focus", "gram", "site_effects", "terms")
        return exact_forward(
            Problem(setting, limits, grouping.groups, *(getattr(self, name) for name in options))
        )

    def _limits(self, grouping: Grouping, setting: Setting) -> Constraints:
        n_picks = None if self.n_features_to_select == "auto" else self._n_picks(grouping)
        if self.costs is None:
            if self.budget is not None:
                raise ValueError(f"A budget needs {option('costs')}, one for each column.")
            return Constraints(n_picks, grouping.included)
        costs = grouping.costs(self.costs, setting.feature_names)
        limits = Constraints(n_picks, grouping.included, costs, self.budget or np.inf)
        least = costs[list(grouping.included)].sum() if grouping.included else costs.min()
        if least > limits.funds:
            what = "the included columns cost" if grouping.included else "the cheapest pick costs"
            raise ValueError(f"{option('budget', self.budget)} is below the {least:g} that {what}.")
        return limits

    def _adopt(self, server: Any, setting: Setting) -> None:
        super()._adopt(server, setting)
        groups = self._fitted_grouping().groups
        picks = server.picks[: server.count] if setting.mechanism is None else []
        curved = [pick.group for pick in picks if pick.entry == TermKind.CURVE]
        pairs = [pick.pair for pick in picks if pick.pair]
        count = max(1, server.count) if self.n_features_to_select == "auto" else None
        self._keep(server.gains, count, np.flatnonzero(np.isin(groups, curved)), np.array(pairs))
        if setting.mechanism is None:
            warn_of_findings(server, np.isin(groups, [pick.group for pick in picks]), setting)

    def _keep(self, gains: Array, count: int | None, curves: Array, pairs: Array) -> None:
        if self.budget is not None and not len(gains):
            raise ValueError(f"No column that varies is within {option('budget', self.budget)}.")
        self.gains_, self._automatic_count = gains, count
        self.n_features_to_select_ = int(super()._get_support_mask().sum())
        selected = self.ranking_ <= self.n_features_to_select_
        curves, pairs = curves.astype(np.intp), pairs.astype(np.intp).reshape(-1, 2)
        self.curves_, self.pairs_ = curves[selected[curves]], pairs[selected[pairs[:, 0]]]

    def _export(self) -> Arrays:
        count = np.array(self._automatic_count or 0)
        own = {"gains": self.gains_, "count": count, "curves": self.curves_, "pairs": self.pairs_}
        return super()._export() | {name: array.astype(np.float64) for name, array in own.items()}

    def _import(self, arrays: Arrays, setting: Setting) -> None:
        own = {name: arrays[name] for name in arrays.keys() & {"gains", "count", "curves", "pairs"}}
        shapes = {name: (np.size(own.get(name, ())),) for name in ("gains", "curves")}
        check_arrays(own, shapes | {"count": (), "pairs": (np.size(own.get("pairs", ())) // 2, 2)})
        super()._import({name: arrays[name] for name in arrays.keys() - own.keys()}, setting)
        grouping = self._fitted_grouping()
        if own["count"] not in range(len(grouping) + 1) or len(own["gains"]) > len(grouping):
            raise ValueError("its count is not one of columns")
        if not np.isin(np.r_[own["curves"], own["pairs"].ravel()], range(setting.n_features)).all():
            raise ValueError("its curves and pairs are not columns")
        self._keep(own["gains"], int(own["count"]) or None, own["curves"], own["pairs"])

    @property
    def nests(self) -> bool:  # type: ignore[override]
        """Whether the picks for a smaller count are the first of those for a larger."""
        return self.terms != "pairs" and self.budget is None

    def parameters_per_label(self, setting: Setting) -> int:
        """Count the model on all columns, which the sums give."""
        return setting.n_features * (1 if self.terms == "linear" else 3) + 1

    def narrowed(self, kept: Any, setting: Setting) -> Self:
        """Return a fitted copy whose `n_features_to_select` is `kept`."""
        narrow = super().narrowed(kept, setting)
        gains = self.gains_[: narrow._n_kept(self._fitted_grouping())]
        narrow._keep(gains, self._automatic_count, self.curves_, self.pairs_)
        return narrow

    def _n_picks(self, grouping: Grouping) -> int:
        unlimited = self.n_features_to_select is None and self.budget is not None
        return len(grouping) if unlimited else super()._n_picks(grouping)

    def _n_kept(self, grouping: Grouping) -> int:
        if self.n_features_to_select != "auto":
            n_picks = self._n_picks(grouping)
            return n_picks if self.budget is None else min(n_picks, len(self.gains_))
        if self._automatic_count is None:
            raise ValueError(
                f"{option('n_features_to_select', 'auto')} is decided during fit, so fit again."
            )
        return max(self._automatic_count, len(grouping.included))

    def _get_support_mask(self) -> Array:
        mask = super()._get_support_mask()
        n_picks = len(self.gains_)
        if self.n_features_to_select_ < mask.sum() < len(mask) and n_picks < self._n_kept(
            self._fitted_grouping()
        ):
            warnings.warn(
                f"The search made {n_picks} picks, so the other features among these "
                f"{mask.sum()} may repeat each other. Fit again to pick them all.",
                stacklevel=3,
            )
        return mask
