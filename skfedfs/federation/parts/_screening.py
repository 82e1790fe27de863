"""Leaving out uploads that stand far from the others."""

from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from skfedfs._utils import Array
from skfedfs._validation import NON_NEGATIVE, Interval
from skfedfs.federation.parts._defence import MIN_UPLOADS, Defence, Uploads, polar

_MAD_TO_DEVIATION = 1.4826
#: The weight that a client's earlier updates keep in its trend when a new one comes.
_INERTIA = 0.8
#: The same for its earlier responses. One alone is too noisy to tell a flipped sign every time.
_RESPONSE_INERTIA = 0.5
#: The share of `tolerance` that is allowed where honest model updates seldom fall below zero.
_STRICT = 0.25
#: Trends are worked out for this many entries at a time.
_BLOCK = 2**16


class Screening(Defence):
    """Leave out uploads that are far too long or point away from the consensus.

    Both references are medians, so fewer than half of the clients cannot drag them. A client is
    tested afresh in every round. Under encryption the totals of clusters are tested instead.

    As a model converges, the updates of skewed clients cancel out and no consensus is left. So
    model updates get a third test, which does not depend on a client's labels: when the model
    moves one way, an honest update shifts the other way, as a gradient step does on a convex
    loss. A client whose recent updates have shifted along with the model is left out. One that
    changes its ways shows in this test after some rounds.

    Parameters
    ----------
    max_norm_ratio : float, default=3.0
        Leave out an upload whose norm is more than this many times the median norm.
    min_cosine : float, default=0.0
        Leave out an upload whose cosine to the consensus is below this. The consensus is the
        geometric median of the directions of the other uploads.
    tolerance : float, default=3.0
        Where honest clients may disagree in sign, as with model updates or noisy uploads, the
        cosine must also lie this many robust standard deviations below the median cosine.
        The third test allows a quarter as many, and so does the cosine of a client's first
        model update, which that test cannot judge.
    max_weight_ratio : float, default=5.0
        A claimed row count can lie too, so it counts as at most this many times the median.

    Examples
    --------
    >>> from skfedfs.federation import Federation, Screening
    >>> Federation(screening=Screening(max_norm_ratio=5.0))
    Federation(screening=Screening(max_norm_ratio=5.0))
    """

    _parameter_constraints = {
        "max_norm_ratio": [Interval(Real, 1, None, closed="left")],
        "min_cosine": [Interval(Real, -1, 1, closed="both")],
        "tolerance": [NON_NEGATIVE],
        "max_weight_ratio": [Interval(Real, 1, None, closed="left")],
    }

    def __init__(
        self,
        *,
        max_norm_ratio: float = 3.0,
        min_cosine: float = 0.0,
        tolerance: float = 3.0,
        max_weight_ratio: float = 5.0,
    ) -> None:
        self.max_norm_ratio = max_norm_ratio
        self.min_cosine = min_cosine
        self.tolerance = tolerance
        self.max_weight_ratio = max_weight_ratio

    def _judge(self, uploads: Uploads, memory: dict[str, Any]) -> None:
        plan, responses = uploads.plan, None
        if plan.nature == "step" and plan.averaged:
            trends = memory.setdefault("trends", Trends())
            responses = trends.responses(uploads.senders, uploads.vectors)
            uploads.observers.append(trends.advance)
        signed = plan.nature != "level" or plan.release is not None
        uploads.weights = self._capped(uploads.weights)
        uploads.leave_out(
            self._suspects(uploads.vectors, uploads.n_rows, signed=signed, responses=responses)
        )

    def _capped(self, weights: Array) -> Array:
        return np.minimum(weights, self.max_weight_ratio * np.median(weights))

    def _suspects(
        self, vectors: Array, n_rows: Array, *, signed: bool, responses: Array | None = None
    ) -> dict[int, str]:
        """Return the rows of `vectors` to leave out, each with the reason.

        A sum or a model update may honestly grow with the rows behind it. So, with `signed`,
        the allowed norm grows with a row count above the median, up to the cap on weights.
        `responses` are those of `Trends`, for model updates.
        """
        lengths, directions = polar(vectors)
        heard = np.flatnonzero(lengths > 0)  # a client with nothing to say sends zeros
        if len(heard) < MIN_UPLOADS:
            return {}
        ratios = lengths[heard] / np.median(lengths[heard])
        allowed = np.full(len(heard), float(self.max_norm_ratio))
        cosines = _cosines_to_consensus(directions[heard])
        floors = np.full(len(heard), float(self.min_cosine))
        if signed:
            allowed *= np.maximum(1, self._capped(n_rows)[heard] / np.median(n_rows))
            untried = responses is not None and np.isnan(responses[heard])
            leeway = self.tolerance * np.where(untried, _STRICT, 1.0)
            floors = np.minimum(floors, _below_the_rest(cosines, leeway))

        suspects = {}
        tests = zip(heard.tolist(), ratios, allowed, cosines, floors, strict=True)
        for row, ratio, limit, cosine, floor in tests:
            if ratio > limit:
                suspects[row] = f"norm {ratio:.3g} times the median"
            elif cosine < floor - 1e-12:
                suspects[row] = f"cosine {cosine:.2f} to the consensus"
        if responses is not None and np.isfinite(responses).sum() >= MIN_UPLOADS:
            least = _below_the_rest(responses[np.isfinite(responses)], self.tolerance * _STRICT)
            for row in np.flatnonzero(responses < min(0.0, float(least)) - 1e-12).tolist():
                reason = f"shifts along with the model, at cosine {-responses[row]:.2f}"
                suspects.setdefault(row, reason)
        return suspects


