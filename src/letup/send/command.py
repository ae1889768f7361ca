"""What `send` does for the batch engine: no request goes before the journal has it as started."""

from collections.abc import Callable, Iterable
from math import inf

import pycurl

from letup import formatting
from letup.batch.command import Done, NextStep, Running
from letup.batch.errors import TransferError
from letup.core.retry.state import StopReason
from letup.send.gate import Gate
from letup.send.handler import ReplyHandler
from letup.send.plan import Plan
from letup.send.recorder import Recorder
from letup.send.request import Request, SendJob
from letup.send.transfer import SendHandles, SendTransfer


class SendCommand:
    """The `Command` that sends requests.

    Attributes:
        stopping: Whether the user has asked it to stop.
        reached_cap: Whether it has stopped at the cap on spending, with no refund still to come.
    """

    stopping = reached_cap = _told = False

    def __init__(
        self,
        plan: Plan,
        handles: SendHandles,
        handler: ReplyHandler,
        recorder: Recorder,
        gate: Gate,
        warn: Callable[[str], object],
    ) -> None:
        self._plan, self._handles, self._handler = plan, handles, handler
        self._recorder, self._gate, self._warn = recorder, gate, warn
        self._starting: dict[pycurl.Curl, Request] = {}

    def admit(self, rows: list[Request]) -> Iterable[Request]:
        return [row for row in rows if row.origin not in self._handler.stopped_origins]

    def prepare(self, curl: pycurl.Curl, job: SendJob) -> SendTransfer:
        transfer = SendTransfer(job)
        self._handles.prepare(curl, transfer)
        self._handler.accounts[job.origin.name].record_sent(job)
        self._recorder.first_answers.record_sent(job.request)
        self._gate.started(job)
        self._starting[curl] = job.request
        return transfer

    def finished(self, transfer: SendTransfer, error: TransferError | None, now: float) -> NextStep:
        step = self._handler.handle(transfer, error, now)
        self._gate.ended(transfer.job)
        return step

    def interrupted(self, transfer: SendTransfer, now: float) -> NextStep:
        step = self._handler.abandon(transfer, now)
        self._gate.ended(transfer.job)
        return step

    def retrying(self, job: SendJob, *, own_failure: bool) -> None:
        self._handler.record_waiting(job)

    def failed(self, job: SendJob, cause: str) -> None:
        stopped = job.origin.name in self._handler.stopped_origins
        if not (stopped and job.call.stop is StopReason.OUTAGE):  # that is left for the next run
            self._handler.record_failed(job, cause)

    def commit(self, run: Running[SendTransfer], *, last: bool) -> float:
        starting, self._starting = self._starting, {}
        if not self._recorder.commit([] if last else list(starting.values()), len(run.transfers)):
            for curl in starting.keys() & run.transfers:
                run.stop(curl, Done(None))
        self.reached_cap |= self._gate.is_full and not run.transfers
        no_origin_left = self._handler.stopped_origins and not self._plan.several_origins
        if self._recorder.must_stop or self.reached_cap or no_origin_left:
            run.draining = True
        return inf

    def tick(self, run: Running[SendTransfer], now: float) -> None:
        if self.stopping and not self._told and run.transfers:
            self._told = True
            self._warn(
                f"waiting for {formatting.counted(len(run.transfers), 'running request')}. "
                "Ctrl-C again stops at once, and leaves them in doubt."
            )
