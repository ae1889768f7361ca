"""The adapter for httpx and httpx2, which work alike but share no class.

It wraps `send` and not the transport: a client that is given a transport drops its proxies and its
TLS and pool settings, and a transport never sees a body that is cut short.
"""

import copy
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from functools import cache
from math import inf
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

from letup.guard import Guard
from letup.http.adapters.base import AdapterMixin
from letup.http.adapters.call import HttpCall
from letup.http.adapters.error_body import BufferedErrorBody
from letup.http.adapters.hops import before_hop
from letup.http.adapters.rewind import position
from letup.http.adapters.sdk_retries import perform_once
from letup.http.clients import private
from letup.runtime.backends.base import run_sync
from letup.runtime.backends.detect import async_backend

# The attributes that a program may change after it has made a client, apart from the cookies.
_SETTABLE = (
    "auth",
    "base_url",
    "event_hooks",
    "follow_redirects",
    "headers",
    "max_redirects",
    "params",
    "timeout",
)


class _HttpxMixin(AdapterMixin):
    """What the sync and async clients share. `_library` is httpx or httpx2."""

    _library: ModuleType
    _takes_options = True
    timeout: Any
    base_url: Any
    cookies: Any

    def guard_for(self, url: object) -> Guard:
        """The guard through which requests to `url` go. It may be relative to `base_url`."""
        return super().guard_for(url if "://" in str(url).partition("?")[0] else self.base_url)

    def _init_client(self, arguments: dict[str, Any]) -> None:
        before = set(vars(self))
        super()._init_client(arguments)
        self._library_attributes = set(vars(self)) - before
        self._arguments = {
            name: value for name, value in arguments.items() if name not in (*_SETTABLE, "cookies")
        }

    def __getstate__(self) -> tuple[Any, ...]:
        """Gives the settings as they are now. A copy opens connections of its own."""
        own = {name: it for name, it in vars(self).items() if name not in self._library_attributes}
        return own, {name: getattr(self, name) for name in _SETTABLE}, list(self.cookies.jar)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        own, settings, cookies = state
        for name, value in own.items():
            setattr(self, name, value)
        self._init_client(self._arguments | settings)
        for cookie in cookies:
            self.cookies.jar.set_cookie(cookie)


class SyncMixin(_HttpxMixin, private.HttpxHops):
    """Sends each request of a `Client` through its guard."""

    def _before_hop(self, request: Any) -> None:
        run_sync(before_hop(request.url))

    if not TYPE_CHECKING:  # users keep the types of the library's own `send`

        def send(self, request, *, stream=False, **options):
            return run_sync(perform_once(_SyncCall(self, request, super().send, stream, options)))


class AsyncMixin(_HttpxMixin, private.AsyncHttpxHops):
    """Sends each request of an `AsyncClient` through its guard."""

    async def _before_hop(self, request: Any) -> None:
        await before_hop(request.url)

    if not TYPE_CHECKING:

        async def send(self, request, *, stream=False, **options):
            return await perform_once(_AsyncCall(self, request, super().send, stream, options))


class _HttpxCall(HttpCall):
    """What the sync and async calls share. It sends a copy of the caller's request."""

    blocking: ClassVar[bool]

    def __init__(
        self,
        client: _HttpxMixin,
        request: Any,
        send: Callable[..., Any],
        stream: bool,
        options: dict[str, Any],
    ) -> None:
        self.library, self.plain_send = client._library, send
        self.stream, self.options, self._client = stream, options, client
        own = copy.copy(request)
        own.stream, own.headers = request.stream, request.headers.copy()
        own.extensions = {"timeout": client.timeout.as_dict(), **request.extensions}
        super().__init__(client, own, _sources(own), None if self.blocking else async_backend())

    def call_when_closed(self, response: Any, callback: Callable[[], object]) -> None:
        if response.is_closed or private.loaded_body(response) is not None:
            callback()
        else:
            self.relay(response, response.stream, on_close=callback)

    def jar_cookies(self) -> str:
        request = self.library.Request("GET", self.request.url, cookies=self._client.cookies)
        return str(request.headers.get("Cookie", ""))

    def relay(self, response: Any, rest: Any, **options: Any) -> None:
        """Has the response read its body from `rest`. The options are those of `_RelayedStream`."""
        private.httpx_break_cycle(response.stream)
        response.stream = _stream_class(self.library)(response.stream, rest, **options)

    def resume(self, buffered: BufferedErrorBody, rest: Any) -> None:
        """Puts the part of an error body that was read ahead back in front of the `rest`."""
        response, stream = self.response, self.response.stream
        encoded = self.library.Response(200, headers=response.headers, content=buffered.slices())
        if buffered.attach(response, encoded.iter_bytes()) and response.is_error:
            # Once read, it stays readable after it is closed. The caller may still stream it.
            response.stream = self.library.ByteStream(buffered.data)
            response.read()
            response.stream, response.is_closed, response.is_stream_consumed = stream, False, False
        self.relay(response, rest, start=buffered.replayed())


