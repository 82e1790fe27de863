"""Weka's ARFF, dense or sparse, with labels named as Mulan or MEKA do it."""

import re
from array import array
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import arff
import numpy as np

from skfedfs.tables._cells import level_values
from skfedfs.tables._matrix import to_csr
from skfedfs.tables._names import clean, quoted
from skfedfs.tables._table import MAX_COLUMNS, Cells, Number, Table, check_size, damaged
from skfedfs.tables.formats._delimited import as_line, parse_lines
from skfedfs.tables.formats._text import plain_name

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = rf"""{_QUOTED}|[^,\s'"{{}}]+(?: +[^,\s'"{{}}]+)*"""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_NOMINAL = re.compile(rf"\{{\s*(?:{_VALUE})(?:\s*,\s*(?:{_VALUE}))*\s*\}}")
_COMMENT = re.compile(rf"({_QUOTED})|%.*")
_ODD = re.compile(r"[^-+.,\w]", re.ASCII)
_WEIGHT = re.compile(r",\s*\{\s*[0-9.]+\s*\}$")
# Stands for ?, since an empty cell would mean "no tags" and a quoted '?' may be a declared value.
_MISSING = r"\N"
_PART = r"(?i)([-_.](tra(in(ing)?)?|te?st(ing)?|val(id(ation)?)?|fold|split|sparse|dense)[-_\d]*)+$"


def read_arff(path: Path, lines: list[str]) -> Table:
    """Read an ARFF file. Its labels are those of the XML beside it, or else of MEKA's -C."""
    if len(lines) > MAX_COLUMNS:
        check_size(path, 0, sum(line.lstrip()[:10].lower() == "@attribute" for line in lines))
    texts = ((_COMMENT.sub(r"\1", line) if "%" in line else line).strip() for line in lines)
    content = ((number, text) for number, text in enumerate(texts, 1) if text)
    table = Table(path, [], 0, decimal=".")
    relation, numeric = _read_header(table, content)
    rows, width = list(content), len(table.names)
    table.n_rows, table.lines = len(rows), [number for number, _ in rows]
    if any(text.startswith("{") for _, text in rows):
        _read_sparse(table, _decode(table, rows), numeric)
    else:  # Plain rows are CSV already.
        check_size(path, len(rows), width)
        body = np.array([text for _, text in rows], dtype=object)
        odd = [at for at, t in enumerate(body) if t.count(",") != width - 1 or _ODD.search(t)]
        for at, row in zip(odd, _decode(table, [rows[at] for at in odd]), strict=True):
            body[at] = as_line([_MISSING if cell is None else cell for cell in row], ",")
        table.parse = partial(parse_lines, body, 20_000, ",", [[""] * width])
        table.load(numeric, set(range(width)) - numeric)
    for column in table.columns.keys() & table.levels.keys():
        cells, known = table.cells(column), {"", _MISSING, *map(str.strip, table.levels[column])}
        for row in cells.rows([cell.strip() not in known for cell in cells.values])[:1]:
            raise _wrong(table, row, column, cells.at(row))
    stems = (stem := plain_name(path).stem), re.sub(_PART, "", stem)
    beside = [path.with_name(name + suffix) for name in stems for suffix in (".xml", ".XML")]
    count = re.search(r"(?<![^\s:'\"])-C\s*(-?[0-9]{1,18})\b", relation)
    table.own_labels = next(filter(Path.is_file, beside), int(count[1]) if count else None)
    return table


def read_label_names(path: Path) -> list[str]:
    """Read the names in one of Mulan's XML files, those in a hierarchy too."""
    if b"<!ENTITY" in (content := path.read_bytes()).replace(b"\0", b""):
        raise ValueError(f"{path} declares XML entities, which a list of labels has no use for.")
    with damaged(path, "not well-formed XML"):
        nodes = ElementTree.fromstring(content.lstrip()).iterfind(".//{*}label")
    if not all((names := [clean(node.get("name", "")) for node in nodes]) or [""]):
        raise ValueError(f'{path} must list the labels as <label name="..."/>.')
    return names


