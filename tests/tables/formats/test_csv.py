import gzip
import pickle
import re

import numpy as np
import pandas as pd
import pytest

from skfedfs.datasets import load_file
from skfedfs.tables import _table

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = "âge,weight,flu,gout\n61,80.5,1,0\n35,-62.25,0,1\n47,1250,1,1\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEAD, *ROWS = CLEAN.splitlines()


def each_line(form):
    return "".join(form.format(line) + "\n" for line in CLEAN.splitlines())


def spelt(yes, no):
    return re.sub(r",([01])\b", lambda found: "," + (yes if found[1] == "1" else no), CLEAN)


def assert_clean(data):
    assert (data.feature_names, data.target_names) == (["âge", "weight"], ["flu", "gout"])
    assert data.data.tolist() == [[61, 80.5], [35, -62.25], [47, 1250]]
    assert data.target.tolist() == [[1, 0], [0, 1], [1, 1]]


SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1250", "1.250,00"),
    "thousands commas": CLEAN.replace("1250", '"1,250"'),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "blanks": CLEAN.replace(",", "   "),
    "sep line": "sep=;\n" + GERMAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-32": CLEAN.encode("utf-32"),
    "decomposed accent": CLEAN.replace("â", "a\u0302"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "ctrl-z": CLEAN + "\x1a",
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Visits, 2024\n\n" + CLEAN,
    "title with commas": "Clinic, north, 2024\n" + CLEAN,
    "title as wide as the table": "Clinic, north, March, 2024\n\n" + CLEAN,
    "padded title": "Visits;;;\nExported;2024\n;;;\n" + GERMAN,
    "grouped header": "body,,found,\n" + CLEAN,
    "comments": "# one, two, three, four, five\n" + CLEAN.replace("\n35", "\n# checked\n35"),
    "ruled header": CLEAN.replace("\n", "\n---,------,---,----\n", 1),
    "selected": spelt("Selected", "Not selected"),
    "savetxt header": "# " + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n \n"),
    "empty columns": each_line(",{},,"),
    "trailing delimiter in rows": HEAD + "\n" + ",\n".join(ROWS) + ",\n",
    "pandas index": f",{HEAD}\n" + "".join(f"{i},{row}\n" for i, row in enumerate(ROWS)),
    "R row names": '"âge","weight","flu","gout"\n'
    + "".join(f'"{i}",{row}\n' for i, row in enumerate(ROWS)),
    "repeated header": CLEAN.replace("\n47", f"\n\ufeff{HEAD}\n47"),
    "padded quotes": re.sub(r"[^,\n]+", r' "\g<0>" ', CLEAN),
    "yes/no": spelt("Yes", "no"),
    "TRUE/FALSE": spelt("TRUE", "FALSE"),
    "WAHR/FALSCH": spelt("WAHR", "FALSCH"),
    "-1/+1": spelt("+1", "-1"),
    "floats": spelt("1.0", "0.0"),
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_it_is_really_saved(write, form):
    assert_clean(load_file(write(SAME[form]), -2))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "Windows-1252"),
        (CLEAN + "Total,1268.25,2,2\n", "line 5.*'Total'"),
        (CLEAN + "\nSource: the clinic\n", "line 6.*'Source: the clinic'"),
    ],
)
def test_a_guess_comes_with_a_warning(write, content, message):
    with pytest.warns(UserWarning, match=message):
        assert_clean(load_file(write(content), -2))


def test_data_is_not_mistaken_for_a_total_or_a_header(write):
    data = load_file(write("kind,y\nTotal,1\nPart,0\nTotal,0\n"), ["y"], categorical="kind")
    assert data.data.tolist() == [[0, 1], [1, 0], [0, 1]]
    assert load_file(write("0,1,2\n0,1,2\n1,5,7\n"), 1).data.tolist() == [[1, 2], [5, 7]]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1e-3", 0.001),
        (".5", 0.5),
        ("−2", -2),
        ("(2.5)", -2.5),
        ("2.5-", -2.5),
        ("12.3%", 0.123),
        ("-$1,200.50", -1200.5),
        ("1\u202f200.5 €", 1200.5),
        ("1'200", 1200),
        ("12,34,567", 1234567),
        ("８０．５", 80.5),
        ('="007"', 7),
        ("yes", 1),
    ],
)
def test_numbers_as_spreadsheets_show_them(write, cell, value):
    assert load_file(write(f"a\tb\n{cell}\t0.5\n"), False).data.tolist() == [[value, 0.5]]


