"""A whole response as data, and the errors with which the middleware itself answers."""

import json
from http.client import responses as phrases
from typing import NamedTuple

Headers = list[tuple[str, str]]
"""Names and values, decoded as Latin-1."""


class WholeResponse(NamedTuple):
    """A response with all of its body, as it is saved and replayed."""

    status: int
    headers: Headers
    body: bytes = b""

    def header(self, name: str) -> str:
        """The value of the header with this lower-case name, or "" if there is none."""
        return next((value for own, value in self.headers if own.lower() == name), "")

    def replayed(self) -> "WholeResponse":
        """This response, marked as a replay. An error also says that a retry would not help."""
        marks = {"idempotent-replayed": "true"}
        if self.status >= 400:
            marks["x-should-retry"] = "false"
        return self.marked(marks)

    def marked(self, marks: dict[str, str]) -> "WholeResponse":
        """This response, with these lower-case headers in place of any of the same name."""
        kept = [(name, value) for name, value in self.headers if name.lower() not in marks]
        return self._replace(headers=[*kept, *marks.items()])


class Refused(Exception):
    """The request is invalid, and gets `response` before any look-up in the store."""

    def __init__(self, response: WholeResponse) -> None:
        self.response = response


def problem(status: int, code: str, detail: str, retry: bool = False) -> WholeResponse:
    """A problem document, as in RFC 9457. With `retry`, it asks the client to try again."""
    fields = {"title": phrases[status], "status": status, "code": code, "detail": detail}
    body = json.dumps(fields).encode()
    headers = [("content-type", "application/problem+json"), ("content-length", str(len(body)))]
    return WholeResponse(status, [*headers, ("retry-after", "1")] if retry else headers, body)


IN_PROGRESS = problem(
    409,
    "idempotency_key_in_use",
    "The first request with this Idempotency-Key is still running. Send it again, unchanged.",
    retry=True,
)
OTHER_REQUEST = problem(
    422,
    "idempotency_key_reused",
    "This Idempotency-Key was first sent with another method, URL or body.",
)
OTHER_SENDER = problem(
    422,
    "idempotency_credentials_differ",
    "This Idempotency-Key was first sent to another host, or with other credentials, cookies or "
    "headers. That request may have taken effect, and this one was not run.",
)
STORE_UNAVAILABLE = problem(
    503,
    "idempotency_store_unavailable",
    "The Idempotency-Key cannot be checked now, so the request was not run. Send it again.",
    retry=True,
)
HANDLER_FAILED = problem(
    500,
    "idempotency_request_failed",
    "The request ended without a complete response. It may have taken effect.",
)
OUTCOME_UNKNOWN = problem(
    500,
    "idempotency_outcome_unknown",
    "The worker that ran the first request with this Idempotency-Key stopped before it ended. "
    "That request may have taken effect, so it is not run again.",
).marked({"x-should-retry": "false"})
