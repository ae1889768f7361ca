"""Classifies the responses and errors of any supported HTTP client."""

import json
from collections.abc import Iterable, Iterator
from typing import Literal

from letup.core.http_semantics import TRANSIENT_STATUSES
from letup.core.verdict import SUCCESS, Failure, Success, Transient
from letup.errors import bad_value
from letup.http.clients.aws import aws_response, is_repeatable_aws_call
from letup.http.clients.faults import MAX_WRAPPING, Fault, fault_of, is_builtin
from letup.http.clients.grpc import classify_grpc_error, is_grpc_error
from letup.http.clients.introspection import (
    error_body,
    headers_of,
    hops,
    hops_in_traceback,
    method_of,
    part,
    status_of,
)
from letup.http.dialects.response import Response
from letup.http.dialects.rules import status_of_stream_error
from letup.http.idempotency import RequestInfo, current_request
from letup.http.statuses import classify_response, is_refusal
from letup.policy.validation import switch
from letup.runtime.classify import before_first_item


class Classifier:
    """Decides which HTTP failures to retry, and whether the request is safe to send again.

    Give it to a guard as `on=`. It knows httpx, httpx2, requests, aiohttp, urllib, botocore and
    grpcio, and SDK errors that carry or were caused by one of their responses or errors.
    `letup.http.classify` is an instance with the defaults.

    Example:
        >>> import letup
        >>> guard = letup.Guard(on=Classifier(idempotent=True, statuses={429, 503}))

    Args:
        idempotent: Treat every request as safe to send again, whatever its method.
        statuses: The status codes to retry, in place of the default ones.
        retry_refused: Send any request again, even a POST with no idempotency key, if the server
            refused it without acting on it, as with a 429 or a 529. A timeout, a lost connection
            and a 500 are no refusals. An error event is one only before a `Guard.stream` has
            delivered an item.

    Raises:
        PolicyError: A switch is not a boolean, or `statuses` are not status codes.
    """

    def __init__(
        self,
        idempotent: bool = False,
        statuses: Iterable[int] = TRANSIENT_STATUSES,
        *,
        retry_refused: bool = False,
    ) -> None:
        self.idempotent = switch("idempotent", idempotent)
        self.statuses = _checked(statuses)
        self.retry_refused = switch("retry_refused", retry_refused)

    def __call__(self, outcome: object) -> Failure | Success | Literal[False]:
        """Classifies a response or an error.

        Example:
            >>> import httpx
            >>> request = httpx.Request("GET", "https://api.example.com")
            >>> classify(httpx.Response(429, headers={"Retry-After": "7"}, request=request)).after
            7.0

        Args:
            outcome: A response, an exception, or any other object.

        Returns:
            `Transient` or `Throttled` for a temporary failure, `Fatal` for an error about money,
            and otherwise a false value. A failure's `repeat` is False unless the request is known
            to be safe to send again.
        """
        if (info := current_request.get()) is not None:
            info.assume_idempotent |= self.idempotent
            info.retry_refused |= self.retry_refused
        for layer in _chain(outcome):
            fault = fault_of(layer)
            if fault is Fault.FINAL:
                return False
            if fault is not None:
                info = info or self._first_request(_requests_of_network_error(outcome))
                repeat = info.repeatable or had_no_effect(layer, info.request)
                return Transient(repeat=repeat or is_repeatable_aws_call(layer))
            if is_grpc_error(layer):
                return classify_grpc_error(layer, self.idempotent)
            if response := aws_response(layer):
                # The AWS SDKs themselves repeat any operation that was throttled.
                repeat = self.idempotent or is_repeatable_aws_call(layer) or is_refusal(response)
                return self._classify(response, keyed=False, repeat=repeat)
            if response := _stream_error(layer):
                info = info or self._first_request(_requests(outcome))
                refused = info.retry_refused and before_first_item.get() and is_refusal(response)
                return self._classify(response, info.keyed, info.repeatable or refused)
            if response := _response(layer):
                info = info or self._first_request(_requests(outcome))
                repeat = info.repeatable or is_allowed_refusal(outcome, info)
                return self._classify(response, info.keyed, repeat)
        return False

    def judge_result(self, value: object) -> Failure | Success | Literal[False]:
        """Classifies a guarded function's return value. Only a response can be a failure."""
        return status_of(value) is not None and self(value)

    def _first_request(self, requests: Iterator[object]) -> RequestInfo:
        return RequestInfo.of(next(requests, None), self.idempotent, self.retry_refused)

    def _classify(
        self, response: Response, keyed: bool, repeat: bool
    ) -> Failure | Success | Literal[False]:
        status, headers, body = response.status, response.headers, response.body
        verdict = classify_response(
            status, headers, body, statuses=self.statuses, keyed=keyed, repeat=repeat
        )
        return False if verdict == SUCCESS else verdict

    def __repr__(self) -> str:
        refused = ", retry_refused=True" if self.retry_refused else ""
        return (
            f"Classifier(idempotent={self.idempotent}, statuses={sorted(self.statuses)}{refused})"
        )


