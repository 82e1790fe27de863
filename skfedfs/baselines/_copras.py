"""ML-COPRAS: ridge coefficients, ranked as a decision table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import entr

from skfedfs._memory import require_memory
from skfedfs._utils import Array, Matrix, varying_columns
from skfedfs._validation import POSITIVE
from skfedfs.baselines._linear import (
    TOO_WIDE,
    centred_gram,
    compact,
    dense_labels,
    divide,
    solve_ridge,
    without_offsets,
)
from skfedfs.baselines._reconstruction import Reconstruction
from skfedfs.selectors import BaseSelector


class MLCOPRASSelector(Reconstruction, BaseSelector):
    r"""ML-COPRAS: rank ridge coefficients by complex proportional assessment.

    The absolute ridge coefficients form a table with features as alternatives and labels as
    criteria. With :math:`P` that table scaled so that each label's column sums to 1, and
    :math:`e_l` the entropy of a column over its largest possible value, feature :math:`j` scores

    .. math:: Q_j \propto \sum_l (1 - e_l) P_{jl}.

    The rows of all clients are pooled. This is a reconstruction from an outline of [1]_, so its
    results may differ from its authors'.

    Parameters
    ----------
    n_features_to_select : int, float or None, default=None
        A count, a share of the features, or None for half.
    ridge : float, default=10.0
        The penalty on the squared coefficients.

    References
    ----------
    .. [1] S. S. Mohanrasu, K. Janani and R. Rakkiyappan, "A COPRAS-based approach to multi-label
       feature selection for text classification", Mathematics and Computers in Simulation 222,
       2024.

    Examples
    --------
    >>> import numpy as np
    >>> from skfedfs.baselines import MLCOPRASSelector
    >>> X = np.random.default_rng(0).random((200, 8))
    >>> MLCOPRASSelector(2).fit(X, X[:, [3, 6]] > 0.5).get_support(indices=True)
    array([3, 6])
    """

    _parameter_constraints = {**BaseSelector._parameter_constraints, "ridge": [POSITIVE]}

    def __init__(self, n_features_to_select: float | None = None, *, ridge: float = 10.0) -> None:
        self.n_features_to_select = n_features_to_select
        self.ridge = ridge

    def _score_features(self, X: Matrix, Y: Matrix, clients: Mapping[Any, Array]) -> Array:
        require_memory(8 * 3 * X.shape[1] ** 2, TOO_WIDE)
        X, Y = without_offsets(compact(X)), dense_labels(Y[:, varying_columns(Y)], 2)
        coefficients = solve_ridge(centred_gram(X), self.ridge, X.T @ (Y - Y.mean(axis=0)))
        return copras(np.abs(coefficients))


def copras(table: Array) -> Array:
    """Return each row's utility, 1 for the best, when every column is a benefit."""
    proportions = divide(table, table.sum(axis=0))
    weights = 1 - divide(entr(proportions).sum(axis=0), np.log(len(table)))
    significance = proportions @ np.maximum(weights, 0)
    return divide(significance, significance.max())
