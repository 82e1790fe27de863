"""Weka's ARFF, dense or sparse, with labels named as Mulan or MEKA do it."""

import re
from array import array
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import arff
import numpy as np
import pandas as pd

from skfedfs._advice import option
from skfedfs.tables._cells import level_values
from skfedfs.tables._matrix import to_csr
from skfedfs.tables._names import clean, quoted
from skfedfs.tables._table import MAX_COLUMNS, Cells, Number, Table, check_size
from skfedfs.tables.formats._delimited import parse_lines
from skfedfs.tables.formats._text import plain_name

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = rf"""{_QUOTED}|[^,\s'"{{}}]+(?: +[^,\s'"{{}}]+)*"""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_NOMINAL = re.compile(rf"\{{\s*(?:{_VALUE})(?:\s*,\s*(?:{_VALUE}))*\s*\}}")
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*")
_PLAIN = re.compile(r"[-+.,?\w]*", re.ASCII)
_WEIGHT = re.compile(r",\s*\{\s*[0-9.]+\s*\}$")
# Stands for ?, since an empty cell would mean "no tags" and a quoted '?' may be a declared value.
_MISSING = r"\N"
_PART = re.compile(
    r"([-_.](train(ing)?|tra|test(ing)?|tst|val|valid(ation)?|fold|split|sparse|dense)[-_]?\d*)+$",
    re.IGNORECASE,
)


def read_arff(path: Path, lines: list[str]) -> Table:
    """Read an ARFF file. Its labels are those of the XML beside it, or else of MEKA's -C."""
    if len(lines) > MAX_COLUMNS:
        check_size(path, 0, sum(line.lstrip()[:10].lower() == "@attribute" for line in lines))
    content = (
        (number, text)
        for number, line in enumerate(lines, 1)
        if (text := _uncommented(line).strip())
    )
    table = Table(path, [], 0, decimal=".")
    relation, numeric = _read_header(table, content)
    rows = list(content)
    table.n_rows, table.lines = len(rows), [number for number, _ in rows]
    width = len(table.names)
    is_plain = all(text.count(",") == width - 1 and _PLAIN.fullmatch(text) for _, text in rows)
    decoded = _decode(table, rows)
    if any(text.startswith("{") for _, text in rows):
        _read_sparse(table, decoded, numeric)
    elif is_plain and not any("?" in levels for levels in table.levels.values()):
        body = np.array([text for _, text in rows], dtype=object)
        table.parse = partial(parse_lines, body, 20_000, ",", [[""] * width])
        table.load(numeric, set(range(width)) - numeric)
    else:
        check_size(path, len(rows), width)
        for column, values in enumerate(np.array(list(decoded), dtype=object).T):
            with suppress(ValueError):
                if column in numeric:
                    table.columns[column] = np.array(values.tolist(), dtype=np.float64)
                    continue
            codes, texts = pd.factorize(np.where(pd.isna(values), _MISSING, values))
            table.columns[column] = Cells(codes, texts.tolist())
    for column in table.columns.keys() & table.levels.keys():
        cells, known = (
            table.cells(column),
            {"", "?", _MISSING, *map(str.strip, table.levels[column])},
        )
        for row in cells.rows([cell.strip() not in known for cell in cells.values]):
            raise _undeclared(table, row, column, cells.at(row))

    stem = plain_name(path).stem
    beside = [
        path.with_name(name + suffix)
        for name in (stem, _PART.sub("", stem))
        for suffix in (".xml", ".XML")
    ]
    count = re.search(r"(?<![^\s:'\"])-C\s*(-?[0-9]{1,18})\b", relation)
    table.own_labels = next(
        (xml for xml in beside if xml.is_file()), int(count[1]) if count else None
    )
    return table


def read_label_names(path: Path) -> list[str]:
    """Read the names in one of Mulan's XML files, those in a hierarchy too."""
    content = path.read_bytes()
    if b"<!ENTITY" in content.replace(b"\0", b""):
        raise ValueError(f"{path} declares XML entities, which a list of labels has no use for.")
    try:
        nodes = ElementTree.fromstring(content.lstrip()).iterfind(".//{*}label")
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ValueError(f"{path} is not well-formed XML: {error}.") from error
    names = [clean(node.get("name", "")) for node in nodes]
    if not names or not all(names):
        raise ValueError(
            f'{path} must list the labels as <label name="..."/>, or give {option("labels")}.'
        )
    return names


def _uncommented(line: str) -> str:
    if "%" not in line:
        return line
    before = _BEFORE_COMMENT.match(line)
    return before[0] if before else line


def _read_header(table: Table, content: Iterator[tuple[int, str]]) -> tuple[str, set[int]]:
    """Fill in the names and levels; return the relation and the numeric columns.

    liac-arff's own header parser refuses tabs and dates and truncates integers, so it is given
    only the rows.
    """
    relation = ""
    numeric: set[int] = set()
    for number, text in content:
        if text.lower().startswith("@relation"):
            relation = text
            continue
        if text.lower() == "@data" and table.names:
            check_size(table.path, 0, len(table.names))
            return relation, numeric
        place = f"{table.path}, line {number}"
        if not (attribute := _ATTRIBUTE.fullmatch(text)):
            raise ValueError(f"{place}: expected @attribute NAME TYPE, but found {quoted(text)}.")
        name, kind = attribute.groups()
        if _NOMINAL.fullmatch(kind):
            table.levels[len(table.names)] = [_unquote(v) for v in re.findall(_VALUE, kind)]
        elif kind.split()[0].lower() in ("numeric", "real", "integer"):
            numeric.add(len(table.names))
        elif kind.split()[0].lower() not in ("string", "date"):
            raise ValueError(
                f"{place}: the type {quoted(kind)} is not numeric, string, date or {{a,b,...}}."
            )
        table.names.append(clean(_unquote(name)))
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
        except arff.BadDataFormat as error:
            raise ValueError(
                f"{place}: the row does not fit the {width} attributes that are declared."
            ) from error
        except Exception as error:  # liac-arff lets the errors of csv and int() through.
            raise ValueError(
                f"{place}: {quoted(text)} is not an ARFF row. Check its commas, quotes and braces."
            ) from error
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
    codes = {}
    for column, levels in table.levels.items():
        if (code := level_values(levels)) and code[levels[0]] == 0:
            codes[column] = code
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
                if cell is None:
                    values.append(np.nan)
                else:
                    values.append(codes[column][cell] if column in codes else float(cell))
            except KeyError:
                raise _undeclared(table, row, column, cell) from None
            except ValueError:
                raise table.error(row, column, f"{quoted(cell)} is not a number.") from None
            at_row.append(row)
            at_column.append(column)
    table.numbers = to_csr(values, at_row, at_column, (table.n_rows, len(table.names)))
    table.columns = {column: Cells.of(cells) for column, cells in text.items()}
    table.meanings = {j: {Number.of(v): k for k, v in code.items()} for j, code in codes.items()}


def _undeclared(table: Table, row: int, column: int, cell: str) -> ValueError:
    return table.error(row, column, f"{quoted(cell)} is not among the attribute's declared values.")
