"""Telling a file's format, and calling its reader."""

import re
import warnings
from itertools import islice
from pathlib import Path

from skfedfs._advice import option
from skfedfs.tables._options import Options
from skfedfs.tables._table import Table
from skfedfs.tables.formats._arff import read_arff
from skfedfs.tables.formats._delimited import read_csv
from skfedfs.tables.formats._matlab import read_matlab
from skfedfs.tables.formats._parquet import read_parquet
from skfedfs.tables.formats._svmlight import read_svmlight
from skfedfs.tables.formats._text import plain_name, read_text
from skfedfs.tables.formats._workbook import read_workbook

_SVMLIGHT_ROW = re.compile(r"(?:[-+0-9][-+0-9., ]*\s)?(?:qid:\d+\s+)?\d+:[-+.\w]+(?:\s|$)")
_REFUSED = {
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): (
        "a pickle, which is never loaded because it can run code. Save the table as Parquet"
    ),
    (b"\xfd7zXZ", b"BZh91AY", b"\x28\xb5\x2f\xfd"): "compressed, but not by gzip. Unpack it first",
}


def read_table(path: Path, options: Options) -> Table:
    """Read a file by its first bytes and its extension, or else by its first lines."""
    if not path.is_file():
        if path.is_dir():
            raise IsADirectoryError(f"{path} is a folder. Give the files in it.")
        raise FileNotFoundError(f"{path} does not exist, or is not a regular file.")
    with path.open("rb") as file:
        head = file.read(128)
    for marks, what in _REFUSED.items():
        if head.startswith(marks):
            raise ValueError(f"{path} is {what}.")
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        table = read_workbook(path, options)
    elif path.suffix.lower() == ".mat" or (head.startswith(b"MATLAB ") and b"MAT-file" in head):
        table = read_matlab(path, options)
    elif path.suffix.lower() == ".parquet" or head.startswith(b"PAR1\x15"):
        table = read_parquet(path)
    else:
        table = _read_text_table(path, options)
    if not table.n_rows:
        raise ValueError(f"{path} has no rows of data.")
    table.departures = options.departures
    return table


def _read_text_table(path: Path, options: Options) -> Table:
    content, encoding = read_text(path, options)
    if encoding == "cp1252":
        warnings.warn(
            f"{path} is not UTF-8, so it is read as Windows-1252. If names look wrong, give "
            f"{option('encoding')}.",
            stacklevel=2,
        )
    suffix = plain_name(path).suffix.lower()
    lines = (line[0].strip()[:10_000] for line in re.finditer(".+", content))
    first = list(islice((text for text in lines if text and text[0] not in "%#"), 20))
    if suffix == ".arff" or (first and first[0].lower().startswith("@relation")):
        table = read_arff(path, content.split("\n"))
    elif suffix in (".svm", ".svmlight", ".libsvm") or (
        suffix not in (".csv", ".tsv")
        and not any(re.match("[^\\W\\d]", text) for text in first[:1])
        and any(_SVMLIGHT_ROW.match(text) for text in first)
    ):
        table = read_svmlight(path, content.split("\n"))
    else:
        table = read_csv(path, content.encode(), options)
    table.encoding = encoding
    return table
