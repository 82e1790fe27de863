"""Why a site's request failed, in a sentence, and whether trying again can help."""

import ssl
from urllib.request import getproxies, proxy_bypass

import httpx

_PASSING = {408, 429, 500, 502, 503, 504}
#: What OpenSSL makes of an answer in plain text, by its version.
_NO_TLS = {"WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG"}
_PROXY_REMEDIES = {
    403: "Many proxies allow port 443 only: have the coordinator listen there, or have this "
    "address allowed, or list its host in NO_PROXY.",
    407: "Give it a valid login, as in HTTPS_PROXY=http://USER:PASSWORD@HOST:PORT.",
}


class RunOverError(Exception):
    """The SuperLink has ended the run."""


def status_of(error: BaseException) -> int | None:
    """Return the status with which the server answered, if it did."""
    return error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None


def is_passing(error: Exception) -> bool:
    """Tell whether the same request may succeed later."""
    if status := status_of(error) or _proxy_status(error):
        return status in _PASSING
    distrusted = isinstance(_tls_cause(error), ssl.SSLCertVerificationError)
    return isinstance(error, httpx.TransportError) and not (distrusted or _lacks_tls(error))


def diagnose(error: Exception, address: str) -> str:
    """Name the cause of an error. It quotes neither a server's text nor a proxy's login."""
    if status := _proxy_status(error):
        remedy = _PROXY_REMEDIES.get(status, "")
        return f"The proxy answered {_spelt(status)} when asked for {address}. {remedy}".strip()
    if status := status_of(error):
        verdict = "" if status in _PASSING else " It is no coordinator, or a gateway is in the way."
        return f"The server at {address} answered {_spelt(status)}.{verdict}"
    if isinstance(cause := _tls_cause(error), ssl.SSLCertVerificationError):
        return (
            f"The certificate file does not vouch for the server at {address}: "
            f"{cause.verify_message.rstrip('.')}. Use the coordinator's .crt file, and a host "
            "that it was made for. A proxy that inspects TLS causes this too."
        )
    proxied = getproxies().keys() & {"https", "all"} and not proxy_bypass(address)
    way = f"{address} through the proxy" if proxied else address
    if _lacks_tls(error):
        return f"The server at {way} does not speak TLS, so it is no coordinator. Check the port."
    if isinstance(error, httpx.TimeoutException):
        return f"No answer from {way}: the line is down or too slow, or a firewall drops the calls."
    if isinstance(error, httpx.ConnectError):
        return f"Cannot connect to {way}: {error}."
    if isinstance(error, httpx.TransportError):
        return f"The connection to {way} was cut."
    return f"The server at {address} is no coordinator: its answer is not Flower's."


def _proxy_status(error: Exception) -> int | None:
    code = str(error)[:3]
    return int(code) if isinstance(error, httpx.ProxyError) and code.isdigit() else None


def _tls_cause(error: BaseException | None) -> ssl.SSLError | None:
    while error is not None and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    return error


def _lacks_tls(error: Exception) -> bool:
    cause = _tls_cause(error)
    return isinstance(error, httpx.ConnectError) and cause is not None and cause.reason in _NO_TLS


def _spelt(status: int) -> str:
    return f"{status} {httpx.codes.get_reason_phrase(status)}".strip()
