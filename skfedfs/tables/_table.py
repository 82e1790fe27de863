"""What every reader returns, and the limits that it keeps."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skfedfs._utils import Array, Matrix, dense
from skfedfs.tables._options import Departure, Rule

MAX_ROWS = 100_000_000
MAX_COLUMNS = 5_000_000
MAX_CELLS = 500_000_000
MAX_BYTES = 2_000_000_000
MAX_CATEGORIES = 1_000

# The names that pandas gives a column without one, and that Arrow and Dask give a row index.
_UNNAMED = re.compile(r"(Unnamed: [0-9.]+)?")
_ROW_INDEX = re.compile(r"__index_level_[0-9]+__|__null_dask_index__")


class Number(str):
    """The text of a cell that was stored as a number, so that no decimal mark applies to it."""

    @classmethod
    def of(cls, value: float) -> "Number":
        """Spell a number exactly, and NaN as nothing."""
        return cls("" if value != value else repr(value).removesuffix(".0"))


class Cells(NamedTuple):
    """A column of text, so that each distinct cell is interpreted once."""

    #: For each row, a position in `values`.
    codes: Array
    values: list[str]

    @classmethod
    def of(cls, cells: Iterable[str]) -> "Cells":
        """Gather a column. The number 1.234 stays apart from the text, which may be a thousand."""
        index: dict[tuple[str, type], int] = {}
        codes = [index.setdefault((cell, type(cell)), len(index)) for cell in cells]
        return cls(np.array(codes, dtype=np.intp), [cell for cell, _ in index])

    def rows(self, marks: Sequence[bool]) -> Array:
        """Return the rows that hold one of the marked values."""
        return np.flatnonzero(np.array(marks, dtype=bool)[self.codes])

    def at(self, row: int) -> str:
        """Return one row's cell."""
        return self.values[self.codes[row]]


@dataclass
class Table:
    """The columns of one file, before any is chosen as a feature or a label."""

    path: Path
    names: list[str]
    n_rows: int
    #: The columns that are not in `text`, each at its own index, with NaN for a missing value.
    numbers: Matrix = None
    #: Further columns that follow those and are stored in another way, as MATLAB's labels are.
    beside: Matrix = None
    text: dict[int, Cells] = field(default_factory=dict)
    #: The values that the file declares for a nominal column.
    levels: dict[int, list[str]] = field(default_factory=dict)
    #: How the file spells the values of a nominal column that is kept in `numbers`.
    spellings: dict[int, dict[float, str]] = field(default_factory=dict)
    #: The line on which each row starts, in a text file or a sheet.
    lines: Any = None
    #: The first rows of a file whose columns are parsed only when they are asked for.
    preview: list[list[str]] = field(default_factory=list)
    #: The lines that start with a word such as Total or Mean, each with its column and that word.
    summaries: dict[int, tuple[int, str]] = field(default_factory=dict)
    #: The labels that the file itself names, in a form that the `labels` parameter takes.
    labels: Any = None
    #: Columns that are no features unless they are asked for, such as a row index.
    aside: set[int] = field(default_factory=set)
    #: Why a column cannot be used. That is no error while it is ignored.
    faults: dict[int, str] = field(default_factory=dict)
    #: The decimal mark, if the format fixes it.
    decimal: str | None = None
    #: What separates the cells. Beside semicolons, 1.234 may mean a thousand.
    delimiter: str | None = None
    #: The encoding of a text file, unless it was given.
    encoding: str | None = None
    #: Whether columns have only numbers, so that one which never appears is all zeros.
    numbered: bool = False
    #: What is declared about a column, and the file's own name for one that was renamed.
    rules: dict[int, Rule] = field(default_factory=dict)
    headings: dict[int, str] = field(default_factory=dict)
    #: The choices of reading that some rows made for the others, each with its remedy.
    decided: list[str] = field(default_factory=list)
    #: In a check, what is wrong so far, and the rows of each column that could not be read.
    departures: list[Departure] | None = None
    refused: dict[int, Array] = field(default_factory=dict)

    def read(self, groups: list[list[int]], words: list[int], decimal: str) -> list[Matrix]:
        """Return a new matrix for each group of columns, and put the columns `words` in `text`.

        A column of a group that is in `text` afterwards is left for the caller to fill in.
        """
        self.text.update({column: self.cells(column) for column in words})
        if self.numbers is None:
            return self.blank(groups)
        return [self._take(np.array(group, dtype=np.intp)) for group in groups]

    def _take(self, columns: Array) -> Matrix:
        past = columns - self.numbers.shape[1]
        if not (past >= 0).any():
            return self.numbers[:, columns]
        if (past >= 0).all():
            return self.beside[:, past]
        parts = [self.numbers[:, columns[past < 0]], self.beside[:, past[past >= 0]]]
        return stack_columns(parts, np.argsort(np.argsort(past >= 0, kind="stable")))

    def blank(self, groups: list[list[int]]) -> list[Array]:
        """Return a matrix of zeros for each group of columns."""
        check_size(self.path, self.n_rows, max(map(len, groups), default=0))
        return [np.zeros((self.n_rows, len(group))) for group in groups]

    def cells(self, column: int) -> Cells:
        """Return any column as text."""
        if column in self.text:
            return self.text[column]
        if self.numbers is None:
            self.read([], [column], ".")
            return self.text[column]
        values, codes = np.unique(
            dense(self._take(np.array([column]))).ravel(), return_inverse=True
        )
        spelt = self.spellings.get(column, {})
        return Cells(codes, [spelt.get(value) or Number.of(value) for value in values.tolist()])

    def empty(self, columns: list[int]) -> set[int]:
        """Return those of the columns that hold nothing."""
        if not (columns and self.n_rows):
            return set()
        self.read([], columns, ".")
        return {column for column in columns if not "".join(self.text[column].values).strip()}

    def mark_unnamed(self, where: str = "") -> None:
        """Set aside empty columns and a row index; other columns need a name."""
        unnamed = [column for column, name in enumerate(self.names) if _UNNAMED.fullmatch(name)]
        empty = self.empty([column for column in unnamed if column not in self.faults])
        leftmost = True
        for column, name in enumerate(self.names):
            if _ROW_INDEX.fullmatch(name):
                self.aside.add(column)
            elif _UNNAMED.fullmatch(name):
                self.names[column] = name or f"column {column + 1}"
                if column in empty or leftmost:
                    self.aside.add(column)
                else:
                    self.faults[column] = f"holds values but has no name{where}"
                leftmost = leftmost and (column in empty or bool(name))
            else:
                leftmost = False

    def refuse(
        self,
        rows: Iterable[int],
        column: int,
        problem: str | Callable[[int], str],
        advice: str = "",
    ) -> None:
        """Raise an error about the first of some cells, or, in a check, note them all."""
        for row in rows:
            said = problem if isinstance(problem, str) else problem(row)
            if self.departures is None:
                raise self.error(row, column, f"{said} {advice}".strip())
            line = row + 1 if self.lines is None else self.lines[row]
            self.departures.append(Departure(int(line), self.heading(column), said, advice))

    def error(self, row: int, column: int, problem: str) -> ValueError:
        """Make an error about one cell."""
        place = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        return ValueError(f"{self.path}, {place}, column {self.heading(column)!r}: {problem}")

    def heading(self, column: int) -> str:
        """Return a column's name as the file has it."""
        return self.headings.get(column, self.names[column])


