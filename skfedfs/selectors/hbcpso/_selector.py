"""The Fed-MFSDHBCPSO selector."""

from numbers import Integral, Real
from typing import Any

from skfedfs._docs import with_common_docs
from skfedfs._validation import COUNT, NON_NEGATIVE, POSITIVE, SHARE, Interval
from skfedfs.federation import Federation
from skfedfs.selectors.hbcpso._method import HBCPSO
from skfedfs.selectors.hbcpso._swarm import BreedingSwarm
from skfedfs.selectors.manifold._selector import COUNT_OR_ZERO, PublishedSelector


@with_common_docs
class FederatedHBCPSOSelector(PublishedSelector):
    r"""Rank features by manifold regression and a hybrid breeding swarm (Fed-MFSDHBCPSO).

    In each round a client's inner layer lowers

    .. math::

        J(F, W) = \|XW + 1 b^T - F\|^2 + \|F - Y\|^2 + \alpha \operatorname{tr}(F^T L_s F)
        + \beta \operatorname{tr}(F L_0 F^T) + \lambda \|W\|_{2,1},

    where :math:`L_s` and :math:`L_0` are Laplacians over rows and labels. Its outer layer, a
    particle swarm, then rescales the largest rows of W. The server averages W's row norms, and
    the next round's reweighting starts from that average.
    NaN in Y is a label that the row does not record.
    See :doc:`/guide/hbcpso` for the differences from the paper, and for differential privacy.

    Parameters
    ----------
    {selection_parameters}
    n_rounds : int, default=5
        The most rounds.
    tol : float, default=1e-3
        Stop once no global score changes by this share of the largest.
    population_size : int, default=30
        The number of particles, at least one for each of the three lines.
    sparsity : "auto" or float, default="auto"
        λ. A number is used as it is, on the scaled X; the paper has 0.1. "auto" does not depend
        on the units of X: each client scales its rows to a root-mean-square length of 1, and
        takes `sparsity_share` of the smallest λ that would make W zero.
    sparsity_share : float, default=0.03
        See `sparsity`.
    graph_weight : float, default=0.5
        α.
    label_weight : float, default=0.5
        β.
    n_neighbors : int, default=5
        Two rows are linked if either is among this many nearest to the other.
    max_rows : int or None, default=10_000
        A larger client keeps a random sample of this size; all its rows count for its weight.
        None keeps all; finding neighbours takes time that grows with the square of their number.
    {scale_parameter}
    n_inner_iter : int, default=2
        The most alternations of the inner layer before the swarm, in each round; one more
        follows it. With 0 the swarm acts on one-feature least-squares coefficients instead.
    inner_tol : float, default=1e-5
        The inner layer stops once J falls by less than this share.
    init_range : float, default=0.01
        W starts uniform between minus and plus this.
    global_floor : float, default=1e-3
        Before a client reweights by the global vector, entries are raised to this share of the
        largest, so that a column which others dropped can come back.
    n_swarm_iter : int, default=100
        The iterations of the swarm in each round. 0 leaves the inner layer alone.
    n_gates : int, default=200
        How many of W's largest rows the swarm rescales.
    max_gate : float, default=2.0
        The largest factor by which it does so.
    initial_inertia : float, default=0.9
        The share of its velocity that a particle keeps in the first iteration.
    final_inertia : float, default=0.2
        That share in the last iteration.
    personal_acceleration : float, default=2.0
        The pull towards a particle's own best.
    line_acceleration : float, default=2.0
        The pull towards the best of its line.
    max_speed : float, default=1.0
        The limit on each entry of a velocity. At 0 only breeding moves the particles.
    breeding_interval : int or None, default=10
        The iterations between two rounds of breeding. None means no breeding.
    stall_limit : int, default=30
        A restorer that has not improved for this many iterations is drawn anew.
    {published_parameters}

    Attributes
    ----------
    {published_attributes}

    References
    ----------
    "Federated Multi-Label Feature Selection via Dual-Layer Hybrid Breeding Cooperative Particle
    Swarm Optimization with Manifold and Sparsity Regularization", section 3.

    Examples
    --------
    >>> import numpy as np
    >>> from skfedfs import FederatedHBCPSOSelector
    >>> X = np.random.default_rng(0).normal(size=(300, 12))
    >>> Y = X[:, [2, 5, 9]] > 0
    >>> selector = FederatedHBCPSOSelector(3, random_state=0)
    >>> selector.fit(X, Y, client_ids=np.arange(300) % 3).get_support(indices=True)
    array([2, 5, 9])
    """

    _parameter_constraints = {
        **PublishedSelector._parameter_constraints,
        "tol": [NON_NEGATIVE],
        "population_size": [Interval(Integral, 3, None, closed="left")],
        "graph_weight": [NON_NEGATIVE],
        "n_neighbors": [COUNT],
        "n_inner_iter": [COUNT_OR_ZERO],
        "inner_tol": [NON_NEGATIVE],
        "init_range": [POSITIVE],
        "global_floor": [SHARE],
        "n_swarm_iter": [COUNT_OR_ZERO],
        "n_gates": [COUNT],
        "max_gate": [Interval(Real, 1, None, closed="left")],
        "initial_inertia": [NON_NEGATIVE],
        "final_inertia": [NON_NEGATIVE],
        "personal_acceleration": [NON_NEGATIVE],
        "line_acceleration": [NON_NEGATIVE],
        "max_speed": [NON_NEGATIVE],
        "breeding_interval": [COUNT, None],
        "stall_limit": [COUNT],
    }

    def __init__(
        self,
        n_features_to_select: int | float | None = None,
        *,
        include: Any = None,
        feature_groups: Any = None,
        n_rounds: int = 5,
        tol: float = 1e-3,
        population_size: int = 30,
        sparsity: float | str = "auto",
        sparsity_share: float = 0.03,
        graph_weight: float = 0.5,
        label_weight: float = 0.5,
        n_neighbors: int = 5,
        max_rows: int | None = 10_000,
        scale: str | None = "auto",
        n_inner_iter: int = 2,
        inner_tol: float = 1e-5,
        init_range: float = 0.01,
        global_floor: float = 1e-3,
        n_swarm_iter: int = 100,
        n_gates: int = 200,
        max_gate: float = 2.0,
        initial_inertia: float = 0.9,
        final_inertia: float = 0.2,
        personal_acceleration: float = 2.0,
        line_acceleration: float = 2.0,
        max_speed: float = 1.0,
        breeding_interval: int | None = 10,
        stall_limit: int = 30,
        block_size: int = 6,
        block_sparsity_share: float = 0.3,
        federation: Federation | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.include = include
        self.feature_groups = feature_groups
        self.n_rounds = n_rounds
        self.tol = tol
        self.population_size = population_size
        self.sparsity = sparsity
        self.sparsity_share = sparsity_share
        self.graph_weight = graph_weight
        self.label_weight = label_weight
        self.n_neighbors = n_neighbors
        self.max_rows = max_rows
        self.scale = scale
        self.n_inner_iter = n_inner_iter
        self.inner_tol = inner_tol
        self.init_range = init_range
        self.global_floor = global_floor
        self.n_swarm_iter = n_swarm_iter
        self.n_gates = n_gates
        self.max_gate = max_gate
        self.initial_inertia = initial_inertia
        self.final_inertia = final_inertia
        self.personal_acceleration = personal_acceleration
        self.line_acceleration = line_acceleration
        self.max_speed = max_speed
        self.breeding_interval = breeding_interval
        self.stall_limit = stall_limit
        self.block_size = block_size
        self.block_sparsity_share = block_sparsity_share
        self.federation = federation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _make_scorer(self, **given: Any) -> HBCPSO:
        swarm = self._build(BreedingSwarm, n_iter=self.n_swarm_iter)
        return self._build(HBCPSO, swarm=swarm, **given)
