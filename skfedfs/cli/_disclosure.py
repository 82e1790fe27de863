"""``skfedfs disclosure``: what a site has sent, or would send, as a page in plain words."""

import argparse
from pathlib import Path
from typing import Any


def register(subparsers: Any) -> None:
    """Add the command."""
    parser = subparsers.add_parser(
        "disclosure",
        help="show what left a site, or what a job would make leave",
        description="Write one HTML page on what left a site, what could be learnt from it, and "
        "what privacy budget remains. It reads no rows, and sends nothing.",
    )
    add = parser.add_argument
    add("ledger", nargs="?", metavar="LEDGER", help="the site's NAME.ledger")
    add("--job", metavar="JSON", help="also show this job, from `skfedfs job`, before it runs")
    add("--policy", metavar="TOML", help="the site's policy, for its limit and its verdict")
    add("-o", "--output", required=True, metavar="HTML", help="save the page here")
    parser.set_defaults(run=_disclose)


def _disclose(args: argparse.Namespace) -> None:
    from skfedfs._file_kinds import DISCLOSURE
    from skfedfs._utils import import_extra
    from skfedfs._writing import atomic_path, check_outputs
    from skfedfs.cli._output import note

    for module in ("cryptography", "filelock"):
        import_extra(module, "flower", "A site's ledger")
    from skfedfs.sites import Policy, PrivacyLedger, disclosure_page, load_job

    if args.ledger is None and args.job is None:
        raise ValueError("Give a site's ledger, or a job with --job, or both.")
    inputs = [Path(path).expanduser() for path in (args.ledger, args.job, args.policy) if path]
    for path in inputs:
        path.stat()  # a mistyped ledger must not pass for one without runs
    check_outputs([(args.output, DISCLOSURE)], inputs)
    ledger = None if args.ledger is None else PrivacyLedger(args.ledger)
    policy = None if args.policy is None else Policy.read(args.policy)
    page = disclosure_page(ledger, policy, None if args.job is None else load_job(args.job))
    with atomic_path(args.output) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="backslashreplace")
    if ledger is not None:
        note(ledger.spent().summary(None if policy is None else policy.max_delta))
    note(f"Saved to {args.output}.")
