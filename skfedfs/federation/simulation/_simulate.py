"""A run whose clients all live in this process."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from joblib import effective_n_jobs
from scipy import sparse

from skfedfs._data import Data
from skfedfs._memory import require_memory
from skfedfs._rows import has_nan, n_stored
from skfedfs._utils import Matrix, stored_share
from skfedfs.federation.engine._builder import build_run
from skfedfs.federation.engine._conductor import conduct
from skfedfs.federation.engine._folds import Fold
from skfedfs.federation.engine._halves import Method, Setting
from skfedfs.federation.engine._host import Host
from skfedfs.federation.engine._run import Run
from skfedfs.federation.simulation._dealing import deal
from skfedfs.federation.simulation._merged import merged_clients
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
    merged = merged_clients(run, data, hosts.values())
    with runtime_for(hosts, n_workers) as runtime:
        result = conduct(run, runtime, together=together, merged=merged)
    _add_own_parts(run, hosts.values())
    if not (run.private or run.encrypted):
        heard = {each for record in result.history_ for each in record["clients"]}
        for client, host in sorted(hosts.items(), key=lambda item: -item[1].n_rows):
            if client in heard:
                run.at_client(result, host)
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
