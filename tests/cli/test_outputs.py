"""No output replaces a file of another kind, and no failure loses a finished study."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skfedfs import io
from skfedfs.cli import _fit, main
from skfedfs.model_selection import save_report

STORED = Path(__file__).parents[1] / "stored" / "0.2.0"
FILES = ["north.csv", "south.csv", "--labels", "aki,sepsis", "--quiet"]
COMMANDS = {
    "result": ["select", *FILES, "-k", "1", "-o"],
    "report": ["report", "study.json", "-o"],
    "job": ["job", "-o"],
    "disclosure": ["disclosure", "old.ledger", "-o"],
    "risks": ["predict", "study.json", "north.csv", "-o"],
    "columns": ["transform", "study.json", "north.csv", "-o"],
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with one file of every kind."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("outputs"))
        rng = np.random.default_rng(0)
        for name in ("north", "south", "west"):
            table = pd.DataFrame(rng.normal(size=(60, 3)).round(2), columns=["crp", "hb", "urea"])
            table = table.assign(aki=1 * (table.crp > 0), sepsis=1 * (table.hb > 0))
            table.to_csv(f"{name}.csv", index=False)
        shutil.copy(STORED / "north.ledger", "old.ledger")
        Path("page.html").write_text("<!doctype html><title>Minutes</title>")
        assert main(["keys", "north"]) == main(["keys", "hub", "--host", "localhost"]) == 0
        assert main(["select", *FILES, "-k", "2", "--cv", "2", "-o", "study.json"]) == 0
        for kind, command in COMMANDS.items():
            assert main([*command, kind]) == 0
    return folder


@pytest.fixture(autouse=True)
def folder(made, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "copy"))


OTHERS = ["north.key", "north.pub", "hub.key", "hub.crt", "old.ledger", "west.csv", "page.html"]


@pytest.mark.parametrize("kind", COMMANDS)
def test_a_command_replaces_its_own_kind_alone(kind, capsys):
    for other in [*OTHERS, *COMMANDS.keys() - {kind}]:
        before = Path(other).read_bytes()
        assert main([*COMMANDS[kind], other]) == 1
        assert f"Will not write over {other}" in capsys.readouterr().err
        assert Path(other).read_bytes() == before
    Path("empty").touch()
    assert main([*COMMANDS[kind], kind]) == main([*COMMANDS[kind], "empty"]) == 0


@pytest.mark.parametrize("flag", ["-o", "--report"])
@pytest.mark.parametrize(
    "command",
    [
        "coordinate north.pub --key hub.key --listen 127.0.0.1:0 --wait 1",
        "trial",
        "site north.csv --labels aki --key north.key --coordinator 127.0.0.1:0 "
        "--certificate hub.crt",
    ],
)
def test_sites_and_coordinators_refuse_before_they_start(command, flag, capsys):
    assert main([*command.split(), flag, "old.ledger"]) == 1
    assert "old.ledger, which is a site's ledger" in capsys.readouterr().err


def test_the_savers_of_python_refuse_too():
    study, selection = io.load_pipeline("study.json"), io.load_selection("result")
    savers = [(io.save_pipeline, study), (io.save_classifier, study), (save_report, study)]
    for save, result in [*savers, (io.save_selection, selection)]:
        with pytest.raises(FileExistsError, match="which is a private key"):
            save(result, "north.key")
    io.save_pipeline(study, shutil.copy(STORED / "selection.json", "."))


def test_rows_are_for_their_owner_alone():
    Path("columns").chmod(0o644)
    assert main([*COMMANDS["columns"], "columns"]) == 0
    for _ in range(2):
        assert main([*COMMANDS["risks"], "risks.csv.gz"]) == 0
    modes = {Path(name).stat().st_mode & 0o777 for name in ("columns", "risks", "risks.csv.gz")}
    assert modes == {0o600}


@pytest.mark.parametrize("name", ["study.json", "result"])
def test_a_changed_number_is_noticed(name):
    document = json.loads(Path(name).read_text())
    Path(name).write_text(json.dumps(document, indent=4, sort_keys=True), newline="\r\n")
    io.load_pipeline(name)
    numbers = (
        document.get("scores") or next(iter(document["steps"][-1]["result"].values()))["values"]
    )
    numbers[0] += 1e-9
    Path(name).write_text(json.dumps(document))
    with pytest.raises(ValueError, match="damaged: its content has changed"):
        io.load_pipeline(name)


@pytest.mark.parametrize("lost", ["out/study.json", "out/study.html"])
def test_a_folder_that_vanishes_loses_no_study(lost, monkeypatch, capsys):
    def fit_and_remove(*arguments):
        Path("out").rmdir()
        return fit(*arguments)

    fit = _fit.fit_files
    monkeypatch.setattr(_fit, "fit_files", fit_and_remove)
    Path("out").mkdir()
    paths = {".json": "new.json", ".html": "new.html"} | {Path(lost).suffix: lost}
    flags = ["-o", paths[".json"], "--report", paths[".html"]]
    assert main(["select", *FILES, "-k", "2", "--cv", "2", *flags]) == 1
    out, err = capsys.readouterr()
    assert "crp" in out
    assert f"to {lost}: " in err
    [saved] = [*Path().glob("new.json"), *Path().glob("skfedfs-result-*.json")]
    assert saved.name in err
    assert io.load_pipeline(saved).simulated_
    assert Path("new.html").exists() == lost.endswith(".json")


def test_a_private_selection_takes_no_name_from_the_rows(capsys):
    table = pd.read_csv("north.csv").drop(columns=["aki", "sepsis"])
    table["ward"], table["tags"] = np.resize(["a", "b"], 60), np.resize(["flu", "flu|gout", ""], 60)
    table.loc[9, ["ward", "tags"]] = "isolation", "hiv"
    table.to_csv("rare.csv", index=False)
    command = ["select", "rare.csv", "--labels=tags", "--categorical=ward", "-k", "1", "--quiet"]
    command += ["--epsilon", "1", "-o", "private.json"]
    features, labels = ["--feature-names", "crp,ward=a"], ["--label-names", "flu,gout"]
    for given, wanted in [(features, labels), (labels, features)]:
        assert main(command + given) == 1
        assert f"Give {wanted[0]}, or declare" in capsys.readouterr().err
    assert main(command + features + labels) == 0
    saved = Path("private.json").read_text() + "".join(capsys.readouterr())
    assert "gout" in saved
    assert not any(name in saved for name in ("hiv", "isolation"))