def error_status(value: object) -> int | None:
    """The status of a returned response that is no success, and `None` for any other value."""
    status = status_of(value)
    return status if status is not None and status >= 400 else None


def is_allowed_refusal(outcome: object, info: RequestInfo) -> bool:
    """Whether `retry_refused` is on, and the server refused the caller's own request."""
    if not info.retry_refused or info.method is None:
        return False
    response = next(filter(None, map(_response, _chain(outcome))), None)
    # After a redirect to a GET, the server has already acted on the POST.
    methods = {method_of(hop) for hop in _requests(outcome)}
    return response is not None and methods <= {info.method} and is_refusal(response)


def had_no_effect(error: object, request: object) -> bool:
    """Whether it is certain that no server acted on the caller's `request` (None if unknown)."""
    if fault_of(error) not in (Fault.NOT_SENT, Fault.NOT_PROCESSED):
        return False
    if is_builtin(error):
        return request is None  # a client that was sending `request` would have wrapped it
    # If the error is that of a later request, a server has answered the first with a redirect.
    return request is not None and all(
        hop is request or part(hop, "method") == "CONNECT" for hop in _requests(error)
    )


def _response(layer: object) -> Response | None:
    status = status_of(layer)
    return None if status is None else Response(status, headers_of(layer), error_body(layer))


def _stream_error(error: object) -> Response | None:
    """An error event in a stream that began with a 200, as the model SDKs raise it."""
    body = part(error, "body") if isinstance(error, BaseException) else None
    if not isinstance(body, dict) or (status_of(part(error, "response")) or 200) != 200:
        return None
    content = json.dumps({"error": body.get("error", body)}, default=str).encode()
    status = status_of_stream_error(Response(200, {}, content))
    return None if status is None else Response(status, {}, content)


def _requests(outcome: object) -> Iterator[object]:
    """Every request behind an outcome, starting with the caller's own."""
    yield from _requests_of_network_error(outcome)
    yield from (hop for layer in _chain(outcome) for hop in hops(layer))


def _requests_of_network_error(error: object) -> Iterator[object]:
    """The requests in the traceback. An error's own `request` may be that of a redirect.

    urllib never sets that attribute, so a urllib request there is the caller's own.
    """
    for layer in _chain(error):
        yield from hops_in_traceback(layer)
        if part(request := part(layer, "request"), "get_method"):
            yield request


def _chain(outcome: object) -> Iterator[object]:
    """Yields the outcome, then an error's response, then the same for each of its causes."""
    for _ in range(MAX_WRAPPING):
        yield outcome
        if not isinstance(outcome, BaseException):
            return
        yield part(outcome, "response", "value")  # `GaveUp` calls its response a value
        outcome = outcome.__cause__


def _checked(statuses: Iterable[int]) -> frozenset[int]:
    listed = list(statuses) if isinstance(statuses, Iterable) else [None]
    codes = [status for status in listed if isinstance(status, int) and 100 <= status <= 599]
    if codes != listed:
        raise bad_value("statuses", statuses, "give numbers from 100 to 599, such as {429, 503}")
    return frozenset(codes)


classify = Classifier()
"""The `Classifier` with the default settings. Give it to a guard as `on=`."""
