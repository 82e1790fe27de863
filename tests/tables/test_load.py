import re

import numpy as np
import pandas as pd
import pytest

from skfedfs.datasets import load_file, load_files
from skfedfs.tables import _table
from skfedfs.tables._align import agree_on_names, align

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "labels",
    [
        ["is_a", "is_b"],
        "is_*",
        "IS *",
        re.compile("^is_"),
        -2,
        np.int64(-2),
        pd.Index(["Is A", "is_b"]),
    ],
)
def test_ways_to_give_labels(write, labels):
    data = load_file(write("x,is_a,is_b,note\n5,1,0,fine\n"), labels, ignore="note")
    assert (data.feature_names, data.target_names) == (["x"], ["is_a", "is_b"])
    assert data.target.tolist() == [[1, 0]]
    assert not data.labels_from_tags and not data.numbered_columns


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give labels="),
        ({"labels": ["gaut"]}, "no label column 'gaut'.*nearest name is 'gout'"),
        ({"labels": 3}, "does not fit"),
        ({"labels": True}, "does not fit"),
        ({"labels": []}, "no label is left"),
        ({"labels": "*"}, "no column left"),
        ({"labels": -1, "client_column": "site"}, "no client column 'site'"),
        ({"labels": -1, "categorical": "site"}, "no categorical column 'site'"),
        ({"labels": -1, "columns": ["gout"]}, "both feature and label"),
        ({"labels": -1, "columns": ["ages"]}, "no column 'ages'.*nearest name is 'age'"),
        ({"labels": -1, "missing": "mean"}, "'missing' parameter"),
        ({"labels": -1, "delimiter": "::"}, "one character"),
        ({"labels": -1, "encoding": "none"}, "name its encoding"),
        ({"labels": -1, "encoding": "hex"}, "name its encoding"),
        ({"labels": -1, "skip_lines": [9]}, "no such line"),
    ],
)
def test_wrong_options(write, options, message):
    with pytest.raises(ValueError, match=message):
        load_file(write("age,flu,gout\n5,1,0\n"), **options)


def test_wrong_paths(tmp_path, write):
    with pytest.raises(FileNotFoundError, match=r"none\.csv"):
        load_file(tmp_path / "none.csv")
    with pytest.raises(IsADirectoryError):
        load_file(tmp_path)
    with pytest.raises(ValueError, match="empty"):
        load_files([])
    with pytest.raises(ValueError, match="more than once"):
        load_files([write("a,b\n1,0\n")] * 2, -1)
    with pytest.raises(TypeError, match="ignor"):
        load_files([write("a,b\n1,0\n")], -1, ignor="a")


@pytest.mark.parametrize(
    "cell",
    [
        "hay fever,flu",
        "flu; hay fever;",
        "flu|hay fever|flu",
        "flu\nhay fever",
        "['flu', 'hay fever']",
        "['flu' 'hay fever']",
        '["flu", "hay fever"]',
        '{flu,"hay fever"}',
    ],
)
def test_tags(write, cell):
    cell = cell.replace('"', '""')
    data = load_file(write(f'x,tags\n1,"{cell}"\n2,\n3,flu\n'), "tags")
    assert data.target_names == ["flu", "hay fever"]
    assert data.target.tolist() == [[1, 1], [0, 0], [1, 0]]
    assert data.labels_from_tags


@pytest.mark.parametrize(
    ("cell", "separator", "names"), [("a b", " ", ["a", "b"]), ("a|b;c", "|", ["a", "b;c"])]
)
def test_an_ambiguous_tag_separator(write, cell, separator, names):
    path = write(f"x,z,tags\n1,1,a\n2,2,{cell}\n")
    with pytest.raises(ValueError, match=r"line 3, column 'tags'.*tag_separator="):
        load_file(path, "tags")
    assert load_file(path, "tags", tag_separator=separator).target_names == names


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("1,Flu\n2,flu", {"labels": "b"}, "'b': the values 'Flu', 'flu'"),
        ("1,north.\n2,north", {"labels": False, "client_column": "b"}, "'north', 'north.'"),
        ("1,Red\n2,red", {"labels": False, "categorical": "b"}, "'b': the values"),
        ("1,\n2,", {"labels": "b"}, "no row of 'data' has a tag"),
        ("1,0", {"labels": ["b"], "ignore": "ib"}, "no column 'ib'.*ignore="),
    ],
)
def test_likely_slips_are_doubts(write, rows, options, message):
    with pytest.raises(ValueError, match=message):
        load_file(write("a,b\n" + rows), **options)
    assert load_file(write("a,b\n" + rows), **options, accept="*").feature_names[0] == "a"


