"""What the two published methods share: each round a client uploads one score per column."""

from abc import abstractmethod

import numpy as np

from skfedfs._rows import blocks, take
from skfedfs._utils import Array, Matrix, dense, varying_columns
from skfedfs.federation import (
    LOSS,
    Arrays,
    ClientHalf,
    Method,
    Plan,
    ServerHalf,
    Total,
    check_arrays,
)
from skfedfs.selectors.manifold import _unrecorded
from skfedfs.selectors.manifold._centered import FILLED, SMALL, Centered, center_varying_columns
from skfedfs.selectors.manifold._ridge import LARGEST_DIRECT

#: The most that `tie_breaks` adds to a score whose largest is 1.
_TIE_BREAK = 1e-4


class ScoreMethod(Method, ClientHalf):
    """A method that is its own client half, and whose request is the last global vector."""

    in_blocks = True
    min_rows = 2
    memory_advice = "Use a smaller max_rows or n_jobs, or fewer columns or labels."

    n_features: int
    n_labels: int
    unrecorded: bool
    n_rounds: int
    max_rows: int | None
    sparsity: float | str
    scale: str | None

    def __post_init__(self) -> None:
        self.max_rounds = self.n_rounds + self.unrecorded

    def plan(self, request: Arrays) -> Plan:
        shapes: dict[str, tuple[int, ...]] = {"scores": (self.n_features,)}
        given = shapes if "scores" in request else {}
        if self.unrecorded:
            _unrecorded.check_request(request, given, self.n_labels)
        else:
            check_arrays(request, given)
        if "census" in request:
            return Plan({"recorded": (self.n_labels,)}, nature="statistic", compressible=False)
        return Plan(shapes | {LOSS: ()})

    def rows_covered(self, n_rows: int) -> int:
        return min(n_rows, self.max_rows or n_rows)

    def prepare(self, X: Matrix, Y: Matrix, rng: np.random.Generator) -> Arrays:
        rows = self._sample(Y, rng)
        if not len(rows):
            return {}
        features, labels = take(X, rows), dense(Y[rows])
        state = {"recorded": _unrecorded.strength(labels)}
        if self.unrecorded:
            labels = _unrecorded.fill(labels)
        varying = varying_columns(features)
        if not (varying.any() and varying_columns(labels).any()):
            return state
        if len(rows) < X.shape[0] and not varying.all():
            varying = _varying(X)
        return state | self._prepare(features, labels, rng) | {"rows": rows, "varying": varying}

    def update(
        self, X: Matrix, Y: Matrix, state: Arrays, request: Arrays, rng: np.random.Generator
    ) -> Arrays:
        if "census" in request:
            return {"recorded": state.get("recorded", np.zeros(self.n_labels))}
        if "rows" not in state:
            return {"scores": np.zeros(self.n_features), LOSS: np.zeros(())}
        rows = state["rows"]
        values, objective = self._update(X, state, request.get("scores"), rng)
        if self.unrecorded and (request["boost"][state["recorded"] > 0] > 1).any():
            values = values * _unrecorded.lift(take(X, rows), dense(Y[rows]), request["boost"])
        # A column may vary only in rows that were not kept. It still beats a constant one.
        scores = state["varying"] * (_TIE_BREAK / 1000)
        scores[state["columns"]] = values
        return {"scores": scores, LOSS: np.array(objective / len(rows))}

    def _center(self, X: Matrix) -> tuple[Array, Centered]:
        return center_varying_columns(X, scale=self.scale, unit_rows=self.sparsity == "auto")

    def _sample(self, Y: Matrix, rng: np.random.Generator) -> Array:
        """Choose the rows to keep. Those that record what few others do are preferred."""
        rows, chances = np.arange(Y.shape[0]), None
        if self.unrecorded:
            worth = _unrecorded.row_worth(Y)
            rows, worth = rows[worth > 0], worth[worth > 0]
            if len(rows) and np.ptp(worth):
                chances = worth / worth.sum()
        if self.rows_covered(len(rows)) == len(rows):
            return rows
        return np.sort(rng.choice(rows, self.max_rows, replace=False, p=chances))

    @abstractmethod
    def score_block(self, X: Array, Y: Array, rng: np.random.Generator) -> Array:
        """Score the columns of a few rows, in which every column and some label varies."""

    @abstractmethod
    def _prepare(self, X: Matrix, Y: Array, rng: np.random.Generator) -> Arrays:
        """Build the state from the rows kept, with the columns that vary there as "columns"."""

    @abstractmethod
    def _update(
        self, X: Matrix, state: Arrays, guide: Array | None, rng: np.random.Generator
    ) -> tuple[Array, float]:
        """Return positive scores for the state's columns, and the objective."""

    @abstractmethod
    def _entries(self, n_rows: int, n_columns: float, stored: float) -> tuple[float, float]:
        """Estimate how many numbers a client keeps, and how many more it needs as it works."""

    def memory(self, sizes: list[int], n_workers: int, density: float | None) -> float:
        kept, working = 0.0, []
        for size in sizes:
            n_rows = self.rows_covered(size)
            filled = n_rows * self.n_features * (1.0 if density is None else density)
            n_columns = min(self.n_features, filled)
            stored = n_rows * n_columns
            if stored > SMALL and filled < FILLED * stored:
                stored = 1.5 * filled
            side = min(n_rows, n_columns)
            direct = 4 * side**2 if side <= LARGEST_DIRECT else 0
            dense_labels = self.n_labels * (6 * n_columns + 12 * n_rows)
            state, extra = self._entries(n_rows, n_columns, stored)
            kept += state + self.n_features
            working.append(5 * stored + direct + dense_labels + extra)
        return 8 * (kept + sum(sorted(working)[-n_workers:]))


