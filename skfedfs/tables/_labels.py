"""Turning label columns into a matrix: each holds yes or no, classes, or tags."""

import re
from collections import Counter
from numbers import Integral

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch

from skfedfs._advice import option
from skfedfs._utils import Array, Matrix
from skfedfs.tables._cells import is_value, not_a_label, to_label
from skfedfs.tables._gaps import Gaps
from skfedfs.tables._names import covered, in_order, listed
from skfedfs.tables._numbers import complete
from skfedfs.tables._options import Options
from skfedfs.tables._roles import Roles
from skfedfs.tables._table import Table, positions, stored, to_csr, unknown_at
from skfedfs.tables._words import Words, as_label_matrix, declared_words, read_tags, read_words


class LabelReader:
    """Reads the labels of one table."""

    def __init__(self, table: Table, roles: Roles, options: Options, gaps: Gaps) -> None:
        self.table, self.roles, self.options, self.gaps = table, roles, options, gaps
        #: The columns that are known to hold classes or tags, and those to parse as numbers.
        self.kinds = dict.fromkeys(roles.labels if roles.tags else (), "tags")
        for column in table.rules.keys() & roles.labels:
            if table.rules[column].is_encoded:
                self.kinds[column] = str(table.rules[column].kind)
        self.numeric = [column for column in roles.labels if column not in self.kinds]
        optional = covered(options.unrecorded, [table.names[column] for column in roles.labels])
        self.optional = [column for column in roles.labels if table.names[column] in optional]

    def read(self, parsed: Matrix, decimal: str) -> Bunch:
        """Return the labels as a sparse matrix, with their names. `parsed` holds `numeric`."""
        table, columns = self.table, self.roles.labels
        parsed = parsed if table.rules else sparse.csr_array(parsed)
        if self.options.dictionary is None:
            self._find_kinds(parsed, decimal)
        kept = [at for at, column in enumerate(self.numeric) if column not in self.kinds]
        flags = [self.numeric[at] for at in kept]
        Y = complete(table, parsed[:, np.array(kept, dtype=np.intp)], flags, decimal, label=True)
        blocks, classes, tags = [sparse.csr_array(self._zero_one(Y, flags))], {}, []
        names = {column: [table.names[column]] for column in flags}
        for column, kind in self.kinds.items():
            if kind == "category":
                block, classes[table.names[column]] = self._encode(
                    column, read_words(table, column)
                )
                names[column] = [f"{table.names[column]}={v}" for v in classes[table.names[column]]]
            else:
                words = self._tags(column)
                plain = self.roles.tags and not table.numbered
                if plain and (Y := as_label_matrix(table, column, words)) is not None:
                    names[column] = [f"y{j}" for j in range(Y.shape[1])]
                    block = sparse.csr_array(self._zero_one(Y, columns * Y.shape[1]))
                else:
                    block, names[column] = self._encode(column, words)
                    tags += names[column]
            blocks.append(block)

        from_tags = set(self.kinds.values()) == {"tags"} and tags == [
            name for column in self.kinds for name in names[column]
        ]
        every = [name for own in names.values() for name in own]
        order = in_order(every) if from_tags else [n for column in columns for n in names[column]]
        Y = sparse.hstack(blocks, format="csr")
        gone = self._unrecorded_tags(Y, every, tags)
        index = {
            name: at for at, name in enumerate(n for n in dict.fromkeys(order) if n not in gone)
        }
        own = [at for at, name in enumerate(every) if name in index]
        merge = to_csr(
            np.ones(len(own)), own, [index[every[at]] for at in own], (len(every), len(index))
        )
        Y = Y @ merge
        Y.data = np.minimum(Y.data, 1)
        return Bunch(
            target=Y,
            target_names=list(index),
            label_categories=classes,
            labels_from_tags=from_tags and self.options.dictionary is None,
        )

    def _find_kinds(self, parsed: Matrix, decimal: str) -> None:
        """Decide what the columns hold that are not yes or no. Others will be refused."""
        table, options, columns = self.table, self.options, self.numeric
        values = stored(parsed)
        wrong = positions(parsed, ~(np.isin(values, (-1, 0, 1)) | np.isnan(values)))[1]
        odd = {columns[at] for at in np.unique(wrong)} - table.text.keys() - table.rules.keys()
        wordy = set()
        for column in table.text.keys() & columns:
            rule = table.rules.get(column)
            cells = [c for c in table.text[column].values if not (rule and c in rule.spellings)]
            numbers = [to_label(cell, decimal) for cell in cells]
            if any(v is None or (v == v and v not in (-1, 0, 1)) for v in numbers):
                odd.add(column)
                if not any(v is not None and v == v for v in numbers):
                    wordy.add(column)
        if not odd:
            return
        nominal = self.roles.categorical | table.levels.keys()
        if (
            options.tag_separator is not None
            and not odd <= self.roles.categorical - table.levels.keys()
        ) or (len(columns) > 1 and wordy and not odd & nominal and are_slots(table, columns)):
            self.kinds = dict.fromkeys(columns, "tags")
        else:
            # A count that is off by one would turn a column of names into labels.
            named = len(columns) > 1 and not isinstance(options.labels, Integral)
            classes = odd & nominal | (wordy if named else set())
            self.kinds = {column: "category" for column in columns if column in classes}

    def _tags(self, column: int) -> Words:
        table, is_slot = self.table, len(self.kinds) > 1
        words = read_tags(table, column, self.options.tag_separator, split=not is_slot)
        if column in self.numeric and any(to_label(tag) in (-1, 0, 1) for tag in words.distinct()):
            table.decided.append(
                "Some rows decide that the label columns hold tags, and not yes or no. Correct "
                "them, or declare the tags in a data dictionary."
            )
        if not is_slot or self.options.dictionary is not None:
            return words
        # NA marks a slot that is not used, but a spreadsheet's error may hide a tag.
        pairs = zip(words.found, table.cells(column).values, strict=True)
        return Words(words.codes, [one if "#" in cell else one or () for one, cell in pairs])

    def _encode(self, column: int, words: Words) -> tuple[Matrix, list[str]]:
        is_open = self.roles.tags and not self.table.rules.get(column)
        block, names = words.indicators(
            [] if is_open else declared_words(self.table, column, words)
        )
        absent = words.missing()
        if column in self.optional:
            self.gaps.counts[column] += len(absent)
            return block + unknown_at(absent, range(len(names)), block.shape), names
        self.gaps.settle(absent, column, "label")
        return block, names

    def _unrecorded_tags(self, Y: Matrix, every: list[str], tags: list[str]) -> set[str]:
        """Return the tags that this file does not record. Aligning it gives them NaN."""
        never = covered(self.options.never, tags)
        optional = covered(self.options.unrecorded, tags) - never
        used = {every[at] for at in np.unique(Y.indices[Y.data == 1])} if optional else set()
        if seen := sorted(optional & used):
            self.table.decided.append(
                f"The rows decide that {listed(seen)} is recorded here. Leave it out of "
                f"{option('unrecorded')}."
            )
        return never | (optional - used)

    def _zero_one(self, Y: Matrix, columns: list[int]) -> Matrix:
        """Check labels that come from these columns, and make them 0, 1 or NaN in place."""
        table, values, origins = self.table, stored(Y), np.array(columns, dtype=np.intp)
        unknown, negative = np.isnan(values), values == -1
        wrong = ~(unknown | negative | (values == 0) | (values == 1))
        for row, at in zip(*positions(Y, wrong), strict=True):
            if self.options.dictionary is None:
                what, advice = not_a_label()
                table.refuse([row], columns[at], f"{Y[row, at]:g} is not {what}.", advice)
        if negative.any() and ((values == 0).any() or values.size < np.prod(Y.shape)):
            problem = "the labels hold both 0 and -1, so this -1 may mean 'unknown'"
            if self._gaps(Y, negative, origins, problem):
                table.decided.append(
                    "A 0 in one row decides that -1 means 'not recorded' in all. Declare -1 a "
                    "missing value in the site file."
                )
        else:
            values[negative] = 0
        self._gaps(Y, unknown, origins)
        return Y

    def _gaps(self, Y: Matrix, marked: Array, origins: Array, problem: str = "") -> bool:
        """Make the marked values NaN where a label is optional, and apply `missing` to the rest."""
        rows, at = positions(Y, marked)
        optional = np.isin(origins[at], self.optional)
        self.gaps.counts.update(origins[at[optional]].tolist())
        self.gaps.settle(rows[~optional], origins[at[~optional]], "label", problem)
        stored(Y)[marked] = np.where(optional, np.nan, 0)
        return bool(optional.any())


def are_slots(table: Table, columns: list[int]) -> bool:
    """Tell whether the columns are dx1, dx2 and so on, which hold one tag each."""
    names = [table.names[column] for column in columns]
    if len({re.sub("[0-9]+", "", name).strip(" _.-").casefold() for name in names}) > 1:
        return False
    table.read([], columns, ".")
    cells = [table.cells(column) for column in columns]
    words = {cell.strip() for one in cells for cell in one.values}
    if any(to_label(word) in (0, 1) for word in words):
        return False
    if not any(map(is_value, words)):  # Every cell is filled, as it is with classes.
        rows = zip(*(np.array(one.values, dtype=object)[one.codes] for one in cells), strict=True)
        for row, found in enumerate(rows):
            [(word, count)] = Counter(found).most_common(1)
            if count > 1:
                raise table.error(
                    row,
                    columns[-1],
                    f"{word!r} appears twice, so {listed(names)} could hold tags or a class "
                    f"each. Give {option('tag_separator', '|')} for tags, or "
                    f"{option('categorical', names)} for classes.",
                )
    return True
