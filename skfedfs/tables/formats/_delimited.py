"""Delimited text, as programs, people and spreadsheets save it.

pandas parses the cells. It would pad a short row and pass over a stray quote in silence, so a line
that is not plainly one whole row goes through the csv module first, which names what is wrong.
"""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skfedfs._utils import Array
from skfedfs.tables._matrix import on_all_cores
from skfedfs.tables._options import Options
from skfedfs.tables._table import MAX_COLUMNS, Cells, Table, check_size
from skfedfs.tables.formats._layout import SAMPLE, Layout, Record, filled, odd_start

_GAPS = {"", "?", "NA", "N/A", "NaN", "nan", "NULL", "null", "#N/A", "\\N", "-", "."}
# Plain numbers, each after a blank. One that starts with a zero may be a code.
_DIGITS = re.compile(r"(?: (?!0[0-9])[-+0-9.,eE]*+)*")
_BLOCK, _MARKS = 1 << 22, {*"\t;,|"}
_STRICT: dict[str, Any] = {"skipinitialspace": True, "skip_blank_lines": False}
_STRICT |= {"keep_default_na": False, "low_memory": False}
# pandas before 3.1 gives the nearest float only if asked to, and later versions always do.
if tuple(map(int, re.findall("[0-9]+", pd.__version__)[:2])) < (3, 1):
    _STRICT["float_precision"] = "round_trip"


