"""Drafting the schema: what each column is, where no dictionary or option says so.

All files are looked at together, so that a column is the same thing in each of them.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skfedfs._advice import option
from skfedfs.tables import _cells
from skfedfs.tables._cells import is_absent, is_truth, is_value, respell, to_number, unwrap
from skfedfs.tables._names import covered, match, quoted
from skfedfs.tables._roles import ID, may_be_group
from skfedfs.tables._table import Cells, Table

MOST_CATEGORIES = 50
_MONTH = "(jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|(19|20)\d\d-[01]\d|\d\d?:\d\d"
    rf"|\d\d?[-/. ]*{_MONTH}[-/., ]*\d\d(\d\d)?|(\w+, )?{_MONTH}\.?( \d\d?,?)? \d{{4}})"
    "([T :,].*)?",
    re.IGNORECASE,
)
_MEASURED = re.compile(r"[<>≤≥~]?=? ?-?\d[\d.,]* ?\D{0,12}")


class Column:
    """One column, in each file that has it."""

    def __init__(self, places: list[tuple[Table, int]]) -> None:
        self.places = places
        self.table, self.at = max(places, key=lambda place: place[0].n_rows)
        self.name, self.options = self.table.names[self.at], self.table.options
        self.rule, self.decimal = self.table.rule(self.at), self.table.decimal or "."
        self.levels = [one for table, j in places for one in table.levels.get(j, ())]
        self.is_text = any(isinstance(table.columns.get(j), Cells) for table, j in places)

    @cached_property
    def accepted(self) -> bool:
        """Whether the column is to be taken as it stands."""
        return bool(covered(self.options.accept, [self.name]))

    @cached_property
    def counts(self) -> Counter[str]:
        """How often each value occurs. Of very many, the first thousands stand for all."""
        counts: Counter[str] = Counter()
        for table, column in self.places:
            cells = table.cells(column)
            texts = respell(cells.values[:2000], table.rule(column), table.decimal or ".")
            for text, count in zip(texts, np.bincount(cells.codes).tolist(), strict=False):
                if count and not is_absent(unwrap(text)):
                    counts[text] += count
        return counts

    def share(self, test: Callable[[str], Any]) -> float:
        """Return the share of the filled cells that pass a test."""
        return sum(n for cell, n in self.counts.items() if test(cell)) / max(1, self.counts.total())

    def set(self, **changes: Any) -> None:
        """Change the column's rule in each file."""
        for table, column in self.places:
            table.rules[column] = replace(table.rule(column), **changes)

    def doubt(self, test: Callable[[str], Any], text: str, advice: str, sure: bool = False) -> None:
        """Raise a doubt about the cells that pass a test. `text` has a place for the first."""
        for table, column in self.places:
            cells = table.cells(column)
            if len(rows := cells.rows([*map(test, respell(cells.values, table.rule(column)))])):
                said = text.replace("{}", quoted(cells.at(rows[0])))
                table.refuse(rows, column, said, advice, sure)

    def follow_value_labels(self, label: bool) -> bool:
        """Read the numbers of Stata, SPSS or SAS by their words, if all of them have one."""
        found = [(t, j, t.meanings[j]) for t, j in self.places if j in t.meanings.keys() - t.levels]
        is_told = self.rule.kind == "category"
        unnamed = (set(t.cells(j).values) - {"", *words} for t, j, words in found)
        if not found or (not is_told and any(unnamed)):
            return False
        used = {c: words.get(c, c) for t, j, words in found for c in t.cells(j).values if c}
        is_flag = not is_told and all(map(is_truth, used.values()))
        is_kept = used.keys() <= {"0", "1"} if label else self.options.columns is not None
        if not (is_flag or is_told) and (is_kept or self.accepted):
            return True
        for table, column, words in found:
            rule = table.rule(column)
            table.rules[column] = replace(rule, spellings={**words, **rule.spellings})
        self.set(kind="boolean" if is_flag else "category")
        return True


