"""A call through a guard, between its attempts: whether to retry, the backoff, and giving up."""

from collections.abc import Container, Hashable
from math import inf
from typing import Any, NamedTuple

from letup.core.call import Call, Fallback, Step
from letup.core.limits.limit import Demand, Rejected
from letup.core.retry.state import StopReason
from letup.core.verdict import FailureVerdict, Fatal, Throttled
from letup.errors import CircuitOpen, DeadlineExceeded, GaveUp, QueueFull
from letup.runtime.backends.event_loop import LoopBackend
from letup.runtime.backends.threads import THREADS
from letup.runtime.calls import error_marks, reports
from letup.runtime.calls.attempt_scope import enclosing_attempts
from letup.runtime.calls.callables import awaited, close_response
from letup.runtime.calls.costs import checked_cost
from letup.runtime.calls.hooks import NO_HOOKS, Hooks
from letup.runtime.calls.nesting import outer_attempts
from letup.runtime.calls.options import CallOptions, checked_key
from letup.runtime.calls.spent_arguments import find_spent
from letup.runtime.limiters.backend import LimiterBackend
from letup.runtime.scope import Scope, enclosing, innermost, nearest_deadline
from letup.runtime.state import GuardState

_innermost = innermost.get


class AttemptFailure(NamedTuple):
    """An attempt's value, or the error that it `raised`, with the limits' view of the failure."""

    outcome: Any
    raised: bool
    verdict: FailureVerdict
    free_retry: bool


def circuit_open(reason: str, attempts: int, rejected: Rejected) -> CircuitOpen:
    """The error for a rejection. Its message is the `reason`, and how long that lasts."""
    seconds = rejected.retry_after
    if rejected.outage:
        length = f", and is tried again in {seconds:.3g} s"
    else:
        length = " until it is closed" if seconds == inf else f" for {seconds:.3g} s more"
    return CircuitOpen(reason + length, attempts, seconds)