def read_csv(path: Path, lines: list[str], options: Options) -> Table:
    """Find the delimiter and the header, and the rows below it."""
    # The csv module's own limit, shared by the process, is too low for a column of documents.
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))
    for at in (at for at, line in enumerate(lines[:SAMPLE]) if len(line) > MAX_COLUMNS):
        check_size(f"{path}, line {at + 1}", 0, max(map(lines[at].count, "\t;,|")) + 1)
    hint = re.fullmatch(r'"?sep=(.)"?[,;\t]*', lines[0], re.IGNORECASE)
    first = options.header - 1 if options.header else int(hint is not None)
    delimiter = options.delimiter or (hint[1] if hint else _find_delimiter(path, lines, first))
    record = partial(_record, path, lines, delimiter)
    sample: list[Record] = []
    at = size = 0
    while (at := max(at, first)) < len(lines) and len(sample) < (SAMPLE if size < _BLOCK else 10):
        size, (cells, after) = size + len(lines[at]), record(at)
        sample, at = sample + [(at + 1, cells)] * bool(filled(cells)), after
    tail = [(lines[line - 1], cells) for line, cells in sample[len(sample) > 2 :]]
    if len(tail) > 1 and all(t[0] == '"' and filled(c) == 1 and _MARKS & {*c[0]} for t, c in tail):
        raise ValueError(f"{path} has quotes around each whole line. Split its text into columns.")
    layout = Layout(table := Table(path, [], 0, delimiter=delimiter), sample, options)
    below = [cells for line, cells in sample if line > layout.start]
    if _has_row_names(layout.names, below, lines[max(0, layout.start - 1)][:1] == '"'):
        layout.names.insert(0, "")  # R writes its row names without a cell above them.

    is_simple = delimiter.isascii() and delimiter != " "
    separator, width = delimiter if is_simple else ",", len(layout.names)
    at = record(layout.start - 1)[1] if layout.start else first
    body, is_row = np.array(lines, dtype=object), np.zeros(len(lines), dtype=bool)
    if is_simple:
        is_row[at:] = _are_plain(lines[at:], delimiter, width, odd_start(lines[at - 1] * bool(at)))
        is_row[[line - 1 for line in layout.headings]] = False
    for line in (np.flatnonzero(~is_row[at:]) + at).tolist():
        if line >= at:
            cells, at = record(line)
            is_row[line:at] = False
            if row := layout.fit(line + 1, cells):
                is_row[line], body[line] = True, as_line(row, separator)
                if at > line + 1 and all(n.count(delimiter) >= width - 1 for n in lines[line:at]):
                    text = f"Quotes join lines {line + 1} to {at}, though each could be a row."
                    table.note(text, "Remove them if so.", lines=[line + 1], doubt="quotes")
                    table.decide(text, "skip_lines")
    layout.take_rows(np.flatnonzero(is_row) + 1, lambda line: record(line - 1)[0])
    check_size(path, table.n_rows, width)
    first_rows = (layout.fit(n, record(n - 1)[0]) for n in table.lines[: len(sample)].tolist())
    table.preview, step = list(filter(None, first_rows)), max(500, _BLOCK * len(sample) // size)
    table.parse = partial(parse_lines, body[table.lines - 1], step, separator, table.preview)
    return layout.finish()


def as_line(cells: list[str], separator: str) -> str:
    """Write a row so that pandas can read it in one way only."""
    return '"' + f'"{separator}"'.join([cell.replace('"', '""') for cell in cells]) + '"'


def _are_plain(lines: list[str], delimiter: str, width: int, is_odd: Any) -> Array:
    """Mark the lines that are plainly one whole row of data each."""
    mark = re.escape(delimiter)
    enclosed = partial(re.compile(rf'"(?<![^{mark}]")(?:[^"]++|"")*+"(?![^{mark}])').sub, "")
    bare = [enclosed(line) if '"' in line else line for line in lines]
    widths = np.fromiter(map(str.count, bare, repeat(delimiter)), np.intp, len(lines)) + 1
    is_quoted = np.fromiter(map(str.__contains__, bare, repeat('"')), bool, len(lines))
    return (widths == width) & ~is_quoted & ~np.fromiter(map(is_odd, lines), bool, len(lines))


def parse_lines(
    body: Array, step: int, separator: str, preview: list, numeric: list, words: list, decimal: str
) -> dict[int, Array | Cells]:
    """Parse some columns as numbers and others as text, in blocks of rows on all cores."""
    if not len(body):
        return {}
    seen = list(zip(*preview, strict=True))
    odd = {j for j in numeric if not _DIGITS.fullmatch(" ".join(["", *set(seen[j]) - _GAPS]))}
    numeric, words = [j for j in numeric if j not in odd], sorted({*words, *odd})
    numbers, failed = np.empty((len(numeric), len(body))), set()
    how = _STRICT | {"sep": separator, "decimal": decimal, "dtype": dict.fromkeys(words, object)}
    how["na_values"] = dict.fromkeys(numeric, _GAPS) if words else _GAPS

    def block(start: int) -> list[Array]:
        rows = io.BytesIO("\n".join([*body[start : start + step], ""]).encode())
        frame = pd.read_csv(rows, names=range(len(seen)), usecols=sorted(numeric + words), **how)
        columns: dict[Any, Any] = dict(frame.items())
        for at, column in enumerate(numeric):
            if (values := columns[column].to_numpy()).dtype.kind in "iuf":
                numbers[at, start : start + step] = values
            else:
                failed.add(column)
        return [columns[column].to_numpy() for column in words]

    texts = zip(*on_all_cores(block, range(0, len(body), step)), strict=True)
    found: dict[int, Array | Cells] = dict(zip(numeric, numbers, strict=True))
    for column, parts in zip(words, texts, strict=True):
        codes, values = pd.factorize(np.concatenate(parts))
        found[column] = Cells(codes, values.tolist())
    again = partial(parse_lines, body, step, separator, preview, [], sorted(failed), decimal)
    return found | (again() if failed else {})


def _record(path: Path, lines: list[str], delimiter: str, at: int, strict: bool = True) -> Any:
    """Return the cells of the row that starts on a line, and the line after that row, from 0."""
    if '"' not in (line := lines[at]):
        return (line.split() or [""] if delimiter == " " else line.split(delimiter)), at + 1
    # Blanks after a closing quote are harmless, but the strict parser refuses them.
    padded = re.compile(f'" +(?={re.escape(delimiter)}|$)')
    rest = (
        (one.strip().replace("\t", " ") if delimiter == " " else padded.sub('"', one)) + "\n"
        for one in map(lines.__getitem__, range(at, len(lines) if strict else at + 1))
    )
    escape = "\\" if delimiter == " " and '\\"' in line else None  # as R's write.table does
    form: dict[str, Any] = {"delimiter": delimiter, "escapechar": escape, "strict": strict}
    reader = csv.reader(rest, skipinitialspace=True, **form)
    try:
        return next(reader), at + reader.line_num
    except csv.Error as error:
        if delimiter == "\t":  # Many programs write TSV with quotes as plain text.
            return [re.sub('^"([^"]*)"$', r"\1", cell) for cell in line.split("\t")], at + 1
        text = 'a quoted cell is not closed. A quote inside a cell is written twice: "5"" disk".'
        raise ValueError(f"{path}, line {at + 1}: {text}") from error


def _find_delimiter(path: Path, lines: list[str], first: int) -> str:
    """Take the delimiter that gives the most rows one width."""
    head = list(islice((at for at in range(first, len(lines)) if lines[at].strip()), SAMPLE))
    head = head[:10] if sum(len(lines[at]) for at in head) > _BLOCK // 4 else head

    def agreement(delimiter: str) -> int:
        widths: Counter[int] = Counter()
        after, record = 0, partial(_record, path, lines, delimiter)
        for at in head:
            if at >= after:
                cells = record(at, strict=False)[0]
                with suppress(ValueError):
                    cells, after = record(at) if "\n" in cells[-1] else (cells, 0)
                widths[len(cells)] += 1
        most = max((count for width, count in widths.items() if width > 1), default=0)
        return most if 3 * most >= widths[1] else 0

    # On a tie the comma loses, since it may be a decimal mark.
    best, blanks = max("\t;,|", key=agreement), agreement(" ")
    if agreement(best):
        return best
    return " " if blanks >= max(2, 0.8 * (len(head) - 1)) else ","


def _has_row_names(names: list[str], below: list[list[str]], is_quoted: bool) -> bool:
    firsts = [cells[0] for cells in below]
    are_names = is_quoted or firsts == [str(row + 1) for row in range(len(below))]
    are_wider = all(len(c) == len(names) + 1 for c in below) and any(c[-1].strip() for c in below)
    return are_names and are_wider and len(set(firsts)) == len(below) > 1
