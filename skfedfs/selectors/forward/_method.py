"""Forward selection on exact sums: the plan of its messages, and its client half.

Every request describes the terms of the regression. The first asks for the sums of every term and
label, with the whole Gram matrix if that is cheap. Otherwise later requests name ``columns`` of it.
If an offset would cancel in the sums, the first request is made again with a ``shift`` that all
clients subtract. A search for pairs also asks for one scan.
"""

from dataclasses import dataclass, replace
from math import comb

import numpy as np

from skfedfs._advice import option
from skfedfs._rows import BLOCK_ENTRIES
from skfedfs._utils import Array, Matrix
from skfedfs.federation import Arrays, ClientHalf, Method, Plan, ServerHalf
from skfedfs.selectors.forward._pair_search import (
    SCAN_ARRAYS,
    PairSearch,
    check_scan,
    most_mixes,
    scan,
    scan_shape,
)
from skfedfs.selectors.forward._regression import HELD_BATCHES, TYPICAL_PICKS, Problem, Regression
from skfedfs.selectors.forward._sums import centred, first_sums, gram_columns
from skfedfs.selectors.forward._terms import PRODUCTS, Terms, checked, with_gaps
from skfedfs.summaries import AfterSummary, RoughKnots, added, column_sums, spread_of, wild_columns

_TERM_ARRAYS = {
    "linear": {"shift"},
    "curves": {"shift", "hinged", "knots"},
    "pairs": {"shift", "hinged", "knots", "centre", "unit", "factors"},
}


def exact_forward(design: Problem) -> Method:
    """Return the method for `design`, which first finds the knots if its terms have hinges."""
    if design.terms == "linear":
        return ForwardMethod(design)

    def with_hinges(found: Array) -> Method:
        knots, usable = found[0].T, found[1].T == 1
        hinged = usable.nonzero()[0].astype(np.int64)
        return ForwardMethod(design, {"hinged": hinged, "knots": knots[usable]})

    return AfterSummary(RoughKnots(design.setting.n_features), with_hinges)


@dataclass
class ForwardMethod(Method):
    """Greedy ridge regression on summed statistics. `hinges` describes those among its terms."""

    design: Problem
    hinges: Arrays | None = None

    exact = True
    in_blocks = True

    @property
    def memory_advice(self) -> str:  # type: ignore[override]
        return (
            "Memory grows with the number of terms times the number of picks and of labels, and "
            f"with the square of a group's size: give {option('n_features_to_select')} a smaller "
            f"count, use {option('gram', 'columns')} or {option('terms', 'linear')}, or lower "
            "n_jobs."
        )

    @property
    def whole(self) -> bool:
        """Whether the first sums carry the whole Gram matrix."""
        return self.design.whole

    def client(self) -> ClientHalf:
        return _Client(self)

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        design = self.design
        terms = Terms(design.setting.n_features, self.hinges or {})
        if design.terms == "pairs":
            return PairSearch(design, terms)
        return Regression(design, terms, design.limits)

    def plan(self, request: Arrays) -> Plan:
        design, setting = self.design, self.design.setting
        scanning = design.terms == "pairs" and "mix" in request
        known = _TERM_ARRAYS[design.terms] | (SCAN_ARRAYS if scanning else {"columns"})
        if unknown := request.keys() - (known - {"shift"} if design.per_site else known):
            raise ValueError(f"The request holds an unknown array, {min(unknown)!r}.")
        terms, plan = Terms.of(request, setting.n_features), Plan({}, False, "statistic")
        if scanning:
            return replace(plan, shapes={"scan": check_scan(request, terms, setting.n_labels)})
        if "columns" not in request:
            return replace(plan, shapes=self._first_shapes(terms), counts=("y",))
        columns = checked(request, "columns", (range(1, design.batch_size() + 1),), len(terms))
        if len(np.unique(columns)) < len(columns):
            raise ValueError("The request's 'columns' must be distinct.")
        return replace(plan, shapes={"gram": (len(columns), len(terms))})

    def memory(self, sizes: list[int], n_workers: int, density: float | None) -> float:
        design, setting = self.design, self.design.setting
        products = PRODUCTS * (design.terms == "pairs")
        width = setting.n_features * design.terms_per_column + products
        n_labels = setting.n_labels * (1 + setting.unrecorded)
        n_picks = design.expected_picks if design.limits.n_picks else 4 * TYPICAL_PICKS
        group_sizes = np.sort(np.bincount(design.groups))[::-1] * design.terms_per_column
        n_taken = group_sizes[:n_picks].sum() + products

        in_flight = 2 + (2 if density is None else 3) * n_workers  # uploads and their total
        if design.whole:
            gram = width * in_flight * 0.75
        else:
            gram = design.batch_size() * (in_flight + HELD_BATCHES) + group_sizes[0]
        search = 4 * n_taken + 3 * n_labels  # two factors with room to grow, and the residuals
        entries = width * (gram + search + in_flight * n_labels)
        if design.judged:
            entries += (in_flight + 2) * n_labels**2
        if design.blocked:
            entries += (in_flight + 5) * np.square(group_sizes, dtype=np.float64).sum()
        if products:
            mixes = most_mixes(setting.n_features, setting.n_labels)
            entries += (in_flight + 3) * np.prod(scan_shape(setting.n_features, mixes), dtype=float)
        # A worker may hold a block of rows, and a shifted or transposed copy of it.
        stored = np.sort(sizes)[-n_workers:] * float(width) * (1 if density is None else density)
        return 8 * (entries + 2 * stored.clip(max=BLOCK_ENTRIES).sum())

    def _first_shapes(self, terms: Terms) -> dict[str, tuple[int, ...]]:
        design, setting, width = self.design, self.design.setting, len(terms)
        n_counts = setting.n_labels * (1 + setting.unrecorded)
        n_labels = setting.n_labels if design.per_site else n_counts
        shapes = {"xx": (width,), "y": (n_counts,), "xy": (width, n_labels)}
        if design.per_site:
            shapes["tt"] = (n_labels,)
        else:
            shapes |= {"x": (width,), "between": (setting.n_features,)}
        if design.whole:
            shapes["pairs"] = (comb(width, 2),)
        elif design.blocked:
            shapes["inner"] = (terms.blocks(design.groups).n_inner,)
        if design.judged:
            shapes["yy"] = (n_labels, n_labels)
        return shapes | {"wild": (setting.n_features,)}


