"""Writing numbers, under a header of users' names, as a table that a spreadsheet opens safely."""

import csv
import gzip
import re
import sys
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from skfedfs._utils import Matrix, dense
from skfedfs._writing import as_text_cell, atomic_path, check_outputs, quoting_for
from skfedfs.cli._output import note
from skfedfs.tables import plain_name

_BLOCK_CELLS = 2**18
_SIGNED = re.compile(r"[-+][0-9]+(\.[0-9]+)?")
_OTHER_FORMATS = (
    *(".arff", ".mat", ".parquet", ".svm", ".svmlight", ".libsvm"),
    *(".dta", ".sav", ".jsonl", ".xls", ".xlsx", ".json", ".npy", ".npz"),
    *(".zip", ".bz2", ".xz", ".zst"),
)


def check_table_path(path: str | None, inputs: list[str | None]) -> None:
    """Refuse, before any work, a path that is an input or that promises another format."""
    if path is not None:
        check_outputs([(path, None)], inputs)
        if Path(path.lower().removesuffix(".gz")).suffix in _OTHER_FORMATS:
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
    with (
        atomic_path(path, private=True) as scratch,
        opener(scratch, "wt", encoding=encoding, newline="") as file,
    ):
        _write(file, header, blocks, ids, delimiter)
    note(f"Wrote {blocks[0].shape[0]} rows of {len(header)} columns to {output}.")


def _write(file: TextIO, header: list[str], blocks: list[Matrix], ids: Any, delimiter: str) -> None:
    quoting = quoting_for("".join(header))
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n", quoting=quoting)
    writer.writerow(map(as_text_cell, header))
    step, is_odd = max(1, _BLOCK_CELLS // len(header)), re.compile(f'[{delimiter}"\r\n]').search
    for start in range(0, blocks[0].shape[0], step):
        rows = np.hstack([dense(block[start : start + step]) for block in blocks])
        form = delimiter.join(["%r"] * rows.shape[1]) + "\n"
        text = (form * len(rows) % tuple(rows.ravel().tolist())).replace("nan", "")
        text = text.replace(f".0{delimiter}", delimiter).replace(".0\n", "\n")
        lines = text.split("\n")[:-1]
        if ids is None:  # An empty line would be no row.
            file.writelines(f"{line}\n" if line else '""\n' for line in lines)
            continue
        # A spreadsheet runs no number as a formula, so an id such as -5 stays as it is.
        own = (
            one if _SIGNED.fullmatch(one) else as_text_cell(one)
            for one in ids[start : start + step]
        )
        cells = ('"' + one.replace('"', '""') + '"' if is_odd(one) else one for one in own)
        file.writelines(f"{a}{delimiter}{b}\n" for a, b in zip(cells, lines, strict=True))
