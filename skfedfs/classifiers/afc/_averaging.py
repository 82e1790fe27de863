"""The AFC classifier without privacy: local epochs of SGD, and the average of the updates."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from math import ceil, prod

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from skfedfs._rows import BLOCK_ENTRIES, as_float64, blocks, count_recorded, n_stored
from skfedfs._utils import Array, Matrix, dense
from skfedfs.classifiers.afc import _scaling as scaling
from skfedfs.classifiers.afc._algorithms import FedAvg
from skfedfs.classifiers.afc._model import DIVERGED, ModelServer, Training, check_bounded
from skfedfs.classifiers.afc._network import DeferredRows, Rows
from skfedfs.federation import (
    LOSS,
    Arrays,
    ClientHalf,
    Method,
    Plan,
    ServerHalf,
    Total,
    check_arrays,
    stacked,
)

#: Up to this many entries, dense batches are faster than slices of a sparse matrix.
_DENSE_ENTRIES = 2**20
#: Up to this many entries in a client's rows, layers and weights, a stack of clients is faster.
_SMALL = 2**12
#: The most clients in a stack.
_STACK = 256
#: The request that asks a client which labels it records.
_WHICH_LABELS = {"which_labels": np.ones(1)}


class AveragingMethod(Method, ClientHalf):
    """Federated averaging, after a few rounds that agree on how to scale the columns.

    With `by_label`, each label's output weights are averaged over the clients that record it.
    Otherwise a label that one client in ten records would learn at a tenth of the pace.
    """

    memory_advice = "Use fewer columns, a smaller hidden layer or batch, or keep_rounds=False."
    in_blocks = True
    takes_steps = True

    def __init__(
        self,
        training: Training,
        algorithm: FedAvg,
        *,
        local_epochs: int,
        batch_size: int | None,
        proximal: float,
        by_label: bool,
    ) -> None:
        self.training = training
        self.algorithm = algorithm
        self.local_epochs = local_epochs
        self.batch_size = batch_size
        self.proximal = proximal
        self.by_label = by_label
        self.max_rounds = training.n_rounds + training.scale * scaling.MAX_ROUNDS + by_label
        self._shapes = training.network.shapes | algorithm.extras(training.network.shapes)
        self._training_plan = Plan(self._shapes | {LOSS: ()}, nature="step")

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        return _AveragingServer(self, sizes, rng)

    def plan(self, request: Arrays) -> Plan:
        training = self.training
        if self.by_label and request.keys() == _WHICH_LABELS.keys():
            check_arrays(request, {"which_labels": (1,)})
            shape = training.network.widths[-1:]
            return Plan({"recorded": shape}, nature="statistic", compressible=False)
        if "coef0" in request or not training.scale:
            training.check(request, self._shapes)
            return self._training_plan
        if request:
            training.check(request, {})
        return scaling.plan(request, training.n_features)

    def memory(self, sizes: list[int], n_workers: int, density: float | None) -> float:
        extras = sum(map(prod, self._shapes.values())) - self.training.n_weights
        batch = self.batch_size or max(sizes)
        return self.training.memory(sizes, n_workers, density, batch) + 16.0 * len(sizes) * extras

    def update(
        self, X: Matrix, Y: Matrix, state: Arrays, request: Arrays, rng: np.random.Generator
    ) -> Arrays:
        if "coef0" in request:
            with _refusing_overflow(DIVERGED):
                return self._train(X, Y, state, request, rng)
        if "which_labels" in request:
            return {"recorded": _recorded(Y)}
        with _refusing_overflow("A column of X spans too many orders of magnitude to scale."):
            return scaling.summarise(X, request)

    def _train(
        self, X: Matrix, Y: Matrix, state: Arrays, request: Arrays, rng: np.random.Generator
    ) -> Arrays:
        training, network, n_rows = self.training, self.training.network, X.shape[0]
        start = [request[name] for name in network.shapes]
        units = request["centre"], request["scale"]
        epochs = np.arange(n_rows)[None].repeat(self.local_epochs, axis=0)
        rng.permuted(epochs, axis=1, out=epochs)
        width = training.n_features + training.row_width + self.local_epochs
        if self._shapes == network.shapes and training.n_weights + n_rows * width <= _SMALL:
            task, key = (X, Y, epochs, request), (n_rows, id(start[0]))
            return stacked(self._train_small, task, key=key, share=1 / _STACK)
        if sparse.issparse(X) and prod(X.shape) <= _DENSE_ENTRIES:
            X = X.toarray()
        if sparse.issparse(Y) and prod(Y.shape) <= _DENSE_ENTRIES:
            Y = Y.toarray()
        rows: Rows | DeferredRows
        if n_stored(X) + n_rows * training.row_width <= BLOCK_ENTRIES:
            rows = Rows.standardised(as_float64(X), *units)
            loss = network.loss(start, rows, Y := as_float64(Y))
        else:
            rows = DeferredRows(X, *units)
            loss = sum(
                network.loss(start, Rows.standardised(x, *units), y) * x.shape[0] / n_rows
                for x, y in blocks(X, Y, width=training.row_width)
            )
        batches = self._batches(epochs)
        recorded = _recorded(Y) if self.by_label else None
        descend = partial(self._changes, start, rows, Y, batches, recorded)
        reach = len(batches) * training.learning_rate
        upload = self.algorithm.train(descend, reach, network.shapes, request, state)
        return upload | {LOSS: np.array(loss)}

    def _train_small(self, tasks: list[tuple[Matrix, Matrix, Array, Arrays]]) -> list[Arrays]:
        """Train a stack of clients that have one request and one count of rows, and no state."""
        features, labels, orders, (request, *_) = zip(*tasks, strict=True)
        network = self.training.network
        X = np.concatenate([dense(x[:]) for x in features], dtype=np.float64)
        Y = np.concatenate([dense(y) for y in labels], dtype=np.float64)
        places = np.arange(len(X)).reshape(len(tasks), -1)
        batches = self._batches(np.stack(orders, axis=1) + places[:, :1])
        start = [request[name][None].repeat(len(tasks), axis=0) for name in network.shapes]
        recorded = np.array([_recorded(y) for y in labels]) if self.by_label else None
        with _refusing_overflow(DIVERGED):
            scaled = Rows.standardised(X, request["centre"], request["scale"])
            losses = network.loss(start, scaled[places], Y[places])
            changes = self._changes(start, scaled, Y, batches, recorded)
        stacks = dict(zip(network.shapes, changes, strict=True)) | {LOSS: np.asarray(losses)}
        return [{name: stack[i, ...] for name, stack in stacks.items()} for i in range(len(tasks))]

    def _changes(
        self,
        start: list[Array],
        rows: Rows | DeferredRows,
        Y: Matrix,
        batches: list[Array],
        recorded: Array | None,
        corrections: list[Array] | None = None,
    ) -> list[Array]:
        """Descend, and return how far the weights moved."""
        weights = self.training.network.descend(
            start,
            rows,
            Y,
            batches,
            rate=self.training.learning_rate,
            alpha=self.training.alpha,
            proximal=self.proximal,
            corrections=corrections,
        )
        check_bounded(weights)
        changes = [new - old for new, old in zip(weights, start, strict=True)]
        if recorded is not None:  # or the penalty alone would pull at the others
            changes[-2:] = changes[-2] * recorded[..., None, :], changes[-1] * recorded
        return changes

    def _batches(self, epochs: Array) -> list[Array]:
        """Cut each order of rows into equal batches, so that no step rests on a few left over."""
        n_rows = epochs.shape[-1]
        count = ceil(n_rows / (self.batch_size or n_rows))
        size, longer = divmod(n_rows, count)
        edges = list(pairwise(i * size + min(i, longer) for i in range(count + 1)))
        return [order[..., start:stop] for order in epochs for start, stop in edges]


def _recorded(Y: Matrix) -> Array:
    """Mark with 1 each label that any row records."""
    return (count_recorded(Y) > 0) * 1.0


class _AveragingServer(ModelServer):
    def __init__(self, method: AveragingMethod, sizes: list[int], rng: np.random.Generator) -> None:
        training = method.training
        super().__init__(training, rng)
        self._method, self._n_rows, self._fewest = method, sum(sizes), min(sizes)
        self._scaler = scaling.Scaler(training.n_features, training.scale)
        self._extras = method.algorithm.extras(training.network.shapes)
        self._memory = {name: np.zeros(shape) for name, shape in self._extras.items()}
        #: For each label, the most rows that the clients which record it can hold.
        self._recording: Array | None = None
        self._first_loss = np.nan

    @property
    def _asks_for_labels(self) -> bool:
        return self._method.by_label and self._recording is None

    def request(self) -> Arrays | None:
        if not self._scaler.done:
            return self._scaler.request()
        if self._asks_for_labels:
            return _WHICH_LABELS
        request = self._model_request()
        return request and request | {name: self._memory[name] for name in self._extras}

    def receive(self, total: Total) -> None:
        if not self._scaler.done:
            with _refusing_overflow("The clients' summaries of their columns overflow."):
                self._scaler.receive(total.arrays)
            self.centre, self.scale = self._scaler.centre, self._scaler.scale
            self.wild = np.flatnonzero(self._scaler.wild)
        elif self._asks_for_labels:
            # Clients that were not heard count as recording, so that no step is ever too long.
            lacking = total.n_rows * (1 - total.arrays["recorded"])
            self._recording = np.maximum(self._n_rows - lacking, self._fewest)
        else:
            self._step(total)

    def _step(self, total: Total) -> None:
        names, algorithm = list(self.training.network.shapes), self._method.algorithm
        self.objective = float(total.arrays[LOSS])
        with _refusing_overflow(DIVERGED):
            if self._recording is not None:
                for name in names[-2:]:
                    total.arrays[name] /= np.minimum(self._recording / total.n_rows, 1)
            steps = [algorithm.step(name, total, self._n_rows, self._memory) for name in names]
            self._advance([array + step for array, step in zip(self.weights, steps, strict=True)])
        if self.n_steps == 1:
            self._first_loss = self.objective
        if self.n_steps == self.training.n_rounds:
            self._review()

    def _review(self) -> None:
        if self.objective > 1.5 * self._first_loss:
            warnings.warn(
                f"The training loss rose from {self._first_loss:.3g} to {self.objective:.3g}. "
                "Lower learning_rate, or add Screening if a client may be at fault.",
                ConvergenceWarning,
                stacklevel=2,
            )
        untouched = ~self.weights[-2].any(axis=0) & (self.weights[-1] == 0)
        if self.training.unrecorded and untouched.any():
            warnings.warn(
                f"No client that took part records label {untouched.argmax()} (counted from 0), "
                "so its probability is 0.5 for every row and means nothing. Drop that label.",
                stacklevel=2,
            )


@contextmanager
def _refusing_overflow(message: str) -> Iterator[None]:
    try:
        with np.errstate(over="raise", invalid="raise", under="ignore"):
            yield
    except FloatingPointError as error:
        raise ValueError(message) from error
