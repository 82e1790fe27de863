"""The frame that every format is read into, what is wrong with it, and the limits on its size."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from skfedfs._advice import option
from skfedfs._utils import Array, Matrix, dense
from skfedfs.tables._options import Options, Rule

MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 100_000_000, 5_000_000, 500_000_000
MAX_BYTES = 2_000_000_000
MAX_CATEGORIES = 1_000
#: Stands in a workbook for the result of a formula that has none.
UNCALCULATED = "#UNCALCULATED!"

# The names that pandas gives a column without one, and that Arrow and Dask give a row index.
_UNNAMED = re.compile(r"(Unnamed: [0-9.]+)?")
_ROW_INDEX = re.compile(r"__index_level_[0-9]+__|__null_dask_index__")


class Number(str):
    """The text of a cell that was stored as a number, so that no decimal mark applies to it."""

    @classmethod
    def of(cls, value: Any) -> "Number":
        """Spell a number by the fewest digits that give it back, and NaN as nothing."""
        return cls("" if value != value else str(value).removesuffix(".0"))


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

    def rows(self, marks: Sequence[Any]) -> Array:
        """Return the rows that hold one of the marked values."""
        return np.flatnonzero(np.array([bool(mark) for mark in marks], dtype=bool)[self.codes])

    def at(self, row: int) -> str:
        """Return one row's cell."""
        return self.values[self.codes[row]]


class Problem(NamedTuple):
    """Something that stops a file from being read. A doubt does not, if its column is accepted."""

    source: str
    text: str
    advice: str = ""
    column: str | None = None
    lines: Sequence[int] = ()
    #: What `lines` counts: "line", or "row" in a file that has no lines.
    unit: str = "line"
    #: For a doubt, the name that `accept` takes.
    doubt: str | None = None


