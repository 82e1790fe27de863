"""Three published defences against poisoned uploads: norm clipping, Krum and FoolsGold."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.special import logit

from skfedfs._utils import Array
from skfedfs._validation import COUNT, POSITIVE, Interval
from skfedfs.federation.parts._defence import MIN_UPLOADS, Defence, Uploads, polar


class NormClipping(Defence):
    r"""Shorten each upload that is longer than a bound, so that no client outweighs the rest.

    A model update :math:`u` becomes :math:`u \min(1, M / \lVert u \rVert)`. Scores and column
    summaries would be wrong if shortened, so their weight in the average is cut by that factor
    instead. Nobody is left out, and a claimed row count is believed.

    Parameters
    ----------
    max_norm : float, default=None
        The bound :math:`M` for model updates and scores. None takes the median of the round's
        norms, which needs no knowledge of their size. Column summaries always take the median.

    Examples
    --------
    >>> from skfedfs.federation import Federation, NormClipping, Screening
    >>> Federation(screening=[Screening(), NormClipping()])
    Federation(screening=[Screening(), NormClipping()])
    """

    _parameter_constraints = {"max_norm": [POSITIVE, None]}

    def __init__(self, max_norm: float | None = None) -> None:
        self.max_norm = max_norm

    def _judge(self, uploads: Uploads, memory: dict[str, Any]) -> None:
        lengths = np.minimum(polar(uploads.per_row)[0], np.finfo(np.float64).max / 2)
        if not lengths.any():
            return
        bound = self.max_norm
        if bound is None or uploads.plan.nature == "statistic":
            bound = np.median(lengths[lengths > 0])  # a client with nothing to say sends zeros
        cut = uploads.shorten if uploads.plan.nature == "step" else uploads.discount
        cut(np.maximum(bound / np.maximum(lengths, bound), np.finfo(np.float64).tiny))


class Krum(Defence):
    """Keep the uploads that lie closest to their neighbours (Blanchard et al., 2017).

    Among n uploads, of which f may be hostile, each is scored by the sum of its squared distances
    to its n − f − 2 nearest neighbours. Those with the lowest scores are averaged by row count.
    It leaves out as many whether or not anyone attacks, and among skewed clients those are the
    ones with unusual labels.

    Parameters
    ----------
    n_attackers : int, default=1
        f, the most hostile uploads in a round. A round must ask at least 2f + 3 clients. If
        fewer uploads arrive, f is lowered to what they allow.
    n_kept : int, default=None
        How many uploads to keep: 1 is Krum, and more is Multi-Krum. None, like any larger
        number, keeps n − f.

    Examples
    --------
    >>> from skfedfs.federation import Federation, Krum
    >>> Federation(screening=Krum(n_attackers=2))
    Federation(screening=Krum(n_attackers=2))
    """

    _parameter_constraints = {
        "n_attackers": [Interval(Integral, 0, None, closed="left")],
        "n_kept": [COUNT, None],
    }

    def __init__(self, n_attackers: int = 1, *, n_kept: int | None = None) -> None:
        self.n_attackers = n_attackers
        self.n_kept = n_kept

    @property
    def _fewest(self) -> int:
        return 2 * self.n_attackers + MIN_UPLOADS

    def _judge(self, uploads: Uploads, memory: dict[str, Any]) -> None:
        vectors, count = uploads.per_row, len(uploads.senders)
        if count < MIN_UPLOADS:
            return
        hostile = min(self.n_attackers, (count - MIN_UPLOADS) // 2)
        # From differences: with a Gram matrix, a large common part would cancel the distances.
        distances = np.sort(squareform(pdist(vectors, "sqeuclidean")), axis=1)
        with np.errstate(over="ignore"):
            order = np.argsort(distances[:, : count - hostile - 1].sum(axis=1), kind="stable")
        kept = min(self.n_kept or count, count - hostile)
        places = enumerate(order[kept:].tolist(), kept + 1)
        uploads.leave_out({row: f"place {place} of {count} by Krum" for place, row in places})


class FoolsGold(Defence):
    """Discount clients whose updates keep pointing the same way (Fung et al., 2020).

    Clients that pursue one hostile aim resemble each other more than honest, skewed clients do.
    Each is given a trust from 0 to 1, by the largest cosine between the sum of its updates so far
    and that of another client. Trust multiplies its weight in the average, and at 0 it is left
    out. It suits clients that each hold their own classes, against several copies of one attacker.
    A lone attacker passes, and honest clients with like rows are discounted: where several share
    their main labels, that costs much accuracy.

    It judges single model updates only. So it is refused for a selector and under encryption,
    and it does not guard the classifier's opening rounds.

    Parameters
    ----------
    confidence : float, default=1.0
        The slope of the logit that turns dissimilarity into trust. A higher one pushes trust
        towards 0 and 1.

    Examples
    --------
    >>> from skfedfs.federation import Federation, FoolsGold, Screening
    >>> Federation(screening=[Screening(), FoolsGold()])
    Federation(screening=[Screening(), FoolsGold()])
    """

    _parameter_constraints = {"confidence": [POSITIVE]}
    _needs_steps = True

    def __init__(self, confidence: float = 1.0) -> None:
        self.confidence = confidence

    def _judge(self, uploads: Uploads, memory: dict[str, Any]) -> None:
        if uploads.plan.nature != "step":
            return
        largest = np.finfo(np.float64).max
        with np.errstate(over="ignore"):
            for sender, update in zip(uploads.senders, uploads.vectors, strict=True):
                memory[sender] = np.clip(memory.get(sender, 0.0) + update, -largest, largest)
        if len(memory) < MIN_UPLOADS:
            return
        # Clients that were not asked in this round are compared too, or accomplices could take
        # turns.
        likeness = dict(zip(memory, _likeness(np.array(list(memory.values()))), strict=True))
        cosines = np.array([likeness[sender] for sender in uploads.senders])
        trust = self._trust(cosines)
        uploads.discount(trust)
        distrusted = np.flatnonzero(trust == 0).tolist()
        uploads.leave_out(
            {row: f"resembles another client, at cosine {cosines[row]:.2f}" for row in distrusted}
        )

    def _trust(self, cosines: Array) -> Array:
        unlike = np.clip(1 - cosines, 1e-12, 1)  # if all are alike, all are trusted
        return np.clip(self.confidence * (logit(unlike / unlike.max()) + 0.5), 0, 1)


def _likeness(histories: Array) -> Array:
    """Return each row's largest cosine to another, or 0, after pardoning.

    An honest client may resemble an attacker that resembles its accomplice far more. Their cosine
    is then scaled down by the ratio of the two clients' largest cosines.
    """
    directions = polar(histories)[1]
    cosines = directions @ directions.T
    np.fill_diagonal(cosines, 0)
    largest = cosines.max(axis=1)
    pardons = np.minimum(1, largest[:, None] / np.maximum(largest, 1e-300))
    return (cosines * pardons).max(axis=1)
