"""The runtime that holds every client in this process, on joblib threads."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from math import ceil
from queue import SimpleQueue
from typing import Any

from joblib import Parallel, delayed

from skfedfs._utils import thread_pools
from skfedfs.federation.engine._host import Host
from skfedfs.federation.engine._packet import Packet
from skfedfs.federation.engine._runtime import Reply
from skfedfs.federation.simulation._stacks import in_stacks


class _SharedLimit:
    """Holds a BLAS whose limit is the whole process's, from the first fit until the last ends.

    Each fit would otherwise restore what it found, which may be another's limit. A thread that
    ends at once makes both changes, since threadpoolctl lets no other undo what a live one did.
    """

    def __init__(self) -> None:
        self._lock, self._holders, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                _aside(lambda: self._limit.callback(_limit_blas().restore_original_limits))
            self._holders += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                _aside(self._limit.close)


_SHARED_LIMIT = _SharedLimit()


def _limit_blas() -> Any:
    return thread_pools().select(user_api="blas").limit(limits=1)


def _aside(function: Callable[[], object]) -> None:
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Hold BLAS to one thread.

    Parallel clients then never oversubscribe the cores, and rounding does not depend on how
    many there are.
    """
    with _SHARED_LIMIT, _limit_blas():  # the second is for a BLAS with a limit for each thread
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
        hosts, n_workers = self._hosts, max(1, min(self._n_workers, len(packets)))
        # Start the largest clients first, so that no thread is left with one at the end. That
        # delays replies, so it is done only while few can pile up.
        names = deque(packets)
        if 1 < n_workers < len(names) <= 4 * n_workers:
            names = deque(sorted(names, key=lambda name: -hosts[name].n_rows))

        def work() -> Generator[Reply, None, None]:
            most = ceil(len(packets) / n_workers)
            for name, answer, seconds in in_stacks(
                lambda name: _answer(hosts[name], packets[name]), names, most
            ):
                yield _reply(hosts[name], packets[name], timeout, answer, seconds)

        early: dict[str, Reply] = {}
        with closing(work() if n_workers == 1 else _on_threads(work, n_workers)) as replies:
            try:
                for name in packets:
                    while name not in early:
                        reply = next(replies)
                        early[reply.client] = reply
                    yield early.pop(name)
            finally:
                names.clear()  # after a failure, no further client starts


def _on_threads(
    work: Callable[[], Iterator[Reply]], n_threads: int
) -> Generator[Reply, None, None]:
    """Yield what `work` yields on each thread, without joblib's pauses of 10 ms between looks."""
    inbox: SimpleQueue[Reply | BaseException] = SimpleQueue()

    def serve() -> None:
        try:
            with single_threaded():
                for reply in work():
                    inbox.put(reply)
        except BaseException as error:
            inbox.put(error)

    parallel = Parallel(n_threads, backend="threading", return_as="generator", batch_size=1)
    running = parallel(delayed(serve)() for _ in range(n_threads))
    try:
        while isinstance(reply := inbox.get(), Reply):
            yield reply
        raise reply
    finally:
        time.sleep(5e-4)  # so that joblib's first look finds the threads done
        list(running)


def ask(host: Host, packet: Packet, timeout: float | None) -> Reply:
    """Have a simulated client answer one packet."""
    start = time.perf_counter()
    answer = _answer(host, packet)
    return _reply(host, packet, timeout, answer, time.perf_counter() - start)


def _answer(host: Host, packet: Packet) -> Packet | Exception:
    try:
        return host.handle(packet)
    except MemoryError:  # this machine's failure: skipping the client would change the result
        raise
    except Exception as error:
        return error


def _reply(
    host: Host, packet: Packet, timeout: float | None, answer: Packet | Exception, seconds: float
) -> Reply:
    seconds += host.delay(packet)
    if timeout is not None and seconds > timeout:  # a worker cannot be stopped, only ignored
        answer = TimeoutError(f"no answer within {timeout:g} s")
    return Reply(host.name, answer, seconds)
