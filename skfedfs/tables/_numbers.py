"""Reading the columns that hold numbers, or yes and no, and holding them to their rules."""

import re

import numpy as np
from scipy import sparse

from skfedfs._advice import option
from skfedfs._utils import Array, Matrix
from skfedfs.tables import _cells
from skfedfs.tables._cells import as_code, is_ambiguous, is_truth, respell, settle_decimal
from skfedfs.tables._names import listed, quoted
from skfedfs.tables._options import Rule
from skfedfs.tables._table import Cells, Number, Table
from skfedfs.tables._words import read_words

NOT_A_LABEL = "is not a label (0/1, -1/+1, yes/no or true/false)."


def label_advice() -> str:
    """Say how labels are given."""
    return (
        'For other codes, write trueValues = ["1"] and falseValues = ["2"] in the dictionary or '
        f"the site file. Columns named in {option('categorical')} hold classes, and with "
        f"{option('tag_separator')} tags. In {option('labels')}, a count takes the first columns."
    )


def parse(table: Table) -> None:
    """Parse the columns that are read, and find the file's decimal mark."""
    used = [*table.features, *table.labels, *table.roles.values(), *table.ids]
    words = {j for role, j in table.roles.items() if role != "weight"} | {*table.ids}
    words.update(table.labels if table.single else ())
    rules = {j: table.rules[j] for j in table.rules.keys() & used}
    words.update(j for j, rule in rules.items() if rule.kind in ("category", "tags"))
    own = {j for j, rule in rules.items() if rule.decimal or rule.grouping or not rule.bare}
    numeric = [j for j in used if j not in words and j not in own] if table.numbers is None else []
    words.update(j for j, rule in rules.items() if j in own or _needs_text(rule))
    given = table.decimal or table.options.decimal
    mark = given or settle_decimal(row[column] for column in numeric for row in table.preview)
    marks = ",." if table.delimiter == ";" else ","
    first = {j: [row[j] for row in table.preview] for j in numeric if mark == ","}
    words.update(j for j, cells in first.items() if _cells.count_lists(cells))
    # Until the mark is known, no cell that has one of `marks` is parsed.
    table.load(used, words, mark or ("~" if "." in marks else "."))
    texts = {j: c.values for j in numeric if isinstance(c := table.columns[j], Cells) and not given}
    marked = (j for j, own in texts.items() if re.search("[,.][0-9]", "".join(own)))
    written = {j: respell(texts[j], table.rule(j)) for j in marked}
    if not mark and (mark := settle_decimal(t for own in written.values() for t in own)) == ",":
        table.load([], [] if "." in marks else numeric)
    for column, cells in {} if mark else written.items():
        if len(rows := table.cells(column).rows([is_ambiguous(cell, marks) for cell in cells])):
            text = f"{quoted(table.cells(column).at(rows[0]))} fits either decimal mark."
            advice = f"Give {option('decimal', '.')} or {option('decimal', ',')}."
            table.refuse(rows, column, text, advice)
    table.decimal = mark = mark or "."
    # Each cell speaks for itself, unless other rows turned its one mark into a thousands separator.
    grouping = "." if mark == "," else ","
    grouped = (is_ambiguous(text, grouping) for cells in written.values() for text in cells)
    if not given and (mark == "," if table.delimiter == "," else any(grouped)):
        table.decide("One cell decides the decimal mark of all rows.", "decimal", mark)


def _needs_text(rule: Rule) -> bool:
    return bool(rule.truths) or any(as_code(k) is None or v for k, v in rule.spellings.items())


def read_plain(table: Table, columns: list[int]) -> tuple[Matrix, set[int]]:
    """Return at once those of the columns that are in a stored matrix and have no rule."""
    if table.numbers is None:
        return None, set()
    width = table.numbers.shape[1]
    plain = [j for j in columns if j not in table.columns and j not in table.rules]
    if plain and min(plain) >= width:
        block = table.beside[:, np.array(plain, dtype=np.intp) - width]
    else:
        plain = [j for j in plain if j < width]
        is_all = plain == [*range(width)]
        block = table.numbers if is_all else table.numbers[:, np.array(plain, dtype=np.intp)]
    if sparse.issparse(block):
        return sparse.csr_array(block, dtype=np.float64, copy=True), set(plain)
    return np.array(block, dtype=np.float64, order="C"), set(plain)


