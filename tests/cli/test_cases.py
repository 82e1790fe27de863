"""Studies that go wrong easily, run from files with no option."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skfedfs.cli import main
from skfedfs.datasets import make_hospitals
from skfedfs.io import load_pipeline


@pytest.fixture
def select(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(table, flags):
        pd.DataFrame(table).to_csv("rows.csv", index=False)
        capsys.readouterr()
        status = main(f"select rows.csv --cv 3 --quiet --jobs 1 -o study.json {flags}".split())
        said = capsys.readouterr()
        assert status == 0, said.err
        return load_pipeline("study.json").evidence_, said

    return run


def measurements(rng, n_rows, width):
    return pd.DataFrame(rng.normal(50, 10, (n_rows, width)).round(2)).add_prefix("m")


@pytest.mark.parametrize("flag", ["--ignore", "--group-column"])
def test_the_visits_of_a_patient_share_a_fold(select, flag):
    rng, patients = np.random.default_rng(0), np.repeat(np.arange(120), 4)
    visits = measurements(rng, 120, 8).iloc[patients] + rng.normal(size=(480, 8)).round(2) / 2
    visits = visits.assign(patient_id=patients, ill=rng.integers(2, size=120)[patients])
    evidence, said = select(visits, f"--labels ill {flag} patient_id -k 8 --model mlknn")
    assert evidence.scores["roc_auc"].mean() < 0.62
    assert "no better than a constant" in said.out


def test_an_odds_ratio_is_the_same_in_any_unit(select):
    rng = np.random.default_rng(0)
    z = rng.normal(size=400).round(2)
    table = measurements(rng, 400, 1).assign(ill=1 * (z + rng.logistic(size=400) > 0))
    small, large = (
        select(table.assign(density=values), "--labels ill")[0].effects["odds_ratio"]
        for values in (1.02 + z / 200, 1020 + 5 * z)
    )
    assert_allclose(small, large, rtol=1e-3)
    assert small[0] == pytest.approx(np.exp(1.35), rel=0.3)  # the quartiles are 1.35 apart


def test_noise_does_not_beat_a_constant_on_rare_labels(select):
    table = measurements(np.random.default_rng(0), 300, 3)
    for at, (name, count) in enumerate({"stroke": 1, "mi": 6, "death": 9}.items()):
        table[name] = 1 * np.isin(table.index, 20 * at + np.arange(count))
    evidence, _ = select(table, "--labels stroke,mi,death -k 2")
    assert evidence.metric == "log_loss"
    assert evidence.scores["roc_auc"].mean() < 0.7
    model, constant = evidence.scores["log_loss"].mean(), evidence.constant["log_loss"].mean()
    assert constant == pytest.approx(0.088, abs=0.005)  # the entropy, and a little for the folds
    assert model > 0.97 * constant


def test_a_leak_is_said_before_the_list(select):
    rng = np.random.default_rng(0)
    fault = rng.choice(3, 120, p=[0.6, 0.2, 0.2])
    table = measurements(rng, 120, 2).assign(
        any_fault=1 * (fault > 0), wear=1 * (fault == 1), heat=1 * (fault == 2)
    )
    evidence, said = select(table, "--labels wear,heat --report study.html")
    assert evidence.leaks == ["any_fault"]
    assert said.out.startswith("Check any_fault: it nearly gives the labels away")
    page = Path("study.html").read_text(encoding="utf-8").partition("<body")[2]
    assert "any_fault" in page.partition("<table")[0]


def test_hospitals_give_their_causes_and_no_offset(select):
    data = make_hospitals(3000, n_noise=3, missing=0.1, random_state=0)
    table = pd.DataFrame(data.data, columns=data.feature_names)
    wards = table.filter(like="ward=")
    table = table.drop(columns=list(wards)).assign(ward=wards.idxmax(axis=1).str[5:])
    table[data.target_names], table["site"] = data.target, data.client_ids
    flags = f"--labels {','.join(data.target_names)} --client-column site --set references=false"
    evidence, _ = select(table, flags)
    assert set(evidence.columns) == {data.feature_names[j] for j in data.informative}


def test_many_sites_get_no_line_each(select):
    rng = np.random.default_rng(0)
    table = measurements(rng, 390, 2).assign(site=[f"s{n % 13}" for n in range(390)])
    table["ill"] = 1 * (table["m0"] / 10 - 5 + rng.logistic(size=390) > 0)
    evidence, said = select(table, "--labels ill --client-column site --terms linear -k 1")
    joint, alone = evidence.own["log_loss"].to_numpy().reshape(13, 2).T
    assert f"is better at {(joint < alone).sum()}." in said.out
    assert "s11" not in said.out + said.err


def test_noise_that_repeats_over_visits_gives_an_empty_list_that_still_predicts(select):
    rng, patients = np.random.default_rng(1), np.repeat(np.arange(40), 6)
    visits = measurements(rng, 40, 8).iloc[patients] + rng.normal(size=(240, 8)).round(2) / 2
    visits = visits.assign(patient_id=patients, ill=1 * (patients < 10))
    evidence, said = select(visits, "--labels ill --ignore patient_id")
    assert evidence.columns == [] and said.out.startswith("The list is empty")
    assert main(["report", "study.json", "-o", "study.html"]) == 0
    assert main(["predict", "study.json", "rows.csv", "-o", "risks.csv"]) == 0
    assert_allclose(pd.read_csv("risks.csv")["ill"], np.full(240, 0.25), atol=0.01)


def test_a_private_selection_warns_of_a_patient_with_several_rows(select, capsys):
    table = measurements(np.random.default_rng(0), 60, 2)
    table.assign(patient=table.index // 3, ill=table.index % 2).to_csv("rows.csv", index=False)
    command = "select rows.csv --labels ill --group-column patient --epsilon 1"
    assert main(command.split()) == 0
    assert "the privacy guarantee is for single rows" in capsys.readouterr().err
