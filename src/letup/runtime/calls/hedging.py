"""Hedging: a slow attempt gets a second copy, and the first good answer is the result.

The copy needs a permit that is free at once, and one retry from the budget, so it never delays a
call that waits. Both copies must end when the first one's timeout does. Only the result counts
towards the breaker and the adaptive limit, but either copy's Retry-After pauses the guard.

The first copy to send a request that is not safe to repeat gives the result. The other is cancelled
before it can send one.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from math import inf
from typing import Any

from letup.core.verdict import FailureVerdict, Fatal, Verdict
from letup.runtime.backends.cancel_token import Cancelled
from letup.runtime.backends.event_loop import LoopBackend
from letup.runtime.calls.attempt import GuardedAttempt, Value
from letup.runtime.calls.inputs import is_same_on_retry
from letup.runtime.limiters.backend import refund


def race(attempt: GuardedAttempt, fn: Callable[..., Awaitable[Value]]) -> Awaitable[Value]:
    """As `attempt.arun`, with a second copy if the attempt is slow and its call may have one."""
    call = attempt.call
    if call.loop is None or call.options.hedge is None or not call.may_hedge:
        return attempt.arun(fn)
    call.reads_results = True  # so that each copy has a verdict
    return _Race(attempt, call.loop, call.options.hedge).arun(fn)


class _Race:
    """Races an attempt of `fn` that has its permit against a second copy, each in a task."""

    def __init__(self, first: GuardedAttempt, loop: LoopBackend, delay: float) -> None:
        self._first, self._call, self._loop, self._delay = first, first.call, loop, delay
        self._waiter = loop.waiter(first.state.clock)
        self._running: set[GuardedAttempt] = set()
        self._values: dict[GuardedAttempt, Any] = {}
        self._error: BaseException | None = None  # the winner's
        self._winner: GuardedAttempt | None = None

    async def arun(self, fn: Callable[..., Awaitable[Any]]) -> Any:
        """Returns or raises what the winner did. The loser has been cancelled and closed.

        The first attempt's `failure` is then the winner's.
        """
        clock, kept = self._first.state.clock, None
        due = clock.time() + self._delay
        try:
            async with self._loop.task_group() as spawn:
                spawn(partial(self._run_copy, self._first, fn), copy_context())
                while not self._is_over() and clock.time() < due:
                    await self._waiter.wait(due, "queue limit")
                if self._winner is None:
                    spawn(partial(self._run_second_copy, fn), copy_context())
                while not self._is_over():
                    await self._waiter.wait(inf, "queue limit")
            assert self._winner is not None
            self._first.failure = self._winner.take_failure()
            if self._error is not None:
                raise self._error
            kept = self._values[self._winner]
            return kept
        finally:
            self._error = None  # its traceback refers to this object
            for value in self._values.values():
                if value is not kept:
                    with suppress(Exception):
                        await self._call.hooks.discard(value)

    def _is_over(self) -> bool:
        return self._winner in self._values or self._error is not None

    def _choose(self, copy: GuardedAttempt) -> None:
        if self._winner is None:
            self._winner = copy
            for other in self._running - {copy}:
                other.abandoned = True

    def _is_result(self, copy: GuardedAttempt, verdict: Verdict) -> bool:
        """Lets a copy that has ended win, unless it failed and the other may do better."""
        self._running.discard(copy)
        temporary = isinstance(verdict, FailureVerdict) and not isinstance(verdict, Fatal)
        if not (temporary and self._running):
            self._choose(copy)
        return self._winner is copy

    def _claim_effect(self, copy: GuardedAttempt, key: str | None) -> None:
        """Lets the first copy that asks win, and send a request that is not safe to repeat."""
        if copy.state.classifier.assumes_idempotent:
            return
        if not (key and is_same_on_retry(key, self._call.inputs())):
            self._choose(copy)
            if self._winner is not copy:
                raise Cancelled

    async def _run_copy(self, copy: GuardedAttempt, fn: Callable[..., Awaitable[Any]]) -> None:
        copy.is_result = partial(self._is_result, copy)
        copy.claim_effect = partial(self._claim_effect, copy)
        self._running.add(copy)
        try:
            self._values[copy] = await copy.arun(fn)
        except BaseException as error:
            if copy in self._running:  # it has had no verdict
                self._choose(copy)
            if copy is self._winner:
                self._error = error
        finally:
            self._running.discard(copy)
            copy.is_result = copy.claim_effect = None
            copy.abort()
            self._waiter.wake()

    async def _run_second_copy(self, fn: Callable[..., Awaitable[Any]]) -> None:
        copy = GuardedAttempt(self._call)
        if await self._acquire(copy):
            copy.start_beside(self._first)
            await self._run_copy(copy, fn)

    async def _acquire(self, copy: GuardedAttempt) -> bool:
        """Gets the second copy a permit, if one is free and the budget allows it."""
        limiter, demand = copy.limiter, self._call.demand._replace(first=False)
        if limiter is None:
            return self._winner is None
        if (permit := await limiter.acquire_if_free(self._loop, demand)) is None:
            return False
        try:
            stop = await limiter.allow_retry(self._loop, 0, free_retry=False)
            if stop is None and self._winner is None:
                copy.permit = permit
        finally:
            if copy.permit is None:
                refund(limiter, permit, demand)
        return copy.permit is not None
