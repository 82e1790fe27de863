"""Lets the clients of one process share their array calls.

A search or a descent on a small client is thousands of short NumPy calls, which cost more in
Python than in arithmetic, and keep other threads from running. So each client works in a greenlet,
which pauses at `stacked`. One call then serves all the clients that have paused there.
"""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from contextvars import copy_context
from typing import Any, NamedTuple, TypeVar

from greenlet import getcurrent, greenlet

T = TypeVar("T")
R = TypeVar("R")

#: A larger stack hides how long a client needs, so one of its clients is timed alone.
_FEW = 8


def stacked(
    function: Callable[[list[T]], Sequence[R]], item: T, *, key: Hashable, share: float
) -> R:
    """Return ``function([item])[0]``, which a simulation may work out for many clients at once.

    `function` must give each item just what it would give it alone, and change none. Items meet
    if `function` and `key` are equal. `share` is how much of a full stack this item takes up.
    """
    lane = getcurrent()
    if isinstance(lane, _Lane) and share <= 0.5:
        call = _Call(function, key, item, share)
        if served := lane.parent.switch(call):  # type: ignore[union-attr]
            return served[0]
    return function([item])[0]


class _Call(NamedTuple):
    function: Callable[[list[Any]], Sequence[Any]]
    key: Hashable
    item: Any
    share: float


class _Lane(greenlet):
    """Does one job after another, and keeps the time of the present one."""

    def __init__(self, work: Callable[[Any], Any]) -> None:
        super().__init__(self._loop)
        self.gr_context, self._work = copy_context(), work
        self.job: Any = None
        self.seconds = 0.0

    def _loop(self, job: Any) -> None:
        while True:
            job = getcurrent().parent.switch(self._work(job))  # type: ignore[union-attr]

    def advance(self, value: Any) -> Any:
        """Go on with `value`, and return the job's result or else its next `_Call`."""
        start = time.perf_counter()
        outcome = self.switch(value)
        self.seconds += time.perf_counter() - start
        return outcome


def in_stacks(work: Callable[[T], R], jobs: deque[T], most: int) -> Iterator[tuple[T, R, float]]:
    """Take jobs until none is left, and yield each with its result and the seconds that it needs.

    Other threads may take from `jobs` too, so at most `most` are kept waiting for a stack.
    """
    lanes: list[_Lane] = []
    idle: list[_Lane] = []
    ready: deque[tuple[_Lane, Any]] = deque()
    waiting: list[tuple[_Lane, _Call]] = []
    filled = 0.0
    try:
        while ready or waiting or jobs:
            if ready:
                lane, value = ready.popleft()
                if isinstance(outcome := lane.advance(value), _Call):
                    waiting.append((lane, outcome))
                    filled += outcome.share
                else:
                    idle.append(lane)
                    yield lane.job, outcome, lane.seconds
            elif jobs and filled < 1 and len(waiting) < most:
                if not idle:
                    idle.append(_Lane(work))
                    lanes.append(idle[0])
                with suppress(IndexError):  # another thread took the last
                    idle[-1].job, idle[-1].seconds = (job := jobs.popleft()), 0.0
                    ready.append((idle.pop(), job))
            else:
                ready.extend(_serve(waiting))
                waiting, filled = [], 0.0
    finally:
        for lane in lanes:
            lane.throw()


def _serve(waiting: list[tuple[_Lane, _Call]]) -> Iterator[tuple[_Lane, Sequence[Any]]]:
    """Yield each lane with its result in a list, which is empty if it is to work alone."""
    stacks = defaultdict(list)
    for lane, call in waiting:
        stacks[call.function, call.key].append((lane, call.item))
    for (function, _), members in stacks.items():
        lanes, items = zip(*members, strict=True)
        timed = 1 if len(items) > _FEW else len(items)
        try:
            start = time.perf_counter()
            results = list(function(list(items[:timed])))
            seconds = (time.perf_counter() - start) / timed
            results += function(list(items[timed:])) if items[timed:] else []
        except Exception:  # alone, only the culprit fails
            yield from ((lane, []) for lane in lanes)
            continue
        for lane, result in zip(lanes, results, strict=True):
            lane.seconds += seconds  # client selection and timeouts judge by this
            yield lane, [result]
