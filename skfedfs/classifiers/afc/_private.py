"""The AFC classifier under differential privacy: noisy sums of clipped gradients.

One row can move a whole local update anywhere within its clipping bound, but it moves a sum of
clipped row gradients by only one row's worth. So clients take no steps here; the server does.
"""

import warnings

import numpy as np
from scipy.special import logit

from skfedfs._rows import blocks
from skfedfs._utils import Array, Matrix, dense
from skfedfs.classifiers.afc._model import LARGEST_WEIGHT, ModelServer, Training
from skfedfs.classifiers.afc._network import CONSTANT, Rows, unit_rows
from skfedfs.federation import (
    Arrays,
    ClientHalf,
    Method,
    Plan,
    PrivacyWarning,
    Release,
    ServerHalf,
    Total,
)
from skfedfs.summaries import MARGIN, added

#: The share of the budget for the opening round, which gives the means of columns and labels.
OPENING_SHARE = {"gaussian": 0.1, "laplace": 0.3}
MOMENTUM = 0.7
#: The deviation that the noise of all rounds together may give a logit. It sets the step size.
LOGIT_NOISE = 1.0
#: Little is learnt once the noise, averaged over all rounds, is this long beside a row's gradient.
_TOLERABLE = 0.6
#: The most by which centred rows are stretched, to bring their length back to about 1.
_MOST_STRETCH = 8.0
#: Without scaling, a longer row is cut to this length, so that nothing can overflow.
_LONGEST_ROW = 2.0**20


class PrivateMethod(Method, ClientHalf):
    """An opening round of sums, then full-batch descent on the server.

    Each row adds a term of bounded norm to an upload, in the norm that the mechanism needs, so
    replacing it moves the upload by at most twice that bound.
    """

    memory_advice = "Use fewer columns, a smaller hidden layer, or keep_rounds=False."
    in_blocks = True
    takes_steps = True

    def __init__(self, training: Training, *, mechanism: str, max_gradient_norm: float) -> None:
        self.training = training
        self.max_rounds = training.n_rounds + 1
        self.opening_share = OPENING_SHARE[mechanism]
        self.order = 1 if mechanism == "laplace" else 2
        #: A row of length 1 has an L1 norm of up to the root of its width.
        self.row_bound = np.sqrt(training.n_features) if self.order == 1 else 1.0
        self.bound = max_gradient_norm * self.row_bound
        #: What a label that is not recorded counts, so that a row's gaps have the norm of a row.
        self.gap_weight = self.row_bound / training.network.widths[-1] ** (1 / self.order)

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        return _PrivateServer(self, rng)

    def plan(self, request: Arrays) -> Plan:
        training, d = self.training, self.training.n_features
        if not request:
            # Rows of X have length at most 1. Those of Y are not negative, and are made to sum
            # to at most `row_bound`, so that both get an equal part of the budget.
            shapes: dict[str, tuple[int, ...]] = {"labels": training.network.widths[-1:]}
            shapes["columns"] = (d,)
            l2, l1 = np.sqrt(4 + 2 * self.row_bound**2), 2 * (np.sqrt(d) + self.row_bound)
            if training.unrecorded:  # each entry of a row's gaps is 0 or `gap_weight`
                (n_labels,) = shapes["gaps"] = shapes["labels"]
                l2 = np.hypot(l2, self.gap_weight * np.sqrt(n_labels))
                l1 += self.gap_weight * n_labels
            release = Release(l2 * MARGIN, l1 * MARGIN, self.opening_share)
            return Plan(shapes, averaged=False, nature="statistic", release=release)

        # Within these limits nothing overflows, and rounding cannot hide part of a row's norm.
        training.check(request, training.network.shapes)
        if (
            max(np.abs(request[name]).max() for name in training.network.shapes) > LARGEST_WEIGHT
            or np.abs(request["centre"]).max() > 1
            or request["scale"].min() < 1 / _MOST_STRETCH
            or np.linalg.norm(request["centre"]) > MARGIN
        ):
            raise ValueError("The request is outside the bounds that its sensitivity relies on.")
        change = 2 * self.bound * MARGIN
        l1 = change if self.order == 1 else change * np.sqrt(training.n_weights)
        release = Release(change, l1, (1 - self.opening_share) / training.n_rounds)
        return Plan(training.network.shapes, averaged=False, nature="step", release=release)

    def memory(self, sizes: list[int], n_workers: int, density: float | None) -> float:
        return self.training.memory(sizes, n_workers, density, rows=1)

    def update(
        self, X: Matrix, Y: Matrix, state: Arrays, request: Arrays, rng: np.random.Generator
    ) -> Arrays:
        with np.errstate(under="ignore"):
            return added(
                self._gradients(x, y, request) if request else self._opening(x, y)
                for x, y in blocks(X, Y, width=self.training.row_width)
            )

    def _opening(self, X: Matrix, Y: Matrix) -> Arrays:
        gaps = np.isnan(Y := dense(Y))
        Y = np.where(gaps, 0.0, Y)
        shares = self.row_bound * Y / np.maximum(Y.sum(axis=1, keepdims=True), 1)
        sums = {"labels": shares.sum(axis=0), "columns": unit_rows(X).sum(axis=0)}
        if self.training.unrecorded:
            sums["gaps"] = self.gap_weight * gaps.sum(axis=0)
        return sums

    def _gradients(self, X: Matrix, Y: Matrix, request: Arrays) -> Arrays:
        network = self.training.network
        X = unit_rows(X) if self.training.scale else unit_rows(X, _LONGEST_ROW) * _LONGEST_ROW
        rows = Rows.standardised(X, request["centre"], request["scale"])
        weights = [request[name] for name in network.shapes]
        sums = network.gradient_sum(weights, rows, Y, self.bound, self.order)
        return dict(zip(network.shapes, sums, strict=True))


