"""The halves of a method in which clients upload once and the server scores the average."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from skfedfs._utils import Array, Matrix
from skfedfs.federation import Arrays, ClientHalf, Method, Plan, ServerHalf, Total
from skfedfs.summaries import AskingServer


class AveragedRound(Method, ClientHalf):
    """A subclass says what a client uploads, in these `shapes`, and how the average is scored."""

    min_rows = 2
    max_rounds = 1

    def __init__(self, shapes: dict[str, tuple[int, ...]]) -> None:
        self.shapes = shapes

    @abstractmethod
    def upload(self, X: Matrix, Y: Matrix, rng: np.random.Generator) -> Arrays:
        """Compute one client's arrays."""

    @abstractmethod
    def score(self, average: Arrays) -> Array:
        """Score the features from the average of the uploads by row count."""

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        return OneRoundServer(lambda total: self.score(total.arrays))

    def plan(self, request: Arrays) -> Plan:
        if request:
            raise ValueError("This method's request holds no arrays.")
        return Plan(self.shapes, nature="statistic")

    def update(
        self, X: Matrix, Y: Matrix, state: Arrays, request: Arrays, rng: np.random.Generator
    ) -> Arrays:
        return self.upload(X, Y, rng)


class OneRoundServer(AskingServer):
    """Asks once, and scores the features from the total."""

    def __init__(self, score: Callable[[Total], Array]) -> None:
        self._score = score

    def receive(self, total: Total) -> None:
        self.scores = self._score(total)
        self.has_result = True
