"""Doubts about what was read: codes for "missing", other units, and other spellings."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch

from skfedfs._advice import option
from skfedfs._utils import Array
from skfedfs.tables._matrix import on_all_cores
from skfedfs.tables._names import in_order, listed, look_alikes
from skfedfs.tables._table import UNCALCULATED, Cells, Problem, Table

_CODE = re.compile(r"-1|-?([789]|9+[5-9]|7{2,}|8{2,}|9+\.9+|3276[78]|65535|1e\+[23]\d)")
_REPEATS = ("redcap_repeat_instrument", "repeat instrument")
_SAME_ADVICE = 'If they mean the same, say so in a site file: values = { "CELL" = "VALUE" }.'
UNIT_ADVICE = "Give the factor or the divisor that converts it in that site's site file."


def is_code(value: float) -> bool:
    """Tell whether a number is of the kind that stands for "missing", as 9, -99 and 7777 are."""
    return bool(_CODE.fullmatch(f"{value:.7g}") or (value >= 1e7 and set(f"{value:.0f}") == {"9"}))


def _doubt(name: str, text: str, advice: str, source: Any = "") -> Problem:
    return Problem(str(source), text, advice, name, doubt=name)


def doubt_rows(table: Table) -> None:
    """Doubt the rows that may be no samples, and cells that may hide a value."""
    words = {*table.labels, *(j for j, rule in table.rules.items() if rule.kind == "category")}
    rows = table.summaries
    for column in {column for column, _ in rows.values()} - words:
        lines = [line for line, (at, _) in rows.items() if at == column]
        advice = f"If so, give {option('skip_lines', lines[:20])}."
        text = f"the row {rows[lines[0]][1]!r} may sum up other rows."
        table.doubt(np.searchsorted(table.lines, lines), column, text, advice)
    for column in [j for j, name in enumerate(table.names) if name.casefold() in _REPEATS]:
        cells = table.cells(column)
        repeats = cells.rows([cell.strip() not in ("", "NA") for cell in cells.values])
        text = "the row belongs to a repeating form, and would count as a further patient."
        advice = "Export one row for each patient."
        table.doubt(repeats if len(repeats) < table.n_rows else (), column, text, advice)
    used = {j: table.columns.get(j) for j in [*table.features, *table.labels] if table.columns}
    texts = {j: cells for j, cells in used.items() if isinstance(cells, Cells)}
    few = {j: cells.codes for j, cells in texts.items() if len(cells.values) <= table.n_rows / 5}
    if table.lines is not None and len(few) > 1 and all(c[0] not in c[1:] for c in few.values()):
        advice = f"If so, give {option('skip_lines', table.lines_of([0]))}."
        table.doubt([0], min(few), "the row may be a further header.", advice)
    for column, cells in texts.items():
        if UNCALCULATED in cells.values:
            text = "the formula was never calculated."
            advice = "Open the workbook in a spreadsheet program, and save it."
            marks = [cell == UNCALCULATED for cell in cells.values]
            table.doubt(cells.rows(marks), column, text, advice)


def doubt_values(data: Bunch, files: list, tables: list[Table], sizes: list) -> Iterator[Problem]:
    """Doubt the stacked rows of all files. A site is a client, or else a file."""
    words, rule_of = data.categories | data.label_categories, tables[0].options.rule
    words |= {"labels": data.target_names} if data.labels_from_tags else {}
    names, codes = np.array(files), np.repeat(np.arange(len(files)), sizes)
    if "client_ids" in data:
        names, codes = np.unique(data.client_ids, return_inverse=True)
        words[str(tables[0].options.client_column)] = names.astype(str).tolist()
    for name, levels in words.items():
        name = tables[0].names[tables[0].labels[0]] if levels is data.target_names else name
        if not rule_of(name).categories and (alike := look_alikes(levels)):
            yield _doubt(name, f"the values {listed(alike)} look alike.", _SAME_ADVICE)
    if data.labels_from_tags and not data.numbered_columns:
        tagged = np.bincount(codes[np.unique(data.target.nonzero()[0])], minlength=len(names))
        # A small site may just have had no case.
        n_rows = np.bincount(codes)
        chance = (1 - tagged.sum() / (n_rows[tagged > 0].sum() + 1)) ** n_rows * tagged.any()
        for site in names[(tagged == 0) & (chance < 0.001 / len(names))].tolist():
            table = next(table for table in tables if table.labels)
            advice = f"If they are not recorded there, give {option('unrecorded', '*')}."
            yield _doubt(table.names[table.labels[0]], f"no row of {site!r} has a tag.", advice)
    if sparse.issparse(X := data.data):
        return
    ends = np.cumsum(sizes)
    labelled = {t.names[j]: t.meanings[j] for t in tables for j in t.meanings.keys() - t.levels}
    for at, code in _codes(X, [labelled.get(name, {}) for name in data.feature_names]):
        rule = rule_of(name := data.feature_names[at])
        if code and np.isfinite(rule.low if code < 0 else rule.high):
            continue  # The dictionary says that it is a value.
        rows, shown = np.flatnonzero(X[:, at] == code), f"{code:.{7 if code < 1e7 else 15}g}"
        text = f"{shown} may be a code for a missing value."
        advice = f'If so, write missingValues = ["{shown}"] in the dictionary or the site file.'
        for table, end, size in zip(tables, ends, sizes, strict=True):
            own = rows[(rows < end) & (rows >= end - size)] - end + size
            if len(own) and size == table.n_rows and name in table.names:
                table.doubt(own, table.names.index(name), text, advice)
            elif len(own):
                yield _doubt(name, text, advice, table.path)
    if len(names) > 1:
        yield from _units(X, data.feature_names, names.tolist(), codes)


def _codes(X: Array, labelled: list[Mapping[str, str]]) -> Iterator[tuple[int, float]]:
    """Yield each column with each of its likely codes for a missing value."""
    lows, highs = on_all_cores(lambda end: (np.fmin, np.fmax)[end].reduce(X), range(2))
    some = X[:: max(1, len(X) // 200)]
    least = np.where(some > 0, some, np.inf).min(axis=0)
    is_low = (lows == 0) & ((some == 0).mean(axis=0) < 0.6) & (highs > least) & (least > highs / 50)
    is_low |= (lows < 0) & (lows == np.floor(lows))
    found, signed = [], []
    for at, (low, high) in enumerate(zip(lows.tolist(), highs.tolist(), strict=True)):
        if is_low[at] or labelled[at] or any(abs(v) > 1 and is_code(v) for v in (low, high)):
            values, counts = np.unique(X[:, at][np.isfinite(X[:, at])], return_counts=True)
            own = {-value for value in _outlying(-values[::-1], counts[::-1])}
            own.update(_outlying(values, counts))
            if len(values) > 2 * len(labelled[at]) + 2:  # such as 999, which the file calls Refused
                own.update(v for v in (low, high) if f"{v:g}" in labelled[at] and is_code(v))
            rest = ~np.isin(values, list(own))
            own.update(_below(values[rest], counts[rest]))
            found += [(at, code) for code in sorted(own)]
            if low == -1 and -1 not in own and len(values) > 2 and values[1] == 0:
                signed.append((at, -1.0))
    # Where -1 is a code in several columns, it is one beside 0 and 1 too.
    yield from sorted(found + signed * (sum(code == -1 for _, code in found) > 2))


def _outlying(values: Array, counts: Array) -> list[float]:
    """Return the highest of the sorted values if they are codes, and far above the others."""
    first = len(values)
    while first > 2 and values[first - 1] > 1 and is_code(values[first - 1]):
        first -= 1
    for cut in range(first, len(values)):
        gap, span = values[cut] - values[cut - 1], values[cut - 1] - values[0]
        is_long, is_repeated = values[-1] > 99, counts[cut:].max() > 1 + (values[-1] < 10)
        is_far = gap >= max(3, span * (5, 1, 0.75, 0.2)[is_long + 2 * is_repeated])
        if is_far and (is_long or counts[:cut].sum() >= 10):
            return values[cut:].tolist()
    return []


def _below(values: Array, counts: Array) -> list[float]:
    """Return the negative codes of a column that is otherwise not negative, or a 0 far below it."""
    first = int(np.searchsorted(values, 0))
    rest, n = values[first:], counts[first:]
    is_apart = len(rest) > 4 and rest[0] > (rest[-1] - rest[0]) / 4
    are_whole = 0 < first < 9 < len(rest) and not (values[:first] % 1).any()
    if are_whole and (is_apart or (counts[:first].max() > 2 and (rest % 1 > 0).mean() > 0.75)):
        return values[:first].tolist()
    if first and len(rest) > 1 and all(map(is_code, values[:first])):
        # The lowest of some whole numbers may just be -1, and is then rarer than 0 and 1.
        is_tail = values[first - 1] == -1 and rest[:2].tolist() == [0, 1]
        if is_tail and (rest[-1] < 4 or counts[0] < 5 or counts[0] < n[0] < n[1] or first > 1):
            return []
        if counts[:first].max() > 2 or is_apart:
            return values[:first].tolist()
    if not first and len(rest) > 10 and rest[0] == 0 and 1 < n[0] < n[1:].sum():
        low, middle, high = np.quantile(np.repeat(rest[1:], n[1:]), [0.25, 0.5, 0.75])
        if low > 2 * (high - low) > 0 and rest[1] > middle / (4 if n[0] > 2 else 2):
            return [0.0]
    return []


def in_other_units(ours: Sequence[Array], theirs: Sequence[Array]) -> Array:
    """Mark the columns whose level and spread both differ by one large factor.

    Each side is its counts, means and deviations. An offset leaves the spread alone.
    """
    (n, mean, spread), (m, other, width) = ours, theirs
    with np.errstate(all="ignore"):
        level, scale = np.log(mean / other), np.log(spread / width)
        own, others = (spread / mean) ** 2, (width / other) ** 2
        skew = np.minimum(2, 2.5 * np.sqrt(np.log1p(others)))
        chance = np.maximum(6 * np.sqrt(own / n + others / m), skew)
        is_alike = (scale / level > 0.58) & (scale / level < 1.7) & (np.minimum(n, m) >= 5)
        is_far = np.abs(level) > np.maximum(chance, np.log(np.where(np.minimum(n, m) < 30, 8, 2)))
        # Around zero there is no level, so the spread alone must tell.
        is_wide = np.isfinite(scale) & (np.abs(scale) > np.log(20)) & (np.minimum(n, m) >= 30)
    return (is_alike & is_far) | (is_wide & (np.minimum(own, others) > 4))


def _units(X: Array, columns: list[str], sites: list[Any], codes: Array) -> Iterator[Problem]:
    """Compare each site with the one in the middle, without their highest and lowest values."""
    order, every, found = np.argsort(codes, kind="stable"), np.arange(X.shape[1]), []
    for rows in np.split(order, np.cumsum(np.bincount(codes))[:-1]):
        own = np.sort(X[rows[:: max(1, len(rows) // 1000)]], axis=0)
        n = np.isfinite(own).sum(axis=0)
        ends, (low, high) = own[[0 * n, n - 1], every], own[[n // 20, n - 1 - n // 20], every]
        at_ends = (own[:, None] == ends).sum(axis=0)
        is_two = at_ends.sum(axis=0) >= n
        n_values, is_rare = (np.diff(own, axis=0) > 0).sum(axis=0), (own == 0).sum(axis=0) > n / 3
        own = np.clip(own, low, high)
        with np.errstate(all="ignore"):
            mean = np.nansum(own, axis=0) / n
            spread = np.sqrt(np.nansum((own - mean) ** 2, axis=0) / n)
        coding = np.where(is_two & (ends[1] == ends[0] + 1) & (at_ends.min(0) > 2), ends[0], np.nan)
        found.append([n * (n_values >= 4) * ~is_rare, mean, spread, coding, is_two])
    n, mean, spread, coding, is_two = np.moveaxis(np.array(found), 1, 0)
    ranked = np.argsort(np.where(n >= 5, np.abs(mean), np.inf), axis=0)
    weights = np.take_along_axis(n * (n >= 5), ranked, axis=0).cumsum(axis=0)
    usual = ranked[(weights >= weights[-1] / 2).argmax(axis=0), every]
    odd = in_other_units([n, mean, spread], [one[usual, every] for one in (n, mean, spread)])
    # Where sites differ by all sorts of factors, as recordings do, it takes a larger one.
    with np.errstate(all="ignore"):
        level = np.nan_to_num(np.abs(np.log(mean / mean[usual, every])), posinf=0) * (n >= 5)
    least = 4 * np.quantile([0, *level[(level > 0) & ~odd & (np.abs(mean) > spread)]], 0.98)
    odd &= (np.abs(mean) < spread / 2) | (level > min(np.log(30), least))
    for at in np.flatnonzero(odd.any(axis=0)):
        site, other = np.flatnonzero(odd[:, at]), usual[at]
        ours = f"{mean[site[0], at]:.3g} in {listed([str(sites[s]) for s in site])}"
        text = f"its mean is {ours} and {mean[other, at]:.3g} in {str(sites[other])!r}"
        yield _doubt(columns[at], f"{text}, so it may be in another unit.", UNIT_ADVICE)
    for at in np.flatnonzero(is_two.all(axis=0) & (coding == 0).any(0) & (coding == 1).any(0)):
        one, other = (sites[(coding[:, at] == start).argmax()] for start in (0, 1))
        advice = 'Say what they mean in a site file: values = { "2" = 0 }.'
        yield _doubt(columns[at], f"it is 0 or 1 in {one!r}, and 1 or 2 in {other!r}.", advice)


def doubt_spellings(files: Iterable[Mapping[str, Any]]) -> Iterator[Problem]:
    """Doubt a column whose categories in some files have nothing in common with the others'."""
    apart: dict[str, list[set[str]]] = {}
    for file in files:
        for name, levels in (file["categories"] | file["label_categories"]).items():
            sets = apart.get(name, [])
            joined = set(levels).union(*(one for one in sets if one & set(levels)))
            apart[name] = [one for one in sets if not one & joined] + [joined] * bool(joined)
    for name, sets in apart.items():
        for ours, theirs in combinations(map(in_order, sets[:20]), 2):
            pairs = (sorted(map(str.lower, p), key=len) for p in product(ours[:50], theirs[:50]))
            is_short = any(a.isalpha() and b[len(a) + 2 :] and b.startswith(a) for a, b in pairs)
            if is_short or (len(ours) == len(theirs) > 1 and not look_alikes(ours + theirs)):
                text = f"it holds {listed(ours)} in one file and {listed(theirs)} in another."
                yield _doubt(name, text, _SAME_ADVICE)
                break
