"""httpx clients whose every request goes through a guard."""

import httpx

from letup.http.adapters.httpx_like import AsyncMixin, SyncMixin
from letup.http.clients.versions import require_version

__all__ = ["AsyncClient", "Client"]

require_version(httpx, below="1")  # 1.0 is a different library


class Client(SyncMixin, httpx.Client):
    """An `httpx.Client` that retries what is safe to retry, within a policy's limits.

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
            until it is read or closed. Any other is an argument of `httpx.Client`.

    Raises:
        TypeError: `guard` was given with one of the arguments that it replaces, or a policy's
            setting was given as a keyword.

    Example:
        >>> with Client(Policy(concurrency=8), base_url="https://example.com") as client:
        ...     client.guard_for("/prices").name
        'https://example.com'
    """

    _library = httpx


class AsyncClient(AsyncMixin, httpx.AsyncClient):
    """An `httpx.AsyncClient`, for asyncio or trio, with the arguments and behaviour of `Client`.

    Example:
        >>> async def get(url):
        ...     async with AsyncClient(Policy(rate="10/s")) as client:
        ...         return await client.get(url)
    """

    _library = httpx
