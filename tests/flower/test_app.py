"""The app for a stock SuperLink: what it asks of Flower, and how it copes with lost messages."""

import ast
from importlib import import_module
from pathlib import Path

import pytest
from flwr.app import Context, Error, Message, RecordDict
from flwr.common.constant import ErrorCode
from site_helpers import ESTIMATORS, TAGS, assert_same_fit, searching, study, using

from skfedfs import flower
from skfedfs.federation import DifferentialPrivacy
from skfedfs.flower import _app, _runtime, _session
from skfedfs.io import load_pipeline
from skfedfs.sites import Job, save_job

UNAVAILABLE = (
    ErrorCode.MESSAGE_UNAVAILABLE,
    ErrorCode.REPLY_MESSAGE_UNAVAILABLE,
    ErrorCode.NODE_UNAVAILABLE,
)


def test_the_app_loads_and_uses_public_names_only():
    """Flower's public names are those that `__all__` reaches from its top."""
    files, used = [flower.__name__, _app.__name__], set()
    for module in files:
        tree = ast.parse(Path(import_module(module).__file__).read_text(encoding="utf-8"))
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and node.attr.startswith("_"):
                own = ast.unparse(node.value) in ("self", "super()")
                assert own or node.attr in ("__name__", "__file__", "__cause__", "__context__")
            elif isinstance(node, ast.Import):
                used |= {(alias.name, None) for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                used |= {(node.module, alias.name) for alias in node.names}
                loaded = node in tree.body or module == _app.__name__
                if loaded and node.module.startswith(flower.__name__) and node.module not in files:
                    files.append(node.module)
    assert {("flwr.app", "ConfigRecord"), ("flwr.serverapp", "ServerApp")} <= used
    for module, name in used:
        if module.startswith("flwr"):
            assert module.removeprefix("flwr.") in import_module("flwr").__all__
            assert name in import_module(module).__all__


def test_the_codes_of_errors_are_flowers():
    assert _runtime._UNAVAILABLE == UNAVAILABLE
    assert _session._RAISED == ErrorCode.CLIENT_APP_RAISED_EXCEPTION


@pytest.mark.filterwarnings("ignore:.*noise")
@pytest.mark.parametrize("lost", ["request", "reply", *UNAVAILABLE])
def test_a_request_is_sent_again_and_answered_once(network, monkeypatch, lost):
    """West's first copy of each request or reply is lost, in silence or with Flower's error."""
    monkeypatch.setattr(_runtime, "_PING_SECONDS", 0)
    net, numbers = network(), set()
    push = net.push_messages

    def pushing(messages):
        [message] = messages
        number = message.metadata.group_id
        loses = net.nodes[message.metadata.dst_node_id] == "west" and number not in numbers
        net.on_the_way = lambda name, message: not (loses and lost == "request")
        [key] = push(messages)
        if loses:
            numbers.add(number)
            net._replies.pop(key, None)
            if lost in UNAVAILABLE:
                net._replies[key] = Message(Error(lost, "gone"), reply_to=message)
        return [key]

    net.push_messages = pushing
    private = using(ESTIMATORS["forward"], privacy=DifferentialPrivacy(2), timeout=30)
    fitted = net.fit(private, label_names=TAGS)
    assert_same_fit(net.results["west"], fitted)
    assert net.epsilons() == pytest.approx([2] * 3)
    assert [site.ledger.runs()[-1]["messages"] for site in net.sites.values()] == [len(numbers)] * 3
    copies = {number: [] for number in numbers}
    for name, reply in net.received:
        if name == "west" and reply.content:
            copies[reply.metadata.group_id].append(reply.content)
    for first, *others in copies.values():  # noise and all
        assert others == [first] * (lost != "request")


def test_pings_do_not_pile_up_at_a_busy_site(network, monkeypatch):
    monkeypatch.setattr(_runtime, "_PING_SECONDS", 0.02)
    net, kinds = network(), []
    net.on_the_way = lambda name, m: name != "west" or bool(kinds.append(m.metadata.message_type))
    with pytest.raises(Exception, match="no answer within"):
        net.fit(using(ESTIMATORS["forward"], timeout=0.7))
    assert kinds == ["query"] + ["query.ping"] * (len(kinds) - 1)
    assert len(kinds) <= 7


def run_server_app(net, folder, job):
    save_job(job, folder / "job.json")
    config = {"job": str(folder / "job.json"), "output": str(folder / "study.json"), "sites": 3}
    net.get_node_ids = lambda: list(net.nodes)
    net.start_run()
    _app.server_app(net, Context(0, 0, {}, RecordDict(), config))


def test_the_server_app_writes_the_report_of_its_job(network, tmp_path):
    report = tmp_path / "study.html"
    run_server_app(
        network(), tmp_path, Job(searching(study("select", "model")), report=str(report))
    )
    best = load_pipeline(tmp_path / "study.json").best_estimator_
    assert all(name in report.read_text("utf-8") for name in best[0].get_feature_names_out())


def test_a_report_that_cannot_be_written_is_refused_before_any_site_is_asked(network, tmp_path):
    net, search = network(), searching(study("select", "model"))
    with pytest.raises(ValueError, match="folder of the job's report"):
        run_server_app(net, tmp_path, Job(search, report=str(tmp_path / "absent" / "study.html")))
    with pytest.raises(ValueError, match="only a search"):
        run_server_app(net, tmp_path, Job(ESTIMATORS["forward"], report="study.html"))
    assert not net.sent
