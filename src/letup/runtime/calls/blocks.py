"""Retries a block instead of a function: `for attempt in guard.attempts(): with attempt: ...`."""

import sys
from types import FrameType
from typing import Literal, Self

from letup.runtime.backends.base import run_sync
from letup.runtime.backends.clocks import PerClock
from letup.runtime.backends.detect import async_backend
from letup.runtime.backends.event_loop import LoopBackend
from letup.runtime.calls.attempt import GuardedAttempt
from letup.runtime.calls.drivers import will_retry_error
from letup.runtime.calls.guarded_call import GuardedCall
from letup.runtime.calls.options import CallOptions
from letup.runtime.state import GuardState


class Attempt:
    """One attempt of a block, from `Guard.attempts`. Enter it once, by `with` or `async with`.

    Entering waits for the guard's limits. Leaving swallows an error that is to be retried.

    Example:
        >>> for attempt in Guard(on=OSError, initial=0).attempts():
        ...     with attempt:
        ...         if attempt.number < 3:
        ...             raise OSError
        >>> attempt.number
        3
    """

    number: int
    """1 for the first attempt."""

    def __init__(self, call: GuardedCall, number: int) -> None:
        self._call, self._attempt = call, GuardedAttempt(call)
        self._stage: Literal["new", "running", "done", "retry"] = "new"
        self.number = number

    def reset(self) -> None:
        """Restarts the count of retries and the backoff, as after a connection that was healthy."""
        self.number = 1
        self._call.reset()

    def __enter__(self) -> Self:
        return run_sync(self._enter(blocking=True))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        try:
            return run_sync(self.__aexit__(kind, error, traceback))
        except BaseException:
            self._attempt.abort()
            raise

    async def __aenter__(self) -> Self:
        return await self._enter(blocking=False)

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        self._stage, attempt = "done", self._attempt
        try:
            if error is None:
                attempt.succeeded()
            elif await will_retry_error(self._call, attempt, error):
                self._stage = "retry"
        except BaseException:
            attempt.abort()
            raise
        return self._stage == "retry"

    async def _enter(self, blocking: bool) -> Self:
        if blocking != (self._call.loop is None):
            raise TypeError(
                "use `for` with `with attempt`, or `async for` with `async with attempt`"
            )
        if self._stage != "new":
            raise RuntimeError("an attempt is entered once; the loop gives the next one")
        self._stage, attempt = "running", self._attempt
        try:
            if not (attempt.try_acquire() or await attempt.acquire()):
                raise self._call.not_admitted(attempt.rejected)
            attempt.enter()
        except BaseException:
            attempt.abort()
            raise
        return self


class Attempts:
    """Gives attempts until one succeeds. Each loop over it is one call."""

    def __init__(self, states: PerClock[GuardState], options: CallOptions) -> None:
        self._states, self._options = states, options

    def __iter__(self) -> "_Iterator":
        return _Iterator(self._states.get(), self._options, None, sys._getframe(1))

    def __aiter__(self) -> "_Iterator":
        return _Iterator(self._states.get(), self._options, async_backend(), sys._getframe(1))


class _Iterator:
    """The attempts of one call. An async generator would linger when its loop is left early."""

    def __init__(
        self, state: GuardState, options: CallOptions, loop: LoopBackend | None, caller: FrameType
    ) -> None:
        self._call = GuardedCall(state, options, loop, None, (), {})
        self._call.variables = (*caller.f_locals.values(), caller.f_code)
        if options.per_call:
            self._call.prepare()
        self._attempt: Attempt | None = None

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> Attempt:
        if attempt := run_sync(self._advance()):
            return attempt
        raise StopIteration

    async def __anext__(self) -> Attempt:
        if attempt := await self._advance():
            return attempt
        raise StopAsyncIteration

    async def _advance(self) -> Attempt | None:
        if (last := self._attempt) is not None:
            if last._stage == "new":
                raise RuntimeError("the loop's body must enter its attempt: `with attempt: ...`")
            if last._stage != "retry":
                return None
            await self._call.backoff()
        self._attempt = Attempt(self._call, last.number + 1 if last else 1)
        return self._attempt
