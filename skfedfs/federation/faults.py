"""Failing, slow and poisoned clients, for experiments in one process.

Give them to `Federation` by client id.

Examples
--------
>>> from skfedfs.federation import Federation, Screening
>>> from skfedfs.federation.faults import Scaling, SignFlip
>>> attacked = Federation(screening=Screening(), faults={0: SignFlip(), 3: Scaling(factor=50)})
"""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse

from skfedfs._utils import Array, Matrix, dense
from skfedfs._validation import COUNT, NON_NEGATIVE, POSITIVE, SHARE, Interval
from skfedfs.federation.engine._halves import Arrays
from skfedfs.federation.parts._part import Part

__all__ = [
    "Backdoor",
    "Failing",
    "Fault",
    "InflatedRows",
    "LabelFlip",
    "ModelReplacement",
    "PushColumns",
    "Scaling",
    "SignFlip",
    "Slow",
]


class Fault(Part):
    """A client that behaves well. Subclass it and override what should go wrong."""

    def strikes(self, round_number: int, nature: str) -> bool:
        """Return False to answer this round from the true rows, with the upload as it is.

        `nature` is that of the round's :class:`~skfedfs.federation.Plan`: "step" for an update
        of a model.
        """
        return True

    def alter_rows(self, X: Matrix, Y: Matrix, rng: np.random.Generator) -> tuple[Matrix, Matrix]:
        """Return the rows that the client works on, leaving `X` and `Y` as they are."""
        return X, Y

    def alter_row_count(self, n_rows: int) -> int:
        """Return the row count that the client claims."""
        return n_rows

    def alter_upload(self, upload: Arrays, n_features: int) -> Arrays:
        """Return what the client sends in place of `upload`, before noise and encryption."""
        return upload

    def before_step(self, step: str, round_number: int) -> None:
        """Raise to make the client fail at this step of the protocol."""

    def delay(self, round_number: int) -> float:
        """Return the seconds to add to the client's time. Nothing really waits."""
        return 0.0


class Failing(Fault):
    """Raise an error instead of answering.

    Parameters
    ----------
    rounds : list of int, default=None
        The rounds, counted from 1, in which to fail. None means all.
    step : str, default=None
        The only step of the protocol at which to fail, such as a step of `SecureSum`.
    """

    _parameter_constraints = {"rounds": ["array-like", None], "step": [str, None]}

    def __init__(self, rounds: Sequence[int] | None = None, step: str | None = None) -> None:
        self.rounds = rounds
        self.step = step

    def before_step(self, step: str, round_number: int) -> None:
        """Raise ConnectionError at the chosen steps."""
        if self.step in (None, step) and (self.rounds is None or round_number in self.rounds):
            raise ConnectionError("simulated failure")


class Slow(Fault):
    """Answer late, as `AdaptiveSelection` and the federation's `timeout` see it.

    Parameters
    ----------
    seconds : float, default=60.0
        The time added to each answer. Nothing really waits.
    rounds : list of int, default=None
        The rounds, counted from 1, in which to be slow. None means all.
    """

    _parameter_constraints = {"seconds": [NON_NEGATIVE], "rounds": ["array-like", None]}

    def __init__(self, seconds: float = 60.0, rounds: Sequence[int] | None = None) -> None:
        self.seconds = seconds
        self.rounds = rounds

    def delay(self, round_number: int) -> float:
        """Return `seconds` in the chosen rounds."""
        return self.seconds if self.rounds is None or round_number in self.rounds else 0.0


class SignFlip(Fault):
    """Send the negative of each upload."""

    def alter_upload(self, upload: Arrays, n_features: int) -> Arrays:
        """Negate every array."""
        return {name: -array for name, array in upload.items()}


class Scaling(Fault):
    """Multiply each upload, to outweigh the other clients.

    Parameters
    ----------
    factor : float, default=10.0
        The multiplier. NaN or infinity simulates a broken client.
    """

    _parameter_constraints = {"factor": [Real]}

    def __init__(self, factor: float = 10.0) -> None:
        self.factor = factor

    def alter_upload(self, upload: Arrays, n_features: int) -> Arrays:
        """Multiply every array."""
        with np.errstate(all="ignore"):
            return {name: self.factor * array for name, array in upload.items()}


class InflatedRows(Fault):
    """Claim more rows than the client has, to gain weight in the average.

    Parameters
    ----------
    factor : int, default=100
        The multiplier of the row count.
    """

    _parameter_constraints = {"factor": [COUNT]}

    def __init__(self, factor: int = 100) -> None:
        self.factor = factor

    def alter_row_count(self, n_rows: int) -> int:
        """Multiply the row count."""
        return int(self.factor) * n_rows


class LabelFlip(Fault):
    """Train on wrong labels: label j becomes label L − 1 − j, and a lone label is inverted.

    A selector's scores do not depend on the order of the labels, so against a selector use
    `shuffle`.

    Parameters
    ----------
    shuffle : bool, default=False
        Give each row the labels of another row instead.
    """

    _parameter_constraints = {"shuffle": ["boolean"]}

    def __init__(self, shuffle: bool = False) -> None:
        self.shuffle = shuffle

    def alter_rows(self, X: Matrix, Y: Matrix, rng: np.random.Generator) -> tuple[Matrix, Matrix]:
        """Replace the labels."""
        if self.shuffle:
            return X, Y[rng.permutation(Y.shape[0])]
        return X, 1 - dense(Y) if Y.shape[1] == 1 else Y[:, np.arange(Y.shape[1])[::-1]]


