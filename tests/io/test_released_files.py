"""The files in stored/, which release 0.1.0 really wrote, open whole and give the same answers."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from skfedfs._config import to_config
from skfedfs.cli import main
from skfedfs.io import load_classifier, load_selection, to_document
from skfedfs.sites import load_job
from skfedfs.sites._policy import Policy

STORED = Path(__file__).parents[1] / "stored"
LAYERS = ("coefs", "intercepts")


def document(name):
    return json.loads((STORED / name).read_bytes())


def assert_holds(now, then):
    """Later versions may add keys, and nothing else may differ."""
    if isinstance(then, dict):
        for key in then.keys() - {"skfedfs"}:
            assert_holds(now[key], then[key])
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == then


@pytest.mark.parametrize(
    ("name", "load", "command"),
    [
        ("selection-0.1.0", load_selection, "transform"),
        ("classifier-0.1.0", load_classifier, "predict"),
        ("private-classifier-0.1.0", load_classifier, "predict"),
    ],
)
def test_a_result(name, load, command, capsys):
    path = STORED / f"{name}.json"
    now, then = to_document(result := load(path)), document(path)
    if command == "predict":  # it is written as a pipeline
        weights = {key: [a.tolist() for a in getattr(result, f"{key}_")] for key in LAYERS}
        flags = {"multilabel": result.multilabel_, "unit_rows": result.unit_rows_}
        now |= now["record"] | weights | flags | {"classifier": now["estimator"]}
        now["format"] = "skfedfs-classifier"
    assert_holds(now, then)
    assert main([command, str(path), str(STORED / "rows.csv")]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert_frame_equal(found, pd.read_csv(path.with_suffix(".csv")), rtol=1e-10)


def test_a_job():
    job = load_job(STORED / "job-0.1.0.json")
    assert_holds(to_config(job.estimator), document("job-0.1.0.json")["estimator"])
    assert (job.label_names, job.multiclass) == (["flu", "gout", "none"], True)
    assert job.check(8).federation(0).compression.keep == 0.5


def test_a_policy_and_the_keys_that_it_pins():
    policy = Policy.read(STORED / "policy-0.1.0.toml")
    assert (policy.methods, policy.min_rows, policy.max_epsilon) == (["forward", "afc"], 50, 4)
    assert {name: key.hex() for name, key in policy.pins("north").items()} == {
        name: document(f"{name}.pub")["signing_key"] for name in ("south", "west")
    }
