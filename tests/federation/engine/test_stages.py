"""A run of several stages at sites: what a client checks, and what a lost one does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from site_helpers import Network, write_files
from sklearn.base import clone
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline

from skfedfs import (
    FederatedAGFDOSelector,
    FederatedForwardSelector,
    FederatedImputer,
    FederatedLogisticRegression,
    FederatedScaler,
)
from skfedfs._data import Data
from skfedfs.datasets import load_files
from skfedfs.federation import (
    ClientError,
    Compression,
    Federation,
    Host,
    MalformedPacketError,
    Packet,
    SecureSum,
    Setting,
    build_run,
    federate,
)
from skfedfs.federation.engine._bundle import Bundle
from skfedfs.io._names import through_steps
from skfedfs.model_selection import make_study

pytestmark = pytest.mark.filterwarnings("ignore:.*site_effects")
PIPE = make_pipeline(
    FederatedImputer(),
    FederatedScaler(),
    FederatedForwardSelector(3),
    FederatedLogisticRegression(),
)
FILL = {"fill": np.zeros(2), "marked": np.zeros(2)}
ASK = Packet({"step": "update", "round": 1})


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("sites"), {"north": 40, "south": 50, "west": 60})


def assert_same(found, pipe, files):
    data = load_files(list(files), "tags")
    ids = {f"{name}__client_ids": data.client_ids for name in pipe.named_steps}
    expected = clone(pipe).fit(data.data, data.target, **ids).predict_proba(data.data)
    assert_allclose(found[-1].predict_proba(through_steps(found, data.data)), expected, atol=1e-9)


def test_sites_are_left_out_in_groups_under_a_secure_sum(tmp_path):
    files = write_files(tmp_path, dict.fromkeys("abcdef", 40))
    study = make_study(2, cv=GroupKFold(2)).set_params(references=False)
    data = load_files(list(files.values()), "tags")
    expected = clone(study).fit(data.data, data.target, data.client_ids)
    found = Network(tmp_path, files).fit(federate(study, Federation(encryption=SecureSum())))
    assert found.best_score_ == pytest.approx(expected.best_score_, rel=1e-9)


def test_each_step_keeps_its_own_federation_and_seed_across_sites(tmp_path, files):
    lossy = Federation(compression=Compression(keep=0.5))
    pipe = make_pipeline(
        FederatedScaler(federation=Federation(encryption=SecureSum())),
        FederatedAGFDOSelector(3, n_rounds=2, n_generations=2, federation=lossy, random_state=4),
        FederatedLogisticRegression(site_effects="keep"),
    )
    net = Network(tmp_path, files)
    for result in [net.fit(pipe), *net.results.values()]:
        assert_same(result, pipe, files.values())


@pytest.mark.parametrize("answers", range(1, 7))
def test_a_site_lost_in_any_stage_is_named_and_its_rows_count_nowhere(tmp_path, files, answers):
    net, asked = Network(tmp_path, files), []
    net.on_the_way = lambda name, _: name != "west" or asked.append(1) or len(asked) <= answers
    with pytest.raises(ClientError, match="'west' failed"):
        net.fit(federate(PIPE, Federation(timeout=0.01)))
    assert not net.results

    asked.clear()
    with pytest.warns(UserWarning, match="'west'"):
        fitted = net.fit(federate(PIPE, Federation(timeout=0.01, on_client_error="skip")))
    assert_same(fitted, PIPE, [files["north"], files["south"]])
    assert all("no answer" in record["left_out"]["west"] for record in fitted.history_)
    assert list(net.results) == ["north", "south"]


@pytest.mark.parametrize(
    ("bundles", "problem"),
    [
        ([Bundle({1: ASK})], "before a result that it builds on"),
        ([Bundle({9: ASK})], "does not name stages"),
        ([Bundle({}, {0: FILL | {"fill": np.array([0, np.inf])}})], "NaN or infinity"),
        ([Bundle({}, {0: FILL, 1: {"centre": np.ones(2), "scale": np.zeros(2)}})], "positive"),
        ([Bundle({}, {0: FILL}), Bundle({}, {0: FILL | {"fill": np.ones(2)}})], "cannot change"),
        ([Bundle({}, {0: FILL}), Bundle({0: ASK})], "is over"),
        ([Bundle({0: ASK}), Bundle({0: ASK})], "does not follow"),
        ([Bundle({}, attempt=2), Bundle({}, attempt=1)], "cannot start again"),
    ],
)
def test_a_client_refuses_what_is_out_of_turn_or_malformed(bundles, problem):
    host = Host("a", Data(np.eye(2), np.eye(2)), build_run(PIPE, Setting(2, 2), ["a"], 0))
    for bundle in bundles[:-1]:
        host.handle(bundle.packed())
    with pytest.raises(MalformedPacketError, match=problem):
        host.handle(bundles[-1].packed())


def test_an_encrypted_run_never_starts_again_and_binds_peers_to_its_results():
    pipe = federate(PIPE, Federation(encryption=SecureSum()))
    hosts = [
        Host(n, Data(np.eye(2), np.eye(2)), build_run(pipe, Setting(2, 2), "abc", 0)) for n in "abc"
    ]
    with pytest.raises(MalformedPacketError, match="cannot start again"):
        hosts[0].handle(Bundle({}, attempt=1).packed())
    for host, value in zip(hosts, [0.0, 0.0, 1.0], strict=True):
        host.handle(Bundle({}, {0: FILL | {"fill": np.full(2, value)}}).packed())
    assert hosts[0].context(1) == hosts[1].context(1) != hosts[2].context(1)
