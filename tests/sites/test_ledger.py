"""What a site's ledger records, what it charges and when, and how budgets add up."""

import json
import shutil
from functools import reduce
from pathlib import Path
from unittest.mock import Mock

import httpx
import numpy as np
import pytest
from dp_accounting import GaussianDpEvent, LaplaceDpEvent, get_sigma_gaussian
from dp_accounting.pld import PLDAccountant
from flwr.cli.build import build_fab_from_disk
from site_helpers import COLUMNS, ESTIMATORS, TAGS, study, using

from skfedfs.federation import ClientError, DifferentialPrivacy, SecureSum
from skfedfs.flower import APP_FOLDER, _node
from skfedfs.flower._wire import decode, encode
from skfedfs.sites import Job, Policy, PrivacyLedger, RefusedError, load_job, save_job
from skfedfs.sites._budget import Spending, rounded_down

pytestmark = pytest.mark.filterwarnings("ignore:.*noise")
FORWARD = ESTIMATORS["forward"]
PRIVATE = using(FORWARD, privacy=DifferentialPrivacy(1))
HERE = Path(__file__).parent


def together(costs):
    return reduce(Spending.plus, costs, Spending())


def reference(costs, delta):
    accountant = PLDAccountant(value_discretization_interval=1e-3)
    for epsilon, own in costs:
        if own:
            accountant.compose(GaussianDpEvent(get_sigma_gaussian(epsilon, own)))
        else:
            accountant.compose(LaplaceDpEvent(1 / epsilon))
    return accountant.get_epsilon(delta)


@pytest.mark.parametrize("costs", [[(1, 1e-5)] * 10, [(0.3, 1e-7), (2, 1e-3), (1, 1e-5)]])
def test_gaussian_runs_compose_as_in_dp_accounting(costs):
    assert together(costs).epsilon(1e-5) == pytest.approx(reference(costs, 1e-5), rel=1e-3)


def test_laplace_runs_are_never_charged_too_little():
    costs = [(1, 1e-5), (0.5, 0), (1, 1e-5), (0.25, 0)]
    assert reference(costs, 1e-5) <= together(costs).epsilon(1e-5) < 2.75
    assert together(costs[1::2]).epsilon(0) == 0.75
    assert together(costs).epsilon(0) == np.inf


def test_a_limit_of_ten_admits_55_default_runs(tmp_path):
    ledger, policy = PrivacyLedger(tmp_path / "ledger"), Policy(max_epsilon=10, max_delta=1e-5)
    with pytest.raises(RefusedError, match="its policy allows 10"):
        for run in map(str, range(100)):
            ledger.begin(run, {})
            ledger.charge(run, (1, 1e-5), policy)
    assert run == "55"


@pytest.mark.parametrize("seed", range(5))
def test_what_is_said_to_be_left_just_fits(seed):
    rng = np.random.default_rng(seed)
    spent = together([(rng.uniform(0.1, 1), rng.choice([0, 1e-6, 1e-4])) for _ in range(3)])
    policy, left = Policy(max_epsilon=5, max_delta=1e-5), float(rounded_down(spent.room(5, 1e-5)))
    policy.check_budget(spent, (left, 1e-5))
    with pytest.raises(RefusedError, match=f"epsilon {left:g} is left"):
        policy.check_budget(spent, (left * 1.02, 1e-5))


def test_a_ledger_of_the_release_forgets_nothing(network, tmp_path):
    path = shutil.copy(HERE / "north-0.1.0.ledger", tmp_path / "north.ledger")
    old, before = json.loads(path.read_text())["runs"], path.read_bytes()
    costs = [(1, 1e-5), None, (0.5, 0), (2, 1e-6)]
    assert PrivacyLedger(path).spent() == together(costs)
    assert path.read_bytes() == before

    net = network({"max_epsilon": 3, "max_delta": 1e-5})
    net.fit(PRIVATE, label_names=TAGS)
    now = PrivacyLedger(path)
    assert [{key: entry[key] for key in old[0]} for entry in now.runs()[:-1]] == old
    assert now.spent() == together([*costs, (1, 1e-5)])
    with pytest.raises(ClientError, match=r"^Site 'north': refused: the run needs epsilon 1"):
        net.fit(PRIVATE, label_names=TAGS)


