"""Fed-MFSDHBCPSO: reweighted manifold regression, whose largest rows a swarm then rescales."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skfedfs._rows import n_stored, take
from skfedfs._utils import Array, Matrix
from skfedfs.federation import Arrays, ServerHalf, stacked
from skfedfs.selectors.hbcpso._swarm import BreedingSwarm
from skfedfs.selectors.manifold._centered import SMALL, Centered, pack, unpack
from skfedfs.selectors.manifold._fitness import GateFitness, gate_fitness
from skfedfs.selectors.manifold._label_graphs import LabelGraph, heat_label_graph
from skfedfs.selectors.manifold._method import ScoreMethod, ScoreServer, relative, tie_breaks
from skfedfs.selectors.manifold._objective import (
    ROUGH_EMBEDDING,
    Iterates,
    ManifoldObjective,
    row_norms,
)
from skfedfs.selectors.manifold._row_graphs import heat_laplacian
from skfedfs.selectors.manifold._search import STACK_ENTRIES, draw_places, windows

#: The most entries that the clients which wait for a stack may hold between them.
_WAITING_ENTRIES = 2**23


@dataclass
class HBCPSO(ScoreMethod):
    """The method behind `FederatedHBCPSOSelector`, which describes the fields."""

    n_features: int
    n_labels: int
    unrecorded: bool
    swarm: BreedingSwarm
    n_rounds: int
    tol: float
    population_size: int
    sparsity: float | str
    sparsity_share: float
    graph_weight: float
    label_weight: float
    n_neighbors: int
    max_rows: int | None
    scale: str | None
    n_inner_iter: int
    inner_tol: float
    init_range: float
    global_floor: float
    n_gates: int
    max_gate: float

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        return ScoreServer(self, tol=self.tol)

    def objective(self, X: Matrix, Y: Array) -> tuple[Array, ManifoldObjective]:
        """Return the columns that vary, and J over them."""
        columns, Z = self._center(X)
        if self.graph_weight:
            rows = self.graph_weight * heat_laplacian(Z, self.n_neighbors)
        else:
            rows = sparse.csr_array((len(Y), len(Y)))
        objective = ManifoldObjective(Z, Y, rows, heat_label_graph(Y, self.label_weight))
        objective.set_penalty(self.sparsity, self.sparsity_share)
        return columns, objective

    def score_block(self, X: Array, Y: Array, rng: np.random.Generator) -> Array:
        objective = self.objective(X, Y)[1]
        return row_norms(self._inner_layer(objective, *self._start(objective, rng)).W)

    def _start(self, objective: ManifoldObjective, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return the best F for a small random W, and that W's row norms."""
        shape = objective.Z.shape[1], objective.Y.shape[1]
        W = rng.uniform(-self.init_range, self.init_range, shape)
        if not self.n_inner_iter:
            return objective.smoothed_labels, row_norms(W)
        return objective.embedding(W, ROUGH_EMBEDDING), row_norms(W)

    def _prepare(self, X: Matrix, Y: Array, rng: np.random.Generator) -> Arrays:
        columns, objective = self.objective(X, Y)
        F, norms = self._start(objective, rng)
        Z, labels = objective.Z, objective.labels
        if objective.ridge.is_direct:
            # Exact steps do not depend on the labels' coordinates. In those of the graph, no
            # round has to multiply by a matrix of labels × labels.
            F, Y, labels = labels.turn(F), labels.turn(Y), LabelGraph.diagonal(labels.values)
        return {
            "columns": columns,
            **pack("graph", objective.graph.laplacian),
            # For many rows, centring again is quick, and spares the state a second copy of them.
            **(pack("centred", Z.values) if n_stored(Z.values) <= SMALL else {}),
            **labels._asdict(),
            "targets": Y,
            "penalty": np.array(objective.penalty),
            "embedding": F,
            "norms": norms,
        }

    def _update(
        self, X: Matrix, state: Arrays, guide: Array | None, rng: np.random.Generator
    ) -> tuple[Array, float]:
        kept = unpack("centred", state)
        Z = self._center(take(X, state["rows"]))[1] if kept is None else Centered(kept)
        labels = LabelGraph(*(state[name] for name in LabelGraph._fields))
        objective = ManifoldObjective(Z, state["targets"], unpack("graph", state), labels)
        objective.penalty, objective.ridge.gram = float(state["penalty"]), state.get("gram")

        norms = state["norms"]
        if guide is not None:
            # Floored, since a row that starts at zero never recovers.
            shares = np.maximum(relative(guide[state["columns"]].clip(0)), self.global_floor)
            norms = shares * (np.linalg.norm(norms) / np.linalg.norm(shares))
        F, W, values = self._inner_layer(objective, state["embedding"], norms)
        if self.swarm.n_iter:
            W = self._outer_layer(objective, F, W, rng)
            if self.n_inner_iter:
                F, W, values = objective.descend(F, row_norms(W), 1, W=W)
            else:
                values = [objective.value(F, W)]

        if objective.ridge.gram is not None:
            state["gram"] = objective.ridge.gram
        state["embedding"], state["norms"] = F, row_norms(W)
        scores = relative(state["norms"]) + tie_breaks(state["norms"])
        return scores / np.linalg.norm(scores), values[-1]

    def _inner_layer(self, objective: ManifoldObjective, F: Array, norms: Array) -> Iterates:
        if self.n_inner_iter:
            return objective.descend(F, norms, self.n_inner_iter, self.inner_tol)
        Z = objective.Z
        W = Z.transposed_dot(F) / np.maximum(Z.squared_norms, 1e-200)[:, None]
        return Iterates(F, W, [objective.value(F, W)])

    def _outer_layer(
        self, objective: ManifoldObjective, F: Array, W: Array, rng: np.random.Generator
    ) -> Array:
        # Rounded, so that rows which are equal but for rounding are taken in column order.
        order = np.argsort(-relative(row_norms(W)).astype(np.float32), kind="stable")
        rows = np.sort(order[: self.n_gates])
        task = GateFitness.build(objective, F, W, rows), draw_places(rng, 1 + self.swarm.n_draws)
        held = 4 * (W.size + F.size + n_stored(objective.Z.values))
        share = max(self.population_size * len(rows) / STACK_ENTRIES, held / _WAITING_ENTRIES)
        W[rows] *= stacked(self._search_all, task, key=len(rows), share=share)[:, None]
        return W

    def _search_all(self, tasks: list[tuple[GateFitness, Array]]) -> list[Array]:
        """Return each client's best gates. A particle holds them less 1, and one starts at 0."""
        clients, places = [task[0] for task in tasks], np.array([task[1] for task in tasks])
        size, length = self.population_size, len(clients[0].linear)
        moves = windows("uniform", size * length)[places[:, 0]].reshape(-1, size, length)
        moves = moves * self.max_gate - 1
        moves[:, 0] = 0
        bounds = -1, self.max_gate - 1
        return list(
            1 + self.swarm.minimize(gate_fitness(clients), moves, bounds, places[:, 1:]).best
        )

    def _entries(self, n_rows: int, n_columns: float, stored: float) -> tuple[float, float]:
        links = 4 * n_rows * min(self.n_neighbors, n_rows)
        gates = min(self.n_gates, n_columns)
        swarm = gates * (3 * gates + 8 * self.population_size)
        distinct = min(self.n_labels, 2 ** min(n_rows, 30))  # labels that can differ
        state = links + self.n_labels * (2 * n_rows + distinct) + 2 * n_columns
        state += stored * (stored <= SMALL) + n_columns**2 * (n_columns <= min(2.5 * n_rows, 1500))
        return state, 3 * links + swarm + 4 * min(n_rows**2, 2**20) + 8 * distinct**2
