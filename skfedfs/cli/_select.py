"""``skfedfs select``: from files to a saved selection or a whole study, in one process."""

import argparse
from typing import Any

from skfedfs.cli import _files, _options
from skfedfs.cli._commands import add_command, deliver
from skfedfs.cli._output import note_what_was_read

_TABLE = "The table"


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
    _options.check_study_outputs(args, [*args.files, args.site_file])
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
    note_what_was_read(data := _with_given_names(data, args))
    estimator = build_estimator(args, data.data)
    deliver(fit_files(estimator, data, args), args.output, args.report)


def _with_given_names(data: Any, args: argparse.Namespace) -> Any:
    """Keep the features and labels that the flags name. A private run takes none from the rows."""
    from skfedfs.tables import align

    found = {
        "--feature-names": args.feature_names is None
        and (data.categories or data.numbered_columns),
        "--label-names": args.label_names is None
        and (data.labels_from_tags or data.label_categories),
    }
    flags = [flag for flag, from_rows in found.items() if from_rows]
    if flags and args.epsilon is not None and not data.declared:
        raise ValueError(
            "Tags, categories and numbered columns are found in the rows, so a rare one's name "
            f"would show its row despite --epsilon. Give {' and '.join(flags)}, or declare the "
            "names with --dictionary."
        )
    if args.feature_names is None and args.label_names is None:
        return data
    given = [each for each in (args.feature_names, args.label_names) if each is not None]
    if not all(each and len(set(each)) == len(each) for each in given):
        raise ValueError("--feature-names and --label-names each need a list of distinct names.")
    named = align(data, args.feature_names or data.feature_names, args.label_names, source=_TABLE)
    lacked = set(named.lacking.get(_TABLE, ()))
    lacking = {k: [name for name in names if name in lacked] for k, names in data.lacking.items()}
    named.lacking = {site: names for site, names in lacking.items() if names}
    return named
