"""Delimited text, as programs, people and spreadsheets save it.

pandas parses the cells. It would pad a short row and pass over a stray quote in silence, and it
counts no lines, so each line is vetted first, and the few odd ones are rewritten or refused.
"""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from skfedfs._advice import option
from skfedfs._utils import Array, Matrix
from skfedfs.tables._options import Options
from skfedfs.tables._table import MAX_COLUMNS, Cells, Table, check_size
from skfedfs.tables.formats._layout import SAMPLE, SUMMARY, Layout, Record, filled

_GAPS = {"", "?", "NA", "N/A", "NaN", "nan", "NULL", "null", "#N/A", "\\N", "-", "."}
_DIGITS = re.compile(r"[-+0-9.,eE ]*")
_BLOCK = 1 << 20
# pandas before 3.1 gives the nearest float only if asked to, and later versions always do.
_VERSION = tuple(map(int, re.findall("[0-9]+", pd.__version__)[:2]))
_EXACT = {"float_precision": "round_trip"} if _VERSION < (3, 1) else {}


@dataclass
class DelimitedTable(Table):
    """A table of well-formed rows of text, whose columns are parsed when they are asked for."""

    body: bytes = b""
    #: Where in `body` the first row starts.
    offset: int = 0
    separator: str = ","

    def read(self, groups: list[list[int]], words: list[int], decimal: str) -> list[Matrix]:
        """Parse the columns. One that is not all plain numbers goes to `text`."""
        matrices, wanted = self.blank(groups), {column for group in groups for column in group}
        seen = dict(enumerate(map(set, zip(*self.preview, strict=True))))
        wordy = {j for j in wanted & seen.keys() if not _DIGITS.fullmatch("".join(seen[j] - _GAPS))}
        texts: dict[int, list[Array]] = {j: [] for j in {*words, *wordy} - self.text.keys()}
        numeric = wanted - texts.keys() - self.text.keys()
        failed: set[int] = set()
        if not (texts or numeric):
            return matrices
        start, stream = 0, io.BytesIO(self.body)
        stream.seek(self.offset)
        for frame in pd.read_csv(
            stream,
            sep=self.separator,
            decimal=decimal,
            names=range(len(self.names)),
            usecols=sorted([*texts, *numeric]),
            dtype=dict.fromkeys(texts, object),
            na_values=dict.fromkeys(numeric, _GAPS),
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
            nrows=self.n_rows,
            chunksize=max(500, 2 * _BLOCK // len(self.names)),
            **_EXACT,
        ):
            for column, parts in texts.items():
                parts.append(frame[column].to_numpy())
            odd = [column for column, dtype in frame.dtypes.items() if dtype.kind not in "iuf"]
            failed.update(numeric.intersection(odd))
            frame, stop = frame.drop(columns=odd), start + len(frame)
            for matrix, group in zip(matrices, groups, strict=True):
                matrix[start:stop] = frame.reindex(columns=group, fill_value=0).to_numpy(np.float64)
            start = stop
        for column, parts in texts.items():
            codes, values = pd.factorize(np.concatenate(parts))
            self.text[column] = Cells(codes, values.tolist())
        if failed:
            self.read([], list(failed), decimal)
        return matrices


def as_line(cells: Iterable[str], separator: str = ",") -> bytes:
    """Write a row in the form that `DelimitedTable` takes."""
    inner = f'"{separator}"'.join([cell.replace('"', '""') for cell in cells])
    return f'"{inner}"\n'.encode()


def read_csv(path: Path, content: bytes, options: Options) -> Table:
    """Find the delimiter and the header, and vet the rows below it."""
    # The csv module's own limit, shared by the process, is too low for a column of documents.
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))
    text = _Text(path, content)
    hint = re.fullmatch(r'"?sep=(.)"?[,;\t]*', text.line(0), re.IGNORECASE)
    first = options.header - 1 if options.header else int(hint is not None)
    delimiter = options.delimiter or (hint[1] if hint else _find_delimiter(text, first))
    sample = text.sample(first, delimiter)
    if _is_wrapped(text, sample, delimiter):
        raise ValueError(
            f"{path}, line {sample[0][0]}: there are quotes around each whole line, which makes "
            "it one cell. Remove them, or split the text into columns before saving it."
        )
    layout = Layout(path, sample, options)
    below = [cells for line, cells in sample if line > layout.start]
    if text.line(max(0, layout.start - 1))[:1] == '"' and _has_row_names(layout.names, below):
        layout.names.insert(0, "")  # R writes its row names without a cell above them.

    is_simple = delimiter.isascii() and delimiter != " "
    separator, width = delimiter if is_simple else ",", len(layout.names)
    at = text.record(layout.start - 1, delimiter)[1] if layout.start else first
    is_row = text.regular(delimiter, width, at) if is_simple else np.zeros(len(text), dtype=bool)
    pieces: list[bytes | memoryview] = []
    view = memoryview(content)
    for line in (np.flatnonzero(~is_row[at:]) + at).tolist():
        if line >= at:
            pieces.append(view[text.starts[at] : text.starts[line]])
            cells, at = text.record(line, delimiter)
            is_row[line:at] = False
            if row := layout.fit(line + 1, cells):
                is_row[line] = True
                pieces.append(as_line(row, separator))
                _doubt_quotes(text, layout, line, at, delimiter)

    def cells_on(line: int) -> list[str]:
        return text.record(line - 1, delimiter)[0]

    lines = layout.above_footer(np.flatnonzero(is_row) + 1, cells_on)
    table = DelimitedTable(path, layout.names, len(lines), lines=lines, delimiter=delimiter)
    table.body, table.offset, table.separator = content, text.starts[at], separator
    if pieces:
        table.body, table.offset = b"".join([*pieces, view[text.starts[at] :]]), 0
    first_rows = (layout.fit(line, cells_on(line)) for line in lines[: len(sample)].tolist())
    table.preview = [row for row in first_rows if row]
    return layout.finish(table)


