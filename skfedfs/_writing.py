"""Writing files safely: whole or not at all, never over another kind, and with text as text."""

import csv
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from skfedfs._file_kinds import kind_of

# Text that is guarded already matches too, so that guarding can always be undone.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")


def writable_path(path: str | os.PathLike[str]) -> Path:
    """Resolve `path`, or say why no file can be written there."""
    if is_stream(target := Path(path).expanduser().absolute()):
        return target
    target = target.resolve()
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"Cannot write {path}: its folder is read-only.")
    return target


def require_replaceable(path: str | os.PathLike[str], kind: str | bytes) -> None:
    """Refuse a path whose file is not of this kind, as `kind_of` tells them apart."""
    target = writable_path(path)
    if is_stream(target) or not target.exists() or not target.stat().st_size:
        return
    if (found := kind_of(target)) != kind:
        wanted = kind if isinstance(kind, str) else "a table with the same header"
        known = f"{found}, and " if isinstance(found, str) else ""
        raise FileExistsError(
            f"Will not write over {path}, which is {known}not {wanted}. Give another path, or "
            "remove that file first."
        )


def check_outputs(outputs: Iterable[tuple[Any, str | None]], inputs: Iterable[Any]) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace too much.

    Each output is a path or None, with its kind if that is known. Only paths among `inputs` count.
    """
    read = [Path(one).expanduser() for one in inputs if isinstance(one, str | os.PathLike)]
    taken: dict[Path, str] = {}
    for path, kind in outputs:
        if path is None:
            continue
        if (target := writable_path(path)) in taken:
            raise ValueError(f"Will not write over {path}: {taken[target]} goes to the same file.")
        if target.exists() and any(file.exists() and target.samefile(file) for file in read):
            raise ValueError(f"Will not write over {path}, which is also an input.")
        if kind is not None:
            require_replaceable(path, kind)
        taken[target] = kind or "another output"


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write UTF-8, whole or not at all."""
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


@contextmanager
def atomic_path(path: str | os.PathLike[str], *, private: bool = False) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block ends without an error.

    A file of another kind than the new one is never replaced. A pipe or a device, such as
    ``/dev/stdout``, is written to. A `private` file can be read by its owner alone.
    """
    target = writable_path(path)
    beside = None if (stream := is_stream(target)) else target.parent
    with tempfile.TemporaryDirectory(dir=beside, prefix=".skfedfs-") as folder:
        scratch = Path(folder) / target.name
        yield scratch
        if stream:
            with scratch.open("rb") as source, target.open("ab") as sink:
                shutil.copyfileobj(source, sink)
            return
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            require_replaceable(path, kind_of(scratch))
            scratch.chmod(target.stat().st_mode)
        if private:
            scratch.chmod(0o600)
        scratch.replace(target)


def is_stream(path: str | os.PathLike[str]) -> bool:
    """Tell whether `path` is a pipe or a device."""
    path = Path(path).expanduser().absolute()
    # /dev/stdout may stand for a regular file, which the shell holds open.
    special = not path.is_file() or path.parent.as_posix() in ("/dev", "/dev/fd", "/proc/self/fd")
    return special and path.exists() and not path.is_dir()


def as_text_cell(text: str) -> str:
    """Guard text for a CSV file, so that a spreadsheet does not run it as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def quoting_for(text: str) -> Any:
    """Choose how to quote a CSV file with this text. Python leaves a carriage return bare."""
    return csv.QUOTE_NONNUMERIC if "\r" in text else csv.QUOTE_MINIMAL


def from_text_cell(cell: str) -> str:
    """Undo `as_text_cell`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell
