"""Decides what follows an attempt: a result, a retry, or the end of its origin's requests."""

from collections import Counter
from collections.abc import Callable
from math import inf

from letup.batch import errors
from letup.batch.errors import TransferError
from letup.batch.retries import RetryHandler
from letup.batch.scheduling.scheduler import Scheduler
from letup.core.http_semantics import TRANSIENT_STATUSES
from letup.core.limits.limit import Amounts
from letup.core.retry.state import StopReason, exceeds_max_retry_after
from letup.core.verdict import Failure, Throttled, Verdict, amended
from letup.http.dialects.response import Response
from letup.http.statuses import classify_response
from letup.redaction import Secrets
from letup.send import result, tokens
from letup.send.journal import INTERRUPTED, WRONG_URL_STATUSES
from letup.send.options import Options
from letup.send.recorder import Recorder, RunCounters
from letup.send.request import Job, Request
from letup.send.responses import fatal_reason, was_turned_away
from letup.send.result import Result, State
from letup.send.transfer import MAX_BODY, Transfer

FORBIDDEN_STREAK = 10
"""This many 403s in a row are taken for bad credentials, and not for faults of the requests."""

_SEE_OTHER = 303  # the server has acted, and points to the outcome
_WRONG_URL = "If --url is wrong, correct it, and the next run sends these again."
_WAITING = Result(State.WAITING)
_TOO_LARGE = TransferError(f"the response is larger than {MAX_BODY:,} bytes")