class _Text:
    """Text in UTF-8, by lines that count from 0."""

    def __init__(self, path: Path, content: bytes) -> None:
        self.path, self.content = path, content
        self.starts = np.cumsum([0, *map(len, io.BytesIO(content))])
        for line in np.flatnonzero(np.diff(self.starts[:SAMPLE]) > MAX_COLUMNS).tolist():
            width = max(map(self.line(line).count, "\t;,|")) + 1
            check_size(f"{path}, line {line + 1}", 0, width)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def line(self, at: int) -> str:
        return self.content[self.starts[at] : self.starts[at + 1]].decode().removesuffix("\n")

    def record(self, at: int, delimiter: str, strict: bool = True) -> tuple[list[str], int]:
        """Return the cells of the row that starts on a line, and the line after that row."""
        line = self.line(at)
        if '"' not in line:
            return (line.split() or [""] if delimiter == " " else line.split(delimiter)), at + 1
        # Blanks after a closing quote are harmless, but the strict parser refuses them.
        padded = re.compile(f'" +(?={re.escape(delimiter)}|$)')
        lines = (
            (one.strip().replace("\t", " ") if delimiter == " " else padded.sub('"', one)) + "\n"
            for one in map(self.line, range(at, len(self) if strict else at + 1))
        )
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
        try:
            return next(reader), at + reader.line_num
        except csv.Error as error:
            if delimiter == "\t":  # Many programs write TSV with quotes as plain text.
                return [re.sub('^"([^"]*)"$', r"\1", cell) for cell in line.split("\t")], at + 1
            raise ValueError(
                f"{self.path}, line {at + 1}: a quoted cell is not closed properly ({error}). "
                'A quote inside a cell is written twice: "5"" disk".'
            ) from error

    def sample(self, at: int, delimiter: str) -> list[Record]:
        """Return the first rows that hold something; of very long ones, only a few."""
        end = self.starts[min(at, len(self))] + _BLOCK
        found: list[Record] = []
        while at < len(self) and len(found) < (SAMPLE if self.starts[at] < end else 10):
            cells, after = self.record(at, delimiter)
            if filled(cells):
                found.append((at + 1, cells))
            at = after
        return found

    def regular(self, delimiter: str, width: int, first: int) -> Array:
        """Mark the lines from `first` on that are one whole row of data each, as they stand."""
        data, mark = np.frombuffer(self.content, dtype=np.uint8), ord(delimiter)
        regular = np.zeros(len(self), dtype=bool)
        bounds = np.searchsorted(self.starts, np.arange(self.starts[first], len(data), _BLOCK))
        for low, high in zip(bounds, [*bounds[1:], len(self)], strict=False):
            if low < high:
                block = data[self.starts[low] : self.starts[high]]
                starts = self.starts[low:high] - self.starts[low]
                regular[low:high] = _widths(block, starts, mark) == width
        # Rows that may be comments, the header again, empty, or a summary of others.
        header = re.escape(self.line(first - 1)[:200]) if first else "#"
        odd = rf"\n(?=#|{header}|[^0-9A-Za-z\n]*+(?:\n|\Z|(?i:{SUMMARY.pattern})\b))"
        starts = [0, *(found.end() for found in re.finditer(odd.encode(), self.content))]
        regular[np.isin(self.starts[:-1], starts)] = False
        return regular


