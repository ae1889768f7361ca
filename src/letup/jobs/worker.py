"""Runs a queue's jobs on threads, and keeps their leases.

A thread that finishes a job saves its result and claims the next job in one transaction. If another
thread is writing, that one does it for both, so jobs that end together share one flush to disk. A
monitor thread looks for new jobs and renews the leases. The caller's thread only waits, so that
Ctrl-C cannot interrupt the bookkeeping.
"""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from queue import SimpleQueue  # noqa: TID251 (its `get` has no timeout here)

from letup.database import SharedConnection, transaction
from letup.errors import quoted
from letup.guard import Guard, options_of, state_of
from letup.jobs import table
from letup.jobs.attempt import (
    SHORTEST_POSTPONEMENT,
    Ending,
    Handler,
    JobAttempt,
    options_for_jobs,
)
from letup.jobs.job import Claim, JobUpdate
from letup.runtime.backends.base import run_sync
from letup.runtime.backends.cancel_token import CancelToken
from letup.runtime.backends.thread_signal import ThreadSignal
from letup.runtime.backends.threads import THREADS
from letup.runtime.calls.callables import check_repeatable, is_async
from letup.runtime.maps.state import worker_count

POLL = 0.05
"""The seconds between two looks for new jobs, while a thread is free."""
_RENEWALS_PER_LEASE = 3


