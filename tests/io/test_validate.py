"""Scoring and recalibrating a saved study at a new site."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import brier_score_loss, roc_auc_score

from skfedfs import FederatedLogisticRegression
from skfedfs.cli import main
from skfedfs.io import load_pipeline, predict_file, validate_file

STORED = Path(__file__).parents[1] / "stored" / "0.2.0"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def draw(seed, shift=0.0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"crp": rng.normal(60, 9, 300), "sex": rng.choice(["F", "M"], 300)})
    rows["flu"] = 1 * ((rows.crp - 60) / 7 + shift + rng.logistic(size=300) > 0)
    rows["=gout"] = 1 * (2 * (rows.sex == "M") + shift + rng.logistic(size=300) > 1)
    return rows


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    for seed, name in enumerate(["north.csv", "south.csv"]):
        draw(seed).to_csv(folder / name, index=False)
    files = f"{folder}/north.csv {folder}/south.csv -o {folder}/study.json"
    assert main(f"select {files} --labels flu,=gout -k 2 --cv 2".split()) == 0
    return folder / "study.json"


@pytest.fixture(autouse=True)
def east(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(saved, "study.json")
    rows = draw(2, shift=-1.2)
    rows[rows.columns[::-1]].to_csv("east.csv", index=False)
    return rows


def test_the_figures_are_those_of_predict_s_risks(east, capsys):
    east.loc[0, "crp"] = 5000
    east.to_csv("east.csv", index=False)
    line = "validate study.json east.csv -o scores.csv --report east.html"
    assert main(line.split()) == 0
    table, risks = pd.read_csv("scores.csv"), predict_file("study.json", "east.csv")[1:]
    assert table["label"].tolist() == ["flu", "'=gout"]
    for row, name in zip(table.itertuples(), risks, strict=True):
        y, p = east[name][1:], risks[name]
        assert (row.rows, row.events) == (299, y.sum())
        expected = roc_auc_score(y, p), y.sum() / p.sum(), brier_score_loss(y, p)
        assert_allclose((row.roc_auc, row.observed_expected, row.brier), expected, rtol=1e-6)
        assert row.observed_expected_high < 1
    out, err = capsys.readouterr()
    assert f"{table['roc_auc'][0]:.2f} (" in out
    assert "299 of the 300 rows" in err
    assert "299 of the 300 rows" in Path("east.html").read_text(encoding="utf-8")


def test_a_recalibrated_copy_has_the_site_s_rates_and_the_same_ranking():
    study, said = Path("study.json").read_bytes(), []
    before = validate_file("study.json", "east.csv", recalibrate="east.json")
    after = validate_file("east.json", "east.csv", log=said.append)
    assert_allclose(after["observed_expected"], 1, atol=5e-3)
    same = ["roc_auc", "calibration_slope"]
    assert_allclose(after[same], before[same], rtol=1e-3)
    assert "intercepts of east" in said[-1]
    assert Path("study.json").read_bytes() == study


def test_a_label_that_the_site_lacks_keeps_the_pooled_intercept(east):
    east.drop(columns="flu").to_csv("east.csv", index=False)
    with pytest.raises(ValueError, match="'flu'"):
        validate_file("study.json", "east.csv")
    table = validate_file("study.json", "east.csv", unrecorded="flu", recalibrate="east.json")
    assert table["rows"].tolist() == [0, 300]
    old, new = (predict_file(name, "east.csv") for name in ("study.json", "east.json"))
    assert (old["flu"] == new["flu"]).all() and (old["=gout"] > new["=gout"]).all()


def test_the_guards_of_predict_hold(east):
    east.replace("F", "female").to_csv("east.csv", index=False)
    with pytest.raises(ValueError, match="never saw"):
        validate_file("study.json", "east.csv")


def test_the_few_rows_of_a_new_category_are_left_out_and_counted(east):
    east.loc[:6, "sex"], said = "unknown", []
    east.to_csv("east.csv", index=False)
    east[7:].to_csv("known.csv", index=False)
    table = validate_file("study.json", "east.csv", log=said.append)
    pd.testing.assert_frame_equal(table, validate_file("study.json", "known.csv"))
    assert "'sex=unknown'" in said[0] and "293 of the 300 rows" in said[1]
    with pytest.raises(ValueError, match="never saw"):
        predict_file("study.json", "east.csv")


def test_another_unit_stops_it_though_the_rows_that_lack_the_value_get_a_risk(east):
    east.assign(crp=east["crp"].where(east.index > 60) * 88).to_csv("east.csv", index=False)
    with pytest.raises(ValueError, match="239 of 300 rows are far outside"):
        validate_file("study.json", "east.csv", recalibrate="east.json")
    assert validate_file("study.json", "east.csv", accept="crp")["rows"].tolist() == [300, 300]


@pytest.mark.parametrize(
    "flags",
    [
        "--recalibrate study.json",
        "-o new.csv --recalibrate east.csv",
        "-o new.csv --report other.csv",
        "-o other.csv --report new.html --recalibrate new.json",
        "--report new --recalibrate new",
    ],
)
def test_a_refused_output_leaves_every_file_as_it_was(flags, capsys):
    Path("other.csv").write_text("a,b\n1,2\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(f"validate study.json east.csv {flags}".split()) == 1
    assert "Will not write over" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("names", [["no", "yes"], ["a", "b", "c"]])
def test_classes_of_a_model_from_python(names, east):
    east["kind"] = np.array(names)[east["flu"] + east["=gout"] * (len(names) > 2)]
    model = FederatedLogisticRegression().fit(east[["crp"]][:99], east["kind"][:99])
    east.to_csv("east.csv", index=False)
    table = validate_file(model, "east.csv", labels="kind", recalibrate="east.json")
    assert table["label"].tolist() == names[len(names) == 2 :]
    assert table["events"].tolist() == east["kind"].value_counts()[table["label"]].tolist()
    rates = east["kind"].value_counts(normalize=True)[names]
    assert_allclose(load_pipeline("east.json").predict_proba(east).mean(axis=0), rates, atol=1e-3)
    assert model.site_intercepts_ == {}
    east.replace(names[0], "other").to_csv("east.csv", index=False)
    with pytest.raises(ValueError, match="exactly one of the study's classes"):
        validate_file(model, "east.csv", labels="kind")


def test_studies_of_release_0_2_0():
    file = STORED / "train.csv"
    table = validate_file(STORED / "cli-search.json", file, recalibrate="copy.json")
    assert table["events"].gt(4).all()
    assert_allclose(validate_file("copy.json", file)["observed_expected"], 1, atol=0.02)
    assert validate_file(STORED / "cli-mlknn.json", file, train=file)["roc_auc"].max() > 0.6
    with pytest.raises(ValueError, match="logistic model"):
        validate_file(STORED / "afc.json", file, recalibrate="afc.json")


def test_a_study_without_features_gives_the_rates(east):
    east.assign(flu=east["flu"].to_numpy()[::-1]).drop(columns="=gout").to_csv("a.csv", index=False)
    assert main(["select", "a.csv", "--labels", "flu", "--cv", "2", "-o", "none.json"]) == 0
    assert_allclose(predict_file("none.json", "east.csv"), np.full((300, 1), east["flu"].mean()))
    table = validate_file("none.json", "east.csv", recalibrate="east.json", report="east.html")
    assert_allclose(table[["roc_auc", "observed_expected"]], [[0.5, 1]], atol=1e-3)
