"""What predict refuses to say in silence."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skfedfs.cli import main

pytestmark = pytest.mark.filterwarnings("always:.*get no risk")


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"crp": rng.normal(60, 9, 200), "ward": rng.choice(["x", "y"], 200)})
    rows["ill"] = rows.crp + 15 * (rows.ward == "x") + rng.normal(0, 5, 200) > 68
    rows.to_csv("a.csv", index=False)
    Path("a.site.toml").write_text("")
    flags = "--labels ill --impute -k 3 --cv 2 --quiet -o study.json"
    assert main(f"select a.csv {flags}".split()) == 0
    assert "Labels: ill" in capsys.readouterr().err


def predict(capsys, text, flags="--site-file none"):
    Path("new.csv").write_text(text)
    status = main(f"predict study.json new.csv {flags}".split())
    out, err = capsys.readouterr()
    return err if status else (pd.read_csv(io.StringIO(out), dtype={"who": str}), err)


def test_a_file_without_a_site_file_stops(capsys):
    assert "--site-file none" in predict(capsys, "crp,ward\n60,x\n", "")


def test_an_unseen_category_stops(capsys):
    assert "'Y', which the study never saw" in predict(capsys, "CRP,WARD\n60,Y\n")
    assert len(predict(capsys, "crp,ward\n60,Y\n", "--site-file none --accept ward")[0]) == 1


def test_a_row_far_outside_or_empty_gets_no_risk(capsys):
    text = "who,crp,ward\na,95,x\nb,9999,x\nc,,\nd,,y\n"
    risks, said = predict(capsys, text)
    assert risks.ill.isna().tolist() == [False, True, True, False]
    assert "Row 2 has 9999" in said and "The first is row 3" in said
    assert predict(capsys, text, "--accept *")[0].ill.notna().all()


def test_a_code_below_a_positive_range_gets_no_risk(capsys):
    for cell, is_code in [("-1", True), ("0", True), ("8", False)]:
        assert predict(capsys, f"crp,ward\n{cell},x\n")[0].ill.isna().tolist() == [is_code]


def test_ids_stay_as_typed_but_run_no_formula(capsys):
    ids = ["007", "7.0", "-5", "a  b", 'x,"y"', "é" * 5000, "=1+1"]
    text = pd.DataFrame({"who": ids, "crp": 60, "ward": "x"}).to_csv(index=False)
    assert predict(capsys, text, "--site-file none --id who")[0].who.tolist() == [
        *ids[:-1],
        "'=1+1",
    ]