class ResponseHandler(RetryHandler[Job]):
    """Releases each attempt's permit, and records or requeues its job.

    Attributes:
        stopped_origins: Those that gave a fatal answer. Their requests are left for the next run.
    """

    _options: Options
    _counters: RunCounters

    def __init__(
        self,
        options: Options,
        scheduler: Scheduler[Request, Job],
        recorder: Recorder,
        counters: RunCounters,
        warn: Callable[[str], object],
    ) -> None:
        super().__init__(options, scheduler, counters, warn)
        self._recorder = recorder
        self._retried = TRANSIENT_STATUSES | options.retry_status
        self._secrets = Secrets(options.headers)
        self._counts_tokens = tokens.counts_tokens(options.policy)
        self._forbidden: Counter[str] = Counter()
        self.stopped_origins: set[str] = set()

    def handle(self, transfer: Transfer, error: TransferError | None, now: float) -> None:
        """Handles an attempt that has ended. `error` is its network error, if it had one."""
        job = transfer.job
        job.status, job.state, job.error_body = transfer.status or None, State.REFUSED, None
        if transfer.status or (error and not error.verdict and not error.of_proxy):
            self._scheduler.record_answer(job, now)
        if transfer.status >= 300 or (transfer.status and error is None):
            self._handle_response(transfer, now)  # an error status counts even if its body is cut
        elif not transfer.sends:
            self._settle(job, tokens.NO_TOKENS, now)
            self._retry_or_fail(job, error or errors.LOST, now)
        elif transfer.received > MAX_BODY:
            self._handle_unknown(job, _TOO_LARGE, now)
        else:
            self._handle_unknown(job, error if error and transfer.sends == 1 else errors.LOST, now)

    def handle_denial(self, job: Job) -> None:
        if job.origin.name in self.stopped_origins:
            self._scheduler.end(job)
        else:
            super().handle_denial(job)

    def leave(self, job: Job, verdict: Verdict, now: float) -> None:
        """Leaves a job that has a permit, and that the server has not acted on, to the next run."""
        self._settle(job, tokens.NO_TOKENS, now)
        self._scheduler.release(job, verdict, now)
        self._scheduler.end(job)
        self._before_retry(job, own_failure=False)
        if job.origin.name in self.stopped_origins:
            job.origin.health.given_up_until = inf  # so that its other rows wait for no permit

    def abandon(self, transfer: Transfer, now: float) -> None:
        """Records an attempt that was stopped before its response had come."""
        job = transfer.job
        if not transfer.sends:
            self.leave(job, None, now)
            return
        self._scheduler.release(job, None, now)
        job.in_doubt, job.status, job.error_body = True, None, None
        self._fail(job, INTERRUPTED, None)

    def _handle_response(self, transfer: Transfer, now: float) -> None:
        job, status, options = transfer.job, transfer.status, self._options
        content = self._secrets.hide(b"".join(transfer.pieces))
        body = result.parse_body(content)
        meant = 429 if status in options.throttle_status else status
        verdict = classify_response(
            meant, transfer.headers, content, statuses=self._retried, keyed=options.idempotent
        )
        if not isinstance(verdict, Failure):
            job.origin.health.record_response(now)
            if status < 300 or status == _SEE_OTHER:
                if self._counts_tokens:
                    self._settle(job, tokens.used(body.value), now)
                if self._forbidden:
                    self._forbidden.pop(job.origin.name, None)
                self._scheduler.release(job, verdict, now)
                self._scheduler.end(job)
                self._recorder.add(job.request, result.succeeded(status, body))
                return
        job.error_body = body if content else None
        self._handle_error(job, Response(meant, transfer.headers, content), verdict, now)

    def _handle_error(self, job: Job, response: Response, verdict: Verdict, now: float) -> None:
        status = response.status
        hint = _WRONG_URL if status in WRONG_URL_STATUSES else None
        error = TransferError(errors.of_status(job.status or status), verdict, hint=hint)
        if reason := self._reason_to_stop(job, response, verdict):
            if job.origin.name not in self.stopped_origins:
                self.stopped_origins.add(job.origin.name)
                answer = ": ".join(filter(None, (error.cause, _message(job))))
                self._counters.stopped.append(f"{job.origin.name} {reason} ({answer})")
            if status != 403:  # a 403 is recorded, so that the next run gets past it
                self.leave(job, verdict, now)
                return
        if not isinstance(verdict, Failure):
            job.state = State.REFUSED if status == 403 else State.FAILED
        elif not (status in self._options.retry_status or was_turned_away(response)):
            self._handle_unknown(job, error, now)
            return
        self._settle(job, tokens.NO_TOKENS, now)
        self._retry_or_fail(job, error, now)

    def _reason_to_stop(self, job: Job, response: Response, verdict: Verdict) -> str | None:
        if response.status not in self._options.retry_status and (
            reason := fatal_reason(response, verdict)
        ):
            return reason
        if isinstance(verdict, Throttled):
            too_long = exceeds_max_retry_after(self._options.policy, verdict.after or 0)
            return "asks for a longer wait than --max-retry-after" if too_long else None
        if response.status == 403 and job.request.earlier_state == State.WAITING and not verdict:
            self._forbidden[job.origin.name] += 1
            if self._forbidden[job.origin.name] >= FORBIDDEN_STREAK:
                return "forbids every request; check the credentials, or see --throttle-status"
        return None

    def _handle_unknown(self, job: Job, error: TransferError, now: float) -> None:
        """Handles an attempt that the server may have acted on."""
        job.in_doubt = True
        if isinstance(error.verdict, Failure) and not self._options.idempotent:
            error = error._replace(verdict=amended(error.verdict, repeat=False))
        self._retry_or_fail(job, error, now)

    def _settle(self, job: Job, amounts: Amounts, now: float) -> None:
        if self._counts_tokens:
            job.origin.limiter.adjust(job.permit, amounts, now)

    def _before_retry(self, job: Job, *, own_failure: bool) -> None:
        if not job.in_doubt:
            self._recorder.add(job.request, _WAITING)

    def _record_failed(self, job: Job, cause: str) -> None:
        state = State.IN_DOUBT if job.in_doubt and job.state is State.REFUSED else job.state
        cause = cause.removesuffix(f", and {StopReason.UNSAFE.value}")
        failure = result.failed(state, job.status, cause, _message(job), job.error_body)
        self._recorder.add(job.request, failure)


def _message(job: Job) -> str:
    return job.error_body.message() if job.error_body else ""