class _SyncCall(_HttpxCall):
    """A request of a `Client`. Under a time limit, its body is read a piece at a time."""

    blocking = True

    async def send(self) -> None:
        timed, extensions = self.ends < inf, self.request.extensions
        if timed:
            extensions["timeout"] = _Timeouts(extensions["timeout"], self.socket_timeout)
        stream = self.stream or timed
        response = self.response = self.plain_send(self.request, stream=stream, **self.options)
        if response.is_closed:
            return
        if not self.stream:
            self.relay(response, self._in_time(response.stream))
            response.read()
        elif buffered := self.buffer_for(response.status_code):
            rest = iter(response.stream)
            buffered.fill(rest)
            if buffered.complete:
                response.stream.close()
            self.resume(buffered, rest)

    async def close(self, response: Any) -> None:
        response.close()

    def _in_time(self, body: Any) -> Iterator[bytes]:
        for piece in body:
            self.check_time()
            yield piece


class _AsyncCall(_HttpxCall):
    """A request of an `AsyncClient`."""

    blocking = False

    async def send(self) -> None:
        response = await self.plain_send(self.request, stream=self.stream, **self.options)
        self.response = response
        if not response.is_closed and (buffered := self.buffer_for(response.status_code)):
            rest = aiter(response.stream)
            try:
                while buffered.wants_more():
                    buffered.add(await anext(rest, None))
            except Exception as error:
                buffered.fail(error)
            if buffered.complete:
                await response.stream.aclose()
            self.resume(buffered, rest)

    async def close(self, response: Any) -> None:
        await response.aclose()


def _sources(request: Any) -> list[object]:
    """What the request's body is read from."""
    if (files := private.httpx_form_files(request.stream)) is not None:
        return files
    source = private.httpx_body_source(request.stream)
    _fix_length(request, source)
    return [source]


def _fix_length(request: Any, source: Any) -> None:
    """Corrects `Content-Length` for a file that is sent from the middle. httpx counts it all."""
    if start := position(source):
        size = source.seek(0, 2)
        source.seek(start)
        if request.headers.get("Content-Length") == str(size):
            request.headers["Content-Length"] = str(max(size - start, 0))


class _Timeouts(dict[str, Any]):
    """Timeouts that shrink to the time left. httpcore looks one up as each step begins.

    Once the attempt is over, a streamed body is read under the client's own timeouts again.
    """

    def __init__(self, own: dict[str, Any], limit: Callable[[Any], float | None]) -> None:
        super().__init__(own)
        self._limit = limit

    def __getitem__(self, step: str) -> float | None:
        return self._limit(super().__getitem__(step))

    def get(self, step: str, default: Any = None) -> Any:
        return self._limit(super().get(step, default))


class _RelayedStream:
    """Takes the place of a response's `stream`, and yields `start` and then `rest`."""

    def __init__(
        self,
        stream: Any,
        rest: Any,
        start: Iterable[bytes] = (),
        on_close: Callable[[], object] = lambda: None,
    ) -> None:
        self._replaced, self._start, self._rest, self._on_close = stream, start, rest, on_close

    def __iter__(self) -> Iterator[bytes]:
        yield from self._start
        yield from self._rest

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self._start:
            yield piece
        async for piece in self._rest:
            yield piece

    def close(self) -> None:
        try:
            self._replaced.close()
        finally:
            self._on_close()

    async def aclose(self) -> None:
        try:
            await self._replaced.aclose()
        finally:
            self._on_close()

    @property
    def elapsed(self) -> Any:
        return self._replaced.elapsed


@cache
def _stream_class(library: ModuleType) -> type[_RelayedStream]:
    return type("Stream", (_RelayedStream, library.SyncByteStream, library.AsyncByteStream), {})
