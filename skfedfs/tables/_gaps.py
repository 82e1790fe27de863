"""What a missing value does."""

from collections import Counter

import numpy as np

from skfedfs._advice import option
from skfedfs._utils import Array
from skfedfs.tables._options import Options
from skfedfs.tables._table import Table

_SETTLES = {"value": ("zero", "nan"), "label": ("zero",), "client": ()}


class Gaps:
    """Applies `missing` to one table, and remembers which rows it drops."""

    def __init__(self, table: Table, options: Options) -> None:
        self.table, self.missing = table, options.missing
        #: For each row, the column whose gap drops it, or -1.
        self.cause = np.full(table.n_rows, -1)
        #: The number of gaps in each column. Those among numbers are counted only for a check.
        self.counts: Counter[int] = Counter()
        if self.missing == "drop":
            table.decided.append(
                f"With {option('missing', 'drop')} the rows decide how many of them there are. "
                "Impute the gaps, or read them as 0."
            )

    def settle(self, rows: Array, columns: Array | int, kind: str, problem: str = "") -> None:
        """Apply `missing` to the cells at these rows, in one column or in one for each."""
        columns = np.broadcast_to(columns, len(rows))
        if self.table.departures is not None:
            self.counts.update(columns.tolist())
        if self.missing == "drop":
            self.cause[rows] = columns
        elif len(rows) and self.missing not in _SETTLES[kind]:
            table = self.table
            # A check notes every column, but not again the cells that it could not read.
            for column in dict.fromkeys(columns.tolist()):
                own = np.setdiff1d(rows[columns == column], table.refused.get(column, []))
                said = f"{problem or f'the {kind} is missing'}."
                table.refuse(own, column, said, self._advice(kind, rows, column))

    def main_cause(self, rows: Array) -> str:
        """Name the column whose gaps drop the most of some rows."""
        return self.table.heading(Counter(self.cause[rows].tolist()).most_common(1)[0][0])

    def _advice(self, kind: str, rows: Array, column: int) -> str:
        drop, zero = option("missing", "drop"), option("missing", "zero")
        advice = f"{drop} leaves such rows out"
        if kind == "value":
            advice += f", {zero} reads 0, and {option('missing', 'nan')} keeps NaN for an imputer"
        if kind == "label":
            unrecorded = option("unrecorded", [self.table.names[column]])
            advice += f", {zero} reads the label as absent, and {unrecorded} as not recorded"
        if rows[0] == 0 and self.table.lines is not None and self.table.departures is None:
            skip = option("skip_lines", [int(self.table.lines[0])])
            advice += f". If the line holds units or notes, give {skip}"
        return advice + "."
