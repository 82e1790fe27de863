"""Writing a small table of numbers and users' names, so that a spreadsheet opens it safely."""

import os
import sys
from pathlib import Path

import pandas as pd

from skfedfs._writing import as_text_cell, atomic_path, quoting_for
from skfedfs.tables import plain_name


def write_frame(frame: pd.DataFrame, path: str | os.PathLike[str] | None) -> None:
    """Write CSV, or TSV or either with gzip if the name says so. None is the standard output."""
    frame = frame.map(lambda cell: as_text_cell(cell) if isinstance(cell, str) else cell)
    text = frame.to_csv(lineterminator="\n")
    form = {"index": False, "lineterminator": "\n", "quoting": quoting_for(text)}
    if path is None:
        frame.to_csv(sys.stdout, **form)
        return
    delimiter = "\t" if plain_name(Path(path)).suffix.lower() == ".tsv" else ","
    # Spreadsheets take a file for UTF-8 only if it starts with the mark.
    encoding = "utf-8" if text.isascii() else "utf-8-sig"
    with atomic_path(path) as scratch:
        frame.to_csv(scratch, sep=delimiter, encoding=encoding, **form)
