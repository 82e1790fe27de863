"""A file of finished work: a header, then one JSON record per line."""

import json
import os
import zlib
from pathlib import Path
from typing import Any

from skfedfs._writing import write_text

_FORMAT = "skfedfs-comparison"
#: From version 2, each line has a checksum. Lines added to an older file have one too.
_VERSION = 2


class Checkpoint:
    """Records by key. The file only grows, so a kill can spoil no more than its last line."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.path = None if path is None else Path(path)
        self.records: dict[str, dict[str, Any]] = {}
        #: How many lines were left out as damaged.
        self.n_damaged = 0
        if self.path is None:
            return
        if self.path.is_dir():
            raise ValueError(f"The checkpoint {path} is a folder. Name a file.")
        if not self.path.exists() or self.path.stat().st_size == 0:
            write_text(self.path, json.dumps({"format": _FORMAT, "version": _VERSION}))
        with self.path.open("rb") as file:
            version = self._version(_parse(file.readline(1000)))
            for line in map(_parse, filter(bytes.strip, file)):
                if _is_whole(line, version):
                    self.records[line["key"]] = line["value"]
                else:
                    self.n_damaged += 1

    def add(self, records: dict[str, dict[str, Any]]) -> None:
        """Keep `records`, and return once they are on disk."""
        self.records.update(records)
        if self.path is None or not records:
            return
        # The line break comes first, so that a record never continues a torn one.
        text = "".join("\n" + json.dumps(_line(key, value)) for key, value in records.items())
        with self.path.open("ab") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())

    def _version(self, header: dict[str, Any]) -> int:
        if header.get("format") != _FORMAT:
            raise ValueError(f"{self.path} exists and is not a checkpoint. Name another file.")
        if header.get("version") not in range(1, _VERSION + 1):
            raise ValueError(
                f"{self.path} is a checkpoint of version {header.get('version')}, and this "
                f"skfedfs reads up to version {_VERSION}. Name another file."
            )
        return header["version"]


def _line(key: str, value: dict[str, Any]) -> dict[str, Any]:
    return {"key": key, "value": value, "crc": zlib.crc32(json.dumps([key, value]).encode())}


def _is_whole(line: dict[str, Any], version: int) -> bool:
    if not (isinstance(line.get("key"), str) and isinstance(line.get("value"), dict)):
        return False
    if version == 1 and len(line) == 2:
        return True
    return line.get("crc") == _line(line["key"], line["value"])["crc"]


def _parse(line: bytes) -> dict[str, Any]:
    try:
        value = json.loads(line)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
