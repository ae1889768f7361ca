"""Makes one attempt of a job under a guard, and says what to save."""

import json
import traceback
from collections.abc import Callable
from copy import copy
from typing import NamedTuple

from letup.core import saved_call
from letup.core.retry.state import StopReason
from letup.errors import StoreError
from letup.jobs.job import Claim, Job, JobUpdate
from letup.jobs.redaction import without_secrets
from letup.jobs.table import MAX_CRASHES
from letup.jobs.verdicts import JobHooks, failed_status
from letup.runtime.backends.base import run_sync
from letup.runtime.backends.cancel_token import Cancelled, CancelToken, cancelled_by
from letup.runtime.calls.attempt import GuardedAttempt
from letup.runtime.calls.error_marks import is_fatal
from letup.runtime.calls.guarded_call import GuardedCall
from letup.runtime.calls.options import CallOptions
from letup.runtime.calls.reports import emit_event
from letup.runtime.decision import NOT_TEMPORARY
from letup.runtime.state import GuardState
from letup.runtime.telemetry.events import describe

Handler = Callable[[Job], object]

SHORTEST_POSTPONEMENT = 1.0
_LONGEST_POSTPONEMENT = 60.0  # an open breaker may be closed by hand
_LONGEST_ERROR = 1000
_LONGEST_TRACEBACK = 10_000


class Ending(NamedTuple):
    """What to save of a job, and what its worker must do.

    Attributes:
        postponed: The guard allows no attempt now, so the worker should pause.
        error: An error that stops the worker.
    """

    result: JobUpdate
    postponed: bool = False
    error: BaseException | None = None


def options_for_jobs(options: CallOptions) -> CallOptions:
    """A guard's options for a job, which waits in the file, and for as long as it must.

    So no wait is too long, and a client's quick retries are no reason not to try again later.
    """
    changed = copy(options)
    changed.policy = options.policy.replace(max_retry_after=None, nested="retry")
    return changed