class _Client(ClientHalf):
    def __init__(self, method: ForwardMethod) -> None:
        self.method = method
        self.design = method.design

    def update(
        self, X: Matrix, Y: Matrix, state: Arrays, request: Arrays, rng: np.random.Generator
    ) -> Arrays:
        per_site, (n_rows, width) = self.design.per_site, X.shape
        terms = Terms.of(request, width)
        if per_site and "centre" in request:
            terms |= {"centre": column_sums(X)["x"] / n_rows}
        if "mix" in request:
            return {"scan": scan(X, Y, terms, request, per_site)}
        if "columns" not in request:
            return self._first_sums(X, Y, terms, self.method.plan(request))
        columns = request["columns"]
        sums = added(
            {"gram": gram_columns(Z, columns)} | ({"x": Z.sum(axis=0)} if per_site else {})
            for (Z,) in terms.read(X, own_origin=per_site)
        )
        if per_site:
            sums["gram"] -= np.outer(sums["x"][columns], sums.pop("x") / n_rows)
        return sums

    def _first_sums(self, X: Matrix, Y: Matrix, terms: Terms, plan: Plan) -> Arrays:
        design, (n_rows, width) = self.design, X.shape
        within = terms.blocks(design.groups) if "inner" in plan.shapes else None
        with np.errstate(over="ignore", invalid="ignore"):
            sums = added(
                first_sums(Z, with_gaps(T) if design.setting.unrecorded else T, plan.shapes, within)
                for Z, T in terms.read(X, Y, own_origin=design.per_site)
            )
        if not (finite := np.isfinite(sums["xx"][:width])).all():
            raise ValueError(f"The squares of column {finite.argmin()} overflow. Scale it down.")
        between = sums["x"][:width] * (sums["x"][:width] / n_rows)
        wild = wild_columns(X, spread_of(n_rows, sums["x"][:width], sums["xx"][:width]) / n_rows)
        if design.per_site:
            return centred(sums, n_rows, design.setting.n_labels, within) | {"wild": wild}
        return sums | {"between": between, "wild": wild}
