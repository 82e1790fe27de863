"""What real sites and their coordinator do when nobody sets anything."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from site_helpers import ESTIMATORS, TAGS, searching, study, using, write_files
from sklearn.base import clone

from skfedfs.cli import main
from skfedfs.datasets import load_files
from skfedfs.federation import (
    ClientError,
    Compression,
    DifferentialPrivacy,
    Federation,
    SecureSum,
)
from skfedfs.flower import _runtime
from skfedfs.flower._wire import decode
from skfedfs.io import load_pipeline, save_pipeline
from skfedfs.model_selection import make_study
from skfedfs.sites import Job, Policy, Site, load_job, make_site_keys
from skfedfs.sites._peers import roster_code

pytestmark = pytest.mark.filterwarnings("ignore:.*noise")
FORWARD = ESTIMATORS["forward"]
STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def bare(network):
    """Build sites that have no policy."""

    def build(**options):
        net = network(**options)
        for name in net.sites:
            net.restart(name, policy=Policy())
        return net

    return build


def hidden(net):
    """Tell whether the last run's steps uploaded under a secure sum."""
    steps = net.sites["north"].ledger.runs()[-1]["steps"]
    return {step["secure_sum"] for step in steps if step["uploads"]}


def codes(net):
    return re.findall(r"has the code ([A-Z2-7-]{23})\.", " ".join(net.log))


@pytest.mark.parametrize("estimator", [FORWARD, study("scale", "select")])
def test_three_sites_use_a_secure_sum(bare, estimator):
    net, before = bare(), repr(estimator)
    assert net.fit(estimator, encryption="auto").simulated_ is False
    assert hidden(net) == {True}
    assert net.results.keys() == net.sites.keys()
    assert repr(estimator) == before
    assert Job(estimator).encryption == "auto"


def test_a_site_predicts_with_its_own_intercepts_which_stay_there(bare, files, tmp_path):
    net, data = bare(), load_files(list(files.values()), "tags")
    rows = pd.DataFrame(data.data, columns=data.feature_names)
    expected = make_study(4, cv=2).fit(rows, data.target, data.client_ids)
    joint = net.fit(make_study(4, cv=2), encryption="auto", output=tmp_path / "joint.json")
    assert hidden(net) == {True}
    save_pipeline(net.results["north"], tmp_path / "north.json")
    north = load_pipeline(tmp_path / "north.json")
    at_north = expected.predict_proba(rows, client_ids=["north"] * len(rows))
    np.testing.assert_allclose(north.predict_proba(rows), at_north, atol=1e-4)
    np.testing.assert_allclose(joint.predict_proba(rows), expected.predict_proba(rows), atol=1e-4)
    assert abs(joint.predict_proba(rows) - at_north).max() > 0.5
    assert list(north.best_estimator_[-1].site_intercepts_) == ["north"]
    assert not load_pipeline(tmp_path / "joint.json").best_estimator_[-1].site_intercepts_
    assert not decode([r for name, r in net.received if name == "north"][-1].content).arrays


def test_two_sites_are_told_the_settings_with_which_a_study_runs(bare, files, tmp_path):
    net = bare(files={name: files[name] for name in ("north", "south")})
    with pytest.raises(ClientError, match=r"min_count = 1 .* a higher max_parameters_per_row in"):
        net.fit(make_study(4, cv=2), encryption="auto")
    assert not any(site.ledger.runs()[-1]["released"] for site in net.sites.values())
    (tmp_path / "policy.toml").write_text("min_count = 1\nmax_parameters_per_row = 2")
    for name in net.sites:
        net.restart(name, policy=Policy.read(tmp_path / "policy.toml"))
    net.fit(make_study(4, cv=2), encryption="auto")
    assert net.results.keys() == {"north", "south"}


