"""The server half: it fits the model, fits it again without shrinkage, and finds thresholds."""

import warnings
from collections.abc import Generator

import numpy as np
from scipy.special import expit, logit
from sklearn.exceptions import ConvergenceWarning

from skfedfs._utils import Array
from skfedfs.classifiers.logistic._basis import Bends
from skfedfs.classifiers.logistic._descent import Descent, unpacked
from skfedfs.classifiers.logistic._penalty import SITE_VARIANCE, TunedPenalty
from skfedfs.classifiers.logistic._problem import LogisticProblem
from skfedfs.classifiers.logistic._repeated_rows import sandwich
from skfedfs.federation import Arrays, ServerHalf, Total

#: The log-odds that are tried as thresholds.
EDGES = np.arange(-80, 41) / 8
#: A problem is solved once a step would gain less than this, by whether Newton's method is used,
#: whose last step squares it. A tuned penalty is itself rough, and so needs less.
_EXACT, _TUNED = {True: 1e-7, False: 1e-12}, {True: 1e-3, False: 1e-3}
#: The same for the odds ratios: before the last step they are within a tenth of a standard error.
_UNSHRUNK = 1e-2
#: The penalty, on standardised weights and on the sites' intercepts, that only keeps them finite.
_WEAK = 0.01
#: The precision that holds a site's intercept at zero.
_PINNED = 1e12
#: After this many rounds on gradients, a wide model gets Hessians if they can be sent.
_PATIENCE = 30
#: The covariances between columns are kept if there are at most this many.
_BETWEEN = 2**18
#: An intercept for each site may inflate the weights by this share before that is corrected.
_SLIGHT = 0.02
#: How far below the others the logit of a class lies that no row has.
_ABSENT = 30.0

_Course = Generator[Arrays, Total, None]


