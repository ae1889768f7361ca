"""The I/O thread's event loop, and the threads that run its blocking jobs."""

import asyncio
import threading
from collections.abc import Callable
from functools import partial
from queue import Queue
from typing import Any

from letup.store.connection.failures import NoThread
from letup.store.connection.greenlets import Spawn

_MAX_IDLE_WORKERS = 4

_Job = Callable[[], object]
_Inbox = Queue[_Job | None]


class IoLoop(asyncio.SelectorEventLoop):
    """Runs blocking jobs, such as a DNS look-up or a command of the user's client, on daemons.

    The standard thread pool cannot be used, or even imported, once the main thread has ended. And
    a job that is stuck on a frozen server would keep it from letting the process exit.

    Attributes:
        spawn_greenlet: Under gevent, runs a job among the callers' greenlets instead.
    """

    def __init__(self) -> None:
        super().__init__()
        self.spawn_greenlet: Spawn | None = None
        # Idle workers are kept, since some versions of Python start no thread during shutdown.
        self._idle_workers: list[_Inbox] = []

    def run_in_executor(  # type: ignore[override]
        self, executor: object, func: Any, *args: Any
    ) -> "asyncio.Future[Any]":
        future = self.create_future()
        try:
            if self.spawn_greenlet is not None:
                self.spawn_greenlet(partial(self._run_job, partial(func, *args), future, None))
            else:
                worker = self._idle_workers.pop() if self._idle_workers else _start_worker()
                worker.put(partial(self._run_job, partial(func, *args), future, worker))
        except NoThread as error:
            future.set_exception(error)
        return future

    def _run_job(self, job: _Job, future: "asyncio.Future[Any]", worker: _Inbox | None) -> None:
        try:
            resolve = partial(future.set_result, job())
        except Exception as error:
            resolve = partial(future.set_exception, error)
        self.call_soon_threadsafe(self._end_job, future, resolve, worker)

    def _end_job(self, future: "asyncio.Future[Any]", resolve: _Job, worker: _Inbox | None) -> None:
        if not future.cancelled():
            resolve()
        if worker is not None:
            if len(self._idle_workers) < _MAX_IDLE_WORKERS:
                self._idle_workers.append(worker)
            else:
                worker.put(None)


def _start_worker() -> _Inbox:
    inbox = _Inbox()

    def work() -> None:
        while job := inbox.get():
            job()
            del job  # an idle worker must not keep a guard or a client in memory

    try:
        threading.Thread(target=work, name="letup-store-job", daemon=True).start()
    except RuntimeError as error:
        raise NoThread(error) from None
    return inbox
