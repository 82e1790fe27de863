"""A site's side of a run: its policy, then the same participant as in one process."""

import hashlib
import json
import secrets
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from scipy import sparse
from sklearn.utils import Bunch

from skfedfs._config import from_config
from skfedfs._utils import writable_path
from skfedfs._version import __version__
from skfedfs.federation import (
    Arrays,
    Host,
    MalformedPacketError,
    Packet,
    Participant,
    PeerKeys,
    Plan,
    single_threaded,
)
from skfedfs.io import from_document, make_own
from skfedfs.sites._columns import are_names, describe
from skfedfs.sites._job import agreed_run, outline
from skfedfs.sites._keys import FilePath, located, read_private_key
from skfedfs.sites._ledger import Entry, PrivacyLedger, now
from skfedfs.sites._limits import Limits
from skfedfs.sites._policy import Policy, methods_of
from skfedfs.sites._record import Upload, arrays_in, steps_in
from skfedfs.sites._refusal import RefusedError, as_refusal, without_values
from skfedfs.sites._result import check_result
from skfedfs.sites._table import SiteFile
from skfedfs.tables import read_dictionary

#: Raised whenever the messages of a run change.
PROTOCOL = 3
#: The most characters of an error that go into the ledger, since it may quote the coordinator.
_PROBLEM_LENGTH = 500


@dataclass
class Memory:
    """All that a site keeps between the messages of one run: JSON, and the participant's arrays."""

    notes: dict[str, Any] = field(default_factory=dict)
    state: dict[str, Arrays] = field(default_factory=dict)


