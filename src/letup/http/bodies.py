"""Checks that the body of a 2xx response is an answer, and not an error, a page or a part."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from letup.http.dialects.codes import status_of_error
from letup.http.dialects.response import Response

_ERROR_IN_BODY = "the body holds an error"
_BLANK = "the body is blank"
_PAGE = "the body is a web page, and not JSON"
_CUT = "the body is cut short, or is not valid JSON"
_FAILED_HALFWAY = 500
_NOT_JSON: Any = object()
_from_json = json.JSONDecoder(strict=False).decode

_JSON_TYPE = re.compile(r"json|event-stream")
_EVENTS = re.compile(rb"(?:event|data|id|retry)?:")
_WEB_PAGE = re.compile(rb"<(?:!doctype html|html|head|body|title|meta|script)\b", re.IGNORECASE)
# How the streams of OpenAI's two APIs, Anthropic and Ollama begin, and how a whole one ends.
_STREAM_ENDS = (
    (rb'"chat\.completion\.chunk"', rb'\[DONE\]|"finish_reason": ?"'),
    (rb'"response\.created"', rb'"response\.(completed|incomplete)"'),
    (rb'"message_start"', rb'"message_stop"'),
    (rb'"done": ?false', rb'"done": ?true'),
)
_OUTPUT = ("data", "result", "results", "choices", "candidates", "output", "content", "response")
_NO_ERROR = frozenset({"", "0", "200", "ok", "none", "null", "false", "success", "no error"})
_BESIDE_ERRORS = frozenset({"errors", "data", "extensions", "message", "status", "code", "meta"})


def promises_json(content_type: str) -> bool:
    """Whether a `Content-Type` or an `Accept` header names JSON, whole or as a stream."""
    return bool(_JSON_TYPE.search(content_type.lower()))


def failure_in_body(
    response: Response, method: str | None, *, wants_json: bool, document: object = _NOT_JSON
) -> Response | None:
    """The error response that a 2xx stands for, or `None` if its body is an answer.

    Args:
        response: If it is not `complete`, only an error in the part that has come is found.
        method: The request's.
        wants_json: Whether the request asked for JSON. A web page is then no answer.
        document: The body as JSON, if the caller has already parsed it.
    """
    if method == "HEAD" or not 200 <= response.status <= 203:
        return None
    if document is not _NOT_JSON:
        return _failure_in_document(response, method, document)
    content_type = response.headers.get("content-type", "")
    promised = promises_json(content_type)
    if not (promised or wants_json):
        return None
    body = response.body.removeprefix(b"\xef\xbb\xbf").strip()
    if (document := _parsed(body)) is not _NOT_JSON:
        return _failure_in_document(response, method, document)
    if ("event-stream" in content_type or not promised) and _EVENTS.match(body):
        return _failure_in_stream(response, list(_events(body)))
    if body.startswith(b"{") and _parsed(body.partition(b"\n")[0]) is not _NOT_JSON:
        return _failure_in_stream(response, _rows(body))
    problem = response.complete and _problem(response, body, promised)
    return _failed(response, _FAILED_HALFWAY, problem, after_output=True) if problem else None


def _problem(response: Response, body: bytes, promised: bool) -> str | None:
    """Why a whole body that is not JSON is no answer, or `None` if it is one, as `ok` may be."""
    if not body:
        expected = response.status == 200 and "location" not in response.headers
        return _BLANK if expected and (promised or response.body) else None
    is_html = "html" in response.headers.get("content-type", "") or _WEB_PAGE.search(body[:1000])
    if body.startswith(b"<") and is_html:
        return _PAGE
    return _CUT if promised or re.match(rb'\{\s*("|\Z)|\[\s*([{"]|\Z)', body) else None


def _failure_in_document(response: Response, method: str | None, document: Any) -> Response | None:
    # Gemini streams an array, whose last item may be an error.
    if isinstance(document, list) and document and _is_only_error(document[-1]):
        return _of_error(response, document[-1], after_output=len(document) > 1)
    if not isinstance(document, dict) or (method == "GET" and "id" in document):
        return None  # a stored record, such as a job that failed, is what that request asked for
    return _of_error(response, document, after_output=False)


def _failure_in_stream(response: Response, events: list[bytes]) -> Response | None:
    for place, event in enumerate(events):
        if (b"error" in event or b"failed" in event) and isinstance(fields := _parsed(event), dict):
            if fields.get("type") == "response.failed":
                fields = fields.get("response", fields)
            if failure := _of_error(response, fields, after_output=place > 0):
                return failure
    if response.complete and not (events and _has_ended(events)):
        return _failed(response, _FAILED_HALFWAY, _CUT if events else _BLANK, after_output=True)
    return None


def _has_ended(events: list[bytes]) -> bool:
    if events[-1].startswith(b"{") and _parsed(events[-1]) is _NOT_JSON:
        return False
    ends = (end for start, end in _STREAM_ENDS if re.search(start, events[0]))
    return all(any(re.search(end, event) for event in reversed(events)) for end in ends)


def _events(body: bytes) -> Iterator[bytes]:
    """The data of each server-sent event. That of one named `error` is wrapped as an error."""
    for event in re.split(rb"\n\n|\r\n\r\n", body):
        data = b"\n".join(re.findall(rb"(?m)^data: ?(.*?)\r?$", event))
        if re.search(rb"(?m)^event: ?error\r?$", event):
            fields = _parsed(data)
            if not (isinstance(fields, dict) and fields.get("error")):
                error = data.decode(errors="replace") if fields is _NOT_JSON else fields
                data = json.dumps({"type": "error", "error": error or True}).encode()
        if data:
            yield data


def _rows(body: bytes) -> list[bytes]:
    """The first and last of JSON Lines. An error between them, or beside other fields, is data."""
    first, last = body.partition(b"\n")[0], body.rpartition(b"\n")[2]
    rows = [first, last]
    return [b"{}" if _is_data_with_error(row) else row for row in rows]


def _is_data_with_error(row: bytes) -> bool:
    return isinstance(fields := _parsed(row), dict) and "error" in fields and len(fields) > 1


def _is_only_error(item: object) -> bool:
    return isinstance(item, dict) and item.keys() == {"error"}


def _of_error(response: Response, fields: Any, *, after_output: bool) -> Response | None:
    if not isinstance(fields, dict) or (error := _error_in(fields)) is None:
        return None
    content = json.dumps({**fields, "error": error}).encode()
    status = status_of_error(Response(response.status, {}, content))
    after_output = after_output or _has_output(fields)
    return _failed(replace(response, body=content), status, _ERROR_IN_BODY, after_output)


def _error_in(fields: dict[str, Any]) -> object:
    """The error that an object reports in place of an answer, or `None`."""
    error, status = fields.get("error"), str(fields.get("status")).lower()
    flags = fields.get("ok"), fields.get("success")
    if True in flags or status in ("ok", "success", "succeeded", "completed"):
        return None
    if isinstance(error, dict):
        code = error.get("code")
        is_error = any(error.values()) and (code is None or str(code).lower() not in _NO_ERROR)
        return error if is_error else None
    if error is True or (isinstance(error, str) and error.lower() not in _NO_ERROR):
        flagged = False in flags or status in ("error", "failed") or fields.get("type") == "error"
        return {"message": error, "code": error} if flagged or not _has_output(fields) else None
    if (errors := fields.get("errors")) and isinstance(errors, list):
        in_place = False in flags or (fields.keys() <= _BESIDE_ERRORS and not _has_data(fields))
        return errors[0] if in_place else None
    choices = fields.get("choices")  # where OpenRouter reports a late failure
    for choice in choices if isinstance(choices, list) else ():
        if isinstance(choice, dict) and (
            choice.get("error") or choice.get("finish_reason") == "error"
        ):
            return choice.get("error") or {}
    kind = fields.get("object") or fields.get("type")
    if (kind == "response" and status == "failed") or (
        "message" in fields and (False in flags or "error" in (status, kind))
    ):
        return {name: fields[name] for name in ("code", "message") if name in fields}
    return None


def _has_output(fields: dict[str, Any]) -> bool:
    return any(map(fields.get, _OUTPUT))


def _has_data(fields: dict[str, Any]) -> bool:
    """Whether a part of a GraphQL query succeeded. Each field that failed is null."""
    data = fields.get("data")
    return any(it is not None for it in data.values()) if isinstance(data, dict) else bool(data)


def _failed(response: Response, status: int, problem: str, after_output: bool) -> Response:
    return replace(response, status=status, problem=problem, after_output=after_output)


def _parsed(text: bytes) -> Any:
    try:
        return _from_json(text.decode(errors="replace"))
    except (ValueError, RecursionError):
        return _NOT_JSON
