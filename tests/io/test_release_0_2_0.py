"""What release 0.2.0 wrote opens whole, gives the same answers, and keeps its meaning."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn import config_context
from sklearn.base import clone

from skfedfs import FederatedLogisticRegression
from skfedfs._config import from_config, to_config
from skfedfs.cli import main
from skfedfs.datasets import load_file
from skfedfs.evaluation._checkpoint import Checkpoint
from skfedfs.io import load_classifier, load_pipeline, load_selection, save_pipeline
from skfedfs.model_selection import save_report
from skfedfs.sites import Policy, PrivacyLedger, load_job

STORED = Path(__file__).parents[1] / "stored" / "0.2.0"
FEATURES, LABELS = ["age", "größe", "crp", "noise"], ["flu", "gout", "cough"]
FROM_PYTHON = ["linear", "curves", "pairs", "classes", "two-classes", "afc", "agfdo", "hbcpso"]
FROM_PYTHON += ["search", "private"]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def document(name):
    return json.loads((STORED / f"{name}.json").read_bytes())


def rows(name):
    file = "incomplete.csv" if name in ("curves", "search") else "rows.csv"
    return pd.read_csv(STORED / file)[FEATURES]


def assert_holds(now, then):
    """Later versions may add keys, and nothing else may differ."""
    if isinstance(then, dict):
        for key in then:
            assert_holds(now[key], then[key])
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == then


@pytest.mark.parametrize("name", FROM_PYTHON)
def test_a_pipeline_predicts_as_it_did_and_again_when_saved_anew(name, tmp_path):
    loaded, expected = load_pipeline(STORED / f"{name}.json"), document("answers")[name]
    save_pipeline(loaded, tmp_path / "again.json")
    for model in loaded, load_classifier(tmp_path / "again.json"):
        np.testing.assert_allclose(model.predict_proba(rows(name)), expected["predict_proba"], 1e-9)
        assert model.predict(rows(name)).reshape(5, -1).tolist() == expected["predict"]
    best = model.best_estimator_ if name == "search" else model
    assert_holds(to_config(best), document(name)["estimator"])


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("selection", "transform rows.csv"),
        ("cli-selection", "transform rows.csv"),
        ("cli-search", "predict incomplete.csv"),
        ("cli-classifier", "predict rows.csv"),
        ("cli-mlknn", "predict rows.csv --train train.csv"),
        ("cli-classes", "predict rows.csv"),
        ("cli-dictionary", "predict export.csv --id id"),
    ],
)
def test_a_command_writes_what_it_wrote(name, command, capsys, monkeypatch):
    monkeypatch.chdir(STORED)
    verb, *rest = command.split()
    assert main([verb, f"{name}.json", *rest]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert_frame_equal(found, pd.read_csv(f"{name}.csv"), rtol=1e-9)


@pytest.mark.parametrize("name", ["selection", "cli-selection"])
def test_a_selection_is_whole(name):
    selection, then = load_selection(STORED / f"{name}.json"), document(name)
    assert selection.scores_.tolist() == then["scores"]
    assert selection.ranking_.tolist() == then["ranking"]
    assert (list(selection.clients_), len(selection.history_)) == (then["clients"], then["n_iter"])


@pytest.mark.parametrize(("name", "metric"), [("search", "accuracy"), ("cli-search", None)])
def test_a_search_keeps_its_evidence_and_its_report(name, metric, tmp_path):
    search = load_pipeline(STORED / f"{name}.json")
    evidence = search.evidence_
    assert evidence.metric == (metric or "average_precision")
    assert evidence.curve["mean"].max() == pytest.approx(search.best_score_)
    assert sorted(set(evidence.own["client"])) == ["north", "south", "west"]
    save_report(search, tmp_path / "page.html")
    assert f"{search.best_score_:.3f}" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_private_result_keeps_its_guarantee():
    steps = load_pipeline(STORED / "private.json").named_steps.values()
    then = [step["record"]["privacy_spent"]["epsilon"] for step in document("private")["steps"]]
    assert [step.privacy_spent_.epsilon for step in steps] == then


def fitted_again(estimator):
    train = pd.read_csv(STORED / "train.csv")
    with config_context(enable_metadata_routing=True):
        return clone(estimator).fit(train[FEATURES], train[LABELS], client_ids=train["site"])


@pytest.mark.parametrize("name", ["linear", "job"])
def test_a_new_fit_is_the_old_study_whatever_the_defaults_are_now(name):
    """The sites differ in risk and in a column, so any allowance for that would show."""
    path = STORED / f"{name}.json"
    model = fitted_again(load_job(path).estimator if name == "job" else load_pipeline(path))
    expected = document("answers")[name]["predict_proba"]
    np.testing.assert_allclose(model.predict_proba(rows(name)), expected, atol=1e-3)


@pytest.mark.parametrize("scoring", ["roc_auc", "auto", ["roc_auc"]])
def test_a_stored_search_still_chooses_by_the_pooled_roc_auc(scoring):
    config = document("job-search")["estimator"]
    config["params"]["scoring"] = scoring
    assert "pooled" not in str(from_config(config).scoring)  # a private one never pooled
    config["params"] |= {"federation": None, "references": False, "param_grid": {"items": []}}
    config["params"]["refit"] = scoring[0] if isinstance(scoring, list) else True
    train = pd.read_csv(STORED / "train.csv")
    search = from_config(config).fit(train[FEATURES], train[LABELS[:2]], train["site"])
    assert search.best_score_ == pytest.approx(search.evidence_.scores["pooled_roc_auc"].mean())
    assert search.best_score_ != pytest.approx(search.evidence_.scores["roc_auc"].mean())


def test_a_search_without_a_scoring_still_means_accuracy():
    assert fitted_again(load_pipeline(STORED / "search.json")).evidence_.metric == "accuracy"


@pytest.mark.parametrize("name", ["job", "job-search", "job-hbcpso", "agfdo", "hbcpso", "linear"])
def test_parameters_that_came_later_take_the_value_that_changes_nothing(name):
    path = STORED / f"{name}.json"
    estimator = load_job(path).estimator if name.startswith("job") else load_pipeline(path)
    assert_holds(to_config(estimator), document(name)["estimator"])
    for key, value in estimator.get_params().items():
        if key.endswith("select__scale"):
            assert value != "auto"
        if isinstance(value, FederatedLogisticRegression):
            assert (value.C, value.get_params().get("site_effects", "keep")) == (1, "keep")


def test_a_job_keeps_its_dictionary_its_report_and_its_protection():
    job = load_job(STORED / "job.json")
    assert (job.dictionary, job.whole_groups) == (document("job")["dictionary"], True)
    job = load_job(STORED / "job-search.json")
    assert (job.report, job.check(3).cost) == (document("job-search")["report"], (2, 1e-5))


def test_a_dictionary_and_a_site_file_read_as_they_did():
    data = load_file(STORED / "export.csv", dictionary=STORED / "dictionary.toml", missing="nan")
    expected = pd.read_csv(STORED / "export-as-read.csv")
    assert [*data.feature_names, *data.target_names] == list(expected)
    np.testing.assert_allclose(np.c_[data.data, data.target], expected)


def test_a_policy_and_the_keys_that_it_pins():
    policy = Policy.read(STORED / "policy.toml")
    assert list(policy.methods) == ["impute", "forward", "logistic", "search"]
    assert (policy.min_rows, policy.min_count, policy.max_parameters_per_row) == (20, 3, 0.33)
    assert (policy.secure_sum, policy.min_peers, policy.max_contributors) == (True, 2, 3)
    assert (policy.noise, policy.max_epsilon, policy.max_delta) == (True, 4, 1e-5)
    assert {name: key.hex() for name, key in policy.pins("north").items()} == {
        name: json.loads((STORED / f"{name}.pub").read_bytes())["signing_key"]
        for name in ("south", "west")
    }


def test_a_ledger_forgets_nothing(tmp_path):
    ledger = PrivacyLedger(shutil.copy(STORED / "north.ledger", tmp_path))
    runs, spent = ledger.runs(), ledger.spent()
    assert [run["released"] for run in runs] == [True, False, True, True]
    assert [run["epsilon"] for run in runs if run["released"]] == [1, 0.5, None]
    assert (spent.epsilon(1e-5), spent.n_without_noise) == (pytest.approx(1.5), 1)
    assert main(["disclosure", str(ledger.path), "-o", str(tmp_path / "page.html")]) == 0
    assert ledger.path.read_bytes() == (STORED / "north.ledger").read_bytes()


def test_a_checkpoint_loses_no_line(tmp_path):
    checkpoint = Checkpoint(shutil.copy(STORED / "checkpoint.jsonl", tmp_path))
    lines = map(json.loads, (STORED / "checkpoint.jsonl").read_bytes().splitlines()[1:])
    assert checkpoint.records == {line["key"]: line["value"] for line in lines}
    assert checkpoint.n_damaged == 0
