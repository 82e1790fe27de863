"""Telling whether two runs' rows differ by just a few, from a record that holds no row.

A *view* is one column, or all columns as whole rows. Each of its entries becomes a token under the
site's private key, and a token is added to one of a fixed number of buckets. Equal values get
different tokens, so without the key the buckets are noise. Between two runs, each entry that came
or went changes one bucket. Columns have views of their own, so that the same patients are known
again among other columns or labels, and in any order.
"""

import base64
import hmac
from statistics import median_low
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from scipy import sparse
from sklearn.utils import Bunch

from skfedfs._rows import blocks
from skfedfs._utils import Array, Matrix, dense

#: The number of rows and, by a keyed name, each view's buckets and whether its values are varied.
Fingerprint: TypeAlias = dict[str, Any]

_MOST_COLUMNS = 32
#: Buckets for each row of `least`, in a column's view and in that of whole rows.
_BUCKETS, _ROW_BUCKETS = 16, 256
_MOST_BUCKETS = 2**16
#: With this many times `least` different values, other patients do not look alike by chance.
_VARIED = 3
_BUCKET = np.dtype("<u2")


def fingerprint(data: Bunch, secret: bytes, least: int) -> Fingerprint:
    """Summarise a loaded file finely enough to count differences of up to `least` rows."""
    tables = [(data.data, data.feature_names), (data.target, data.target_names)]

    def key_of(*words: str) -> bytes:
        return hmac.digest(secret, repr(["skfedfs rows", *map(str, words)]).encode(), "sha256")

    def view(values: Array, n_buckets: int, *name: str) -> tuple[str, list[Any]]:
        buckets, n_values = _buckets(values, key_of("tokens", *name), n_buckets * least)
        text = base64.b64encode(buckets.tobytes()).decode()
        return key_of("name", *name)[:8].hex(), [text, n_values >= _VARIED * least]

    places = {name: (matrix, j) for matrix, names in tables for j, name in enumerate(names)}
    columns: dict[str, list[Any]] = {}
    for name in sorted(places, key=key_of)[:_MOST_COLUMNS]:
        matrix, j = places[name]
        columns.update([view(_bits(dense(matrix[:, [j]]).ravel()), _BUCKETS, name)])
    rows = np.add(*(_row_numbers(matrix, names) for matrix, names in tables))
    whole = dict([view(rows, _ROW_BUCKETS, "", *sorted(places))])
    return {"n": len(rows), "whole": whole, "columns": columns}


def differ_by_few(one: Fingerprint, other: Fingerprint, least: int) -> bool:
    """Tell whether the rows behind two fingerprints differ by fewer than `least`, but not by 0."""
    gap = abs(one["n"] - other["n"])

    def distances(part: str) -> list[tuple[float, bool]]:
        ours, theirs = one.get(part, {}), other.get(part, {})
        return [
            (_distance(ours[name][0], theirs[name][0], gap), ours[name][1])
            for name in ours.keys() & theirs.keys()
        ]

    for distance, _ in (whole := distances("whole")):
        if distance < _VARIED * least:
            return 0 < distance < least
    # There are other columns now, or one was computed anew. The rest tell who the patients are.
    columns = distances("columns")
    varied = [distance for distance, is_varied in columns if is_varied]
    if varied and 0 < median_low(varied) < least:
        return True
    # If many rows have changed, a column of few values can keep nearly the same counts by chance.
    telling = varied if whole and varied else [distance for distance, _ in columns]
    return 0 < max([gap, *telling]) < least


def _distance(one: str, other: str, gap: int) -> float:
    """Count the entries that were added, removed or changed. A collision makes it one too few."""
    tables = [np.frombuffer(base64.b64decode(text), _BUCKET) for text in (one, other)]
    size = min(map(len, tables))
    ours, theirs = (table.reshape(-1, size).sum(axis=0, dtype=np.uint16) for table in tables)
    changed = int((ours != theirs).sum())
    return np.inf if 2 * changed > size else max(gap, (changed + gap + 1) // 2)


def _buckets(values: Array, key: bytes, n_buckets: int) -> tuple[Array, int]:
    """Add up the tokens of each value's first, second and later copies. Count the values too."""
    values, places = np.sort(values), np.arange(len(values), dtype=np.uint64)
    first = np.r_[True, values[1:] != values[:-1]][: len(values)]
    copies = places - np.maximum.accumulate(places * first)
    # No block occurs twice under a key, and AES on one block is a keyed random function.
    entries = np.column_stack([values, copies]).astype("<u8").tobytes()
    tokens = np.frombuffer(
        Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(entries), "<u4"
    )
    size = min(1 << (n_buckets - 1).bit_length(), _MOST_BUCKETS)
    sums = np.bincount(tokens[::4] % size, 1 + tokens[1::4] % (2**16 - 1), size)
    return (sums % 2**16).astype(_BUCKET), int(first.sum())


def _bits(values: Array) -> Array:
    """Spell numbers as integers, with one spelling for zero and one for NaN."""
    values = np.asarray(values, dtype=np.float64)
    return np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)


def _row_numbers(matrix: Matrix, names: list[str]) -> Array:
    """Give equal rows one number, whatever the order of the columns, and stored dense or not."""
    salts, numbers = pd.util.hash_array(np.array(names, dtype=object)), []
    for (block,) in blocks(matrix):
        if sparse.issparse(block):
            block = block.tocsr()
            cells = pd.util.hash_array(_bits(block.data) ^ salts[block.indices]) * (block.data != 0)
            totals = np.r_[np.uint64(0), np.cumsum(cells)][block.indptr]
            numbers.append(np.diff(totals))
        else:
            cells = pd.util.hash_array((_bits(block) ^ salts).ravel()).reshape(block.shape)
            numbers.append((cells * (block != 0)).sum(axis=1))
    return np.concatenate(numbers)
