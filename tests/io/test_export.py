"""A database computes the risks from the exported table alone, with the manual's SQL."""

import io
import math
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from skfedfs import FederatedLogisticRegression
from skfedfs.cli import main
from skfedfs.cli._csv import write_table
from skfedfs.io import export_model, load_pipeline, predict_file

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests" / "stored" / "0.2.0"
PAGE = (ROOT / "docs" / "guide" / "new_site.md").read_text(encoding="utf-8")
VIEW, QUERY, _ = re.search(r"```sql\n(.*?)```", PAGE, re.S)[1].split(";")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def risks_in_sql(model, rows, view=None):
    with closing(sqlite3.connect(":memory:")) as database:
        database.create_function("exp", 1, math.exp)
        model.to_sql("model", database)
        if view is None:
            long = rows.melt(var_name="feature", value_name="x", ignore_index=False)
            long.to_sql("features", database, index_label="id")
        else:
            rows.to_sql("patients", database, index_label="id")
            database.execute(view)
        risks = pd.read_sql(QUERY, database).pivot(index="id", columns="label", values="risk")
    return risks.reindex(index=rows.index, columns=model["label"].unique())


@pytest.mark.parametrize("flags", ["", "--missing zero", "--impute"])
def test_sql_gives_what_predict_gives_and_no_risk_where_that_gives_none(flags, tmp_path, capsys):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"crp": rng.normal(60, 9, 300), "sex": rng.choice(["F", "M"], 300)})
    rows["flu"] = 1 * ((rows.crp - 60).abs() + rng.normal(0, 4, 300) > 8)
    rows["gout"] = 1 * ((rows.sex == "M") + rng.normal(size=300) > 1)
    rows["crp"] -= 60 * ("zero" in flags)
    rows.loc[::9, "crp"] = np.nan
    file, study, table = (tmp_path / name for name in ("a.csv", "study.json", "model.csv"))
    rows.to_csv(file, index=False)
    assert main(f"select {file} --labels flu,gout -k 1.0 --cv 2 -o {study} {flags}".split()) == 0
    assert main(f"export {study} -o {table}".split()) == 0

    rows.loc[1, "crp"], rows.loc[2, "crp"], rows.loc[[3, 9], "sex"] = 5321, 120, None
    rows = rows.drop(index=[3, 9] if "zero" in flags else []).reset_index(drop=True)
    rows.to_csv(file, index=False)
    expected = predict_file(study, file)
    assert expected["flu"].isna().sum() == (1 if "zero" in flags else 2)
    assert_allclose(risks_in_sql(pd.read_csv(table), rows, VIEW), expected, rtol=1e-9)
    capsys.readouterr()
    assert main(["export", str(study), "--accept", "crp"]) == 0
    found = risks_in_sql(pd.read_csv(io.StringIO(capsys.readouterr().out)), rows, VIEW)
    assert_allclose(found, predict_file(study, file, accept="crp"), rtol=1e-9, atol=1e-200)


@pytest.mark.parametrize("name", ["linear", "curves", "search", "private", "two-classes"])
def test_a_study_of_release_0_2_0_is_exported(name):
    file = "incomplete.csv" if name in ("curves", "search") else "rows.csv"
    rows = pd.read_csv(STORED / file)[["age", "größe", "crp", "noise"]]
    expected = load_pipeline(STORED / f"{name}.json").predict_proba(rows)
    found = risks_in_sql(export_model(STORED / f"{name}.json"), rows)
    kept = predict_file(STORED / f"{name}.json", STORED / file).notna().all(axis=1)
    assert kept.sum() >= 4 and found[~kept].isna().all(axis=None)
    assert_allclose(found[kept], expected[kept, name == "two-classes" :], rtol=1e-9)


def test_classes_take_the_softmax():
    rows = pd.read_csv(STORED / "rows.csv")[["age", "größe", "crp", "noise"]]
    model = load_pipeline(STORED / "classes.json")
    table = export_model(model)
    assert set(table["link"]) == {"softmax"}
    each = risks_in_sql(table, rows)
    assert_allclose(softmax(np.log(each / (1 - each)), axis=1), model.predict_proba(rows), 1e-6)


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    X = pd.DataFrame({"=1+1": [1.0, 2, 3, 4], "größe, cm": [4.0, 1, 3, 3]})
    model = FederatedLogisticRegression().fit(X, pd.DataFrame({"@ill": [0, 1, 0, 1]}))
    assert export_model(model, tmp_path / "model.tsv")["label"][0] == "@ill"
    assert (tmp_path / "model.tsv").read_bytes().startswith(b"\xef\xbb\xbflabel\t")
    table = pd.read_csv(tmp_path / "model.tsv", sep="\t")
    assert set(table["label"]) == {"'@ill"}
    assert table["feature"].dropna().tolist() == ["'=1+1", "größe, cm"]


@pytest.mark.parametrize("name", ["afc", "cli-mlknn", "selection"])
def test_only_a_logistic_model_is_exported(name, tmp_path):
    with pytest.raises(ValueError, match="Only a logistic model"):
        export_model(STORED / f"{name}.json", tmp_path / "model.csv")
    assert not list(tmp_path.iterdir())


def test_a_carriage_return_in_a_name_starts_no_row(tmp_path):
    name = "crp\r=1+1"
    model = FederatedLogisticRegression().fit(pd.DataFrame({name: [1, 2, 8, 9]}), [0, 0, 1, 1])
    export_model(model, tmp_path / "model.csv")
    assert pd.read_csv(tmp_path / "model.csv")["feature"].dropna().tolist() == [name]
    write_table(str(tmp_path / "rows.csv"), [name], [np.ones((1, 1))])
    assert pd.read_csv(tmp_path / "rows.csv").to_dict("list") == {name: [1]}
