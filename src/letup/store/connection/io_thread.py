"""The background thread that does all of a process's store I/O, on an asyncio loop of its own.

The store's state changes only on this thread, so it needs no lock. Signal handlers run on the main
thread, so an interrupt cannot leave that state half changed, or be mistaken for a Redis error.
"""

import asyncio
import socket
import sys
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import Context
from functools import partial
from math import inf
from multiprocessing.util import Finalize
from queue import Queue
from typing import Any, TypeVar

from letup.runtime.backends.base import Backend, BackendWaiter, run_sync
from letup.runtime.backends.clocks import Clock
from letup.runtime.backends.threads import THREADS
from letup.store.connection import greenlets
from letup.store.connection.event_loop import IoLoop
from letup.store.connection.failures import TIMEOUT, NoThread

Result = TypeVar("Result")

_CLOCK = Clock()


class IoThread:
    """A daemon thread with an event loop. It starts on first use, and never stops."""

    def __init__(self) -> None:
        self._loop: IoLoop | None = None
        self._wakeup: socket.socket
        self._starting = threading.RLock()
        # The loop holds its tasks only weakly. This dict also keeps a forked child from finalizing
        # the parent's connections, which would remove them from the selector that the two share.
        self._tasks: dict[asyncio.Task[object], bool] = {}
        self._calls: deque[Callable[[], object]] = deque()

    @property
    def running(self) -> bool:
        return self._loop is not None and not sys.is_finalizing()

    def waiter(self, backend: Backend) -> BackendWaiter:
        """A waiter that the I/O thread can wake. This starts the thread, if it is not running.

        Raises:
            NoThread: The thread cannot start, or Python has stopped it.
        """
        if sys.is_finalizing():
            raise NoThread("Python is shutting down")
        loop, waiter = self._loop or self._start(), backend.waiter(_CLOCK)
        if not greenlets.is_patched():
            return waiter
        loop.spawn_greenlet = spawn = greenlets.spawner()
        return greenlets.GreenletWaiter(waiter, spawn) if backend.blocking else waiter

    def call(self, function: Callable[[], object]) -> None:
        """Calls `function` on the I/O thread, without waiting. Calls keep their order."""
        # `call_soon_threadsafe` ignores any OSError, even a signal handler's TimeoutError.
        self._calls.append(function)
        if self._loop is not None:
            with suppress(BlockingIOError):  # the buffer is full of earlier wake-ups
                self._wakeup.send(b"1")

    def run(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Runs a coroutine on the I/O thread, and blocks until it ends. Raises as `waiter` does."""
        try:
            waiter = self.waiter(THREADS)
        except NoThread:
            work.close()
            raise
        ended: list[asyncio.Task[Result]] = []

        def on_done(task: asyncio.Task[Result]) -> None:
            ended.append(task)
            waiter.wake()

        self.call(lambda: self.spawn(work).add_done_callback(on_done))
        while not ended:
            # An empty context has no cancel token, which would abandon the round trip.
            Context().run(run_sync, waiter.wait(inf, "sleep"))
        return ended[0].result()

    def spawn(
        self, work: Coroutine[Any, Any, Result], delays_exit: bool = False
    ) -> asyncio.Task[Result]:
        """Starts a background task. Call it only on the I/O thread.

        With `delays_exit`, a process that is ending waits up to `TIMEOUT` for the task.
        """
        task = asyncio.create_task(work)
        self._tasks[task] = delays_exit
        task.add_done_callback(self._tasks.pop)
        return task

    def _start(self) -> IoLoop:
        with self._starting:
            if self._loop is None:
                is_patched = greenlets.is_patched()
                started: Any = greenlets.os_queue() if is_patched else Queue()
                main = partial(self._main, started.put)
                try:
                    if is_patched:
                        greenlets.start_os_thread(main)
                    else:
                        threading.Thread(target=main, name="letup-store", daemon=True).start()
                except RuntimeError as error:
                    raise NoThread(error) from None
                if isinstance(result := started.get(), OSError):
                    raise NoThread(result)
                self._wakeup, self._loop = result
                # Unlike `atexit`, this also runs in a child process of `multiprocessing`.
                Finalize(None, lambda: self.run(self._finish()), exitpriority=0)
            return self._loop

    def _main(self, report: Callable[[object], None]) -> None:
        """Creates the loop on its own thread, since gevent's selector works on no other."""
        try:
            loop, (reader, wakeup) = IoLoop(), socket.socketpair()
        except OSError as error:
            return report(error)
        wakeup.setblocking(False)
        # A caller's context variables, such as a deadline, must not leak into shared work.
        Context().run(loop.add_reader, reader, self._run_calls, reader)
        report((wakeup, loop))
        return loop.run_forever()

    async def _finish(self) -> None:
        if tasks := [task for task, delays_exit in self._tasks.items() if delays_exit]:
            await asyncio.wait(tasks, timeout=TIMEOUT)

    def _run_calls(self, reader: socket.socket) -> None:
        reader.recv(4096)
        while self._calls:
            self._calls.popleft()()
