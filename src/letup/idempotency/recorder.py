"""Collects a handler's response, and decides what is saved of it."""

import re
from collections.abc import Container
from urllib.parse import unquote

from letup.idempotency.keys import Keys, Lease, log
from letup.idempotency.responses import HANDLER_FAILED, Headers, WholeResponse, problem


class ResponseRecorder:
    """Holds a response back until it is saved, so that a client never sees one that a repeat lacks.

    Server-sent events and a body over `max_body` cannot wait, and are streamed to the client.
    The key stays in use until `finish` is called.

    Attributes:
        head: The status and the headers, once the handler has given them.
        streaming: Whether the body goes to the client as it comes.
    """

    def __init__(
        self, keys: Keys, lease: Lease, path: str, max_body: int, unsaved: Container[int]
    ) -> None:
        self._path = path
        self._keys, self._lease, self._max_body, self._unsaved = keys, lease, max_body, unsaved
        self._chunks: list[bytes] = []
        self._size = 0
        self.head = HANDLER_FAILED
        self._started = self.streaming = False
        keys.hold(lease)

    def start(self, status: int, headers: Headers) -> None:
        """Begins the response, in place of any that has been held back so far."""
        self.head, self._started = WholeResponse(status, headers), True
        self._chunks, self._size = [], 0

    def add(self, chunk: bytes) -> bytes:
        """Takes a part of the body, and returns the bytes to send now."""
        self._chunks.append(bytes(chunk))
        self._size += len(chunk)
        too_large = self._size > self._max_body
        ready = bytes(chunk) if self.streaming else b""
        if chunk and not self.streaming and (too_large or self._is_event_stream()):
            self.streaming, ready = True, b"".join(self._chunks)
        if too_large:
            self._chunks.clear()
        return ready

    def finish(self, complete: bool) -> WholeResponse:
        """Saves the response, and returns what to send unless it was streamed. This blocks.

        Args:
            complete: False if the handler raised or stopped halfway. It may have had its effect
                by then, so a 500 is saved and it does not run again.
        """
        if not (complete and self._started):
            response = HANDLER_FAILED
        elif self._size > self._max_body:
            response = self._too_large()
        else:
            response = self.head._replace(body=b"".join(self._chunks))
        if complete and self._had_no_effect():
            self._keys.release(self._lease)
            return response
        return self._keys.finish(self._lease, response) or response

    def _is_event_stream(self) -> bool:
        return self.head.header("content-type").lower().startswith("text/event-stream")

    def _had_no_effect(self) -> bool:
        return self.head.status in self._unsaved or self._corrects_url()

    def _corrects_url(self) -> bool:
        """Whether a 307 only changes the scheme, the host or the last slash, as a router's does.

        Any other may follow the effect: it is the default status of Starlette's redirects.
        """
        if self.head.status != 307:
            return False
        path = re.sub(r"^(\w+:)?//[^/?#]*|[?#].*", "", self.head.header("location"))
        return bool(path) and unquote(path, "latin-1").rstrip("/") == self._path.rstrip("/")

    def _too_large(self) -> WholeResponse:
        log.warning("a response of %d bytes cannot be replayed: raise max_body", self._size)
        detail = (
            f"The first request with this Idempotency-Key was answered with {self.head.status}. "
            f"That response was over {self._max_body:,} bytes, and cannot be sent again."
        )
        return problem(500, "idempotency_response_too_large", detail)
