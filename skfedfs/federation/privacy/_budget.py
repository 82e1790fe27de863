"""One budget for several steps: splitting it, and adding the parts up again.

What adds up is a guarantee's load: μ² for Gaussian noise, and ε for Laplace noise.
"""

from collections.abc import Sequence

from sklearn.base import clone

from skfedfs.federation.engine._random import stream
from skfedfs.federation.parts._federation import Federation
from skfedfs.federation.privacy._accounting import gaussian_epsilon, gaussian_multiplier
from skfedfs.federation.privacy._differential import PrivacySpent


def portion(federation: Federation, share: float, place: int) -> Federation:
    """Return a clone that spends `share` of the budget, for the step at `place` among several."""
    part = clone(federation)
    if (privacy := part.privacy) is not None and share < 1:
        privacy._check()
        whole = privacy._spent(1.0, 1)
        privacy.epsilon = _epsilon(share * load_of(whole), whole)
        if privacy.test_seed is not None:  # or else all steps would draw the same noise
            privacy.test_seed = int(stream(int(privacy.test_seed), "step", place).integers(2**31))
    return part


def load_of(spent: PrivacySpent) -> float:
    """Return what a guarantee adds to others of its kind."""
    if spent.mechanism == "laplace":
        return spent.epsilon
    return gaussian_multiplier(spent.epsilon, spent.delta) ** -2


def composed(parts: Sequence[PrivacySpent], load: float | None = None) -> PrivacySpent:
    """Return the guarantee of all `parts`, at their largest δ.

    `load` is that of the row which bears most, if no row is in all of them.
    """
    if len({each.mechanism for each in parts}) > 1:
        raise ValueError(
            "Some steps add Gaussian noise and some Laplace noise, which have no exact total. Use "
            "federate(estimator, federation) to give all of them one budget."
        )
    if len(parts) == 1:
        return parts[0]
    total = max(parts, key=lambda each: each.delta)
    epsilon = _epsilon(sum(map(load_of, parts)) if load is None else load, total)
    # Without the last digits, the parts of a budget add up to the number that was given.
    return total._replace(
        epsilon=float(f"{epsilon:.10g}"), contributors=max(each.contributors for each in parts)
    )


def _epsilon(load: float, like: PrivacySpent) -> float:
    return load if like.mechanism == "laplace" else gaussian_epsilon(load**-0.5, like.delta)
