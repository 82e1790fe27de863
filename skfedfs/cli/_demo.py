"""``skfedfs demo``: a whole study with each selector, on one data set."""

import argparse
from typing import Any

from skfedfs.cli import _files
from skfedfs.cli._commands import add_command


def register(subparsers: Any) -> None:
    """Add the command."""
    parser = add_command(
        subparsers,
        "demo",
        _run,
        "run a whole study on the digits, or on a file",
        "It deals the rows out to five skewed clients. With each selector they scale, select and "
        "train a logistic model without pooling a row. Test metrics are printed beside those of "
        "all features, random features, and each client alone.",
    )
    parser.add_argument("file", nargs="?", metavar="FILE")
    parser.add_argument("-k", type=int, help="columns to keep; default: a quarter, at most 50")
    parser.add_argument("--seed", type=int, default=0, help="the random state; default: 0")
    _files.add_file_arguments(parser)


def _run(args: argparse.Namespace) -> None:
    from skfedfs.cli._demo_study import run_demo

    run_demo(args)
