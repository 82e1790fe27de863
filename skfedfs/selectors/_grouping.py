"""A selector's constraints on columns: groups that stay whole, columns to include, and costs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from skfedfs._phrases import column_title
from skfedfs._utils import Array

Names: TypeAlias = Sequence[str] | None


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each column's group, numbered as the groups first appear, and the groups to include."""

    groups: Array
    included: tuple[int, ...]

    @classmethod
    def of(cls, feature_groups: Any, include: Any, n_features: int, names: Names) -> "Grouping":
        """Check the two parameters against the columns."""
        groups = np.arange(n_features)
        if feature_groups is not None:
            marked = _marked_columns(names, len(feature_groups))
            n_own = n_features - len(marked)
            ids = _per_column(feature_groups, "feature_groups", n_own, names)
            for column, value in enumerate(ids):
                if not (isinstance(value, str) or (isinstance(value, Real) and value % 1 == 0)):
                    raise ValueError(
                        f"feature_groups holds {value!r} for column {column_title(column, names)}. "
                        "Give every column a whole number or a name, its own if it stands alone."
                    )
            groups = pd.factorize(np.array(ids, dtype=object))[0]
            # The indicators of one group's gaps are a group of their own.
            groups = pd.factorize(np.r_[groups, len(groups) + groups[marked]])[0]
        wanted = [] if include is None else [include] if isinstance(include, str) else include
        columns = [
            column
            for value in wanted
            for column in _categories(value, names)
            or [_position(value, "include", n_features, names)]
        ]
        return cls(groups, tuple(np.unique(groups[columns]).tolist()))

    def __len__(self) -> int:
        return int(self.groups.max()) + 1

    def order(self, scores: Array, constant: Array) -> Array:
        """List the columns by group: those included, then by each group's best column."""
        by_score = np.lexsort([-scores, constant])
        best = np.unique(self.groups[by_score], return_index=True)[1]
        best[list(self.included)] -= len(scores)
        return by_score[np.argsort(best[self.groups[by_score]], kind="stable")]

    def ranked(self, ranking: Array) -> Array:
        """Return the groups in the order of `ranking`, or raise ValueError if it breaks one up."""
        owners = self.groups[np.argsort(ranking)]
        ranked = owners[np.r_[True, owners[1:] != owners[:-1]]]
        if len(ranked) != len(self) or set(ranked[: len(self.included)]) != set(self.included):
            raise ValueError("its ranking splits a group, or does not start with those included")
        return ranked

    def n_columns(self, ranking: Array, n_groups: int) -> int:
        """Count the columns of the best groups."""
        return int(np.bincount(self.groups)[self.ranked(ranking)[:n_groups]].sum())

    def costs(self, costs: Any, names: Names) -> Array:
        """Check the cost of each column, and return each group's, which is the sum."""
        values = _per_column(costs, "costs", len(self.groups), names)
        for column, value in enumerate(values):
            if not (isinstance(value, Real) and 0 <= float(value) < np.inf):
                raise ValueError(
                    f"costs holds {value!r} for column {column_title(column, names)}, but a cost "
                    "must be a finite number that is not negative."
                )
        totals = np.bincount(self.groups, np.array(values, dtype=np.float64))
        if len(free := np.setdiff1d(np.flatnonzero(totals == 0), self.included)):
            column = int(np.argmax(self.groups == free[0]))
            raise ValueError(
                f"Column {column_title(column, names)} costs nothing, so it has no gain per cost. "
                "Put it in include, or give it a small cost."
            )
        return totals


def _categories(variable: Any, names: Names) -> list[int]:
    """List the 0/1 columns, ``variable=category``, of a variable that is no column itself."""
    if names is None or not isinstance(variable, str) or variable in names:
        return []
    return [column for column, name in enumerate(names) if name.startswith(f"{variable}=")]


def _marked_columns(names: Names, n_own: int) -> list[int]:
    """If all names after the first `n_own` are an imputer's indicators, list whose they are."""
    if names is None:
        return []
    places = {f"missingindicator_{name}": column for column, name in enumerate(names[:n_own])}
    added = names[n_own:]
    return [places[name] for name in added] if places.keys() >= set(added) else []


def _per_column(values: Any, parameter: str, n_features: int, names: Names) -> list[Any]:
    """Read one value for each column, given in their order or by name."""
    if isinstance(values, pd.Series) and pd.api.types.is_string_dtype(values.index):
        values = values.to_dict()
    if not isinstance(values, Mapping):
        if (shape := np.array(values, dtype=object).shape) != (n_features,):
            raise ValueError(
                f"{parameter} must hold one value for each of the {n_features} columns that reach "
                f"the selector, but its shape is {shape}."
            )
        return list(values)
    places = {name: column for column, name in enumerate(() if names is None else names)}
    found = {
        places[key] if key in places else _position(key, parameter, n_features, names): value
        for key, value in values.items()
    }
    if lacking := set(range(n_features)) - found.keys():
        raise ValueError(
            f"{parameter} has no value for column {column_title(min(lacking), names)}."
        )
    return [found[column] for column in range(n_features)]


def _position(value: Any, parameter: str, n_features: int, names: Names) -> int:
    if isinstance(value, str):
        if names is None:
            raise ValueError(
                f"{parameter} names {value!r}, but the columns that reach the selector have no "
                "names. Give their positions, or a DataFrame."
            )
        if value in names:
            return list(names).index(value)
        near = [name for name in names if name.startswith(f"{value}=")]
        variables = [name.partition("=")[0] for name in names if parameter == "include"]
        near = near or get_close_matches(value, [*names, *variables], n=1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        raise ValueError(f"{parameter} names {value!r}, which is not a column.{hint}")
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not 0 <= int(value) < n_features
    ):
        raise ValueError(
            f"{parameter} holds {value!r}, but takes names of columns, or positions from 0 to "
            f"{n_features - 1}."
        )
    return int(value)
