"""Decides whether a failed request is retried, by the policy and by the health of its origin."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from math import inf
from random import Random
from typing import Any, Generic

from letup.batch import hints
from letup.batch.counters import BatchCounters
from letup.batch.errors import TransferError
from letup.batch.options import BatchOptions
from letup.batch.scheduling.job import AnyJob, BatchJob
from letup.batch.scheduling.scheduler import Scheduler
from letup.core.call import Step
from letup.core.retry.state import StopReason, exceeds_max_retry_after
from letup.core.verdict import Failure, Throttled


class RetryHandler(ABC, Generic[AnyJob]):
    """Releases the permit of a failed request, and requeues or fails its job."""

    def __init__(
        self,
        options: BatchOptions,
        scheduler: Scheduler[Any, AnyJob],
        counters: BatchCounters[Any],
        warn: Callable[[str], object],
    ) -> None:
        self._options, self._scheduler, self._counters = options, scheduler, counters
        self._warn: Callable[[str], object] | None = warn
        self._draw = Random().random

    def handle_denial(self, job: AnyJob) -> None:
        """Fails a job that will never get a permit."""
        if stop := job.call.stop:
            self._fail(job, stop.value, hints.for_stop(stop))
            return
        origin, network = job.origin, self._scheduler.network
        subject, hint = "its origin", hints.GAVE_UP
        if origin.proxy_failed:
            subject, hint = "the proxy", hints.PROXY
        elif origin.contact and network.several_origins:
            if network.up_since == inf:
                subject = "the network, as no origin responds"
            elif not self._options.patience_given:
                hint = hints.DEAD_HOST
        self._fail(job, f"gave up on {subject}: {origin.last_cause}", hint)

    def _retry_or_fail(self, job: AnyJob, error: TransferError, now: float) -> None:
        origin, call, verdict = job.origin, job.call, error.verdict
        overload = self._scheduler.release(job, verdict, now)
        if not isinstance(verdict, Failure):
            self._fail(job, error.cause, error.hint)
            return
        origin.last_cause, origin.proxy_failed = error.cause, error.of_proxy
        if error.of_proxy and self._warn:
            self._warn(f"{error.cause}; retrying. {hints.PROXY}")
            self._warn = None
        if error.of_proxy or (origin.contact and self._scheduler.network.several_origins):
            overload = False  # no load of ours has reached the origin
        after, free_retry, outage = verdict.after or 0.0, overload, False
        too_long = exceeds_max_retry_after(call.policy, after)
        throttled = overload or isinstance(verdict, Throttled)
        self._counters.throttled += throttled
        if isinstance(verdict, Throttled):
            free_retry |= not too_long and origin.health.record_throttled(now, after)
        elif not overload or origin.health.down:  # overload starts no outage, but fails a probe
            outage = _record_failure(job, error, now)
            outage |= self._scheduler.record_no_answer(job, now, of_proxy=error.of_proxy)

        # An outage lifts the count of retries and the backoff, but no other limit of the policy.
        allowed = verdict.repeat and call.policy.retries != 0 and not too_long
        if outage and allowed and now + after < call.deadline:
            call.demand, call.wait = call.demand._replace(first=False), after
        elif call.released(verdict, free_retry, now, self._draw) is Step.CHECK_RETRY:
            call.retry_checked(origin.limiter.allow_retry(now, call.wait, free_retry))
        if call.stop is StopReason.RETRIES:
            self._fail(job, error.cause, error.hint or hints.for_stop(call.stop, verdict))
        elif call.stop is not None:
            self._fail(job, f"{error.cause}, and {call.stop.value}", hints.for_stop(call.stop))
        else:
            self._before_retry(job, own_failure=not (outage or throttled))
            self._scheduler.requeue(job, now + call.wait)

    def _fail(self, job: AnyJob, cause: str, hint: str | None) -> None:
        if hint is not None:
            self._counters.hints[cause] = hint
        self._scheduler.end(job)
        self._record_failed(job, cause)

    @abstractmethod
    def _before_retry(self, job: AnyJob, *, own_failure: bool) -> None:
        """Prepares a job for its retry. `own_failure` is false after throttling or in an outage."""

    @abstractmethod
    def _record_failed(self, job: AnyJob, cause: str) -> None:
        """Records that a job gets no further request."""


def _record_failure(job: BatchJob, error: TransferError, now: float) -> bool:
    """Counts a temporary failure against the origin, and returns whether the origin is down."""
    health, earlier = job.origin.health, job.responses_at_failure
    if earlier is None:
        job.responses_at_failure = health.responses
        return health.record_failure(job.health_permit, now)
    # The URL is at fault if the origin has served others since it first failed, or if it repeats a
    # 500: a server that is down sends 502, 503 or 504.
    own_fault = not error.not_sent and (health.responses > earlier or job.status == 500)
    return health.record_failure(job.health_permit, now, repeated=True, own_fault=own_fault)
