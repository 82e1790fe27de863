"""A fitted logistic pipeline in the raw columns' own units: its equation, and its curves."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skfedfs._utils import Array, dense
from skfedfs.classifiers import FederatedLogisticRegression
from skfedfs.federation import steps_of
from skfedfs.preprocessing import FederatedImputer, FederatedScaler

_COLUMNS = ["label", "kind", "column", "at_least", "below", "constant", "slope"]
#: Between two knots a curve is straight, but its band is not.
_POINTS_PER_PIECE = 4


class _Input(NamedTuple):
    """The model's column at `place` is clip(scale · x + offset, low, high) of a raw column x.

    If x is missing, it is `missing`. An imputer's indicator has `low` equal to `high`.
    """

    place: int
    name: str
    scale: float
    offset: float
    low: float
    high: float
    missing: float

    def raw(self, values: Array) -> Array:
        return (values - self.offset) / self.scale


def model_table(pipeline: Any) -> pd.DataFrame:
    """Return the whole equation of a logistic model, through the steps before it.

    A label's logit is its ``intercept`` plus one row for each column: ``constant + slope * x`` of
    the ``value`` row with ``at_least <= x < below``, or the ``constant`` of the ``missing`` row.
    :func:`~skfedfs.io.export_model` writes this table for a record system.

    Parameters
    ----------
    pipeline : estimator
        A fitted :class:`~skfedfs.FederatedLogisticRegression`, alone or after imputers, scalers
        and selectors, such as a search's `best_estimator_`.

    Returns
    -------
    table : DataFrame
        ``label`` is a position, and ``kind`` tells the rows apart. A limit of NaN is none. A
        ``constant`` of NaN means that the model takes no missing value. A ``site`` row holds what
        is added at the site that ``column`` names. A site's own copy has that in its intercept.
    """
    model, inputs = _opened(pipeline)
    home = model.home
    usual = model.intercept_ if home is None else model.site_intercepts_[home]
    rows: list[tuple[Any, ...]] = [("intercept", "", np.nan, np.nan, usual, 0 * usual)]
    by_name: dict[str, list[_Input]] = {}
    for each in inputs:
        by_name.setdefault(each.name, []).append(each)
    for name, same in by_name.items():
        rows += _pieces(model, same)
        missing = sum(_line_at(model, each.place, each.missing, fixed=True)[0] for each in same)
        rows.append(("missing", name, np.nan, np.nan, missing, 0 * usual))
    for site, own in model.site_intercepts_.items():
        rows += [("site", site, np.nan, np.nan, own - usual, 0 * usual)] * (site != home)

    *words, constants, slopes = zip(*rows, strict=True)
    labels = np.arange(len(usual)) + len(model.classes_) - len(usual)
    values = [labels.repeat(len(rows)), *(each * len(labels) for each in words)]
    values += [np.ravel(each, order="F") + 0.0 for each in (constants, slopes)]
    return pd.DataFrame(dict(zip(_COLUMNS, values, strict=True)))


def curve_table(pipeline: Any, level: Any = 0.95) -> pd.DataFrame:
    """Return each curve of a logistic model with its band, as points for a plot.

    Parameters
    ----------
    pipeline : estimator
        As for :func:`model_table`.
    level : float or array-like, default=0.95
        The level of the band at each point, or one for each column of the model.

    Returns
    -------
    curves : DataFrame
        For each ``label``, by position, and ``column``: the ``odds_ratio`` of a raw ``value``
        against the column's ``reference``, its median, and the ``low`` and ``high`` end of the
        band. A column that cannot bend has no rows. As in the model's `effects`, the ratios are
        not shrunk, so they can be a little steeper than the equation that predicts.
    """
    model, inputs = _opened(pipeline)
    first, last = model.usual_range_
    knots = pd.DataFrame(model.knots_).bfill().to_numpy()  # a knot that repeats is NaN
    knots = np.sort([first, *np.where(np.isnan(knots), last, knots), last], axis=0)
    bent = np.isfinite(model.knots_).any(axis=0) & ((np.diff(knots, axis=0) > 0).sum(axis=0) > 1)
    middle = np.median(knots, axis=0)
    points = np.linspace(knots[:-1], knots[1:], _POINTS_PER_PIECE + 1, axis=1)
    points = np.concatenate(points) if bent.any() else middle[None]
    ends = pd.DataFrame(inputs, columns=_Input._fields)
    points = points.clip(ends["low"].to_numpy(float), ends["high"].to_numpy(float))
    table = pd.concat([model.effects(middle, point, level) for point in points], ignore_index=True)
    at = table["column"].to_numpy()
    value = points[np.arange(len(points)).repeat(len(table) // len(points)), at]
    scale, offset = (ends[key].to_numpy(float)[at] for key in ("scale", "offset"))
    table.insert(2, "value", (value - offset) / scale)
    table["reference"] = (middle[at] - offset) / scale
    table = table[(bent & (ends["low"] < ends["high"]).to_numpy())[at]]
    keys = ["label", "column", "value"]
    table = table.drop_duplicates(keys).sort_values(keys, ignore_index=True)
    return table.assign(column=ends["name"].to_numpy()[table["column"]])


def _opened(pipeline: Any) -> tuple[FederatedLogisticRegression, list[_Input]]:
    """Return the model, and how each of its columns follows from a raw one."""
    named = steps_of(pipeline) if isinstance(pipeline, Pipeline) else [("", pipeline)]
    *before, model = steps = [step for _, step in named]
    if not isinstance(model, FederatedLogisticRegression):
        raise ValueError(
            f"Only a logistic model has an equation, and this ends in {type(model).__name__}."
        )
    check_is_fitted(model)
    width = steps[0].n_features_in_
    names = np.array(vars(steps[0]).get("feature_names_in_", [f"x{j}" for j in range(width)]))
    scale, offset = np.ones(width), np.zeros(width)
    probes = np.outer([-np.inf, np.inf, np.nan], scale)
    for step in before:
        if step.role != "selector" and type(step) not in (FederatedImputer, FederatedScaler):
            raise ValueError(f"What {type(step).__name__} does cannot be written as a table.")
        names, scale, offset = (each[step.source_columns()] for each in (names, scale, offset))
        if isinstance(step, FederatedScaler):
            offset = (offset - step.center_ * step.centered_) / step.scale_
            scale = scale / step.scale_
        probes = dense(step._apply(probes))
    facts = zip(names.tolist(), scale, offset, *probes, strict=True)
    return model, [_Input(place, *each) for place, each in enumerate(facts)]


def _pieces(model: FederatedLogisticRegression, inputs: list[_Input]) -> Iterator[tuple[Any, ...]]:
    """Yield the straight pieces of all that one raw column adds."""
    corners = []
    for each in inputs:
        inner = np.r_[each.low, model.knots_[:, each.place].clip(each.low, each.high), each.high]
        corners += each.raw(inner[np.isfinite(inner) & (each.low < each.high)]).tolist()
    edges = [np.nan, *sorted(set(corners)), np.nan]
    for start, end in pairwise(edges):
        x = -np.inf if np.isnan(start) else np.inf if np.isnan(end) else (start + end) / 2
        constant = slope = np.zeros(len(model.intercept_))
        for each in inputs:
            z = each.scale * x + each.offset
            held = min(max(z, each.low), each.high)
            at_zero, rise = _line_at(model, each.place, held, fixed=held != z)
            constant, slope = constant + at_zero + rise * each.offset, slope + rise * each.scale
        yield "value", inputs[0].name, start, end, constant, slope


def _line_at(
    model: FederatedLogisticRegression, place: int, z: float, fixed: bool
) -> tuple[Array, Array]:
    """Return the line on which a column's curve lies at z. If z is `fixed`, that is level."""
    if np.isnan(z):
        return model.missing_coef_[:, place], np.zeros(len(model.intercept_))
    knots = model.knots_[:, place]
    passed = model.hinge_coef_[:, knots < z, place]
    slope = model.coef_[:, place] + passed.sum(axis=1)
    # Beyond the last knot the hinges cancel, and a wild value must not magnify their rounding.
    slope = slope * (np.abs(slope) > 1e-13 * np.abs(passed).sum(axis=1))
    constant = -passed @ knots[knots < z]
    return (constant + slope * z, 0 * slope) if fixed else (constant, slope)
