"""Cells as categories, tags or ids."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from skfedfs._utils import Array, Matrix
from skfedfs.tables._cells import ADVICE, REQUIRED, is_absent, looker, respell, to_number, unwrap
from skfedfs.tables._matrix import to_csr
from skfedfs.tables._names import clean, in_order, listed
from skfedfs.tables._table import Cells, Number, Table

# Lists as Python, NumPy, JSON, R, PostgreSQL, Julia, Scala, Spark and MATLAB print them.
_LIST = re.compile(
    r"(?:np\.)?(?:array|frozenset|set|list|tuple|Index|c|List|Vector|Seq|Set|(?:Wrapped)?Array)"
    r"\((?:[\[{(](?P<inner>.*)[\]})](?:,\s*dtype=.*)?|(?P<bare>.*))\)"
    r"|(?:ARRAY|String|Any)?\[(?P<square>.*)\]|\{(?P<curly>.*)\}|\((?P<round>[^()]*|\s*['\"].*)\)"
    r"|character\(0\)",
    re.DOTALL,
)
_ITEM = re.compile(r"""(?:np\.str_\(|\b[ub])?(?:'([^']*)'|"([^"]*)")\)?|([^,;\s'"][^,]*)""")
_QUOTED = re.compile(r"""(?:(?:'[^',;|]*'|"[^",;|]*")[,; ]*)+""")
_FLOAT = re.compile(r"-?[0-9]+\.0")
_NONE = {"[]", ".", "-", "--", "–", "—"}
SEPARATORS = ",;|\n"
BRACKETS = r"(\([^()]*\)|\[[^][]*\])"


class Words(NamedTuple):
    """The words in a column: for each distinct cell a tuple of them, or None if it is missing."""

    codes: Array
    found: Sequence[tuple[str, ...] | None]

    def missing(self) -> Array:
        """Return the rows whose cell is missing."""
        return np.flatnonzero(np.array([one is None for one in self.found])[self.codes])

    def distinct(self) -> set[str]:
        """Return the words that some row has."""
        return set(chain.from_iterable(filter(None, self.found))) - {""}

    def replace(self, meant: Mapping[str, str | None]) -> "Words":
        """Spell each word in another way, or leave it out."""
        found = [one and tuple(meant.get(word) or "" for word in one) for one in self.found]
        return Words(self.codes, found)

    def indicators(self, declared: list[str]) -> tuple[Matrix, list[str]]:
        """Give each word a column, in sorted order, that is 1 in the rows which have it."""
        names, sizes = in_order([*declared, *self.distinct()]), [len(w or ()) for w in self.found]
        index = {name: at for at, name in enumerate([*names, ""])}
        columns = np.fromiter(map(index.__getitem__, chain(*filter(None, self.found))), np.intp)
        rows = np.repeat(np.arange(len(sizes)), sizes)
        counts = to_csr(np.ones(len(rows)), rows, columns, (len(sizes), len(index)))
        return counts[:, :-1].sign()[self.codes], names


def read_words(table: Table, column: int) -> Words:
    """Read a column that holds one category or id in each row."""
    cells, rule = table.cells(column), table.rule(column)
    declared = {*table.levels.get(column, ()), *rule.categories} - {""}
    words = map(unwrap, respell(cells.values, rule))
    found = [None if is_absent(word) and word not in declared else (word,) for word in words]
    return _spelt(table, column, Words(cells.codes, found), as_typed=False)


def declared_words(table: Table, column: int, words: Words) -> list[str]:
    """Return the categories that a column has even if no row holds them."""
    if (rule := table.rule(column)).categories:
        return list(rule.categories)
    used = words.distinct()
    levels = filter(None, map(unwrap, respell(table.levels.get(column, []), rule)))
    return [level if level in used else _whole(level) for level in levels]