class Site:
    """One organisation's rows, keys, policy and ledger.

    A run is "describe", then "hello" with the job, then the method's steps, then "result", or
    "end" if it has failed. What the first two fix cannot be changed or sent again. No answer
    leaves before the ledger has it.

    `data` is as for `SiteFile`, and `coordinator` tells the ledger who asks. With `once`, the site
    uploads in one run only, and is `done` when that is over, with a result or without.
    """

    def __init__(
        self,
        data: Bunch | partial[Bunch],
        key: FilePath,
        policy: Policy | None = None,
        *,
        ledger: FilePath | None = None,
        coordinator: str | None = None,
        once: bool = False,
        on_result: Callable[[Any], None] = lambda result: None,
        log: Callable[[str], None] = lambda line: None,
    ) -> None:
        self.table = SiteFile(data, log)
        self.data = self.table.own
        self.identity = read_private_key(key)
        self.policy = Policy() if policy is None else policy
        beside_key = located(key).resolve().with_suffix(".ledger")
        self.ledger = PrivacyLedger(writable_path(ledger or beside_key))
        self.coordinator, self.once, self.log = coordinator, once, log
        self.done = False
        #: How many results have arrived.
        self.n_results = 0
        self._on_result = on_result
        self._pins = self.policy.pins(self.identity.name)
        self._current: tuple[str, Host] | None = None
        #: The last run that got an upload, and the uploads of the message in hand.
        self._answered: str | None = None
        self._uploads: list[Upload] = []
        self.ledger.spent()  # a damaged ledger should show now, not in the middle of a run
        if self.policy.needs_noise:
            self.table.require_fit_for_privacy()
        if self.policy.secure_sum and not self._pins:
            warnings.warn(
                "The policy requires a secure sum but pins no peers, so the coordinator could "
                "play the peers itself. List their .pub files under peers.",
                stacklevel=2,
            )

    def handle(self, packet: Packet, memory: Memory) -> Packet:
        """Answer one packet. Any error is raised as a `RefusedError` that is safe to send."""
        facts: Entry = {}
        self._uploads = []
        try:
            with single_threaded():
                answer = self._dispatch(packet, memory, facts)
            sent = {"sent": arrays_in(self._uploads), "released": True} if self._uploads else {}
            self._record(memory.notes, facts | sent | {"bytes": answer.nbytes})
        except Exception as error:
            reason = self._explain(error)
            if packet.header.get("step") == "describe" and "request" not in memory.notes:
                facts |= {"outcome": "refused", "ended": now()}
            try:
                self._record(memory.notes, facts | {"problem": reason[:_PROBLEM_LENGTH]})
            except Exception as worse:
                reason = self._explain(worse)
            raise RefusedError(reason) from None
        if self._uploads:
            self._answered = memory.notes["nonce"]
        return answer

    @property
    def in_last_run(self) -> bool:
        """Whether the site is done as soon as the present run is over."""
        return self.once and (self._answered is not None or self.n_results > 0)

    def hang_up(self) -> None:
        """Note that the coordinator has gone, or has ended its run."""
        self.done = self.in_last_run

    def _explain(self, error: Exception) -> str:
        """Tell the site all about an error, and return what the coordinator may know."""
        if isinstance(error, RefusedError | MalformedPacketError):
            detail = getattr(error, "detail", "")
            self.log(f"Refused: {error}. {detail}" if detail else f"Refused: {error}")
            return f"refused: {error}"
        self.log(f"Failed: {type(error).__name__}: {error}")
        return without_values(error)

    def _record(self, notes: dict[str, Any], facts: Entry) -> None:
        if "messages" in notes:
            self.ledger.record(notes["nonce"], notes["messages"] + 1, facts)
            notes["messages"] += 1

    def _dispatch(self, packet: Packet, memory: Memory, facts: Entry) -> Packet:
        """Answer a packet, and add to `facts` what the ledger should say of it."""
        step, notes = packet.header.get("step"), memory.notes
        if notes.get("over"):
            raise RefusedError("this run is over")
        if self.once and self._answered not in (None, notes.get("nonce", "")):
            self.hang_up()
            raise RefusedError("it was started for one run, and has answered that")
        if step == "describe":
            if notes:
                raise RefusedError("a run cannot start again")
            return self._describe(packet.header, notes, facts)
        if "request" not in notes:
            raise RefusedError("it has not accepted this run, or was restarted during it")
        if step == "end":
            over_columns = packet.header.get("cause") == "columns"
            self.log(f"The run ended without a result{', over names of columns' * over_columns}.")
            return self._close("no columns agreed" if over_columns else "no result", notes, facts)
        if step == "hello":
            if "job" in notes:
                raise RefusedError("the job cannot change during a run")
            return self._accept(packet, memory, facts)
        if "job" not in notes:
            raise RefusedError("it has not accepted a job in this run")
        if step == "result":
            self._take(packet.header.get("result"), memory)
            return self._close("result", notes, facts)
        return self._host(notes, memory.state).handle(packet)

    def _describe(self, request: dict[str, Any], notes: dict[str, Any], facts: Entry) -> Packet:
        """Judge the run before saying anything, then name the columns."""
        nonce = secrets.token_hex(16)
        self.ledger.begin(nonce, {"site": self.identity.name, "coordinator": self.coordinator})
        notes.update(nonce=nonce, messages=0)
        if (request.get("protocol"), request.get("skfedfs")) != (PROTOCOL, __version__):
            raise RefusedError(f"it runs skfedfs {__version__}; all parties need the same version")
        if not isinstance(dictionary := request.get("dictionary"), dict | None):
            raise MalformedPacketError("the data dictionary is malformed")
        with as_refusal():
            run = outline(from_config(request.get("estimator"), self.policy.methods))
            if dictionary is not None:
                read_dictionary(dictionary)
        method, cost = ", ".join(methods_of(run)), run.cost
        facts.update(method=method, steps=steps_in(run), needs=cost)
        self.policy.check_run(run)
        self.policy.check_budget(self.ledger.spent(), cost)
        data, least = self.table.for_run(dictionary, run.private), self.policy.min_rows
        if data.data.shape[0] < least:
            raise RefusedError(f"it has fewer than the {least} rows that its policy needs")
        asked = {key: request.get(key) is True for key in ("ask_features", "ask_labels")}
        columns = describe(data, private=run.private, **asked)
        notes["request"] = request
        told = {"columns": columns["feature_names"], "labels": columns["target_names"]}
        facts.update(told=told, estimator=request["estimator"])
        parts = [method] + ["secure sum"] * run.encrypted
        parts += ["no noise"] if cost is None else [f"epsilon {cost[0]:g}, delta {cost[1]:g}"]
        self.log(f"Accepted a run: {', '.join(parts)}.")
        answer = {"name": self.identity.name, "nonce": nonce, "columns": columns}
        return Packet(answer | {"sparse": sparse.issparse(data.data)})

    def _accept(self, packet: Packet, memory: Memory, facts: Entry) -> Packet:
        notes, request = memory.notes, memory.notes["request"]
        match job := packet.header.get("job"):
            case {
                "features": [_, *_] as features,
                "labels": [_, *_] as labels,
                "multiclass": bool(),
                "seed": int(),
                "sites": dict(sites),
                "groups": None | list(),
                "lacking": dict(lacking),
            } if all(map(are_names, [features, labels, *lacking.values()])):
                if sites.get(self.identity.name) != notes["nonce"]:
                    raise RefusedError("the job is not for this run")
            case _:
                raise MalformedPacketError("the job is malformed")
        peers = [name for name in sites if name != self.identity.name]
        facts.update(columns=features, labels=labels, peers=peers, pinned=bool(self._pins))
        # Peers sign for this digest. It holds each site's nonce, so no signature of another run
        # fits, and the whole job, so no peer can have been told another one.
        whole = json.dumps([request, job], sort_keys=True)
        accepted = {"job": job, "digest": hashlib.sha256(whole.encode()).hexdigest()}
        data = self.table.for_run(request.get("dictionary"), private=False)
        given = not (request.get("ask_features") and request.get("ask_labels"))
        self.table.check_names(data, features, labels, given)
        host = self._host(notes | accepted, memory.state)
        self.policy.check_budget(self.ledger.spent(), host.run.cost)
        Limits(self.policy, host, len(self._pins)).check_ahead(features, labels, len(sites))
        answer = host.handle(packet)
        notes |= accepted | {"cost": host.run.cost}
        facts.update(steps=steps_in(host.run), needs=host.run.cost, rows=host.n_rows)
        return answer

    def _take(self, document: Any, memory: Memory) -> None:
        """Check the result, add what is this site's own, and hand it on."""
        job, host = memory.notes["job"], self._host(memory.notes, memory.state)
        with as_refusal():
            result = from_document(document, "The result", self.policy.methods)
        host.recall()
        # A site that was lost on the way holds results of a start that the others have given up.
        counted = any(host.name in each["clients"] for each in getattr(result, "history_", ()))
        check_result(result, job, host.run if counted else host.run.fresh())
        data = self.table.for_run(memory.notes["request"].get("dictionary"), private=False)
        result.lacking_, result.reading_ = job["lacking"], dict(data.get("options", {}))
        result.site_files_ = data.get("site_files", [])
        try:
            if counted:
                host.run.at_client(result, host)
            make_own(result, host.name, host.data)
        except Exception as error:  # it reads the rows, so the coordinator must not see it fail
            self.log(f"The result lacks this site's own part: {type(error).__name__}: {error}")
        self.table.check_units(result, host.name, data)
        self._on_result(result)
        self.n_results += 1

    def _close(self, outcome: str, notes: dict[str, Any], facts: Entry) -> Packet:
        notes["over"], self._current = True, None
        facts.update(outcome=outcome, ended=now())
        self.hang_up()
        return Packet()

    def _host(self, notes: dict[str, Any], state: dict[str, Arrays]) -> Host:
        """Return this site as a client of the run. What it derives is kept while the run lasts."""
        job, request = notes["job"], notes["request"]
        if self._current is None or self._current[0] != notes["digest"]:
            with as_refusal():
                estimator = from_config(request["estimator"], self.policy.methods)
                run = agreed_run(estimator, job, request.get("dictionary"))
                run.method(0)
            data = self.table.for_run(request.get("dictionary"), run.private)
            host = Host(self.identity.name, self.table.rows(data, job, run), run)
            host.peer_keys = PeerKeys(self.identity.signing, self._pins or None, notes["digest"])
            host.check_roster = partial(self.policy.check_roster, n_pinned=len(self._pins))
            self._current = notes["digest"], host
        host = self._current[1]
        host.state, host.guard = state, partial(self._guard, host, notes)
        return host

    def _guard(
        self, host: Host, notes: dict[str, Any], index: int, participant: Participant
    ) -> None:
        """Judge one stage, and give its participant the site's checks."""
        limits = Limits(self.policy, host, len(self._pins))
        if not participant.progress["round"]:
            limits.check_stage(index, participant.X)

        def charge() -> None:
            if (cost := notes["cost"]) is not None:
                self.ledger.charge(notes["nonce"], cost, self.policy)
                self._answered = notes["nonce"]

        def note(plan: Plan, upload: Arrays) -> None:
            limits.check_upload(index, participant.n_rows, plan, upload)
            step = host.run.stages[index].name
            self._uploads += [(step, name, shape) for name, shape in plan.shapes.items()]

        participant.before_upload, participant.after_upload = charge, note
