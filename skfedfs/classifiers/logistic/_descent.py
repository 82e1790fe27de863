"""Directions of descent for a smooth convex function, from its gradient and curvature."""

from collections import deque

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from skfedfs._utils import Array

_RIDGE = 1e-12
_PAIRS = 30


class Newton:
    """Solves with the whole Hessian."""

    def remember(self, step: Array, change: Array) -> None:
        """Take a step and the change of gradient along it, which Newton's method does not need."""

    def solve(self, hessian: Array, vectors: Array) -> Array:
        """Return H⁻¹ times a vector or matrix. A faint ridge keeps copied columns solvable."""
        ridge = _RIDGE * np.diag(hessian) + 1e-100
        return cho_solve(cho_factor(hessian + np.diag(ridge)), vectors)


class LBFGS:
    """Estimates the inverse Hessian from recent steps, starting from its diagonal."""

    def __init__(self) -> None:
        self._pairs: deque[tuple[Array, Array, float]] = deque(maxlen=_PAIRS)

    def remember(self, step: Array, change: Array) -> None:
        """Take a step and the change of gradient along it."""
        if (product := float(step @ change)) > 0:
            self._pairs.append((step, change, product))

    def solve(self, diagonal: Array, vector: Array) -> Array:
        """Return the estimate of H⁻¹ times a vector."""
        vector, weights, diagonal = vector.copy(), [], np.maximum(diagonal, 1e-100)
        for step, change, product in reversed(self._pairs):
            weights.append(step @ vector / product)
            vector -= weights[-1] * change
        vector /= diagonal
        if self._pairs:
            _, change, product = self._pairs[-1]
            vector *= product / (change @ (change / diagonal))
        for (step, change, product), weight in zip(self._pairs, reversed(weights), strict=True):
            vector += (weight - change @ vector / product) * step
        return vector
