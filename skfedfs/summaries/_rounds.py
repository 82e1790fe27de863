"""The halves that many methods share: a server that asks until it is done, and single rounds."""

from abc import abstractmethod

import numpy as np

from skfedfs._utils import Array, Matrix
from skfedfs.federation import Arrays, ClientHalf, Method, Plan, ServerHalf, Total, check_arrays


class AskingServer(ServerHalf):
    """A server half that sends `asked` in each round, until it has its result."""

    has_result = False
    #: The next request. It is replaced, and never changed in place.
    asked: Arrays = {}

    def request(self) -> Arrays | None:
        return None if self.has_result else self.asked


class TotalsServer(AskingServer):
    """Asks once, and keeps the totals as its `sums`."""

    sums: Arrays

    def receive(self, total: Total) -> None:
        self.sums, self.has_result = total.arrays, True


class OneRound(Method, ClientHalf):
    """A method of one round, whose server half ends with the totals as its `sums`."""

    exact = in_blocks = True
    max_rounds = 1
    #: The arrays whose entries count rows.
    counts: tuple[str, ...] = ()

    @property
    @abstractmethod
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each array."""

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        return TotalsServer()

    def plan(self, request: Arrays) -> Plan:
        check_arrays(request, {})
        return Plan(
            self.shapes, False, "statistic", counts=self.counts, unitless=tuple(self.shapes)
        )


class OneSum(OneRound):
    """Such a method whose upload follows from the rows alone."""

    @abstractmethod
    def sums(self, X: Matrix, Y: Matrix, weights: Array | None = None) -> Arrays:
        """Return one client's arrays."""

    def update(
        self,
        X: Matrix,
        Y: Matrix,
        state: Arrays,
        request: Arrays,
        rng: np.random.Generator,
        weights: Array | None = None,
    ) -> Arrays:
        return self.sums(X, Y, weights)