class ScoreServer(ServerHalf):
    """Keeps a moving average of the rounds' averages, until it settles or the rounds run out."""

    def __init__(self, method: ScoreMethod, momentum: float = 0.0, tol: float = 0.0) -> None:
        self.rounds_left, self.momentum, self.tol = method.n_rounds, momentum, tol
        self.scores = np.zeros(0)
        self.has_result = False
        #: What every request holds, until the census has replaced it.
        self._standing = _unrecorded.census_request() if method.unrecorded else {}

    def request(self) -> Arrays | None:
        if not self.rounds_left:
            return None
        return self._standing | ({"scores": self.scores} if self.scores.any() else {})

    def receive(self, total: Total) -> None:
        if "census" in self._standing:
            self._standing = {"boost": _unrecorded.boost(total.arrays["recorded"] * total.n_rows)}
            return
        self.rounds_left -= 1
        self.has_result = True
        self.objective = float(total.arrays[LOSS])
        average, previous = total.arrays["scores"], self.scores
        if not previous.any():
            self.scores = average
        elif average.any():  # or else this round's clients had nothing to say
            self.scores = self.momentum * previous + (1 - self.momentum) * average
            if np.abs(self.scores - previous).max() < self.tol * np.abs(previous).max():
                self.rounds_left = 0


def _varying(X: Matrix) -> Array:
    """Mark the columns that hold more than one value, a block of rows at a time."""
    first, varying = dense(take(X, slice(1)))[0], np.zeros(X.shape[1], dtype=bool)
    for (block,) in blocks(X):
        varying |= varying_columns(block) | (dense(block[:1])[0] != first)
    return varying


def tie_breaks(norms: Array) -> Array:
    """Map row norms to small positive numbers in the same order.

    Reweighting drives most norms down by many powers of ten. On this logarithmic scale their
    order survives an average, and the fixed-point numbers of a secure sum.
    """
    return _TIE_BREAK / (1 - np.log(np.maximum(relative(norms), 1e-300)))


def relative(values: Array) -> Array:
    """Divide by the largest value, if it is positive."""
    largest = values.max()
    return values / largest if largest > 0 else np.zeros_like(values)
