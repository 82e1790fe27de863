"""FMLFS: averaged information tables, ranked by Pareto fronts."""

from typing import Any

import numpy as np
from scipy.spatial.distance import squareform

from skfedfs._utils import Array, Matrix
from skfedfs.baselines._information import (
    entropy,
    joint_entropy,
    mutual_information,
    shares,
    split_at_median,
)
from skfedfs.baselines._linear import TOO_WIDE, divide
from skfedfs.baselines._one_round import AveragedRound
from skfedfs.baselines._reconstruction import Reconstruction
from skfedfs.federation import Arrays, Federation, Setting
from skfedfs.selectors import BaseFederatedSelector


class FMLFSSelector(Reconstruction, BaseFederatedSelector):
    """FMLFS: federated multi-label feature selection from information theory.

    Each client cuts its columns in two at their median. It sends the mutual information of every
    feature with every label, and the correlation distance H(a, b) − I(a; b) of every pair of
    features. The server averages both tables by row count and gives a feature two objectives: its
    largest information and its largest distance. Features rank by Pareto front, and within a
    front by crowding distance.

    This is a reconstruction from an outline of [1]_, so its results may differ from its authors'.

    Parameters
    ----------
    n_features_to_select : int, float or None, default=None
        A count, a share of the features, or None for half.
    federation : Federation, default=None
        What happens between the clients and the server. Privacy noise is refused.
    n_jobs : int, default=None
        How many clients work at once.
    random_state : int, RandomState or None, default=None
        Seeds the federation's parts. The method itself is not random.
    verbose : int, default=0
        Whether to show a progress bar.

    References
    ----------
    .. [1] A. Mahanipour and H. Khamfroush, "FMLFS: A federated multi-label feature selection based
       on information theory in IoT environment", IEEE SMARTCOMP, 2024.

    Examples
    --------
    >>> import numpy as np
    >>> from skfedfs.baselines import FMLFSSelector
    >>> X = np.random.default_rng(0).random((200, 8))
    >>> selector = FMLFSSelector(3).fit(X, X[:, [3]] > 0.5, client_ids=np.arange(200) % 2)
    >>> bool(selector.get_support()[3])
    True
    """

    def __init__(
        self,
        n_features_to_select: float | None = None,
        *,
        federation: Federation | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.federation = federation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _make_method(self, setting: Setting) -> AveragedRound:
        d = setting.n_features
        return _FMLFS({"relevance": (d, setting.n_labels), "distance": (d * (d - 1) // 2,)})


class _FMLFS(AveragedRound):
    memory_advice = TOO_WIDE

    def memory(self, sizes: list[int], n_workers: int, density: float | None) -> float:
        return 8 * self.shapes["relevance"][0] ** 2 * (8 * n_workers + len(sizes) / 2)

    def upload(self, X: Matrix, Y: Matrix, rng: np.random.Generator) -> Arrays:
        bins = split_at_median(X)
        both, on, _ = shares(bins, bins)
        distance = 2 * joint_entropy(both, on, on) - entropy(on)[:, None] - entropy(on)
        return {
            "relevance": mutual_information(*shares(bins, Y)),
            "distance": squareform(distance, checks=False),
        }

    def score(self, average: Arrays) -> Array:
        relevance = average["relevance"].max(axis=1)
        if not relevance.any():
            return relevance
        distance = squareform(average["distance"]).max(axis=1)
        # Rounding, so that the order of a sum cannot decide who dominates.
        return pareto_scores(np.column_stack([relevance, distance]).round(9))


def pareto_scores(objectives: Array) -> Array:
    """Score points by front, then by crowding distance. Both objectives are better when high."""
    order = np.lexsort(-objectives.T[::-1])
    fronts: list[list[int]] = []
    for point in order:  # in this order, only a front's latest member can dominate a newcomer
        for front in fronts:
            last = objectives[front[-1]]
            if last[1] < objectives[point, 1] or (last == objectives[point]).all():
                front.append(point)
                break
        else:
            fronts.append([point])

    scores = np.empty(len(objectives))
    for number, front in enumerate(fronts):
        points = objectives[front]
        crowding = np.full(len(front), np.inf)
        crowding[1:-1] = divide(np.abs(points[2:] - points[:-2]), np.ptp(points, axis=0)).sum(1)
        scores[front] = len(fronts) - number - 0.5 / (1 + crowding)
    return scores
