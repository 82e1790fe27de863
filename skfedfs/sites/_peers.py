"""The peers of a site's first secure sum, which it holds to unless its policy lists others."""

import base64
import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from filelock import FileLock

from skfedfs._writing import write_text
from skfedfs.sites._refusal import RefusedError

_HEAD = {"format": "skfedfs-peers", "version": 1}
_LOCK_SECONDS = 60


class KnownPeers:
    """A file with each peer's signing key, or null for one whose key has not been seen yet."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> dict[str, str | None]:
        """Return the keys by name. There are none before the first run."""
        try:
            document = json.loads(self.path.read_bytes())
        except FileNotFoundError:
            return {}
        except ValueError:
            document = None
        match document:
            case {"peers": dict(peers), **head} if head == _HEAD:
                return peers
        raise ValueError(
            f"{self.path} is not a list of peers that this skfedfs can read. Restore it from a "
            "backup, or remove it to meet the peers anew."
        )

    def check_names(self, roster: Iterable[str]) -> None:
        """Refuse a newcomer, for a coordinator could give its own keys new names."""
        if (known := self.read()) and (new := sorted(set(roster) - known.keys())):
            raise self._refusal(f"{new[0]!r} was not among the peers of its first run")

    def meet(self, roster: Iterable[str], keys: Mapping[str, bytes]) -> bool:
        """Refuse a key that has changed, remember the others, and tell whether any was new."""
        with FileLock(f"{self.path}.lock", timeout=_LOCK_SECONDS):
            self.check_names(keys)
            known, shown = self.read(), {name: key.hex() for name, key in keys.items()}
            for name, key in shown.items():
                if known.get(name) not in (None, key):
                    raise self._refusal(f"the key of {name!r} has changed since its first run")
            if (peers := (known or dict.fromkeys(roster)) | shown) != known:
                write_text(self.path, json.dumps(_HEAD | {"peers": peers}, indent=1) + "\n")
            return peers != known

    def _refusal(self, problem: str) -> RefusedError:
        return RefusedError(
            f"{problem}; listing the sites under peers in its policy, or removing its .peers file, "
            "would allow the run",
            detail=f"Ask that site directly before you remove {self.path}.",
        )


def roster_code(keys: Mapping[str, bytes]) -> str:
    """Spell 100 bits of a digest of the sites' names and keys, for people to compare."""
    roster = json.dumps({name: key.hex() for name, key in keys.items()}, sort_keys=True)
    letters = base64.b32encode(hashlib.sha256(roster.encode()).digest()).decode()
    return "-".join(letters[start : start + 5] for start in range(0, 20, 5))
