"""Differential privacy for one row replaced."""

import os
import warnings
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from skfedfs._utils import Array
from skfedfs._validation import COUNT, POSITIVE, Interval, StrOptions
from skfedfs.federation.engine._halves import Release
from skfedfs.federation.engine._random import stream
from skfedfs.federation.parts._part import Part
from skfedfs.federation.privacy._accounting import gaussian_epsilon, gaussian_multiplier
from skfedfs.federation.privacy._noise import GRID, gaussian_share, laplace_share, snap


class PrivacyWarning(UserWarning):
    """A guarantee is weaker than it looks, or its noise is expected to drown the signal."""


class PrivacySpent(NamedTuple):
    """The guarantee that a fit gave each row, as found in an estimator's `privacy_spent_`.

    Attributes
    ----------
    epsilon, delta : float
        The budget spent by the client that was asked most often, over all rounds.
    mechanism : {"gaussian", "laplace"}
        The kind of noise.
    contributors : int
        How many clients' shares of noise the guarantee relies on. At 1, every client protects
        its rows by itself.
    """

    epsilon: float
    delta: float
    mechanism: str
    contributors: int


class DifferentialPrivacy(Part):
    """Add noise so that a whole fit is (ε, δ)-private for any one row being replaced.

    The estimator switches to an algorithm whose sensitivity follows from public bounds. Row
    counts, column names and the set of labels are treated as public. Noise comes from the
    operating system, never from `random_state`.

    Parameters
    ----------
    epsilon : float, default=1.0
        The budget for the whole fit, all rounds together.
    delta : float, default=1e-5
        The slack of the Gaussian mechanism. Keep it well below one over the number of rows.
    mechanism : {"auto", "gaussian", "laplace"}, default="auto"
        "auto" is Laplace if `delta` is 0 and Gaussian otherwise. Laplace spends no δ.
    min_contributors : int, default=None
        Under encryption each client adds only a share of the noise, sized so that this many
        shares make the whole. None means all who take part in a total: that protects against the
        server, but less against a peer, who knows its own share, and no total is revealed after
        a dropout. Without encryption every client adds the whole noise.
    test_seed : int, default=None
        Makes the noise repeatable, which voids the guarantee. For tests and examples only; a
        real site refuses it.

    Examples
    --------
    >>> from skfedfs.federation import DifferentialPrivacy, Federation, SecureSum
    >>> private = Federation(privacy=DifferentialPrivacy(epsilon=1.0), encryption=SecureSum())
    >>> private.get_params()["privacy__delta"]
    1e-05
    """

    _parameter_constraints = {
        "epsilon": [POSITIVE],
        "delta": [Interval(Real, 0, 1, closed="left")],
        "mechanism": [StrOptions({"auto", "gaussian", "laplace"})],
        "min_contributors": [COUNT, None],
        "test_seed": [Integral, None],
    }

    def __init__(
        self,
        epsilon: float = 1.0,
        delta: float = 1e-5,
        *,
        mechanism: str = "auto",
        min_contributors: int | None = None,
        test_seed: int | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.delta = delta
        self.mechanism = mechanism
        self.min_contributors = min_contributors
        self.test_seed = test_seed

    @property
    def _mechanism(self) -> str:
        if self.mechanism == "auto":
            return "gaussian" if self.delta else "laplace"
        return self.mechanism

    def _check(self) -> None:
        super()._check()
        if self._mechanism == "gaussian" and self.delta == 0:
            raise ValueError("Gaussian noise needs delta > 0. For delta = 0 use Laplace noise.")

    def _warn_if_weak(self, n_rows: int) -> None:
        if self.test_seed is not None:
            warnings.warn(
                "test_seed makes the privacy noise predictable, so this fit is not private.",
                PrivacyWarning,
                stacklevel=2,
            )
        if self._mechanism == "gaussian" and self.delta * n_rows >= 1:
            warnings.warn(
                f"delta={self.delta:g} is not below one over the {n_rows} rows, so the guarantee "
                "would allow some rows to be published whole. Choose a smaller delta.",
                PrivacyWarning,
                stacklevel=2,
            )

    def _scale(self, release: Release, size: int = 0) -> float:
        """Return σ of the Gaussian noise, or b of the Laplace noise, that `release` needs."""
        if self._mechanism == "laplace":
            # A share of Laplace noise is often finer than the grid, so rounding can move each of
            # the `size` entries by one more step, which costs up to GRID of the budget.
            epsilon = self.epsilon * release.share - size * GRID
            if epsilon <= 0:
                raise ValueError("epsilon is too small for Laplace noise on so many entries.")
            return release.l1 / epsilon
        multiplier = gaussian_multiplier(float(self.epsilon), float(self.delta))
        return release.l2 * multiplier / np.sqrt(release.share)

    def _variance(self, release: Release) -> float:
        return self._scale(release) ** 2 * (2 if self._mechanism == "laplace" else 1)

    def _perturb(
        self, values: Array, release: Release, contributors: int, key: tuple[str, int]
    ) -> Array:
        """Add one of `contributors` shares of the noise."""
        source = os.urandom if self.test_seed is None else stream(int(self.test_seed), *key).bytes
        draw = laplace_share if self._mechanism == "laplace" else gaussian_share
        scale = self._scale(release, values.size)
        return snap(values + draw(values.size, scale, contributors, source), scale)

    def _spent(self, share: float, contributors: int) -> PrivacySpent:
        """Return the guarantee after releases whose shares of the budget add up to `share`."""
        epsilon, delta = float(self.epsilon), float(self.delta)
        if self._mechanism == "laplace":
            return PrivacySpent(epsilon * min(1.0, share + 1e-12), 0.0, "laplace", contributors)
        if share < 1 - 1e-9:
            epsilon = gaussian_epsilon(gaussian_multiplier(epsilon, delta) / np.sqrt(share), delta)
        return PrivacySpent(epsilon, delta, "gaussian", contributors)
