"""The background threads that serve all the stores of a process.

Signal handlers run on none of them, so an interrupt cannot be mistaken for a store's error. All are
plain daemon threads, which gevent turns into greenlets. The standard thread pool cannot be used
once the main thread has ended, and a call that is stuck in it would keep Python from exiting.
"""

import os
import sys
import threading
from collections import deque
from contextlib import suppress
from contextvars import Context
from heapq import heappop, heappush
from itertools import count
from math import inf
from multiprocessing.util import Finalize
from time import perf_counter

from letup.runtime.backends.clocks import Callback
from letup.store.storage import TIMEOUT, Unavailable

_MAX_IDLE_WORKERS = 16
_EXIT_POLL = 0.002


class NoThread(Unavailable):
    """A thread that the store needs cannot run, as happens late in Python's shutdown."""

    def __init__(self, reason: object) -> None:
        super().__init__(f"it needs a background thread: {reason}", misconfigured=True)


class BackgroundThread:
    """Runs callbacks one by one, each at its time. It starts on first use."""

    def __init__(self, name: str) -> None:
        self._name, self._pid = name, os.getpid()
        self._started = self._stopped = False
        self._inbox: deque[tuple[float, int, Callback]] = deque()
        self._order = count()
        self._signal, self._serving = threading.Lock(), threading.Lock()

    def call(self, callback: Callback, at: float = -inf) -> None:
        """Calls back soon, or at the time `at`. Any thread may call this. Raises `NoThread`."""
        if sys.is_finalizing():
            raise NoThread("Python is shutting down")
        if not self._started:
            try:  # a caller's context variables, such as a deadline, must not leak into shared work
                threading.Thread(None, Context().run, self._name, [self._run], daemon=True).start()
            except RuntimeError as error:
                raise NoThread(error) from None
            self._started = True
        self._inbox.append((max(at, perf_counter()), next(self._order), callback))
        with suppress(RuntimeError):  # the thread is awake
            self._signal.release()

    def stop(self) -> None:
        self.call(lambda: setattr(self, "_stopped", True))

    def _run(self) -> None:
        if not self._serving.acquire(blocking=False):
            return  # two callers started it at once, or one was interrupted
        timers: list[tuple[float, int, Callback]] = []
        while not self._stopped:
            if os.getpid() != self._pid:  # gevent keeps a parent's threads in a forked child
                threading.Event().wait()  # if it ended, `threading` would print an error
            signal = threading.Lock()  # a new one, since gevent may have patched the type meanwhile
            signal.acquire()
            self._signal = signal
            while self._inbox:
                heappush(timers, self._inbox.popleft())
            if not timers:
                signal.acquire()
            elif (wait := timers[0][0] - perf_counter()) > 0:
                signal.acquire(timeout=wait)
            else:
                try:
                    with suppress(NoThread):  # under gevent, it runs on while Python shuts down
                        heappop(timers)[2]()
                except Exception as error:  # it must not end a thread that all guards use
                    sys.excepthook(type(error), error, error.__traceback__)


class StoreThreads:
    """The threads of one process.

    Attributes:
        io: Decides what to send, and never blocks. So it can enforce the time limit.
        events: Calls listeners, which may be slow.
        unanswered: The requests for which a process that is ending waits up to `TIMEOUT`. A release
            that was never sent would hold its slot for a whole lease.
    """

    def __init__(self) -> None:
        self.io, self.events = BackgroundThread("letup-store"), BackgroundThread("letup-events")
        # Some are kept, since some versions of Python start no thread during shutdown.
        self._idle_workers: list[BackgroundThread] = []
        self.unanswered = 0
        self._exit_hook: object = None

    def take_worker(self) -> BackgroundThread:
        """Returns a thread for a call that blocks. Only the I/O thread may take or return one."""
        if self._exit_hook is None:
            # Unlike `atexit`, this also runs in a child of `multiprocessing`, once it has started.
            self._exit_hook = Finalize(None, self._wait_for_answers, exitpriority=0)
        return self._idle_workers.pop() if self._idle_workers else BackgroundThread("letup-worker")

    def return_worker(self, worker: BackgroundThread) -> None:
        self._idle_workers.append(worker)
        if len(self._idle_workers) > _MAX_IDLE_WORKERS:
            self._idle_workers.pop(0).stop()

    def _wait_for_answers(self) -> None:
        answered = threading.Event()

        def check() -> None:
            if self.unanswered:
                self.io.call(check, perf_counter() + _EXIT_POLL)
            else:
                answered.set()

        self.io.call(check)
        answered.wait(TIMEOUT)
