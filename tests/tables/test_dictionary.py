import copy
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skfedfs.datasets import load_file, load_files, read_dictionary
from skfedfs.tables._align import align
from skfedfs.tables._site import find_site_file

pytestmark = pytest.mark.filterwarnings("error")

RANGE = {"minimum": 20, "maximum": 250}
STUDY = {
    "missingValues": ["-99"],
    "primaryKey": "id",
    "fields": [
        {"name": "id", "type": "string"},
        {"name": "sex", "type": "string", "categories": ["M", {"value": "F", "label": "female"}]},
        {"name": "weight", "type": "number", "unit": "kg", "constraints": RANGE},
        {"name": "beds", "type": "integer"},
        {"name": "grade", "type": "integer", "role": "label", "yesAbove": 1},
        {"name": "found", "type": "list", "role": "label", "categories": ["gout", "flu", "acne"]},
    ],
}
HEAD = "id,sex,weight,beds,grade,found\n"
ROWS = HEAD + "p,F,61.5,2,3,flu|gout\nq,M,80,1,1,\n"
DATA, TARGET = [[1, 0, 61.5, 2], [0, 1, 80, 1]], [[1, 0, 1, 1], [0, 0, 0, 0]]


def changed(name, **properties):
    study = copy.deepcopy(STUDY)
    next(field for field in study["fields"] if field["name"] == name).update(properties)
    return study


def test_names_groups_and_bounds_come_from_the_dictionary(write):
    agreed = read_dictionary(write(json.dumps(STUDY), "study.json"))
    data = load_file(write(HEAD + "p,F,61.5,2,3,flu\n"), dictionary=STUDY)
    for one in (agreed, data):
        assert one.feature_names == ["sex=F", "sex=M", "weight", "beds"]
        assert one.target_names == ["grade", "acne", "flu", "gout"]
        assert one.feature_groups.tolist() == [0, 0, 1, 2]
        assert np.array(one.bounds).tolist() == [[0, 0, 20, -np.inf], [1, 1, 250, np.inf]]
    assert (data.declared, data.labels_from_tags, data.decided_by_rows) == (True, False, [])
    assert np.array(align(data, ["weight"]).bounds).tolist() == [[20], [250]]
    with pytest.raises(ValueError, match="no label 'pox'"):
        align(data, ["weight"], ["pox"])


@pytest.mark.parametrize(
    ("text", "site"),
    [
        (ROWS, {}),
        ("Found;extra;GRADE;beds;Weight;sex\nFLU, gout;x;3;2;61,5 kg;female\n;y;1,0;1;80;m\n", {}),
        (
            "sex,weight,g,beds,grade,found\n2,x,61500,2,high,grippe|gout\n1,x,80000,1,1,none\n",
            {
                "fields": {
                    "weight": {"column": "g", "unit": "g", "divisor": 1000},
                    "sex": {"values": {"1": "M", "2": "F"}},
                    "grade": {"values": {"high": 3}},
                    "found": {"values": {"grippe": "flu", "none": []}},
                }
            },
        ),
        (
            "Made in March\n" + ROWS.replace("61.5", "< 30").replace("80", "35"),
            {
                "header": 2,
                "fields": {"weight": {"values": {"<30": 25.75}, "factor": 2, "offset": 10}},
            },
        ),
    ],
)
def test_other_exports_read_alike(write, text, site):
    data = load_file(write(text), dictionary=STUDY, site=site)
    assert (data.data.tolist(), data.target.tolist()) == (DATA, TARGET)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("80", "251", "line 3, column 'weight': 251 is outside the range 20 to 250"),
        ("80", "yes", "'yes' is not a number"),
        ("80", "80 lb", "'80 lb' is not a number"),
        ("80", "-99.0", "line 3, column 'weight': the value is missing"),
        (",M,", ",-99,", "line 3, column 'sex': the value is missing"),
        (",M,", ",X,", "line 3, column 'sex': 'X' is not among 'F', 'M'"),
        ("80,1", "80,1.5", "1.5 is not a whole number"),
        ("gout", "pox", "line 2, column 'found': 'pox' is not among"),
        ("1,1,", "1,-99,", "line 3, column 'grade': the label is missing"),
        ("weight", "wieght", "no column 'weight'.*'wieght'.*site file"),
        ("sex", "x", "no column 'sex'"),
    ],
)
def test_departures(write, old, new, message):
    with pytest.raises(ValueError, match=message):
        load_file(write(ROWS.replace(old, new)), dictionary=STUDY)


@pytest.mark.parametrize(("rule", "value"), [("clip", 250), ("missing", np.nan)])
def test_what_a_value_out_of_range_may_become(write, rule, value):
    study = changed("weight", outOfRange=rule)
    data = load_file(write(ROWS.replace("80", "9999")), dictionary=study, missing="nan")
    np.testing.assert_array_equal(data.data[:, 2], [61.5, value])


