"""What a method must provide: a client half, a server half and a plan of their messages."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Literal, TypeAlias

import numpy as np

from skfedfs._utils import Array, Matrix

Arrays: TypeAlias = dict[str, Array]

#: The name of the optional scalar in an upload that holds the client's local objective. It is
#: summed with the rest, but neither compressed nor screened.
LOSS = "loss"


@dataclass(frozen=True)
class Setting:
    """The public facts about a fit, from which an estimator builds its method.

    Attributes
    ----------
    n_features, n_labels : int
        The widths of X and Y.
    multiclass : bool
        Whether Y was made from one class per row.
    mechanism : {"gaussian", "laplace"} or None
        The privacy noise that uploads will get, if any.
    encrypted : bool
        Whether uploads are encrypted, which makes each entry dearer.
    feature_names : tuple of str or None
        The names of the columns, if they have any.
    unrecorded : bool
        Whether Y may hold NaN, for a label that a row does not record.
    sparse : bool
        Whether any client's X is sparse.
    weighted : bool
        Whether rows have weights, which `ClientHalf.update` then gets as the keyword `weights`.
    for_scoring : bool
        Whether the fit is one fold's, so that only its predictions are used.
    """

    n_features: int
    n_labels: int
    multiclass: bool = False
    mechanism: str | None = None
    encrypted: bool = False
    feature_names: tuple[str, ...] | None = None
    unrecorded: bool = False
    sparse: bool = False
    weighted: bool = False
    for_scoring: bool = False

    def _of_probabilities(self) -> "Setting":
        """Return the facts of rows that a model has turned into a probability for each label."""
        return replace(self, n_features=self.n_labels, feature_names=None, sparse=False)


@dataclass(frozen=True)
class Release:
    """How far replacing one row can move an upload, and the share of the budget that it spends.

    `l2` and `l1` bound the change of all the upload's entries together. They must follow from
    public bounds, never from the data. The shares of one fit add up to at most 1.
    """

    l2: float
    l1: float
    share: float = 1.0

    def __post_init__(self) -> None:
        if not (0 < self.l2 < np.inf and 0 < self.l1 < np.inf and 0 < self.share <= 1):
            raise ValueError(
                f"Sensitivities must be finite and a share at most 1, all above 0: {self}"
            )


@dataclass(frozen=True)
class Plan:
    """The upload that answers one request.

    Attributes
    ----------
    shapes : dict of str to tuple
        The name and shape of each array. A scalar named ``"loss"`` is the local objective.
    averaged : bool
        Whether the server half gets the average by row count, or else the plain sum.
    nature : {"level", "step", "statistic"}
        How uploads of successive rounds relate, which tells compression how to carry its error.
        A level replaces the last one (a vector of scores), a step adds to it (a model update),
        and a statistic stands alone.
    release : Release or None
        The sensitivity, for an upload that gets privacy noise.
    compressible : bool
        False for an upload that is of use only when whole, which compression then leaves alone.
    counts : tuple of str
        The arrays whose entries count rows, so that a site can refuse to reveal small counts. They
        must be whole numbers, unless rows have weights.
    notes : tuple of str
        The arrays that only serve a check on the data. They are summed with the rest, but
        screening, clusters and relevance do not look at them.
    unitless : tuple of str
        The arrays that sum terms of about the size of 1 in any unit of the columns, such as
        products of standardised values. A secure sum sends these in 16 bytes an entry instead of
        40, with a resolution of 5e-20.
    bounds : dict of str to float
        For arrays without noise: a public bound on the size of their entries at any client. A
        secure sum sends these in 8 bytes an entry, with an error of about 1e-16 times the bound
        among 50 clients. A client whose upload is far larger fails.
    """

    shapes: dict[str, tuple[int, ...]]
    averaged: bool = True
    nature: Literal["level", "step", "statistic"] = "level"
    release: Release | None = None
    compressible: bool = True
    counts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    unitless: tuple[str, ...] = ()
    bounds: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.shapes.get(LOSS, ()) != ():
            raise ValueError(f"The name {LOSS!r} is kept for a scalar.")
        if self.release is not None and (self.averaged or LOSS in self.shapes):
            raise ValueError("A private upload must be a plain sum, without a loss.")
        if self.bounds and (self.release is not None or self.averaged):
            raise ValueError("Only a plain sum without noise can state bounds.")

    @cached_property
    def _size(self) -> int:
        return sum(prod(shape) for shape in self.shapes.values())

    @cached_property
    def _without_loss(self) -> "Plan":
        shapes = {name: shape for name, shape in self.shapes.items() if name != LOSS}
        return replace(self, shapes=shapes)

    def _compared(self) -> "Plan":
        """Keep the arrays by which one upload is compared with another."""
        ignored = (LOSS, *self.notes)
        return replace(self, shapes={k: v for k, v in self.shapes.items() if k not in ignored})

    def _flatten(self, arrays: Arrays) -> Array:
        return np.concatenate([arrays[name] for name in self.shapes], axis=None)

    def _unflatten(self, vector: Array) -> Arrays:
        arrays, start = {}, 0
        for name, shape in self.shapes.items():
            arrays[name] = vector[start : (start := start + prod(shape))].reshape(shape)
        return arrays


@dataclass(frozen=True)
class Total:
    """All that a server half learns from one round.

    Attributes
    ----------
    arrays : dict of str to ndarray
        The sum or average of the uploads. The server half may overwrite them.
    n_rows, n_clients : int
        How many rows and clients stand behind it.
    noise : float
        The standard deviation of the privacy noise in each entry.
    """

    arrays: Arrays
    n_rows: int
    n_clients: int
    noise: float = 0.0


class ClientHalf(ABC):
    """The only code that touches rows.

    One instance serves every client, from several threads, and at a real site each message may
    be handled by a new process. So it keeps nothing on itself: what must last goes into
    `state`, as numeric arrays. X is float64, a NumPy array or a CSR array; so is Y, of 0 and 1.
    Neither may be changed, nor may the request.
    """

    def prepare(self, X: Matrix, Y: Matrix, rng: np.random.Generator) -> Arrays:
        """Compute, once per fit, the state that later rounds need."""
        return {}

    @abstractmethod
    def update(
        self, X: Matrix, Y: Matrix, state: Arrays, request: Arrays, rng: np.random.Generator
    ) -> Arrays:
        """Answer one request with the arrays of its plan. Entries of `state` may be replaced."""


class ServerHalf(ABC):
    """Asks for rounds and sees their totals, never a single upload.

    A selector's server half must end with an attribute ``scores``, one for each column.
    """

    #: The value that `history_` records for the round just received.
    objective: float = float("nan")
    #: Whether the rounds received so far give a result, should the fit have to stop early.
    has_result: bool = True

    @abstractmethod
    def request(self) -> Arrays | None:
        """Return the arrays to send next, which may be ``{}``, or None when the fit is done."""

    @abstractmethod
    def receive(self, total: Total) -> None:
        """Take the total that answers the last request."""


class Method(ABC):
    """Builds the two halves of a method, from public facts alone.

    Attributes
    ----------
    exact : bool, default=False
        Whether totals must be exact sums over the same clients in every round. If so, lossy parts
        are refused, and the server half starts again when a client drops out.
    in_blocks : bool, default=False
        Whether the client half reads X by `shape` and in slices of rows alone. X then comes in
        its own type, and is never copied whole.
    merges : bool, default=False
        Whether one call of the client half can return the sum of many clients' uploads, which a
        long simulation then makes. It gets their dense rows one after another and, in place of
        what `prepare` returns, ``state["sizes"]`` with their counts. No plan may be averaged.
        If that call raises ValueError, each client is asked from then on.
    takes_steps : bool, default=False
        Whether some of its plans are of the nature "step", which `FoolsGold` needs.
    min_rows : int, default=1
        The fewest rows with which a client can say anything.
    max_rounds : int or None, default=None
        The most rounds that a fit takes, if known, for the progress bar.
    memory_advice : str
        What to change when `memory` is more than the machine has.
    """

    exact: bool = False
    in_blocks: bool = False
    merges: bool = False
    takes_steps: bool = False
    min_rows: int = 1
    max_rounds: int | None = None
    memory_advice: str = "Use fewer columns or a smaller n_jobs."

    def client(self) -> ClientHalf:
        """Build the client half. A method that is a `ClientHalf` too serves as its own."""
        if not isinstance(self, ClientHalf):
            raise TypeError(f"{type(self).__name__} must define client(), or be a ClientHalf.")
        return self

    @abstractmethod
    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        """Build the server half, for clients with these row counts."""

    @abstractmethod
    def plan(self, request: Arrays) -> Plan:
        """Describe the upload that answers `request`; raise ValueError if it is malformed.

        Both sides call this. A site relies on it alone for the sensitivity, so it must hold for
        any request that it lets through.
        """

    def rows_covered(self, n_rows: int) -> int:
        """Return how many of a client's rows stand behind an upload, at the least."""
        return n_rows

    def memory(self, sizes: list[int], n_workers: int, density: float | None) -> float:
        """Estimate the bytes needed, beyond X and Y, to hold these clients in one process.

        `density` is the share of X that is stored, or None if X is dense.
        """
        return 0.0
