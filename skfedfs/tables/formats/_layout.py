"""Which rows of a sheet or a CSV file are the header and the data, and which are notes."""

import re
import warnings
from collections import Counter
from collections.abc import Callable
from itertools import filterfalse
from pathlib import Path
from typing import Any

from skfedfs._advice import option
from skfedfs._utils import Array
from skfedfs._writing import from_text_cell
from skfedfs.tables._cells import is_value
from skfedfs.tables._names import clean, loose, quoted
from skfedfs.tables._options import Options
from skfedfs.tables._table import Table, check_size

#: The line on which a row starts, and its cells.
Record = tuple[int, list[str]]

#: The number of rows that are looked at to find the layout.
SAMPLE = 100
_NUMBER = re.compile(r"(-?[0-9](.*[0-9])?)?")
#: The line that a database prints below the names.
_RULE = re.compile(r"(?=.*---)[-+: ]+")
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt):?", re.IGNORECASE)
#: How a row starts that may sum up others. Only a total is plain enough to be left out.
SUMMARY = re.compile(rf"{_TOTAL.pattern}|(mean|median|average|mittelwert):?", re.IGNORECASE)


class Layout:
    """The header of a table, found among its first rows, and what it means for the others."""

    def __init__(self, table: Table, sample: list[Record], options: Options) -> None:
        self.table, self.options, path = table, options, table.path
        #: The number of cells on each line that has too many or too few.
        self.ragged: dict[int, int] = {}
        if not sample or (options.header and sample[0][0] != options.header):
            raise ValueError(f"{path} has nothing on line {options.header or 1} to be a header.")
        if options.header == 0:
            self.start, self.header = 0, [f"x{j}" for j in range(len(sample[0][1]))]
        elif found := sample[0] if options.header else find_names(sample, options):
            self.start, self.header = found
        else:
            self.start, self.header = _find_header(path, sample)
            if any(line < self.start and not cells[0].startswith("#") for line, cells in sample):
                table.decide("The rows show which line is the header.", "header", self.start)
        check_size(path, 0, len(self.header))
        self.names = table.names = [clean(from_text_cell(name)) for name in self.header]
        self.names[0] = self.names[0].removeprefix("# ")
        # Qualtrics puts the questions, and its own ids for them, below the names.
        below = [record for record in sample if record[0] > self.start][:2]
        ids = [line for line, cells in below if cells[0].startswith('{"ImportId"')]
        self.headings = [line for line, _ in below if ids and line <= ids[0]]
        self._has_words = not all(map(is_value, self.header))
        self._n_unnamed = next(at for at, name in enumerate([*self.names[::-1], "."]) if name)

    def fit(self, line: int, cells: list[str]) -> list[str] | None:
        """Return a row with one cell for each name, or None if it is no row of data."""
        width = len(self.names)
        repeats_header = cells == self.header and self._has_words  # as joined files do
        is_heading = line <= self.start or line in self.headings or _RULE.fullmatch(" ".join(cells))
        if is_heading or repeats_header or not filled(cells) or _is_comment(cells, width):
            return None
        column, first = _first_filled(cells)
        if SUMMARY.fullmatch(first):
            self.table.summaries[line] = column, first
        if len(cells) < width - self._n_unnamed or filled(cells[width:]):
            self.ragged[line] = len(cells)
            return None
        return cells if len(cells) == width else (cells + [""] * width)[:width]

    def take_rows(self, lines: Array, cells_on: Callable[[int], list[str]]) -> None:
        """Keep the lines above any notes and totals at the end, and refuse ragged ones."""
        table, rows = self.table, sorted([*lines[-SAMPLE:].tolist(), *self.ragged])
        while rows:
            first = _first_filled(cells := cells_on(line := rows[-1]))[1]
            alone = filled(cells) == 1 and " " in first and not is_value(first)
            is_note = alone and (len(self.names) > 2 or line in self.ragged)
            above = (word for at, (_, word) in table.summaries.items() if at < line)
            if not (is_note or (_TOTAL.fullmatch(first) and first not in above)):
                break
            text = f"the row {quoted(first)} is left out as a note or a total."
            table.decide(f"On line {line}, {text}", "skip_lines", [rows.pop()])
            warnings.warn(f"{table.path}, line {line}: {text}", stacklevel=2)
        last, named = max(rows, default=0), len(self.names) - self._n_unnamed
        advice = f"Correct it, or give {' or '.join(map(option, ('skip_lines', 'delimiter')))}."
        for line in (line for line in self.ragged if line <= last):
            text = f"the row has {self.ragged[line]} cells where the header has {named}."
            table.note(text, advice, lines=[line])
        table.lines, table.n_rows = lines[lines <= last], int((lines <= last).sum())
        kept = (line for line in table.summaries if line <= last and line not in self.ragged)
        table.summaries = {line: table.summaries[line] for line in kept}

    def finish(self) -> Table:
        """Set aside the columns that are empty or only number the rows."""
        if (table := self.table).n_rows:
            gaps = [j for j, cell in enumerate(table.preview[0]) if not cell.strip()]
            table.aside = table.empty(gaps if self.options.header == 0 else [])
            table.mark_unnamed(f" on line {self.start}")
        return table


