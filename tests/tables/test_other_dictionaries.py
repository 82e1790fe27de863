"""Table Schemas beside the frictionless package, REDCap's dictionaries, and shared rules."""

import json

import numpy as np
import pandas as pd
import pytest

from skfedfs.cli import main
from skfedfs.datasets import load_file, load_frame

ROWS = "id,age,sex,smoker,ill\n" + "".join(
    f"p{row},{'NA' if row == 3 else 30.5 + 2 * row},{'FM'[row % 2]},"
    f"{['yes', 'no'][row < 4]},{row % 2}\n"
    for row in range(12)
)


@pytest.fixture
def frictionless(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return pytest.importorskip("frictionless")


@pytest.mark.parametrize(
    ("field", "cells"),
    [
        ({"type": "number"}, ["1.5", "-2e3", "+4", "", "007"]),
        ({"type": "number", "groupChar": "."}, ["1.250", "12"]),
        ({"type": "number", "groupChar": ","}, ["1,250", "1,250,000.5"]),
        ({"type": "number", "groupChar": ".", "decimalChar": ","}, ["1.250", "1.250,5", "0,125"]),
        ({"type": "number", "bareNumber": False}, ["95%", "€3.5", "-4 kg", "97"]),
        ({"type": "integer", "bareNumber": False}, ["95%", "EUR 3"]),
        ({"type": "integer", "missingValues": ["00"]}, ["0", "00", "1"]),
        ({"type": "number", "missingValues": ["-99", "none"]}, ["-99", "none", "99"]),
        ({"type": "number", "decimalChar": ",", "constraints": {"minimum": "1,500"}}, ["1,6"]),
        ({"type": "boolean"}, ["true", "FALSE", "1", "0"]),
        ({"type": "boolean", "trueValues": ["2"], "falseValues": ["1"]}, ["1", "2"]),
        ({"type": "year"}, ["1999", "2024"]),
        ({"type": "string", "missingValues": ["m"], "constraints": {"enum": ["F", "M"]}}, [*"FMm"]),
    ],
)
def test_values_are_those_of_frictionless(frictionless, write, field, cells):
    schema = {"fields": [{"name": "a", **field}, {"name": "b", "type": "integer"}]}
    path = write("a\tb\n" + "".join(f"{cell}\t1\n" for cell in cells), "data.tsv")
    resource = frictionless.Resource(path.name, schema=frictionless.Schema.from_descriptor(schema))
    assert resource.validate().valid
    theirs = [row["a"] for row in resource.read_rows()]
    if field["type"] == "string":
        theirs = [value and "FM".index(value) for value in theirs]
    ours = load_file(path, False, dictionary=schema, missing="nan").data[:, -2]
    np.testing.assert_array_equal(ours, [np.nan if one is None else float(one) for one in theirs])


@pytest.mark.parametrize("kind", ["resource", "package", "schema"])
@pytest.mark.parametrize("name", ["described.yaml", "described.json"])
def test_what_frictionless_describes_is_a_dictionary(frictionless, write, kind, name):
    path = write(ROWS)
    described = frictionless.describe(path.name, type=kind)
    (described.to_yaml if name.endswith("yaml") else described.to_json)(name)
    data = load_file(path, "ill", dictionary=name, missing="nan")
    assert (data.feature_names, data.target_names) == (["age", "sex=F", "sex=M", "smoker"], ["ill"])
    new = load_file(
        path, **json.loads(json.dumps(data.options)) | {"labels": False}, columns=["sex=M"]
    )
    assert (new.data[:2].tolist(), data.declared) == ([[0], [1]], False)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        (ROWS, "ill"),
        (ROWS.replace(",", ";").replace(".", ","), "ill"),
        ('a,tags\n1.5,"flu,gout"\n2,flu\n3,\n', "tags"),
    ],
)
def test_a_draft_is_valid_for_frictionless(frictionless, write, text, labels):
    path = write(text)
    assert main(["check", path.name, "--labels", labels, "--draft", "draft.json"]) == 0
    assert frictionless.validate(path.name, schema="draft.json").flatten(["message"]) == []
    drafted = load_file(path, dictionary="draft.json", missing="nan")
    np.testing.assert_array_equal(drafted.data, load_file(path, labels, missing="nan").data)


