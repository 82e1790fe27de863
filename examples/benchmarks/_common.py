"""What the benchmark scripts share: the data, the protocol, a memo on disk, and output."""

import os
from functools import cache, lru_cache
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

from skfedfs import MLkNN, __version__, metrics
from skfedfs._writing import atomic_path
from skfedfs.evaluation import make_split

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("SKFEDFS_DATA", ROOT.parent / "shared" / "data"))
CACHE = ROOT / "examples" / "benchmarks" / "cache"
RESULTS = ROOT / "docs" / "benchmarks" / "results"

YAHOO = [
    "Arts",
    "Education",
    "Entertainment",
    "Health",
    "Recreation",
    "Reference",
    "Science",
    "Social",
]
OTHERS = ["emotions", "flags", "enron", "medical", "bibtex", "scene", "VirusGO"]
#: The sets of the Fed-MFSDHBCPSO paper, less Image and Mediamill.
HBCPSO_SETS = ["emotions", "flags", "enron", "scene", "VirusGO", "Education"]

FILES = {
    **{name: [f"mulan/{name}.arff"] for name in OTHERS},
    **{name: [f"yahoo/{name}.mat"] for name in YAHOO},
    "scene": ["mulan/scene-train.arff", "mulan/scene-test.arff"],
    "VirusGO": ["meka/VirusGO.arff"],
}

#: Features kept for a headline figure. 50 and Arts' 10 are the Fed-AGFDO paper's; flags and
#: emotions have only 19 and 72 columns.
HEADLINE_K = dict.fromkeys(FILES, 50) | {"Arts": 10, "flags": 10, "emotions": 20}
#: The sets that only the SSFMLFS paper uses.
FILES |= {name: [f"mulan/{name}.arff"] for name in ("yeast", "cal500", "Corel5k")}


@cache
def load(name):
    """Read a data set, as a Bunch. The parsed form is kept on disk until a file changes."""
    from skfedfs.datasets import load_file

    paths = [DATA / file for file in FILES[name]]
    if not all(path.is_file() for path in paths):
        raise SystemExit(f"{name} is not in {DATA}. Set SKFEDFS_DATA to the data sets' folder.")
    key = [(str(path), path.stat().st_mtime_ns) for path in paths]
    # The papers count a nominal attribute of numbers as one column.
    return memo("data", key, lambda: load_file(paths, accept="*"))


@lru_cache(maxsize=2)
def split(name, seed, n_clients=5, alpha=0.5, partition="dirichlet"):
    """Return X_train, Y_train, client_ids, X_test and Y_test, as ``evaluation.compare`` has them.

    The result is a named tuple that later calls share, so do not write to its arrays.
    """
    data = load(name)
    return make_split(
        data.data, data.target, seed, partition=partition, n_clients=n_clients, alpha=alpha
    )


def top(selector, k):
    """Return the `k` best columns of a fitted selector."""
    return np.argsort(selector.ranking_, kind="stable")[:k]


def average_precision(split, columns=None):
    """Test average precision of ML-kNN on some columns (numbers or a mask), or on all."""
    train, test = split.X_train, split.X_test
    if columns is not None:
        columns = np.sort(np.arange(train.shape[1])[columns])
        train, test = train[:, columns], test[:, columns]
    scores = MLkNN().fit(train, split.Y_train).predict_proba(test)
    return metrics.average_precision(split.Y_test, scores)


def memo(topic, key, compute):
    """Return ``compute()``, or what it returned earlier for this `key`, so a killed run resumes.

    `key` is anything picklable, unfitted estimators included. It does not cover the package's
    code: after changing that, delete ``examples/benchmarks/cache/<topic>``.
    """
    path = CACHE / topic / f"{joblib.hash(key)}.joblib"
    if path.exists():
        return joblib.load(path)
    value = compute()
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as scratch:
        joblib.dump(value, scratch)
    return value


def write_table(name, table, digits=4, index=True, seeds=None):
    """Print a DataFrame, and write it to ``docs/benchmarks/results/<name>.md``.

    `digits` is the number of decimals, or a dict of them by column (4 where it has none).
    With the number of `seeds`, a caption states it and the version.
    """
    if index:
        unnamed = table.index.names == [None]
        table = table.reset_index(names="" if unnamed else None)

    def cell(value, column=None):
        if pd.isna(value):
            return "–"
        if isinstance(value, float | np.floating):
            return f"{value:z,.{digits.get(column, 4) if isinstance(digits, dict) else digits}f}"
        return str(value).replace("|", r"\|")

    rows = [
        [str(column).replace("|", r"\|") for column in table.columns],
        ["---:" if pd.api.types.is_numeric_dtype(dtype) else "---" for dtype in table.dtypes],
        *(map(cell, row, table.columns) for row in table.itertuples(index=False)),
    ]
    text = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    if seeds:
        text += f"\n*Version {__version__}, {seeds} seed{'s' * (seeds > 1)}.*\n"
    print(f"\n{name}\n{text}")
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / f"{name}.md").write_text(text, encoding="utf-8")


def write_figure(name, figure):
    """Write a Matplotlib figure to ``docs/benchmarks/results/<name>.png``."""
    RESULTS.mkdir(parents=True, exist_ok=True)
    figure.savefig(RESULTS / f"{name}.png", dpi=110, bbox_inches="tight")
