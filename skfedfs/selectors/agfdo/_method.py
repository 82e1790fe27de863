"""Fed-AGFDO: structure scores, refined in each round by a frequency-domain search."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skfedfs._utils import Array, Matrix
from skfedfs.federation import Arrays, ServerHalf, stacked
from skfedfs.selectors.agfdo._fitness import Decoding, Guided
from skfedfs.selectors.agfdo._frequency_search import FrequencySearch, fast_length
from skfedfs.selectors.manifold._centered import pack, unpack
from skfedfs.selectors.manifold._fitness import SharedWeightFitness
from skfedfs.selectors.manifold._label_graphs import complete_label_graph
from skfedfs.selectors.manifold._method import ScoreMethod, ScoreServer, relative, tie_breaks
from skfedfs.selectors.manifold._objective import ManifoldObjective, row_norms
from skfedfs.selectors.manifold._row_graphs import binary_laplacian
from skfedfs.selectors.manifold._search import STACK_ENTRIES, draw_places, windows


class _SearchTask(NamedTuple):
    """One client's search in one round. It is around `structure`, if there is one."""

    fitness: Guided
    structure: Array | None
    fallback: float
    population: Array
    places: Array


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
    scale: str | None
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
        columns, Z = self._center(X)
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
        state = {"columns": columns}
        for name, term in SharedWeightFitness.build(objective)._asdict().items():
            state |= {} if term is None else pack(name, term)
        if self.init == "structure":
            state["norms"] = self._structure_norms(objective, rng)
        return state

    def _update(
        self, X: Matrix, state: Arrays, guide: Array | None, rng: np.random.Generator
    ) -> tuple[Array, float]:
        fitness = self._fitness(state, guide)
        if self.init == "random":
            weights = self._search(fitness, None, 0.0, rng)
            return weights + tie_breaks(weights), fitness.of(weights)

        norms = state["norms"]
        # A constant column has a norm of zero, so with one the minimum is zero.
        lowest = norms.min() if len(norms) == self.n_features else 0.0
        weights = relative(norms - lowest if lowest < norms.max() else norms)
        value = fitness.of(weights)
        if self.search.n_generations:
            best = self._search(fitness, weights, value, rng)
            found = relative(np.maximum(weights + self.search_radius * (2 * best - 1), 0))
            if found.any() and (lower := fitness.of(found)) < value:
                weights, value = found, lower
        return weights + tie_breaks(norms), value

    def _fitness(self, state: Arrays, guide: Array | None) -> Guided:
        base = SharedWeightFitness(*(unpack(name, state) for name in SharedWeightFitness._fields))
        if guide is None:
            return Guided(base, np.zeros(len(base.linear)), 0.0, None)
        guide = guide.clip(0, 1)  # compression can leave entries outside
        own = guide[state["columns"]]
        return Guided(base, own, guide.sum() - own.sum(), self.consistency / len(guide))

    def _search(
        self, fitness: Guided, structure: Array | None, fallback: float, rng: np.random.Generator
    ) -> Array:
        """Return the best candidate. The searches of clients in one process run as a stack."""
        width, places = len(fitness.guide), draw_places(rng, self.search.n_generations)
        # Clients in which nearly all columns vary get the same length, and so can share a stack.
        size = self.population_size
        length = fast_length(self.n_features if width > 0.8 * self.n_features else width)
        normal = windows("normal", size * length)[places[0]].reshape(size, length)
        if structure is not None:
            population = normal * self.init_spread + 0.5
        else:
            population = rng.random((size, length))
            if fitness.rate is not None:
                seeded = np.s_[: round(self.seeded_share * size)]
                guide = np.pad(fitness.guide, (0, length - width))
                population[seeded] = guide + self.seeded_spread * normal[seeded]
        task = _SearchTask(fitness, structure, fallback, population, places)
        key = length, fitness.rate
        return stacked(self._search_all, task, key=key, share=normal.size / STACK_ENTRIES)[:width]

    def _search_all(self, tasks: list[_SearchTask]) -> list[Array]:
        clients, structures, fallbacks, populations, places = zip(*tasks, strict=True)
        zero_at, guides = np.zeros((2, len(tasks), populations[0].shape[1]))
        for c, structure in enumerate(structures):
            guides[c, : len(clients[c].guide)] = clients[c].guide
            if structure is not None:  # a weight is max(0, structure + radius·(2·candidate − 1))
                zero_at[c, : len(structure)] = 0.5 - structure / max(2 * self.search_radius, 1e-9)
        free = self.init == "random"
        result = self.search.minimize(
            Decoding(clients, zero_at, None if free else np.array(fallbacks)[:, None]),
            np.clip(populations, 0, 1),
            np.array(places),
            guides if free and clients[0].rate is not None else None,
            self.global_pull,
        )
        return list(result.best)

    def _entries(self, n_rows: int, n_columns: float, stored: float) -> tuple[float, float]:
        state = stored + (n_rows**2 if stored < n_rows * n_columns else 0) + 3 * n_columns
        return state, 5 * n_rows**2 + 6 * self.population_size * n_columns
