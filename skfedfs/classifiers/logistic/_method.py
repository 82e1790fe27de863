"""Logistic regression on exact sums: what a client answers, and what comes before the descent.

After the knots of any curves and a round of moments, a request holds weights for each open problem.
A client answers with its loss, gradient and curvature there. If the request holds precisions, the
client first gives itself the best intercept under them, and answers as a function of the weights
alone. So that intercept never leaves it.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from skfedfs._rows import take
from skfedfs._utils import Array, Matrix
from skfedfs.classifiers.logistic._basis import Bends
from skfedfs.classifiers.logistic._descent import DIAGONAL, HESSIAN, NOTHING, PAIRS
from skfedfs.classifiers.logistic._design import Design, LazyDesign
from skfedfs.classifiers.logistic._likelihood import (
    chances_of,
    intercept_sums,
    losses_of,
    outcomes,
    site_intercepts,
    solved,
)
from skfedfs.classifiers.logistic._problem import LogisticProblem, ModelOptions
from skfedfs.classifiers.logistic._repeated_rows import pair_products, repeated_rows
from skfedfs.classifiers.logistic._server import EDGES, DescentServer
from skfedfs.federation import Arrays, ClientHalf, Method, Plan, ServerHalf, Setting, check_arrays
from skfedfs.summaries import (
    AfterSummary,
    CurveKnots,
    Curves,
    Moments,
    Sites,
    added,
    column_sums,
    mean_of,
    weighted_blocks,
)

#: Clients keep their terms between rounds if all together have at most this many entries. Linear
#: terms cost little but calls to build, so only small clients keep those.
_KEPT, _KEPT_LINEAR = 2**22, 2**16
#: A round reads the rows twice, and holds a client's curves in between up to this many entries.
_BETWEEN_PASSES = 2**23

_Block = tuple[Design | LazyDesign, Array, Array | float]


def logistic_method(setting: Setting, options: ModelOptions) -> Method:
    """Build the whole fit: the knots if there are curves, the moments, and the descent."""

    def with_terms(knots: Array | None) -> Method:
        bends = None if knots is None else Bends(knots)
        width = setting.n_features if bends is None else len(bends.slots) + bends.pairs.shape[1]
        opening = _Opening(width + 2 * setting.n_labels, bends=bends)
        return AfterSummary(opening, partial(_DescentRounds, setting, options, bends))

    if options.curves and setting.n_features:
        return AfterSummary(CurveKnots(setting.n_features), with_terms)
    return with_terms(np.zeros((Curves.ROWS, 0)) if options.curves else None)


@dataclass
class _Opening(Moments):
    """The moments of the terms, of the labels, and of the labels less their rate at each site."""

    bends: Bends | None = None

    def _sums(
        self, X: Matrix, Y: Matrix, state: Arrays, shift: Array | None, weights: Array | None
    ) -> Arrays:
        n_labels = Y.shape[1]
        shift = np.zeros(self.n_features) if shift is None else shift
        of_terms, of_labels, _ = np.split(shift, [-2 * n_labels, -n_labels])
        if self.bends is None:
            terms = column_sums(X, of_terms, weights=weights)
        else:
            made = 0 if sparse.issparse(X) else 2 * len(of_terms)
            terms = added(
                column_sums(self.bends.with_pairs(x), of_terms, weights=w)
                for x, w in weighted_blocks(X, weights=weights, width=made)
            )
        labels = column_sums(Y, of_labels, weights=weights)
        spread = labels["xx"] - labels["x"] * mean_of(labels["x"], labels["n"])
        if sites := Sites.of(state):
            truth, counts = outcomes(Y, weights)
            counts = np.ones_like(truth) if counts is None else counts
            n, cases = sites.sums(counts, 1), sites.sums(truth * counts, 1)
            spread = (cases - cases * mean_of(cases, n)).sum(axis=1)
        within = {"n": labels["n"], "x": np.zeros(n_labels), "xx": spread}
        return {name: np.concatenate([terms[name], labels[name], within[name]]) for name in terms}


class _DescentRounds(Method, ClientHalf):
    exact = in_blocks = True
    memory_advice = "Select fewer columns first, or lower n_jobs."

    def __init__(
        self, setting: Setting, options: ModelOptions, bends: Bends | None, moments: Array
    ) -> None:
        self._facts = setting, options, bends, moments
        self.merges = not setting.multiclass or setting.n_labels <= 2

    @cached_property
    def problem(self) -> LogisticProblem:
        return LogisticProblem(*self._facts)

    @cached_property
    def _stamp(self) -> Array:
        """Tells kept terms from those of an earlier start, which had other moments."""
        return np.array(float(zlib.crc32(self._facts[3].tobytes())))

    @cached_property
    def _lower(self) -> Array:
        return np.flatnonzero(np.tri(self.problem.size, dtype=bool))

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        return DescentServer(self.problem, sizes)

    def plan(self, request: Arrays) -> Plan:
        problem, rest = self.problem, dict(request)
        labels, outputs, size = rest.pop("labels", np.zeros(0)), problem.n_outputs, problem.size
        count = labels.size // outputs
        check_arrays({"labels": labels}, {"labels": (count, outputs)}, np.int64)
        if not 0 < len(set(labels.flat).intersection(problem.varying.tolist())) == labels.size:
            raise ValueError("The request's 'labels' are not distinct labels that vary.")
        expected: dict[str, tuple[int, ...]] = {"weights": (count, outputs, size // outputs)}
        if "curvature" not in rest and problem.options.tunes_thresholds:
            check_arrays(rest, expected)
            tally = {"risks": (2, count, len(EDGES) + 1)}
            return Plan(dict(tally), averaged=False, nature="statistic", counts=("risks",))
        expected["curvature"] = ()
        shapes: dict[str, tuple[int, ...]] = {"losses": (count,), "gradients": (count, size)}
        if "precisions" in rest and problem.options.site_effects != "keep":
            expected["precisions"] = (count,)
            if "shifts" in rest:
                expected["shifts"] = count, outputs
                shapes |= {"sites": (3, count), "pooled": (count, outputs, outputs + 1)}
        check_arrays(rest, expected)
        if "precisions" in rest and rest["precisions"].min() <= 0:
            raise ValueError("The request's 'precisions' are not above 0.")
        if (asked := float(rest["curvature"])) == DIAGONAL:
            shapes["curvature"] = count, size
        elif asked == HESSIAN and problem.has_hessians:
            shapes["curvature"] = count, size * (size + 1) // 2
            shapes |= {} if problem.setting.for_scoring else {"repeated": ()}
        elif asked == PAIRS and problem.has_hessians and not problem.setting.for_scoring:
            shapes = {"pairs": (count, size * (size + 1) // 2)}
        elif asked != NOTHING:
            raise ValueError("The request's 'curvature' is none that this model sends.")
        unitless = tuple(name for name in shapes if name != "losses")
        # The terms are standardised, so no derivative exceeds the number of rows.
        most = 4.0 * max(problem.n_rows, problem.n_recorded.max())
        bounds = {name: most for name in shapes if name in ("gradients", "curvature")}
        return Plan(shapes, averaged=False, nature="statistic", unitless=unitless, bounds=bounds)

    def memory(self, sizes: list[int], n_workers: int, density: float | None) -> float:
        setting, options = self._facts[:2]
        return (
            LogisticProblem.memory(setting, options, n_workers)
            + 8 * setting.n_labels * max(sizes) * 2
        )

    def update(
        self,
        X: Matrix,
        Y: Matrix,
        state: Arrays,
        request: Arrays,
        rng: np.random.Generator,
        weights: Array | None = None,
        groups: Array | None = None,
    ) -> Arrays:
        if "sizes" in state and groups is not None and not self.problem.setting.for_scoring:
            raise ValueError("Each site must allow for its repeated rows by itself.")
        if request.get("curvature") == PAIRS:
            return {"pairs": self._pairs(X, Y, weights, groups, state, request)}
        upload = self._answer(X, Y, weights, state, request)
        if request.get("curvature") == HESSIAN and not self.problem.setting.for_scoring:
            upload["repeated"] = np.array(float(any(repeated_rows(groups, 1))))
        return upload

    def _pairs(
        self,
        X: Matrix,
        Y: Matrix,
        weights: Array | None,
        groups: Array | None,
        state: Arrays,
        request: Arrays,
    ) -> Array:
        problem, labels, point = self.problem, request["labels"], request["weights"].copy()
        products, absorbed = np.zeros((len(labels), len(self._lower))), None
        if not (parts := list(repeated_rows(groups, 4 * problem.size))):
            return products
        if "precisions" in request:
            read = partial(self._blocks, X, Y, weights, state, labels)
            rows = [(design.times(point), y, n) for design, y, n in read()]
            start, ridge = np.zeros((*labels.shape, 1)), request["precisions"]
            point[:, :, -1:] += site_intercepts(rows, ridge, start)[0]
            hessians = sum(d.hessians(chances_of(d.times(point)), n) for d, _, n in read())
            constants = slice(point.shape[2] - 1, None, point.shape[2])
            edge = np.asarray(hessians)[:, constants]
            absorbed = solved(edge[:, :, constants], ridge[:, None, None], edge)
        for at, starts in parts:
            design = problem.design(take(X, at))
            truth, counts = outcomes(take(Y, at), None if weights is None else weights[at])
            errors = chances_of(design.times(point)) - truth[labels]
            errors *= 1.0 if counts is None else counts[labels[:, :1]]
            found = pair_products(design.terms, errors, starts, absorbed)
            products += found.reshape(len(labels), -1)[:, self._lower]
        return products

    def _answer(
        self, X: Matrix, Y: Matrix, weights: Array | None, state: Arrays, request: Arrays
    ) -> Arrays:
        read = partial(self._blocks, X, Y, weights, state, request["labels"])
        if "curvature" not in request:
            return added(_risks(d.times(request["weights"]), y, n) for d, y, n in read())
        if "precisions" not in request:
            parts = (
                self._sums(request, d, d.times(request["weights"]), y, n) for d, y, n in read()
            )
            return self._packed(added(parts))

        labels, precisions, sites = request["labels"], request["precisions"], Sites.of(state)
        if self.problem.options.curves and X.shape[0] * self.problem.size <= _BETWEEN_PASSES:
            read = partial(iter, list(read()))
        rows = [(design.times(request["weights"]), y, n) for design, y, n in read()]
        shape = Y.shape[1], 1 if sites is None else len(sites.sizes)
        latest = state["own"].copy() if "own" in state else np.zeros(shape)
        own, hessian = site_intercepts(rows, precisions, latest[labels], sites)
        latest[labels], state["own"] = own, latest
        by_row = own if sites is None else sites.spread(own, 2)
        sums = added(
            self._sums(request, design, logits + by_row, truth, counts)
            for (design, _, _), (logits, truth, counts) in zip(read(), rows, strict=True)
        )
        squares, ridge = (own * own).sum(axis=(1, 2)), precisions[:, None, None]
        sums["losses"] += precisions * squares / 2
        if sites is not None and float(request["curvature"]) != NOTHING:
            chances = chances_of(rows[0][0] + by_row)
            doubts = chances * (1 - chances) * rows[0][2]
            sums["edge"] = sites.products(doubts[:, 0], state["terms"])
        if "diagonal" in sums:
            lost = sums["edge"] ** 2 / (sums["edge"][:, :, -1:] + ridge)
            sums["diagonal"] -= lost if sites is None else lost.sum(axis=1, keepdims=True)
        elif "hessians" in sums:
            width = request["weights"].shape[2]
            edge = sums["hessians"][:, width - 1 :: width] if sites is None else sums["edge"]
            inverse = solved(edge[:, :, width - 1 :: width], ridge, edge)
            sums["hessians"] -= edge.transpose(0, 2, 1) @ inverse
        if "shifts" in request:
            shares, shifts = solved(hessian, ridge, hessian), request["shifts"][:, :, None]
            determined = shares.trace(0, 1, 2) if sites is None else shares.sum(axis=(1, 2))
            sums["sites"] = np.array([squares, determined, (shares**2).sum(axis=(1, 2))])
            pooled = (intercept_sums(logits + shifts, y, n) for logits, y, n in rows)
            sums |= added({"pooled": np.concatenate(each, axis=2)} for each in pooled)
        return self._packed(sums)

    def _blocks(
        self, X: Matrix, Y: Matrix, weights: Array | None, state: Arrays, labels: Array
    ) -> Iterator[_Block]:
        """Yield the design, the truth and the counts of these labels, block by block."""
        problem, first = self.problem, labels[:, :1]
        if state.get("stamp") != self._stamp and ("sizes" in state or self._keeps(X, Y)):
            parts = (problem.design(x) for x, _ in weighted_blocks(X, weights=None))
            state["terms"] = np.vstack([design.terms for design in parts])
            state["truth"], counts = outcomes(Y, weights)
            state |= {"stamp": self._stamp} | ({} if counts is None else {"counts": counts})
        if state.get("stamp") == self._stamp:
            counted = state["counts"][first] if "counts" in state else 1.0
            yield Design(state["terms"]), state["truth"][labels], counted
            return
        made = 8 * Y.shape[1] + (0 if sparse.issparse(X) else 3 * len(problem.centre))
        for x, y, w in weighted_blocks(X, Y, weights=weights, width=made):
            truth, counts = outcomes(y, w)
            yield problem.lazy_design(x), truth[labels], 1.0 if counts is None else counts[first]

    def _keeps(self, X: Matrix, Y: Matrix) -> bool:
        problem = self.problem
        width = problem.size + 2 * Y.shape[1]
        small = problem.options.curves or X.shape[0] * width <= _KEPT_LINEAR
        fits = max(problem.n_rows, X.shape[0]) * width <= _KEPT
        return small and fits and (problem.narrow or not sparse.issparse(X))

    @staticmethod
    def _sums(
        request: Arrays,
        design: Design | LazyDesign,
        logits: Array,
        truth: Array,
        counts: Array | float,
    ) -> Arrays:
        chances = chances_of(logits)
        sums = {"losses": losses_of(logits, truth, counts)}
        sums["gradients"] = design.sums((chances - truth) * counts)
        if (asked := float(request["curvature"])) == HESSIAN:
            sums["hessians"] = design.hessians(chances, counts)
        elif asked == DIAGONAL:
            doubts = chances * (1 - chances) * counts
            sums["edge"] = design.sums(doubts)
            sums["diagonal"] = design.square_sums(doubts, sums["edge"])
        return sums

    def _packed(self, sums: Arrays) -> Arrays:
        count = len(sums["losses"])
        sums["gradients"] = sums["gradients"].reshape(count, -1)
        sums.pop("edge", None)
        if "hessians" in sums:
            sums["curvature"] = sums.pop("hessians").reshape(count, -1).take(self._lower, axis=1)
        elif "diagonal" in sums:
            sums["curvature"] = sums.pop("diagonal").reshape(count, -1)
        return sums


def _risks(logits: Array, truth: Array, counts: Array | float) -> Arrays:
    """Count the rows without and with each label, by the bin of their logit."""
    shape = 2, len(logits), len(EDGES) + 1
    place = truth.astype(np.intp), np.arange(len(logits))[:, None, None], EDGES.searchsorted(logits)
    cells, each = np.ravel_multi_index(place, shape), np.broadcast_to(counts, logits.shape)
    return {"risks": np.bincount(cells.ravel(), each.ravel(), np.prod(shape)).reshape(shape)}
