"""Writing numbers, under a header of users' names, as a table that a spreadsheet opens safely."""

import csv
import gzip
import math
import sys
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from skfedfs._utils import Matrix, as_text_cell, atomic_path, dense
from skfedfs.cli._options import check_output
from skfedfs.cli._output import note
from skfedfs.tables import plain_name

_BLOCK_CELLS = 2**18
_OTHER_FORMATS = (
    *(".arff", ".mat", ".parquet", ".svm", ".svmlight", ".libsvm"),
    *(".xls", ".xlsx", ".json", ".npy", ".npz", ".zip", ".bz2", ".xz", ".zst"),
)


def check_table_path(path: str | None, inputs: list[str]) -> None:
    """Refuse, before any work, a path that is an input or that promises another format."""
    if path is not None:
        check_output(path, inputs)
        if plain_name(Path(path)).suffix.lower() in _OTHER_FORMATS:
            raise ValueError(f"Cannot write {path}: the output is text. Use .csv or .tsv.")


def write_table(
    output: str | None, header: list[str], blocks: list[Matrix], ids: Any = None
) -> None:
    """Write matrices side by side, after a column of `ids` if given, to a file or to stdout."""
    if output is None:
        _write(sys.stdout, header, blocks, ids, ",")
        return
    path = Path(output)
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    delimiter = "\t" if plain_name(path).suffix.lower() == ".tsv" else ","
    # Spreadsheets take a file for UTF-8 only if it starts with the mark.
    text = "".join([*header, *map(str, () if ids is None else ids)])
    encoding = "utf-8" if text.isascii() else "utf-8-sig"
    with atomic_path(path) as scratch, opener(scratch, "wt", encoding=encoding, newline="") as file:
        _write(file, header, blocks, ids, delimiter)
    note(f"Wrote {blocks[0].shape[0]} rows of {len(header)} columns to {output}.")


def _write(file: TextIO, header: list[str], blocks: list[Matrix], ids: Any, delimiter: str) -> None:
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    writer.writerow(map(as_text_cell, header))
    step = max(1, _BLOCK_CELLS // len(header))
    for start in range(0, blocks[0].shape[0], step):
        rows = np.hstack([dense(block[start : start + step]) for block in blocks])
        for at, row in enumerate(rows.tolist(), start):
            lead = [] if ids is None else [as_text_cell(str(ids[at]))]
            writer.writerow([*lead, *map(_cell, row)])


def _cell(value: float) -> str:
    return "" if math.isnan(value) else repr(value).removesuffix(".0")
