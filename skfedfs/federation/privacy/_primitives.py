"""The library calls that the secure sum is built from: X25519, HKDF, AES and Shamir's scheme."""

import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from types import ModuleType

import numpy as np

from skfedfs._utils import Array, import_extra

#: X25519 is no stronger than the 128 bits of a seed.
SEED_BYTES = 16
#: Seeds and their shares are numbers modulo this, the largest prime that fits in a seed.
_PRIME = 2**128 - 159
KEY_BYTES = 32
_NONCE_BYTES = 12
#: What `seal` adds to a message: a nonce and a tag.
SEAL_BYTES = _NONCE_BYTES + 16
_TAG_BYTES = SEAL_BYTES - _NONCE_BYTES
#: The bytes in one block of a mask.
MASK_BLOCK = 2**17
_ZEROS = memoryview(bytes(MASK_BLOCK))


def require_libraries() -> None:
    """Raise ImportError, naming the extra, if a library is missing."""
    for module in ("cryptography", "shamirs"):
        import_extra(module, "crypto", "SecureSum")


def new_seed() -> bytes:
    """Draw a seed from the operating system."""
    return secrets.randbelow(_PRIME).to_bytes(SEED_BYTES)


def derive(secret: bytes, purpose: bytes) -> bytes:
    """Derive a key from `secret` that is independent of those for any other purpose."""
    sha256 = _primitive("hashes").SHA256()
    return _primitive("kdf.hkdf").HKDF(sha256, KEY_BYTES, None, purpose).derive(secret)


def expand(key: bytes, purpose: bytes) -> bytes:
    """Do as `derive`, in half the time, for a `key` that is uniformly random already."""
    sha256 = _primitive("hashes").SHA256()
    return _primitive("kdf.hkdf").HKDFExpand(sha256, KEY_BYTES, purpose).derive(key)


class KeyPair:
    """An X25519 key pair that follows from a seed."""

    def __init__(self, seed: bytes) -> None:
        self._x25519 = _primitive("asymmetric.x25519")
        self._key = self._x25519.X25519PrivateKey.from_private_bytes(derive(seed, b"key pair"))

    @property
    def public(self) -> bytes:
        """The raw public key."""
        return self._key.public_key().public_bytes_raw()

    def agree(self, public: bytes, purpose: bytes) -> bytes:
        """Return the key shared with the owner of `public`; ValueError if that is degenerate."""
        peer = self._x25519.X25519PublicKey.from_public_bytes(public)
        return derive(self._key.exchange(peer), purpose)


def keystreams(keys: Iterable[bytes], block: int, size: int, dtype: str) -> Iterator[Array]:
    """Yield `size` uniform integers for each key, in one array that is overwritten each time.

    It is AES-256-GCM's encryption of zeros without the tag, with the block's number as the nonce.
    That is counter mode, which the library sets up and runs faster this way. A key must serve
    nothing else.
    """
    cipher, nonce = _primitive("ciphers.aead").AESGCM, block.to_bytes(_NONCE_BYTES)
    zeros = _ZEROS[: size * np.dtype(dtype).itemsize]
    buffer = bytearray(len(zeros) + _TAG_BYTES)
    stream = np.frombuffer(buffer, dtype, size)
    for key in keys:
        cipher(key).encrypt_into(nonce, zeros, None, buffer)
        yield stream


def seal(key: bytes, message: bytes, label: bytes) -> bytes:
    """Encrypt `message`, and vouch for it and for `label`, by AES-GCM."""
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + _primitive("ciphers.aead").AESGCM(key).encrypt(nonce, message, label)


def unseal(key: bytes, sealed: bytes, label: bytes) -> bytes | None:
    """Return the message, or None unless it was sealed with this key and label."""
    cipher = _primitive("ciphers.aead").AESGCM(key)
    try:
        return cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], label)
    except _library("cryptography.exceptions").InvalidTag:
        return None


def split(seed: bytes, threshold: int, n_holders: int) -> list[bytes]:
    """Return a share of `seed` for each holder, of which any `threshold` give it back."""
    shares = _library("shamirs").shares(int.from_bytes(seed), n_holders, _PRIME, threshold)
    return [value.to_bytes(SEED_BYTES) for _, value, _ in shares]


def combine(shares: Sequence[tuple[int, bytes]]) -> bytes:
    """Rebuild a seed from just enough shares, each with its holder's place, counted from 0."""
    shamirs = _library("shamirs")
    points = [shamirs.share(place + 1, int.from_bytes(share)) for place, share in shares]
    return shamirs.interpolate(points, _PRIME).to_bytes(SEED_BYTES)


def as_array(data: bytes) -> Array:
    """Return bytes in the form in which they are sent and stored."""
    return np.frombuffer(data, dtype=np.uint8).copy()


def as_rows(rows: Iterable[bytes]) -> Array:
    """Return byte strings of one length as the rows of an array."""
    rows = list(rows)
    return as_array(b"".join(rows)).reshape(len(rows), -1)


@cache
def _primitive(name: str) -> ModuleType:
    return _library(f"cryptography.hazmat.primitives.{name}")


@cache
def _library(module: str) -> ModuleType:
    return import_extra(module, "crypto", "SecureSum")