REDCAP = """"Variable / Field Name","Form Name","Section Header","Field Type",Label,Choices
study_no,main,,text,Record,
arm,main,,radio,Arm,"1, Pill | 2, Shot, daily | 3, None"
smoked,main,,radio,Smoked,"1, Yes | 2, No"
age,main,,text,Age,
remark,main,,notes,Remark,
later,other,,yesno,Not exported,
ae,main,,checkbox,Events,"1, Rash | 2, Fever"
"""


@pytest.mark.parametrize("labels", ["ae", "ae___*", ["ae"], None])
@pytest.mark.parametrize("rows", ["1,1,1,61,a,1,0,2\n2,3,2,47,a,0,1,2\n"])
def test_a_redcap_dictionary(write, labels, rows):
    path = write("study_no,arm,smoked,age,remark,ae___1,ae___2,main_complete\n" + rows)
    data = load_file(path, labels, dictionary=write(REDCAP, "dictionary.csv"))
    assert data.feature_names == ["arm=None", "arm=Pill", "arm=Shot, daily", "smoked", "age"]
    assert data.data.tolist() == [[0, 1, 0, 1, 61], [1, 0, 0, 0, 47]]
    assert (data.target_names, data.target.tolist()) == (["ae___1", "ae___2"], [[1, 0], [0, 1]])


def test_rules_that_all_sites_share():
    fields = [
        {"name": "age", "type": "number", "values": {"> 89": 90}},
        {"name": "died", "type": "boolean", "role": "label", "trueValues": ["Expired"]},
    ]
    study = {"partly_recorded": ["died"], "fields": fields}
    frame = pd.DataFrame({"age": ["> 89", "120"], "died": ["Expired", None]})
    data = load_frame(frame, dictionary=study, site={"fields": {"age": {"divisor": 12}}})
    np.testing.assert_array_equal(np.c_[data.data, data.target], [[90, 1], [10, np.nan]])


@pytest.mark.parametrize("more", [{}, {"undeclared": "read"}, {"undeclared": "ignore"}])
def test_a_dictionary_may_leave_the_other_columns_to_the_reader(more):
    frame = pd.DataFrame({"a": [-1, 5, 7], "b": [-1, 2, 3], "sex": ["F", "F", "-1"], "y": 1})
    own = [{"name": "b", "type": "number", "missingValues": []}] * bool(more)
    study = {"missingValues": ["-1"], "fields": own, **more}
    site = {} if more.get("undeclared") == "ignore" else {"fields": {"a": {"factor": 2}}}
    data = load_frame(frame, "y", dictionary=study, site=site, missing="nan")
    expected = {"a": [np.nan, 10, 14], "b": [-1 if more else np.nan, 2, 3], "sex=F": [1, 1, np.nan]}
    assert data.feature_names == (list(expected) if site else ["b"])
    np.testing.assert_array_equal(data.data.T, [expected[name] for name in data.feature_names])


def test_single_precision_is_compared_as_it_is_shown(tmp_path):
    from scipy.io import savemat

    X = np.array([[1.2, 999.9], [1.3, 5], [1.1, 6]], dtype=np.float32)
    pd.DataFrame(X, columns=["x0", "x1"]).to_parquet(tmp_path / "a.parquet")
    savemat(tmp_path / "a.mat", {"X": X})
    fields = [
        {"name": "x0", "type": "number", "yesAbove": 1.2},
        {"name": "x1", "type": "number", "missingValues": ["999.9"]},
    ]
    for name in ("a.parquet", "a.mat"):
        data = load_file(tmp_path / name, False, dictionary={"fields": fields}, missing="nan")
        np.testing.assert_array_equal(data.data, [[0, np.nan], [1, 5], [0, 6]])
