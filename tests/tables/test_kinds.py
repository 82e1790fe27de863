"""Files that are easy to misread in silence."""

import json
import re
import warnings

import numpy as np
import pytest
from scipy import sparse

from skfedfs.datasets import load_file, load_files
from skfedfs.tables import _table
from skfedfs.tables._align import agree_on_names, align
from skfedfs.tables.formats import _delimited

pytestmark = pytest.mark.filterwarnings("error")


def counts(data):
    return dict(zip(data.target_names, data.target.sum(axis=0).tolist(), strict=True))


def quoted(cell):
    return '"' + cell.replace('"', '""') + '"'


@pytest.mark.parametrize(
    "cells",
    [
        ("('flu', 'gout')", "('flu',)", "()"),
        ("{'flu', 'gout'}", "{'flu'}", "set()"),
        ("frozenset({'flu', 'gout'})", "frozenset({'flu'})", "frozenset()"),
        ("array(['flu', 'gout'], dtype=object)", "array(['flu'], dtype='<U3')", "array([])"),
        ("[np.str_('flu'), np.str_('gout')]", "[np.str_('flu')]", "[]"),
        ("[u'flu', u'gout']", "[u'flu']", "[]"),
        ('c("flu", "gout")', "flu", "character(0)"),
        ('list("flu", "gout")', '"flu"', "list()"),
        ("List(flu, gout)", "WrappedArray(flu)", "List()"),
        ("[flu, gout]", "[flu]", "[]"),
        ("[flu gout]", "[flu]", "[]"),
        ("(flu, gout)", "(flu,)", "()"),
        ("{'flu';'gout'}", "{'flu'}", "{}"),
        ("ARRAY['flu','gout']", "ARRAY['flu']", ""),
        ("'flu', 'gout'", "'flu'", ""),
    ],
)
def test_lists_as_languages_print_them(write, cells):
    path = write("age,tags\n" + "".join(f"5,{quoted(cell)}\n" for cell in cells))
    if cells[0] == "[flu gout]":
        with pytest.raises(ValueError, match="one tag or several"):
            load_file(path, "tags")
    separator = " " if cells[0] == "[flu gout]" else None
    assert counts(load_file(path, "tags", tag_separator=separator)) == {"flu": 2, "gout": 1}


def test_brackets_may_be_part_of_a_tag(write):
    data = load_file(write("a,tags\n1,(none)\n2,flu (A)|gout (B)\n3,(a) x|(b)\n"), "tags")
    assert data.target_names == ["(a) x", "(b)", "(none)", "flu (A)", "gout (B)"]


def test_codes_stay_as_typed(write):
    path = write("a,code\n1,250.0\n2,250\n3,401.9\n4,007\n")
    with pytest.raises(ValueError, match=r"'250', '250.0' look alike"):
        load_file(path, "code")
    tags = load_file(path, "code", accept="code")
    categories = load_file(path, False, categorical="code", accept="code")
    assert tags.target_names == categories.categories["code"] == ["007", "250", "250.0", "401.9"]
    assert load_file(write('a,c\n1,"[250.00, 25]"\n'), "c").target_names == ["25", "250.00"]


def test_whole_numbers_with_gaps_match_those_without(write):
    files = [write("a,c\n1,3.0\n2,\n3,4.0\n", "a.csv"), write("a,c\n1,3\n", "b.csv")]
    data = load_files(files, False, categorical="c", missing="zero")
    assert data.feature_names == ["a", "c=3", "c=4"]


@pytest.mark.parametrize("cells", ["0.12 T 0.3", "0 T 1", "7 no 3"])
def test_yes_and_no_are_decided_for_a_whole_column(write, cells):
    with pytest.raises(ValueError, match=r"line [23], column 'a': '\w+' is not a number"):
        load_file(write("a,b\n" + "".join(f"{cell},1\n" for cell in cells.split())), False)


