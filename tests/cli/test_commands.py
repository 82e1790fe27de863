import csv
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skfedfs import FederatedForwardSelector
from skfedfs.cli import _csv, main
from skfedfs.cli._options import as_flag
from skfedfs.evaluation._tasks import Task
from skfedfs.io import load_selection, save_selection

COLUMNS = ["=1+1", "noise", "größe", "more noise"]
SITES = ["east.csv", "north.csv", "west.csv"]


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Three sites' files, with the columns in different orders and a tag that two never saw."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(150, 4)).round(3), columns=COLUMNS)
    table["site"] = np.repeat(["east", "north", "west"], 50)
    table["tags"] = np.where(table["=1+1"] > 0, "hot", "cold")
    table["tags"] += np.where(table["größe"] > 0, "|tall", "")
    table.loc[140, "tags"] += "|rare"
    table.to_csv("all.csv", index=False)
    for site, rows in table.groupby("site"):
        order = [*COLUMNS, "tags"] if site == "east" else ["tags", *COLUMNS[::-1]]
        rows[order].to_csv(f"{site}.csv", index=False)
    return table


def select(*arguments):
    return main(["select", *SITES, "--labels", "tags", "-k", "2", "--quiet", *arguments])


@pytest.mark.parametrize("method", ["forward", "agfdo", "hbcpso"])
def test_select_prints_and_saves_the_columns(table, method, capsys):
    assert select("--method", method, "-o", "out.json") == 0
    lines = [x for x in capsys.readouterr().out.splitlines() if not x.startswith("Check ")]
    saved = load_selection("out.json")
    assert list(saved.get_feature_names_out()) == ["=1+1", "größe"]
    assert saved.clients_.tolist() == ["east", "north", "west"]
    assert {line.split()[1] for line in lines[1:]} == {"=1+1", "größe"}
    assert float(lines[1].split()[2]) == pytest.approx(saved.scores_.max(), rel=1e-5)


def test_a_client_column_equals_a_file_each_and_python(table, capsys):
    select("-o", "files.json")
    main(
        ["select", "all.csv", "--labels", "tags", "--client-column", "site", "-k2", "-o", "1.json"]
    )
    assert "FederatedForwardSelector" in capsys.readouterr().err
    direct = FederatedForwardSelector(2, terms="curves").fit(
        table[COLUMNS], table["tags"].str.get_dummies(), table["site"]
    )
    for name in ("files.json", "1.json"):
        np.testing.assert_allclose(load_selection(name).scores_, direct.scores_)


def test_flags_build_the_federation(table, capsys):
    flags = "--method agfdo --set n_rounds=2 --participation 0.7 --clusters 2 --bits 4 --screen"
    assert select(*flags.split(), "-o", "out.json") == 0
    with open("out.json", encoding="utf-8") as file:
        saved = json.load(file)
    parts = saved["selector"]["params"]["federation"]["params"]
    assert parts["compression"]["params"]["bits"] == 4
    assert parts["screening"]["class"] == "Screening"
    assert [len(record["clients"]) for record in saved["history"]] == [2, 2]
    assert saved["history"][0]["bytes_to_clusters"] > 0

    assert select("--epsilon=2", "--encryption=secure-sum", "--label-names=cold,hot") == 0
    assert "Privacy spent: epsilon 2, delta 1e-05" in capsys.readouterr().err


