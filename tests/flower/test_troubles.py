"""What a site says and does when proxies, gateways or certificates are in its way."""

from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from network_helpers import HOST, Answering, Consortium, Relay, in_background, until
from site_helpers import ESTIMATORS

from skfedfs.flower import Coordinator, _fleet, serve
from skfedfs.flower._process import free_port
from skfedfs.sites._keys import _host

pytestmark = [pytest.mark.flower, pytest.mark.usefixtures("no_proxy")]


@pytest.fixture
def one(tmp_path, files, monkeypatch):
    """One site, which tries again without much of a wait."""
    monkeypatch.setattr(_fleet, "exponential", lambda *_, **__: iter([0.01] * 10**4))
    return Consortium(tmp_path, {"north": files["north"]})


def start(one, address):
    return in_background(serve, one.sites["north"], address, one.certificate)


def failure(one, address):
    with pytest.raises(ConnectionError) as caught:
        start(one, address).result(30)
    return str(caught.value)


@pytest.mark.parametrize(("status", "remedy"), [(403, "port 443"), (407, "HTTPS_PROXY=")])
def test_a_proxy_that_refuses_ends_the_site_at_once(one, monkeypatch, status, remedy):
    with Answering(status) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://user:secret@{proxy.address}")
        problem = failure(one, f"{HOST}:{free_port()}")
    assert problem.startswith(f"The proxy answered {status} ")
    assert remedy in problem
    assert "secret" not in problem
    assert len(proxy.times) == 1


@pytest.mark.parametrize("proxy", [f"http://user:secret/1@{HOST}:1", f"htp://secret@{HOST}:1"])
def test_a_proxy_that_is_spelt_wrong_is_named_without_its_password(one, monkeypatch, proxy):
    monkeypatch.setenv("HTTPS_PROXY", proxy)
    with pytest.raises(ValueError, match="HTTPS_PROXY has the form") as caught:
        start(one, f"{HOST}:{free_port()}").result(30)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("who", ["proxy", "server"])
def test_what_may_pass_is_tried_again_and_named_once(one, monkeypatch, who):
    passing = [408, 429, 500, 502, 503, 504]
    with Answering(*passing * 2, 404, key=one.key if who == "server" else None) as server:
        if who == "proxy":
            monkeypatch.setenv("HTTPS_PROXY", f"http://{server.address}")
        assert "answered 404 Not Found" in failure(one, server.address)
    assert len(server.times) == 13
    for line, status in zip(one.logs["north"][1:], passing, strict=True):
        assert line.startswith(f"The {who} ")
        assert f"answered {status} " in line


def test_a_site_waits_as_long_as_the_server_asks(one):
    with Answering(429, 404, key=one.key, headers=[("retry-after", "1")]) as server:
        failure(one, server.address)
    assert server.times[1] - server.times[0] >= 1


@pytest.mark.parametrize("status", [200, 403])
def test_another_web_server_is_no_coordinator(one, status):
    with Answering(status, key=one.key) as server:
        assert "is no coordinator" in failure(one, server.address)


def test_a_port_without_tls_is_named(one):
    with Answering(200) as server:
        server.finish_request = lambda near, address: (
            near.recv(2**16) and near.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        )
        assert "does not speak TLS" in failure(one, server.address)


def test_a_site_says_once_that_it_cannot_connect_and_then_joins(one):
    address = f"{HOST}:{free_port()}"
    site = start(one, address)
    until(lambda: len(one.logs["north"]) > 1)
    with Coordinator(one.public, one.key, listen=address) as boss:
        boss.fit(ESTIMATORS["forward"])
        site.result(30)
    assert one.logs["north"][1].startswith(f"Cannot connect to {address}: ")
    assert sum("Cannot connect" in line for line in one.logs["north"]) == 1


def test_a_run_goes_through_a_proxy_with_a_login(one, monkeypatch):
    with (
        Coordinator(one.public, one.key, listen=f"{HOST}:0") as boss,
        Relay(boss.address, proxy=True) as proxy,
    ):
        monkeypatch.setenv("HTTPS_PROXY", f"http://user:p%40ss@{proxy.address}")
        site = start(one, boss.address)
        boss.fit(ESTIMATORS["forward"])
        site.result(30)
    assert proxy.greetings[0].startswith(f"CONNECT {boss.address} ")
    assert "Basic dXNlcjpwQHNz" in proxy.greetings[0]  # user:p@ss
    assert list(one.results) == ["north"]


def issue(name, issuer=None, *, authority=True):
    """Return a key, its name and its certificate."""
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(name)
    signer, signer_name = issuer[:2] if issuer else (key, subject)
    days = [datetime.now(UTC) + timedelta(days) for days in (-1, 1)]
    builder = x509.CertificateBuilder(signer_name, subject, key.public_key(), 1, *days)
    builder = builder.add_extension(x509.BasicConstraints(authority, None), critical=True)
    builder = builder.add_extension(x509.SubjectAlternativeName([_host(HOST)]), critical=False)
    return key, subject, builder.sign(signer, hashes.SHA256()).public_bytes(Encoding.PEM)


@pytest.mark.parametrize("trusted", ["root", "intermediate", "own", "sibling"])
def test_any_certificate_of_the_chain_can_be_trusted_and_no_other(one, trusted):
    chain = {"root": issue("CN=root")}
    chain |= {name: issue(f"CN={name}", chain["root"]) for name in ("intermediate", "sibling")}
    key, _, own = chain["own"] = issue("CN=own", chain["intermediate"], authority=False)
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    one.key.write_bytes(secret + own + chain["intermediate"][2])
    one.certificate.write_bytes(chain[trusted][2])
    with Coordinator(one.public, one.key, listen=f"{HOST}:0", wait=30) as boss:
        if trusted == "sibling":
            assert "does not vouch for the server" in failure(one, boss.address)
        else:
            site = start(one, boss.address)
            boss.fit(ESTIMATORS["forward"])
            site.result(30)
            assert list(one.results) == ["north"]
