"""``skfedfs keys`` and ``site``: one organisation's part in fits across real sites."""

import argparse
import shlex
from functools import partial
from pathlib import Path
from typing import Any

from skfedfs._file_kinds import LEDGER, REPORT, RESULT
from skfedfs._writing import check_outputs
from skfedfs.cli import _files
from skfedfs.cli._commands import add_command, deliver, tidy_on_termination
from skfedfs.cli._output import note, note_what_was_read


def register(subparsers: Any) -> None:
    """Add the commands."""
    command = partial(add_command, subparsers)
    parser = command(
        "keys",
        _keys,
        "make the keys of a site or a coordinator",
        "NAME.key stays secret. A site hands out NAME.pub, and a coordinator NAME.crt.",
    )
    parser.add_argument("name", metavar="NAME")
    parser.add_argument(
        "--host",
        action="append",
        help="make a coordinator's keys, for this name or IP address; may be repeated",
    )

    parser = command(
        "site",
        _site,
        "take part in a run with one file, whose rows stay here",
        "It waits for the coordinator, answers as its policy allows, and prints the result.",
    )
    add = parser.add_argument
    add("file", metavar="FILE")
    add("--key", required=True, metavar="FILE", help="this site's .key file")
    add("--coordinator", required=True, metavar="HOST:PORT", help="where the coordinator listens")
    add("--certificate", required=True, metavar="FILE", help="the coordinator's .crt file")
    add("--policy", metavar="TOML", help="what this site allows; default: see the manual")
    add("--ledger", metavar="FILE", help="the record of runs; default: NAME.ledger, by the key")
    add("-o", "--output", metavar="JSON", help="save the result here")
    add("--report", metavar="HTML", help="write the report of a validated study here")
    add("--stay", action="store_true", help="wait for further runs, and number their results")
    _files.add_file_arguments(parser)


def _keys(args: argparse.Namespace) -> None:
    from skfedfs.sites import make_coordinator_keys, make_site_keys

    if args.host:
        private, public = make_coordinator_keys(args.name, args.host)
    else:
        private, public = make_site_keys(args.name)
    others = "the sites" if args.host else "the coordinator and the other sites"
    note(f"Keep {private} secret. Give {public} to {others}.")


def _site(args: argparse.Namespace) -> None:
    from skfedfs.flower import serve, split_address
    from skfedfs.sites import Policy, Site, check_certificate
    from skfedfs.tables import load_file

    split_address(args.coordinator)  # before a large file is read
    outputs = [args.output, args.report]
    options = _files.file_options(args)
    fingerprint = check_certificate(args.certificate)
    failures: list[OSError] = []

    def keep(result: Any) -> None:
        try:
            deliver(result, *(_unused(outputs) if args.stay else outputs))
        except OSError as error:  # the site has the result, so this is not for the coordinator
            failures.append(error)
            if args.stay:
                note(str(error))

    site = Site(
        partial(load_file, args.file, sparse_target="auto", **options),
        args.key,
        None if args.policy is None else Policy.read(args.policy),
        ledger=args.ledger,
        coordinator=f"{args.coordinator}, whose certificate has the SHA-256 {fingerprint}",
        once=not args.stay,
        on_result=keep,
        log=note,
    )
    named = [args.file, args.key, args.certificate, args.policy, *site.policy.peers]
    named += [options.get("dictionary"), *(site.data or {}).get("site_files", ())]
    check_outputs([(site.ledger.path, LEDGER), (args.output, RESULT), (args.report, REPORT)], named)
    if site.data is None:
        note(f"Only a job with a data dictionary can run here. Without one: {site.table.problem}")
    else:
        note_what_was_read(site.data)
    if site.policy.needs_noise:
        note(site.ledger.spent().summary(site.policy.max_delta))
    with tidy_on_termination():
        serve(site, args.coordinator, Path(args.certificate).expanduser())
    if failures:
        raise failures[-1]
    if not site.n_results:
        raise RuntimeError(
            "The run is over, and this site got no result. To see what it sent: "
            f"skfedfs disclosure {shlex.quote(str(site.ledger.path))} -o disclosure.html"
        )


def _unused(outputs: list[str | None]) -> list[str | None]:
    """Return the paths or, if one is taken, all as ``NAME-2.json`` or with the next free number."""
    paths = [Path(output).expanduser() if output else None for output in outputs]
    number, free = 1, paths
    while any(path.is_file() for path in free if path):
        number += 1
        free = [path and path.with_stem(f"{path.stem}-{number}") for path in paths]
    return [None if path is None else str(path) for path in free]
