"""One step of a run on some of the rows."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from skfedfs.federation.engine._folds import Fold
from skfedfs.federation.engine._step import Step


@dataclass(frozen=True)
class Stage:
    """One step on some rows: a method, its public result, and what that does to a client's rows.

    Attributes
    ----------
    name : str
        The step's name in its pipeline.
    estimator : estimator
        The unfitted step. One that is not federated is fitted by each client for itself.
    after : int or None
        The stage whose output it reads.
    source : int or None
        The stage whose result it only cuts shorter: a ranking, or a model on more columns.
    owner : estimator or None
        For a stage that the user did not list, such as scoring, the estimator that adds it.
    uses : tuple of int
        Further stages whose results it needs. Its client half starts from `Run.first_state`.
    """

    name: str
    estimator: Any
    after: int | None = None
    fold: Fold = field(default_factory=Fold)
    source: int | None = None
    owner: Any = None
    uses: tuple[int, ...] = ()

    @cached_property
    def local(self) -> bool:
        """Whether each client fits this step on its own rows, and keeps it."""
        return not isinstance(self.estimator, Step)

    @property
    def role(self) -> str:
        """The step's place in a study. Only a classifier can be local."""
        return "classifier" if self.local else self.estimator.role

    @property
    def sends(self) -> bool:
        """Whether the stage has rounds of its own."""
        return self.source is None and not self.local
