"""Excel and OpenDocument workbooks, through calamine."""

import io
import re
import zipfile
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from skfedfs._advice import option
from skfedfs._utils import import_extra
from skfedfs.tables._names import lacks, listed, match
from skfedfs.tables._options import Options
from skfedfs.tables._table import UNCALCULATED, Table, check_size, damaged
from skfedfs.tables.formats._frames import add_column, as_text
from skfedfs.tables.formats._layout import SAMPLE, Layout, Record, filled, find_names, odd_start
from skfedfs.tables.formats._text import skip

DAMAGED = "a damaged or locked workbook, or another kind of archive"
# In the XML of a sheet: an error in OpenDocument, a formula with no result or 0, and a filled cell.
_OPEN_ERROR = b'office:string-value="" calcext:value-type="error"'
_FORMULA = re.compile(
    rb"<(\w+:|)c\b([^>]*)>\s*<\1f\b[^>]*(?:/>|>[^<]*</\1f>)\s*(<\1v\s*/>|<\1v>0?</\1v>|)\s*</\1c>"
)
_FILLED = re.compile(rb'c r="([A-Z]+)([0-9]+)"[^>]*[^/>]?(?<!/)>')


def read_workbook(path: Path, options: Options) -> Table:
    """Read one sheet, whose rows are then treated like the lines of a CSV file."""
    calamine = import_extra("python_calamine", "files", "Reading a workbook")
    with damaged(path, DAMAGED):
        with _vetted(path) if zipfile.is_zipfile(path) else path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        shown = calamine.SheetVisibleEnum.Visible, calamine.SheetTypeEnum.WorkSheet
        names = [one.name for one in book.sheets_metadata if (one.visible, one.typ) == shown]
        names = names if options.sheet is None else [_named(path, book.sheet_names, options.sheet)]
        sheets = {name: _rows(path, book, name) for name in names}
    samples = {name: sample for name, rows in sheets.items() if (sample := _sample(rows, 0))}
    if not samples:
        raise ValueError(f"{path} is empty{'' if options.sheet is None else ' on that sheet'}.")
    tables = [name for name, own in samples.items() if any(filled(row) > 1 for _, row in own)]
    names = [n for n in tables if find_names(samples[n], options)] or tables or list(samples)
    if len(names) > 1:
        advice = f"Say which one holds the table with {option('sheet', names[0])}."
        raise ValueError(f"{path} has the sheets {listed(list(samples))}. {advice}")
    rows = skip(path, rows := sheets[names[0]], options, [None] * len(rows[0]))

    layout = Layout(table := Table(path, [], 0), _sample(rows, (options.header or 1) - 1), options)
    is_odd, first = odd_start(layout.header[0]), max([layout.start, *layout.headings])
    lines = [
        line
        for line, row in enumerate(rows[first:], first + 1)
        if not (row[0] is None or is_odd(str(row[0]))) or layout.fit(line, _texts(row))
    ]
    layout.take_rows(np.array(lines, dtype=np.intp), lambda line: _texts(rows[line - 1]))
    body = [rows[line - 1] for line in table.lines.tolist()]
    table.preview = [*map(_texts, body[:1])]
    for column, values in enumerate(np.array(body, dtype=object).T):
        if calamine.CellError in set(map(type, values)):
            values = ["#N/A" if type(one) is calamine.CellError else one for one in values]
        add_column(table, column, values)
    return layout.finish()


def _texts(row: list[Any]) -> list[str]:
    return [*map(as_text, row)]


def _vetted(path: Path) -> Any:
    """Open a workbook, or a copy in which the cells that calamine would hide are text.

    It gives a formula that was never calculated as empty or as 0, and takes memory for every cell
    up to the farthest.
    """
    with zipfile.ZipFile(path) as archive:
        check_size(path, 0, 0, sum(member.file_size for member in archive.infolist()) // 8)
        parts = {name: archive.read(name) for name in archive.namelist()}
    is_stale, changed = b"fullCalcOnLoad" in parts.get("xl/workbook.xml", b""), {}
    for name, part in parts.items():
        if name == "content.xml" and _OPEN_ERROR in part:
            changed[name] = part.replace(_OPEN_ERROR, b'office:string-value="#N/A"')
        elif re.fullmatch(r"xl/worksheets/[^/]*\.xml", name):
            _check_extent(path, part)
            if b"f>" in part and (marked := _FORMULA.sub(partial(_mark, is_stale), part)) != part:
                changed[name] = marked
    if not changed:
        return path.open("rb")
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as patched:
        for name, part in (parts | changed).items():
            patched.writestr(name, part)
    return io.BytesIO(copy.getvalue())


def _check_extent(path: Path, sheet: bytes) -> None:
    def area(cells: list[tuple[bytes, bytes]]) -> int:
        letters = max((name for name, _ in cells), key=lambda name: (len(name), name), default=b"")
        width = sum((letter - 64) * 26**at for at, letter in enumerate(letters[::-1]))
        return width * max((int(row) for _, row in cells), default=0)

    most = max(5_000_000, len(sheet))
    declared = re.findall(rb'dimension ref="\w+:([A-Z]+)([0-9]+)"', sheet[:5000])
    if (not declared or area(declared) > most) and area(cells := _FILLED.findall(sheet)) > most:
        far = b"".join(max(cells, key=lambda cell: area([cell]))).decode()
        raise ValueError(f"{path}: a stray cell, {far}, puts it over the limit of {most:,} cells.")


def _mark(is_stale: bool, cell: re.Match[bytes]) -> bytes:
    prefix, attributes, value = cell.groups()
    if not is_stale if b">0<" in value else value and re.search(rb"\st=.str", attributes):
        return cell[0]  # It was calculated, and gave 0 or empty text.
    attributes = re.sub(rb"\st=\S+", b"", attributes)
    value = b"<%sv>%s</%sv>" % (prefix, UNCALCULATED.encode(), prefix)
    return b'<%sc%s t="str">%s</%sc>' % (prefix, attributes, value, prefix)


def _named(path: Path, names: list[str], sheet: str | int) -> str:
    if isinstance(sheet, str) and (at := match([sheet], names)[0]) is not None:
        return names[at]
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise ValueError(lacks(path, "sheet", [str(sheet)], names))


def _rows(path: Path, book: Any, name: str) -> list[list[Any]]:
    from python_calamine import MergedCellsNotSupported

    try:
        merged = (sheet := book.get_sheet_by_name(name, load_merged_cells=True)).merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    check_size(path, *(sheet.end or (0, 0)))
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    for (top, left), (bottom, _) in merged:  # A merged cell holds for each of its rows.
        if top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    return rows


def _sample(rows: list[list[Any]], first: int) -> list[Record]:
    records = islice(enumerate(map(_texts, rows), 1), first, None)
    return list(islice((record for record in records if filled(record[1])), SAMPLE))
