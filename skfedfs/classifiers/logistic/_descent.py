"""The server's descent on all problems at once: Newton's method, or L-BFGS on gradients alone."""

from collections.abc import Generator

import numpy as np

from skfedfs._utils import Array
from skfedfs.classifiers.logistic._likelihood import cut, solved
from skfedfs.classifiers.logistic._penalty import TunedPenalty, tuned_precisions
from skfedfs.federation import Arrays, Total

#: What a request asks for beside the gradients, or with PAIRS in their place.
NOTHING, DIAGONAL, HESSIAN, PAIRS = range(4)
#: The rounds after which penalties are tuned: with Hessians, and with their diagonals.
_TUNING = {True: range(6), False: range(2, 15, 2)}
#: Tuning ends early once its step would gain less than this, and no precision moves by a fifth.
_TUNED = 0.2
_UPDATES_PER_ROUND = 3
#: The shift of the pooled intercept is found once its step is this short.
_SHIFTED = 0.02
_MEMORY = 20
#: A Hessian is used again until the weights have moved this many standard errors. One that only
#: guides a tuned fit lasts for this many roots of the loss, which is about a third of a logit.
_DRIFT = {False: 0.01, True: 0.15}
#: It is also renewed once the log of a precision has moved this far.
_PRECISION_DRIFT = 0.3


def unpacked(triangles: Array, size: int) -> Array:
    """Return the symmetric matrices whose lower triangles these are."""
    rows, columns = np.tril_indices(size)
    places = np.empty((size, size), dtype=np.intp)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return triangles.take(places, axis=1)


