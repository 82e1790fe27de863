"""A fitted logistic model: its stored arrays, and all that follows from them."""

import numpy as np
from scipy import sparse

from skfedfs._rows import blocks
from skfedfs._utils import Array, Matrix
from skfedfs.classifiers.logistic._basis import Bends, Lines
from skfedfs.classifiers.logistic._design import LazyDesign
from skfedfs.classifiers.logistic._likelihood import outcomes, site_intercepts
from skfedfs.federation import Arrays, Setting, check_arrays, within_reach
from skfedfs.summaries import Curves, weighted_blocks


class Model:
    """Checks and reads these arrays, which have a row for each label or class.

    ``weights`` are by slot and column of the basis. For curves that basis is ``curves``, and
    ``levels`` are the logits where all terms are 0. Otherwise it is the columns with their
    ``usable`` ``knots``, and ``levels`` are the logits at the means in ``moments``. The rest may be
    absent:

    - ``unshrunk``: the weights without shrinkage, where they differ.
    - ``covariance``: theirs, within each column. ``between``: that of two columns' first terms.
    - ``sites``: the mean of the sites' intercepts less ``levels``, and their precision, which is 0
      for a label without them.
    - ``thresholds``: the probabilities above which labels are predicted.
    """

    def __init__(self, arrays: Arrays, setting: Setting, curves: bool) -> None:
        width, n_labels = setting.n_features, setting.n_labels
        if curves and "curves" in arrays:
            n_slots, shapes = Curves.MOST_TERMS, {"curves": (Curves.ROWS, width)}
        else:
            n_slots = 3 if curves else 1
            shapes = dict.fromkeys(["knots", "usable"], (n_slots - 1, width))
            shapes["moments"] = 2, width
        required = shapes | {"weights": (n_labels, n_slots, width), "levels": (n_labels,)}
        optional = {
            "unshrunk": (n_labels, n_slots, width),
            "covariance": (n_labels, width, n_slots, n_slots),
            "between": (n_labels, width * (width - 1) // 2),
            "sites": (2, n_labels),
            "thresholds": (n_labels,),
        }
        if setting.mechanism is not None:
            optional = {}
            required |= {"gram": (width, width), "cross": (width, n_labels)}
            required |= {"rates": (n_labels,), "shape": (2,)}
        check_arrays(arrays, required | {k: v for k, v in optional.items() if k in arrays})
        if "sites" in arrays and (arrays["sites"][1] < 0).any():
            raise ValueError("The precision of the sites' intercepts is negative.")
        self.arrays, self._multiclass = dict(arrays), setting.multiclass
        self.basis: Bends | Lines
        if "curves" in arrays:
            self.basis = Bends(arrays["curves"])
        else:
            self.basis = Lines(np.where(arrays["usable"] != 0, arrays["knots"], np.nan))
        self._flat = arrays["weights"][:, self.basis.slots, self.basis.columns]

    def logits(self, X: Matrix) -> Array:
        """Return the logits of checked rows that come from no known site."""
        arrays, (n_slots, width) = self.arrays, self.basis.shape
        if "gram" in arrays:  # no row may make a private model fail
            levels = arrays["levels"] - self._flat @ arrays["moments"][0]
            return np.vstack([within_reach(x) @ self._flat.T + levels for (x,) in blocks(X)])
        centre, scale = np.zeros(len(self.basis.slots)), np.ones(len(self.basis.slots))
        if "moments" in arrays:
            centre[:width], deviation = arrays["moments"]
            scale[:width] = np.where(deviation > 0, deviation, 1.0)
        weights = np.column_stack([self._flat * scale, arrays["levels"]])[None]
        thin = sparse.issparse(X) and (n_slots == 1 or "curves" in arrays)
        with np.errstate(over="ignore", invalid="ignore"):
            designs = (
                LazyDesign(self.basis.terms(x), centre, 1 / scale)
                for (x,) in blocks(X, width=0 if thin else len(centre))
            )
            logits = np.vstack([design.times(weights)[0].T for design in designs])
        if not np.isfinite(logits).all():
            row = np.isfinite(logits).all(axis=1).argmin()
            raise ValueError(f"Row {row} of X is too large for the model.")
        return logits

    def own_intercepts(
        self, X: Matrix, Y: Matrix, weights: Array | None, prior: Array | None = None
    ) -> Array:
        """Return what a site with these rows adds to each label's logit.

        `prior` stands in for ``sites``, which the fit learnt.
        """
        means, precisions = self.arrays["sites"] if prior is None else prior
        added, labels = np.zeros(len(means)), np.flatnonzero(precisions)
        if not len(labels):
            return added
        groups = labels[None] if self._multiclass else labels[:, None]
        rows, recorded = [], np.zeros(len(means), dtype=bool)
        for x, y, w in weighted_blocks(X, Y, weights=weights, width=4 * len(means)):
            truth, counts = outcomes(y, w)
            counted = 1.0 if counts is None else counts[groups[:, :1]]
            rows.append(((self.logits(x) + means).T[groups], truth[groups], counted))
            recorded |= True if counts is None else counts.any(axis=1)
        own, _ = site_intercepts(rows, precisions[groups[:, 0]], np.zeros((*groups.shape, 1)))
        added[groups] = means[groups] + own[:, :, 0]
        return added * recorded  # for a label that it never records, it is as any other site

    def equation(self) -> Arrays:
        """Return the model as intercept + Σ coef · x + Σ hinge_coef · max(x − knot, 0).

        In place of all that a column adds, a missing value adds its ``missing_coef``.
        """
        weights, levels = self.arrays["weights"], self.arrays["levels"]
        if isinstance(self.basis, Lines):
            coef, knots, hinges = weights[:, 0], self.basis.knots, weights[:, 1:]
            intercept, missing = levels - coef @ self.arrays["moments"][0], np.nan * coef
        else:
            at_knots, if_missing = self.basis.curves.functions(self._flat)
            knots, hinges = self.basis.curves.hinges(at_knots)
            coef, missing = np.zeros_like(if_missing), if_missing - at_knots[:, 0]
            intercept = levels + at_knots[:, 0].sum(axis=1)
        found = {"intercept": intercept, "coef": coef, "knots": knots}
        return found | {"hinge_coef": hinges, "missing_coef": missing}

    def usual_change(self) -> tuple[Array, Array]:
        """Return a usual value of each column, and a usual step up from it."""
        if isinstance(self.basis, Lines):
            return self.arrays["moments"][0], self.arrays["moments"][1]
        knots = self.basis.curves.knots
        low, high = np.where(knots[4] > knots[2], knots[[2, 4]], knots[[0, -1]])
        return low, high - low

    def usual_range(self) -> Array:
        """Return each column's 1st and 99th percentile, or those of a normal one like it."""
        if isinstance(self.basis, Bends):
            return self.basis.curves.knots[[0, -1]]
        return self.arrays["moments"][0] + np.outer([-2.33, 2.33], self.arrays["moments"][1])

    def slope_variances(self) -> Array:
        """Return the variance of each column's unshrunk weight. A curve has no such weight."""
        if "covariance" in self.arrays and isinstance(self.basis, Lines):
            return self.arrays["covariance"][:, :, 0, 0]
        return np.full(self.arrays["weights"][:, 0].shape, np.nan)

    def changes(self, start: Array, end: Array) -> Array:
        """Return how the terms differ between pairs of rows, as (pairs, slots, columns)."""
        changes = np.zeros((len(start), *self.basis.shape))
        moved = self.basis.terms(end) - self.basis.terms(start)
        changes[:, self.basis.slots, self.basis.columns] = moved
        return changes

    def by_column(self, changes: Array) -> tuple[Array, Array]:
        """Return what each column's change does to the unshrunk logits, and its variance.

        Both have the shape (pairs, labels, columns).
        """
        weights = self.arrays.get("unshrunk", self.arrays["weights"])
        logs = np.einsum("lsj,psj->plj", weights, changes)
        if (covariance := self.arrays.get("covariance")) is None:
            return logs, np.full(logs.shape, np.nan)
        return logs, np.einsum("ljst,psj,ptj->plj", covariance, changes, changes)

    def together(self, changes: Array) -> tuple[Array, Array]:
        """Return the same for all columns' changes at once, as (pairs, labels)."""
        logs, variances = (each.sum(axis=2) for each in self.by_column(changes))
        for pair, change in enumerate(changes):
            moved = np.flatnonzero(change.any(axis=0))
            if len(moved) > 1 and ("between" not in self.arrays or change[1:].any()):
                variances[pair] = np.nan
            elif len(moved) > 1:
                later, earlier = (moved[at] for at in np.tril_indices(len(moved), -1))
                shared = self.arrays["between"][:, later * (later - 1) // 2 + earlier]
                variances[pair] += 2 * shared @ (change[0, later] * change[0, earlier])
        return logs, variances
