"""Runs over lines that are cut, slow or silent."""

import itertools
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import httpx
import numpy as np
import pandas as pd
import pytest
from flwr.app import Message
from network_helpers import HOST, Consortium, Relay, in_background, until
from numpy.testing import assert_allclose
from site_helpers import ESTIMATORS, TAGS, assert_same_fit, fit_in_process, searching, study, using
from sklearn.base import clone

from skfedfs.datasets import load_files
from skfedfs.federation import DifferentialPrivacy, Packet, SecureSum
from skfedfs.flower import APP_FOLDER, Coordinator, _coordinator, _fleet, _superlink, _wire, serve
from skfedfs.flower._fleet import Fleet
from skfedfs.flower._runtime import GridRuntime
from skfedfs.sites import make_coordinator_keys, make_site_keys
from skfedfs.sites._keys import read_private_key

pytestmark = [pytest.mark.flower, pytest.mark.usefixtures("no_proxy")]
FORWARD = ESTIMATORS["forward"]


@pytest.fixture
def consortium(tmp_path, files):
    return Consortium(tmp_path, files)


@pytest.fixture
def exchanges(monkeypatch):
    """Record the packets of each exchange. `before` maps an exchange's number to an action."""
    carry = GridRuntime._carry

    class Record(list):
        before = {}

    def carrying(runtime, packets, timeout):
        record.append(packets)
        timeout = record.before.get(len(record), lambda: None)() or timeout
        return carry(runtime, packets, timeout)

    record = Record()
    monkeypatch.setattr(GridRuntime, "_carry", carrying)
    return record


@pytest.fixture
def every_answer_lost_once(monkeypatch):
    """The SuperLink acts on each request, but a site hears only every other answer to a call."""
    send, lost = httpx.Client.send, set()

    def sending(client, request, **options):
        response = send(client, request, **options)
        lost.symmetric_difference_update([call := (client, request.url.path)])
        if call in lost:
            raise httpx.ReadError("lost")
        return response

    monkeypatch.setattr(httpx.Client, "send", sending)


def assert_each_request_was_handled_once(consortium, exchanges):
    for name, site in consortium.sites.items():
        asked = sum(name in packets for packets in exchanges)
        [run] = site.ledger.runs()
        assert site.handle.call_count == run["messages"] == asked
        assert run["outcome"] == "result"


def test_a_study_that_is_cut_every_half_second_has_the_numbers_of_one_process(
    consortium, files, exchanges
):
    search = searching(study("impute", "scale", "select", "model"), encryption=SecureSum())
    search.set_params(random_state=0)
    with consortium.running(cut_every=0.5, delay=0.005) as boss:
        fitted = boss.fit(search)
    data = load_files(list(files.values()), "tags")
    rows = pd.DataFrame(data.data, columns=data.feature_names)
    expected = clone(search).fit(rows, data.target, data.client_ids)
    for name, found in [(None, fitted), *((name, consortium.results[name]) for name in files)]:
        assert found.best_params_ == expected.best_params_
        scores = found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"]
        assert_allclose(*scores, atol=1e-9)
        here = name and [name] * len(rows)  # a site's copy has its own intercepts
        chances = expected.best_estimator_.predict_proba(rows, client_ids=here)
        assert_allclose(found.predict_proba(rows), chances, atol=1e-7)
    assert_each_request_was_handled_once(consortium, exchanges)
    assert all(relay.n_cut >= 2 for relay in consortium.relays.values())
    for log in consortium.logs.values():
        assert len(set(log)) == len(log)


@pytest.mark.filterwarnings("ignore:.*noise")
def test_nothing_is_charged_twice_though_every_answer_is_lost_once(
    consortium, exchanges, every_answer_lost_once, monkeypatch
):
    monkeypatch.setattr(_wire, "PIECE_BYTES", 2000)
    private = using(FORWARD, privacy=DifferentialPrivacy(2), encryption=SecureSum())
    with consortium.running() as boss:
        fitted = boss.fit(private, label_names=TAGS)
    assert_each_request_was_handled_once(consortium, exchanges)
    for name, site in consortium.sites.items():
        assert_same_fit(consortium.results[name], fitted)
        assert site.ledger.spent().epsilon(1e-5) == pytest.approx(2)


def test_a_pause_of_hours_is_survived_if_the_timeout_allows(
    consortium, files, exchanges, monkeypatch
):
    """The line goes down, and the SuperLink's clock jumps."""

    def pause():
        consortium.relays["west"].down = True
        consortium.relays["west"].cut()
        for module in (
            "server.superlink.linkstate.in_memory_linkstate",
            "supercore.corestate.in_memory_corestate",
        ):
            monkeypatch.setattr(f"flwr.{module}.now", lambda: datetime.now(UTC) + timedelta(0.6))
        in_background(lambda: time.sleep(0.5) or setattr(consortium.relays["west"], "down", False))

    patience = []
    monkeypatch.setattr(Fleet, "give_up_after", lambda fleet, seconds: patience.append(seconds))
    exchanges.before[3] = pause
    with consortium.running() as boss:
        fitted = boss.fit(using(FORWARD, timeout=86400))
    assert_same_fit(fitted, fit_in_process(FORWARD, files.values()))
    assert max(patience) == 86400  # the sites wait as long as the coordinator


