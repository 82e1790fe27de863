"""``skfedfs coordinate``, ``trial`` and ``job``: fits across real sites.

Flower is imported only once one of these runs, since it is an extra and slow to load.
"""

import argparse
import re
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from skfedfs._file_kinds import JOB, RESULT
from skfedfs.cli import _files, _options
from skfedfs.cli._commands import add_command, deliver, tidy_on_termination
from skfedfs.cli._output import note

_TRIAL_SITES = ("north", "south", "west")
_DICTIONARY = "the data dictionary, which the job carries to the sites"


def register(subparsers: Any) -> None:
    """Add the commands."""
    command = partial(add_command, subparsers)
    parser = command(
        "trial",
        _trial,
        "try a run across sites on this machine",
        "It starts a coordinator and a site for each FILE, or three sites with the bundled "
        "digits, on loopback with TLS and keys, and then removes them all.",
    )
    parser.add_argument("files", nargs="*", metavar="FILE")
    parser.add_argument("--policy", metavar="TOML", help="what each of the sites allows")
    parser.add_argument("-o", "--output", metavar="JSON", help="save the result here")
    _options.add_study_arguments(parser)
    _files.add_file_arguments(parser)

    parser = command(
        "coordinate",
        _coordinate,
        "lead a run across sites",
        "It lets in the sites whose .pub files it is given, and sends each the result.",
    )
    add = parser.add_argument
    add("sites", nargs="+", metavar="SITE.pub")
    add("--key", required=True, metavar="FILE", help="the coordinator's .key file")
    add("--listen", default="127.0.0.1:9092", metavar="HOST:PORT", help="default: %(default)s")
    add("--wait", type=float, default=600, metavar="SECONDS", help="for all sites; default: 600")
    add("-o", "--output", metavar="JSON", help="save the result here")
    add("--dictionary", metavar="PATH", help=_DICTIONARY)
    _options.add_study_arguments(parser)

    parser = command(
        "job",
        _write_job,
        "prepare a run for a Flower deployment of your own",
        "It writes the job, and prints the folder of the Flower app to give to `flwr run`.",
    )
    parser.add_argument("-o", "--output", required=True, metavar="JSON", help="save the job here")
    parser.add_argument("--dictionary", metavar="PATH", help=_DICTIONARY)
    _options.add_study_arguments(parser)


def _coordinate(args: argparse.Namespace) -> None:
    from skfedfs.flower import Coordinator
    from skfedfs.sites import read_public_keys

    job = _job(args, len(args.sites), [*args.sites, args.key])
    coordinator = Coordinator(args.sites, args.key, listen=args.listen, wait=args.wait)
    with tidy_on_termination(), coordinator:
        note(f"Listening on {coordinator.address} for {', '.join(read_public_keys(args.sites))}.")
        deliver(_fit(coordinator, job, args.output), args.output, args.report)


def _trial(args: argparse.Namespace) -> None:
    from skfedfs.flower import local_trial
    from skfedfs.model_selection import FederatedGridSearchCV
    from skfedfs.tables import client_names, find_site_file

    inputs = [*args.files, args.policy, args.site_file]
    job = _job(args, len(args.files) or len(_TRIAL_SITES), inputs)
    if args.impute and args.missing is None:
        args.missing = "nan"
    with tidy_on_termination(), tempfile.TemporaryDirectory(prefix="skfedfs-data-") as scratch:
        files = [Path(file) for file in args.files] or _write_digits(Path(scratch))
        # At a pixel that is nearly always blank, a lone 8 looks like a code for a missing value.
        flags = _files.file_flags(args) if args.files else ["--labels=segment_*", "--accept=*"]
        flags += [f"--policy={Path(args.policy).expanduser().absolute()}"] if args.policy else []
        names = [re.sub(r"^\W|[^\w.-]", "_", name)[-64:] for name in client_names(files)]
        if len(set(names)) < len(names) or len({file.resolve() for file in files}) < len(files):
            raise ValueError("Each site needs a file of its own, with a name of its own.")
        note(f"Starting a coordinator and the sites {', '.join(names)} on this machine.")
        sites = {name: [file.absolute(), *flags] for name, file in zip(names, files, strict=True)}
        with local_trial(sites) as trial:
            result = _fit(trial.coordinator, job, args.output)
            result.simulated_ = True  # whoever ran it has all the files
            found = (find_site_file(file, args.dictionary) for file in files)
            result.site_files_ = [one for one in found if one is not None]
            served = [name for name in names if (trial.folder / f"{name}.json").exists()]
            hidden = args.encryption not in (None, "none") or args.epsilon is not None
            if isinstance(result, FederatedGridSearchCV) and not hidden:
                _gather_own_views(result, [trial.folder / f"{name}.json" for name in served])
            deliver(result, args.output, args.report)
            note(f"Sites that saved the result: {', '.join(served) or 'none'}.")


def _fit(coordinator: Any, job: Any, output: str | None) -> Any:
    given = {name: value for name, value in vars(job).items() if name != "report"}
    return coordinator.fit(**given, output=output)


def _gather_own_views(result: Any, copies: list[Path]) -> None:
    """Show what each site saw for itself, as only a trial can: its sites' files are all here."""
    import pandas as pd

    from skfedfs.io import load_pipeline

    views = [load_pipeline(copy).evidence_.own for copy in copies]
    if views := [view for view in views if view is not None]:
        result.evidence_.own = pd.concat(views, ignore_index=True)


def _write_job(args: argparse.Namespace) -> None:
    from skfedfs.flower import APP_FOLDER
    from skfedfs.sites import save_job

    save_job(_job(args, None, [], JOB), args.output)
    print(APP_FOLDER)


def _job(
    args: argparse.Namespace, n_sites: int | None, inputs: list[str], kind: str = RESULT
) -> Any:
    from skfedfs.cli._study import build_estimator
    from skfedfs.sites import Job

    _options.check_study_outputs(args, inputs, kind)
    job = Job(
        build_estimator(args),
        args.feature_names,
        args.label_names,
        args.multiclass,
        dictionary=args.dictionary,
        whole_groups=args.whole_groups is not False,
        report=args.report and str(Path(args.report).expanduser().absolute()),
        encryption="none" if args.encryption == "none" else "auto",
    )
    job.check(n_sites)
    return job


def _write_digits(folder: Path) -> list[Path]:
    import numpy as np
    import pandas as pd

    from skfedfs.datasets import load_digit_segments
    from skfedfs.partition import dirichlet_partition

    digits = load_digit_segments()
    labels = [f"segment_{name}" for name in digits.target_names]
    table = pd.DataFrame(
        np.c_[digits.data, digits.target], columns=[*digits.feature_names, *labels]
    )
    ids = dirichlet_partition(digits.target, n_clients=len(_TRIAL_SITES), random_state=0)
    files = [folder / f"{name}.csv" for name in _TRIAL_SITES]
    for client, file in enumerate(files):
        table[ids == client].to_csv(file, index=False)
    return files
