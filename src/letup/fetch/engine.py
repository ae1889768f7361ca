"""The downloader's part of the main loop: starts downloads, watches them, and publishes files."""

from collections.abc import Iterable
from contextlib import suppress
from time import perf_counter

from letup.batch import errors
from letup.batch.engine import BatchEngine
from letup.batch.input_queue import InputQueue
from letup.batch.progress import ProgressCallback
from letup.batch.scheduling.scheduler import Scheduler
from letup.fetch.inputs.sources import Warn
from letup.fetch.inputs.spec import DownloadSpec
from letup.fetch.job import Job
from letup.fetch.options import Options
from letup.fetch.results.recorder import ResultRecorder
from letup.fetch.results.summary import RunCounters
from letup.fetch.storage.folder import Folder
from letup.fetch.storage.partial_file import DISK_ERRORS
from letup.fetch.transfer.pool import DownloadPool
from letup.fetch.transfer.response_handler import ResponseHandler
from letup.fetch.transfer.transfer import Transfer

MIN_SPEED = 100
"""Bytes a second. A transfer that averages less over the stall timeout has stalled."""


class Engine(BatchEngine[DownloadSpec, Job, Transfer]):
    """Runs a download on one thread."""

    def __init__(
        self,
        options: Options,
        input_queue: InputQueue[DownloadSpec],
        scheduler: Scheduler[DownloadSpec, Job],
        folder: Folder,
        recorder: ResultRecorder,
        counters: RunCounters,
        on_progress: ProgressCallback | None,
        warn: Warn,
    ) -> None:
        self._options, self._recorder = options, recorder
        self._handler = ResponseHandler(options, scheduler, folder, recorder, counters, warn)
        pool = DownloadPool(options, scheduler.network)
        super().__init__(input_queue, scheduler, pool, self._handler, counters, on_progress, warn)

    def _admit(self, rows: list[DownloadSpec]) -> Iterable[DownloadSpec]:
        return filter(self._recorder.admit, rows)

    def _start(self, job: Job) -> None:
        self._counters.requests += 1
        self._pool.start(Transfer(job, self._options, self._on_response))

    def _save(self) -> float:
        if perf_counter() >= self._recorder.publish_at:
            self._recorder.publish()
        return self._recorder.publish_at

    def _on_response(self, job: Job) -> None:
        now = perf_counter()
        self._scheduler.record_answer(job, now)
        job.origin.health.record_response(now)
        job.origin.wake()

    def _end_transfer(self, transfer: Transfer, error: errors.TransferError | None) -> None:
        self._counters.bytes += transfer.received
        self._handler.handle(transfer, error, perf_counter())

    def _check_transfers(self, now: float) -> bool:
        """Ends the transfers that have stalled, or that keep other origins from a connection."""
        pool, timeout = self._pool, self._options.stall_timeout
        stalled = []
        for curl, transfer in pool.active.items():
            if transfer.received > transfer.received_at_tick:
                transfer.job.origin.health.record_sending(now)
            transfer.received_at_tick = transfer.received
            if transfer.received - transfer.checkpoint >= MIN_SPEED * timeout:
                transfer.checkpoint, transfer.checkpoint_at = transfer.received, now
            elif now - transfer.checkpoint_at >= timeout:
                stalled.append(curl)
        for curl in stalled:
            error = pool.stall_error(curl)
            self._end_transfer(pool.stop(curl), error)
        preempted = len(pool.active) >= pool.connections and self._preempt(now)
        self._recorder.publish()
        return bool(stalled) or preempted

    def _preempt(self, now: float) -> bool:
        pool = self._pool
        silent = {
            transfer.job: curl for curl, transfer in pool.active.items() if not transfer.lines
        }
        jobs = self._scheduler.to_preempt(silent, now)
        for job in jobs:
            pool.stop(silent[job])
            self._handler.handle_preemption(job, now)
        return bool(jobs)

    def _partly_done(self) -> float:
        bodies = (transfer.job.body for transfer in self._pool.active.values())
        return sum(min(body.size / body.total, 1) for body in bodies if body.total)

    def _end_run(self) -> None:
        try:
            self._stop_transfers()
        finally:
            self._recorder.publish(everything=True)

    def _stop_transfers(self) -> None:
        """Stops the transfers in flight, and keeps their partial files for the next run."""
        for curl in list(self._pool.active):
            transfer = self._pool.stop(curl)
            self._counters.bytes += transfer.received
            self._scheduler.release(transfer.job, None, perf_counter())
            with suppress(*DISK_ERRORS):
                transfer.job.body.suspend()
