import datetime
import sys
import zipfile

import pytest

from skfedfs.datasets import load_file

pytest.importorskip("python_calamine")
openpyxl = pytest.importorskip("openpyxl")
pytestmark = pytest.mark.filterwarnings("error")

ROWS = [["age", "dose", "tags"], [61, 1.234, "flu\ngout"], [35, "2,5", None]]


@pytest.fixture
def save(tmp_path):
    def run(merge=None, hide=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
            sheet.sheet_state = "hidden" if name == hide else "visible"
        if merge:
            sheet.merge_cells(merge)
        book.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return run


def assert_rows(data):
    assert data.data.tolist() == [[61, 1.234], [35, 2.5]]
    assert (data.target_names, data.target.tolist()) == (["flu", "gout"], [[1, 1], [0, 0]])


@pytest.mark.parametrize(
    "sheets",
    [
        {"Data": ROWS},
        {"Data": [[], ["Visits"], [], *([None, None, *row] for row in ROWS)]},
        {"Notes": [["Read me"], ["Made in March"]], "Empty": [], "Data": ROWS},
        {"Codes": [["code", "meaning"], [1, "yes"]], "Data": ROWS},
        {"Data": ROWS, "Old": ROWS[:2], "hide": "Old"},
    ],
)
def test_the_table_is_found(save, sheets):
    assert_rows(load_file(save(**sheets), "tags"))


def test_two_tables_need_a_sheet(save):
    path = save(March=ROWS[:2], April=ROWS)
    with pytest.raises(ValueError, match=r"'March', 'April'.*sheet='March'"):
        load_file(path, "tags")
    for sheet in ("April", "april", 2, "2"):
        assert_rows(load_file(path, "tags", sheet=sheet))
    with pytest.raises(ValueError, match=r"no sheet 'Apri'.*'April'"):
        load_file(path, "tags", sheet="Apri")


def test_lines_are_the_rows_of_the_sheet(save):
    path = save(Data=[[], ["a", "day", "y"], ["kg"], [1, datetime.date(2024, 1, 2), True]])
    with pytest.raises(ValueError, match="line 3, column 'a': 'kg' is not a number"):
        load_file(path, ["y"])
    data = load_file(path, ["y"], skip_lines=[3], header=2)
    assert (data.data.tolist(), data.target.tolist()) == ([[1]], [[1]])


def test_a_number_and_a_text_that_look_the_same(save):
    path = save(Data=[["a"], [1.234], ["1.234"]])
    assert load_file(path, False, decimal=",").data.tolist() == [[1.234], [1234]]


def test_a_cell_merged_downwards_holds_for_each_row(save):
    path = save(merge="B2:B3", Data=[["a", "tags"], [1, "flu"], [2, None], [3, None]])
    assert load_file(path, "tags").target.tolist() == [[1], [1], [0]]


@pytest.mark.parametrize("error", ["#N/A", "#REF!", "#DIV/0!"])
def test_an_error_is_missing_and_not_a_row_without_tags(save, error):
    with pytest.raises(ValueError, match="line 4, column 'tags': the label is missing"):
        load_file(save(Data=[*ROWS, [47, 1.5, error]]), "tags")


def test_a_formula_that_was_never_calculated_is_missing(save, tmp_path):
    path = save(Data=[*ROWS, [47, 1.5, '=IF(A4>50,"flu","")']])
    with pytest.raises(ValueError, match="line 4, column 'tags': the formula was never calculated"):
        load_file(path, "tags", missing="drop")
    assert_rows(load_file(path, "tags", missing="drop", accept="tags"))
    # As Excel saves it once it has given empty text.
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'<c r="C4"', b'<c r="C4" t="str"'))
    assert load_file(tmp_path / "saved.xlsx", "tags").target.tolist() == [[1, 1], [0, 0], [0, 0]]


def test_an_error_in_opendocument(tmp_path):
    text = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    error = text.replace('"string"', '"string" office:string-value="" calcext:value-type="error"')
    rows = [text.format("a") + text.format("tags"), text.format(1) + error.format("#REF!")]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "data.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="Data">{body}</table:table>')
    with pytest.raises(ValueError, match="line 2, column 'tags': the label is missing"):
        load_file(tmp_path / "data.ods", "tags")


def test_refusals(save, write, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("word/document.xml", "<a/>")
    path = save(Data=ROWS)
    for bad in (tmp_path / "data.zip", write(path.read_bytes()[:-200], "cut.xlsx")):
        with pytest.raises(ValueError, match="damaged or locked workbook, or another kind"):
            load_file(bad, "tags")
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(ImportError, match="'files' extra"):
        load_file(path, "tags")


@pytest.mark.parametrize("cell", ["XFD1048576", "ZZ200000"])
def test_one_cell_far_away_does_not_take_all_memory(tmp_path, cell):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active[cell] = "x"
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(ValueError, match=rf"far\.xlsx.*{cell}.*limit"):
        load_file(tmp_path / "far.xlsx", False)


def test_a_block_of_merged_cells_keeps_its_tags(save):
    path = save(merge="B2:C3", Data=[["a", "dx1", "dx2"], [1, "flu"], [2], [3, "gout", "flu"]])
    assert load_file(path, "dx*").target.tolist() == [[1, 0], [1, 0], [1, 1]]


def test_the_zero_of_a_formula_that_nothing_calculated_is_a_doubt(tmp_path):
    with pytest.importorskip("xlsxwriter").Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([["a", "b"], [1, "=A2*2"], [2, "=A3*2"]]):
            sheet.write_row(at, 0, row)
    with pytest.raises(ValueError, match="line 2, column 'b': the formula was never calculated"):
        load_file(tmp_path / "a.xlsx", False)


def test_a_warning_that_is_raised_is_not_called_damage(tmp_path):
    from skfedfs.tables._table import damaged

    with pytest.raises(DeprecationWarning), damaged(tmp_path, "damaged"):
        raise DeprecationWarning("of the library")
