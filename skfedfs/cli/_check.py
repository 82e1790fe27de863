"""``skfedfs check``: what is wrong with a site's file, before any run."""

import argparse
import warnings
from itertools import groupby
from pathlib import Path
from typing import Any

from skfedfs._advice import option
from skfedfs._phrases import counted
from skfedfs._writing import writable_path, write_text
from skfedfs.cli import _files
from skfedfs.cli._output import printable

_MOST = 10


def register(subparsers: Any) -> None:
    """Add the command."""
    parser = subparsers.add_parser(
        "check",
        help="list what is wrong with a file, or draft a data dictionary",
        description="Show what is read from FILE, every doubt about it, and every departure from "
        "the data dictionary. Nothing is sent anywhere. The exit status is 1 if there is either.",
    )
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--client-column", metavar="NAME", help="the column that names the client")
    parser.add_argument(
        "--all", action="store_true", help=f"show more than {_MOST} departures for each column"
    )
    parser.add_argument(
        "--draft", metavar="PATH", help="write a data dictionary for FILE instead: .json or .toml"
    )
    _files.add_file_arguments(parser)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    from skfedfs.tables import check_file, count_missing, summarize

    options = _files.file_options(args) | {"client_column": args.client_column}
    if args.draft is not None:
        return _draft(args, options)
    (data, problems, [table], _), notes = check_file(args.file, **options)
    count = sum(max(1, len(one.lines)) for one in problems if not one.doubt)
    doubts = f", {counted(n, 'doubt')}" if (n := sum(bool(one.doubt) for one in problems)) else ""
    _show(f"{args.file}: {counted(table.n_rows, 'row')}, {counted(count, 'departure')}{doubts}.")
    if data is not None:
        for line in summarize(data)[1:]:
            if not line.startswith("Missing"):
                _show(line)
    _problems(problems, None if args.all else _MOST)
    if data is not None and (gaps := count_missing(data)):
        width = max(map(len, [*gaps, "column"]))
        print(f"\n{'column':<{width}}  {'missing':>9}  share")
        for name, count in gaps.items():
            _show(f"{name:<{width}}  {count:>9,}  {max(0.01, count / table.n_rows):>5.0%}")
    print(end="\n" if notes else "")
    for note in notes:
        _show(note)
    return int(bool(problems))


def _problems(problems: list[Any], most: int | None) -> None:
    ordered = sorted(problems, key=lambda one: (one.column or "", list(one.lines[:1])))
    for column, own in groupby(ordered, key=lambda one: one.column):
        print("\nThe file" if column is None else f"\nColumn {column!r}")
        _list(list(own), most)


def _list(problems: list[Any], most: int | None) -> None:
    """Show each different problem with its places, and each different advice once."""
    places: dict[str, list[int]] = {}
    advice: dict[str, None] = {}
    unit = problems[0].unit
    for one in problems:
        places.setdefault(one.text, []).extend(one.lines)
        keep = f" To take it as it stands, give {option('accept', [one.doubt])}."
        advice[one.advice + keep * bool(one.doubt)] = None
    for what, lines in list(places.items())[:most]:
        shown = ", ".join(map(str, lines[:most]))
        more = f" and {len(lines) - most:,} more" if most and len(lines) > most else ""
        _show(f"  {unit}{'s' * (len(lines) > 1)} {shown}{more}: {what}" if lines else f"  {what}")
    if most and len(places) > most:
        rest = sum(max(1, len(lines)) for lines in list(places.values())[most:])
        print(f"  and {rest:,} more, which --all shows")
    for remedy in list(filter(None, advice))[:most]:
        _show(f"  {remedy}")


def _draft(args: argparse.Namespace, options: dict[str, Any]) -> int:
    from skfedfs.tables import check_file, dictionary_text, draft_dictionary, explain

    target = writable_path(args.draft)
    if args.dictionary is not None:
        raise ValueError("--draft makes a dictionary from the rows alone. Leave out --dictionary.")
    if target.exists():
        raise FileExistsError(f"{args.draft} exists, and a draft never replaces a file.")
    reading = check_file(args.file, **options)[0]
    if reading.data is None:
        raise ValueError(explain(reading.problems))
    document = draft_dictionary(reading)
    text = dictionary_text(document, toml=Path(args.draft).suffix.lower() == ".toml")
    write_text(target, text)
    roles = [field.get("role", "feature") for field in document["fields"]]
    _show(
        f"Wrote {args.draft}: {counted(roles.count('feature'), 'feature')}, "
        f"{counted(roles.count('label'), 'label column')}, {roles.count('ignore')} ignored."
    )
    _problems(reading.problems, _MOST)
    if "label" not in roles:
        print("Give each label the role 'label' there, or draft it again with --labels.")
    warnings.warn(
        "The draft shows what is in the rows: their categories and tags, and roughly their lowest "
        "and highest values. Replace those by what is publicly known before you share it.",
        stacklevel=1,
    )
    return 0


def _show(text: str) -> None:
    print(printable(text))
