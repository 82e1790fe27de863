"""The text of a file, compressed or not."""

import codecs
import gzip
import re
import zipfile
from functools import partial
from pathlib import Path

from skfedfs._advice import option
from skfedfs.tables import _table
from skfedfs.tables._options import Options, items


def plain_name(path: Path) -> Path:
    """Return the file's name without a final ``.gz`` or ``.zip``."""
    return Path(path.stem if path.suffix.lower() in (".gz", ".zip") else path.name)


def decode(path: Path, content: bytes, encoding: str | None = None) -> tuple[str, str]:
    """Return the text and its encoding. A byte-order mark overrules `encoding`."""
    from bs4 import UnicodeDammit

    wanted = [encoding] if encoding else ["utf-8", "cp1252"]
    found = UnicodeDammit(content or b" ", user_encodings=wanted)
    allowed = map(found.find_codec, [*wanted, found.detector.sniffed_encoding or ""])
    if found.original_encoding not in allowed or found.contains_replacement_characters:
        raise ValueError(
            f"{path} is not a text file in {encoding or 'UTF-8 or Windows-1252'}. If it is text, "
            f"name its encoding, as in {option('encoding', 'mac-roman')}."
        )
    return found.unicode_markup or "", found.original_encoding or ""


def read_text(path: Path, content: bytes, options: Options) -> tuple[str, str]:
    """Do what `decode` does, with plain line ends. Skipped lines are emptied, and still count."""
    try:
        "".encode(codecs.lookup(options.encoding or "utf-8").name)  # hex, say, is not for text
    except LookupError as error:
        raise ValueError(f"{option('encoding', options.encoding)} is not a known one.") from error
    text, found = decode(path, content, options.encoding)
    # Joined files carry a byte-order mark each, and DOS programs end a file with Ctrl-Z.
    text = text.replace("\ufeff", "").rstrip("\x1a\0")
    if "\0" in text:
        raise ValueError(
            f"{path} is not a text file, for it holds a NUL character. For UTF-16 without a "
            f"byte-order mark, give {option('encoding', 'utf-16-le')}."
        )
    if not text or text.isspace():
        raise ValueError(f"{path} is empty.")
    if "\r" in text:
        text = re.sub("\r\n?", "\n", text.replace("\r\n", "\n"))
    if items(options.skip_lines):
        text = "\n".join(skip(path, text.split("\n"), options, ""))
    return text, found


def skip(path: Path, lines: list, options: Options, empty: object) -> list:
    """Empty the lines that `skip_lines` names."""
    for number in items(options.skip_lines):
        if not 1 <= number <= len(lines):
            raise ValueError(f"{option('skip_lines')} holds {number}, but {path} has no such line.")
        lines[number - 1] = empty
    return lines


def unpack(path: Path, head: bytes) -> tuple[bytes, Path]:
    """Return the content of a file, of its gzip stream or of the one file in it, with its name."""
    name, most = plain_name(path), _table.MAX_BYTES
    blocks, size = [], path.stat().st_size
    if head.startswith((b"\x1f\x8b", b"PK")):
        with _table.damaged(path, "a damaged or incomplete gzip or zip file"):
            members = [] if head[0] == 0x1F else zipped_files(path)
        if len(members) > 1:
            raise ValueError(f"{path} holds {len(members)} files. Unpack the one with the table.")
        with _table.damaged(path, "a damaged or incomplete gzip or zip file"):
            name, size = Path(members[0]) if members else name, 0
            with zipfile.ZipFile(path).open(members[0]) if members else gzip.open(path) as stream:
                for block in iter(partial(stream.read, 1 << 22), b""):
                    blocks.append(block)
                    if (size := size + len(block)) > most:
                        break
    elif size <= most:
        blocks = [path.read_bytes()]
    if size > most:
        raise ValueError(f"{path} is over the limit of {most:,} bytes. Split it, or use Parquet.")
    return b"".join(blocks), name


def zipped_files(path: Path) -> list[str]:
    """List what an archive holds, without its folders and what macOS adds."""
    with zipfile.ZipFile(path) as archive:
        return [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MAC)", name)]
