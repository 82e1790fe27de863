"""Fed-AGFDO: structure scores, refined in each round by a frequency-domain search."""

from dataclasses import dataclass

import numpy as np

from skfedfs._utils import Array, Matrix
from skfedfs.federation import Arrays, ServerHalf
from skfedfs.selectors.agfdo._fitness import Decoding, Guided
from skfedfs.selectors.agfdo._frequency_search import FrequencySearch, fast_length
from skfedfs.selectors.manifold._centered import center_varying_columns
from skfedfs.selectors.manifold._fitness import shared_weight_terms
from skfedfs.selectors.manifold._label_graphs import complete_label_graph
from skfedfs.selectors.manifold._method import ScoreMethod, ScoreServer, relative, tie_breaks
from skfedfs.selectors.manifold._objective import ManifoldObjective, row_norms
from skfedfs.selectors.manifold._row_graphs import binary_laplacian


@dataclass
class AGFDO(ScoreMethod):
    """The method behind `FederatedAGFDOSelector`, which describes the fields."""

    n_features: int
    n_labels: int
    unrecorded: bool
    search: FrequencySearch
    n_rounds: int
    population_size: int
    sparsity: float | str
    sparsity_share: float
    fit_weight: float
    label_weight: float
    n_neighbors: int | None
    max_rows: int | None
    n_structure_iter: int
    init: str
    init_spread: float
    search_radius: float
    consistency: float
    momentum: float
    seeded_share: float
    seeded_spread: float
    global_pull: float

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        return ScoreServer(self, momentum=self.momentum)

    def objective(self, X: Matrix, Y: Array) -> tuple[Array, ManifoldObjective]:
        """Return the columns that vary, and J over them."""
        columns, Z = center_varying_columns(X, unit_rows=self.sparsity == "auto")
        rows = binary_laplacian(Z, self.n_neighbors or max(1, Y.shape[1] - 1))
        labels = complete_label_graph(Y, self.label_weight)
        objective = ManifoldObjective(Z, Y, rows, labels, self.fit_weight)
        objective.set_penalty(self.sparsity, self.sparsity_share)
        return columns, objective

    def score_block(self, X: Array, Y: Array, rng: np.random.Generator) -> Array:
        return self._structure_norms(self.objective(X, Y)[1], rng)

    def _structure_norms(self, objective: ManifoldObjective, rng: np.random.Generator) -> Array:
        U = rng.random((objective.Z.shape[1], objective.Y.shape[1]))
        return objective.norms_after(objective.embedding(U), row_norms(U), self.n_structure_iter)

    def _prepare(self, X: Matrix, Y: Array, rng: np.random.Generator) -> Arrays:
        columns, objective = self.objective(X, Y)
        state = shared_weight_terms(objective) | {"columns": columns}
        if self.init == "structure":
            state["norms"] = self._structure_norms(objective, rng)
        return state

    def _update(
        self, X: Matrix, state: Arrays, guide: Array | None, rng: np.random.Generator
    ) -> tuple[Array, float]:
        fitness = Guided(state, guide, self.consistency)
        if self.init == "random":
            weights = self._search_freely(fitness, rng)
            return weights + tie_breaks(weights), fitness.of(weights)

        norms = state["norms"]
        # A constant column has a norm of zero, so with one the minimum is zero.
        lowest = norms.min() if len(norms) == self.n_features and np.ptp(norms) else 0.0
        weights = relative(norms - lowest)
        if self.search.n_generations:
            found = self._search_around(weights, fitness, rng)
            weights = min(weights, found, key=fitness.of)
        return weights + tie_breaks(norms), fitness.of(weights)

    def _search_around(self, structure: Array, fitness: Guided, rng: np.random.Generator) -> Array:
        lowest, reach = structure - self.search_radius, 2 * self.search_radius
        decoding = Decoding(fitness, lowest, reach, fallback=fitness.of(structure))
        shape = self.population_size, fast_length(len(structure))
        population = rng.standard_normal(shape, dtype=np.float32) * self.init_spread + 0.5
        result = self.search.minimize(
            decoding, population.clip(0, 1), rng, estimate=decoding.estimate
        )
        best = result.best[: len(structure)]
        weights = relative(np.maximum(lowest + reach * best, 0))
        return weights if weights.any() else structure

    def _search_freely(self, fitness: Guided, rng: np.random.Generator) -> Array:
        width = len(fitness.base.linear)
        population = rng.random((self.population_size, fast_length(width)))
        guide = None
        if fitness.guide is not None:
            guide = np.pad(fitness.guide, (0, population.shape[1] - width))
            seeded = population[: round(self.seeded_share * self.population_size)]
            seeded[:] = rng.normal(guide, self.seeded_spread, seeded.shape).clip(0, 1)
        evaluate = fitness.over(np.arange(width))
        result = self.search.minimize(
            lambda candidates: evaluate(candidates[:, :width].astype(np.float64)),
            population,
            rng,
            guide,
            self.global_pull,
        )
        return result.best[:width]

    def _entries(self, n_rows: int, n_columns: float, stored: float) -> tuple[float, float]:
        state = stored + (n_rows**2 if stored < n_rows * n_columns else 0) + 3 * n_columns
        state += n_columns**2 if n_columns <= 2 * n_rows else 0
        return state, 5 * n_rows**2 + 6 * self.population_size * n_columns
