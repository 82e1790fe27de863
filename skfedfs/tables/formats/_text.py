"""The text of a file, compressed or not."""

import codecs
import gzip
import re
import zlib
from pathlib import Path
from typing import Any

import webencodings
from charset_normalizer import from_bytes

from skfedfs._advice import option
from skfedfs.tables import _table
from skfedfs.tables._options import Options, items

# A table is no prose, so it is judged by whether it decodes, and not by how it looks.
_USUAL_ENCODINGS: dict[str, Any] = {
    "cp_isolation": ["utf_8", "utf_16", "utf_32", "cp1252"],
    "threshold": float("inf"),
    "steps": 1,
    "chunk_size": 1,
    "preemptive_behaviour": False,
}


def plain_name(path: Path) -> Path:
    """Return the file's name without a final ``.gz``."""
    return Path(path.stem if path.suffix.lower() == ".gz" else path.name)


def decode(path: Path, content: bytes, encoding: str | None = None) -> tuple[str, str | None]:
    """Return the text, and the encoding that the library found if it had to find one.

    A byte-order mark overrules `encoding`, which may be meant for the other files of a list.
    """
    try:
        # webencodings knows no UTF-32, and would take its mark for that of UTF-16.
        if encoding is not None and (codec := codecs.lookup(encoding)).name != "utf-32":
            "".encode(encoding)  # Refuses a codec that is not for text, such as hex.
            given = webencodings.Encoding(encoding, codec)
            return webencodings.decode(content, given, errors="strict")[0], None
        found = from_bytes(content, **_USUAL_ENCODINGS)[0]
        return str(found), found.encoding
    except IndexError:
        raise _not_text(path) from None
    except LookupError as error:
        raise ValueError(f"{option('encoding', encoding)} is not a known encoding.") from error
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text ({error}). Give the right {option('encoding')}."
        ) from error


def read_text(path: Path, options: Options) -> tuple[str, str | None]:
    """Do what `decode` does, with plain line ends. Skipped lines are emptied, and still count."""
    text, found = decode(path, _read_bytes(path), options.encoding)
    # Joined files carry a byte-order mark each, and DOS programs end a file with Ctrl-Z.
    text = text.replace("\ufeff", "").rstrip("\x1a\0")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise _not_text(f"{path}, whose line {line} holds a NUL character,")
    if not text or text.isspace():
        raise ValueError(f"{path} is empty.")
    if "\r" in text:
        text = re.sub("\r(?:\r?\n)?", "\n", text)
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


def _not_text(path: Path | str) -> ValueError:
    return ValueError(
        f"{path} is not a text file in UTF-8, Windows-1252, or UTF-16 with a byte-order mark. Name "
        f"any other with {option('encoding')}, such as {option('encoding', 'mac-roman')}. "
        "Workbooks, MATLAB and Parquet files are read too."
    )


def _read_bytes(path: Path) -> bytes:
    size, blocks = path.stat().st_size, []
    with path.open("rb") as file:
        if size <= _table.MAX_BYTES and not file.peek(2).startswith(b"\x1f\x8b"):
            return path.read_bytes()
        stream, size = gzip.GzipFile(fileobj=file), size if size > _table.MAX_BYTES else 0
        try:
            while size <= _table.MAX_BYTES and (block := stream.read(1 << 22)):
                blocks.append(block)
                size += len(block)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} is a damaged or incomplete gzip file: {error}.") from error
    if size > _table.MAX_BYTES:
        raise ValueError(
            f"{path} holds more text than the limit of {_table.MAX_BYTES:,} bytes. "
            "Split it, or save it as Parquet."
        )
    return b"".join(blocks)
