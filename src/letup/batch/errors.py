"""The causes of failed transfers, in letup's own words: a cause never holds a server's text."""

import errno
import re
from http import HTTPStatus
from typing import NamedTuple

import pycurl

from letup.batch import hints
from letup.core.http_semantics import TRANSIENT_STATUSES
from letup.core.limits.patience import NotSent, ProxyFailed
from letup.core.verdict import NOT_A_LIMIT, LoadSign, Verdict, at_most


class TransferError(NamedTuple):
    """Why a transfer failed. It is retried if `verdict` is a `FailureVerdict`.

    `hint` names the flag that would help. `unanswered` marks a final error that did not come from
    the origin.
    """

    cause: str
    verdict: Verdict = None
    hint: str | None = None
    unanswered: bool = False


_NOT_SENT = at_most(LoadSign.OVERLOAD, NotSent())
_PROXY_FAILED = at_most(LoadSign.OVERLOAD, ProxyFailed())
CUT = TransferError("the connection closed before the end of the response", NOT_A_LIMIT)
STALLED = TransferError("stalled; see --stall-timeout", NOT_A_LIMIT, hint=hints.STALLED)
TIMED_OUT = TransferError("timed out", NOT_A_LIMIT, hint=hints.TIMED_OUT)
CONNECT_TIMEOUT = TransferError("the connection attempt timed out", _NOT_SENT)

_HEADER_FLOOD = TransferError("the response's headers are too large")
_E_HTTP2, _E_HTTP2_STREAM, _E_PROXY, _E_TOO_LARGE = 16, 92, 97, 100  # not named in every pycurl
LOST = TransferError("the connection was lost", NOT_A_LIMIT)
_BY_CODE = {
    pycurl.E_COULDNT_RESOLVE_HOST: TransferError("the host's name was not found", _NOT_SENT),
    pycurl.E_COULDNT_CONNECT: TransferError("could not connect", _NOT_SENT),
    pycurl.E_SSL_CONNECT_ERROR: TransferError("the TLS handshake failed", _NOT_SENT),
    pycurl.E_OPERATION_TIMEDOUT: TIMED_OUT,
    pycurl.E_PARTIAL_FILE: CUT,
    pycurl.E_GOT_NOTHING: TransferError("the server hung up without a response", NOT_A_LIMIT),
    pycurl.E_SEND_ERROR: LOST,
    pycurl.E_RECV_ERROR: LOST,
    _E_HTTP2: LOST,
    _E_HTTP2_STREAM: LOST,
    pycurl.E_FTP_WEIRD_SERVER_REPLY: TransferError("the response is not valid HTTP", NOT_A_LIMIT),
    pycurl.E_UNSUPPORTED_PROTOCOL: TransferError("the response is not HTTP"),
    pycurl.E_URL_MALFORMAT: TransferError("the URL is not valid"),
    pycurl.E_BAD_CONTENT_ENCODING: TransferError("the response has an unknown Transfer-Encoding"),
    pycurl.E_PEER_FAILED_VERIFICATION: TransferError(
        "the certificate is not trusted; see --cacert"
    ),
    pycurl.E_SSL_CACERT_BADFILE: TransferError("the file of trusted certificates cannot be read"),
    _E_TOO_LARGE: _HEADER_FLOOD,
}
_CERTIFICATE_FAULTS = {
    "expired": "the certificate has expired",
    "subject name": "the certificate is for another host",
    "NOT_TIME_VALID": "the certificate has expired",  # this and the next are Schannel's
    "hostname": "the certificate is for another host",
}
_SOCKS_REPLIES = {
    "2": TransferError("the SOCKS proxy's rules forbid the connection"),
    "3": TransferError("the SOCKS proxy cannot reach the host's network", _NOT_SENT),
    "4": TransferError("the SOCKS proxy cannot reach the host", _NOT_SENT),
    "5": TransferError("the host refused the SOCKS proxy's connection", _NOT_SENT),
    "6": TransferError("the SOCKS proxy's connection attempt timed out", _NOT_SENT),
}
_NO_NETWORK = (errno.ENETUNREACH, errno.ENETDOWN)


def of_status(status: int) -> str:
    try:
        return f"HTTP {status} {HTTPStatus(status).phrase}"
    except ValueError:
        return f"HTTP {status}"


def _of_proxy(cause: str, verdict: Verdict = _PROXY_FAILED) -> TransferError:
    return TransferError(cause, verdict, hints.PROXY, unanswered=True)


def of_stall(curl: pycurl.Curl) -> TransferError:
    """The error of a transfer that has brought nothing for too long."""
    if curl.getinfo(pycurl.REQUEST_SIZE):
        return STALLED
    if curl.getinfo(pycurl.USED_PROXY) and not curl.getinfo(pycurl.CONNECT_TIME):
        return _of_proxy("the connection to the proxy timed out")
    return CONNECT_TIMEOUT


def _of_socks(message: str) -> TransferError:
    reply = re.search(r"SOCKS5 connection to .*\((\d)\)", message)
    if reply and reply[1] in _SOCKS_REPLIES:
        return _SOCKS_REPLIES[reply[1]]
    if re.search("auth|user|password", message, re.I):
        return _of_proxy("the SOCKS proxy rejected the login", None)
    return _of_proxy("the SOCKS proxy failed")


def of_error(code: int, message: str, curl: pycurl.Curl) -> TransferError:
    """Translates the error with which a handle's transfer ended."""
    if message.startswith("Unsupported proxy"):
        return _of_proxy("the proxy's URL is not valid", None)
    if code == pycurl.E_COULDNT_RESOLVE_PROXY:
        return _of_proxy("the proxy's name was not found")
    if code == _E_PROXY:
        return _of_socks(message)
    if code == pycurl.E_COULDNT_CONNECT:
        if curl.getinfo(pycurl.OS_ERRNO) in _NO_NETWORK:
            return TransferError("the network is unreachable", _NOT_SENT)
        if curl.getinfo(pycurl.USED_PROXY) and not curl.getinfo(pycurl.HTTP_CONNECTCODE):
            return _of_proxy("could not connect to the proxy")
    if (tunnel_status := curl.getinfo(pycurl.HTTP_CONNECTCODE)) >= 300:
        verdict = _NOT_SENT if tunnel_status in TRANSIENT_STATUSES else None
        return TransferError(f"the proxy responded with {of_status(tunnel_status)}", verdict)
    if code == pycurl.E_PEER_FAILED_VERIFICATION:
        for sign, cause in _CERTIFICATE_FAULTS.items():
            if sign in message:
                return TransferError(cause)
    if message.lower().startswith(("too large response headers", "too many response headers")):
        return _HEADER_FLOOD
    return _BY_CODE.get(code) or TransferError(f"libcurl error {code}")
