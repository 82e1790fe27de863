"""The cross-entropy of logits, and the intercept that one site adds to them.

Arrays by row have the shape (problems, outputs, rows). `counts` says how often each row counts in
each problem, which is never if it does not record the label.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from skfedfs._utils import Array, Matrix, dense
from skfedfs.summaries import Sites

#: The logits, the true labels and the counts of a block of rows.
Rows = tuple[Array, Array, Array | float]

#: Newton's steps for an intercept are cut to this length, with which they cannot circle.
_LONGEST = 2.0
_SETTLED, _MOST_STEPS = 1e-4, 200


def outcomes(Y: Matrix, weights: Array | None) -> tuple[Array, Array | None]:
    """Return the labels with one row for each, and their counts, or None if all are 1."""
    truth = np.array(dense(Y).T, dtype=np.float64, order="C")
    gaps = np.isnan(truth)
    if weights is None and not gaps.any():
        return truth, None
    truth[gaps] = 0.0
    return truth, ~gaps * (1.0 if weights is None else weights)


def chances_of(logits: Array) -> Array:
    """Apply the logistic function, or the softmax over several outputs."""
    if logits.shape[1] == 1:
        return expit(logits)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def losses_of(logits: Array, truth: Array, counts: Array | float) -> Array:
    """Return each problem's summed cross-entropy."""
    if logits.shape[1] == 1:
        losses = np.maximum(logits, 0) - logits * truth + np.log1p(np.exp(-np.abs(logits)))
    else:
        logits = logits - logits.max(axis=1, keepdims=True)
        losses = (np.log(np.exp(logits).sum(axis=1, keepdims=True)) - logits) * truth
    return (losses * counts).sum(axis=(1, 2))


def intercept_sums(
    logits: Array, truth: Array, counts: Array | float, sites: Sites | None = None
) -> tuple[Array, Array]:
    """Return the gradient, as a column, and the Hessian for a shift of each output's logits.

    For one output there may be several `sites`, each with a column of its own.
    """
    chances = chances_of(logits)
    errors, counted = (chances - truth) * counts, chances * counts
    if sites is not None:
        return sites.sums(errors, 2), sites.sums(counted * (1 - chances), 2)
    gradient = errors.sum(axis=2, keepdims=True)
    if logits.shape[1] == 1:
        return gradient, (counted * (1 - chances)).sum(axis=2, keepdims=True)
    own = counted.sum(axis=2, keepdims=True) * np.eye(logits.shape[1])
    return gradient, own - counted @ chances.transpose(0, 2, 1)


def solved(hessian: Array, ridge: Array | float, right: Array) -> Array:
    """Return (hessian + ridge · I)⁻¹ · right, for each problem's intercepts."""
    if 1 in hessian.shape[1:]:  # one output, at one site or at several
        return right / (hessian + ridge)
    return np.linalg.solve(hessian + ridge * np.eye(hessian.shape[1]), right)


def cut(step: Array) -> Array:
    """Shorten Newton's step for intercepts to a safe length."""
    if step.shape[1] == 1:
        return np.minimum(np.maximum(step, -_LONGEST), _LONGEST)
    return step / np.maximum(np.ptp(step, axis=1, keepdims=True) / _LONGEST, 1)


def site_intercepts(
    parts: Sequence[Rows], precisions: Array, start: Array, sites: Sites | None = None
) -> tuple[Array, Array]:
    """Find the u that minimises the loss of logits + u, plus precision · u² / 2.

    Returns u, as (problems, outputs, sites), and the loss's Hessian in it. Several `sites` must
    be in one part.
    """
    own, precisions = start, precisions[:, None, None]
    for _ in range(_MOST_STEPS):
        added = own if sites is None else sites.spread(own, 2)
        gradient, hessian = intercept_sums(parts[0][0] + added, *parts[0][1:], sites)
        for logits, truth, counts in parts[1:]:
            more = intercept_sums(logits + own, truth, counts)
            gradient, hessian = gradient + more[0], hessian + more[1]
        step = solved(hessian, precisions, gradient + precisions * own)
        own = own - cut(step)
        if not np.abs(step).max() > _SETTLED:
            break
    return own, hessian