def gather(tables: list[Table], wanted: Callable[[Table], Iterable[int]]) -> list[Column]:
    """Match some columns of the tables by name."""
    found: dict[str, list[tuple[Table, int]]] = {}
    for table in tables:
        columns, known = list(wanted(table)), list(found)
        for j, at in zip(columns, match([table.names[j] for j in columns], known), strict=True):
            found.setdefault(table.names[j] if at is None else known[at], []).append((table, j))
    return [Column(places) for places in found.values()]


def draft_features(tables: list[Table]) -> None:
    """Give each feature its kind, or leave it out."""
    chosen: dict[str, list[str]] = {"categorical": [], "ignore": []}
    for column in gather(tables, lambda t: sorted({*t.features} & {*t.columns, *t.levels})):
        kind, name = column.rule.kind, column.name
        found = kind if column.rule.declared and column.options.columns else _kind(column)
        if found in ("number", "integer") and column.is_text:
            _doubt_numbers(column)
        is_open = found == "category" and not (column.rule.categories or column.levels)
        if is_open and column.share(re.compile("[A-Z]{2}").fullmatch) == 1:
            advice = 'List it among the categories of a dictionary, or as missingValues = ["NA"].'
            column.doubt("NA".__eq__, "{} may be a category, or a missing value.", advice)
        if found in (None, "number", "integer", "boolean", "category", "tags"):
            if found != kind and not column.rule.declared:
                column.set(kind=found)
            is_told = kind or column.levels or column.at in column.table.meanings
            chosen["categorical"] += [name] * (found == "category" and not is_told)
        else:
            chosen["ignore"].append(name)
            for table, at in column.places:
                table.left_out[name] = str(found)
                table.features.remove(at)
                table.ids += [at] * may_be_group(table, at)
    given = " and ".join(option(key, names) for key, names in chosen.items() if names)
    for table in tables if given else ():
        table.decided.append(f"The rows decide what some columns are. Give {given}.")


def _kind(column: Column) -> str | None:
    """Return what a feature holds, None for plain numbers, or else why it is left out."""
    is_free, kind = column.options.columns is None, column.rule.kind
    may_go = is_free and not column.accepted
    if not (column.rule.declared or column.rule.truths) and column.follow_value_labels(False):
        return column.table.rule(column.at).kind
    if column.rule.truths or kind in ("boolean", "category", "tags"):
        return kind or "boolean"
    if column.levels and not kind:
        values = _cells.level_values(list(dict.fromkeys(column.levels)))
        if values is not None and (not may_go or set(values.values()) <= {0, 1}):
            return None
        is_id = len(column.counts) >= max(10, 0.9 * column.counts.total())
        return "an id" if may_go and is_id else "category"
    if not column.is_text:
        return (_numbering(column) if may_go else None) or kind
    if may_go and len(column.table.cells(column.at).values) > 20 and ID.fullmatch(column.name):
        return "an id"
    counts, n = column.counts, column.counts.total()
    is_sex = re.search("sex|gender", column.name, re.IGNORECASE) and {*counts} <= {"F", "f"}
    if _cells.is_yes_or_no(counts, column.decimal) and not (kind or (counts and is_sex)):
        return "boolean" if any(map(is_truth, counts)) else "number"
    numbers = column.share(lambda cell: is_value(cell) and re.search(r"\d", cell))
    words = column.share(lambda cell: not is_value(cell) or is_truth(cell))
    numbers = numbers / (numbers + words) if words else 1  # A dash is neither.
    if ID.fullmatch(column.name) and (may_go or (is_free and numbers < 1)):
        return "an id"
    if numbers == 1 and may_go and (why := _numbering(column)):
        return why
    if kind or numbers >= 0.5:
        return kind or "number"
    if is_free and column.share(lambda cell: _DATE.fullmatch(unwrap(cell))) > 0.5:
        return "dates or times"
    is_few = len(counts) <= min(MOST_CATEGORIES, max(2, 0.8 * n))
    if is_few and sum(map(is_value, counts)) <= 10:
        return "category"
    if not is_free or column.share(_MEASURED.fullmatch) > 0.9 or (is_few or numbers > 0.2):
        return "number"  # which refuses the words among them
    return "an id or free text" if len(counts) > 0.8 * n else "text with too many values"


