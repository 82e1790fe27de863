"""``skfedfs validate`` and ``export``: taking a saved study to a new site."""

import argparse
from typing import Any

from skfedfs.cli import _files
from skfedfs.cli._commands import add_command
from skfedfs.cli._output import note, printable

_SHOWN = {
    "roc_auc": "ROC AUC",
    "observed_expected": "observed/expected",
    "calibration_slope": "calibration slope",
    "brier": "Brier score",
}


def register(subparsers: Any) -> None:
    """Add the commands."""
    parser = add_command(
        subparsers,
        "validate",
        _validate,
        "score a saved study on a labelled file",
        "Nothing is sent. FILE is read as the study's files were, unless flags say otherwise.",
    )
    add = parser.add_argument
    add("result", metavar="JSON", help="a saved study")
    add("file", metavar="FILE")
    add("-o", "--output", metavar="CSV", help="write each label's figures and their intervals")
    add("--report", metavar="HTML", help="write them as one page, with calibration plots")
    add("--recalibrate", metavar="JSON", help="save a copy with this site's intercepts")
    add("--train", metavar="FILE", help="for ML-kNN: other labelled rows of this site")
    _files.add_file_arguments(parser)

    parser = add_command(
        subparsers,
        "export",
        _export,
        "write a study's logistic model as a table",
        "A record system or a spreadsheet can compute the risks from it, without skfedfs.",
    )
    add = parser.add_argument
    add("result", metavar="JSON", help="a saved study")
    add("-o", "--output", metavar="CSV", help="or a .tsv; default: standard output")
    add(
        "--accept",
        type=_files.names,
        metavar="NAMES",
        help="features whose values get a risk however unusual; '*' is all",
    )


def _validate(args: argparse.Namespace) -> None:
    from skfedfs.cli._csv import check_table_path
    from skfedfs.io import validate_file

    check_table_path(args.output, [args.dictionary, args.site_file])
    outputs = {"output": args.output, "report": args.report, "recalibrate": args.recalibrate}
    options = _files.file_options(args) | {"train": args.train}
    _print_figures(validate_file(args.result, args.file, **outputs, log=note, **options))
    if written := [path for path in outputs.values() if path is not None]:
        note(f"Wrote {', '.join(written)}.")


def _print_figures(table: Any) -> None:
    lines = [["label", "rows", "events", *_SHOWN.values()]]
    for row in table.to_dict("records"):
        cells = [printable(row["label"]), f"{row['rows']:,.0f}", f"{row['events']:,.0f}"]
        for name in _SHOWN:
            ends = (row[name + end] for end in ("", "_low", "_high"))
            form = "{:.3f} ({:.3f} to {:.3f})" if name == "brier" else "{:.2f} ({:.2f} to {:.2f})"
            cells.append(form.format(*ends).removesuffix(" (nan to nan)"))
        lines.append([cells[0], *(cell.replace("nan", "-") for cell in cells[1:])])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
    if table["events"].isna().any():
        note("A label has no figures if only one to four rows have it, or lack it.")


def _export(args: argparse.Namespace) -> None:
    from skfedfs.cli._csv import check_table_path
    from skfedfs.io import export_model, write_frame

    check_table_path(args.output, [args.result])
    write_frame(export_model(args.result, accept=args.accept), args.output)
    if args.output is not None:
        note(f"Wrote the model to {args.output}.")