@pytest.mark.parametrize("cell", ["#N/A", "#DIV/0!", "#NAME?", "#WERT!"])
def test_a_spreadsheet_error_is_no_comment(write, cell):
    with pytest.raises(ValueError, match="line 3, column 'a': the value is missing"):
        load_file(write(f"a,b,tags\n1,2,flu\n{cell},,\n3,4,flu\n"), "tags")


def test_no_byte_is_replaced(write):
    path = write("a,tags\n1,pêche\n2,pèche\n".encode("mac-roman"))
    with pytest.raises(ValueError, match="encoding="):
        load_file(path, "tags")
    assert load_file(path, "tags", encoding="mac-roman").target_names == ["pèche", "pêche"]
    marked = write("é,y\n1,1\n".encode("utf-16"))
    assert load_file(marked, ["y"], encoding="cp1252").feature_names == ["é"]
    unmarked = write("é,y\n1,1\n".encode("utf-16-le"))
    assert load_file(unmarked, ["y"], encoding="utf-16-le").feature_names == ["é"]


@pytest.mark.parametrize(
    ("saved", "given"),
    [
        ("utf-8-sig", "cp1252"),
        ("utf-8-sig", "utf-8-sig"),
        ("utf-16", "utf-8"),
        ("utf-16", "UTF-16"),
        ("utf-32", "UTF-32"),
        ("utf-32-be", "utf-32-be"),
        ("latin-1", "latin-1"),
        ("cp850", "cp850"),
    ],
)
def test_a_given_encoding_holds_unless_the_file_has_a_mark(write, saved, given):
    path = write("Ã©,y\n1,1\n".encode(saved))  # In Latin-1 this is valid UTF-8 too.
    assert load_file(path, ["y"], encoding=given).feature_names == ["Ã©"]


def test_a_wrong_encoding_is_refused(write):
    with pytest.raises(ValueError, match=r"not a text file in utf-8.*encoding="):
        load_file(write("é,y\n1,1\n".encode("cp1252")), ["y"], encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["µ", "°±½²", "€", "Größe", "é" * 40])
def test_text_that_looks_like_no_language(write, name, encoding):
    warnings.filterwarnings("ignore", ".*Windows-1252")
    assert load_file(write(f"{name},y\n1,1\n".encode(encoding)), -1).feature_names == [name]


def test_a_site_does_not_vanish_or_lack_all_labels_in_silence(write):
    path = write("site,age,chol,tags\nnorth,61,200,flu\nwest,47,,flu\nwest,,,gout\nwest,5,,\n")
    with pytest.raises(ValueError, match=r"'chol'.*client 'west'"):
        load_file(path, "tags", client_column="site", missing="drop")
    files = [write("a,tags\n1,flu\n", "north.csv"), write("a,tags\n" + "1,\n" * 20, "south.csv")]
    with pytest.raises(ValueError, match="no row of 'south' has a tag"):
        load_files(files, "tags")


def test_a_small_site_may_have_had_no_case(write):
    north = write("a,tags\n" + "1,died\n" + "1,\n" * 9, "north.csv")
    few, many = (write("a,tags\n" + "1,\n" * n, f"{n}.csv") for n in (20, 200))
    assert counts(load_files([north, few], "tags")) == {"died": 1}
    with pytest.raises(ValueError, match="no row of '200' has a tag"):
        load_files([north, many], "tags")


def test_numbered_columns_hold_a_tag_each(write):
    path = write("age,dx1,dx2,dx3\n61,flu,hay fever,\n35,flu,NA,\n47,gout,flu,\n")
    data = load_file(path, "dx*")
    assert (counts(data), data.labels_from_tags) == ({"flu": 3, "gout": 1, "hay fever": 1}, True)
    path = write("age,main,other\n61,250.0,401\n35,401,\n")
    assert counts(load_file(path, ["main", "other"], tag_separator="|")) == {"250.0": 1, "401": 2}


