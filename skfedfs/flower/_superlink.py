"""Flower's SuperLink on a thread of this process: its state, and its Fleet API for the sites.

The Control and Runtime APIs are not served at all. They ask nobody who they are, so anyone who
reached them could register a key or start a run. The coordinator works on the state directly.
"""

import asyncio
import logging
import math
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import uvicorn
from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI, Response
from fastapi.middleware import Middleware
from flwr.app import Message
from flwr.cli.build import build_fab_from_files
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID, SUPERLINK_NODE_ID
from flwr.server.superlink.linkstate import InMemoryLinkState, LinkStateFactory
from flwr.supercore.constant import (
    FLWR_IN_MEMORY_DB_NAME,
    NOOP_FEDERATION_ID,
    NodeStatus,
    TaskType,
)
from flwr.supercore.error import http_error_translator
from flwr.supercore.fab import Fab
from flwr.supercore.object_store import ObjectStoreFactory
from flwr.supercore.protobuf.translation import ProtobufTranslationMiddleware
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.federation import NoOpFederationManager
from flwr.superlink.routers.fleet.node_auth import NodeAuthMiddleware
from flwr.superlink.routers.fleet.router import router
from starlette.middleware.base import BaseHTTPMiddleware

from skfedfs.flower._objects import assemble, split
from skfedfs.flower._session import refusal

# Above a piece of a message, and above the list of the pieces of the largest.
_MAX_REQUEST_BYTES = 2**20
#: How long a site's call for a message waits for one.
_HOLD_SECONDS = 2
#: After such a silence a site is taken for gone, so that it can be started again. One that has
#: answered in the present run may be at work.
_SILENCE_SECONDS, _WORK_SECONDS = 6, 60


