"""Forward selection on exact sums: the plan of its messages, and its client half.

Every request describes the terms of the regression. The first asks for the sums of every term and
label, with the whole Gram matrix if that is cheap. Otherwise later requests name ``columns`` of it.
The first request is made again for ``pooled`` sums if labels hardly vary within clients, and with a
``shift`` if an offset would cancel in those. A search for pairs also asks for one scan.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from math import comb

import numpy as np

from skfedfs._advice import option
from skfedfs._rows import BLOCK_ENTRIES
from skfedfs._utils import Array, Matrix, dense
from skfedfs.federation import Arrays, ClientHalf, Method, Plan, ServerHalf
from skfedfs.selectors.forward._blocks import Blocks
from skfedfs.selectors.forward._pair_search import (
    SCAN_ARRAYS,
    PairSearch,
    check_scan,
    most_mixes,
    scan,
    scan_shape,
)
from skfedfs.selectors.forward._problem import HELD_BATCHES, TYPICAL_PICKS, ForwardDesign
from skfedfs.selectors.forward._regression import Regression
from skfedfs.selectors.forward._repeated_rows import design_effects, effects_by_site
from skfedfs.selectors.forward._sums import centred, first_sums, gram_columns, sums_within
from skfedfs.selectors.forward._terms import PRODUCTS, Terms, checked, label_rates, with_gaps
from skfedfs.summaries import (
    AfterSummary,
    CurveKnots,
    Curves,
    Sites,
    added,
    mean_of,
    spread_of,
    wild_columns,
)


def exact_forward(design: ForwardDesign) -> Method:
    """Return the method for `design`, which first finds the knots if its terms are curves."""
    if design.terms == "linear":
        return ForwardMethod(design)
    return AfterSummary(CurveKnots(design.setting.n_features), partial(ForwardMethod, design))


@dataclass
class ForwardMethod(Method, ClientHalf):
    """Greedy ridge regression on summed statistics. `knots` describes the curves, if any."""

    design: ForwardDesign
    knots: Array | None = None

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
    def merges(self) -> bool:  # type: ignore[override]
        return self.design.terms != "pairs" and not self.design.setting.weighted

    @property
    def whole(self) -> bool:
        """Whether the first sums carry the whole Gram matrix."""
        return self.design.whole

    @cached_property
    def terms(self) -> Terms:
        """The terms before any request adds to them."""
        curves = None if self.knots is None else Curves(self.knots)
        terms = Terms(self.design.setting.n_features, curves)
        return terms.pooled() if self.design.site_effects == "keep" else terms

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        design = self.design
        terms = self.terms
        if design.terms == "pairs":
            return PairSearch(design, terms)
        return Regression(design, terms, design.limits)

    def plan(self, request: Arrays) -> Plan:
        design, setting = self.design, self.design.setting
        known = {"shift"} | ({"pooled"} if design.site_effects != "remove" else set())
        known |= {"centre", "unit", "factors"} if design.terms == "pairs" else set()
        scanning = design.terms == "pairs" and "mix" in request
        if unknown := request.keys() - known - (SCAN_ARRAYS if scanning else {"columns"}):
            raise ValueError(f"The request holds an unknown array, {min(unknown)!r}.")
        terms = self.terms.of(request)
        shapes = self._shapes(request, terms, scanning)
        # The terms of curves lie between -1 and 1, but weights may be of any size.
        unitless = shapes.keys() & {"yy", "tt", "wild"} if terms.curves is None else shapes.keys()
        return Plan(
            shapes,
            averaged=False,
            nature="statistic",
            counts=("y",) * ("y" in shapes),
            unitless=() if setting.weighted else tuple(sorted(unitless)),
        )

    def _shapes(self, request: Arrays, terms: Terms, scanning: bool) -> dict[str, tuple[int, ...]]:
        design, setting = self.design, self.design.setting
        if scanning:
            return {"scan": check_scan(request, terms, setting.n_labels)}
        if "columns" not in request:
            return self._first_shapes(terms)
        columns = checked(request, "columns", (range(1, design.batch_size() + 1),), len(terms))
        if len(np.unique(columns)) < len(columns):
            raise ValueError("The request's 'columns' must be distinct.")
        return {"gram": (len(columns), len(terms))}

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
        search = 4 * n_taken + 4 * n_labels  # two factors with room to grow, and the residuals
        entries = width * (gram + search + 2 * in_flight * n_labels)
        entries += (in_flight + 2) * n_labels**2
        if design.blocked:
            entries += (in_flight + 5) * np.square(group_sizes, dtype=np.float64).sum()
        if products:
            mixes = most_mixes(setting.n_features, setting.n_labels)
            entries += (in_flight + 3) * np.prod(scan_shape(setting.n_features, mixes), dtype=float)
        # A worker may hold a block of rows, and a shifted or transposed copy of it.
        stored = np.sort(sizes)[-n_workers:] * float(width) * (1 if density is None else density)
        return 8 * (entries + 2 * stored.clip(max=BLOCK_ENTRIES).sum())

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
        terms, total = self.terms.of(request), X.shape[0] if weights is None else weights.sum()
        if sites := Sites.of(state):
            return self._merged(X, dense(Y), terms, sites, groups, request, rng)
        if terms.per_site and "centre" in request:
            terms = terms.centred_at(X, Y, weights)
        if "mix" in request:
            return {"scan": scan(X, Y, weights, terms, request)}
        if "columns" not in request:
            sums = self._first_sums(X, Y, weights, terms, total)
            if groups is not None and terms.per_site:
                rates = label_rates(sums["y"], total, Y.shape[1])[0]
                sums["xxtt"] *= design_effects(terms, X, Y, rates, groups)
            return sums
        columns = request["columns"]
        sums = added(
            {"gram": gram_columns(Z, w, columns)}
            | ({"x": (np.ones(Z.shape[0]) if w is None else w) @ Z} if terms.per_site else {})
            for Z, _, w in terms.read(X, Y, weights)
        )
        if terms.per_site:
            sums["gram"] -= np.outer(sums["x"][columns], mean_of(sums.pop("x"), total))
        return sums

    def _merged(
        self,
        X: Array,
        Y: Array,
        terms: Terms,
        sites: Sites,
        groups: Array | None,
        request: Arrays,
        rng: np.random.Generator,
    ) -> Arrays:
        """Return the sum of the sites' uploads."""
        if not terms.per_site:
            sums = self.update(X, Y, {}, request, rng)
        else:
            Z = sites.centred(X if terms.curves is None else terms.curves.terms(X))
            if "columns" in request:
                return {"gram": gram_columns(Z, None, request["columns"])}
            unrecorded = self.design.setting.unrecorded
            widened = {} if groups is None else effects_by_site(terms, X, Y, sites, groups)
            sums = sums_within(Z, Y, sites, self._within(terms), self.whole, widened)
            sums["y"] = (with_gaps(Y) if unrecorded else Y).sum(axis=0)
        if terms.curves is None and "columns" not in request:
            wild = (wild_columns(x, x.var(axis=0)) for x in np.split(X, sites.starts[1:]))
            sums["wild"] = sum(wild, np.zeros(X.shape[1]))
        return sums

    def _within(self, terms: Terms) -> Blocks | None:
        """Return the blocks whose inner products the first sums carry, if not the whole matrix."""
        design = self.design
        return terms.blocks(design.groups) if design.blocked and not design.whole else None

    def _first_shapes(self, terms: Terms) -> dict[str, tuple[int, ...]]:
        design, setting, width = self.design, self.design.setting, len(terms)
        n_counts = setting.n_labels * (1 + setting.unrecorded)
        n_labels = setting.n_labels if terms.per_site else n_counts
        shapes: dict[str, tuple[int, ...]] = {"xx": (width,), "xxx": (width,), "y": (n_counts,)}
        shapes |= {"xy": (width, n_labels), "yy": (n_labels, n_labels)}
        if terms.per_site:
            shapes |= {"tt": (n_labels,), "xxtt": (width, n_labels)}
        else:
            shapes["x"] = (width,)
        if design.whole:
            shapes["pairs"] = (comb(width, 2),)
        elif (within := self._within(terms)) is not None:
            shapes["inner"] = (within.n_inner,)
        if terms.curves is None:
            shapes["wild"] = (width,)
        return shapes | ({"weight": (3,)} if setting.weighted else {})

    def _first_sums(
        self, X: Matrix, Y: Matrix, weights: Array | None, terms: Terms, total: float
    ) -> Arrays:
        setting, within, more = self.design.setting, self._within(terms), {}
        with np.errstate(over="ignore", invalid="ignore"):
            sums = added(
                first_sums(Z, with_gaps(T) if setting.unrecorded else T, w, within, self.whole)
                for Z, T, w in terms.read(X, Y, weights)
            )
        if not (finite := np.isfinite(sums["xx"] + sums["xxx"])).all():
            raise ValueError(f"The powers of column {finite.argmin()} overflow. Scale it down.")
        if terms.curves is None:
            more["wild"] = wild_columns(X, mean_of(spread_of(total, sums["x"], sums["xx"]), total))
        # Weights below 1 still stand for a row each.
        n_rows = total if weights is None else max(total, int(np.count_nonzero(weights)))
        if setting.weighted:
            more["weight"] = np.array([total, n_rows, n_rows > 0])
        if terms.per_site:
            sums = centred(sums, total, setting.n_labels, within)
            more["xxtt"] = np.outer(sums["xx"], mean_of(sums["tt"], n_rows - 1))
        return sums | more
