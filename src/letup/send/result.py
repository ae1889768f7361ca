"""How one request ended, and its line in the results."""

import json
import re
from base64 import b64encode
from codecs import BOM_UTF8
from enum import StrEnum
from io import BytesIO
from typing import Any, NamedTuple

from letup.batch.counters import IN_DOUBT
from letup.send.json_limits import refuse_constant

_MAX_MESSAGE = 500
_BODY, _BASE64 = b', "body": ', b', "body_encoding": "base64"'
_ANY_BODY = re.compile(rb', "(?:error_)?body": ')
# Some readers split lines at these, and JSON allows them only inside a string.
_LINE_SEPARATORS = {"\x85": rb"\u0085", "\u2028": rb"\u2028", "\u2029": rb"\u2029"}
_CONTROLS, _MOST_ESCAPES = bytes(range(32)).translate(None, b"\t\r\n"), 1_000_000


class State(StrEnum):
    """What is known about a request. Journals hold these values."""

    WAITING = "waiting"
    """No server has acted on it."""
    STARTED = "started"
    """It may have been sent, and has no result yet."""
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    """The server's answer is final, as a 400 is."""
    REFUSED = "refused"
    """It has failed for now, and may be sent again. The next run sends it."""
    IN_DOUBT = "in doubt"


class RequestResult(NamedTuple):
    """A request's state. Once it has ended, `fields` are its JSON members from `status` on.

    One that succeeded has a `cause` if its answer is invalid. That depends on the run's settings.
    """

    state: State
    status: int | None = None
    cause: str | None = None
    detail: str = ""
    fields: bytes | None = None


class Body(NamedTuple):
    """A response's body. `value` is what it holds, and `text` is the same as one line of JSON."""

    value: object
    text: bytes
    is_base64: bool = False

    def field(self, name: bytes) -> bytes:
        encoding = b', "%b_encoding": "base64"' % name if self.is_base64 else b""
        return b', "%b": %b%b' % (name, self.text, encoding)

    def message(self) -> str:
        """The sentence in an error's body, where APIs usually put it."""
        value = self.value[0] if isinstance(self.value, list) and self.value else self.value
        for name in ("error", "message", "detail", "title"):
            if isinstance(value, dict):
                value = value.get(name) or value
        if not isinstance(value, str) or self.is_base64 or value.lstrip().startswith("<"):
            return ""
        return " ".join(value[:_MAX_MESSAGE].split())


_decode = json.JSONDecoder(parse_constant=refuse_constant).decode


def parse_body(content: bytes) -> Body:
    """Makes a body into JSON: as it is written if it is JSON, else as a string or in base64."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeError:
        return _in_base64(content)
    try:
        value = _decode(text)
    except (ValueError, RecursionError):
        # Silent audio is valid UTF-8, but each of its zeros would take six bytes in a string.
        controls = len(content) - len(content.translate(None, _CONTROLS))
        return _in_base64(content) if controls > _MOST_ESCAPES else Body(text, _encode(text))
    line = content.removeprefix(BOM_UTF8)
    if b"\n" in line or b"\r" in line:
        line = _on_one_line(line)
    return Body(value, _without_separators(line))


def _on_one_line(text: bytes) -> bytes:
    joined = bytearray()
    for line in BytesIO(text.replace(b"\r", b"")):
        joined += line.strip() + b" "
    return bytes(joined.strip())


def _in_base64(content: bytes) -> Body:
    return Body(content, b'"%b"' % b64encode(content), is_base64=True)


def _encode(text: str) -> bytes:
    return _without_separators(json.dumps(text, ensure_ascii=False).encode())


def _without_separators(line: bytes) -> bytes:
    for separator, escaped in _LINE_SEPARATORS.items() if not line.isascii() else ():
        line = line.replace(separator.encode(), escaped)
    return line


def succeeded(
    status: int, body: Body, location: str | None = None, fault: str | None = None
) -> RequestResult:
    place = f', "location": {json.dumps(location)}' if location else ""
    fields = f'"status": {status}{place}'.encode() + body.field(b"body")
    return RequestResult(State.SUCCEEDED, status, fault, "", fields)


def failed(
    state: State,
    status: int | None,
    cause: str,
    detail: str = "",
    body: Body | None = None,
    location: str | None = None,
) -> RequestResult:
    """The result of a request that failed or is in doubt. `body` is the error response's."""
    members: dict[str, object] = {"status": status}
    if state is State.IN_DOUBT:
        cause, members["in_doubt"] = IN_DOUBT + cause, True
    members["error"] = f"{cause}: {detail}" if detail else cause
    if location:
        members["location"] = location
    fields = json.dumps(members)[1:-1].encode() + (body.field(b"error_body") if body else b"")
    return RequestResult(state, status, cause, detail.encode(errors="replace").decode(), fields)


def saved_body(fields: bytes) -> bytes:
    """The JSON of the body in the `fields` of a result that succeeded."""
    return fields[fields.index(_BODY) + len(_BODY) :].removesuffix(_BASE64)


def saved_without_body(fields: bytes) -> dict[str, Any]:
    """The other members of a result's `fields`."""
    end = found.start() if (found := _ANY_BODY.search(fields)) else len(fields)
    members: dict[str, Any] = json.loads(b"{%b}" % fields[:end])
    return members


def result_line(
    line: int | None,
    custom_id: str | None,
    metadata: str | None,
    fields: bytes,
    fault: str | None = None,
) -> bytes:
    """One line of the results file. `line` is `None` if the input no longer has the request."""
    name = "" if custom_id is None else f'"custom_id": {custom_id}, '
    note = "" if metadata is None else f'"metadata": {metadata}, '
    end = "" if fault is None else f', "invalid": true, "error": {json.dumps(fault)}'
    return b"%b%b%b}\n" % (
        f'{{"line": {line or "null"}, {name}{note}'.encode(),
        fields,
        end.encode(),
    )
