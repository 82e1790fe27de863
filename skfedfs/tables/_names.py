"""Finding columns by name."""

import difflib
import fnmatch
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import compress
from typing import Any

import numpy as np

from skfedfs.tables._options import items

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))


def clean(text: str) -> str:
    """Remove the differences between names that a reader cannot see."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def match(wanted: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Find each wanted name: exactly, or else the one unclaimed name that differs in case only."""
    index = {name: at for at, name in reversed(list(enumerate(names)))}
    found = [index.get(name) for name in wanted]
    if None in found:
        claimed = set(found)
        near = defaultdict(list)
        for name, at in index.items():
            if at not in claimed:
                near[loose(name)].append(at)
        for place, name in enumerate(wanted):
            if found[place] is None and len(near[loose(name)]) == 1:
                found[place] = near[loose(name)].pop()
    return found


def select(wanted: Any, names: Sequence[str]) -> tuple[list[int], list[str]]:
    """Resolve names, wildcards and regular expressions to indices; also list those not found."""
    if not items(wanted):
        return [], []
    given = [re.compile(**one) if isinstance(one, Mapping) else one for one in items(wanted)]
    literals = [str(item) for item in given if not isinstance(item, re.Pattern)]
    exact = dict(zip(literals, match(literals, names), strict=True))
    found, unknown, loosely = [], [], cache(lambda: [*map(loose, names)])
    for item in given:
        if isinstance(item, re.Pattern):
            hits = [at for at, name in enumerate(names) if item.search(name)]
        elif (place := exact[str(item)]) is not None:
            hits = [place]
        else:
            hits = _wildcard(clean(str(item)), names) or _wildcard(loose(str(item)), loosely())
        found += hits
        if not hits:
            unknown.append(str(getattr(item, "pattern", item)))
    return list(dict.fromkeys(found)), unknown


def covered(wanted: Any, names: Sequence[str]) -> set[str]:
    """Return those of the names that any of some names or patterns stands for."""
    return {names[at] for at in select(wanted, names)[0]}


def to_json(given: Any) -> Any:
    """Turn an option into what JSON can hold, and `select` still understands."""
    if isinstance(given, re.Pattern):
        return {"pattern": given.pattern, "flags": given.flags}
    if np.iterable(given) and not isinstance(given, str | Mapping):
        return [to_json(one) for one in given]
    return given.item() if isinstance(given, np.generic) else given


def lacks(source: object, kind: str, unknown: Sequence[str], names: Sequence[str]) -> str:
    """Say which names a file does not have, and what may have been meant."""
    close = difflib.get_close_matches(unknown[0], names[:10_000], n=1, cutoff=0.75)
    hint = f"The nearest name is {close[0]!r}." if close else f"It has {listed(names)}."
    return f"{source} has no {kind} {listed(unknown)}. {hint if names else ''}".strip()


def refuse_repeats(where: object, names: Iterable[str]) -> None:
    """Raise an error if a name comes more than once."""
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{where} has {listed(twice)} more than once.")


def listed(names: Sequence[str], most: int = 6) -> str:
    """Quote the first few names."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + more


def quoted(text: str) -> str:
    """Quote a name or a cell on one short line."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def in_order(names: Iterable[str]) -> list[str]:
    """Sort distinct names in the same way everywhere, with x2 before x10."""

    def key(name: str) -> tuple[list[Any], str]:
        parts = re.split("([0-9]{1,18})", name)
        return [int(part) if at % 2 else part for at, part in enumerate(parts)], name

    return sorted(set(names), key=key)


def look_alikes(names: Iterable[str]) -> list[str]:
    """Return the names that differ from another only in case, width or a final period.

    So do two spellings of a fraction, such as 0.1, 0.10 and what single precision makes of it.
    """
    groups = defaultdict(list)
    for name in names:
        key = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if re.fullmatch(r"-?[0-9]{1,7}\.[0-9]+", key):
            key = np.format_float_positional(np.float32(key), trim="-")
        groups[key].append(name)
    return [name for group in groups.values() if len(group) > 1 for name in group]


def _wildcard(pattern: str, names: Sequence[str]) -> list[int]:
    fits = re.compile(fnmatch.translate(pattern)).match
    return list(compress(range(len(names)), map(fits, names)))


def loose(name: str) -> str:
    """Spell a name without the differences of case, blanks and underscores."""
    return clean(name.replace("_", " ")).casefold()
