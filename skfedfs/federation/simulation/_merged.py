"""Lets one call answer for all the clients of a long simulation on a small table.

With hundreds of small clients, or with each left out in turn, nearly all the time would go into
calls that add up a few rows. A method that `merges` gives the same total from all rows at once.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
from scipy import sparse

from skfedfs._data import Data
from skfedfs._rows import as_float64
from skfedfs._utils import Array
from skfedfs.federation.engine._client_rows import ClientRows
from skfedfs.federation.engine._folds import Fold
from skfedfs.federation.engine._packet import Packet
from skfedfs.federation.engine._participant import Participant
from skfedfs.federation.engine._run import Run

#: Up to this many clients times folds, a run takes seconds, and every message is really sent.
_FEW = 500
#: The most entries of the rows, and of one sum for each client, column and label.
_ENTRIES = 2**22


def merged_clients(
    run: Run, data: Data, clients: Iterable[ClientRows]
) -> Callable[[int], Callable[[Packet], Packet] | None] | None:
    """Return what `conduct` takes as `merged`, or None if this run is not one for that."""
    (n_rows, n_features), n_labels, n_clients = data.X.shape, data.Y.shape[1], len(run.names)
    long = n_clients * len({stage.fold.training for stage in run.stages if not stage.uses}) > _FEW
    small = max(n_rows * (n_features + n_labels), n_clients * n_features * n_labels) <= _ENTRIES
    plain = all(each._plain for each in run.federations)
    if not (long and small and plain) or sparse.issparse(data.X):
        return None
    return _MergedRows(run, data, list(clients)).answerer


def _repeats(client: ClientRows) -> bool:
    return client.data.groups is not None and len(set(client.data.groups)) < client.n_rows


class _MergedRows(ClientRows):
    """The rows of all clients, one client after another, under the coordinator's results."""

    def __init__(self, run: Run, data: Data, clients: list[ClientRows]) -> None:
        order = np.concatenate(list(data.by_client.values()))
        weights = None if data.weights is None else data.weights[order]
        groups = data.groups[order] if any(map(_repeats, clients)) else None  # type: ignore[index]
        merged = replace(data, X=data.X[order], Y=data.Y[order], weights=weights, groups=groups)
        super().__init__("", merged, run)
        self._clients = clients
        self._starts = np.cumsum([0, *(client.n_rows for client in clients[:-1])])
        self._positions: dict[Fold, Array] = {}

    def rows(self, fold: Fold) -> Array:
        if fold not in self._positions:
            own = zip(self._starts, self._clients, strict=True)
            self._positions[fold] = np.concatenate([at + each.rows(fold) for at, each in own])
        return self._positions[fold]

    def answerer(self, index: int) -> Callable[[Packet], Packet] | None:
        """Return what gives the sum of all answers to a stage's packet, if its method merges."""
        run, stage = self.run, self.run.stages[index]
        method, sizes = run.method(index), [client.size(stage.fold) for client in self._clients]
        own = any(run.stages[j].local or run.step(j).has_own_part for j in run.before(index))
        if own or not method.merges:
            return None
        X, Y = self.inputs(index)
        self._rows.clear()
        state = {"method": {"sizes": np.array([size for size in sizes if size])}}
        everyone = Participant("", as_float64(X), Y, method, run.federation(index), 0, state)
        everyone.weights = self.weights(stage.fold)
        if self.data.groups is not None and stage.estimator.takes_groups:
            everyone.groups = self.data.groups[self.rows(stage.fold)]
        return everyone.handle