@pytest.mark.parametrize("cell", ["1_000", "2²", "1.2.3", "2024-01-15", "12 kg", "1 2", "inf", "e"])
def test_text_is_never_read_as_a_number(write, cell):
    with pytest.raises(ValueError, match=r"data\.csv, line 3, column 'a'.*not a number.*ignore="):
        load_file(write(f"a,b\n1,2\n{cell},0.5\n"), False)


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)]
)
def test_an_ambiguous_number_needs_the_mark(write, cell, point, comma):
    path = write(f"a;b\n7;1\n{cell};0\n")
    with pytest.raises(ValueError, match=r"data\.csv, line 3, column 'a'.*decimal="):
        load_file(path, ["b"])
    assert load_file(path, ["b"], decimal=".").data[1, 0] == point
    assert load_file(path, ["b"], decimal=",").data[1, 0] == comma


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b;y\n1,5;2.5;1\n", "line 2, column 'b'.*decimal mark"),
        ("Title\n\na,b,y\n1,2,1\n\n3,,0\n", "line 6, column 'b'.*missing="),
        ("a,b,y\n1,#N/A,1\n", "line 2, column 'b'.*missing="),
        ("a,b,y\n1,2,\n", "line 2, column 'y'.*label is missing"),
        ("a,b,y\n1,2,2\n", "line 2, column 'y'.*2 is not a label"),
        ("a,b,y\n1,2,maybe\n", "line 2, column 'y'.*'maybe' is not a label"),
        ("a,b,y\n1,2,0\n1,2,-1\n", "line 3, column 'y'.*both 0 and -1"),
        ("a,b,y\n1,1e999,0\n", "line 2, column 'b'.*infinite"),
        ("a,b,y\n$1,2,0\n€1,2,0\n", "line 3, column 'a'.*currencies"),
        ("a,b,y\n1,2,1\n3,4,0\n5,1\n", "line 4.*2 cells"),
        ("a,b,y\n1,2,1\n3,4,0\n5,6,7,1\n", "line 4.*4 cells"),
        ('a,b,y\n1,2,1\n3,"4,0\n5,6,1\n', "line 3.*not closed"),
        ("a,a,y\n1,2,1\n", "'a' appears 2 times"),
        ("a,b,,c,d,y\n1,2,3,4,5,1\n", "'column 3'.*no name"),
        ("1.5,2,1\n3,4,0\n", "line 1.*header=0"),
        ("a,b,y\n", "no rows"),
        (" \n", "is empty"),
        (bytes(range(256)), "not a text file"),
        (b"PK\x03\x04", "workbook"),
        (pickle.dumps([1]), "pickle"),
        (gzip.compress(CLEAN.encode())[:-9], "incomplete gzip"),
    ],
)
def test_refusals_name_the_place(write, content, message):
    with pytest.raises(ValueError, match=rf"data\.csv.*{message}") as caught:
        load_file(write(content), -1)
    assert "\n" not in str(caught.value)


def test_lines_are_counted_through_a_cell_of_several_lines(write):
    with pytest.raises(ValueError, match="line 4, column 'a'"):
        load_file(write('note,a,y\n"one\ntwo",1,1\nthree,,0\n'), ["y"], ignore="note")


def test_quotes_in_a_tsv_file_may_be_plain_text(write):
    path = write('a\tnote\ty\n1\t5" disk\t1\n\n2\t"big" one\t0\n', "data.tsv")
    data = load_file(path, ["y"], categorical="note")
    assert data.categories == {"note": ['5" disk', '"big" one']}
    assert data.data.tolist() == [[1, 1, 0], [2, 0, 1]]


def test_options_for_the_layout(write):
    data = load_file(write("1.5,2,1\n3,4,0\n"), -1, header=0)
    assert (data.feature_names, data.data.tolist()) == (["x0", "x1"], [[1.5, 2], [3, 4]])
    data = load_file(write("Years\n2023,2024,1\n3,4,0\n"), -1, header=2)
    assert data.feature_names == ["2023", "2024"]
    assert_clean(load_file(write(CLEAN.replace("\n", "\nyears,kg,,\n", 1)), -2, skip_lines=[2]))
    assert_clean(load_file(write(CLEAN.replace(",", "~")), -2, delimiter="~"))
    assert_clean(load_file(write(CLEAN.encode("mac-roman")), -2, encoding="mac-roman"))


def test_gzip_stops_at_the_limit(write, monkeypatch):
    monkeypatch.setattr(_table, "MAX_BYTES", 10_000)
    with pytest.raises(ValueError, match="limit of 10,000 bytes"):
        load_file(write(gzip.compress(b"1,2\n" * 10_000), "data.csv.gz"), -1)


@pytest.mark.parametrize("seed", range(24))
def test_what_pandas_writes_comes_back_exactly(tmp_path, seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(1, 150), rng.integers(1, 6)
    X, Y = rng.normal(size=(n, d)) * 10.0 ** rng.integers(-9, 9, d), rng.random((n, 2)) < 0.5
    names = [f'size, "{j}"' for j in range(d)] if seed % 3 else [f"c{j}" for j in range(d)]
    frame = pd.DataFrame(X, columns=names).assign(p=Y[:, 0], q=Y[:, 1].astype(int))
    sep, decimal = [(",", "."), (";", ","), ("\t", ","), (",", ",")][seed % 4]
    frame.to_csv(tmp_path / "data.csv.gz", sep=sep, decimal=decimal, index=seed >= 12)
    data = load_file(tmp_path / "data.csv.gz", ["p", "q"])
    assert data.feature_names == names
    np.testing.assert_array_equal(data.data, X)
    np.testing.assert_array_equal(data.target, Y)
