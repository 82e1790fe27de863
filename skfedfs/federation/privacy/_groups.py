"""Which sets of clients may have encrypted totals in one run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from skfedfs.federation.engine._folds import Fold
from skfedfs.federation.privacy._encryption import MIN_CLIENTS


def hidden_groups(folds: Iterable[Fold], names: Sequence[str]) -> list[list[str]]:
    """Return the groups of clients that no fold parts, or raise ValueError if one is too small.

    Whatever follows from totals over these folds by subtraction is a total over whole groups.
    """
    distinct, groups = set(folds), defaultdict(list)
    for name in names:
        groups[tuple(fold.takes(name) for fold in distinct)].append(name)
    if len(groups) > 1 and len(few := min(groups.values(), key=len)) < MIN_CLIENTS:
        raise ValueError(
            f"Under encryption these folds would reveal the sums of {' and '.join(map(repr, few))} "
            f"alone. Leave clients out in groups of at least {MIN_CLIENTS}, or use a number of "
            "folds."
        )
    return list(groups.values())
