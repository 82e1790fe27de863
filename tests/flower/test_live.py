"""A real SuperLink and three sites on loopback, with TLS and keys, shared by all tests."""

import os
import signal
import ssl
import sys
from datetime import UTC, datetime, timedelta
from importlib import import_module

import httpx
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose
from outside_method import importers, install
from site_helpers import ESTIMATORS, ROWS, TAGS, assert_same_fit, fit_in_process, searching, study
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from skfedfs import FederatedImputer, FederatedLogisticRegression, FederatedScaler
from skfedfs.datasets import load_file, load_files
from skfedfs.federation import ClientError, DifferentialPrivacy, Federation, Fold, SecureSum
from skfedfs.federation.engine._folds import deal_parts
from skfedfs.federation.engine._packet import Packet
from skfedfs.flower import _node, serve
from skfedfs.flower._app import APP_FOLDER
from skfedfs.flower._runtime import GridRuntime
from skfedfs.flower._superlink import SuperLink
from skfedfs.flower._trial import local_trial
from skfedfs.flower._wire import decode
from skfedfs.io import load_pipeline
from skfedfs.model_selection import FederatedGridSearchCV
from skfedfs.sites import Site
from skfedfs.sites._keys import make_coordinator_keys, make_site_keys
from skfedfs.sites._ledger import PrivacyLedger

pytestmark = [pytest.mark.flower, pytest.mark.xdist_group("flower")]
FORWARD = ESTIMATORS["forward"]
TIMEOUT = 3


def arguments(file):
    return [file, "--labels", "tags", "--stay"]


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    """The folder of the guide's own method, installed for this process and those it starts."""
    install(folder := tmp_path_factory.mktemp("package"))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        yield folder
    sys.modules.pop("covariance", None)


@pytest.fixture(scope="module")
def deployment(files, package):
    with local_trial({name: arguments(file) for name, file in files.items()}) as trial:
        yield trial


@pytest.fixture
def trial(deployment, files):
    """The deployment, with west started again if an earlier test ended it."""
    if not deployment.sites["west"].alive:
        deployment.sites["west"].stop()
        policy = ["--policy", deployment.folder / "policy.toml"]
        deployment.start_site("west", arguments(files["west"]) + policy)
        deployment.await_site("west")
    return deployment


@pytest.fixture
def wire(monkeypatch):
    """Record every Flower message to and from the sites, as (node, content)."""
    record = {"down": [], "up": []}
    push, pull = SuperLink.push_messages, SuperLink.pull_messages

    def pushing(grid, messages):
        record["down"] += [
            (m.metadata.dst_node_id, decode(m.content)) for m in messages if m.content
        ]
        return push(grid, messages)

    def pulling(grid, ids):
        replies = pull(grid, ids)
        record["up"] += [
            (m.metadata.src_node_id, decode(m.content))
            for m in replies
            if m.has_content() and m.content
        ]
        return replies

    monkeypatch.setattr(SuperLink, "push_messages", pushing)
    monkeypatch.setattr(SuperLink, "pull_messages", pulling)
    return record


def before_round_one(monkeypatch, action):
    exchange, lost = GridRuntime.exchange, []

    def exchanging(runtime, packets, timeout):
        parts = [
            part for each in packets.values() for part in each.header.get("parts", {}).values()
        ]
        if not any(part["round"] == 1 for part in parts):
            return exchange(runtime, packets, timeout if lost else 120)  # patient until then
        lost.append(action())
        return exchange(runtime, packets, timeout)

    monkeypatch.setattr(GridRuntime, "exchange", exchanging)


def lengths(value):
    """Yield the length of every list in a header."""
    if isinstance(value, list):
        yield len(value)
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from lengths(item)


def results_at_sites(trial):
    """Load the latest result of each site."""
    saved = [trial.folder.glob(f"{name}*.json") for name in ROWS]
    return [load_pipeline(max(files, key=lambda file: file.stat().st_mtime_ns)) for files in saved]


