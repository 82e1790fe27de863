"""A feature matrix with centred columns, which stays sparse when it is large and sparse."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from skfedfs._utils import (
    Array,
    Matrix,
    dense,
    shifted,
    sparse_if_mostly_zero,
    unlocked_cached_property,
    varying_columns,
)
from skfedfs.selectors.manifold._units import count_factors

#: A matrix with at most this many entries is multiplied by itself in dense form, by BLAS.
SMALL = 2**21
#: One with at most this many is held dense for every purpose.
_TINY = 2**17
#: So is a matrix, or in `row_products` a column, with more than this share filled.
FILLED = 1 / 8
#: Entries in one block of products between rows.
_BLOCK = 2**20
#: Unscaled values beyond this could overflow once squared and summed.
_LARGEST = 1e100
_PARTS = "data", "indices", "indptr", "shape"


class Centered:
    """Stands for Z = HX, where H subtracts each column's mean.

    `values` is either Z itself, as a NumPy array, or a CSR array that differs from Z by a small
    shift of each column. H is then applied to the products.
    """

    def __init__(self, values: Matrix) -> None:
        self.values = values
        self.shape: tuple[int, int] = values.shape
        self.is_sparse: bool = sparse.issparse(values)
        self._by_type: dict[np.dtype, tuple[Matrix, Matrix]] = {}

    def dot(self, W: Array) -> Array:
        """Return ZW, in the precision of W."""
        product = self._stored(W.dtype)[0] @ W
        return center(product) if self.is_sparse else product

    def transposed_dot(self, F: Array) -> Array:
        """Return ZᵀF, in the precision of F."""
        return self._stored(F.dtype)[1] @ (center(F) if self.is_sparse else F)

    def _stored(self, dtype: np.dtype) -> tuple[Matrix, Matrix]:
        """Return `values` and its transpose, both stored along the longer side if sparse."""
        if dtype not in self._by_type:
            # Products then stream through the larger dense matrix, and jump about in the smaller.
            stored = self.values if self.shape[0] >= self.shape[1] else self.transposed.T
            stored = stored.astype(dtype, copy=False)
            self._by_type[dtype] = stored, stored.T
        return self._by_type[dtype]

    @unlocked_cached_property
    def transposed(self) -> Matrix:
        """The transpose of `values`."""
        return self.values.T.tocsr() if self.is_sparse else self.values.T

    @property
    def packed(self) -> "Centered":
        """The same Z, stored as its products with itself are fastest."""
        return self._filled if self.is_sparse and self.shape[0] * self.shape[1] <= SMALL else self

    @unlocked_cached_property
    def _filled(self) -> "Centered":
        filled = self.values.toarray()
        filled -= filled.mean(axis=0)
        return Centered(filled)

    @unlocked_cached_property
    def squared_norms(self) -> Array:
        """The diagonal of ZᵀZ."""
        if not self.is_sparse:
            return np.einsum("ij,ij->j", self.values, self.values)
        data, at = self.values.data, self.values.indices
        sums, squares = (np.bincount(at, each, self.shape[1]) for each in (data, data**2))
        return np.maximum(squares - sums**2 / self.shape[0], 0)

    def gram(self, columns: Array | None = None, dtype: type = np.float64) -> Array:
        """Return ZᵀZ, or its part for some columns."""
        part = self.values if columns is None else self.values[:, columns]
        if not self.is_sparse:
            part = part.astype(dtype, copy=False)
            return part.T @ part
        sums = part.sum(axis=0)
        gram = (part.T @ part).toarray() - np.outer(sums, sums / self.shape[0])
        return gram.astype(dtype, copy=False)

    def kernel(self, weights: Array, dtype: type = np.float64) -> Array:
        """Return Z·diag(weights)·Zᵀ."""
        if not self.is_sparse:
            scaled = (self.values * np.sqrt(weights)).astype(dtype, copy=False)
            return scaled @ scaled.T
        product = (_scale_columns(self.values, weights) @ self.transposed).toarray()
        return center(center(product).T).astype(dtype, copy=False)

    def row_products(self) -> Iterator[tuple[slice, Array]]:
        """Yield ``values @ values.T`` a few rows at a time, each with its slice of rows."""
        n_rows = self.shape[0]
        full = self.values
        if self.is_sparse:  # a few common columns would cost more than all the others
            common = np.diff(self.transposed.indptr) > FILLED / 2 * n_rows
            full, rare = self.values[:, common].toarray(), self.values[:, ~common]
            rare_transposed = self.transposed[~common]
        step = max(1, _BLOCK // n_rows)
        for start in range(0, n_rows, step):
            rows = slice(start, min(start + step, n_rows))
            products = full[rows] @ full.T
            if self.is_sparse:
                products += (rare[rows] @ rare_transposed).toarray()
            yield rows, products


def pack(name: str, matrix: Matrix) -> dict[str, Array]:
    """Return a NumPy or CSR array as entries of a client's state."""
    if not sparse.issparse(matrix):
        return {name: matrix}
    parts = matrix.data, matrix.indices, matrix.indptr, np.array(matrix.shape)
    return {f"{name} {key}": part for key, part in zip(_PARTS, parts, strict=True)}