class Worker:
    """One run of `Queue.work`, which describes the arguments."""

    def __init__(
        self,
        file: SharedConnection,
        fn: Handler,
        guard: Guard,
        lease: float,
        until_empty: bool,
        stop: threading.Event | None,
    ) -> None:
        _check(fn, guard)
        self._file, self._fn, self._lease = file, fn, lease
        self._until_empty, self._stop_event = until_empty, stop
        self._guard, self._options = state_of(guard), options_for_jobs(options_of(guard))
        self._clock = self._guard.clock
        self._width, _ = worker_count(self._guard, self._options)
        self._stopping = CancelToken()
        self._todo: SimpleQueue[Claim | None] = SimpleQueue()
        self._finished: deque[tuple[Claim, JobUpdate]] = deque()
        self._idle = ThreadSignal()  # wakes the monitor when no job runs
        self._writing = threading.Lock()  # held to use the file, or to change what runs
        self._running: set[Claim] = set()
        self._unsaved: list[tuple[Claim, JobUpdate]] = []
        self._threads: list[threading.Thread] = []
        self._renew_at = inf
        self._wrote_last_time = False
        self._paused_until = -inf
        self._error: BaseException | None = None
        self._ended = threading.Event()

    def run(self) -> None:
        monitor = threading.Thread(target=self._monitor, name="letup jobs", daemon=True)
        with _on_sigterm(lambda: self._stop_with(SystemExit(128 + signal.SIGTERM))):
            try:
                monitor.start()
                self._wait_for_end()
            except BaseException:
                self._stopping.cancel()
                if monitor.ident is not None:
                    self._wait_for_end()
                raise
        if self._error is not None:
            raise self._error

    def _wait_for_end(self) -> None:
        while not self._ended.wait(0.2):  # on Windows, Ctrl-C does not end a wait
            pass

    def _stop_with(self, error: BaseException) -> None:
        self._error = self._error or error
        self._stopping.cancel()

    def _monitor(self) -> None:
        try:
            while True:
                with self._writing:
                    wait, idle = self._poll(), not self._running
                if wait is None:
                    return
                self._save_finished()
                if self._clock.virtual and idle and 0 < wait < inf:
                    run_sync(THREADS.sleep(wait, self._clock))
                else:
                    self._idle.wait(min(wait, POLL, self._lease / _RENEWALS_PER_LEASE))
        finally:
            for _ in self._threads:
                self._todo.put(None)
            self._ended.set()

    def _poll(self) -> float | None:
        """Claims and renews what is due. Returns the time to the next job, or None at the end."""
        wait = inf
        try:
            self._check_stop_event()
            if self._has_room():
                wait = self._seconds_until_due()
            must_renew = self._running and self._clock.time() >= self._renew_at
            if wait <= 0 or self._unsaved or must_renew:
                self._write()
        except Exception as error:
            self._stop_with(error)
        ending = self._stopping.cancelled or (self._until_empty and wait == inf)
        return None if ending and not self._running else max(wait, 0)

    def _save_finished(self) -> None:
        """Saves the finished jobs, unless another thread is writing, which then does it."""
        while self._finished and self._writing.acquire(blocking=False):
            try:
                while self._finished:
                    self._unsaved.append(finished := self._finished.popleft())
                    self._running.remove(finished[0])
                self._check_stop_event()
                self._write()
            except Exception as error:  # such as a full disk; the results may still be saved later
                self._stop_with(error)
            finally:
                self._writing.release()
            if not self._running:
                self._idle.set()

    def _check_stop_event(self) -> None:
        if self._stop_event is not None and self._stop_event.is_set():
            self._stopping.cancel()

    def _has_room(self) -> bool:
        return len(self._running) < self._width and not self._stopping.cancelled

    def _takes_suspects(self) -> bool:
        return all(claim.crashes < table.SUSPECT_CRASHES for claim in self._running)

    def _seconds_until_due(self) -> float:
        with self._file.use() as db:
            at = table.Moment.of(self._clock)
            seconds = table.seconds_until_due(db, self._takes_suspects(), at)
        return max(seconds, self._paused_until - at.monotonic)

    def _write(self) -> None:
        if not self._wrote_last_time:
            # On a full disk, this frees the log for reuse, or fails before any job is claimed.
            with self._file.use() as db:
                db.execute("PRAGMA wal_checkpoint")
        claims, self._wrote_last_time = [], False
        with self._file.use() as db, transaction(db):
            at = table.Moment.of(self._clock)  # after the wait for the lock
            table.save(db, self._unsaved, at.now)
            renewing = at.monotonic >= self._renew_at or not self._running
            if renewing and self._running:
                table.renew(db, self._running, at, self._lease)
            if self._has_room() and at.monotonic >= self._paused_until:
                room = self._width - len(self._running)
                claims = table.claim(db, room, self._takes_suspects(), at, self._lease)
        self._unsaved.clear()
        self._wrote_last_time = True
        if renewing:
            self._renew_at = at.monotonic + self._lease / _RENEWALS_PER_LEASE
        for claim in claims:
            if len(self._threads) == len(self._running):
                thread = threading.Thread(target=self._work, name="letup job", daemon=True)
                thread.start()
                self._threads.append(thread)
            self._running.add(claim)
            self._todo.put(claim)

    def _work(self) -> None:
        while claim := self._todo.get():
            attempt = JobAttempt(self._guard, self._options, self._fn, self._stopping, claim)
            try:
                result, postponed, error = attempt.run()
            except BaseException as raised:  # as from an event listener that calls `sys.exit`
                result, postponed, error = Ending(attempt.wait_again(), error=raised)
            if postponed:
                if not callable(self._options.key):  # then every other job would be postponed too
                    self._paused_until = self._clock.time() + SHORTEST_POSTPONEMENT
            elif error is not None:
                self._stop_with(error)
            self._finished.append((claim, result))
            self._save_finished()


@contextmanager
def _on_sigterm(stop: Callable[[], object]) -> Iterator[None]:
    """Calls `stop` where SIGTERM would kill the process. Only the main thread can arrange that."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    worker = os.getpid()

    def handle(*_: object) -> None:
        if os.getpid() == worker:
            stop()
        else:  # a job has forked this process, which inherited the handler
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGTERM, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _check(fn: Handler, guard: object) -> None:
    if not isinstance(guard, Guard):
        raise TypeError(f"guard is {quoted(guard)}: give a Guard, as in queue.work(fn, guard)")
    check_repeatable(fn)
    if is_async(fn):
        raise TypeError("jobs run on threads: give a plain function, which may use asyncio.run")
    if options_of(guard).fallback is not None:
        raise TypeError("a fallback would mark a failed job done: use guard.using(fallback=None)")
