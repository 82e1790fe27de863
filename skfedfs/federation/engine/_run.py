"""A run as a list of stages, which the coordinator and every client derive for themselves."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from skfedfs._targets import TargetFormat
from skfedfs._utils import Array
from skfedfs.federation.engine._folds import Fold
from skfedfs.federation.engine._halves import Arrays, Method, Setting
from skfedfs.federation.engine._history import joined_history, keep_record
from skfedfs.federation.engine._loop import Outcome
from skfedfs.federation.engine._random import draw_seed
from skfedfs.federation.engine._spending import StageBudgets
from skfedfs.federation.engine._stage import Stage
from skfedfs.federation.parts._federation import Federation
from skfedfs.federation.privacy._differential import PrivacySpent
from skfedfs.federation.privacy._groups import hidden_groups
from skfedfs.federation.privacy._value_limit import REACH

_PLAIN = Federation()
#: Parameters that speak of particular columns, and so cannot be checked before those are known.
_ABOUT_COLUMNS = ("include", "feature_groups", "costs", "budget", "bounds")


@dataclass
class Run(ABC):
    """The stages of one estimator's fit, and what is known of them so far."""

    estimator: Any
    stages: list[Stage]
    #: The facts about the clients' own rows, before any stage.
    start: Setting
    seed: int
    #: What the labels are called and how they were spelt, for the result.
    target: TargetFormat | None = None
    #: The sorted names of all who take part.
    names: list[str] = field(default_factory=list)
    fitted: dict[int, Any] = field(default_factory=dict)
    #: At a client: the digest of what each stage builds on, once that is known.
    contexts: dict[int, str] = field(default_factory=dict)
    #: At the coordinator: how each stage went, the clients' ids and row counts by name, also
    #: in each part that they have dealt for the folds, and why others are absent.
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    ids: dict[str, Any] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    part_sizes: dict[str, list[int]] = field(default_factory=dict)
    gone: dict[str, str] = field(default_factory=dict)
    _methods: dict[int, Method] = field(default_factory=dict)
    _settings: dict[int, Setting] = field(default_factory=dict)
    _kept: dict[int, Array] = field(default_factory=dict)

    @abstractmethod
    def finish(self, fit: Callable[[Iterable[int]], None]) -> Any:
        """Call `fit` for the stages that the result needs, and return the fitted estimator."""

    def at_client(self, result: Any, client: Any) -> None:  # noqa: B027
        """Add to a client's copy of the result what it alone may see. `client` is its `Host`."""

    def first_state(self, index: int, client: Any) -> Arrays:
        """Return what a stage that `uses` others takes from them at `client`, its `Host`."""
        raise NotImplementedError

    def fresh(self) -> "Run":
        """Return the same stages, with nothing fitted."""
        return replace(
            self, fitted={}, contexts={}, outcomes={}, _methods={}, _settings={}, _kept={}
        )

    @cached_property
    def n_parts(self) -> int:
        """How many parts each client deals its rows to, for the folds."""
        return max(stage.fold.count for stage in self.stages)

    def size(self, fold: Fold, name: str) -> int:
        """At the coordinator, count the rows that a client has in a fold."""
        return fold.size(name, self.sizes[name], self.part_sizes[name])

    @property
    def federations(self) -> list[Federation]:
        """The federation of each stage that sends."""
        return [self.federation(i) for i, stage in enumerate(self.stages) if stage.sends]

    @cached_property
    def private(self) -> bool:
        """Whether uploads get noise. Either all stages add it, or none does."""
        return any(each.privacy is not None for each in self.federations)

    @property
    def cost(self) -> tuple[float, float] | None:
        """The most (ε, δ) that the run can spend on a row, or None if it adds no noise.

        With δ > 0 all its releases together are one Gaussian release; δ = 0 is pure privacy.
        """
        return self.spending.most()[:2] if self.private else None

    @cached_property
    def spending(self) -> StageBudgets:
        """The budgets of a private run."""
        return StageBudgets(self.stages, self.courses())

    def courses(self) -> list[list[int]]:
        """List the sets of stages of which an honest coordinator asks for one."""
        return [list(range(len(self.stages)))]

    @cached_property
    def encrypted(self) -> bool:
        """Whether any stage hides single uploads."""
        return any(each.encryption is not None for each in self.federations)

    @cached_property
    def groups(self) -> list[list[str]]:
        """The smallest sets of clients whose totals follow from those that are encrypted."""
        sending = [index for index, stage in enumerate(self.stages) if stage.sends]
        folds = [self.stages[i].fold for i in sending if self.federation(i).encryption is not None]
        return hidden_groups(folds, self.names)

    def roster(self, index: int) -> list[str]:
        """List the clients that have a part in a stage."""
        return [name for name in self.names if self.stages[index].fold.takes(name)]

    def terms(self, index: int) -> Hashable:
        """Return what stages must have in common to share an encrypted total."""
        return self.federation(index)._terms, *self.roster(index)

    @property
    def skips(self) -> bool:
        """Whether the run may go on without a client that fails."""
        return all(each.on_client_error == "skip" for each in self.federations)

    @property
    def timeout(self) -> float | None:
        """The seconds that a client has for an answer."""
        return max((each.timeout for each in self.federations if each.timeout), default=None)

    @property
    def takes_gaps(self) -> bool:
        """Whether NaN in X is filled before any step that cannot work with it."""
        return all(
            stage.estimator.__sklearn_tags__().input_tags.allow_nan
            or any(
                self.stages[j].estimator.fills_missing
                for j in self.before(i)
                if self.stages[j].sends
            )
            for i, stage in enumerate(self.stages)
        )

    def federation(self, index: int) -> Federation:
        """Return what sits between the clients and the server in a stage."""
        return self.stages[index].estimator.federation or _PLAIN

    def seed_of(self, index: int) -> int:
        """Return the seed of a stage: its own, or else that of the run."""
        step = self.stages[index].estimator
        shared = step.random_state is None or step is self.estimator
        return self.seed if shared else draw_seed(step.random_state)

    def before(self, index: int) -> Iterator[int]:
        """Yield every stage that this one builds on, the earliest first."""
        stage = self.stages[index]
        if (parent := stage.after if stage.source is None else stage.source) is not None:
            yield from self.before(parent)
            yield parent
            if stage.source is not None and stage.after != self.stages[parent].after:
                yield stage.after  # type: ignore[misc]
        yield from dict.fromkeys(j for used in stage.uses for j in [*self.before(used), used])

    def needs(self, index: int) -> list[int]:
        """List the stages whose results must be known before this one starts."""
        return self._needs[index]

    @cached_property
    def _needs(self) -> list[list[int]]:
        return [
            [j for j in self.before(i) if self.stages[j].sends] for i in range(len(self.stages))
        ]

    def setting(self, index: int) -> Setting:
        """Return the public facts of a stage, whose needs must be met."""
        if index not in self._settings:
            self._settings[index] = self._setting(index)
        return self._settings[index]

    def _setting(self, index: int) -> Setting:
        stage, setting = self.stages[index], self.start
        if stage.after is not None:
            setting = self.setting(stage.after)
            if self.stages[stage.after].local:
                setting = setting._of_probabilities()
            else:
                setting = self.step(stage.after).output_setting(setting)
        setting = replace(setting, for_scoring=stage.fold != Fold())
        return setting if stage.local else self.federation(index)._within(setting)

    def method(self, index: int) -> Method:
        """Return the method of a stage, whose needs must be met."""
        if index not in self._methods:
            self._methods[index] = self.stages[index].estimator._make_method(self.setting(index))
        return self._methods[index]

    def step(self, index: int) -> Any:
        """Return the fitted step of a stage that is not local."""
        stage = self.stages[index]
        if stage.source is not None and index not in self.fitted:
            wide, wide_after = self.fitted[stage.source], self.stages[stage.source].after
            if stage.after is None or wide_after is None or stage.after == wide_after:
                kept = stage.estimator.n_features_to_select
            else:
                kept = self.step(stage.after).get_support()[self.step(wide_after).get_support()]
            self.fitted[index] = wide.narrowed(kept, self.setting(index))
        return self.fitted[index]

    def kept(self, index: int) -> Array:
        """Return the columns that the fitted selector of a stage keeps."""
        if index not in self._kept:
            self._kept[index] = self.step(index).get_support(indices=True)
        return self._kept[index]

    def adopt(self, index: int, outcome: Outcome, clients: list[Any]) -> None:
        """At the coordinator, take the result of a stage that these clients were asked for."""
        step, setting = self._blank(index)
        step._adopt(outcome.server, setting)
        keep_record(step, clients, outcome.history, outcome.privacy_spent)
        self.fitted[index] = step
        self.outcomes[index] = replace(outcome, server=None)  # frees its totals

    def accept(self, index: int, result: Arrays) -> None:
        """At a client, check the result of a stage, and take it."""
        if self.private and any((np.abs(array) > REACH).any() for array in result.values()):
            raise ValueError("it is larger than a private fit can give")
        step, setting = self._blank(index)
        step._import(result, setting)
        self.fitted[index] = step

    def check(self) -> None:
        """Raise whatever the parameters alone can tell, before any message is sent."""
        for stage in {id(each.estimator): each for each in self.stages}.values():
            stage.estimator._validate_params()
            if stage.role == "classifier" and self.start.multiclass and self.start.n_labels < 2:
                raise ValueError("A classifier needs at least two classes, but y holds one class.")
            if self.start.weighted and (stage.local or not stage.estimator.takes_weights):
                raise ValueError(f"{type(stage.estimator).__name__} takes no weights for rows.")
            if self.start.unrecorded and (stage.local or not stage.estimator.takes_unrecorded):
                raise ValueError(
                    f"{type(stage.estimator).__name__} cannot work with labels that are not "
                    "recorded. Drop those rows or labels."
                )
        for federation in {id(each): each for each in self.federations}.values():
            federation._check()
        grouped = len(self.groups) > 1  # refuses folds that would single out a client
        if grouped and not self.private and any(each.clustering for each in self.federations):
            raise ValueError(
                "Under encryption, totals of clusters and of groups that are left out could differ "
                "by one client. Drop the clusters, or use a number of folds."
            )
        if len({each.privacy is None for each in self.federations}) > 1:
            raise ValueError(
                "Only some steps add privacy noise, so the others would void the guarantee. Use "
                "federate(estimator, federation) to give all of them one budget."
            )
        if self.private and self.start.weighted:
            raise ValueError(
                "A private fit takes no weights: its noise hides a row that counts once."
            )
        if self.private:
            self.spending.most()  # refuses a mix of mechanisms

    def refuse_conflicts(self, n_clients: int) -> None:
        """Raise if a stage's method does not go with its federation, or with so few clients."""
        for index in {id(s.estimator): i for i, s in enumerate(self.stages) if s.sends}.values():
            try:
                self.federation(index)._refuse_conflicts(self.sketch(index), n_clients)
            except ValueError as error:
                self.locate(index, error, fold=False)
                raise

    def locate(self, index: int, error: Exception, fold: bool = True) -> None:
        """Begin the message of an error with its step, unless that is the whole estimator."""
        stage = self.stages[index]
        if stage.estimator is not self.estimator:
            part = " of a fold" * (fold and stage.fold != Fold())
            error.args = (f"In step {stage.name!r}{part}: {error}",)

    def sketch(self, index: int) -> Method:
        """Return a stage's method in general, before the results that it builds on are known."""
        general = copy.copy(self.stages[index].estimator)
        vars(general).update({name: None for name in _ABOUT_COLUMNS if name in vars(general)})
        return general._make_method(self.first_setting(index))

    def first_setting(self, index: int) -> Setting:
        """Return the facts that a stage would have if it read the clients' own rows."""
        return self.federation(index)._within(self.start)

    def privacy_spent(self) -> PrivacySpent | None:
        """Return the guarantee of all stages together."""
        parts = {i: spent for i, each in self.outcomes.items() if (spent := each.privacy_spent)}
        return self.spending.total(parts) if parts else None

    def history(self) -> list[dict[str, Any]]:
        """Join the stages' records into one for each round, in which they share their messages."""
        named = [(self.stages[i].name, outcome) for i, outcome in sorted(self.outcomes.items())]
        return joined_history(named, list(self.ids.values()))

    def _blank(self, index: int) -> tuple[Any, Setting]:
        step, setting = copy.copy(self.stages[index].estimator), self.setting(index)
        step._begin(setting)
        return step, setting
