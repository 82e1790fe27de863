"""The parts of a federation, and which of them go together."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from skfedfs._validation import POSITIVE, StrOptions
from skfedfs.federation.engine._halves import Method, Plan, Setting
from skfedfs.federation.faults import Fault
from skfedfs.federation.parts._clustering import Clustering
from skfedfs.federation.parts._compression import Compression
from skfedfs.federation.parts._defence import MIN_UPLOADS, Defence
from skfedfs.federation.parts._part import Part
from skfedfs.federation.parts._selection import AdaptiveSelection, RandomSelection, Selection
from skfedfs.federation.privacy._differential import DifferentialPrivacy
from skfedfs.federation.privacy._encryption import MIN_CLIENTS, Encryption
from skfedfs.federation.privacy._paillier import Paillier
from skfedfs.federation.privacy._secure_sum import SecureSum


class Federation(Part):
    """Everything that sits between the clients and the server, for any estimator.

    With no parts it is a plain weighted sum of every client. A combination that cannot work is
    refused at `fit`, with the reason.

    Parameters
    ----------
    selection : RandomSelection or AdaptiveSelection, default=None
        Who takes part in each round.
    clustering : Clustering, default=None
        Aggregate in two levels.
    compression : Compression, default=None
        Make uploads smaller.
    screening : Screening, Krum, FoolsGold, NormClipping or a list of them, default=None
        Defend against suspect uploads. In a list, each sees what those before it let through.
    privacy : DifferentialPrivacy, default=None
        Add noise, so that no single row shows.
    encryption : SecureSum or Paillier, default=None
        Let the server learn totals alone.
    on_client_error : {"raise", "skip"}, default="raise"
        When a client raises, times out or sends a malformed upload: stop with an error that
        names it, or warn, note it in `history_` and go on without it.
    timeout : float, default=None
        The seconds that a client has for each answer.
    faults : dict, default=None
        For experiments in one process: a fault from `skfedfs.federation.faults` for each id of
        a client that should misbehave.

    Notes
    -----
    An estimator's `history_` has one dict for each round, with these keys:

    `round`, `seconds`
        Its number, from 1, and its wall-clock time.
    `clients`, `left_out`
        The ids whose uploads are in the total, and each other client's id with the reason.
    `objective`
        The method's objective, where it has one that may be known.
    `bytes_up`, `bytes_down`
        What reached the server, and what it sent to all clients together.
    `bytes_to_clusters`
        What clients sent to their clusters; 0 without clusters.

    A message's bytes are its JSON header and the names and contents of its arrays, without the
    framing that a network or a message for several steps adds. The greeting counts in the first
    round.

    Examples
    --------
    >>> from skfedfs.federation import Compression, Federation
    >>> federation = Federation(compression=Compression(), on_client_error="skip")
    >>> federation.set_params(compression__bits=4)
    Federation(compression=Compression(bits=4), on_client_error='skip')
    """

    _parameter_constraints = {
        "selection": [RandomSelection, AdaptiveSelection, None],
        "clustering": [Clustering, None],
        "compression": [Compression, None],
        "screening": [Defence, list, tuple, None],
        "privacy": [DifferentialPrivacy, None],
        "encryption": [SecureSum, Paillier, None],
        "on_client_error": [StrOptions({"raise", "skip"})],
        "timeout": [POSITIVE, None],
        "faults": [Mapping, None],
    }

    def __init__(
        self,
        *,
        selection: Selection | None = None,
        clustering: Clustering | None = None,
        compression: Compression | None = None,
        screening: Defence | Sequence[Defence] | None = None,
        privacy: DifferentialPrivacy | None = None,
        encryption: Encryption | None = None,
        on_client_error: str = "raise",
        timeout: float | None = None,
        faults: Mapping[Any, Fault] | None = None,
    ) -> None:
        self.selection = selection
        self.clustering = clustering
        self.compression = compression
        self.screening = screening
        self.privacy = privacy
        self.encryption = encryption
        self.on_client_error = on_client_error
        self.timeout = timeout
        self.faults = faults

    def _check(self) -> None:
        super()._check()
        for part in self.get_params(deep=False).values():
            if isinstance(part, Part):
                part._check()
        for defence in self._defences:
            if not isinstance(defence, Defence):
                raise ValueError(
                    f"screening takes Screening, Krum, FoolsGold and NormClipping, not {defence!r}."
                )
            defence._check()
        for client, fault in (self.faults or {}).items():
            if not isinstance(fault, Fault):
                raise ValueError(f"The fault of client {client!r} must be a Fault, not {fault!r}.")
            fault._check()

    @property
    def _plain(self) -> bool:
        """Whether nothing looks at a single client or its upload."""
        return all(value in (None, "raise") for value in vars(self).values())

    @property
    def _defences(self) -> list[Defence]:
        screening = self.screening
        return [screening] if isinstance(screening, Defence) else list(screening or ())

    def _within(self, setting: Setting) -> Setting:
        """Add this federation's protection to the facts about the rows."""
        mechanism = None if self.privacy is None else self.privacy._mechanism
        return replace(setting, mechanism=mechanism, encrypted=self.encryption is not None)

    def _weight(self, plan: Plan, n_rows: int) -> float:
        """Return the factor of a client's upload in the sum."""
        weighted = self.clustering is None or self.clustering.weighted
        return float(n_rows) if plan.averaged and weighted else 1.0

    def _quorum(self, n_members: int) -> int:
        """Return the fewest contributions that an encrypted total over `n_members` must hold.

        Under privacy that is also the number of shares that make the whole noise.
        """
        if self.privacy is None:
            return MIN_CLIENTS
        return int(self.privacy.min_contributors or n_members)

    @property
    def _pairwise(self) -> bool:
        """Whether totals are secure sums that need every client, and so only pairwise masks."""
        return isinstance(self.encryption, SecureSum) and self.on_client_error != "skip"

    @property
    def _terms(self) -> Hashable:
        """What the stages that share an encrypted total must have in common."""
        scheme = self.encryption and (type(self.encryption), *vars(self.encryption).items())
        parts = self.privacy, self.selection, self.clustering, self._defences or None
        return scheme, self.on_client_error, self._quorum(0), *(part is None for part in parts)

    def secure_sum_sizes(self, n_members: int) -> tuple[int, int]:
        """Return how many clients share the noise, and the fewest in any total that is revealed.

        :meta private:
        """
        assert isinstance(self.encryption, SecureSum)
        shares = self._quorum(n_members)
        if self._pairwise:
            return shares, n_members
        return shares, min(max(self.encryption._threshold(n_members), shares), n_members)

    def _refuse_conflicts(self, method: Method, n_clients: int) -> None:
        """Raise ValueError if the parts do not go together, or not with `method`."""
        for reason in self._conflicts(method, n_clients):
            raise ValueError(reason)

    def _conflicts(self, method: Method, n_clients: int) -> Iterator[str]:
        partial = self.selection is not None and not self.selection._takes_all
        unweighted = self.clustering is not None and not self.clustering.weighted
        if method.exact:
            needs = "This method needs exact sums over the same clients in every round, so it"
            if partial:
                yield f"{needs} cannot work with client selection."
            if self.compression is not None:
                yield f"{needs} cannot work with lossy compression."
            if self._defences:
                yield f"{needs} cannot work with screening, which changes who is counted."
            if unweighted:
                yield f"{needs} cannot work with unweighted clusters."
        if self.privacy is not None:
            if unweighted:
                yield "Private uploads are sums over rows, so clusters of them must be weighted."
            if isinstance(self.selection, AdaptiveSelection) and self.selection.relevance == "loss":
                yield "Under privacy no loss leaves a client. Use relevance='distance'."
        if self.encryption is not None:
            yield from self._encryption_conflicts(n_clients, partial)
        yield from self._defence_conflicts(method, n_clients)

    def _defence_conflicts(self, method: Method, n_clients: int) -> Iterator[str]:
        most = n_clients
        if self.encryption is not None and self.clustering is not None:
            most = self.clustering.n_clusters
        elif self.selection is not None and self.selection.threshold is None:
            most = self.selection._count(n_clients)
        for defence in self._defences:
            if defence._needs_steps and not method.takes_steps:
                yield f"{defence} compares model updates, and this method sends none."
            if defence._needs_steps and self.encryption is not None:
                yield f"Encryption hides single uploads, so {defence} cannot compare clients."
            if most < defence._fewest:
                yield (
                    f"{defence} needs {defence._fewest} uploads in a round (under encryption, "
                    f"totals of clusters), but this set-up has {most}."
                )

    def _encryption_conflicts(self, n_clients: int, partial: bool) -> Iterator[str]:
        hidden = "Encryption hides single uploads, so"
        selection, clustering = self.selection, self.clustering
        if self.compression is not None:
            yield f"{hidden} compression cannot work: each client would keep other entries."
        if clustering is not None and clustering.by == "update":
            yield f"{hidden} clusters cannot be formed by update. Use by='profile'."
        if self.privacy is None:
            leak = "the difference of two totals would reveal an upload. Add privacy, or drop it."
            if partial:
                yield f"Under encryption, client selection changes who is summed, and {leak}"
            if clustering is not None and clustering.every is not None:
                yield f"Under encryption, every= changes who is summed, and {leak}"
        if isinstance(selection, AdaptiveSelection) and selection.relevance_weight:
            yield f"{hidden} a client's relevance is unknown. Set relevance_weight=0."
        if self._defences and (clustering is None or clustering.n_clusters < MIN_UPLOADS):
            yield f"{hidden} screening needs cluster totals: add Clustering(n_clusters=3) or more."

        asked = n_clients if selection is None else selection._count(n_clients)
        n_totals = 1 if clustering is None else clustering.n_clusters
        if asked < self._smallest_total * n_totals:
            yield (
                f"Each encrypted total needs at least {self._smallest_total} clients, so this "
                f"set-up needs {self._smallest_total * n_totals} in a round, but it has {asked}."
            )

    @property
    def _smallest_total(self) -> int:
        return max(MIN_CLIENTS, self._quorum(0))
