"""A runtime that records, delays and alters packets, for testing the encryption schemes."""

import json

import numpy as np
from scipy.stats import chisquare
from toy_method import MeanSelector, toy_data

from skfedfs._data import Data
from skfedfs.federation import Federation, Host, Setting, build_run
from skfedfs.federation.engine._bundle import Bundle
from skfedfs.federation.engine._channel import Channel
from skfedfs.federation.engine._packet import Packet
from skfedfs.federation.engine._runtime import Reply
from skfedfs.federation.privacy._fixed_point import FixedPoint, limbs
from skfedfs.federation.privacy._vector_layout import VectorLayout


def wide(size):
    return VectorLayout([(FixedPoint.choose(exact=True), size)])


def looks_uniform(words):
    """Test each 32-bit place of wide entries: a plain number's top ones are all 0 or all 1.

    The lowest is left out, since twice a uniform number is even.
    """
    places = limbs(words).reshape(10, -1)[1:]
    counts = [np.bincount(place.copy().view(np.uint8), minlength=256) for place in places]
    return chisquare(counts, axis=1).pvalue.min() > 1e-9


def _numeric(arrays):
    assert all(type(a) is np.ndarray and a.dtype.kind in "biuf" for a in arrays.values())
    return {name: array.copy() for name, array in arrays.items()}


def _carried(packet):
    return Packet(json.loads(json.dumps(packet.header)), _numeric(packet.arrays))


class Wire:
    """Clients "0", "1", … that, as at real sites, are built anew for each message.

    `down` and `up` may change a packet in place. The answer to a (client, step) in `late` is
    logged, but comes after the time-out.
    """

    def __init__(self, encryption, n_clients=5, n_features=40, *, keys=None, late=(), **parts):
        self.X, self.Y, self.ids = toy_data(n_clients, n_features)
        self.federation = Federation(encryption=encryption, **{"on_client_error": "skip"} | parts)
        self.estimator = MeanSelector(n_rounds=2, exact=True, federation=self.federation)
        self.clients = {str(client): client for client in range(n_clients)}
        self.names = list(self.clients)
        self.states = {name: {} for name in self.names}
        self.keys, self.late = keys or {}, late
        self.down = self.up = lambda name, step, packet: None
        self.sent, self.answers, self.errors = {}, {}, {}
        self.session = {}

    def sum(self, names):
        return self.X[np.isin(self.ids, [int(name) for name in names])].sum(axis=0)

    def send(self, name, packet):
        """Have a client answer a whole message."""
        rows = self.ids == int(name)
        state = {section: _numeric(arrays) for section, arrays in self.states[name].items()}
        run = build_run(self.estimator, Setting(self.X.shape[1], 3), self.names, 0)
        site = Host(name, Data(self.X[rows], self.Y[rows]), run, state)
        site.peer_keys = self.keys.get(name)
        try:
            return _carried(site.handle(_carried(packet)))
        finally:
            self.states[name] = site.state

    def handle(self, name, packet):
        """Have a client answer a packet for the first stage."""
        return Bundle.of(self.send(name, Bundle({0: packet})), 1).parts[0]

    def exchange(self, packets, timeout):
        for name, packet in packets.items():
            step, number = packet.header["step"], packet.header["round"]
            packet = self.sent[name, step, number] = _carried(packet)
            self.down(name, step, packet)
            try:
                answer = self.answers[name, step, number] = self.handle(name, packet)
            except ValueError as error:
                answer = self.errors[name, step] = error
            else:
                self.up(name, step, answer)
            yield Reply(name, TimeoutError("late") if (name, step) in self.late else answer, 0.0)

    def collect(self, number=1, members=None, quorum=3, request=None):
        self.channel = Channel(self, skip=True)
        return self.federation.encryption._collect(
            self.channel,
            members or self.names,
            Packet({"round": number}, {f"0/{k}": v for k, v in (request or {}).items()}),
            layout=wide(self.X.shape[1]),
            quorum=quorum,
            session=self.session,
        )

    def steps(self):
        return {step for _, step, _ in self.sent}