@dataclass(eq=False)
class Table:
    """The columns of one file, and the schema that says what they are."""

    path: Any
    names: list[str]
    n_rows: int
    #: Each column as numbers, with NaN where one is missing, or as text.
    columns: dict[int, Any] = field(default_factory=dict)
    #: The other columns, in a format that stores a matrix, and MATLAB's labels that follow them.
    numbers: Matrix = None
    beside: Matrix = None
    #: For a text file: parses these columns as numbers and those as text, with a decimal mark.
    parse: Callable[[list[int], list[int], str], dict[int, Array | Cells]] | None = None
    #: The first rows of such a file.
    preview: list[list[str]] = field(default_factory=list)
    #: The values that the file declares for a nominal column, and its words for some numbers.
    levels: dict[int, list[str]] = field(default_factory=dict)
    meanings: dict[int, dict[str, str]] = field(default_factory=dict)
    #: The line on which each row starts, in a text file or a sheet.
    lines: Any = None
    #: The lines that start with a word such as Total or Mean, each with its column and that word.
    summaries: dict[int, tuple[int, str]] = field(default_factory=dict)
    #: The labels that the file itself names, in a form that the `labels` parameter takes.
    own_labels: Any = None
    #: Columns that are no features unless they are asked for, such as a row index.
    aside: set[int] = field(default_factory=set)
    #: Why a column cannot be used, and the type of one that holds neither numbers nor text.
    faults: dict[int, str] = field(default_factory=dict)
    types: dict[int, str] = field(default_factory=dict)
    decimal: str | None = None
    #: What separates the cells. Beside semicolons, 1.234 may mean a thousand.
    delimiter: str | None = None
    #: Whether columns have only numbers, so that one which never appears is all zeros.
    numbered: bool = False

    options: Options = field(default_factory=Options)
    #: The schema. A column without a rule holds plain numbers, or as a label 0 and 1.
    rules: dict[int, Rule] = field(default_factory=dict)
    features: list[int] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)
    #: Whether `labels` was given as one name, which may hold tags.
    single: bool = False
    #: The columns of the client, the group, the weight and the id, and those that may be groups.
    roles: dict[str, int] = field(default_factory=dict)
    ids: list[int] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    #: The file's own name for a column that was renamed.
    headings: dict[int, str] = field(default_factory=dict)
    #: The choices of reading that some rows made for the others, each with its remedy.
    decided: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def load(self, numeric: Iterable[int], words: Iterable[int], decimal: str = ".") -> None:
        """Parse columns of a text file in one pass. One that is not all numbers becomes text."""
        if self.parse:
            words = {j for j in words if not isinstance(self.columns.get(j), Cells)}
            numeric = set(numeric) - words - self.columns.keys()
            if numeric or words:
                self.columns |= self.parse(sorted(numeric), sorted(words), decimal)

    def column(self, column: int) -> Any:
        """Return a column as it is stored."""
        if column in self.columns:
            return self.columns[column]
        past = column - self.numbers.shape[1]
        return dense(self.numbers[:, [column]] if past < 0 else self.beside[:, [past]]).ravel()

    def cells(self, column: int) -> Cells:
        """Return any column as text."""
        self.load([], [column])
        if isinstance(stored := self.column(column), Cells):
            return stored
        values, codes = np.unique(stored, return_inverse=True)
        spelt = self.meanings.get(column, {}) if column in self.levels else {}
        return Cells(codes, [spelt.get(text, text) for text in map(Number.of, values)])

    def rule(self, column: int) -> Rule:
        """Return what is known about a column."""
        return self.rules.get(column) or Rule(self.names[column])

    def empty(self, columns: list[int]) -> set[int]:
        """Return those of the columns that hold nothing."""
        self.load([], columns)
        return {j for j in columns if not "".join(self.cells(j).values).strip()}

    def mark_unnamed(self, where: str = "") -> None:
        """Set aside empty columns and a row index; other columns need a name."""
        empty = self.empty([j for j, name in enumerate(self.names) if _UNNAMED.fullmatch(name)])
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
        self, rows: Any, column: Any, text: Any, advice: str = "", sure: bool = True
    ) -> None:
        """Note what is wrong with some cells. `text` may be a function of the row."""
        said: dict[str, Any] = {text: rows} if isinstance(text, str) and len(rows) else {}
        for row in () if isinstance(text, str) else rows:
            said.setdefault(text(row) if len(said) < 1000 else "more are wrong.", []).append(row)
        unit, name = "row" if self.lines is None else "line", None if sure else self.names[column]
        for one, own in said.items():
            place = {"column": self.heading(column), "lines": self.lines_of(own), "unit": unit}
            self.note(one, advice, doubt=name, **place)

    def lines_of(self, rows: Any) -> list[int]:
        """Return the lines on which rows start, or else their numbers from 1."""
        return (np.add(rows, 1) if self.lines is None else np.take(self.lines, rows)).tolist()

    def doubt(self, rows: Any, column: Any, text: Any, advice: str) -> None:
        """Note what may be wrong with some cells."""
        self.refuse(rows, column, text, advice, sure=False)

    def note(self, text: str, advice: str = "", **more: Any) -> None:
        """Note a problem of this file."""
        self.problems.append(Problem(str(self.path), text, advice, **more))

    def decide(self, text: str, name: str | None = None, value: Any = ...) -> None:
        """Note a choice that some rows made for the others, and the option to make it instead."""
        remedy = f"Give {option(name, value)}." if name else "Declare it in a data dictionary."
        self.decided.append(f"{text} {remedy}")

    def heading(self, column: Any) -> str:
        """Return a column's name as the file has it."""
        return self.headings.get(column, self.names[column])


def check_size(where: Any, n_rows: int, n_columns: int, n_stored: int | None = None) -> None:
    """Refuse a matrix that is over a limit. `n_stored` counts the entries of a sparse one."""
    sizes = n_rows, n_columns, n_rows * n_columns if n_stored is None else n_stored
    limits = {"rows": MAX_ROWS, "columns": MAX_COLUMNS, "stored values": MAX_CELLS}
    for size, (unit, limit) in zip(sizes, limits.items(), strict=True):
        if not 0 <= size <= limit:
            advice = "Check that the file is not damaged, or read the data in parts."
            raise ValueError(
                f"{where}: {size:,} {unit} is outside the limit of {limit:,}. {advice}"
            )


@contextmanager
def damaged(path: Any, what: str) -> Iterator[None]:
    """Turn a library's error, of whatever kind, into one that names the file."""
    try:
        yield
    except (Warning, MemoryError, ImportError):  # These say nothing about the file.
        raise
    except Exception as error:
        is_ours = isinstance(error, ValueError) and str(error).startswith(str(path))
        raise ValueError(str(error) if is_ours else f"{path} is {what}: {error}") from error
