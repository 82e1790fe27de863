"""What a site holds to, whatever the coordinator sends."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from site_helpers import COLUMNS, ESTIMATORS, TAGS, write_files
from sklearn.base import clone

from skfedfs import MLkNN, __version__
from skfedfs._config import to_config
from skfedfs.datasets import load_file
from skfedfs.federation import ClientError, DifferentialPrivacy, Federation, Paillier, SecureSum
from skfedfs.federation.engine._packet import Packet
from skfedfs.federation.engine._participant import Participant
from skfedfs.flower._wire import decode, encode
from skfedfs.sites import _limits
from skfedfs.sites._keys import make_site_keys
from skfedfs.sites._ledger import PrivacyLedger
from skfedfs.sites._policy import Policy
from skfedfs.sites._refusal import RefusedError
from skfedfs.sites._site import PROTOCOL, Memory, Site

pytestmark = pytest.mark.filterwarnings("ignore:.*noise")
BUDGET = {"max_epsilon": 2.5, "max_delta": 1e-4}


def forward(**parts):
    return clone(ESTIMATORS["forward"]).set_params(federation=Federation(**parts))


def describe(estimator, **changes):
    config = estimator if isinstance(estimator, dict) else to_config(estimator)
    header = {"step": "describe", "protocol": PROTOCOL, "skfedfs": __version__}
    return Packet(header | {"estimator": config} | changes)


def hello(memory, **changes):
    sites = {"north": memory.notes["nonce"], "south": "1", "west": "2"}
    job = {"features": COLUMNS, "labels": TAGS, "multiclass": False, "seed": 0, "sites": sites}
    job |= {"groups": None, "lacking": {}}
    return Packet({"step": "hello", "round": 0, "job": job | changes})


@pytest.mark.parametrize(
    ("policy", "estimator", "problem"),
    [
        ({"methods": ["agfdo"]}, forward(), "allows agfdo, but not forward"),
        ({"min_rows": 102}, forward(), "fewer than the 102 rows"),
        ({"secure_sum": True}, forward(), "requires a secure sum"),
        ({"noise": True}, forward(encryption=SecureSum()), "requires privacy noise"),
        (BUDGET, forward(), "requires privacy noise"),
        (
            BUDGET,
            forward(privacy=DifferentialPrivacy(3, 1e-4)),
            "needs epsilon 3, .* epsilon 2.5 is left",
        ),
        (BUDGET, forward(privacy=DifferentialPrivacy(2, 0.01)), "would make 3.* at delta 0.0001"),
        (BUDGET | {"max_delta": 0}, forward(privacy=DifferentialPrivacy()), "allows none"),
        ({}, forward(privacy=DifferentialPrivacy(test_seed=0)), "test_seed"),
        ({}, forward(privacy=DifferentialPrivacy(float("nan"))), "epsilon"),
        ({}, forward(privacy=DifferentialPrivacy(-1)), "epsilon"),
        ({}, forward(faults={"north": "anything"}), "[Ff]ault"),
        ({}, forward(encryption=Paillier()), "key holder"),
        ({}, MLkNN(), "not one of skfedfs's federated"),
        ({}, {"class": "Popen", "params": {}}, "no skfedfs class"),
    ],
)
def test_a_run_is_refused_before_anything_is_told(network, policy, estimator, problem):
    site, memory = network(policy).sites["north"], Memory()
    with pytest.raises(RefusedError, match=problem):
        site.handle(describe(estimator), memory)
    for step in ("hello", "update", "keys", "result"):
        with pytest.raises(RefusedError, match="not accepted"):
            site.handle(Packet({"step": step, "round": 1}), memory)
    [entry] = site.ledger.runs()
    assert (entry["outcome"], entry["released"], "told" in entry) == ("refused", False, False)


def test_another_version_is_refused(network):
    with pytest.raises(RefusedError, match="same version"):
        network().sites["north"].handle(describe(forward(), skfedfs="0"), Memory())


def test_the_job_cannot_change_or_start_again(network):
    site, memory = network().sites["north"], Memory()
    site.handle(describe(forward()), memory)
    with pytest.raises(RefusedError, match="not accepted a job"):
        site.handle(Packet({"step": "update", "round": 1}), memory)
    with pytest.raises(RefusedError, match="not for this run"):
        site.handle(hello(memory, sites={"north": "an old nonce"}), memory)
    with pytest.raises(RefusedError, match="malformed"):
        site.handle(hello(memory, features=["sensor_0", "sensor_0"]), memory)
    assert site.handle(hello(memory), memory).header == {"n_rows": 101}
    with pytest.raises(RefusedError, match="cannot change"):
        site.handle(hello(memory, seed=1), memory)
    with pytest.raises(RefusedError, match="cannot start again"):
        site.handle(describe(forward()), memory)


def test_a_job_that_cannot_fit_in_memory_is_refused(network):
    site, memory = network().sites["north"], Memory()
    site.handle(describe(clone(ESTIMATORS["afc"]).set_params(hidden_layer_size=10**12)), memory)
    with pytest.raises(RefusedError, match="MemoryError"):
        site.handle(hello(memory), memory)


def test_the_budget_is_charged_first_and_remembered(network, monkeypatch):
    net, seen, update = network(BUDGET), [], Participant._update

    def watch(participant, request, number):
        seen.append(PrivacyLedger(net.folder / f"{participant.name}.ledger").spent().epsilon(1e-5))
        return update(participant, request, number)

    monkeypatch.setattr(Participant, "_update", watch)
    net.fit(forward(privacy=DifferentialPrivacy(1, 1e-5)), label_names=TAGS)
    assert seen == pytest.approx([1] * len(seen)) != []
    net.fit(forward(privacy=DifferentialPrivacy(1, mechanism="laplace")), label_names=TAGS)

    old = net.sites["west"]
    net.sites["west"] = Site(old.data, net.folder / "west.key", old.policy)
    assert net.sites["west"].ledger.spent().epsilon(1e-5) == pytest.approx(2)
    with pytest.raises(ClientError, match=r"'west': refused: the run needs epsilon 2, which"):
        net.fit(forward(privacy=DifferentialPrivacy(2)), label_names=TAGS)
    assert net.fit(forward(privacy=DifferentialPrivacy(0.5)), label_names=TAGS).n_iter_ > 0


def test_nothing_is_sent_if_the_ledger_cannot_be_written(network, monkeypatch):
    append = PrivacyLedger._append

    def full(self, line):
        if "sent" in line:
            raise OSError("No space left on device")
        append(self, line)

    net = network(BUDGET)
    monkeypatch.setattr(PrivacyLedger, "_append", full)
    with pytest.raises(ClientError, match="OSError"):
        net.fit(forward(privacy=DifferentialPrivacy()), label_names=TAGS)
    assert not any(decode(r.content).arrays for _, r in net.received if r.has_content())


def test_a_state_that_was_turned_back_releases_nothing_again(network):
    net, states = network(BUDGET), []

    def turn_back(name, message):
        if name == "west" and "parts" in decode(message.content).header:
            states.append(net.contexts[name].state)
            net.contexts[name].state = states[0]

    net.on_the_way = turn_back
    estimator = clone(ESTIMATORS["afc"]).set_params(
        federation=Federation(privacy=DifferentialPrivacy())
    )
    with pytest.raises(ClientError, match=r"'west' .* does not match this site's ledger"):
        net.fit(estimator, label_names=TAGS)


def test_runs_at_the_same_time_cannot_overspend(tmp_path):
    def spend(run):
        try:
            policy = Policy(max_epsilon=0.3, max_delta=0)
            ledger = PrivacyLedger(tmp_path / "ledger")
            ledger.begin(str(run), {})
            ledger.charge(str(run), (0.1, 0.0), policy)
        except RefusedError:
            return False
        return True

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(spend, range(16))) == 3
    assert PrivacyLedger(tmp_path / "ledger").spent().epsilon(0) == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (None, "damaged"),
        ({"version": 3}, "Upgrade"),
        ({"runs": [{"run": "a", "messages": 1, "epsilon": -5, "delta": 0}]}, "damaged"),
        ({"runs": [{"run": "a", "messages": 1, "epsilon": float("nan"), "delta": 0}]}, "damaged"),
    ],
)
def test_a_ledger_that_cannot_be_read_stops_the_site(network, tmp_path, change, problem):
    ledger = {"format": "skfedfs-ledger", "version": 1, "runs": []}
    (tmp_path / "north.ledger").write_text(json.dumps(ledger | change) if change else "")
    with pytest.raises(ValueError, match=problem):
        network()


def test_noise_is_shared_only_with_pinned_peers(network):
    net = network(BUDGET)

    def shared(**options):
        return forward(privacy=DifferentialPrivacy(0.5, **options), encryption=SecureSum())

    assert net.fit(shared(), label_names=TAGS).privacy_spent_.contributors == 3
    for policy, most in [({"peers": net.public, "max_contributors": 2}, 2), ({}, 1)]:
        for name in net.sites if not policy else ["west"]:  # all pin their peers, or none does
            own = Policy(**BUDGET, **policy)
            net.sites[name] = Site(net.sites[name].data, net.folder / f"{name}.key", own)
        with pytest.raises(ClientError, match=f"split among 3 sites.*min_contributors={most}"):
            net.fit(shared(min_contributors=3), label_names=TAGS)
        assert net.fit(shared(), label_names=TAGS).privacy_spent_.contributors == most


@pytest.mark.filterwarnings("ignore:Client .* failed")
def test_min_peers_counts_the_smallest_total_that_could_be_revealed(network, tmp_path):
    files = write_files(tmp_path, dict.fromkeys("abcd", 20))
    net = network({"secure_sum": True, "min_peers": 3}, files)
    with pytest.raises(ClientError, match=r"needs 3 peers .* could reveal one with 2"):
        net.fit(forward(encryption=SecureSum(), on_client_error="skip"))
    for scheme, on_error in [(SecureSum(), "raise"), (SecureSum(threshold=1), "skip")]:
        fitted = net.fit(forward(encryption=scheme, on_client_error=on_error))
        assert fitted.history_[0]["clients"] == [*"abcd"]


def test_a_peer_with_another_key_is_noticed(network, tmp_path):
    net = network({"secure_sum": True})
    (tmp_path / "other").mkdir()
    net.sites["west"] = Site(net.sites["west"].data, make_site_keys("west", tmp_path / "other")[0])
    with pytest.raises(ClientError, match="keys of 'west' are not signed by its pinned key"):
        net.fit(forward(encryption=SecureSum()))
    sent = {name for _, r in net.received if r.has_content() for name in decode(r.content).arrays}
    assert sent
    assert not any("masked" in name for name in sent)


def test_peers_that_were_told_different_jobs_notice(network):
    def other_seed(name, message):
        packet = decode(message.content)
        if name == "west" and "job" in packet.header:
            packet.header["job"]["seed"] += 1
            message.content = encode(packet)

    net = network()
    net.on_the_way = other_seed
    with pytest.raises(ClientError, match="not signed by its pinned key for this run"):
        net.fit(forward(encryption=SecureSum()))


def test_peers_are_found_beside_the_policy(tmp_path):
    for name in "abc":
        make_site_keys(name, tmp_path)
    (tmp_path / "policy.toml").write_text('\ufeffpeers = ["a.pub", "b.pub", "c.pub"]', "utf-8")
    policy = Policy.read(tmp_path / "policy.toml")
    assert list(policy.pins("a")) == ["b", "c"]
    with pytest.raises(ValueError, match="needs 3 peers, but pins 2"):
        clone(policy).set_params(min_peers=3).pins("a")
    with pytest.raises(ValueError, match="relies on more sites"):
        clone(policy).set_params(max_contributors=4).pins("a")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("max_epsilom = 1", "'max_epsilom' is no setting. Use max_epsilon"),
        ("max_epsilon = 1", "both max_epsilon and max_delta"),
        ("max_epsilon = nan\nmax_delta = 0", "max_epsilon"),
        ('secure_sum = "no"', "secure_sum"),
        ("min_rows = true", "min_rows"),
        ('methods = ["forwards"]', "methods must list"),
        ('methods = "forward"', "methods"),
        ("peers = [1]", "paths"),
        ("min_peers = 5", "without secure_sum"),
        ("max_contributors = 1", "without noise"),
        ("noise", "line 1|end of document"),
    ],
)
def test_a_policy_with_a_mistake_is_not_used(tmp_path, text, problem):
    (tmp_path / "policy.toml").write_text(text)
    with pytest.raises(ValueError, match=f"policy.toml cannot be used: .*({problem})"):
        Policy.read(tmp_path / "policy.toml")


def test_accepting_a_private_job_does_not_turn_on_a_sparse_files_rows(tmp_path, monkeypatch):
    make_site_keys("north", tmp_path)
    estimator = clone(ESTIMATORS["afc"]).set_params(
        federation=Federation(privacy=DifferentialPrivacy())
    )
    needed = []
    monkeypatch.setattr(_limits, "require_memory", lambda n_bytes, advice: needed.append(n_bytes))
    for last in ("1 1:1", "1 1:1 2:1 9:1"):
        (tmp_path / "rows.svm").write_text("0 1:1\n" * 20 + last)
        site, memory = Site(load_file(tmp_path / "rows.svm"), tmp_path / "north.key"), Memory()
        site.handle(describe(estimator), memory)
        with pytest.raises(RefusedError, match="ValueError"):
            site.handle(hello(memory, features=["x1", "X9"], labels=["y0", "y1"]), memory)
        site.handle(hello(memory, features=["x1", "x2", "x9"], labels=["y0", "y1"]), memory)
    assert len(set(needed)) == 1 < len(needed)
    assert needed[0] > 0
