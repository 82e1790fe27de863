"""The round loop, the same for every method and runtime."""

import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from skfedfs.federation.engine._aggregation import Aggregator
from skfedfs.federation.engine._channel import Channel, QuorumError
from skfedfs.federation.engine._halves import Arrays, Method, ServerHalf
from skfedfs.federation.engine._random import stream
from skfedfs.federation.parts._federation import Federation
from skfedfs.federation.parts._selection import AdaptiveSelection, ClientRecord
from skfedfs.federation.privacy._differential import PrivacySpent


@dataclass(frozen=True)
class Outcome:
    """A finished fit."""

    server: ServerHalf | None
    history: list[dict[str, Any]]
    privacy_spent: PrivacySpent | None
    #: The clients that a total lacks because they failed, the earliest first, and how they did.
    failures: dict[str, str]
    #: The rounds of the run that came before the first.
    start: int = 0


def run_rounds(
    method: Method,
    federation: Federation,
    channel: Channel,
    records: dict[str, ClientRecord],
    seed: int,
    after_round: Callable[[int], None],
) -> Outcome:
    """Run `method` to its end, with the clients in `records`."""
    federation._refuse_conflicts(method, len(channel.clients))
    loop = _Loop(method, federation, channel, records, seed)
    for number in count(1):
        request = loop.server.request()
        if request is None or not loop.play(number, request):
            break
        after_round(number)
    return Outcome(loop.server, loop.history, loop.privacy_spent(), loop.failures)


class _Loop:
    def __init__(
        self,
        method: Method,
        federation: Federation,
        channel: Channel,
        records: dict[str, ClientRecord],
        seed: int,
    ) -> None:
        self.method = method
        self.federation = federation
        self.seed = seed
        self.ids = channel.clients
        self.history: list[dict[str, Any]] = []
        self.failures: dict[str, str] = {}
        self.spent: dict[str, float] = defaultdict(float)
        self.clock = time.perf_counter()
        self.channel = channel
        self.records = records
        #: The clients that are asked no more, and why.
        self.gone = dict(self.channel.log.left_out)
        self.aggregator = Aggregator(federation, self.channel, self.records, method.exact)
        self.server = self._start_server()
        if federation.privacy is not None:
            federation.privacy._warn_if_weak(sum(s.n_rows for s in self.records.values()))

    def play(self, number: int, request: Arrays) -> bool:
        """Play one round, and return whether the fit may go on."""
        federation = self.federation
        names = self._choose(number)
        plan = self.method.plan(request)
        if federation.privacy is not None:
            if plan.release is None:
                raise ValueError(
                    "This method does not support differential privacy: its Plan states no "
                    "Release. Drop privacy, or use one of skfedfs's own selectors."
                )
            # A client is charged when asked, since an answer that is lost may still be read. If
            # who is asked depends on earlier uploads, a guarantee must hold for any choice.
            adaptive = isinstance(federation.selection, AdaptiveSelection)
            for name in self.records if adaptive else names:
                self.spent[name] += plan.release.share
        before = self.aggregator.members
        try:
            total = self.aggregator.total(names, number, request, plan)
        except QuorumError as error:
            return self._survive(number, error, bool(before))

        members = self.aggregator.members
        if self.method.exact or (federation.encryption is not None and federation.privacy is None):
            log = self.channel.log
            for name in log.failed - self.aggregator.heard:
                self.gone[name] = log.left_out[name]
        if self.method.exact and before and members != before:
            self.server = self._start_server()  # its earlier totals hold the lost client's rows
            self._record(number, [], np.nan)
        else:
            self.server.receive(total)
            self._record(number, members, self.server.objective)
        return True

    def privacy_spent(self) -> PrivacySpent | None:
        """Return the guarantee of the client that was asked for most."""
        if self.federation.privacy is None:
            return None
        share = max(self.spent.values())
        return self.federation.privacy._spent(share, self.aggregator.contributors or 1)

    def _start_server(self) -> ServerHalf:
        sizes = [s.n_rows for name, s in self.records.items() if name not in self.gone]
        if max(sizes) < self.method.min_rows:
            raise ValueError(
                f"This method needs a client with at least {self.method.min_rows} rows, but the "
                f"largest has {max(sizes)} sample{'s' if max(sizes) > 1 else ''}."
            )
        return self.method.server(sizes, stream(self.seed, "server"))

    def _choose(self, number: int) -> list[str]:
        present = {name: s for name, s in self.records.items() if name not in self.gone}
        selection = self.federation.selection
        if selection is None:
            return list(present)
        chosen = selection._choose(present, stream(self.seed, "selection", number))
        for name, record in present.items():
            record.rounds_waited = 0 if name in chosen else record.rounds_waited + 1
            if name not in chosen:
                self.channel.log.left_out[name] = "not selected"
        return [name for name in present if name in chosen]

    def _survive(self, number: int, error: QuorumError, has_total: bool) -> bool:
        """Deal with a round that gave no total: stop with the last result, or fail."""
        message = f"{str(error).rstrip('.')}. {self.channel.absences()}".strip()
        if not (has_total and self.server.has_result) or self.method.exact:
            raise QuorumError(message) from None
        warnings.warn(
            f"{message} The fit stops with the result of round {number - 1}.", stacklevel=2
        )
        for name in self.ids:
            self.channel.log.left_out.setdefault(name, "the round was abandoned")
        self._record(number, [], np.nan)
        return False

    def _record(self, number: int, members: list[str], objective: float) -> None:
        log, now = self.channel.close_round(), time.perf_counter()
        for name, seconds in log.seconds.items():
            self.records[name].seconds = seconds
        left_out, counted = log.left_out | self.gone, set(members)
        for name in sorted(log.failed - counted):
            self.failures.setdefault(name, left_out[name])
        self.history.append(
            {
                "round": number,
                "clients": [client for name, client in self.ids.items() if name in counted],
                "left_out": {
                    client: left_out[name]
                    for name, client in self.ids.items()
                    if name in left_out and name not in counted
                },
                "objective": float(objective),
                "bytes_up": log.bytes_up,
                "bytes_down": log.bytes_down,
                "bytes_to_clusters": log.bytes_to_clusters,
                "seconds": now - self.clock,
            }
        )
        self.clock = now
