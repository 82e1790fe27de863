"""Random streams that depend on the seed and on whose they are, and on nothing else."""

import hashlib
import json
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state


def draw_seed(random_state: Any) -> int:
    """Turn an estimator's `random_state` into the one integer that all streams derive from."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def stream(seed: int, *keys: str | int) -> np.random.Generator:
    """Return the stream for `keys`, such as a client's name and a round. Not for secrets."""
    digest = hashlib.sha256(json.dumps([seed, *keys]).encode()).digest()
    # The words into which NumPy would split the digest as one integer, which it does slowly.
    words = np.frombuffer(digest[::-1], "<u4")
    return np.random.Generator(np.random.PCG64(words if words[-1] else np.trim_zeros(words, "b")))


def lazy_stream(seed: int, *keys: str | int) -> np.random.Generator:
    """Return `stream`, seeded only when it is first used. Seeding can outlast an update."""
    rng = _Unseeded(_PLACEHOLDER)
    rng.keys = seed, *keys
    return rng


_PLACEHOLDER = np.random.PCG64(0)


class _Seeded(np.random.Generator):
    keys: tuple[Any, ...]


class _Unseeded(_Seeded):
    def __getattribute__(self, name: str) -> Any:
        self.__class__ = _Seeded  # type: ignore[assignment]
        np.random.Generator.__init__(self, stream(*self.keys).bit_generator)
        return getattr(self, name)
