"""A process's connection to one store, which all its guards on that store share."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from queue import Queue
from time import perf_counter
from typing import Any, TypeVar

from letup.store.connection.threads import BackgroundThread, NoThread, StoreThreads
from letup.store.storage import TIMEOUT, NoAnswer, Storage, Unavailable

Result = TypeVar("Result")
_OnDone = Callable[[Any], object]

_MAX_REQUESTS = 16
_MAX_WAITS = 32
_MAX_ABANDONED = 64
_TICK = 0.05
_FIRST_TIMEOUTS = 3
"""The multiple of `TIMEOUT` for a first command. TLS, a login and a script take ten round trips."""


@dataclass
class Fleet:
    """What one process has learned from a store, over all its guards.

    Attributes:
        size: The most members that a reply has counted, or 0 if the store was never reached.
    """

    size: int = 0


class StoreConnection:
    """A `Storage`, and the means to call it.

    Attributes:
        requests: Runs the calls that a store answers at once.
        waits: Runs those that wait for a release, so that they cannot hold up a request.
    """

    def __init__(self, storage: Storage, threads: StoreThreads, fleet: Fleet) -> None:
        self.storage, self.threads, self.fleet = storage, threads, fleet
        self.requests = CommandRunner(threads, _MAX_REQUESTS)
        self.waits = CommandRunner(threads, _MAX_WAITS)

    def run(self, command: Callable[[], Result]) -> Result:
        """Blocks until a command has run, or its time is up. Raises `Unavailable`."""
        answers: Queue[Result | Unavailable] = Queue()
        self.threads.io.call(partial(self.requests.submit, command, answers.put, probe=True))
        if isinstance(answer := answers.get(), Unavailable):
            raise answer
        return answer


class CommandRunner:
    """Runs up to `most` blocking calls at once, each within `TIMEOUT`, whatever the store does.

    After a timeout, commands fail at once, so that a frozen store delays only those that were
    under way. Probes are still sent, one at a time, and the first answer ends that state.

    Only the I/O thread may use it.
    """

    def __init__(self, threads: StoreThreads, most: int) -> None:
        self._threads, self._io, self._most = threads, threads.io, most
        self._queued: deque[tuple[Callable[[], object], _OnDone]] = deque()
        self._running: dict[BackgroundThread, tuple[int, _OnDone]] = {}  # with the starting tick
        self._ticks = self._abandoned = 0  # a timeout cannot stop a worker
        self._fail_fast_until = -inf
        self._time_limit = _FIRST_TIMEOUTS * TIMEOUT
        self._ticking = False

    def submit(
        self,
        run: Callable[[], Result],
        on_done: Callable[[Result | Unavailable], object],
        probe: bool = False,
    ) -> None:
        """Calls `on_done` later with the result of `run`, or with the reason why there is none."""
        frozen = perf_counter() < self._fail_fast_until and (self._running or not probe)
        if frozen or self._abandoned >= _MAX_ABANDONED:
            self._io.call(partial(on_done, NoAnswer()))
        else:
            self._queued.append((run, on_done))
            self._start_queued()

    def _start_queued(self) -> None:
        while self._queued and len(self._running) < self._most:
            (run, on_done), worker = self._queued.popleft(), self._threads.take_worker()
            try:
                worker.call(partial(self._run_on_worker, worker, run))
                self._running[worker] = self._ticks, on_done
            except NoThread as failure:
                self._io.call(partial(on_done, failure))
        if self._running and not self._ticking:
            self._ticking = True
            self._io.call(self._tick, perf_counter() + _TICK)

    def _run_on_worker(self, worker: BackgroundThread, run: Callable[[], object]) -> None:
        try:
            result = run()
        except Unavailable as failure:
            result = failure.with_traceback(None)
        except Exception as error:  # only its type is shown, as its text may hold a password
            result = Unavailable(type(error).__name__, misconfigured=True)
        self._io.call(partial(self._on_result, worker, result))

    def _on_result(self, worker: BackgroundThread, result: object) -> None:
        self._threads.return_worker(worker)
        if worker in self._running:
            self._finish(worker, result)
        else:
            self._abandoned -= 1

    def _finish(self, worker: BackgroundThread, result: object) -> None:
        _, on_done = self._running.pop(worker)
        timed_out, self._time_limit = isinstance(result, NoAnswer), TIMEOUT
        self._fail_fast_until = perf_counter() + 2 * TIMEOUT if timed_out else -inf
        while timed_out and self._queued:
            self._io.call(partial(self._queued.popleft()[1], result))
        self._start_queued()
        on_done(result)

    def _tick(self) -> None:
        """Abandons the commands whose time is up.

        Time is counted in ticks, so that a stall of this whole process, as under a debugger, is not
        blamed on the store.
        """
        self._ticks, self._ticking, limit = self._ticks + 1, False, self._time_limit
        for worker, (began, _) in list(self._running.items()):
            if (self._ticks - began) * _TICK >= limit:
                self._abandoned += 1
                self._finish(worker, NoAnswer(limit))
        self._start_queued()
