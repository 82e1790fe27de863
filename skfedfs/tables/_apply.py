"""Applying a table's schema: the one way from columns to matrices of features and labels."""

import re

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import Bunch

from skfedfs._advice import option
from skfedfs._utils import Array, Matrix, dense
from skfedfs.tables._cells import is_absent, to_label
from skfedfs.tables._matrix import join, positions, stored, to_csr, unknown_at
from skfedfs.tables._names import covered, in_order, listed, refuse_repeats, to_json
from skfedfs.tables._numbers import NOT_A_LABEL, label_advice, read_numbers, read_plain
from skfedfs.tables._options import items
from skfedfs.tables._roles import PERSON
from skfedfs.tables._table import MAX_CATEGORIES, Table
from skfedfs.tables._words import Words, as_label_matrix, declared_words, read_tags, read_words

#: What a Bunch holds for each row.
BY_ROW = ("data", "target", "client_ids", "groups", "sample_weight", "row_ids")
_SETTLES = {"value": ("zero", "nan"), "label": ("zero",), "client": ()}


class SchemaReader:
    """Makes a Bunch with a sparse target of a table. What is wrong goes to the table's problems."""

    def __init__(self, table: Table) -> None:
        self.table, self.options, self.missing = table, table.options, table.options.missing
        #: For each row, the column whose missing value drops it, or -1.
        self.cause = np.full(table.n_rows, -1)
        optional = covered(self.options.unrecorded, [table.names[j] for j in table.labels])
        self.optional = [j for j in table.labels if table.names[j] in optional]

    def read(self) -> Bunch:
        """Apply the schema."""
        table, roles = self.table, self.table.roles
        bunch = Bunch(**self._labels(), **self._features(), **self._groups(), sample_weight=None)
        if "client" in roles:
            ids = read_words(table, roles["client"])
            self._settle(ids.missing(), roles["client"], "client")
            bunch.client_ids = np.array([one[0] if one else "" for one in ids.found])[ids.codes]
        if "weight" in roles:
            bunch.sample_weight = weights = read_numbers(table, roles["weight"]).astype(np.float64)
            wrong = np.flatnonzero(~((weights >= 0) & (weights < np.inf)))
            table.refuse(wrong, roles["weight"], "a weight must be a number of 0 or more.")
        if "id" in roles:
            cells = table.cells(roles["id"])
            bunch.row_ids = np.array(cells.values, dtype=object)[cells.codes]
        if self.missing == "drop":
            self._drop(bunch)
        bunch.update(numbered_columns=table.numbered, n_dropped=int((self.cause >= 0).sum()))
        bunch.update(unrecorded=to_json(items(self.options.unrecorded)), lacking={})
        return Bunch(**bunch, options={"missing": self.missing})

    def _features(self) -> Bunch:
        table = self.table
        block, plain = read_plain(table, table.features)
        names: list[str] = []
        columns: dict[int, Array] = {}
        origins, places, categories = [], [], {}
        for column in table.features:
            own = [name := table.names[column]]
            if column in plain:
                places.append(len(names))
            elif column in table.rules and table.rules[column].is_encoded:
                ones, categories[name] = self._encode(column, "value")
                own = [f"{name}={level}" for level in categories[name]]
                if len(own) > MAX_CATEGORIES and self.options.columns is None:
                    text = f"{len(own):,} categories, over the limit of {MAX_CATEGORIES:,}"
                    raise ValueError(f"{table.path}: {name!r} has {text}. Give {option('ignore')}.")
                columns |= enumerate(ones.astype(np.float32).T.toarray(order="C"), len(names))
            else:
                columns[len(names)] = read_numbers(table, column)
            names += own
            origins += [column] * len(own)
        refuse_repeats(f"{table.path}, with its categories,", names if categories else ())
        X = join(block, places, columns, table.n_rows)
        values, origin = stored(X), np.array(origins, dtype=np.intp)
        rows, at = positions(X, np.isinf(values))
        for column in np.unique(origin[at]):
            table.refuse(rows[origin[at] == column], column, "the value is infinite.")
        if self.missing != "nan":
            rows, at = positions(X, gaps := np.isnan(values))
            self._settle(rows, origin[at], "value")
            values[gaps] = 0 if self.missing == "zero" else np.nan
        return Bunch(data=X, feature_names=names, categories=categories)

    def _labels(self) -> Bunch:
        table, columns = self.table, self.table.labels
        encoded = [j for j in columns if j in table.rules and table.rules[j].is_encoded]
        flags = [j for j in columns if j not in encoded]
        block, plain = read_plain(table, flags)
        own = {at: read_numbers(table, j, True) for at, j in enumerate(flags) if j not in plain}
        Y = join(block, [at for at, j in enumerate(flags) if j in plain], own, table.n_rows)
        blocks, classes, tags = [self._zero_one(Y, flags)], {}, []
        names = {column: [table.names[column]] for column in flags}
        for column in encoded:
            name, rule = table.names[column], table.rules[column]
            words = self._tags(column) if rule.kind == "tags" else None
            is_open = table.single and not (table.numbered or rule.categories)
            if words and is_open and (Y := as_label_matrix(table, column, words)) is not None:
                block = self._zero_one(Y, [column] * Y.shape[1])
                names[column] = [f"y{j}" for j in range(Y.shape[1])]
            elif words:
                block, names[column] = self._encode(column, "label", words)
                tags += names[column]
            else:
                block, classes[name] = self._encode(column, "label")
                names[column] = [f"{name}={level}" for level in classes[name]]
            blocks.append(block)
        every = [name for own in names.values() for name in own]
        from_tags = tags == every and {table.rule(j).kind for j in columns} == {"tags"}
        order = in_order(every) if from_tags else [n for column in columns for n in names[column]]
        Y = sparse.hstack(blocks, format="csr")
        if every != order or tags:  # Columns may share tags, and a tag may be unrecorded.
            gone = self._unrecorded_tags(Y, every, tags)
            order = [name for name in dict.fromkeys(order) if name not in gone]
            index = {name: at for at, name in enumerate(order)}
            kept = [at for at, name in enumerate(every) if name in index]
            to = [index[every[at]] for at in kept]
            Y = Y @ to_csr(np.ones(len(kept)), kept, to, (len(every), len(order)))
            Y.data = np.minimum(Y.data, 1)
        from_tags = from_tags and not any(table.rules[j].categories for j in columns)
        names_of = {"target_names": order, "label_categories": classes}
        return Bunch(target=Y, labels_from_tags=from_tags, **names_of)

    def _tags(self, column: int) -> Words:
        table, words = self.table, read_tags(self.table, column)
        if table.single or table.rules[column].declared:
            return words
        if any(to_label(tag) in (-1, 0, 1) for tag in words.distinct()):
            table.decide("Some rows decide that the label columns hold tags, and not yes or no.")
        # In one of several columns NA is no tag, but a spreadsheet's error may hide one.
        pairs = zip(words.found, table.cells(column).values, strict=True)
        is_slot = len(table.labels) > 1
        return Words(words.codes, [t or () if is_slot and "#" not in c else t for t, c in pairs])

    def _encode(self, column: int, kind: str, words: Words | None = None) -> tuple[Matrix, list]:
        """Give each category or tag a column of 0 and 1, which is NaN where the cell is missing."""
        table, rule = self.table, self.table.rules[column]
        words = words or (read_tags if rule.kind == "tags" else read_words)(table, column)
        # With `columns`, a level that no row has is not wanted unless it is named there.
        is_named = any(str(one).startswith(f"{rule.name}=") for one in items(self.options.columns))
        is_open = (table.single if kind == "label" else is_named) and not rule.categories
        block, names = words.indicators([] if is_open else declared_words(table, column, words))
        if names and (kind == "value" or column in self.optional):
            return block + unknown_at(words.missing(), range(len(names)), block.shape), names
        if column not in self.optional:
            self._settle(words.missing(), column, kind)
        return block, names

    def _unrecorded_tags(self, Y: Matrix, every: list[str], tags: list[str]) -> set[str]:
        """Return the tags that this file does not record. Aligning it gives them NaN."""
        never = covered(self.options.never, tags)
        optional = covered(self.options.unrecorded, tags) - never
        used = {every[at] for at in np.unique(Y.indices[Y.data == 1])} if optional else set()
        if seen := sorted(optional & used):
            text = f"The rows decide that {listed(seen)} is recorded here."
            self.table.decided.append(f"{text} Leave it out of {option('unrecorded')}.")
        return never | (optional - used)

    def _zero_one(self, Y: Matrix, columns: list[int]) -> Matrix:
        """Check labels that come from these columns, and make them 0, 1 or NaN."""
        Y, table, origins = sparse.csr_array(Y), self.table, np.array(columns, dtype=np.intp)
        unknown, negative = np.isnan(Y.data), Y.data == -1
        rows, at = positions(Y, ~(unknown | negative | (Y.data == 1) | (Y.data == 0)))
        for place in np.unique(at):
            values = dense(Y[:, [place]]).ravel()
            say = lambda row, values=values: f"{values[row]:g} {NOT_A_LABEL}"  # noqa: E731
            table.refuse(rows[at == place], columns[place], say, label_advice())
        if np.count_nonzero(Y.data) == np.prod(Y.shape):
            Y.data[negative], negative = 0, negative & False
        for marked, problem in [
            (negative, "the labels hold both 0 and -1, so this -1 may mean 'unknown'."),
            (unknown, ""),
        ]:
            rows, at = positions(Y, marked)
            optional = np.isin(origins[at], self.optional)
            self._settle(rows[~optional], origins[at[~optional]], "label", problem)
            Y.data[marked] = np.where(optional, np.nan, 0)
            if problem and optional.any():
                table.decide("A 0 in one row decides that -1 is a missing value in all.")
        return Y

    def _groups(self) -> Bunch:
        """Take the column that was named, or else an id that repeats; a person's comes first."""
        table, named = self.table, self.table.roles.get("group")
        ids = sorted(table.ids, key=lambda j: not PERSON.search(table.names[j]))
        for column in items(named) or ids:
            cells = table.cells(column)
            if column != named and len(cells.values) == table.n_rows:
                continue
            texts = [re.sub(r"(?<=[0-9])\.0$", "", text.strip()) for text in cells.values]
            groups = np.array(texts, dtype=object)[cells.codes]
            absent = cells.rows([*map(is_absent, texts)])
            groups[absent] = [f"no id in row {row + 1}" for row in absent]
            # A few large groups are places or kinds, unless the name says that they are people.
            is_sure = table.rule(column).role == "key" or PERSON.search(table.names[column])
            fewest = 1 if is_sure else max(2, table.n_rows / 20)
            if column == named or fewest < len(pd.unique(groups)) < table.n_rows:
                return Bunch(groups=groups, group_name=table.names[column])
        return Bunch(groups=None, group_name=None)

    def _settle(self, rows: Array, columns: Array | int, kind: str, problem: str = "") -> None:
        """Apply `missing` to the cells at these rows, in one column or in one for each."""
        table, columns = self.table, np.broadcast_to(columns, len(rows))
        if self.missing == "drop":
            self.cause[rows] = columns
        elif len(rows) and self.missing not in _SETTLES[kind]:
            drop, zero, nan = (option("missing", one) for one in ("drop", "zero", "nan"))
            advice = f"{drop} leaves such rows out"
            if kind == "value":
                advice += f", {zero} reads 0, and {nan} keeps NaN."
            elif kind == "label":
                kept = option("unrecorded", [table.names[j] for j in table.labels[:20]])
                advice += f", {zero} reads it as no, and {kept} keeps it as not recorded."
            if rows.max() == 0 and table.lines is not None:
                skip = option("skip_lines", table.lines_of([0]))
                advice += f" If the line holds units or notes, give {skip}."
            for column, own in pd.Series(rows).groupby(columns, sort=False):
                table.refuse(own.unique(), column, problem or f"the {kind} is missing.", advice)

    def _drop(self, bunch: Bunch) -> None:
        table, keep, drop = self.table, self.cause < 0, option("missing", "drop")
        table.decide(f"With {drop} the rows decide how many there are.", "missing", "nan")
        if not keep.any():
            name = table.heading(np.bincount(self.cause).argmax())
            raise ValueError(f"{table.path} has no row without a missing value, most in {name!r}.")
        ids = bunch.get("client_ids", np.full(len(keep), ""))
        for name in sorted(set(ids[~keep].tolist()) - {"", *ids[keep].tolist()}):
            rows = np.flatnonzero(ids == name)
            text = f"for what is missing here, {drop} leaves out every row of the client {name!r}."
            advice = f"Give {option('missing', 'nan')} instead."
            table.doubt(rows, np.bincount(self.cause[rows]).argmax(), text, advice)
        for key in (key for key in BY_ROW if bunch.get(key) is not None):
            bunch[key] = bunch[key][np.flatnonzero(keep)]