def _numbering(column: Column) -> str | None:
    """Tell whether whole numbers only name or count the rows, or doubt them."""
    table, at = column.table, column.at
    values = table.column(at)
    if isinstance(values, Cells):
        numbers = [to_number(cell, column.decimal) for cell in values.values]
        values = np.array(numbers, dtype=np.float64)[values.codes]
    head = values[:50][np.isfinite(values[:50])]
    if not len(head) or (head % 1).any():
        return None
    low, high, n = float(np.nanmin(values)), float(np.nanmax(values)), len(values)
    if ID.fullmatch(column.name) and high > 1:
        return "an id"
    is_run = high - low + 1 == n >= (10 if low in (0, 1) else 50)
    if is_run and len(np.unique(values)) == n:
        return "a counter"
    day = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
    ignore = f"Leave it out with {option('ignore', [column.name])}."
    is_serial = low > 36525 and high < 50000 and n >= 10  # as spreadsheets count days, from 2000
    if is_serial or (low > 1.9e7 and high < 2.1e7 and all(day.fullmatch(f"{v:.0f}") for v in head)):
        table.doubt([0], at, f"{head[0]:.0f} looks like a date.", ignore)
    elif n >= 50 and high - low < 20 * n and (values[1:] > values[:-1]).all():
        table.doubt([0], at, "it rises from row to row, as an id does.", ignore)
    elif (low <= 1 or high > 200) and 20 <= (n_runs := (values[1:] != values[:-1]).sum() + 1) < n:
        is_placed = at < 2 or (values[1:] >= values[:-1]).all()
        if is_placed and n_runs < min(high - low + 2, 0.9 * n) and len(pd.unique(values)) == n_runs:
            advice = f"If it names patients, give {option('group_column', column.name)}."
            table.doubt([0], at, "equal values stand together, as those of an id do.", advice)
    return None


def _doubt_numbers(column: Column) -> None:
    """Doubt text that can be read as numbers, but may mean something else."""
    rule, counts = column.rule, column.counts
    categorical, ignore = (option(name, [column.name]) for name in ("categorical", "ignore"))
    texts = "".join(text for table, at in column.places for text in table.cells(at).values)

    def is_large(cell: str) -> bool:
        return "%" not in cell and abs(to_number(cell, column.decimal) or 0) > 1

    if "%" in texts and rule.bare and rule.unit != "%" and column.share(is_large):
        text = "{} is read as a fraction of 1, beside numbers without a per cent sign."
        advice = 'If all are per cent, write unit = "%" in the dictionary or the site file.'
        column.doubt(lambda cell: "%" in cell, text, advice)
    if rule.bare and len(signs := list(dict.fromkeys(_cells.CURRENCY.findall(texts)))) > 1:
        text, advice = "the column mixes currencies.", f"Convert it, or give {ignore}."
        column.doubt(lambda cell: signs[1] in cell, text, advice, sure=True)
    if rule.declared:
        return
    if column.share(is_padded := re.compile(r"0\d+").fullmatch):
        advice = f"For codes give {categorical}, or {ignore}."
        column.doubt(is_padded, "{} starts with a zero, as a code does.", advice)
    least = 1 if column.table.delimiter == "," else 6
    if not column.options.decimal and _cells.count_lists(counts) >= least:
        advice = f'Give {option("decimal", ",")}, or the type "list" in a dictionary.'
        column.doubt(lambda cell: "," in cell, "{} may be a number, or a list.", advice)
