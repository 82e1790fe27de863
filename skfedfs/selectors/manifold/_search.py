"""What the two searches share. Each works on a stack of clients, in single precision."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skfedfs._utils import Array

#: Scores candidates of shape (clients, population, length). Lower is better.
Fitness: TypeAlias = Callable[[Array], Array]

#: The places at which a draw may start in a table of random numbers.
_PLACES = 2**17
#: The entries of the candidates in a full stack. More would no longer stay in the cache.
STACK_ENTRIES = 2**17


class SearchResult(NamedTuple):
    """Each client's best candidate, and its fitness."""

    best: Array
    value: Array


def draw_places(rng: np.random.Generator, count: int) -> Array:
    """Draw all the randomness of one client's search: a place in a table for each of its draws."""
    return rng.integers(_PLACES, size=count)


def windows(distribution: str, size: int) -> Array:
    """Return a row of `size` independent numbers, "normal" or "uniform", for each place.

    The rows are overlapping runs of one fixed table. Copying is far quicker than drawing.
    """
    return sliding_window_view(_table(distribution, (_PLACES + size).bit_length()), size)


@lru_cache(maxsize=4)
def _table(distribution: str, bits: int) -> Array:
    rng = np.random.default_rng(0)
    if distribution == "normal":
        return rng.standard_normal(2**bits, np.float32)
    return rng.random(2**bits, np.float32)


def first_rows(n_clients: int, size: int) -> Array:
    """Return, as a column, where each client's `size` rows start once the stack is flattened."""
    return size * np.arange(n_clients)[:, None]
