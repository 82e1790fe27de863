"""How a file is to be read: the loaders' parameters, and the schema's rule for each column."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Rule:
    """What the dictionary, the site file and the draft say about one column."""

    name: str
    role: str = "feature"
    #: "number", "integer", "boolean", "category" or "tags"; None leaves it to the draft.
    kind: str | None = None
    #: Whether the kind comes from a dictionary.
    declared: bool = False
    #: The column's name in the file, if that is another.
    column: str | None = None
    #: Without any, the rows give them.
    categories: tuple[str, ...] = ()
    #: What some cells stand for. The empty string is a missing value.
    spellings: Mapping[str, str] = field(default_factory=dict)
    #: The spellings of yes and no, and whether others are refused.
    truths: Mapping[str, float] = field(default_factory=dict)
    only_truths: bool = False
    yes_above: float | None = None
    yes_values: tuple[str, ...] = ()
    low: float = -np.inf
    high: float = np.inf
    #: What a value outside the range is: "error", "missing" or "clip".
    outside: str = "error"
    allowed: tuple[float, ...] = ()
    required: bool = False
    unit: str = ""
    factor: float = 1.0
    divisor: float = 1.0
    offset: float = 0.0
    decimal: str | None = None
    grouping: str = ""
    bare: bool = True
    separator: str | None = None

    @property
    def is_encoded(self) -> bool:
        """Whether the column becomes one 0/1 column for each of its categories."""
        return self.kind in ("category", "tags") and not self.yes_values


@dataclass(frozen=True)
class Options:
    """The parameters of :func:`~skfedfs.datasets.load_file`, which describes them."""

    labels: Any = None
    columns: Any = None
    ignore: Any = None
    categorical: Any = None
    accept: Any = None
    client_column: str | None = None
    group_column: str | None = None
    weight_column: str | None = None
    id_column: str | None = None
    missing: str = "error"
    tag_separator: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | None = None
    skip_lines: Any = None
    variables: Any = None
    sparse_target: bool | str = False
    sheet: str | int | None = None
    dictionary: Any = None
    site: Any = None
    unrecorded: Any = None

    #: From the dictionary and the site file, by the column's agreed name.
    rules: Mapping[str, Rule] = field(default_factory=dict)
    #: Whether a file may lack fields of the dictionary, and the rule for the columns beyond them.
    partial: bool = False
    others: Rule = field(default_factory=lambda: Rule(""))
    #: The columns, labels and tags that the site does not record, whatever its file holds.
    never: tuple[str, ...] = ()
    #: The site's codes for a missing value, in any column.
    codes: tuple[str, ...] = ()

    def rule(self, name: str) -> Rule:
        """Return what the dictionary and the site file say about a column."""
        return self.rules.get(name) or replace(self.others, name=name)

    def expected_names(self) -> list[str]:
        """List the names that the header should hold."""
        given = self.labels, self.columns, self.ignore, self.categorical, self.client_column
        names = [rule.column or rule.name for rule in self.rules.values()]
        return names + [name for one in given for name in items(one) if isinstance(name, str)]


def items(given: Any) -> list[Any]:
    """Turn an option that takes one thing or several into a list."""
    several = np.iterable(given) and not isinstance(given, str | Mapping)
    return list(given) if several else [] if given is None else [given]
