"""The runtime that holds every client in this process, on joblib threads."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from joblib import Parallel, delayed

from skfedfs._utils import thread_pools
from skfedfs.federation.engine._host import Host
from skfedfs.federation.engine._packet import Packet
from skfedfs.federation.engine._runtime import Reply
from skfedfs.federation.simulation._stacks import update_ahead


@contextmanager
def single_threaded() -> Iterator[None]:
    """Hold BLAS to one thread.

    Parallel clients then never oversubscribe the cores, and rounding does not depend on how
    many there are.
    """
    with thread_pools().limit(limits=1, user_api="blas"):
        yield


class LocalRuntime:
    """Calls hosts directly, so that rows and prepared state stay where they are.

    NumPy releases the interpreter lock for the work that matters.
    """

    def __init__(self, hosts: Mapping[Any, Host], n_workers: int) -> None:
        self.clients: Mapping[str, Any] = {each.name: key for key, each in hosts.items()}
        self._hosts = {each.name: each for each in hosts.values()}
        self._n_workers = n_workers

    def exchange(self, packets: Mapping[str, Packet], timeout: float | None) -> Iterator[Reply]:
        """Yield replies as they come, so that a caller can add them up without holding all."""
        hosts = self._hosts
        spent = update_ahead(task for name in packets for task in hosts[name].tasks(packets[name]))
        # Start the largest clients first, so that no thread is left with one at the end. That
        # delays replies, so it is done only while few can pile up.
        order = list(packets)
        if 1 < self._n_workers < len(order) <= 4 * self._n_workers:
            order.sort(key=lambda name: -hosts[name].X.shape[0])
        calls = ((hosts[name], packets[name], timeout, spent.get(name, 0.0)) for name in order)
        if self._n_workers == 1 or len(order) == 1:
            replies = (ask(*call) for call in calls)
        else:
            replies = Parallel(self._n_workers, backend="threading", return_as="generator")(
                delayed(ask)(*call) for call in calls
            )
        early: dict[str, Reply] = {}
        for name in packets:
            while name not in early:
                reply = next(replies)
                early[reply.client] = reply
            yield early.pop(name)
        next(replies, None)  # lets joblib shut its threads down


def ask(host: Host, packet: Packet, timeout: float | None, spent: float = 0.0) -> Reply:
    """Have a simulated client answer one packet, on which it has `spent` seconds already."""
    start = time.perf_counter()
    answer: Packet | Exception
    try:
        answer = host.handle(packet)
    except MemoryError:  # this machine's failure: skipping the client would change the result
        raise
    except Exception as error:
        answer = error
    seconds = time.perf_counter() - start + spent + host.delay(packet)
    if timeout is not None and seconds > timeout:  # a worker cannot be stopped, only ignored
        answer = TimeoutError(f"no answer within {timeout:g} s")
    return Reply(host.name, answer, seconds)
