"""The coordinator's side of a run: each stage's round loop, with their messages shared.

Every loop runs in a greenlet, which pauses at an exchange. When all have paused, each client gets
one packet for all of them, and each reply is handed to the stages as it arrives. So a stage has
the federation's parts to itself, and the exchanges do not grow with the stages side by side.
An encrypted total runs in a greenlet too, on behalf of all the stages that wait for it.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from greenlet import getcurrent, greenlet
from tqdm.auto import tqdm

from skfedfs.federation.engine._bundle import Bundle
from skfedfs.federation.engine._channel import Channel, ClientError, RoundLog
from skfedfs.federation.engine._folds import Fold
from skfedfs.federation.engine._greeting import greet
from skfedfs.federation.engine._loop import run_rounds
from skfedfs.federation.engine._packet import MalformedPacketError, Packet
from skfedfs.federation.engine._run import Run
from skfedfs.federation.engine._runtime import Reply, Runtime
from skfedfs.federation.engine._totals import Order, fill, shared
from skfedfs.federation.parts._selection import ClientRecord
from skfedfs.federation.privacy._pairwise import agree_keys
from skfedfs.federation.privacy._vector_layout import formats_of
from skfedfs.federation.simulation._threads import single_threaded

#: For a stage, returns what `Channel.merged` is to be.
Merged = Callable[[int], Callable[[Packet], Packet] | None]


def conduct(
    run: Run, runtime: Runtime, *, together: bool = True, merged: Merged | None = None
) -> Any:
    """Fit `run` with the clients that `runtime` reaches, and return the fitted estimator.

    Without `together` the stages take turns, which gives the same result in less memory.
    """
    run.ids = dict(runtime.clients)
    verbose = run.estimator.verbose or any(s.estimator.verbose for s in run.stages if s.sends)
    title = type(run.estimator).__name__ if verbose else None
    with single_threaded():
        channel = Channel(runtime, skip=run.skips, timeout=run.timeout)
        run.sizes, run.part_sizes = greet(channel, run.n_parts)
        run.gone = channel.log.left_out
        if any(federation._pairwise for federation in run.federations):
            agree_keys(channel, run.names)
        attempt = 0
        while True:
            with tqdm(desc=title, unit="round", disable=not title) as bar:
                conductor = _Conductor(run, runtime, attempt, together, bar, channel.log)
                conductor.merged = merged
                try:
                    return run.finish(conductor.fit)
                except _Lost as lost:
                    vars(run).update(vars(_without(run, *lost.args)))  # the caller holds it
                    attempt += 1


#: The stages for which a greenlet works, and the counter of their total or 0 for a round loop.
_Task = tuple[tuple[int, ...], int]


class _Lost(Exception):
    """A client, and why it failed in a run that may skip it."""


def _without(run: Run, name: str, reason: str) -> Run:
    """Return the run to start afresh, since its results so far hold the lost client's rows."""
    problem = f"Client {run.ids[name]!r} {reason.rstrip('.')}."
    if run.encrypted:
        raise ClientError(
            f"{problem} Totals without it would reveal its uploads, by their difference from "
            "those before, so the run cannot go on."
        ) from None
    if len(run.sizes) == 1:
        raise ClientError(f"{problem} No client is left.") from None
    warnings.warn(f"{problem} The run starts again without it; see history_.", stacklevel=2)
    sizes = {other: size for other, size in run.sizes.items() if other != name}
    return replace(run.fresh(), sizes=sizes, gone=run.gone | {name: reason})


