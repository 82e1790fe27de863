"""The stages of a search: every candidate in every fold, with each shared step fitted once."""

import copy
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any

from sklearn.base import clone, is_classifier
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from skfedfs.federation import Federation, Fold, Setting, Stage, Step, portion, steps_of
from skfedfs.model_selection._prepare import prepared
from skfedfs.model_selection.scoring._constant import ConstantModel
from skfedfs.model_selection.scoring._stage import HeldOutScores, protection_of

_K = "n_features_to_select"


@dataclass
class Candidate:
    """One setting of the grid, and the stages in which its pipelines end."""

    params: dict[str, Any]
    estimator: Any
    #: The position in the grid of each parameter's value, which all parties see alike.
    places: dict[str, Hashable]
    #: For each fold, the scores; those without the selectors; and the fit on all rows.
    scores: list[int] = field(default_factory=list)
    all_columns: list[int] = field(default_factory=list)
    final: int = -1

    def family(self, step: str | None = None) -> Hashable:
        """Identify the parameters other than k: all of them, or those of one step."""
        return tuple(
            (name, place)
            for name, place in sorted(self.places.items())
            if name.rpartition("__")[2] != _K and (step is None or _belongs(name, step, self))
        )


def _belongs(name: str, step: str, candidate: Candidate) -> bool:
    return type(candidate.estimator) is not Pipeline or name.partition("__")[0] in (step, "steps")


def candidates_of(search: Any, start: Setting) -> list[Candidate]:
    """List the candidates in scikit-learn's order, each with the search's federation."""
    ParameterGrid(search.param_grid)  # for its checks
    grids = [search.param_grid] if isinstance(search.param_grid, Mapping) else search.param_grid
    found = []
    for number, grid in enumerate(grids):
        for places in ParameterGrid({name: range(len(values)) for name, values in grid.items()}):
            params = {name: grid[name][place] for name, place in places.items()}
            estimator = clone(search.estimator).set_params(**clone(params, safe=False))
            steps = [step for _, step in steps_of(estimator)]
            if not is_classifier(steps[-1]):
                raise ValueError(
                    "A search scores predictions, so its pipeline must end in a classifier, such "
                    "as FederatedLogisticRegression."
                )
            estimator = _federated(estimator, search, start)
            found.append(Candidate(params, estimator, {k: (number, v) for k, v in places.items()}))
    if not found:
        raise ValueError("param_grid holds no candidate.")
    return found


def _federated(estimator: Any, search: Any, start: Setting) -> Any:
    """Give a candidate's steps the search's federation, and prepare them if the search does."""
    named = steps_of(estimator)
    own = [step.federation for _, step in named if isinstance(step, Step)]
    if search.prepare:
        if search.federation is None and any(own):
            raise ValueError("With prepare=True, give the federation to the search, not its steps.")
        federation = search.federation or Federation()
        named = prepared(named, start, federation.privacy is not None)
        estimator = Pipeline(named)
    for _, step in named:
        if isinstance(step, Step) and search.federation is not None:
            step.federation = search.federation
    return estimator


def is_private(candidates: list[Candidate]) -> bool:
    """Tell whether any step adds privacy noise."""
    steps = [step for each in candidates for _, step in steps_of(each.estimator)]
    return any(isinstance(s, Step) and s.federation and s.federation.privacy for s in steps)


