"""The main loop of a batch: takes rows, starts requests, moves bytes, and sleeps when idle."""

from collections.abc import Callable
from contextlib import ExitStack
from time import perf_counter
from typing import Any, Generic, cast

import pycurl

from letup.batch.command import Again, Command, Done, NextStep
from letup.batch.counters import BatchCounters
from letup.batch.curl import AnyTransfer, CurlPool
from letup.batch.errors import TransferError
from letup.batch.input_queue import InputQueue
from letup.batch.options import BatchOptions
from letup.batch.progress import ProgressCallback, snapshot
from letup.batch.retries import Retries
from letup.batch.row import AnyRow
from letup.batch.scheduling.job import AnyJob
from letup.batch.scheduling.scheduler import Scheduler
from letup.core.call import for_limits

_TICK = 0.1
_MAX_SELECT = 0.01  # new rows, a store's answers and Ctrl-C cannot interrupt libcurl's wait
_READING_SLICE = 0.002
_STARTS_PER_TURN = 256
_ROWS_PER_BATCH = 100
_NETWORK_WARNING_AFTER = 3.0


class BatchEngine(Generic[AnyRow, AnyJob, AnyTransfer]):
    """Runs a batch on one thread, until every row has ended or the input queue is closed.

    Setting `draining` starts no more requests, and ends the run when those in flight have ended.
    """

    draining = False

    def __init__(
        self,
        options: BatchOptions,
        command: Command[AnyRow, AnyJob, AnyTransfer],
        input_queue: InputQueue[AnyRow],
        scheduler: Scheduler[AnyRow, AnyJob],
        counters: BatchCounters[Any],
        on_progress: ProgressCallback | None,
        warn: Callable[[str], object],
    ) -> None:
        self._command, self._input_queue, self._scheduler = command, input_queue, scheduler
        self._counters, self._on_progress = counters, on_progress
        self._pool = CurlPool[AnyTransfer](options, scheduler.network)
        self._retries = Retries(command, scheduler, counters, warn)
        self.transfers = self._pool.active
        self._warn: Callable[[str], object] | None = warn
        self._longest_select = _MAX_SELECT if options.store is None else _READING_SLICE
        self._began = perf_counter()
        if options.divides_limits:
            warn(
                f"with no --store, this shard keeps to 1/{options.shard[1]} of each rate and quota"
            )

    def run(self) -> None:
        with ExitStack() as ending:
            ending.callback(self._pool.close)
            ending.callback(self._update_time)
            ending.callback(lambda: self._counters.add_limits(self._scheduler.found_limits()))
            ending.callback(self._command.commit, self, last=True)
            ending.callback(self._scheduler.finish)
            ending.callback(self._interrupt_transfers)
            self._loop()

    def stop(self, curl: pycurl.Curl, step: NextStep) -> None:
        """Ends a transfer early, and has its job take this step."""
        self._take_step(self._pool.stop(curl), step, perf_counter())

    def break_off(self, curl: pycurl.Curl, error: TransferError) -> None:
        """Ends a transfer early, as if the network had failed with this error."""
        self._end_transfer(self._pool.stop(curl), error)

    def _interrupt_transfers(self) -> None:
        for curl in list(self.transfers):
            transfer, now = self._pool.stop(curl), perf_counter()
            self._take_step(transfer, self._command.interrupted(transfer, now), now)

    def _end_transfer(self, transfer: AnyTransfer, error: TransferError | None) -> None:
        job, now = transfer.job, perf_counter()
        job.status = transfer.status or None
        # A final error, such as a bad certificate, also shows a live host.
        if transfer.status or (error and not (error.verdict or error.unanswered)):
            self._scheduler.record_answer(job.origin, now)
        self._take_step(transfer, self._command.finished(transfer, error, now), now)

    def _take_step(self, transfer: AnyTransfer, step: NextStep, now: float) -> None:
        job, scheduler = cast(AnyJob, transfer.job), self._scheduler
        self._counters.bytes += transfer.received
        job.settle_requests(now)
        if isinstance(step, Done):
            scheduler.release(job, for_limits(step.verdict), now)
            scheduler.end(job)
        elif isinstance(step, Again):
            scheduler.release(job, for_limits(step.verdict), now)
            job.call.demand = job.call.demand._replace(first=True)
            scheduler.requeue(job, now)
        else:
            self._retries.request_failed(job, step, now)

    def _loop(self) -> None:
        input_queue, scheduler, pool = self._input_queue, self._scheduler, self._pool
        next_tick = self._began + _TICK
        while not input_queue.closed:
            busy = False
            scheduler.run_timers(perf_counter())
            if not self.draining:
                busy = self._take_rows()
                busy |= self._start_some()
            save_at = self._command.commit(self, last=False)
            for transfer, error in pool.advance():
                self._end_transfer(transfer, error)
                busy = True
            if (now := perf_counter()) >= next_tick:
                self._tick(now)
                busy, next_tick = True, now + _TICK
            if not pool.active and (
                self.draining or (not scheduler.origins and input_queue.exhausted())
            ):
                return
            if not busy:
                timer = next_tick if self.draining else scheduler.next_timer()
                wait = min(timer, save_at, next_tick) - perf_counter()
                if pool.busy:
                    longest = self._longest_select if input_queue.complete else _READING_SLICE
                    pool.wait(max(min(wait, longest), 0))
                else:
                    input_queue.wait(wait)

    def _take_rows(self) -> bool:
        """Queues rows for a short time slice, so that reading ahead delays no request."""
        scheduler = self._scheduler
        until, took = perf_counter() + _READING_SLICE, False
        while rows := self._input_queue.take(int(min(scheduler.room(), _ROWS_PER_BATCH))):
            took = True
            for row in self._command.admit(rows):
                scheduler.add(row)
            if perf_counter() > until:
                break
        return took

    def _start_some(self) -> bool:
        """Starts a batch of requests. Returns True if more could start after the next transfers."""
        scheduler, pool = self._scheduler, self._pool
        for _ in range(_STARTS_PER_TURN):
            if (free := pool.connections - len(pool.active)) <= 0:
                return False
            turn = scheduler.next(perf_counter(), free)
            if turn is None:
                return False
            job, admitted = turn
            if admitted:
                self._counters.requests += 1
                pool.start(job, self._command.prepare)
            else:
                self._retries.denied(job)
        return True

    def _tick(self, now: float) -> None:
        """Does the periodic checks, and reports progress."""
        self._command.tick(self, now)
        if self.draining:
            self._scheduler.stop_waiting()
        self._check_network(now)
        self._scheduler.keep_learned()
        self._scheduler.forget_idle(now)
        self._update_time()
        if self._on_progress is not None:
            transfers, complete = self.transfers.values(), self._input_queue.all_counted()
            self._on_progress(snapshot(self._counters, self._scheduler, transfers, complete, now))

    def _check_network(self, now: float) -> None:
        self._pool.check_network(now)
        lasting = now - max(self._began, self._scheduler.network.last_up) > _NETWORK_WARNING_AFTER
        if self._warn and lasting and self._scheduler.network_seems_down():
            self._warn("no origin responds, so the network may be down; retrying")
            self._warn = None

    def _update_time(self) -> None:
        self._counters.seconds = perf_counter() - self._began
