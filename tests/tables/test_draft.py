"""What is plain needs no option, and what is not is a doubt."""

import re

import numpy as np
import pandas as pd
import pytest
from clean_tables import clean_table

from skfedfs.datasets import load_file, load_files, load_frame, make_federated_multilabel
from skfedfs.tables import summarize

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(0)
N = 400
AGE, ILL = RNG.integers(20, 90, N), RNG.integers(2, size=N)


def table(**columns):
    n = len(next(iter(columns.values())))
    return pd.DataFrame({"age": AGE[:n], "ill": ILL[:n], **columns})


def spoilt(values, code, count):
    return np.r_[values[:-count], [code] * count]


@pytest.fixture(params=["frame", "csv", "parquet", "xlsx", "jsonl", "zip"])
def load(request, tmp_path):
    def run(frame, labels="ill", **options):
        path = tmp_path / f"data.{request.param}"
        if request.param == "frame":
            return load_frame(frame, labels, **options)
        if request.param == "jsonl":
            frame.to_json(path, orient="records", lines=True, date_format="iso")
        else:
            kind = {"xlsx": "excel", "zip": "csv"}.get(request.param, request.param)
            getattr(frame, f"to_{kind}")(path, index=False)
        return load_file(path, labels, **options)

    return run


def test_a_plain_table_needs_no_option(load):
    frame = table(
        ID=np.arange(60) // 2 + 7,
        X=np.arange(60) + 1,
        who=[f"Name {row}" for row in range(60)],
        seen=pd.date_range("2024-01-01", periods=60),
        sex=["F", "M"] * 30,
        smoker=["yes", "no", "no"] * 20,
        lipid=RNG.integers(100, 300, 60),
    ).assign(ill=["yes", "no"] * 30)
    data = load(frame)
    assert data.feature_names == ["age", "sex=F", "sex=M", "smoker", "lipid"]
    assert (data.target_names, data.target[:2].tolist()) == (["ill"], [[1], [0]])
    assert list(map(data.left_out.get, ["ID", "X", "who", "seen"])) == [
        *("an id", "a counter", "an id or free text", "dates or times")
    ]
    assert data.groups[:3].tolist() == ["7", "7", "8"]
    said = " ".join(summarize(data))
    assert all(part in said for part in ["ill 30", "sex ('F', 'M')", "X (a counter)", "one ID"])
    assert load(frame, accept="*").feature_names[:3] == ["age", "ID", "X"]


def test_all_doubts_come_at_once(load):
    frame = table(
        crp=spoilt(RNG.gamma(2, 20, 60).round(1), 9999, 2),
        postcode=["02134", "90210"] * 30,
        seen=[20231231, 20240101] * 30,
        spo2=["97", "95%"] * 30,
        region=["NA", "EU", "AS"] * 20,
    )
    with pytest.raises(ValueError) as caught:
        load(frame, missing="nan")
    assert len(lines := str(caught.value).splitlines()) == 5
    for name in frame.columns[2:]:
        assert sum(f"column '{name}'" in one and f"accept=['{name}']" in one for one in lines) == 1
    assert load(frame, missing="nan", accept="*").data[-1, 1] == 9999


@pytest.mark.parametrize(
    ("values", "code", "count"),
    [
        (RNG.normal(120, 15, N).round(), 9999, 2),
        (RNG.normal(120, 15, N).round(), 999, 1),
        (RNG.normal(27, 4, N).round(1), 99.9, 9),
        (RNG.normal(0, 1, N), -99, 1),
        (RNG.gamma(2, 1, N).round(1), -1, 300),
        (RNG.normal(139, 4, N).round(), -1, 1),
        (RNG.poisson(2, N), -1, 90),
        (RNG.integers(1, 6, N), -9, 5),
        (RNG.integers(1, 6, N), 9, 12),
        (RNG.integers(2, size=N), 99, 1),
        (RNG.normal(240, 45, N).round(), 0, 30),
        (RNG.normal(120, 15, N).round(), -3, 1),
        (RNG.gamma(2, 1, N).round(2), -2, 5),
        (RNG.normal(120, 15, N).round(), 32767, 2),
        (RNG.normal(0, 1, N), 1e30, 1),
    ],
)
def test_a_code_for_missing_is_a_doubt(values, code, count):
    frame, shown = table(x=spoilt(values, code, count)), re.escape(str(code))
    with pytest.raises(ValueError, match=rf"row {N - count + 1}, column 'x': {shown} may be a"):
        load_frame(frame, "ill")
    data = load_frame(
        frame, "ill", site={"fields": {"x": {"missingValues": [code]}}}, missing="nan"
    )
    assert np.isnan(data.data[:, 1]).sum() == count
    assert load_frame(table(x=values), "ill").data[:, 1].tolist() == values.tolist()


