"""The one builder: it sets a run up for a simulation, a site and a coordinator alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

from skfedfs import _registry
from skfedfs._targets import TargetFormat
from skfedfs.federation.engine._halves import Setting
from skfedfs.federation.engine._history import keep_record
from skfedfs.federation.engine._naming import name_result
from skfedfs.federation.engine._run import Run
from skfedfs.federation.engine._stage import Stage
from skfedfs.federation.engine._step import Step


class Planner(ABC):
    """An estimator that lays out a run of its own from the steps inside it, as a search does."""

    #: The classes of the stages that it adds, by their names.
    own_steps: Mapping[str, type[Step]]
    budget_weight = 3.0

    @abstractmethod
    def plan_run(self, start: Setting, clients: Sequence[str], seed: int) -> Run:
        """Return the stages of a fit, which every party derives for itself."""


def build_run(
    estimator: Any,
    start: Setting,
    clients: Sequence[str],
    seed: int,
    target: TargetFormat | None = None,
) -> Run:
    """Return the checked stages of a federated estimator, a pipeline of them, or a search.

    `clients` are the names of all who take part. There may be none yet.
    """
    if isinstance(estimator, Planner):
        run = estimator.plan_run(start, sorted(clients), seed)
    else:
        stages = [
            Stage(name, step, after=index - 1 if index else None)
            for index, (name, step) in enumerate(steps_of(estimator))
        ]
        run = _Chain(estimator, stages, start, seed)
    run.target, run.names = target, sorted(clients)
    run.check()
    return run


def steps_of(estimator: Any) -> list[tuple[str, Any]]:
    """Return the named steps that do something, or say which one cannot run across clients."""
    named = (
        estimator.steps if type(estimator) is Pipeline else [(type(estimator).__name__, estimator)]
    )
    steps = [(name, step) for name, step in named if step is not None and step != "passthrough"]
    for place, (name, step) in enumerate(steps, start=1):
        entry = _registry.entry_of(step) if not isinstance(step, Step) else None
        local = entry is not None and entry.kind == "local model" and place > 1
        if not (isinstance(step, Step) or local):
            where = f" (step {name!r})" if type(estimator) is Pipeline else ""
            raise ValueError(
                f"{type(step).__name__}{where} is not one of skfedfs's federated estimators, so it "
                "would need the rows in one place. Only MLkNN may follow them, as the last step."
            )
        if is_classifier(step) and place < len(steps):
            raise ValueError(f"Step {name!r} is a classifier, so it must be the last.")
    if not steps:
        raise ValueError("The pipeline has no steps.")
    if len({name for name, _ in named}) < len(named):
        raise ValueError("Two steps of the pipeline have the same name.")
    return steps


def assemble(run: Run, estimator: Any, last: int) -> Any:
    """Return `estimator` with the fitted steps of the stages that end in `last`.

    A step that each client fits for itself stays unfitted.
    """
    fitted = {}
    index: int | None = last
    while index is not None:
        stage = run.stages[index]
        fitted[stage.name] = clone(stage.estimator) if stage.local else run.step(index)
        index = stage.after
    if type(estimator) is not Pipeline:
        result = fitted[run.stages[last].name]
    else:
        result = clone(estimator)
        result.steps = [(name, fitted.get(name, step)) for name, step in result.steps]
    name_result(result, list(reversed(fitted.values())), run.start.feature_names, run.target)
    return result


class _Chain(Run):
    """Each step once, on all rows."""

    def finish(self, fit: Callable[[Iterable[int]], None]) -> Any:
        last = len(self.stages) - 1
        fit([last])
        result = assemble(self, self.estimator, last)
        if type(result) is Pipeline:
            keep_record(result, list(self.ids.values()), self.history(), self.privacy_spent())
        return result
