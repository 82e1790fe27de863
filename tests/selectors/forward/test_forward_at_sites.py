"""Site effects, curves, pairs and constraints, through real sites' checks and encodings."""

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("flwr")

from site_helpers import Network, assert_same_fit, using

from skfedfs import FederatedForwardSelector
from skfedfs.datasets import make_hospitals
from skfedfs.federation import SecureSum


def test_sites_under_a_secure_sum_give_the_fit_of_one_process(tmp_path, monkeypatch):
    monkeypatch.setattr("skfedfs.flower._runtime.POLL_SECONDS", 0)
    data = make_hospitals(2000, 3, n_noise=2, random_state=0)
    X = pd.DataFrame(data.data, columns=data.feature_names).round(3)
    Y = pd.DataFrame(data.target, columns=data.target_names).astype(float)
    Y["stroke"] = ((X.test_1 > 20) != (X.test_2 > 100)).astype(float)
    sites = np.array(["east", "north", "west"])[data.client_ids]
    Y.loc[sites == "west", "transfer"] = np.nan
    files = {name: tmp_path / f"{name}.csv" for name in np.unique(sites).tolist()}
    for name, file in files.items():
        X.join(Y)[sites == name].to_csv(file, index=False)

    selector = FederatedForwardSelector(
        site_effects="remove",
        terms="pairs",
        include=["ward=medical"],
        feature_groups={name: name.partition("=")[0] for name in X},
        costs=dict.fromkeys(X, 1.0),
        budget=7,
    )
    network = Network(tmp_path, files, labels=data.target_names, unrecorded=["transfer"])
    found = network.fit(using(selector, encryption=SecureSum()))
    assert_same_fit(found, selector.fit(X, Y, sites))
    assert sorted(X.columns[found.curves_]) == ["calcium", "temperature"]
    assert sorted(X.columns[found.pairs_[:, 0]]) == ["test_1", "test_2"]
