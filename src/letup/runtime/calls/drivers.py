"""The retry loops around an attempt, and the wrappers that a decorator returns.

A guard with retries only has nothing to do before its first attempt, or after one that succeeds.
So a wrapper makes that attempt itself, and creates a `GuardedCall` only if it fails. That is the
one fast path. A guard leaves it for good once a server has asked it to pause.

cloudpickle copies a wrapper with its closure and the globals that it names. So a wrapper reaches
what belongs to this process, such as a context variable, only through a module.
"""

from collections.abc import Awaitable, Callable, Coroutine
from inspect import isawaitable
from typing import Any, TypeVar, cast

from letup.runtime import scope
from letup.runtime.backends import clocks
from letup.runtime.backends.base import run_sync
from letup.runtime.backends.detect import async_backend
from letup.runtime.calls import callables, effects
from letup.runtime.calls.attempt import GuardedAttempt
from letup.runtime.calls.callables import not_async, not_plain
from letup.runtime.calls.effects import FastAttempt, HasEffects
from letup.runtime.calls.error_marks import stamp
from letup.runtime.calls.guarded_call import GuardedCall
from letup.runtime.calls.hedging import race
from letup.runtime.calls.options import CallOptions
from letup.runtime.state import GuardState

Value = TypeVar("Value")

_NOTHING: Any = object()


def run(call: GuardedCall, fn: Callable[..., Value]) -> Value:
    """Makes attempts of a plain function until the call ends."""
    if call.options.per_call:
        call.prepare()
    while True:
        attempt = GuardedAttempt(call)
        try:
            if not (attempt.try_acquire() or run_sync(attempt.acquire())):
                raise call.not_admitted(attempt.rejected)
            try:
                value = attempt.run(fn)
            except Exception:
                if not run_sync(call.will_retry(attempt.take_failure())):
                    raise
            else:
                if attempt.failure is None:
                    return value
                run_sync(call.will_retry(attempt.take_failure()))
            run_sync(call.backoff())
        except BaseException as error:
            attempt.abort()
            if not call.has_fallback(error):
                raise
            return cast(Value, run_sync(call.fall_back(error)))


async def arun(call: GuardedCall, fn: Callable[..., Awaitable[Value]]) -> Value:
    """Makes attempts of an async function until the call ends."""
    if call.options.per_call:
        call.prepare()
    while True:
        attempt = GuardedAttempt(call)
        try:
            if not (attempt.try_acquire() or await attempt.acquire()):
                raise call.not_admitted(attempt.rejected)
            try:
                value = await (
                    attempt.arun(fn) if call.options.hedge is None else race(attempt, fn)
                )
            except Exception:
                if not await call.will_retry(attempt.take_failure()):
                    raise
            else:
                if attempt.failure is None:
                    return value
                await call.will_retry(attempt.take_failure())
            await call.backoff()
        except BaseException as error:
            attempt.abort()
            if not call.has_fallback(error):
                raise
            return cast(Value, await call.fall_back(error))


async def will_retry_error(
    call: GuardedCall, attempt: GuardedAttempt, error: BaseException
) -> bool:
    """Ends an attempt whose code raised `error`, and decides whether another follows.

    Raises:
        AttemptTimeout, DeadlineExceeded: The attempt's time ran out, and there is no retry.
    """
    try:
        await attempt.finish(error, raised=True)
    except Exception:
        if await call.will_retry(attempt.take_failure()):
            return True
        raise
    return await call.will_retry(attempt.take_failure())


async def _will_retry_fast_attempt(
    call: GuardedCall, began: float, attempt_stamp: float, log: HasEffects, error: Exception
) -> bool:
    """Takes over a call whose first attempt was made on the fast path, and raised `error`."""
    call.began, call.stamp = began, attempt_stamp
    attempt = GuardedAttempt(call)
    call.admitted(began)
    attempt.expires = call.expires
    attempt.share_log(log)
    return await will_retry_error(call, attempt, error)


def guard_plain(
    states: clocks.PerClock[GuardState], options: CallOptions, fn: Callable[..., Value]
) -> Callable[..., Value]:
    """Wraps a plain function."""

    def guarded(*args: Any, **kwargs: Any) -> Value:
        state = states.latest
        if state.clock is not clocks.current:
            state = states.get()
        if state.limiter or not options.retries_only or scope.get_innermost() is not None:
            return run(GuardedCall(state, options, None, fn, args, kwargs), fn)
        began, counters = state.clock.time(), state.counters
        attempt_stamp = stamp() if state.clock.virtual else began
        try:
            try:
                next(counters.first)
                value = fn(*args, **kwargs)
            finally:
                next(counters.ended)
        except Exception as error:
            call = GuardedCall(state, options, None, fn, args, kwargs)
            log = effects.this_thread.attempts
            if not run_sync(_will_retry_fast_attempt(call, began, attempt_stamp, log, error)):
                raise
        else:
            if type(value) not in callables.finished_types and callables.is_unfinished(fn, value):
                raise not_plain(fn, value)
            return value
        run_sync(call.backoff())
        return run(call, fn)

    return guarded


def guard_async(
    states: clocks.PerClock[GuardState],
    options: CallOptions,
    fn: Callable[..., Awaitable[Value]],
) -> Callable[..., Coroutine[Any, Any, Value]]:
    """Wraps a function that gives something to await."""

    async def guarded(*args: Any, **kwargs: Any) -> Value:
        state = states.latest
        if state.clock is not clocks.current:
            state = states.get()
        if (
            state.limiter
            or not options.retries_only
            or scope.get_innermost() is not None
            or effects.get_outer() is not None
        ):
            return await arun(GuardedCall(state, options, async_backend(), fn, args, kwargs), fn)
        clock, counters = state.clock, state.counters
        began = clock.time()
        attempt = FastAttempt()
        attempt.stamp = stamp() if clock.virtual else began
        work = _NOTHING
        token = effects.set_outer(attempt)
        try:
            try:
                next(counters.first)
                work = fn(*args, **kwargs)
                value: Value = await work
                return value
            finally:
                next(counters.ended)
                try:  # noqa: SIM105 (`suppress` would cost as much as the rest)
                    effects.reset_outer(token)
                except ValueError:  # closed from another context, as an abandoned task is
                    pass
        except Exception as error:
            if work is not _NOTHING and not isawaitable(work):
                raise not_async(fn) from None
            call = GuardedCall(state, options, async_backend(), fn, args, kwargs)
            if not await _will_retry_fast_attempt(call, began, attempt.stamp, attempt, error):
                raise
        await call.backoff()
        return await arun(call, fn)

    return guarded
