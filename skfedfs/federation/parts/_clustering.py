"""Two-level aggregation: clients send to a cluster, and each cluster sends one message."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import fcluster, leaves_list, linkage
from scipy.spatial.distance import cdist

from skfedfs._utils import Array
from skfedfs._validation import COUNT, StrOptions
from skfedfs.federation.parts._part import Part
from skfedfs.federation.parts._selection import by_name


class Clustering(Part):
    """Group similar clients, and let each group send the server one message.

    Groups come from Ward's agglomerative clustering. Their totals are weighted by row count, so
    two levels give the flat average. `history_` counts the bytes of each level apart.

    Parameters
    ----------
    n_clusters : int, default=3
        The most clusters to form.
    by : {"auto", "update", "profile"}, default="auto"
        Compare the directions of the clients' uploads, or their profiles. "auto" takes profiles
        if there are any, or if uploads are encrypted or are exact sums.
    profiles : dict, default=None
        For each client id, some numbers (a list or a dict), such as its place or its speed.
        Without profiles, a client's profile is the logarithm of its row count.
    every : int, default=None
        Form the clusters anew every so many rounds. None keeps the first ones. Between those
        times, a client that is heard for the first time joins the nearest cluster.
    weighted : bool, default=True
        False takes unweighted means at both levels, as the AFC paper does.

    Examples
    --------
    >>> from skfedfs.federation import Clustering, Federation
    >>> Federation(clustering=Clustering(n_clusters=4, every=10))
    Federation(clustering=Clustering(every=10, n_clusters=4))
    """

    _parameter_constraints = {
        "n_clusters": [COUNT],
        "by": [StrOptions({"auto", "update", "profile"})],
        "profiles": [Mapping, None],
        "every": [COUNT, None],
        "weighted": ["boolean"],
    }

    def __init__(
        self,
        n_clusters: int = 3,
        *,
        by: str = "auto",
        profiles: Mapping[Any, Any] | None = None,
        every: int | None = None,
        weighted: bool = True,
    ) -> None:
        self.n_clusters = n_clusters
        self.by = by
        self.profiles = profiles
        self.every = every
        self.weighted = weighted

    def _due(self, number: int) -> bool:
        return self.every is not None and (number - 1) % self.every == 0

    def _profile_points(self, sizes: Mapping[str, int]) -> dict[str, Array]:
        """Return each client's profile as a point, with every coordinate standardised."""
        if self.profiles is None:
            points = np.log(list(sizes.values()))[:, None]
        else:
            rows = [
                [row[key] for key in sorted(row)] if isinstance(row, Mapping) else np.ravel(row)
                for row in by_name(self.profiles, list(sizes), "Clustering")
            ]
            try:
                points = np.asarray_chkfinite(rows, dtype=np.float64)
            except ValueError as error:
                raise ValueError(
                    "Clustering needs profiles of finite numbers, equally many for each client."
                ) from error
        spread = points.std(axis=0)
        points = (points - points.mean(axis=0)) / np.where(spread > 0, spread, 1.0)
        return dict(zip(sizes, points, strict=True))

    def _form(self, points: Mapping[str, Array], min_size: int = 1) -> dict[str, int]:
        """Number each client's cluster. No cluster has fewer than `min_size` members."""
        matrix = np.array(list(points.values()))
        count = min(self.n_clusters, len(matrix) // min_size)
        if count <= 1:
            return dict.fromkeys(points, 0)
        tree = linkage(matrix, "ward", optimal_ordering=min_size > 1)
        labels = fcluster(tree, count, "maxclust") - 1
        if min_size > 1 and np.bincount(labels, minlength=count).min() < min_size:
            # Cut the tree's leaves, which stand next to their like, into equal runs instead.
            labels[leaves_list(tree)] = np.arange(len(matrix)) * count // len(matrix)
        return dict(zip(points, labels.tolist(), strict=True))

    def _admit(self, clusters: dict[str, int], points: Mapping[str, Array]) -> None:
        """Put each client in `points` that has no cluster into that of the nearest who has."""
        if new := [name for name in points if name not in clusters]:
            numbers = list(clusters.values())
            distances = cdist([points[name] for name in new], [points[name] for name in clusters])
            clusters |= {name: numbers[i] for name, i in zip(new, distances.argmin(1), strict=True)}
