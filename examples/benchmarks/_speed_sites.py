"""The cases of speed.py that run real sites, each a process of its own, on loopback."""

import os
import sysconfig
import tempfile
import time
from contextlib import ExitStack, chdir
from functools import partial
from pathlib import Path

from _common import ROOT
from _speed_fits import USUAL
from _speed_studies import FLAGS, select_command, write_sites
from _timing import Case, command

from skfedfs.flower import APP_FOLDER
from skfedfs.flower._process import Child, free_port
from skfedfs.sites import make_site_keys

THREE = USUAL | {"clients": 3}


def trial_command(**size):
    return partial(command, ["trial", *write_sites(**size), "--labels=label_*", *FLAGS])


def stock_flower(files):
    """Time ``flwr run`` of the study, on Flower's own SuperLink with its SuperNodes connected."""
    port, local = free_port(), ["--insecure", "--host", "127.0.0.1", "--port"]
    tools = f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"
    os.environ.update(PATH=tools, PYTHONPATH=str(ROOT))
    with tempfile.TemporaryDirectory() as folder, chdir(folder), ExitStack() as stack:

        def start(*arguments):
            return stack.enter_context(Child(Path(folder), *arguments))

        Path("config.toml").write_text(
            f'[superlink]\ndefault = "own"\n'
            f'[superlink.own]\naddress = "127.0.0.1:{port}"\ninsecure = true\n'
        )
        peers = [make_site_keys(file.stem, folder)[1].name for file in files]
        Path("policy.toml").write_text(f"peers = {peers}\n")
        command(["job", *FLAGS, "--encryption=secure-sum", "--output=job.json"])
        plain = "--disable-runtime-dependency-installation"
        start("flwr.superlink.cli:flower_superlink", *local, port, plain).wait_for("Uvicorn run")
        nodes = [
            start(
                *("flwr.supernode.cli:flower_supernode", *local, free_port()),
                *("--superlink", f"127.0.0.1:{port}", "--node-config"),
                f'file="{file}" labels="label_*" key="{file.stem}.key" policy="policy.toml" '
                f'output="{file.stem}.json"',
            )
            for file in files
        ]
        for node in nodes:
            node.wait_for("SuperNode ID")
        config = f"job='{folder}/job.json' output='{folder}/result.json' sites={len(files)}"
        began = time.perf_counter()
        run = start("flwr.cli.app:app", "run", APP_FOLDER, "--stream", "--run-config", config)
        run.process.wait()
        if not Path("result.json").exists():
            raise RuntimeError("\n".join(run.lines))
        return {"seconds": time.perf_counter() - began}


def against_one_process(title, size):
    return Case(title, partial(trial_command, **size), partial(select_command, **size))


def sites():
    yield against_one_process("usual", THREE)
    for side in ("rows", "columns", "labels"):
        yield against_one_process(f"10 × {side}", THREE | {side: 10 * THREE[side]})


def many_sites():
    yield against_one_process("10 × sites", THREE | {"clients": 30})


def stock():
    yield Case(
        "`flwr run` on a stock SuperLink, against `skfedfs trial`",
        lambda: partial(stock_flower, write_sites(**THREE)),
        partial(trial_command, **THREE),
    )
