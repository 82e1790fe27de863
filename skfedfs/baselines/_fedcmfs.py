"""FedCMFS: each label's parents and children, from conditional-independence tests."""

from collections.abc import Sequence
from itertools import combinations, islice
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.special import ndtri

from skfedfs._utils import Array
from skfedfs._validation import Interval
from skfedfs.baselines._information import entropy
from skfedfs.baselines._linear import divide
from skfedfs.baselines._moments import PooledProducts
from skfedfs.baselines._reconstruction import Reconstruction
from skfedfs.federation import Federation, Method, Setting
from skfedfs.selectors import BaseFederatedSelector

#: A residual variance below this means that the conditioning set determines the variable.
_DETERMINED = 1e-8
#: How many of a feature's strongest neighbours may separate it from a label.
_NEIGHBORS = 10
_SETS_AT_ONCE = 512


class FedCMFSSelector(Reconstruction, BaseFederatedSelector):
    """FedCMFS: causal multi-label feature selection in a federated setting.

    Clients send sums from which the server gets the pooled correlations of all features and
    labels. With Fisher's z test of partial correlation it then takes three steps for each label.

    1. *Learn.* Go through the dependent features and labels, strongest first. Keep each one that
       no small set of those already kept makes independent of the label.
    2. *Recover.* Take back the features that only other labels had screened off.
    3. *Correct.* A parent or child must be one from both sides, so drop a weak feature if its own
       strongest neighbours make it independent of the label.

    Features that some label keeps rank first, by their squared correlations with those labels,
    each weighted by the label's entropy. The rest follow, by the same sum over all labels.

    This is a reconstruction from an outline of [1]_, so its results may differ from its authors'.

    Parameters
    ----------
    n_features_to_select : int, float or None, default=None
        A count, a share of the features, or None for half.
    significance : float, default=0.05
        The level of each test.
    max_conditioning : int, default=2
        The most variables that a test conditions on. Time grows steeply with it.
    correction_share : float, default=0.3
        The share of a label's features, from the weakest up, that the third step tests.
    federation : Federation, default=None
        What happens between the clients and the server. The sums must be exact, so privacy
        noise, compression, screening and client selection are refused.
    n_jobs : int, default=None
        How many clients work at once.
    random_state : int, RandomState or None, default=None
        Seeds the federation's parts. The method itself is not random.
    verbose : int, default=0
        Whether to show a progress bar.

    References
    ----------
    .. [1] Y. Song, D. Cao, J. Miao, S. Yang and K. Yu, "Causal multi-label feature selection in
       federated setting", arXiv:2403.06419, 2024.

    Examples
    --------
    >>> import numpy as np
    >>> from skfedfs.baselines import FedCMFSSelector
    >>> X = np.random.default_rng(0).random((200, 8))
    >>> selector = FedCMFSSelector(2).fit(X, X[:, [3, 6]] > 0.5, np.arange(200) % 2)
    >>> selector.get_support(indices=True)
    array([3, 6])
    """

    _parameter_constraints = {
        **BaseFederatedSelector._parameter_constraints,
        "significance": [Interval(Real, 0, 1, closed="neither")],
        "max_conditioning": [Interval(Integral, 0, None, closed="left")],
        "correction_share": [Interval(Real, 0, 1, closed="both")],
    }

    def __init__(
        self,
        n_features_to_select: float | None = None,
        *,
        significance: float = 0.05,
        max_conditioning: int = 2,
        correction_share: float = 0.3,
        federation: Federation | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.significance = significance
        self.max_conditioning = max_conditioning
        self.correction_share = correction_share
        self.federation = federation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _make_method(self, setting: Setting) -> Method:
        return _FedCMFS.after_moments(setting, self)


class _FedCMFS(PooledProducts):
    selector: FedCMFSSelector

    def score(self, means: Array, products: Array, n_rows: int, rng: np.random.Generator) -> Array:
        d, selector = self.n_features, self.selector
        covariance = products - np.outer(means, means)
        deviations = np.sqrt(np.maximum(np.diag(covariance), 0))
        # Rounding, so that the order of a sum cannot decide which of two copies comes first.
        correlations = divide(covariance, np.outer(deviations, deviations)).round(10)
        search = BlanketSearch(
            correlations, n_rows, selector.significance, selector.max_conditioning
        )
        # Weighted by entropy, or a chance match with a label of two rows would outrank all else.
        information = correlations[:d, d:] ** 2 * entropy(means[d:])
        kept = np.zeros(information.shape, dtype=bool)
        for label in range(d, self.width):
            kept[search.features_of(label, d, selector.correction_share), label - d] = True
        overall = information.sum(axis=1)
        return np.where(
            kept.any(axis=1), 1 + (information * kept).sum(axis=1), overall / (1 + overall)
        )


class BlanketSearch:
    """Finds parents and children in a correlation matrix of features, then labels."""

    def __init__(
        self, correlations: Array, n_rows: int, significance: float, max_conditioning: int
    ) -> None:
        self.correlations = correlations
        self.max_conditioning = max_conditioning
        freedom = np.maximum(n_rows - 3 - np.arange(max_conditioning + 1), 1e-9)
        #: The least partial correlation that is significant, by size of the conditioning set.
        self.limits = np.tanh(-ndtri(significance / 2) / np.sqrt(freedom))

    def features_of(self, label: int, n_features: int, correction_share: float) -> list[int]:
        """Learn, recover and correct the features of one label."""
        candidates = self._dependent(label)
        members = self._grow(label, candidates, [])
        features = [member for member in members if member < n_features]
        if len(features) < len(members):
            lost = np.array([c for c in candidates if c < n_features and c not in features], int)
            features = self._grow(label, self.survivors(label, lost, features), features)
        features.sort(key=lambda feature: -abs(self.correlations[label, feature]))
        sure = len(features) - int(correction_share * len(features))
        return features[:sure] + [f for f in features[sure:] if self._mutual(f, label, n_features)]

    def survivors(
        self, target: int, candidates: Array, pool: Sequence[int], always: Sequence[int] = ()
    ) -> Array:
        """Return the candidates that no set of `always` and some of `pool` parts from `target`."""
        for size in range(1, self.max_conditioning + 1):
            sets = ((*always, *others) for others in combinations(pool, size - len(always)))
            while len(candidates) and (batch := list(islice(sets, _SETS_AT_ONCE))):
                partial = partial_correlations(self.correlations, target, candidates, batch)
                candidates = candidates[(np.abs(partial) > self.limits[size]).all(axis=0)]
        return candidates

    def _dependent(self, target: int) -> Array:
        strength = np.abs(self.correlations[target])
        strength[target] = 0
        found = np.flatnonzero(strength > self.limits[0])
        return found[np.argsort(-strength[found], kind="stable")]

    def _grow(self, target: int, candidates: Array, members: list[int]) -> list[int]:
        while len(candidates):  # each newcomer brings only the sets that hold it
            newcomer = int(candidates[0])
            candidates = self.survivors(target, candidates[1:], members, [newcomer])
            members = [*members, newcomer]
        return members

    def _mutual(self, feature: int, label: int, n_features: int) -> bool:
        neighbors, strength = self._dependent(feature), np.abs(self.correlations[feature])
        neighbors = neighbors[(neighbors < n_features) & (strength[neighbors] > strength[label])]
        return len(self.survivors(feature, np.array([label]), neighbors[:_NEIGHBORS].tolist())) > 0


def partial_correlations(
    correlations: Array, target: int, candidates: Array, sets: Sequence[Sequence[int]]
) -> Array:
    """Return the correlation of `target` with each candidate (columns), given each set (rows)."""
    given, variables = np.array(sets)[:, :, None], np.append(target, candidates)
    within = correlations[given, given.transpose(0, 2, 1)] + 1e-10 * np.eye(given.shape[1])
    between = correlations[given, variables]
    slopes = np.linalg.inv(within) @ between
    variance = 1 - (slopes * between).sum(axis=1)
    variance[variance < _DETERMINED] = np.inf
    covariance = correlations[target, candidates] - (slopes[:, :, :1] * between[:, :, 1:]).sum(1)
    return covariance / np.sqrt(variance[:, :1] * variance[:, 1:])
