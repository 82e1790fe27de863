"""Leaving out what too few rows have: from the names that a site tells, and from a job."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch

from skfedfs._rows import FEWEST_ROWS
from skfedfs._utils import Array, Matrix
from skfedfs.federation import Run
from skfedfs.model_selection import reads_own_columns
from skfedfs.tables import align

#: A loaded file's keys for a matrix, its names, its categories, and whether rows gave all names.
_PARTS = [
    ("data", "feature_names", "categories", "numbered_columns"),
    ("target", "target_names", "label_categories", "labels_from_tags"),
]


def withhold(description: dict[str, Any], data: Bunch, least: int) -> list[str]:
    """Take out the names that were found in fewer than `least` rows, and return them."""
    withheld: list[str] = []
    for matrix, names, levels, all_found in [] if description["declared"] else _PARTS:
        told = description[levels]
        found = {f"{column}={level}" for column in told for level in told[column]}
        found |= set(description[names] if description[all_found] else ())
        if not found:
            continue
        few = found.intersection(_kept(data[names], _n_with_value(data[matrix], 0) < least))
        description[names] = [name for name in description[names] if name not in few]
        description[levels] = {c: [v for v in told[c] if f"{c}={v}" not in few] for c in told}
        withheld += sorted(few)
    return withheld


def in_classes(data: Bunch, classes: Sequence[str]) -> Bunch:
    """Leave out the rows that have one class, but none of these."""
    labels = align(data, data.feature_names, classes, source="The file").target
    rows = np.flatnonzero((_n_with_value(labels, 1) > 0) | (_n_with_value(data.target, 1) != 1))
    per_row = [k for k in ("data", "target", "groups", "sample_weight") if data.get(k) is not None]
    kept = Bunch(**data | {key: data[key][rows] for key in per_row})
    kept.n_in_rare_classes = labels.shape[0] - len(rows)
    return kept


def with_rare_as_missing(data: Bunch, job: dict[str, Any], told: bool) -> Bunch:
    """Make a category that the job leaves out as too rare a missing value, in a dense table.

    Its rows would otherwise be the only ones with zeros for all other categories, so that those
    categories' weights and counts would single them out. With `told`, the sites gave the names.
    """
    named = data.feature_names if told else job["counted"]["features"]
    rare = {name.casefold() for name in named} - {name.casefold() for name in job["features"]}
    X, places = data.data, {name: at for at, name in enumerate(data.feature_names)}
    for column, levels in {} if sparse.issparse(X) else data.categories.items():
        own = [places[f"{column}={level}"] for level in levels]
        gone = [at for at in own if data.feature_names[at].casefold() in rare]
        if gone and not (np.abs(X[:, own].sum(axis=1) - 1) > 0).any():  # unlike tags
            X = X.astype(np.float64, copy=X is data.data)
            X[np.ix_(X[:, gone].sum(axis=1) > 0, own)] = np.nan
    return Bunch(**data | {"data": X})


def _n_with_value(matrix: Matrix, axis: int) -> Array:
    """Count the entries other than 0 and NaN."""
    return np.asarray((abs(matrix) > 0).sum(axis=axis)).ravel()


def without_rare(agreed: dict[str, Any], common: Array) -> dict[str, Any]:
    """Return the job for the columns and labels that enough rows stand behind."""
    columns, labels = np.split(common, [len(agreed["features"])])
    if not columns.any() or labels.sum() < 1 + agreed["multiclass"]:
        what = "column is" if not columns.any() else "label is"
        raise ValueError(
            f"{'Fewer than two classes are' if columns.any() and labels.any() else f'No {what}'} "
            f"left, since each needs {FEWEST_ROWS} rows with it and {FEWEST_ROWS} without, at all "
            "sites together."
        )
    return agreed | {
        "features": _kept(agreed["features"], columns),
        "labels": _kept(agreed["labels"], labels),
        "groups": agreed["groups"] and _kept(agreed["groups"], columns),
        "counted": {key: agreed[key] for key in ("features", "labels")},
    }


def left_out(agreed: dict[str, Any]) -> dict[str, list[str]]:
    """Name the labels and the columns, categories among them, that a job has left out."""
    counted = agreed.get("counted", agreed)
    keys = {"labels": "labels", "columns": "features"}
    return {word: sorted({*counted[key]} - {*agreed[key]}) for word, key in keys.items()}


def n_left_out(agreed: dict[str, Any]) -> dict[str, int]:
    """Count them."""
    return {word: len(names) for word, names in left_out(agreed).items()}


def n_categories_left_out(data: Bunch, agreed: dict[str, Any]) -> dict[str, int]:
    """Count, for each column of a site's file that has any, the categories that a job lacks."""
    kept = {name.casefold() for name in agreed["features"]}
    counts = {
        column: sum(f"{column}={level}".casefold() not in kept for level in levels)
        for column, levels in data.categories.items()
    }
    return {column: count for column, count in counts.items() if count}


def narrow_parameters(run: Run, counted: Sequence[str]) -> None:
    """Have parameters that were given for the `counted` columns speak of those that are left."""
    left = set(run.start.feature_names or ())
    kept = [name in left for name in counted]
    steps = {
        id(stage.estimator): stage.estimator
        for index, stage in enumerate(run.stages)
        if not all(kept) and reads_own_columns(run, index, indicators=True)
    }

    def name_of(column: Any) -> Any:
        return (
            counted[int(column)]
            if isinstance(column, Integral) and 0 <= int(column) < len(kept)
            else column
        )

    def narrowed(values: Any) -> Any:
        if isinstance(values, Mapping):
            return {name_of(k): v for k, v in values.items() if name_of(k) not in gone}
        return _kept(values, kept) if np.shape(values) == (len(kept),) else values

    gone = set(counted) - left
    for step in steps.values():
        given = {k: v for k, v in step.get_params(deep=False).items() if v is not None}
        new = {key: narrowed(given[key]) for key in given.keys() & {"feature_groups", "costs"}}
        if "bounds" in given:
            new["bounds"] = [narrowed(each) for each in given["bounds"]]
        if (include := given.get("include")) is not None:
            new["include"] = [include] if isinstance(include, str) else [*map(name_of, include)]
            if lost := [name for name in new["include"] if name in gone]:
                raise ValueError(
                    f"{lost[0]!r} cannot be included: fewer than {FEWEST_ROWS} rows set it apart, "
                    "at all sites together."
                )
        step.set_params(**new)


def _kept(values: Any, marks: Any) -> list[Any]:
    return [value for value, mark in zip(values, marks, strict=True) if mark]
