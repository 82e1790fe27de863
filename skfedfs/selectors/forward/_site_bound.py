"""Finding the columns that mostly tell sites apart."""

import numpy as np

from skfedfs._utils import Array

#: A column tells sites apart if they explain this share of what the labels leave of its variance.
_SITE_SHARE = 0.4


def site_bound(shares: Array, correlations: Array, n_rows: int, n_clients: int) -> Array:
    """Mark the columns that mostly tell sites apart.

    Parameters
    ----------
    shares : ndarray of shape (n_features,)
        Each column's share of variance between clients.
    correlations : ndarray of shape (n_features, n_labels)
        Where clients differ in their labels, a useful column differs among them too, but by no
        more than the labels explain of it.
    """
    freedom = n_clients - 1
    by_chance = (freedom + 5 * np.sqrt(2 * freedom)) / max(n_rows - 1, 1)
    by_labels = np.square(correlations).max(axis=1)
    return shares - by_chance - by_labels > _SITE_SHARE * (1 - by_labels)
