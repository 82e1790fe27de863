"""The text of a file, compressed or not."""

import gzip
import re
import zipfile
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from skfedfs._advice import option
from skfedfs.tables import _table
from skfedfs.tables._options import Options, items


def plain_name(path: Path) -> Path:
    """Return the file's name without a final ``.gz`` or ``.zip``."""
    return Path(path.stem if path.suffix.lower() in (".gz", ".zip") else path.name)


def decode(path: Path, content: bytes, encoding: str | None = None) -> tuple[list[str], str]:
    """Return the lines of a text, and its encoding. A byte-order mark overrules `encoding`."""
    from bs4 import UnicodeDammit

    wanted = [encoding] if encoding else ["utf-8", "cp1252"]
    found = UnicodeDammit(content or b" ", user_encodings=wanted)
    # Joined files carry a byte-order mark each, and DOS programs end a file with Ctrl-Z.
    text = (found.unicode_markup or "").replace("\ufeff", "").rstrip("\x1a\0")
    allowed = map(found.find_codec, [*wanted, found.detector.sniffed_encoding or ""])
    is_guess = found.original_encoding not in allowed or found.contains_replacement_characters
    if is_guess or "\0" in text:
        advice = f"If it is text, name its encoding, as in {option('encoding', 'utf-16-le')}."
        raise ValueError(f"{path} is not a text file in {' or '.join(wanted)}. {advice}")
    lines = text.split("\n")
    if "\r" in text:
        for at, line in enumerate(lines):  # in place, so that memory is used again
            lines[at] = line.rstrip("\r")
        lines = "\r".join(lines).split("\r") if any("\r" in line for line in lines) else lines
    return lines, found.original_encoding or ""


def skip(path: Path, lines: list, options: Options, empty: Any = "") -> list:
    """Empty the lines that `skip_lines` names, so that they still count."""
    for number in items(options.skip_lines):
        if not 1 <= number <= len(lines):
            raise ValueError(f"{option('skip_lines')} holds {number}, but {path} has no such line.")
        lines[number - 1] = empty
    return lines


def unpack(path: Path, head: bytes) -> tuple[bytes, Path]:
    """Return the content of a file, of its gzip stream or of the one file in it, with its name."""
    name, most, content = plain_name(path), _table.MAX_BYTES, b""
    if head.startswith((b"\x1f\x8b", b"PK\x03")):
        with _table.damaged(path, "a damaged or incomplete gzip or zip file"):
            if len(members := [] if head[0] == 0x1F else zipped_files(path)) > 1:
                raise ValueError(f"{path} holds {len(members)} files. Unpack the one to be read.")
            name = Path(members[0]) if members else name
            with zipfile.ZipFile(path).open(members[0]) if members else gzip.open(path) as stream:
                blocks = iter(partial(stream.read, 1 << 22), b"")
                content = b"".join(islice(blocks, (most >> 22) + 1))
    elif path.stat().st_size <= most:
        content = path.read_bytes()
    if max(len(content), path.stat().st_size) > most:
        raise ValueError(f"{path} is over the limit of {most:,} bytes. Split it, or use Parquet.")
    return content, name


def zipped_files(path: Path) -> list[str]:
    """List what an archive holds, without its folders and what macOS adds."""
    with zipfile.ZipFile(path) as archive:
        return [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MAC)", name)]
