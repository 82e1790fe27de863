"""Graphs over the labels, each held as the eigenvectors of its Laplacian."""

from typing import NamedTuple

import numpy as np

from skfedfs._utils import Array
from skfedfs.selectors.manifold._solvers import laplacian_spectrum

#: Up to this many labels, diagonalising their graph costs too little to look for equal ones.
_FEW = 200


class LabelGraph(NamedTuple):
    """Coordinates in which a Laplacian over the labels is diagonal, and lengths are kept.

    Labels that the graph cannot tell apart need no eigenvectors of their own, since any
    difference among them is one. So the coordinates are those along `basis`, followed by what
    that leaves of each label in `alike`. `values` has the eigenvalue of each.
    """

    values: Array
    basis: Array
    alike: Array

    @classmethod
    def diagonal(cls, values: Array) -> "LabelGraph":
        """Return the graph for labels that are in such coordinates already."""
        return cls(values, np.empty((len(values), 0)), np.arange(len(values)))

    def turn(self, matrix: Array) -> Array:
        """Express rows that have an entry for each label in these coordinates."""
        if not self.basis.size:
            return matrix
        along = matrix @ self.basis
        rest = matrix.take(self.alike, axis=-1) - along @ self.basis[self.alike].T
        return np.concatenate([along, rest], axis=-1)

    def turn_back(self, turned: Array) -> Array:
        """Undo `turn`."""
        if not self.basis.size:
            return turned
        along, rest = turned[:, : self.basis.shape[1]], turned[:, self.basis.shape[1] :]
        matrix = (along - rest @ self.basis[self.alike]) @ self.basis.T
        matrix[:, slice(None) if len(self.alike) == len(self.basis) else self.alike] += rest
        return matrix


def complete_label_graph(Y: Array, weight: float) -> LabelGraph:
    """Link every two labels with `weight`. Y is zero in the coordinates of labels without a row."""
    n_labels, is_used = Y.shape[1], Y.any(axis=0)
    vectors = [np.ones(n_labels)]
    if 0 < (share := is_used.mean()) < 1:
        vectors.append(is_used - share)
    basis = np.column_stack([vector / np.linalg.norm(vector) for vector in vectors])
    values = np.full(len(vectors) + n_labels, float(weight) * n_labels)
    values[0] = 0
    return LabelGraph(values, basis, np.arange(n_labels))


def heat_label_graph(Y: Array, weight: float) -> LabelGraph:
    """Link every two labels with weight·exp(−distance²/σ²), σ² the mean over the pairs."""
    n_labels = Y.shape[1]
    groups = np.arange(n_labels)
    if n_labels > _FEW:
        seen: dict[bytes, int] = {}
        groups = np.array([seen.setdefault(label.tobytes(), len(seen)) for label in Y.T.copy()])
    _, first, sizes = np.unique(groups, return_index=True, return_counts=True)

    distinct = Y[:, first]
    shared = distinct.T @ distinct
    distances = shared.diagonal()[:, None] + shared.diagonal() - 2 * shared
    pairs, apart = np.outer(sizes, sizes), ~np.eye(len(sizes), dtype=bool)
    width = (distances * pairs)[apart].sum() / max(1, n_labels * (n_labels - 1))
    links = apart * np.exp(-distances / (width or 1.0))
    degrees = (links * sizes).sum(axis=1)
    values, vectors = laplacian_spectrum(weight * (np.diag(degrees) - links * np.sqrt(pairs)))
    alike = np.flatnonzero(sizes[groups] > 1)
    return LabelGraph(
        np.concatenate([values, weight * (degrees + sizes)[groups[alike]]]),
        (vectors / np.sqrt(sizes)[:, None])[groups],
        alike,
    )