class DescentServer(ServerHalf):
    """Ends with `model`, the arrays that `Model` describes."""

    has_result = False

    def __init__(self, problem: LogisticProblem, sizes: list[int]) -> None:
        self._problem, self._rounds_left = problem, problem.options.max_iter
        self._by_site = problem.by_site & (len(sizes) > 1)
        self._corrections = np.where(self._by_site, small_site_factor(sizes), 1.0)[:, None, None]
        self._fit: Descent | None = None
        self._repeated = False
        self._course = self._run()
        self._request = next(self._course, None)
        self.has_result = self._request is None
        if unknown := np.flatnonzero(problem.n_recorded == 0).tolist():
            warnings.warn(
                f"No training row records the labels at the positions {unknown}, so their "
                "probability is 0.5 for every row.",
                stacklevel=2,
            )

    def request(self) -> Arrays | None:
        return self._request

    def receive(self, total: Total) -> None:
        self._rounds_left -= 1
        self._repeated |= bool(total.arrays.get("repeated", 0) > 0.5)
        try:
            self._request = self._course.send(total)
        except StopIteration:
            self._request, self.has_result = None, True
        if self._fit is not None:
            self.objective = self._fit.losses.sum() / total.n_rows

    def _run(self) -> _Course:
        problem, options = self._problem, self._problem.options
        self.model = self._constant_model()
        if not len(groups := problem.groups):
            return
        start = np.zeros((*groups.shape, len(problem.centre) + 1))
        logs = np.log(rates := problem.rates[groups])
        start[:, :, -1] = logs - logs.mean() if problem.n_outputs > 1 else logit(rates)
        free = self._by_site if self._by_site.any() else None
        precisions = None if free is None else np.where(free, 1 / SITE_VARIANCE, _PINNED)
        if tuned := options.C is None:
            weak = np.full(len(problem.unit), _WEAK)
            penalty: Array | TunedPenalty = TunedPenalty(problem.kinds, len(groups))
        else:
            penalty = weak = problem.unit**2 / options.C
        self._fit = fit = Descent(groups, start, penalty, precisions, free)
        yield from self._solve(fit, _TUNED if tuned else _EXACT)
        weights = fit.weights.reshape(start.shape).copy()
        self._keep_fit(fit, weights)

        last = fit
        if fit.converged and problem.has_hessians and not problem.setting.for_scoring:
            if tuned or free is not None:
                loose = None if free is None else np.where(free, _WEAK, _PINNED)
                last = Descent(groups, weights, weak, loose)
                yield from self._solve(last, dict.fromkeys([True, False], _UNSHRUNK))
            if last.converged and not last.newton:
                yield from last.run(True, _UNSHRUNK, self._rounds_left)
            if last.converged:
                covariances = last.covariances()
                if self._repeated:
                    total = yield last.ask_for_pairs()
                    pairs = unpacked(total.arrays["pairs"], problem.size)
                    covariances = sandwich(covariances, pairs)
                self._keep_covariance(covariances * self._corrections)
                if last is not fit:
                    unshrunk = last.weights.reshape(start.shape) * self._corrections
                    self.model["unshrunk"] = self._in_basis(unshrunk)[0]
        if not last.converged:
            warnings.warn(
                f"The logistic model has not converged in {options.max_iter} rounds. Raise "
                "max_iter, lower C, or select fewer columns.",
                ConvergenceWarning,
                stacklevel=2,
            )
        if options.tunes_thresholds:
            weights[:, :, -1] += fit.shifts
            total = yield {"labels": groups, "weights": weights}
            self.model["thresholds"][groups[:, 0]] = best_thresholds(total.arrays["risks"])

    def _solve(self, descent: Descent, tolerances: dict[bool, float]) -> _Course:
        problem = self._problem
        if not problem.narrow:
            most = min(self._rounds_left, _PATIENCE) if problem.has_hessians else self._rounds_left
            yield from descent.run(False, tolerances[False], most)
        if problem.has_hessians and not descent.converged:
            yield from descent.run(True, tolerances[True], self._rounds_left)

    def _constant_model(self) -> Arrays:
        """Return the model of labels that never vary: their smoothed frequency."""
        problem, basis = self._problem, self._problem.basis
        n_on = problem.rates * problem.n_recorded
        levels = logit((n_on + 0.5) / (problem.n_recorded + 1))
        if problem.setting.multiclass:
            levels = np.where(n_on > 0, 0.0, -_ABSENT)
        model = {"weights": np.zeros((len(levels), *basis.shape)), "levels": levels}
        if problem.options.tunes_thresholds:
            model["thresholds"] = np.full(len(levels), 0.5)
        if isinstance(basis, Bends):
            return model | {"curves": basis.curves.summary}
        moments = np.array([problem.centre, problem.deviation])
        return model | {"knots": basis.knots, "usable": basis.knots, "moments": moments}

    @property
    def _halved(self) -> bool:
        """Whether two classes each get half of the log-odds."""
        return self._problem.setting.multiclass and self._problem.n_outputs == 1

    def _in_basis(self, standardised: Array) -> tuple[Array, Array]:
        """Return every label's weights by slot and column, and the varying labels' levels."""
        problem, basis = self._problem, self._problem.basis
        own = standardised.reshape(-1, standardised.shape[2])
        if self._halved:
            own = np.vstack([np.zeros_like(own), own])
        if problem.setting.multiclass:
            own = own - own.mean(axis=0)  # which changes no probability
        weights, levels = np.zeros_like(self.model["weights"]), own[:, -1]
        slopes = (problem.to_basis() @ own[:, :-1].T).T
        weights[problem.varying[:, None], basis.slots, basis.columns] = slopes
        if isinstance(basis, Bends):
            levels = levels - own[:, :-1] @ (problem.centre * problem.unit)
        return weights, levels

    def _keep_fit(self, fit: Descent, weights: Array) -> None:
        model, varying, pooled = self.model, self._problem.varying, weights.copy()
        pooled[:, :, -1] += fit.shifts
        model["weights"], model["levels"][varying] = self._in_basis(pooled)
        if fit.precisions is not None:
            model["sites"] = np.zeros((2, len(model["levels"])))
            model["sites"][0, varying] = self._in_basis(weights)[1] - model["levels"][varying]
            model["sites"][1, varying] = fit.precisions * self._by_site * (1 + self._halved)

    def _keep_covariance(self, inverses: Array) -> None:
        """Keep the covariances within each column's terms, and between columns' first terms."""
        problem, basis = self._problem, self._problem.basis
        (n_slots, width), n_terms = basis.shape, len(basis.slots)
        if problem.n_outputs > 1:  # each class against the mean of all
            inverse = inverses.reshape((problem.n_outputs, n_terms + 1) * 2)
            inverse = inverse - inverse.mean(axis=0, keepdims=True)
            inverses = np.einsum("kikj->kij", inverse - inverse.mean(axis=2, keepdims=True))
        elif self._halved:
            inverses = np.vstack([inverses, inverses]) / 4
        places = np.full((width, n_slots), -1)
        places[basis.columns, basis.slots] = np.arange(n_terms)
        n_labels, to_basis, above = (
            len(self.model["levels"]),
            problem.to_basis(),
            np.tri(width, k=-1, dtype=bool),
        )
        self.model["covariance"] = np.zeros((n_labels, width, n_slots, n_slots))
        if keeps_between := n_labels * above.sum() <= _BETWEEN:
            self.model["between"] = np.zeros((n_labels, above.sum()))
        for label, inverse in zip(problem.varying, inverses, strict=True):
            whole = np.zeros((n_terms + 1, n_terms + 1))  # the last row serves the empty slots
            whole[:-1, :-1] = to_basis @ (to_basis @ inverse[:-1, :-1]).T
            self.model["covariance"][label] = whole[places[:, :, None], places[:, None, :]]
            if keeps_between:
                self.model["between"][label] = whole[:width, :width][above]


def small_site_factor(sizes: list[int]) -> float:
    """Return what undoes the inflation of weights that are fitted beside free site intercepts.

    Sites of T rows inflate the weights and their variances by about T / (T - 1), however many
    sites there are. Each site counts by its T - 1 comparisons. The result is close to that of
    conditional logistic regression.
    """
    rows = np.maximum(sizes, 1)
    share = (1 - 1 / rows).sum() / max((rows - 1).sum(), 1)
    return 1 - share if share > _SLIGHT else 1.0


def best_thresholds(risks: Array) -> Array:
    """Return the probability among `EDGES` above which each label has its best F1.

    Of several that are as good it takes the middle one, which lies clear of the training rows.
    """
    wrong, right = risks[:, :, ::-1].cumsum(axis=2)[:, :, -2::-1]
    scores = 2 * right / np.maximum(wrong + right + risks[1].sum(axis=1, keepdims=True), 1e-100)
    best = scores >= scores.max(axis=1, keepdims=True) - 1e-9
    middle = (2 * best.cumsum(axis=1) >= best.sum(axis=1, keepdims=True)).argmax(axis=1)
    return expit(EDGES[middle])
