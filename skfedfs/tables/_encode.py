"""Turning the chosen columns of a table into matrices of features and labels."""

import re
import warnings
from collections import Counter

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch

from skfedfs._advice import option
from skfedfs._utils import Array, Matrix, dense
from skfedfs.tables._cells import read_numbers
from skfedfs.tables._gaps import Gaps
from skfedfs.tables._labels import LabelReader
from skfedfs.tables._names import listed, to_json
from skfedfs.tables._numbers import complete, parse
from skfedfs.tables._options import Options, items
from skfedfs.tables._roles import Roles
from skfedfs.tables._table import (
    MAX_CATEGORIES,
    Table,
    check_size,
    positions,
    stack_columns,
    stored,
    unknown_at,
)
from skfedfs.tables._words import declared_words, read_tags, read_words

_ID = re.compile(r"(?i:(.*[ _.-])?id)|.*[a-z]I[dD]")


class Encoder:
    """Reads one table."""

    def __init__(self, table: Table, roles: Roles, options: Options) -> None:
        self.table, self.roles, self.options = table, roles, options
        self.plain = [column for column in roles.features if column not in roles.categorical]
        self.encoded = [column for column in roles.features if column in roles.categorical]
        self.gaps = Gaps(table, options)

    def encode(self) -> Bunch:
        """Return the table as a Bunch whose target is still sparse."""
        table, client = self.table, self.roles.client
        labels = LabelReader(table, self.roles, self.options, self.gaps)
        words = [*self.encoded, *labels.kinds, *items(client)]
        (X, Y), decimal = parse(table, [self.plain, labels.numeric], words, self.options.decimal)
        bunch = labels.read(Y, decimal)
        X = self._numbers(complete(table, X, self.plain, decimal, label=False), decimal)
        bunch.data, bunch.feature_names, bunch.categories = self._with_categories(X)
        if client is not None:
            ids = read_words(table, client)
            self.gaps.settle(ids.missing(), client, "client")
            bunch.client_ids = np.array([one[0] if one else "" for one in ids.found])[ids.codes]
        bunch.update(groups=self._groups(), sample_weight=self._weights(decimal))
        self._warn_of_summary({*self.roles.features, *self.roles.labels, client})
        keep = self.gaps.cause < 0
        if not keep.all():
            self._drop(bunch, keep)
        bunch.update(
            numbered_columns=table.numbered,
            n_dropped=int((~keep).sum()),
            unrecorded=to_json(items(self.options.unrecorded)),
            decided_by_rows=list(dict.fromkeys(table.decided)),
        )
        return bunch

    def _groups(self) -> Array | None:
        for column in items(self.roles.group) or self.roles.ids:
            words = read_words(self.table, column)
            ids = np.array([one and one[0] for one in words.found], dtype=object)[words.codes]
            ids[words.missing()] = [f"no id in row {row + 1}" for row in words.missing()]
            if column == self.roles.group or 2 < len(set(ids)) < len(ids):
                return ids
        return None

    def _weights(self, decimal: str) -> Array | None:
        if (column := self.roles.weight) is None:
            return None
        weights = read_numbers(self.table, column, decimal, label=False)
        wrong = np.flatnonzero(~(weights >= 0))
        self.table.refuse(wrong, column, "a weight must be a number of 0 or more.")
        return weights

    def _numbers(self, X: Matrix, decimal: str) -> Matrix:
        table, values, columns = self.table, stored(X), np.array(self.plain, dtype=np.intp)
        for row, at in zip(*positions(X, np.isinf(values)), strict=True):
            if table.delimiter and table.departures is None:
                read_numbers(table, self.plain[at], decimal, label=False)  # refuses "inf"
            table.refuse([row], self.plain[at], "the value is infinite. Correct it.")
        if self.options.missing != "nan" or table.departures is not None:
            gaps = np.isnan(values)
            rows, at = positions(X, gaps)
            self.gaps.settle(rows, columns[at], "value")
            if self.options.missing == "zero":
                values[gaps] = 0
        for at, column in enumerate(self.plain if self.options.columns is None else ()):
            if table.names[column][-2:].lower() == "id" and _ID.fullmatch(table.names[column]):
                ids = dense(X[:, [at]])
                if len(np.unique(ids)) == len(ids) > 2 and (ids % 1 == 0).all():
                    self._warn_of_id(column, "a feature")
        return X

    def _with_categories(self, X: Matrix) -> tuple[Matrix, list[str], dict[str, list[str]]]:
        table = self.table
        names = [table.names[column] for column in self.plain]
        if not self.encoded:
            return X, names, {}
        blocks, origins, categories = [X], list(self.plain), {}
        for column in self.encoded:
            block, levels = self._one_hot(column)
            blocks.append(block)
            origins += [column] * len(levels)
            names += [f"{table.names[column]}={level}" for level in levels]
            categories[table.names[column]] = levels
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"{table.path}: {listed(twice)} names both a column and a category.")
        if not sparse.issparse(X):
            check_size(table.path, table.n_rows, len(names))
        place = {column: at for at, column in enumerate(self.roles.features)}
        order = np.argsort([place[column] for column in origins], kind="stable")
        return stack_columns(blocks, order), [names[at] for at in order], categories

    def _one_hot(self, column: int) -> tuple[Matrix, list[str]]:
        table, rule = self.table, self.table.rules.get(column)
        is_list = rule is not None and rule.kind == "tags"
        words = read_tags(table, column, None) if is_list else read_words(table, column)
        absent = words.missing()
        self.gaps.settle(absent, column, "value")
        block, levels = words.indicators(declared_words(table, column, words))
        if self.options.columns is None:
            if len(levels) > MAX_CATEGORIES:
                raise ValueError(
                    f"{table.path}: column {table.names[column]!r} has {len(levels):,} categories, "
                    f"over the limit of {MAX_CATEGORIES:,}. Leave it out with {option('ignore')}."
                )
            if len(words.found) >= max(10, 0.9 * table.n_rows):
                self._warn_of_id(column, f"{len(levels)} features")
        if self.options.missing == "nan":
            block = block + unknown_at(absent, range(len(levels)), block.shape)
        return block, levels

    def _drop(self, bunch: Bunch, keep: Array) -> None:
        path = self.table.path
        if not keep.any():
            raise ValueError(
                f"{path} has no row without a missing value, mostly for the gaps in "
                f"{self.gaps.main_cause(~keep)!r}."
            )
        ids = bunch.get("client_ids", np.full(len(keep), ""))
        for name in sorted(set(ids[~keep].tolist()) - {"", *ids[keep].tolist()}):
            warnings.warn(
                f"{path}: {option('missing', 'drop')} leaves out every row of the client {name!r}, "
                f"mostly for the gaps in {self.gaps.main_cause(ids == name)!r}.",
                stacklevel=2,
            )
        for key in bunch.keys() & {"data", "target", "client_ids", "groups", "sample_weight"}:
            bunch[key] = None if bunch[key] is None else bunch[key][np.flatnonzero(keep)]

    def _warn_of_summary(self, used: set[int | None]) -> None:
        """Point out a row such as a subtotal, if the cell that gives it away is not read."""
        rows = self.table.summaries
        if lines := [line for line, (column, _) in rows.items() if column not in used]:
            warnings.warn(
                f"{self.table.path}, line {lines[0]}: the row {rows[lines[0]][1]!r} is read as "
                f"data. If it sums up other rows, give {option('skip_lines', lines[:10])}.",
                stacklevel=2,
            )

    def _warn_of_id(self, column: int, what: str) -> None:
        name = self.table.names[column]
        warnings.warn(
            f"{self.table.path}: column {name!r} looks like an id, but is read as {what}. "
            f"Leave it out with {option('ignore', [name])}.",
            stacklevel=2,
        )