class _FoldRuntime:
    """The runtime of the stages on one fold, which reach their clients through the conductor."""

    def __init__(self, run: Run, fold: Fold) -> None:
        sizes = {name: run.size(fold, name) for name in run.sizes}
        self.sizes = {name: size for name, size in sizes.items() if size}
        self.clients: Mapping[str, Any] = {k: v for k, v in run.ids.items() if sizes.get(k, 1)}
        empty = [name for name, size in sizes.items() if fold.takes(name) and not size]
        if run.encrypted and empty:
            raise ValueError(
                f"Client {run.ids[empty[0]]!r} has no rows in a fold, and "
                "encrypted totals must all be over the same clients. Use fewer folds."
            )

    def exchange(self, packets: Mapping[str, Packet], timeout: float | None) -> Iterator[Reply]:
        pause = getcurrent().parent.switch  # type: ignore[union-attr]
        reply = pause(packets)
        while reply is not None:
            yield reply
            reply = pause()


class _Conductor:
    merged: Merged | None

    def __init__(
        self,
        run: Run,
        runtime: Runtime,
        attempt: int,
        together: bool,
        bar: tqdm,
        greeting: RoundLog,
    ) -> None:
        self.run, self.runtime, self.attempt, self.together = run, runtime, attempt, together
        self.bar, self.latency, self.timeout = bar, greeting.seconds, run.timeout
        #: The bytes of the greeting and the keys, which count for the first stage.
        self.opening = RoundLog(greeting.bytes_up, greeting.bytes_down)
        #: A stage copes with a lost client by itself, unless other stages must match it.
        self.may_lose = run.skips and not run.private and len(run.federations) > 1
        #: The results that each client has.
        self.told: dict[str, frozenset[int]] = dict.fromkeys(sorted(run.sizes), frozenset())
        self.by_fold: dict[Fold, _FoldRuntime] = {}
        self.live: dict[_Task, greenlet] = {}
        self.asking: dict[_Task, Mapping[str, Packet]] = {}
        #: The totals that stages wait for, those of them not yet begun, and what schemes remember.
        self.ordered: dict[int, list[Order]] = {}
        self.new_orders: dict[int, list[Order]] = {}
        self.sessions: dict[int, dict] = {}
        self.counter = count(1)

    def fit(self, targets: Iterable[int]) -> None:
        """Fit these stages, and all that they need."""
        run = self.run
        wanted = {j for index in targets for j in [*run.before(index), index]}
        waiting = {
            j: run.needs(j) for j in sorted(wanted - run.fitted.keys()) if run.stages[j].sends
        }
        begun = max((each.start + len(each.history) for each in run.outcomes.values()), default=0)
        try:
            while waiting or self.live:
                for index, needs in list(waiting.items()):
                    if (self.together or not self.live) and all(j in run.fitted for j in needs):
                        del waiting[index]
                        self._start(((index,), 0), partial(self._play, index, begun))
                self._begin_totals()
                self._exchange()
                for index, orders in list(self.ordered.items()):
                    if all(order.outcome is not None for order in orders):
                        del self.ordered[index]
                        self._resume(((index,), 0))
        finally:
            for paused in self.live.values():
                paused.throw()
        self.bar.total = self.bar.n

    def _play(self, index: int, begun: int) -> None:
        run, fold = self.run, self.run.stages[index].fold
        if fold not in self.by_fold:
            self.by_fold[fold] = _FoldRuntime(run, fold)
        runtime, method, federation = self.by_fold[fold], run.method(index), run.federation(index)
        ends = [run.outcomes[j].start + len(run.outcomes[j].history) for j in run.needs(index)]
        start = max([begun, *ends])

        def show(number: int) -> None:
            most = method.max_rounds and start + max(number, method.max_rounds)
            self.bar.total = most and max(most, self.bar.total or 0, self.bar.n)
            self.bar.update(max(0, start + number - self.bar.n))

        channel = Channel(
            runtime, skip=federation.on_client_error == "skip", screened=bool(federation._defences)
        )
        channel.merged = self.merged(index) if self.merged else None
        channel.log, self.opening = replace(self.opening, left_out=dict(run.gone)), RoundLog()
        clients = {name: ClientRecord(n, self.latency[name]) for name, n in runtime.sizes.items()}
        outcome = run_rounds(method, federation, channel, clients, run.seed_of(index), show)
        if self.may_lose and outcome.failures:
            raise _Lost(*next(iter(outcome.failures.items())))
        run.adopt(index, replace(outcome, start=start), list(runtime.clients.values()))

    def _begin_totals(self) -> None:
        run, new, self.new_orders = self.run, self.new_orders, {}
        for orders in shared(new, run.terms):
            first, counter = next(iter(orders)), next(self.counter)
            formats = [
                formats_of(order.plan, run.method(i).exact, run.start.weighted, len(order.members))
                for i, order in orders.items()
            ]
            session = self.sessions.setdefault(first, {})
            work = partial(fill, orders, formats, run.federation(first), counter, session)
            self._start((tuple(orders), counter), work)

    def _start(self, task: _Task, work: Callable[[], None]) -> None:
        self.live[task] = greenlet(work)
        self.live[task].gr_context = copy_context()  # or else it has none
        self._resume(task)

    def _resume(self, task: _Task, *reply: Reply | None) -> None:
        """Let a task go on, with a reply or with None after the last, until it pauses again."""
        paused, first = self.live[task], task[0][0]
        try:
            wish = paused.switch(*reply)
        except (ClientError, ValueError) as error:
            self.run.locate(first, error)
            raise
        if paused.dead:
            del self.live[task]
        elif isinstance(wish, list):
            self.ordered[first] = self.new_orders[first] = wish
        elif isinstance(wish, dict):
            self.asking[task] = wish

    def _exchange(self) -> None:
        """Send what the paused tasks ask in one packet for each client, and share the replies."""
        asking, self.asking = self.asking, {}
        (bundles, tasks), lost = self._bundles(asking), []
        for reply in self.runtime.exchange(bundles, self.timeout) if bundles else ():
            name, sent = reply.client, bundles[reply.client]
            answers = self._answers(reply, sent)
            if isinstance(answers, Exception) and self.may_lose:
                steps = ", ".join(dict.fromkeys(repr(self.run.stages[j].name) for j in sent.parts))
                reason = f"failed: {type(answers).__name__} in step {steps}: {answers}"
                lost.append(_Lost(name, reason))
            for task in () if lost else tasks[name]:
                answer = answers if isinstance(answers, Exception) else answers[task[0][0]]
                self._resume(task, Reply(name, answer, reply.seconds))
        if lost:
            raise lost[0]
        for task in asking:
            self._resume(task, None)

    def _bundles(
        self, asking: Mapping[_Task, Mapping[str, Packet]]
    ) -> tuple[dict[str, Bundle], dict[str, list[_Task]]]:
        """Join each client's packets with the results that it lacks, and list whose they are."""
        run = self.run
        results: dict[int, Any] = {}
        made: dict[tuple, Bundle] = {}  # those who are told the same share a bundle
        bundles, tasks = {}, {}
        for name, told in self.told.items():
            if own := {task: each[name] for task, each in asking.items() if name in each}:
                if (key := (told, *map(id, own.values()))) not in made:
                    new = {j for stages, _ in own for i in stages for j in run.needs(i)} - told
                    results |= {j: run.fitted[j]._export() for j in new - results.keys()}
                    parts = {stages[0]: packet for (stages, _), packet in own.items()}
                    made[key] = Bundle(parts, {j: results[j] for j in sorted(new)}, self.attempt)
                bundles[name], tasks[name] = made[key], list(own)
        return bundles, tasks

    def _answers(self, reply: Reply, sent: Bundle) -> Mapping[int, Packet] | Exception:
        if isinstance(reply.answer, Exception):
            return reply.answer
        try:
            answers = Bundle.of(reply.answer, len(self.run.stages)).parts
        except MalformedPacketError as malformed:
            return malformed
        if answers.keys() != sent.parts.keys():
            return MalformedPacketError("it answered other stages than it was asked for")
        if sent.results:
            self.told[reply.client] = self.told[reply.client].union(sent.results)
        return answers