def assert_no_message_grows(trial, wire, other_counts=()):
    assert len(wire["up"]) == len(wire["down"]) >= 4 * len(ROWS)
    for packets in wire.values():
        for _, packet in packets:
            axes = [n for array in packet.arrays.values() for n in array.shape]
            assert not {*axes, *lengths(packet.header)} & {
                *ROWS.values(),
                sum(ROWS.values()),
                *other_counts,
            }
        by_site = [[p for at, p in packets if at == node] for node in trial.coordinator._nodes]
        for small, medium, large in zip(*by_site, strict=True):  # 101, 211 and 907 rows
            shapes = [{k: a.shape for k, a in p.arrays.items()} for p in (small, medium, large)]
            assert shapes[0] == shapes[1] == shapes[2]
            assert large.nbytes <= min(small.nbytes, medium.nbytes) + len(',"wear"')


#: All that a site sends under a secure sum.
HIDDEN = {"key", "signature", "commitment", "lot", "masked"}


@pytest.mark.parametrize("method", [*ESTIMATORS, "open"])
def test_all_get_the_result_of_one_process_and_no_message_grows(trial, files, wire, method):
    estimator, options = ESTIMATORS.get(method, FORWARD), {"open": {"encryption": "none"}}
    expected = fit_in_process(estimator, files.values())
    assert_same_fit(trial.coordinator.fit(estimator, **options.get(method, {})), expected)
    sent = {name.rpartition("/")[2] for _, packet in wire["up"] for name in packet.arrays}
    assert (sent == HIDDEN) == (method != "open")
    for saved in results_at_sites(trial):
        assert_same_fit(saved, expected)
    assert_no_message_grows(trial, wire)


def test_a_search_under_a_secure_sum_gives_the_numbers_of_one_process(trial, files, wire):
    steps = make_pipeline(
        FederatedImputer(), FederatedScaler(), FORWARD, FederatedLogisticRegression()
    )
    grid = {"federatedforwardselector__n_features_to_select": [2, 4, 6]}
    secure = Federation(encryption=SecureSum())
    search = FederatedGridSearchCV(steps, grid, cv=5, federation=secure, random_state=0)
    data = load_files(list(files.values()), "tags")
    rows = pd.DataFrame(data.data, columns=data.feature_names)
    expected = clone(search).set_params(federation=None).fit(rows, data.target, data.client_ids)

    fitted = trial.coordinator.fit(search)
    for name, found in [(None, fitted), *zip(ROWS, results_at_sites(trial), strict=True)]:
        assert found.best_params_ == expected.best_params_
        for key in [f"split{number}_test_score" for number in range(5)]:
            assert_allclose(found.cv_results_[key], expected.cv_results_[key], atol=1e-7)
        here = name and [name] * len(rows)  # a site's copy has its own intercepts
        chances = expected.best_estimator_.predict_proba(rows, client_ids=here)
        assert_allclose(found.predict_proba(rows), chances, atol=1e-6)
    in_folds = {
        len(Fold(number, 5, held_out=held_out).rows(name, deal_parts(name, n_rows, 5)))
        for name, n_rows in ROWS.items()
        for number in range(5)
        for held_out in (False, True)
    }
    assert_no_message_grows(trial, wire, {size for size in in_folds if size > 150})
    sent = {name.rpartition("/")[2] for _, packet in wire["up"] for name in packet.arrays}
    assert sent == HIDDEN


@pytest.mark.filterwarnings("ignore:.*noise")
def test_a_private_search_gives_all_one_result_and_charges_each_ledger_once(trial, files):
    parts = {"privacy": DifferentialPrivacy(8), "encryption": SecureSum()}
    search = searching(study("scale", "select", "model"), **parts).set_params(scoring="auto")
    found = trial.coordinator.fit(search, label_names=TAGS)
    assert found.privacy_spent_.epsilon == pytest.approx(8)
    rows = load_file(files["west"], "tags", columns=list(found.feature_names_in_))
    chances = found.predict_proba(pd.DataFrame(rows.data, columns=rows.feature_names))
    assert roc_auc_score(rows.target, chances) > 0.75
    for name, saved in zip(ROWS, results_at_sites(trial), strict=True):
        assert saved.evidence_.curve.equals(found.evidence_.curve)
        assert_allclose(saved.best_estimator_[-1].coef_, found.best_estimator_[-1].coef_)
        ledger = PrivacyLedger(trial.folder / f"{name}.ledger")
        assert ledger.spent().epsilon(1e-5) == pytest.approx(8)
        assert all(step["noise"] and step["secure_sum"] for step in ledger.runs()[-1]["steps"])


