"""What `fetch` does for the batch engine: starts downloads, watches them, and publishes files."""

from collections.abc import Iterable
from contextlib import suppress
from time import perf_counter

import pycurl

from letup.batch import errors
from letup.batch.command import Again, Done, NextStep, Running
from letup.batch.errors import TransferError
from letup.batch.scheduling.scheduler import Scheduler
from letup.fetch.inputs.spec import DownloadSpec
from letup.fetch.job import DownloadJob
from letup.fetch.options import FetchOptions
from letup.fetch.results.recorder import ResultRecorder
from letup.fetch.storage.partial_file import DISK_ERRORS
from letup.fetch.transfer.handles import DownloadHandles
from letup.fetch.transfer.preemption import Preemption
from letup.fetch.transfer.response_handler import DownloadHandler
from letup.fetch.transfer.transfer import DownloadTransfer

MIN_SPEED = 100
"""Bytes a second. A transfer that averages less over the stall timeout has stalled."""


class FetchCommand:
    """The `Command` that downloads files."""

    def __init__(
        self,
        options: FetchOptions,
        scheduler: Scheduler[DownloadSpec, DownloadJob],
        handles: DownloadHandles,
        handler: DownloadHandler,
        recorder: ResultRecorder,
    ) -> None:
        self._options, self._scheduler, self._handles = options, scheduler, handles
        self._handler, self._recorder = handler, recorder
        self._preemption = Preemption()

    def admit(self, rows: list[DownloadSpec]) -> Iterable[DownloadSpec]:
        return filter(self._recorder.admit, rows)

    def prepare(self, curl: pycurl.Curl, job: DownloadJob) -> DownloadTransfer:
        transfer = DownloadTransfer(job, self._options, self._on_response)
        self._handles.prepare(curl, transfer)
        return transfer

    def _on_response(self, job: DownloadJob) -> None:
        """Reports a file's headers at once, since its body may take long."""
        now, origin = perf_counter(), job.origin
        if not origin.patience.reached:
            self._preemption.record_first_response(now - job.call.started)
        self._scheduler.record_answer(origin, now)
        origin.patience.record_response(now)
        origin.wake()

    def finished(
        self, transfer: DownloadTransfer, error: TransferError | None, now: float
    ) -> NextStep:
        return self._handler.handle(transfer, error, now)

    def interrupted(self, transfer: DownloadTransfer, now: float) -> NextStep:
        with suppress(*DISK_ERRORS):
            transfer.job.body.suspend()  # for the next run
        return Done(None)

    def retrying(self, job: DownloadJob, *, own_failure: bool) -> None:
        if job.redirects and own_failure:
            # The listed URL may redirect to somewhere better this time.
            job.url, job.login, job.target = job.spec.url, job.spec.login, job.home.name
            job.redirects, job.digest_login = 0, False

    def failed(self, job: DownloadJob, cause: str) -> None:
        self._recorder.failed(job, cause)

    def commit(self, run: Running[DownloadTransfer], *, last: bool) -> float:
        if self._scheduler.learned is not None:
            self._scheduler.learned.save()  # the next `publish` commits it
        if last or perf_counter() >= self._recorder.publish_at:
            self._recorder.publish(everything=last)
        if self._scheduler.spending is not None:
            self._scheduler.spending.save()
        return self._recorder.publish_at

    def tick(self, run: Running[DownloadTransfer], now: float) -> None:
        """Ends the transfers that have stalled, or that keep other origins from a connection."""
        timeout = self._options.stall_timeout
        for curl, transfer in list(run.transfers.items()):
            if transfer.received > transfer.received_at_tick:
                transfer.job.origin.patience.record_sending(now)
            transfer.received_at_tick = transfer.received
            if transfer.received - transfer.checkpoint >= MIN_SPEED * timeout:
                transfer.checkpoint, transfer.checkpoint_at = transfer.received, now
            elif now - transfer.checkpoint_at >= timeout:
                run.break_off(curl, errors.of_stall(curl))
        if len(run.transfers) >= self._options.connections:
            for curl in self._preemption.choose(run.transfers, self._scheduler.surplus(), now):
                run.stop(curl, Again(None))
        self._recorder.publish()