def test_other_columns_hold_a_class_each(write):
    header = "@relation 'r: -C 3'\n@attribute heart {A,NEG,B}\n@attribute dead {0,1}\n"
    header += "@attribute grade {0,1,2}\n@attribute age real\n@data\n"
    expected = {"heart=A": 1, "heart=B": 0, "heart=NEG": 1, "dead": 1}
    expected |= {"grade=0": 1, "grade=1": 0, "grade=2": 1}
    for rows in ("A,1,2,61\nNEG,0,0,35\n", "{1 1,2 2,3 61}\n{0 NEG,3 35}\n"):
        assert counts(load_file(write(header + rows, "a.arff"))) == expected
    files = [
        write("age,heart,lung\n61,A,NEG\n35,NEG,C\n", "a.csv"),
        write("lung,age,heart\nC,47,B\n", "b.csv"),
    ]
    data = load_files(files, ["heart", "lung"])
    assert data.target_names == ["heart=A", "heart=B", "heart=NEG", "lung=C", "lung=NEG"]
    assert data.target.tolist() == [[1, 0, 0, 0, 1], [0, 0, 1, 1, 0], [0, 1, 0, 1, 0]]
    path = write("age,grade\n61,2\n35,0\n")
    assert counts(load_file(path, ["grade"], categorical="grade")) == {"grade=0": 1, "grade=2": 1}


@pytest.mark.parametrize(
    ("text", "labels", "message"),
    [
        ("a,y1,y2\n1,yes,no\n2,maybe,no\n", "y*", "line 3, column 'y1'.*'maybe' is not a label"),
        ("a,y1,y2\n1,A,A\n2,B,A\n", "y*", "tag_separator=.*categorical="),
        ("name,town,a\nAda,Rome,1\n", 2, "'Ada' is not a label"),
        ('"1\t2.5\t1"\n"3\t4.5\t0"\n', -1, "quotes around each whole line"),
        ('"a,b,y"\n"1,2,1"\n"3,4,0"\n', ["y"], "quotes around each whole line"),
        ("a,b,y\n-,-,\n1,2,1\n", ["y"], r"line 2.*skip_lines=\[2\]"),
        ('a,b,y\n1,"4"5,1\n', ["y"], "line 2.*not closed"),
    ],
)
def test_what_is_doubtful_is_refused(write, text, labels, message):
    with pytest.raises(ValueError, match=message):
        load_file(write(text), labels)


@pytest.mark.parametrize("labels", ["tags", False])
def test_a_nameless_column_of_notes_does_not_move_the_header(write, labels):
    path = write("ward,colour,tags,\nA,red,flu,\nB,blue,gout,ask again\nA,red,flu,\n")
    with pytest.raises(ValueError, match=r"'column 4' holds values but has no name on line 1"):
        load_file(path, labels)


@pytest.mark.parametrize("other", [("female", "male"), ("female", "female"), ("1", "2")])
def test_categories_in_another_spelling_are_a_doubt(write, other):
    files = [write("sex\nF\nM\n", "a.csv"), write("sex\n{}\n{}\n".format(*other), "b.csv")]
    with pytest.raises(ValueError, match="'sex': it holds 'F', 'M' in one file"):
        load_files(files, False, categorical="sex")


def test_a_nominal_id_is_left_out(write):
    ids = [f"p{row}" for row in range(12)]
    text = f"@relation r\n@attribute who {{{','.join(ids)}}}\n@attribute a real\n@data\n"
    text += "".join(f"{one},1\n" for one in ids)
    assert load_file(write(text, "a.arff"), False).left_out == {"who": "an id"}


@pytest.mark.parametrize("name", ["set-sparse.arff", "set-train-sparse.arff"])
def test_mulans_sparse_files_find_their_labels(write, name):
    write('<labels><label name="y"/></labels>', "set.xml")
    text = "@relation r\n@attribute a real\n@attribute y {0,1}\n@data\n{1 1}\n"
    assert load_file(write(text, name)).target_names == ["y"]


