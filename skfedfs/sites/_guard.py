"""A site's checks on its own client, while that answers one message."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from skfedfs.federation import Arrays, Host, Participant, PeerKeys, Plan
from skfedfs.sites._ledger import Entry, PrivacyLedger
from skfedfs.sites._limits import Limits
from skfedfs.sites._peers import KnownPeers, roster_code
from skfedfs.sites._policy import Policy
from skfedfs.sites._record import Upload


@dataclass
class Guard:
    """Judges peers, stages and uploads, and gathers what the ledger should say of them."""

    policy: Policy
    ledger: PrivacyLedger
    #: The keys that the policy lists. Without any, those of the first run count.
    pins: dict[str, bytes]
    known: KnownPeers
    log: Callable[[str], None]
    #: The site's notes on the run.
    notes: dict[str, Any]
    facts: Entry = field(default_factory=dict)
    uploads: list[Upload] = field(default_factory=list)
    charged: bool = False

    def watch(self, host: Host, signing: bytes) -> Host:
        """Have `host` ask this guard, and sign with the site's key."""
        host.peer_keys = PeerKeys(signing, self.pins or None, self.notes["digest"], self._meet)
        host.check_roster = partial(self.policy.check_roster, n_pinned=len(self.pins))
        host.guard = partial(self._count if self.notes["job"].get("counting") else self._fit, host)
        return host

    def _meet(self, keys: dict[str, bytes]) -> None:
        is_new = not self.pins and self.known.meet(self.notes["job"]["sites"], keys)
        if (code := roster_code(keys)) != self.notes.get("roster"):
            self.notes["roster"] = self.facts["roster"] = code
            self.log(f"The roster of {', '.join(sorted(keys))} has the code {code}.")
        if is_new:
            self.log(
                "Compare it with the other sites', and not through the coordinator. This site has "
                f"met their keys for the first time, and keeps them in {self.known.path}."
            )

    def _count(self, host: Host, index: int, participant: Participant) -> None:
        participant.after_upload = lambda plan, upload: self.facts.update(counted=True)

    def _fit(self, host: Host, index: int, participant: Participant) -> None:
        limits = Limits(self.policy, host, len(self.pins))
        if not participant.progress["round"]:
            limits.check_stage(index, participant.X)

        def charge() -> None:
            if (cost := self.notes["cost"]) is not None:
                self.ledger.charge(self.notes["nonce"], cost, self.policy)
                self.charged = True

        def note(plan: Plan, upload: Arrays) -> None:
            limits.check_upload(index, participant.n_rows, plan, upload)
            step = host.run.stages[index].name
            self.uploads += [(step, name, shape) for name, shape in plan.shapes.items()]

        participant.before_upload, participant.after_upload = charge, note
