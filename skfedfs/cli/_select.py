"""``skfedfs select``: from files to a saved selection or a whole study, in one process."""

import argparse
from typing import Any

from skfedfs.cli import _files, _options
from skfedfs.cli._commands import add_command, deliver
from skfedfs.cli._output import note_dropped_rows


def register(subparsers: Any) -> None:
    """Add the command."""
    parser = add_command(
        subparsers,
        "select",
        _run,
        "choose columns from one file per client, and validate a model on them",
        "One file with a client column serves too. One process reads all rows, so this simulates "
        "a federation.",
    )
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument("--client-column", metavar="NAME", help="the column that names the client")
    parser.add_argument("-o", "--output", metavar="JSON", help="save the result here")
    parser.add_argument(
        "--jobs", type=int, default=-1, help="clients at a time; default: all cores"
    )
    _options.add_study_arguments(parser)
    _files.add_file_arguments(parser)


def _run(args: argparse.Namespace) -> None:
    import numpy as np

    from skfedfs.cli._fit import fit_files
    from skfedfs.cli._study import build_estimator, keep_missing
    from skfedfs.tables import load_files

    estimator = build_estimator(args)
    _options.check_outputs(args, args.files)
    # An imputer is added once the files show a missing value, but privacy forbids that look.
    keep_missing(
        args, estimator if args.epsilon else build_estimator(args, np.full((1, 1), np.nan))
    )
    data = load_files(
        args.files,
        client_column=args.client_column,
        sparse_target="auto",
        **_files.file_options(args),
    )
    note_dropped_rows(data)
    estimator = build_estimator(args, data.data)
    deliver(fit_files(estimator, data, args), args.output, args.report)
