"""One attempt of a guarded call: acquire a permit, run, classify the outcome, and release.

    attempt = GuardedAttempt(call)
    if attempt.try_acquire() or await attempt.acquire():
        value = await attempt.arun(fn)

It returns or raises what the function did, and sets `failure` if that is worth a retry. Whether
there is one is for the call to decide. A block or a stream runs its own code in place of `arun`:
it calls `enter`, and then `succeeded` or `finish`. Whoever makes an attempt calls `abort` if
anything raises, which releases whatever is still held.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextvars import Token
from inspect import isawaitable
from math import inf
from types import CoroutineType
from typing import Any, TypeVar

from letup.core.call import Call, for_limits
from letup.core.verdict import SUCCESS, FailureVerdict, Success, Verdict, may_have_acted
from letup.errors import AttemptTimeout, DeadlineExceeded, InDoubt
from letup.policy import Policy
from letup.runtime.backends.base import run_sync
from letup.runtime.backends.event_loop import CancelScope, LoopBackend
from letup.runtime.backends.threads import THREADS
from letup.runtime.calls import error_marks, reports
from letup.runtime.calls.attempt_scope import AttemptScope, enclosing_logs
from letup.runtime.calls.callables import is_unfinished, not_async, not_plain
from letup.runtime.calls.effects import Effect, Judged, judged
from letup.runtime.calls.guarded_call import AttemptFailure, GuardedCall
from letup.runtime.calls.inputs import is_same_on_retry
from letup.runtime.calls.nesting import if_pause, outer_attempts, own_verdict, report_shared
from letup.runtime.calls.stopped_timeouts import is_stopped, timeouts_stopped
from letup.runtime.calls.waits import wait_to_start
from letup.runtime.deadlocks.watch import holders, this_runner
from letup.runtime.scope import Scope, fixed_deadline, innermost, time_limit

Value = TypeVar("Value")

_set_innermost, _reset_innermost = innermost.set, innermost.reset

_SHORTEST_RECHECK = 0.1
"""A timeout that stopped with almost no time left is looked at only this often, in seconds."""

_NO_CALL: Any = Call(Policy(), 0)
"""The `call` of an attempt that has ended. A task or a pooled connection that began inside it keeps
the attempt in its context, and must not keep the call's arguments too."""


