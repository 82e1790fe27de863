"""A whole study from the command line, and its result applied to raw files."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skfedfs import (
    FederatedForwardSelector,
    FederatedImputer,
    FederatedScaler,
    MLkNN,
)
from skfedfs.cli import _main, _select, main
from skfedfs.datasets import load_files
from skfedfs.federation import FoolsGold, NormClipping
from skfedfs.io import load_pipeline, save_pipeline
from skfedfs.model_selection import make_study

FILES = ["north.csv", "south.csv", "west.csv"]
READ = {"labels": "tags", "ignore": ["id"], "categorical": ["ward"]}
SELECT = f"select {' '.join(FILES)} --labels tags --ignore id --categorical ward --quiet --jobs 1"


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(180, 5)).round(2), columns=list("abcde"))
    table["ward"] = rng.choice(["x", "y", "z"], 180)
    odds = np.c_[3 * table["a"], 3 * table["b"] + 3 * (table["ward"] == "y")]
    on = odds + rng.logistic(size=odds.shape) > 0
    table["tags"] = ["|".join(np.array(["=flu", "gout"])[row]) for row in on]
    table["id"] = [f"=P{i}" for i in range(180)]
    table.loc[::7, "a"] = np.nan
    for at, name in enumerate(FILES):
        table[at::3].to_csv(name, index=False)
    return table


def run(command, capsys):
    capsys.readouterr()
    assert main(command.split()) == 0, capsys.readouterr().err
    return capsys.readouterr().out


def test_the_flags_give_the_search_of_the_python_interface(table, capsys):
    out = run(f"{SELECT} -k 1,3 --cv 2 -o study.json --report study.html", capsys)
    data = load_files(FILES, missing="nan", **READ)
    search = make_study([1, 3], cv=2, feature_groups=data.feature_groups)
    search.fit(data.data, data.target, data.client_ids)
    saved = load_pipeline("study.json")
    assert_allclose(saved.cv_results_["mean_test_score"], search.cv_results_["mean_test_score"])
    assert f"{-search.best_score_:.3f}" in out
    assert "At west:" in out
    run("report study.json -o again.html", capsys)
    assert "ward=y" in Path("study.html").read_text(encoding="utf-8")
    assert "ward=y" in Path("again.html").read_text(encoding="utf-8")

    west = data.data[data.client_ids == "west"]
    table[2::3][["id", "ward", "b", "a"]].to_csv("new.csv", index=False, sep=";", decimal=",")
    save_pipeline(search, "python.json", data)
    for result in ("study.json", "python.json"):
        risks = pd.read_csv(io.StringIO(run(f"predict {result} new.csv --id id", capsys)))
        assert risks.columns.tolist() == ["id", "'=flu", "gout"]
        assert risks["id"][0] == "'=P2"
        assert_allclose(risks.iloc[:, 1:], search.predict_proba(west))
    short = pd.read_csv(io.StringIO(run("transform study.json new.csv", capsys)))
    assert short.columns.tolist() == ["a", "b", "ward=x", "ward=y", "ward=z"]
    assert_allclose(short, search.best_estimator_[:-1].transform(west))


def test_mlknn_predicts_from_the_sites_own_rows(capsys):
    run(f"{SELECT} -k 3 --terms linear --no-whole-groups --model mlknn -o study.json", capsys)
    assert main(["predict", "study.json", "west.csv"]) == 1
    assert "--train" in capsys.readouterr().err
    risks = pd.read_csv(io.StringIO(run("predict study.json west.csv --train north.csv", capsys)))
    data = load_files(FILES, missing="nan", **READ)
    rows = FederatedImputer().fit_transform(data.data)
    rows = FederatedForwardSelector(3).fit_transform(rows, data.target, data.client_ids)
    rows = FederatedScaler().fit_transform(rows)
    north, west = data.client_ids == "north", data.client_ids == "west"
    assert_allclose(risks, MLkNN().fit(rows[north], data.target[north]).predict_proba(rows[west]))


def test_flags_reach_their_steps(capsys):
    flags = "--impute --scale --robust --clip 4 -k 3 --site-effects remove --terms curves"
    flags += " --include e --whole-groups --cv clients --scoring log_loss --grid classify__C=0.1,1"
    run(f"{SELECT} {flags} --set ridge=0.5 --set references=False -o study.json", capsys)
    search = load_pipeline("study.json")
    params = search.best_estimator_.get_params()
    expected = {"impute__strategy": "median", "scale__robust": True, "scale__clip": 4}
    expected |= {"select__site_effects": "remove", "select__terms": "curves", "select__ridge": 0.5}
    assert {name: params[name] for name in expected} == expected
    assert (params["classify__terms"], search.n_splits_) == ("curves", 3)
    assert (search.evidence_.metric, search.evidence_.all_columns) == ("log_loss", None)
    assert set(search.evidence_.columns) == {"e", "a", "b"}


def test_a_selector_alone_takes_names_and_keeps_groups_whole(capsys):
    out = run(f"{SELECT} --missing zero -k 4 --include e -o list.json", capsys)
    names = [line.split()[1] for line in out.splitlines()[1:]]
    assert (names[0], set(names[1:])) == ("e", {"a", "b", "ward=x", "ward=y", "ward=z"})
    assert main(["transform", "list.json", "west.csv", "-k", "4"]) == 1
    costs = "a=9,b=1,ward=x=1,ward=y=1,ward=z=1"
    flags = f"--ignore id,c,d,e --no-whole-groups --costs {costs} --budget 2"
    out = run(f"{SELECT} {flags}", capsys)
    assert [line.split()[1] for line in out.splitlines()[1:]] == ["b", "ward=y"]


def test_a_prediction_never_drops_or_guesses_a_row(capsys):
    run(f"{SELECT} --missing drop -k 3 --terms linear --model logistic -o study.json", capsys)
    for flags, problem in [([], "line 2"), (["--missing", "nan"], "--impute")]:
        assert main(["predict", "study.json", "north.csv", "-o", "risks.csv", *flags]) == 1
        assert problem in capsys.readouterr().err
    assert not Path("risks.csv").exists()


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ("--missing nan --method agfdo --bits 4", "--impute"),
        ("--clip 3", "--scale"),
        ("--method agfdo --site-effects remove", "--site-effects does not apply"),
        ("--method afc --model logistic", "model already"),
        ("--impute --cv 1", "--cv must be"),
        ("--impute --cv clients --encryption secure-sum", "undo the encryption"),
        ("--impute --set scale__clip=3", "--set names"),
        ("--epsilon 1 --encryption secure-sum --set federation=None", "would override --epsilon"),
        ("--epsilon 1 --set federation__privacy=None", "would override --epsilon"),
        ("--epsilon 1 --set federation__privacy__epsilon=99", "would override --epsilon"),
        ("--epsilon 1 --delta 0 --set federation__privacy__delta=0.5", "would override --delta"),
        ("--encryption secure-sum --set federation__encryption=None", "override --encryption"),
        ("--method afc --screen --set federation__screening=None", "would override --screen"),
        ("--impute --include a,b,c -k 2,4", "error: -k 2 is below the 3 picks"),
        ("--method afc --set federation__screening=Crum", "takes Screening, Krum"),
        ("--missing zero --include nothing", "'nothing'"),
        ("--impute --model logistic --multiclass", "exactly one label"),
        ("--impute --report north.csv", "also an input"),
        ("--impute --report same -o same", "the same file"),
    ],
)
def test_a_mistake_is_named(flags, problem, capsys):
    assert main(f"{SELECT} {flags}".split()) == 1
    assert problem in capsys.readouterr().err


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from skfedfs.cli import main\n"
        "try: main(['--help'])\n"
        "except SystemExit: print(*{'numpy', 'pandas', 'scipy', 'sklearn'} & set(sys.modules), '.')"
    )
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert out.stdout.splitlines()[-1] == "."


@pytest.mark.parametrize(("module", "name"), [(_select, "register"), (_main, "wording")])
def test_an_interrupt_at_any_time_is_one_line(module, name, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(module, name, interrupt)
    assert main(["select", "north.csv"]) == 130
    assert capsys.readouterr().err == "skfedfs: error: interrupted\n"


def told(command, capsys):
    capsys.readouterr()
    assert main(command.split()) == 0
    return capsys.readouterr()


def test_a_result_passes_its_layout_on_and_says_so(table, capsys):
    table = table.dropna()[["a", "b", "tags"]]
    table.to_csv("odd.csv", index=False, sep=";", decimal=",")
    table[:3].to_csv("new.csv", index=False)
    select = "select odd.csv --labels tags --delimiter ; --decimal , --skip-lines 2 -k 2"
    run(f"{select} -o list.json", capsys)
    for file in ("odd.csv", "new.csv --delimiter , --decimal ."):
        found = pd.read_csv(io.StringIO(run(f"transform list.json {file}", capsys)))
        assert_allclose(found[:1], table[["a", "b"]][1:2])
    run(f"{select} --model logistic -o study.json", capsys)
    said = told("predict study.json odd.csv --decimal ,", capsys).err
    assert said.endswith("were: --delimiter ';' --skip-lines 2\n")


@pytest.mark.filterwarnings("always:No row has two")
def test_a_single_outcome_gets_one_roc_auc_however_it_is_named(table, capsys):
    table.assign(died=1 * (table["b"] + table["c"] > 0))[["b", "d", "died"]].to_csv(
        "one.csv", index=False
    )
    select = "select one.csv -k 1 --cv 2 --set references=false --quiet --labels"
    plain, *others = (
        told(f"{select} {labels}", capsys) for labels in ("died", "died,", "died --multiclass")
    )
    for other in others:
        assert "warning" not in other.err
        assert other.out.partition("ROC AUC")[2] == plain.out.partition("ROC AUC")[2] != ""
    area = plain.out.partition("chosen model: 0.")[2][:3]
    out = run(f"{select} died, --scoring accuracy --report r.html", capsys)
    assert f"ROC AUC of the chosen model: 0.{area} " in out
    assert f"Its ROC AUC was <b>0.{area} " in Path("r.html").read_text(encoding="utf-8")


def test_the_terminal_says_what_a_score_is_worth(table, capsys):
    table.assign(total=table["tags"].str.count("flu|gout")).to_csv("leak.csv", index=False)
    select = "select leak.csv --labels tags --cv 2 --quiet --ignore id"
    said = told(select, capsys)
    assert "Check total: it nearly gives the labels away" in said.out
    assert "a constant" in said.out.partition("log loss on held-out rows")[2]
    said = told(f"{select},a,b,ward,total -o none.json --report none.html", capsys)
    assert said.out.startswith("The list is empty")


def test_include_takes_a_variable_and_sites_leave_in_groups(table, capsys):
    table.assign(site=np.arange(180) % 18, w=1 + table.index % 2).to_csv("all.csv", index=False)
    flags = "--include ward -k 2 --cv clients:3 --encryption secure-sum --weight-column w -o s.json"
    out = run(f"select all.csv --labels tags --ignore id --client-column site {flags}", capsys)
    assert "3 groups of sites left out in turn" in out
    evidence = load_pipeline("s.json").evidence_
    assert set(evidence.columns[:3]) == {"ward=x", "ward=y", "ward=z"}
    assert evidence.scores["rows"].sum() == pytest.approx(270)


def test_a_grid_names_parameters_as_set_does(capsys):
    select = f"{SELECT} --impute -k 1 --cv 2 --set references=false --grid"
    assert "select__site_effects=" in run(f"{select} site_effects=keep,remove", capsys)
    assert main(f"{select} C=1,2".split()) == 1
    assert "classify__C, " in capsys.readouterr().err


def test_whole_groups_go_with_the_indicators_of_gaps(table, capsys):
    table.loc[table["tags"].str.contains("flu") & (table.index % 2 == 0), "ward"] = "NA"
    for at, name in enumerate(FILES):
        table[at::3].to_csv(name, index=False)
    flags = "--impute --set impute__add_indicator=true --terms linear -k 1,4 --cv 2"
    run(f"{SELECT} {flags} -o study.json --report study.html", capsys)
    wards = [f"ward={name}" for name in "xyz"]
    marks = [f"missingindicator_{name}" for name in wards]
    assert set(load_pipeline("study.json").evidence_.columns) == {"a", "b", *wards, *marks}


def test_set_chooses_an_algorithm_and_defences(capsys):
    afc = f"{SELECT} --missing zero --method afc --set n_rounds=2 -o model.json"
    run(f"{afc} --set algorithm=fedyogi --set federation__screening=NormClipping,FoolsGold", capsys)
    model = load_pipeline("model.json")
    assert model.algorithm == "fedyogi"
    assert list(map(type, model.federation.screening)) == [NormClipping, FoolsGold]
    krum = "--set federation__screening=Krum --set federation__screening__n_attackers=2"
    assert main(f"{afc} {krum}".split()) == 1
    assert "Krum(n_attackers=2) needs 7 uploads" in capsys.readouterr().err