def test_a_job_of_the_release_opens_and_a_new_one_keeps_all(tmp_path):
    job = load_job(HERE / "job-0.1.0.json")
    assert (job.check(3).cost, job.dictionary, job.whole_groups) == ((2, 1e-5), None, False)
    agreed = {"fields": [{"name": "a", "type": "number"}]}
    (tmp_path / "study.json").write_text(json.dumps(agreed))
    job = Job(FORWARD, dictionary=tmp_path / "study.json", whole_groups=True, report="r.html")
    save_job(job, tmp_path / "job.json")
    again = load_job(tmp_path / "job.json")
    assert (again.dictionary, again.whole_groups, again.report) == (agreed, True, "r.html")


def test_a_path_from_home_is_one_file_wherever_the_site_is(network, tmp_path, monkeypatch):
    net = network({"max_epsilon": 1, "max_delta": 1e-5})
    (work := tmp_path / "work").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(work)
    (tmp_path / "policy.toml").write_text("max_epsilon = 1\nmax_delta = 1e-5\npeers = []")
    net.restart("west", policy=Policy.read("~/policy.toml"), ledger="~/own.ledger")
    net.fit(PRIVATE, label_names=TAGS)
    net.restart("west", ledger="../own.ledger")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ClientError, match="'west': refused: the run needs epsilon 1"):
        net.fit(PRIVATE, label_names=TAGS)
    assert not list(work.iterdir())


@pytest.mark.parametrize("pipeline", [False, True])
def test_a_refusal_at_the_key_exchange_costs_nobody(network, pipeline):
    net, parts = network(), {"privacy": DifferentialPrivacy(1), "encryption": SecureSum()}
    estimator = study("select", "network", **parts) if pipeline else using(FORWARD, **parts)
    net.restart("west", policy=Policy())
    with pytest.raises(ClientError, match="'west' pins no peers"):
        net.fit(estimator, label_names=TAGS)
    assert net.epsilons() == [0, 0, 0]
    net.restart("west", policy=net.sites["north"].policy)
    net.fit(estimator, label_names=TAGS)
    assert net.epsilons() == pytest.approx([1, 1, 1])


def test_a_later_stage_is_judged_before_the_first_costs_anything(network):
    net = network({"secure_sum": True, "noise": True, "max_contributors": 2})
    shared = DifferentialPrivacy(1, min_contributors=2)
    pipeline = study("select", "network", privacy=shared, encryption=SecureSum())
    pipeline.set_params(network__federation__privacy__min_contributors=3)
    with pytest.raises(ClientError, match="split among 3 sites"):
        net.fit(pipeline, label_names=TAGS)
    assert net.epsilons() == [0, 0, 0]


def test_a_site_restarted_at_every_message_is_charged_once(network):
    net = network({"max_epsilon": 1, "max_delta": 1e-5})
    net.on_the_way = lambda name, message: net.restart(name)
    net.fit(study("select", "network", privacy=DifferentialPrivacy(1)), label_names=TAGS)
    assert net.epsilons() == pytest.approx([1, 1, 1])


def test_a_run_without_noise_is_not_reported_as_nothing_spent(network):
    net = network()
    net.fit(FORWARD)
    summary = net.sites["west"].ledger.spent().summary()
    assert summary == "No privacy guarantee covers these rows: 1 run had no noise."