def test_missing_values(write):
    path = write("x,c,y,site\n1,a,1,7\nNA,b,0,7\n3,,1,8\n4,a,0,9\n5,b,1,8\n")
    options = {"categorical": "c", "client_column": "site"}
    data = load_file(path, ["y"], missing="drop", **options)
    assert (data.data.tolist(), data.target.tolist()) == (
        [[1, 1, 0], [4, 1, 0], [5, 0, 1]],
        [[1], [0], [1]],
    )
    assert (data.client_ids.tolist(), data.n_dropped) == ([7, 9, 8], 2)
    data = load_file(path, ["y"], missing="zero", **options)
    assert data.data[1:3].tolist() == [[0, 0, 1], [3, 0, 0]]
    data = load_file(path, ["y"], missing="nan", **options)
    np.testing.assert_array_equal(data.data[1:3], [[np.nan, 0, 1], [3, np.nan, np.nan]])


def test_missing_labels_and_clients(write):
    path = write("a,y,site\n1,x,007\n2,,7\n3,x,\n")
    assert load_file(path, ["y"], ignore="site", missing="zero").target.tolist() == [[1], [0], [1]]
    options = {"client_column": "site", "missing": "drop"}
    with pytest.raises(ValueError, match=r"column 'y'.*every row of the client '7'"):
        load_file(path, ["y"], **options)
    assert load_file(path, ["y"], **options, accept="y").client_ids == ["007"]
    with pytest.raises(ValueError, match="line 3, column 'y': the label is missing"):
        load_file(path, ["y"], missing="nan")
    with pytest.raises(ValueError, match="line 4, column 'site': the client is missing"):
        load_file(path, ["y"], client_column="site", missing="zero")
    with pytest.raises(ValueError, match="no row without"):
        load_file(write("a,y\n,1\n"), ["y"], missing="drop")


def test_limits_on_categories_and_labels(write, monkeypatch):
    path = write("x,id\n" + "".join(f"1,p{row}\n" for row in range(1001)))
    with pytest.raises(ValueError, match="1,001 categories"):
        load_file(path, False, categorical="id")
    monkeypatch.setattr(_table, "MAX_CELLS", 10_000)
    with pytest.raises(ValueError, match="sparse_target=True"):
        load_file(path, "id")
    assert load_file(path, "id", sparse_target=True).target.nnz == 1001


def test_only_given_columns_are_read(write):
    path = write("id,note,note,b,colour,a,y\np1,some text,,2,red,1,?\np2,,,4,teal,3,?\n")
    names = ["a", "colour=blue", "b", "colour=red"]
    data = load_file(path, False, columns=names)
    assert (data.feature_names, data.data.tolist()) == (names, [[1, 0, 2, 1], [3, 0, 4, 0]])
    assert data.target.shape == load_file(path, False, columns=[]).data.shape == (2, 0)
    data = load_file(path, False, columns=["colour", "a"], categorical="colour")
    assert data.feature_names == ["colour=red", "colour=teal", "a"]


@pytest.fixture
def sites(write):
    return [
        write("age,colour,weight,tags\n61,red,80,flu|gout\n50,teal,70,\n", "north.csv"),
        write("tags;Weight;id;Colour;age\nacne;62,5;p1;blue;35\n", "south.csv"),
    ]


OPTIONS = {"labels": "tags", "categorical": "colour", "ignore": "id"}


