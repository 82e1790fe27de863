"""Cells as numbers, or as yes and no. A column holds one kind or the other."""

import re
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import TypeVar

import numpy as np

from skfedfs.tables._names import clean
from skfedfs.tables._options import Rule
from skfedfs.tables._table import Number

T = TypeVar("T")

REQUIRED = "the value is missing, but the dictionary requires one."
ADVICE = (
    "Correct it, or say in the dictionary or the site file what it means: "
    'values = { "CELL" = VALUE }, or missingValues = ["CELL"].'
)
_ABSENT = {"", "?", "na", "n/a", "n.a.", "#n/a", "#nv", "<na>", "nan", "null", "\\n"}
# Where a number belongs, these too say that there is none. As categories they mean something.
_NO_NUMBER = _ABSENT | {"none", "-", "--", "–", "—", "."}
_SPREADSHEET_ERROR = re.compile(r"#(div/0!|[^\W\d]+[!?])")
# Spreadsheets write their booleans in the user's language.
_YES = "true yes y t on wahr ja vrai oui verdadero sí si sì vero verdadeiro sim waar checked"
_NO = "false no n f off falsch nein faux non falso não onwaar nee unchecked"
_BOOLEANS = dict.fromkeys(_YES.split(), 1.0) | dict.fromkeys(_NO.split(), 0.0)
_BOOLEANS |= {"selected": 1.0, "not selected": 0.0}
_TICKS = {"x", "✓", "✔"}

_PLAIN = {mark: re.compile(rf"-?[0-9]+(?:[{mark}][0-9]+)?(?:e[-+]?[0-9]+)?") for mark in ".,"}
_SIGNED = re.compile(r"-(.*)|\((.*)\)|([^+].*)-")
CURRENCY = re.compile("[$€£¥₹]")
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
    text = CURRENCY.sub("", text, count=1).translate(_FULL_WIDTH).strip()
    sign = _SIGNED.fullmatch(text)  # -5, 5- and (5)
    negative, text = bool(sign), sign[sign.lastindex or 0] if sign else text.removeprefix("+")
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


def is_yes_or_no(cells: Iterable[str], decimal: str = ".", label: bool = False) -> bool:
    """Decide for a whole column whether words such as T and no mean yes and no."""
    numbers, letters = set(), set()
    for cell in cells:
        value = (to_label if label else to_number)(cell, decimal)
        if value is None or (value == value and value not in (0, 1, -label)):
            return False
        if not is_truth(cell):
            numbers.update([value] if value == value else [])
        elif len(word := unwrap(cell).casefold()) == 1:
            letters.add(word)
    # Beside numbers, a lone T or N is a code such as "trace".
    return (letters <= {"y", "n"} or letters <= {"t", "f"}) and (label or not (letters and numbers))


def count_lists(cells: Iterable[str]) -> int:
    """Count the different cells with a comma, if each could be rising choices such as 1,3."""
    lists = [cell.split(",") for cell in set(cells) if "," in cell]
    choices = all(re.fullmatch("[1-9][0-9]?", one) for cell in lists for one in cell)
    return len(lists) * (choices and all(int(a) < int(b) for c in lists for a, b in pairwise(c)))


def as_code(text: str, marks: str = ".,") -> float | None:
    """Read a code such as -99 as a number, with the first decimal mark that fits. 00 is none."""
    numbers = (to_number(text, mark) for mark in marks if re.search("[0-9]", text))
    found = next((number for number in numbers if number is not None and number == number), None)
    return None if re.match("0[0-9]", text) else found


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


def respell(cells: list[str], rule: Rule, decimal: str = ".") -> list[str]:
    """Remove a declared unit, and replace the cells that have another spelling or are missing."""
    if rule.unit:
        ending = re.compile(rf"(?<=[0-9])\s*{re.escape(rule.unit)}\s*$")
        cells = [ending.sub("", cell) if rule.unit in cell else cell for cell in cells]
    if not rule.spellings:
        return cells
    find = looker({name: name for name in rule.categories} | dict(rule.spellings), decimal)
    return [cell if (meant := find(cell)) is None else meant for cell in cells]


def as_declared(cell: str, rule: Rule) -> str:
    """Remove from a number what the rule's groupChar and bareNumber allow in it."""
    if isinstance(cell, Number) or (rule.bare and not rule.grouping) or not re.search(r"\d", cell):
        return cell
    return (cell if rule.bare else re.sub(r"^[^-\d]*|\D*$", "", cell)).replace(rule.grouping, "")


def settle_decimal(cells: Iterable[str]) -> str | None:
    """Find the decimal mark from the first number that can be read in one way only."""
    for cell in cells:
        if ("," in cell or "." in cell) and not isinstance(cell, Number):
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
