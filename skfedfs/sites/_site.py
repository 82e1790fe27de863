"""A site's side of a run: which message may come next, and what the ledger says of it."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from scipy import sparse
from sklearn.utils import Bunch

from skfedfs._config import from_config
from skfedfs._version import __version__
from skfedfs._writing import writable_path
from skfedfs.federation import Arrays, Host, MalformedPacketError, Packet, single_threaded
from skfedfs.io import from_document
from skfedfs.sites._agreement import check_agreement, digest_of
from skfedfs.sites._client import counting_client, fitting_client
from skfedfs.sites._columns import describe
from skfedfs.sites._fingerprint import fingerprint
from skfedfs.sites._guard import Guard
from skfedfs.sites._job import outline
from skfedfs.sites._keys import FilePath, located, read_private_key
from skfedfs.sites._ledger import Entry, PrivacyLedger, now
from skfedfs.sites._limits import Limits
from skfedfs.sites._peers import KnownPeers
from skfedfs.sites._policy import Policy, methods_of
from skfedfs.sites._rare import left_out, withhold
from skfedfs.sites._record import arrays_in, step_entries
from skfedfs.sites._refusal import RefusedError, as_refusal, without_values
from skfedfs.sites._result import adopt_result
from skfedfs.sites._table import SiteFile
from skfedfs.tables import listed, read_dictionary

#: Raised whenever the messages of a run change.
PROTOCOL = 4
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
    "end" if it has failed. Without noise, a first "hello" and one round count rows, and the job
    leaves out what is too rare. Nothing that these fix can be changed or sent again. No answer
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
        #: The last run that got an upload.
        self._answered: str | None = None
        self._known = KnownPeers(self.ledger.path.with_name(f"{self.identity.name}.peers"))
        self._known.read()
        self.ledger.spent()  # a damaged ledger should show now, not in the middle of a run
        if self.policy.needs_noise:
            self.table.require_fit_for_privacy()

    def handle(self, packet: Packet, memory: Memory) -> Packet:
        """Answer one packet. Any error is raised as a `RefusedError` that is safe to send."""
        notes = memory.notes
        guard = Guard(self.policy, self.ledger, self._pins, self._known, self.log, notes)
        facts = guard.facts
        try:
            with single_threaded():
                answer = self._dispatch(packet, memory, guard)
            if guard.uploads and (rows := notes.get("fingerprint")):
                self.ledger.check_rows(rows, self.policy.min_rows, notes["nonce"])
                del notes["fingerprint"]
            sent = {"sent": arrays_in(guard.uploads), "released": True} if guard.uploads else {}
            self._record(notes, facts | sent | {"bytes": answer.nbytes})
        except Exception as error:
            reason = self._explain(error)
            self._answered = notes["nonce"] if guard.charged else self._answered
            if packet.header.get("step") == "describe" and "request" not in notes:
                facts |= {"outcome": "refused", "ended": now()}
            try:
                self._record(notes, facts | {"problem": reason[:_PROBLEM_LENGTH]})
            except Exception as worse:
                reason = self._explain(worse)
            raise RefusedError(reason) from None
        if guard.uploads:
            self._answered = notes["nonce"]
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
            detail = error.detail if isinstance(error, RefusedError) else ""
            self.log(f"Refused: {error}. {detail}" if detail else f"Refused: {error}")
            return f"refused: {error}"
        self.log(f"Failed: {type(error).__name__}: {error}")
        return without_values(error)

    def _record(self, notes: dict[str, Any], facts: Entry) -> None:
        if "messages" in notes:
            self.ledger.record(notes["nonce"], notes["messages"] + 1, facts)
            notes["messages"] += 1

    def _dispatch(self, packet: Packet, memory: Memory, guard: Guard) -> Packet:
        step, notes, facts = packet.header.get("step"), memory.notes, guard.facts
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
            return self._accept(packet, memory, guard)
        if "job" not in notes:
            raise RefusedError("it has not accepted a job in this run")
        if step == "result":
            self._take(packet.header.get("result"), memory, guard)
            return self._close("result", notes, facts)
        return self._host(memory, guard).handle(packet)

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
        facts.update(method=method, steps=step_entries(run), needs=cost)
        self.policy.check_run(run)
        self.policy.check_budget(self.ledger.spent(), cost)
        data = self.table.for_run(dictionary, run.private)
        self.policy.check_rows(data.data.shape[0])
        asked = {key: request.get(key) is True for key in ("ask_features", "ask_labels")}
        columns = describe(data, private=run.private, **asked)
        if withheld := withhold(columns, data, least := self.policy.min_count):
            self.log(f"Not told, since fewer than {least} rows here have them: {listed(withheld)}.")
        notes["request"] = request
        told = {"columns": columns["feature_names"], "labels": columns["target_names"]}
        facts.update(told=told, estimator=request["estimator"])
        parts = [method] + ["secure sum"] * run.encrypted
        parts += ["no noise"] if cost is None else [f"epsilon {cost[0]:g}, delta {cost[1]:g}"]
        self.log(f"Accepted a run: {', '.join(parts)}.")
        answer: dict[str, Any] = {"name": self.identity.name, "nonce": nonce, "columns": columns}
        answer["contributors"] = self.policy.contributors(len(self._pins))
        return Packet(answer | {"sparse": sparse.issparse(data.data)})

    def _accept(self, packet: Packet, memory: Memory, guard: Guard) -> Packet:
        """Judge a job: first the one whose rows are counted, if any, and then the one to fit."""
        notes, request, name = memory.notes, memory.notes["request"], self.identity.name
        job = check_agreement(packet.header.get("job"), name, notes["nonce"])
        if "job" in notes and (job.get("counting") or not notes["job"].get("counting")):
            raise RefusedError("the job cannot change during a run")
        features, labels, sites = job["features"], job["labels"], job["sites"]
        peers = [site for site in sites if site != name]
        guard.facts.update(columns=features, labels=labels, peers=peers, pinned=bool(self._pins))
        if "job" not in notes:
            data = self.table.for_run(request.get("dictionary"), private=False)
            given = not (request.get("ask_features") and request.get("ask_labels"))
            self.table.check_names(data, features, labels, given)
        host, data = fitting_client(name, self.table, self.policy, request, job)
        run, limits = host.run, Limits(self.policy, host, len(self._pins))
        self.policy.check_budget(self.ledger.spent(), run.cost)
        if run.encrypted and not self._pins:
            self._known.check_names(sites)
        limits.check_sizes(len(sites))
        accepted: Entry = {"job": job, "digest": digest_of(request, job), "cost": run.cost}
        # With classes, the count decides which rows take part, so they are judged after it.
        if not run.private and not (job.get("counting") and job["multiclass"]):
            accepted["fingerprint"] = fingerprint(data, self.identity.signing, self.policy.min_rows)
            self.ledger.check_rows(accepted["fingerprint"], self.policy.min_rows)
        if job.get("counting"):
            host = counting_client(host, self.policy, job)
        else:
            limits.check_ahead(features, labels)
            guard.facts.update(steps=step_entries(run), needs=run.cost, rows=host.n_rows)
            if rare := [name for names in left_out(job).values() for name in names]:
                self.log(f"Left out, for too few rows at all sites together: {listed(rare)}.")
        answer = host.handle(packet)
        memory.state.clear()
        notes |= accepted
        self._current = notes["digest"], host
        return answer

    def _take(self, document: Any, memory: Memory, guard: Guard) -> None:
        """Check the result, add what is this site's own, and hand it on."""
        job, host = memory.notes["job"], self._host(memory, guard)
        if job.get("counting"):
            raise RefusedError("it has not accepted a job to fit")
        with as_refusal():
            result = from_document(document, "The result", self.policy.methods)
        data = self.table.for_run(memory.notes["request"].get("dictionary"), private=False)
        adopt_result(result, job, host, data, self.log)
        self.table.check_units(result, host.name, data)
        self._on_result(result)
        self.n_results += 1

    def _close(self, outcome: str, notes: dict[str, Any], facts: Entry) -> Packet:
        notes["over"], self._current = True, None
        facts.update(outcome=outcome, ended=now())
        self.hang_up()
        return Packet()

    def _host(self, memory: Memory, guard: Guard) -> Host:
        """Return this site as a client of the run. What it derives is kept while the run lasts."""
        notes, job = memory.notes, memory.notes["job"]
        if self._current is None or self._current[0] != notes["digest"]:
            name, request = self.identity.name, notes["request"]
            host = fitting_client(name, self.table, self.policy, request, job)[0]
            if job.get("counting"):
                host = counting_client(host, self.policy, job)
            self._current = notes["digest"], host
        self._current[1].state = memory.state
        return guard.watch(self._current[1], self.identity.signing)
