import gzip

import numpy as np
import pytest
from scipy import sparse

from skfedfs._utils import dense
from skfedfs.datasets import load_file

pytestmark = pytest.mark.filterwarnings("error")

HEADER = """@relation 'visits: -C -2'
@attribute age numeric
@attribute 'body weight' real
@attribute flu {0,1}
@attribute gout {0,1}
@data
"""
BODIES = {
    "dense": "61,80.5,1,0\n0,0,0,0\n35,0,0,1\n0,0,0,0\n",
    "sparse": "{0 61,1 80.5,2 1}\n{}\n{0 35,3 1}\n{}\n",
    "mixed": "61,80.5,1,0\n{}\n{3 1,0 35}\n0,0,0,0\n",
}
FORMS = {
    "clean": lambda text: text,
    "blanks": lambda text: text.replace("{", "{ ").replace("}", " }").replace(",", " , "),
    "double quotes": lambda text: text.replace("'", '"').replace("flu", '"flu"'),
    "comments": lambda text: "% it's a sample\n" + text.replace("\n", " % note\n% more\n\n"),
    "upper case": lambda text: (
        text.replace("@attribute", "@ATTRIBUTE")
        .replace("@data", "@DATA")
        .replace("@relation", "@RELATION")
        .replace("numeric", "NUMERIC")
    ),
    "tabs": lambda text: text.replace("@attribute ", "\t@attribute\t"),
    "integer": lambda text: text.replace("real", "integer"),
    "crlf and a mark": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "gzip": lambda text: gzip.compress(text.encode()),
}
XML = '<labels xmlns="http://mulan.sourceforge.net/labels">{}</labels>'


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("body", BODIES)
def test_forms(write, body, form):
    data = load_file(write(FORMS[form](HEADER + BODIES[body]), "data.arff"))
    assert (data.feature_names, data.target_names) == (["age", "body weight"], ["flu", "gout"])
    assert sparse.issparse(data.data) == (body != "dense")
    assert dense(data.data).tolist() == [[61, 80.5], [0, 0], [35, 0], [0, 0]]
    assert data.target.tolist() == [[1, 0], [0, 0], [0, 1], [0, 0]]


def test_an_omitted_nominal_value_is_the_first_declared(write):
    text = """@relation 'r: -C 2'
    @attribute a {1,0}
    @attribute b {no,yes}
    @attribute size {3,5}
    @attribute 'a colour' { 'sky blue', 'a,%b', none }
    @attribute x numeric
    @data
    {}
    {0 0,1 yes,2 5,3 'a,%b',4 2}
    """
    path = write(text, "data.arff")
    assert load_file(path).categories["size"] == ["3", "5"]
    data = load_file(path, accept="size")
    assert data.target.tolist() == [[1, 0], [0, 1]]
    colours = ["a colour=a,%b", "a colour=none", "a colour=sky blue"]
    assert data.feature_names == ["size", *colours, "x"]
    assert data.data.toarray().tolist() == [[3, 0, 0, 1, 0], [5, 1, 0, 0, 2]]
    assert load_file(path, ["a"], client_column="b").client_ids.tolist() == ["no", "yes"]


def test_letters_that_both_mean_no_are_categories(write):
    path = write("@relation r\n@attribute a {f,n}\n@data\nf\nn\n", "data.arff")
    assert load_file(path, False).data.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("name", "xml"),
    [("set.arff", "set.xml"), ("set-train.arff.gz", "set.xml"), ("s.arff", "s.XML")],
)
def test_the_xml_beside_it_names_the_labels(write, name, xml):
    xml = write(XML.format('<label name="gout"><label name="age"/></label>'), xml)
    path = write(HEADER + "1,2,1,0\n", name)
    assert load_file(path).target_names == ["age", "gout"]
    assert load_file(path, ["flu"]).target_names == ["flu"]
    assert load_file(path, False).feature_names == ["body weight", "flu"]
    other = write(HEADER + "1,2,1,0\n", "other.arff")
    assert load_file(other, str(xml)).target_names == ["age", "gout"]


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        (XML.format('<label name="pox"/>'), "label 'pox'"),
        (XML.format(""), "must list"),
        ("<labels>", "well-formed"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><labels/>', "entities"),
    ],
)
def test_bad_xml(write, xml, message):
    write(xml, "data.xml")
    with pytest.raises(ValueError, match=rf"data\.xml.*{message}"):
        load_file(write(HEADER + BODIES["dense"], "data.arff"))


@pytest.mark.parametrize("rows", ["a,'2024-01-01',?,1\n", "{0 a,1 '2024-01-01',2 ?,3 1}\n"])
def test_strings_dates_and_gaps(write, rows):
    kinds = ["id string", 'day date "yyyy-MM-dd"', "x numeric", "y {0,1}"]
    header = "@relation r\n" + "".join(f"@attribute {kind}\n" for kind in kinds) + "@data\n"
    path = write(header + rows, "data.arff")
    assert list(load_file(path, -1, missing="nan").left_out) == ["id", "day"]
    with pytest.raises(ValueError, match=r"line 7, column 'x'.*missing="):
        load_file(path, -1, ignore=["id", "day"])
    assert np.isnan(dense(load_file(path, -1, ignore=["id", "day"], missing="nan").data)).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1,2,1\n", "line 7.*4 attributes"),
        (HEADER + "{}\n{99999999999999 1}\n", "line 8.*4 attributes"),
        (HEADER + "{0 1,1\n", "line 7.*not an ARFF row"),
        (HEADER + "1,2,2,0\n", "line 7, column 'flu'.*declared"),
        (HEADER + "{2 2}\n", "line 7, column 'flu'.*declared"),
        (HEADER + "{0 old}\n", "line 7, column 'age'.*not a number"),
        (HEADER + "1,2,1,0,{3}\n", "line 7.*weight"),
        (HEADER, "no rows"),
        (HEADER.replace("@data\n", ""), "no @data"),
        (HEADER.replace("real", "relational"), "line 3.*type"),
        (HEADER.replace("real", "{" + "a," * 200), "line 3.*type"),
        (HEADER.replace("-C -2", "-C 99999999999") + "{}\n", "does not fit its 4 columns"),
        (HEADER.replace("-C -2", "") + "{}\n", "Give labels="),
    ],
)
def test_refusals(write, text, message):
    with pytest.raises(ValueError, match=rf"data\.arff.*{message}"):
        load_file(write(text, "data.arff"))


@pytest.mark.parametrize("rows", ["1,flu\n2,?", "{0 1}\n{0 2,1 ?}"])
def test_a_missing_class_is_not_a_row_without_tags(write, rows):
    path = write(f"@relation r\n@attribute a real\n@attribute c {{flu,gout}}\n@data\n{rows}\n")
    with pytest.raises(ValueError, match="line 6, column 'c': the label is missing"):
        load_file(path, "c")
