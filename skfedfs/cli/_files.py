"""The flags for reading files, which several commands share."""

import argparse
import re
from pathlib import Path
from typing import Any

FILE_OPTIONS = (
    "ignore",
    "categorical",
    "accept",
    "group_column",
    "weight_column",
    "missing",
    "tag_separator",
    "delimiter",
    "decimal",
    "encoding",
    "header",
    "skip_lines",
    "variables",
    "sheet",
    "dictionary",
    "site_file",
    "unrecorded",
)


def add_file_arguments(parser: argparse.ArgumentParser, *, allow_nan: bool = True) -> None:
    """Add the flags that stand for `load_file`'s parameters; `allow_nan` is for ``--missing``."""
    add = parser.add_argument_group("reading files").add_argument
    add("--dictionary", metavar="PATH", help="the data dictionary, which says what each column is")
    add(
        "--site-file",
        metavar="PATH",
        help="how this export differs, or none; default: NAME.site.toml beside NAME.csv",
    )
    add(
        "--labels",
        type=_labels,
        help="the label columns: names with commas, a pattern such as 'label_*', a count (3 for "
        "the first three, -3 for the last three), one column of tags, or a Mulan XML file",
    )
    add("--ignore", type=names, metavar="NAMES", help="columns to leave out")
    add("--categorical", type=names, metavar="NAMES", help="columns to encode as 0/1 per value")
    add("--accept", type=names, metavar="NAMES", help="columns to take as they stand; '*' is all")
    add(
        "--group-column",
        metavar="NAME",
        help="rows with one id here share a fold; default: a key or an id that repeats",
    )
    add("--weight-column", metavar="NAME", help="the column that holds each row's weight")
    rules = ["error", "drop", "zero", "nan"] if allow_nan else ["error", "drop", "zero"]
    add("--missing", choices=rules, help="what a missing value does")
    add(
        "--unrecorded",
        type=names,
        metavar="NAMES",
        help="columns, labels and tags that a file may lack, and labels that may be left blank",
    )
    add("--tag-separator", metavar="TEXT", help="what separates tags")
    add("--delimiter", type=_delimiter, metavar="CHAR", help="what separates cells; 'tab' for one")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, . or ,")
    add("--encoding", metavar="NAME", help="the encoding of a text file")
    add("--header", type=int, metavar="LINE", help="the line of the names; 0 if there is none")
    add("--skip-lines", type=integers, metavar="LINES", help="lines to pass over, from 1")
    add("--sheet", metavar="NAME", help="the sheet of a workbook, by name or counting from 1")
    add("--variables", type=_variables, metavar="X,Y", help="the variables of a MATLAB file")


def file_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments for `load_file` that the user gave."""
    given = {name: getattr(args, name) for name in ("labels", *FILE_OPTIONS)}
    given["site"] = False if (site := given.pop("site_file")) == "none" else site
    is_one = isinstance(args.labels, str) and args.dictionary is None
    if is_one and vars(args).get("multiclass") and args.labels not in (args.categorical or ()):
        given["categorical"] = [*(args.categorical or ()), args.labels]  # even if yes and no
    return {name: value for name, value in given.items() if value is not None}


def file_flags(args: argparse.Namespace) -> list[str]:
    """Spell the options for reading files as flags again, for the sites of a trial."""

    def spell(value: Any) -> str:
        return "".join(f"{item}," for item in value) if isinstance(value, list) else str(value)

    options = file_options(args)
    if "site" in options:
        raise ValueError(
            "--site-file is for one site. Call each NAME.site.toml after its NAME.csv, and put it "
            "beside that file or the dictionary."
        )
    return [f"--{name.replace('_', '-')}={spell(value)}" for name, value in options.items()]


def names(text: str) -> list[str]:
    """Split a flag's value at commas."""
    return [name.strip() for name in text.split(",") if name.strip()]


def integers(text: str) -> list[int]:
    """Split a flag's value into whole numbers."""
    return [int(name) for name in names(text)]


def _labels(text: str) -> Any:
    if re.fullmatch(r"[+-]?\d+", text):
        return int(text)
    if text.lower().endswith(".xml"):
        return Path(text)
    return names(text) if "," in text else text


def _delimiter(text: str) -> str:
    return "\t" if text in ("tab", r"\t") else text


def _variables(text: str) -> str | list[str]:
    return names(text) if "," in text else text
