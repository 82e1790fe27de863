"""The ServerApp and ClientApp that the Flower app names. They use Flower's public names only."""

import platform
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from skfedfs._file_kinds import REPORT, RESULT
from skfedfs._writing import require_replaceable
from skfedfs.flower._runtime import PING_ACTION, POLL_SECONDS, GridRuntime
from skfedfs.flower._session import Session, pong, refusal
from skfedfs.io import save_result
from skfedfs.model_selection import FederatedGridSearchCV, save_report
from skfedfs.sites import DEFAULT_TIMEOUT, Policy, Site, load_job, run_job, without_values
from skfedfs.tables import load_file

APP_FOLDER = Path(__file__).with_name("flower-app")

server_app = ServerApp()
client_app = ClientApp()


def require_posix() -> None:
    """Refuse to be a site on Windows."""
    if platform.system() == "Windows":
        raise OSError(
            "A site cannot run on Windows: it relies on POSIX file modes to keep its keys private, "
            "and on POSIX signals to stop cleanly. Use Linux, macOS or WSL."
        )


def answer(site: Site, message: Message, context: Context) -> Message:
    """Answer one message, with all that must last kept in `context`."""
    session = Session.recall(context)
    try:
        return session.reply(site, message)
    finally:
        session.keep(context)


@client_app.query(PING_ACTION)
def _ping(message: Message, context: Context) -> Message:
    return pong(message)


@client_app.query()
def _query(message: Message, context: Context) -> Message:
    log: Callable[[str], None] = partial(print, file=sys.stderr)
    try:
        site = _configured_site(dict(context.node_config), log)
    except Exception as error:  # Flower would send the text, and a reader's errors quote cells
        log(f"The site cannot start: {type(error).__name__}: {error}")
        return refusal(message, f"the site cannot start: {without_values(error)}")
    return answer(site, message, context)


@server_app.main()
def _main(grid: Grid, context: Context) -> None:
    config = context.run_config
    output, n_sites = Path(str(config["output"])), int(config["sites"])
    if not (config["job"] and output.name and output.parent.is_dir()):
        raise ValueError("Set job to a job file, and output to a file in a folder that exists.")
    job = load_job(str(config["job"]))
    if job.report and not isinstance(job.estimator, FederatedGridSearchCV):
        raise ValueError("The job asks for a report, but only a search has one.")
    if job.report and not Path(job.report).parent.is_dir():
        raise ValueError(f"The folder of the job's report, {job.report}, is not on this machine.")
    require_replaceable(output, RESULT)
    if job.report:
        require_replaceable(job.report, REPORT)
    seconds = job.check(n_sites).timeout or DEFAULT_TIMEOUT
    deadline = time.monotonic() + seconds
    while len(nodes := list(grid.get_node_ids())) < n_sites:
        if time.monotonic() > deadline:
            raise TimeoutError(f"{len(nodes)} of {n_sites} sites connected within {seconds:g} s.")
        time.sleep(POLL_SECONDS)
    result = run_job(job, GridRuntime(grid, dict.fromkeys(nodes)), output)
    save_result(result, output)  # again, so that the run fails if that cannot be done
    if job.report:
        save_report(result, job.report)


def _configured_site(options: dict[str, Any], log: Callable[[str], None]) -> Site:
    """Build a site from a SuperNode's ``--node-config``. What is left over is for `load_file`."""
    require_posix()
    file, key, policy, ledger, output = (
        options.pop(name, None) for name in ("file", "key", "policy", "ledger", "output")
    )
    if not (file and key and output):
        raise ValueError("--node-config needs file, key and output.")
    require_replaceable(output, RESULT)
    for name in options.keys() & {"labels", "ignore", "categorical"}:
        if "," in str(options[name]):
            options[name] = [part.strip() for part in options[name].split(",")]
    return Site(
        partial(load_file, file, **options),
        key,
        Policy.read(policy) if policy else None,
        ledger=ledger,
        on_result=partial(save_result, path=output),
        log=log,
    )