def test_transform_finds_columns_by_name_and_guards_formulas(table, capsys):
    select("-o", "out.json")
    new = table[["site", "größe", "=1+1"]]
    new.to_csv("new.csv", index=False, sep=";", decimal=",")
    assert main(["transform", "out.json", "new.csv", "-o", "short.csv"]) == 0
    with open("short.csv", encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=1+1", "größe"]
    assert_array_equal(np.array(rows, dtype=float), table[["=1+1", "größe"]])

    capsys.readouterr()
    assert main(["transform", "out.json", "west.csv", "-k", "1", "--labels", "tags"]) == 0
    assert capsys.readouterr().out.splitlines()[0].endswith(",cold,hot,rare,tall")


def test_transform_refuses_categories_where_numbers_were_selected(table, capsys):
    select("-o", "out.json")
    table.assign(größe=pd.Categorical(["1", "2", "3+"] * 50)).to_parquet("new.parquet")
    assert main(["transform", "out.json", "new.parquet", "-o", "short.csv"]) != 0
    assert "'größe' was selected as a number" in capsys.readouterr().err
    assert not Path("short.csv").exists()


def test_a_written_file_reads_back_under_the_same_names(table):
    select("-o", "out.json")
    assert main(["transform", "out.json", "east.csv", "-o", "once.csv"]) == 0
    assert main(["transform", "out.json", "once.csv", "-o", "twice.csv"]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("once.csv"), pd.read_csv("twice.csv"))


def test_a_selection_without_names_goes_by_position(table, capsys):
    labels = table["tags"].str.get_dummies()
    save_selection(FederatedForwardSelector(2).fit(table[COLUMNS].to_numpy(), labels), "out.json")
    assert main(["transform", "out.json", "east.csv", "--labels", "tags"]) == 0
    assert capsys.readouterr().out.startswith("'=1+1,größe,")
    assert main(["transform", "out.json", "east.csv", "--labels", "tags", "--ignore", "noise"]) == 1
    assert "same 4 features in the same order, but it has 3" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "sep"), [("a.tsv", "\t"), ("a.csv.gz", ","), ("a.tsv.gz", "\t")])
def test_the_output_is_what_its_name_says(table, name, sep, monkeypatch):
    monkeypatch.setattr(_csv, "_BLOCK_CELLS", 14)
    select("-o", "out.json")
    assert main(["transform", "out.json", "all.csv", "-o", name]) == 0
    assert_array_equal(pd.read_csv(name, sep=sep), table[["=1+1", "größe"]])


def test_rows_with_gaps_are_kept_empty_or_counted(table, capsys):
    select("-o", "out.json")
    table.loc[1, "größe"] = np.nan
    table.drop(columns="site").to_csv("gaps.csv", index=False)
    assert main(["transform", "out.json", "gaps.csv", "--missing", "nan", "-o", "short.csv"]) == 0
    assert_array_equal(pd.read_csv("short.csv"), table[["=1+1", "größe"]])

    assert main(["select", "gaps.csv", "--labels", "tags"]) == 0
    assert main(["select", "gaps.csv", "--labels", "tags", "--missing", "error"]) == 1
    assert capsys.readouterr().err.count("--missing drop leaves such rows out") == 1
    for command in ("select", "demo", "compare --methods random --seeds 1 --jobs 1"):
        main([*command.split(), "gaps.csv", "--labels", "tags", "--missing", "drop", "-k", "9"])
        assert "for missing values: 1." in capsys.readouterr().err


def test_categories_and_numbered_columns_that_a_new_file_lacks_are_zeros(table, capsys):
    table["tags"] = np.where(table["site"] == "north", "cold", "")
    table.to_csv("all.csv", index=False)
    Path("new.csv").write_text("site,other\nsouth,1\nnorth,2\n")
    Path("old.svm").write_text("0 0:1\n1 0:2 3:1\n0 1:1\n1 3:1\n")
    Path("new.svm").write_text("1 1:5\n")
    for old, new, expected in [
        ("all.csv --labels tags --categorical site", "new.csv --accept site", "site=north\n0\n1\n"),
        ("old.svm", "new.svm --labels labels", "x3,1\n0,1\n"),
    ]:
        assert main(f"select {old} -k 1 --no-whole-groups -o out.json".split()) == 0
        capsys.readouterr()
        assert main(f"transform out.json {new}".split()) == 0
        assert capsys.readouterr().out == expected


@pytest.mark.parametrize(
    ("name", "value", "shell"),
    [
        ("ignore", ["patient id"], "--ignore 'patient id'"),
        ("skip_lines", [3, 4], "--skip-lines 3,4"),
        ("header", 0, "--header 0"),
        ("tag_separator", "|", "--tag-separator '|'"),
        ("labels", ..., "--labels"),
        ("n_features_to_select", 9, "-k 9"),
        ("ridge", 2, "ridge=2"),
    ],
)
def test_advice_is_given_as_flags(name, value, shell):
    assert as_flag(name, value) == shell


