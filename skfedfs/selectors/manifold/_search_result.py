"""What the searches take and return."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from skfedfs._utils import Array

#: Scores each row of a matrix of candidates. Lower is better.
Fitness: TypeAlias = Callable[[Array], Array]


class SearchResult(NamedTuple):
    """The best candidate found, and the best fitness at the start and after each iteration."""

    best: Array
    history: list[float]