def test_it_can_be_turned_off_and_needs_three_sites(bare, tmp_path):
    net = bare()
    net.fit(FORWARD, encryption="none")
    assert hidden(net) == {False}
    del net.nodes[12]
    net.fit(FORWARD, encryption="auto")
    assert hidden(net) == {False}
    with pytest.raises(ValueError, match="'auto' or 'none'"):
        net.fit(FORWARD, encryption=None)


def test_the_noise_of_the_steps_in_a_search_is_kept():
    search = searching(study("select", "model", privacy=DifferentialPrivacy()))
    run = Job(search.set_params(federation=None)).check(3)
    assert all(each.privacy and each.encryption for each in run.federations)


def test_an_option_that_cannot_go_with_it_gets_the_remedy(tmp_path, capsys):
    job = Job(using(ESTIMATORS["agfdo"], compression=Compression()))
    with pytest.raises(ValueError, match=r"compression cannot work.* encryption='none'"):
        job.check(3)
    assert not job.check(2).encrypted
    command = ["job", "--method", "agfdo", "--keep", "0.5", "-o", str(tmp_path / "job.json")]
    assert main(command) == 1
    assert "--encryption none" in capsys.readouterr().err
    assert main([*command, "--encryption", "none"]) == 0
    assert not load_job(tmp_path / "job.json").check(3).encrypted
    assert main(["job", "-o", str(tmp_path / "job.json")]) == 0
    assert load_job(tmp_path / "job.json").check(3).encrypted


def test_a_missing_site_does_not_turn_it_off(bare):
    net = bare()
    net.restart("west", policy=Policy(min_rows=1000))
    with pytest.raises(ClientError, match=r"'west'.* Too few sites .* encryption='none'"):
        net.fit(using(FORWARD, on_client_error="skip"), encryption="auto")
    assert not any(site.ledger.runs()[-1]["released"] for site in net.sites.values())


def test_a_stored_job_keeps_its_open_uploads():
    assert not load_job(STORED / "0.2.0" / "job-hbcpso.json").check(3).encrypted


@pytest.mark.parametrize(
    ("policy", "sharers"), [({}, 3), ({"max_epsilon": 1, "max_delta": 1e-5}, 1)]
)
def test_a_private_run_needs_no_setting(bare, policy, sharers):
    net = bare()
    net.restart("west", policy=Policy(**policy))
    private = study("scale", "select", privacy=DifferentialPrivacy())
    result = net.fit(private, label_names=TAGS, encryption="auto")
    assert (hidden(net), result.privacy_spent_.contributors) == ({True}, sharers)
    assert net.results.keys() == net.sites.keys()
    assert not any(site.ledger.runs()[-1].get("counted") for site in net.sites.values())


def test_readable_uploads_are_limited_and_a_secure_sum_lifts_that(bare, tmp_path):
    net = bare(files=write_files(tmp_path, {"north": 30, "south": 211, "west": 300}))
    robust = study("scale").set_params(scale__robust=True)
    for estimator, setting in [
        (FORWARD, "higher max_parameters_per_row"),
        (robust, "min_count = 1"),
    ]:
        with pytest.raises(ClientError, match=f"{setting} in its policy, would allow the run"):
            net.fit(estimator, encryption="none")
        net.fit(estimator, encryption="auto")
    (tmp_path / "policy.toml").write_text("min_count = 1\nmax_parameters_per_row = inf")
    for name in net.sites:
        net.restart(name, policy=Policy.read(tmp_path / "policy.toml"))
    for estimator in (FORWARD, robust):
        net.fit(estimator, encryption="none")


