"""Which clients take part in a round."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from skfedfs._utils import Array
from skfedfs._validation import NON_NEGATIVE, SHARE, StrOptions
from skfedfs.federation.parts._part import Part


@dataclass
class ClientRecord:
    """What the coordinator knows of a client. NaN stands for what it has not yet seen."""

    n_rows: int
    latency: float
    seconds: float = np.nan
    loss: float = np.nan
    distance: float = np.nan
    rounds_waited: int = 0
    #: False if it failed or was screened out when it was last asked.
    counted: bool = True


class Selection(Part, ABC):
    """A rule that picks the clients of each round."""

    fraction: float
    #: With a threshold, the number of clients varies from round to round.
    threshold: float | None = None

    @abstractmethod
    def _choose(self, records: Mapping[str, ClientRecord], rng: np.random.Generator) -> set[str]:
        """Return the names of the clients to ask."""

    @property
    def _takes_all(self) -> bool:
        return self.fraction == 1

    def _count(self, n_clients: int) -> int:
        return max(1, int(self.fraction * n_clients + 0.5))


class RandomSelection(Selection):
    """Ask a random share of the clients in each round.

    Parameters
    ----------
    fraction : float, default=0.5
        The share of the clients, rounded, and at least one.

    Examples
    --------
    >>> from skfedfs.federation import Federation, RandomSelection
    >>> Federation(selection=RandomSelection(fraction=0.8))
    Federation(selection=RandomSelection(fraction=0.8))
    """

    _parameter_constraints = {"fraction": [SHARE]}

    def __init__(self, fraction: float = 0.5) -> None:
        self.fraction = fraction

    def _choose(self, records: Mapping[str, ClientRecord], rng: np.random.Generator) -> set[str]:
        names = list(records)
        return {names[i] for i in rng.permutation(len(names))[: self._count(len(names))]}


class AdaptiveSelection(Selection):
    """Ask the clients that are fast, well connected and have most to add.

    A client's score is the weighted mean of three terms in [0, 1], compute, relevance and
    network, plus `waiting_bonus` for each round since it was last asked. A term that has not
    been measured yet counts as 1, and a client whose last upload did not count has no relevance.

    Parameters
    ----------
    fraction : float, default=0.5
        The share of the clients to ask, those with the highest scores.
    threshold : float, default=None
        If given, ask every client whose score reaches it instead, and at least the best one.
    compute_weight, relevance_weight, network_weight : float, default=1.0
        The weights of the three terms.
    relevance : {"auto", "loss", "distance"}, default="auto"
        The client's local loss, or the distance of its upload from the global vector, as a share
        of the largest. "auto" is the loss for a model in training, if it sends one.
    profiles : dict, default=None
        For each client id, ``{"compute": c, "network": n}`` with both in [0, 1]. Without
        profiles they come from measured timings, so two fits may then differ.
    waiting_bonus : float, default=0.1
        Keeps a slow client, and the labels that only it has, from being left out for ever.

    Examples
    --------
    >>> from skfedfs.federation import AdaptiveSelection
    >>> profiles = {"a": {"compute": 1.0, "network": 0.9}, "b": {"compute": 0.2, "network": 0.5}}
    >>> AdaptiveSelection(profiles=profiles).fraction
    0.5
    """

    _parameter_constraints = {
        "fraction": [SHARE],
        "threshold": [NON_NEGATIVE, None],
        "compute_weight": [NON_NEGATIVE],
        "relevance_weight": [NON_NEGATIVE],
        "network_weight": [NON_NEGATIVE],
        "relevance": [StrOptions({"auto", "loss", "distance"})],
        "profiles": [Mapping, None],
        "waiting_bonus": [NON_NEGATIVE],
    }

    def __init__(
        self,
        fraction: float = 0.5,
        *,
        threshold: float | None = None,
        compute_weight: float = 1.0,
        relevance_weight: float = 1.0,
        network_weight: float = 1.0,
        relevance: str = "auto",
        profiles: Mapping[Any, Mapping[str, float]] | None = None,
        waiting_bonus: float = 0.1,
    ) -> None:
        self.fraction = fraction
        self.threshold = threshold
        self.compute_weight = compute_weight
        self.relevance_weight = relevance_weight
        self.network_weight = network_weight
        self.relevance = relevance
        self.profiles = profiles
        self.waiting_bonus = waiting_bonus

    @property
    def _takes_all(self) -> bool:
        return self.fraction == 1 and self.threshold is None

    def _check(self) -> None:
        super()._check()
        if not (self.compute_weight or self.relevance_weight or self.network_weight):
            raise ValueError("AdaptiveSelection needs at least one weight above zero.")
        for client, profile in (self.profiles or {}).items():
            if not (
                isinstance(profile, Mapping)
                and profile.keys() == {"compute", "network"}
                and all(isinstance(v, Real) and 0 <= float(v) <= 1 for v in profile.values())
            ):
                raise ValueError(
                    f"The profile of client {client!r} must give 'compute' and 'network', each "
                    f"from 0 to 1, but it is {profile!r}."
                )

    def _choose(self, records: Mapping[str, ClientRecord], rng: np.random.Generator) -> set[str]:
        names, known = list(records), list(records.values())
        if self.profiles is None:
            compute = _shares([s.n_rows / max(s.seconds, 1e-6) for s in known])
            network = _shares([1 / max(s.latency, 1e-3) for s in known])
        else:
            profiles = by_name(self.profiles, names, "AdaptiveSelection")
            compute = np.array([profile["compute"] for profile in profiles])
            network = np.array([profile["network"] for profile in profiles])
        losses = [s.loss for s in known]
        by_loss = self.relevance != "distance" and not np.isnan(losses).all()
        relevance = _shares(losses if by_loss else [s.distance for s in known])
        relevance *= [s.counted for s in known]

        weights = [self.compute_weight, self.relevance_weight, self.network_weight]
        scores = np.average([compute, relevance, network], axis=0, weights=weights)
        scores += self.waiting_bonus * np.array([s.rounds_waited for s in known])
        order = np.lexsort([rng.random(len(names)), -scores])
        if self.threshold is None:
            return {names[i] for i in order[: self._count(len(names))]}
        return {names[i] for i in order[: max(1, int(np.sum(scores >= self.threshold)))]}


def by_name(profiles: Mapping[Any, Any], names: list[str], owner: str) -> list[Any]:
    """Look up each client's profile, which the user keyed by id."""
    named = {str(client): profile for client, profile in profiles.items()}
    if missing := [name for name in names if name not in named]:
        raise ValueError(f"{owner} has no profile for client {missing[0]}.")
    return [named[name] for name in names]


def _shares(values: list[float]) -> Array:
    """Divide by the largest value; what is unknown counts as the largest."""
    array = np.maximum(values, 0.0)
    known = np.isfinite(array)
    largest = array[known].max(initial=0.0)
    return np.where(known, array / largest, 1.0) if largest else np.ones(len(values))
