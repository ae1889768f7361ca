"""The adapter for httpx and httpx2, which work alike but share no class.

It wraps `send` and not the transport: a client that is given a transport drops its proxies and its
TLS and pool settings, and a transport never sees a body that is cut short.
"""

import copy
from collections.abc import AsyncIterator, Callable, Iterator
from functools import cache
from math import inf
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

from letup.guard import Guard
from letup.http.adapters.base import AdapterMixin
from letup.http.adapters.call import HttpCall
from letup.http.adapters.error_body import BufferedErrorBody
from letup.http.adapters.rewind import position
from letup.runtime.backends.base import run_sync
from letup.runtime.backends.detect import async_backend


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


class SyncMixin(_HttpxMixin):
    """Sends each request of a `Client` through its guard."""

    if not TYPE_CHECKING:  # users keep the types of the library's own `send`

        def send(self, request, *, stream=False, **options):
            return run_sync(_SyncCall(self, request, super().send, stream, options).perform())


class AsyncMixin(_HttpxMixin):
    """Sends each request of an `AsyncClient` through its guard."""

    if not TYPE_CHECKING:

        async def send(self, request, *, stream=False, **options):
            return await _AsyncCall(self, request, super().send, stream, options).perform()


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
        if response.is_closed:
            callback()
            return
        body = response.stream
        response.stream = _body_class(self.library)(body, BufferedErrorBody(), body, callback)

    def jar_cookies(self) -> str:
        request = self.library.Request("GET", self.request.url, cookies=self._client.cookies)
        return str(request.headers.get("Cookie", ""))

    def resume(self, buffered: BufferedErrorBody, rest: Any) -> None:
        """Puts the part of an error body that was read ahead back in front of the `rest`."""
        response = self.response
        response.stream = _body_class(self.library)(response.stream, buffered, rest)
        encoded = self.library.Response(200, headers=response.headers, content=buffered.slices())
        body = buffered.attach(response, encoded.iter_bytes())
        if body is not None and response.is_error:  # it stays readable after it is closed
            response._content = body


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
            body = response.stream
            response.stream = _body_class(self.library)(
                body, BufferedErrorBody(), self._in_time(body)
            )
            response.read()
        elif buffered := self.buffer_for(response.status_code):
            rest = iter(response.stream)
            try:
                while buffered.wants_more():
                    buffered.add(next(rest, None))
            except Exception as error:
                buffered.error = error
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
                buffered.error = error
            if buffered.complete:
                await response.stream.aclose()
            self.resume(buffered, rest)

    async def close(self, response: Any) -> None:
        await response.aclose()


def _sources(request: Any) -> list[object]:
    body = request.stream
    if hasattr(body, "fields"):
        return [getattr(field, "file", None) for field in body.fields]
    source = getattr(body, "_stream", body)
    _fix_length(request, source)
    return [source]


def _fix_length(request: Any, source: Any) -> None:
    """httpx declares a file's whole length, even if it will send only what follows the position."""
    if start := position(source):
        size = source.seek(0, 2)
        source.seek(start)
        if request.headers.get("Content-Length") == str(size):
            request.headers["Content-Length"] = str(max(size - start, 0))


class _Timeouts(dict[str, Any]):
    """httpcore looks a timeout up as each step begins, so each gets what is left by then.

    Once the attempt is over, a streamed body is read under the client's own timeouts again.
    """

    def __init__(self, own: dict[str, Any], limit: Callable[[Any], float | None]) -> None:
        super().__init__(own)
        self._limit = limit

    def __getitem__(self, step: str) -> float | None:
        return self._limit(super().__getitem__(step))

    def get(self, step: str, default: Any = None) -> Any:
        return self._limit(super().get(step, default))


class _ResumedStream:
    """A response's stream, with what was read ahead put back in front."""

    def __init__(
        self,
        stream: Any,
        buffered: BufferedErrorBody,
        rest: Any,
        on_close: Callable[[], object] = bool,
    ) -> None:
        self._stream, self._buffered, self._rest, self._on_close = stream, buffered, rest, on_close

    def __iter__(self) -> Iterator[bytes]:
        yield from self._buffered.replayed()
        yield from self._rest

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self._buffered.replayed():
            yield piece
        async for piece in self._rest:
            yield piece

    def close(self) -> None:
        try:
            self._stream.close()
        finally:
            self._on_close()

    async def aclose(self) -> None:
        try:
            await self._stream.aclose()
        finally:
            self._on_close()

    @property
    def elapsed(self) -> Any:
        return self._stream.elapsed


@cache
def _body_class(library: ModuleType) -> type[_ResumedStream]:
    return type("Body", (_ResumedStream, library.SyncByteStream, library.AsyncByteStream), {})