@pytest.mark.parametrize(
    ("policy", "parts", "setting"),
    [
        ({"methods": ["agfdo"]}, {}, "methods"),
        ({"min_rows": 102}, {}, "min_rows"),
        ({"secure_sum": True}, {}, "secure_sum"),
        ({"noise": True}, {}, "noise = false"),
        ({"secure_sum": True, "min_peers": 3}, {"encryption": SecureSum()}, "min_peers"),
        (
            {"max_epsilon": 0.5, "max_delta": 1e-5},
            {"privacy": DifferentialPrivacy()},
            "max_epsilon",
        ),
        ({"max_epsilon": 5, "max_delta": 0}, {"privacy": DifferentialPrivacy()}, "max_delta"),
        (
            {"noise": True},
            {"privacy": DifferentialPrivacy(min_contributors=3), "encryption": SecureSum()},
            "max_contributors",
        ),
    ],
)
def test_a_refusal_names_the_setting(bare, policy, parts, setting):
    net, estimator = bare(), clone(FORWARD).set_params(federation=Federation(**parts))
    net.restart("north", policy=Policy(**policy))
    with pytest.raises(ClientError, match=f"{setting}[^;]* in its policy,? would allow the run"):
        net.fit(estimator, label_names=TAGS, encryption="none")


def test_sites_print_one_code_and_refuse_a_changed_key(bare, tmp_path):
    net = bare()
    net.fit(FORWARD, encryption="auto")
    [code] = set(codes(net))
    assert len(codes(net)) == 3
    keys = json.loads((tmp_path / "north.peers").read_text())["peers"]
    assert code == roster_code({name: bytes.fromhex(key) for name, key in keys.items()})
    assert net.sites["north"].ledger.runs()[-1]["roster"] == code

    (tmp_path / "new").mkdir()
    net.sites["west"] = Site(net.sites["west"].data, make_site_keys("west", tmp_path / "new")[0])
    net.restart("north")
    with pytest.raises(ClientError, match=r"the key of 'west' has changed.* under peers"):
        net.fit(FORWARD, encryption="auto")
    assert not {"counted"} & net.sites["north"].ledger.runs()[-1].keys()

    net.log.clear()
    for name in ("north", "south"):
        (tmp_path / f"{name}.peers").unlink()
    net.fit(FORWARD, encryption="auto")
    assert len({code, *codes(net)}) == 2


def test_a_new_name_does_not_get_round_the_remembered_keys(bare, tmp_path):
    net = bare()
    net.fit(FORWARD, encryption="auto")
    (tmp_path / "new").mkdir()
    net.sites["east"] = Site(net.sites["west"].data, make_site_keys("east", tmp_path / "new")[0])
    net.nodes[12] = "east"
    with pytest.raises(ClientError, match="'east' was not among the peers of its first run"):
        net.fit(FORWARD, encryption="auto")
    (tmp_path / "north.peers").write_text("{")
    with pytest.raises(ValueError, match=r"north\.peers is not a list of peers"):
        net.restart("north")


def is_result(message):
    return message.has_content() and decode(message.content).header.get("step") == "result"


def test_the_result_is_saved_before_a_site_is_awaited(bare, tmp_path, monkeypatch, capsys):
    net, seen = bare(), []
    monkeypatch.setattr(_runtime, "PATIENCE_SECONDS", 0.1)

    def lose(name, message):
        if is_result(message):
            seen.append(load_pipeline(tmp_path / "out.json"))
        return name != "south" or not is_result(message)

    net.on_the_way = lose
    with pytest.warns(UserWarning, match="'south' did not take the result"):
        result = net.fit(using(FORWARD, timeout=0.3), output=tmp_path / "out.json")
    assert list(seen[0].get_feature_names_out()) == list(result.get_feature_names_out())
    assert "Waiting for south to answer, up to 0.3 s." in capsys.readouterr().err


def test_neither_a_failed_save_nor_an_interrupt_loses_the_result(bare, tmp_path):
    def interrupt(name, message):
        if name == "west" and is_result(message):
            raise KeyboardInterrupt

    net = bare()
    net.on_the_way = interrupt
    with pytest.warns(UserWarning, match="Stopped waiting|not saved to .*gone") as caught:
        result = net.fit(FORWARD, output=tmp_path / "gone" / "out.json")
    assert (len(caught), result.get_support().sum()) == (2, 4)
    assert net.results.keys() == {"north", "south"}
