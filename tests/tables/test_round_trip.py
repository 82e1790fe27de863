"""Random tables, written in random spellings of every format, come back with the same values."""

import csv
import gzip
import io
import json

import numpy as np
import pandas as pd
import pytest

from skfedfs._utils import dense
from skfedfs.datasets import load_file

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*Windows-1252")

NAMES = ["âge", "dose, mg", 'size "x"', "µ;g", "a|b", "hb"]
WARDS = ["North", "Süd, 2", 'the "old"', "007"]
TAGS = ["flu", "hay fever", "250.0", "grippé"]
TRUTHS = [("1", "0"), ("yes", "no"), ("TRUE", "FALSE"), ("Y", "N"), ("WAHR", "FALSCH")]
GAPS = ["", "NA", "?", "NaN", "#N/A", "NULL"]
LISTS = [
    "|".join,
    "; ".join,
    "\n".join,
    json.dumps,
    lambda tags: str(tuple(tags)),
    lambda tags: "c(" + ", ".join(f'"{tag}"' for tag in tags) + ")",
]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_table(rng):
    n = int(rng.integers(4, 130))
    X = rng.normal(size=(n, len(NAMES))) * 10.0 ** rng.integers(-3, 7, len(NAMES))
    X = X.round(pick(rng, [0, 2, 3, 20]))
    X[rng.random(X.shape) < 0.1] = np.nan
    X[0, 0] = 0.5  # settles the decimal mark
    Y = rng.random((n, len(TAGS))) < 0.4
    Y[0] = True
    return X, rng.random(n) < 0.5, np.r_[0:4, rng.integers(4, size=n - 4)], Y


def as_text(rng, X, smoker, ward, Y, mark):
    grouped, gap, truth, join = rng.random() < 0.3, *(pick(rng, c) for c in (GAPS, TRUTHS, LISTS))

    def number(value):
        text = f"{value:,}" if grouped else repr(value)
        return gap if np.isnan(value) else text.translate({44: 46, 46: 44} if mark == "," else {})

    return [
        [*map(number, x), truth[not yes], WARDS[w], join(np.compress(y, TAGS).tolist())]
        for x, yes, w, y in zip(X.tolist(), smoker, ward, Y, strict=True)
    ]


def write_csv(rng, path, table):
    mark, delimiter = pick(rng, ".,"), pick(rng, ",;\t|")
    rows = [[*NAMES, "smoker", "ward", "tags"], *as_text(rng, *table, mark)]
    if rng.random() < 0.3:
        rows = [[str(at or ""), *row] for at, row in enumerate(rows)]
    if rng.random() < 0.3:
        rows.insert(rng.integers(2, len(rows)), pick(rng, [[], [""] * len(rows[0]), rows[0]]))
    rows = pick(rng, [[], [["Visits"], []], [["# exported"]]]) + rows
    quoting, end = pick(rng, [csv.QUOTE_ALL, csv.QUOTE_MINIMAL]), pick(rng, ["\n", "\r\n"])
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=end).writerows(rows)
    text = pick(rng, [text.getvalue(), text.getvalue().removesuffix(end)])
    content = text.encode(pick(rng, ["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    path.write_bytes(pick(rng, [content, gzip.compress(content)]))


def frame_of(rng, X, smoker, ward, Y):
    join = pick(rng, LISTS)
    tags = [join(np.compress(y, TAGS).tolist()) for y in Y]
    return pd.DataFrame(X, columns=NAMES).assign(
        smoker=smoker, ward=np.take(WARDS, ward), tags=tags
    )


def write_workbook(rng, path, table):
    pytest.importorskip("python_calamine")
    frame = frame_of(rng, *table)
    if rng.random() < 0.5:
        frame = pd.DataFrame(as_text(rng, *table, pick(rng, ".,")), columns=frame.columns)
    place = {"startrow": int(rng.integers(3)), "startcol": int(rng.integers(3))}
    with path.open("wb") as file:
        frame.to_excel(file, index=rng.random() < 0.5, engine="openpyxl", **place)


def write_parquet(rng, path, table):
    pytest.importorskip("pyarrow")
    frame = frame_of(rng, *table).astype({"ward": pick(rng, ["category", object])})
    if rng.random() < 0.5:
        frame["tags"] = [np.compress(y, TAGS).tolist() for y in table[3]]
    frame.to_parquet(path, row_group_size=pick(rng, [7, 1000]), index=rng.random() < 0.5)


def write_arff(rng, path, table):
    is_sparse = rng.random() < 0.5
    lines = ["@relation r", *(f"@attribute '{name}' real" for name in NAMES)]
    lines += ["@attribute smoker {no,yes}", f"@attribute ward {{{','.join(map(repr, WARDS))}}}"]
    lines += ["@attribute tags string", "@data"]
    for x, yes, ward, y in zip(*table, strict=True):
        cells = ["?" if np.isnan(value) else repr(value) for value in x.tolist()]
        cells += ["yes" if yes else "no", repr(WARDS[ward]), repr("|".join(np.compress(y, TAGS)))]
        entries = ",".join(f"{at} {cell}" for at, cell in enumerate(cells) if cell != "no")
        lines.append(f"{{{entries}}}" if is_sparse else ",".join(cells))
    path.write_text("\n".join(lines), encoding="utf-8")


DICTIONARY = {
    "fields": [
        *({"name": name, "type": "number"} for name in NAMES),
        {"name": "smoker", "type": "boolean"},
        {"name": "ward", "type": "string", "categories": WARDS},
        {"name": "tags", "type": "list", "role": "label", "categories": TAGS},
    ]
}
WRITERS = [write_csv] * 5 + [write_workbook, write_parquet, write_arff]


@pytest.mark.parametrize("seed", range(96))
def test_the_same_values_come_back(tmp_path, seed):
    rng, save = np.random.default_rng(seed), WRITERS[seed % len(WRITERS)]
    X, smoker, ward, Y = table = random_table(rng)
    save(rng, tmp_path / "data", table)
    expected = np.column_stack([X, smoker, np.eye(4)[ward][:, np.argsort(WARDS)]])
    for options in ({"labels": "tags", "categorical": "ward"}, {"dictionary": DICTIONARY}):
        data = load_file(tmp_path / "data", missing="nan", **options)
        assert data.feature_names == [*NAMES, "smoker", *(f"ward={w}" for w in sorted(WARDS))]
        assert data.target_names == sorted(TAGS)
        # openpyxl writes 16 digits.
        tolerance = 1e-15 if save is write_workbook else 0
        np.testing.assert_allclose(dense(data.data), expected, rtol=tolerance)
        np.testing.assert_array_equal(data.target, Y[:, np.argsort(TAGS)])
