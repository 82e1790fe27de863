"""What both sides compute alike in the secure sum that survives dropouts."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property

from skfedfs.federation.engine._halves import Arrays
from skfedfs.federation.engine._packet import digest_of
from skfedfs.federation.privacy._primitives import (
    SEAL_BYTES,
    SEED_BYTES,
    KeyPair,
    derive,
)
from skfedfs.federation.privacy._vector_layout import Mask

STEPS = ("keys", "share", "mask", "confirm", "unmask")
ABORT = "abort"

#: The rows of a client's fresh keys: the public keys for messages to it and for pairwise masks,
#: and a fingerprint of the seed of its self mask.
MESSAGE_KEY, MASK_KEY, SELF_MASK = range(3)
#: A share of the self mask's seed, then one of the pairwise key's, sealed for their holder.
PARCEL_BYTES = 2 * SEED_BYTES + SEAL_BYTES


def fingerprint(seed: bytes) -> bytes:
    """Return a public value by which a rebuilt seed can be checked."""
    return derive(seed, b"fingerprint")


@dataclass(frozen=True)
class Roster:
    """The public facts of one secure sum. Parties who disagree on them share no key."""

    number: int
    members: list[str]
    threshold: int
    request: str = ""

    def answering(self, request: Arrays) -> "Roster":
        """Add the method's request to the facts, so that masks cancel only if all got the same.

        A coordinator could otherwise ask all but one client for something that it can predict.
        """
        return replace(self, request=digest_of(request))

    @cached_property
    def places(self) -> dict[str, int]:
        """Each member's position."""
        return {name: place for place, name in enumerate(self.members)}

    def purpose(self, what: str) -> bytes:
        """Return the label under which a key for `what` is derived."""
        return self._digest + what.encode()

    def self_mask(self, seed: bytes) -> Mask:
        """Return the mask that a client alone adds."""
        return Mask(derive(seed, self.purpose("self mask")))

    def pair_mask(self, own: str, pair: KeyPair, peer: str, key: bytes) -> Mask:
        """Return the mask of `own` for `peer`, which cancels that of `peer` for `own`."""
        shared = pair.agree(key, self.purpose("pair mask"))
        return Mask(shared, added=self.places[own] < self.places[peer])

    @cached_property
    def _digest(self) -> bytes:
        facts = [self.number, self.members, self.threshold, self.request]
        return hashlib.sha256(json.dumps(["skfedfs secure sum 3", *facts]).encode()).digest()
