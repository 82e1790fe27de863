"""The coordinator's side of encrypted totals: stages with the same clients share one."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass

import numpy as np
from greenlet import getcurrent

from skfedfs._memory import require_memory
from skfedfs._utils import Array
from skfedfs.federation.engine._channel import Channel, QuorumError, RoundLog
from skfedfs.federation.engine._halves import Plan
from skfedfs.federation.engine._packet import Packet
from skfedfs.federation.parts._federation import Federation
from skfedfs.federation.privacy import _pairwise
from skfedfs.federation.privacy._vector_layout import Formats, VectorLayout


@dataclass
class Order:
    """A stage's wish for the total of `members`' answers to `task`, if `quorum` are in it."""

    members: list[str]
    quorum: int
    task: Packet
    plan: Plan
    channel: Channel
    #: The total and the clients that are in it, or why there is none.
    outcome: tuple[Array, list[str]] | QuorumError | None = None


def place(orders: list[Order]) -> list[tuple[Array, list[str]]]:
    """In a stage, pause until the conductor has filled the orders, and return their totals."""
    getcurrent().parent.switch(orders)  # type: ignore[union-attr]
    for order in orders:
        if isinstance(order.outcome, QuorumError):
            raise order.outcome
    return [order.outcome for order in orders]  # type: ignore[misc]


def shared(
    orders: Mapping[int, list[Order]], terms: Callable[[int], Hashable]
) -> list[dict[int, Order]]:
    """Sort the stages' orders into those that one total can fill."""
    totals: dict[Hashable, dict[int, Order]] = defaultdict(dict)
    for index in sorted(orders):
        for order in orders[index]:
            totals[terms(index), *order.members][index] = order
    return list(totals.values())


def fill(
    orders: Mapping[int, Order],
    formats: list[Formats],
    federation: Federation,
    counter: int,
    session: dict,
) -> None:
    """Collect one total for all these stages. Its messages travel under the first one's number."""
    assert federation.encryption is not None
    first, layout = (
        next(iter(orders.values())),
        VectorLayout(part for each in formats for part in each),
    )
    # The total, in limbs, and its unmasked copies; and the uploads that are made or on the way.
    require_memory(
        8 * layout.n_words * (5 + 2 * min(len(first.members), 4)),
        f"An encrypted total takes up to {layout.widest.bits // 8} bytes for each of an upload's "
        f"{layout.size:,} entries. Use fewer columns or labels.",
    )
    joined = [[index, order.task.header["round"]] for index, order in orders.items()][1:]
    task = Packet(
        {**first.task.header, "counter": counter, "joined": joined},
        {f"{i}/{name}": a for i, order in orders.items() for name, a in order.task.arrays.items()},
    )
    channel, members = first.channel.twin(), first.members
    quorum = max(order.quorum for order in orders.values())
    try:
        if federation._pairwise:
            vector = _pairwise.collect(channel, members, task, layout)
        else:
            vector, members = federation.encryption._collect(
                channel, members, task, layout=layout, quorum=quorum, session=session
            )
    except QuorumError as error:
        for order in orders.values():
            order.outcome = error
    else:
        ends = np.cumsum([order.plan._size for order in orders.values()])
        for order, part in zip(orders.values(), np.split(vector, ends[:-1]), strict=True):
            order.outcome = part, members
    bits = [1 + sum(code.bits * size for code, size in each) for each in formats]
    _share_out(channel.log, [order.channel.log for order in orders.values()], bits)


def _share_out(log: RoundLog, stages: list[RoundLog], weights: list[int]) -> None:
    """Tell each stage what happened, and charge it its part of the bytes."""
    up, down, left = log.bytes_up, log.bytes_down, sum(weights)
    for stage, weight in zip(stages, weights, strict=True):
        own_up, own_down = up * weight // left, down * weight // left
        up, down, left = up - own_up, down - own_down, left - weight
        stage.bytes_up += own_up
        stage.bytes_down += own_down
        stage.left_out |= log.left_out
        stage.failed |= log.failed
        stage.seconds |= log.seconds
