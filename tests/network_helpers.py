"""A bad network on loopback: a relay, servers that are no coordinator, and sites on threads."""

import socket
import socketserver
import ssl
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler
from unittest.mock import Mock

from skfedfs.datasets import load_file
from skfedfs.flower import Coordinator, serve
from skfedfs.sites import Policy, Site, make_coordinator_keys, make_site_keys

HOST = "127.0.0.1"


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __enter__(self):
        self.address = f"{HOST}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Clients hang up here all the time."""


class Relay(Server):
    """Passes bytes on to `target`, after `delay` seconds and at `rate` bytes a second.

    While it is `down` it closes each new connection. As a `proxy` it first expects CONNECT.
    """

    def __init__(self, target, *, cut_every=None, delay=0, rate=None, proxy=False):
        super().__init__((HOST, 0), None)
        self.port, self.cut_every = int(target.rpartition(":")[2]), cut_every
        self.delay, self.rate, self.proxy = delay, rate, proxy
        self.down, self.n_cut, self.greetings = False, 0, []
        self._sockets, self._last_cut, self._line = set(), time.monotonic(), threading.Lock()

    def cut(self):
        for end in list(self._sockets):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
                self.n_cut += 1

    def service_actions(self):
        if self.cut_every and time.monotonic() - self._last_cut >= self.cut_every:
            self._last_cut = time.monotonic()
            self.cut()

    def server_close(self):
        self.cut()
        super().server_close()

    def finish_request(self, near, address):
        if self.down:
            return
        if self.proxy:
            self.greetings.append(near.recv(2**16).decode())
            near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection((HOST, self.port)) as far:
            self._sockets.add(near)
            back = threading.Thread(target=self._pump, args=[far, near], daemon=True)
            back.start()
            self._pump(near, far)
            back.join()
            self._sockets.discard(near)

    def _pump(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(2**14):
                time.sleep(self.delay)
                if self.rate:
                    with self._line:  # all connections share it
                        time.sleep(len(data) / self.rate)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Answering(Server):
    """Gives each request the next status, and then keeps to the last. With a `key` it has TLS."""

    def __init__(self, *statuses, key=None, headers=()):
        self.times = times = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                self.rfile.read(int(self.headers.get("content-length", 0)))
                self.send_response(statuses[min(len(times), len(statuses) - 1)], "Its own words")
                times.append(time.monotonic())
                for header in [*headers, ("content-length", "15")]:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(b"<html>hi</html>")

            do_CONNECT = do_POST

            def log_message(self, *arguments):
                pass

        super().__init__((HOST, 0), Handler)
        if key:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(key)
            self.socket = context.wrap_socket(self.socket, server_side=True)


def in_background(function, *arguments):
    """Unlike an executor's, this thread does not hold up the tests if it never ends."""
    outcome = Future()

    def call():
        try:
            outcome.set_result(function(*arguments))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return outcome


class Consortium:
    """A coordinator, and for each file a site of one run, on a thread and behind its own relay."""

    def __init__(self, folder, files):
        self.key, self.certificate = make_coordinator_keys("link", [HOST], folder)
        self.public = [make_site_keys(name, folder)[1] for name in files]
        self.results, self.logs, self.sites = {}, {name: [] for name in files}, {}
        for name, file in files.items():
            site = self.sites[name] = Site(
                partial(load_file, file, "tags"),
                folder / f"{name}.key",
                Policy(peers=self.public if len(files) > 2 else []),
                once=True,
                on_result=partial(self.results.__setitem__, name),
                log=self.logs[name].append,
            )
            site.handle = Mock(wraps=site.handle)

    @contextmanager
    def running(self, **line):
        with ExitStack() as stack:
            boss = Coordinator(self.public, self.key, listen=f"{HOST}:0", wait=60)
            stack.enter_context(boss)
            self.relays = {
                name: stack.enter_context(Relay(boss.address, **line)) for name in self.sites
            }
            self.ends = {
                name: in_background(serve, site, self.relays[name].address, self.certificate)
                for name, site in self.sites.items()
            }
            yield boss
            for end in self.ends.values():
                end.result(60)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