def read_numbers(table: Table, column: int, label: bool = False) -> Array:
    """Read one column, with NaN where a value is missing."""
    stored, rule = table.column(column), table.rule(column)
    if rule.yes_values:
        words = read_words(table, column)
        said = [np.nan if one is None else one[0] in rule.yes_values for one in words.found]
        return np.array(said, dtype=np.float64)[words.codes]
    if not (isinstance(stored, Cells) or column in table.rules):
        return stored
    # In single precision, 1.2 is only 1.2 as text.
    if isinstance(stored, Cells) or _needs_text(rule) or stored.dtype == np.float32:
        values, wrong = _from_text(table, column, rule, label)
    else:
        codes, wrong = np.array([*map(as_code, rule.spellings)], float), np.zeros(0, np.intp)
        values = np.where(np.isin(stored, codes), np.nan, stored)
    values = _hold(table, column, rule, values, wrong)
    if len(wrong):  # A cell that was refused must not be reported as missing too.
        values[wrong] = 0 if label or np.isnan(values).all() else np.nanmedian(values)
    return values


def _from_text(table: Table, column: int, rule: Rule, label: bool) -> tuple[Array, Array]:
    cells = table.cells(column)
    decimal = rule.decimal or ("." if rule.grouping == "," else table.decimal or ".")
    texts = [_cells.as_declared(text, rule) for text in respell(cells.values, rule, decimal)]
    values = [(_cells.to_label if label else _cells.to_number)(text, decimal) for text in texts]
    if rule.truths:
        for at, truth in enumerate(map(_cells.looker(rule.truths, decimal), texts)):
            is_usual = texts[at].strip().casefold() in ("true", "false") or values[at] != values[at]
            if truth is not None or (rule.only_truths and not is_usual):
                values[at] = truth
    elif rule.kind in ("number", "integer"):
        values = [None if is_truth(t) else value for t, value in zip(texts, values, strict=True)]
    if len(wrong := cells.rows([value is None for value in values])):
        first, what, advice = texts[cells.codes[wrong[0]]], "is not a number.", _cells.ADVICE
        if label and not rule.declared:
            what, advice = NOT_A_LABEL, label_advice()
        elif rule.kind == "boolean":
            what = "is not yes or no."
        elif _cells.is_value(first) and not is_truth(first):
            what = f"is not a number where the decimal mark is {decimal!r}."
            advice = f"Use one mark throughout the file, and name it with {option('decimal')}."
        elif not rule.declared:
            advice += f" Or give {option('ignore')} or {option('categorical')} for the column."
        if wrong[-1] == 0 and table.lines is not None:
            advice += f" If the line holds units, give {option('skip_lines', table.lines_of([0]))}."
        table.refuse(wrong, column, lambda row: f"{quoted(cells.at(row))} {what}", advice)
    return np.array(values, dtype=np.float64)[cells.codes], wrong


def _hold(table: Table, column: int, rule: Rule, read: Array, wrong: Array) -> Array:
    """Convert a column to the agreed unit, and hold it to its type and range."""
    converted = (rule.factor, rule.divisor, rule.offset) != (1, 1, 0)
    values = read * rule.factor / rule.divisor + rule.offset if converted else read
    if not rule.declared:
        return values

    def refuse(marked: Array, problem: str, advice: str = _cells.ADVICE) -> None:
        def say(row: int) -> str:
            after = f", which converts to {values[row]:g}," if converted else ""
            return f"{read[row]:.12g}{after} {problem}"

        table.refuse(np.flatnonzero(marked), column, say, advice)

    known = np.isfinite(values)
    if rule.required:
        table.refuse(np.setdiff1d(np.flatnonzero(np.isnan(values)), wrong), column, _cells.REQUIRED)
    if rule.kind == "boolean":
        refuse(other := known & (values != 0) & (values != 1), "is not yes or no.")
        return np.where(other, 0, values)
    if rule.kind == "integer" and not converted:
        refuse(known & (values != np.round(values)), "is not a whole number.")
    if rule.allowed:
        allowed = listed([Number.of(value) for value in rule.allowed])
        refuse(known & ~np.isin(values, rule.allowed), f"is not among {allowed}.")
    clipped = np.clip(values, rule.low, rule.high)
    # Rounding in a conversion must not push a value on the edge over it.
    outside = known & ~np.isclose(values, clipped, rtol=1e-12 * converted, atol=0)
    if rule.outside == "error":
        advice = "Correct it, or give its unit or its meaning in the site file."
        refuse(outside, f"is outside the range {rule.low:g} to {rule.high:g}.", advice)
    values = np.where(outside, np.nan, clipped) if rule.outside == "missing" else clipped
    above = rule.yes_above
    return values if above is None else np.where(np.isnan(values), np.nan, values > above)
