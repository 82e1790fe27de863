"""The terms of forward selection's regression, and how a client reads its rows as terms.

The terms are the columns, then any hinges max(x, knot), then any products of two standardised
columns. A request describes them in full, so a client remembers nothing about them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from skfedfs._rows import blocks, take
from skfedfs._utils import Array, Matrix, dense
from skfedfs.federation import Arrays
from skfedfs.selectors.forward._gains import Blocks

#: The most hinges for each column, and the most products, that a request may ask for.
HINGES, PRODUCTS = 2, 256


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
    """A list of terms, held as the arrays that describe it in a request.

    ``hinged`` and ``knots`` give each hinge's column and knot. ``factors`` gives each product's two
    columns, which ``centre`` and ``unit`` standardise. ``shift`` is subtracted from the terms.
    """

    n_features: int
    arrays: Arrays = field(default_factory=dict)

    @classmethod
    def of(cls, request: Arrays, n_features: int) -> "Terms":
        """Read the terms of a request, or raise ValueError."""
        arrays = {}
        if request.keys() & {"hinged", "knots"}:
            most = range(HINGES * n_features + 1)
            arrays["hinged"] = checked(request, "hinged", (most,), n_features)
            arrays["knots"] = checked(request, "knots", arrays["hinged"].shape)
            if np.bincount(arrays["hinged"]).max(initial=0) > HINGES:
                raise ValueError(f"The request gives a column more than {HINGES} hinges.")
        if "factors" in request:
            arrays["factors"] = checked(request, "factors", (range(PRODUCTS + 1), 2), n_features)
        if request.keys() & {"factors", "centre", "unit"}:
            arrays |= {name: checked(request, name, (n_features,)) for name in ("centre", "unit")}
        if "shift" in request:
            arrays["shift"] = checked(request, "shift", (len(cls(n_features, arrays)),))
        return cls(n_features, arrays)

    @property
    def hinged(self) -> Array:
        """The column of each hinge."""
        return self.arrays.get("hinged", np.empty(0, dtype=np.int64))

    @property
    def factors(self) -> Array:
        """The two columns of each product."""
        return self.arrays.get("factors", np.empty((0, 2), dtype=np.int64))

    def __len__(self) -> int:
        return self.n_features + len(self.hinged) + len(self.factors)

    def __or__(self, arrays: Arrays) -> "Terms":
        return Terms(self.n_features, self.arrays | arrays)

    def blocks(self, groups: Array) -> Blocks:
        """Gather the terms by the groups of their columns. Each product is a further block."""
        products = groups.max() + 1 + np.arange(len(self.factors))
        return Blocks(np.r_[groups, groups[self.hinged], products])

    def read(
        self, X: Matrix, *others: Matrix, own_origin: bool, width: float = 0
    ) -> Iterator[tuple[Matrix, ...]]:
        """Yield, block by block, the terms and the same rows of `others`.

        With `own_origin` the terms are measured from the client's first row, for sums that it will
        centre by itself. No offset then cancels, and a term that is constant here is exactly 0.
        """
        shift = self.arrays.get("shift")
        width += 2 * len(self.factors) + (0 if sparse.issparse(X) else 2 * len(self.hinged))
        for number, (columns, *rest) in enumerate(blocks(X, *others, width=width)):
            Z = self._evaluate(columns)
            if own_origin and number == 0:
                shift = dense(take(Z, slice(1))).ravel()
                if sparse.issparse(Z):  # a term with a zero has no offset to speak of
                    shift *= np.bincount(Z.indices, minlength=len(self)) == Z.shape[0]
            yield (Z if shift is None else _shifted(Z, shift)), *rest

    def standardised(self, X: Matrix, columns: Array) -> Array:
        """Return these columns of a block, standardised."""
        centre, unit = self.arrays["centre"][columns], self.arrays["unit"][columns]
        return (dense(X[:, columns]) - centre) * unit

    def _evaluate(self, X: Matrix) -> Matrix:
        if len(self) == self.n_features:
            return X
        knots, hinged = self.arrays.get("knots", np.empty(0)), self.hinged
        products = np.empty((X.shape[0], 0))
        if len(self.factors):
            products = np.multiply(*(self.standardised(X, each) for each in self.factors.T))
        # A hinge is taken less its value at 0, which keeps a sparse matrix sparse.
        if sparse.issparse(X):
            hinges = X[:, hinged]
            knots = knots[hinges.indices]
            hinges.data = np.maximum(hinges.data, knots) - knots.clip(min=0)
            return sparse.hstack([X, hinges, sparse.csr_array(products)], format="csr")
        terms = np.empty((len(self), len(X)))  # one to a row, so that each is copied in one piece
        columns, hinges, rest = np.split(terms, self.n_features + np.array([0, len(hinged)]))
        columns[:], rest[:] = X.T, products.T
        columns.take(hinged, axis=0, out=hinges, mode="clip")
        np.maximum(hinges, knots[:, None], out=hinges)
        hinges -= knots.clip(min=0)[:, None]
        return terms.T


def _shifted(Z: Matrix, shift: Array) -> Matrix:
    if not sparse.issparse(Z):
        return Z - shift
    if not shift.any():
        return Z
    return Z - sparse.csr_array(np.ones((Z.shape[0], 1))) @ sparse.csr_array(shift[None])


def with_gaps(Y: Matrix) -> Matrix:
    """Return the labels with 0 for NaN, and beside them a mark for each that was NaN."""
    if not sparse.issparse(Y):
        return np.hstack([Y == 1, np.isnan(Y)], dtype=np.float64)
    places = Y.indices + Y.shape[1] * np.isnan(Y.data)
    values = np.nan_to_num(Y.data, nan=1.0)
    return sparse.csr_array((values, places, Y.indptr), shape=(Y.shape[0], 2 * Y.shape[1]))


def label_rates(counts: Array, n_rows: int, n_labels: int) -> tuple[Array, Array]:
    """Return each label's rate among the rows that record it, and the number of those rows.

    `counts` holds the sums of the labels, or of `with_gaps` of them.
    """
    recorded = n_rows - (counts[n_labels:] if len(counts) > n_labels else np.zeros(n_labels))
    return counts[:n_labels] / recorded.clip(min=1), recorded
