"""The privacy that several runs on the same rows have spent together.

Gaussian runs compose exactly, by adding μ², the squared ratio of sensitivity to noise. The ε of
each Laplace run is added to the ε that this gives.
"""

import math
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

from skfedfs._phrases import counted
from skfedfs.federation import gaussian_epsilon, gaussian_multiplier

#: A run's ε and δ. With δ = 0 its noise is Laplace, and else Gaussian, calibrated to just these.
Cost: TypeAlias = tuple[float, float]


@dataclass(frozen=True)
class Spending:
    """What the runs with noise add up to, and how many runs uploaded without any."""

    mu_squared: float = 0.0
    laplace: float = 0.0
    #: The largest δ of any run, at which totals are stated unless a policy names one.
    delta: float = 0.0
    n_without_noise: int = 0

    def plus(self, cost: Cost | None) -> Self:
        """Add a run, which has no noise if `cost` is None."""
        if cost is None:
            return replace(self, n_without_noise=self.n_without_noise + 1)
        epsilon, delta = cost
        if not delta:
            return replace(self, laplace=self.laplace + epsilon)
        more = gaussian_multiplier(epsilon, delta) ** -2
        return replace(self, mu_squared=self.mu_squared + more, delta=max(self.delta, delta))

    def epsilon(self, delta: float) -> float:
        """Return the ε at `delta` of the runs with noise."""
        if not self.mu_squared:
            return self.laplace
        if not delta:
            return math.inf
        return self.laplace + gaussian_epsilon(self.mu_squared**-0.5, delta)

    def room(self, limit: float, delta: float) -> float:
        """Return the largest ε of one more run at `delta` that keeps the total within `limit`."""
        if self.epsilon(delta) >= limit:
            return 0.0
        if not self.mu_squared:
            return limit - self.laplace
        left = gaussian_multiplier(limit - self.laplace, delta) ** -2 - self.mu_squared
        return gaussian_epsilon(left**-0.5, delta) if left > 0 else 0.0

    def summary(self, delta: float | None = None) -> str:
        """Say what has been spent, and never that nothing has if a run went without noise."""
        delta = (delta or self.delta) if self.mu_squared else 0.0
        total = f"epsilon {self.epsilon(delta):.4g}, delta {delta:g}"
        if not (n_runs := self.n_without_noise):
            return f"Privacy spent so far: {total}."
        return f"No privacy guarantee covers these rows: {counted(n_runs, 'run')} had no noise." + (
            f" Those with noise spent {total}." if self.epsilon(delta) else ""
        )


def rounded_down(epsilon: float) -> str:
    """Spell what is left of a budget in three digits, so that asking for that much succeeds."""
    if epsilon < 1e-6:
        return "0"
    unit = 10.0 ** (math.floor(math.log10(epsilon)) - 2)
    return f"{math.floor(epsilon / unit + 1e-9) * unit:.3g}"