def read_tags(table: Table, column: int) -> Words:
    """Split a column into each row's tags, but never inside brackets. An empty cell has none.

    Repeated and empty tags are kept, since the lists may turn out to be rows of a label matrix.
    """
    cells, rule = table.cells(column), table.rule(column)
    known = {*rule.categories, *table.levels.get(column, ())}
    separator = rule.separator or table.options.tag_separator
    marks = re.compile(re.escape(separator) if separator else f"[{SEPARATORS}]")
    outside = partial(re.compile(f"{BRACKETS}|{marks.pattern}").sub, lambda one: one[1] or "\0")
    bare = cache(unwrap)
    found: list[tuple[str, ...] | None] = []
    for text in respell(cells.values, rule):
        tags = [text] if text.strip() in rule.categories else as_list(text.strip())
        if isinstance(tags, str):
            if (isinstance(text, Number) or text.strip()) and is_absent(clean(text)):
                found.append(None)
                continue
            tags = outside(tags).split("\0") if "(" in tags or "[" in tags else marks.split(tags)
        found.append(tuple(map(bare, tags)))
    distinct = list((words := Words(cells.codes, found)).distinct())
    pairs = zip(distinct, respell(distinct, rule), strict=True)
    meant = {tag: new for tag, new in pairs if new in known or not (new in _NONE or is_absent(new))}
    if rule.spellings or len(meant) < len(distinct):
        words = words.replace(meant)
    return _spelt(table, column, words, as_typed=True)


def as_label_matrix(table: Table, column: int, words: Words) -> Array | None:
    """Read lists such as [0, 1, 0] as one value per label, or return None if they are tags."""
    lists = [one for one in words.found if one and any(one)]
    values = {word: to_number(word) for word in {word for one in lists for word in one}}
    binary = {w for w, v in values.items() if v is not None and (v in (-1, 0, 1) or np.isnan(v))}
    # Tags may be named 0 and 1 too, but come once in a row, and either in order or not always both.
    if len(binary) < len(values) or (
        all(len(set(one)) == len(one) for one in lists)
        and (len(set(map(len, lists))) > 1 or all(list(one) == sorted(one) for one in lists))
    ):
        if any(sum(map(bool, one)) > 1 and binary >= set(one) for one in lists):
            table.decide(f"Some rows decide that {table.names[column]!r} holds tags.")
        return None
    width = len(lists[0])
    sizes = np.array([len(one) if one and any(one) else 0 for one in words.found])[words.codes]
    odd = np.flatnonzero((sizes != width) & (sizes > 0))
    table.refuse(odd, column, lambda row: f"the list has {sizes[row]} labels, not {width}.")
    full = (one if one and len(one) == width else [""] * width for one in words.found)
    rows = [[values.get(word, np.nan) for word in one] for one in full]
    return np.array(rows, dtype=np.float64)[words.codes]


def _spelt(table: Table, column: int, words: Words, as_typed: bool) -> Words:
    """Spell the words as the dictionary does, or else as every other file would."""
    distinct = words.distinct()
    if (rule := table.rule(column)).categories:
        table.refuse(words.missing() if rule.required else (), column, REQUIRED)
        find = looker({name: name for name in rule.categories})
        meant = {word: find(word) or find(word.lstrip("0") or "0") for word in distinct}
        strange = [[word for word in one or () if word and not meant[word]] for one in words.found]
        said = [one and f"{listed(one)} is not among {listed(rule.categories)}." for one in strange]
        cells = Cells(words.codes, [text or "" for text in said])
        table.refuse(cells.rows(said), column, cells.at, ADVICE)
        return words.replace(meant)
    # A column of whole numbers gets 3.0 for 3 if it has gaps. Among codes, 250.0 is not 250.
    if not (floats := {word for word in distinct if _FLOAT.fullmatch(word)}):
        return words
    if not any(as_typed or re.fullmatch("-?[0-9]+", word) for word in distinct - floats):
        return words.replace({word: _whole(word) for word in distinct})
    table.decide(f"Other values of {table.names[column]!r} decide that {min(floats)} is a code.")
    return words


def _whole(word: str) -> str:
    return word[:-2] if _FLOAT.fullmatch(word) else word


def as_list(cell: str) -> list[str] | str:
    """Read a list as a program prints it, or else return the text that is still to be split."""
    if _QUOTED.fullmatch(cell):
        cell = f"[{cell}]"
    if not (found := _LIST.fullmatch(cell)):
        return cell
    if cell[0] == "[":
        with suppress(ValueError, RecursionError):
            tags = json.loads(cell, parse_float=str, parse_int=str)  # Numbers stay as typed.
            return ["" if tag is None else str(tag) for tag in tags]
    inner = found[found.lastgroup] if found.lastgroup else ""
    inner = re.sub(r"np\.(?:u?int|float)[0-9]+\(([^)]*)\)", r"\1", inner)
    if re.fullmatch(r"(?:[-0-9.\s]|True|False|nan)*", inner):
        return inner.split()
    if re.search("[,'\"]", inner):
        return ["".join(parts) for parts in _ITEM.findall(inner)]
    return cell if found.lastgroup == "round" else inner  # (none) is a tag
