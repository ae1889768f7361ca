"""Reads the start of a streamed error response ahead of the caller, who still gets all of it.

That lets `on` classify by the body, keeps the connection for the next attempt, and leaves a
readable response to return if the limits deny that attempt.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from time import perf_counter

from letup.http.clients.introspection import BODY_ATTRIBUTE, MAX_ERROR_BODY

READ_TIMEOUT = 1.0
"""After this many seconds, no further piece of an error body is waited for."""
_SLICE = 64  # a decoder is fed little at a time, since data can expand a thousandfold


def is_error(status: int) -> bool:
    return status >= 400


class BufferedErrorBody:
    """The start of an error body, still encoded. `complete` says that there are no more."""

    def __init__(self) -> None:
        self.data = b""
        self.complete = False
        self.error: Exception | None = None
        """What ended the reading. The caller gets it on reading as far."""
        self._until = perf_counter() + READ_TIMEOUT

    def wants_more(self) -> bool:
        ended = self.complete or self.error is not None
        return not ended and len(self.data) <= MAX_ERROR_BODY and perf_counter() < self._until

    def add(self, piece: bytes | None) -> None:
        """`None` is the end of the body."""
        self.data += piece or b""
        self.complete = piece is None

    def replayed(self) -> Iterator[bytes]:
        if self.data:
            yield self.data
        if self.error is not None:
            raise self.error

    def slices(self) -> Iterator[bytes]:
        return (self.data[start : start + _SLICE] for start in range(0, len(self.data), _SLICE))

    def attach(self, response: object, decoded: Iterable[bytes]) -> bytes | None:
        """Stores the decoded body on the response for `error_body`, and returns it if complete."""
        body, intact = b"", False
        with suppress(Exception):  # each decoder has its own error for a body that stops short
            for piece in decoded:
                body += piece
                if len(body) > MAX_ERROR_BODY:
                    break
            else:
                intact = self.complete
        setattr(response, BODY_ATTRIBUTE, body[:MAX_ERROR_BODY])
        return body if intact else None
