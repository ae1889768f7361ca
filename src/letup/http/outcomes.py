"""Finds the response and the requests behind an outcome, through any SDK's wrapping."""

import json
from collections.abc import Iterator
from dataclasses import replace

from letup.http.bodies import failure_in_body, promises_json
from letup.http.clients.aws import aws_response
from letup.http.clients.faults import MAX_WRAPPING, Fault, fault_of, is_builtin
from letup.http.clients.introspection import (
    body_of,
    headers_of,
    hops,
    hops_in_traceback,
    method_of,
    part,
    status_of,
)
from letup.http.dialects.codes import status_of_error
from letup.http.dialects.response import Response
from letup.http.resending import is_refusal


def layers(outcome: object) -> list[object]:
    """Lists the outcome, then an error's response, then the same for each of its causes."""
    found = [outcome]
    while isinstance(outcome, BaseException) and len(found) < 2 * MAX_WRAPPING:
        response = part(outcome, "response", "value")  # `GaveUp` calls its response a value
        found += response, (outcome := outcome.__cause__)
    return found


def response_of(outcome: object) -> Response | None:
    """The response behind an outcome. A 2xx that is no answer is the error that it stands for."""
    found, carrier = None, None
    for layer in layers(outcome):
        if response := aws_response(layer):
            return found or response
        if (status := status_of(layer)) is None or (found and status != found.status):
            continue
        # A wrapper repeats the status, and may have dropped the headers or the body.
        response = Response(status, headers_of(layer), *body_of(layer))
        if found:
            response.headers = response.headers or found.headers
            if not response.body and found.body:
                response.body, response.complete = found.body, found.complete
        found, carrier = response, layer
    if found is None or found.status >= 300 or not (found.body or found.complete):
        return found
    request = part(carrier, "request", "request_info")
    is_json = promises_json(found.headers.get("content-type", ""))
    wants_json = is_json or promises_json(headers_of(request).get("accept", ""))
    return failure_in_body(found, method_of(request), wants_json=wants_json) or found


def error_event(error: object) -> Response | None:
    """An error event in a stream that began with a 200, as the model SDKs raise it."""
    body = part(error, "body") if isinstance(error, BaseException) else None
    if not isinstance(body, dict):
        return None
    content = json.dumps({"error": body.get("error", body)}, default=str).encode()
    event = Response(200, {}, content)
    return replace(event, status=status_of_error(event))


def error_status(value: object) -> int | None:
    """The status that a returned response stands for if it is no success, and otherwise `None`."""
    response = None if status_of(value) is None else response_of(value)
    return response.status if response and response.status >= 400 else None


def was_refused(outcome: object, response: Response | None) -> bool:
    """Whether `response` shows that the server did not act on the caller's own request."""
    if response is None or not is_refusal(response):
        return False
    if any(map(fault_of, layers(outcome))):  # aiohttp gives a garbled response the status 400
        return False
    # After a redirect to a GET, the server has already acted on the POST.
    return len({method_of(hop) for hop in requests_of(outcome)}) <= 1


def was_unsent(error: object, request: object) -> bool:
    """Whether it is certain that no server got the caller's `request` (None if unknown)."""
    if fault_of(error) not in (Fault.NOT_SENT, Fault.NOT_PROCESSED):
        return False
    if is_builtin(error):
        return request is None  # a client that was sending `request` would have wrapped it
    # If the error is that of a later request, a server has answered the first with a redirect.
    return request is not None and all(
        hop is request or part(hop, "method") == "CONNECT" for hop in requests_of(error)
    )


def requests_of(outcome: object) -> Iterator[object]:
    """Every request behind an outcome, starting with the caller's own."""
    yield from requests_of_network_error(outcome)
    yield from (hop for layer in layers(outcome) for hop in hops(layer))


def requests_of_network_error(error: object) -> Iterator[object]:
    """The requests in the traceback. An error's own `request` may be that of a redirect.

    urllib never sets that attribute, so a urllib request there is the caller's own.
    """
    for layer in layers(error):
        yield from hops_in_traceback(layer)
        if part(request := part(layer, "request"), "get_method"):
            yield request
