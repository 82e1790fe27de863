"""``skfedfs transform``, ``predict`` and ``report``: using a saved result."""

import argparse
from functools import partial
from typing import Any

from skfedfs.cli import _files, _options
from skfedfs.cli._commands import add_command
from skfedfs.cli._output import note


def register(subparsers: Any) -> None:
    """Add the commands."""
    command = partial(add_command, subparsers)
    parser = command(
        "predict",
        _predict,
        "write each row's probabilities as CSV",
        "There is a column for each label, and a row for each row of FILE, which is read as the "
        "study's files were, unless flags say otherwise.",
    )
    _add_arguments(parser)
    parser.add_argument("--id", metavar="NAME", help="a column to copy, which names each row")
    parser.add_argument("--train", metavar="FILE", help="for ML-kNN: this site's labelled rows")

    parser = command(
        "transform",
        _transform,
        "write a file's selected columns as CSV",
        "They are found by name, and filled and scaled if the study did so. With --labels, the "
        "labels follow them as 0/1 columns. FILE is read as the study's files were, or for a "
        "selection alone by the flags and its dictionary.",
    )
    _add_arguments(parser)
    parser.add_argument("-k", type=int, help="keep this many columns instead of the saved number")

    parser = command(
        "report",
        _report,
        "write a saved study's evidence as one page",
        "A site's own copy of the result also shows what that site would get alone.",
    )
    parser.add_argument("result", metavar="JSON", help="a saved study")
    parser.add_argument("-o", "--output", required=True, metavar="HTML")


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", metavar="JSON", help="a saved result")
    parser.add_argument("file", metavar="FILE")
    parser.add_argument(
        "-o",
        "--output",
        metavar="CSV",
        help="or a .tsv, or either with .gz; default: standard output",
    )
    _files.add_file_arguments(parser)


def _predict(args: argparse.Namespace) -> None:
    from skfedfs.cli._apply import predict

    predict(args)


def _transform(args: argparse.Namespace) -> None:
    from skfedfs.cli._apply import transform

    transform(args)


def _report(args: argparse.Namespace) -> None:
    from skfedfs.io import load_pipeline
    from skfedfs.model_selection import save_report

    _options.check_output(args.output, [args.result])
    if not hasattr(result := load_pipeline(args.result), "evidence_"):
        raise ValueError(f"{args.result} holds no evidence. Run the study with --cv.")
    save_report(result, args.output)
    note(f"Wrote the report to {args.output}.")
