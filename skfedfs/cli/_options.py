"""The flags that describe a study, and how advice about an option is worded as a flag."""

import argparse
import glob
import json
import re
import shlex
from functools import partial
from pathlib import Path
from typing import Any

from skfedfs import _registry
from skfedfs._advice import keyword
from skfedfs._file_kinds import REPORT, RESULT
from skfedfs._metric_table import SUMMED
from skfedfs._writing import check_outputs
from skfedfs.cli._files import FILE_OPTIONS, names

SELECTORS = _registry.names("selector")

_SAME_NAME = (
    *("labels", "client_column", "on_client_error", "seeds", "cv", "scoring", "robust", "clip"),
    *("site_effects", "terms", "include", "costs", "budget", "encryption", *FILE_OPTIONS),
)
_FLAGS = {name: f"--{name.replace('_', '-')}" for name in _SAME_NAME}
_FLAGS |= {"n_features_to_select": "-k", "random_state": "--seed", "site": "--site-file"}
_FLAGS |= {"train": "--train"}
_PATTERNS = ("accept", "ignore", "categorical", "unrecorded")
_REFUSED = re.compile(rf"The '({'|'.join(_FLAGS)})' parameter of \w+")


def as_flag(name: str, value: Any) -> str:
    """Spell an option of the Python interface as its flag, if it has one."""
    if name not in _FLAGS:
        return keyword(name, value)
    if value is ... or value is True:
        return _FLAGS[name]
    if name == "cv" and not isinstance(value, int | str):
        value = f"clients:{value.n_splits}"
    if name in _PATTERNS and isinstance(value, list | tuple):
        value = [_as_pattern(str(one)) for one in value]
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    text = "none" if (name, text) == ("site", "False") else text
    return _FLAGS[name] + ("=" if text.startswith("-") else " ") + shlex.quote(text)


def _as_pattern(name: str) -> str:
    """Put a wildcard for a comma, which would split the name, and for what cannot be printed."""
    if "," not in name and name.isprintable():
        return name
    return "".join(c if c != "," and c.isprintable() else "?" for c in glob.escape(name))


def with_flags(message: str) -> str:
    """Name the flag in scikit-learn's own sentence about a parameter that is out of range."""
    return _REFUSED.sub(lambda found: _FLAGS[found[1]], message)


