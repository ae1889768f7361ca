"""A middleware that takes an aiohttp session's every request through a guard."""

import asyncio
import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, Self

import aiohttp

from letup.core.retry.state import StopReason
from letup.errors import GaveUp
from letup.http.adapters.base import AdapterMixin
from letup.http.adapters.call import HttpCall
from letup.http.adapters.error_body import BufferedErrorBody
from letup.http.clients import private
from letup.http.clients.versions import require_version
from letup.runtime.backends.detect import async_backend
from letup.runtime.calls import error_marks

__all__ = ["middleware"]

require_version(aiohttp, at_least="3.12.2")  # the first that can send a file body again

_POLL_INTERVAL = 0.005

# After these errors aiohttp itself runs the middlewares once more, which would double the attempts.
# The second run has a new request with the same timer, and is given the same error at once.
_RESENT_AFTER = (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError)
_last_failure: ContextVar[tuple[aiohttp.ClientRequest, Exception] | None] = ContextVar(
    "letup.aiohttp", default=None
)


class middleware(AdapterMixin):
    """An aiohttp middleware that retries what is safe to retry, within a policy's limits.

    After the last retry the response is returned as it is, whatever its status.

    Args:
        policy: The settings of the guard that is created for each origin.
        on: Which responses and errors are retried. The default is `letup.http.classify`.
        on_event: A plain function that is called with each `letup.Event`.
        store: A file, a `redis://` URL or a redis-py client, to share each origin's limits with
            other processes.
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
        >>> async def get(url):
        ...     retrying = middleware(Policy(concurrency=8))
        ...     async with aiohttp.ClientSession(middlewares=[retrying]) as session:
        ...         return await (await session.get(url)).read()
    """

    async def __call__(
        self, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if (last := _last_failure.get()) is not None:
            _last_failure.set(None)
            if request is not last[0] and private.aiohttp_same_call(request, last[0]):
                raise last[1]
        try:
            response: aiohttp.ClientResponse = await _AiohttpCall(self, request, handler).perform()
        except _RESENT_AFTER as error:
            _last_failure.set((request, error))
            raise
        return response


class _AiohttpCall(HttpCall):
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
        buffered = self.buffer_for(response.status)
        # Waiting for aiohttp's buffer has a time limit, so any JSON can be looked at.
        if buffered or response.content_type == "application/json":
            await _read_ahead(response, buffered or BufferedErrorBody())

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


async def _read_ahead(response: aiohttp.ClientResponse, buffered: BufferedErrorBody) -> None:
    """Waits for the start of a body, which aiohttp buffers as it comes, and copies it."""
    content = response.content
    while True:
        buffered.data = private.aiohttp_unread_bytes(content)
        buffered.complete, buffered.error = content.is_eof(), content.exception()
        if not buffered.wants_more():
            break
        with suppress(Exception):  # the caller gets a broken body's error on reading it
            async with asyncio.timeout(_POLL_INTERVAL):
                await content.wait_eof()
    buffered.attach(response, [buffered.data])