@pytest.mark.parametrize("noun", ["files", "clients"])
@pytest.mark.parametrize(
    ("theirs", "message"),
    [
        (lambda x: x * 88.4, "another unit"),
        (lambda x: x / 100, "another unit"),
        (lambda x: x * 2.54, "another unit"),
        (lambda x: x + 3, None),
        (lambda x: x * 1.2, None),
    ],
)
def test_another_unit_is_a_doubt_but_an_offset_is_not(tmp_path, theirs, message, noun):
    frame = table(x=RNG.normal(1.1, 0.25, N), site=np.repeat(list("abcd"), N // 4))
    frame.loc[frame.site == "c", "x"] = theirs(frame.x)

    def load():
        if noun == "clients":
            return load_frame(frame, "ill", client_column="site")
        for name, own in frame.groupby("site"):
            own.drop(columns="site").to_csv(tmp_path / f"{name}.csv")
        return load_files(sorted(tmp_path.iterdir()), "ill")

    if message:
        with pytest.raises(ValueError, match=f"column 'x'.* in 'c' and .*{message}"):
            load()
    else:
        assert load().feature_names == ["age", "x"]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["a,y\n5,0\n6,1\n", "a,y\n5,1\n6,2\n"], "1.csv, line 3, column 'y'.*trueValues"),
        (["a,y\n5,1\n6,2\n7,9\n"], "trueValues"),
        (["a,y\n5,yes\n6,no\n7,maybe\n"], "'maybe'"),
        (["a,y\n5,yes\n6,\n"], "line 3, column 'y': the label is missing"),
        (["a,y\n95%,1\n88%,0\n", "a,y\n97,1\n"], "per cent"),
        (["a,y\n" + "0,1\n1,0\n" * 3, "a,y\n" + "1,1\n2,0\n" * 3], "0 or 1 in '0', and 1 or 2"),
        (['a,y\n"1,2",1\n2,0\n"1,3",1\n'], "a number, or a list"),
        (["a,y\n5,\"{'MI': 100.0, 'AF': 50.0}\"\n"], "no list of tags"),
        (["a,y\n" + "".join(f"1,{3000 + 7 * i}\n" for i in range(24))], "measurement.*yesAbove"),
        (["a,y\n> 89,1\n61,0\n47,1\n"], "'> 89' is not a number.*values ="),
        (["a,y\n" + "".join(f"{50 + i} kg,1\n" for i in range(9))], "'50 kg' is not a number"),
        (["id,redcap_repeat_instrument,a,y\n1,,5,flu\n1,lab,6,\n"], "line 3.*repeating form"),
        (["a,y\nYour area,Use\n" + "town,car\nfarm,bus\n" * 9], "line 2.*further header"),
        (["a,y\n" + "".join(f"{45000 + 3 * i},1\n" for i in range(12))], "looks like a date"),
        (["gene,S1,S2\nA,2.1,3.3\ny,0,1\n"], "'y' names a row"),
    ],
)
def test_what_is_not_plain_stops(write, texts, message):
    with pytest.raises(ValueError, match=message):
        load_files([write(text, f"{at}.csv") for at, text in enumerate(texts)], "y", missing="nan")


