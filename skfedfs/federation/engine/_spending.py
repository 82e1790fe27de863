"""What the stages of a private run together cost a row."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from skfedfs.federation.engine._folds import Fold
from skfedfs.federation.engine._stage import Stage
from skfedfs.federation.privacy._budget import composed, load_of
from skfedfs.federation.privacy._differential import PrivacySpent

_SLACK = 1e-9


class StageBudgets:
    """The budgets of a run's stages, and the most that any of its `courses` takes of them."""

    def __init__(self, stages: Sequence[Stage], courses: Iterable[Sequence[int]]) -> None:
        self._folds = [stage.fold for stage in stages]
        self._budgets = {
            index: stage.estimator.federation.privacy._spent(1.0, 1)
            for index, stage in enumerate(stages)
            if stage.sends and stage.estimator.federation and stage.estimator.federation.privacy
        }
        self._most = max(self._load(self._of(course)) for course in courses)
        self._verdicts: dict[frozenset[int], bool] = {}

    def most(self) -> PrivacySpent:
        """Return the guarantee that holds for any course. It refuses a mix of mechanisms."""
        return composed(list(self._budgets.values()), self._most)

    def affords(self, stages: Iterable[int]) -> bool:
        """Tell whether these stages stay within that guarantee."""
        if (chosen := frozenset(stages)) not in self._verdicts:
            self._verdicts[chosen] = self._load(self._of(chosen)) <= self._most * (1 + _SLACK)
        return self._verdicts[chosen]

    def total(self, parts: Mapping[int, PrivacySpent]) -> PrivacySpent:
        """Return the guarantee of stages that have spent so much each."""
        return composed(list(parts.values()), self._load(parts))

    def _of(self, stages: Iterable[int]) -> dict[int, PrivacySpent]:
        return {index: self._budgets[index] for index in stages if index in self._budgets}

    def _load(self, parts: Mapping[int, PrivacySpent]) -> float:
        """Add up the stages that read a row, for the row that bears most.

        A row is set aside in one fold at most, and its position alone decides in which.
        """
        loads = Counter[Fold]()
        for index, spent in parts.items():
            loads[self._folds[index]] += load_of(spent)  # type: ignore[assignment]
        return max(
            sum(load for fold, load in loads.items() if (fold.training == aside) == fold.held_out)
            for aside in {None, *(fold.training for fold in loads)} - {Fold()}
        )
