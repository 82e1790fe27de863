"""Fuzzy FMFS: fuzzy information, searched by ants that learn."""

from numbers import Real
from typing import Any

import numpy as np

from skfedfs._utils import Array
from skfedfs._validation import COUNT, SHARE, Interval
from skfedfs.baselines._information import mutual_information
from skfedfs.baselines._linear import divide
from skfedfs.baselines._moments import PooledProducts
from skfedfs.baselines._reconstruction import Reconstruction
from skfedfs.federation import Federation, Method, Setting
from skfedfs.selectors import BaseFederatedSelector

_FRACTION = Interval(Real, 0, 1, closed="left")


class FuzzyFMFSSelector(Reconstruction, BaseFederatedSelector):
    r"""Fuzzy FMFS: fuzzy relevance and redundancy, and an ant colony with temporal differences.

    A value belongs to the fuzzy set "high" to a degree that rises from 0 to 1 between one
    deviation below its column's mean and one above. Clients sum the products of these degrees,
    which gives the server a fuzzy mutual information for every pair of features and labels.

    Ants then walk from feature to feature. A step to :math:`j` earns
    :math:`r_j = \text{relevance}_j\,(1 - \text{redundancy}_j)`, with the largest redundancy
    between :math:`j` and the walk so far. It is chosen by the pheromone on :math:`j` times
    :math:`r_j + \gamma V_j`, where the values :math:`V` are learnt by temporal differences.
    Pheromone starts at the relevance, grows with the rewards, and is the final score.

    This is a reconstruction from an outline of [1]_, so its results may differ from its authors'.

    Parameters
    ----------
    n_features_to_select : int, float or None, default=None
        A count, a share of the features, or None for half.
    n_ants : int, default=25
        The ants of one iteration.
    n_iterations : int, default=10
        How often the colony walks.
    n_steps : int, default=100
        The steps of one walk, up to half the features.
    evaporation : float, default=0.2
        The share of pheromone that an iteration removes.
    exploitation : float, default=0.7
        The chance that an ant takes the best step instead of drawing one.
    learning_rate : float, default=0.5
        How far a value moves towards its new estimate.
    discount : float, default=0.8
        γ, the weight of later rewards.
    federation : Federation, default=None
        What happens between the clients and the server. The sums must be exact, so privacy
        noise, compression, screening and client selection are refused.
    n_jobs : int, default=None
        How many clients work at once.
    random_state : int, RandomState or None, default=None
        Seeds the ants.
    verbose : int, default=0
        Whether to show a progress bar.

    References
    ----------
    .. [1] A. Mahanipour and H. Khamfroush, "Fuzzy federated multi-label feature selection:
       Reinforcement learning and ant colony optimization", IEEE BigData, 2024.

    Examples
    --------
    >>> import numpy as np
    >>> from skfedfs.baselines import FuzzyFMFSSelector
    >>> X = np.random.default_rng(0).random((200, 8))
    >>> selector = FuzzyFMFSSelector(2, random_state=0)
    >>> selector.fit(X, X[:, [3, 6]] > 0.5, np.arange(200) % 2).get_support(indices=True)
    array([3, 6])
    """

    _parameter_constraints = {
        **BaseFederatedSelector._parameter_constraints,
        "n_ants": [COUNT],
        "n_iterations": [COUNT],
        "n_steps": [COUNT],
        "evaporation": [_FRACTION],
        "exploitation": [Interval(Real, 0, 1, closed="both")],
        "learning_rate": [SHARE],
        "discount": [_FRACTION],
    }

    def __init__(
        self,
        n_features_to_select: float | None = None,
        *,
        n_ants: int = 25,
        n_iterations: int = 10,
        n_steps: int = 100,
        evaporation: float = 0.2,
        exploitation: float = 0.7,
        learning_rate: float = 0.5,
        discount: float = 0.8,
        federation: Federation | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.n_ants = n_ants
        self.n_iterations = n_iterations
        self.n_steps = n_steps
        self.evaporation = evaporation
        self.exploitation = exploitation
        self.learning_rate = learning_rate
        self.discount = discount
        self.federation = federation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _make_method(self, setting: Setting) -> Method:
        return _FuzzyFMFS.after_moments(setting, self)

    def _pheromone(self, relevance: Array, redundancy: Array, rng: np.random.Generator) -> Array:
        """Let the colony walk, all ants in step, and return what it leaves on each feature."""
        d, ants = len(relevance), np.arange(self.n_ants)
        pheromone, values = relevance.copy(), np.zeros(d)
        for _ in range(self.n_iterations):
            here = rng.integers(d, size=self.n_ants)
            unvisited, deposit = np.ones((self.n_ants, d), dtype=bool), np.zeros(d)
            overlap = np.zeros((self.n_ants, d))
            for _ in range(min(self.n_steps, d // 2)):
                unvisited[ants, here] = False
                np.maximum(overlap, redundancy[here], out=overlap)
                rewards = relevance * (1 - overlap)
                promise = rewards + self.discount * values
                appeal = (pheromone * promise + 1e-100) * unvisited
                wheel = appeal.cumsum(axis=1)
                drawn = (wheel > rng.random((self.n_ants, 1)) * wheel[:, -1:]).argmax(axis=1)
                greedy = rng.random(self.n_ants) < self.exploitation
                there = np.where(greedy, appeal.argmax(axis=1), drawn)
                surprise = np.bincount(here, promise[ants, there] - values[here], d)
                values += self.learning_rate * divide(surprise, np.bincount(here, minlength=d))
                deposit += np.bincount(there, rewards[ants, there], d)
                here = there
            pheromone = (1 - self.evaporation) * pheromone + deposit / self.n_ants
        return pheromone


class _FuzzyFMFS(PooledProducts):
    selector: FuzzyFMFSSelector

    def code(self, standardised: Array) -> Array:
        return np.clip((1 + standardised) / 2, 0, 1)

    def score(self, means: Array, products: Array, n_rows: int, rng: np.random.Generator) -> Array:
        d = self.n_features
        information = mutual_information(products[:d], means[:d], means)
        relevance, own = information[:, d:].sum(axis=1), np.sqrt(np.diag(information))
        redundancy = np.minimum(divide(information[:, :d], np.outer(own, own)), 1)
        return self.selector._pheromone(divide(relevance, relevance.max()), redundancy, rng)
