"""The main loop of a batch: takes rows, starts requests, moves bytes, and sleeps when idle."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from time import perf_counter
from typing import Any, Generic

from letup.batch.counters import BatchCounters
from letup.batch.curl import AnyTransfer, CurlPool
from letup.batch.errors import TransferError
from letup.batch.input_queue import InputQueue
from letup.batch.progress import ProgressCallback, snapshot
from letup.batch.retries import RetryHandler
from letup.batch.row import AnyRow
from letup.batch.scheduling.job import AnyJob
from letup.batch.scheduling.scheduler import Scheduler

_TICK = 0.1
_MAX_SELECT = 0.01  # new rows and Ctrl-C cannot interrupt libcurl's wait
_READING_SLICE = 0.002
_STARTS_PER_TURN = 256
_ROWS_PER_BATCH = 100
_NETWORK_WARNING_AFTER = 3.0


class BatchEngine(ABC, Generic[AnyRow, AnyJob, AnyTransfer]):
    """Runs a batch on one thread, until every row has ended or the input queue is closed.

    Setting `draining` starts no more requests, and ends the run when those in flight have ended.
    """

    draining = False

    def __init__(
        self,
        input_queue: InputQueue[AnyRow],
        scheduler: Scheduler[AnyRow, AnyJob],
        pool: CurlPool[AnyTransfer],
        retries: RetryHandler[AnyJob],
        counters: BatchCounters[Any],
        on_progress: ProgressCallback | None,
        warn: Callable[[str], object],
    ) -> None:
        self._input_queue, self._scheduler, self._pool = input_queue, scheduler, pool
        self._retries, self._counters, self._on_progress = retries, counters, on_progress
        self._warn: Callable[[str], object] | None = warn
        self._began = perf_counter()

    def run(self) -> None:
        with ExitStack() as ending:
            ending.callback(self._pool.close)
            ending.callback(self._update_time)
            ending.callback(lambda: self._counters.limits.update(self._scheduler.found_limits()))
            ending.callback(self._end_run)
            self._loop()

    def _admit(self, rows: list[AnyRow]) -> Iterable[AnyRow]:
        """Those of the new rows that need a request."""
        return rows

    @abstractmethod
    def _start(self, job: AnyJob) -> None:
        """Adds the request of a job that has a permit to the pool."""

    @abstractmethod
    def _save(self) -> float:
        """Saves what is due, before any new request is sent. Returns when more will be due."""

    @abstractmethod
    def _end_transfer(self, transfer: AnyTransfer, error: TransferError | None) -> None:
        """Completes, requeues or fails the job of a transfer that has ended."""

    @abstractmethod
    def _end_run(self) -> None:
        """Stops the transfers in flight, and saves everything. It runs however the loop ends."""

    def _check_transfers(self, now: float) -> bool:
        """Looks at the transfers in flight, on each tick. Returns True if it ended one."""
        return False

    def _partly_done(self) -> float:
        """The sum of the shares that have arrived of the rows in flight."""
        return 0.0

    def _all_counted(self) -> bool:
        """Whether the count of rows is final."""
        return self._input_queue.exhausted()

    def _loop(self) -> None:
        input_queue, scheduler, pool = self._input_queue, self._scheduler, self._pool
        next_tick = self._began + _TICK
        while not input_queue.closed:
            busy = False
            if not self.draining:
                busy = self._take_rows()
                busy |= self._start_some()
            save_at = self._save()
            for transfer, error in pool.advance():
                self._end_transfer(transfer, error)
                busy = True
            if (now := perf_counter()) >= next_tick:
                busy |= self._tick(now)
                next_tick = now + _TICK
            if not pool.active and (
                self.draining or (not scheduler.origins and input_queue.exhausted())
            ):
                return
            if not busy:
                timer = next_tick if self.draining else scheduler.next_timer()
                wait = min(timer, save_at, next_tick) - perf_counter()
                if pool.busy:
                    longest = _MAX_SELECT if input_queue.complete else _READING_SLICE
                    pool.wait(max(min(wait, longest), 0))
                else:
                    input_queue.wait(wait)

    def _take_rows(self) -> bool:
        """Queues rows for a short time slice, so that reading ahead delays no request."""
        scheduler = self._scheduler
        until, took = perf_counter() + _READING_SLICE, False
        while rows := self._input_queue.take(int(min(scheduler.room(), _ROWS_PER_BATCH))):
            took = True
            for row in self._admit(rows):
                scheduler.add(row)
            if perf_counter() > until:
                break
        return took

    def _start_some(self) -> bool:
        """Starts a batch of requests. Returns True if more could start after the next transfers."""
        scheduler, pool = self._scheduler, self._pool
        scheduler.run_timers(perf_counter())
        for _ in range(_STARTS_PER_TURN):
            if len(pool.active) >= pool.connections:
                return False
            turn = scheduler.next(perf_counter())
            if turn is None:
                return False
            job, admitted = turn
            if admitted:
                self._start(job)
            else:
                self._retries.handle_denial(job)
        return True

    def _tick(self, now: float) -> bool:
        """Does the periodic checks, and reports progress. Returns True if it ended a transfer."""
        ended = self._check_transfers(now)
        self._check_network(now)
        self._scheduler.forget_idle(now)
        self._update_time()
        if self._on_progress is not None:
            receiving = sum(transfer.received for transfer in self._pool.active.values())
            self._on_progress(
                snapshot(
                    self._counters,
                    self._scheduler,
                    self._partly_done(),
                    receiving,
                    self._all_counted(),
                    now,
                )
            )
        return ended

    def _check_network(self, now: float) -> None:
        self._pool.check_network(now)
        lasting = now - max(self._began, self._scheduler.network.last_up) > _NETWORK_WARNING_AFTER
        if self._warn and lasting and self._scheduler.network_seems_down():
            self._warn("no origin responds, so the network may be down; retrying")
            self._warn = None

    def _update_time(self) -> None:
        self._counters.seconds = perf_counter() - self._began
