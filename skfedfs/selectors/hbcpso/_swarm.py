"""A particle swarm in three lines that exchange their bests by hybrid breeding."""

from dataclasses import dataclass

import numpy as np

from skfedfs._utils import Array
from skfedfs.selectors.manifold._search_result import Fitness, SearchResult


@dataclass(frozen=True)
class BreedingSwarm:
    """Ranks the particles into a maintainer, a restorer and a sterile line, from best to worst.

    Attributes
    ----------
    n_iter : int
        The number of iterations.
    initial_inertia, final_inertia : float
        The share of its velocity that a particle keeps, which falls in a straight line.
    personal_acceleration, line_acceleration : float
        The pulls towards a particle's own best and towards its line's best.
    max_speed : float
        The limit on each entry of a velocity. At 0 only breeding moves anything.
    breeding_interval : int or None
        The iterations between two exchanges. None means that the lines never meet.
    stall_limit : int
        A restorer that has not improved for this many iterations is drawn anew.
    """

    n_iter: int = 100
    initial_inertia: float = 0.9
    final_inertia: float = 0.2
    personal_acceleration: float = 2.0
    line_acceleration: float = 2.0
    max_speed: float = 1.0
    breeding_interval: int | None = 10
    stall_limit: int = 30

    def minimize(
        self,
        fitness: Fitness,
        population: Array,
        bounds: tuple[float, float],
        rng: np.random.Generator,
    ) -> SearchResult:
        """Search from `population`, of three particles or more, with each entry within `bounds`."""
        swarm = _Particles(fitness, population, bounds)
        history = [float(swarm.values[0])]
        inertias = np.linspace(self.initial_inertia, self.final_inertia, self.n_iter)
        for iteration, inertia in enumerate(inertias.tolist(), start=1):
            if self.max_speed:
                self._fly(swarm, inertia, rng)
                swarm.remember(swarm.positions, 0, iteration)
            if self.breeding_interval and iteration % self.breeding_interval == 0:
                swarm.rank()
                self._breed(swarm, iteration, rng)
            history.append(float(swarm.values.min()))
        return SearchResult(swarm.bests[swarm.values.argmin()], history)

    def _fly(self, swarm: "_Particles", inertia: float, rng: np.random.Generator) -> None:
        leaders = [line[swarm.values[line].argmin()] for line in swarm.lines]
        pulls = swarm.bests[[np.arange(len(swarm.bests)), np.take(leaders, swarm.line_numbers)], :]
        pulls -= swarm.positions
        pulls *= rng.random(pulls.shape)
        velocities = swarm.velocities
        velocities *= inertia
        velocities += self.personal_acceleration * pulls[0]
        velocities += self.line_acceleration * pulls[1]
        velocities.clip(-self.max_speed, self.max_speed, out=velocities)
        swarm.positions += velocities
        swarm.positions.clip(*swarm.bounds, out=swarm.positions)

    def _breed(self, swarm: "_Particles", iteration: int, rng: np.random.Generator) -> None:
        maintainers, restorers, steriles = (swarm.bests[line] for line in swarm.lines)
        first, count = len(maintainers), len(restorers)

        mates = maintainers[rng.integers(first, size=len(steriles))]
        crossed = steriles + rng.random(steriles.shape) * (mates - steriles)
        others = restorers[(np.arange(count) + rng.integers(1, max(2, count), count)) % count]
        selfed = restorers + rng.random(restorers.shape) * (maintainers[0] - others)
        stalled = np.flatnonzero(iteration - swarm.improved[swarm.lines[1]] >= self.stall_limit)
        selfed[stalled] = rng.uniform(*swarm.bounds, size=selfed[stalled].shape)

        children = np.concatenate([selfed, crossed]).clip(*swarm.bounds)
        # A renewed restorer flies on from its new place, but keeps its best until it beats it.
        moved = np.union1d(swarm.remember(children, first, iteration), first + stalled)
        swarm.positions[moved], swarm.velocities[moved] = children[moved - first], 0
        swarm.improved[moved] = iteration


class _Particles:
    """The state of a swarm, with the particles of each line in consecutive rows."""

    def __init__(self, fitness: Fitness, population: Array, bounds: tuple[float, float]) -> None:
        self.fitness, self.bounds = fitness, bounds
        self.positions = np.array(population, dtype=np.float64)
        self.velocities = np.zeros_like(self.positions)
        self.bests, self.values = self.positions.copy(), fitness(self.positions)
        self.improved = np.zeros(len(population), dtype=int)
        self.lines = np.array_split(np.arange(len(population)), 3)
        self.line_numbers = np.repeat(np.arange(3), [len(line) for line in self.lines])
        self.rank()

    def rank(self) -> None:
        order = self.values.argsort(kind="stable")
        for array in (self.positions, self.velocities, self.bests, self.values, self.improved):
            array[:] = array[order]

    def remember(self, candidates: Array, first: int, iteration: int) -> Array:
        """Offer `candidates` to the particles from `first` on; return those that improved."""
        values = self.fitness(candidates)
        better = (values < self.values[first:]).nonzero()[0]
        rows = better + first
        self.bests[rows], self.values[rows] = candidates[better], values[better]
        self.improved[rows] = iteration
        return rows