@dataclass
class Trends:
    """Running means of each sender's model updates, and of the models that they started from."""

    _model: Array | float = 0.0  # as the sum of the steps so far
    _means: dict[str, tuple[Array, Array]] = field(default_factory=dict)
    _responses: dict[str, float] = field(default_factory=dict)

    def responses(self, senders: list[str], updates: Array) -> Array:
        """Return a running mean of the cosine between each shift and the reverse of the model's.

        It is NaN for a new sender, and where either has not moved. The updates are then noted.
        """
        model = np.broadcast_to(self._model, updates.shape[1:])
        cosines = np.full(len(senders), np.nan)
        for start in range(0, len(senders), step := max(1, _BLOCK // updates.shape[1])):
            rows = slice(start, start + step)
            cosines[rows] = self._note(senders[rows], updates[rows], model)
        for row in np.flatnonzero(~np.isnan(cosines)).tolist():
            earlier = self._responses.get(senders[row], cosines[row])
            cosines[row] += _RESPONSE_INERTIA * (earlier - cosines[row])
            self._responses[senders[row]] = cosines[row]
        return cosines

    def _note(self, senders: list[str], updates: Array, model: Array) -> Array:
        """Take the updates into the running means, and return this round's cosines."""
        known = [self._means.get(s, (u, model)) for s, u in zip(senders, updates, strict=True)]
        usual, origins = np.array(known).swapaxes(0, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            shifts, returns = updates - usual, origins - model
            (moved, along), (left, back) = polar(shifts), polar(returns)
            usual, origins = updates - _INERTIA * shifts, model + _INERTIA * returns
        # Copies, so that a sender that is not heard again holds no whole block in memory.
        for sender, update, origin in zip(senders, usual, origins, strict=True):
            self._means[sender] = update.copy(), origin.copy()
        return np.where((moved > 0) & (left > 0), np.einsum("ij,ij->i", along, back), np.nan)

    def advance(self, updates: Array, weights: Array) -> None:
        """Move the model by the average of the updates that passed."""
        if len(updates):
            self._model = self._model + weights / weights.sum() @ updates


def _below_the_rest(values: Array, deviations: Array | float) -> Array:
    """Return the value that lies so many robust standard deviations below the median."""
    centre = np.median(values)
    return centre - deviations * _MAD_TO_DEVIATION * np.median(np.abs(values - centre))


def _cosines_to_consensus(directions: Array) -> Array:
    """Compare each unit vector with the geometric median, less its own part in that median."""
    gram = directions @ directions.T
    weights = np.full(len(gram), 1 / len(gram))
    for _ in range(30):  # Weiszfeld's iteration, on the weights that make up the median
        pull = gram @ weights
        weights = 1 / np.sqrt(np.maximum(1 - 2 * pull + weights @ pull, 1e-6))
        weights /= weights.sum()
    pull = gram @ weights
    others = np.sqrt(np.maximum(weights @ pull - 2 * weights * pull + weights**2, 1e-24))
    return np.clip((pull - weights) / others, -1, 1)