class StagePlanner:
    """Collects the stages of a search, and notes in each candidate where its pipelines end."""

    def __init__(self, search: Any, candidates: list[Candidate], folds: list[Fold]) -> None:
        self.stages: list[Stage] = []
        #: For each fold, the scores of a constant.
        self.constant: list[int] = []
        self._search, self._known = search, dict[Hashable, int]()
        self._widest: dict[Hashable, Any] = {}
        self._private = is_private(candidates)
        for candidate in candidates:
            for name, step in steps_of(candidate.estimator):
                if (key := _nest(candidate, name, step)) is not None:
                    self._widest[key] = max(_count(step), self._widest.get(key, 0))
        for fold in folds:
            for candidate in candidates:
                steps = steps_of(candidate.estimator)
                candidate.scores.append(self._scored(candidate, steps, fold))
                whole = [(name, step) for name, step in steps if not _selects(step)]
                if search.references and not self._private and len(whole) < len(steps):
                    candidate.all_columns.append(self._scored(candidate, whole, fold))
            if not self._private:
                constant = ConstantModel(_protection(candidates[0]))
                model = self._add(None, Stage("constant", constant, None, fold, owner=search))
                self.constant.append(self._score(candidates[0], model))
        if search.refit is not False:
            for candidate in candidates:
                candidate.final = self._chain(candidate, steps_of(candidate.estimator), Fold())
        if self._private and search.federation is not None:
            self._share_budget(candidates, len(folds))

    def _share_budget(self, candidates: list[Candidate], n_folds: int) -> None:
        """Give half to the one refit that happens, and the rest to the folds.

        A row is on one side of each fold, so both sides may spend that fold's part.
        """
        stages, refit = self.stages, 0.0 if self._search.refit is False else 0.5
        weights = {
            i: stage.estimator.budget_weight for i, stage in enumerate(stages) if stage.sends
        }
        totals = Counter[Fold]()
        for index, weight in weights.items():
            totals[stages[index].fold] += weight  # type: ignore[assignment]
        shares = {
            index: (1 - refit) / n_folds * weight / totals[stages[index].fold]
            for index, weight in weights.items()
            if stages[index].fold != Fold()
        }
        for candidate in candidates if refit else ():
            chain = []
            last: int | None = candidate.final
            while last is not None:
                chain.append(last if (source := stages[last].source) is None else source)
                last = stages[last].after
            total = sum(weights.get(index, 0) for index in chain)
            for index in weights.keys() & set(chain):
                shares[index] = min(shares.get(index, 1.0), refit * weights[index] / total)
        for index, share in shares.items():
            step = copy.copy(stages[index].estimator)
            step.federation = portion(step.federation, share, index)
            stages[index] = replace(stages[index], estimator=step)

    def _scored(self, candidate: Candidate, steps: list[tuple[str, Any]], fold: Fold) -> int:
        return self._score(candidate, self._chain(candidate, steps, fold))

    def _score(self, candidate: Candidate, model: int) -> int:
        scores = HeldOutScores(_protection(candidate), self._search.scoring)
        held_out = replace(self.stages[model].fold, held_out=True)
        return self._add(None, Stage("scores", scores, model, held_out, owner=self._search))

    def _chain(self, candidate: Candidate, steps: list[tuple[str, Any]], fold: Fold) -> int:
        after = None
        for name, step in steps:
            stage, family = Stage(name, step, after, fold), candidate.family(name)
            k = repr(_count(step))
            # The final selector is fitted for itself, since its p-values depend on its picks.
            shares = self._private or fold != Fold()
            if shares and (key := _nest(candidate, name, step)) is not None:
                widest = clone(step).set_params(**{_K: self._widest[key]})
                source = self._add(key, replace(stage, estimator=widest))
                stage = replace(stage, source=source)
            elif (ranking := self._ranking_before(stage)) is not None:
                source = self._add((family, k), replace(stage, after=ranking))
                stage = replace(stage, source=source)
            after = self._add((family, k), stage)
        assert after is not None
        return after

    def _ranking_before(self, stage: Stage) -> int | None:
        """Return the widest selection, if one model of it can serve every k in a fold."""
        shared = stage.role == "classifier" and not stage.local and stage.estimator.nests
        shared &= stage.fold != Fold()
        return self.stages[stage.after].source if shared and stage.after is not None else None

    def _add(self, key: Hashable, stage: Stage) -> int:
        key = key, stage.name, stage.after, stage.fold
        if key not in self._known:
            self._known[key] = len(self.stages)
            self.stages.append(stage)
        return self._known[key]


def _protection(candidate: Candidate) -> Federation:
    federated = [step for _, step in steps_of(candidate.estimator) if isinstance(step, Step)]
    return protection_of(federated[-1].federation)


def _count(step: Any) -> Any:
    """Return how many columns a selector is to keep, and None for any other step."""
    return step.n_features_to_select if _selects(step) else None


def _selects(step: Any) -> bool:
    return isinstance(step, Step) and step.role == "selector"


def _nest(candidate: Candidate, name: str, step: Any) -> Hashable:
    """Identify the selectors that one ranking serves: they differ in a count, or in a share."""
    if not (isinstance(k := _count(step), Real) and step.nests):
        return None
    return "ranking", name, candidate.family(name), isinstance(k, Integral)