def unpack(name: str, state: dict[str, Array]) -> Matrix:
    """Undo `pack`, or return None if the state has no such matrix."""
    if f"{name} data" not in state:
        return state.get(name)
    *parts, shape = (state[f"{name} {key}"] for key in _PARTS)
    return sparse.csr_array(tuple(parts), shape=tuple(shape))


def center(matrix: Array) -> Array:
    """Subtract each column's mean."""
    return matrix - np.einsum("i...->...", matrix) / len(matrix)


def center_varying_columns(
    X: Matrix, *, scale: str | None = None, unit_rows: bool = False
) -> tuple[Array, Centered]:
    """Return the numbers of the columns that vary, and those columns centred.

    The values choose the storage, so dense and sparse input get the same arithmetic.

    Parameters
    ----------
    X : ndarray or CSR array
        It is not changed.
    scale : {"auto", "standard", "range"} or None
        Divide each column by its standard deviation, or by its maximum less its minimum. "auto"
        is "standard", except in a table of counts.
    unit_rows : bool
        Then divide everything by the root mean square of the centred rows' norms.
    """
    columns = np.flatnonzero(varying_columns(X))
    if len(columns) < X.shape[1] or sparse.issparse(X):  # which is tidied in place below
        X = X[:, columns]
    if not len(columns):
        return columns, Centered(dense(X))
    size = X.shape[0] * X.shape[1]
    if (
        size <= min(_TINY, SMALL)
        or np.count_nonzero(X.data if sparse.issparse(X) else X) > FILLED * size
    ):
        X = np.ascontiguousarray(dense(X))
    else:
        X = sparse.csr_array(sparse_if_mostly_zero(X))
        X.eliminate_zeros()
        X.sort_indices()

    if scale == "auto":
        factors = count_factors(X)
        X, scale = (X, "standard") if factors is None else (_scale_columns(X, factors), None)
    if scale is not None or unit_rows:
        # Powers of two rescale without rounding, and keep the squares from overflowing.
        largest = abs(X).max() if scale is None else dense(abs(X).max(axis=0)).ravel()
        X = _scale_columns(X, np.ldexp(1.0, -np.maximum(np.frexp(largest)[1], -1000)))
    elif abs(X).max() > _LARGEST:
        raise ValueError(
            f"X has values beyond {_LARGEST:g}, too large for a fixed penalty. "
            'Scale X, or use sparsity="auto".'
        )
    Z = Centered(_remove_offsets(X))
    if scale == "standard":
        Z = Centered(_scale_columns(Z.values, np.sqrt(Z.shape[0] / Z.squared_norms)))
    elif scale == "range":
        ranges = dense(X.max(axis=0)).ravel() - dense(X.min(axis=0)).ravel()
        Z = Centered(_scale_columns(Z.values, 1 / ranges))
    if unit_rows:
        Z = Centered(Z.values * np.sqrt(Z.shape[0] / Z.squared_norms.sum()))
    return columns, Z


def _remove_offsets(X: Matrix) -> Matrix:
    if not sparse.issparse(X):
        return center(X - X[0])
    # The mean of a column that is mostly zeros is below its deviation, so it cannot cancel.
    full = np.bincount(X.indices, minlength=X.shape[1]) > X.shape[0] / 2
    return shifted(X, full * X.mean(axis=0))


def _scale_columns(X: Matrix, factors: Array) -> Matrix:
    if not sparse.issparse(X) or np.ndim(factors) == 0:
        return X * factors
    return sparse.csr_array((X.data * factors[X.indices], X.indices, X.indptr), shape=X.shape)
