"""Makes one attempt of a job under a guard, and says what to save."""

import json
import traceback
from collections.abc import Callable
from copy import copy
from typing import Any

from letup.core import saved_call
from letup.core.limits.limit import Rejected
from letup.core.retry.state import StopReason
from letup.errors import StoreError
from letup.jobs.job import Claim, Job, Result
from letup.jobs.redaction import without_secrets
from letup.jobs.table import MAX_CRASHES
from letup.jobs.verdicts import JobHooks, failed_status
from letup.runtime.backends.cancel_token import Cancelled, CancelToken, cancelled_by
from letup.runtime.calls.drivers import run
from letup.runtime.calls.error_marks import is_fatal
from letup.runtime.calls.guarded_call import Execution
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


class Postponed(BaseException):
    """The guard allows no attempt now. The job waits for `seconds`, and uses no retry."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


class _RetryLater(BaseException):
    """Leaves the guard's loop where it would sleep through the backoff."""


def options_for_jobs(options: CallOptions) -> CallOptions:
    """A guard's options without `max_retry_after`, since a job waits in the file."""
    changed = copy(options)
    changed.policy = options.policy.replace(max_retry_after=None)
    return changed


class JobExecution(Execution):
    """A call that goes on from a job's saved state, and ends after one attempt.

    A job has no caller that waits for it. So where a guard fails a call to spare its caller, as
    under an open breaker, the job is postponed instead.
    """

    _hooks: JobHooks
    _raised: BaseException | None = None
    """What the job's own function raised."""

    def __init__(
        self, state: GuardState, options: CallOptions, fn: Handler, stop: CancelToken, claim: Claim
    ) -> None:
        super().__init__(state, options, None, fn, JobHooks(stop, options.before_retry is not None))
        self._handler, self._claim, self.reads_results = fn, claim, True
        self.call.attempts = claim.attempts - 1
        self._last = None, False

    def attempt(self) -> tuple[Result, BaseException | None]:
        """Returns what to save, and a `Postponed` or an error that must stop the worker."""
        claim, clock = self._claim, self._state.clock
        if claim.crashes >= MAX_CRASHES:
            return self._fail(None, f"its worker died {MAX_CRASHES} times in a row"), None
        try:
            value = self._run()
        except _RetryLater:
            saved = saved_call.save(self.call, clock.unix_time() - clock.time())
            return self._wait(self.call.wait, json.dumps(saved), _summary(self._last[0])), None
        except Postponed as postponed:
            return self.wait_again(postponed.seconds), postponed
        except BaseException as error:
            is_jobs_own = isinstance(error, Exception) or error is self._raised
            if is_jobs_own and not is_fatal(error):
                return self._fail(error, NOT_TEMPORARY), None
            if isinstance(error, Cancelled):
                return self.wait_again(0), None
            return self._wait(0, claim.retry_state, _summary(error)), error
        if failed_status(value) is not None:
            return self._fail(value, NOT_TEMPORARY), None
        return Result("done", self.call.attempts), None

    def wait_again(self, seconds: float) -> Result:
        """Gives the job back with the retry state and the error that it had."""
        return self._wait(seconds, self._claim.retry_state, self._claim.error)

    def _run(self) -> object:
        claim, clock = self._claim, self._state.clock
        if claim.retry_state is not None:
            saved = json.loads(claim.retry_state) | {"attempts": self.call.attempts}
            self.call = saved_call.restore(
                self.call.policy, saved, clock.unix_time() - clock.time()
            )
        payload = json.loads(claim.payload)
        job = Job(claim.key, payload, "running", claim.attempts, claim.updated, None, claim.error)
        return run(self, self._handler, (job,), {})

    def try_begin(self) -> bool:
        if (token := self._hooks.stop_token) is not None and token.cancelled:
            raise Cancelled(token)
        return super().try_begin()

    async def begin(self) -> None:
        try:
            with cancelled_by(self._hooks.stop_token):
                await super().begin()
        except StoreError:
            raise Postponed(SHORTEST_POSTPONEMENT) from None

    async def failed(self, error: BaseException, timed_out: bool = False) -> bool:
        self._raised = error
        return await super().failed(error, timed_out)

    async def backoff(self, *_: Any) -> None:
        await self._call_before_retry()
        self._state.clock.record_backoff(self.call.wait)
        raise _RetryLater

    async def _check_retry(self, free_retry: bool) -> StopReason | None:
        stop = await super()._check_retry(free_retry)
        if stop is StopReason.BREAKER or (stop is StopReason.BUDGET and self._hooks.asked_to_wait):
            return None
        return stop

    def _gave_up_inside(self, outcome: object) -> bool:
        """A client's quick retries are no reason not to try the job again much later."""
        return False

    def _denied(self, rejected: Rejected | None) -> Exception:
        if rejected is None and self._claim.retry_state is not None:
            self.call.denied(None)
            return self._deadline_exceeded()
        seconds = rejected.retry_after if rejected else 0
        raise Postponed(min(max(seconds, SHORTEST_POSTPONEMENT), _LONGEST_POSTPONEMENT))

    def _wait(self, seconds: float, retry_state: str | None, error: str | None) -> Result:
        due = self._state.clock.unix_time() + seconds
        return Result("waiting", self.call.attempts, due, retry_state, error)

    def _fail(self, outcome: object, reason: str) -> Result:
        """`reason` is used unless the guard has one of its own, which it has already reported."""
        call, claim = self.call, self._claim
        if call.stop is not None:
            reason = call.stop.value
        else:
            emit_event("give-up", self._state, self._handler, call, outcome, reason)
        if outcome is None or (call.stop is not None and call.attempts < claim.attempts):
            return Result("failed", call.attempts, error=claim.error, reason=reason)
        trace = _traceback(outcome) if isinstance(outcome, BaseException) else None
        return Result("failed", call.attempts, None, None, _summary(outcome), reason, trace)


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
    """It is cut last, since a cut could part a secret from the name that gives it away."""
    return without_secrets("".join(traceback.format_exception(error)), error)[-_LONGEST_TRACEBACK:]