def test_a_skipped_site_learns_that_the_run_has_ended(consortium, exchanges, monkeypatch):
    """It has uploaded, and is then cut off until the run is over and the port about to close."""

    def cut_off():
        consortium.relays["west"].down = True
        consortium.relays["west"].cut()
        return 2

    monkeypatch.setattr(_coordinator, "_LINGER_SECONDS", 60)
    monkeypatch.setattr(_fleet, "exponential", lambda *_, **__: itertools.repeat(0.1))
    exchanges.before[6] = cut_off
    with consortium.running() as boss:
        with pytest.warns(UserWarning, match="'west'"):
            boss.fit(using(ESTIMATORS["agfdo"], on_client_error="skip"), encryption="none")
        leaving = in_background(boss.__exit__)
        time.sleep(0.1)
        consortium.relays["west"].down = False
        consortium.ends["west"].result(30)
        leaving.result(30)
    assert sorted(consortium.results) == ["north", "south"]
    assert consortium.logs["west"][-1] == "The run ended without a result."
    assert consortium.sites["west"].ledger.runs()[-1]["outcome"] == "no result"


def test_a_site_that_crashed_before_the_run_is_let_in_again(tmp_path, files, monkeypatch):
    monkeypatch.setattr(_superlink, "_SILENCE_SECONDS", 0.5)
    monkeypatch.setattr(_superlink, "_HOLD_SECONDS", 0.1)
    one = Consortium(tmp_path, {"west": files["west"]})
    site = one.sites["west"]
    with Coordinator(one.public, one.key, listen=f"{HOST}:0", wait=20) as boss:
        with Relay(boss.address) as relay:
            crashed = Fleet(relay.address, one.certificate, site.identity.node, print)
            crashed.give_up_after(0)
            signed_on = crashed.joined()
            signed_on.__enter__()
            in_background(crashed.receive)
            until(boss._link.online)
        crashed.close()
        again = in_background(serve, site, boss.address, one.certificate)
        until(lambda: "Connected." in one.logs["west"], 20)
        assert_same_fit(boss.fit(FORWARD), fit_in_process(FORWARD, [files["west"]]))
        again.result(30)


@contextmanager
def echoing(folder, n_messages, **line):
    """Yield a SuperLink and a runtime, whose one site sends back what it gets, reversed."""
    key, certificate = make_coordinator_keys("link", [HOST], folder)
    private, public = make_site_keys("echo", folder)

    def echo(address):
        fleet = Fleet(address, certificate, read_private_key(private).node, log.append)
        fleet.give_up_after(60)
        with closing(fleet), fleet.joined():
            for _ in range(n_messages):
                message = fleet.receive()
                reverse = Packet({}, {"a": _wire.decode(message.content).arrays["a"][::-1]})
                fleet.send(Message(_wire.encode(reverse), reply_to=message))

    with (
        Coordinator([public], key, listen=f"{HOST}:0") as boss,
        Relay(boss.address, **line) as relay,
    ):
        link, log = boss._link, []
        site = in_background(echo, relay.address)
        with link.running({"pyproject.toml": APP_FOLDER / "pyproject.toml"}):
            yield link, GridRuntime(link, boss._await_sites(), link.wait), site, log
            site.result(60)


def assert_echoed(runtime, numbers, timeout=120):
    [reply] = runtime.exchange({"echo": Packet({}, {"a": numbers})}, timeout)
    assert np.array_equal(reply.answer.arrays["a"], numbers[::-1])


def test_large_messages_arrive_though_every_answer_is_lost_once(tmp_path, every_answer_lost_once):
    with echoing(tmp_path, 3) as (link, runtime, site, _):
        assert_echoed(runtime, np.zeros(10**6))  # its pieces are alike
        assert_echoed(runtime, np.arange(10))
        runtime._wait = lambda seconds: site.result(120)  # the site has left by then
        assert_echoed(runtime, np.arange(10**5))
        assert len(link.object_store) == link.num_message_ins() == link.num_message_res() == 0


def test_a_slow_line_needs_only_one_piece_to_arrive_in_time(tmp_path, monkeypatch):
    """This is 256 kbit/s with time running 60 times as fast, and 1.3 MB each way."""
    monkeypatch.setattr(_fleet, "_STALL_SECONDS", _fleet._STALL_SECONDS / 60)
    monkeypatch.setattr(_superlink, "_HOLD_SECONDS", 0.1)
    with echoing(tmp_path, 1, rate=32_000 * 60) as (_, runtime, _, _):
        assert_echoed(runtime, np.arange(160_000), 30)
