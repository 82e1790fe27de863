"""What tells FedAvg, SCAFFOLD and FedYogi apart: how clients are steered and the server steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from skfedfs._utils import Array
from skfedfs.federation import Arrays, Federation, Total

Shapes: TypeAlias = dict[str, tuple[int, ...]]
#: A client's descent, given what to add to each gradient. It returns the change of the weights.
Descent: TypeAlias = Callable[[list[Array] | None], list[Array]]


@dataclass
class FedAvg:
    """Clients descend freely, and the server adds `rate` times their average change.

    The server's running arrays are in a `memory` that it holds, and a client's in its `state`.
    """

    rate: float = 1.0
    #: Whether a label's weights may be averaged over only the clients that record it.
    by_label: bool = True

    def extras(self, shapes: Shapes) -> Shapes:
        """Name the further arrays in a request and an upload. Each starts in `memory` as zeros."""
        return {}

    def train(
        self, descend: Descent, reach: float, shapes: Shapes, request: Arrays, state: Arrays
    ) -> Arrays:
        """Return a client's upload. `reach` is its number of steps times their size."""
        return dict(zip(shapes, descend(None), strict=True))

    def step(self, name: str, total: Total, n_rows: int, memory: Arrays) -> Array:
        """Return what to add to the weights of this name. All clients hold `n_rows` rows."""
        return self.rate * total.arrays[name]


@dataclass
class FedYogi(FedAvg):
    """The server treats the average change as a gradient for Yogi (Reddi et al., Algorithm 2)."""

    rate: float = 0.3
    beta_1: float = 0.9
    beta_2: float = 0.99
    tau: float = 1e-3

    def step(self, name: str, total: Total, n_rows: int, memory: Arrays) -> Array:
        change = total.arrays[name]
        mean, square = memory.get(f"mean_{name}", 0.0), memory.get(f"square_{name}", self.tau**2)
        memory[f"mean_{name}"] = mean = self.beta_1 * mean + (1 - self.beta_1) * change
        square = square - (1 - self.beta_2) * change**2 * np.sign(square - change**2)
        memory[f"square_{name}"] = square
        return self.rate * mean / (np.sqrt(square) + self.tau)


@dataclass
class Scaffold(FedAvg):
    """Control variates cancel each client's drift (Karimireddy et al., with their option II).

    A client's variate is its mean gradient over its last descent, and the server's is the average
    of all of those. Each local gradient has the server's added and the client's taken off.

    If only some clients are asked (`sampled`), each sends the change of its variate, as in the
    paper. Otherwise it sends the variate itself. That gives the same numbers, but a lost upload
    then leaves no lasting error in the server's variate.
    """

    sampled: bool = False

    def extras(self, shapes: Shapes) -> Shapes:
        return {f"control_{name}": shape for name, shape in shapes.items()}

    def train(
        self, descend: Descent, reach: float, shapes: Shapes, request: Arrays, state: Arrays
    ) -> Arrays:
        controls = self.extras(shapes)
        corrections = [request[name] - state.get(name, 0.0) for name in controls]
        changes = descend(corrections)
        upload = dict(zip(shapes, changes, strict=True))
        for name, correction, change in zip(controls, corrections, changes, strict=True):
            variate = -correction - change / reach
            upload[name] = variate - state.get(name, 0.0) if self.sampled else variate
            state[name] = variate
        return upload

    def step(self, name: str, total: Total, n_rows: int, memory: Arrays) -> Array:
        control = f"control_{name}"
        sent = total.arrays[control]
        memory[control] = memory[control] + total.n_rows / n_rows * sent if self.sampled else sent
        return super().step(name, total, n_rows, memory)


def choose_algorithm(name: str, rate: float | None, federation: Federation) -> FedAvg:
    """Build the algorithm of this name, or raise ValueError if `federation` rules it out."""
    by_rows = federation.clustering is None or federation.clustering.weighted
    options = {} if rate is None else {"rate": float(rate)}
    if name != "scaffold":
        return (FedYogi if name == "fedyogi" else FedAvg)(by_label=by_rows, **options)

    sampled = federation.selection is not None
    conflicts = {
        "compression": federation.compression is not None,
        "screening": bool(federation.screening),
        "unweighted clusters": not by_rows,
        "both client selection and on_client_error='skip'": sampled
        and federation.on_client_error == "skip",
    }
    for part in filter(conflicts.get, conflicts):
        raise ValueError(
            "SCAFFOLD needs the server's control variate to stay the exact average of the "
            f"clients', so it cannot work with {part}."
        )
    return Scaffold(by_label=False, sampled=sampled, **options)