class GuardedCall(Call):
    """One call of `fn` through a guard, by a task of `loop`, or by a thread if that is `None`.

    Attributes:
        reads_results: Whether a returned value is classified, or is always a success.
        parent: The scope in which the call was made.
        stamp: When it began in real time, for the marks on errors.
        variables: Of a block, the values that its function had before the first attempt.
        keys_to_resend: The idempotency keys that allowed a retry, until it has sent one of them.
        gave_up: Whether the guard ended the call, so that the fallback applies.
        lacks_estimate: Whether there is a quota that nothing had charged when it began.
    """

    variables: tuple[object, ...] = ()
    keys_to_resend: frozenset[str] = frozenset()
    key: Hashable = None
    gave_up = lacks_estimate = False
    _last: AttemptFailure | None = None  # kept only between attempts
    _last_stamp = 0.0

    def __init__(
        self,
        state: GuardState,
        options: CallOptions,
        loop: LoopBackend | None,
        fn: object,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        hooks: Hooks = NO_HOOKS,
    ) -> None:
        self.state = state
        self.counters = state.counters
        self.options = options
        self.loop = loop
        self.fn = fn
        self.args = args
        self.kwargs = kwargs
        self.hooks = hooks
        self.limiter: LimiterBackend | None = state.limiter
        self.reads_results = state.classifier.reads_results
        now = state.clock.time()
        self.stamp = error_marks.stamp() if state.clock.virtual else now
        self.parent: Scope | None = None
        deadline = inf
        if _innermost() is not None and (scopes := enclosing()):
            self.parent, deadline = scopes[0], nearest_deadline()
        Call.__init__(self, options.policy, now, deadline)
        if loop is None and not (hooks.is_request or vars(state.threads)):
            state.threads.has_called = True  # a thread often has a client of its own
            self.demand = self.demand._replace(new_client=True)

    def prepare(self) -> None:
        """Works out the key and the demand of a call whose options are `per_call`."""
        cost, key = self.options.cost, self.options.key
        if callable(cost):
            cost = checked_cost(cost(*self.args, **self.kwargs), self.state.config)
        if estimates := self.state.config.estimates:
            self.lacks_estimate = estimates.refusal(cost) is not None
            cost = estimates.complete(cost)
        if callable(key):
            key = checked_key(key(*self.args, **self.kwargs))
        self.demand = Demand(
            first=not self.attempts,
            amounts=cost,
            priority=self.options.priority,
            sheddable=self.hooks.sheddable,
            new_client=self.demand.new_client,
        )
        self.key, self.limiter = key, self.state.limiter_for(key)

    def inputs(self) -> tuple[object, ...]:
        """What every attempt has alike: the function and its arguments, or a block's variables."""
        return *self.args, *self.kwargs.values(), self.fn, *self.variables

    def begin_retry(self) -> float:
        """Counts a retry that has its permit, forgets the last attempt, and returns a new stamp."""
        self._last = self.inner_fallback = self.waits = None
        self._last_stamp = error_marks.stamp()
        next(self.counters.retries)
        return self._last_stamp

    async def will_retry(
        self, failure: AttemptFailure | None, ignore: Container[StopReason] = ()
    ) -> bool:
        """Decides whether an attempt is followed by another. If not, its outcome is the result.

        Args:
            failure: How the attempt failed, if it did.
            ignore: The limits' reasons against a retry that do not end this call.

        Raises:
            GaveUp: The attempt returned a value that is a failure, and there is no retry.
        """
        if failure is None:
            return False
        outcome, raised, verdict, free_retry = failure
        counters, clock = self.counters, self.state.clock
        next(counters.throttled if isinstance(verdict, Throttled) else counters.failures)
        self.stop = None if isinstance(verdict, Fatal) else self._reason_to_stop(outcome)
        step = self.released(verdict, free_retry, clock.time(), clock.draw)
        if step is Step.CHECK_RETRY:
            stop = None
            if self.options.before_retry is None and self._spent_inputs():
                stop = StopReason.SPENT_INPUT
            elif self.limiter is not None:
                stop = await self.limiter.allow_retry(self.loop or THREADS, self.wait, free_retry)
            step = self.retry_checked(None if stop in ignore else stop)
        if step is Step.BACKOFF:
            self._last = failure
            if raised:
                error_marks.note_raised(outcome)
            reports.emit_event("retry", self.state, self.fn, self, outcome)
            return True
        error = self._give_up(failure)
        if raised:
            return False
        raise error

    async def backoff(self) -> None:
        """Sleeps until the retry is due, holding no permit."""
        await self.hooks.before_backoff()
        try:
            await self.before_retry()
            await (self.loop or THREADS).sleep(self.wait, self.state.clock)
        finally:
            self.hooks.after_backoff()

    async def before_retry(self) -> None:
        """Calls the user's `before_retry`, closes a failed response, and records the backoff.

        Raises:
            Exception: The last failure, if `before_retry` has left a file or an iterator spent.
        """
        if (before_retry := self.options.before_retry) is not None and self._last is not None:
            spent = self._spent_inputs()
            result = before_retry(self._last.outcome, self.attempts, *self.args, **self.kwargs)
            await awaited(result, self.loop is None, "before_retry")
            if spent and spent & self._spent_inputs():
                self.stop = StopReason.SPENT_INPUT
                raise self._give_up(self._last)
        if self._last is not None and not self.hooks.is_request:  # a client closes its own
            await close_response(self._last.outcome, self.loop is None)
        self.state.clock.record_backoff(self.wait)

    def not_admitted(self, rejected: Rejected | None) -> Exception:
        """Gives up for lack of a permit, and returns the error: the last failure, if any."""
        self.denied(rejected)
        if self._last is not None:
            return self._give_up(self._last)
        if rejected is None:
            return self.deadline_exceeded()
        message = self._report_give_up(None)
        return QueueFull(message) if rejected.queue_full else circuit_open(message, 0, rejected)

    def deadline_exceeded(self) -> Exception:
        """Gives up at the deadline, and returns the error."""
        error = DeadlineExceeded(self._report_give_up(None), self.attempts)
        error._expired = self.deadline
        return self._marked(error)

    def has_fallback(self, error: BaseException) -> bool:
        """Whether the call ended with `error` because the guard gave up, and has a fallback."""
        return self.gave_up and self.options.fallback is not None and isinstance(error, Exception)

    async def fall_back(self, error: BaseException) -> Any:
        """Returns the fallback's value, and tells the attempts around this call that it is one."""
        assert self.options.fallback is not None
        value = await awaited(self.options.fallback(error), self.loop is None, "fallback")
        for outer in enclosing_attempts(streams=False):  # so that no journal saves the value
            acted = self.may_have_acted or None in outer.log.keys_since(outer.stamp)
            outer.call.inner_fallback = Fallback(self.fn, error, value, acted)
        return value

    def _spent_inputs(self) -> set[tuple[int, int]]:
        # A client rewinds its own body, and a stream that resumes is not given the arguments.
        if self.hooks.is_request or self.hooks.resumes():
            return set()
        return find_spent(self.fn, self.args, self.kwargs)

    def _reason_to_stop(self, outcome: object) -> StopReason | None:
        """A reason against a retry that the policy's count and times do not show."""
        stamp, blocking = self._last_stamp or self.stamp, self.loop is None
        if self.policy.nested == "stop" and error_marks.gave_up_inside(outcome, stamp, blocking):
            return StopReason.NESTED
        return self.hooks.stop_reason() or (StopReason.UNSAFE if self.may_have_acted else None)

    def _give_up(self, failure: AttemptFailure) -> Exception:
        outcome = failure.outcome
        message = self._report_give_up(outcome)
        if not failure.raised:
            return self._marked(GaveUp(message, self.attempts, outcome))
        reports.add_note(outcome, message, keep_others=self.stop is StopReason.NESTED)
        return self._marked(outcome)

    def _report_give_up(self, outcome: object) -> str:
        self.gave_up = True
        next(self.counters.gave_up)
        return str(reports.emit_event("give-up", self.state, self.fn, self, outcome))

    def _marked(self, error: Exception) -> Exception:
        """Keeps outer guards from retrying what this call has retried."""
        if self.stop is StopReason.FATAL:
            error_marks.mark_fatal(error)
        at_deadline = self.stop is StopReason.DEADLINE
        outer = outer_attempts(self.limiter) if self.limiter and at_deadline else []
        if outer and outer[0].expires == self.deadline:
            # The timeout of this guard's own outer attempt cut the retries short, so that call
            # goes on with those that are left.
            outer[0].call.retries.take_over(self.attempts, self.retries.free_retries)
        elif self.blocks_outer_retry:
            error_marks.mark(error, self.stamp, self._last_stamp or self.stamp)
        return error
