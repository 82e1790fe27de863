"""Excel and OpenDocument workbooks, through calamine."""

import io
import re
import warnings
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
from skfedfs.tables._table import Cells, Number, Table, check_size, damaged
from skfedfs.tables.formats._layout import SAMPLE, Layout, Record, filled, find_names
from skfedfs.tables.formats._text import skip

_reading = partial(damaged, what="a damaged or locked workbook, or another kind of archive")
# In the XML of a sheet: an error in Excel, one in OpenDocument, and a formula without a result.
_ERROR = re.compile(rb"""(<(?:\w+:)?c\s[^>]*?\bt=["'])e(?=["'])""")
_OPEN_ERROR = b'office:string-value="" calcext:value-type="error"'
_FORMULA = re.compile(
    rb"<(\w+:|)c\b([^>]*)>\s*<\1f\b[^>]*(?:/>|>[^<]*</\1f>)\s*(<\1v\s*/>|<\1v></\1v>|)\s*</\1c>"
)
_UNCALCULATED = "#UNCALCULATED!"


def read_workbook(path: Path, options: Options) -> Table:
    """Read one sheet, whose rows are then treated like the lines of a CSV file."""
    calamine = import_extra("python_calamine", "files", "Reading a workbook")
    source = _with_errors_as_text(path) if zipfile.is_zipfile(path) else path.open("rb")
    with _reading(path), source as file:
        book = calamine.CalamineWorkbook.from_filelike(file)
    shown = [
        one for one in book.sheets_metadata if one.visible == calamine.SheetVisibleEnum.Visible
    ]
    names = [one.name for one in shown if one.typ == calamine.SheetTypeEnum.WorkSheet]
    if options.sheet is not None:
        names = [_named(path, book.sheet_names, options.sheet)]
    sheets = {name: rows for name in names if any(map(filled, rows := _rows(path, book, name)))}
    if not sheets:
        raise ValueError(f"{path} is empty{'' if options.sheet is None else ' on that sheet'}.")
    if len(sheets) > 1:
        tables = [name for name, rows in sheets.items() if any(filled(row) > 1 for row in rows)]
        fitting = [name for name in tables if find_names(_sample(sheets[name], 0), options)]
        if len(fitting or tables) != 1:
            raise ValueError(
                f"{path} has the sheets {listed(list(sheets))}. Say which one holds the table with "
                f"{option('sheet', (fitting or tables or names)[0])}."
            )
        sheets = {name: sheets[name] for name in fitting or tables}
    [rows] = sheets.values()
    rows = skip(path, rows, options, [""] * len(rows[0]))

    layout = Layout(path, _sample(rows, (options.header or 1) - 1), options)
    lines = [line for line, cells in enumerate(rows, 1) if layout.fit(line, cells)]
    kept = layout.above_footer(np.array(lines, dtype=np.intp), lambda line: rows[line - 1])
    body = [rows[line - 1] for line in kept]
    table = Table(path, layout.names, len(kept), lines=kept, preview=body[:1])
    table.text = dict(enumerate(map(Cells.of, zip(*body, strict=True))))
    if waiting := [table.names[j] for j, one in table.text.items() if _UNCALCULATED in one.values]:
        warnings.warn(
            f"{path}: formulas in {listed(waiting)} were never calculated, so their values are "
            "missing. Open the workbook in a spreadsheet program, and save it.",
            stacklevel=2,
        )
    return layout.finish(table)


def _with_errors_as_text(path: Path) -> io.BytesIO:
    """Copy a workbook with errors and formulas without a result as text, such as ``#REF!``.

    calamine gives them as empty cells, which among tags would mean that a row has none.
    """
    with _reading(path), zipfile.ZipFile(path) as archive:
        n_bytes = sum(member.file_size for member in archive.infolist())
    check_size(path, 0, 0, n_bytes // 8)
    copy = io.BytesIO()
    with _reading(path), zipfile.ZipFile(path) as archive, zipfile.ZipFile(copy, "w") as patched:
        for name in dict.fromkeys(archive.namelist()):
            part = archive.read(name)
            if name.endswith(".xml"):
                part = _FORMULA.sub(_mark_formula, _ERROR.sub(rb"\1str", part))
                part = part.replace(_OPEN_ERROR, b'office:string-value="#N/A"')
            patched.writestr(name, part)
    copy.seek(0)
    return copy


def _mark_formula(cell: re.Match[bytes]) -> bytes:
    prefix, attributes, value = cell.groups()
    if value and re.search(rb"\st=.str", attributes):  # It was calculated, and gave empty text.
        return cell[0]
    attributes = re.sub(rb"\st=\S+", b"", attributes)
    value = b"<%sv>%s</%sv>" % (prefix, _UNCALCULATED.encode(), prefix)
    return b'<%sc%s t="str">%s</%sc>' % (prefix, attributes, value, prefix)


def _named(path: Path, names: list[str], sheet: str | int) -> str:
    if isinstance(sheet, str) and (at := match([sheet], names)[0]) is not None:
        return names[at]
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise ValueError(lacks(path, "sheet", [str(sheet)], names))


def _rows(path: Path, book: Any, name: str) -> list[list[str]]:
    from python_calamine import MergedCellsNotSupported

    with _reading(path):
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            merged = sheet.merged_cell_ranges
        except MergedCellsNotSupported:  # OpenDocument
            sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    check_size(path, *(sheet.end or (0, 0)))
    with _reading(path):
        rows = [list(map(_as_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, right) in merged:  # A cell merged downwards holds for each row.
        if left == right and top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    return rows


def _sample(rows: list[list[str]], first: int) -> list[Record]:
    records = islice(enumerate(rows, 1), first, None)
    return list(islice((record for record in records if filled(record[1])), SAMPLE))


def _as_text(value: Any) -> str:
    return Number.of(value) if type(value) in (int, float) else str(value)
