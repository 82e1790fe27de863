"""What an estimator provides to be a stage of a run."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

from skfedfs._utils import Matrix
from skfedfs.federation.engine._halves import Arrays, Method, Setting


class Step(ABC):
    """The hooks through which a run fits an estimator, sends its result, and applies that."""

    #: Whether Y may hold NaN, for a label that a row does not record.
    _takes_unrecorded = False
    #: Whether no NaN is left in what `_apply` returns.
    _fills_gaps = False
    #: The facts of the last fit.
    _setting: Setting

    @abstractmethod
    def _make_method(self, setting: Setting) -> Method:
        """Build the method from the parameters and `setting` alone, changing nothing."""

    @abstractmethod
    def _adopt(self, server: Any, setting: Setting) -> None:
        """Set the fitted attributes from the finished server half."""

    @abstractmethod
    def _export(self) -> Arrays:
        """Return the fitted result as finite float64 arrays, for sites and for saved files."""

    @abstractmethod
    def _import(self, arrays: Arrays, setting: Setting) -> None:
        """Set the fitted attributes from what `_export` gave; raise ValueError if it is amiss."""

    @abstractmethod
    def _apply(self, X: Matrix) -> Matrix:
        """Return checked float64 rows as transformed or, by a model, their probabilities."""

    def _output(self, setting: Setting) -> Setting:
        """Return the facts about what `_apply` makes of rows with this `setting`."""
        if not hasattr(self, "get_feature_names_out"):
            return setting._of_probabilities()
        names = tuple(self.get_feature_names_out(setting.feature_names))
        return replace(
            setting, n_features=len(names), feature_names=setting.feature_names and names
        )
