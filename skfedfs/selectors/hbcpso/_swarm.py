"""A particle swarm in three lines that exchange their bests by hybrid breeding."""

from dataclasses import dataclass

import numpy as np

from skfedfs._utils import Array
from skfedfs.selectors.manifold._search import Fitness, SearchResult, first_rows, windows


@dataclass(frozen=True)
class BreedingSwarm:
    """Ranks the particles into a maintainer, a restorer and a sterile line, from best to worst.

    The paper gives no operators by which the lines breed, so these are a reconstruction.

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

    @property
    def n_draws(self) -> int:
        """How many places a client needs: in each iteration, two to fly and two to breed."""
        return 4 * self.n_iter

    def minimize(
        self, fitness: Fitness, population: Array, bounds: tuple[float, float], places: Array
    ) -> SearchResult:
        """Search from each client's three particles or more, with every entry within `bounds`."""
        swarm = _Particles(fitness, population, bounds)
        inertias = np.linspace(self.initial_inertia, self.final_inertia, self.n_iter).tolist()
        for iteration, draws in enumerate(places.T.reshape(self.n_iter, 4, -1), start=1):
            if self.max_speed:
                self._fly(swarm, inertias[iteration - 1], swarm.uniform(draws[:2]))
                swarm.remember(swarm.positions, iteration)
            if self.breeding_interval and iteration % self.breeding_interval == 0:
                swarm.rank()
                self._breed(swarm, iteration, swarm.uniform(draws[2:]))
        swarm.rank()
        return SearchResult(swarm.bests[:, 0].astype(np.float64), swarm.values[:, 0])

    def _fly(self, swarm: "_Particles", inertia: float, uniform: Array) -> None:
        pulls = swarm.aim()
        pulls -= swarm.positions
        pulls *= uniform
        weights = np.array([inertia, self.personal_acceleration, self.line_acceleration], "f")
        speed, velocities = float(self.max_speed), swarm.velocities
        np.einsum("k,k...->...", weights, swarm.forces).clip(-speed, speed, out=velocities)
        swarm.positions += velocities
        swarm.positions.clip(*swarm.bounds, out=swarm.positions)

    def _breed(self, swarm: "_Particles", iteration: int, uniform: Array) -> None:
        """Move the worst line towards the best, and the middle one along a difference."""
        (shares, chances), (low, high) = uniform, swarm.bounds
        _, restorers, steriles = swarm.lines
        first, count = restorers.start, restorers.stop - restorers.start
        # Mates are chosen by numbers that have no other use.
        picks = np.hstack([chances[:, :count, 0], chances[:, steriles, 0]], dtype=np.float64)
        others = (np.arange(count) + 1 + (picks[:, :count] * (count - 1)).astype(int)) % count
        mates = np.concatenate([first + others, (picks[:, count:] * first).astype(int)], axis=1)

        bests = swarm.bests[:, first:]
        children = swarm.take(swarm.bests, mates)
        children[:, :count] = swarm.bests[:, :1] - children[:, :count]
        children[:, count:] -= bests[:, count:]
        children *= shares[:, first:]
        children += bests
        stalled = iteration - swarm.improved[:, restorers] >= self.stall_limit
        children[:, :count][stalled] = low + (high - low) * chances[:, restorers][stalled]
        children.clip(low, high, out=children)

        # A renewed restorer flies on from its new place, but keeps its best until it beats it.
        moved = swarm.remember(children, iteration)
        moved[:, :count] |= stalled
        swarm.positions[:, first:][moved] = children[moved]
        swarm.velocities[:, first:][moved], swarm.improved[:, first:][moved] = 0, iteration


class _Particles:
    """The state of a stack of swarms, with the particles of each line in consecutive rows."""

    def __init__(self, fitness: Fitness, population: Array, bounds: tuple[float, float]) -> None:
        n_clients, size, length = population.shape
        self.fitness, self.bounds = fitness, (float(bounds[0]), float(bounds[1]))
        self.positions = population.astype(np.float32)
        #: The velocities, and room for the two pulls.
        self.forces = np.zeros((3, *population.shape), dtype=np.float32)
        self.velocities = self.forces[0]
        self.bests, self.values = self.positions.copy(), fitness(self.positions)
        self.improved = np.zeros((n_clients, size), dtype=int)
        self.lines = [slice(line[0], line[-1] + 1) for line in np.array_split(range(size), 3)]
        self._sizes = np.array([line.stop - line.start for line in self.lines])
        self._elsewhere = np.where(np.eye(3).repeat(self._sizes, axis=1), 0, np.inf)
        self._firsts, self._uniform = first_rows(n_clients, size), windows("uniform", size * length)
        self._sources = np.tile(np.arange(size), (2, 1, 1)) + self._firsts
        self.rank()

    def uniform(self, places: Array) -> Array:
        """Return a number from 0 to 1 for each entry of each particle, for each row of `places`."""
        return self._uniform[places].reshape(-1, *self.positions.shape)

    def take(self, array: Array, particles: Array) -> Array:
        """Return each client's own `particles` of an array that has a row for every particle."""
        return array.reshape(-1, *array.shape[2:]).take(particles + self._firsts, axis=0)

    def aim(self) -> Array:
        """Fill the pulls with each particle's own best and that of its line, and return them."""
        leaders = (self.values[:, None] + self._elsewhere).argmin(axis=2)
        self._sources[1] = leaders.repeat(self._sizes, axis=1) + self._firsts
        rows = self.bests.reshape(-1, self.bests.shape[2])
        return rows.take(self._sources, axis=0, out=self.forces[1:], mode="clip")

    def rank(self) -> None:
        """Sort the particles from the best."""
        order = self.values.argsort(axis=1, kind="stable")
        for array in (self.positions, self.velocities, self.bests, self.values, self.improved):
            array[:] = self.take(array, order)

    def remember(self, candidates: Array, iteration: int) -> Array:
        """Offer `candidates` to as many of the last particles, and mark those that improved."""
        values, last = self.fitness(candidates), np.s_[:, -candidates.shape[1] :]
        better = values < self.values[last]
        np.copyto(self.bests[last], candidates, where=better[..., None])
        np.copyto(self.values[last], values, where=better)
        np.copyto(self.improved[last], iteration, where=better)
        return better
