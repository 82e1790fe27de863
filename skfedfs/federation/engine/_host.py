"""A client's side of a run: its rows as each stage sees them, and a participant for each."""

import copy
import hashlib
from collections.abc import Callable
from functools import cached_property

import numpy as np
from sklearn.base import clone

from skfedfs._data import Data
from skfedfs._rows import as_float64, subset
from skfedfs._utils import Array, Matrix
from skfedfs.federation.engine._bundle import Bundle
from skfedfs.federation.engine._folds import Fold, deal_parts
from skfedfs.federation.engine._halves import Arrays
from skfedfs.federation.engine._packet import MalformedPacketError, Packet, digest_of
from skfedfs.federation.engine._participant import Participant
from skfedfs.federation.engine._run import Run
from skfedfs.federation.engine._step import Step
from skfedfs.federation.privacy._value_limit import within_reach


class Host:
    """One client for a whole run. It takes nothing on trust that it can derive or check.

    Parameters
    ----------
    state : dict of str to dict of str to ndarray, optional
        Everything that must last between messages, as for `Participant`.
    """

    #: Called with each stage's number, participant and packet before that is answered.
    guard: Callable[[int, Participant, Packet], None] | None = None

    def __init__(
        self, name: str, data: Data, run: Run, state: dict[str, Arrays] | None = None
    ) -> None:
        self.name, self.data, self.run = name, data, run
        self.X, self.Y = data.X, data.Y
        self.state = {} if state is None else state
        self._rows: dict[tuple[int | None, Fold], Matrix] = {}

    @property
    def state(self) -> dict[str, Arrays]:
        """Everything that must last between messages."""
        return self._state

    @state.setter
    def state(self, state: dict[str, Arrays]) -> None:
        self._state = state
        #: The stages under way. Each participant holds sections of this very state.
        self._participants: dict[int, Participant] = {}

    @property
    def n_rows(self) -> int:
        """The row count that this client reports, which is public."""
        return self.X.shape[0]

    def rows(self, fold: Fold) -> Array:
        """Return the positions of the rows of `fold`."""
        return fold.rows(self.name, self._parts)

    def size(self, fold: Fold) -> int:
        """Count the rows of `fold`."""
        return fold.size(self.name, self.X.shape[0], self._part_sizes)

    @cached_property
    def _parts(self) -> Array:
        # Under privacy a row that changed its group would change the sizes, and move other rows.
        groups = None if self.run.private else self.data.groups
        return deal_parts(self.name, self.X.shape[0], self.run.n_parts, groups)

    @cached_property
    def _part_sizes(self) -> list[int]:
        return np.bincount(self._parts, minlength=self.run.n_parts).tolist()

    def handle(self, packet: Packet) -> Packet:
        """Answer one packet from the coordinator."""
        if packet.header.get("step") == "hello":
            parts = {"parts": self._part_sizes} if self.run.n_parts else {}
            return Packet({"n_rows": self.n_rows} | parts)
        bundle = self._bundle(packet)
        self._enter(bundle.attempt)
        self.recall()
        for index in sorted(bundle.results):
            self._accept(index, bundle.results[index])
        folds = {self.run.stages[index].fold.training for index in bundle.parts}
        self._rows = {key: X for key, X in self._rows.items() if key[1].training in folds}
        self._participants = {i: p for i, p in self._participants.items() if i in bundle.parts}
        answers = {index: self._answer(index, part) for index, part in bundle.parts.items()}
        return Bundle(answers)

    def tasks(self, packet: Packet) -> list[tuple[Participant, Packet]]:
        """Pair the participants of the stages under way with their parts of `packet`."""
        if not self._participants:
            return []
        parts = self._bundle(packet).parts
        return [(each, parts[i]) for i, each in self._participants.items() if i in parts]

    def delay(self, packet: Packet) -> float:
        """Return the simulated seconds to add to the time that `packet` took."""
        return 0.0

    def recall(self) -> None:
        """Take the results in the state, which another process may have received."""
        for index in range(len(self.run.stages)):
            if index not in self.run.fitted and f"result {index}" in self.state:
                self.run.accept(index, self.state[f"result {index}"])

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
        if step.has_own_part and self.labels(fold).shape[0]:
            step = copy.copy(step)
            step.complete(self.name, *self.inputs(index), self.weights(fold))
        return step

    def context(self, index: int) -> str:
        """Digest a stage's number and the results before it, on which peers must agree."""
        results = [digest_of(self.state[f"result {j}"]) for j in self.run.needs(index)]
        return hashlib.sha256(repr([index, results]).encode()).hexdigest()

    def _features(self, after: int | None, fold: Fold) -> Matrix:
        if after is None:
            rows = self.rows(fold)
            return self.X if len(rows) == self.X.shape[0] else subset(self.X, rows)
        stage = self.run.stages[after]
        X = as_float64(self.features(stage.after, fold))
        if not stage.local:
            apply = self.own_step(after)._apply
            return within_reach(apply(within_reach(X))) if self.run.private else apply(X)
        chances = clone(stage.estimator).fit(*self.inputs(after)).predict_proba(X)
        return (
            chances / chances.sum(axis=1, keepdims=True) if self.run.start.multiclass else chances
        )

    def _bundle(self, packet: Packet) -> Bundle:
        return Bundle.of(packet, len(self.run.stages))

    def _enter(self, attempt: int) -> None:
        """Forget all stages if the coordinator starts again, as it does after losing a client."""
        current = self.state.setdefault("run", {}).get("attempt", 0)
        if attempt == current:
            return
        if attempt < current or self.run.private or self.run.encrypted:
            raise MalformedPacketError("this run cannot start again")
        self.state.clear()
        self.state["run"] = {"attempt": np.array(attempt)}
        self.run, self._rows, self._participants = self.run.fresh(), {}, {}

    def _require_ready(self, index: int) -> None:
        if not self.run.stages[index].sends:
            raise MalformedPacketError(f"stage {index} has no messages")
        if any(f"result {j}" not in self.state for j in self.run.needs(index)):
            raise MalformedPacketError(f"stage {index} comes before a result that it builds on")

    def _accept(self, index: int, result: Arrays) -> None:
        self._require_ready(index)
        if (known := self.state.get(f"result {index}")) is not None:
            if digest_of(known) != digest_of(result):
                raise MalformedPacketError(f"the result of stage {index} cannot change")
            return
        if index not in self.run.fitted:  # the clients of a simulation share one run
            try:
                self.run.accept(index, result)
            except ValueError as error:
                raise MalformedPacketError(f"the result of stage {index}: {error}") from None
        self.state[f"result {index}"] = result
        self._participants.pop(index, None)
        for section in [key for key in self.state if key.startswith(f"{index}/")]:
            del self.state[section]

    def _answer(self, index: int, packet: Packet) -> Packet:
        if index not in self._participants:
            self._participants[index] = self._join(index)
        participant = self._participants[index]
        if self.guard is not None:
            self.guard(index, participant, packet)
        try:
            return participant.handle(packet)
        finally:
            for section, arrays in participant.state.items():
                self._state[f"{index}/{section}"] = arrays

    def _join(self, index: int) -> Participant:
        """Return this client's participant in a stage, if it may take part in that."""
        self._require_ready(index)
        if f"result {index}" in self.state:
            raise MalformedPacketError(f"stage {index} is over")
        if not self.size(self.run.stages[index].fold):
            raise MalformedPacketError(f"this client has no rows in stage {index}")
        self._charge(index)
        method, prefix = self.run.method(index), f"{index}/"
        X, Y = self.inputs(index)
        state = {k.removeprefix(prefix): v for k, v in self.state.items() if k.startswith(prefix)}
        participant = self._participant(
            self.name,
            X if method.in_blocks else as_float64(X),
            Y,
            method,
            self.run.federation(index),
            self.run.seed_of(index),
            state,
            self.state.setdefault("run", {}),
        )
        participant.weights = self.weights(self.run.stages[index].fold)
        return participant

    def _charge(self, index: int) -> None:
        """Count a stage's whole budget from its first message, and keep within the run's cost."""
        if not self.run.private:
            return
        if index in (begun := self.state.setdefault("run", {}).get("begun", np.zeros(0))):
            return
        if not self.run.affords([*begun.astype(int).tolist(), index]):
            raise MalformedPacketError(f"stage {index} would exceed the privacy budget of the run")
        self.state["run"]["begun"] = np.append(begun, index)

    def _participant(self, *arguments: object) -> Participant:
        return Participant(*arguments)  # type: ignore[arg-type]
