"""Decides what follows an attempt: a result, a retry, or the end of its origin's requests."""

from collections import defaultdict
from functools import partial

from letup.batch import errors
from letup.batch.command import Done, NextStep
from letup.batch.errors import TransferError
from letup.core.http_semantics import IDEMPOTENT_METHODS, TRANSIENT_STATUSES
from letup.core.retry.state import StopReason
from letup.core.verdict import FailureVerdict, Verdict
from letup.http.dialects.response import Response
from letup.http.resending import RequestInfo, is_refusal
from letup.http.statuses import classify_response
from letup.send import result
from letup.send.account_errors import AccountErrors
from letup.send.costs import quotas
from letup.send.costs.ledger import Ledger
from letup.send.costs.tokens import Usage, usage_of
from letup.send.journal import INTERRUPTED
from letup.send.options import SendOptions
from letup.send.purpose import WRONG_URL_STATUSES
from letup.send.recorder import Recorder
from letup.send.reply import TOO_LARGE, ReplyReader, SendReply
from letup.send.request import SendJob
from letup.send.result import RequestResult, State
from letup.send.summary import HOW_TO_RESUME, WRONG_URL, SendCounters
from letup.send.transfer import MAX_BODY, SendTransfer

_SEE_OTHER = 303  # the server has acted, and points to the outcome
_NO_TOKENS = Usage()


