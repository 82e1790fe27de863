"""A saved model as a table, from which a record system computes the risks."""

import os
from typing import Any

import numpy as np
import pandas as pd

from skfedfs.io._apply import label_names, opened
from skfedfs.io._csv import write_frame
from skfedfs.io._names import pipeline_of, steps_in
from skfedfs.io._outside import ranges_of
from skfedfs.model_selection import model_table

#: Stands for no limit, since spreadsheets and databases do not all have infinity.
_FAR = 1e300


def export_model(
    result: Any, path: str | os.PathLike[str] | None = None, *, accept: Any = None
) -> pd.DataFrame:
    """Return a logistic model as one table in the features' own units, as ``skfedfs export`` does.

    The table includes what an imputer and a scaler do. :doc:`/guide/new_site` gives the rule that
    turns it into risks, and that rule in SQL.

    Parameters
    ----------
    result : path-like or estimator
        A saved study, or a fitted search, pipeline or model.
    path : str or path-like, default=None
        A CSV file to write the table to.
    accept : str or list of str, default=None
        Names or patterns of features whose values get a risk however far they lie outside what the
        study saw, as for :func:`predict_file`.

    Returns
    -------
    table : DataFrame
        With the columns ``label``, ``link``, ``kind``, ``feature``, ``at_least``, ``below``,
        ``constant`` and ``slope``.

    Examples
    --------
    >>> from skfedfs import FederatedLogisticRegression
    >>> from skfedfs.io import export_model
    >>> model = FederatedLogisticRegression().fit([[1], [2], [8], [9]], ["well", "ill"] * 2)
    >>> export_model(model)["kind"].tolist()
    ['intercept', 'value']
    """
    result = opened(result)
    table = model_table(pipeline_of(result)).rename(columns={"column": "feature"})
    is_value = table["kind"] == "value"
    if vars(result).get("reading_", {}).get("missing") == "zero":
        at_zero = is_value & ~(table["at_least"] > 0) & ~(table["below"] <= 0)
        table.loc[table["kind"] == "missing", "constant"] = table["constant"][at_zero].to_numpy()
    low, high, reach = ranges_of(result, table["feature"][is_value].tolist(), accept)
    for end, nearer, limit in ("at_least", np.fmax, low - reach), ("below", np.fmin, high + reach):
        table.loc[is_value, end] = nearer(table[end][is_value], limit.clip(-_FAR, _FAR))
    # What gets no risk has no row.
    table = table[table["constant"].notna() & ~(table["at_least"] >= table["below"])]
    table = table.assign(label=np.array(label_names(result))[table["label"]])
    model = steps_in(result)[-1]
    table.insert(1, "link", "logit" if model.multilabel_ or len(model.classes_) == 2 else "softmax")
    if path is not None:
        write_frame(table, path)
    return table.reset_index(drop=True)
