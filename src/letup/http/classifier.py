"""Classifies the responses and errors of any supported HTTP client."""

from collections.abc import Iterable, Iterator
from typing import Literal

from letup.core.http_semantics import KEYED_STATUS, TRANSIENT_STATUSES
from letup.core.verdict import NOT_A_LIMIT, SUCCESS, FailureVerdict, Success
from letup.errors import bad_value
from letup.http.clients.faults import Fault, fault_of
from letup.http.clients.introspection import headers_of, method_of, part, status_of
from letup.http.clients.private import SdkCall, sdk_call
from letup.http.grpc_errors import classify_grpc_error, is_grpc_error
from letup.http.outcomes import (
    error_event,
    layers,
    requests_of,
    requests_of_network_error,
    response_of,
    was_refused,
    was_unsent,
)
from letup.http.resending import KEY_HEADER, SDK_RETRY_COUNT, RequestInfo, current_request
from letup.http.statuses import classify_response
from letup.policy.validation import switch
from letup.runtime.calls import effects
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
            and a bare 503 are no refusals. An error event is one only before a `Guard.stream` has
            delivered an item.

    Raises:
        PolicyError: A switch is not a boolean, or `statuses` are not status codes.
    """

    def __init__(
        self,
        idempotent: bool = False,
        statuses: Iterable[int] = TRANSIENT_STATUSES,
        *,
        retry_refused: bool = True,
    ) -> None:
        self.idempotent = switch("idempotent", idempotent)
        self.statuses = _checked(statuses)
        self.retry_refused = switch("retry_refused", retry_refused)

    def __call__(self, outcome: object) -> FailureVerdict | Success | Literal[False]:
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
            info.retry_refused &= self.retry_refused
        for layer in layers(outcome) if isinstance(outcome, BaseException) else ():
            if (fault := fault_of(layer)) is Fault.FINAL:
                return False
            if fault is not None:
                info = info or self._describe(outcome, requests_of_network_error(outcome))
                return info.judge(NOT_A_LIMIT, unsent=was_unsent(layer, info.request))
            if is_grpc_error(layer):
                return classify_grpc_error(layer, self._describe(outcome, iter(())))
            if status_of(layer) is not None and part(layer, "headers") is not None:
                break  # a status with no headers may be an SDK's word for the network error within
        return self._classify_response(outcome, info)

    def judge_result(self, value: object) -> FailureVerdict | Success | Literal[False]:
        """Classifies a guarded function's return value. Only a response can be a failure."""
        return status_of(value) is not None and self(value)

    def _classify_response(
        self, outcome: object, info: RequestInfo | None
    ) -> FailureVerdict | Success | Literal[False]:
        response, event = response_of(outcome), None
        if isinstance(outcome, BaseException) and (response is None or response.status < 400):
            event = next(filter(None, map(error_event, layers(outcome))), None)
        if (response := event or response) is None:
            return False
        status, headers, body = response.status, response.headers, response.body
        if status == KEYED_STATUS:
            info = info or self._describe(outcome, requests_of(outcome))
        keyed = info is not None and info.keyed
        verdict = classify_response(status, headers, body, statuses=self.statuses, keyed=keyed)
        if status >= 400 or isinstance(verdict, FailureVerdict):
            info = info or self._describe(outcome, requests_of(outcome))
            refused = was_refused(outcome, response) and (not event or before_first_item.get())
            if refused and event:
                effects.withdraw_latest()  # the client saw only a 200
            if isinstance(verdict, FailureVerdict):
                return info.judge(verdict, refused=refused)
            if not info.is_harmless(not_acted=refused):
                effects.record_in_judged()  # a final error has no verdict that could say so
        return False if verdict == SUCCESS else verdict

    def _describe(self, outcome: object, requests: Iterator[object]) -> RequestInfo:
        """The first of `requests`, as a guard outside the client sees it."""
        request = next(requests, None)
        if (call := next(filter(None, map(sdk_call, layers(outcome))), None)) is None:
            headers = headers_of(request)
            key = headers.get(KEY_HEADER.lower(), "").strip()
            sdk_retried = headers.get(SDK_RETRY_COUNT, "0") != "0"
            call = SdkCall(method_of(request), key, bool(key) and sdk_retried)
        elif request is None:
            request = call
        keyed = bool(call.key) and effects.retry_keeps_key(call.key)
        return RequestInfo(
            request, call.method, keyed, self.idempotent, self.retry_refused, call.earlier_tries
        )

    def __repr__(self) -> str:
        refused = "" if self.retry_refused else ", retry_refused=False"
        return (
            f"Classifier(idempotent={self.idempotent}, statuses={sorted(self.statuses)}{refused})"
        )


def _checked(statuses: Iterable[int]) -> frozenset[int]:
    listed = list(statuses) if isinstance(statuses, Iterable) else [None]
    codes = [status for status in listed if isinstance(status, int) and 100 <= status <= 599]
    if codes != listed:
        raise bad_value("statuses", statuses, "give numbers from 100 to 599, such as {429, 503}")
    return frozenset(codes)


classify = Classifier()
"""The `Classifier` with the default settings. Give it to a guard as `on=`."""
