"""Gives each simulated client its rows, and makes those with a fault misbehave."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from skfedfs._data import Data
from skfedfs._rows import as_float64
from skfedfs._utils import Matrix
from skfedfs.federation.engine._halves import LOSS, Arrays
from skfedfs.federation.engine._host import Host
from skfedfs.federation.engine._packet import Packet
from skfedfs.federation.engine._participant import Participant
from skfedfs.federation.engine._random import stream
from skfedfs.federation.engine._run import Run
from skfedfs.federation.engine._summand import rounds_in
from skfedfs.federation.faults import Fault


def deal(run: Run, data: Data) -> dict[Any, Host]:
    """Give each client its rows, and its fault if it has one."""
    clients = data.by_client
    faults = {str(k): fault for each in run.federations for k, fault in (each.faults or {}).items()}
    if unknown := faults.keys() - {str(client) for client in clients}:
        raise ValueError(f"faults names client {min(unknown)}, which holds no rows.")
    hosts: dict[Any, Host] = {}
    for client, rows in clients.items():
        name = str(client)
        if name in faults:
            own = replace(data.take(rows), X=data.X[rows].astype(float), Y=data.Y[rows])
            hosts[client] = _FaultyHost(faults[name], name, own, run)
        else:
            hosts[client] = Host(name, data.take(rows), run)
    return hosts


class _FaultyHost(Host):
    def __init__(self, fault: Fault, name: str, data: Data, run: Run) -> None:
        X, Y = fault.alter_rows(data.X, data.Y, stream(run.seed, "fault", name))
        super().__init__(name, replace(data, X=X, Y=Y), run)
        self._fault, self._true_rows = fault, data

    def handle(self, packet: Packet) -> Packet:
        for step, number in self._steps(packet):
            self._fault.before_step(step, number)
        self._participants.clear()  # a fault decides anew which rows to use
        answer = super().handle(packet)
        if packet.header["step"] != "hello":
            return answer
        claim: dict[str, Any] = {"n_rows": self._fault.alter_row_count(self.n_rows)}
        if parts := answer.header.get("parts"):
            parts = [self._fault.alter_row_count(size) for size in parts]
            claim = {"n_rows": sum(parts), "parts": parts}
        return Packet(claim)

    def delay(self, packet: Packet) -> float:
        return max(self._fault.delay(number) for _, number in self._steps(packet))

    def _steps(self, packet: Packet) -> list[tuple[str, int]]:
        """List the step and the round of every stage that `packet` asks."""
        parts = self._bundle(packet).parts if "parts" in packet.header else {0: packet}
        return [
            (part.header["step"], number)
            for index, part in parts.items()
            for number in rounds_in(index, part).values()
        ]

    def _true_inputs(self, index: int) -> tuple[Matrix, Matrix]:
        X, Y = Host(self.name, self._true_rows, self.run).inputs(index)
        return as_float64(X), Y

    def _participant(self, index: int, *arguments: Any) -> Participant:
        return _FaultyParticipant(self._fault, partial(self._true_inputs, index), *arguments)


class _FaultyParticipant(Participant):
    def __init__(
        self, fault: Fault, true_inputs: Callable[[], tuple[Matrix, Matrix]], *args: Any
    ) -> None:
        super().__init__(*args)
        self._fault, self._true_inputs = fault, true_inputs

    @property
    def n_rows(self) -> int:
        return self._fault.alter_row_count(self.X.shape[0])

    def _update(self, request: Arrays, number: int) -> Arrays:
        if not self._fault.strikes(number, self.method.plan(request).nature):
            self.X, self.Y = self._true_inputs()  # a participant answers one packet only
            return super()._update(request, number)
        upload = super()._update(request, number)
        loss = {LOSS: upload.pop(LOSS)} if LOSS in upload else {}
        return self._fault.alter_upload(upload, self.X.shape[1]) | loss
