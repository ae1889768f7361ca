"""Classifies the errors of grpcio, sync and async, without importing it."""

import re
from typing import Any, Literal

from letup.core.verdict import FailureVerdict, LoadSign, Throttled, Transient, at_most
from letup.http.clients.faults import class_names
from letup.http.resending import RequestInfo

_NOT_SENT = re.compile("failed to connect to all addresses|DNS resolution failed|errors resolving")
_MESSAGE_TOO_LARGE = re.compile("larger than max|metadata size exceeds")


def is_grpc_error(error: object) -> bool:
    """Whether it is a `grpc.RpcError` that has a status."""
    return (
        isinstance(error, BaseException)
        and ("grpc", "RpcError") in class_names(error)
        and hasattr(error, "code")
    )


def classify_grpc_error(error: Any, info: RequestInfo) -> FailureVerdict | Literal[False]:
    """Retries a call that reached no server, or that the server refused before it began.

    Like a bare 503, any other UNAVAILABLE may come after the work. That and DEADLINE_EXCEEDED
    are retried only for a call that is idempotent.
    """
    status, details = error.code().name, _read(error, "details") or ""
    kind: type[FailureVerdict]
    if status == "RESOURCE_EXHAUSTED" and not _MESSAGE_TOO_LARGE.search(details):
        kind = Throttled
    elif status in ("UNAVAILABLE", "DEADLINE_EXCEEDED"):
        kind = Transient
    else:
        return False
    trailers = {name: value for name, value in _read(error, "trailing_metadata") or ()}  # noqa: C416
    pushback = trailers.get("grpc-retry-pushback-ms")
    refused = (kind is Throttled or pushback is not None) and not _read(error, "initial_metadata")
    unsent = status == "UNAVAILABLE" and bool(_NOT_SENT.match(details))
    failure: FailureVerdict
    if pushback is None:
        failure = kind()
    elif re.fullmatch("[0-9]{1,10}", pushback):
        failure = Throttled(int(pushback) / 1000)
    else:  # by gRPC's rules, this forbids a retry
        failure = kind(repeat=False)
    if unsent or status == "DEADLINE_EXCEEDED":
        failure = at_most(LoadSign.OVERLOAD, failure)
    return info.judge(failure, unsent=unsent, refused=refused)


def _read(error: Any, method: str) -> Any:
    """Calls a method of the error, if it has it. One that an interceptor made may not."""
    return getattr(error, method, lambda: None)()
