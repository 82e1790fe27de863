"""The manifold objective along two families of W, as quadratics that score a whole population."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from skfedfs._utils import Array
from skfedfs.selectors.manifold._centered import center
from skfedfs.selectors.manifold._objective import ManifoldObjective, row_norms

#: With up to this many columns per row, their own square matrix is cheaper than the factor.
_GRAM_SHARE = 0.6
#: OpenBLAS has a quicker kernel for small products, so the factor is cut into strips this wide.
_STRIP = 32


def shared_weight_terms(objective: ManifoldObjective) -> dict[str, Array]:
    """Reduce J at W = w·1ᵀ and the best F, for w ≥ 0, to ‖wᵀ·factor‖² + linearᵀw + constant.

    Such a W lies in the null space of the label Laplacian, so F can be eliminated with the row
    graph alone, which must be dense. For sparse features the factor is kept as the product of a
    CSR array and a matrix over rows. For few columns, factor·factorᵀ is kept as well.
    """
    Z, weight, n_labels = objective.Z, objective.fit_weight, objective.Y.shape[1]
    root, scale = _smoothing_root(objective.graph.laplacian, weight), np.sqrt(n_labels * weight)
    F = objective.embedding()
    pull = Z.transposed_dot(F.sum(axis=1))
    terms = {
        "linear": objective.penalty * np.sqrt(n_labels) - 2 * weight * pull,
        "constant": np.array(objective.value(F, np.zeros((Z.shape[1], n_labels)))),
    }
    if Z.packed.is_sparse:
        parts = {name: getattr(Z.transposed, name) for name in ("data", "indices", "indptr")}
        return terms | parts | {"root": center(root) * scale}
    terms["factor"] = factor = blas.dtrmm(scale, root, Z.packed.values, lower=True, trans_a=True).T
    if Z.shape[1] <= 2 * Z.shape[0]:
        terms["gram"] = factor @ factor.T
    return terms


def _smoothing_root(laplacian: Array, weight: float) -> Array:
    """Return the lower Cholesky factor of I − (laplacian/weight + 2·I)⁻¹, made in one array."""
    work, diagonal = (laplacian / weight).T, np.diag_indices(len(laplacian))
    work[diagonal] += max(2, 1e-12 * work.diagonal().max())  # not lost in rounding
    work = lapack.dpotrf(work, lower=True, clean=False, overwrite_a=True)[0]
    work = lapack.dpotri(work, lower=True, overwrite_c=True)[0]
    work *= -1
    work[diagonal] += 1
    return lapack.dpotrf(work, lower=True, overwrite_a=True)[0]


class SharedWeightFitness:
    """Evaluates what `shared_weight_terms` prepared."""

    def __init__(self, terms: dict[str, Array]) -> None:
        self.linear, self.constant = terms["linear"], float(terms["constant"])
        self.root, self.gram = terms.get("root"), terms.get("gram")
        if self.root is None:
            self.factor = terms["factor"]
        else:
            parts = terms["data"], terms["indices"], terms["indptr"]
            self.factor = sparse.csr_array(parts, shape=(len(self.linear), len(self.root)))

    def over(self, columns: Array, dtype: type = np.float64) -> Callable[[Array], Array]:
        """Return J as a function of rows that each hold w at `columns`; w is zero elsewhere.

        The rows must be of `dtype`. Single precision needs a dense factor.
        """
        linear: Array = self.linear[columns].astype(dtype, copy=False)
        double = dtype is np.float64
        if double and self.gram is not None and len(linear) <= _GRAM_SHARE * self.factor.shape[1]:
            gram = self.gram[columns].take(columns, axis=1)
            return lambda w: np.einsum("ij,ij->i", w @ gram + linear, w) + self.constant
        if not double:
            strips = self._strips.take(columns, axis=1)
            return lambda w: (
                _squares(w @ strips).sum(axis=0, dtype=float) + w @ linear + self.constant
            )
        factor = self.factor[columns] if len(columns) < len(self.linear) else self.factor

        def evaluate(w: Array) -> Array:
            image = w @ factor if self.root is None else w @ factor @ self.root
            return _squares(image) + w @ linear + self.constant

        return evaluate

    @cached_property
    def _strips(self) -> Array:
        """The factor in single precision, as a stack of strips."""
        padded = np.pad(
            self.factor.astype(np.float32), [(0, 0), (0, -self.factor.shape[1] % _STRIP)]
        )
        return padded.reshape(len(padded), -1, _STRIP).swapaxes(0, 1).copy()


def _squares(rows: Array) -> Array:
    return np.einsum("...j,...j->...", rows, rows)


class GateFitness:
    """The change in J, for a fixed F, when the given rows of W are multiplied by gates g ≥ 0."""

    def __init__(self, objective: ManifoldObjective, F: Array, W: Array, rows: Array) -> None:
        Z, weight, gated = objective.Z, objective.fit_weight, W[rows]
        self.quadratic = weight * Z.packed.gram(rows) * (gated @ gated.T)
        slope = 2 * weight * Z.transposed_dot(Z.dot(W) - F)[rows]
        self.linear = np.einsum("ij,ij->i", slope, gated) + objective.penalty * row_norms(gated)

    def __call__(self, gates: Array) -> Array:
        """Return the change for each row of `gates`."""
        moves = gates - 1
        return np.einsum("ij,ij->i", moves @ self.quadratic + self.linear, moves)
