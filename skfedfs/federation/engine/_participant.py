"""The client's side of the layer between the halves: noise and compression."""

from collections.abc import Callable

import numpy as np

from skfedfs._utils import Array, Matrix
from skfedfs.federation.engine._halves import Arrays, Method, Plan
from skfedfs.federation.engine._packet import MalformedPacketError, Packet, check_arrays
from skfedfs.federation.engine._random import lazy_stream
from skfedfs.federation.parts._federation import Federation

_SLACK = 1e-9  # shares that add up to 1 may exceed it by rounding
#: The sections that a participant's state may have.
SECTIONS = "progress", "method", "compression", "secure_sum"


class Participant:
    """One client: its rows, the method's client half, and all that it remembers.

    Parameters
    ----------
    state : dict of str to dict of str to ndarray, optional
        Everything that must last between messages, in named sections. A runtime that starts a
        new process for each message stores it after `handle`, even one that raised, and passes
        it back here.
    run : dict of str to ndarray, optional
        Likewise, but shared by all stages of a run: who was in its first encrypted total, and
        whether an upload has failed.
    """

    #: How many times each row counts, if not once.
    weights: Array | None = None
    #: A number for each row, which the rows of one patient share.
    groups: Array | None = None
    #: A real site's say on each upload: before any row is read for it, and before it is sent.
    before_upload: Callable[[], None] | None = None
    after_upload: Callable[[Plan, Arrays], None] | None = None

    def __init__(
        self,
        name: str,
        X: Matrix,
        Y: Matrix,
        method: Method,
        federation: Federation,
        seed: int,
        state: dict[str, Arrays] | None = None,
        run: Arrays | None = None,
    ) -> None:
        self.name = name
        self.X = X
        self.Y = Y
        self.method = method
        self.federation = federation
        self.state = {} if state is None else state
        self.run = self.state.setdefault("run", {}) if run is None else run
        if "progress" not in self.state:
            self.state["progress"] = {"round": np.zeros(()), "spent": np.zeros(())}
        self.progress = self.state["progress"]
        self._seed = seed

    @property
    def n_rows(self) -> int:
        """The row count that this client reports, which is public."""
        return self.X.shape[0]

    def handle(self, packet: Packet) -> Packet:
        """Answer a request for an upload that is not encrypted."""
        if (step := packet.header.get("step")) != "update" or self.federation.encryption:
            raise MalformedPacketError(f"unknown step {step!r}")
        plan = self.admit(packet)
        upload = self._upload(packet, plan, contributors=1)
        compression = self.federation.compression
        if compression is None:
            return Packet({}, upload)
        memory = self.state.setdefault("compression", {})
        if not packet.header.get("in_step"):  # the coordinator lost the last upload
            memory.clear()
        return Packet({}, compression._encode(upload, plan, memory))

    def stream(self, number: int) -> np.random.Generator:
        """Return this client's random numbers for a round."""
        return lazy_stream(self._seed, "client", self.name, number)

    def admit(self, packet: Packet) -> Plan:
        """Check a request, note that its round is used up, and return the plan of its upload."""
        number = packet.header.get("round")
        if type(number) is not int or not float(self.progress["round"]) < number < 2**53:
            raise MalformedPacketError(f"round {number!r} does not follow the last one answered")
        plan = packet.once(self.method.plan, lambda: self.method.plan(packet.arrays))
        self.progress["round"] = np.array(float(number))
        return plan

    def contribution(self, packet: Packet, plan: Plan, contributors: int) -> Array:
        """Compute the flat and weighted vector to encrypt, with one share of any noise."""
        upload = self._upload(packet, plan, contributors)
        if {name: array.shape for name, array in upload.items()} != plan.shapes:
            check_arrays(upload, plan.shapes)  # says what is amiss; the encoding checks the values
        vector = plan._flatten(upload)
        return self.federation._weight(plan, self.n_rows) * vector if plan.averaged else vector

    def _upload(self, packet: Packet, plan: Plan, contributors: int) -> Arrays:
        number, progress, privacy = packet.header["round"], self.progress, self.federation.privacy
        if privacy is None:
            return self._watched_update(plan, packet.arrays, number)
        if plan.release is None:
            raise ValueError("This upload has no stated sensitivity, so it cannot be made private.")
        if progress["spent"] + plan.release.share > 1 + _SLACK:
            raise ValueError("This release would exceed the privacy budget of the fit.")
        progress["spent"] = np.array(progress["spent"] + plan.release.share)
        upload = self._watched_update(plan, packet.arrays, number)
        check_arrays(upload, plan.shapes)
        noisy = privacy._perturb(
            plan._flatten(upload), plan.release, contributors, key=(self.name, number)
        )
        return plan._unflatten(noisy)

    def _watched_update(self, plan: Plan, request: Arrays, number: int) -> Arrays:
        if self.before_upload is not None:
            self.before_upload()
        upload = self._update(request, number)
        if self.after_upload is not None:
            self.after_upload(plan, upload)
        return upload

    def _update(self, request: Arrays, number: int) -> Arrays:
        half = self.method.client()
        if "method" not in self.state:
            self.state["method"] = half.prepare(self.X, self.Y, self.stream(0))
        by_row = {"weights": self.weights, "groups": self.groups}
        more = {name: array for name, array in by_row.items() if array is not None}
        state, rng = self.state["method"], self.stream(number)
        upload = half.update(self.X, self.Y, state, request, rng, **more)
        return {name: np.asarray(value, dtype=np.float64) for name, value in upload.items()}
