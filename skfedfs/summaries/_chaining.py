"""Building a method from others: one after a summary, or one on transformed rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skfedfs._utils import Array, Matrix
from skfedfs.federation import Arrays, ClientHalf, Method, Plan, ServerHalf, Total, check_arrays
from skfedfs.summaries._rounds import AskingServer
from skfedfs.summaries._sums import added, weighted_blocks

_OPENING, _SUMMARY = "opening.", "summary"


def _keyword(weights: Array | None) -> dict[str, Array]:
    """Hand weights on as the engine does: only if there are any."""
    return {} if weights is None else {"weights": weights}


class Summary(AskingServer):
    """A server half that ends with one array, which can preface another method."""

    result: Array
    n_rows: int


class OnTransformedRows(Method, ClientHalf):
    """A method whose uploads add up over rows, on rows that `alter` has changed one by one."""

    exact = in_blocks = True

    def __init__(self, method: Method, alter: Callable[[Matrix], Matrix]) -> None:
        self.method, self.alter = method, alter

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        return self.method.server(sizes, rng)

    def plan(self, request: Arrays) -> Plan:
        return self.method.plan(request)

    def update(
        self,
        X: Matrix,
        Y: Matrix,
        state: Arrays,
        request: Arrays,
        rng: np.random.Generator,
        weights: Array | None = None,
    ) -> Arrays:
        half = self.method.client()
        return added(
            half.update(self.alter(x), y, state, request, rng, **_keyword(w))
            for x, y, w in weighted_blocks(X, Y, weights=weights)
        )


class AfterSummary(Method, ClientHalf):
    """Runs `first`, whose server half is a `Summary`, and then the method made from its result.

    That result, of the shape ``first.shape``, goes with every later request, so that a client
    builds the same method. The server half passes on the attributes of the second's.
    """

    exact = True

    def __init__(self, first: Any, then: Callable[[Array], Method]) -> None:
        self.first, self.then = first, then
        self._outline = then(np.ones(first.shape))
        self._latest = b"", self._outline  # every client and round asks for the same one
        self.in_blocks = first.in_blocks and self._outline.in_blocks
        self.merges = first.merges and self._outline.merges
        self.min_rows, self.memory_advice = self._outline.min_rows, self._outline.memory_advice

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        return _Relay(self, sizes, rng)

    def plan(self, request: Arrays) -> Plan:
        method, request = self._route(request)
        return method.plan(request)

    def rows_covered(self, n_rows: int) -> int:
        return min(each.rows_covered(n_rows) for each in (self.first, self._outline))

    def memory(self, sizes: list[int], n_workers: int, density: float | None) -> float:
        return max(each.memory(sizes, n_workers, density) for each in (self.first, self._outline))

    def update(
        self,
        X: Matrix,
        Y: Matrix,
        state: Arrays,
        request: Arrays,
        rng: np.random.Generator,
        weights: Array | None = None,
        **by_row: Array,
    ) -> Arrays:
        method, request = self._route(request)
        by_row = _keyword(weights) | ({} if method is self.first else by_row)
        return method.client().update(X, Y, state, request, rng, **by_row)

    def _route(self, request: Arrays) -> tuple[Method, Arrays]:
        if _SUMMARY not in request:
            return self.first, {name.removeprefix(_OPENING): a for name, a in request.items()}
        summary, latest = request[_SUMMARY], self._latest
        check_arrays({_SUMMARY: summary}, {_SUMMARY: self.first.shape})
        if (key := b"." + summary.tobytes()) != latest[0]:
            latest = self._latest = key, self.then(summary.copy())
        rest = {name.removeprefix("."): a for name, a in request.items() if name != _SUMMARY}
        return latest[1], rest


class _Relay(ServerHalf):
    def __init__(self, method: AfterSummary, sizes: list[int], rng: np.random.Generator) -> None:
        self._method, self._arguments = method, (sizes, rng)
        self._current: Any = method.first.server(sizes, rng)
        self._summary: Array | None = None
        self.has_result = False

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._current, name)

    def request(self) -> Arrays | None:
        request = self._current.request()
        if self._summary is None:
            if request is not None:
                return {_OPENING + name: array for name, array in request.items()}
            self._summary = self._current.result
            self._current = self._method.then(self._summary).server(*self._arguments)
            request = self._current.request()
        if request is None:
            return None
        return {"." + name: array for name, array in request.items()} | {_SUMMARY: self._summary}

    def receive(self, total: Total) -> None:
        self._current.receive(total)
        self.objective = self._current.objective
        self.has_result = self._summary is not None and self._current.has_result