class JobAttempt:
    """One attempt of a call that goes on from a job's saved state.

    A job has no caller that waits for it. So where a guard fails a call to spare its caller, as
    under an open breaker, the job is postponed instead.
    """

    def __init__(
        self, state: GuardState, options: CallOptions, fn: Handler, stop: CancelToken, claim: Claim
    ) -> None:
        self._fn, self._stop, self._claim, self._clock = fn, stop, claim, state.clock
        self._hooks = JobHooks(stop, options.before_retry is not None)
        self._call = GuardedCall(state, options, None, fn, (), {}, self._hooks)
        self._call.attempts, self._call.reads_results = claim.attempts - 1, True

    def run(self) -> Ending:
        """Makes the attempt, if the guard allows one."""
        claim = self._claim
        if claim.crashes >= MAX_CRASHES:
            return self._fail(None, f"its worker died {MAX_CRASHES} times in a row")
        try:
            self._prepare()
            return self._attempt()
        except Exception as error:
            return self._raised(error)

    def wait_again(self, seconds: float = 0) -> JobUpdate:
        """Gives the job back with the retry state and the error that it had."""
        return self._wait(seconds, self._claim.retry_state, self._claim.error)

    def _attempt(self) -> Ending:
        attempt = GuardedAttempt(self._call)
        try:
            return self._acquire(attempt) or self._run(attempt)
        finally:
            attempt.abort()

    def _prepare(self) -> None:
        call, claim = self._call, self._claim
        if claim.retry_state is not None:
            saved = json.loads(claim.retry_state) | {"attempts": call.attempts}
            saved_call.restore(call, saved, self._epoch())
        payload = json.loads(claim.payload)
        call.args = (
            Job(claim.key, payload, "running", claim.attempts, claim.updated, None, claim.error),
        )
        if call.options.per_call:
            call.prepare()

    def _acquire(self, attempt: GuardedAttempt) -> Ending | None:
        """Waits for a permit. If there is none, returns what becomes of the job."""
        if self._stop.cancelled:
            return Ending(self.wait_again())
        try:
            with cancelled_by(self._stop):
                if attempt.try_acquire() or run_sync(attempt.acquire()):
                    return None
        except Cancelled:
            return Ending(self.wait_again())
        except StoreError as error:
            if error._never_reached:
                return Ending(self.wait_again(), error=error)
            return Ending(self.wait_again(SHORTEST_POSTPONEMENT), postponed=True)
        if attempt.rejected is None and self._claim.retry_state is not None:
            raise self._call.not_admitted(None)
        seconds = attempt.rejected.retry_after if attempt.rejected else 0
        seconds = min(max(seconds, SHORTEST_POSTPONEMENT), _LONGEST_POSTPONEMENT)
        return Ending(self.wait_again(seconds), postponed=True)

    def _run(self, attempt: GuardedAttempt) -> Ending:
        try:
            value = attempt.run(self._fn)
        except Exception as error:
            if ending := self._retry_later(attempt, error):
                return ending
            raise
        except BaseException as error:  # the job has called `sys.exit`, and the worker goes on
            return self._raised(error)
        return self._retry_later(attempt, value) or self._returned(value)

    def _retry_later(self, attempt: GuardedAttempt, outcome: object) -> Ending | None:
        """Puts the job back for its backoff, if the attempt failed and may be retried."""
        call = self._call
        ignored = [StopReason.BREAKER]  # a job can wait until the breaker closes
        if self._hooks.asked_to_wait:
            ignored.append(StopReason.BUDGET)
        if not run_sync(call.will_retry(attempt.take_failure(), ignore=ignored)):
            return None
        run_sync(call.before_retry())
        saved = json.dumps(saved_call.save(call, self._epoch()))
        return Ending(self._wait(call.wait, saved, _summary(outcome)))

    def _returned(self, value: object) -> Ending:
        if failed_status(value) is not None:
            return self._fail(value, NOT_TEMPORARY)
        return Ending(JobUpdate("done", self._call.attempts))

    def _raised(self, error: BaseException) -> Ending:
        """Ends the job with an error that is not retried. A fatal one stops the worker instead."""
        if is_fatal(error):
            return Ending(self._wait(0, self._claim.retry_state, _summary(error)), error=error)
        return self._fail(error, NOT_TEMPORARY)

    def _epoch(self) -> float:
        return self._clock.unix_time() - self._clock.time()

    def _wait(self, seconds: float, retry_state: str | None, error: str | None) -> JobUpdate:
        due = self._clock.unix_time() + seconds
        return JobUpdate("waiting", self._call.attempts, due, retry_state, error)

    def _fail(self, outcome: object, reason: str) -> Ending:
        """Fails the job for `reason`, unless the guard has reported a reason of its own."""
        call, claim = self._call, self._claim
        if call.stop is not None:
            reason = call.stop.value
        else:
            emit_event("give-up", call.state, self._fn, call, outcome, reason)
        if outcome is None or (call.stop is not None and call.attempts < claim.attempts):
            return Ending(JobUpdate("failed", call.attempts, error=claim.error, reason=reason))
        trace = _traceback(outcome) if isinstance(outcome, BaseException) else None
        return Ending(
            JobUpdate("failed", call.attempts, None, None, _summary(outcome), reason, trace)
        )


def _summary(outcome: object) -> str:
    """An error's type and message. Of a rejected value, which may be anything, only its kind."""
    if not isinstance(outcome, BaseException):
        status = failed_status(outcome) or describe(outcome)[1]
        return f"HTTP {status}" if status else f"on_result rejected a {type(outcome).__name__}"
    message = without_secrets(
        str(traceback.TracebackException(type(outcome), outcome, None)), outcome
    )
    return f"{type(outcome).__name__}: {message}".removesuffix(": ")[:_LONGEST_ERROR]


def _traceback(error: BaseException) -> str:
    """The end of an error's traceback. Secrets are hidden before the cut could split one."""
    return without_secrets("".join(traceback.format_exception(error)), error)[-_LONGEST_TRACEBACK:]
