"""Files like these are in users' hands. Each must open, unchanged, in every later version.

The saved selection is in test_io.py, and files that a release wrote in test_released_files.py.
"""

import json

import pandas as pd
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from skfedfs.evaluation._checkpoint import Checkpoint
from skfedfs.io import load_classifier
from skfedfs.sites import load_job
from skfedfs.sites._keys import Identity, read_private_key, read_public_keys
from skfedfs.sites._ledger import PrivacyLedger

CLASSIFIER_1 = """{
 "format": "skfedfs-classifier", "version": 1, "skfedfs": "0.1.0",
 "classifier": {"class": "FederatedAFCClassifier", "params": {"hidden_layer_size": 2}},
 "feature_names": ["a", "b"], "label_names": ["high", "low"],
 "multilabel": false, "unit_rows": true,
 "privacy_spent": {"epsilon": 1.0, "delta": 1e-05, "mechanism": "gaussian", "contributors": 3},
 "clients": ["north", "south", "west"], "n_iter": 1,
 "history": [{"round": 1, "clients": ["north", "south", "west"], "left_out": [], "objective": null,
              "bytes_up": 10, "bytes_down": 20, "bytes_to_clusters": 0, "seconds": null}],
 "coefs": [[[1, 0], [0, -1]], [[5, 0], [0, 5]]], "intercepts": [[0, 0], [0, 1]]
}"""
LEDGER_1 = """{"format": "skfedfs-ledger", "version": 1, "runs": [
 {"run": "a", "started": "2026-01-01T00:00:00+00:00", "method": "forward",
  "epsilon": 1.5, "delta": 1e-05, "messages": 6},
 {"run": "b", "started": "2026-01-02T00:00:00+00:00", "method": "agfdo",
  "epsilon": null, "delta": null, "messages": 2}
]}"""
JOB_1 = """{
 "format": "skfedfs-job", "version": 1,
 "estimator": {"class": "FederatedForwardSelector", "params": {
  "n_features_to_select": 4,
  "federation": {"class": "Federation", "params": {
   "privacy": {"class": "DifferentialPrivacy", "params": {"epsilon": 2.0}},
   "encryption": {"class": "SecureSum", "params": {}}}}}},
 "feature_names": null, "label_names": ["x", "y"], "multiclass": false
}"""
CHECKPOINT_1 = """{"format": "skfedfs-comparison", "version": 1}
{"key": "k", "value": {"ranking": [2, 1]}}"""


@pytest.fixture
def stored(tmp_path):
    def write(text):
        (tmp_path / "file").write_text(text)
        return tmp_path / "file"

    return write


def test_classifier_version_1(stored):
    model = load_classifier(stored(CLASSIFIER_1))
    rows = pd.DataFrame({"a": [3, 3], "b": [4, -4]})
    assert model.decision_function(rows) == pytest.approx([-2, 2])
    assert model.predict(rows).tolist() == ["high", "low"]
    assert model.privacy_spent_.epsilon == 1


def test_ledger_version_1(stored):
    spent = PrivacyLedger(stored(LEDGER_1)).spent()
    assert (spent.epsilon(1e-5), spent.n_without_noise) == (pytest.approx(1.5), 1)


def test_job_version_1(stored):
    job = load_job(stored(JOB_1))
    assert job.check(3).federation(0).privacy.epsilon == 2
    assert (job.estimator.n_features_to_select, job.label_names) == (4, ["x", "y"])


def test_checkpoint_version_1(stored):
    assert Checkpoint(stored(CHECKPOINT_1)).records == {"k": {"ranking": [2, 1]}}


def test_site_keys_version_1(stored):
    key, signing = ec.generate_private_key(ec.SECP384R1()), bytes(range(32))

    def file(kind, node_key):
        head = {"format": f"skfedfs-site-{kind}-key", "version": 1, "name": "north"}
        keys = {"node_key": node_key.decode(), "signing_key": signing.hex()}
        return stored(json.dumps(head | keys))

    private = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
    assert read_private_key(file("private", private)) == Identity("north", private, signing)
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    assert read_public_keys([file("public", public)])["north"].signing == signing
