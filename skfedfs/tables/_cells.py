"""Cells as numbers, or as yes and no. A column holds one kind or the other."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import numpy as np

from skfedfs._advice import option
from skfedfs._utils import Array
from skfedfs.tables._names import clean, quoted
from skfedfs.tables._options import Rule
from skfedfs.tables._table import Number, Table

T = TypeVar("T")

REQUIRED = "the value is missing, but the dictionary requires one."
SAY_WHAT_IT_MEANS = "Correct it, or say in the site file what it means."
_ABSENT = {"", "?", "na", "n/a", "n.a.", "#n/a", "#nv", "<na>", "nan", "null", "\\n"}
# Where a number belongs, these too say that there is none. As categories they mean something.
_NO_NUMBER = _ABSENT | {"none", "-", "--", "–", "—", "."}
_SPREADSHEET_ERROR = re.compile(r"#(div/0!|[^\W\d]+[!?])")
# Spreadsheets write their booleans in the user's language.
_YES = "true yes y t on wahr ja vrai oui verdadero sí si sì vero verdadeiro sim waar"
_NO = "false no n f off falsch nein faux non falso não onwaar nee"
_BOOLEANS = dict.fromkeys(_YES.split(), 1.0) | dict.fromkeys(_NO.split(), 0.0)
_TICKS = {"x", "✓", "✔"}

_PLAIN = {mark: re.compile(rf"-?[0-9]+(?:[{mark}][0-9]+)?(?:e[-+]?[0-9]+)?") for mark in ".,"}
_CURRENCY = re.compile("[$€£¥₹]")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {0x2212: 45, 0x2013: 45}
_DIGITS = {
    mark: re.compile(
        rf"""(?: [0-9]+
               | [1-9][0-9]{{0,2}} (?:[{group} '’][0-9]{{3}})+                      # 1,234,567
               | [1-9][0-9]? (?:[{group}][0-9]{{2}})+ [{group}][0-9]{{3}}           # 12,34,567
               | (?=[{mark}][0-9]) )
             (?:[{mark}][0-9]*)? (?:e[-+]?[0-9]+)?""",
        re.VERBOSE,
    )
    for mark, group in [(".", ","), (",", ".")]
}


def to_number(cell: str, decimal: str = ".") -> float | None:
    """Read a number or a boolean as a spreadsheet shows it: NaN if missing, None if text."""
    if isinstance(cell, Number):
        return float(cell or "nan")
    if _PLAIN[decimal].fullmatch(cell):
        return float(cell.replace(",", "."))
    text = unwrap(cell).casefold()
    if text in _NO_NUMBER or _SPREADSHEET_ERROR.fullmatch(text):
        return np.nan
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    text = _CURRENCY.sub("", text, count=1).translate(_FULL_WIDTH).strip()
    negative = text[:1] == "-" or text[-1:] == "-" or text[:1] + text[-1:] == "()"
    if text[:1] + text[-1:] == "()":
        text = text[1:-1]
    elif text[:1] in ("+", "-"):
        text = text[1:]
    else:
        text = text.removesuffix("-")
    scale = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").strip()
    if not _DIGITS[decimal].fullmatch(text):
        return None
    digits = re.sub(f"[^-+0-9e{decimal}]", "", text).replace(",", ".")
    value = float(f"{digits}e-2") if scale > 1 and "e" not in digits else float(digits) / scale
    return -value if negative else value


def to_label(cell: str, decimal: str = ".") -> float | None:
    """Read a cell as `to_number` does, and a tick as 1."""
    return 1.0 if clean(cell).casefold() in _TICKS else to_number(cell, decimal)


def is_value(cell: str) -> bool:
    """Tell whether a cell holds a number, a boolean or a missing value, as opposed to a word."""
    return to_number(cell, ".") is not None or to_number(cell, ",") is not None


def is_absent(word: str) -> bool:
    """Tell whether a word says that a category or a list of tags is missing, as NA and #REF! do."""
    text = word.casefold()
    return text in _ABSENT or (word.isupper() and bool(_SPREADSHEET_ERROR.fullmatch(text)))


def is_truth(cell: str) -> bool:
    """Tell whether a cell is a word for yes or no."""
    return cell[-1:] not in "0123456789" and unwrap(cell).casefold() in _BOOLEANS


def unwrap(cell: str) -> str:
    """Remove what keeps a spreadsheet from changing a cell: ="007" and '007."""
    text = clean(cell)
    if text.startswith('="') and text.endswith('"'):
        return text[2:-1]
    return text[1:] if re.fullmatch("'[-+0-9.,]+", text) else text


def level_values(levels: list[str]) -> dict[str, float] | None:
    """Read a nominal column's declared values as numbers, if each is a different one."""
    if levels == ["0", "1"]:  # Text data declares this many thousands of times.
        return {"0": 0.0, "1": 1.0}
    numbers = {level: to_number(level) for level in levels}
    values = {level: v for level, v in numbers.items() if v is not None and np.isfinite(v)}
    is_mixed = len(set(map(is_truth, levels))) > 1
    return values if len(set(values.values())) == len(numbers) and not is_mixed else None


def as_code(text: str, marks: str = ".,") -> float | None:
    """Read a code such as -99 as a number, with the first decimal mark that fits."""
    numbers = (to_number(text, mark) for mark in marks if re.search("[0-9]", text))
    return next((number for number in numbers if number is not None and number == number), None)


def looker(known: Mapping[str, T], decimal: str = ".") -> Callable[[str], T | None]:
    """Make a function that finds a cell: exactly, else in another case or as the same number."""

    def key(text: str, number: float | None) -> str | float:
        if number is not None:
            return number
        return "".join(unwrap(text).translate(_FULL_WIDTH).split()).casefold()

    near: dict[str | float, T | None] = {}
    for text, value in known.items():
        own = key(text, as_code(text))
        near[own] = value if near.get(own, value) == value else None

    def find(cell: str) -> T | None:
        if not known or cell in known:
            return known.get(cell)
        return known.get(unwrap(cell), near.get(key(cell, as_code(cell, decimal))))

    return find


def respell(cells: list[str], rule: Rule | None, decimal: str = ".") -> list[str]:
    """Replace the cells that a rule gives another spelling, or declares to be missing."""
    if rule is None or not rule.spellings:
        return cells
    return [
        cell if meant is None else meant
        for cell, meant in zip(cells, map(looker(rule.spellings, decimal), cells), strict=True)
    ]


def settle_decimal(cells: Iterable[str]) -> str | None:
    """Find the decimal mark from the first number that can be read in one way only."""
    for cell in cells:
        if "," in cell or "." in cell:
            point, comma = to_number(cell, "."), to_number(cell, ",")
            if (point is None) != (comma is None):
                return "," if point is None else "."
    return None


def is_ambiguous(cell: str, marks: str) -> bool:
    """Tell whether a cell with one of these marks is another number under each decimal mark."""
    if isinstance(cell, Number) or not any(mark in cell for mark in marks):
        return False
    point, comma = to_number(cell, "."), to_number(cell, ",")
    return point is not None and comma is not None and abs(point - comma) > 0


def bare(cells: list[str], rule: Rule | None) -> list[str]:
    """Remove the declared unit from the end of each cell."""
    if rule is None or not rule.unit:
        return cells
    ending = re.compile(rf"(?<=[0-9])\s*{re.escape(rule.unit)}\s*$")
    return [ending.sub("", cell) if rule.unit in cell else cell for cell in cells]


def read_numbers(table: Table, column: int, decimal: str, *, label: bool) -> Array:
    """Read a column of text as numbers, with NaN where one is missing."""
    cells, rule = table.cells(column), table.rules.get(column)
    decimal = (rule and rule.decimal) or decimal
    texts = respell(bare(cells.values, rule), rule, decimal)
    read = to_label if label else to_number
    values = [read(text, decimal) for text in texts]
    kind = rule.kind if rule else None
    if rule and rule.truths:
        for at, truth in enumerate(map(looker(rule.truths, decimal), texts)):
            is_usual = texts[at].strip().casefold() in ("true", "false") or values[at] != values[at]
            if truth is not None or (rule.only_truths and not is_usual):
                values[at] = truth
    elif kind != "boolean" and (kind or not label):
        words = [at for at, text in enumerate(texts) if is_truth(text)]
        for at in words if words and (kind or not _is_yes_or_no(texts, values, words)) else ():
            values[at] = None
    if len(symbols := dict.fromkeys(_CURRENCY.findall("".join(texts)))) > 1:
        others = [any(symbol in text for symbol in list(symbols)[1:]) for text in texts]
        advice = f"Convert it, or use {option('ignore')}."
        table.refuse(cells.rows(others), column, "the column mixes currencies.", advice)
    if None in values:
        rows = cells.rows([value is None for value in values])
        table.refused[column] = rows
        what, advice = _unreadable(table, texts[cells.codes[rows[0]]], decimal, kind, label)
        table.refuse(rows, column, lambda row: f"{quoted(cells.at(row))} is not {what}.", advice)
    return np.array(values, dtype=np.float64)[cells.codes]


def not_a_label() -> tuple[str, str]:
    """Say what a label is, and how labels are given."""
    return "a label (0/1, -1/+1, yes/no or true/false)", (
        f"Check {option('labels')}: a count takes the first columns, a negative count the last, "
        "and one name, not in a list, reads a column of tags. Label columns named in "
        f"{option('categorical')} hold classes, and with {option('tag_separator')} they hold tags."
    )


def _is_yes_or_no(texts: list[str], values: list[float | None], words: list[int]) -> bool:
    """Decide for a whole column whether words such as T and no mean yes and no."""
    spelt = set(words)
    numbers = {v for at, v in enumerate(values) if at not in spelt and v is not None and v == v}
    letters = {word for at in words if len(word := unwrap(texts[at]).casefold()) == 1}
    # Beside numbers, a lone T or N is a code such as "trace".
    one_pair = letters <= {"y", "n"} or letters <= {"t", "f"}
    return numbers <= {0, 1} and one_pair and not (letters and numbers)


def _unreadable(
    table: Table, cell: str, decimal: str, kind: str | None, label: bool
) -> tuple[str, str]:
    """Say what a cell should have been, and what can be done."""
    if label and not kind:
        return not_a_label()
    if is_value(cell) and not is_truth(cell) and kind != "boolean":
        advice = f"Use one mark throughout the file, and name it with {option('decimal')}."
        return f"a number where the decimal mark is {decimal!r}", advice
    if kind:
        return "yes or no" if kind == "boolean" else "a number", SAY_WHAT_IT_MEANS
    skip = "" if table.lines is None else f"; {option('skip_lines')} passes over a line of no data"
    return "a number", (
        f"Leave the column out with {option('ignore')}, encode it with {option('categorical')}, "
        f"or correct the cell{skip}."
    )
