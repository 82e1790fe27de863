"""A damaged file gives data or a ValueError, and a CSV file that passes has the right rows."""

import csv
import io
import json
import os

import numpy as np
import pytest

from skfedfs.datasets import load_file

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
#: Raise it for a longer search.
ROUNDS = int(os.environ.get("SKFEDFS_FUZZ_ROUNDS", "40"))
CSV = 'id,a,b,c,y\np1,1.5,"x, y",no,flu|gout\np2,-2,z,yes,\np3,NA,z,no,"[\'flu\']"\n'
FIELDS = [
    {"name": "a", "type": "number", "constraints": {"minimum": -5}, "values": {"<1": 0}},
    {"name": "b", "categories": ["x, y", {"value": "z", "label": "zed"}]},
    {"name": "y", "type": "list", "role": "label", "categories": ["flu", "gout"]},
]
ARFF = (
    "@relation 'r: -C -1'\n@attribute a real\n@attribute b {x,'y z'}\n@attribute y {0,1}\n@data\n"
)
SAMPLES = {
    "a.csv": CSV,
    "b.csv": "Title\n\na;b;y\n1,5;1.250,0;1\n(3);5%;0\nTotal;2;1\n",
    "a.txt": '"a" "y"\n"1" 5 0\n"2" 6 1\n',
    "a.arff": ARFF + "1,x,0\n?,'y z',1\n",
    "b.arff": ARFF + "{0 1,2 1}\n{1 'y z'}\n",
    "a.svm": "2 3 2\n0,1 1:1.5 2:3\n1 2:4\n",
    "a.jsonl": '{"a":1,"b":"x","y":["flu"]}\n{"a":null,"b":true,"y":[]}\n',
    "study.json": json.dumps({"missingValues": ["-9"], "primaryKey": "id", "fields": FIELDS}),
    "redcap.csv": 'field_name,f,s,t,l,c\nid,m,,text,I,\nb,m,,radio,B,"z, Z | x, X"\na,m,,calc,A,\n',
    "a.site.toml": 'header = 1\nunrecorded = ["b"]\n[fields.a]\nfactor = 2\nvalues = {x = 1}\n',
}
PIECES = [
    *"\"',;\t|\n\r {}[]():%#-.019ex?\\",
    "NA",
    "1e999",
    "\xa0",
    "é",
    '""',
    "null",
    "[]",
    "9999",
]


def damage(text, rng):
    for _ in range(rng.integers(1, 5)):
        at, other = rng.integers(len(text) + 1, size=2)
        new = [PIECES[rng.integers(len(PIECES))], "", text[other : other + 9]][rng.integers(3)]
        text = text[:at] + new + text[at + rng.integers(3) :]
    return text


@pytest.mark.parametrize("name", SAMPLES)
def test_damage_is_a_value_error(write, name):
    rng, rows = np.random.default_rng(list(name.encode())), write(CSV, "rows.csv")
    for _ in range(ROUNDS):
        path, options = write(text := damage(SAMPLES[name], rng), name), {"missing": "nan"}
        if key := {"study.json": "dictionary", "redcap.csv": "dictionary"}.get(name):
            path, options[key] = rows, path
        elif "site" in name:
            path, options["site"] = rows, path
        try:
            data = load_file(path, None if name == "a.svm" else "y", **options)
        except ValueError as error:
            assert type(error) is ValueError, text
            said = str(error)
            assert any(word in said for word in (name, "rows.csv", "column", "dictionary")), text
        except Exception as error:
            raise AssertionError(text) from error
        else:
            assert data.data.shape == (len(data.target), len(data.feature_names)), text


def test_no_cell_is_shifted_or_changed(write):
    rng, options = np.random.default_rng(0), {"header": 1, "delimiter": ",", "decimal": "."}
    for _ in range(5 * ROUNDS):
        text = "a,note,b\n" + damage('1,x,2\n3,"y, ""z""",4\n5,"two\nlines",6\n', rng) + "\n7,x,8\n"
        try:
            data = load_file(write(text), False, columns=["a", "b"], **options)
            rows = csv.reader(io.StringIO(text, newline=None), skipinitialspace=True)
            expected = [[float(row[0]), float(row[2])] for row in list(rows)[1:] if row]
        except (ValueError, IndexError):
            continue
        assert data.data.tolist() == expected, text
