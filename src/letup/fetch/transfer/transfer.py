"""Receives one response, and writes its body if that is the file or the rest of it."""

import sqlite3
from collections.abc import Callable, Sequence
from enum import Enum, auto

from letup.batch.errors import TransferError
from letup.batch.options import CONTENT_STATUSES
from letup.batch.response_headers import parse_headers
from letup.fetch.job import DownloadJob
from letup.fetch.options import FetchOptions
from letup.fetch.storage.headers import content_length
from letup.fetch.storage.partial_file import DISK_ERRORS
from letup.fetch.storage.ranges import Span, conditions, content_range, continues, is_piece
from letup.http.codings import codings_in, is_own_format

MAX_ERROR_BODY = 65_536
"""Bytes of any other response that are read and dropped, to keep its connection usable."""

SAMPLE_SIZE = 1024
"""Bytes at the end of a file to adopt that are compared with the server's."""

_ABORT = 0
TOO_LARGE = TransferError("larger than --max-size")
_BAD_LENGTH = TransferError("the response's Content-Length is not valid")


class RestartReason(Enum):
    """Why a response is unusable, where a different request could succeed."""

    RANGE = auto()


class DownloadTransfer:
    """One request and its response.

    Attributes:
        offset: The byte from which the request asks for the file.
        request_lines: The headers that ask for a range, or for the file only if it has changed.
        is_file: Whether the body is the file's content.
        sample: The start of the body, if it is only to be compared with a file to adopt.
        span: The part of the server's file that such a body is, if the response says.
        codings: The compressions to undo once the file's body is whole.
        abort_reason: Why letup stopped the transfer, if it did.
        received: The bytes of the body that have arrived.
        checkpoint: `received` at `checkpoint_at`, the last time that it had kept the minimum speed.
    """

    headers: dict[str, str]
    status = offset = received = received_at_tick = checkpoint = _dropped = 0
    is_file = False
    sample: bytes | None = None
    span: Span | None = None
    request_lines: tuple[str, ...] = ()
    abort_reason: TransferError | RestartReason | OSError | sqlite3.Error | None = None
    codings: Sequence[str] = ()

    def __init__(
        self, job: DownloadJob, options: FetchOptions, on_response: Callable[[DownloadJob], object]
    ) -> None:
        self.job, self._options, self._on_response = job, options, on_response
        self.lines: list[bytes] = []
        self.checkpoint_at = job.call.started
        body = job.body
        if body.size:
            # For a complete part, ask for the last byte: a 416 would not show that it is current.
            self.offset = body.size - (body.size == body.total)
        if self.offset:
            self.request_lines = (f"Range: bytes={self.offset}-",)
            if body.validator:
                self.request_lines += (f"If-Range: {body.validator}",)
        elif job.sampling and (found := job.spec.found):
            # A signed URL allows no HEAD, and a range shows the size as well.
            start = max(found.size - SAMPLE_SIZE, 0)
            self.request_lines = (f"Range: bytes={start}-{found.size - 1}",)
        elif job.spec.stored is not None:
            self.request_lines = conditions(job.spec.stored, job.url)

    def write(self, piece: bytes) -> int | None:
        """Takes the next piece of the body. libcurl calls it, so it must not raise."""
        if not self.status:
            self.read_headers()
        if not self.is_file:
            self._dropped += len(piece)
            if self.sample is not None:
                self.sample += piece
            return _ABORT if self.abort_reason or self._dropped > MAX_ERROR_BODY else None
        self.received += len(piece)
        body = self.job.body
        try:
            if body.size + len(piece) > self._options.max_size:
                self.abort_reason = TOO_LARGE
            else:
                body.add(piece)
        except DISK_ERRORS as error:
            self.abort_reason = error
        return None if self.abort_reason is None else _ABORT

    @property
    def share(self) -> float:
        body = self.job.body
        return min(body.size / body.total, 1) if body.total else 0.0

    @property
    def unframed(self) -> bool:
        """Whether only the close of the connection ends the body, so that a cut gives no sign."""
        return not (
            self.job.body.total is not None
            or "chunked" in self.headers.get("transfer-encoding", "").lower()
            or any(line.startswith((b"HTTP/2", b"HTTP/3")) for line in self.lines)
        )

    def read_headers(self) -> None:
        """Sets `status` and `headers`, if all of a final response's header lines have come."""
        if (head := parse_headers(self.lines)) is None:
            return
        self.status, self.headers = head
        if self.status == 200 and "content-range" in self.headers and is_piece(self.headers):
            self.status = 206
        if self.job.sampling and self._is_sample():
            self.sample = b""
        elif self.status in CONTENT_STATUSES:
            self.job.sampling = False
            self._on_response(self.job)
            try:
                self.abort_reason = self._accept()
            except DISK_ERRORS as error:
                self.abort_reason = error
            self.is_file = self.abort_reason is None
        elif self.status == 416 and self.offset:
            self.abort_reason = RestartReason.RANGE

    def _is_sample(self) -> bool:
        """Whether the body is only to be compared with the file to adopt.

        A server may ignore the range. If it then states another size, its body is needed whole.
        """
        headers, found = self.headers, self.job.spec.found
        packed = not self._options.raw and codings_in(headers.get("content-encoding", ""))
        if self.status == 206 and not packed:
            self.span = content_range(headers.get("content-range", ""))
        elif self.status == 200 and not packed and found and "transfer-encoding" not in headers:
            same_size = content_length(headers.get("content-length", "")) == found.size
            self.span = Span(0, found.size, found.size) if same_size else None
        return self.span is not None or self.status in (206, 416)

    def _accept(self) -> TransferError | RestartReason | None:
        """Prepares the partial file for this body, or returns why the body is unusable."""
        headers, job, body = self.headers, self.job, self.job.body
        # A 206 may leave some headers out.
        job.headers = {**job.headers, **headers} if self.status == 206 else headers
        label = None if self._options.raw else headers.get("content-encoding")
        codings = self.codings = codings_in(label) if label else ()
        # A server may compress a range differently, unless the file itself has that format.
        stable = not codings or (len(codings) == 1 and is_own_format(codings[0], job.file_name()))
        total = None
        if self.status != 206:
            length = None if "transfer-encoding" in headers else headers.get("content-length")
            if length is not None and (total := content_length(length)) is None:
                return _BAD_LENGTH
            body.start_over(headers if stable else None, total)
        else:
            span = content_range(headers.get("content-range", ""))
            if span is None or span.start > body.size or not stable:
                return RestartReason.RANGE
            total = span.total or (body.total if span.start else None)
            if total is None:  # nothing says that this piece is the last
                return RestartReason.RANGE
            if span.start == 0:
                body.start_over(headers, total)
            elif continues(headers, body.validator) and body.total in (None, total):
                body.go_back_to(span.start)
                body.total = total
            else:
                return RestartReason.RANGE
        return TOO_LARGE if total is not None and total > self._options.max_size else None
