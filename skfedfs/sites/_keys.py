"""The key files of sites and coordinators."""

import ipaddress
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypeAlias

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

from skfedfs._writing import atomic_path

FilePath: TypeAlias = str | os.PathLike[str]

_VERSION = 1
_PRIVATE, _PUBLIC = "skfedfs-site-private-key", "skfedfs-site-public-key"
_VALID_DAYS = 825
_UNLOCKED = serialization.NoEncryption()


@dataclass(frozen=True)
class Identity:
    """A site's name and its two keys, either both private or both public.

    `node` proves to the SuperLink who connects, and is in the form that Flower takes. `signing`
    is a raw Ed25519 key for the secure sum.
    """

    name: str
    node: bytes = field(repr=False)
    signing: bytes = field(repr=False)


def located(path: FilePath) -> Path:
    """Return a path that means the same whoever opens it, and from whatever folder."""
    return Path(path).expanduser().absolute()


def is_site_name(name: Any) -> bool:
    """Tell whether `name` is safe both in a file name and on a terminal."""
    return isinstance(name, str) and re.fullmatch(r"\w[\w.-]{0,63}", name) is not None


def make_site_keys(name: str, folder: FilePath = ".") -> tuple[Path, Path]:
    """Write a site's private and public key files, and return their paths."""
    _check_name(name)
    node, signing = ec.generate_private_key(ec.SECP384R1()), ed25519.Ed25519PrivateKey.generate()

    def document(kind: str, node_key: bytes, signing_key: bytes) -> bytes:
        fields = {"name": name, "node_key": node_key.decode(), "signing_key": signing_key.hex()}
        return json.dumps({"format": kind, "version": _VERSION} | fields, indent=1).encode() + b"\n"

    private = node.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, _UNLOCKED)
    public = node.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    return _write_pair(
        Path(folder, f"{name}.key"),
        document(_PRIVATE, private, signing.private_bytes_raw()),
        Path(folder, f"{name}.pub"),
        document(_PUBLIC, public, signing.public_key().public_bytes_raw()),
    )


def read_private_key(path: FilePath) -> Identity:
    """Read a site's own ``.key`` file."""
    with _reading(path, _PRIVATE, "a site's private key, NAME.key") as (name, node, signing):
        if not isinstance(
            serialization.load_ssh_private_key(node, None), ec.EllipticCurvePrivateKey
        ):
            raise ValueError
        return Identity(name, node, signing)


def read_public_keys(paths: Iterable[FilePath]) -> dict[str, Identity]:
    """Read the ``.pub`` files of several sites, which must all differ."""
    sites: dict[str, Identity] = {}
    for path in paths:
        with _reading(path, _PUBLIC, "a site's public key, NAME.pub") as (name, node, signing):
            key = serialization.load_ssh_public_key(node)
            if not isinstance(key, ec.EllipticCurvePublicKey):
                raise ValueError
            node = key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        if name in sites:
            raise ValueError(f"Two sites are called {name!r}. Each needs a name of its own.")
        for other in sites.values():
            if node == other.node or signing == other.signing:
                raise ValueError(f"Sites {other.name!r} and {name!r} have the same key.")
        sites[name] = Identity(name, node, signing)
    return sites


def make_coordinator_keys(
    name: str, hosts: Sequence[str], folder: FilePath = "."
) -> tuple[Path, Path]:
    """Write a TLS key with its certificate for `hosts`, and the certificate that sites trust.

    The key of that second certificate is thrown away, so it can never vouch for anything else.
    """
    _check_name(name)
    root_key, key = (ec.generate_private_key(ec.SECP384R1()) for _ in range(2))
    now = datetime.now(UTC)

    def certificate(subject: str, public: Any, *extensions: tuple[Any, bool]) -> bytes:
        builder = (
            x509.CertificateBuilder()
            .subject_name(x509.Name.from_rfc4514_string(f"CN=skfedfs {subject}"))
            .issuer_name(x509.Name.from_rfc4514_string("CN=skfedfs root"))
            .public_key(public)
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + timedelta(days=_VALID_DAYS - 1))
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
        )
        for extension, critical in extensions:
            builder = builder.add_extension(extension, critical)
        return builder.sign(root_key, hashes.SHA384()).public_bytes(Encoding.PEM)

    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    root = certificate(
        "root",
        root_key.public_key(),
        (x509.BasicConstraints(ca=True, path_length=0), True),
        (signs_certificates, True),
    )
    own = certificate(
        "coordinator",
        key.public_key(),
        (x509.SubjectAlternativeName([_host(host) for host in hosts]), False),
        (x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.SERVER_AUTH]), False),
        (x509.AuthorityKeyIdentifier.from_issuer_public_key(root_key.public_key()), False),
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, _UNLOCKED) + own
    return _write_pair(Path(folder, f"{name}.key"), private, Path(folder, f"{name}.crt"), root)


def check_coordinator_key(path: FilePath) -> None:
    """Require a PEM file with an unencrypted private key and its certificate, still valid."""
    content = located(path).read_bytes()
    try:
        key = serialization.load_pem_private_key(content, None)
        certificate = x509.load_pem_x509_certificates(content)[0]
        if certificate.public_key() != key.public_key():
            raise ValueError
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ValueError(
            f"{path} does not hold a TLS key and its certificate. Make one with: "
            "skfedfs keys coordinator --host HOST"
        ) from None
    if (end := certificate.not_valid_after_utc) < datetime.now(UTC):
        raise ValueError(f"The certificate in {path} ran out on {end:%Y-%m-%d}. Make a new one.")


def check_certificate(path: FilePath) -> str:
    """Require a PEM file of certificates, and return the SHA-256 fingerprint of the first."""
    try:
        first = x509.load_pem_x509_certificates(located(path).read_bytes())[0]
        return first.fingerprint(hashes.SHA256()).hex()
    except ValueError:
        raise ValueError(
            f"{path} is not a certificate. Give the coordinator's .crt file."
        ) from None


@contextmanager
def _reading(path: FilePath, kind: str, wanted: str) -> Iterator[tuple[str, bytes, bytes]]:
    content = located(path).read_bytes()
    try:
        document = json.loads(content)
        if document["format"] != kind:
            raise ValueError
        if (version := document["version"]) == _VERSION:
            signing = bytes.fromhex(document["signing_key"])
            if len(signing) != 32 or not is_site_name(document["name"]):
                raise ValueError
            yield document["name"], document["node_key"].encode(), signing
            return
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError, UnsupportedAlgorithm):
        raise ValueError(f"{path} is not {wanted}, as `skfedfs keys NAME` writes it.") from None
    raise ValueError(f"{path} has format version {version!r}. Upgrade skfedfs.")


def _check_name(name: str) -> None:
    if not is_site_name(name):
        raise ValueError(f"{name!r} is no name: use up to 64 letters, digits, '_', '-' and '.'.")


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host.strip("[]")))
    except ValueError:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]*", host):
            raise ValueError(
                f"{host!r} is not a host name or an IP address, without a port."
            ) from None
        return x509.DNSName(host)


def _write_pair(private: Path, secret: bytes, public: Path, shared: bytes) -> tuple[Path, Path]:
    private, public = private.expanduser(), public.expanduser()
    for path in (private, public):
        if path.exists():
            raise FileExistsError(f"{path} exists, and keys are never written over.")
    with atomic_path(private) as first, atomic_path(public) as second:
        first.touch(mode=0o600)
        first.write_bytes(secret)
        second.write_bytes(shared)
    return private, public
