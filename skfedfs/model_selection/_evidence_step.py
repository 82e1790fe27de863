"""The base of the stages that a search adds to learn about its rows and models."""

from typing import Any

from sklearn.base import BaseEstimator

from skfedfs._utils import Matrix
from skfedfs.federation import Step


class EvidenceStep(Step, BaseEstimator):
    """Sums something up about the rows that reach it, and changes none."""

    _parameter_constraints: dict[str, list[Any]] = {}
    role = "evidence"
    budget_weight = 4.0
    takes_unrecorded = True
    random_state, verbose = None, 0

    def _apply(self, X: Matrix) -> Matrix:
        return X
