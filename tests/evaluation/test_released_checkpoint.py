"""A checkpoint of an earlier release opens and loses no line, and its scores are not trusted."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from comparison_helpers import planted

from skfedfs.baselines import MLCOPRASSelector
from skfedfs.evaluation import _fingerprint, compare
from skfedfs.evaluation._checkpoint import Checkpoint

STORED = Path(__file__).parents[1] / "stored"


def run(path):
    table = compare([MLCOPRASSelector()], {"d": planted()}, 1, [2, 3], checkpoint=path).table
    return table.drop(columns="fit_seconds")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["checkpoint-0.1.0.jsonl", "0.2.0/checkpoint.jsonl"])
def test_an_old_file_is_added_to(name, tmp_path):
    path, content = Path(shutil.copy(STORED / name, tmp_path)), (STORED / name).read_bytes()
    old = Checkpoint(path).records
    assert old.keys() == {json.loads(line)["key"] for line in content.splitlines()[1:]}
    pd.testing.assert_frame_equal(run(path), run(None))
    assert path.read_bytes().startswith(content)
    assert len(Checkpoint(path).records) == len(old) + 4


def test_another_version_computes_every_record_again(tmp_path, monkeypatch):
    for version, n_records in [("1.0", 4), ("1.0", 4), ("1.1", 8)]:
        monkeypatch.setattr(_fingerprint, "__version__", version)
        run(tmp_path / "runs")
        assert len(Checkpoint(tmp_path / "runs").records) == n_records
