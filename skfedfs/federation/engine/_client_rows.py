"""A client's rows, as each stage of a run sees them."""

import copy
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.base import clone

from skfedfs._data import Data
from skfedfs._rows import as_float64, subset
from skfedfs._utils import Array, Matrix
from skfedfs.federation.engine._folds import Fold, deal_parts
from skfedfs.federation.engine._run import Run
from skfedfs.federation.engine._step import Step
from skfedfs.federation.privacy._value_limit import within_reach


class ClientRows:
    """Derives the rows of each fold and step from a client's own, and keeps them while in use."""

    def __init__(self, name: str, data: Data, run: Run) -> None:
        self.name, self.data, self.run = name, data, run
        self.X, self.Y = data.X, data.Y
        self._rows: dict[tuple[int | None, Fold], Matrix] = {}
        #: By stage, a fitted step and its copy with this client's own part.
        self._completed: dict[int, tuple[Step, Step]] = {}

    @property
    def n_rows(self) -> int:
        """The row count that this client reports, which is public."""
        return self.X.shape[0]

    def apart(self) -> Self:
        """Return a twin for passing use, whose derived rows this one does not keep."""
        twin = copy.copy(self)
        twin._rows = {}
        return twin

    def rows(self, fold: Fold) -> Array:
        """Return the positions of the rows of `fold`."""
        return fold.rows(self.name, self._parts)

    def size(self, fold: Fold) -> int:
        """Count the rows of `fold`."""
        return fold.size(self.name, self.X.shape[0], self._part_sizes)

    @cached_property
    def _parts(self) -> Array:
        if self.data.parts is not None:
            return self.data.parts
        # Under privacy a row that changed its group would change the sizes, and move other rows.
        groups = None if self.run.private else self.data.groups
        return deal_parts(self.name, self.X.shape[0], self.run.n_parts, groups)

    @cached_property
    def _part_sizes(self) -> list[int]:
        return np.bincount(self._parts, minlength=self.run.n_parts).tolist()

    def inputs(self, index: int) -> tuple[Matrix, Matrix]:
        """Return the features and labels that a stage works on."""
        stage = self.run.stages[index]
        return self.features(stage.after, stage.fold), self.labels(stage.fold)

    def features(self, after: int | None, fold: Fold) -> Matrix:
        """Return the rows of `fold`, as the stage `after` and those before it have left them."""
        if (after, fold) not in self._rows:
            self._rows[after, fold] = self._features(after, fold)
        return self._rows[after, fold]

    def labels(self, fold: Fold) -> Matrix:
        """Return the labels of the rows of `fold`."""
        rows = self.rows(fold)
        return self.Y if len(rows) == self.Y.shape[0] else self.Y[rows]

    def weights(self, fold: Fold) -> Array | None:
        """Return the weights of the rows of `fold`, if rows have any."""
        weights = self.data.weights
        return None if weights is None else weights[self.rows(fold)]

    def own_step(self, index: int) -> Step:
        """Return the fitted step of a stage, with this client's own part if it trained it."""
        step, fold = self.run.step(index), self.run.stages[index].fold
        if not (step.has_own_part and len(self.rows(fold))):
            return step
        if self._completed.get(index, [None])[0] is not step:
            own = copy.copy(step)
            own.complete(self.name, *self.inputs(index), self.weights(fold))
            self._completed[index] = step, own
        return self._completed[index][1]

    def _features(self, after: int | None, fold: Fold) -> Matrix:
        if after is None:
            rows = self.rows(fold)
            return self.X if len(rows) == self.X.shape[0] else subset(self.X, rows)
        stage = self.run.stages[after]
        X = as_float64(self.features(stage.after, fold))
        if stage.role == "selector":
            X = X[:, self.run.kept(after)]
            return within_reach(X) if self.run.private else X
        if not stage.local:
            apply = self.own_step(after)._apply
            return within_reach(apply(within_reach(X))) if self.run.private else apply(X)
        chances = clone(stage.estimator).fit(*self.inputs(after)).predict_proba(X)
        return (
            chances / chances.sum(axis=1, keepdims=True) if self.run.start.multiclass else chances
        )