def add_study_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags for the steps, their validation and the federation's parts."""
    add = parser.add_argument_group("columns").add_argument
    listed = "with commas, or @FILE with one on each line; default: those of the files"
    add("--feature-names", type=_name_list, metavar="NAMES", help=f"the features to use, {listed}")
    add("--label-names", type=_name_list, metavar="NAMES", help=f"the labels to use, {listed}")

    add = parser.add_argument_group("preparing").add_argument
    add("--impute", action="store_true", help="fill missing values with the pooled means")
    add("--scale", action="store_true", help="standardise each column over all sites")
    add("--robust", action="store_true", help="impute and scale by medians and quartiles instead")
    add("--clip", type=float, metavar="N", help="with --scale, cut values off at N deviations")

    add = parser.add_argument_group("selecting").add_argument
    add(
        "--method",
        type=partial(_method, ("selector", "model")),
        default="forward",
        help=f"{', '.join(SELECTORS)} or a selector of another package; or "
        f"{' or '.join(_registry.names('model'))}, for a model on all columns; default: forward",
    )
    add(
        "-k",
        type=_ks,
        help="columns to keep: a count, a share or auto (forward), or several to choose among, "
        "as in 5,10,20; default: auto for forward, and else half",
    )
    add("--site-effects", choices=["auto", "keep", "remove"], help="differences between sites")
    add(
        "--terms",
        choices=["linear", "curves", "pairs"],
        help="how columns act; default: curves, unless the table is sparse or the run private",
    )
    add("--include", type=names, metavar="NAMES", help="variables to keep in any case")
    add(
        "--whole-groups",
        action=argparse.BooleanOptionalAction,
        help="keep or drop a variable's categories together; default: yes",
    )
    add("--costs", type=_costs, metavar="NAME=COST,...", help="what columns cost (forward)")
    add("--budget", type=float, help="the most that the kept columns may cost together")

    add = parser.add_argument_group("modelling and validating").add_argument
    add(
        "--model",
        type=partial(_method, ("model", "local model")),
        help=f"train this on the columns: {', '.join(_registry.names('model', 'local model'))} or "
        "a model of another package; default: logistic when validating, and else none",
    )
    add("--multiclass", action="store_true", help="each row has one label, which is its class")
    add(
        "--cv",
        type=_cv,
        metavar="N|clients[:N]",
        help="validate in N folds, or by leaving out each site or N groups of sites; default: 5 "
        "with several k, --grid, --scoring or --report",
    )
    add(
        "--scoring",
        choices=[*SUMMED, "ranking"],
        metavar="METRIC",
        help=f"what chooses the best: {', '.join(SUMMED)}; default: log_loss, or "
        "average_precision for tags",
    )
    add(
        "--grid",
        type=_grid,
        action="append",
        default=[],
        metavar="NAME=A,B",
        help="another parameter to tune, such as classify__C=0.1,1",
    )
    add("--report", metavar="HTML", help="write the evidence as one page")

    add = parser.add_argument_group("running").add_argument
    add("--seed", type=int, default=0, help="the random state; default: 0")
    add(
        "--set",
        type=_assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="any other parameter, such as algorithm=scaffold, classify__C=0.1, refit=smallest or "
        "federation__screening=Krum",
    )
    add("--quiet", action="store_true", help="show no progress")

    add = parser.add_argument_group("federation").add_argument
    add("--participation", type=float, metavar="SHARE", help="ask this share of clients a round")
    add("--adaptive", action="store_true", help="choose those clients by score, not at random")
    add("--clusters", type=int, metavar="N", help="aggregate through N clusters")
    add("--keep", type=float, metavar="SHARE", help="compress: send this share of the entries")
    add("--bits", type=int, help="compress: send this many bits a value")
    add("--screen", action="store_true", help="leave out suspect uploads")
    add("--epsilon", type=float, help="make the whole run differentially private")
    add("--delta", type=float, help="default: 1e-5; 0 gives Laplace noise")
    add(
        "--encryption",
        choices=["secure-sum", "paillier", "none"],
        help="let the server see totals only; default: secure-sum with three real sites or more",
    )
    add("--on-client-error", choices=["raise", "skip"], default="raise", help="default: raise")
    add("--timeout", type=float, metavar="SECONDS", help="the time a client has for an answer")


def check_study_outputs(args: argparse.Namespace, inputs: list[Any], kind: str = RESULT) -> None:
    """Check the paths of ``--output`` and ``--report``."""
    check_outputs([(args.output, kind), (args.report, REPORT)], [*inputs, args.dictionary])


def _name_list(text: str) -> list[str]:
    if not text.startswith("@"):
        return names(text)
    try:
        lines = Path(text[1:]).read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return [line.strip() for line in lines if line.strip()]


def _method(kinds: tuple[str, ...], text: str) -> str:
    known = _registry.names(*kinds)
    if text not in known:
        known += [name for name, entry in _registry.entries().items() if entry.kind == "outside"]
    if text not in known:
        raise argparse.ArgumentTypeError(f"invalid choice: {text!r} (use {', '.join(known)})")
    return text


def _ks(text: str) -> list[int | float | str]:
    try:
        ks = [k if k == "auto" else int(k) if k.isdigit() else float(k) for k in names(text)]
    except ValueError:
        ks = []
    if not ks:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count, a share or auto")
    if 0 in ks[:-1]:
        raise argparse.ArgumentTypeError(f"{text!r} is a list; write a share with a point")
    return ks


def _cv(text: str) -> int | str:
    if not re.fullmatch(r"[0-9]+|clients(:([2-9]|[1-9][0-9]+))?", text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a number of folds, clients, or clients:N with N from 2"
        )
    return int(text) if text.isdigit() else text


def _costs(text: str) -> dict[str, float]:
    try:
        return {name: float(cost) for name, _, cost in (x.rpartition("=") for x in names(text))}
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=COST,...") from None


def _grid(text: str) -> tuple[str, list[Any]]:
    name, values = _split(text)
    return name, [_value(value) for value in names(values)]


def _assignment(text: str) -> tuple[str, Any]:
    name, value = _split(text)
    return name, _value(value)


def _split(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name, value


def _value(text: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text
