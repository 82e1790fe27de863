"""Drafting what the label columns hold: yes or no, a class, or tags."""

import re
from numbers import Integral

import numpy as np

from skfedfs._advice import option
from skfedfs.tables._cells import is_truth, is_value, is_yes_or_no, to_label, to_number
from skfedfs.tables._doubts import is_code
from skfedfs.tables._draft import Column, gather
from skfedfs.tables._names import clean, listed
from skfedfs.tables._table import Table
from skfedfs.tables._words import BRACKETS, SEPARATORS, as_list


def draft_labels(tables: list[Table]) -> None:
    """Give each label column its kind. One that keeps none must hold yes or no."""
    columns = [one for one in gather(tables, lambda table: table.labels) if not one.rule.declared]
    if not columns:
        return
    table, options = columns[0].table, columns[0].options
    columns = [c for c in columns if not (c.rule.truths or c.follow_value_labels(label=True))]
    if table.single:
        for column in columns:
            _single(column)
        return
    odd = [column for column in columns if not _is_flag(column)]
    wordy = [column for column in odd if column.is_text and not column.share(_is_filled_value)]
    nominal = [column for column in odd if column.levels or column.rule.kind == "category"]
    is_split = options.tag_separator and any(column.rule.kind != "category" for column in odd)
    if is_split or (len(columns) > 1 and wordy and not nominal and _are_slots(columns)):
        for column in columns:
            column.set(kind="tags", separator=options.tag_separator or "\0")
        return
    # A count that is off by one would turn a column of names into labels.
    named = len(columns) > 1 and not isinstance(options.labels, Integral)
    for column in columns:
        if column in nominal or (named and column in wordy):
            column.set(kind="category")
        elif column.rule.kind:
            column.set(kind=None)


def _is_filled_value(cell: str) -> bool:
    return to_label(cell) in (0, 1) or (is_value(cell) and bool(re.search("[0-9]", cell)))


def _is_flag(column: Column) -> bool:
    if column.is_text or column.rule.spellings:
        return is_yes_or_no(column.counts, column.decimal, label=True)
    stored = [np.asarray(t.column(j)) for t, j in column.places if j in t.columns or j in t.rules]
    if column.levels or len(column.table.labels) == 1:
        stored = [] if column.levels == ["0", "1"] else [t.column(j) for t, j in column.places]
    return not any(((np.abs(values) > 0) & (np.abs(values) != 1)).any() for values in stored)


def _are_slots(columns: list[Column]) -> bool:
    """Tell whether the columns are dx1, dx2 and so on, which hold one tag each."""
    names, table = [column.name for column in columns], columns[0].table
    if len({re.sub("[0-9]+", "", name).strip(" _.-").casefold() for name in names}) > 1:
        return False
    if any(to_label(cell) in (0, 1) for column in columns for cell in column.counts):
        return False
    cells = [table.cells(j) for j in table.labels]
    if not any(is_value(cell) for one in cells for cell in one.values):  # full, as classes are
        rows = zip(*(np.array(one.values, dtype=object)[one.codes] for one in cells), strict=True)
        text = f"a value appears twice in the row, so {listed(names)} could hold tags or classes."
        tags, classes = option("tag_separator", "|"), option("categorical", names)
        twice = [row for row, found in enumerate(rows) if len(set(found)) < len(found)]
        table.refuse(twice, table.labels[-1], text, f"Give {tags} for tags, or {classes}.")
    return True


def _single(column: Column) -> None:
    """Draft a label column that was named alone."""
    if column.table.numbered:
        column.set(kind="tags", separator=",")
        return
    table, options, counts = column.table, column.options, column.counts
    is_told = options.tag_separator or column.rule.kind or table.own_labels == column.name
    numbers = {to_number(cell, column.decimal) for cell in counts}
    is_filled = any(to_label(cell) in (0, 1, -1) for cell in counts)
    if not is_told and is_filled and _is_flag(column) and not {-1, 0} <= numbers:
        return
    column.set(kind="tags")
    if not (options.tag_separator or column.rule.separator):
        _doubt_separator(column)
    if is_told:
        return
    classes = f"If they are classes, give {option('categorical', [column.name])}."
    text, advice = "{} gives each key a value, and is no list of tags.", "Save the keys as a list."
    column.doubt(re.compile(r"""\s*\{.*['"\w]\s*:""").match, text, advice)
    values = {v for v in numbers if v is not None and v == v}
    rest = {v for v in values if not is_code(v)}
    is_numeric = len(values) == len(numbers) > 0 and not any(map(is_truth, counts))
    flags = column.share(lambda cell: to_label(cell) in (0, 1))
    # In a column of three classes, some file has all of them.
    is_mixed = not any({"0", "1", "2"} <= set(t.cells(j).values) for t, j in column.places)
    is_coded = rest <= {0, 1, 2} and (rest < values or ({1, 2} <= rest and is_mixed))
    has_words = flags > 0.5 and any(map(is_truth, counts))
    is_many = len(values) > max(9, counts.total() / 2) or (len(values) > 30 and min(values) > 1)
    if (((is_numeric and is_coded) or has_words) and not column.levels) or 0.99 <= flags < 1:
        line = 'trueValues = ["1"], falseValues = ["2"] and ' * (not has_words) + "missingValues"
        advice = f"If so, write {line} for it in the dictionary or the site file. {classes}"
        text = f"{{}} stands among {listed(sorted(counts))}, which may be codes for yes and no."
        column.doubt(lambda cell: cell in counts and to_label(cell) not in (0, 1), text, advice)
    elif is_numeric and is_many:
        advice = f"Say in a dictionary which numbers are yes, with yesAbove. {classes}"
        text = f"with {len(values)} different numbers, it looks like a measurement."
        table.doubt([0], column.at, text, advice)


def _doubt_separator(column: Column) -> None:
    texts = {cell: as_list(cell.strip()) for cell in column.counts}
    joined = {cell: re.sub(BRACKETS, "_", t) for cell, t in texts.items() if isinstance(t, str)}
    every, name = "".join(joined.values()), option("tag_separator")
    used = sorted((mark for mark in SEPARATORS if mark in every), key=every.index)
    phrases = {clean(text) for text in joined.values()}
    words = {word for phrase in phrases if " " in phrase for word in phrase.split()}
    if len(used) > 1:
        mark, text = used[1], f"both {used[0]!r} and {used[1]!r} appear among the tags."
        advice = f"Say which one separates them with {name}."
    elif used and column.levels:
        mark, text = used[0], "the category {} could be one class or several tags."
        advice = f"Give {option('tag_separator', mark)} to split it, or another mark to keep it."
    elif not (used or column.levels) and (words & phrases or 0 < len(words) < len(phrases) / 2):
        if any(re.search("[,'\"]", cell) for cell in column.counts.keys() - joined.keys()):
            return  # Where some lists have commas or quotes, [hay fever] is one tag.
        mark, text = " ", "{} could be one tag or several."
        blank, comma = (option("tag_separator", one) for one in " ,")
        advice = f"Give {blank} to split at blanks, or {comma} to keep it whole."
    else:
        return
    column.doubt(lambda cell: mark in joined.get(cell, "").strip(), text, advice, sure=True)
