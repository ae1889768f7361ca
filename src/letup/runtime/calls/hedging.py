"""Hedging: a slow attempt gets a second copy, and the first good answer is the attempt's result.

The copy needs a permit that is free at once, and one retry from the budget, so it never delays a
call that waits. Both copies run under the attempt's timeout. Only the result counts towards the
breaker and the adaptive limit.

The first copy to send a request that is not safe to repeat has the attempt to itself. The other is
stopped before it can send one.
"""

from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from inspect import isawaitable
from math import inf
from typing import Any, NamedTuple

from letup.core.verdict import Failure, Fatal
from letup.runtime.backends.event_loop import LoopBackend
from letup.runtime.calls.attempt_scope import AttemptScope
from letup.runtime.calls.callables import not_async
from letup.runtime.calls.hooks import Hooks
from letup.runtime.calls.inputs import is_same_on_retry
from letup.runtime.limiters.backend import refund
from letup.runtime.scope import innermost


class _Overtaken(BaseException):
    """Stops a copy as a cancellation would, so that its own handlers take it for no failure."""


class _Result(NamedTuple):
    """How one copy ended: with a value, or with an error that was `raised`."""

    outcome: Any
    raised: bool
    scope: AttemptScope


class Hedge:
    """The one or two copies of `fn` that run for the attempt of `scope`, each in a task."""

    def __init__(
        self,
        scope: AttemptScope,
        loop: LoopBackend,
        hooks: Hooks,
        fn: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        self._scope, self._loop, self._hooks = scope, loop, hooks
        self._fn, self._args, self._kwargs = fn, args, kwargs
        self._waiter = loop.waiter(scope.state.clock)
        self._results: list[_Result] = []
        self._copies = 1
        self._committed_copy: AttemptScope | None = None
        """The copy whose result counts, once one has sent an unsafe request or has won."""
        scope.before_effect = partial(self._before_effect, scope)

    async def run(self, delay: float) -> Any:
        """Returns or raises what the winner did. The loser has been cancelled and closed."""
        clock, winner = self._scope.state.clock, None
        due = clock.time() + delay
        try:
            async with self._loop.task_group() as spawn:
                spawn(partial(self._run_copy, self._scope), copy_context())
                while not self._results and clock.time() < due:
                    await self._waiter.wait(due, "queue limit")
                if not self._results:
                    spawn(self._run_second_copy, copy_context())
                chosen = await self._choose()
                self._committed_copy = chosen.scope
            winner = chosen  # only now, since leaving the group may raise a cancellation
        finally:
            for result in self._results:
                if not result.raised and (winner is None or result.outcome is not winner.outcome):
                    with suppress(Exception):
                        await self._hooks.discard(result.outcome)
        if winner.raised:
            raise winner.outcome
        return winner.outcome

    async def _choose(self) -> _Result:
        """The first result, unless the other copy has had an effect or may do better."""
        await self._wait_until(lambda: bool(self._results))
        first = self._results[0]
        if self._copies == 1 or self._committed_copy is first.scope:
            return first
        if self._committed_copy is None and not self._is_temporary(first):
            return first
        await self._wait_until(lambda: len(self._results) == 2)
        return self._results[1]

    def _is_temporary(self, result: _Result) -> bool:
        if result.raised and not isinstance(result.outcome, Exception):
            return False
        verdict = self._hooks.classify(self._scope.state.classifier, result.outcome, result.raised)
        return isinstance(verdict, Failure) and not isinstance(verdict, Fatal)

    def _before_effect(self, scope: AttemptScope, key: str | None) -> None:
        """Lets only the first copy that asks send a request that is not safe to repeat."""
        inputs = (*self._args, *self._kwargs.values(), self._fn)
        if scope.state.classifier.assumes_idempotent or (key and is_same_on_retry(key, inputs)):
            return
        self._committed_copy = self._committed_copy or scope
        if self._committed_copy is not scope:
            raise _Overtaken

    async def _wait_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._waiter.wait(inf, "queue limit")

    async def _run_copy(self, scope: AttemptScope) -> None:
        try:
            if not isawaitable(work := self._fn(*self._args, **self._kwargs)):
                raise not_async(self._fn)
            self._results.append(_Result(await work, False, scope))
        except BaseException as error:
            self._results.append(_Result(error, True, scope))
        self._waiter.wake()

    async def _run_second_copy(self) -> None:
        first, state = self._scope, self._scope.state
        limiter, permit = first.limiter, None
        if self._committed_copy is not None or (
            limiter and (permit := await self._acquire()) is None
        ):
            return
        scope = AttemptScope(state, first.parent, first.call, first.stamp, limiter, permit)
        scope.share_log(first)
        scope.before_effect = partial(self._before_effect, scope)
        innermost.set(scope)
        self._copies = 2
        next(state.counters.attempts)
        next(state.counters.hedges)
        try:
            await self._run_copy(scope)
        finally:
            scope.open = False
            next(state.counters.ended)
            if limiter is not None and not (scope.loan and scope.loan.close()):
                limiter.release_nowait(permit, None)

    async def _acquire(self) -> Any:
        """A permit for the second copy, or `None` if there is no free one or no budget."""
        limiter, demand = self._scope.limiter, self._scope.call.demand._replace(first=False)
        assert limiter is not None
        if (permit := await limiter.acquire_if_free(self._loop, demand)) is None:
            return None
        allowed = False
        try:
            allowed = not await limiter.allow_retry(self._loop, 0, free_retry=False)
        finally:
            if not allowed:
                refund(limiter, permit, demand)
        return permit if allowed else None
