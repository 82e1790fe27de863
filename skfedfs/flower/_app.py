"""The ServerApp and ClientApp that the Flower app names."""

import json
import platform
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid, ServerApp

from skfedfs.federation import MalformedPacketError
from skfedfs.flower._runtime import POLL_SECONDS, GridRuntime
from skfedfs.flower._wire import decode, encode, pack, unpack
from skfedfs.io import save_result
from skfedfs.sites import (
    DEFAULT_TIMEOUT,
    Memory,
    Policy,
    RefusedError,
    Site,
    load_job,
    run_job,
    without_values,
)
from skfedfs.tables import load_file

APP_FOLDER = Path(__file__).with_name("flower-app")
_NOTES, _STATE = "skfedfs", "skfedfs.state"

server_app = ServerApp()
client_app = ClientApp()


def require_posix() -> None:
    """Refuse to be a site on Windows."""
    if platform.system() == "Windows":
        raise OSError(
            "A site cannot run on Windows: it relies on POSIX file modes to keep its keys private, "
            "and on POSIX signals to stop cleanly. Use Linux, macOS or WSL."
        )


def reply_of(site: Site, message: Message, memory: Memory) -> Message:
    """Answer one message. Once the run is over, `memory` keeps nothing but that."""
    try:
        return Message(encode(site.handle(decode(message.content), memory)), reply_to=message)
    except (RefusedError, MalformedPacketError) as error:
        return refusal(message, str(error))
    finally:
        if memory.notes.get("over"):
            memory.notes = {"over": True}
            memory.state.clear()


def answer(site: Site, message: Message, context: Context) -> Message:
    """Answer one message, with all that must last kept in `context`."""
    memory = _recall(context)
    try:
        return reply_of(site, message, memory)
    finally:
        _keep(memory, context)


def refusal(message: Message, reason: str) -> Message:
    """Build the reply that carries an error."""
    return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, reason), reply_to=message)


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
    seconds = job.check(n_sites).timeout or DEFAULT_TIMEOUT
    deadline = time.monotonic() + seconds
    while len(nodes := list(grid.get_node_ids())) < n_sites:
        if time.monotonic() > deadline:
            raise TimeoutError(f"{len(nodes)} of {n_sites} sites connected within {seconds:g} s.")
        time.sleep(POLL_SECONDS)
    save_result(run_job(job, GridRuntime(grid, dict.fromkeys(nodes))), output)


def _configured_site(options: dict[str, Any], log: Callable[[str], None]) -> Site:
    """Build a site from a SuperNode's ``--node-config``. What is left over is for `load_file`."""
    require_posix()
    file, key, policy, ledger, output = (
        options.pop(name, None) for name in ("file", "key", "policy", "ledger", "output")
    )
    if not (file and key and output):
        raise ValueError("--node-config needs file, key and output.")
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


def _recall(context: Context) -> Memory:
    saved = context.state.config_records.get(_NOTES)
    if saved is None or saved["run"] != str(context.run_id):  # Flower hands state on in a series
        return Memory()
    notes, names = json.loads(str(saved["notes"]))
    record = context.state.array_records.get(_STATE, ArrayRecord())
    arrays = iter(unpack(str(saved["index"]), record).values())
    return Memory(notes, {part: {name: next(arrays) for name in names[part]} for part in names})


def _keep(memory: Memory, context: Context) -> None:
    names = {part: list(arrays) for part, arrays in memory.state.items()}
    arrays = [np.asarray(array) for part in memory.state.values() for array in part.values()]
    index, record = pack({str(number): array for number, array in enumerate(arrays)})
    notes = json.dumps([memory.notes, names])
    saved = ConfigRecord({"run": str(context.run_id), "notes": notes, "index": index})
    context.state = RecordDict({_NOTES: saved})
    if record:
        context.state[_STATE] = record
