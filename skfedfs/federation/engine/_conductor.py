"""The coordinator's side of a run: each stage's round loop, with their messages shared.

Every loop runs in a greenlet, which pauses at an exchange. When all have paused, each client gets
one packet for all of them. So a stage has the federation's parts and a secure sum to itself, and
yet the exchanges do not grow with the stages that run side by side.
"""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Any

from greenlet import getcurrent, greenlet
from tqdm.auto import tqdm

from skfedfs.federation.engine._bundle import Bundle
from skfedfs.federation.engine._channel import Channel, ClientError
from skfedfs.federation.engine._loop import greet, run_rounds
from skfedfs.federation.engine._packet import MalformedPacketError, Packet
from skfedfs.federation.engine._run import Run
from skfedfs.federation.engine._runtime import Reply, Runtime
from skfedfs.federation.simulation._threads import single_threaded


def conduct(run: Run, runtime: Runtime, *, together: bool = True) -> Any:
    """Fit `run` with the clients that `runtime` reaches, and return the fitted estimator.

    Without `together` the stages take turns, which gives the same result in less memory.
    """
    run.ids = dict(runtime.clients)
    verbose = run.estimator.verbose or any(s.estimator.verbose for s in run.stages if s.sends)
    title = type(run.estimator).__name__ if verbose else None
    with single_threaded():
        if run.single:
            outcome = run_rounds(run.method(0), run.federation(0), runtime, run.seed, title)
            run.adopt(0, outcome, list(run.ids.values()))
            run.sizes = outcome.sizes
            return run.finish(lambda targets: None)

        channel = Channel(runtime, skip=run.skips, timeout=run.timeout)
        run.sizes, run.gone = greet(channel, run.ids), channel.ledger.left_out
        attempt = 0
        while True:
            with tqdm(desc=title, unit="stage", disable=not title) as bar:
                try:
                    return run.finish(_Conductor(run, runtime, attempt, together, bar).fit)
                except _Lost as lost:
                    run, attempt = _without(run, *lost.args), attempt + 1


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


class _Lane:
    """The runtime of one stage: the clients that have rows in it, reached through the conductor."""

    def __init__(self, run: Run, index: int) -> None:
        fold = run.stages[index].fold
        sizes = {name: fold.size(name, n_rows) for name, n_rows in run.sizes.items()}
        self._sizes = {name: size for name, size in sizes.items() if size}
        self.clients: Mapping[str, Any] = {k: v for k, v in run.ids.items() if k in self._sizes}
        if run.encrypted and len(self._sizes) < len(sizes):
            raise ValueError(
                f"Client {run.ids[min(sizes, key=sizes.__getitem__)]!r} has no rows in a fold, and "
                "encrypted totals must all be over the same clients. Use fewer folds."
            )

    def exchange(self, packets: Mapping[str, Packet], timeout: float | None) -> Iterator[Reply]:
        if all(packet.header["step"] == "hello" for packet in packets.values()):
            return (Reply(name, Packet({"n_rows": self._sizes[name]}), 0.0) for name in packets)
        replies = getcurrent().parent.switch(packets)  # type: ignore[union-attr]
        return (replies.pop(name) for name in packets)