class GuardedAttempt(AttemptScope):
    """The next attempt of `call`.

    Attributes:
        failure: How the attempt failed, if its outcome was classified as a `FailureVerdict`.
        is_result: Of a hedged attempt, gets its verdict, and says whether that counts.
        claim_effect: Of a hedged attempt, gets the key of a request that is not idempotent, and
            cancels this copy if the other has sent one.
        has_sent: Of a client's attempt, whether it has sent its first request.
        abandoned: Whether the call has no use for its outcome, which is then not classified.
    """

    call: GuardedCall
    has_sent = abandoned = False
    is_result: Callable[[Verdict], bool] | None = None
    claim_effect: Callable[[str | None], None] | None = None
    _earlier_cancels = 0

    def __init__(self, call: GuardedCall) -> None:
        self.call = call
        self.state = call.state
        self.parent = call.parent
        if call.limiter is None and self.state.limiter is not None:  # the guard has been paused
            call.limiter = self.state.limiter_for(call.key)
        self.limiter = call.limiter
        self.stamp = call.stamp
        self.permit = self.prepaid = self.shared = None
        self.failure: AttemptFailure | None = None
        self.open = self._in_flight = self._released = False
        self._token: Token[Scope | None] | None = None
        self._timeout: tuple[LoopBackend, CancelScope] | None = None

    # Acquire

    def try_acquire(self) -> bool:
        """Starts the attempt if that takes no waiting. Otherwise `acquire` must be awaited."""
        call, limiter = self.call, self.limiter
        now = call.began  # which is near enough for an attempt that has no time limit
        if call.attempts or call.deadline < inf or call.policy.timeout:
            # A pending cancellation could be taken for a timeout here, or be retried.
            now = self.state.clock.time()
            if now >= call.start_by or (call.loop and call.loop.cancel_requests()):
                return False
        if limiter is not None:
            if call.hooks.is_request or call.lacks_estimate:
                return False
            if self.parent and outer_attempts(limiter, call.hooks):
                return False
            self.permit = limiter.try_acquire(call.loop or THREADS, call.demand)
            if self.permit is None:
                return False
        self._start(now, call.counters.attempts if call.attempts else call.counters.first)
        return True

    async def acquire(self) -> bool:
        """Waits until the attempt starts. Returns false if it cannot, and `rejected` says why."""
        call, loop, clock = self.call, self.call.loop, self.state.clock
        if not call.attempts:
            next(call.counters.calls)
        if loop is not None and loop.cancel_requests():
            await loop.sleep(0, clock)  # a pending cancellation comes before our limits
            self._earlier_cancels = loop.cancel_requests()
        if clock.time() >= call.start_by:
            return False
        if self.parent is None:
            if not await wait_to_start(self, call):
                return False
        else:
            with timeouts_stopped(call, self.parent, clock):
                admitted = await wait_to_start(self, call)
            if not admitted:
                call.inherit(fixed_deadline(self.parent))  # so that the error is that deadline's
                return False
        self._start(clock.time(), call.counters.attempts)
        if self.permit is not None and not self.permit.demand.needs_slot:
            # The statistics count a slot that is lent, and a charge that is shared, only once.
            self._in_flight = False
            next(call.counters.ended)
            if self.prepaid is not None:
                next(call.counters.prepaid)
        return True

    def start_beside(self, other: "GuardedAttempt") -> None:
        """Starts as a second copy of a running attempt, with its time limit and its effects."""
        self.stamp, self.expires = other.stamp, other.expires
        self.share_log(other)
        self.open = self._in_flight = True
        next(self.call.counters.attempts)
        next(self.call.counters.hedges)

    def _start(self, now: float, counter: Iterator[int]) -> None:
        call = self.call
        if call.attempts:
            self.stamp = call.begin_retry()
        call.admitted(now)
        self.expires = call.expires
        self.open = self._in_flight = True
        next(counter)

    # Run

    def run(self, fn: Callable[..., Value]) -> Value:
        """Calls a plain function with the call's arguments, and ends the attempt."""
        call = self.call
        self.enter()
        try:
            value = fn(*call.args, **call.kwargs)
        except BaseException as error:
            run_sync(self.finish(error, raised=True))
            raise
        if is_unfinished(fn, value):
            raise not_plain(fn, value)
        if call.reads_results:
            run_sync(self.finish(value, raised=False))
        else:
            self.succeeded()
        return value

    async def arun(self, fn: Callable[..., Awaitable[Value]]) -> Value:
        """Calls and awaits a function with the call's arguments, and ends the attempt."""
        call = self.call
        self.enter()
        try:
            work = fn(*call.args, **call.kwargs)
            if awaitable := type(work) is CoroutineType or isawaitable(work):
                value = await work
        except BaseException as error:
            await self.finish(error, raised=True)
            raise
        if not awaitable:
            raise not_async(fn)
        if call.reads_results:
            await self.finish(value, raised=False)
        else:
            self.leave()
            self.release(SUCCESS)
        return value

    def enter(self) -> None:
        """Makes this the innermost scope of the running code, and starts its timeout."""
        self._token = _set_innermost(self)
        self.note_holder()
        if self.expires < inf and (loop := self.call.loop) is not None:
            self._timeout = loop, loop.start_timeout(self, self.state.clock)

    def due(self) -> float:
        """When to cancel the attempt, or to ask again if a timeout is stopped."""
        now = self.state.clock.time()
        time_limit(self)
        if self.expires > now and is_stopped(self):
            return min(max(self.expires, now + _SHORTEST_RECHECK), fixed_deadline(self))
        return self.expires

    def note_holder(self, handle: int | None = None) -> None:
        """Records that the running code has the slot, or an open stream or response does."""
        if self.state.has_slots and (permit := self.permit) is not None and not self._released:
            holders[permit] = self.limiter, permit, this_runner(self.call.loop), handle, None

    def leave(self, error: BaseException | None = None) -> None:
        """Undoes `enter`, if it is in force. `error` is what the code inside raised."""
        if (token := self._token) is not None:
            self._token = None
            try:  # noqa: SIM105 (`suppress` is slow for a path that every call takes)
                _reset_innermost(token)
            except ValueError:  # closed from another context, as an abandoned task is
                pass
        if self._timeout is not None:
            (loop, timeout), self._timeout = self._timeout, None
            if loop.end_timeout(timeout, error):
                self.timed_out = True

    # Classify

    def succeeded(self) -> None:
        """Ends an attempt whose value needs no classifying."""
        self.leave()
        if self.call.loop is None:
            reports.warn_of_overrun(self.state, self.call.fn, self)
        self.release(SUCCESS)

    async def finish(self, outcome: Any, raised: bool) -> None:
        """Ends an attempt that returned or raised `outcome`, and sets `failure` if it is one.

        Raises:
            AttemptTimeout, DeadlineExceeded: The error was the attempt's time running out.
        """
        call = self.call
        self.leave(outcome if raised else None)
        self.open = False
        if self.abandoned:
            self.release(None)
        elif not raised:
            await self._classify(outcome, raised)
        elif self.timed_out or self._is_own_limit(outcome):
            raise await self._time_out(outcome)
        elif isinstance(outcome, Exception) and not (
            call.loop is not None and call.loop.hides_cancellation(outcome, self._earlier_cancels)
        ):
            await self._classify(outcome, raised)
        else:
            self.release(None)

    def take_failure(self) -> AttemptFailure | None:
        """Gives `failure` and forgets it, since an error refers to the frames that hold `self`."""
        failure, self.failure = self.failure, None
        return failure

    def _is_own_limit(self, error: object) -> bool:
        """Whether `error` says that a wait inside would pass this attempt's timeout or deadline."""
        if not isinstance(error, DeadlineExceeded):
            return False
        call = self.call
        if error._expired == (deadline := min(call.own_deadline, fixed_deadline(self.parent))):
            call.inherit(deadline)
            call.expires = deadline
        return error._expired == call.expires

    async def _time_out(self, cause: BaseException) -> Exception:
        call = self.call
        verdict = call.timed_out()
        if call.stop is not None:
            self._note_effects(cause, verdict)
            self.release(verdict)
            error = call.deadline_exceeded()
            error.__cause__ = cause
        else:
            error = AttemptTimeout(
                f"the attempt took over {call.policy.timeout:g} s", call.attempts
            )
            error.__cause__ = cause
            await self._classify(error, raised=True)
        return error

    async def _classify(self, outcome: Any, raised: bool) -> None:
        call = self.call
        if call.loop is None:
            reports.warn_of_overrun(self.state, call.fn, self)
        token = judged.set(Judged(call.inputs, self))
        try:
            verdict = call.hooks.classify(self.state.classifier, outcome, raised)
        finally:
            judged.reset(token)
        if raised or isinstance(verdict, FailureVerdict):
            self._note_effects(outcome, verdict)
        if self.permit is None and if_pause(verdict):
            self.state.pause(call.key, verdict)
        if self.is_result is not None and not self.is_result(verdict):
            self.release(if_pause(verdict))
        elif isinstance(verdict, FailureVerdict):
            free_retry = await self._release_failed(verdict)
            self.failure = AttemptFailure(outcome, raised, verdict, free_retry)
        elif call.hooks.holds_slot and not raised:
            self._hold_slot(outcome, verdict)
        else:
            self.release(verdict)

    def _note_effects(self, outcome: object, verdict: Verdict) -> None:
        """Tells the call and the attempts around it if this failed one may have had an effect."""
        call = self.call
        # A client records its own effects, and a stream that resumes repeats none.
        if call.hooks.is_request or call.hooks.resumes():
            return
        keys: list[str | None] = [None] if may_have_acted(verdict) else []
        if not self.state.classifier.assumes_idempotent:
            keys += self.log.keys_since(self.stamp) + error_marks.marked_keys(outcome, self.stamp)
        if not all(key and is_same_on_retry(key, call.inputs()) for key in set(keys)):
            call.may_have_acted = True
            Effect(None, enclosing_logs())
        elif keys:
            call.keys_to_resend |= set(filter(None, keys))

    def before_effect(self, key: str | None) -> None:
        call = self.call
        if key in call.keys_to_resend:
            call.keys_to_resend = frozenset()
        elif key and call.keys_to_resend:
            call.may_have_acted = True
            Effect(None, enclosing_logs())
            raise InDoubt(
                "the retry has another idempotency key than the attempt that failed, so it is not "
                "sent: make the key before the call, or from its arguments",
                call.attempts,
            )
        if self.claim_effect is not None:
            self.claim_effect(key)

    # Release

    def release(self, verdict: Verdict) -> None:
        """Closes the scope, and gives the limits their permit back. It may be repeated."""
        self.open, self.call = False, _NO_CALL
        if self._in_flight:
            self._in_flight = False
            next(self.state.counters.ended)
        if self.state.trials.running is self:
            self.state.trials.end(isinstance(verdict, Success))
        if self.outer and verdict is not None:
            for outer in self.outer:
                outer.nested_failed = isinstance(verdict, FailureVerdict)
        if self.permit is None or self.limiter is None:
            return
        if not self.permit.held:
            holders.pop(self.permit, None)
        if self._released:
            return
        if self.has_nested or self.prepaid or self.renewed:
            report_shared(self, self.limiter, verdict)
            verdict = None
        self.limiter.release_nowait(self.permit, verdict)
        self._released = True

    def abort(self) -> None:
        """Ends the attempt with no verdict, unless it has ended."""
        try:
            self.leave()
        finally:
            self.release(None)

    async def _release_failed(self, failure: FailureVerdict) -> bool:
        """Reports a failure to the limits, and returns whether its retry is free."""
        free_retry, permit = False, self.charged_permit()
        for outer in self.outer:
            outer.nested_failed = True
        verdict = own_verdict(self, for_limits(failure))
        if isinstance(verdict, FailureVerdict) and permit is not None and self.limiter is not None:
            backend, is_own = self.call.loop or THREADS, permit is self.permit
            free_retry = await self.limiter.release(backend, permit, verdict, keep_slot=not is_own)
            self._released = is_own
        self.release(None)
        return free_retry

    def _hold_slot(self, value: Any, verdict: Verdict) -> None:
        """Reports the verdict, and keeps the slot until `value` has been read."""
        limiter, permit, counters = self.limiter, self.permit, self.state.counters
        hooks, loop = self.call.hooks, self.call.loop
        if self.prepaid is not None:
            self.prepaid.report_soon()

        def free_slot() -> None:
            next(counters.ended)
            if permit is not None and limiter is not None:
                permit.held = False
                holders.pop(permit, None)
                limiter.release_nowait(permit, None)

        if permit is not None:
            permit.held = True
        self.release(verdict)
        next(counters.held)
        handle = hooks.hold_slot(value, free_slot)
        if permit in holders:
            holders[permit] = limiter, permit, this_runner(loop), id(handle), None
