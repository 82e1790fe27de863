"""Long-term signing keys, by which sites know each other's fresh keys from a coordinator's."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from types import ModuleType

from skfedfs._utils import import_extra
from skfedfs.federation.engine._packet import MalformedPacketError

SIGNATURE_BYTES = 64
_KEY_BYTES = 32


class PeerKeys:
    """A site's own Ed25519 key, the keys that it has pinned for its peers, and the run.

    Parameters
    ----------
    private_key : bytes
        The site's raw private key, of 32 bytes.
    pins : dict of str to bytes, or None
        Each peer's raw public key, by client name. The site's own may be among them. With None
        the site accepts any peer, and peers that have pins refuse it: the coordinator could give
        it substitute keys, and so read the shares of their secrets that it holds.
    run_id : str
        The same at all sites of one run, and different for each run.
    """

    def __init__(self, private_key: bytes, pins: Mapping[str, bytes] | None, run_id: str) -> None:
        _check_key(private_key, "The site's signing key")
        for name, key in (pins or {}).items():
            _check_key(key, f"The pinned key of {name!r}")
        if pins and len(set(pins.values())) < len(pins):
            raise ValueError("Two peers are pinned to the same key. Each site needs its own.")
        self._private_key = private_key
        self.pins = None if pins is None else dict(pins)
        self.run_id = run_id

    @cached_property
    def public_key(self) -> bytes:
        """The raw key that this site's peers pin."""
        key = _ed25519().Ed25519PrivateKey.from_private_bytes(self._private_key)
        return key.public_key().public_bytes_raw()

    def require_pinned(self, peers: Sequence[str]) -> None:
        """Refuse peers that have no pinned key."""
        if self.pins is not None and (unknown := [p for p in peers if p not in self.pins]):
            raise MalformedPacketError(f"the roster holds {unknown[0]!r}, who has no pinned key")

    def sign(self, name: str, number: int, members: Sequence[str], fresh: bytes) -> bytes:
        """Sign the keys that this site, called `name`, made for round `number` with `members`."""
        key = _ed25519().Ed25519PrivateKey.from_private_bytes(self._private_key)
        return key.sign(self._statement(name, number, members, fresh, self._pinned(members)))

    def verify(
        self, name: str, number: int, members: Sequence[str], fresh: bytes, signature: bytes
    ) -> None:
        """Refuse fresh keys that the peer `name` did not sign for this run, round and roster.

        Its signature must also say that it has pinned the same key for every member.
        """
        if self.pins is None:
            return
        self.require_pinned([name])
        key = _ed25519().Ed25519PublicKey.from_public_bytes(self.pins[name])
        invalid = import_extra("cryptography.exceptions", "crypto", "Signing").InvalidSignature

        def signed(pinned: str | None) -> bool:
            try:
                key.verify(signature, self._statement(name, number, members, fresh, pinned))
            except invalid:
                return False
            return True

        if signed(self._pinned(members)):
            return
        if signed(None):
            raise MalformedPacketError(
                f"{name!r} pins no peers, so the coordinator could read the secrets shared with "
                "it; every site must list the others' .pub files under peers in its policy"
            )
        raise MalformedPacketError(
            f"the fresh keys of {name!r} are not signed by its pinned key for this run, round and "
            "roster, or it has pinned another key for a member"
        )

    def _pinned(self, members: Sequence[str]) -> str | None:
        """Digest the members' long-term keys. The one member without a pin is this site."""
        if self.pins is None:
            return None
        keys = b"".join(self.pins.get(member, self.public_key) for member in members)
        return hashlib.sha256(keys).hexdigest()

    def _statement(
        self, name: str, number: int, members: Sequence[str], fresh: bytes, pinned: str | None
    ) -> bytes:
        facts = [self.run_id, number, list(members), name, fresh.hex(), pinned]
        return json.dumps(["skfedfs fresh keys 2", *facts]).encode()


def _check_key(key: bytes, what: str) -> None:
    if not isinstance(key, bytes) or len(key) != _KEY_BYTES:
        raise ValueError(f"{what} must be a raw Ed25519 key of {_KEY_BYTES} bytes.")


def _ed25519() -> ModuleType:
    return import_extra("cryptography.hazmat.primitives.asymmetric.ed25519", "crypto", "Signing")
