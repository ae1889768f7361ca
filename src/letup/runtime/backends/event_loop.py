"""What the asyncio and trio backends share: waiters and timeouts, built on a few primitives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from contextvars import Context, copy_context
from functools import partial
from math import inf
from typing import Any, Protocol

from letup.runtime.backends.base import Backend, BackendWaiter
from letup.runtime.backends.clocks import Clock, Purpose, Timer, TimerLoop

Spawn = Callable[[Callable[[], Coroutine[Any, Any, None]], Context], None]
"""Starts a task that runs an async function in a context. The function must not raise."""


class LoopEvent(Protocol):
    """What `asyncio.Event` and `trio.Event` have in common."""

    def set(self) -> None: ...

    def is_set(self) -> bool: ...

    async def wait(self) -> object: ...


class Expiring(Protocol):
    """Work that is cancelled when it `expires`, unless it is `due` later by then."""

    expires: float

    def due(self) -> float: ...


class CancelScope(ABC):
    """Cancels the running task's attempt, without mistaking another cancellation for its own."""

    __slots__ = ("timer",)
    timer: Timer | None

    @abstractmethod
    def cancel(self) -> None: ...

    @abstractmethod
    def exit(self, error: BaseException | None) -> bool:
        """Ends the scope. Returns True if `error` is this scope's cancellation and no other's."""


class LoopBackend(Backend, TimerLoop):
    """The backend for the tasks of one event loop."""

    blocking = False
    cancelled_error: type[BaseException]

    def __init__(self) -> None:
        # A loop timer costs more than all the rest of a guarded call, and most attempts end long
        # before their timeout. So timeouts share one timer, set for the earliest. Only a scope
        # that is still open when that timer fires gets a timer of its own.
        self._timeouts: dict[CancelScope, Expiring] = {}
        self._shared_timer: Timer | None = None
        self._shared_due = inf

    @abstractmethod
    def is_current(self) -> bool:
        """Whether this thread is running this loop."""

    @abstractmethod
    def event(self) -> LoopEvent: ...

    @abstractmethod
    def cancel_scope(self) -> CancelScope:
        """Enters a cancel scope in the running task."""

    @abstractmethod
    def cancel_requests(self) -> int:
        """How many requests to cancel the running task are outstanding."""

    @abstractmethod
    def hides_cancellation(self, error: BaseException, earlier_requests: int) -> bool:
        """Whether the attempt was cancelled, and its clean-up raised `error` instead.

        `earlier_requests` is what `cancel_requests` gave before the attempt.
        """

    @abstractmethod
    def task_group(self) -> AbstractAsyncContextManager[Spawn]:
        """A group whose tasks are cancelled once, and awaited, when it is left."""

    def waiter(self, clock: Clock) -> BackendWaiter:
        return _TaskWaiter(self, clock)

    def start_timeout(self, work: Expiring, clock: Clock) -> CancelScope:
        """Cancels the running task when `work` is due, unless `end_timeout` comes first."""
        scope, when = self.cancel_scope(), work.expires
        if clock.virtual:
            self._set_timer(scope, work, when, clock)
            return scope
        scope.timer = None
        self._timeouts[scope] = work
        if when < self._shared_due:
            if self._shared_timer is not None:
                self._shared_timer.cancel()
            self._shared_due = when
            self._shared_timer = clock.timer(self, when, lambda: self._set_timers(clock), "timeout")
        return scope

    def end_timeout(self, scope: CancelScope, error: BaseException | None) -> bool:
        """Returns True if `error` is the timeout's cancellation."""
        self._timeouts.pop(scope, None)
        if scope.timer is not None:
            scope.timer.cancel()
        return scope.exit(error)

    def _set_timers(self, clock: Clock) -> None:
        timeouts, self._timeouts, self._shared_due = self._timeouts, {}, inf
        for scope, work in timeouts.items():
            self._cancel_if_due(scope, work, clock.time(), clock)

    def _set_timer(self, scope: CancelScope, work: Expiring, when: float, clock: Clock) -> None:
        # A virtual clock finds from the context whose timeout it is.
        check = partial(copy_context().run, self._cancel_if_due, scope, work, when, clock)
        scope.timer = clock.timer(self, when, check, "timeout")

    def _cancel_if_due(self, scope: CancelScope, work: Expiring, now: float, clock: Clock) -> None:
        if (when := work.due()) <= now:
            scope.cancel()
        else:
            if scope.timer is not None:
                scope.timer.cancel()
            self._set_timer(scope, work, when, clock)


class _TaskWaiter(BackendWaiter):
    """The waiter of one task. Only its own loop touches its fields."""

    loop: LoopBackend

    def __init__(self, loop: LoopBackend, clock: Clock) -> None:
        self.loop, self._clock = loop, clock
        self._woken = False
        self._event: LoopEvent | None = None

    def wake(self) -> None:
        if self.loop.is_current():
            self._set()
        else:
            self.loop.call_threadsafe(self._set)

    async def _wait(self, until: float, purpose: Purpose) -> None:
        if not self._woken:
            self._event = self.loop.event()
            timer = self._clock.timer(self.loop, until, self._set, purpose)
            try:
                await self._event.wait()
            finally:
                if timer is not None:
                    timer.cancel()
        self._woken = False

    def _set(self) -> None:
        self._woken = True
        if self._event is not None:
            self._event.set()