def test_a_method_of_another_package_runs_where_the_policy_names_it(trial, files, package):
    selector = import_module("covariance").CovarianceSelector(4)
    secure = Federation(encryption=SecureSum())
    expected = fit_in_process(selector, files.values())
    found = trial.coordinator.fit(clone(selector).set_params(federation=secure))
    for each in [found, *results_at_sites(trial)]:
        assert_same_fit(each, expected)

    steps = make_pipeline(selector, FederatedLogisticRegression())
    for each in [trial.coordinator.fit(steps), *results_at_sites(trial)]:
        assert_allclose(each[0].covariances_, expected.covariances_, atol=1e-12)
    assert importers(package) >= {site.process.pid for site in trial.sites.values()}


def test_only_the_coordinator_listens_and_nobody_is_phoned(trial):
    processes = [psutil.Process(child.process.pid) for child in trial.sites.values()]
    assert not any(process.children() for process in processes)
    port = int(trial.coordinator.address.rpartition(":")[2])
    connections = [each for process in processes for each in process.net_connections()]
    assert {each.raddr and each.raddr.port for each in connections} == {port}  # none listens
    own = psutil.Process().net_connections()
    assert [each.laddr.port for each in own if each.status == psutil.CONN_LISTEN] == [port]
    connections += [each for each in own if each.laddr.port == port]
    assert {end.ip for each in connections for end in (each.laddr, each.raddr) if end} == {
        "127.0.0.1"
    }
    for process in processes:
        assert process.environ()["FLWR_TELEMETRY_ENABLED"] == "0"
        assert process.environ()["FLWR_DISABLE_UPDATE_CHECK"] == "1"


def test_the_public_port_serves_the_sites_only(trial):
    trust = ssl.create_default_context(cafile=trial.folder / "link" / "coordinator.crt")
    with httpx.Client(
        base_url=f"https://{trial.coordinator.address}/v1",
        headers={"content-type": "application/protobuf"},
        verify=trust,
        trust_env=False,
        timeout=60,
    ) as client:
        assert client.post("/fleet/pull-messages").status_code == 401
        for path in ("control/register-node", "control/start-run", "runtime/acquire-task"):
            assert client.post(path).status_code == 404
        assert client.post("/fleet/pull-messages", content=iter([b""])).status_code == 413