@pytest.mark.parametrize(("name", "cell"), [("beds", "2"), ("sex", "F"), ("found", "flu|gout")])
def test_a_required_value(write, name, cell):
    study = changed(name, constraints={"required": True})
    with pytest.raises(ValueError, match=f"line 2, column '{name}'.*requires one"):
        load_file(write(ROWS.replace(cell, "NA")), dictionary=study, missing="zero")


@pytest.mark.parametrize(
    ("field", "cells", "expected"),
    [
        ({"type": "boolean", "trueValues": ["1"], "falseValues": ["2"]}, "2 1", {"y": [0, 1]}),
        ({"type": "boolean", "trueValues": ["pos"]}, "pos no", {"y": [1, 0]}),
        ({"categories": ["a", "b", "c"], "yesValues": ["b", "c"]}, "a c", {"y": [0, 1]}),
        ({"type": "integer", "categories": [0, 2]}, "2.0 2", {"y=0": [0, 0], "y=2": [1, 1]}),
        ({"categories": ["NA", "EU"]}, "NA EU", {"y=EU": [0, 1], "y=NA": [1, 0]}),
    ],
)
def test_kinds_of_label(write, field, cells, expected):
    study = {"fields": [{"name": "a", "type": "number"}, {"name": "y", "role": "label", **field}]}
    data = load_file(write("a,y\n1,{}\n2,{}\n".format(*cells.split())), dictionary=study)
    assert dict(zip(data.target_names, data.target.T.tolist(), strict=True)) == expected
    with pytest.raises(ValueError, match=r"line 3, column 'y'"):
        load_file(write(f"a,y\n1,{cells.split()[0]}\n2,7\n"), dictionary=study)


@pytest.mark.parametrize(
    ("name", "features", "labels"),
    [("sex", [0, 1], []), ("grade", [], [0]), ("flu", [], [2]), ("found", [], [1, 2, 3])],
)
@pytest.mark.parametrize("is_there", [True, False])
def test_what_a_site_does_not_record(write, name, features, labels, is_there):
    path = write(ROWS if is_there else ROWS.replace(name, "gout" if name == "flu" else "other"))
    data = load_file(path, dictionary=STUDY, site={"unrecorded": [name]})
    X, Y = np.array(DATA, dtype=float), np.array(TARGET, dtype=float)
    X[:, features], Y[:, labels] = np.nan, np.nan
    np.testing.assert_array_equal(data.data, X)
    np.testing.assert_array_equal(data.target, Y)
    assert data.lacking == {"data": ["acne", "flu", "gout"] if name == "found" else [name]}


def test_a_label_that_is_partly_recorded(write):
    site = {"partly_recorded": ["grade", "found"], "missingValues": ["9"]}
    path = write(HEAD + "p,F,61,2,9,flu\nq,M,80,1,2,NA\n")
    data = load_file(path, dictionary=STUDY, site=site)
    np.testing.assert_array_equal(data.target, [[np.nan, 0, 1, 0], [1, np.nan, np.nan, np.nan]])


def test_new_rows_need_only_the_chosen_columns(write):
    options = load_file(write(ROWS), dictionary=write(json.dumps(STUDY), "study.json")).options
    assert options == {"dictionary": STUDY}
    path = write("weight,sex\n70,female\n")
    data = load_file(path, **options, labels=False, columns=["weight", "sex=M"])
    assert data.data.tolist() == [[70, 0]]
    data = load_file(write(ROWS), "grade", ignore="sex", **options)
    assert (data.feature_names, data.target_names) == (["weight", "beds"], ["grade"])


