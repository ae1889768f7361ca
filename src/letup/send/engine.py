"""The sender's part of the main loop: no request is sent before the journal has it as started."""

from collections.abc import Callable, Iterable
from math import inf
from time import perf_counter

from letup import formatting
from letup.batch.engine import BatchEngine
from letup.batch.errors import TransferError
from letup.batch.progress import ProgressCallback
from letup.batch.scheduling.scheduler import Scheduler
from letup.send.handler import ResponseHandler
from letup.send.journal import Journal
from letup.send.options import Options
from letup.send.plan import Plan
from letup.send.recorder import Recorder, RunCounters
from letup.send.request import Job, Request
from letup.send.transfer import SendPool, Transfer


class Engine(BatchEngine[Request, Job, Transfer]):
    """Sends a batch on one thread."""

    interrupted = _told = False

    def __init__(
        self,
        options: Options,
        journal: Journal,
        plan: Plan,
        scheduler: Scheduler[Request, Job],
        recorder: Recorder,
        counters: RunCounters,
        on_progress: ProgressCallback | None,
        warn: Callable[[str], object],
    ) -> None:
        self._plan, self._recorder, self._tell = plan, recorder, warn
        self._handler = ResponseHandler(options, scheduler, recorder, counters, warn)
        self._starting: list[Request] = []
        pool = SendPool(options, scheduler.network, journal.key)
        super().__init__(plan, scheduler, pool, self._handler, counters, on_progress, warn)

    def interrupt(self) -> None:
        """Lets the running requests finish. A second call stops them at once."""
        if self.interrupted:
            self._plan.close()
        self.interrupted = self.draining = True

    def _admit(self, rows: list[Request]) -> Iterable[Request]:
        return [row for row in rows if row.origin not in self._handler.stopped_origins]

    def _start(self, job: Job) -> None:
        if job.origin.name in self._handler.stopped_origins:
            job.status = None
            self._handler.leave(job, None, perf_counter())
        else:
            self._handler.accounts[job.origin.name].record_sent(job)
            self._starting.append(job.request)
            self._pool.start(Transfer(job))  # libcurl sends nothing until after `_save`

    def _save(self) -> float:
        starting, self._starting = self._starting, []
        if self._recorder.commit(starting, len(self._pool.active)):
            self._counters.requests += len(starting)
            return inf
        self.draining = True
        unmarked = {request.id for request in starting}
        for curl, transfer in list(self._pool.active.items()):
            if transfer.job.request.id in unmarked:
                self._pool.stop(curl)
                self._scheduler.release(transfer.job, None, perf_counter())
        return inf

    def _end_transfer(self, transfer: Transfer, error: TransferError | None) -> None:
        self._counters.bytes += transfer.received
        self._handler.handle(transfer, error, perf_counter())
        if self._handler.stopped_origins and not self._plan.several_origins:
            self.draining = True

    def _check_transfers(self, now: float) -> bool:
        if self.interrupted and not self._told and (running := len(self._pool.active)):
            self._told = True
            self._tell(
                f"waiting for {formatting.counted(running, 'running request')}. "
                "Ctrl-C again stops at once, and leaves them in doubt."
            )
        return False

    def _all_counted(self) -> bool:
        return True

    def _end_run(self) -> None:
        try:
            for curl in list(self._pool.active):
                self._handler.abandon(self._pool.stop(curl), perf_counter())
        finally:
            self._recorder.commit([], 0)
