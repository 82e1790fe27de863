"""The time to load each format and to predict, beside the library that parses the same file.

Times are on the clock, in pairs, and a ratio is the median over the pairs.
Usage: python examples/benchmarks/reading.py [CASE ...]
"""

import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from io import StringIO

import arff
import numpy as np
import pandas as pd
import pyreadstat
from _common import CACHE, write_table
from scipy.io import loadmat, savemat
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from skfedfs.cli import main
from skfedfs.datasets import load_file

FOLDER = CACHE / "reading"
PAIRS = 5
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


def predict(path):
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()) as said:
        if not (study := FOLDER / "study.json").exists():
            mixed(2000, 30).to_csv(rows := FOLDER / "study.csv", index=False)
            main(
                [
                    "select",
                    str(rows),
                    "--labels=label_*",
                    "-k8",
                    "--cv=2",
                    "--impute",
                    f"--output={study}",
                ]
            )
        if main(["predict", str(study), str(path), "--id=patient_id", f"--output={FOLDER}/o.csv"]):
            raise SystemExit(said.getvalue())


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
CASES = {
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
    "`predict`": (
        "c.csv",
        lambda to: mixed(200_000, 30).to_csv(to, index=False),
        predict_with_pandas,
        predict,
    ),
}


def seconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def compare(name, write, *calls):
    if not (path := FOLDER / name).exists():
        write(path)
    theirs, ours = np.array([[seconds(call, path) for call in calls] for _ in range(PAIRS)]).T
    size = path.stat().st_size / 1e6
    return {"File, MB": size, "Seconds": np.median(ours), "Ratio": np.median(ours / theirs)}


def start_up():
    """Time the command's help against an import of scikit-learn, each in new processes."""
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    commands = [sys.executable, "-m", "skfedfs", "--help"], [sys.executable, "-c", "import sklearn"]
    ours, theirs = np.median(
        [[seconds(run, one) for one in commands] for _ in range(PAIRS)], axis=0
    )
    row = {"`skfedfs --help`, s": ours, "`import sklearn`, s": theirs, "Ratio": ours / theirs}
    write_table("start_up", pd.DataFrame([row]), 2, index=False)


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame({case: compare(*CASES[case]) for case in sys.argv[1:] or CASES}).T
    if sys.argv[1:]:
        print(table.round(2))
    else:
        write_table("reading", table, {"File, MB": 1, "Seconds": 2, "Ratio": 2})
        start_up()
