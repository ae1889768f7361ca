"""The background threads that serve all the stores of a process.

The I/O thread runs callbacks and timers, and never blocks on a store. So it can enforce the time
limit, and what only it touches needs no lock. Whatever may block runs on a worker. Signal handlers
run on neither, so an interrupt cannot be mistaken for a store's error.

All are plain daemon threads, which gevent turns into greenlets. The standard thread pool cannot be
used once the main thread has ended, and a call that is stuck in it would keep Python from exiting.
"""

import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from functools import partial
from heapq import heappop, heappush
from itertools import count
from multiprocessing.util import Finalize
from time import perf_counter
from typing import TypeVar

from letup.runtime.backends.clocks import Callback
from letup.store.storage import TIMEOUT, Unavailable

Result = TypeVar("Result")

_MAX_IDLE_WORKERS = 16
_EXIT_POLL = 0.002


class NoThread(Unavailable):
    """A thread that the store needs cannot run, as happens late in Python's shutdown."""

    def __init__(self, reason: object) -> None:
        super().__init__(f"it needs a background thread: {reason}", misconfigured=True)


class _Inbox:
    """The callbacks for one thread. Unlike in gevent's queues, any thread may put one."""

    def __init__(self) -> None:
        self.callbacks: deque[Callback] = deque()
        self._signal = threading.Lock()

    def put(self, callback: Callback) -> None:
        self.callbacks.append(callback)
        with suppress(RuntimeError):  # the thread is awake
            self._signal.release()

    def wait(self, seconds: float) -> None:
        """Blocks until there is a callback, or for `seconds` if that is not negative."""
        signal = threading.Lock()
        signal.acquire()
        self._signal = signal
        if not self.callbacks:
            signal.acquire(timeout=seconds)


class IoThread:
    """The I/O thread and its workers. They start on first use.

    Attributes:
        unanswered: The calls for which a process that is ending waits up to `TIMEOUT`. A release
            that was never sent would hold its slot for a whole lease.
        stopped: Set in a forked child, where gevent would keep the parent's threads running.
    """

    def __init__(self) -> None:
        self.unanswered = 0
        self.stopped = self._started = False
        self._starting = threading.RLock()
        self._inbox = _Inbox()
        self._timers: list[tuple[float, int, Callback]] = []
        self._order = count()
        # Idle workers are kept, since some versions of Python start no thread during shutdown.
        self._idle_workers: list[_Inbox] = []

    def call(self, callback: Callback) -> None:
        """Has the I/O thread call back soon. Any thread may call this. Raises `NoThread`."""
        if sys.is_finalizing():
            raise NoThread("Python is shutting down")
        if not self._started:
            with self._starting:
                if not self._started:
                    # A new inbox, since an interrupted start may have left a thread on the old one.
                    self._inbox = _Inbox()
                    _start_thread(partial(self._run_callbacks, self._inbox), "letup-store")
                    # Unlike `atexit`, this also runs in a child process of `multiprocessing`.
                    Finalize(None, self._wait_for_answers, exitpriority=0)
                    self._started = True
        self._inbox.put(callback)

    def call_at(self, when: float, callback: Callback) -> None:
        """Sets a timer. Only the I/O thread may call this."""
        heappush(self._timers, (when, next(self._order), callback))

    def run_on_worker(self, job: Callable[[], Result], then: Callable[[Result], object]) -> None:
        """Runs a job that may block, and gives its result to `then` on the I/O thread.

        Only the I/O thread may call this. Raises `NoThread`.
        """
        if self._idle_workers:
            worker = self._idle_workers.pop()
        else:
            _start_thread(partial(self._run_jobs, worker := _Inbox()), "letup-store-worker")
        worker.put(lambda: self._inbox.put(partial(self._end_job, worker, then, job())))

    def _end_job(self, worker: _Inbox, then: Callable[[Result], object], result: Result) -> None:
        if len(self._idle_workers) < _MAX_IDLE_WORKERS:
            self._idle_workers.append(worker)
        else:
            worker.put(sys.exit)
        then(result)

    def _run_callbacks(self, inbox: _Inbox) -> None:
        timers = self._timers
        while inbox is self._inbox:
            while timers and timers[0][0] <= perf_counter():
                inbox.callbacks.append(heappop(timers)[2])
            self._run_next(inbox, max(timers[0][0] - perf_counter(), 0) if timers else -1)

    def _run_jobs(self, inbox: _Inbox) -> None:
        with suppress(SystemExit):
            while True:
                self._run_next(inbox, -1)

    def _run_next(self, inbox: _Inbox, seconds: float) -> None:
        """Runs a callback, or waits for one. An error must not end a thread that all guards use."""
        if self.stopped:
            threading.Event().wait()  # if it ended, `threading` would print an error
        if not inbox.callbacks:
            return inbox.wait(seconds)
        try:
            inbox.callbacks.popleft()()
        except Exception as error:
            sys.excepthook(type(error), error, error.__traceback__)

    def _wait_for_answers(self) -> None:
        answered = threading.Event()

        def check() -> None:
            if self.unanswered:
                self.call_at(perf_counter() + _EXIT_POLL, check)
            else:
                answered.set()

        self.call(check)
        answered.wait(TIMEOUT)


def _start_thread(main: Callback, name: str) -> None:
    # A caller's context variables, such as a deadline, must not leak into shared work.
    thread = threading.Thread(target=Context().run, args=[main], name=name, daemon=True)
    try:
        thread.start()
    except RuntimeError as error:
        raise NoThread(error) from None
