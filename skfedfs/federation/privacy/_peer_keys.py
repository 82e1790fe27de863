"""Long-term signing keys, by which sites know each other's fresh keys from a coordinator's."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from types import ModuleType

from skfedfs._utils import Array, import_extra
from skfedfs.federation.engine._packet import MalformedPacketError

_KEY_BYTES = 32
#: A signature travels behind its signer's public key and the digest of the keys that it pins.
SIGNATURE_BYTES = 2 * _KEY_BYTES + 64
_NO_PINS = bytes(32)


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
    on_peers : callable, optional
        Gets the long-term public key of each site in a key agreement by name, this site's too,
        once their signatures hold and before any upload. It may raise to refuse them.
    """

    def __init__(
        self,
        private_key: bytes,
        pins: Mapping[str, bytes] | None,
        run_id: str,
        on_peers: Callable[[dict[str, bytes]], None] | None = None,
    ) -> None:
        _check_key(private_key, "The site's signing key")
        for name, key in (pins or {}).items():
            _check_key(key, f"The pinned key of {name!r}")
        if pins and len(set(pins.values())) < len(pins):
            raise ValueError("Two peers are pinned to the same key. Each site needs its own.")
        self._private_key = private_key
        self.pins = None if pins is None else dict(pins)
        self.run_id = run_id
        self._on_peers = on_peers

    def within(self, context: str) -> "PeerKeys":
        """Return the same keys for one part of the run, whose signatures hold nowhere else."""
        return PeerKeys(self._private_key, self.pins, f"{self.run_id} {context}", self._on_peers)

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
        pinned = self._pinned(members)
        signature = key.sign(self._statement(name, number, members, fresh, pinned))
        return self.public_key + pinned + signature

    def verify(
        self, name: str, number: int, members: Sequence[str], fresh: bytes, signature: bytes
    ) -> bytes:
        """Return the long-term key with which `name` signed for this run, round and roster.

        If this site has pins, it must be the pinned one, and the peer must pin the same keys.
        """
        self.require_pinned([name])
        signer, pinned, signed = signature[:32], signature[32:64], signature[64:]
        key = _ed25519().Ed25519PublicKey.from_public_bytes(
            signer if self.pins is None else self.pins[name]
        )
        try:
            key.verify(signed, self._statement(name, number, members, fresh, pinned))
        except import_extra("cryptography.exceptions", "crypto", "Signing").InvalidSignature:
            which = "key" if self.pins is None else "pinned key"
            raise MalformedPacketError(
                f"the fresh keys of {name!r} are not signed by its {which} for this run, round and "
                "roster"
            ) from None
        if self.pins is not None and pinned == _NO_PINS:
            raise MalformedPacketError(
                f"{name!r} pins no peers, so the coordinator could read the secrets shared with "
                "it; every site must list the others' .pub files under peers in its policy"
            )
        if self.pins is not None and pinned != self._pinned(members):
            raise MalformedPacketError(f"{name!r} has pinned another key for a member")
        return key.public_bytes_raw()

    def verify_all(
        self,
        own: str,
        number: int,
        members: Sequence[str],
        clients: Sequence[str],
        keys: Iterable[Array],
        signatures: Iterable[Array],
    ) -> None:
        """Check the fresh keys of those `members` that have sent any, and show who signed them."""
        signers = {
            name: self.public_key
            if name == own
            else self.verify(name, number, members, fresh.tobytes(), signature.tobytes())
            for name, fresh, signature in zip(clients, keys, signatures, strict=True)
        }
        if len(set(signers.values())) < len(signers):
            raise MalformedPacketError("two sites sign with the same key")
        if self._on_peers is not None:
            self._on_peers(signers)

    def _pinned(self, members: Sequence[str]) -> bytes:
        """Digest the members' long-term keys. The one member without a pin is this site."""
        if self.pins is None:
            return _NO_PINS
        keys = b"".join(self.pins.get(member, self.public_key) for member in members)
        return hashlib.sha256(keys).digest()

    def _statement(
        self, name: str, number: int, members: Sequence[str], fresh: bytes, pinned: bytes
    ) -> bytes:
        facts = [self.run_id, number, list(members), name, fresh.hex(), pinned.hex()]
        return json.dumps(["skfedfs fresh keys 3", *facts]).encode()


def _check_key(key: bytes, what: str) -> None:
    if not isinstance(key, bytes) or len(key) != _KEY_BYTES:
        raise ValueError(f"{what} must be a raw Ed25519 key of {_KEY_BYTES} bytes.")


def _ed25519() -> ModuleType:
    return import_extra("cryptography.hazmat.primitives.asymmetric.ed25519", "crypto", "Signing")
