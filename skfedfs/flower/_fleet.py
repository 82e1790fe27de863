"""A site's connection to the coordinator: the calls of a SuperNode, made by the site's process."""

import math
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import httpx
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    PublicFormat,
    load_ssh_private_key,
)
from flwr.app import Message
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.fab_pb2 import GetFabRequest
from flwr.proto.fleet_pb2 import (
    ActivateNodeRequest,
    DeactivateNodeRequest,
    PullMessagesRequest,
    PushMessagesRequest,
)
from flwr.proto.message_pb2 import PullObjectRequest, PushObjectRequest
from flwr.proto.node_pb2 import Node
from flwr.proto.run_pb2 import GetRunRequest
from flwr.supercore.retry import RetryInvoker, exponential
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from skfedfs.flower._objects import assemble, split
from skfedfs.flower._troubles import RunOverError, diagnose, is_passing, status_of
from skfedfs.sites import FilePath

#: How long a request may make no progress.
_STALL_SECONDS = 30
_IDLE_SECONDS = 0.5
_GOODBYE_SECONDS = 2
#: A cause is named again only if it was absent for this long.
_QUIET_SECONDS = 120
_MAX_RETRY_AFTER = 60
#: The longest time between heartbeats that Flower accepts. The coordinator needs none.
_HEARTBEAT_SECONDS = 1800


class Fleet:
    """The line to one SuperLink. Each call may be repeated, and is while its trouble may pass."""

    def __init__(
        self, address: str, certificate: FilePath, node_key: bytes, log: Callable[[str], None]
    ) -> None:
        self._address, self._log = address, log
        self._key = cast(EllipticCurvePrivateKey, load_ssh_private_key(node_key, None))
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trust.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the authority need not be a root
        trust.load_verify_locations(Path(certificate))
        self._retry = RetryInvoker(
            lambda: exponential(0.05, max_delay=2),
            httpx.HTTPError,
            max_tries=None,
            max_time=None,
            should_giveup=lambda error: not is_passing(error),
            on_backoff=self._before_retry,
        )
        self._connect = partial(
            FleetHttpClient,
            f"https://{address}",
            interceptors=[NodeAuthHttpInterceptor(self._key, self._key.public_key())],
            verify=trust,
        )
        try:
            self._client = self._connect(timeout=_STALL_SECONDS, retry_invoker=self._retry)
        except (httpx.InvalidURL, ValueError):  # their text may quote the password
            raise ValueError(
                "A proxy setting of the environment cannot be read. HTTPS_PROXY has the form "
                "http://USER:PASSWORD@HOST:PORT, with a percent-encoded password, and NO_PROXY "
                "lists hosts with commas."
            ) from None
        self._node = Node()
        self._last_seen: dict[str, float] = {}

    def close(self) -> None:
        """Close the connection."""
        self._client.close()

    def give_up_after(self, seconds: float) -> None:
        """Limit how long each further call is repeated."""
        self._retry.max_time = seconds

    @contextmanager
    def joined(self) -> Iterator[None]:
        """Sign on, and sign off afterwards."""
        key = self._key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        request = ActivateNodeRequest(public_key=key, heartbeat_interval=_HEARTBEAT_SECONDS)
        self._node = Node(node_id=_call(self._client.ActivateNode, request).node_id)
        self._last_seen.clear()
        try:
            yield
        finally:
            with suppress(httpx.HTTPError), self._connect(timeout=_GOODBYE_SECONDS) as once:
                _call(once.DeactivateNode, DeactivateNodeRequest(node_id=self._node.node_id))

    def receive(self, run: int | None = None) -> Message:
        """Wait for the next message, of `run` if one is given."""
        while True:
            asked = time.monotonic()
            found = _call(self._client.PullMessages, PullMessagesRequest(node=self._node))
            if found.messages_list:
                envelope = message_from_proto(found.messages_list[0])
                if run not in (None, envelope.metadata.run_id):
                    raise RunOverError  # this message will be offered again
                fetch = partial(self._fetch, envelope.metadata.run_id)
                if message := assemble(envelope, found.message_object_trees[0], fetch):
                    return message
            elif run is not None:
                self._describe(run)
            time.sleep(max(0, asked + _IDLE_SECONDS - time.monotonic()))  # if it did not wait

    def send(self, reply: Message) -> None:
        """Bring a reply to the SuperLink."""
        envelope, tree, objects = split(reply)
        offer = PushMessagesRequest(
            node=self._node, messages_list=[message_to_proto(envelope)], message_object_trees=[tree]
        )

        def push(session: str, key: str) -> bool:
            request = PushObjectRequest(node=self._node, run_id=reply.metadata.run_id)
            request.session_id, request.object_id = session, key
            request.object_content = objects[key].deflate()
            return _in_run(self._client.PushObject, request).stored

        # An object is declined if it has arrived before, or after a long pause. Offering the
        # envelope again shows which ones are really missing.
        while True:
            taken = _in_run(self._client.PushMessages, offer)
            if all(push(taken.session_id, key) for key in taken.objects_to_push if key in objects):
                return

    def app_of(self, run: int) -> bytes:
        """Return the app bundle that a run was started with."""
        request = GetFabRequest(node=self._node, hash_str=self._describe(run).fab_hash, run_id=run)
        return _in_run(self._client.GetFab, request).fab.content

    def _describe(self, run: int) -> Any:
        return _in_run(self._client.GetRun, GetRunRequest(node=self._node, run_id=run)).run

    def _fetch(self, run: int, key: str) -> bytes:
        request = PullObjectRequest(node=self._node, run_id=run, object_id=key)
        return _in_run(self._client.PullObject, request).object_content

    def _before_retry(self, attempt: Any) -> None:
        """Name each cause once, and wait as long as the server asks."""
        error, now = attempt.exception, time.monotonic()
        cause = diagnose(error, self._address)
        if now - self._last_seen.get(cause, -math.inf) > _QUIET_SECONDS:
            self._log(f"{cause} Trying again.")
        self._last_seen[cause] = now
        if status_of(error) and (wish := error.response.headers.get("retry-after", "")).isdecimal():
            attempt.actual_wait += min(float(wish), _MAX_RETRY_AFTER)


def _call(method: Callable[[Any], Any], request: Any) -> Any:
    """Make a call, which raises nothing but an `httpx.HTTPError`."""
    try:
        try:
            return method(request)
        except httpx.HTTPStatusError as error:
            if status_of(error) != httpx.codes.UNAUTHORIZED:
                raise
        return method(request)  # the signature may have gone stale in a pause of either party
    except ValueError as error:
        raise httpx.DecodingError(str(error)) from None


def _in_run(method: Callable[[Any], Any], request: Any) -> Any:
    """Make a call that Flower allows only while a run goes on."""
    try:
        return _call(method, request)
    except httpx.HTTPStatusError as error:
        from_flower = error.response.headers.get("content-type") == "application/json"
        if status_of(error) == httpx.codes.FORBIDDEN and from_flower:
            raise RunOverError from None
        raise
