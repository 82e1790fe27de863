"""Parses the command line, and turns errors and warnings into single lines."""

import argparse
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

from skfedfs._advice import wording
from skfedfs._version import __version__
from skfedfs.cli import (
    _check,
    _compare,
    _demo,
    _disclosure,
    _select,
    _site,
    _sites,
    _transform,
    _validate,
)
from skfedfs.cli._options import as_flag, with_flags

_COMMANDS = (_demo, _check, _select, _transform, _validate, _compare, _sites, _site, _disclosure)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # A shortened flag would stop working as soon as a later version adds a similar one.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"skfedfs: error: {message} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    try:
        return _run(argv)
    except KeyboardInterrupt:
        _say("error", "interrupted")
        return 130


def _run(argv: Sequence[str] | None) -> int:
    parser = _Parser(prog="skfedfs", description="Federated multi-label feature selection.")
    parser.add_argument("--version", action="version", version=f"skfedfs {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.register(subparsers)
    args = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack a column name's letters
        sys.stdout.reconfigure(errors="backslashreplace")

    with warnings.catch_warnings(), wording(as_flag):
        warnings.showwarning = partial(_warn, set())
        try:
            status = args.run(args) or 0
            sys.stdout.flush()
        except BrokenPipeError:  # the reader, such as head, has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except Exception as error:
            if os.environ.get("SKFEDFS_TRACEBACK"):
                raise
            _say("error", _describe(error))
            return 1
    return status


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ValueError | OSError | RuntimeError | ImportError | MemoryError):
        return str(error) or type(error).__name__
    return f"{type(error).__name__}: {error} (set SKFEDFS_TRACEBACK=1 to see where)"


def _warn(said: set[str], message: Any, *_: Any, **__: Any) -> None:
    """Show a warning, unless another fold gave the same one but for its percentages."""
    if (gist := re.sub(r"\d+%", "", str(message))) not in said:
        said.add(gist)
        _say("warning", str(message))


def _say(kind: str, message: str) -> None:
    """Print a message on one line, or a line for each of its doubts, which end in a full stop."""
    for line in re.split(r"(?<=\.)\n(?=\S)", message) if kind == "error" else [message]:
        print(f"skfedfs: {kind}: {with_flags(' '.join(line.split()))}", file=sys.stderr)