def test_a_huge_header_is_refused_before_it_is_split(write, monkeypatch):
    for module in (_table, _delimited):
        monkeypatch.setattr(module, "MAX_COLUMNS", 50)
    monkeypatch.setattr(_delimited, "_find_delimiter", None)
    with pytest.raises(ValueError, match="line 1: 61 columns is outside the limit of 50"):
        load_file(write("a," * 60 + "y\n"), -1)


def test_a_word_far_down_a_column_of_numbers(write, monkeypatch):
    monkeypatch.setattr(_delimited, "_BLOCK", 64)
    rows = [f"{row},{row}.5,1" for row in range(1200)]
    rows[1100] = '"1,100",50%,0'
    data = load_file(write("a,b,y\n" + "\n".join(rows)), ["y"], accept="*")
    assert data.data[:, 0].tolist() == list(range(1200))
    assert data.data[1099:1102, 1].tolist() == [1099.5, 0.5, 1101.5]
    rows = [f"{row};1" for row in range(200)] + ["1.234;1", "2,5;0"]
    assert load_file(write("a;y\n" + "\n".join(rows)), ["y"]).data[-2:, 0].tolist() == [1234, 2.5]


def test_many_labels_can_stay_sparse(write):
    path = write("a,tags\n" + "".join(f"1,t{row}\n" for row in range(1001)))
    target = load_file(path, "tags", sparse_target="auto").target
    assert (sparse.issparse(target), target.nnz, target.dtype) == (True, 1001, np.int64)
    assert not sparse.issparse(load_file(write("a,t\n1,x\n"), "t", sparse_target="auto").target)


@pytest.fixture
def uneven(write):
    return [
        write("age,ward,chol,flu,gout\n61,A,200,1,0\n35,B,180,0,1\n", "north.csv"),
        write("age,flu\n47,1\n52,\n", "south.csv"),
    ]


@pytest.mark.parametrize("unrecorded", ["*", ["ward", "chol", "flu", "gout"]])
@pytest.mark.parametrize("as_sparse", [False, True])
def test_what_a_file_lacks_is_nan(uneven, unrecorded, as_sparse):
    options = {"categorical": "ward", "unrecorded": unrecorded, "sparse_target": as_sparse}
    data = load_files(uneven, ["gout", "flu"], **options)
    assert data.feature_names == ["age", "ward=A", "ward=B", "chol"]
    assert data.feature_groups.tolist() == [0, 1, 1, 2]
    np.testing.assert_array_equal(data.data[1:3], [[35, 0, 1, 180], [47, np.nan, np.nan, np.nan]])
    target = data.target.toarray() if as_sparse else data.target
    np.testing.assert_array_equal(target, [[0, 1], [1, 0], [np.nan, 1], [np.nan, np.nan]])
    assert data.lacking == {"south": ["ward", "chol", "gout"]}


def test_sites_that_read_alone_agree_with_the_joint_data(uneven):
    options = {"labels": ["gout", "flu"], "categorical": "ward", "unrecorded": "*"}
    joint, alone = load_files(uneven, **options), [load_file(path, **options) for path in uneven]
    names = agree_on_names(alone)
    parts = [align(one, *names, source="here") for one in alone]
    np.testing.assert_array_equal(np.vstack([part.data for part in parts]), joint.data)
    np.testing.assert_array_equal(np.vstack([part.target for part in parts]), joint.target)
    assert [part.lacking for part in parts] == [{}, {"here": ["ward", "chol", "gout"]}]
    with pytest.raises(ValueError, match=r"no column 'chol'.*unrecorded=\['chol'\]"):
        load_files(uneven, ["flu"], ignore=["ward", "gout"], missing="zero")


def test_a_column_of_another_kind_is_not_lacking(write):
    data = load_file(write("beds\n1\n2\n"), False, unrecorded="*")
    with pytest.raises(ValueError, match="categorical="):
        align(data, ["beds=1"])


