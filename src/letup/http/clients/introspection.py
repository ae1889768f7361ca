"""Reads the requests and responses of any supported client, without importing it."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from letup.http.clients import private

MAX_ERROR_BODY = 64 * 1024
BODY_ATTRIBUTE = "_letup_body_start"
"""Holds what an adapter has read ahead, and whether that is the whole body."""


def part(message: object, *names: str) -> Any:
    """The first of these attributes that is not None. `message` may be any object."""
    for name in names:
        try:
            value = getattr(message, name, None)
        except Exception:  # a property may raise anything; httpx's do when they are unset
            continue
        if value is not None:
            return value
    return None


def status_of(response: object) -> int | None:
    """The status code of a response, or of an error that stands for one. Otherwise None."""
    status = part(response, "status_code", "http_status", "status")
    if not isinstance(status, int):
        return None
    is_error = isinstance(response, BaseException) and 400 <= status <= 599
    return status if is_error or part(response, "headers") is not None else None


def headers_of(message: object) -> dict[str, str]:
    """The headers, with names in lower case and repeated values joined by commas."""
    headers: dict[str, str] = {}
    items = part(part(message, "headers"), "items")
    pairs = items() if callable(items) else ()
    for name, value in pairs if isinstance(pairs, Iterable) else ():
        if not (isinstance(name, str) and isinstance(value, str)):
            name, value = _text(name), _text(value)
        name = name.lower()
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def method_of(request: object) -> str | None:
    """The request's method in upper case, or None if it has none."""
    get_method = part(request, "get_method")
    method = get_method() if get_method else part(request, "method")
    return method.upper() if isinstance(method, str) else None


def hops(outcome: object) -> list[object]:
    """The requests that led to a response or an error: the caller's own, then each redirect's."""
    history = part(outcome, "history") or part(part(outcome, "response"), "history")
    return _requests([*(history if isinstance(history, list | tuple) else ()), outcome])


def hops_in_traceback(error: object) -> Iterator[object]:
    """The requests that led to a network error, as far as its traceback shows them."""
    for responses, request in private.exchanges_in_traceback(error):
        yield from _requests(responses)
        if request is not None:
            yield request


def _requests(messages: Iterable[object]) -> list[object]:
    found = (part(message, "request", "request_info") for message in messages)
    return [request for request in found if request is not None]


def error_body(outcome: object) -> bytes:
    """Returns the start of an error response's body, for an `on=` function that inspects it.

    It never waits for the network, and the caller can still read the body afterwards.

    Example:
        >>> import httpx
        >>> error_body(httpx.Response(429, text="insufficient_quota"))
        b'insufficient_quota'

    Args:
        outcome: A response of any supported client, or an error that carries one.

    Returns:
        Up to 64 KiB, decompressed. It is empty if the body has not been read.
    """
    response = part(outcome, "response") if isinstance(outcome, BaseException) else None
    return body_of(outcome if response is None else response)[0]


def body_of(response: object) -> tuple[bytes, bool]:
    """The start of a body as far as it has been read, and whether that is all of it."""
    if (body := private.loaded_body(response)) is not None:
        return body[:MAX_ERROR_BODY], len(body) <= MAX_ERROR_BODY
    if isinstance(response, BaseException):  # an SDK's error may hold the body as JSON
        parsed = part(response, "json_body", "body")
        if isinstance(parsed, dict):
            fields = parsed if "error" in parsed else {"error": parsed}
            return json.dumps(fields, default=str).encode()[:MAX_ERROR_BODY], False
    read_ahead = part(response, BODY_ATTRIBUTE)
    return read_ahead if isinstance(read_ahead, tuple) else (b"", False)