class _PrivateServer(ModelServer):
    def __init__(self, method: PrivateMethod, rng: np.random.Generator) -> None:
        super().__init__(method.training, rng)
        self._bound = method.bound / method.row_bound
        self._label_weight = method.row_bound
        self._gap_weight = method.gap_weight
        self._opened = False
        self._velocity = [np.zeros_like(array) for array in self.weights]

    def request(self) -> Arrays | None:
        return self._model_request() if self._opened else {}

    def receive(self, total: Total) -> None:
        means = {name: array / total.n_rows for name, array in total.arrays.items()}
        noise = total.noise / total.n_rows
        if self._opened:
            self._step(list(means.values()), noise)
        else:
            self._opened = True
            gaps = means.get("gaps", 0.0) / self._gap_weight
            recorded = np.clip(1 - gaps, min(1.0, max(2 * noise / self._gap_weight, 1e-4)), 1)
            labels = means["labels"] / self._label_weight / recorded
            self._start_intercepts(labels, noise / self._label_weight)
            if self.training.scale:
                self._centre(means["columns"], noise)

    def _start_intercepts(self, labels: Array, noise: float) -> None:
        """Start from the model that knows only how frequent each label is."""
        even = 1 / max(len(labels), 2)
        labels = even + _shrunk(labels - even, noise)
        least = min(max(noise, 1e-4), even)
        labels = labels.clip(least, 1 - least)
        logits = np.log(labels / even) if self.training.network.multiclass else logit(labels)
        self.weights[-1] = logits / CONSTANT

    def _centre(self, columns: Array, noise: float) -> None:
        self.centre = _shrunk(columns, noise)
        self.centre /= max(1.0, float(np.linalg.norm(self.centre)))
        # Rows of length 1 lie at a mean squared distance of 1 − ‖mean‖² from their mean.
        spread = max(1 - float(self.centre @ self.centre), noise, _MOST_STRETCH**-2)
        self.scale = np.full(len(columns), np.sqrt(min(spread, 1.0)))

    def _step(self, gradients: list[Array], noise: float) -> None:
        training = self.training
        lasting_noise = noise / np.sqrt(training.n_rounds)
        drowning = lasting_noise * np.sqrt(training.n_weights) / self._bound / _TOLERABLE
        if not self.n_steps and drowning > 1:
            warnings.warn(
                "The privacy noise is expected to drown the gradients, so the model may learn "
                "little. Add SecureSum, so that clients share one noise; or use more rows, fewer "
                "columns, Gaussian noise or a larger epsilon.",
                PrivacyWarning,
                stacklevel=2,
            )
        # Noise adds up in the weights as a random walk, so the more of it, the shorter the steps.
        affordable = LOGIT_NOISE * (1 - MOMENTUM) / (lasting_noise * training.n_rounds)
        rate = min(training.learning_rate / min(self._bound, 1.0), affordable)
        rate /= max(1.0, 2 * drowning) ** 2  # better the labels' frequencies than mere noise
        weights = []
        for array, velocity, gradient in zip(self.weights, self._velocity, gradients, strict=True):
            velocity *= MOMENTUM
            velocity += gradient
            decay = training.alpha / (1 - MOMENTUM) if array.ndim == 2 else 0.0
            weights.append((array - rate * (gradient + MOMENTUM * velocity)) / (1 + rate * decay))
        self._advance(weights)


def _shrunk(vector: Array, noise: float) -> Array:
    """Shorten a noisy vector by the share of its squared length that is expected to be noise."""
    length = vector @ vector
    return vector * max(0.0, 1 - len(vector) * noise**2 / length) if length else vector
