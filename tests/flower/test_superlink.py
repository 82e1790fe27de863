"""What the coordinator relies on in the SuperLink's state, with no server around it."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from flwr.app import Message, MessageType

from skfedfs.federation import Packet
from skfedfs.flower import APP_FOLDER, _superlink, _wire
from skfedfs.flower._objects import split
from skfedfs.flower._superlink import SuperLink
from skfedfs.flower._wire import encode

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
APP = {"pyproject.toml": APP_FOLDER / "pyproject.toml"}


@pytest.fixture
def link(monkeypatch):
    monkeypatch.setattr(_superlink, "_HOLD_SECONDS", 60)
    link = SuperLink()
    link.node = link.admit(b"key")
    link.activate_node(link.node, 30)
    yield link
    link.wake_all()


def send(link):
    message = Message(encode(Packet({"step": "hello"})), link.node, MessageType.QUERY)
    return link.push_messages([message]), message


def waiting(link, pool):
    """Start a site's call for a message, and return once it waits."""
    link.news.clear()
    call = pool.submit(link.get_message_ins, link.node, 1)
    assert link.news.wait(60)
    with link.lock:
        return call


def offered(call):
    return [message.metadata.message_id for message in call]


def test_a_message_goes_at_once_to_the_latest_call_of_its_site(link):
    with ThreadPoolExecutor(2) as pool, link.running(APP):
        dropped, latest = waiting(link, pool), waiting(link, pool)
        assert dropped.result(30) == []
        ids, _ = send(link)
        assert offered(latest.result(30)) == ids


def test_a_message_is_offered_until_it_has_a_reply(link):
    with link.running(APP):
        (first, message), (second, _) = send(link), send(link)
        assert [offered(link.get_message_ins(link.node, 1)) for _ in range(2)] == [first] * 2
        link.store_message_res(split(Message(encode(Packet()), reply_to=message))[0])
        assert offered(link.get_message_ins(link.node, 1)) == second


def test_a_key_is_kept_for_its_holder_longer_once_that_works_in_a_run(link):
    def lets_in_after(silence):
        link._last_call[link.node] = time.monotonic() - silence
        return link.activate_node(link.node, 30)

    assert (lets_in_after(3), lets_in_after(7)) == (False, True)
    with link.running(APP):
        ids, message = send(link)
        envelope, tree, _ = split(Message(encode(Packet()), reply_to=message))
        link.store_message_and_object_tree(envelope, tree, link.start_session(link.run_id))
        assert link.pull_messages(ids)
        assert (lets_in_after(50), lets_in_after(61)) == (False, True)
    assert lets_in_after(7)


def test_a_site_that_has_left_gets_an_error_for_an_answer(link):
    with link.running(APP):
        ids, _ = send(link)
        assert link.pull_messages(ids) == []
        link.deactivate_node(link.node)
        [reply] = link.pull_messages(ids)
    assert reply.has_error()
    assert [reply.metadata.reply_to_message_id] == ids


@pytest.mark.parametrize("whole", [True, False])
def test_a_reply_in_parts_counts_once_all_are_there(link, whole, monkeypatch):
    monkeypatch.setattr(_wire, "PIECE_BYTES", 8)
    with link.running(APP):
        ids, message = send(link)
        reply = Message(encode(Packet({"n_rows": 3})), reply_to=message)
        envelope, tree, objects = split(reply)
        if not whole:  # its tree leaves a part out
            del objects[tree.children[0].children.pop().object_id]
        session = link.start_session(link.run_id)
        link.store_message_and_object_tree(envelope, tree, session)
        for key, part in objects.items():
            assert link.pull_messages(ids) == []
            assert link.store_object(link.run_id, session, key, part.deflate())
        [found] = link.pull_messages(ids)
    assert (found.content == reply.content) if whole else found.has_error()


def test_a_run_leaves_nothing(link):
    with link.running(APP):
        send(link)
    assert len(link.object_store) == link.num_message_ins() == 0
    assert link.get_run_status({link.run_id})[link.run_id].status == "finished"
