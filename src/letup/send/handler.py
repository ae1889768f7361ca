"""Decides what follows an attempt: a result, a retry, or the end of its origin's requests."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from math import inf

from letup.batch import errors
from letup.batch.errors import TransferError
from letup.batch.retries import RetryHandler
from letup.batch.scheduling.scheduler import Scheduler
from letup.core.http_semantics import IDEMPOTENT_METHODS, TRANSIENT_STATUSES
from letup.core.limits.limit import Amounts
from letup.core.retry.state import StopReason
from letup.core.verdict import Failure, Fatal, Verdict
from letup.http.dialects.response import Response
from letup.http.resending import RequestInfo, is_refusal
from letup.http.statuses import classify_response
from letup.send import result, tokens
from letup.send.account_errors import AccountErrors
from letup.send.journal import INTERRUPTED, WRONG_URL_STATUSES
from letup.send.options import Options
from letup.send.recorder import Recorder, RunCounters
from letup.send.reply import Reply, ReplyReader
from letup.send.request import Job, Request
from letup.send.result import Result, State
from letup.send.transfer import MAX_BODY, Transfer

_SEE_OTHER = 303  # the server has acted, and points to the outcome
_WRONG_URL = "If --url is wrong, correct it, and the next run sends these again."
_TOO_LARGE = TransferError(f"the response is larger than {MAX_BODY:,} bytes")


class ResponseHandler(RetryHandler[Job]):
    """Releases each attempt's permit, and records or requeues its job.

    Attributes:
        stopped_origins: Those that have an account error. Their requests wait for the next run.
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
        self._recorder, self._reader = recorder, ReplyReader(options)
        self._retried = TRANSIENT_STATUSES | options.retry_status
        self._counts_tokens = tokens.counts_tokens(options.policy)
        self.accounts: dict[str, AccountErrors] = defaultdict(
            partial(AccountErrors, options.policy)
        )
        self.stopped_origins: set[str] = set()

    def handle(self, transfer: Transfer, error: TransferError | None, now: float) -> None:
        """Handles an attempt that has ended. `error` is its network error, if it had one."""
        job = transfer.job
        job.status, job.state, job.error_body = transfer.status or None, State.REFUSED, None
        job.location = None
        if transfer.status or (error and not error.verdict and not error.of_proxy):
            self._scheduler.record_answer(job, now)
        if transfer.status >= 300 or (transfer.status and error is None):
            # An error status counts even if its body is cut.
            self._handle_reply(job, self._reader.read(transfer), now)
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
        """Leaves a job that has a permit, and that may be sent again, to the next run."""
        self._settle(job, tokens.NO_TOKENS, now)
        self._scheduler.release(job, verdict, now)
        self._scheduler.end(job)
        self._before_retry(job, own_failure=False)
        if job.origin.name in self.stopped_origins:
            job.origin.health.given_up_until = inf  # so that its other rows wait for no permit

    def abandon(self, transfer: Transfer, now: float) -> None:
        """Records an attempt that was stopped before its response had come."""
        job = transfer.job
        job.status = job.error_body = job.location = None
        if not transfer.sends or job.request.method in IDEMPOTENT_METHODS:
            self.leave(job, None, now)
            return
        self._scheduler.release(job, None, now)
        job.in_doubt, job.state = True, State.REFUSED
        self._fail(job, INTERRUPTED, None)

    def _handle_reply(self, job: Job, reply: Reply, now: float) -> None:
        response = reply.response
        verdict = classify_response(
            response.status,
            response.headers,
            response.body,
            statuses=self._retried,
            keyed=self._options.idempotent,
        )
        if not isinstance(verdict, Failure):
            job.origin.health.record_response(now)
            if response.status < 300 or response.status == _SEE_OTHER:
                if self._counts_tokens:
                    self._settle(job, tokens.used(reply.body.value), now)
                self.accounts[job.origin.name].record_served(job)
                self._scheduler.release(job, verdict, now)
                self._scheduler.end(job)
                answer = result.succeeded(response.status, reply.body, reply.location)
                self._recorder.add(job.request, answer)
                return
        job.error_body, job.location = self._reader.without_secrets(reply, job.request)
        self._handle_error(job, response, verdict, now)

    def _handle_error(self, job: Job, response: Response, verdict: Verdict, now: float) -> None:
        status, is_final = response.status, not isinstance(verdict, Failure)
        cause = ", but ".join(filter(None, (errors.of_status(job.status or 0), response.problem)))
        error = TransferError(
            cause, verdict, hint=_WRONG_URL if job.status in WRONG_URL_STATUSES else None
        )
        retried = status in self._options.retry_status
        is_final_error_in_body = is_final and bool(response.problem) and status < 500
        if response.after_output or not (retried or is_final_error_in_body or is_refusal(response)):
            self._handle_unknown(job, error, now)
        elif not retried and self._stops(job, response, error):
            self.leave(job, verdict, now)
        else:
            if is_final and status not in (401, 403):  # those two pass with the right credentials
                job.state = State.FAILED
            self._settle(job, tokens.NO_TOKENS, now)
            final = error._replace(verdict=None)  # a spent balance is no outage
            self._retry_or_fail(job, final if isinstance(verdict, Fatal) else error, now)

    def _stops(self, job: Job, response: Response, error: TransferError) -> bool:
        """Whether the error concerns the account. The origin then gets no more requests."""
        origin, account = job.origin.name, self.accounts[job.origin.name]
        reason = account.reason_to_stop(job, response, error.verdict)
        if origin in self.stopped_origins and (reason or response.status == 402):
            job.status = None  # so that the same error stops the next run too
            return True
        if reason:
            self.stopped_origins.add(origin)
            answer = ": ".join(filter(None, (error.cause, _message(job))))
            self._counters.stopped.append(f"{origin} {reason} ({answer})")
            self._recorder.send_again(account.since_last_answer())
        return bool(reason)

    def _handle_unknown(self, job: Job, error: TransferError, now: float) -> None:
        """Handles an attempt that the server may have acted on."""
        sent = RequestInfo(None, job.request.method, keyed=self._options.idempotent)
        if sent.idempotent:
            job.state = State.REFUSED if error.verdict else State.FAILED
        else:
            job.in_doubt = True
        if isinstance(error.verdict, Failure):
            error = error._replace(verdict=sent.judge(error.verdict))
        self._retry_or_fail(job, error, now)

    def _settle(self, job: Job, amounts: Amounts, now: float) -> None:
        if self._counts_tokens:
            job.origin.limiter.adjust(job.permit, amounts, now)

    def _before_retry(self, job: Job, *, own_failure: bool) -> None:
        if not job.in_doubt:
            self._recorder.add(job.request, Result(State.WAITING, job.status))

    def _record_failed(self, job: Job, cause: str) -> None:
        state = State.IN_DOUBT if job.in_doubt and job.state is State.REFUSED else job.state
        cause = cause.removesuffix(f", and {StopReason.UNSAFE.value}")
        failure = result.failed(
            state, job.status, cause, _message(job), job.error_body, job.location
        )
        self._recorder.add(job.request, failure)


def _message(job: Job) -> str:
    return job.error_body.message() if job.error_body else ""
