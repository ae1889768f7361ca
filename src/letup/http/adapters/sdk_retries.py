"""Keeps an SDK's own retries from sending a request in doubt again.

The SDKs of the model APIs number their tries in a header, and retry after a 5xx, a timeout or a
lost connection. A response can tell them not to. An error cannot, so their next try, which comes
from the same thread or task, gets that error again and is not sent.
"""

from contextvars import ContextVar
from typing import Any

from letup.http.adapters.call import HttpCall
from letup.http.resending import DO_NOT_RETRY, SDK_RETRY_COUNT
from letup.runtime.calls.attempt_scope import enclosing_attempts

_in_doubt: ContextVar[tuple[object, Exception] | None] = ContextVar("letup.sdk", default=None)
"""The latest request of an SDK and its error, if that left it in doubt."""


async def perform_once(call: HttpCall) -> Any:
    """As `call.perform`, for an httpx request that may come from an SDK."""
    request = call.request
    if (count := request.headers.get(SDK_RETRY_COUNT)) is None:
        return await call.perform()
    identity = request.method, request.url, request.headers.get("Content-Length")
    if count != "0" and (last := _in_doubt.get()) and last[0] == identity:
        raise last[1]
    _in_doubt.set(None)
    try:
        response = await call.perform()
    except Exception as error:
        if _must_not_repeat(call):
            _in_doubt.set((identity, error))
        raise
    if _must_not_repeat(call) and hasattr(response, "headers"):  # a fallback may give anything
        response.headers.update(DO_NOT_RETRY)  # on a 200 too, whose body may yet be cut short
    return response


def _must_not_repeat(call: HttpCall) -> bool:
    """Whether a repeat may do harm, and no guard around the SDK declares it safe."""
    return call.repeat_may_harm() and not any(
        outer.state.classifier.assumes_idempotent for outer in enclosing_attempts()
    )
