"""Logistic regression on exact sums: Newton's method, or L-BFGS where Hessians are too large.

After an opening round of moments, a request holds weights and a direction for each open problem.
Clients answer with the loss and gradient at several lengths of step, and the curvature at the
first. So a step that is too long is shortened without a further round.
"""

import warnings
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.special import logit
from sklearn.exceptions import ConvergenceWarning

from skfedfs._rows import blocks
from skfedfs._utils import Array, Matrix, dense
from skfedfs.classifiers.logistic._descent import LBFGS, Newton
from skfedfs.classifiers.logistic._design import Design, cross_entropy, hinges
from skfedfs.federation import (
    Arrays,
    ClientHalf,
    Method,
    Plan,
    ServerHalf,
    Setting,
    Total,
    check_arrays,
)
from skfedfs.summaries import AfterSummary, Knots, Moments, column_sums

#: Newton's method is used while all Hessians together have at most this many distinct entries.
NEWTON_ENTRIES = 2**20
_NEWTON_STEPS = 1.0, 2.0, 1 / 2, 1 / 4, 1 / 16, 1 / 64
_LBFGS_STEPS = 1.0, 1 / 8
#: A problem is solved once a step would gain less than this. Newton's last step squares it.
_NEWTON_GAIN, _LBFGS_GAIN = 1e-7, 1e-12
#: How far below the others the logit of a class lies that no row has.
_ABSENT = 30.0


def logistic_method(setting: Setting, C: float, curves: bool, max_iter: int) -> Method:
    """Build the whole fit: the knots if there are curves, the moments, and the descent."""

    def with_knots(knots: Array) -> Method:
        opening = _Opening(setting.n_features + setting.n_labels)
        return AfterSummary(opening, partial(_Descent, setting, C, max_iter, knots))

    if curves:
        return AfterSummary(Knots(setting.n_features), with_knots)
    return with_knots(np.zeros((2, 0, setting.n_features)))


class _Opening(Moments):
    """The moments of the columns, and then of the labels."""

    def _sums(self, X: Matrix, Y: Matrix, shift: Array | None) -> Arrays:
        shifts = [None, None] if shift is None else np.split(shift, [X.shape[1]])
        features, labels = column_sums(X, shifts[0]), column_sums(Y, shifts[1])
        return {name: np.r_[features[name], labels[name]] for name in features}