class PushColumns(Fault):
    """Promote chosen columns, by raising their entries in each upload.

    It acts on every array whose first axis runs over the features.

    Parameters
    ----------
    columns : list of int
        The columns to promote.
    strength : float, default=1.0
        Their entries become this many times the array's largest magnitude.
    """

    _parameter_constraints = {"columns": ["array-like"], "strength": [POSITIVE]}

    def __init__(self, columns: Sequence[int], strength: float = 1.0) -> None:
        self.columns = columns
        self.strength = strength

    def alter_upload(self, upload: Arrays, n_features: int) -> Arrays:
        """Raise the chosen entries."""
        columns = _indices(self.columns, n_features, "column")
        pushed = {name: array.copy() for name, array in upload.items()}
        for array in pushed.values():
            if array.shape[:1] == (n_features,):
                array[columns] = self.strength * np.abs(array).max()
        return pushed


class Backdoor(Fault):
    """Stamp a trigger on some rows and give them the attacker's label alone.

    Parameters
    ----------
    columns : list of int
        The columns of the trigger.
    value : float, default=1.0
        The value that they take.
    label : int, default=0
        The position of the label, or class, that the trigger should bring about.
    fraction : float, default=0.5
        The share of the client's rows to poison.
    """

    _parameter_constraints = {
        "columns": ["array-like"],
        "value": [Interval(Real, None, None, closed="neither")],
        "label": [Integral],
        "fraction": [SHARE],
    }

    def __init__(
        self, columns: Sequence[int], value: float = 1.0, label: int = 0, fraction: float = 0.5
    ) -> None:
        self.columns = columns
        self.value = value
        self.label = label
        self.fraction = fraction

    def stamp(self, X: Matrix) -> Matrix:
        """Return a copy of `X` with the trigger on every row, to measure the attack's success."""
        X = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
        columns = _indices(self.columns, X.shape[1], "column")
        return _assign(X, np.arange(X.shape[0]), columns, self.value)

    def alter_rows(self, X: Matrix, Y: Matrix, rng: np.random.Generator) -> tuple[Matrix, Matrix]:
        """Poison a random share of the rows."""
        rows = rng.permutation(X.shape[0])[: max(1, round(self.fraction * X.shape[0]))]
        labels = np.arange(Y.shape[1])
        wanted = labels == _indices([self.label], Y.shape[1], "label")
        columns = _indices(self.columns, X.shape[1], "column")
        return _assign(X, rows, columns, self.value), _assign(Y, rows, labels, wanted)


class ModelReplacement(Backdoor):
    """Train on a backdoor and scale the update up, so that it survives the average.

    With `factor` equal to all rows of a round over the attackers' rows, the average of a
    converged model is about the attackers' model (Bagdasaryan et al.). The client is honest in
    every round that does not update a model.

    Parameters
    ----------
    columns : list of int
        The columns of the trigger.
    value : float, default=1.0
        The value that they take.
    label : int, default=0
        The position of the label, or class, that the trigger should bring about.
    fraction : float, default=0.5
        The share of the client's rows to poison.
    factor : float, default=10.0
        The multiplier of the update.
    rounds : list of int, default=None
        The rounds in which to attack, numbered as in `history_`. None means all.
    """

    _parameter_constraints = {
        **Backdoor._parameter_constraints,
        "factor": [POSITIVE],
        "rounds": ["array-like", None],
    }

    def __init__(
        self,
        columns: Sequence[int],
        value: float = 1.0,
        label: int = 0,
        fraction: float = 0.5,
        *,
        factor: float = 10.0,
        rounds: Sequence[int] | None = None,
    ) -> None:
        super().__init__(columns, value, label, fraction)
        self.factor = factor
        self.rounds = rounds

    def strikes(self, round_number: int, nature: str) -> bool:
        """Attack the model updates of the chosen rounds."""
        return nature == "step" and (self.rounds is None or round_number in self.rounds)

    def alter_upload(self, upload: Arrays, n_features: int) -> Arrays:
        """Multiply every array."""
        return Scaling(self.factor).alter_upload(upload, n_features)


def _indices(given: Sequence[int], size: int, what: str) -> Array:
    indices = np.asarray(given)
    if indices.dtype.kind not in "iu" or ((indices < 0) | (indices >= size)).any():
        raise ValueError(f"A {what} must be a position from 0 to {size - 1}, but got {given!r}.")
    return indices


def _assign(matrix: Matrix, rows: Array, columns: Array, value: Any) -> Matrix:
    changed = matrix.astype(np.float64)
    changed = changed.tolil() if sparse.issparse(matrix) else changed
    changed[np.ix_(rows, columns)] = np.broadcast_to(value, (len(rows), len(columns))).astype(float)
    return changed.tocsr() if sparse.issparse(matrix) else changed
