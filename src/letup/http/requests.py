"""A requests session whose every request goes through a guard."""

import copy
import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from math import inf
from typing import Any

import requests
from requests.adapters import BaseAdapter
from requests.auth import HTTPDigestAuth
from urllib3 import HTTPResponse, Timeout

from letup.http.adapters.base import AdapterMixin
from letup.http.adapters.call import HttpCall
from letup.http.adapters.error_body import BufferedErrorBody
from letup.http.adapters.mounted import may_set_timeout, shorten_timeout, with_time_limit
from letup.http.adapters.requests_auth import repeatable
from letup.http.clients.introspection import part
from letup.runtime.backends.base import run_sync

__all__ = ["Session"]

_PIECE = 65_536
_AUTH = "_letup_auth"


class Session(AdapterMixin, requests.Session):
    """A `requests.Session` that retries what is safe to retry, within a policy's limits.

    After the last retry the response is returned as it is, whatever its status.

    Args:
        policy: The settings of the guard that is created for each origin.
        on: Which responses and errors are retried. The default is `letup.http.classify`.
        on_event: A plain function that is called with each `letup.Event`.
        store: A `redis://` URL or a redis-py client, to share each origin's limits with other
            processes.
        guard: A ready guard for all origins, in place of the four arguments above.
        idempotency_key: Give each POST or PATCH an `Idempotency-Key`, which makes it safe to retry.
        retry_refused: Retry a POST or PATCH with no key if the server refused it without acting
            on it, as with a 429 or a 529.
        **options: `key`, `cost`, `priority`, `ceiling`, `hedge`, `before_retry` and `fallback`, as
            for `letup.Guard`, with the request as the call's argument. `usage`, a function from a
            response to its real cost. `hold_slot=True`, to keep the slot of a streamed response
            until it is read or closed.

    Raises:
        TypeError: `guard` was given with one of the arguments that it replaces, or a policy's
            setting was given as a keyword.

    Example:
        >>> with Session(Policy(concurrency=8)) as session:
        ...     session.guard_for("https://example.com/prices").name
        'https://example.com'
    """

    __attrs__ = [  # noqa: RUF012
        *requests.Session.__attrs__,
        "_guards",
        "_makes_keys",
        "_retry_refused",
        "_route_quotas",
        "_request_options",
    ]

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        if options.pop("_redirected", False) or not isinstance(request, requests.PreparedRequest):
            return super().send(request, **options)
        options.setdefault("stream", self.stream)
        response: requests.Response = run_sync(
            _RequestsCall(self, request, super().send, options).perform()
        )
        return response

    def prepare_request(self, request: requests.Request) -> requests.PreparedRequest:
        if (auth := repeatable(self.auth if request.auth is None else request.auth)) is None:
            return super().prepare_request(request)
        request = copy.copy(request)
        request.auth = auth
        prepared = super().prepare_request(request)
        vars(prepared)[_AUTH] = auth
        return prepared

    def get_adapter(self, url: str) -> BaseAdapter:
        adapter = super().get_adapter(url)
        limited = shorten_timeout.get() is not None and may_set_timeout(adapter)
        return with_time_limit(adapter) if limited else adapter

    def resolve_redirects(self, *args: Any, **options: Any) -> Any:
        """Each hop comes back through `send`, where it is part of the same attempt."""
        return super().resolve_redirects(*args, _redirected=True, **options)


