"""Notes to the user, beside a command's result."""

import sys
from typing import Any


def note(message: str) -> None:
    """Tell the user something that is not part of the result."""
    print(printable(message), file=sys.stderr)


def note_what_was_read(data: Any, name: str | None = None) -> None:
    """Say briefly what was read from files."""
    from skfedfs.tables import summarize

    for line in summarize(data):
        note(f"{name}: {line}" if name else line)


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot break a line or steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
