"""What `cv` may be, and the folds that it stands for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold, LeaveOneGroupOut

from skfedfs._advice import option
from skfedfs._data import Data
from skfedfs._utils import Array
from skfedfs._validation import check_splits
from skfedfs.federation import MIN_CLIENTS, Fold, Run


def leaves_clients_out(cv: Any) -> bool:
    """Tell whether `cv` holds out whole clients, and not some rows of each."""
    return cv == "clients" or isinstance(cv, GroupKFold | LeaveOneGroupOut)


def folds_of(cv: Any, clients: Sequence[str], private: bool) -> list[Fold]:
    """List the folds. Before the clients are known, some stand in for them.

    A private search uses the first fold of rows alone: more would share its budget, and so
    validate models that are far noisier than the final one.
    """
    if isinstance(cv, list):
        if private:
            raise ValueError(
                "A private search takes no list of splits, since they may depend on the rows. "
                "Use a number of folds."
            )
        cv = KFold(len(cv))
    count = int(cv.n_splits) if isinstance(cv, KFold | GroupKFold) else None
    if count is not None and count > 1000:
        raise ValueError(f"cv has {count} folds, but may have 1000 at most.")
    if not leaves_clients_out(cv):
        count = count or int(cv)
        return [Fold(number, count) for number in range(1 if private else count)]
    names = list(clients) or [f"{n}" for n in range(count * MIN_CLIENTS if count else 2)]
    if len(names) == 1:
        raise ValueError(
            "This cv leaves clients out in turn, but there is only one. Its groups are the "
            "client_ids. A number of folds keeps the rows of a patient together."
        )
    if (count := count or len(names)) > len(names):
        raise ValueError(f"cv leaves out {count} groups of clients, but there are {len(names)}.")
    return [Fold(number, clients=tuple(names[number::count])) for number in range(count)]


def parts_of(splits: list[Any], data: Data) -> Array:
    """Return the fold that holds out each row, from pairs of training and test rows."""
    everyone = np.arange(data.X.shape[0])
    pairs = check_splits(splits, len(everyone))
    tests = [test for _, test in pairs]
    if len(pairs) < 2 or not all(
        np.array_equal(np.sort(np.concatenate(each)), everyone) for each in [tests, *pairs]
    ):
        raise ValueError(
            "A list of splits must hold out every row exactly once, and train each of two or more "
            "folds on all the other rows."
        )
    parts = np.empty_like(everyone)
    for number, test in enumerate(tests):
        parts[test] = number
    if data.groups is not None:
        for client, rows in data.by_client.items():
            if pd.Series(parts[rows]).groupby(data.groups[rows]).nunique().max() > 1:
                raise ValueError(f"cv puts rows of one group at client {client!r} in two folds.")
    return parts


def usable_folds(run: Run, folds: list[Fold]) -> list[int]:
    """List the folds that have rows on both sides."""
    usable, n_rows = [], sum(run.sizes.values())
    for number, fold in enumerate(folds):
        if 0 < sum(run.size(fold, name) for name in run.sizes) < n_rows:
            usable.append(number)
        elif fold.count:
            raise ValueError(
                f"cv={fold.count} leaves a fold empty, with n_samples={n_rows}. The rows of a "
                "group, and copies of a row, count as one. Use fewer folds."
            )
    if not usable:
        raise ValueError("This cv leaves clients out, and too few of them are left.")
    return usable


def require_hidden(folds: list[Fold], n_clients: int) -> None:
    """Refuse folds whose totals would undo the encryption.

    The groups share no client, so whatever follows by subtraction is a total over whole groups.
    """
    if all(not fold.clients or len(fold.clients) >= MIN_CLIENTS for fold in folds):
        return
    ways = f"Use a number of folds, as in {option('cv', 5)}"
    if (most := n_clients // MIN_CLIENTS) > 1:
        ways += f", or larger groups, as in {option('cv', GroupKFold(most))}"
    raise ValueError(
        f"Totals that differ by fewer than {MIN_CLIENTS} clients would undo the encryption, so "
        f"clients can only be left out in groups of that size. {ways}."
    )