class _RequestsCall(HttpCall):
    """A request of a `Session`, with its redirects."""

    def __init__(
        self,
        session: Session,
        request: requests.PreparedRequest,
        send: Callable[..., requests.Response],
        options: dict[str, Any],
    ) -> None:
        self._session, self._own_timeout = session, options.get("timeout")
        super().__init__(session, request.copy(), [request.body], loop=None)
        self.plain_send, self.options = send, options
        self._auth = vars(request).get(_AUTH)

    async def send(self) -> None:
        options = self.options
        if self.attempts > 1:
            _renew_digest(self.request)
            if self._auth is not None:
                self._auth = self._auth.apply_again(self.request)
        if self.ends < inf:
            options = {**options, "stream": True}
            if not may_set_timeout(self._session.get_adapter(self.request.url)):
                options["timeout"] = self._shortened(options.get("timeout"))
        token = shorten_timeout.set(self._shortened if self.ends < inf else None)
        try:
            self.response = self.plain_send(self.request, **options)
        except requests.HTTPError as error:  # a hook raised it, with the body still unread
            self.response = error.response
            self._receive()
            raise
        finally:
            shorten_timeout.reset(token)
        self._receive()

    def jar_cookies(self) -> str:
        request = requests.Request("GET", self.request.url).prepare()
        request.prepare_cookies(self._session.cookies)
        return str(request.headers.get("Cookie", ""))

    async def close(self, response: requests.Response) -> None:
        if response.raw is not None:
            response.close()

    def call_when_closed(self, response: requests.Response, callback: Callable[[], object]) -> None:
        """urllib3 releases the connection at the end of the body, and so does `close`."""
        raw = response.raw
        if vars(response)["_content_consumed"] or not isinstance(raw, HTTPResponse):
            callback()
            return
        release_conn = raw.release_conn

        def release() -> None:
            try:
                release_conn()
            finally:
                callback()

        vars(raw)["release_conn"] = release

    def _shortened(self, timeout: Any) -> Timeout:
        if isinstance(timeout, _ShrinkingTimeout):
            return timeout
        self._own_timeout = timeout
        return _ShrinkingTimeout(*_pair(timeout), self.socket_timeout)

    def _receive(self) -> None:
        response = self.response
        if response is None or response._content is not False:
            return
        raw = response.raw
        if not self.options["stream"]:
            if self.ends < inf and isinstance(raw, HTTPResponse):
                vars(raw)["stream"] = lambda *_, **__: self._pieces(raw, decoded=True)
            response.content  # noqa: B018 (it reads the body)
        elif isinstance(raw, HTTPResponse):
            if buffered := self.buffer_for(response.status_code):
                self._read_ahead(response, raw, buffered)
            if self.ends < inf:
                _set_timeout(raw, self._own_read_timeout)

    @property
    def _own_read_timeout(self) -> float | None:
        return _pair(self._own_timeout)[1]

    def _pieces(self, raw: HTTPResponse, *, decoded: bool) -> Iterator[bytes]:
        """The body as it arrives, each read within the time left."""
        read = getattr(raw, "read1", raw.read)
        while True:
            if self.ends < inf:
                _set_timeout(raw, self.socket_timeout(self._own_read_timeout))
            if not (piece := read(_PIECE, decode_content=decoded)):
                return
            self.check_time()
            yield piece

    def _read_ahead(
        self, response: requests.Response, raw: HTTPResponse, buffered: BufferedErrorBody
    ) -> None:
        rest = self._pieces(raw, decoded=False)
        try:
            while buffered.wants_more():
                buffered.add(next(rest, None))
        except Exception as error:
            buffered.error = error
        response.raw = _like(raw, _BodyFile(raw, chain(buffered.replayed(), rest)))
        encoded = _like(raw, _BodyFile(None, buffered.slices()))
        body = buffered.attach(response, encoded.stream(decode_content=True))
        if body is not None and not response.ok:  # it stays readable after it is closed
            vars(response).update(_content=body, _content_consumed=True)


def _renew_digest(request: requests.PreparedRequest) -> None:
    """Digest authentication answers one challenge a request, and a retry gets another."""
    for hook in request.hooks["response"]:
        if isinstance(auth := part(hook, "__self__"), HTTPDigestAuth):
            vars(auth)["_thread_local"].num_401_calls = 1


class _ShrinkingTimeout(Timeout):
    """urllib3 clones a timeout for each request, so each hop of a redirect gets what is left."""

    def __init__(self, connect: Any, read: Any, limit: Callable[[Any], float | None]) -> None:
        super().__init__(connect=limit(connect), read=limit(read))
        self._own, self._limit = (connect, read), limit

    def clone(self) -> Timeout:
        connect, read = self._own
        return Timeout(connect=connect, read=read, total=self._limit(None))


def _pair(timeout: Any) -> tuple[float | None, float | None]:
    """The connect and read timeouts, from any of the forms that requests takes."""
    if isinstance(timeout, Timeout):
        own = timeout.clone()
        connect = Timeout.resolve_default_timeout(own.connect_timeout)
        own.start_connect()
        return connect, own.read_timeout
    connect, read = timeout if isinstance(timeout, tuple) else (timeout, timeout)
    return connect, read


def _set_timeout(raw: HTTPResponse, seconds: float | None) -> None:
    # The connection forgets a socket that the server means to close; this bound method does not.
    socket = part(part(raw, "_sock_shutdown"), "__self__")
    if socket is not None and raw.connection is not None:
        with suppress(OSError):
            socket.settimeout(seconds)


class _BodyFile(io.RawIOBase):
    """A file of `pieces`, which frees the connection of `source` when it is closed."""

    def __init__(self, source: HTTPResponse | None, pieces: Iterator[bytes]) -> None:
        self._source, self._pieces, self._left = source, pieces, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._left or next(self._pieces, b"")
        piece, self._left = piece[: len(buffer)], piece[len(buffer) :]
        buffer[: len(piece)] = piece
        return len(piece)

    def close(self) -> None:
        if self._source is not None and self._source.connection is not None:
            self._source.close()
            self._source.release_conn()
        super().close()


def _like(raw: HTTPResponse, body: _BodyFile) -> HTTPResponse:
    return HTTPResponse(
        io.BufferedReader(body),
        raw.headers,
        raw.status,
        raw.version,
        reason=raw.reason,
        preload_content=False,
        decode_content=False,
        original_response=raw._original_response,
        enforce_content_length=False,
    )
