"""A middleware that takes an aiohttp session's every request through a guard."""

from contextvars import ContextVar

import aiohttp

from letup.http.adapters.aiohttp_call import AiohttpCall
from letup.http.adapters.base import AdapterMixin
from letup.http.clients import private
from letup.http.clients.versions import require_version

__all__ = ["middleware"]

require_version(aiohttp, at_least="3.12.2")  # the first that can send a file body again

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
            response: aiohttp.ClientResponse = await AiohttpCall(self, request, handler).perform()
        except _RESENT_AFTER as error:
            _last_failure.set((request, error))
            raise
        return response
