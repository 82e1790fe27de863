"""``skfedfs compare``: a whole results section from some files.

What is slow to import is imported when the command runs, so that ``--help`` is quick.
"""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

from skfedfs import _registry
from skfedfs._advice import wording
from skfedfs._metric_table import USUAL
from skfedfs.cli import _files
from skfedfs.cli._options import as_flag

_OURS = _registry.names("selector")
_METHODS = (*_OURS, *_registry.BASELINES)
_PER_CLIENT = "fed-"
_PARTITIONS = ("dirichlet", "label_frequency", "even")
_CLASSIFIERS = (
    "mlknn",
    "per_client_mlknn",
    "binary_relevance",
    "classifier_chain",
    "label_powerset",
)


def register(subparsers: Any) -> None:
    """Add the command."""
    parser = subparsers.add_parser(
        "compare",
        help="compare selectors on shared splits",
        description="Compare selectors on shared splits of each FILE, or of the bundled digits. "
        "With --output, a run that is stopped goes on where it was.",
    )
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="one data set each; join parts with commas")
    add(
        "--methods",
        type=_files.names,
        default=[*_OURS, "random"],
        metavar="NAMES",
        help=f"'all', or some of {', '.join(_METHODS)} and those that other packages add; "
        f"{_PER_CLIENT} before a centralised one runs it per client; the reports test the first "
        "against the rest; default: the first four",
    )
    add(
        "-k",
        type=_ks,
        metavar="KS",
        help="columns to keep, as counts or shares; default: ten steps",
    )
    add("--impute", action="store_true", help="fill missing values with the training means")
    scaling = parser.add_mutually_exclusive_group().add_argument
    scaling("--scale", action="store_true", help="standardise each column by the training rows")
    scaling("--min-max", action="store_true", help="or scale it to [0, 1] by them")
    add(
        "--classifier",
        choices=[*_CLASSIFIERS, *_registry.names("model")],
        default="mlknn",
        help="default: mlknn, on pooled rows",
    )
    add(
        "--metric",
        default=USUAL[0],
        metavar="NAME",
        help=f"the one to print: {', '.join(USUAL)}, which are always computed, or one_error, "
        "or a scorer of scikit-learn",
    )
    add("-o", "--output", metavar="FOLDER", help="write CSV, LaTeX, HTML and a checkpoint here")
    add("--jobs", type=int, default=-1, help="runs at a time; default: all cores")
    add("--quiet", action="store_true", help="show no progress")

    group = parser.add_argument_group("splits")
    add = group.add_argument
    add("--seeds", type=int, default=5, metavar="N", help="how many repeats; default: 5")
    add("--partition", choices=_PARTITIONS, default="dirichlet", help="default: dirichlet")
    add("--clients", type=int, default=5, metavar="N", help="default: 5")
    add("--alpha", type=float, default=0.5, help="smaller is more skewed; default: 0.5")
    add("--client-column", metavar="NAME", help="keep the clients that this column names")
    add = group.add_mutually_exclusive_group().add_argument
    add("--test-size", type=float, default=0.3, metavar="SHARE", help="default: 0.3")
    add("--cv", type=_cv, metavar="N", help="N folds, or 'clients' to leave each out in turn")
    add("--test", action="append", metavar="FILE", help="fixed test rows; once for each FILE")
    _files.add_file_arguments(parser, allow_nan=False)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    from skfedfs.cli._output import note
    from skfedfs.datasets import load_digit_segments
    from skfedfs.evaluation import compare

    methods = _METHODS if args.methods == ["all"] else args.methods
    selectors = {name: _selector(name) for name in methods}
    if args.test and len(args.test) != len(args.files):
        raise ValueError(f"Give --test once for each of the {len(args.files)} data sets, in order.")
    datasets = _datasets(args) or {"digits": load_digit_segments()}
    test_files = dict(zip(datasets, args.test or [], strict=False))
    test_sets = {name: _test_set(text, datasets[name], args) for name, text in test_files.items()}
    steps = {name: _preprocess(data, args) for name, data in datasets.items()}
    classifier = args.classifier
    if classifier not in _CLASSIFIERS:
        classifier = _registry.BUILT_IN[classifier].load()()
    folder = None if args.output is None else Path(args.output)
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
    result = compare(
        selectors,
        datasets,
        args.seeds,
        args.k,
        classifier=classifier,
        preprocess=steps if args.impute or args.scale or args.min_max else None,
        metrics=[*USUAL, args.metric],
        partition=args.partition,
        n_clients=args.clients,
        alpha=args.alpha,
        test_size=args.test_size,
        cv=args.cv,
        test_sets=test_sets,
        checkpoint=None if folder is None else folder / "checkpoint.jsonl",
        n_jobs=args.jobs,
        verbose=int(not args.quiet),
    )
    if folder is not None:
        result.to_csv(folder / "results.csv")
        result.to_latex(folder / "tables.tex")
        result.to_html(folder / "report.html")
    print(result.summary(args.metric))
    if folder is not None:
        note(f"Wrote results.csv, tables.tex and report.html to {folder}.")
    if len(result.failures):
        raise RuntimeError(f"{len(result.failures)} of the runs failed; the summary lists them.")