def test_a_site_says_why_it_cannot_join(trial, files, tmp_path, monkeypatch):
    monkeypatch.setattr(_node, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(_node, "_RETRY_SECONDS", 0.01)
    data, log = load_file(files["north"], "tags"), []
    stranger = Site(data, make_site_keys("stranger", tmp_path)[0], log=log.append)
    twin = Site(data, trial.folder / "north.key", log=log.append)
    address, certificate = trial.coordinator.address, trial.folder / "link" / "coordinator.crt"
    for site in (stranger, twin):
        with pytest.raises(ConnectionError, match=r"away: it was not given .* connected already"):
            serve(site, address, certificate)
    with pytest.raises(ConnectionError, match=r"does not vouch for the server .* certificate"):
        serve(twin, address, make_coordinator_keys("other", ["127.0.0.1"], tmp_path)[1])

    late = datetime.now(UTC) + timedelta(minutes=5)
    monkeypatch.setattr("flwr.supernode.node_auth_http_interceptor.now", lambda: late)
    with pytest.raises(ConnectionError, match="clocks differ"):
        serve(twin, address, certificate)
    assert "Connected." not in log


def test_a_foreign_app_is_refused_and_never_run(trial, tmp_path):
    settings = (APP_FOLDER / "pyproject.toml").read_bytes()
    app = {
        "pyproject.toml": settings.replace(b"skfedfs.flower._app", b"foreign"),
        "foreign.py": f"open({str(tmp_path / 'ran')!r}, 'w').close()".encode(),
    }
    nodes = trial.coordinator._await_sites()
    with (grid := trial.coordinator._link).running(app):
        packets = dict.fromkeys(ROWS, Packet({"step": "describe"}))
        replies = list(GridRuntime(grid, nodes).exchange(packets, 120))
    assert all("another Flower app" in str(reply.answer) for reply in replies)
    assert not (tmp_path / "ran").exists()


def test_the_sites_wait_for_the_next_coordinator(trial, files):
    coordinator = trial.coordinator
    coordinator.__exit__()
    coordinator._listen = coordinator.address
    assert_same_fit(coordinator.__enter__().fit(FORWARD), fit_in_process(FORWARD, files.values()))


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="needs a signal that freezes a process")
def test_a_run_finishes_without_a_site_that_hangs_and_the_next_has_it_back(
    trial, files, monkeypatch
):
    west = psutil.Process(trial.sites["west"].process.pid)
    trial.sites["west"].lines.clear()
    federation = Federation(on_client_error="skip", timeout=TIMEOUT)
    try:
        with monkeypatch.context() as patch, pytest.warns(UserWarning, match="'west'"):
            before_round_one(patch, west.suspend)
            skipping = clone(FORWARD).set_params(federation=federation)
            fitted = trial.coordinator.fit(skipping, encryption="none")
    finally:
        west.resume()
    assert f"no answer within {TIMEOUT} s" in fitted.history_[-1]["left_out"]["west"]
    expected = fit_in_process(FORWARD, [files["north"], files["south"]])
    assert list(fitted.get_feature_names_out()) == list(expected.get_feature_names_out())

    assert_same_fit(trial.coordinator.fit(FORWARD), fit_in_process(FORWARD, files.values()))
    assert not trial.sites["west"].find("Connected")  # its late answer did not cost it the link


def test_a_site_that_does_not_fit_is_named_before_any_round(
    trial, files, wire, package, tmp_path, monkeypatch, capsys
):
    """This one has other columns, and no policy that names the other package."""
    other = tmp_path / "west.csv"
    other.write_text(files["west"].read_text().replace("sensor_3", "sensor_three"))
    trial.sites["west"].stop()
    with trial.start_site("west", arguments(other)) as west:
        trial.await_site("west")
        with pytest.raises(ClientError, match=r"^Site 'west': .* `methods` in the site's policy"):
            trial.coordinator.fit(import_module("covariance").CovarianceSelector())
        assert west.process.pid not in importers(package)
        with pytest.raises(ValueError, match=r"Site 'west' has other columns.*lacks 'sensor_3'"):
            trial.coordinator.fit(FORWARD)
    assert {packet.header["step"] for _, packet in wire["down"]} <= {"describe", "end"}

    monkeypatch.setattr(trial.coordinator, "_wait", 0.1)
    monkeypatch.setattr("skfedfs.flower._coordinator.PATIENCE_SECONDS", 0)
    with pytest.raises(TimeoutError, match=r"^Site west did not connect"):
        trial.coordinator.fit(FORWARD)
    assert "Waiting for west to connect." in capsys.readouterr().err


def test_a_killed_site_is_named(trial, monkeypatch):
    """It comes last, since the SuperLink turns a killed site away for some seconds."""
    before_round_one(monkeypatch, trial.sites["west"].process.kill)
    monkeypatch.setattr("skfedfs.flower._coordinator._LINGER_SECONDS", 0)
    federation = Federation(timeout=TIMEOUT)
    with pytest.raises(ClientError, match="Client 'west' failed"):
        trial.coordinator.fit(clone(FORWARD).set_params(federation=federation))
