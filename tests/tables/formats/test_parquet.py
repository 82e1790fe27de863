import sys
from decimal import Decimal

import pandas as pd
import pytest

from skfedfs.datasets import load_file, load_files
from skfedfs.tables import _table

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def path(tmp_path):
    frame = pd.DataFrame(
        {
            "day": pd.to_datetime(["2024-01-01", "2024-01-02"]),
            "age": pd.array([61, None], dtype="Int64"),
            "colour": pd.Categorical(["red", "blue"], ["red", "green", "blue"]),
            "price": [Decimal("1.125"), Decimal("2")],
            "ill": [True, False],
            "site": [2**53 + 1, 2**53],
            "tags": [["hay fever", "a,b"], []],
        },
        index=["p", "q"],
    )
    frame.to_parquet(tmp_path / "data.parquet")
    return tmp_path / "data.parquet"


@pytest.fixture
def save(tmp_path):
    def run(columns, name="more.parquet"):
        pq.write_table(pa.table(columns), tmp_path / name, row_group_size=1)
        return tmp_path / name

    return run


def test_every_kind_of_column(path):
    data = load_file(path, "tags", ignore="day", client_column="site", missing="zero")
    assert data.feature_names == [
        "age",
        "colour=blue",
        "colour=green",
        "colour=red",
        "price",
        "ill",
    ]
    assert data.data.tolist() == [[61, 0, 0, 1, 1.125, 1], [0, 1, 0, 0, 2, 0]]
    assert (data.target_names, data.target.tolist()) == (["a,b", "hay fever"], [[1, 1], [0, 0]])
    assert data.client_ids.tolist() == [2**53 + 1, 2**53]


def test_refusals(path, write, monkeypatch):
    assert load_file(path, "tags", missing="nan").left_out == {"day": "dates or times"}
    with pytest.raises(ValueError, match=r"row 2, column 'age'.*missing="):
        load_file(path, ["ill"], columns=["age"])
    with pytest.raises(ValueError, match="incomplete Parquet"):
        load_file(write(path.read_bytes()[:-20], "cut.parquet"), "tags")
    monkeypatch.setattr(_table, "MAX_CELLS", 10)
    with pytest.raises(ValueError, match="limit of 10"):
        load_file(path, "tags")


def test_the_extra_is_named(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match="'files' extra"):
        load_file(path, "tags")


@pytest.mark.parametrize("name", ["", "Unnamed: 0", "__index_level_0__", "__null_dask_index__"])
def test_a_row_index_without_metadata_is_no_feature(save, name):
    path = save({name: [0, 1], "a": [5, 6], "Unnamed: 2": [None, None]})
    assert load_file(path, False).feature_names == ["a"]


@pytest.mark.parametrize("kind", [int, float, bool])
def test_lists_of_zeros_and_ones_are_a_label_matrix(save, kind):
    rows = [[1, 0, 0], [0, 1, 1]]
    data = load_file(save({"a": [5, 6], "y": [list(map(kind, row)) for row in rows]}), "y")
    assert (data.target_names, data.target.tolist()) == (["y0", "y1", "y2"], rows)


@pytest.mark.parametrize(
    "ids", [[Decimal(10**18), Decimal(10**18 + 1)], [b"\xfe\x01", b"\xff\x01"], [b"\0", b"\t\0"]]
)
def test_different_ids_stay_different(save, ids):
    data = load_file(save({"a": [5, 6], "site": ids}), False, client_column="site")
    assert len(set(data.client_ids)) == 2


@pytest.mark.parametrize(
    "values",
    [
        pd.period_range("2024-01", periods=2, freq="M"),
        pd.interval_range(0, 2),
        [[{"tag": "flu"}], []],
        [[["flu"]], []],
    ],
)
def test_periods_records_and_nested_lists_are_left_out(tmp_path, values):
    pd.DataFrame({"a": [5, 6], "b": values}).to_parquet(tmp_path / "data.parquet")
    with pytest.raises(ValueError, match=r"'b' has the type.*ignore="):
        load_file(tmp_path / "data.parquet", "b")
    assert load_file(tmp_path / "data.parquet", False).feature_names == ["a"]


def test_categories_are_spelt_as_in_the_csv_of_the_same_frame(tmp_path):
    frame = pd.DataFrame(
        {"ill": [True, False], "ward": pd.Categorical(["A", ""]), "dead": [False, True]}
    )
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "b.csv")
    files = [tmp_path / "a.parquet", tmp_path / "b.csv"]
    data = load_files(files, "dead", categorical=["ill", "ward"], missing="zero")
    assert data.feature_names == ["ill=False", "ill=True", "ward=A"]
    assert data.target_names == ["dead"]
    assert data.data.tolist() == [[0, 1, 1], [1, 0, 0]] * 2


def test_one_number_spelt_as_two_categories_is_a_doubt(tmp_path):
    doses = [Decimal("0.10"), Decimal("2.50")]
    frame = pd.DataFrame({"dose": doses})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "b.csv")
    with pytest.raises(ValueError, match=r"'dose': the values .*'0\.1'.* look alike"):
        load_files([tmp_path / "a.parquet", tmp_path / "b.csv"], False, categorical="dose")


def test_long_codes_are_not_taken_for_one_number(save):
    path = save({"code": ["123456789", "123456788", "51.507351", "51.507451"]})
    assert len(load_file(path, False, categorical="code").feature_names) == 4


def test_a_categorical_of_joined_tags_needs_its_separator(save):
    path = save({"a": [5, 6], "tags": pa.array(["flu|gout", "hay fever"]).dictionary_encode()})
    with pytest.raises(ValueError, match=r"row 1, column 'tags'.*tag_separator='\|'"):
        load_file(path, "tags")
    assert load_file(path, "tags", tag_separator="|").target_names == ["flu", "gout", "hay fever"]
    path = save({"a": [5, 6], "tags": pa.array(["flu", "hay fever"]).dictionary_encode()})
    assert load_file(path, "tags").target_names == ["flu", "hay fever"]


def test_categories_that_are_numbers_in_one_file_are_categories(save):
    files = [
        save({"beds": pa.array(levels).dictionary_encode()}, f"{levels[1]}.parquet")
        for levels in (["1", "2"], ["1", "3+"])
    ]
    names = load_files(files, False).feature_names
    assert names == ["beds=1", "beds=2", "beds=3+"]