def check_size(
    where: str | os.PathLike[str], n_rows: int, n_columns: int, n_stored: int | None = None
) -> None:
    """Refuse a matrix that is over a limit. `n_stored` counts the entries of a sparse one."""
    n_cells = n_rows * n_columns if n_stored is None else n_stored
    for size, limit, unit in [
        (n_rows, MAX_ROWS, "rows"),
        (n_columns, MAX_COLUMNS, "columns"),
        (n_cells, MAX_CELLS, "stored values"),
    ]:
        if not 0 <= size <= limit:
            raise ValueError(
                f"{where}: {size:,} {unit} is outside the limit of {limit:,}. "
                "Check that the file is not damaged, or read the data in parts."
            )


@contextmanager
def damaged(path: Path, what: str) -> Iterator[None]:
    """Turn a library's error, of whatever kind, into one that names the file."""
    try:
        yield
    except (Warning, MemoryError):  # neither says anything about the file
        raise
    except Exception as error:
        raise ValueError(f"{path} is {what}: {error}") from error


def to_csr(values: Any, rows: Any, columns: Any, shape: tuple[int, int]) -> Matrix:
    """Build a CSR array with the 32-bit indices that scikit-learn's estimators ask for."""
    at = np.asarray(rows, dtype=np.int32), np.asarray(columns, dtype=np.int32)
    return sparse.csr_array((np.asarray(values, dtype=np.float64), at), shape=shape)


def unknown_at(rows: Any, columns: Any, shape: tuple[int, int]) -> Matrix:
    """Build a CSR array that is NaN wherever one of the rows meets one of the columns."""
    check_size("The unrecorded values", len(rows), len(columns))
    at = np.repeat(rows, len(columns)), np.tile(columns, len(rows))
    return to_csr(np.full(len(at[0]), np.nan), *at, shape)


def stored(matrix: Matrix) -> Array:
    """Return the values that a matrix stores, as a view."""
    return matrix.data if sparse.issparse(matrix) else matrix


def positions(matrix: Matrix, marked: Array) -> tuple[Array, Array]:
    """Return the rows and columns of the marked ones among the stored values, row by row."""
    at = np.flatnonzero(marked)
    if not sparse.issparse(matrix):
        return np.divmod(at, matrix.shape[1])
    return np.searchsorted(matrix.indptr, at, side="right") - 1, matrix.indices[at]


def stack_rows(parts: Sequence[Matrix]) -> Matrix:
    """Stack matrices; the result is sparse if any of them is."""
    if len(parts) == 1:
        return parts[0]
    if any(sparse.issparse(part) for part in parts):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.vstack(parts)


def stack_columns(parts: Sequence[Matrix], order: Any = None) -> Matrix:
    """Join matrices side by side, in an `order` of all their columns. Sparse if the first is."""
    if len(parts) == 1:
        return parts[0]
    if sparse.issparse(parts[0]):
        joined = sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
        return joined if order is None else joined[:, order]
    joined = np.empty((parts[0].shape[0], sum(part.shape[1] for part in parts)))
    for start in range(0, len(joined), 1024):  # in blocks, for the memory
        block = np.hstack([dense(part[start : start + 1024]) for part in parts])
        joined[start : start + 1024] = block if order is None else block.take(order, axis=1)
    return joined
