"""A sum whose terms are hidden under masks that cancel."""

from numbers import Real

from skfedfs._utils import Array
from skfedfs._validation import Interval
from skfedfs.federation.engine._channel import Channel
from skfedfs.federation.engine._packet import Packet
from skfedfs.federation.privacy._dropouts import Roster
from skfedfs.federation.privacy._dropouts_client import DoubleMaskingClient
from skfedfs.federation.privacy._dropouts_coordinator import DoubleMaskingCoordinator
from skfedfs.federation.privacy._encryption import MIN_CLIENTS, Contributor, Encryption
from skfedfs.federation.privacy._primitives import require_libraries
from skfedfs.federation.privacy._vector_layout import VectorLayout


class SecureSum(Encryption):
    """Mask each upload, so that the server learns the total alone.

    A client adds to its upload one mask for each of its partners, which that partner subtracts.
    Keys are agreed once for a fit, in the steps ``"keys"`` and ``"agree"``. Among more than 17
    clients the step ``"seat"`` draws the partners by lot. A round is then the one step ``"mask"``,
    and needs every client.

    With ``on_client_error="skip"`` it is the double masking of Bonawitz et al. (2017), which
    survives dropouts and costs far more. Each round then has the steps ``"keys"``, ``"share"``,
    ``"mask"``, ``"confirm"`` and ``"unmask"``, and a client is in the total once it has answered
    ``"mask"``. :class:`~skfedfs.federation.faults.Failing` takes any of these as its `step`.

    Keys come from the operating system, never from `random_state`. Needs the ``crypto`` extra.

    Parameters
    ----------
    threshold : float, default=0.5
        If clients may be skipped, more than this share of them, and at least three, must stay to
        the end of a round. A higher value resists more clients who collude with the server, and
        survives fewer dropouts.

    See Also
    --------
    Paillier : Encrypts the uploads for a separate key holder.
    DifferentialPrivacy : Protects the rows against what the total itself reveals.

    Notes
    -----
    Uploads are added as fixed-point integers, so the sum itself is exact and zeros stay zeros. A
    client refuses to send NaN, infinity or a value over the limit. The limits below are for 4 to 7
    clients, and each doubling of the clients costs one bit. :class:`Paillier` gives every entry the
    widest format of its vector.

    ================================================ ===== ================ =============
    arrays                                           bytes resolution       largest value
    ================================================ ===== ================ =============
    the logistic model's gradients and Hessians      8     1e-17 × the rows 4 × the rows
    exact counts, unless rows have weights           8     exact            2.8e14
    sums of standardised values, without row weights 16    5e-20            1.2e18
    scores and model updates                         24    3e-39            1.2e18
    exact sums in the columns' own units             40    7e-49            9e46
    ================================================ ===== ================ =============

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
        layout: VectorLayout,
        quorum: int,
        session: dict,
    ) -> tuple[Array, list[str]]:
        roster = Roster(task.header["round"], list(members), self._threshold(len(members)))
        return DoubleMaskingCoordinator(channel, roster, task, quorum).collect(layout)

    def _respond(self, packet: Packet, contributor: Contributor) -> Packet:
        return DoubleMaskingClient(contributor, self._threshold).respond(packet)
