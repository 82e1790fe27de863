"""Multi-label svmlight: ``1,4 0:0.5 7:2`` is a row with labels 1 and 4 and two entries."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_svmlight_file

from skfedfs.tables._matrix import to_csr
from skfedfs.tables._names import quoted
from skfedfs.tables._table import MAX_COLUMNS, Cells, Table, check_size

_SIZES = re.compile(r"([0-9]{1,30})\s+([0-9]{1,30})\s+([0-9]{1,30})")


def read_svmlight(path: Path, lines: list[str]) -> Table:
    """Read the rows. Column ``j`` of the file is named ``xj``, whether it counts from 0 or 1."""
    texts = [line.partition("#")[0].strip() for line in lines]
    # One blank is how scikit-learn writes a row with no label and no entry.
    rows = [(n, t) for n, t in enumerate(texts, 1) if t or (lines[n - 1] == " " and n < len(lines))]
    # The Extreme Classification Repository starts its files with "rows columns labels".
    sizes = _SIZES.fullmatch(rows[0][1]) if rows else None
    if sizes:
        place = f"{path}, line {rows.pop(0)[0]}"
        check_size(place, int(sizes[1]), max(int(sizes[2]), int(sizes[3])), 0)
        if int(sizes[1]) != len(rows):
            raise ValueError(f"{place} declares {sizes[1]} rows, but {len(rows)} follow.")

    filled = [at for at, (_, text) in enumerate(rows) if text]
    X, labels = _parse(path, [rows[at] for at in filled])
    at_row = np.repeat(filled, np.diff(X.indptr))
    first, end = (int(X.indices.min() > 0), int(X.indices.max()) + 1) if X.nnz else (0, 0)
    if X.nnz:
        check_size(f"{path}, line {rows[at_row[X.indices.argmax()]][0]}", 0, end)
    if sizes:
        first, end = (1, end) if first and end > int(sizes[2]) else (0, max(end, int(sizes[2])))
    tags, spelt = [""] * len(rows), {one: f"{one:.0f}" for one in set().union(*labels)}
    broken = {one for one in spelt if one % 1}
    for at, found in zip(filled, labels, strict=True):
        if broken and broken.intersection(found):
            raise ValueError(f"{path}, line {rows[at][0]}: labels must be whole numbers.")
        tags[at] = ",".join(map(spelt.__getitem__, found))
    table = Table(path, [*(f"x{j}" for j in range(first, end)), "labels"], len(rows), numbered=True)
    table.numbers = to_csr(X.data, at_row, X.indices - first, (len(rows), end - first + 1))
    table.columns, table.lines = {end - first: Cells.of(tags)}, [number for number, _ in rows]
    table.own_labels, table.aside = "labels", {end - first}
    return table


def _parse(path: Path, rows: list[tuple[int, str]]) -> Any:
    """Call scikit-learn's parser. It names no line, so halve the rows until the bad one is left."""
    text = re.sub(r",[ \t]+", ",", "\n".join(text for _, text in rows))
    try:
        return load_svmlight_file(io.BytesIO(text.encode()), multilabel=True, zero_based=True)
    except ValueError as error:
        cause = f"is not an svmlight row such as '1,4 0:0.5 7:2' ({str(error).rstrip('.')})"
    except OverflowError:
        cause = f"has a column number outside the limit of {MAX_COLUMNS:,}"
    for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]) if len(rows) > 1 else ():
        _parse(path, half)
    raise ValueError(f"{path}, line {rows[0][0]}: {quoted(rows[0][1])} {cause}.")
