"""A classifier of another package is a step like any other, at real sites too."""

import html
import re
import shutil
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from site_helpers import fit_in_process, searching, study
from sklearn.pipeline import Pipeline

from skfedfs.cli import main
from skfedfs.federation import ClientError, SecureSum
from skfedfs.io import load_pipeline
from skfedfs.testing import _federated

SOURCE = Path(__file__).parents[1] / "outside" / "stumps.py"
METHODS = ["scale", "forward", "search", "stumps"]


@pytest.fixture
def stumps(tmp_path, monkeypatch):
    """Write what pip would."""
    (info := tmp_path / "installed" / "stumps-1.0.dist-info").mkdir(parents=True)
    shutil.copy(SOURCE, info.parent)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: stumps\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[skfedfs.methods]\nstumps = stumps:StumpsClassifier")
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.chdir(tmp_path)
    yield __import__("stumps").StumpsClassifier
    del sys.modules["stumps"]


def search_of(model, **parts):
    steps = [*study("scale", "select").steps, ("model", model)]
    return searching(Pipeline(steps), cv=2, **parts).set_params(scoring="roc_auc")


def test_it_uses_public_names_alone():
    for module, names in re.findall(r"from (skfedfs\S*) import (.+)", SOURCE.read_text()):
        assert set(names.split(", ")) <= set(sys.modules[module].__all__)


def test_a_search_at_three_sites_equals_that_in_one_process_and_is_disclosed(
    stumps, network, files
):
    net, search = network({"methods": METHODS}), search_of(stumps(), encryption=SecureSum())
    found, expected = net.fit(search), fit_in_process(search, files.values())
    assert found.best_score_ == pytest.approx(expected.best_score_) and found.best_score_ > 0.7
    for name, array in expected.best_estimator_[-1].model_.items():
        assert_allclose(net.results["west"].best_estimator_[-1].model_[name], array, atol=1e-9)

    assert main(["disclosure", "west.ledger", "-o", "page.html"]) == 0
    text = " ".join(html.unescape(re.sub("<[^>]*>", " ", Path("page.html").read_text())).split())
    assert "trains boosted stumps" in text and "not known" not in text
    assert "errors the summed error on each side of each cut up to 2 × 36 × 4" in text


def test_a_site_counts_the_parameters_that_it_declares(stumps, network):
    net = network({"methods": METHODS, "max_parameters_per_row": 0.5, "min_count": 1})
    net.fit(search_of(stumps(8)))  # a fold of north has 50 rows
    with pytest.raises(ClientError, match="'model' has 27 parameters for a label on 5"):
        net.fit(search_of(stumps(9)))


def test_the_command_line_takes_it_as_the_model(stumps, files):
    flags = "--labels tags --scale -k 2,4 --cv 2 --model stumps --set classify__n_stumps=3"
    assert main(["select", *map(str, files.values()), *flags.split(), "-o", "study.json"]) == 0
    assert load_pipeline("study.json").best_estimator_[-1].n_stumps == 3
    assert main(["predict", "study.json", str(files["west"]), "-o", "risks.csv"]) == 0


def test_the_checks_find_an_array_without_words(stumps, monkeypatch):
    _federated.check_the_disclosure_names_every_array(stumps())
    monkeypatch.delitem(stumps.disclosure.arrays, "doubts")
    with pytest.raises(AssertionError, match="doubts"):
        _federated.check_the_disclosure_names_every_array(stumps())