class Descent:
    """Minimises each problem's loss plus penalty · w² / 2, with one point tried in a round.

    Parameters
    ----------
    labels : ndarray of shape (n_problems, n_outputs)
    weights : ndarray of shape (n_problems, n_outputs, n_terms + 1)
        Where to start.
    penalty : ndarray of shape (n_terms,), or TunedPenalty
    precisions : ndarray of shape (n_problems,), or None
        The penalty on the intercepts that each site adds, if it does.
    free : ndarray of shape (n_problems,), or None
        Which of the precisions are tuned. With it `shifts` are found too: what must be added to the
        intercepts for the mean risk to be right without the sites' own.
    """

    def __init__(
        self,
        labels: Array,
        weights: Array,
        penalty: Array | TunedPenalty,
        precisions: Array | None,
        free: Array | None = None,
    ) -> None:
        self.labels, self._shape = labels, weights.shape[1:]
        self.weights = weights.reshape(len(labels), -1).copy()
        self.precisions, self._free = precisions, free
        self.shifts = np.zeros(labels.shape)
        self._tuner = penalty if isinstance(penalty, TunedPenalty) else None
        self._penalty = self._spread(
            penalty.values if isinstance(penalty, TunedPenalty) else penalty
        )
        self._tuning = self._tuner is not None or free is not None
        self.losses = np.zeros(len(labels))
        self._wishes, self._moves = np.zeros((2, len(labels)))
        #: Whether the last run solved every problem, and whether it had whole Hessians.
        self.converged = self.newton = False

    def run(self, newton: bool, tolerance: float, most: int) -> Generator[Arrays, Total, None]:
        """Yield up to `most` requests, until no step would gain more than `tolerance`."""
        count, size = self.weights.shape
        self.newton, self._open = newton, np.arange(count)
        self._gradients, self._steps = np.zeros((2, count, size))
        self._curvatures = np.zeros((count, size, size) if newton else (count, size))
        self._lengths, self._sites = np.ones(count), np.zeros((3, count))
        self._pairs: list[tuple[Array, Array]] = []
        self._comparable = np.zeros(count, dtype=bool)
        self._drifts = np.full((2, count), np.inf)
        for number in range(most):
            if not len(at := self._open):
                break
            tunes = self._tuning and number in _TUNING[newton]
            wanted = self._stale() if newton else tunes or number % 4 == 0
            asked = NOTHING if not wanted else HESSIAN if newton else DIAGONAL
            total = yield self._request(asked)
            accepted = self._move(total.arrays, first=number == 0)
            self._drifts[:, at[accepted & wanted]] = 0.0
            levels = self._shift(total.arrays, accepted)
            calm = tunes and self._tune(total.n_clients, accepted)
            slopes = self._gradients[at] + self._penalty[at] * self.weights[at]
            self._steps[at] = -self._solve(slopes)
            gains = -np.einsum("ps,ps->p", slopes, self._steps[at])
            if self._tuning:
                self._tuning = number < _TUNING[newton][-1] and not (calm and gains.max() < _TUNED)
                continue
            done = (gains < tolerance) & (np.abs(levels).max(axis=1) < _SHIFTED)
            self._close(done, stalled=self._lengths[at] < 1e-9)
        self.converged = not len(self._open)

    def covariances(self) -> Array:
        """Return the inverse of each penalised Hessian, after a run of Newton's method."""
        return np.linalg.inv(self._penalised(np.arange(len(self.labels))))

    def ask_for_pairs(self) -> Arrays:
        """Return the request for all problems' `pair_products`, after a run."""
        self._open, self._steps = np.arange(len(self.labels)), np.zeros_like(self._steps)
        return self._request(PAIRS)

    def _spread(self, penalty: Array) -> Array:
        """Give every output the penalty of each term, and its constant none."""
        spread = np.zeros((len(self.labels), *self._shape))
        spread[:, :, :-1] = penalty[..., None, :]
        return spread.reshape(len(spread), -1)

    def _stale(self) -> bool:
        """Tell whether the next point is too far from where a problem's Hessian was taken."""
        at, tuned = self._open, self._tuner is not None
        steps = self._lengths[at, None] * self._steps[at]
        squares = np.einsum("ps,ps->p", steps, (self._curvatures[at] @ steps[:, :, None])[:, :, 0])
        self._drifts[0, at] += np.sqrt(np.abs(squares) / (self.losses[at] + 1 if tuned else 1))
        weights, precisions = np.abs(self._drifts[:, at]).max(axis=1)
        return bool(weights > _DRIFT[tuned] or precisions > _PRECISION_DRIFT)

    def _request(self, curvature: int) -> Arrays:
        at = self._open
        self._tried = self.weights[at] + self._lengths[at, None] * self._steps[at]
        request = {"labels": self.labels[at], "weights": self._tried.reshape(-1, *self._shape)}
        request["curvature"] = np.array(float(curvature))
        if self.precisions is not None:
            request["precisions"] = self.precisions[at]
        return request if self._free is None else request | {"shifts": self.shifts[at]}

    def _move(self, sums: Arrays, first: bool) -> Array:
        """Go to each point that was tried if it is better, or else shorten the step to it."""
        at, tried, gradients = self._open, self._tried, sums["gradients"]
        step, penalty, before = tried - self.weights[at], self._penalty[at], self._gradients[at]
        charged = np.einsum("ps,ps->p", penalty * step, tried - step / 2)
        change = sums["losses"] - self.losses[at] + charged
        # Where rounding hides the change of the loss, the slopes at both ends still tell it.
        by_slope = np.einsum("ps,ps->p", step, gradients + before) / 2 + charged
        change = np.where(np.abs(change) < 1e-10 * self.losses[at], by_slope, change)
        better = first | (change <= 0)
        slope = np.einsum("ps,ps->p", step, before + penalty * self.weights[at])
        least = -slope / np.maximum(2 * (change - slope), 1e-300)  # of the parabola through both
        self._lengths[at] = np.where(better, 1.0, self._lengths[at] * least.clip(0.2, 0.5))
        if not (first or self.newton):
            pair = step * self._comparable[at, None], gradients - before + penalty * step
            self._pairs = [*self._pairs[1 - _MEMORY :], pair]
        moved = at[better]
        self._comparable[moved] = True
        self.weights[moved], self._gradients[moved] = tried[better], gradients[better]
        self.losses[moved] = sums["losses"][better]
        if "sites" in sums:
            self._sites[:, moved] = sums["sites"][:, better]
        if "curvature" in sums and self.newton:
            self._curvatures[moved] = unpacked(sums["curvature"][better], tried.shape[1])
        elif "curvature" in sums:
            self._curvatures[moved] = sums["curvature"][better].clip(min=0)
        return better

    def _shift(self, sums: Arrays, accepted: Array) -> Array:
        """Take a step of Newton's method for the `shifts`, and return it."""
        if "pooled" not in sums:
            return np.zeros((len(accepted), 1))
        gradient, hessian = sums["pooled"][:, :, :1], sums["pooled"][:, :, 1:]
        ridge = 1e-9 * hessian.max(axis=(1, 2), keepdims=True) + 1e-100
        step = cut(solved(hessian, ridge, gradient))[:, :, 0]
        # A point that was refused says nothing of the shift, unless it was as good as the last.
        useful = accepted | (self._lengths[self._open] < 1e-2)
        self.shifts[self._open[useful]] -= step[useful]
        return step

    def _tune(self, n_sites: int, accepted: Array) -> bool:
        """Tune the penalties on the quadratic model of the loss. Tell if the precisions stay."""
        if self._tuner is not None:
            self._tune_penalty(self._tuner)
        if self._free is None or self.precisions is None:
            return True
        wishes = np.log(tuned_precisions(self.precisions, self._sites, n_sites) / self.precisions)
        wishes *= self._free & accepted
        # If the last move went too far, the fixed point lies between, where the secant says.
        back = wishes * self._wishes < 0
        shares = np.where(back, self._moves / np.where(back, self._wishes - wishes, 1), 1)
        self._wishes, self._moves = wishes, wishes * shares
        better = self.precisions * np.exp(self._moves)
        self.losses += (better - self.precisions) * self._sites[0] / 2  # or less, once u has moved
        self.precisions = better
        self._drifts[1] += self._moves
        self._comparable &= np.abs(self._moves) < 0.05
        return np.abs(self._moves).max() < 0.2

    def _tune_penalty(self, tuner: TunedPenalty) -> None:
        old, shape = self._penalty, (len(self.labels), *self._shape)
        if self.newton:
            pull = self._curvatures @ self.weights[:, :, None] - self._gradients[:, :, None]
        else:
            pull = self.weights * (self._curvatures + old)
        for _ in range(_UPDATES_PER_ROUND):
            if self.newton:
                inverse = self.covariances()
                weights, variances = inverse @ pull, np.einsum("pii->pi", inverse)
            else:
                variances = 1 / np.maximum(self._curvatures + self._penalty, 1e-100)
                weights = pull * variances
            determined = (1 - self._penalty * variances).clip(0, 1)
            tuner.update(
                *(a.reshape(shape)[..., :-1].sum(axis=1) for a in (weights**2, determined))
            )
            self._penalty = self._spread(tuner.values)
        more = self._penalty - old
        self._pairs = [(step, change + more * step) for step, change in self._pairs]

    def _penalised(self, at: Array) -> Array:
        hessians, (n_outputs, width) = self._curvatures[at], self._shape
        if n_outputs > 1:
            # Adding one number to all classes' intercepts changes no probability, and the solution
            # has none of it. So that direction can be given any curvature.
            constants = hessians[:, width - 1 :: width, width - 1 :: width]
            constants += constants.max()
        diagonal = np.einsum("pii->pi", hessians)
        diagonal += self._penalty[at] + 1e-12 * np.abs(diagonal) + 1e-100  # for copied columns
        return hessians

    def _solve(self, slopes: Array) -> Array:
        """Return H⁻¹ times each open problem's gradient, or its estimate from the recent steps."""
        at = self._open
        if self.newton:
            return np.linalg.solve(self._penalised(at), slopes[:, :, None])[:, :, 0]

        def dot(left: Array, right: Array) -> Array:
            return np.einsum("ps,ps->p", left, right)[:, None]

        diagonal = np.maximum(self._curvatures[at] + self._penalty[at], 1e-100)
        vector, scale, taken = slopes.copy(), np.zeros((len(at), 1)), []
        for step, change in reversed(self._pairs):
            product = dot(step, change)
            inverse = (product > 1e-200) / np.maximum(product, 1e-200)
            taken.append((inverse, inverse * dot(step, vector)))
            vector -= taken[-1][1] * change
            if (unset := (scale == 0) & (inverse > 0)).any():
                scale[unset] = product[unset] / dot(change, change / diagonal)[unset]
        vector *= np.where(scale > 0, scale, 1.0) / diagonal
        for (step, change), (inverse, weight) in zip(self._pairs, reversed(taken), strict=True):
            vector += (weight - inverse * dot(change, vector)) * step
        return vector

    def _close(self, done: Array, stalled: Array) -> None:
        """Take the last step of the problems that are done, which needs no round."""
        at, width = self._open[done], self._shape[1]
        self.weights[at] += self._steps[at]
        if self._free is not None:  # the pooled intercept was found already, and stays
            self.shifts[at] -= self._steps[at, width - 1 :: width]
        if not (left := ~(done | stalled)).all():
            self._open = self._open[left]
            self._pairs = [(step[left], change[left]) for step, change in self._pairs]