def test_a_site_file_without_a_dictionary(write):
    files = [write("kg,sex,y\n61,F,1\n70,M,0\n", "a.csv"), write("g,sex,y\n80000,w,pos\n", "b.csv")]
    fields = {"kg": {"column": "g", "divisor": 1000}, "sex": {"values": {"w": "F"}}}
    site = write(json.dumps({"fields": fields | {"y": {"trueValues": ["pos"]}}}), "b.site.json")
    data = load_files(files, ["y"], categorical="sex")
    assert data.data.tolist() == [[61, 1, 0], [70, 0, 1], [80, 1, 0]]
    assert (data.target.tolist(), data.site_files) == ([[1], [0], [1]], [str(site)])
    assert load_file(files[1], False, columns=["g"], site=False).data.tolist() == [[80000]]
    with pytest.raises(ValueError, match="site file calls 'g'"):
        load_file(files[0], ["y"], site=site)
    with pytest.raises(ValueError, match="for one site"):
        load_files(files, ["y"], site=site)
    write("", "b.site.toml")
    with pytest.raises(ValueError, match="two site files"):
        find_site_file(files[1])


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"fields": []}, "no Table Schema"),
        (STUDY | {"skfedfs": 2}, "another version"),
        (STUDY | {"fields": STUDY["fields"] * 2}, "more than once"),
        (changed("beds", rol="label"), "'rol'. Is 'role' meant"),
        (changed("beds", role="target"), "role must be one of"),
        (changed("beds", role="label"), "yesAbove"),
        (changed("beds", minimum=0), "minimum must go in 'constraints'"),
        (changed("beds", factor=2), "belongs in a site file"),
        (changed("beds", constraints={"minimum": 2, "maximum": 1}), "above its maximum"),
        (changed("beds", constraints={"minimum": "low"}), "not a number"),
        (changed("sex", categories=["F", "F"]), "must be different"),
        (changed("sex", categories="F"), "must be a list"),
        (changed("sex", yesValues=["X"]), "among its categories"),
    ],
)
def test_bad_dictionaries(study, message):
    with pytest.raises(ValueError, match=message):
        read_dictionary(study)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("unrecordd = []", "Is 'unrecorded' meant"),
        ("unrecorded = ['wieght']", "no field 'wieght'"),
        ("[fields.wieght]\nfactor = 2", "no field 'wieght'.*'weight'"),
        ("[fields.weight]\nunit = 'lb'", "wants kg"),
        ("[fields.weight]\nfactor = '2'", "must be a number"),
        ("[fields.weight]\ndivisor = 0", "erase"),
        ("[fields.sex]\nfactor = 2", "no number"),
        ("[fields", "not valid"),
    ],
)
def test_bad_site_files(write, text, message):
    write(text, "data.site.toml")
    with pytest.raises(ValueError, match=rf"data\.site\.toml.*{message}"):
        load_file(write(ROWS), dictionary=STUDY)


def examples_of_the_guide():
    guide = (Path(__file__).parents[2] / "docs/guide/dictionary.md").read_text(encoding="utf-8")
    return re.findall("```toml\n(.*?)```", guide, re.DOTALL)


def test_one_short_dictionary_serves_all_of_eicu(data_dir, write):
    path, labels = data_dir / "sites/eicu/stays.csv", "*dischargestatus"
    with pytest.raises(ValueError, match=r"(?s)'> 89' is not a number.*-1 may be a code"):
        load_file(path, labels, missing="nan")
    data = load_file(path, dictionary=write(examples_of_the_guide()[4], "a.toml"), missing="nan")
    assert (len(set(data.client_ids)), len(set(data.groups))) == (186, 1786)
    assert np.nansum(data.target, axis=0).tolist() == [196, 121]
    has_code = np.array(data.feature_names)[(data.data == -1).any(axis=0)]
    assert has_code.tolist() == ["hospitaladmitoffset"]


def test_the_worked_example_of_the_guide(write, tmp_path):
    pytest.importorskip("pyarrow")
    pytest.importorskip("python_calamine")
    names = ["study", "south.site", "east.site", "west.site"]
    for name, text in zip(names, examples_of_the_guide()[:4], strict=True):
        write(text, f"agreed/{name}.toml")
    study = tmp_path / "agreed/study.toml"
    agreed = read_dictionary(study)
    numbers = dict(zip(agreed.feature_names[7:], np.mean(agreed.bounds, axis=0)[7:], strict=True))
    row = {"sex": "F", "admission": "urgent", "diabetes": "yes", **numbers, "crp": 25.0}
    north = pd.DataFrame([row | dict.fromkeys(agreed.target_names, 1)])
    files = [tmp_path / name for name in ("north.csv", "south.xlsx", "east.parquet", "west.csv")]
    north.to_csv(files[0], index=False)
    north.assign(creatinine=north.creatinine * 88.4).to_excel(files[1], index=False)
    north.drop(columns="troponin").to_parquet(files[2])
    west = north.assign(sex="female", crp="<30").drop(columns="delirium")
    west.to_csv(files[3], index=False, sep=";", decimal=",")

    data = load_files(files, dictionary=study)
    X, Y = np.tile(data.data[0], (4, 1)), np.ones((4, 3))
    X[2, data.feature_names.index("troponin")] = Y[3, 2] = np.nan
    np.testing.assert_allclose(data.data, X, rtol=1e-15)
    np.testing.assert_array_equal(data.target, Y)
    assert data.lacking == {"east": ["troponin"], "west": ["delirium"]}


def test_codes_and_meanings_do_not_depend_on_the_decimal_mark(write):
    fields = {"a": {"missingValues": ["999,9"]}, "b": {"values": {"low": "2.500"}}}
    path = write("a;b\n999,90;low\n1,5;3\n")
    data = load_file(path, False, site={"fields": fields}, missing="nan")
    np.testing.assert_array_equal(data.data, [[np.nan, 2.5], [1.5, 3]])
