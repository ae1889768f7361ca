"""One request of an aiohttp session on its way through a guard."""

import asyncio
import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from io import BytesIO
from typing import Any, Self

import aiohttp

from letup.core.retry.state import StopReason
from letup.errors import GaveUp
from letup.http.adapters.base import AdapterMixin
from letup.http.adapters.call import HttpCall
from letup.http.adapters.error_body import BufferedErrorBody
from letup.http.clients import private
from letup.http.codings import CodingError, codings_in, unpack
from letup.runtime.backends.detect import async_backend
from letup.runtime.calls import error_marks

_POLL_INTERVAL = 0.005


class AiohttpCall(HttpCall):
    """A request that the middleware passes to the next handler."""

    def __init__(
        self,
        adapter: AdapterMixin,
        request: aiohttp.ClientRequest,
        handler: aiohttp.ClientHandlerType,
    ) -> None:
        super().__init__(adapter, request, _sources(request.body), async_backend())
        self.handler = handler

    async def send(self) -> None:
        await self.request.close()  # waits until the last attempt has stopped reading the body
        response = self.response = await self.handler(self.request)
        await self.read_ahead(response)

    async def read_ahead(self, response: aiohttp.ClientResponse) -> None:
        """Gives the classifier the start of a body that may hold an error."""
        buffered = self.buffer_for(response.status)
        # Waiting for aiohttp's buffer has a time limit, so any JSON can be looked at.
        if buffered or response.content_type == "application/json":
            buffered = buffered or BufferedErrorBody()
            await _copy_start(response.content, buffered)
            self.attach(response, buffered)

    def attach(self, response: aiohttp.ClientResponse, buffered: BufferedErrorBody) -> None:
        """Stores the start of the body on the response, decompressed whatever the session does."""
        label = response.headers.get("Content-Encoding")
        if label and not self.request.session.auto_decompress:
            buffered.attach(response, _unpacked(buffered.data, label))
        else:
            buffered.attach(response, [buffered.data])

    async def close(self, response: aiohttp.ClientResponse) -> None:
        # The session stores the cookies only of the response that the middleware returns.
        self.request.session.cookie_jar.update_cookies(response.cookies, response.url)
        if not response.content.is_eof():
            response.close()

    def call_when_closed(
        self, response: aiohttp.ClientResponse, callback: Callable[[], Any]
    ) -> None:
        if response.connection is None:
            callback()
        else:
            response.connection.add_callback(callback)

    def clone(self) -> Self:
        """A copy with a request of its own, since a request keeps its writer and its response."""
        clone = super().clone()
        clone.request = copy.copy(self.request)
        return clone

    def jar_cookies(self) -> str:
        cookies = self.request.session.cookie_jar.filter_cookies(self.request.url)
        return "; ".join(f"{name}={cookie.coded_value}" for name, cookie in cookies.items())

    def mark_response(self, gave_up: GaveUp) -> None:
        """Marks the response, and the error that its `raise_for_status` may raise."""
        super().mark_response(gave_up)
        private.aiohttp_on_status_error(self.response, partial(error_marks.pass_on, gave_up))

    def stop_reason(self) -> StopReason | None:
        """Ends the call at the session's total timeout, past which aiohttp would still send."""
        return StopReason.DEADLINE if private.aiohttp_timed_out(self.request) else None


def _sources(payload: Any) -> Iterator[object]:
    if isinstance(payload, aiohttp.MultipartWriter):
        for inner, *_ in payload:
            yield from _sources(inner)
    else:
        yield private.aiohttp_body_source(payload)


async def _copy_start(content: aiohttp.StreamReader, buffered: BufferedErrorBody) -> None:
    """Waits for the start of a body, which aiohttp buffers as it comes, and copies it."""
    while True:
        buffered.data = private.aiohttp_unread_bytes(content)
        buffered.complete, buffered.error = content.is_eof(), content.exception()
        if not buffered.wants_more():
            break
        with suppress(Exception):  # the caller gets a broken body's error on reading it
            async with asyncio.timeout(_POLL_INTERVAL):
                await content.wait_eof()


def _unpacked(data: bytes, label: str) -> Iterator[bytes]:
    """Undoes a `Content-Encoding`. Of a body with several, it raises, as for one that is cut."""
    codings = codings_in(label)
    if len(codings) > 1:
        raise CodingError
    pieces = unpack(BytesIO(data), codings[0]) if codings else None
    yield from pieces or [data]