def _selector(name: str) -> Any:
    from skfedfs import baselines

    outside = [key for key, entry in _registry.entries().items() if entry.kind == "outside"]
    inner = name if name in outside else name.removeprefix(_PER_CLIENT)
    if inner not in (*_METHODS, *outside):
        known = ", ".join([*_METHODS, *outside])
        raise ValueError(f"There is no method {name!r}. Choose from {known}.")
    selector = _registry.build(inner)
    if inner == name:
        return selector
    if "federation" in selector.get_params():
        raise ValueError(f"{inner} is federated already, so leave out {_PER_CLIENT!r}.")
    return baselines.PerClientSelector(selector)


def _preprocess(data: Any, args: argparse.Namespace) -> Any:
    """Build the steps that the flags ask for. Sparse columns are scaled without a shift."""
    from scipy.sparse import issparse
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

    steps = [SimpleImputer(keep_empty_features=True)] if args.impute else []
    if args.scale:
        steps.append(StandardScaler(with_mean=not issparse(data.data)))
    elif args.min_max:
        steps.append(MaxAbsScaler() if issparse(data.data) else MinMaxScaler())
    return make_pipeline(*steps) if steps else None


def _datasets(args: argparse.Namespace) -> dict[str, Any]:
    stems = {text: Path(_parts(text)[0]).name.partition(".")[0] for text in args.files}
    uses = Counter(stems.values())
    names = {text: stem if uses[stem] == 1 else text for text, stem in stems.items()}
    return {name: _load(text, name, args) for text, name in names.items()}


def _test_set(text: str, data: Any, args: argparse.Namespace) -> Any:
    from skfedfs.cli._output import note
    from skfedfs.tables import align

    test = _load(text, text, args)
    if unknown := sorted(set(test.target_names) - set(data.target_names)):
        note(f"{text}: labels that the training rows lack are not scored: {', '.join(unknown)}.")
    return align(test, data.feature_names, data.target_names, source=text)


def _load(text: str, name: str, args: argparse.Namespace) -> Any:
    from skfedfs.cli._output import note_what_was_read
    from skfedfs.tables import load_file

    options = _files.file_options(args)
    if args.impute:
        options.setdefault("missing", "nan")
    with wording(_as_flag):
        data = load_file(_parts(text), client_column=args.client_column, **options)
    note_what_was_read(data, name)
    return data


def _as_flag(name: str, value: Any) -> str:
    return "--impute" if (name, value) == ("missing", "nan") else as_flag(name, value)


def _parts(text: str) -> list[str]:
    return [text] if Path(text).exists() else _files.names(text)


def _ks(text: str) -> list[int | float]:
    try:
        return [float(k) if "." in k else int(k) for k in _files.names(text)]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of counts or shares") from None


def _cv(text: str) -> int | str:
    if text != "clients" and not (text.isdecimal() and int(text) > 1):
        raise argparse.ArgumentTypeError(f"{text!r} is neither 2 or more, nor 'clients'")
    return text if text == "clients" else int(text)