def test_a_tag_that_is_not_recorded(write):
    files = [write("a,tags\n1,flu|gout\n", "north.csv"), write("a,tags\n2,flu\n3,\n", "south.csv")]
    data = load_files(files, "tags", unrecorded="gout")
    np.testing.assert_array_equal(data.target, [[1, 1], [1, np.nan], [0, np.nan]])
    with pytest.raises(ValueError, match=r"'gaut'.*'gout'.*unrecorded="):
        load_files(files, "tags", unrecorded="gaut")
    write('unrecorded = ["flu"]', "north.site.toml")
    data = load_files(files, "tags")
    np.testing.assert_array_equal(data.target, [[np.nan, 1], [1, 0], [0, 0]])
    assert data.lacking == {"north": ["flu"]}


@pytest.mark.parametrize(
    ("text", "options", "remedy"),
    [
        ("a,y\n1.5,1\n2.125,0\n", {}, None),
        ('a,y\n"1,250",1\n2.5,0\n', {}, None),
        ("Title\n\na;y\n1,5;1\n2,125;0\n", {}, None),
        ("a;y\n1,5;1\n1.250;0\n", {}, "decimal=','"),
        ("a;y\n1,5;1\n1.250;0\n", {"decimal": ","}, None),
        ('a,y\n"1,5",1\n2.125,0\n', {}, "decimal=','"),
        ("s,a,y\nF,1,1\nM,2,0\n", {}, "categorical="),
        ("s,a,y\nF,1,1\nM,2,0\n", {"categorical": "s"}, None),
        ("day,a,y\n2024-01-31,1,1\n", {}, "ignore="),
        ("a,y\n1,1\n", {"missing": "drop"}, "missing='drop'"),
        ("a,y\n1,1\nTotal,1\n", {}, r"skip_lines=\[3\]"),
        ("Title\n\na,b,y\n1,2,1\n", {"labels": -1}, "header=3"),
        ("a,y\n1,0\n1,-1\n", {"unrecorded": "y"}, "-1"),
        ("a,y\n1,250.0\n1,401.9\n", {"labels": "y"}, "data dictionary"),
        ("a,y\n1,0|1|1\n1,0|2|1\n", {"labels": "y"}, "holds tags"),
        ("a,y\n1,0|1\n1,0|1\n", {"labels": "y"}, "holds tags"),
        ("a,y\n1,1|0\n1,1\n", {"labels": "y"}, "holds tags"),
        ("a,y\n1,1|0\n1,2\n", {"labels": "y"}, "holds tags"),
        ("a,y\n1,0|1\n1,1|0\n", {"labels": "y"}, None),
        ("a,y\n1,0|2\n1,1\n", {"labels": "y"}, None),
        ("a,y\n1,1\n1,flu\n", {"tag_separator": "|"}, "not yes or no"),
        ("a,y\n1,1\n1,0\n", {"tag_separator": "|"}, None),
        ("a,y\n1,gout\n1,flu\n", {"tag_separator": "|"}, None),
        ("a,y\n1,flu\n", {"labels": "y", "unrecorded": "flu"}, "unrecorded="),
        ("a,y\n1,flu\n", {"labels": "y", "unrecorded": "gout"}, None),
        ('n\ta\ty\n"x\t1\t1\nz"\t2\t0\n', {"ignore": "n"}, "Quotes join lines 2 to 3"),
        ("n,a,y\né,1,1\n".encode("cp1252"), {"ignore": "n", "encoding": "cp1252"}, None),
        ("n,a,y\né,1,1\n".encode("cp1252"), {"categorical": "n"}, "encoding="),
    ],
)
def test_choices_that_rows_made_for_other_rows_are_told(write, text, options, remedy):
    warnings.simplefilter("ignore", UserWarning)
    decided = load_file(write(text), **{"labels": ["y"], "accept": "*"} | options).decided_by_rows
    assert len(decided) == (remedy is not None)
    assert remedy is None or re.search(remedy, decided[0])


