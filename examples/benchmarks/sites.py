"""Time and bytes of runs across three sites on loopback.

Run ``python examples/benchmarks/sites.py`` in a git checkout. It takes about five minutes.
Arguments choose among the parts: whole, single and stock.
"""

import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import ExitStack, chdir
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from _common import write_table

from skfedfs import (
    FederatedAFCClassifier,
    FederatedAGFDOSelector,
    FederatedForwardSelector,
    FederatedHBCPSOSelector,
)
from skfedfs.cli import main
from skfedfs.cli._sites import _write_digits
from skfedfs.datasets import load_files, make_federated_multilabel
from skfedfs.federation import Federation, SecureSum
from skfedfs.flower import APP_FOLDER
from skfedfs.flower._process import Child, free_port
from skfedfs.flower._trial import local_trial
from skfedfs.io import load_pipeline
from skfedfs.sites import make_coordinator_keys, make_site_keys

ROOT = Path(__file__).resolve().parents[2]
RELEASE = "3de05ad"
SITES = ["north", "south", "west"]
SELECTION = "--method forward -k 5"
SEARCH = "--impute --scale -k 3,5,8 --cv 5 --model logistic"
ESTIMATORS = {
    "forward": FederatedForwardSelector(16),
    "forward, secure sum": FederatedForwardSelector(
        16, federation=Federation(encryption=SecureSum())
    ),
    "Fed-AGFDO": FederatedAGFDOSelector(16),
    "Fed-MFSDHBCPSO": FederatedHBCPSOSelector(16),
    "classifier": FederatedAFCClassifier(n_rounds=10),
}


def prepare(folder):
    """Write the files and keys of the guide to real sites. Its min_rows would refuse the folds."""
    data = make_federated_multilabel(600, 20, 4, n_clients=3, random_state=0)
    table = pd.DataFrame(data.data).add_prefix("sensor_")
    tags = np.array(["dust", "heat", "leak", "wear"])
    table["tags"] = ["|".join(tags[row == 1]) for row in data.target]
    for number, name in enumerate(SITES):
        table[data.client_ids == number].to_csv(folder / f"{name}.csv", index=False)
        make_site_keys(name, folder)
    make_coordinator_keys("coordinator", ["127.0.0.1"], folder)
    peers = [f"{name}.pub" for name in SITES]
    (folder / "policy.toml").write_text(f"secure_sum = true\npeers = {peers}\n")


def start_to_end(package, job):
    """Start the guide's four commands at once, and time them until the last has ended."""
    address = f"127.0.0.1:{free_port()}"
    commands = [
        f"site {name}.csv --labels tags --key {name}.key --policy policy.toml -o {name}.json "
        f"--coordinator {address} --certificate coordinator.crt"
        for name in SITES
    ]
    commands.append(
        f"coordinate {' '.join(f'{name}.pub' for name in SITES)} --key coordinator.key "
        f"--listen {address} {job} --encryption secure-sum --seed 0 --quiet -o result.json"
    )
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        prepare(Path(folder))
        options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(package)}}
        before, parties = os.times(), []
        for command in commands:
            line = [sys.executable, "-m", "skfedfs", *command.split()]
            parties.append(subprocess.Popen(line, stdout=subprocess.DEVNULL, **options))
            stack.callback(parties[-1].terminate)
        if any(party.wait() for party in reversed(parties)):
            raise RuntimeError(f"The run with {job} failed.")
        _, _, user, system, elapsed = np.subtract(os.times(), before)
        rounds = load_pipeline(f"{folder}/result.json").n_iter_
    return {"rounds": rounds, "s": elapsed, "s of CPU": user + system}


def whole_runs():
    with tempfile.TemporaryDirectory() as released:
        archive = subprocess.check_output(["git", "archive", RELEASE, "skfedfs"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", released], input=archive, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", released], check=True)
        rows = {
            "one selection, version 0.1.0": start_to_end(released, SELECTION),
            "one selection": start_to_end(ROOT, SELECTION),
            "a search": start_to_end(ROOT, SEARCH),
        }
    table = pd.DataFrame.from_dict(rows, orient="index")
    table.insert(2, "ratio", table["s"] / table["s"].iloc[0])
    table["ratio of CPU"] = table["s of CPU"] / table["s of CPU"].iloc[0]
    write_table("sites_whole", table, {"s": 0, "s of CPU": 0, "ratio": 2, "ratio of CPU": 2})


