"""Which rows of each client a stage uses."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from skfedfs._utils import Array
from skfedfs.federation.engine._random import stream


@dataclass(frozen=True)
class Fold:
    """Which rows of each client a stage uses: by default, all.

    Either part `number` of `count` is set aside at every client, or the whole of `client` is. The
    stage uses the other rows or, with `held_out`, those.
    """

    number: int = 0
    count: int = 0
    client: str | None = None
    held_out: bool = False

    def rows(self, name: str, n_rows: int) -> Array:
        """Return the positions of the rows that the client `name` uses.

        No seed and no value has a say, for a coordinator that chose folds could isolate a row.
        """
        aside = np.full(n_rows, name == self.client)
        if self.count:
            rng = stream(0, "folds", name)
            aside = (rng.permutation(n_rows) + rng.integers(self.count)) % self.count == self.number
        return np.flatnonzero(aside == self.held_out)

    def size(self, name: str, n_rows: int) -> int:
        """Count those rows."""
        if self.count:
            return _size(self, name, n_rows)
        return n_rows * ((name == self.client) == self.held_out)

    def takes(self, name: str) -> bool:
        """Tell whether the client `name` has a part in this fold, if it has rows enough."""
        return bool(self.count) or (name == self.client) == self.held_out

    @property
    def training(self) -> "Fold":
        """The rows that are not set aside."""
        return replace(self, held_out=False) if self.held_out else self


@lru_cache(maxsize=2**14)
def _size(fold: Fold, name: str, n_rows: int) -> int:
    return len(fold.rows(name, n_rows))
