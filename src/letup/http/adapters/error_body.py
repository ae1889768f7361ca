"""Reads the start of a streamed response that may be an error. The caller still gets all of it.

That lets `on` classify by the body, keeps the connection for the next attempt, and leaves a
readable response to return if the limits deny that attempt.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from time import perf_counter

from letup.core.http_semantics import IDEMPOTENT_METHODS
from letup.http.bodies import promises_json
from letup.http.clients.introspection import BODY_ATTRIBUTE, MAX_ERROR_BODY

READ_TIMEOUT = 1.0
"""After this many seconds, no further piece of a body is waited for."""
_SLICE = 64  # a decoder is fed little at a time, since data can expand a thousandfold
_FIRST_EVENT = re.compile(rb"(?m)^data:.*\n\r?\n|\A\{.*\}\r?\n")


def may_hold_error(method: str | None, status: int, headers: Mapping[str, str]) -> bool:
    """Whether to read the start of a streamed body before the caller gets the response.

    A 2xx of unknown length is not read for a GET, since a feed may be silent for hours.
    """
    if status >= 400:
        return True
    if status >= 300 or not promises_json(headers.get("Content-Type", "")):
        return False
    length = headers.get("Content-Length", "")
    return int(length) <= MAX_ERROR_BODY if length.isdecimal() else method not in IDEMPOTENT_METHODS


class BufferedErrorBody:
    """The start of a body, still encoded. `complete` says that there is no more.

    Of a 2xx stream, it is the first event.
    """

    def __init__(self, status: int = 400, content_type: str = "") -> None:
        self._is_stream = status < 300 and not content_type.startswith("application/json")
        self.data = b""
        self.complete = False
        self.error: BaseException | None = None
        """What ended the reading. The caller gets it on reading as far."""
        self._until = perf_counter() + READ_TIMEOUT

    def wants_more(self) -> bool:
        ended = self.complete or self.error is not None
        ended = ended or (self._is_stream and bool(_FIRST_EVENT.search(self.data)))
        return not ended and len(self.data) <= MAX_ERROR_BODY and perf_counter() < self._until

    def add(self, piece: bytes | None) -> None:
        """Adds a piece of the body, or with `None` its end."""
        self.data += piece or b""
        self.complete = piece is None

    def fill(self, pieces: Iterator[bytes]) -> None:
        """Reads as much as it wants from a body that blocks."""
        try:
            while self.wants_more():
                self.add(next(pieces, None))
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        """Keeps the error without its traceback, whose frames would keep the response alive."""
        self.error = error.with_traceback(None)

    def replayed(self) -> Iterator[bytes]:
        if self.data:
            yield self.data
        if self.error is not None:
            raise self.error

    def slices(self) -> Iterator[bytes]:
        return (self.data[start : start + _SLICE] for start in range(0, len(self.data), _SLICE))

    def attach(self, response: object, decoded: Iterable[bytes]) -> bool:
        """Stores the decoded body on the response for `error_body`. Returns whether it is whole."""
        body, intact = b"", False
        with suppress(Exception):  # each decoder has its own error for a body that stops short
            for piece in decoded:
                body += piece
                if len(body) > MAX_ERROR_BODY:
                    break
            else:
                intact = self.complete
        setattr(response, BODY_ATTRIBUTE, (body[:MAX_ERROR_BODY], intact))
        return intact
