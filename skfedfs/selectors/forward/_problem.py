"""The public choices of an exact forward selection, and the sizes of message that follow."""

from dataclasses import dataclass

import numpy as np

from skfedfs._utils import Array
from skfedfs.federation import Setting
from skfedfs.selectors.forward._greedy import Constraints

#: Up to this many terms, the whole Gram matrix in the clear costs less than further rounds.
_NARROW = 400
#: The number of picks to plan for when the search stops by itself.
TYPICAL_PICKS = 50
#: The server keeps at most this many batches of Gram columns that it has not used.
HELD_BATCHES = 3


@dataclass(frozen=True, eq=False)
class ForwardDesign:
    """The public choices of a fit, from which both sides derive every message."""

    setting: Setting
    limits: Constraints
    #: Each column's group, numbered from 0.
    groups: Array
    ridge: float
    scale: bool
    focus: float
    gram: str
    site_effects: str
    terms: str

    @property
    def blocked(self) -> bool:
        """Whether a pick can bring more than one term."""
        return self.terms != "linear" or self.groups.max() + 1 < len(self.groups)

    @property
    def terms_per_column(self) -> int:
        """About how many terms a column has of its own."""
        return 1 if self.terms == "linear" else 3

    @property
    def expected_picks(self) -> int:
        """The number of picks to plan for."""
        limits = self.limits
        n_picks = limits.n_picks or TYPICAL_PICKS + len(limits.included)
        if limits.costs is None:
            return n_picks
        return min(n_picks, int((np.sort(limits.costs).cumsum() <= limits.budget).sum()) + 1)

    @property
    def whole(self) -> bool:
        """Whether the first sums carry the whole Gram matrix."""
        if self.gram != "auto":
            return self.gram == "whole"
        # Batches come to about two columns a pick, and the whole matrix to half of all columns.
        width = self.setting.n_features
        if width <= 4 * self.expected_picks:
            return True
        return width * self.terms_per_column <= _NARROW and not self.setting.encrypted

    def batch_size(self, n_picked: int = 0) -> int:
        """Return how many Gram columns to ask for at once."""
        wanted = max(1, self.expected_picks - (n_picked if self.limits.n_picks else 0))
        if self.setting.encrypted:  # a column asked for in vain costs more than a round
            return min(wanted, 32) * self.terms_per_column
        return min(wanted + wanted // 2 + 8, 128) * self.terms_per_column
