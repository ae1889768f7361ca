"""The backend for trio, and for anyio on trio."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from math import inf

import trio

from letup.runtime.backends.clocks import Callback, Timer
from letup.runtime.backends.event_loop import CancelScope, LoopBackend, Spawn

_LONGEST_BUSY = 0.02
"""A run that is still busy after this many seconds has a task that polls, and counts as idle."""


class TrioBackend(LoopBackend):
    """The current `trio.run`. Creating one raises `RuntimeError` if there is none."""

    cancelled_error = trio.Cancelled

    def __init__(self) -> None:
        super().__init__()
        self._token = trio.lowlevel.current_trio_token()

    def is_current(self) -> bool:
        try:
            return trio.lowlevel.current_trio_token() is self._token
        except RuntimeError:
            return False

    def call_later(self, delay: float, callback: Callback) -> Timer:
        async def run() -> None:
            with timer:
                await trio.sleep(max(delay, 0))
                if not timer.cancel_called:
                    callback()

        timer = trio.CancelScope()
        trio.lowlevel.spawn_system_task(run)
        return timer

    def call_threadsafe(self, callback: Callback) -> None:
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(callback)

    def call_when_idle(self, callback: Callback) -> None:
        from trio.testing import wait_all_tasks_blocked

        async def run() -> None:
            with trio.move_on_after(_LONGEST_BUSY):
                await wait_all_tasks_blocked()
            callback()

        trio.lowlevel.spawn_system_task(run)

    def current_task(self) -> object:
        return trio.lowlevel.current_task()

    def event(self) -> trio.Event:
        return trio.Event()

    def cancel_scope(self) -> CancelScope:
        return _TrioCancelScope()

    def cancel_requests(self) -> int:
        return trio.current_effective_deadline() == -inf

    def hides_cancellation(self, error: BaseException, earlier_requests: int) -> bool:
        return bool(self.cancel_requests())

    def task_group(self) -> "_TrioTaskGroup":
        return _TrioTaskGroup()


class _TrioCancelScope(CancelScope):
    """A `trio.CancelScope`, entered and left around one attempt."""

    __slots__ = ("_scope",)

    def __init__(self) -> None:
        self._scope = trio.CancelScope().__enter__()

    def cancel(self) -> None:
        self._scope.cancel()

    def exit(self, error: BaseException | None) -> bool:
        # For a group that also holds other errors, the scope raises what is left of the group.
        return self._scope.__exit__(None if error is None else type(error), error, None)


class _TrioTaskGroup:
    """A nursery that leaves the body's error unwrapped, and cancels its tasks only at the end."""

    async def __aenter__(self) -> Spawn:
        self._scopes: set[trio.CancelScope] = set()
        self._opened = trio.open_nursery()
        self._nursery = await self._opened.__aenter__()
        return self._spawn

    async def __aexit__(self, *_: object) -> None:
        for scope in self._scopes:
            scope.cancel()
        await self._opened.__aexit__(None, None, None)

    def _spawn(self, work: Callable[[], Awaitable[None]], context: Context) -> None:
        async def run() -> None:
            with scope:
                await work()
            self._scopes.discard(scope)

        self._scopes.add(scope := trio.CancelScope(shield=True))
        context.run(self._nursery.start_soon, run)
