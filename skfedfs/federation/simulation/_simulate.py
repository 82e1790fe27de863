"""A run whose clients all live in this process."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from joblib import effective_n_jobs
from scipy import sparse

from skfedfs._data import Data
from skfedfs._memory import require_memory
from skfedfs._rows import as_float64, has_nan, n_stored
from skfedfs._utils import Matrix, stored_share
from skfedfs.federation.engine._builder import build_run
from skfedfs.federation.engine._conductor import conduct
from skfedfs.federation.engine._folds import Fold
from skfedfs.federation.engine._halves import LOSS, Arrays, Method, Setting
from skfedfs.federation.engine._host import Host
from skfedfs.federation.engine._packet import Packet
from skfedfs.federation.engine._participant import Participant
from skfedfs.federation.engine._random import stream
from skfedfs.federation.engine._run import Run
from skfedfs.federation.engine._summand import rounds_in
from skfedfs.federation.faults import Fault
from skfedfs.federation.simulation._processes import runtime_for, uses_processes

#: Stages run side by side only if their rows and uploads take less than about this many bytes.
_SIDE_BY_SIDE = 2**30


def simulate(estimator: Any, data: Data, *, seed: int, n_jobs: int | None = None) -> Any:
    """Deal checked rows out to the clients, and return a fitted copy of `estimator`."""
    X, Y, clients = data.X, data.Y, data.by_client
    start = Setting(
        X.shape[1],
        Y.shape[1],
        data.multiclass,
        feature_names=data.feature_names,
        unrecorded=has_nan(Y),
        sparse=sparse.issparse(X),
        weighted=data.weights is not None,
    )
    run = build_run(estimator, start, [str(client) for client in clients], seed, data.target)
    run.refuse_conflicts(len(clients))
    if not run.takes_gaps and has_nan(X):
        raise ValueError("X contains NaN. Start the pipeline with FederatedImputer.")
    n_workers = min(effective_n_jobs(n_jobs), len(clients))
    _require_memory(run, X, Y, [len(rows) for rows in clients.values()], n_workers)
    if data.clients is None:
        _warn_of_unread_rows(run, X.shape[0])
    hosts = deal(run.fresh(), data)

    n_folds = len({stage.fold.training for stage in run.stages if not stage.fold.held_out})
    uploads = len(clients) * X.shape[1] * (min(X.shape[1], 400) + Y.shape[1])
    together = 8 * n_folds * (3 * n_stored(X) + uploads) < _SIDE_BY_SIDE
    with runtime_for(hosts, n_workers) as runtime:
        result = conduct(run, runtime, together=together)
    _add_own_parts(run, hosts.values())
    if not (run.private or run.encrypted):
        for client in {each for record in result.history_ for each in record["clients"]}:
            run.at_client(result, hosts[client])
    return result


def _add_own_parts(run: Run, hosts: Iterable[Host]) -> None:
    """Give the steps that were fitted on all rows the own part of every client that took part."""
    whole = [index for index in run.fitted if run.stages[index].fold == Fold()]
    if indices := [index for index in whole if run.fitted[index].has_own_part]:
        for host in hosts:
            if host.name not in run.gone:
                here = Host(host.name, host.data, run)  # the first may have worked in a process
                for index in indices:
                    run.fitted[index].own_parts |= here.own_step(index).own_parts


def _first_methods(run: Run) -> Iterator[tuple[int, Method]]:
    """Yield a stage and the method of each step up to a selector, after which no width is known."""
    kinds = [(stage.name, type(stage.estimator)) for stage in run.stages]
    for index in map(kinds.index, dict.fromkeys(kinds)):
        before = [run.stages[j] for j in run.before(index)]
        if run.stages[index].sends and all(each.role == "transformer" for each in before):
            yield index, run.sketch(index) if before else run.method(index)


def _require_memory(run: Run, X: Matrix, Y: Matrix, sizes: list[int], n_workers: int) -> None:
    """Refuse a run that cannot fit, before any row is copied."""
    dealt = len(sizes) > 1
    held = dealt * (_n_bytes(X) * sparse.issparse(X) + _n_bytes(Y))
    held += 2 * (_n_bytes(X) + _n_bytes(Y)) * uses_processes(n_workers)
    for index, method in _first_methods(run):
        before = list(run.before(index))
        whole = bool(before) or not method.in_blocks  # each step before leaves a copy, too
        copies = len(before) + (whole and (dealt or X.dtype != "float64"))
        needed = held + copies * _n_bytes(X) + method.memory(sizes, n_workers, stored_share(X))
        require_memory(needed, method.memory_advice)


def _warn_of_unread_rows(run: Run, n_rows: int) -> None:
    for index, method in _first_methods(run):
        if (n_read := method.rows_covered(n_rows)) < n_rows / 2:
            warnings.warn(
                f"{type(run.stages[index].estimator).__name__} got no client_ids, so all rows are "
                f"one client's, of which it reads only {n_read:,} of {n_rows:,}. Pass client_ids, "
                "in a Pipeline as in select__client_ids=ids, or raise max_rows.",
                stacklevel=2,
            )


def _n_bytes(matrix: Matrix) -> int:
    return n_stored(matrix) * (12 if sparse.issparse(matrix) else 8)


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
