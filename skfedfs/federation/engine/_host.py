"""A client's side of a run: it checks each message, and has a participant for each stage."""

import hashlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skfedfs._data import Data
from skfedfs._rows import as_float64
from skfedfs.federation.engine._bundle import Bundle
from skfedfs.federation.engine._client_rows import ClientRows
from skfedfs.federation.engine._folds import Fold
from skfedfs.federation.engine._halves import Arrays
from skfedfs.federation.engine._packet import MalformedPacketError, Packet, digest_of
from skfedfs.federation.engine._participant import SECTIONS, Participant
from skfedfs.federation.engine._run import Run
from skfedfs.federation.engine._summand import Summand, rounds_in
from skfedfs.federation.parts._federation import Federation
from skfedfs.federation.privacy._pairwise import OPENING, SECTION, KeyRing
from skfedfs.federation.privacy._peer_keys import PeerKeys


class Host(ClientRows):
    """One client for a whole run. It takes nothing on trust that it can derive or check.

    Parameters
    ----------
    state : dict of str to dict of str to ndarray, optional
        Everything that must last between messages, as for `Participant`.
    """

    #: Called with each stage's number and participant before that answers.
    guard: Callable[[int, Participant], None] | None = None
    #: A real site's say on a secure sum that hides its upload among so many clients.
    check_roster: Callable[[Federation, int], None] | None = None
    #: A real site's signing key and pinned peers, which the secure sum uses if they are set.
    peer_keys: PeerKeys | None = None

    def __init__(
        self, name: str, data: Data, run: Run, state: dict[str, Arrays] | None = None
    ) -> None:
        super().__init__(name, data, run)
        #: The folds whose rows are in use.
        self._folds: set[Fold] = set()
        self.state = {} if state is None else state

    @property
    def state(self) -> dict[str, Arrays]:
        """Everything that must last between messages."""
        return self._state

    @state.setter
    def state(self, state: dict[str, Arrays]) -> None:
        self._state = state
        #: The stages under way. Each participant holds sections of this very state.
        self._participants: dict[int, Participant] = {}
        self._recalled = False

    def handle(self, packet: Packet) -> Packet:
        """Answer one packet from the coordinator."""
        if (step := packet.header.get("step")) in OPENING:
            return self._ring().open(packet)
        if step == "hello":
            parts = {"parts": self._part_sizes} if self.run.n_parts else {}
            return Packet({"n_rows": self.n_rows} | parts)
        bundle = self._bundle(packet)
        self._enter(bundle.attempt)
        self.recall()
        for index in sorted(bundle.results):
            self._accept(index, bundle.results[index])
        asked, active, folds = bundle.once(Host, lambda: self._asked_in(bundle))
        if folds != self._folds:
            self._rows = {key: X for key, X in self._rows.items() if key[1] in folds}
            self._folds = folds
        self._participants = {i: p for i, p in self._participants.items() if i in active}
        return Bundle({i: self._answer(asked[i], part) for i, part in bundle.parts.items()})

    def delay(self, packet: Packet) -> float:
        """Return the simulated seconds to add to the time that `packet` took."""
        return 0.0

    def recall(self) -> None:
        """Take the results in the state, which another process may have received."""
        for index in () if self._recalled else range(len(self.run.stages)):
            if index not in self.run.fitted and f"result {index}" in self.state:
                self.run.accept(index, self.state[f"result {index}"])
        self._recalled = True

    def context(self, index: int) -> str:
        """Digest a stage's number and the results before it, on which peers must agree."""
        if index not in (known := self.run.contexts):
            results = [digest_of(self.state[f"result {j}"]) for j in self.run.needs(index)]
            known[index] = hashlib.sha256(repr([index, results]).encode()).hexdigest()
        return known[index]

    def _asked_in(self, bundle: Bundle) -> tuple[dict[int, list[int]], set[int], set[Fold]]:
        """Return the stages that each part asks, all those stages, and their folds' two sides."""
        run = self.run
        asked = {index: list(rounds_in(index, part)) for index, part in bundle.parts.items()}
        for first, *others in asked.values():
            for index in others:
                if not (0 <= index < len(run.stages) and run.stages[index].sends):
                    raise MalformedPacketError("'joined' names no stage of this run that sends")
                if not run.stages[first].sends or run.terms(index) != run.terms(first):
                    raise MalformedPacketError(f"stages {first} and {index} cannot share a total")
        active = {index for each in asked.values() for index in each}
        folds = {run.stages[index].fold.training for index in active}
        return asked, active, folds | {replace(fold, held_out=True) for fold in folds}

    def _ring(self) -> KeyRing:
        return KeyRing(
            self.name, self.run.names, self.state.setdefault(SECTION, {}), self.peer_keys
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
        for section in SECTIONS:
            self._state.pop(f"{index}/{section}", None)

    def _answer(self, indices: list[int], packet: Packet) -> Packet:
        """Answer for one stage or, in an encrypted total, for all that share it."""
        participants = {}
        for index in indices:
            if index not in self._participants:
                self._participants[index] = self._join(index)
            participants[index] = self._participants[index]
            if self.guard is not None:
                self.guard(index, participants[index])
        first = participants[indices[0]]
        try:
            if first.federation.encryption is None:
                return first.handle(packet)
            return self._summand(participants).respond(packet)
        finally:
            for index, participant in participants.items():
                for section, arrays in participant.state.items():
                    self._state[f"{index}/{section}"] = arrays

    def _summand(self, participants: dict[int, Participant]) -> Summand:
        run, first = self.run, next(iter(participants))

        def on_members(count: int) -> None:
            if self.check_roster is not None:
                fewest = count if run.private else min(count, *map(len, run.groups))
                self.check_roster(run.federation(first), fewest)

        return Summand(
            participants,
            [self.context(index) for index in participants],
            run.roster(first),
            grouped=len(run.groups) > 1,
            weighted=run.start.weighted,
            ring=self._ring(),
            on_members=on_members,
        )

    def _join(self, index: int) -> Participant:
        """Return this client's participant in a stage, if it may take part in that."""
        self._require_ready(index)
        if f"result {index}" in self.state:
            raise MalformedPacketError(f"stage {index} is over")
        if not self.size(self.run.stages[index].fold):
            raise MalformedPacketError(f"this client has no rows in stage {index}")
        self._charge(index)
        method = self.run.method(index)
        X, Y = self.inputs(index)
        state = {k: self._state[key] for k in SECTIONS if (key := f"{index}/{k}") in self._state}
        if self.run.stages[index].uses and "method" not in state:
            state["method"] = self.run.first_state(index, self)
        participant = self._participant(
            index,
            self.name,
            X if method.in_blocks else as_float64(X),
            Y,
            method,
            self.run.federation(index),
            self.run.seed_of(index),
            state,
            self.state.setdefault("run", {}),
        )
        stage, groups = self.run.stages[index], self.data.groups
        participant.weights = self.weights(stage.fold)
        if groups is not None and stage.estimator.takes_groups and not self.run.private:
            participant.groups = groups[self.rows(stage.fold)]
        return participant

    def _charge(self, index: int) -> None:
        """Count a stage's whole budget from its first message, and keep within the run's cost."""
        if not self.run.private:
            return
        if index in (begun := self.state.setdefault("run", {}).get("begun", np.zeros(0))):
            return
        if not self.run.spending.affords([*begun.astype(int).tolist(), index]):
            raise MalformedPacketError(f"stage {index} would exceed the privacy budget of the run")
        self.state["run"]["begun"] = np.append(begun, index)

    def _participant(self, index: int, *arguments: object) -> Participant:
        return Participant(*arguments)  # type: ignore[arg-type]