def _read_header(table: Table, content: Iterator[tuple[int, str]]) -> tuple[str, set[int]]:
    """Fill in the names and levels; return the relation and the numeric columns.

    liac-arff's own header parser refuses tabs and dates and truncates integers.
    """
    relation, numeric = "", set[int]()
    for number, text in content:
        place = f"{table.path}, line {number}"
        if text.lower().startswith("@relation"):
            relation = text
        elif text.lower() == "@data" and table.names:
            return relation, numeric
        elif not (attribute := _ATTRIBUTE.fullmatch(text)):
            raise ValueError(f"{place}: expected @attribute NAME TYPE, but found {quoted(text)}.")
        else:
            if _NOMINAL.fullmatch(kind := attribute[2]):
                table.levels[len(table.names)] = [_unquote(v) for v in re.findall(_VALUE, kind)]
            elif kind.split()[0].lower() in ("numeric", "real", "integer"):
                numeric.add(len(table.names))
            elif kind.split()[0].lower() not in ("string", "date"):
                raise ValueError(f"{place}: the type {quoted(kind)} is not one that can be read.")
            table.names.append(clean(_unquote(attribute[1])))
    raise ValueError(f"{table.path} has no @data line, so it is not a whole ARFF file.")


def _unquote(token: str) -> str:
    if token[0] not in "'\"":
        return token
    escapes = {"n": "\n", "r": "\r", "t": "\t"}
    return re.sub(r"\\(.)", lambda found: escapes.get(found[1], found[1]), token[1:-1])


def _decode(table: Table, rows: list[tuple[int, str]]) -> Iterator[Any]:
    """Yield each row's values as text: a list if it is dense, and a dict if it is sparse."""
    width = len(table.names)
    header = ["@relation r", *(f"@attribute a{j} string" for j in range(width)), "@data"]
    decoders = {}
    for kind in {text.startswith("{") for _, text in rows}:
        own = [_tidy(text) for _, text in rows if text.startswith("{") == kind]
        form = arff.LOD_GEN if kind else arff.DENSE_GEN
        decoders[kind] = arff.load(header + own, return_type=form)["data"]
    for number, text in rows:
        place = f"{table.path}, line {number}"
        if _WEIGHT.search(text):
            raise ValueError(f"{place}: the row ends in a weight, and rows cannot be weighted.")
        try:
            row = next(decoders[text.startswith("{")])
        except Exception as error:  # liac-arff lets the errors of csv and int() through.
            wanted = f"an ARFF row of {width} attributes. Check its commas, quotes and braces"
            raise ValueError(f"{place}: {quoted(text)} is not {wanted}.") from error
        yield row


def _tidy(text: str) -> str:
    """Remove blanks before commas and braces, and let tabs separate, as Weka does."""
    if "\t" in text and "," not in text and not text.startswith("{"):
        return re.sub(rf"({_QUOTED})|\s+", lambda found: found[1] or ",", text)
    if any(gap in text for gap in (" ,", "\t,", " }", "\t}")):
        return re.sub(rf"({_QUOTED})|(?<!\s)\s+(?=[,}}])", r"\1", text)
    return text


def _read_sparse(table: Table, rows: Iterator[Any], numeric: set[int]) -> None:
    """Keep as a sparse matrix the columns in which an omitted value means zero."""
    values_of = {j: level_values(levels) for j, levels in table.levels.items()}
    codes = {j: code for j, code in values_of.items() if code and code[table.levels[j][0]] == 0}
    others = [j for j in range(len(table.names)) if j not in numeric and j not in codes]
    check_size(table.path, table.n_rows, len(others))
    # An omitted nominal value is the first one declared.
    text = {j: [table.levels.get(j, [""])[0]] * table.n_rows for j in others}
    values, at_row, at_column = array("d"), array("i"), array("i")
    for row, entries in enumerate(rows):
        for column, cell in entries.items() if isinstance(entries, dict) else enumerate(entries):
            if column in text:
                text[column][row] = _MISSING if cell is None else cell
                continue
            try:
                code = codes.get(column)
                values.append(np.nan if cell is None else code[cell] if code else float(cell))
            except (KeyError, ValueError):
                raise _wrong(table, row, column, cell) from None
            at_row.append(row)
            at_column.append(column)
    table.numbers = to_csr(values, at_row, at_column, (table.n_rows, len(table.names)))
    table.columns = {column: Cells.of(cells) for column, cells in text.items()}
    table.meanings = {j: {Number.of(v): k for k, v in code.items()} for j, code in codes.items()}


def _wrong(table: Table, row: int, column: int, cell: str) -> ValueError:
    place = f"{table.path}, line {table.lines[row]}, column {table.names[column]!r}"
    wanted = "among the attribute's declared values" if column in table.levels else "a number"
    return ValueError(f"{place}: {quoted(cell)} is not {wanted}.")
