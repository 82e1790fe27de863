"""A sum of ciphertexts that only a separate key holder can open."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np

from skfedfs._utils import Array, import_extra
from skfedfs._validation import Interval
from skfedfs.federation.engine._channel import Channel, ClientError
from skfedfs.federation.engine._packet import MalformedPacketError, Packet, check_arrays
from skfedfs.federation.privacy._encryption import MIN_CLIENTS, Contributor, Encryption
from skfedfs.federation.privacy._fixed_point import FixedPoint, limbs, wrap
from skfedfs.federation.privacy._messages import (
    enclose,
    note_dropouts,
    require_quorum,
    separate,
)
from skfedfs.federation.privacy._primitives import as_array, as_rows
from skfedfs.federation.privacy._vector_layout import VectorLayout

_STEP = "encrypt"
_SAFE_BITS = 2048


class Paillier(Encryption):
    """Encrypt each upload, so that the server can add them up but read none.

    The server multiplies the clients' ciphertexts, which adds what is in them. A separate key
    holder, assumed not to collude with the server, gets only that product and decrypts it once.
    The key holder lives in the process that fits, so real sites refuse this scheme.

    A round has the one step ``"encrypt"``. Encrypting is far slower than masking, so prefer
    :class:`SecureSum` unless it is this scheme that you study. Needs the ``crypto`` extra.

    Parameters
    ----------
    key_bits : int, default=2048
        The length of the modulus, a multiple of 64. A key is made once per fit, by the operating
        system's generator. A shorter one than the default is for tests, and gives a warning.

    Examples
    --------
    >>> from skfedfs.federation import Federation, Paillier
    >>> Federation(encryption=Paillier(key_bits=3072))
    Federation(encryption=Paillier(key_bits=3072))
    """

    _parameter_constraints = {"key_bits": [Interval(Integral, 512, 8192, closed="both")]}

    def __init__(self, *, key_bits: int = _SAFE_BITS) -> None:
        self.key_bits = key_bits

    def _check(self) -> None:
        super()._check()
        if self.key_bits % 64:
            raise ValueError(f"key_bits must be a multiple of 64, not {self.key_bits}.")
        _library("gmpy2")  # phe would fall back on Python's far slower arithmetic
        _library("phe")

    def _collect(
        self,
        channel: Channel,
        members: list[str],
        task: Packet,
        *,
        layout: VectorLayout,
        quorum: int,
        session: dict,
    ) -> tuple[Array, list[str]]:
        number, needed = task.header["round"], max(MIN_CLIENTS, quorum)
        require_quorum(members, needed, members, number)
        if "key_holder" not in session:
            session["key_holder"] = KeyHolder(int(self.key_bits))
        holder: KeyHolder = session["key_holder"]
        key = holder.public_key
        packing = Packing(layout.widest, int(self.key_bits), len(members))
        shape = (packing.count(layout.size), self.key_bits // 4)
        phe, gmpy2 = _library("phe"), _library("gmpy2")

        def read(name: str, packet: Packet) -> list[Any]:
            check_arrays(packet.arrays, {"ciphertexts": shape}, np.uint8)
            numbers = [int.from_bytes(row.tobytes()) for row in packet.arrays["ciphertexts"]]
            if any(each >= key.nsquare or gmpy2.gcd(each, key.n) != 1 for each in numbers):
                raise MalformedPacketError("'ciphertexts' holds a number that is no ciphertext")
            return [phe.EncryptedNumber(key, each) for each in numbers]

        packet = Packet(
            {"step": _STEP, **task.header, "members": list(members)},
            {"modulus": as_array(key.n.to_bytes(self.key_bits // 8)), **enclose(task)},
        )
        total: list[Any] = []
        counted: list[str] = []
        for name, upload in channel.ask(dict.fromkeys(members, packet), read):
            total = [a + b for a, b in zip(total, upload, strict=True)] if counted else upload
            counted.append(name)
        require_quorum(counted, needed, members, number)
        note_dropouts(channel, members, counted)
        # Every term was randomised by its client, so the product needs no more of that.
        summed = [each.ciphertext(be_secure=False) for each in total]
        opened = holder.decrypt(summed, number, members)
        return packing.unpack(opened, layout.size, len(counted)), counted

    def _respond(self, packet: Packet, contributor: Contributor) -> Packet:
        if (step := packet.header.get("step")) != _STEP:
            raise MalformedPacketError(f"unknown step {step!r}")
        n_members = len(contributor.members(packet))
        bits = int(self.key_bits)
        arrays, task = separate(packet)
        check_arrays(arrays, {"modulus": (bits // 8,)}, np.uint8)
        modulus = int.from_bytes(arrays["modulus"].tobytes())
        if modulus.bit_length() != bits or modulus % 2 == 0:
            raise MalformedPacketError(f"'modulus' is not a public key of {bits} bits")

        key = _library("phe").PaillierPublicKey(modulus)
        vector, layout = contributor.contribution(task, n_members)
        plaintexts = Packing(layout.widest, bits, n_members).pack(vector)
        rows = (key.raw_encrypt(plaintext).to_bytes(bits // 4) for plaintext in plaintexts)
        return Packet({}, {"ciphertexts": as_rows(rows)})


class KeyHolder:
    """The only party with the private key. It opens one total per client and round."""

    def __init__(self, key_bits: int) -> None:
        if key_bits < _SAFE_BITS:
            warnings.warn(
                f"A Paillier key of {key_bits} bits is too short to be safe. Outside tests, use "
                f"key_bits={_SAFE_BITS} or more.",
                stacklevel=2,
            )
        pair = _library("phe").generate_paillier_keypair(n_length=key_bits)
        self.public_key, self._private_key = pair
        self._last_round: dict[str, int] = {}

    def decrypt(self, summed: list[int], number: int, members: list[str]) -> list[int]:
        """Open the total for which `members`, in time or not, were asked in round `number`."""
        if any(self._last_round.get(name, 0) >= number for name in members):
            raise ClientError(f"The key holder has already opened a total of round {number}.")
        self._last_round |= dict.fromkeys(members, number)
        return [self._private_key.raw_decrypt(ciphertext) for ciphertext in summed]


class Packing:
    """Lays fixed-point numbers side by side in plaintexts that `n_terms` clients add up.

    Each number is raised by an offset that makes it positive, and leaves its slot's top bits
    free, so that neither a sign nor a carry reaches its neighbour.
    """

    def __init__(self, code: FixedPoint, key_bits: int, n_terms: int) -> None:
        self._code = code
        self._n_terms = n_terms
        self._slots = (key_bits - 1) // code.bits  # a plaintext must stay below the modulus
        self._n_bytes = self._slots * code.bits // 8
        offset = (1 << code.magnitude_bits(n_terms)).to_bytes(code.bits // 8, "little")
        self._offset = limbs(code.from_bytes(offset)).astype(np.int64)

    def count(self, size: int) -> int:
        """Return how many plaintexts hold a vector of `size` entries."""
        return -(-size // self._slots)

    def pack(self, values: Array) -> list[int]:
        """Return the plaintexts of one client's vector."""
        data = wrap(limbs(self._code.encode(values, self._n_terms)) + self._offset).tobytes()
        return [
            int.from_bytes(data[start : start + self._n_bytes], "little")
            for start in range(0, len(data), self._n_bytes)
        ]

    def unpack(self, plaintexts: list[int], size: int, n_added: int) -> Array:
        """Return the vector in the sum of `n_added` clients' plaintexts."""
        if any(plaintext.bit_length() > 8 * self._n_bytes for plaintext in plaintexts):
            raise ClientError("The decrypted total is garbled: a client sent a wrong ciphertext.")
        data = b"".join(plaintext.to_bytes(self._n_bytes, "little") for plaintext in plaintexts)
        words = self._code.from_bytes(data)[:size]
        return self._code.decode(wrap(limbs(words) - n_added * self._offset))


def _library(module: str) -> Any:
    return import_extra(module, "crypto", "Paillier")
