"""The base of the stages that a search adds to learn about its rows and models."""

from abc import abstractmethod
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from skfedfs._utils import Array, Matrix
from skfedfs.federation import (
    Arrays,
    ClientHalf,
    Federation,
    Host,
    Method,
    Plan,
    Run,
    ServerHalf,
    Setting,
    Step,
    Total,
    check_arrays,
)


class EvidenceStep(Step, BaseEstimator):
    """Sums something up about the rows that reach it."""

    _parameter_constraints: dict[str, list[Any]] = {}
    role = "evidence"
    budget_weight = 4.0
    takes_unrecorded = takes_weights = True
    random_state, verbose = None, 0

    def __init__(self, federation: Federation | None = None) -> None:
        self.federation = federation

    def method_in(self, run: Run, index: int) -> Method:
        """Return the method of its stage, which may depend on the results before that."""
        return self._make_method(run.setting(index))

    def first_state(self, index: int, client: Host) -> Arrays:
        """Return what its client half starts from, if its stage `uses` others."""
        return {}

    def _export(self) -> Arrays:
        return {}

    def _import(self, arrays: Arrays, setting: Setting) -> None:
        check_arrays(arrays, {})

    def _apply(self, X: Matrix) -> Matrix:
        return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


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

    def client(self) -> ClientHalf:
        return self

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        return _Totals()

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


class _Totals(ServerHalf):
    has_result = False
    sums: Arrays

    def request(self) -> Arrays | None:
        return None if self.has_result else {}

    def receive(self, total: Total) -> None:
        self.sums, self.has_result = total.arrays, True


def names_in(setting: Setting) -> list[str]:
    """Name the columns, by number if they have no names."""
    return list(setting.feature_names or [f"x{j}" for j in range(setting.n_features)])
