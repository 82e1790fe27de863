"""The Fed-AGFDO selector."""

from numbers import Real
from typing import Any

from skfedfs._docs import with_common_docs
from skfedfs._validation import COUNT, NON_NEGATIVE, POSITIVE, Interval, StrOptions
from skfedfs.federation import Federation
from skfedfs.selectors.agfdo._frequency_search import FrequencySearch
from skfedfs.selectors.agfdo._method import AGFDO
from skfedfs.selectors.manifold._selector import COUNT_OR_ZERO, UNIT, PublishedSelector


@with_common_docs
class FederatedAGFDOSelector(PublishedSelector):
    r"""Rank features by federated anchor-guided frequency-domain optimisation (Fed-AGFDO).

    Each client scores the columns by the row norms of a W that minimises

    .. math::

        J(F, W) = \operatorname{tr}(F^T L_f F) + \alpha \|H(XW - F)\|^2 + \alpha \|F - Y\|^2
        + \beta \operatorname{tr}(F L_0 F^T) + \gamma \|W\|_{2,1},

    where H centres columns, and :math:`L_f` and :math:`L_0` are Laplacians over rows and labels.
    In each round it searches around these structure scores for a weight vector w with a lower
    :math:`J(F, w 1^T)`, and uploads the better of the two. The server keeps a moving average.
    NaN in Y is a label that the row does not record.
    See :doc:`/guide/agfdo` for the differences from the paper, and for differential privacy.

    Parameters
    ----------
    {selection_parameters}
    n_rounds : int, default=5
        The number of rounds.
    population_size : int, default=30
        The number of candidates in a client's search.
    n_generations : int, default=100
        The generations T of each search, counting the first. 0 uploads the structure scores.
    sparsity : "auto" or float, default="auto"
        γ. A number is used as it is, on the scaled X; the paper has 100. "auto" does not depend
        on the units of X: each client scales its rows to a root-mean-square length of 1, and
        takes `sparsity_share` of the smallest γ that would make W zero.
    sparsity_share : float, default=0.05
        See `sparsity`.
    fit_weight : float, default=1.0
        α.
    label_weight : float, default=1.0
        β.
    n_neighbors : int, default=None
        How many rows each row is linked to. None means one fewer than the labels, at least 1.
    max_rows : int or None, default=600
        A larger client keeps a random sample of this size; all its rows count for its weight.
        None keeps all, at a cost in time that grows with the cube of their number.
    {scale_parameter}
    n_structure_iter : int, default=15
        The reweighted steps that give the structure scores.
    init : {"structure", "random"}, default="structure"
        "random" does without structure scores: the candidates are the weights themselves.
    init_spread : float, default=0.15
        The deviation of the first candidates about 0.5, which decodes to the structure scores.
    search_radius : float, default=0.3
        How far a candidate can move a structure score, which lies in [0, 1].
    n_anchors : int, default=6
        How many of the best candidates may become anchors. 0 means no anchors.
    anchor_diversity : float, default=0.3
        The least 1 − cosine between two anchors. 0 keeps all.
    anchor_weight : float, default=0.8
        The step along the anchors' mean less the population's mean.
    exploration : float, default=0.8
        The weight of the noise, which falls to zero over the generations.
    perturbation : float, default=0.1
        The deviation of the noise before that weight, as a share of each amplitude.
    elite_mixing : float, default=0.4
        How far an offspring moves to the best in the last generation. It rises from zero.
    domain : {"frequency", "original"}, default="frequency"
        "original" makes the same update without the Fourier transform.
    consistency : float, default=0.05
        The weight of a candidate's mean distance from the global vector, relative to its J.
    momentum : float, default=0.7
        The share of the last global vector in the next one.
    seeded_share : float, default=0.3
        With ``init="random"``, the share of candidates that start near the global vector.
    seeded_spread : float, default=0.1
        Their deviation about it.
    global_pull : float, default=0.3
        With ``init="random"``, the global vector's share in the target of `elite_mixing`.
    {published_parameters}

    Attributes
    ----------
    {published_attributes}

    References
    ----------
    "Federated Multi-Label Feature Selection via Anchor-Guided Frequency-Domain Optimization
    Algorithm", section 3.

    Examples
    --------
    >>> import numpy as np
    >>> from skfedfs import FederatedAGFDOSelector
    >>> X = np.random.default_rng(0).normal(size=(300, 12))
    >>> Y = X[:, [2, 5, 9]] > 0
    >>> selector = FederatedAGFDOSelector(3, random_state=0)
    >>> selector.fit(X, Y, client_ids=np.arange(300) % 3).get_support(indices=True)
    array([2, 5, 9])
    """

    _parameter_constraints = {
        **PublishedSelector._parameter_constraints,
        "population_size": [COUNT],
        "n_generations": [COUNT_OR_ZERO],
        "fit_weight": [POSITIVE],
        "n_neighbors": [COUNT, None],
        "n_structure_iter": [COUNT],
        "init": [StrOptions({"structure", "random"})],
        "init_spread": [NON_NEGATIVE],
        "search_radius": [NON_NEGATIVE],
        "n_anchors": [COUNT_OR_ZERO],
        "anchor_diversity": [UNIT],
        "anchor_weight": [NON_NEGATIVE],
        "exploration": [NON_NEGATIVE],
        "perturbation": [NON_NEGATIVE],
        "elite_mixing": [UNIT],
        "domain": [StrOptions({"frequency", "original"})],
        "consistency": [NON_NEGATIVE],
        "momentum": [Interval(Real, 0, 1, closed="left")],
        "seeded_share": [UNIT],
        "seeded_spread": [NON_NEGATIVE],
        "global_pull": [UNIT],
    }

    def __init__(
        self,
        n_features_to_select: int | float | None = None,
        *,
        include: Any = None,
        feature_groups: Any = None,
        n_rounds: int = 5,
        population_size: int = 30,
        n_generations: int = 100,
        sparsity: float | str = "auto",
        sparsity_share: float = 0.05,
        fit_weight: float = 1.0,
        label_weight: float = 1.0,
        n_neighbors: int | None = None,
        max_rows: int | None = 600,
        scale: str | None = "auto",
        n_structure_iter: int = 15,
        init: str = "structure",
        init_spread: float = 0.15,
        search_radius: float = 0.3,
        n_anchors: int = 6,
        anchor_diversity: float = 0.3,
        anchor_weight: float = 0.8,
        exploration: float = 0.8,
        perturbation: float = 0.1,
        elite_mixing: float = 0.4,
        domain: str = "frequency",
        consistency: float = 0.05,
        momentum: float = 0.7,
        seeded_share: float = 0.3,
        seeded_spread: float = 0.1,
        global_pull: float = 0.3,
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
        self.population_size = population_size
        self.n_generations = n_generations
        self.sparsity = sparsity
        self.sparsity_share = sparsity_share
        self.fit_weight = fit_weight
        self.label_weight = label_weight
        self.n_neighbors = n_neighbors
        self.max_rows = max_rows
        self.scale = scale
        self.n_structure_iter = n_structure_iter
        self.init = init
        self.init_spread = init_spread
        self.search_radius = search_radius
        self.n_anchors = n_anchors
        self.anchor_diversity = anchor_diversity
        self.anchor_weight = anchor_weight
        self.exploration = exploration
        self.perturbation = perturbation
        self.elite_mixing = elite_mixing
        self.domain = domain
        self.consistency = consistency
        self.momentum = momentum
        self.seeded_share = seeded_share
        self.seeded_spread = seeded_spread
        self.global_pull = global_pull
        self.block_size = block_size
        self.block_sparsity_share = block_sparsity_share
        self.federation = federation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _make_scorer(self, **given: Any) -> AGFDO:
        if self.init == "random" and not self.n_generations:
            raise ValueError(
                'With init="random" and n_generations=0 there is neither a structure score nor a '
                "search, so nothing would rank the features. Change one of them."
            )
        return self._build(AGFDO, search=self._build(FrequencySearch), **given)
