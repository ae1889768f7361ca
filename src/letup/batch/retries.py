"""Takes a job's `Call` through its steps after a failed request, and words why it gives up.

The limits answer twice: to the release, and to the check of the retry. Each answer has a method of
its own, and a job is in no queue until the last of them.
"""

from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any, Generic

from letup.batch import errors, hints
from letup.batch.command import Command
from letup.batch.counters import BatchCounters
from letup.batch.errors import TransferError
from letup.batch.scheduling.job import AnyJob
from letup.batch.scheduling.scheduler import Scheduler
from letup.core.call import Step, for_limits
from letup.core.limits.patience import ProxyFailed
from letup.core.retry.state import StopReason
from letup.core.verdict import FailureVerdict, Throttled


class Retries(Generic[AnyJob]):
    """Requeues or fails the jobs whose request has failed, or that get no permit."""

    def __init__(
        self,
        command: Command[Any, AnyJob, Any],
        scheduler: Scheduler[Any, AnyJob],
        counters: BatchCounters[Any],
        warn: Callable[[str], object],
    ) -> None:
        self._command, self._scheduler, self._counters = command, scheduler, counters
        self._warn: Callable[[str], object] | None = warn
        self._draw = Random().random

    def denied(self, job: AnyJob) -> None:
        """Fails a job that will never get a permit."""
        origin, stop = job.origin, job.call.stop
        assert stop is not None
        if stop is not StopReason.OUTAGE:
            self._fail(job, stop.value, hints.for_stop(stop))
            return
        subject, hint = "its origin", hints.GAVE_UP
        if origin.proxy_failed:
            subject, hint = "the proxy", hints.PROXY
        elif origin.patience.silent and not self._scheduler.network.seen_up:
            subject = "the network, as no origin responds"
        elif origin.patience.may_be_dead:
            hint = hints.DEAD_HOST
        self._fail(job, f"gave up on {subject}: {origin.last_cause}", hint)

    def request_failed(self, job: AnyJob, error: TransferError, now: float) -> None:
        """Releases the request's permit, and retries or fails its job."""
        origin, call, verdict = job.origin, job.call, error.verdict
        if isinstance(verdict, FailureVerdict):
            origin.last_cause, origin.proxy_failed = error.cause, isinstance(verdict, ProxyFailed)
            if origin.proxy_failed and self._warn:
                self._warn(f"{error.cause}; retrying. {hints.PROXY}")
                self._warn = None
        if error.cause == errors.TIMED_OUT.cause and now >= call.expires:
            verdict = call.timed_out()
        released = partial(self._released, job, error)
        self._scheduler.release_failed(job, for_limits(verdict), now, released)

    def _released(self, job: AnyJob, error: TransferError, overload: bool, now: float) -> None:
        call, outage = job.call, job.local_permit.outage
        self._counters.throttled += overload or isinstance(error.verdict, Throttled)
        step = call.released(error.verdict, overload, now, self._draw, outage=outage)
        if step is Step.CHECK_RETRY:
            checked = partial(self._retry_checked, job, error)
            self._scheduler.check_retry(job, overload or outage, now, checked)
        else:
            self._give_up(job, error)

    def _retry_checked(
        self, job: AnyJob, error: TransferError, stop: StopReason | None, now: float
    ) -> None:
        if job.call.retry_checked(stop) is Step.GIVE_UP:
            self._give_up(job, error)
            return
        permit = job.local_permit
        shared_cause = permit.outage or permit.overload or isinstance(error.verdict, Throttled)
        self._command.retrying(job, own_failure=not shared_cause)
        if shared_cause and (rejected := job.origin.patience.rejection(now)):
            job.call.denied(rejected)  # now, and not after a wait that may be an hour
            self.denied(job)
        else:
            self._scheduler.requeue(job, now + job.call.wait)

    def _give_up(self, job: AnyJob, error: TransferError) -> None:
        match stop := job.call.stop:
            case None | StopReason.FATAL:
                self._fail(job, error.cause, error.hint)
            case StopReason.RETRIES:
                self._fail(job, error.cause, error.hint or hints.for_stop(stop, error.verdict))
            case _:
                self._fail(job, f"{error.cause}, and {stop.value}", hints.for_stop(stop))

    def _fail(self, job: AnyJob, cause: str, hint: str | None) -> None:
        if hint is not None:
            self._counters.hints[cause] = hint
        self._scheduler.end(job)
        self._command.failed(job, cause)
