"""The base of the stages that a search adds to learn about its rows and models."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from skfedfs._utils import Matrix
from skfedfs.federation import (
    Arrays,
    Federation,
    Host,
    Method,
    Run,
    Setting,
    Step,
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


def names_in(setting: Setting) -> list[str]:
    """Name the columns, by number if they have no names."""
    return list(setting.feature_names or [f"x{j}" for j in range(setting.n_features)])