def test_the_record_of_a_run_is_what_left(network):
    net = network()
    net.restart("west", coordinator="somebody")
    net.fit(study("scale", "select"))
    [entry] = PrivacyLedger(net.folder / "west.ledger").runs()
    replies = [decode(reply.content) for name, reply in net.received if name == "west"]
    arrays = [(k.partition("/")[2], a) for reply in replies for k, a in reply.arrays.items()]
    assert (arrays.pop(0)[1].shape, entry["counted"]) == ((3, len(COLUMNS) + len(TAGS)), True)
    assert sorted((a["name"], a["shape"], a["bytes"]) for a in entry["sent"]) == sorted(
        (name, list(array.shape), array.nbytes) for name, array in arrays
    )
    assert (entry["messages"], entry["bytes"]) == (len(replies), sum(r.nbytes for r in replies))
    assert [(step["method"], step["secure_sum"]) for step in entry["steps"]] == [
        ("scale", False),
        ("forward", False),
    ]
    expected = {"coordinator": "somebody", "peers": ["north", "south"], "outcome": "result"}
    expected |= {"columns": COLUMNS, "labels": TAGS, "rows": 907}
    assert {key: entry[key] for key in expected} == expected


def test_a_message_is_one_append_and_the_file_is_not_read_again(network, monkeypatch):
    net, sizes = network(), []
    net.fit(FORWARD)
    path = net.sites["west"].ledger.path
    for name in ("_read", "_rewrite"):
        monkeypatch.setattr(PrivacyLedger, name, lambda self: pytest.fail("the whole file"))
    net.on_the_way = lambda name, message: name != "west" or sizes.append(path.stat().st_size)
    net.fit(using(FORWARD, encryption=SecureSum(), on_client_error="skip"))  # five messages a round
    assert 0 < np.median(np.diff(sizes)) < 200


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda lines: [*lines[:-1], lines[-1][:-5]], "last line is cut short"),
        (lambda lines: [*lines[:2], "{\n", *lines[3:]], "damaged at line 3"),
        (lambda lines: [lines[0], *lines[2:]], "damaged at line 2"),
        (lambda lines: lines[1:], "damaged"),
    ],
)
def test_no_damaged_line_is_passed_over(network, damage, problem):
    net = network()
    net.fit(PRIVATE, label_names=TAGS)
    path = net.sites["west"].ledger.path
    path.write_text("".join(damage(path.read_text().splitlines(keepends=True))))
    with pytest.raises(ValueError, match=problem):
        net.restart("west")
    with pytest.raises(ClientError, match="'west'"):
        net.fit(PRIVATE, label_names=TAGS)


@pytest.mark.parametrize("then", ["ends the run", "goes away", "starts another"])
def test_a_site_for_one_run_is_done_though_the_result_is_withheld(network, then):
    def withhold(name, message):
        packet = decode(message.content)
        if name == "west" and packet.header["step"] == "result":
            packet.header.update(step="end" if then == "ends the run" else "other")
            message.content = encode(packet)

    net = network()
    west = net.restart("west", once=True)
    with pytest.raises(ValueError, match="has no column"):
        net.fit(FORWARD, feature_names=["absent"])
    west.hang_up()
    assert not west.done  # it has uploaded nothing yet

    net.on_the_way = withhold
    if then == "ends the run":
        net.fit(FORWARD)
    else:
        with pytest.warns(UserWarning, match="did not take the result"):
            net.fit(FORWARD)
        assert not west.done
    if then == "goes away":
        west.hang_up()
    if then == "starts another":
        with pytest.raises(ClientError, match="started for one run"):
            net.fit(FORWARD)
    assert (west.done, west.n_results) == (True, 0)


def test_a_site_in_its_last_run_does_not_wait_for_another_coordinator(network):
    net, fleet = network(), Mock()
    net.fit(FORWARD)
    describe, _, _, hello, update = [message for name, message in net.sent if name == "west"][:5]
    west = net.restart("west", once=True)

    def messages():
        yield describe
        packet = decode(hello.content)
        packet.header["job"]["sites"]["west"] = west.ledger.runs()[-1]["run"]
        hello.content = encode(packet)
        yield hello
        fleet.give_up_after.assert_not_called()
        yield update
        raise httpx.ConnectError("given up")

    fleet.receive.side_effect = messages()
    fleet.app_of.return_value = build_fab_from_disk(APP_FOLDER)
    _node._work(west, fleet)
    fleet.give_up_after.assert_called_once_with(600)
    assert west.in_last_run
