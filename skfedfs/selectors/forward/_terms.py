"""The terms of forward selection's regression, and how a client reads its rows as terms.

The terms are the columns or those of their curves, and then any products of two standardised
columns. A request describes them in full, so a client remembers nothing about them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from skfedfs._rows import take
from skfedfs._utils import Array, Matrix, dense, shifted, side_by_side
from skfedfs.federation import Arrays
from skfedfs.selectors.forward._blocks import Blocks
from skfedfs.summaries import BEND, Curves, mean_of, weighted_blocks

#: The most products that a request may ask for.
PRODUCTS = 256
#: An array of more rows is read as if it were this wide: about 1,000 rows, which stay in the cache.
_TALL, _TALL_WIDTH = 50_000, 2000


def checked(
    request: Arrays, name: str, shape: tuple[int | range, ...], below: int | None = None
) -> Array:
    """Return an array of a request: finite floats or, with `below`, positions up to there."""
    array = request.get(name)
    sizes = [range(size, size + 1) if isinstance(size, int) else size for size in shape]
    if (
        array is not None
        and array.ndim == len(sizes)
        and all(found in allowed for found, allowed in zip(array.shape, sizes, strict=True))
        and (
            array.dtype == np.float64 and np.isfinite(array).all()
            if below is None
            else array.dtype == np.int64 and ((array >= 0) & (array < below)).all()
        )
    ):
        return array
    count = " by ".join(
        f"{r.start}" if len(r) == 1 else f"{r.start} to {r.stop - 1}" for r in sizes
    )
    kind = "finite float64 numbers" if below is None else f"int64 numbers from 0 to {below - 1}"
    raise ValueError(f"The request's {name!r} must hold {count} {kind}.")


@dataclass(frozen=True)
class Terms:
    """A list of terms, and the `arrays` by which a request adds to it.

    ``factors`` gives each product's two columns, which ``centre`` and ``unit`` standardise.
    ``pooled`` asks for sums that the server will centre, and ``shift`` is then subtracted first.
    """

    n_features: int
    curves: Curves | None = None
    arrays: Arrays = field(default_factory=dict)

    def of(self, request: Arrays) -> "Terms":
        """Read the terms of a request, or raise ValueError."""
        terms, width = self, self.n_features
        if "pooled" in request:
            terms |= {"pooled": checked(request, "pooled", ())}
        if "factors" in request:
            terms |= {"factors": checked(request, "factors", (range(PRODUCTS + 1), 2), width)}
        if request.keys() & {"factors", "centre", "unit"}:
            terms |= {name: checked(request, name, (width,)) for name in ("centre", "unit")}
        if "shift" in request:
            if terms.per_site:
                raise ValueError("The request has a 'shift' for sums that each site centres.")
            terms |= {"shift": checked(request, "shift", (len(terms),))}
        return terms

    def pooled(self) -> "Terms":
        """Return the same terms, centred on the pooled rows."""
        return self | {"pooled": np.ones(())}

    @property
    def per_site(self) -> bool:
        """Whether each client centres its sums by itself."""
        return "pooled" not in self.arrays

    @property
    def columns(self) -> Array:
        """The column of each term that is no product."""
        return np.arange(self.n_features) if self.curves is None else self.curves.columns

    @property
    def factors(self) -> Array:
        """The two columns of each product."""
        return self.arrays.get("factors", np.empty((0, 2), dtype=np.int64))

    @property
    def bends(self) -> Array:
        """Marks the terms that bend a column's line."""
        own = np.zeros(self.n_features) if self.curves is None else self.curves.kinds == BEND
        return np.r_[own, np.zeros(len(self.factors))] > 0

    def __len__(self) -> int:
        return len(self.columns) + len(self.factors)

    def __or__(self, arrays: Arrays) -> "Terms":
        return replace(self, arrays=self.arrays | arrays)

    def blocks(self, groups: Array) -> Blocks:
        """Gather the terms by the groups of their columns. Each product is a further block."""
        return Blocks(np.r_[groups[self.columns], groups.max() + 1 + np.arange(len(self.factors))])

    def read(
        self, X: Matrix, Y: Matrix, weights: Array | None, shifts: bool = True, width: float = 0
    ) -> Iterator[tuple[Matrix, Matrix, Array | None]]:
        """Yield, block by block, the terms, labels and weights of the rows that count.

        A client that centres by itself measures `shifted` terms from its first row. No offset then
        cancels, and a term that is constant here is exactly 0.
        """
        shift = self.arrays.get("shift") if shifts else None
        width += 2 * len(self.factors) + (0 if sparse.issparse(X) else 2 * len(self))
        if X.shape[0] > _TALL and not sparse.issparse(X):
            width = max(width, _TALL_WIDTH)
        for x, y, w in weighted_blocks(X, Y, weights=weights, width=width):
            if w is not None and not w.all():
                x, y, w = (each[np.flatnonzero(w)] for each in (x, y, w))
            Z = self.evaluate(x)
            if shifts and self.per_site and shift is None and Z.shape[0]:
                shift = dense(take(Z, slice(1))).ravel()
                if sparse.issparse(Z):  # a term with a zero has no offset to speak of
                    shift *= np.bincount(Z.indices, minlength=len(self)) == Z.shape[0]
            yield Z if shift is None else shifted(Z, shift), y, w

    def centred_at(self, X: Matrix, Y: Matrix, weights: Array | None) -> "Terms":
        """Return the terms with their products taken about this client's own means."""
        total, count = np.zeros(len(self.columns)), 0.0
        for Z, _, w in replace(self, arrays={}).read(X, Y, weights, shifts=False):
            w = np.ones(Z.shape[0]) if w is None else w
            total, count = total + w @ Z, count + w.sum()
        return self | {"centre": mean_of(total[: self.n_features], count)}

    def standardised(self, Z: Matrix, columns: Array) -> Array:
        """Return these columns of a block of unshifted terms, standardised."""
        centre, unit = self.arrays["centre"][columns], self.arrays["unit"][columns]
        return (dense(Z[:, columns]) - centre) * unit

    def evaluate(self, X: Matrix) -> Matrix:
        """Return the unshifted terms of a block of rows."""
        Z = X if self.curves is None else self.curves.terms(X)
        if not len(self.factors):
            return Z
        products = np.multiply(*(self.standardised(Z, each) for each in self.factors.T))
        return side_by_side(Z, products)


def with_gaps(Y: Matrix) -> Matrix:
    """Return the labels with 0 for NaN, and beside them a mark for each that was NaN."""
    if not sparse.issparse(Y):
        return np.hstack([Y == 1, np.isnan(Y)], dtype=np.float64)
    places = Y.indices + Y.shape[1] * np.isnan(Y.data)
    values = np.nan_to_num(Y.data, nan=1.0)
    return sparse.csr_array((values, places, Y.indptr), shape=(Y.shape[0], 2 * Y.shape[1]))


def label_rates(counts: Array, n_rows: float, n_labels: int) -> tuple[Array, Array]:
    """Return each label's rate among the rows that record it, and the number of those rows.

    `counts` holds the sums of the labels, or of `with_gaps` of them.
    """
    recorded = n_rows - (counts[n_labels:] if len(counts) > n_labels else np.zeros(n_labels))
    recorded = recorded * (np.abs(recorded) > 1e-12 * n_rows)  # sums of weights are rounded
    return mean_of(counts[:n_labels], recorded), recorded
