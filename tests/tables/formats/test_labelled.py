"""Stata, SPSS and SAS."""

import zipfile

import numpy as np
import pandas as pd
import pytest

from skfedfs.datasets import load_file

readstat = pytest.importorskip("pyreadstat")
pytestmark = pytest.mark.filterwarnings("error")

FRAME = pd.DataFrame(
    {"age": [61, 99, 47, 35], "arm": [1, 2, 2, 1], "smoked": [1, 2, 1, 2], "dead": [0, 1, 1, 0]}
)
WORDS = {
    "arm": {1: "pill", 2: "shot"},
    "smoked": {1: "Yes", 2: "No"},
    "dead": {0: "alive", 1: "dead"},
}
ROWS = [[61, 1, 0, 1], [np.nan, 0, 1, 0], [47, 0, 1, 1], [35, 1, 0, 0]]


@pytest.fixture(params=["dta", "sav", "zsav"])
def path(request, tmp_path):
    path = tmp_path / f"data.{request.param}"
    if request.param == "dta":
        frame = FRAME.assign(age=np.array([61, "a", 47, 35], dtype=object))
        readstat.write_dta(
            frame, path, variable_value_labels=WORDS, missing_user_values={"age": ["a"]}
        )
    else:
        more = {"missing_ranges": {"age": [99]}, "compress": request.param == "zsav"}
        readstat.write_sav(FRAME, path, variable_value_labels=WORDS, **more)
    return path


def test_value_labels_and_declared_missing_values(path):
    with zipfile.ZipFile(path.with_suffix(".zip"), "w") as archive:
        archive.write(path, path.name)
    for one in (path, path.with_suffix(".zip")):
        data = load_file(one, "dead", missing="nan")
        assert data.feature_names == ["age", "arm=pill", "arm=shot", "smoked"]
        np.testing.assert_array_equal(data.data, ROWS)
        assert (data.target_names, data.target.ravel().tolist()) == (["dead"], [0, 1, 1, 0])
    new = load_file(path, False, columns=["arm=shot", "smoked"])
    assert new.data.tolist() == [row[2:] for row in ROWS]
    assert load_file(path, ["smoked"], missing="nan").target.ravel().tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("categories", [["pill", "shot"], [1, 2]])
def test_a_dictionary_may_list_the_words_or_the_numbers(path, categories):
    fields = [{"name": "arm", "categories": categories}, {"name": "smoked", "type": "boolean"}]
    data = load_file(path, False, dictionary={"fields": fields})
    assert data.data.tolist() == [row[1:] for row in ROWS]


def test_a_word_for_one_number_among_measurements_is_a_doubt(tmp_path):
    frame = pd.DataFrame({"age": [61, 99, 47, 35, 90, 18]})
    readstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels={"age": {99: "Refused"}})
    with pytest.raises(ValueError, match="row 2, column 'age': 99 may be a code"):
        load_file(tmp_path / "a.sav", False)


def test_sas_transport(tmp_path):
    readstat.write_xport(FRAME.assign(SEQN=[5, 9, 11, 12]), tmp_path / "DEMO.XPT")
    data = load_file(tmp_path / "DEMO.XPT", "dead")
    assert (data.data[:, 0].tolist(), data.left_out) == ([61, 99, 47, 35], {"SEQN": "an id"})


def test_a_damaged_file(path, write):
    with pytest.raises(ValueError, match="damaged or incomplete Stata, SPSS or SAS"):
        load_file(write(path.read_bytes()[:200], f"cut{path.suffix}"), "dead")
