"""Forward selection on sums that the clients add up."""

import warnings
from collections.abc import Mapping, Sequence
from math import comb
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from skfedfs._advice import option
from skfedfs._data import Data
from skfedfs._utils import Array, Matrix, sparse_if_mostly_zero
from skfedfs._validation import NON_NEGATIVE, POSITIVE, Interval, StrOptions
from skfedfs.federation import Arrays, Federation, Method, Setting, WeightedEstimator, check_arrays
from skfedfs.selectors._base import BaseFederatedSelector
from skfedfs.selectors._grouping import Grouping
from skfedfs.selectors.forward._disclosure import DISCLOSURE
from skfedfs.selectors.forward._greedy import Constraints, TermKind
from skfedfs.selectors.forward._method import exact_forward
from skfedfs.selectors.forward._private import private_forward
from skfedfs.selectors.forward._problem import ForwardDesign
from skfedfs.selectors.forward._terms import PRODUCTS
from skfedfs.selectors.forward._warnings import warn_of_findings
from skfedfs.summaries import Curves

#: For clients with fewer entries than this, each call into SciPy costs more than sparsity saves.
_SMALL_CLIENT = 200_000
#: The stored arrays that list columns.
_LISTS = "curves", "pairs", "giveaways"


class FederatedForwardSelector(BaseFederatedSelector, WeightedEstimator):
    r"""Pick columns one at a time, with the result that the pooled rows would give.

    Clients send sums over their rows: of each column and label, and of their products. From the
    totals the server runs a greedy search for the set :math:`S` that minimises

    .. math::

        \min_W \|Z_S W - T\|^2 + \lambda \sum_{j \in S} \|Z_j\|^2 \|W_j\|^2,

    where :math:`Z` and :math:`T` are the features and labels, centred within each client. Each pick
    is judged by what it adds to those before it, so a copy of a pick is passed over. NaN in Y is a
    label that the row does not record.

    Parameters
    ----------
    n_features_to_select : int, float, "auto" or None, default=None
        A count, a share, or None for half, or with a `budget` for as many as it allows. "auto"
        keeps the columns that pass a test at the rate `fdr`, which may be none. Time and memory
        grow with this number, so give a count for wide data.
    fdr : float, default=0.1
        The false discovery rate that "auto" allows: the expected share of useless columns in the
        list, and the chance that its weakest column is useless.
    site_effects : {"auto", "keep", "remove"}, default="auto"
        "remove" gives each client an intercept of its own, so that a column gains nothing by
        telling sites apart, and needs `client_ids`. With "keep" the picks do not depend on how the
        rows are split. "auto" is "remove", unless the labels hardly vary within clients or the fit
        is private.
    terms : {"linear", "curves", "pairs"}, default="linear"
        "curves" is for tables. It finds a U-shaped risk, takes NaN and wild values in X, and
        weighs a rare label like a common one. "pairs" also finds columns that matter through
        their product.
    include : array-like of str or int, default=None
        Names or positions of columns to select whatever they gain. A variable's name stands for its
        columns ``name=category``. They count as picks, and the others are judged by what they add.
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
        objective, in the order of `ranking_`. In a private fit, each pick's share of the evidence
        in the noisy table.
    p_values_ : ndarray of shape (n_features,)
        How often a useless column would add as much to the other picks of the search. The columns
        of a group share one test. They do not allow for the selection, as `fdr` does. NaN in a
        private fit, and in a result that 0.2.0 saved.
    giveaways_ : ndarray of int
        The selected columns that seem derived from the labels, or recorded after them. The labels
        explain over half of such a column's variance, or 70% of a curve's. With curves, 25% will do
        for a flag at one of whose values next to no row has a label. Empty in a private fit.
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
        "fdr": [Interval(Real, 0, 1, closed="neither")],
        "site_effects": [StrOptions({"auto", "keep", "remove"})],
        "terms": [StrOptions({"linear", "curves", "pairs"})],
        "costs": ["array-like", Mapping, None],
        "budget": [POSITIVE, None],
        "ridge": [NON_NEGATIVE],
        "scale": ["boolean"],
        "focus": [Interval(Real, 1, 8, closed="both")],
        "gram": [StrOptions({"auto", "whole", "columns"})],
    }
    takes_unrecorded = takes_groups = keeps_dtype = True
    disclosure = DISCLOSURE

    def __init__(
        self,
        n_features_to_select: int | float | str | None = None,
        *,
        fdr: float = 0.1,
        site_effects: str = "auto",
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
        self.fdr = fdr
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

    def _fit(self, data: Data) -> None:
        if self.site_effects == "remove" and data.clients is None:
            raise ValueError(
                f"{option('site_effects', 'remove')} needs client_ids, to know each row's site. In "
                "a Pipeline, pass them to the step, as in select__client_ids=ids."
            )
        super()._fit(data)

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
        options = self.ridge, self.scale, self.focus, self.gram, self.site_effects, self.terms
        return exact_forward(ForwardDesign(setting, limits, grouping.groups, *options))

    def _limits(self, grouping: Grouping, setting: Setting) -> Constraints:
        n_picks = None if self.n_features_to_select == "auto" else self._n_picks(grouping)
        if self.costs is None:
            if self.budget is not None:
                raise ValueError(f"A budget needs {option('costs')}, one for each column.")
            return Constraints(n_picks, grouping.included, fdr=self.fdr)
        costs = grouping.costs(self.costs, setting.feature_names)
        limits = Constraints(n_picks, grouping.included, costs, self.budget or np.inf, fdr=self.fdr)
        least = costs[list(grouping.included)].sum() if grouping.included else costs.min()
        if least > limits.funds:
            what = "the included columns cost" if grouping.included else "the cheapest pick costs"
            raise ValueError(f"{option('budget', self.budget)} is below the {least:g} that {what}.")
        return limits

    def _adopt(self, server: Any, setting: Setting) -> None:
        super()._adopt(server, setting)
        groups, found = self._fitted_grouping().groups, {}
        if setting.mechanism is None:
            curved = [pick.group for pick in server.picks if pick.entry == TermKind.CURVE]
            found = {
                "curves": np.flatnonzero(np.isin(groups, curved)),
                "pairs": np.array([pick.pair for pick in server.picks if pick.pair]),
            }
            if not setting.for_scoring:
                found["giveaways"] = np.flatnonzero(np.isin(groups, server.giveaways()))
                found["p_values"] = server.p_values()[groups]
            warn_of_findings(server, self.site_effects, setting)
        count = len(server.gains) if self.n_features_to_select == "auto" else None
        self._keep(server.gains, count, found)

    def _keep(self, gains: Array, count: int | None, found: Arrays) -> None:
        if self.budget is not None and count is None and not len(gains):
            raise ValueError(f"No column that varies is within {option('budget', self.budget)}.")
        self.gains_, self._automatic_count = gains, count
        self.n_features_to_select_ = int(super()._get_support_mask().sum())
        selected = self.ranking_ <= self.n_features_to_select_
        curves, pairs, giveaways = (found.get(name, np.zeros(0)).astype(np.intp) for name in _LISTS)
        self.curves_, self.giveaways_ = curves[selected[curves]], giveaways[selected[giveaways]]
        self.pairs_ = pairs.reshape(-1, 2)[selected[pairs.ravel()[::2]]]
        self.p_values_ = found.get("p_values", np.full(len(selected), np.nan))

    @property
    def _found(self) -> Arrays:
        """What it found besides its picks. Private fits and those of folds make no tests."""
        found = {"curves": self.curves_, "pairs": self.pairs_}
        if np.isnan(self.p_values_).any():
            return found
        return found | {"giveaways": self.giveaways_, "p_values": self.p_values_}

    def _details(self, order: Array, picks: Array, names: Sequence[str]) -> dict[str, Any]:
        partners = dict(self.pairs_.tolist())
        return {
            "gain": np.r_[self.gains_, np.full(len(order), np.nan)][picks],
            "curve": np.isin(order, self.curves_),
            "p_value": self.p_values_[order],
            "gives_away": np.isin(order, self.giveaways_),
            "partner": [names[partners[j]] if j in partners else "" for j in order.tolist()],
        }

    def _export(self) -> Arrays:
        own = {"gains": self.gains_, "count": np.array(self._automatic_count or 0)} | self._found
        return super()._export() | {name: array.astype(np.float64) for name, array in own.items()}

    def _import(self, arrays: Arrays, setting: Setting) -> None:
        own = {
            name: arrays[name] for name in arrays.keys() & {"gains", "count", "p_values", *_LISTS}
        }
        shapes = {name: (np.size(own.get(name, ())),) for name in ("gains", "curves")}
        if "p_values" in own:
            shapes |= {
                "p_values": (setting.n_features,),
                "giveaways": (np.size(own.get("giveaways", ())),),
            }
        check_arrays(own, shapes | {"count": (), "pairs": (np.size(own.get("pairs", ())) // 2, 2)})
        super()._import({name: arrays[name] for name in arrays.keys() - own.keys()}, setting)
        grouping, gains = self._fitted_grouping(), own["gains"]
        if own["count"] not in range(len(grouping) + 1) or len(gains) > len(grouping):
            raise ValueError("its count is not one of columns")
        if not all(np.isin(own.get(name, 0), range(setting.n_features)).all() for name in _LISTS):
            raise ValueError("its curves, pairs and giveaways are not columns")
        if not np.array_equal(p_values := own.get("p_values", 0), np.clip(p_values, 0, 1)):
            raise ValueError("its p-values are not from 0 to 1")
        # A count of 0 stands for a fixed count, unless there is no pick at all.
        self._keep(gains, int(own["count"]) or (None if len(gains) else 0), own)

    @property
    def nests(self) -> bool:  # type: ignore[override]
        """Whether the picks for a smaller count are the first of those for a larger."""
        return self.terms != "pairs" and self.budget is None

    def parameters_per_label(self, setting: Setting) -> int:
        """Count the model on all columns, which the sums give."""
        width = setting.n_features
        products = min(PRODUCTS, comb(width, 2)) if self.terms == "pairs" else 0
        return width * (1 if self.terms == "linear" else Curves.MOST_TERMS) + products + 1

    def narrowed(self, kept: Any, setting: Setting) -> Self:
        """Return a fitted copy whose `n_features_to_select` is `kept`."""
        narrow = super().narrowed(kept, setting)
        gains = self.gains_[: narrow._n_kept(self._fitted_grouping())]
        narrow._keep(gains, self._automatic_count, self._found)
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.terms != "linear"
        return tags
