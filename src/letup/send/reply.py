"""Reads what a transfer received: its body, and whether that is an answer."""

from dataclasses import replace
from io import BytesIO
from typing import NamedTuple

from letup.http.bodies import failure_in_body, promises_json
from letup.http.codings import MAX_LAYERS, CodingError, codings_in, unpack
from letup.http.dialects.response import Response
from letup.redaction import Secrets
from letup.send.json_limits import TOO_MANY_VALUES, has_too_many_values
from letup.send.options import SendOptions
from letup.send.request import Request
from letup.send.result import Body, parse_body
from letup.send.transfer import MAX_BODY, SendTransfer

_UNPACKING_FAILED = "the body cannot be unpacked as its Content-Encoding says"
TOO_LARGE = f"the response is larger than {MAX_BODY:,} bytes"


class _TooLarge(Exception):
    """A body is past a limit, which the message names."""


class SendReply(NamedTuple):
    """A response as it is judged, and as it is saved.

    Attributes:
        response: With the status that it stands for, by its body or by `--throttle-status`.
        content: The body as the server wrote it.
    """

    response: Response
    content: bytes
    body: Body
    location: str | None


class ReplyReader:
    """Reads the replies of one batch."""

    def __init__(self, options: SendOptions) -> None:
        self._headers, self._throttle_status = options.headers, options.throttle_status
        accepted = [value for name, value in options.headers.items() if name.lower() == "accept"]
        self._wants_json = all(promises_json(it) and "html" not in it for it in accepted)

    def read(self, transfer: SendTransfer, content: bytes) -> SendReply:
        request, headers = transfer.job.request, transfer.headers
        response = Response(transfer.status, headers, content, complete=True)
        problem = None
        try:
            response.body = _unpacked(response)
        except CodingError:
            problem = _UNPACKING_FAILED
        except _TooLarge as error:
            response.body, problem = b"", str(error)
        if problem and response.status < 300:
            response = replace(response, status=500, problem=problem, after_output=True)
        content, body = response.body, parse_body(response.body)
        parsed = {"document": body.value} if isinstance(body.value, dict | list) else {}
        failure = failure_in_body(response, request.method, wants_json=self._wants_json, **parsed)
        response = failure or response
        if response.status in self._throttle_status and not response.after_output:
            response.status = 429
        location = headers.get("location") or headers.get("operation-location")
        if location:
            location = Secrets.of_credentials(request.url).hide_in_text(location)
        return SendReply(response, content, body, location)

    def redacted_error(self, reply: SendReply, request: Request) -> tuple[Body | None, str | None]:
        """The body and the location of an error, which may repeat the request."""
        secrets = Secrets.of_request(self._headers, request.url)
        body = parse_body(secrets.hide(reply.content)) if reply.content else None
        return body, reply.location and secrets.hide_in_text(reply.location)


def _unpacked(response: Response) -> bytes:
    content, label = response.body, response.headers.get("content-encoding")
    codings = codings_in(label) if label else []
    if len(codings) > MAX_LAYERS:
        raise CodingError
    for coding in codings:
        if pieces := unpack(BytesIO(content), coding):
            unpacked = bytearray()
            for piece in pieces:
                unpacked += piece
                if len(unpacked) > MAX_BODY:
                    raise _TooLarge(TOO_LARGE)
            content = bytes(unpacked)
    if has_too_many_values(content):
        raise _TooLarge(f"the response {TOO_MANY_VALUES}")
    return content
