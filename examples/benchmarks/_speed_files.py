"""The cases of speed.py that read a file, beside the library that parses the same file."""

import subprocess
import sys
from functools import partial

import arff
import numpy as np
import pandas as pd
import pyreadstat
from _common import CACHE
from _timing import Case, command, measure
from scipy.io import loadmat, savemat
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from skfedfs.datasets import load_file

FOLDER = CACHE / "reading"
load = partial(load_file, labels="label_*", missing="nan")


def numbers(n_rows, n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns)).round(4)
    labels = {f"label_{j}": (X[:, j] + rng.normal(size=n_rows) > 0) * 1 for j in range(5)}
    X[rng.random(X.shape) < 0.05] = np.nan
    return pd.DataFrame(X).add_prefix("x").assign(**labels)


def mixed(n_rows, n_columns):
    rng = np.random.default_rng(1)
    return numbers(n_rows, n_columns).assign(
        patient_id=[f"P{row}; {row % 7}" for row in range(n_rows)],
        ward=rng.choice(["north", "south", "west"], n_rows),
        smoker=rng.choice(["yes", "no"], n_rows),
    )


def predict_with_pandas(path):
    """Read the file, and write an id and five probabilities for each row."""
    table = pd.read_csv(path, index_col="patient_id")
    (1 / (1 + np.exp(table.iloc[:, :5].fillna(0)))).to_csv(FOLDER / "o.csv")


def read_json_lines(path):
    return pd.read_json(path, lines=True, precise_float=True)


def write_matrices(path):
    rng = np.random.default_rng(2)
    X, Y = rng.poisson(0.05, (10_000, 500)) / 4, rng.integers(2, size=(10_000, 20))
    if path.suffix == ".mat":
        savemat(path, {"X": X, "Y": Y}, do_compression=True)
    elif path.suffix == ".svm":
        dump_svmlight_file(X, Y, str(path), multilabel=True)
    else:
        kinds = [(f"x{j}", "REAL") for j in range(100)] + [(f"y{j}", ["0", "1"]) for j in range(20)]
        rows = [[*x, *y] for x, y in zip(X[:, :100].tolist(), Y.tolist(), strict=True)]
        path.write_text(arff.dumps({"relation": "r: -C -20", "attributes": kinds, "data": rows}))


european = {"sep": ";", "decimal": ","}
#: The file, how it is written, the library's call and ours.
FORMATS = {
    "CSV": ("a.csv", lambda to: numbers(100_000, 100).to_csv(to, index=False), pd.read_csv, load),
    "CSV with text": (
        "b.csv",
        lambda to: mixed(100_000, 100).to_csv(to, index=False, lineterminator="\r\n", **european),
        partial(pd.read_csv, **european),
        load,
    ),
    "Parquet": (
        "a.parquet",
        lambda to: numbers(200_000, 100).to_parquet(to),
        pd.read_parquet,
        load,
    ),
    "Workbook": (
        "a.xlsx",
        lambda to: mixed(10_000, 40).to_excel(to, index=False),
        partial(pd.read_excel, engine="calamine"),
        load,
    ),
    "JSON Lines": (
        "a.jsonl",
        lambda to: mixed(20_000, 40).to_json(to, orient="records", lines=True),
        read_json_lines,
        load,
    ),
    "Stata": (
        "a.dta",
        lambda to: pyreadstat.write_dta(mixed(20_000, 40), to),
        pyreadstat.read_dta,
        load,
    ),
    "SPSS": (
        "a.sav",
        lambda to: pyreadstat.write_sav(mixed(20_000, 40), to),
        pyreadstat.read_sav,
        load,
    ),
    "MATLAB": ("a.mat", write_matrices, loadmat, load_file),
    "ARFF": ("a.arff", write_matrices, lambda path: arff.loads(path.read_text()), load_file),
    "svmlight": ("a.svm", write_matrices, partial(load_svmlight_file, multilabel=True), load_file),
}


def on_file(name, write, call):
    """Return the job that calls `call` on a file, which `write` makes unless it is there."""

    def prepare():
        FOLDER.mkdir(parents=True, exist_ok=True)
        write(scratch := FOLDER / f"unfinished-{name}")
        scratch.rename(FOLDER / name)
        return dict

    def job():
        if not (FOLDER / name).exists():
            measure(prepare)  # in another process, so that this one inherits no freed memory
        return partial(call, FOLDER / name)

    return job


def write_rows(path):
    mixed(200_000, 30).to_csv(path, index=False)


def predict():
    def call(path):
        command(["predict", study, path, "--id=patient_id", "--output", FOLDER / "risks.csv"])

    timed = on_file("c.csv", write_rows, call)()
    (study := FOLDER / "study.json").unlink(missing_ok=True)
    mixed(2000, 30).to_csv(rows := FOLDER / "study.csv", index=False)
    command(["select", rows, "--labels=label_*", "-k8", "--cv=2", "--impute", "--output", study])
    return timed


def python(*arguments):
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    return lambda: partial(run, [sys.executable, *arguments])


def reading():
    for title, (name, write, theirs, ours) in FORMATS.items():
        yield Case(title, on_file(name, write, ours), on_file(name, write, theirs), at_most=1.5)
    with_pandas = on_file("c.csv", write_rows, predict_with_pandas)
    yield Case("`skfedfs predict` on 200,000 rows", predict, with_pandas, at_most=2)
    jobs = python("-m", "skfedfs", "--help"), python("-c", "import sklearn")
    yield Case("`skfedfs --help`, against `import sklearn`", *jobs)
