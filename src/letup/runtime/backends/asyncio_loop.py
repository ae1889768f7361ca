"""The backend for asyncio, and for anyio on asyncio."""

import asyncio
import traceback
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import Context
from typing import Any

from letup.runtime.backends.clocks import Callback, Timer
from letup.runtime.backends.event_loop import CancelScope, LoopBackend, Spawn

_MOST_CYCLES = 1000
"""A loop that is still busy after this many cycles has a task that polls, and counts as idle."""


class AsyncioBackend(LoopBackend):
    """The running asyncio loop. Creating one raises `RuntimeError` if there is none."""

    cancelled_error = asyncio.CancelledError

    def __init__(self) -> None:
        super().__init__()
        self._loop = asyncio.get_running_loop()

    def is_current(self) -> bool:
        try:
            return asyncio.get_running_loop() is self._loop
        except RuntimeError:
            return False

    def call_later(self, delay: float, callback: Callback) -> Timer:
        return self._loop.call_later(delay, callback)

    def call_threadsafe(self, callback: Callback) -> None:
        with suppress(RuntimeError):  # the loop is closed
            self._loop.call_soon_threadsafe(callback)

    def call_when_idle(self, callback: Callback) -> None:
        def check(cycles: int) -> None:
            # asyncio has no public way to tell. A loop that hides its queue takes every cycle.
            if getattr(self._loop, "_ready", True) and cycles < _MOST_CYCLES:
                self._loop.call_soon(check, cycles + 1)
            else:
                callback()

        self._loop.call_soon(check, 0)

    def current_task(self) -> object:
        return asyncio.current_task(self._loop)

    def event(self) -> asyncio.Event:
        return asyncio.Event()

    def cancel_scope(self) -> CancelScope:
        return _AsyncioCancelScope(asyncio.current_task(self._loop))

    def cancel_requests(self) -> int:
        task = asyncio.current_task(self._loop)
        return 0 if task is None else task.cancelling()

    def hides_cancellation(self, error: BaseException, earlier_requests: int) -> bool:
        # A guard that is itself called during such a clean-up retries as usual, since the
        # cancellation in its errors' context was caught outside the attempt. Before Python 3.13
        # a failed `TaskGroup` leaves a request behind, so the count alone proves nothing.
        if self.cancel_requests() <= earlier_requests:
            return False
        inside: set[object] = set()
        withdrawn = None
        link: BaseException | None = error
        while link is not None and link.__traceback__ is not None:
            if link is not error and link.__traceback__.tb_frame not in inside:
                return False
            if isinstance(link, asyncio.CancelledError) and link is not withdrawn:
                return True
            # The cause of an `asyncio.timeout` is the cancellation that it made and withdrew.
            withdrawn = link.__cause__ if isinstance(link, TimeoutError) else None
            inside.update(frame for frame, _ in traceback.walk_tb(link.__traceback__))
            link = link.__context__
        return False

    def task_group(self) -> "_AsyncioTaskGroup":
        return _AsyncioTaskGroup()


class _AsyncioCancelScope(CancelScope):
    """`asyncio.timeout` without its timer, so that the time can be virtual."""

    __slots__ = ("_cancelled", "_requests", "_task")

    def __init__(self, task: Any) -> None:
        self._task, self._requests, self._cancelled = task, task.cancelling(), False

    def cancel(self) -> None:
        self._cancelled = True
        self._task.cancel()

    def exit(self, error: BaseException | None) -> bool:
        return (
            self._cancelled
            and self._task.uncancel() <= self._requests
            and isinstance(error, asyncio.CancelledError)
        )


class _AsyncioTaskGroup:
    """A task group that, unlike `asyncio.TaskGroup`, leaves the body's error unwrapped."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Spawn:
        return self._spawn

    async def __aexit__(self, *_: object) -> None:
        # Once only: anyio cancels the parent in every cycle, which would cut each clean-up short.
        for task in self._tasks:
            task.cancel()
        cancellation = None
        while self._tasks:
            try:
                await asyncio.wait(self._tasks)
            except asyncio.CancelledError as error:
                cancellation = error
        if cancellation is not None:
            raise cancellation

    def _spawn(self, work: Callable[[], Coroutine[Any, Any, None]], context: Context) -> None:
        async def start_later() -> None:
            await asyncio.sleep(0)  # eager tasks would start each other, deeper and deeper
            await work()

        loop = asyncio.get_running_loop()
        task = loop.create_task(
            start_later() if loop.get_task_factory() else work(), context=context
        )
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