@pytest.mark.parametrize("cell", ["#N/A", "#REF!", "#DIV/0!", "#BEZUG!"])
def test_a_spreadsheet_error_is_no_tag_or_category(write, cell):
    path = write(f"a,dx1,dx2\n1,flu,\n2,gout,acne\n3,flu,{cell}\n")
    for options in (
        {"labels": "dx2", "ignore": "dx1"},
        {"labels": ["dx1", "dx2"]},
        {"labels": "dx1", "categorical": "dx2", "skip_lines": [2]},
    ):
        with pytest.raises(ValueError, match=r"line 4, column 'dx2': the \w+ is missing"):
            load_file(path, **options)


@pytest.mark.parametrize(("missing", "gap"), [("nan", np.nan), ("zero", 0)])
def test_a_missing_category_is_missing_for_those_of_other_files_too(write, missing, gap):
    texts = {"a.csv": "a,c\n1,A\n2,\n", "b.csv": "a,c\n3,B\n", "c.csv": "a,c\n4,\n"}
    files = [write(text, name) for name, text in texts.items()]
    expected = [[1, 1, 0], [2, gap, gap], [3, 0, 1], [4, gap, gap]]
    data = load_files(files, False, categorical="c", missing=missing)
    np.testing.assert_array_equal(data.data, expected)
    alone = [load_file(file, False, categorical="c", missing=missing) for file in files]
    rows = [align(one, data.feature_names).data for one in alone]
    np.testing.assert_array_equal(np.vstack(rows), expected)


def test_unrecorded_labels_are_unrecorded_for_those_of_other_files_too(write):
    files = [write("a,y\n1,flu\n2,NA\n", "a.csv"), write("a,y\n3,gout\n", "b.csv")]
    expected = [[1, 0], [np.nan, np.nan], [0, 1]]
    np.testing.assert_array_equal(load_files(files, "y", unrecorded="y").target, expected)
    classes = load_files(files, ["y"], categorical="y", unrecorded="y")
    np.testing.assert_array_equal(classes.target, expected)


def test_a_hashtag_is_a_tag(write):
    assert load_file(write("a,tags\n1,#wow!\n"), "tags").target_names == ["#wow!"]


@pytest.mark.parametrize(
    ("rows", "lines"),
    [
        ("p,1,flu\nSubtotal,1,\nq,2,flu\n", [3]),
        ('p,1,flu\n"Total",1,\nq,2,flu\nTotal,2,\n', [3, 5]),
        ("p,1,flu\nq,2,flu\nSum,3,\nMean:,1.5,\n", [4, 5]),
    ],
)
def test_a_summary_row_is_not_read_in_silence(write, rows, lines):
    path = write("who,a,tags\n" + rows)
    with pytest.raises(ValueError, match=f"may sum up.*{re.escape(f'skip_lines={lines}')}"):
        load_file(path, "tags", ignore="who")
    assert load_file(path, "tags", ignore="who", skip_lines=lines).data.tolist() == [[1], [2]]


@pytest.mark.parametrize("blank", ["\xa0", "\u3000", "\f"])
def test_a_row_of_unusual_blanks_is_empty(write, blank):
    path = write("a,tags\n" + f"1,flu\n{blank},{blank}\n" * 2)
    assert load_file(path, "tags", missing="nan").data.tolist() == [[1], [1]]


def test_a_stray_quote_changes_only_its_own_row(write):
    rows = 'ward\ta\n"A"\t1\n"B"\t2\n'
    before = load_file(write(rows), False, categorical="ward")
    after = load_file(write(rows + '"C\t3\n"A"\t4\n'), False, columns=before.feature_names)
    assert after.data.tolist() == [*before.data.tolist(), [0, 0, 3], [1, 0, 4]]


def test_the_options_read_another_file_alike(write):
    path = write("id_1;ward;a;is_y\nunits;;;\np;A;1.250;1\n")
    given = {"ignore": re.compile("^ID", re.IGNORECASE), "skip_lines": np.array([2])}
    data = load_file(path, re.compile("is_"), categorical="ward", decimal=",", **given)
    again = load_file(path, **json.loads(json.dumps(data.options)))
    assert (again.feature_names, again.data.tolist()) == (["ward=A", "a"], [[1, 1250]])
    assert again.target_names == ["is_y"]
