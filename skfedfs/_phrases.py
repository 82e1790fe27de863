"""Counts, columns and users' text, as messages spell them."""

from collections.abc import Sequence
from typing import Any

_MOST_NAMED = 8


def counted(count: int, noun: str) -> str:
    """Put a count before its noun.

    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,} {noun}{'s' * (count != 1)}"


def column_title(column: int, names: Any) -> str:
    """Name a column, by its position if the columns have no names."""
    return str(column) if names is None else repr(str(names[column]))


def columns_named(columns: Sequence[int], names: Sequence[str] | None) -> str:
    """Name the first few of some columns.

    >>> columns_named([0, 2], ["age", "sex", "urea"])
    "columns 'age', 'urea'"
    """
    titles = ", ".join(column_title(column, names) for column in columns[:_MOST_NAMED])
    more = f" and {len(columns) - _MOST_NAMED} more" * (len(columns) > _MOST_NAMED)
    return f"column{'s' * (len(columns) > 1)} {titles}{more}"
