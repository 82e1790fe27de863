import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from toy_method import MeanSelector, toy_data

from skfedfs import FederatedForwardSelector, MLkNN
from skfedfs._config import from_config, to_config
from skfedfs.federation import AdaptiveSelection, Compression, DifferentialPrivacy, Federation
from skfedfs.federation.faults import Failing
from skfedfs.io import load_pipeline, load_selection, save_selection

X, Y, IDS = toy_data(n_features=8)
FRAME = pd.DataFrame(X, columns=["=1+1", "größe", *"cdefgh"])

# Files like this one are in users' hands. It must load, unchanged, in every later version.
VERSION_1 = """{
 "format": "skfedfs-selection", "version": 1, "skfedfs": "0.1.0",
 "selected": ["c", "a"],
 "selector": {"class": "FederatedForwardSelector", "params": {"n_features_to_select": 2}},
 "privacy_spent": {"epsilon": 1.0, "delta": 1e-05, "mechanism": "gaussian", "contributors": 3},
 "clients": [1, 2], "n_iter": 1,
 "history": [{"round": 1, "clients": [1], "left_out": [[2, "not selected"]], "objective": null,
              "bytes_up": 10, "bytes_down": 20, "bytes_to_clusters": 0, "seconds": 0.5}],
 "feature_names": ["a", "b", "c"], "scores": [0.5, 0.1, 0.9], "ranking": [2, 3, 1]
}"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "selection.json"


@pytest.mark.filterwarnings("ignore:Client")
@pytest.mark.parametrize("features", [X, FRAME], ids=["array", "frame"])
@pytest.mark.parametrize("privacy", [None, DifferentialPrivacy()])
def test_all_of_a_fit_survives_the_file(path, features, privacy):
    federation = Federation(privacy=privacy, faults={2: Failing([2])}, on_client_error="skip")
    selector = MeanSelector(3, n_rounds=2, federation=federation)
    selector.set_params(random_state=np.random.RandomState(0)).fit(features, Y, IDS)
    save_selection(selector, path)
    loaded = load_selection(path)

    assert_array_equal(loaded.transform(features), selector.transform(features))
    assert_array_equal(loaded.get_feature_names_out(), selector.get_feature_names_out())
    if privacy is not None:  # timings are not covered by the noise, so they are not saved
        selector.history_ = [record | {"seconds": np.nan} for record in selector.history_]
    for name in ("scores_", "ranking_", "clients_", "n_iter_", "history_", "privacy_spent_"):
        np.testing.assert_equal(getattr(loaded, name), getattr(selector, name))
    assert loaded.selector_["params"]["federation"]["params"]["on_client_error"] == "skip"

    first = path.read_bytes()
    save_selection(loaded, path)
    assert path.read_bytes() == first


def test_version_1_loads(path):
    path.write_text(VERSION_1)
    loaded = load_selection(path)
    assert loaded.transform(pd.DataFrame({"a": [1], "b": [2], "c": [3]})).tolist() == [[1, 3]]
    assert loaded.history_[0]["left_out"] == {2: "not selected"}
    assert loaded.privacy_spent_.contributors == 3
    assert loaded.set_params(n_features_to_select=1).get_feature_names_out().tolist() == ["c"]


def test_a_loaded_selection_stays_fixed_in_a_pipeline(path):
    save_selection(MeanSelector(3).fit(X, Y), path)
    loaded = load_selection(path)
    assert_array_equal(clone(loaded).fit(-X, Y).ranking_, loaded.ranking_)
    assert_array_equal(
        cross_val_score(make_pipeline(loaded, MLkNN()), X, Y, cv=2),
        cross_val_score(MLkNN(), loaded.transform(X), Y, cv=2),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VERSION_1[:200], "not JSON"),
        ("[1]", "not a saved selection"),
        (VERSION_1.replace('"version": 1', '"version": 2'), "version 2.*Upgrade"),
        (VERSION_1.replace('"scores"', '"other"'), "lacks 'scores'"),
        (VERSION_1.replace("[2, 3, 1]", "[2, 2, 1]"), "one place"),
        (VERSION_1.replace('["c", "a"]', '["c", "b"]'), "not the top"),
        (VERSION_1.replace('"b", ', ""), "one name for each"),
        (VERSION_1.replace("0.9]", "NaN]"), "damaged"),
    ],
    ids=range(8),
)
def test_a_damaged_file_is_named(path, text, message):
    path.write_text(text)
    with pytest.raises(ValueError, match=f"selection.json.*{message}"):
        load_selection(path)


def test_a_path_may_start_at_the_home_folder(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    save_selection(MeanSelector(3).fit(X, Y), "~/kept.json")
    assert (tmp_path / "kept.json").exists()
    assert load_selection("~/kept.json").get_support().sum() == 3


def test_nothing_is_written_for_an_unfitted_selector(path):
    with pytest.raises(ValueError, match="not fitted"):
        save_selection(MeanSelector(), path)
    assert list(path.parent.iterdir()) == []


def test_parameters_survive_json():
    rule = AdaptiveSelection(profiles={7: {"compute": np.float32(0.5), "network": 1}})
    federation = Federation(selection=rule, compression=Compression(bits=np.int64(4)))
    selector = FederatedForwardSelector(0.5, federation=federation)
    rebuilt = from_config(json.loads(json.dumps(to_config(selector), allow_nan=False)))
    assert to_config(rebuilt) == to_config(selector)
    assert rebuilt.federation.selection.profiles == {7: {"compute": 0.5, "network": 1}}


def test_a_file_whose_method_is_not_installed_is_not_called_damaged(tmp_path):
    path, stored = tmp_path / "study.json", Path(__file__).parents[1] / "stored/0.2.0/search.json"
    path.write_text(stored.read_text().replace("FederatedForwardSelector", "absent:Selector"))
    with pytest.raises(ValueError, match=r"json cannot be opened\. .* must be installed here\.$"):
        load_pipeline(path)


def test_only_the_packages_own_classes_travel():
    with pytest.raises(ValueError, match="Failing cannot be sent"):
        to_config(Federation(faults={0: Failing()}))
    with pytest.raises(ValueError, match="'GridSearchCV', which is no skfedfs class"):
        from_config({"class": "GridSearchCV", "params": {}})
    with pytest.raises(ValueError, match="no parameter 'colour'"):
        from_config({"class": "Federation", "params": {"colour": 1}})
