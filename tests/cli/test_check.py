import json
from pathlib import Path

import pytest

from skfedfs.cli import main
from skfedfs.datasets import load_file

STUDY = {
    "primaryKey": "id",
    "fields": [
        {"name": "id"},
        {"name": "age", "type": "number", "constraints": {"minimum": 0, "maximum": 120}},
        {"name": "crp", "type": "number"},
        {"name": "hb", "type": "number"},
        {"name": "sex", "categories": ["F", "M"]},
        {"name": "flu", "type": "boolean", "role": "label"},
    ],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study.json").write_text(json.dumps(STUDY))


def check(capsys, text, *flags):
    Path("a.csv").write_text(text, encoding="utf-8")
    status = main(["check", "a.csv", *flags])
    return status, *capsys.readouterr()


def test_every_departure_is_listed_at_once(capsys):
    rows = "id,age,crp,sex,flu,note\np,999,<30,w,1,\nq,5,,F,2,\nr,5\np,5,<30,\x1b[2J,,\n"
    status, out, _ = check(capsys, rows, "--dictionary", "study.json")
    assert status == 1
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert lines[0] == "a.csv: 3 rows, 10 departures."
    for expected in [
        "line 4: the row has 2 cells where the header has 6.",
        "line 2: 999 is outside the range 0 to 120.",
        "lines 2, 5: '<30' is not a number.",
        "line 3: 2 is not yes or no.",
        "line 5: the label is missing.",
        "the file has no column 'hb'.",
        "line 5: 'p' is repeated",
        "line 2: 'w' is not among 'F', 'M'.",
        "crp 1 33%",
        "Not in the dictionary, and so not read: 'note'.",
    ]:
        assert any(line.startswith(expected) for line in lines), expected
    assert "\x1b" not in out


def test_a_site_file_settles_them(capsys):
    Path("own.toml").write_text('unrecorded = "hb"\n[fields.crp]\nvalues = {"<30" = 15}')
    flags = "--dictionary", "study.json", "--site-file", "own.toml"
    status, out, _ = check(capsys, "age,crp,sex,flu\n5,<30,F,1\n", *flags)
    assert (status, out.splitlines()[0]) == (0, "a.csv: 1 row, 0 departures.")
    assert "Not recorded here: 'hb'." in out


def test_long_lists_are_cut_unless_all_are_asked_for(capsys):
    rows = "a,y\n" + "".join(f"x{row},1\n" for row in range(25)) + "5,1\n" * 30
    assert "and 15 more, which --all shows" in check(capsys, rows, "--labels", "y,")[1]
    assert "line 26: 'x24'" in check(capsys, rows, "--labels", "y,", "--all")[1]


@pytest.mark.parametrize("name", ["draft.json", "draft.toml"])
@pytest.mark.parametrize("labels", ["flu,gout", "tags", "dx1,dx2"])
def test_a_draft_reads_its_own_file(capsys, name, labels):
    rows = "id;größe;ward;flu;gout;tags;dx1;dx2\n" + "".join(
        f"p{row};-{row},25;{'AB'[row % 2]};{row % 2};no;a|b;c;{'d' * (row % 2)}\n"
        for row in range(8)
    )
    ignore = [] if labels == "dx1,dx2" else ["--ignore", "dx2"]
    status, _, err = check(capsys, rows, "--labels", labels, "--draft", name, *ignore)
    assert (status, "shows what is in the rows" in err) == (0, True)
    data = load_file("a.csv", dictionary=name)
    assert data.feature_names[:3] == ["größe", "ward=A", "ward=B"]
    assert data.data[1, :3].tolist() == [-1.25, 0, 1]
    expected = {"flu,gout": ["flu", "gout"], "tags": ["a", "b"], "dx1,dx2": ["c", "d"]}
    assert data.target_names == expected[labels]
    before = Path(name).read_bytes()
    assert main(["check", "a.csv", "--draft", name]) == 1
    assert Path(name).read_bytes() == before
