"""``skfedfs transform``, ``predict`` and ``report``: using a saved result."""

import argparse
from functools import partial
from typing import Any

from skfedfs._file_kinds import REPORT
from skfedfs._writing import check_outputs
from skfedfs.cli import _files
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
        "labels follow them as 0/1 columns. FILE is read as the study's files were, unless flags "
        "say otherwise.",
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
    from skfedfs.cli._csv import write_table
    from skfedfs.io import predict_file

    options = _checked_options(args, args.train)
    risks = predict_file(args.result, args.file, id_column=args.id, train=args.train, **options)
    if args.id is None:
        write_table(args.output, list(risks), [risks.to_numpy()])
    else:
        write_table(args.output, [args.id, *risks], [risks.to_numpy()], ids=risks.index.tolist())


def _transform(args: argparse.Namespace) -> None:
    from skfedfs.cli._csv import write_table
    from skfedfs.io import transform_file

    options = _checked_options(args)
    data = transform_file(args.result, args.file, n_features_to_select=args.k, **options)
    if "target" in data:
        write_table(args.output, data.feature_names + data.target_names, [data.data, data.target])
    else:
        write_table(args.output, data.feature_names, [data.data])


def _checked_options(args: argparse.Namespace, train: str | None = None) -> dict[str, Any]:
    from skfedfs.cli._csv import check_table_path

    inputs = [args.result, args.file, train, args.dictionary, args.site_file]
    check_table_path(args.output, inputs)
    return _files.file_options(args) | {"log": note}


def _report(args: argparse.Namespace) -> None:
    from skfedfs.io import load_pipeline
    from skfedfs.model_selection import FederatedGridSearchCV, save_report

    check_outputs([(args.output, REPORT)], [args.result])
    if not isinstance(result := load_pipeline(args.result), FederatedGridSearchCV):
        raise ValueError(f"{args.result} holds no evidence. Run the study with --cv.")
    save_report(result, args.output)
    note(f"Wrote the report to {args.output}.")
