"""Telling a file's format, and calling its reader."""

import re
import warnings
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from skfedfs._advice import option
from skfedfs.tables._options import Options
from skfedfs.tables._table import Table, damaged
from skfedfs.tables.formats._arff import read_arff
from skfedfs.tables.formats._delimited import read_csv
from skfedfs.tables.formats._frames import read_frame, read_json, read_labelled, read_parquet
from skfedfs.tables.formats._matlab import read_matlab
from skfedfs.tables.formats._svmlight import read_svmlight
from skfedfs.tables.formats._text import decode, skip, unpack, zipped_files
from skfedfs.tables.formats._workbook import DAMAGED, read_workbook

_SVMLIGHT_ROW = re.compile(r"(?:[-+0-9][-+0-9., ]*\s)?(?:qid:\d+\s+)?\d+:[-+.\w]+(?:\s|$)")
_REFUSED = {
    rb"\x80[\x02-\x05]": "a pickle, which is never loaded because it can run code. Use Parquet",
    rb"\xfd7zXZ|BZh91AY|\x28\xb5\x2f\xfd": "compressed, but not by gzip or zip. Unpack it first",
    rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]": "in R's own format. Save the table with write.csv",
}
#: The formats that are not text, by how a file starts.
_BINARY = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "xlsx",
    rb"MATLAB .*MAT-file": "mat",
    rb"PAR1\x15": "parquet",
    rb"<stata_dta>|[h-s][\x01\x02]\x01": "dta",
    rb"\$FL[23]@": "sav",
    rb"\0{12}\xc2\xea\x81\x60": "sas7bdat",
    rb"HEADER RECORD\*{7}LIB": "xport",
}


def read_table(source: Any, options: Options) -> Table:
    """Read a frame, or a file by its first bytes and its extension, or else by its first lines."""
    table = _read(source, options) if isinstance(source, Path) else read_frame(source)
    if not table.n_rows:
        why = "".join(f" On line {p.lines[0]} {p.text} {p.advice}" for p in table.problems[:1])
        raise ValueError(f"{table.path} has no rows of data.{why}")
    return table


def _binary(path: Path, head: bytes) -> str | None:
    for what in (what for start, what in _REFUSED.items() if re.match(start, head)):
        raise ValueError(f"{path} is {what}.")
    usual = suffix if (suffix := path.suffix.lower()[1:]) in ("mat", "parquet", "por") else None
    return next((kind for start, kind in _BINARY.items() if re.match(start, head)), usual)


def _read(path: Path, options: Options, is_packed: bool = False) -> Table:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the files in it.")
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist, or is not a regular file.")
    with path.open("rb") as file:
        kind = _binary(path, head := file.read(128))
    with damaged(path, DAMAGED):
        if head[:3] == b"PK\x03" and not any(
            n[-4:] in (".xml", ".bin") for n in zipped_files(path)
        ):
            kind = None
    if kind in ("xlsx", "mat"):
        return (read_workbook if kind == "xlsx" else read_matlab)(path, options)
    if kind:
        return read_parquet(path) if kind == "parquet" else read_labelled(path, kind)
    content, name = unpack(path, head)
    if not is_packed and _binary(path.with_name(name.name), content[:128]):
        with TemporaryDirectory() as folder:  # The libraries want a file.
            (inner := Path(folder, name.name)).write_bytes(content)
            table = _read(inner, options, is_packed=True)
        table.path, table.problems = path, [p._replace(source=str(path)) for p in table.problems]
        return table
    lines, encoding = decode(path, content, options.encoding)
    del content
    table = _read_text(path, skip(path, lines, options), name.suffix.lower(), options)
    if encoding == "cp1252" and not options.encoding:
        advice = f"If names look wrong, give {option('encoding')}."
        warnings.warn(f"{path} is not UTF-8, so it is read as Windows-1252. {advice}", stacklevel=2)
        table.decide("One row can decide how all words are spelt.", "encoding", encoding)
    return table


def _read_text(path: Path, lines: list[str], suffix: str, options: Options) -> Table:
    if not any(map(str.strip, lines)):
        raise ValueError(f"{path} is empty.")
    starts = (line[:10_000].strip() for line in lines)
    first = list(islice((line for line in starts if line and line[0] not in "%#"), 20)) or [""]
    if suffix == ".arff" or first[0].lower().startswith("@relation"):
        return read_arff(path, lines)
    if suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\[?\s*\{\s*"', "".join(first)):
        return read_json(path, lines)
    may_be = suffix not in (".csv", ".tsv") and not re.match(r"[^\W\d]", first[0])
    if suffix in (".svm", ".svmlight", ".libsvm") or (
        may_be and any(map(_SVMLIGHT_ROW.match, first))
    ):
        return read_svmlight(path, lines)
    return read_csv(path, lines, options)