class _Descent(Method, ClientHalf):
    exact = in_blocks = True
    memory_advice = "Select fewer columns first, or lower n_jobs."

    def __init__(
        self, setting: Setting, C: float, max_iter: int, knots: Array, moments: Array
    ) -> None:
        width, self.n_labels = setting.n_features, setting.n_labels
        self.C, self.max_iter = C, max_iter
        self.knots, self.usable = knots[0], knots[1] != 0
        self.centre, self.deviation = moments[1, :width], np.sqrt(np.abs(moments[2, :width]))
        self.n_recorded, self.rates = moments[0, width:], moments[1, width:]
        # What the penalty holds back anyway needs no magnifying, and a constant gets a scale.
        scale = np.sqrt(self.deviation**2 + 1 / (C * np.maximum(moments[0, :width], 1)))
        self.scale = np.r_[scale, scale[self.usable.nonzero()[1]]]
        self.n_terms = len(self.scale) + 1

        positives = np.rint(self.rates * self.n_recorded)
        self.labels = np.flatnonzero((positives > 0) & (positives < self.n_recorded))
        self.multiclass, self.n_outputs = setting.multiclass, 1
        if self.multiclass and len(self.labels) > 2:
            self.n_outputs = len(self.labels)
        self.size = self.n_outputs * self.n_terms
        n_problems = 1 if self.multiclass else self.n_labels
        self.newton = n_problems * self.size * (self.size + 1) // 2 <= NEWTON_ENTRIES
        self.steps = _NEWTON_STEPS if self.newton else _LBFGS_STEPS

    def client(self) -> ClientHalf:
        return self

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        return _Server(self)

    def plan(self, request: Arrays) -> Plan:
        labels = request.get("labels", np.zeros(0))
        count = labels.size // self.n_outputs
        check_arrays({"labels": labels}, {"labels": (count, self.n_outputs)}, np.int64)
        if not (0 < len(np.unique(labels)) == labels.size and np.isin(labels, self.labels).all()):
            raise ValueError("The request's 'labels' are not distinct labels that vary.")
        shape = count, self.n_outputs, self.n_terms
        names = ["weights", "direction"] if "direction" in request else ["weights"]
        check_arrays(
            {k: v for k, v in request.items() if k != "labels"}, dict.fromkeys(names, shape)
        )
        n_steps = len(self.steps) if "direction" in request else 1
        shapes: dict[str, tuple[int, ...]] = {
            "losses": (n_steps, count),
            "gradients": (n_steps, count, self.size),
            "curvature": (count, self.size * (self.size + 1) // 2 if self.newton else self.size),
        }
        return Plan(shapes, averaged=False, nature="statistic")

    def memory(self, sizes: list[int], n_workers: int, density: float | None) -> float:
        weights = self.n_labels * self.n_terms
        return 8 * weights * (self.n_terms * self.newton * (3 + n_workers) + 70 + 12 * n_workers)

    def update(
        self, X: Matrix, Y: Matrix, state: Arrays, request: Arrays, rng: np.random.Generator
    ) -> Arrays:
        sums = {name: np.zeros(shape) for name, shape in self.plan(request).shapes.items()}
        labels = request["labels"]
        made = 8 * labels.size + self.usable.sum() + 2 * self.size * self.newton
        for x, y in blocks(X, Y, width=made):
            design = Design(x, self.centre, self.scale, hinges(x, self.knots, self.usable))
            truth = dense(y[:, labels.ravel()]).reshape(-1, *labels.shape)
            recorded, truth = ~np.isnan(truth), np.nan_to_num(truth)
            start = design.times(request["weights"])
            along = design.times(request["direction"]) if "direction" in request else 0.0
            for place, length in enumerate(self.steps[: len(sums["losses"])]):
                loss, chances = cross_entropy(start + length * along, truth, recorded)
                sums["losses"][place] += loss
                gradients = design.sums((chances - truth) * recorded)
                sums["gradients"][place] += gradients.reshape(len(labels), -1)
                if place == 0 and self.newton:
                    sums["curvature"] += design.hessians(chances, recorded)
                elif place == 0:
                    diagonal = design.sums(chances * (1 - chances) * recorded, power=2)
                    sums["curvature"] += diagonal.reshape(len(labels), -1)
        return sums


@dataclass
class _Problem:
    """One label's model, or that of all classes, with the penalised objective at its weights."""

    labels: Array
    weights: Array
    solver: Newton | LBFGS
    loss: float = np.inf
    gradient: Array = field(init=False)
    curvature: Array = field(init=False)
    direction: Array = field(init=False)
    solved: bool = False


class _Server(ServerHalf):
    has_result = False

    def __init__(self, method: _Descent) -> None:
        self._method, self._rounds = method, 0
        self._penalty = np.tile(np.r_[1 / (method.C * method.scale**2), 0.0], method.n_outputs)
        groups = method.labels.astype(np.int64).reshape(-1, method.n_outputs)
        if method.multiclass and method.n_outputs == 1:
            groups = groups[1:]  # two classes are one problem: the second against the first
        self._problems = []
        for labels in groups:
            weights = np.zeros((method.n_outputs, method.n_terms))
            logs = np.log(method.rates[labels])
            weights[:, -1] = logs - logs.mean() if len(labels) > 1 else logit(method.rates[labels])
            solver = Newton() if method.newton else LBFGS()
            self._problems.append(_Problem(labels, weights.ravel(), solver))
        self._open = self._problems
        if unknown := np.flatnonzero(method.n_recorded == 0).tolist():
            warnings.warn(
                f"No training row records the labels at the positions {unknown}, so their "
                "probability is 0.5 for every row.",
                stacklevel=2,
            )

    def request(self) -> Arrays | None:
        if not self._open:
            return None
        shape = len(self._open), self._method.n_outputs, -1
        request = {"labels": np.array([problem.labels for problem in self._open])}
        for name in ["weights", "direction"] if self._rounds else ["weights"]:
            request[name] = np.reshape([getattr(problem, name) for problem in self._open], shape)
        return request

    def receive(self, total: Total) -> None:
        sums = total.arrays
        for at, problem in enumerate(self._open):
            curvature = self._penalised(sums["curvature"][at])
            self._advance(problem, sums["losses"][:, at], sums["gradients"][:, at], curvature)
        self._rounds += 1
        self.objective = sum(problem.loss for problem in self._problems) / total.n_rows
        self._open = [problem for problem in self._open if not problem.solved]
        if self._open and self._rounds == self._method.max_iter:
            warnings.warn(
                f"The logistic model has not converged in {self._rounds} rounds. Raise max_iter, "
                "lower C, or select fewer columns.",
                ConvergenceWarning,
                stacklevel=2,
            )
            self._open = []
        self.has_result = not self._open

    def _penalised(self, curvature: Array) -> Array:
        method = self._method
        if not method.newton:
            return curvature + self._penalty
        lower = np.tri(method.size, dtype=bool)
        hessian = np.empty(lower.shape)
        hessian[lower] = hessian.T[lower] = curvature
        if method.n_outputs > 1:
            # Adding one vector to the weights of all classes changes no probability. The solution
            # has none of it, so those directions can be given any curvature.
            typical = np.diag(hessian).reshape(method.n_outputs, -1).mean(axis=0)
            hessian += np.kron(np.ones((method.n_outputs,) * 2), np.diag(typical))
        return hessian + np.diag(self._penalty)

    def _advance(
        self, problem: _Problem, losses: Array, gradients: Array, curvature: Array
    ) -> None:
        """Move to the best of the points that were tried, and aim from there."""
        method, first = self._method, not self._rounds
        lengths = np.array(method.steps[: len(losses)])
        points = problem.weights + np.outer(lengths, 0.0 if first else problem.direction)
        losses = losses + points**2 @ self._penalty / 2
        gradients = gradients + points * self._penalty
        best = 0
        if not first:
            changes = losses - problem.loss
            # Where rounding hides the change of the loss, the slopes at both ends still tell it.
            by_slope = lengths * ((gradients + problem.gradient) @ problem.direction) / 2
            changes = np.where(np.abs(changes) < 1e-10 * problem.loss, by_slope, changes)
            if changes[best := int(changes.argmin())] >= 0:
                problem.direction = problem.direction * lengths.min() / 8
                problem.solved = -problem.gradient @ problem.direction < _LBFGS_GAIN
                return
            problem.solver.remember(
                points[best] - problem.weights, gradients[best] - problem.gradient
            )
            if lengths[best] < 1:
                curvature = problem.curvature + lengths[best] * (curvature - problem.curvature)
        problem.weights, problem.loss = points[best], losses[best]
        problem.gradient, problem.curvature = gradients[best], curvature
        problem.direction = -problem.solver.solve(curvature, problem.gradient)
        gain = -problem.gradient @ problem.direction
        if gain < (_NEWTON_GAIN if method.newton and best == 0 else _LBFGS_GAIN):
            problem.weights, problem.solved = problem.weights + problem.direction, True

    @property
    def model(self) -> Arrays:
        """The model in the units of X: for each label, weights by term and column.

        The terms are the column less its centre, and then its hinges.
        """
        method = self._method
        used = np.vstack([np.ones(len(method.centre), dtype=bool), method.usable])
        n_on = method.rates * method.n_recorded
        levels = logit((n_on + 0.5) / (method.n_recorded + 1))  # for labels that never vary
        if method.multiclass:
            levels = np.where(n_on > 0, 0.0, -_ABSENT)
        weights = np.zeros((method.n_labels, *used.shape))
        covariance = np.zeros((method.n_labels, used.shape[1], len(used), len(used)))
        for problem in self._problems:
            own = problem.weights.reshape(method.n_outputs, -1)
            own = own - own.mean(axis=0) * (method.n_outputs > 1)  # which changes no probability
            blocks = self._covariance(problem, used) if method.newton else 0.0
            labels = problem.labels
            if method.multiclass and method.n_outputs == 1:  # half the log-odds to each class
                labels, own, blocks = method.labels, np.vstack([-own, own]) / 2, blocks / 4
            levels[labels], covariance[labels] = own[:, -1], blocks
            weights[labels[:, None], *used.nonzero()] = own[:, :-1] / method.scale
        model = {"weights": weights, "levels": levels, "knots": method.knots}
        model |= {
            "usable": 1.0 * method.usable,
            "moments": np.array([method.centre, method.deviation]),
        }
        return model | {"covariance": covariance} if method.newton else model

    def _covariance(self, problem: _Problem, used: Array) -> Array:
        """Return, for each output and column, the covariance of the weights of its terms."""
        method = self._method
        shape = method.n_outputs, method.n_terms
        inverse = problem.solver.solve(problem.curvature, np.eye(method.size)).reshape(shape * 2)
        if method.n_outputs > 1:  # each class against the mean of all
            inverse -= inverse.mean(axis=0, keepdims=True)
            inverse -= inverse.mean(axis=2, keepdims=True)
        term = np.where(used, np.cumsum(used).reshape(used.shape) - 1, -1).T
        unit = np.r_[1 / method.scale, 0.0][term]
        own = np.einsum("kikj->kij", inverse)[:, term[:, :, None], term[:, None, :]]
        return own * unit[:, :, None] * unit[:, None, :]
