"""A urllib3 response whose body passes through letup, to take the place of a response's `raw`."""

import io
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import Any

from urllib3 import HTTPResponse


class RelayedResponse(HTTPResponse):
    """Has the status and the headers of `source`, and `pieces` as its encoded body.

    When the body ends, fails or is closed, it frees the connection and then calls `on_end`.
    """

    def __init__(
        self,
        source: HTTPResponse,
        pieces: Iterator[bytes],
        on_end: Callable[[], object] | None = None,
    ) -> None:
        self._source, ending = source, ExitStack()
        for step in filter(None, (on_end, source.release_conn, source.close)):  # run last to first
            ending.callback(step)
        super().__init__(
            io.BufferedReader(_BodyFile(pieces, ending.close)),
            source.headers,
            source.status,
            source.version,
            source.version_string,
            source.reason,
            preload_content=False,
            decode_content=False,
            enforce_content_length=False,
            retries=source.retries,
            request_url=source.url,
        )

    @property
    def connection(self) -> Any:
        return self._source.connection

    def shutdown(self) -> None:
        self._source.shutdown()

    def stream(
        self, amt: int | None = 2**16, decode_content: bool | None = None
    ) -> Generator[bytes]:
        """Yields a chunked body as it arrives, as urllib3 does only when it reads from a socket."""
        read = self.read1 if self.chunked else self.read
        while piece := read(amt, decode_content):
            yield piece


class _BodyFile(io.RawIOBase):
    """A file of `pieces`. It calls `end` when they run out or fail, and when it is closed."""

    def __init__(self, pieces: Iterator[bytes], end: Callable[[], object]) -> None:
        self._pieces, self._end, self._left = pieces, end, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = b""
        try:
            piece = self._left or next(self._pieces, b"")
        finally:
            if not piece:
                self._end()
        piece, self._left = piece[: len(buffer)], piece[len(buffer) :]
        buffer[: len(piece)] = piece
        return len(piece)

    def close(self) -> None:
        self._end()
        super().close()
