"""What the AFC classifier's open and private routes share: the settings and the global model."""

from dataclasses import dataclass
from math import prod

import numpy as np

from skfedfs._rows import BLOCK_ENTRIES
from skfedfs._utils import Array
from skfedfs.classifiers.afc._network import Network, in_raw_units
from skfedfs.federation import Arrays, ServerHalf, check_arrays

#: Weights act on rows of length about 1, so no sound fit comes near this.
LARGEST_WEIGHT = 1e30
DIVERGED = (
    "Training diverged: the weights grew without bound. Lower learning_rate, leave scale=True, "
    "or add Screening if a client may be at fault."
)

Layers = tuple[list[Array], list[Array]]


@dataclass
class Training:
    """What both routes share: the model and the settings of its descent."""

    network: Network
    n_rounds: int
    learning_rate: float
    alpha: float
    scale: bool
    keep_rounds: bool
    #: Whether Y may hold NaN.
    unrecorded: bool = False

    @property
    def n_features(self) -> int:
        """The width of X."""
        return self.network.widths[0]

    @property
    def n_weights(self) -> int:
        """The number of entries in the model."""
        return sum(prod(shape) for shape in self.network.shapes.values())

    @property
    def row_width(self) -> int:
        """The working entries that the layers make of each row."""
        return 4 * sum(self.network.widths[1:])

    def check(self, request: Arrays, shapes: dict[str, tuple[int, ...]]) -> None:
        """Require a request to hold a centre, a scale and arrays of these shapes."""
        check_arrays(request, shapes | dict.fromkeys(["centre", "scale"], (self.n_features,)))
        if request["scale"].min() <= 0:
            raise ValueError("The scale of every column must be positive.")

    def memory(self, sizes: list[int], n_workers: int, density: float | None, rows: int) -> float:
        """Count the copies of the model, and the working arrays of a block or of `rows` rows."""
        models = 2 * len(sizes) + 6 * n_workers + (self.n_rounds if self.keep_rounds else 0)
        width = 4 * self.n_features * (density or 1) + self.row_width
        working = min(max(sizes) * width, max(4 * BLOCK_ENTRIES, rows * width))
        return 8.0 * (models * self.n_weights + n_workers * working)


class ModelServer(ServerHalf):
    """Holds the global model, and each round's if asked to."""

    def __init__(self, training: Training, rng: np.random.Generator) -> None:
        self.training = training
        self.weights = training.network.initial(rng)
        self.centre, self.scale = np.zeros(training.n_features), np.ones(training.n_features)
        #: The columns whose scale is set by a few far values.
        self.wild: Array = np.arange(0)
        self.stages: list[Layers] = []
        self.n_steps = 0
        self.has_result = False

    def layers(self) -> Layers:
        """Return the model in the units of X."""
        return in_raw_units(self.weights, self.centre, self.scale)

    def _model_request(self) -> Arrays | None:
        if self.n_steps == self.training.n_rounds:
            return None
        weights = dict(zip(self.training.network.shapes, self.weights, strict=True))
        return weights | {"centre": self.centre, "scale": self.scale}

    def _advance(self, weights: list[Array]) -> None:
        check_bounded(weights)
        self.weights, self.has_result = weights, True
        self.n_steps += 1
        if self.training.keep_rounds:
            self.stages.append(self.layers())


def check_bounded(weights: list[Array]) -> None:
    """Raise ValueError if training has diverged."""
    if not all(np.abs(array).max() <= LARGEST_WEIGHT for array in weights):
        raise ValueError(DIVERGED)