@pytest.mark.parametrize(
    ("text", "labels", "expected"),
    [
        ("a,s___1,s___2\n5,Checked,Unchecked\n", "s___*", {"s___1": [1], "s___2": [0]}),
        ('a,y\n5,"MI (old, new), flu"\n6,flu\n', "y", {"MI (old, new)": [1, 0], "flu": [1, 1]}),
        ('a,y\n5,"flu,NA,-"\n6,"gout,.,NA"\n', "y", {"flu": [1, 0], "gout": [0, 1]}),
        ("a,y\n5,hay fever\n6,flu\n", "y", {"flu": [0, 1], "hay fever": [1, 0]}),
        ('a,y\nAge,Use\n"{""ImportId"":1}","{""ImportId"":2}"\n5,bus\n', "y", {"bus": [1]}),
        ('"a" "y"\n"1" 50 0\n"2" 61 1\n', "y", {"y": [0, 1]}),
        ("a y\n1 50 0\n2 61 1\n", "y", {"y": [0, 1]}),
        ('[{"a": 5, "y": ["flu"]}, {"y": [], "a": 6}]', "y", {"flu": [1, 0]}),
        ('{"n": 1, "rows": [{"a": 5, "y": true}]}', "y", {"y": [1]}),
    ],
)
def test_labels_as_tools_write_them(write, text, labels, expected):
    data = load_file(write(text, "data.txt"), labels)
    assert data.feature_names == ["a"]
    assert dict(zip(data.target_names, data.target.T.tolist(), strict=True)) == expected


@pytest.mark.parametrize("ids", [np.arange(40) + 1, np.random.default_rng(1).permutation(900)[:40]])
def test_an_id_that_repeats_under_any_name_is_a_doubt(ids):
    frame = table(Fallnummer=np.repeat(ids, 3))[["Fallnummer", "age", "ill"]]
    with pytest.raises(ValueError, match=r"as those of an id do.*group_column='Fallnummer'"):
        load_frame(frame, "ill")
    assert len(set(load_frame(frame, "ill", group_column="Fallnummer").groups)) == 40
    assert load_frame(table(x=AGE).sort_values("age"), "ill").feature_names == ["age", "x"]


def test_a_column_is_the_same_thing_in_every_file(write):
    files = [write("sex,y\nF,1\nF,0\n", "a.csv"), write("sex,y\nM,0\nF,0\n", "b.csv")]
    assert load_files(files, "y").data.tolist() == [[1, 0], [1, 0], [0, 1], [1, 0]]


def test_a_declared_category_of_numbers(tmp_path):
    frame = table(region=pd.Categorical([1, 2, 3] * 4))
    frame.to_parquet(tmp_path / "a.parquet")
    for data in (load_frame(frame, "ill"), load_file(tmp_path / "a.parquet", "ill")):
        assert data.feature_names == ["age", "region=1", "region=2", "region=3"]


def test_a_polars_frame_reads_like_pandas():
    frame = table(sex=["F", "M"] * 5, day=pd.date_range("2024", periods=10), x=[0.5, None] * 5)
    ours = load_frame(pytest.importorskip("polars").from_pandas(frame), "ill", missing="nan")
    np.testing.assert_array_equal(ours.data, load_frame(frame, "ill", missing="nan").data)
    assert ours.left_out == {"day": "dates or times"}


def test_other_types_of_a_frame():
    frame = table(x=pd.arrays.SparseArray([0.0, 2.0] * 5), sign=["+", "-"] * 5)
    assert load_frame(frame, "ill").data[:2, 1:].tolist() == [[0, 1, 0], [2, 0, 1]]
    lists = pytest.importorskip("polars").DataFrame({"y": [["a"], [], None], "x": [1, 5, 3]})
    assert load_frame(lists, "y").target.tolist() == [[1], [0], [0]]


@pytest.mark.parametrize("seed", range(30))
def test_a_clean_table_raises_no_doubt(seed):
    frame = clean_table(np.random.default_rng(seed))
    assert load_frame(frame, "ill", client_column="site", missing="nan").left_out == {}


def test_generated_data_raises_no_doubt():
    made = make_federated_multilabel(random_state=0)
    X, Y, ids = made.data, made.target, made.client_ids
    frame = pd.DataFrame(X).add_prefix("x").assign(site=ids, y=Y[:, 0])
    np.testing.assert_array_equal(load_frame(frame, "y", client_column="site").data, X)