class _Conductor:
    def __init__(self, run: Run, runtime: Runtime, attempt: int, together: bool, bar: tqdm) -> None:
        self.run, self.runtime, self.attempt, self.together = run, runtime, attempt, together
        self.bar = bar
        self.timeout, self.may_lose = run.timeout, run.skips and not run.private
        #: The results that each client has.
        self.told: dict[str, set[int]] = {name: set() for name in run.sizes}
        self.live: dict[int, greenlet] = {}
        self.asking: dict[int, Mapping[str, Packet]] = {}

    def fit(self, targets: Iterable[int]) -> None:
        """Fit these stages, and all that they need."""
        run = self.run
        wanted = {j for index in targets for j in [*run.before(index), index]}
        waiting = sorted(j for j in wanted - run.fitted.keys() if run.stages[j].sends)
        begun = max((each.start + len(each.history) for each in run.outcomes.values()), default=0)
        if waiting:
            self.bar.reset(len(waiting))
        try:
            while waiting or self.live:
                for index in waiting.copy():
                    ready = all(j in run.fitted for j in run.needs(index))
                    if ready and (self.together or not self.live):
                        waiting.remove(index)
                        self.live[index] = greenlet(partial(self._play, index, begun))
                        self.live[index].gr_context = copy_context()  # or else it has none
                        self._resume(index)
                for index, replies in self._exchange().items():
                    self._resume(index, replies)
        finally:
            for paused in self.live.values():
                paused.throw()

    def _play(self, index: int, begun: int) -> None:
        run, lane = self.run, _Lane(self.run, index)
        outcome = run_rounds(run.method(index), run.federation(index), lane, run.seed_of(index))
        if self.may_lose and outcome.failures:
            raise _Lost(*next(iter(outcome.failures.items())))
        for record in outcome.history:
            record["left_out"] |= {run.ids[name]: reason for name, reason in run.gone.items()}
        ends = [run.outcomes[j].start + len(run.outcomes[j].history) for j in run.needs(index)]
        run.adopt(index, replace(outcome, start=max([begun, *ends])), list(lane.clients.values()))
        run.outcomes[index] = replace(run.outcomes[index], server=None)  # frees its totals
        self.bar.update()

    def _resume(self, index: int, *replies: dict[str, Reply]) -> None:
        try:
            packets = self.live[index].switch(*replies)
        except (ClientError, ValueError) as error:
            stage = self.run.stages[index]
            part = " of a fold" if stage.fold.count or stage.fold.client else ""
            error.args = (f"In step {stage.name!r}{part}: {error}",)
            raise
        if self.live[index].dead:
            del self.live[index]
        else:
            self.asking[index] = packets

    def _exchange(self) -> dict[int, dict[str, Reply]]:
        """Send what the paused stages ask in one packet for each client, and share the replies."""
        run, asking, self.asking = self.run, self.asking, {}
        if not asking:
            return {}
        needs = {index: run.needs(index) for index in asking}
        results: dict[int, Any] = {}
        made: dict[tuple, tuple[Bundle, Packet]] = {}  # those who are told the same share a packet
        bundles, packets = {}, {}
        for name in sorted(run.sizes):
            if parts := {index: each[name] for index, each in asking.items() if name in each}:
                new = {j for index in parts for j in needs[index]} - self.told[name]
                if (key := (frozenset(new), *parts, *map(id, parts.values()))) not in made:
                    results |= {j: run.fitted[j]._export() for j in new - results.keys()}
                    bundle = Bundle(parts, {j: results[j] for j in sorted(new)}, self.attempt)
                    made[key] = bundle, bundle.packed()
                bundles[name], packets[name] = made[key]

        replies: dict[int, dict[str, Reply]] = {index: {} for index in asking}
        for reply in list(self.runtime.exchange(packets, self.timeout)):
            sent = bundles[reply.client]
            for index, answer in self._answers(reply, sent).items():
                replies[index][reply.client] = Reply(reply.client, answer, reply.seconds)
        return replies

    def _answers(self, reply: Reply, sent: Bundle) -> Mapping[int, Packet | Exception]:
        error = reply.answer
        if isinstance(error, Packet):
            try:
                answers = Bundle.unpack(error, len(self.run.stages)).parts
                if answers.keys() != sent.parts.keys():
                    raise MalformedPacketError("it answered other stages than it was asked for")
            except MalformedPacketError as malformed:
                error = malformed
            else:
                self.told[reply.client].update(sent.results)
                return answers
        if self.may_lose:
            steps = ", ".join(dict.fromkeys(repr(self.run.stages[j].name) for j in sent.parts))
            raise _Lost(reply.client, f"failed: {type(error).__name__} in step {steps}: {error}")
        return dict.fromkeys(sent.parts, error)