def _widths(block: Array, starts: Array, mark: int) -> Array:
    """Count the cells of each line, or give 0 if it has a quote that does not enclose a cell."""
    is_mark = (block == mark).view(np.uint8)
    widths = np.add.reduceat(is_mark, starts, dtype=np.int32) + 1
    quotes = np.flatnonzero(block == ord('"'))
    if len(quotes):
        line = np.searchsorted(starts, quotes, side="right") - 1
        opens = (np.arange(len(quotes)) - np.searchsorted(quotes, starts)[line]) % 2 == 0
        enclosed = np.add.reduceat(is_mark, quotes, dtype=np.int32) * opens
        widths -= np.bincount(line, enclosed, len(starts)).astype(np.int32)
        outside = block.take(quotes + np.where(opens, -1, 1), mode="clip")
        widths[line[~np.isin(outside, [mark, *b'"\n'])]] = 0
        widths[np.bincount(line, minlength=len(starts)) % 2 == 1] = 0
    return widths


def _find_delimiter(text: _Text, first: int) -> str:
    """Take the delimiter that gives the most rows one width."""
    head = (at for at in range(first, len(text)) if text.line(at).strip())
    lines = list(islice(head, SAMPLE))
    lines = lines[:10] + [at for at in lines[10:] if text.starts[at] < _BLOCK]

    def agreement(delimiter: str) -> int:
        widths: Counter[int] = Counter()
        after = 0
        for at in lines:
            if at >= after:
                cells = text.record(at, delimiter, strict=False)[0]
                with suppress(ValueError):
                    cells, after = text.record(at, delimiter) if "\n" in cells[-1] else (cells, 0)
                widths[len(cells)] += 1
        most = max((count for width, count in widths.items() if width > 1), default=0)
        return most if 3 * most >= widths[1] else 0

    # On a tie the comma loses, since it may be a decimal mark.
    best = max("\t;,|", key=agreement)
    if agreement(best):
        return best
    return " " if agreement(" ") >= max(2, 0.8 * len(lines)) else ","


def _is_wrapped(text: _Text, sample: list[Record], delimiter: str) -> bool:
    """Tell whether each row is one quoted cell with the same delimiters in it."""
    if len(sample) < 2 or any(filled(c) > 1 or text.line(n - 1)[0] != '"' for n, c in sample[1:]):
        return False
    marks = {*"\t;,|", delimiter} - {" "}
    return any(all(mark in cells[0] or cells[1:] for _, cells in sample) for mark in marks)


def _has_row_names(names: list[str], below: list[list[str]]) -> bool:
    return (
        len(below) > 1
        and all(len(cells) == len(names) + 1 for cells in below)
        and any(cells[-1].strip() for cells in below)
        and len({cells[0] for cells in below}) == len(below)
    )


def _doubt_quotes(text: _Text, layout: Layout, first: int, end: int, delimiter: str) -> None:
    """Warn if a cell of several lines may be several rows between two stray quotes."""
    n_marks = len(layout.names) - 1
    if end - first > 1 and all(
        text.line(at).count(delimiter) >= n_marks for at in range(first, end)
    ):
        doubt = (
            f"Quotes join lines {first + 1} to {end} into one row, though each could be a row. "
            f"Remove the quotes or the line breaks, or give {option('skip_lines')}."
        )
        layout.decided.append(doubt)
        warnings.warn(f"{text.path}: {doubt}", stacklevel=2)
