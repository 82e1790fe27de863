"""The runtime that sends clients' work to other processes, through the active joblib back end."""

import copy
import pickle
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from scipy import sparse
from sklearn.utils import gen_batches

from skfedfs.federation.engine._halves import Arrays
from skfedfs.federation.engine._host import Host
from skfedfs.federation.engine._packet import Packet
from skfedfs.federation.engine._runtime import Reply, Runtime
from skfedfs.federation.simulation._threads import LocalRuntime, ask, single_threaded


def uses_processes(n_workers: int) -> bool:
    """Tell whether the user has asked joblib for processes. Its own default does not count."""
    if n_workers == 1 or _on_dask_worker():
        return False
    try:
        get_active_backend(require="sharedmem")
    except ValueError:  # the one public sign of prefer="processes"
        return not getattr(get_active_backend()[0], "supports_sharedmem", False)
    return not getattr(get_active_backend(prefer="threads")[0], "supports_sharedmem", False)


def _on_dask_worker() -> bool:
    """Tell whether this fit is itself a task of Dask, and so must keep its clients to itself.

    A worker's threads share one `Client`, and Dask hands it out while it is still connecting.
    Rows scattered through it at that moment break its handshake with the scheduler.
    """
    if getattr(get_active_backend()[0], "client", None) is None:
        return False
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        return False
    return True


@contextmanager
def runtime_for(hosts: Mapping[Any, Host], n_workers: int) -> Iterator[Runtime]:
    """Yield the runtime for the active back end. Afterwards each host is as the run has left it."""
    if not uses_processes(n_workers):
        # Threads share the filters of warnings, and can restore each other's in the wrong order.
        with warnings.catch_warnings():
            yield LocalRuntime(hosts, n_workers)
        return
    with Parallel(n_workers, batch_size=1) as parallel:
        runtime = _ProcessRuntime(hosts, n_workers, parallel)
        yield runtime
    for host in hosts.values():
        host.state = pickle.loads(runtime.states[host.name])
        host.recall()


class _ProcessRuntime:
    """Any worker may answer any message, since a host's state goes there and back with it.

    The rows are handed over once. Dask keeps what is scattered, and joblib's own back ends map a
    large array into memory for as long as `parallel` is open. All else travels as bytes, or they
    would keep that too.
    """

    def __init__(self, hosts: Mapping[Any, Host], n_workers: int, parallel: Parallel) -> None:
        self.clients: Mapping[str, Any] = {host.name: key for key, host in hosts.items()}
        self.states = {host.name: pickle.dumps(host.state) for host in hosts.values()}
        self._parallel, self._at_once = parallel, 8 * n_workers
        sent = [_anew(host, {}) for host in hosts.values()]
        if (dask := getattr(get_active_backend()[0], "client", None)) is not None:
            sent = dask.scatter(sent, hash=False)
        self._hosts = dict(zip(self.clients, sent, strict=True))

    def exchange(self, packets: Mapping[str, Packet], timeout: float | None) -> Iterator[Reply]:
        names = list(packets)
        for part in gen_batches(len(names), self._at_once) if names else []:  # so few pile up
            for reply, state in self._parallel(
                delayed(_answer)(
                    self._hosts[name], self.states[name], pickle.dumps(packets[name]), timeout
                )
                for name in names[part]
            ):
                self.states[reply.client] = state
                yield reply


def _anew(host: Host, state: dict[str, Arrays]) -> Host:
    """Return a host of the same kind with its own rows alone, which has derived nothing yet."""
    twin = copy.copy(host)
    # Dask hands over arrays at any address, and the products of unaligned ones round differently.
    X, Y = (
        each
        if sparse.issparse(each)
        else np.require(each[:], requirements=["ALIGNED", "ENSUREARRAY"])
        for each in (host.X, host.Y)
    )
    Host.__init__(twin, host.name, replace(host.data, X=X, Y=Y), host.run.fresh(), state)
    return twin


def _answer(host: Host, state: bytes, packet: bytes, timeout: float | None) -> tuple[Reply, bytes]:
    host = _anew(host, pickle.loads(state))
    with single_threaded():
        reply = ask(host, pickle.loads(packet), timeout)
    if isinstance(error := reply.answer, Exception):
        error.add_note("".join(traceback.format_tb(error.__traceback__)))  # pickle drops it
    return reply, pickle.dumps(host.state)
