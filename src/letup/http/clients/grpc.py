"""Classifies the errors of grpcio, sync and async, without importing it."""

import re
from typing import Any, Literal

from letup.core.verdict import Failure, Throttled, Transient
from letup.http.clients.faults import class_names

# A lost connection has the status of a server that refuses a call. Only the details differ.
_NOT_SENT = re.compile("failed to connect to all addresses")
_CONNECTION_LOST = re.compile(
    "stream removed|socket closed|connection reset|connection timed out|broken pipe|end of tcp|eof"
    "|recvmsg|sendmsg|goaway|rst_stream|ping timeout|keepalive|cancelling all calls"
    "|transport closed|reset reason",
    re.IGNORECASE,
)
_MESSAGE_TOO_LARGE = re.compile("larger than max|metadata size exceeds")


def is_grpc_error(error: object) -> bool:
    """Whether it is a `grpc.RpcError` that has a status."""
    return (
        isinstance(error, BaseException)
        and ("grpc", "RpcError") in class_names(error)
        and hasattr(error, "code")
    )


def classify_grpc_error(error: Any, idempotent: bool) -> Failure | Literal[False]:
    """Retries UNAVAILABLE and RESOURCE_EXHAUSTED, unless the server may have begun the call.

    With `idempotent` it retries those too, and DEADLINE_EXCEEDED.
    """
    status, details = error.code().name, _read(error, "details") or ""
    kind: type[Failure]
    if status == "RESOURCE_EXHAUSTED" and not _MESSAGE_TOO_LARGE.search(details):
        kind = Throttled
    elif status in ("UNAVAILABLE", "DEADLINE_EXCEEDED"):
        kind = Transient
    else:
        return False
    lost = _CONNECTION_LOST.search(details) and not _NOT_SENT.match(details)
    begun = status == "DEADLINE_EXCEEDED" or lost or _read(error, "initial_metadata")
    repeat = idempotent or not begun
    trailers = {name: value for name, value in _read(error, "trailing_metadata") or ()}  # noqa: C416
    pushback = trailers.get("grpc-retry-pushback-ms")
    if pushback is None:
        return kind(repeat=repeat)
    if not re.fullmatch("[0-9]{1,10}", pushback):  # by gRPC's rules, this forbids a retry
        return kind(repeat=False)
    return Throttled(int(pushback) / 1000, repeat)


def _read(error: Any, method: str) -> Any:
    """An error that an interceptor made may have only some of a call's methods."""
    return getattr(error, method, lambda: None)()
