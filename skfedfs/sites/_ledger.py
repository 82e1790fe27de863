"""A site's record of the runs it was asked for, what it sent, and the privacy that spent.

The file is JSON Lines: a header, and then lines that each add facts to one run. So a message
costs one short append, however long the ledger is.
"""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from functools import reduce
from typing import Any, TypeAlias

from filelock import FileLock

from skfedfs._writing import atomic_path
from skfedfs.sites._budget import Cost, Spending
from skfedfs.sites._fingerprint import Fingerprint, differ_by_few
from skfedfs.sites._keys import FilePath, located
from skfedfs.sites._policy import Policy
from skfedfs.sites._refusal import RefusedError, beyond_policy

#: All that is known of one run. The guide to a site's policy lists the keys.
Entry: TypeAlias = dict[str, Any]

_FORMAT = "skfedfs-ledger"
_VERSION = 2
_LOCK_SECONDS = 60


class PrivacyLedger:
    """A file with the record of every run. Several processes may share it."""

    def __init__(self, path: FilePath) -> None:
        self.path = located(path).resolve()
        self._runs: dict[str, Entry] = {}
        #: How the file looked when `_runs` was last true, and whether it can be appended to.
        self._stamp: tuple[int, ...] | None = None
        self._current = False

    def runs(self) -> list[Entry]:
        """Return the entries, the earliest first."""
        with self._locked():
            return list(self._runs.values())

    def spent(self) -> Spending:
        """Add up the runs that have released anything."""
        with self._locked():
            return self._spent()

    def begin(self, run: str, facts: Entry) -> None:
        """Enter a run that was asked for. That costs nothing yet."""
        with self._locked():
            self._append({"run": run, "started": now(), "messages": 0} | facts)

    def charge(self, run: str, cost: Cost, policy: Policy) -> None:
        """Charge a run its whole cost, unless that has been done, or refuse it."""
        with self._locked():
            if self._entry(run)["epsilon"] is None:
                policy.check_budget(self._spent(), cost)
                self._append({"run": run, "epsilon": cost[0], "delta": cost[1], "released": True})

    def check_rows(self, rows: Fingerprint, least: int, run: str | None = None) -> None:
        """Refuse rows too like those of an earlier run without noise, or enter them for `run`."""
        with self._locked():
            # An earlier version noted the number of rows alone.
            known = [
                entry.get("fingerprint", {"n": entry["rows"]} if entry["released"] else None)
                for entry in self._runs.values()
                if "rows" in entry and entry["epsilon"] is None
            ]
            if any(differ_by_few(rows, earlier, least) for earlier in filter(None, known)):
                raise beyond_policy(
                    "its rows differ from those of an earlier run without noise by fewer than "
                    f"{least}, and the difference of the two results would show them",
                    "a lower min_rows",
                    f"noise, the earlier rows, {least} rows that differ",
                )
            if run is not None:
                self._append({"run": run, "fingerprint": None if rows in known else rows})

    def record(self, run: str, number: int, facts: Entry) -> None:
        """Note, durably, that the answer to message `number` of a run is about to leave.

        Messages must be counted without a gap or a repeat, so that a run whose state was lost or
        turned back cannot release anything twice.
        """
        with self._locked():
            self._entry(run, number - 1)
            self._append({"run": run, "messages": number} | facts)

    def _entry(self, run: str, n_messages: int | None = None) -> Entry:
        entry = self._runs.get(run)
        if entry is None or n_messages not in (None, entry["messages"]):
            raise RefusedError("the run's state does not match this site's ledger")
        return entry

    def _spent(self) -> Spending:
        costs = [cost_of(entry) for entry in self._runs.values() if entry["released"]]
        return reduce(Spending.plus, costs, Spending())

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Hold the lock, with `_runs` as the file has them. Someone who only reads needs none."""
        writes = os.access(self.path.parent, os.W_OK)
        with FileLock(f"{self.path}.lock", timeout=_LOCK_SECONDS) if writes else nullcontext():
            if (stamp := self._look()) != self._stamp:
                self._stamp, self._runs, self._current = None, {}, False
                if stamp:
                    self._read()
                self._stamp = stamp
            yield

    def _look(self) -> tuple[int, ...]:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _read(self) -> None:
        content = self.path.read_bytes()
        first, *lines = content.split(b"\n")
        match _parsed(first) or _parsed(content):
            case {"format": kind, "version": 1, "runs": list(runs)} if kind == _FORMAT:
                # That version entered a run only when it was about to answer.
                if all(_is_line(run) and {"messages", "epsilon"} <= run.keys() for run in runs):
                    for run in runs:
                        self._take(run | {"released": True})
                    return
            case {"format": kind, "version": version} if kind == _FORMAT and version != 1:
                if version != _VERSION:
                    raise ValueError(
                        f"The ledger {self.path} has format version {version!r}, and this skfedfs "
                        f"reads up to version {_VERSION}. Upgrade skfedfs."
                    )
                if not lines or lines.pop():
                    raise self._damaged(
                        ": its last line is cut short",
                        " If the machine went down while it ran a site, remove that line instead.",
                    )
                for number, line in enumerate(map(_parsed, lines), start=2):
                    if not (_is_line(line) and ("started" in line or line["run"] in self._runs)):
                        raise self._damaged(f" at line {number}")
                    self._take(line)
                self._current = True
                return
        raise self._damaged()

    def _damaged(self, where: str = "", more: str = "") -> ValueError:
        return ValueError(
            f"The ledger {self.path} is damaged{where}, so the privacy spent is unknown. Restore "
            f"it from a backup.{more}"
        )

    def _take(self, line: Entry) -> None:
        blank = {"messages": 0, "epsilon": None, "delta": None, "released": False}
        entry = self._runs.setdefault(line["run"], blank | {"sent": [], "bytes": 0})
        entry |= {key: value for key, value in line.items() if key not in ("sent", "bytes")}
        entry["sent"] += line.get("sent", [])
        entry["bytes"] += line.get("bytes", 0)

    def _append(self, line: Entry) -> None:
        self._stamp = None  # should this fail, the file is read again
        if not self._current:
            self._rewrite()
        with self.path.open("ab", buffering=0) as file:
            size, text = file.tell(), _spelt(line)
            with suppress(PermissionError):  # earlier versions let everyone read it
                self.path.chmod(0o600)
            try:
                if file.write(text) != len(text):
                    raise OSError(f"The disk of the ledger {self.path} is full.")
                os.fsync(file.fileno())
            except BaseException:
                file.truncate(size)
                raise
        self._take(line)
        self._stamp = self._look()

    def _rewrite(self) -> None:
        """Start the file, or bring one of version 1 up to date, whole or not at all."""
        runs = [{"started": None} | entry for entry in self._runs.values()]
        with atomic_path(self.path, private=True) as scratch:
            lines = [{"format": _FORMAT, "version": _VERSION}, *runs]
            scratch.write_bytes(b"".join(map(_spelt, lines)))
        if os.name == "posix":  # or a power cut could bring the old file back
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        self._current = True


def now() -> str:
    """Return the time, as the ledger spells it."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def cost_of(entry: Entry) -> Cost | None:
    """Return what a run was charged."""
    return None if entry["epsilon"] is None else (entry["epsilon"], entry["delta"])


def _spelt(line: Any) -> bytes:
    return json.dumps(line, separators=(",", ":"), allow_nan=False).encode() + b"\n"


def _parsed(text: bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _is_line(line: Any) -> bool:
    if not isinstance(line, dict):
        return False
    absent: Entry = {"messages": 0, "bytes": 0, "sent": [], "epsilon": None, "delta": None}
    match absent | line:
        case {"run": str(), "messages": int(), "bytes": int(), "sent": list(), **rest}:
            match rest["epsilon"], rest["delta"]:
                case None, None:
                    return True
                case (int() | float() as epsilon, int() | float() as delta):
                    return 0 < epsilon < math.inf and 0 <= delta < 1
    return False
