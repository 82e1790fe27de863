"""The client's side of the layer between the halves: noise, compression and encryption."""

from collections.abc import Callable

import numpy as np

from skfedfs._utils import Array, Matrix
from skfedfs.federation.engine._halves import Arrays, Method, Plan
from skfedfs.federation.engine._packet import MalformedPacketError, Packet, check_arrays
from skfedfs.federation.engine._random import stream
from skfedfs.federation.parts._federation import Federation
from skfedfs.federation.privacy._encryption import Encryption
from skfedfs.federation.privacy._peer_keys import PeerKeys

_SLACK = 1e-9  # shares that add up to 1 may exceed it by rounding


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
    #: A real site's signing key and pinned peers, which the secure sum uses if they are set.
    peer_keys: PeerKeys | None = None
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
        self.exact, self.private = method.exact, federation.privacy is not None
        self._seed = seed

    @property
    def n_rows(self) -> int:
        """The row count that this client reports, which is public."""
        return self.X.shape[0]

    def handle(self, packet: Packet) -> Packet:
        """Answer one packet from the coordinator."""
        step = packet.header.get("step")
        if step == "hello":
            return Packet({"n_rows": self.n_rows})
        if self.federation.encryption is not None:
            return self._respond_encrypted(packet, self.federation.encryption)
        if step != "update":
            raise MalformedPacketError(f"unknown step {step!r}")

        plan, upload = self._upload(packet, contributors=1)
        compression = self.federation.compression
        if compression is None:
            return Packet({}, upload)
        memory = self.state.setdefault("compression", {})
        if not packet.header.get("in_step"):  # the coordinator lost the last upload
            memory.clear()
        return Packet({}, compression._encode(upload, plan, memory))

    def stream(self, number: int) -> np.random.Generator:
        """Return this client's random numbers for a round."""
        return stream(self._seed, "client", self.name, number)

    def quorum(self, n_members: int) -> int:
        """Return the fewest contributions that a total over `n_members` may hold."""
        return self.federation._quorum(n_members)

    def contribution(self, packet: Packet, n_members: int) -> Array:
        """Compute the flat, weighted and noised vector to encrypt for a sum over `n_members`.

        `packet` carries the round's number and, as its arrays, the server half's request. The
        encryption must see to it that no total of fewer than `federation._quorum(n_members)`
        contributions is revealed, for this one holds only its share of the noise.
        """
        plan, upload = self._upload(packet, self.quorum(n_members))
        check_arrays(upload, plan.shapes)  # nobody can look once it is encrypted
        return self.federation._weight(plan, self.n_rows) * plan._flatten(upload)

    @property
    def _progress(self) -> Arrays:
        if "progress" not in self.state:
            self.state["progress"] = {"round": np.zeros(()), "spent": np.zeros(())}
        return self.state["progress"]

    def _respond_encrypted(self, packet: Packet, encryption: Encryption) -> Packet:
        """Answer a step, unless an upload without noise has failed in this fit.

        Whether an upload overflows depends on the rows, so a coordinator that could ask again and
        again would measure it, mask or no mask.
        """
        progress = self._progress
        if "failed" in self.run:
            raise ValueError("After a failed upload, this client answers no more in this fit.")
        answered = progress["round"]
        try:
            return encryption._respond(packet, self)
        except Exception:
            if progress["round"] != answered and self.federation.privacy is None:
                self.run["failed"] = np.ones(())
            raise

    def _upload(self, packet: Packet, contributors: int) -> tuple[Plan, Arrays]:
        number, progress = packet.header.get("round"), self._progress
        if type(number) is not int or number <= float(progress["round"]):
            raise MalformedPacketError(f"round {number!r} does not follow the last one answered")
        plan = packet.once(self.method.plan, lambda: self.method.plan(packet.arrays))
        progress["round"] = np.array(float(number))

        privacy = self.federation.privacy
        if privacy is None:
            return plan, self._watched_update(plan, packet.arrays, number)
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
        return plan, plan._unflatten(noisy)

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
        more = {} if self.weights is None else {"weights": self.weights}
        state, rng = self.state["method"], self.stream(number)
        upload = half.update(self.X, self.Y, state, request, rng, **more)
        return {name: np.asarray(value, dtype=np.float64) for name, value in upload.items()}