@pytest.mark.parametrize("name", ["Weight, net [kg]", "-log p", "it's $(id)"])
def test_the_suggested_flag_settles_the_doubt_whatever_the_name(name, tmp_path, capsys):
    values = np.random.default_rng(0).normal(70, 5, 200).round(1)
    rows = pd.DataFrame({name: np.r_[[9999] * 9, values[9:]], "flu": 1 * (values > 70)})
    rows.to_csv(tmp_path / "a.csv", index=False)
    command = ["select", str(tmp_path / "a.csv"), "--labels", "flu", "-k", "1"]
    assert main(command) == 1
    flag = re.search(r"give (--accept.*')\.", capsys.readouterr().err)[1]
    assert main([*command, *shlex.split(flag)]) == 0


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("select absent.csv --labels tags", "absent.csv"),
        ("select east.csv narrow.csv --labels tags", "größe"),
        ("select east.csv --labels tagz", "tagz"),
        ("select east.csv", "--labels"),
        ("select east.csv --labels tags -k 0", "error: -k must be"),
        ("select east.csv --labels tags --bits 4", "lossy compression"),
        ("select east.csv --labels tags --delta 0.1", "without --epsilon"),
        ("select east.csv --labels tags --set colour=1", "'colour'"),
        ("select east.csv --labels tags -o east.csv", "also an input"),
        ("select east.csv --labels tags -o absent/out.json", "folder does not exist"),
        ("transform out.json narrow.csv -o kept.txt", "größe"),
        ("transform out.json east.csv -o short.parquet", "Use .csv or .tsv"),
        ("transform east.csv east.csv", "not a saved result"),
        ("demo -k 99", "64 columns"),
        ("compare --methods best", "no method"),
    ],
)
def test_an_error_is_one_line(table, command, message, capsys, tmp_path):
    select("-o", "out.json")
    table.drop(columns=["größe", "site"]).to_csv("narrow.csv", index=False)
    (tmp_path / "kept.txt").write_text("old")
    capsys.readouterr()
    assert main(command.split()) == 1
    out, err = capsys.readouterr()
    err = re.sub(r"\A((Read|Labels|Categories)\b.*\n)*", "", err)
    assert (out, len(err.splitlines())) == ("", 1)
    assert err.startswith("skfedfs: error: ")
    assert message in err
    assert (tmp_path / "kept.txt").read_text() == "old"


def test_a_usage_error_is_one_line():
    run = subprocess.run(
        [sys.executable, "-m", "skfedfs", "select"], capture_output=True, text=True
    )
    assert run.returncode == 2
    assert run.stderr.count("\n") == 1
    assert "FILE" in run.stderr


def test_the_demo_shows_each_selector_beating_random_columns(capsys):
    assert main(["demo"]) == 0
    lines = capsys.readouterr().out.splitlines()[4:9]
    precision = {line[:17].strip(): float(line[17:].split()[1]) for line in lines}
    for name in ("Fed-AGFDO", "Fed-HBCPSO", "forward selection", "all features"):
        assert precision[name] > precision["random features"]


def test_compare_writes_its_reports_and_resumes(table, tmp_path, monkeypatch, capsys):
    command = "compare east.csv,north.csv west.csv --labels tags --methods forward,fed-ml-copras "
    command += "--seeds 2 -k 1,2 --clients 2 --jobs 1 -o out"
    assert main(command.split()) == 0
    assert "fed-ml-copras" in capsys.readouterr().out
    results = pd.read_csv("out/results.csv")
    assert len(results) == 2 * 2 * (2 * 2 + 1)
    assert set(results["dataset"]) == {"east", "west"}
    assert "\\begin{table" in (tmp_path / "out/tables.tex").read_text(encoding="utf-8")
    assert "data:image" in (tmp_path / "out/report.html").read_text(encoding="utf-8")

    monkeypatch.setattr(Task, "run", lambda *_: pytest.fail("a finished run was repeated"))
    assert main(command.split()) == 0
    pd.testing.assert_frame_equal(pd.read_csv("out/results.csv"), results)
