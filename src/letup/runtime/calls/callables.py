"""Finds what kind of function a guard was given, and raises for one that it cannot retry.

A function that returns a generator, a coroutine or a future returns before its work can fail.
Guarding it as a plain function would silently give one attempt and no limit.
"""

import inspect
import sys
from collections.abc import AsyncGenerator, Awaitable, Coroutine
from contextlib import AbstractAsyncContextManager, AbstractContextManager, suppress
from functools import lru_cache
from types import GeneratorType
from typing import Any

_GENERATORS = (GeneratorType, AsyncGenerator)
_CONTEXT_MANAGERS = (AbstractContextManager, AbstractAsyncContextManager)
_MOST_TYPES = 256

finished_types: set[type] = set()
"""Some types whose values are known never to be unfinished, whichever function returns them."""


def check_repeatable(fn: object) -> None:
    """Raises `TypeError` for what is no function, or is a generator function."""
    if not callable(fn):
        raise not_callable(fn)
    if any(map(_yields, _forms(fn))):
        raise _not_repeatable(fn)


def is_async(fn: object) -> bool:
    """Whether `fn` is a coroutine function, or an object that is called as one."""
    return any(map(inspect.iscoroutinefunction, _forms(fn)))


def is_unfinished(fn: Any, value: object) -> bool:
    """Whether the work of `fn` is still to run, or still running, although it returned `value`."""
    if (kind := type(value)) in finished_types:
        return False
    if _is_lazy(kind):  # type: ignore[arg-type]
        return True
    if not isinstance(value, _CONTEXT_MANAGERS):
        if len(finished_types) >= _MOST_TYPES:
            finished_types.clear()
        finished_types.add(kind)
        return False
    # `contextmanager` hides a generator function, and only the result shows that it has not run.
    return hasattr(fn, "__wrapped__") and _yields(inspect.unwrap(fn))


async def awaited(result: Any, blocking: bool, name: str = "the function") -> Any:
    """The result of a user's function that may be plain or async."""
    if not inspect.isawaitable(result):
        return result
    if blocking:
        _discard(result)
        raise TypeError(f"{name} is async, and a plain call cannot await it: give a plain function")
    return await result


async def close(value: object, blocking: bool) -> None:
    """Closes a user's value, if it has a method for that."""
    method = None if blocking else getattr(value, "aclose", None)
    if callable(method := method or getattr(value, "close", None)):
        await awaited(method(), blocking, "close")


async def close_response(outcome: object, blocking: bool) -> None:
    """Closes the HTTP response that `outcome` is or carries, which frees its connection.

    Any other value stays open: it may be the caller's own, such as a job that is being polled.
    """
    with suppress(Exception):  # it must not end the call
        if isinstance(outcome, BaseException) and hasattr(outcome, "response"):
            outcome = outcome.response
        status = getattr(outcome, "status_code", None) or getattr(outcome, "status", None)
        if isinstance(status, int) and hasattr(outcome, "headers"):
            try:
                await close(outcome, blocking)
            except RuntimeError:  # a task has the response of a blocking httpx client
                await close(outcome, blocking=True)


def not_callable(fn: object) -> TypeError:
    _discard(fn)
    return TypeError(
        f"a guard needs a function, not a {type(fn).__name__}: pass the function and its "
        "arguments, as in guard.call(fn, x), rather than its result"
    )


def not_plain(fn: object, value: object = None) -> TypeError:
    if isinstance(value, _GENERATORS):
        return _not_repeatable(fn)
    if value is None or inspect.isawaitable(value):
        _discard(value)
        what = "something to await"
        fix = "decorate an async def, or use `await guard.acall(...)` or `guard.amap(...)`"
    elif isinstance(value, _CONTEXT_MANAGERS):
        what = "a context manager"
        fix = "guard a function that holds the whole `with` block, or use guard.attempts()"
    else:
        what, fix = "a future", "guard a function that also waits for its result()"
    return TypeError(f"{_name(fn)} gives {what}, so its work would run outside the guard: {fix}")


def not_async(fn: object) -> TypeError:
    if _yields(fn):
        return _not_repeatable(fn)
    return TypeError(
        f"{_name(fn)} gave nothing to await: use guard.call(...) or guard.map(...) for a plain "
        "function, or `await guard.acall(asyncio.to_thread, fn)`"
    )


@lru_cache(256)
def _is_lazy(kind: type) -> bool:
    futures = sys.modules.get("concurrent.futures")
    return issubclass(kind, (Awaitable, *_GENERATORS, getattr(futures, "Future", ())))


def _forms(fn: object) -> tuple[object, ...]:
    """The function itself and, for an object that can be called, its `__call__`."""
    return (fn,) if inspect.isroutine(fn) else (fn, type(fn).__call__)


def _yields(fn: object) -> bool:
    return inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn)


def _not_repeatable(fn: object) -> TypeError:
    return TypeError(
        f"{_name(fn)} is a generator function or returns a generator, and a retry would repeat its "
        "items: use guard.stream(...), or guard the call that fetches each item or page"
    )


def _discard(value: object) -> None:
    """Closes a coroutine, so that the user is not also warned that it was never awaited."""
    if isinstance(value, Coroutine):
        value.close()


def _name(fn: object) -> str:
    return str(getattr(fn, "__qualname__", type(fn).__name__))
