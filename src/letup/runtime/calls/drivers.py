"""The loops that make a call's attempts, and the wrappers that a decorator returns.

A guard with retries only has nothing to do before its first attempt, or after one that succeeds.
So a wrapper makes that attempt itself, and creates an `Execution` only if it fails. That is the one
fast path.
"""

from collections.abc import Awaitable, Callable, Coroutine
from inspect import isawaitable
from types import CoroutineType
from typing import Any, TypeVar, cast

from letup.runtime.backends import clocks
from letup.runtime.backends.base import run_sync
from letup.runtime.backends.detect import async_backend
from letup.runtime.calls.callables import is_unfinished, not_async, not_plain
from letup.runtime.calls.effects import FastAttempt, outer_attempt, this_thread
from letup.runtime.calls.error_marks import stamp
from letup.runtime.calls.guarded_call import Execution
from letup.runtime.calls.options import CallOptions
from letup.runtime.scope import innermost
from letup.runtime.state import GuardState

Result = TypeVar("Result")
Arguments = tuple[Any, ...]
Keywords = dict[str, Any]

# Looking these methods up for each call would add a tenth to the fast path.
_innermost, _outer_attempt = innermost.get, outer_attempt.get
_set_attempt, _reset_attempt = outer_attempt.set, outer_attempt.reset
_NOTHING: Any = object()


def run(
    execution: Execution, fn: Callable[..., Result], args: Arguments, kwargs: Keywords
) -> Result:
    """Calls a plain function until the call ends."""
    execution.arguments = args, kwargs
    if execution.options.per_call:
        execution.prepare(args, kwargs)
    try:
        while True:
            if not execution.try_begin():
                run_sync(execution.begin())
            try:
                value = fn(*args, **kwargs)
            except BaseException as error:
                if not run_sync(execution.failed(error)):
                    raise
            else:
                if is_unfinished(fn, value):
                    raise not_plain(fn, value)
                if not execution.reads_results:
                    execution.succeeded()
                    return value
                if not run_sync(execution.returned(value)):
                    return value
            run_sync(execution.backoff(args, kwargs))
    except BaseException as error:
        execution.abort()
        if not execution.has_fallback(error):
            raise
        return cast(Result, run_sync(execution.fall_back(error)))


async def arun(
    execution: Execution, fn: Callable[..., Awaitable[Result]], args: Arguments, kwargs: Keywords
) -> Result:
    """Calls and awaits a function until the call ends."""
    execution.arguments = args, kwargs
    if execution.options.per_call:
        execution.prepare(args, kwargs)
        fn = execution.hedged(fn)
    try:
        while True:
            if not execution.try_begin():
                await execution.begin()
            try:
                work = fn(*args, **kwargs)
                if type(work) is not CoroutineType and not isawaitable(work):
                    break
                value: Result = await work
            except BaseException as error:
                if not await execution.failed(error):
                    raise
            else:
                if not execution.reads_results:
                    execution.succeeded()
                    return value
                if not await execution.returned(value):
                    return value
            await execution.backoff(args, kwargs)
        raise not_async(fn)
    except BaseException as error:
        execution.abort()
        if not execution.has_fallback(error):
            raise
        return cast(Result, await execution.fall_back(error))


def guard_plain(
    states: clocks.PerClock[GuardState], options: CallOptions, fn: Callable[..., Result]
) -> Callable[..., Result]:
    """Wraps a plain function."""
    checked: type | None = None

    def guarded(*args: Any, **kwargs: Any) -> Result:
        nonlocal checked
        state = states.latest
        if state.clock is not clocks.current:
            state = states.get()
        if not options.retries_only or _innermost() is not None:
            return run(Execution(state, options, None, fn), fn, args, kwargs)
        began, attempt, counters = state.clock.time(), stamp(), state.counters
        try:
            try:
                next(counters.first)
                value = fn(*args, **kwargs)
            finally:
                next(counters.ended)
        except Exception as error:
            execution = Execution(state, options, None, fn)
            execution.after_fast_attempt(began, attempt, this_thread.attempts, (args, kwargs))
            if not run_sync(execution.failed(error)):
                raise
        else:
            if type(value) is not checked:
                if is_unfinished(fn, value):
                    raise not_plain(fn, value)
                checked = type(value)
            return value
        run_sync(execution.backoff(args, kwargs))
        return run(execution, fn, args, kwargs)

    return guarded


def guard_async(
    states: clocks.PerClock[GuardState],
    options: CallOptions,
    fn: Callable[..., Awaitable[Result]],
) -> Callable[..., Coroutine[Any, Any, Result]]:
    """Wraps a function that gives something to await."""

    async def guarded(*args: Any, **kwargs: Any) -> Result:
        state = states.latest
        if state.clock is not clocks.current:
            state = states.get()
        if not options.retries_only or _innermost() is not None or _outer_attempt() is not None:
            return await arun(Execution(state, options, async_backend(), fn), fn, args, kwargs)
        began, attempt, counters = state.clock.time(), FastAttempt(), state.counters
        attempt.stamp = stamp()
        token, work = _set_attempt(attempt), _NOTHING
        try:
            try:
                next(counters.first)
                work = fn(*args, **kwargs)
                value: Result = await work
                return value
            finally:
                next(counters.ended)
                try:  # noqa: SIM105 (`suppress` would cost as much as the rest)
                    _reset_attempt(token)
                except ValueError:  # closed from another context, as an abandoned task is
                    pass
        except Exception as error:
            if work is not _NOTHING and not isawaitable(work):
                raise not_async(fn) from None
            execution = Execution(state, options, async_backend(), fn)
            execution.after_fast_attempt(began, attempt.stamp, attempt, (args, kwargs))
            if not await execution.failed(error):
                raise
        await execution.backoff(args, kwargs)
        return await arun(execution, fn, args, kwargs)

    return guarded
