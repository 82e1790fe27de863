"""A sum whose terms are hidden under masks that cancel."""

from numbers import Real

from skfedfs._memory import require_memory
from skfedfs._utils import Array
from skfedfs._validation import Interval
from skfedfs.federation.engine._channel import Channel
from skfedfs.federation.engine._packet import Packet
from skfedfs.federation.privacy._encryption import MIN_CLIENTS, Contributor, Encryption
from skfedfs.federation.privacy._fixed_point import FixedPoint
from skfedfs.federation.privacy._masking import Roster
from skfedfs.federation.privacy._masking_client import MaskingClient
from skfedfs.federation.privacy._masking_coordinator import MaskingCoordinator
from skfedfs.federation.privacy._primitives import require_libraries


class SecureSum(Encryption):
    """Mask each upload, so that the server learns the total alone.

    This is the double masking of Bonawitz et al. (2017). A client adds to its upload one mask
    for each peer, which that peer subtracts, and one mask of its own. The peers hold shares of
    both kinds of secret, and give up only one kind for each client. So the total survives a
    dropout, and an upload that arrives late stays hidden. Keys and masks are new in every round
    and come from the operating system, never from `random_state`.

    A round has the steps ``"keys"``, ``"share"``, ``"mask"``, ``"confirm"`` and ``"unmask"``,
    which :class:`~skfedfs.federation.faults.Failing` takes as its `step`. A client is in the
    total once it has answered ``"mask"``. Needs the ``crypto`` extra.

    Parameters
    ----------
    threshold : float, default=0.5
        More than this share of a total's clients, and at least three, must stay to the end of
        the round. At 1, all must. A higher value resists more clients who collude with the
        server, and survives fewer dropouts.

    See Also
    --------
    Paillier : Encrypts the uploads for a separate key holder.
    DifferentialPrivacy : Protects the rows against what the total itself reveals.

    References
    ----------
    K. Bonawitz et al., "Practical Secure Aggregation for Privacy-Preserving Machine Learning",
    ACM CCS, 2017. doi:10.1145/3133956.3133982

    Examples
    --------
    >>> from skfedfs.federation import Federation, SecureSum
    >>> Federation(encryption=SecureSum(threshold=2 / 3), on_client_error="skip")
    Federation(encryption=SecureSum(threshold=0.66...), on_client_error='skip')
    """

    _parameter_constraints = {"threshold": [Interval(Real, 0.5, 1, closed="both")]}

    def __init__(self, *, threshold: float = 0.5) -> None:
        self.threshold = threshold

    def _check(self) -> None:
        super()._check()
        require_libraries()

    def _threshold(self, n_members: int) -> int:
        """Return how many shares give back a secret."""
        over = int(self.threshold * n_members + 1e-9) + 1  # 0.58 × 50 rounds to just under 29
        return max(MIN_CLIENTS, min(n_members, over))

    def _collect(
        self,
        channel: Channel,
        members: list[str],
        task: Packet,
        *,
        size: int,
        exact: bool,
        quorum: int,
        session: dict,
    ) -> tuple[Array, list[str]]:
        threshold = self._threshold(len(members))
        roster = Roster(task.header["round"], list(members), threshold, FixedPoint.choose(exact))
        # The total, in limbs, and its unmasked copies; and the uploads that are made or on the way.
        copies = 5 + min(len(members), 4)
        require_memory(
            copies * size * roster.code.bits / 8,
            f"A secure sum takes {roster.code.bits // 8} bytes for each of an upload's {size:,} "
            "entries. Use fewer columns or labels.",
        )
        return MaskingCoordinator(channel, roster, quorum).collect(task, size)

    def _respond(self, packet: Packet, participant: Contributor) -> Packet:
        return MaskingClient(participant, self._threshold).respond(packet)