class ReplyHandler:
    """Reads each attempt that has ended, records its result, and says what its job does next.

    Attributes:
        stopped_origins: Those that have an account error. Their requests wait for the next run.
    """

    def __init__(
        self, options: SendOptions, recorder: Recorder, ledger: Ledger, counters: SendCounters
    ) -> None:
        self._options, self._ledger, self._counters = options, ledger, counters
        self._check = options.answer_check
        self._recorder, self._reader = recorder, ReplyReader(options)
        self._retried = TRANSIENT_STATUSES | options.retry_status
        self._counts_tokens = quotas.counts_tokens(options.policy)
        self.accounts: dict[str, AccountErrors] = defaultdict(
            partial(AccountErrors, options.policy)
        )
        self.stopped_origins: set[str] = set()

    def handle(self, transfer: SendTransfer, error: TransferError | None, now: float) -> NextStep:
        """Handles an attempt that has ended. `error` is its network error, if it had one."""
        job, content = transfer.job, transfer.take_body()
        job.state, job.error_body, job.location = State.REFUSED, None, None
        if transfer.status >= 300 or (transfer.status and error is None):
            # An error status counts even if its body is cut.
            return self._handle_reply(job, self._reader.read(transfer, content), now)
        if not job.sends:
            self._settle(job, _NO_TOKENS, now)
            return error or errors.LOST
        if transfer.received > MAX_BODY:
            return self._handle_unknown(job, TransferError(TOO_LARGE))
        return self._handle_unknown(job, error if error and not job.was_stopped else errors.LOST)

    def abandon(self, transfer: SendTransfer, now: float) -> NextStep:
        """Handles an attempt that was stopped before its response had come."""
        job = transfer.job
        job.status = job.error_body = job.location = None
        transfer.take_body()
        if not job.sends:
            self._settle(job, _NO_TOKENS, now)
        if not job.sends or job.request.method in IDEMPOTENT_METHODS:
            return self._leave(job, None)
        job.in_doubt, job.state = True, State.REFUSED
        return TransferError(INTERRUPTED)

    def _leave(self, job: SendJob, verdict: Verdict) -> Done:
        """Leaves a job that may be sent again to the next run."""
        self.record_waiting(job)
        return Done(verdict)

    def _handle_reply(self, job: SendJob, reply: SendReply, now: float) -> NextStep:
        response = reply.response
        verdict = classify_response(
            response.status,
            response.headers,
            response.body,
            statuses=self._retried,
            keyed=self._options.idempotent,
        )
        if not isinstance(verdict, FailureVerdict) and (
            response.status < 300 or response.status == _SEE_OTHER
        ):
            self._record_answer(job, reply, now)
            return Done(verdict)
        job.error_body, job.location = self._reader.redacted_error(reply, job.request)
        return self._handle_error(job, response, verdict, now)

    def _record_answer(self, job: SendJob, reply: SendReply, now: float) -> None:
        request, answer = job.request, reply.body.value
        if used := usage_of(answer, request.estimate):
            self._settle(job, used, now)
        self._ledger.record_answer(request.estimate, used)
        self._counters.sample.add(request.estimate, used, now - job.call.started)
        self.accounts[job.origin.name].record_served(job)
        fault = self._check.of_answer(answer, reply.body.text).fault
        saved = result.succeeded(reply.response.status, reply.body, reply.location, fault)
        self._recorder.add(request, saved)

    def _handle_error(
        self, job: SendJob, response: Response, verdict: Verdict, now: float
    ) -> NextStep:
        status, is_final = response.status, not isinstance(verdict, FailureVerdict)
        cause = ", but ".join(filter(None, (errors.of_status(job.status or 0), response.problem)))
        may_be_url = job.status in WRONG_URL_STATUSES and self._options.url
        error = TransferError(cause, verdict, hint=WRONG_URL if may_be_url else None)
        retried = status in self._options.retry_status
        is_final_error_in_body = is_final and bool(response.problem) and status < 500
        if response.after_output or not (retried or is_final_error_in_body or is_refusal(response)):
            return self._handle_unknown(job, error)
        self._settle(job, _NO_TOKENS, now)
        if not retried and self._stops(job, response, error):
            return self._leave(job, verdict)
        if is_final and status not in (401, 403):  # those two pass with the right credentials
            job.state = State.FAILED
        return error

    def _stops(self, job: SendJob, response: Response, error: TransferError) -> bool:
        """Whether the error concerns the account. The origin then gets no more requests."""
        origin, account = job.origin.name, self.accounts[job.origin.name]
        reason = account.reason_to_stop(job, response, error.verdict)
        if origin in self.stopped_origins and (reason or response.status == 402):
            job.status = None  # so that the same error stops the next run too
            return True
        if reason:
            self.stopped_origins.add(origin)
            job.origin.patience.abandon()
            answer = ": ".join(filter(None, (error.cause, _message(job))))
            self._counters.stopped.append(f"{origin} {reason} ({answer}). {HOW_TO_RESUME}")
            self._recorder.send_again(account.since_last_answer())
        return bool(reason)

    def _handle_unknown(self, job: SendJob, error: TransferError) -> TransferError:
        """Handles an attempt that the server may have acted on."""
        sent = RequestInfo(None, job.request.method, keyed=self._options.idempotent)
        if sent.idempotent:
            job.state = State.REFUSED if error.verdict else State.FAILED
        else:
            job.in_doubt = True
        if isinstance(error.verdict, FailureVerdict):
            error = error._replace(verdict=sent.judge(error.verdict))
        return error

    def _settle(self, job: SendJob, used: Usage, now: float) -> None:
        job.used = used
        if self._counts_tokens:
            job.settle(quotas.amounts(used.input, used.output), now)

    def record_waiting(self, job: SendJob) -> None:
        """Records that a request may be sent again, unless an earlier attempt is in doubt."""
        if not job.in_doubt:
            self._recorder.add(job.request, RequestResult(State.WAITING, job.status))

    def record_failed(self, job: SendJob, cause: str) -> None:
        state = State.IN_DOUBT if job.in_doubt and job.state is State.REFUSED else job.state
        cause = cause.removesuffix(f", and {StopReason.UNSAFE.value}")
        failure = result.failed(
            state, job.status, cause, _message(job), job.error_body, job.location
        )
        self._recorder.add(job.request, failure)


def _message(job: SendJob) -> str:
    return job.error_body.message() if job.error_body else ""
