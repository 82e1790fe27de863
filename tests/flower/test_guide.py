"""The guide to real sites, followed as it is written, but for addresses on loopback."""

import os
import re
import shlex
import signal
import subprocess
import sys
import sysconfig
import time
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import create_autospec

import psutil
import pytest
from site_helpers import ESTIMATORS, Network, assert_same_fit, fit_in_process

from skfedfs import FederatedForwardSelector
from skfedfs.cli import main
from skfedfs.datasets import load_digit_segments
from skfedfs.flower import Coordinator, _runtime
from skfedfs.flower._process import Child, free_port
from skfedfs.io import load_pipeline, load_selection
from skfedfs.model_selection import make_study
from skfedfs.partition import dirichlet_partition

FOLDER = Path(__file__).parents[2] / "docs" / "guide"
PAGES = [FOLDER / name for name in ("sites.md", "network.md", "command_line.md")]
GUIDE = "".join(page.read_text(encoding="utf-8") for page in PAGES)
SITES = ["north", "south", "west"]
PATIENCE = 300


def blocks(language):
    return re.findall(rf"^```{re.escape(language)}\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)


def commands(start, port=0):
    text = "".join(blocks("sh") + blocks("console")).replace("\\\n", "")
    text = re.sub(r"coordinator\.example\.org|0\.0\.0\.0", "127.0.0.1", text)
    lines = [line.removeprefix("$ ") for line in text.replace(":9092", f":{port}").splitlines()]
    return [line for line in lines if line.startswith(start)]


@pytest.fixture(autouse=True)
def prepared(tmp_path, monkeypatch):
    """A folder with the guide's data and keys."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    exec(blocks("python")[0], {})
    for line in commands("skfedfs keys"):
        assert main(shlex.split(line)[1:]) == 0


@pytest.mark.flower
def test_three_sites_and_a_coordinator(tmp_path):
    port = free_port()
    lines = commands("skfedfs site", port) + commands("skfedfs coordinate", port)
    assert len(lines) == 4
    with ExitStack() as stack:
        parties = [
            stack.enter_context(Child(tmp_path, "skfedfs.cli:main", *shlex.split(line)[1:]))
            for line in lines
        ]
        for party in reversed(parties):
            assert party.process.wait(PATIENCE) == 0, party.lines
    study = make_study([3, 6], random_state=0)
    expected = fit_in_process(study, [f"{name}.csv" for name in SITES])
    chosen = expected.feature_names_in_[expected.best_estimator_["select"].get_support()]
    for name, party in zip([*SITES, "study"], parties, strict=True):
        found = load_pipeline(f"{name}.json")
        assert found.best_score_ == pytest.approx(expected.best_score_, rel=1e-5)
        assert all(party.find(rf"\d  {column} ") for column in chosen)
    assert len({party.find("has the code (.*)")[1] for party in parties[:3]}) == 1
    assert Path("study.html").exists()


def test_the_python_snippet(tmp_path, monkeypatch, capsys):
    """Its coordinator is a stand-in with the real signature; test_live.py runs the real one."""
    (tmp_path / "other").mkdir()
    network = Network(tmp_path / "other", {name: f"{name}.csv" for name in SITES})
    stand_in = create_autospec(Coordinator)
    fit = partial(network.fit, encryption="auto")
    stand_in.return_value = nullcontext(SimpleNamespace(fit=fit))
    monkeypatch.setattr("skfedfs.flower.Coordinator", stand_in)
    monkeypatch.setattr(_runtime, "POLL_SECONDS", 0)
    exec(blocks("{code-block} python")[0], {})
    assert capsys.readouterr().out.count("sensor_") == 5


@pytest.mark.flower
@pytest.mark.skipif(os.name != "posix", reason="the guide's commands are for a POSIX shell")
def test_the_app_on_flowers_own_processes(tmp_path):
    """Each message gets a new process here, so round two depends on the context."""
    link_port, node_port = free_port(), free_port()
    home = tmp_path / "flower"
    home.mkdir()
    (home / "config.toml").write_text(
        f'[superlink]\ndefault = "own"\n'
        f'[superlink.own]\naddress = "127.0.0.1:{link_port}"\ninsecure = true\n'
    )
    [node], [job], [run] = map(commands, ["flower-supernode", "APP=", "flwr run"])
    job = job.replace(
        "forward -k 5", "agfdo -k 4 --seed 3 --set n_rounds=2 --set n_generations=5 --quiet"
    )
    environment = {k: v for k, v in os.environ.items() if not k.startswith("FLWR_")} | {
        "FLWR_HOME": str(home),
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "no_proxy": "127.0.0.1",
    }
    local = ["--insecure", "--host", "127.0.0.1", "--port"]
    with Child(
        home,
        "flwr.superlink.cli:flower_superlink",
        *(*local, link_port, "--disable-runtime-dependency-installation"),
    ) as link:
        assert link.wait_for("Uvicorn running"), link.lines
        with Child(
            home,
            "flwr.supernode.cli:flower_supernode",
            *(*shlex.split(node)[1:], *local, node_port, "--superlink", f"127.0.0.1:{link_port}"),
        ):
            done = subprocess.run(
                ["sh", "-ec", f"{job}\n{run.replace('sites=3', 'sites=1')}"],
                env=environment,
                capture_output=True,
                text=True,
                timeout=PATIENCE,
            )
    assert Path("selection.json").exists(), done.stdout + done.stderr
    expected = fit_in_process(ESTIMATORS["agfdo"], ["north.csv"])
    for file in ("selection.json", "north.json"):
        assert_same_fit(load_selection(file), expected)


@pytest.mark.flower
@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
@pytest.mark.parametrize("interrupted", [False, True])
def test_the_trial_leaves_nothing_behind(tmp_path, interrupted):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    before = set(tmp_path.iterdir())
    # A test run in the background ignores SIGINT, and its children would too.
    script = (
        "import signal, sys, skfedfs.cli;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "sys.exit(skfedfs.cli.main())"
    )
    trial = psutil.Popen(
        [sys.executable, "-c", script, *shlex.split(commands("skfedfs trial")[0])[1:]],
        env=os.environ | {"TMPDIR": str(scratch), "HOME": str(scratch)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        children, deadline = [], time.monotonic() + PATIENCE
        while len(children) < 3 and trial.poll() is None and time.monotonic() < deadline:
            children = trial.children(recursive=True)
            time.sleep(0.2)
        if interrupted:
            trial.send_signal(signal.SIGINT)
        out, err = trial.communicate(timeout=PATIENCE)
    finally:
        if trial.poll() is None:
            trial.kill()
    assert len(children) == 3, err
    assert not any(child.is_running() for child in children)
    assert not list(scratch.iterdir())
    assert set(tmp_path.iterdir()) == before
    if interrupted:
        assert (trial.returncode, err.splitlines()[-1]) == (130, "skfedfs: error: interrupted")
    else:
        digits = load_digit_segments()
        ids = dirichlet_partition(digits.target, n_clients=3, random_state=0)
        expected = FederatedForwardSelector(8, terms="curves").fit(digits.data, digits.target, ids)
        assert trial.returncode == 0
        assert set(re.findall(r"pixel_\w+", out)) == set(
            expected.get_feature_names_out(digits.feature_names)
        )
        assert "Sites that saved the result: north, south, west." in err