def odd_start(header: str) -> Callable[[str], Any]:
    """Make a quick test for a row that may be a comment, the header again, a total or empty."""
    again = re.escape(header[:200] or "#")
    return re.compile(rf"#|{again}|[\W_]*+(?:\Z|(?i:{SUMMARY.pattern})\b)").match


def filled(cells: list[str]) -> int:
    """Count the cells that hold something."""
    return len(cells) - [*map(str.strip, cells)].count("")


def find_names(sample: list[Record], options: Options) -> Record | None:
    """Find the first full row with the most of the names that the options or dictionary give."""
    expected = set(map(loose, options.expected_names()))
    if not (expected and sample):
        return None
    usual = _usual_width(sample)
    rows = [record for record in sample if not _is_comment(record[1], usual)]
    width = max((filled(cells) for _, cells in rows), default=0)

    def fit(record: Record) -> tuple[int, bool]:
        names = filterfalse(_NUMBER.fullmatch, record[1])
        return len(expected.intersection(map(loose, names))), len(record[1]) == usual

    full = [row for row in rows if filled(row[1]) > width // 2]
    for row in sorted(full, key=fit, reverse=True):
        # Further down, a name before numbers is that of a row.
        if row is full[0] or not (row[1][1:] and all(map(is_value, row[1][1:]))):
            return row if fit(row)[0] else None
    return None


def _first_filled(cells: list[str]) -> tuple[int, str]:
    return next((column, cell.strip()) for column, cell in enumerate(cells) if cell.strip())


def _usual_width(sample: list[Record]) -> int:
    return Counter(len(cells) for _, cells in reversed(sample)).most_common(1)[0][0]


def _find_header(path: Path, sample: list[Record]) -> Record:
    """Pass over titles and notes, and take the fullest row of names above the first values."""
    usual = _usual_width(sample)
    width = max(filled(cells) for _, cells in sample if len(cells) <= usual)

    def size(record: Record) -> int:
        cells = record[1]
        over_row_index = not cells[0].strip() and filled(cells) == width - 1
        return min(width, filled(cells) + over_row_index)

    uncommented = [record for record in sample if not _is_comment(record[1], usual)] or sample
    short = min(width - 1, max(2, width // 2))
    first = next((at for at, record in enumerate(uncommented) if size(record) > short), 0)
    records = uncommented[first:]
    # A title with commas in it is narrower than the names below it, or set off by an empty line.
    while len(records) > 2 and _are_names(records[1][1]):
        above, names_below = records[:2]
        is_set_off = names_below[0] > above[0] + 1 and not any(map(is_value, names_below[1]))
        if size(names_below) + is_set_off <= size(above) or not _has_number(records[2][1]):
            break
        records = records[1:]
    n_wordy = next((at for at, (_, cells) in enumerate(records) if not _are_names(cells)), None)
    if n_wordy and n_wordy < 4 and _has_number(records[n_wordy][1]):
        return max(records[:n_wordy], key=size)
    if n_wordy != 0:  # In a table of text, a fuller row further down is data.
        return records[0]

    # Some names look like values: years, words such as "no", or the 0, 1, 2 that pandas writes.
    (line, cells), below = records[0], records[1][1] if len(records) > 1 else []
    numbers = [cell.strip() for cell in cells if cell.strip() and is_value(cell)]
    counted = len(numbers) > 2 and numbers == [str(at) for at in range(len(numbers))]
    pairs = zip(cells, below, strict=False)
    if counted or any(not is_value(name) and c.strip() and is_value(c) for name, c in pairs):
        return records[0]
    advice = f"Give {option('header', line)} for names, or {option('header', 0)} if there are none."
    raise ValueError(f"{path}, line {line}: this row could be column names or values. {advice}")


def _has_number(cells: list[str]) -> bool:
    return any(is_value(cell) and re.search("[0-9]", cell) for cell in cells)


def _are_names(cells: list[str]) -> bool:
    """Tell names from values. A lone y or t is more often a name than a boolean."""
    return all(re.fullmatch("[A-Za-z]?", cell.strip()) or not is_value(cell) for cell in cells)


def _is_comment(cells: list[str], width: int) -> bool:
    """Tell a comment from a row that starts with #N/A or an id such as #12."""
    first = cells[0]
    if first.startswith("```") and len(cells) == 1:  # copied with its Markdown fence
        return True
    if not first.startswith("#") or (len(cells) > 1 and (is_value(first) or first[1:].isdigit())):
        return False
    return filled(cells) == 1 < width or (len(cells) != width and first.startswith("# "))
