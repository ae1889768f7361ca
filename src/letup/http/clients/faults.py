"""Finds out from a client's network error how far the request got.

Classes are matched by name, so that no client is imported, and so that httpx and httpx2, whose
classes are unrelated, share their rows.
"""

import errno
import re
from collections.abc import Iterator
from enum import Enum, auto

from letup.core.http_semantics import TRANSIENT_STATUSES
from letup.http.clients.private import raised_while_connecting

MAX_WRAPPING = 32
"""How many errors, wrapped one in another, are examined."""


class Fault(Enum):
    """The kind of a network error. If the errors that it wraps differ, the first kind applies."""

    FINAL = auto()
    """Permanent, such as a bad certificate."""
    NOT_SENT = auto()
    """Temporary, and the request was certainly not sent."""
    NOT_PROCESSED = auto()
    """Temporary, and the server guarantees that it did not process the request."""
    OUTCOME_UNKNOWN = auto()
    """Temporary, but the server may have acted on the request."""


_HTTPX = {
    Fault.NOT_SENT: "ConnectError ConnectTimeout PoolTimeout ProxyError",
    Fault.OUTCOME_UNKNOWN: "TransportError",
    Fault.FINAL: "UnsupportedProtocol LocalProtocolError",
}
_PACKAGES = {
    "httpx": _HTTPX,
    "httpx2": _HTTPX,
    "requests": {
        Fault.NOT_SENT: "ConnectTimeout",
        Fault.OUTCOME_UNKNOWN: "ConnectionError Timeout ChunkedEncodingError",
    },
    "urllib3": {
        Fault.NOT_SENT: "ConnectTimeoutError",
        Fault.OUTCOME_UNKNOWN: "ProtocolError ProxyError SSLError TimeoutError",
        Fault.FINAL: "CertificateError",
    },
    "aiohttp": {
        Fault.NOT_SENT: "ClientConnectorError ConnectionTimeoutError ClientHttpProxyError",
        Fault.OUTCOME_UNKNOWN: "ClientConnectionError ClientPayloadError HttpProcessingError",
        Fault.FINAL: "ClientConnectorCertificateError ServerFingerprintMismatch",
    },
    "botocore": {
        Fault.NOT_SENT: "EndpointConnectionError ConnectTimeoutError ProxyConnectionError",
        Fault.OUTCOME_UNKNOWN: "SSLError HTTPClientError IncompleteReadError",
    },
    "urllib": {Fault.OUTCOME_UNKNOWN: "ContentTooShortError"},
    "http": {Fault.OUTCOME_UNKNOWN: "BadStatusLine IncompleteRead"},
    "socket": {Fault.NOT_SENT: "gaierror"},
    "ssl": {Fault.OUTCOME_UNKNOWN: "SSLError", Fault.FINAL: "SSLCertVerificationError"},
    "builtins": {
        Fault.NOT_SENT: "ConnectionRefusedError",
        Fault.OUTCOME_UNKNOWN: "ConnectionError TimeoutError",
    },
    "letup": {Fault.FINAL: "CircuitOpen DeadlineExceeded"},
}
_FAULTS = {
    (package, name): fault
    for package, rows in _PACKAGES.items()
    for fault, names in rows.items()
    for name in names.split()
}
_WRAPPERS = {
    ("urllib", "URLError"),
    ("urllib3", "MaxRetryError"),
    ("aiohttp", "ClientResponseError"),
}
_NO_ROUTE = {errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH}
# Only the message, after these words, holds the status with which a proxy refused a tunnel.
_TUNNEL_REFUSALS = {
    "ProxyError": "",
    "ClientHttpProxyError": "",
    "OSError": "Tunnel connection failed: ",
}
_BY_MESSAGE = {
    "RemoteProtocolError": (
        r"StreamReset.*error_code[:=](7\b|.*REFUSED_STREAM)",
        Fault.NOT_PROCESSED,
    ),
    # A compressed body whose end is marked only by the closing of the connection.
    "DecodingError": ("data is incomplete", Fault.OUTCOME_UNKNOWN),
}


def fault_of(error: object) -> Fault | None:
    """The kind of a network error, or None for anything else."""
    if not isinstance(error, BaseException):
        return None
    if _own_fault(error) is None and _WRAPPERS.isdisjoint(class_names(error)):
        return None
    # The outermost class is often vague: `requests.ConnectionError` stands for all three.
    layers = list(_layers(error))
    faults = {_own_fault(layer) for layer in layers}
    client_faults = {_own_fault(layer) for layer in layers if not is_builtin(layer)} - {None}
    if client_faults == {Fault.OUTCOME_UNKNOWN}:
        faults.discard(Fault.NOT_SENT)
    fault = next((each for each in Fault if each in faults), None)
    if fault is Fault.OUTCOME_UNKNOWN and any(map(raised_while_connecting, layers)):
        return Fault.NOT_SENT
    return fault


def is_builtin(error: object) -> bool:
    """Whether it is Python's own error, not a client's, and so may be about any socket."""
    return type(error).__module__ in ("builtins", "socket")


def class_names(error: BaseException) -> list[tuple[str, str]]:
    """The package and the name of an error's class, and of each of its bases."""
    return [(base.__module__.partition(".")[0], base.__name__) for base in type(error).__mro__]


def _own_fault(error: BaseException) -> Fault | None:
    classes = class_names(error)
    prefix = _TUNNEL_REFUSALS.get(type(error).__name__)
    if prefix is not None and (refusal := re.match(rf"{prefix}([45][0-9][0-9])\b", str(error))):
        return Fault.NOT_SENT if int(refusal[1]) in TRANSIENT_STATUSES else Fault.FINAL
    if ("ssl", "SSLError") in classes and re.search("CERTIFICATE|UNKNOWN_CA", str(error)):
        return Fault.FINAL
    pattern, fault_if_found = _BY_MESSAGE.get(type(error).__name__, (None, None))
    if pattern is not None and re.search(pattern, str(error)):
        return fault_if_found
    fault = next((_FAULTS[name] for name in classes if name in _FAULTS), None)
    if fault is None and isinstance(error, OSError) and error.errno in _NO_ROUTE:
        return Fault.OUTCOME_UNKNOWN
    return fault


def _layers(error: BaseException) -> Iterator[BaseException]:
    """The error and those that it wraps. `__context__` may be some earlier, unrelated failure."""
    found = [error]
    for layer in found:
        yield layer
        keywords = getattr(layer, "kwargs", None)  # where botocore keeps the error that it wraps
        wrapped = keywords.get("error") if isinstance(keywords, dict) else None
        for inner in (*layer.args, getattr(layer, "reason", None), wrapped, layer.__cause__):
            if isinstance(inner, BaseException) and inner not in found:
                found.append(inner)
        del found[MAX_WRAPPING:]