class SuperLink(InMemoryLinkState):
    """The state of a SuperLink, and the grid of its run.

    It departs from Flower's in two methods. `get_message_ins` offers a message until it has a
    reply, and waits for one to offer. `activate_node` takes a site's calls for its signs of life,
    in place of heartbeats, so only the run's own timeout ends the wait for an answer.
    """

    def __init__(self) -> None:
        manager, stores = NoOpFederationManager(), ObjectStoreFactory()
        super().__init__(manager, stores.store())
        self.factory = LinkStateFactory(FLWR_IN_MEMORY_DB_NAME, manager, stores)
        self.factory.state_instance = self
        self.run_id = 0
        #: Set whenever a site may have come, gone or answered.
        self.news = threading.Event()
        self._mail: dict[int, threading.Condition] = defaultdict(
            lambda: threading.Condition(self.lock)
        )
        self._last_call: dict[int, float] = {}
        self._in_run: set[int] = set()

    def admit(self, key: bytes) -> int:
        """Let the holder of a public key connect, and return the id of its node."""
        return self.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, key, math.inf)

    def signed_on(self) -> set[int]:
        """Return the nodes that have come and not said goodbye."""
        return {node.node_id for node in self.get_node_info(statuses=[NodeStatus.ONLINE])}

    def online(self) -> set[int]:
        """Return the nodes that are connected."""
        return {node for node in self.signed_on() if self._is_heard(node)}

    def wait(self, seconds: float) -> None:
        """Return once a site has connected or sent something since the last call."""
        self.news.wait(seconds)
        self.news.clear()

    def wake_all(self) -> None:
        """End the wait of every site's call for a message."""
        with self.lock:
            for mail in self._mail.values():
                mail.notify_all()

    @contextmanager
    def running(self, app_files: Mapping[str, Any]) -> Iterator[None]:
        """Do what ``flwr run`` and ``flwr-serverapp`` do to start a run, and end it afterwards."""
        app = self.store_fab(Fab("", build_fab_from_files(dict(app_files))[0], {}))
        self.run_id = self.create_run(
            None, None, app, {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP
        )
        task = self.get_run_info(run_ids=[self.run_id])[0].primary_task_id
        assert task is not None
        self.claim_task(task)
        self.activate_task(task)
        del self.task_token_store[task]  # or a pause of this process would let the run expire
        TaskIdentity.task_id, TaskIdentity.run_id = task, self.run_id
        TaskIdentity.node_id = SUPERLINK_NODE_ID
        try:
            yield
        finally:
            self.stop_run(self.run_id)
            self._in_run.clear()
            self.wake_all()  # a site that gets no message asks whether its run goes on

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        """Store messages for their sites, and return their ids, or "" for one that is refused."""
        ids = []
        for message in messages:
            envelope, tree, objects = split(message)
            with self.lock:
                session = self.start_session(self.run_id)
                stored, missing = self.store_message_and_object_tree(envelope, tree, session)
                for key in objects.keys() & missing:
                    self.store_object(self.run_id, session, key, objects[key].deflate())
                self._mail[message.metadata.dst_node_id].notify_all()
            ids.append(tree.object_id if stored else "")
        return ids

    def pull_messages(self, ids: Iterable[str]) -> list[Message]:
        """Return the replies to these messages that have arrived in full, and forget them.

        Flower's `get_message_res` would withhold the reply of a site that has left since, as each
        does after the result.
        """
        replies = []
        with self.lock:
            signed_on = self.signed_on()
            for request in filter(None, map(self.message_ins_store.get, ids)):
                key, node = request.metadata.message_id, request.metadata.dst_node_id
                reply_key = self.message_ins_id_to_message_res_id.get(key, "")
                reply = self._reply(request, reply_key) if reply_key else None
                if reply is None and node not in signed_on:
                    reply = refusal(request, "it has left")
                if reply is not None:
                    replies.append(reply)
                    self._in_run.add(node)
                    self.delete_messages({key})
                    self.object_store.delete(key)
                    self.object_store.delete(reply_key)
        return replies

    def _reply(self, request: Message, key: str) -> Message | None:
        store = self.object_store
        try:
            return assemble(self.message_res_store[key], store.get_object_tree(key), store.get)
        except Exception:  # the objects are whatever the site has sent
            return refusal(request, "its reply is not a Flower message")

    def _is_heard(self, node: int) -> bool:
        silence = time.monotonic() - self._last_call.get(node, -math.inf)
        return silence < (_WORK_SECONDS if node in self._in_run else _SILENCE_SECONDS)

    def _unanswered(self, node: int) -> list[Message]:
        return [
            message
            for key, message in self.message_ins_store.items()
            if message.metadata.dst_node_id == node
            and key not in self.message_ins_id_to_message_res_id
        ]

    # What follows is called by the Fleet API, after it has authenticated the node.

    def get_message_ins(self, node_id: int, limit: int | None, **options: Any) -> list[Message]:
        """Return a site's unanswered messages. It calls only when it has none in hand."""
        with self.lock:
            self._last_call[node_id] = time.monotonic()
            self.news.set()
            self._mail[node_id].notify_all()  # an earlier call, whose connection was cut
            if not self._unanswered(node_id):
                self._mail[node_id].wait(_HOLD_SECONDS)
            return self._unanswered(node_id)[:limit]

    def activate_node(self, node_id: int, heartbeat_interval: float) -> bool:
        """Let a site in, unless another process is heard with its key."""
        with self.lock:
            if not self._is_heard(node_id):
                self.deactivate_node(node_id)
            if activated := super().activate_node(node_id, math.inf):
                self._last_call.pop(node_id, None)  # so it may ask again if this answer is lost
            return activated


@contextmanager
def serving(link: SuperLink, host: str, port: int, key: Path) -> Iterator[int]:
    """Serve the Fleet API with TLS and node authentication, and yield its port."""
    with ExitStack() as stack:
        for name in ("flwr", "uvicorn.error"):  # they tell of every request, and every stranger
            logger, silence = logging.getLogger(name), lambda record: False
            logger.addFilter(silence)
            stack.callback(logger.removeFilter, silence)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = stack.enter_context(socket.create_server((host, port), family=family))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each call waits 40 ms
        config = uvicorn.Config(
            _fleet_api(link),
            ssl_certfile=key,
            lifespan="off",
            ws="none",
            timeout_keep_alive=60,
            log_config=None,
        )
        config.load()
        stop: Future[None] = Future()
        work = _serve(config, listener, len(link.nodes), stop)
        thread = threading.Thread(target=asyncio.run, args=[work], daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(stop.set_result, None)
        stack.callback(link.wake_all)
        yield listener.getsockname()[1]


async def _serve(
    config: uvicorn.Config, listener: socket.socket, n_sites: int, stop: Future[None]
) -> None:
    current_default_thread_limiter().total_tokens += n_sites  # each site's wait takes a thread
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([listener])
    await asyncio.wrap_future(stop)
    # Uvicorn's own shutdown would wait for every site to hang up.
    server.servers[0].close()
    if answering := server.server_state.tasks:
        await asyncio.wait(answering, timeout=5)
    for connection in list(server.server_state.connections):
        connection.transport.abort()


def _fleet_api(link: SuperLink) -> Any:
    app = FastAPI(
        openapi_url=None,
        middleware=[
            Middleware(BaseHTTPMiddleware, dispatch=http_error_translator),
            Middleware(ProtobufTranslationMiddleware),
            Middleware(NodeAuthMiddleware),
        ],
    )
    app.state.linkstate_factory, app.state.enable_supernode_auth = link.factory, True
    app.include_router(router)

    async def guarded(scope: dict[str, Any], receive: Any, send: Any) -> None:
        length = dict(scope["headers"]).get(b"content-length", b"")
        if not scope["path"].startswith("/v1/fleet/"):
            await Response(status_code=404)(scope, receive, send)
        elif not length.isdigit() or int(length) > _MAX_REQUEST_BYTES:
            await Response(status_code=413)(scope, receive, send)
        else:
            await app(scope, receive, send)
            link.news.set()

    return guarded
