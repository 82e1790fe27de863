"""Finding the labels and columns that too few rows have at all sites together, before a fit.

This is a run of its own, with one round, under the fit's secure sum. A site's counts are cut off
at the limit, and its client holds those counts in place of rows. So the coordinator gets one small
total for each count, and neither a value nor whose rows they are.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from skfedfs._data import Data
from skfedfs._rows import FEWEST_ROWS, is_few
from skfedfs._utils import Array, Matrix
from skfedfs.federation import (
    Arrays,
    ClientHalf,
    Federation,
    Method,
    Plan,
    Run,
    Setting,
    Step,
    build_run,
    check_arrays,
)
from skfedfs.sites._limits import count_values
from skfedfs.summaries import TotalsServer

#: The counts of a column: its values other than 0, other than 1, and other than the site's median.
_N_COUNTS = 3


class RowCounts(Step, BaseEstimator):
    """Marks the columns and labels, in this order, that enough rows stand behind."""

    _parameter_constraints: dict[str, list[Any]] = {}
    role, budget_weight, random_state, verbose = "evidence", 0.0, None, 0

    def __init__(self, federation: Federation) -> None:
        self.federation = federation

    def _make_method(self, setting: Setting) -> Method:
        return _Counts(setting.n_features)

    def _adopt(self, server: Any, setting: Setting) -> None:
        not_zero, not_one, unusual = np.rint(server.sums["rows"])
        # A column that is constant within each site has no unusual value, and tells of no row.
        few_unusual = is_few(unusual)
        self.common_ = (np.minimum(not_zero, not_one) >= FEWEST_ROWS) & ~few_unusual

    def _export(self) -> Arrays:
        return {}

    def _import(self, arrays: Arrays, setting: Setting) -> None:
        raise ValueError("it stays with the coordinator")

    def _apply(self, X: Matrix) -> Matrix:
        return X


class _Counts(Method, ClientHalf):
    exact, max_rounds = True, 1

    def __init__(self, width: int) -> None:
        self.width = width

    def server(self, sizes: list[int], rng: np.random.Generator) -> TotalsServer:
        return TotalsServer()

    def plan(self, request: Arrays) -> Plan:
        check_arrays(request, {})
        return Plan({"rows": (_N_COUNTS, self.width)}, averaged=False, nature="statistic")

    def update(
        self, X: Matrix, Y: Matrix, state: Arrays, request: Arrays, rng: np.random.Generator
    ) -> Arrays:
        return {"rows": X.copy()}


def counting_run(fit: Run, agreed: dict[str, Any]) -> Run:
    """Build the run that counts rows ahead of `fit`, as every party does."""
    federation = Federation(
        encryption=next((each.encryption for each in fit.federations if each.encryption), None),
        on_client_error="skip" if fit.skips else "raise",
        timeout=fit.timeout,
    )
    width = len(agreed["features"]) + len(agreed["labels"])
    return build_run(RowCounts(federation), Setting(width, 1), list(agreed["sites"]), 0)


def counts_of(X: Matrix, Y: Matrix, least: int) -> Data:
    """Return a site's counts, as the rows of its client. A count below `least` is given as 0."""

    def count(values: Matrix) -> Array:
        _, known, unusual = count_values(values)
        zeros, ones = (_n_equal(values, number) for number in (0, 1))
        return np.array([known - zeros, known - ones, unusual], dtype=np.float64)

    counts = np.hstack([count(X), count(Y)])
    return Data(np.minimum(counts * (counts >= least), FEWEST_ROWS), np.zeros((_N_COUNTS, 1)))


def _n_equal(values: Matrix, number: int) -> Array:
    if not sparse.issparse(values):
        return (values == number).sum(axis=0)
    marked = values.data == number if number else values.data != 0
    found = np.bincount(values.indices[marked], minlength=values.shape[1])
    return found if number else values.shape[0] - found