def test_files_are_matched_by_name(sites):
    data = load_files(sites, **OPTIONS)
    assert data.feature_names == ["age", "colour=blue", "colour=red", "colour=teal", "weight"]
    assert data.data.tolist() == [[61, 0, 1, 0, 80], [50, 0, 0, 1, 70], [35, 1, 0, 0, 62.5]]
    assert data.target_names == ["acne", "flu", "gout"]
    assert data.target.tolist() == [[0, 1, 1], [0, 0, 0], [1, 0, 0]]
    assert data.client_ids.tolist() == ["north", "north", "south"]
    assert data.categories == {"colour": ["blue", "red", "teal"]}


def test_a_site_alone_gets_its_rows_of_the_joint_data(sites):
    joint = load_files(sites, **OPTIONS)
    alone = [load_file(sites[0], "tags", categorical="colour"), load_file(sites[1], **OPTIONS)]
    told = [{key: one[key] for key in one.keys() - {"data", "target"}} for one in alone]
    names = agree_on_names(told)
    for path, one in zip(sites, alone, strict=True):
        aligned, rows = align(one, *names), joint.client_ids == path.stem
        np.testing.assert_array_equal(aligned.data, joint.data[rows])
        np.testing.assert_array_equal(aligned.target, joint.target[rows])
    fewer = align(alone[0], ["weight"], ["gout"])
    assert (fewer.data.tolist(), fewer.target.tolist()) == ([[80], [70]], [[1], [0]])
    with pytest.raises(ValueError, match="north has no column 'size=big', 'x3'"):
        align(alone[0], ["age", "size=big", "x3"], source="north")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("header", "message"), [("a,is_p,is_q", "column 'b'"), ("a,b,is_p", "label 'is_q'")]
)
def test_a_missing_column_is_named_with_its_file(write, header, message, order):
    paths = [write("a,b,is_p,is_q\n1,2,0,1\n", "full.csv"), write(f"{header}\n1,1,0\n", "less.csv")]
    with pytest.raises(ValueError, match=rf"less\.csv.* has no {message}"):
        load_files(paths[::order], "is_*")


def test_declared_order_and_format_do_not_change_the_encoding(write):
    header = "@relation r\n@attribute c {%s}\n@attribute y {0,1}\n@data\n"
    paths = [
        write(header % "red,blue" + "red,1\n", "a.arff"),
        write(header % "blue,red" + "{0 red}\n", "b.arff"),
        write("y,c\nyes,red\n", "c.csv"),
    ]
    data = load_files(paths, ["y"], categorical="c")
    assert data.data.toarray().tolist() == [[0, 1]] * 3


def test_client_names_are_made_unique(write):
    names = ["a/visits.csv", "b/visits.csv", "b/visits.txt", "c.csv", "c.txt", "c-2.csv"]
    data = load_files([write("a,b\n1,0\n", name) for name in names], -1)
    assert data.client_ids.tolist() == ["a/visits", "b/visits", "b/visits-2", "c", "c-3", "c-2"]


@pytest.mark.parametrize(
    "cells",
    [
        ("[1, 0, 0]", "[0, 1, 1]"),
        ("[1. 0. 0.]", "[0. 1. 1.]"),
        ("[ True False False]", "[False  True  True]"),
        ("1|-1|-1", "-1|1|1"),
    ],
)
def test_lists_of_one_value_per_label_are_not_tags(write, cells):
    data = load_file(write('a,y\n5,"{}"\n6,"{}"\n'.format(*cells)), "y")
    assert (data.target.tolist(), data.labels_from_tags) == ([[1, 0, 0], [0, 1, 1]], False)


@pytest.mark.parametrize(
    ("cell", "problem"), [("", "missing"), ("[1,null,0]", "missing"), ("[1,0]", "2 labels, not 3")]
)
def test_a_gap_in_lists_of_one_value_per_label(write, cell, problem):
    with pytest.raises(ValueError, match=rf"line 3, column 'y'.*{problem}"):
        load_file(write(f'a,y\n5,"[1,0,0]"\n6,"{cell}"\n'), "y")


def test_tags_may_be_named_zero_and_one(write):
    data = load_file(write("a,y\n5,1|0\n6,1\n7,\n"), "y")
    assert (data.target_names, data.target.tolist()) == (["0", "1"], [[1, 1], [0, 1], [0, 0]])
