"""SSFMLFS: unlabelled clients, a few labelled rows at the server, and PageRank."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import linalg
from scipy.spatial.distance import pdist, squareform
from sklearn.utils import check_random_state

from skfedfs._data import Data
from skfedfs._memory import require_memory
from skfedfs._utils import Array, Matrix, dense
from skfedfs._validation import COUNT, POSITIVE, Interval, RealNotInt
from skfedfs.baselines._linear import TOO_WIDE, cosines, divide
from skfedfs.baselines._reconstruction import Reconstruction
from skfedfs.federation import (
    Arrays,
    ClientHalf,
    Federation,
    Method,
    Plan,
    ServerHalf,
    Setting,
    Total,
    check_arrays,
)
from skfedfs.selectors import BaseFederatedSelector
from skfedfs.summaries import AskingServer

_BLOCK = 2**20


class SSFMLFSSelector(Reconstruction, BaseFederatedSelector):
    r"""SSFMLFS: semi-supervised federated multi-label feature selection by fuzzy information.

    Each party scales its columns to [0, 1]. Two rows are alike on a column to the degree
    :math:`r = 1 - |x_i - x_j|`, or 0 if the gap is above the column's deviation over
    :math:`\lambda`. The clients, which use no labels, give the distance between two columns: the
    mean of :math:`|r_a - r_b|` over pairs of rows. The server's labelled rows give a column's
    relevance: the mean of :math:`1 - r` between each row and those with the least alike labels.
    The scores are PageRank's, restarting by relevance and walking by distance.

    The method needs labelled rows **at the server**. `fit` moves a random share of the rows there,
    and reads no label of the others. This is a reconstruction: [1]_ leaves some steps open.

    Parameters
    ----------
    n_features_to_select : int, float or None, default=None
        A count, a share of the features, or None for half.
    labelled_share : float, default=0.2
        The share of each client's rows that goes to the server, with its labels, rounded up.
        A client keeps at least one row.
    radius_divisor : float, default=1.2
        λ.
    n_neighbors : int, default=10
        How many rows with unlike labels each labelled row is compared with.
    damping : float, default=0.85
        The chance that PageRank walks on instead of restarting.
    max_pairs : int or None, default=1000
        A client with more pairs of rows draws this many. None uses all, as the paper does, at a
        cost of rows² × columns².
    federation : Federation, default=None
        What happens between the clients and the server. The sums must be exact, so privacy
        noise, compression, screening and client selection are refused.
    n_jobs : int, default=None
        How many clients work at once.
    random_state : int, RandomState or None, default=None
        Seeds the choice of the labelled rows and of the pairs.
    verbose : int, default=0
        Whether to show a progress bar.

    References
    ----------
    .. [1] A. Mahanipour and H. Khamfroush, "Semi-Supervised Federated Multi-Label Feature
       Selection with Fuzzy Information Measures", arXiv:2511.17796, 2025.

    Examples
    --------
    >>> import numpy as np
    >>> from skfedfs.baselines import SSFMLFSSelector
    >>> X = np.random.default_rng(0).random((600, 8))
    >>> selector = SSFMLFSSelector(2, random_state=0)
    >>> selector.fit(X, X[:, [3, 6]] > 0.5, np.arange(600) % 4).get_support(indices=True)
    array([3, 6])
    """

    _parameter_constraints = {
        **BaseFederatedSelector._parameter_constraints,
        "labelled_share": [Interval(RealNotInt, 0, 1, closed="neither")],
        "radius_divisor": [POSITIVE],
        "n_neighbors": [COUNT],
        "damping": [Interval(Real, 0, 1, closed="left")],
        "max_pairs": [COUNT, None],
    }

    def __init__(
        self,
        n_features_to_select: float | None = None,
        *,
        labelled_share: float = 0.2,
        radius_divisor: float = 1.2,
        n_neighbors: int = 10,
        damping: float = 0.85,
        max_pairs: int | None = 1000,
        federation: Federation | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.labelled_share = labelled_share
        self.radius_divisor = radius_divisor
        self.n_neighbors = n_neighbors
        self.damping = damping
        self.max_pairs = max_pairs
        self.federation = federation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _make_method(self, setting: Setting) -> Method:
        return _Distances(setting.n_features, self.radius_divisor, self.max_pairs)

    def _adopt(self, server: Any, setting: Setting) -> None:
        self._graph = server.radius, server.distance

    def output_setting(self, setting: Setting) -> Setting:
        """Refuse, since this selector cannot be a stage of a run."""
        raise ValueError(
            "SSFMLFS needs labelled rows at the server, so it cannot be a stage of a federated "
            "study. Fit it by itself, or use scikit-learn's Pipeline and GridSearchCV."
        )

    def _score(self, data: Data) -> Array:
        X, Y, clients = data.X, data.Y, data.by_client
        require_memory(32 * X.shape[0] * X.shape[1], "Use fewer rows or columns.")
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        kept, moved = {}, {}
        for name, rows in clients.items():
            count = min(int(np.ceil(self.labelled_share * len(rows))), len(rows) - 1)
            rows = np.random.default_rng([seed, *str(name).encode()]).permutation(rows)
            kept[name], moved[name] = np.sort(rows[count:]), rows[:count]
        self._simulate(Data(X, np.zeros((X.shape[0], 1)), kept))
        radius, distance = self.__dict__.pop("_graph")
        labelled = np.concatenate([moved[name] for name in self.history_[-1]["clients"]])
        if not labelled.size:
            raise ValueError("No client has a row to spare for the server: each has 1 sample.")
        labelled = np.random.default_rng(seed).permutation(labelled)  # ties fall at random
        relevance = dependency(_unit(X[labelled]), dense(Y[labelled]), radius, self.n_neighbors)
        return page_rank(relevance, distance, self.damping)


def dependency(X: Array, Y: Array, radius: Array, n_neighbors: int) -> Array:
    """Return how well each column tells rows from those whose labels correlate least."""
    centred, total = Y - Y.mean(axis=1, keepdims=True), np.zeros(X.shape[1])
    k, step = max(1, min(n_neighbors, len(X) - 1)), max(1, _BLOCK // len(X))
    for start in range(0, len(X), step):
        rows = np.arange(start, min(start + step, len(X)))
        # A single label has no correlation, so it is compared directly.
        alike = cosines(centred[rows], centred) if Y.shape[1] > 1 else 1.0 * (Y[rows] == Y.T)
        alike[rows - start, rows] = np.inf
        for others in np.argsort(alike.round(12), axis=1, kind="stable")[:, :k].T:
            total += _unlikeness(X[rows], X[others], radius).sum(axis=0)
    return total / (k * len(X))


def page_rank(weights: Array, edges: Array, damping: float) -> Array:
    """Return the fixed point of weighted PageRank."""
    system = np.eye(len(weights)) - damping * divide(edges, edges.sum(axis=0))
    return linalg.solve(system, (1 - damping) * weights)


def _unit(X: Matrix) -> Array:
    X = dense(X)
    return divide(X - X.min(axis=0), np.ptp(X, axis=0))


def _unlikeness(A: Array, B: Array, radius: Array) -> Array:
    """Return one less the fuzzy similarity of each row of A with that row of B, by column."""
    gaps = np.abs(A - B)
    return np.where(gaps <= radius, gaps, 1.0)


class _Distances(Method, ClientHalf):
    """One round for the columns' deviations, and one for the distances between columns."""

    exact = True
    max_rounds = 2
    memory_advice = TOO_WIDE

    def __init__(self, n_features: int, radius_divisor: float, max_pairs: int | None) -> None:
        self.n_features, self.radius_divisor, self.max_pairs = n_features, radius_divisor, max_pairs

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        return _DistanceServer(self.radius_divisor)

    def memory(self, sizes: list[int], n_workers: int, density: float | None) -> float:
        return 8 * self.n_features**2 * (5 + n_workers + len(sizes) / 2)

    def plan(self, request: Arrays) -> Plan:
        d = self.n_features
        check_arrays(request, {"radius": (d,)} if request else {})
        shapes = {"distance": (d * (d - 1) // 2,), "pairs": (1,)} if request else {"spread": (d,)}
        return Plan(dict(shapes), averaged=False, nature="statistic")

    def update(
        self, X: Matrix, Y: Matrix, state: Arrays, request: Arrays, rng: np.random.Generator
    ) -> Arrays:
        X, (n, d) = _unit(X), X.shape
        if not request:
            return {"spread": n * X.std(axis=0, ddof=int(n > 1))}
        n_pairs = n * (n - 1) // 2
        if self.max_pairs is None or n_pairs <= self.max_pairs:
            first, second = np.triu_indices(n, 1)
        else:
            first = rng.integers(n, size=self.max_pairs)
            second = (first + rng.integers(1, n, size=self.max_pairs)) % n
        distance, step = np.zeros(d * (d - 1) // 2), max(64, _BLOCK // 16 // d)
        for start in range(0, len(first), step):
            A, B = X[first[start : start + step]], X[second[start : start + step]]
            distance += pdist(_unlikeness(A, B, request["radius"]).T.copy(), "cityblock")
        return {"distance": distance * n_pairs / max(len(first), 1), "pairs": np.array([n_pairs])}


class _DistanceServer(AskingServer):
    def __init__(self, radius_divisor: float) -> None:
        self.radius_divisor = radius_divisor

    def receive(self, total: Total) -> None:
        if not self.asked:
            self.radius = total.arrays["spread"] / total.n_rows / self.radius_divisor
            self.asked = {"radius": self.radius}
        else:
            self.distance = squareform(divide(total.arrays["distance"], total.arrays["pairs"]))
            self.has_result = True
