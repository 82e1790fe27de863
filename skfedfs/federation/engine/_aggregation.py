"""The coordinator's side of the layer between the halves: from a request to one total."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

import numpy as np

from skfedfs._utils import Array
from skfedfs.federation.engine._channel import Channel, ClientError, QuorumError
from skfedfs.federation.engine._halves import LOSS, Arrays, Plan, Total
from skfedfs.federation.engine._packet import Packet, check_arrays
from skfedfs.federation.engine._totals import Order, place
from skfedfs.federation.parts._clustering import Clustering
from skfedfs.federation.parts._compression import Compression
from skfedfs.federation.parts._defence import Uploads, polar
from skfedfs.federation.parts._federation import Federation
from skfedfs.federation.parts._selection import AdaptiveSelection, ClientRecord

#: The most entries of small uploads that wait to be added up.
_ADDED_AT_ONCE = 2**13


@dataclass
class _Share:
    """The upload of one client, or the average or sum of several, and its weight in the total."""

    members: list[str]
    arrays: Arrays
    weight: float
    noises: float = 1.0  # how many whole privacy noises it holds

    def changed(self, weight: float, factor: float) -> "_Share":
        """Return the share with another weight, and all but its loss multiplied by `factor`."""
        arrays = self.arrays
        if factor != 1:
            arrays = {name: a if name == LOSS else factor * a for name, a in arrays.items()}
        return _Share(self.members, arrays, weight, self.noises * factor**2)


@dataclass
class Aggregator:
    """Collects each round's uploads and passes them through the federation's parts."""

    federation: Federation
    channel: Channel
    records: dict[str, ClientRecord]
    exact: bool
    #: The clients in the last total, and the fewest noise shares that any total relied on.
    members: list[str] = field(default_factory=list)
    contributors: int | None = None
    #: The clients whose uploads arrived in the last round, even if they were then screened out.
    heard: set[str] = field(default_factory=set)

    _clusters: dict[str, int] = field(default_factory=dict)
    _points: dict[str, Array] = field(default_factory=dict)
    _received: dict[str, Arrays] = field(default_factory=dict)
    _relays: dict[int, tuple[Arrays, Arrays]] = field(default_factory=dict)
    _memories: dict[int, dict] = field(default_factory=dict)  # of each defence

    def total(self, names: list[str], number: int, request: Arrays, plan: Plan) -> Total:
        """Ask the clients in `names` and return the total of the uploads that pass."""
        federation = self.federation
        task = Packet({"round": number}, request)
        self.heard = set()
        shares: Iterable[_Share]
        if federation.encryption is not None:
            shares = self._screen(self._gather_encrypted(names, task, plan), plan)
        else:
            shares = self._screen(self._gather(names, task, plan), plan)
            if isinstance(federation.selection, AdaptiveSelection):
                shares = self._rate(list(shares), plan, federation.selection)
            if federation.clustering is not None:
                shares = self._cluster(shares, number, plan, federation.clustering)
        if federation.clustering is not None:
            shares = self._relay(list(shares), plan, federation.clustering)

        merged = _merge(shares, plan).get(0)
        if merged is None:
            raise QuorumError(f"No client's upload is left in round {number}.")
        if not all(np.isfinite(array).all() for array in merged.arrays.values()):
            raise ClientError(f"The total of round {number} overflows. Scale the features down.")
        self.members, counted = sorted(merged.members), set(merged.members)
        for name in names:
            self.records[name].counted = name in counted
        noise = 0.0
        if federation.privacy is not None and plan.release is not None:
            noise = float(np.sqrt(merged.noises * federation.privacy._variance(plan.release)))
        return Total(merged.arrays, self._n_rows(merged), len(self.members), noise)

    def _n_rows(self, share: _Share) -> int:
        return sum(self.records[name].n_rows for name in share.members)

    def _gather(self, names: list[str], task: Packet, plan: Plan) -> Iterator[_Share]:
        compression = self.federation.compression
        # A memory is put back only with a good upload, so that both ends start afresh otherwise.
        memories = {name: self._received.pop(name) for name in names if name in self._received}

        def read(name: str, packet: Packet) -> Arrays:
            arrays, memory = packet.arrays, memories.get(name, {})
            if compression is not None:
                arrays = compression._decode(arrays, plan, memory)
            check_arrays(arrays, plan.shapes)
            self._received[name] = memory
            return arrays

        header = {"step": "update", **task.header}
        versions = [
            Packet(header if compression is None else header | {"in_step": in_step}, task.arrays)
            for in_step in (False, True)
        ]
        if summed := self.channel.ask_merged(versions[0], len(names), partial(read, "")):
            self.heard.update(names)
            yield _Share(names, summed, 1.0)
            return
        packets = {name: versions[name in memories] for name in names}
        for name, arrays in self.channel.ask(packets, read):
            self.heard.add(name)
            yield _Share([name], arrays, self.federation._weight(plan, self.records[name].n_rows))

    def _gather_encrypted(self, names: list[str], task: Packet, plan: Plan) -> Iterator[_Share]:
        federation, clustering = self.federation, self.federation.clustering
        assert federation.encryption is not None
        groups = [names]
        if clustering is not None:
            if not self._clusters or federation.privacy is not None:
                sizes = {name: self.records[name].n_rows for name in names}
                points = clustering._profile_points(sizes)
                self._clusters = clustering._form(points, federation._smallest_total)
            numbers = sorted({self._clusters[name] for name in names})
            groups = [[name for name in names if self._clusters[name] == n] for n in numbers]

        # Without noise, two totals that differ by one client would reveal its upload.
        fixed = federation.privacy is None and bool(self.members)
        orders = [
            Order(
                group,
                len(group) if fixed else federation._quorum(len(group)),
                task,
                plan,
                self.channel,
            )
            for group in groups
        ]
        for order, (vector, members) in zip(orders, place(orders), strict=True):
            quorum = order.quorum
            self.contributors = min(quorum, self.contributors or quorum)
            self.heard.update(members)
            weights = [federation._weight(plan, self.records[name].n_rows) for name in members]
            weight = sum(weights) if plan.averaged else 1.0
            yield _Share(members, plan._unflatten(vector / weight), weight, len(members) / quorum)

    def _screen(self, shares: Iterable[_Share], plan: Plan) -> Iterable[_Share]:
        """Pass the shares through each defence in turn."""
        defences = self.federation._defences
        if not defences or not (shares := list(shares)):
            return shares
        by_sender = {repr(share.members): share for share in shares}
        uploads = Uploads(
            plan,
            senders=list(by_sender),
            vectors=_vectors(shares, plan),
            n_rows=np.array([self._n_rows(share) for share in shares], dtype=np.float64),
            weights=np.array([share.weight for share in shares]),
            factors=np.ones(len(shares)),
        )
        for position, defence in enumerate(defences):
            if uploads.senders:
                defence._judge(uploads, self._memories.setdefault(position, {}))
        for observe in uploads.observers:
            observe(uploads.vectors, uploads.weights)
        for sender, reason in uploads.left_out.items():
            for name in by_sender[sender].members:
                self.channel.log.left_out[name] = f"screened: {reason}"
        passed = zip(uploads.senders, uploads.weights, uploads.factors, strict=True)
        return [by_sender[sender].changed(weight, factor) for sender, weight, factor in passed]

    def _rate(self, shares: list[_Share], plan: Plan, rule: AdaptiveSelection) -> list[_Share]:
        """Note how relevant each client was, for the next round's selection."""
        if not shares:
            return shares
        if rule.relevance == "loss" and LOSS not in plan.shapes and plan.nature != "statistic":
            raise ValueError("This method reports no local loss. Use relevance='distance'.")
        by_loss = LOSS in plan.shapes and (rule.relevance == "loss" or plan.nature == "step")
        vectors = _vectors(shares, plan)
        if plan.nature != "step":  # a step already is a difference from the global vector
            vectors -= np.average(vectors, axis=0, weights=[share.weight for share in shares])
        for share, distance in zip(shares, polar(vectors)[0], strict=True):
            record = self.records[share.members[0]]
            record.distance = distance
            record.loss = float(share.arrays[LOSS]) if by_loss else np.nan
        return shares

    def _cluster(
        self, shares: Iterable[_Share], number: int, plan: Plan, clustering: Clustering
    ) -> list[_Share]:
        by_profile = clustering.by == "profile" or (
            clustering.by == "auto" and (clustering.profiles is not None or self.exact)
        )
        if by_profile:
            if not self._points:
                sizes = {name: record.n_rows for name, record in self.records.items()}
                self._points = clustering._profile_points(sizes)
        elif shares := list(shares):
            fresh = dict(
                zip([s.members[0] for s in shares], polar(_vectors(shares, plan))[1], strict=True)
            )
            size = plan._compared()._size
            if any(len(point) != size for point in self._points.values()):
                self._points, self._clusters = {}, {}  # uploads of another kind do not compare
            self._points |= fresh
        if self._points and (not self._clusters or clustering._due(number)):
            self._clusters = clustering._form(self._points)
        clustering._admit(self._clusters, self._points)
        merged = _merge(shares, plan, self._clusters)
        return [merged[cluster] for cluster in sorted(merged)]

    def _relay(self, shares: list[_Share], plan: Plan, clustering: Clustering) -> Iterator[_Share]:
        """Send each cluster's one message to the server, compressed if its members' were."""
        log, compression = self.channel.log, self.federation.compression
        log.bytes_to_clusters += log.bytes_up
        log.bytes_up = 0
        for share in shares:
            sent = arrays = share.arrays
            if compression is not None:
                # Room for every entry that a member sent, so that little more is lost.
                size = len(self.records) / clustering.n_clusters
                codec = Compression(min(1.0, compression.keep * max(1.0, size)), compression.bits)
                cluster = self._clusters[share.members[0]]
                sender, receiver = self._relays.setdefault(cluster, ({}, {}))
                sent = codec._encode(arrays, plan, sender)
                arrays = codec._decode(sent, plan, receiver)
            log.bytes_up += Packet({"n_rows": self._n_rows(share)}, sent).nbytes
            yield replace(share, arrays=arrays, weight=share.weight if clustering.weighted else 1.0)


def _vectors(shares: list[_Share], plan: Plan) -> Array:
    flatten = plan._compared()._flatten
    return np.array([flatten(share.arrays) for share in shares])


def _merge(
    shares: Iterable[_Share], plan: Plan, clusters: dict[str, int] | None = None
) -> dict[int, _Share]:
    """Add up shares as they come, into one for each cluster, or into one numbered 0."""
    merged: dict[int, _Share] = defaultdict(
        lambda: _Share([], {name: np.zeros(shape) for name, shape in plan.shapes.items()}, 0.0, 0.0)
    )
    shares = iter(shares)  # drawing one runs a client, which must keep NumPy's warnings
    while few := list(islice(shares, max(1, _ADDED_AT_ONCE // (plan._size + 1)))):
        with np.errstate(over="ignore", invalid="ignore"):
            for share in few:
                into = merged[0 if clusters is None else clusters[share.members[0]]]
                into.members += share.members
                into.weight += share.weight
                into.noises += share.noises
                for name, array in share.arrays.items():
                    into.arrays[name] += share.weight * array if plan.averaged else array
    if plan.averaged:
        for into in merged.values():
            for array in into.arrays.values():
                array /= into.weight
    return dict(merged)
