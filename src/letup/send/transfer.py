"""Sets up one attempt for libcurl, and receives its response."""

from collections.abc import Callable
from tempfile import TemporaryFile
from typing import IO

import pycurl

from letup.batch.response_headers import parse_headers
from letup.http.resending import KEY_HEADER
from letup.send.options import SendOptions
from letup.send.request import Request, SendJob

MAX_BODY = 64_000_000
"""Bytes in one response."""

_IN_MEMORY = 1_000_000  # bytes; the rest of a body goes to a temporary file until it has ended
_ABORT = 0
_CONNECT_TIMEOUT = 30
_MAX_IDLE = 1  # seconds; a request that crosses the server's closing of a connection is in doubt
_DEFAULT_HEADERS = {"content-type": "application/json", "expect": ""}


class SendTransfer:
    """One attempt and its response."""

    headers: dict[str, str]
    status = received = 0
    share = 0.0
    _rest: IO[bytes] | None = None

    def __init__(self, job: SendJob) -> None:
        self.job = job
        self.lines: list[bytes] = []
        self._pieces: list[bytes] = []

    def write(self, piece: bytes) -> int | None:
        """Takes the next piece of the body. libcurl calls it, so it must not raise."""
        if not self.status:
            self.read_headers()
        self.received += len(piece)
        if self.received <= _IN_MEMORY:
            self._pieces.append(piece)
            return None
        try:
            self._rest = self._rest or TemporaryFile(buffering=0)  # noqa: SIM115 - see `take_body`
            written = self._rest.write(piece)
        except OSError:
            return _ABORT
        return _ABORT if self.received > MAX_BODY else written

    def take_body(self) -> bytes:
        """The body as far as it came. Call it once, when the transfer has ended."""
        if self._rest:
            with self._rest as file:
                file.seek(0)
                self._pieces.append(file.read(MAX_BODY))
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)

    def read_headers(self) -> None:
        if (head := parse_headers(self.lines)) is not None:
            self.status, self.headers = head


class SendHandles:
    """Sets up the handles of a batch. `key_of` gives a request's idempotency key."""

    def __init__(self, options: SendOptions, key_of: Callable[[Request], str]) -> None:
        self._key_of = key_of
        given = {name.lower() for name in options.headers}
        defaults = {n.title(): v for n, v in _DEFAULT_HEADERS.items() if n not in given}
        self._header_lines = [
            f"{name}: {value}".strip().encode(errors="surrogateescape")
            for name, value in {**defaults, **options.headers}.items()
        ]
        self._targets: dict[pycurl.Curl, tuple[str, str]] = {}

    def _set_up(self, curl: pycurl.Curl) -> None:
        # Over HTTP/2, a refused stream could not be told from a request that was cut.
        curl.setopt(pycurl.HTTP_VERSION, pycurl.CURL_HTTP_VERSION_1_1)
        # libcurl would drop a body whose Content-Encoding is wrong, so `reply` unpacks it.
        curl.setopt(pycurl.ACCEPT_ENCODING, "gzip, deflate")
        curl.setopt(pycurl.HTTP_CONTENT_DECODING, False)
        curl.setopt(pycurl.CONNECTTIMEOUT, _CONNECT_TIMEOUT)
        curl.setopt(pycurl.MAXAGE_CONN, _MAX_IDLE)
        curl.setopt(pycurl.TCP_KEEPALIVE, True)  # a model may be silent for minutes

    def prepare(self, curl: pycurl.Curl, transfer: SendTransfer) -> None:
        request = transfer.job.request
        if self._targets.get(curl) != (request.method, request.url):
            if curl not in self._targets:
                self._set_up(curl)
            self._targets[curl] = request.method, request.url
            curl.setopt(pycurl.URL, request.url)
            curl.setopt(pycurl.NOBODY, request.method == "HEAD")
            curl.setopt(pycurl.CUSTOMREQUEST, request.method)
            curl.setopt(pycurl.PIPEWAIT, False)
        if request.method != "HEAD":
            if request.body is None and request.method in ("GET", "DELETE", "OPTIONS"):
                curl.setopt(pycurl.HTTPGET, True)
            else:
                curl.setopt(pycurl.POSTFIELDS, request.body or b"")
        key = f"{KEY_HEADER}: {self._key_of(request)}".encode()
        curl.setopt(pycurl.HTTPHEADER, [*self._header_lines, key])
