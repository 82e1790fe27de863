"""Reading the columns of a table that hold numbers, and applying what is declared about them."""

import numpy as np
from scipy import sparse

from skfedfs._advice import option
from skfedfs._utils import Array, Matrix, dense
from skfedfs.tables._cells import (
    REQUIRED,
    SAY_WHAT_IT_MEANS,
    as_code,
    bare,
    is_ambiguous,
    read_numbers,
    settle_decimal,
    to_number,
)
from skfedfs.tables._names import listed, quoted
from skfedfs.tables._options import Rule
from skfedfs.tables._table import Number, Table, stack_columns
from skfedfs.tables._words import read_words


def parse(
    table: Table, groups: list[list[int]], words: list[int], decimal: str | None
) -> tuple[list[Matrix], str]:
    """Read the groups of columns and the columns of words in one go, and find the decimal mark."""
    numeric = [column for group in groups for column in group] if table.numbers is None else []
    ruled = {column for group in groups for column in group} & table.rules.keys()
    words = words + [column for column in ruled if _needs_text(table.rules[column])]
    if mark := table.decimal or decimal:
        return table.read(groups, words, mark), mark
    numeric = [j for j in numeric if j not in table.rules or not table.rules[j].decimal]
    mark = settle_decimal(row[column] for column in numeric for row in table.preview)
    marks = ",." if table.delimiter == ";" else ","
    matrices = table.read(groups, words, mark or ".")

    def texts(column: int) -> list[str]:
        return bare(table.text[column].values, table.rules.get(column))

    written = [column for column in numeric if column in table.text]
    if not mark and ("." in marks or any("," in "".join(texts(j)) for j in written)):
        written = numeric if table.delimiter else written
        table.read([], written, ".")
        mark = settle_decimal(text for column in written for text in texts(column))
        for column in () if mark else written:
            cells, values = table.text[column], texts(column)
            for row in cells.rows([is_ambiguous(text, marks) for text in values]):
                point, comma = (to_number(values[cells.codes[row]], one) for one in ".,")
                raise table.error(
                    row,
                    column,
                    f"{quoted(cells.at(row))} could be {point:g} or {comma:g}, and no other number "
                    f"in the file tells which. Give {option('decimal', '.')} or "
                    f"{option('decimal', ',')}.",
                )
    mark = mark or "."
    # Each cell speaks for itself, unless other rows turned its one mark into a thousands separator.
    grouping = "." if mark == "," else ","
    if (table.delimiter == "," and mark == ",") or (
        table.delimiter != ","
        and any(is_ambiguous(text, grouping) for column in written for text in texts(column))
    ):
        table.decided.append(
            f"One cell decides the decimal mark of all rows. Give {option('decimal', mark)}."
        )
    return matrices, mark


def complete(table: Table, matrix: Matrix, columns: list[int], decimal: str, label: bool) -> Matrix:
    """Fill in the columns of a parsed group that are text, and apply the rules of all."""
    changed = {}
    by_column = matrix.tocsc() if sparse.issparse(matrix) and table.rules else matrix
    for at, column in enumerate(columns):
        rule = table.rules.get(column)
        if rule and rule.yes_values:
            words = read_words(table, column)
            said = [np.nan if one is None else one[0] in rule.yes_values for one in words.found]
            values = np.array(said, dtype=np.float64)[words.codes]
        elif column in table.text:
            values = read_numbers(table, column, decimal, label=label)
        elif rule:
            values = dense(by_column[:, [at]]).ravel()
            codes = map(as_code, rule.spellings)
            values[np.isin(values, [code for code in codes if code is not None])] = np.nan
        else:
            continue
        values = _apply(table, column, rule, values) if rule else values
        if sparse.issparse(matrix):
            changed[at] = sparse.csr_array(values[:, None])
        else:
            matrix[:, at] = values
    if not changed:
        return matrix
    kept = [at for at in range(len(columns)) if at not in changed]
    parts = [matrix[:, np.array(kept, dtype=np.intp)], *changed.values()]
    return stack_columns(parts, np.argsort([*kept, *changed]))


def _needs_text(rule: Rule) -> bool:
    return bool(any(rule.spellings.values()) or rule.truths or rule.decimal or rule.yes_values)


def _apply(table: Table, column: int, rule: Rule, read: Array) -> Array:
    """Convert a column to the agreed unit, and hold it to its type and range."""
    converted = (rule.factor, rule.divisor, rule.offset) != (1, 1, 0)
    values = read * rule.factor / rule.divisor + rule.offset if converted else read

    def refuse(marked: Array, problem: str, advice: str = SAY_WHAT_IT_MEANS) -> None:
        def say(row: int) -> str:
            after = f", which converts to {values[row]:g}," if converted else ""
            return f"{read[row]:.12g}{after} {problem}"

        table.refuse(np.flatnonzero(marked), column, say, advice)

    known = np.isfinite(values)
    if rule.required and not rule.yes_values:
        gaps = np.setdiff1d(np.flatnonzero(np.isnan(values)), table.refused.get(column, []))
        table.refuse(gaps, column, REQUIRED)
    if rule.kind == "boolean":
        refuse(known & (values != 0) & (values != 1), "is not yes or no.")
    if rule.kind == "integer" and not converted:
        refuse(known & (values != np.round(values)), "is not a whole number.")
    if rule.allowed:
        allowed = listed([Number.of(value) for value in rule.allowed])
        refuse(known & ~np.isin(values, rule.allowed), f"is not among {allowed}.")
    outside = (values < rule.low) | (values > rule.high)
    if converted:  # Rounding must not push a value on the edge over it.
        edge = np.isclose(values, np.clip(values, rule.low, rule.high), rtol=1e-12, atol=0)
        values, outside = (
            np.where(edge, np.clip(values, rule.low, rule.high), values),
            outside & ~edge,
        )
    if rule.outside == "error":
        advice = "Correct it, or give its unit or its meaning in the site file."
        refuse(outside, f"is outside the range {rule.low:g} to {rule.high:g}.", advice)
    elif rule.outside == "clip":
        values = np.clip(values, rule.low, rule.high)
    else:
        values = np.where(outside, np.nan, values)
    if rule.yes_above is not None:
        return np.where(np.isnan(values), np.nan, values > rule.yes_above)
    return values