def on_stock_flower():
    """Time ``flwr run`` of the search, on Flower's own SuperLink and three SuperNodes."""
    port, local = free_port(), ["--insecure", "--host", "127.0.0.1", "--port"]
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        prepare(folder := Path(name))
        stack.enter_context(chdir(folder))
        tools = f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"
        stack.enter_context(patch.dict(os.environ, PATH=tools, PYTHONPATH=str(ROOT)))
        Path("config.toml").write_text(
            f'[superlink]\ndefault = "own"\n'
            f'[superlink.own]\naddress = "127.0.0.1:{port}"\ninsecure = true\n'
        )
        main(f"job {SEARCH} --encryption secure-sum --seed 0 --quiet -o job.json".split())

        def start(*arguments):
            return stack.enter_context(Child(folder, *arguments))

        plain = "--disable-runtime-dependency-installation"
        link = start("flwr.superlink.cli:flower_superlink", *local, port, plain)
        link.wait_for("Uvicorn running")
        nodes = [
            start(
                *("flwr.supernode.cli:flower_supernode", *local, free_port()),
                *("--superlink", f"127.0.0.1:{port}", "--node-config"),
                f'file="{site}.csv" labels="tags" key="{site}.key" policy="policy.toml" '
                f'output="{site}.json"',
            )
            for site in SITES
        ]
        for node in nodes:
            node.wait_for("SuperNode ID")
        config = f"job='{folder}/job.json' output='{folder}/result.json' sites=3"
        run = start("flwr.cli.app:app", "run", APP_FOLDER, "--stream", "--run-config", config)
        _, seconds = timed(run.process.wait)
        if not Path("result.json").exists():
            raise RuntimeError("\n".join(run.lines))
        rounds = load_pipeline("result.json").n_iter_
    rows = {
        "`skfedfs coordinate` and `site`": start_to_end(ROOT, SEARCH),
        "`flwr run`, with the SuperNodes connected": {"rounds": rounds, "s": seconds},
    }
    table = pd.DataFrame.from_dict(rows, orient="index")[["rounds", "s"]]
    table["ratio"] = table["s"] / table["s"].iloc[0]
    write_table("sites_stock", table, {"s": 0, "ratio": 1})


def timed(fit, *args):
    start = time.perf_counter()
    return fit(*args), time.perf_counter() - start


def packet_kb(fitted):
    return sum(record["bytes_up"] + record["bytes_down"] for record in fitted.history_) / 1000


def flower_kb(coordinator):
    """What the SuperLink counted for the last run, to and from the sites."""
    [run] = coordinator._link.get_run_info(run_ids=[coordinator._link.run_id])
    return (run.bytes_sent + run.bytes_recv) / 1000


def agree(one, other):
    if hasattr(one, "coefs_"):
        return np.allclose(one.coefs_[0], other.coefs_[0], rtol=1e-9, atol=1e-12)
    return np.array_equal(one.get_support(), other.get_support())


def single_fits():
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        files = _write_digits(Path(folder))
        data = load_files(files, "segment_*")
        sites = {file.stem: [file, "--labels=segment_*", "--stay"] for file in files}
        with local_trial(sites) as trial:
            for name, estimator in ESTIMATORS.items():
                estimator.set_params(random_state=0)
                remote, remote_seconds = timed(trial.coordinator.fit, estimator)
                local, local_seconds = timed(estimator.fit, data.data, data.target, data.client_ids)
                rows[name] = {
                    "rounds": remote.n_iter_,
                    "same result": "yes" if agree(local, remote) else "no",
                    "s, one process": local_seconds,
                    "s, sites": remote_seconds,
                    "kB, one process": packet_kb(local),
                    "kB, sites": packet_kb(remote),
                    "kB, Flower": flower_kb(trial.coordinator),
                }
    table = pd.DataFrame.from_dict(rows, orient="index")
    write_table("sites", table, dict.fromkeys(table, 0) | {"s, one process": 2, "s, sites": 1})


if __name__ == "__main__":
    parts = {"whole": whole_runs, "single": single_fits, "stock": on_stock_flower}
    for part in sys.argv[1:] or parts:
        parts[part]()
