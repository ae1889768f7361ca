"""Carries out the steps of one `core.call.Call` for a guard: the waiting, timeouts and errors.

A driver repeats `try_begin`, the attempt, and `returned` or `failed`, with a `backoff` before each
retry. If anything raises, the driver calls `abort`, which releases whatever is still held. A call
whose options are `per_call` begins with `prepare`.
"""

from collections.abc import Callable
from math import inf
from typing import Any

from letup.core.call import Call, Fallback, Step
from letup.core.limits.limit import Demand, Rejected
from letup.core.retry.state import StopReason
from letup.core.verdict import SUCCESS, Failure, Fatal, Throttled, Verdict, may_have_acted
from letup.errors import (
    AttemptTimeout,
    CircuitOpen,
    DeadlineExceeded,
    GaveUp,
    QueueFull,
    StoreError,
)
from letup.runtime.backends.cancel_token import cancelled_by
from letup.runtime.backends.event_loop import LoopBackend
from letup.runtime.backends.threads import THREADS
from letup.runtime.calls import error_marks, reports
from letup.runtime.calls.attempt_scope import AttemptScope, enclosing_attempts, enclosing_logs
from letup.runtime.calls.callables import awaited
from letup.runtime.calls.costs import checked_cost
from letup.runtime.calls.effects import Effect, HasEffects, Judged, judged
from letup.runtime.calls.error_marks import stamp
from letup.runtime.calls.hooks import NO_HOOKS, Hooks
from letup.runtime.calls.inputs import is_same_on_retry
from letup.runtime.calls.nesting import NestedLimiter, NestedPermit, find_lender, unnested
from letup.runtime.calls.options import CallOptions, checked_key
from letup.runtime.limiters.backend import LimiterBackend
from letup.runtime.scope import Scope, enclosing, innermost, nearest_deadline
from letup.runtime.state import GuardState

Arguments = tuple[tuple[Any, ...], dict[str, Any]]

_innermost, _set_innermost, _reset_innermost = innermost.get, innermost.set, innermost.reset


class Execution:
    """One call of `fn` through a guard, by a task of `loop`, or by a thread if that is `None`."""

    _last: tuple[Any, bool]
    """Between attempts: the last one's error or value, and whether it was raised."""
    arguments: Arguments = ((), {})
    variables: tuple[object, ...] = ()
    """Of a block, the values that its function had before the first attempt."""
    _attempt: HasEffects | None = None
    """The latest attempt, even if it has ended or was on the fast path."""
    _gave_up = False

    def __init__(
        self,
        state: GuardState,
        options: CallOptions,
        loop: LoopBackend | None,
        fn: object,
        hooks: Hooks = NO_HOOKS,
    ) -> None:
        self.options = options
        self._state = state
        self._loop = loop
        self._fn = fn
        self._hooks = hooks
        self._limiter: LimiterBackend[Any] | None = state.limiter
        self.reads_results = state.classifier.reads_results or hooks.holds_slot
        self._began = self._stamp = (
            stamp()
        )  # of the call and of its latest attempt, for `error_marks`
        self._parent: Scope | None = None
        self._scope: AttemptScope | None = None
        self._permit: Any = None
        self._earlier_cancels = 0
        deadline = inf
        if _innermost() is not None and (scopes := enclosing()):
            self._parent, deadline = scopes[0], nearest_deadline()
            self._use_limiter(state.limiter)
        self.call = Call(options.policy, state.clock.time(), deadline)

    def prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Works out the call's key and its demand, from the options and the call's arguments."""
        options, state = self.options, self._state
        self.arguments = args, kwargs
        cost, key = options.cost, options.key
        if callable(cost):
            cost = checked_cost(cost(*args, **kwargs), state.config)
        if callable(key):
            key = checked_key(key(*args, **kwargs))
        self.call.demand = Demand(
            first=not self.call.attempts,
            amounts=cost,
            priority=options.priority,
            sheddable=self._hooks.sheddable,
        )
        if key is not None:
            self._use_limiter(state.limiter_for(key))

    def after_fast_attempt(
        self, began: float, stamp: float, attempt: HasEffects, arguments: Arguments
    ) -> None:
        """Takes over a call whose first attempt was made on the fast path, and has failed."""
        self.call.began, self._began, self._stamp = began, stamp, stamp
        self._attempt, self.arguments = attempt, arguments
        self.call.admitted(began)

    def inputs(self) -> tuple[object, ...]:
        """What every attempt has alike: the function and its arguments, or a block's variables."""
        args, kwargs = self.arguments
        return *args, *kwargs.values(), self._fn, *self.variables

    def try_begin(self) -> bool:
        """Starts an attempt if that takes no waiting. Otherwise the driver must await `begin`."""
        call, loop, limiter = self.call, self._loop, self._limiter
        now = self._state.clock.time()
        if not call.attempts:
            next(self._state.counters.calls)
        # A pending cancellation matters only where it could be taken for a timeout, or be retried.
        timed = call.deadline < inf or call.policy.timeout
        if (timed or call.attempts) and (now >= call.deadline or (loop and loop.cancel_requests())):
            return False
        if limiter is not None:
            self._permit = limiter.try_acquire(loop or THREADS, call.demand)
            if self._permit is None:
                return False
        self._start_attempt(now)
        return True

    async def begin(self) -> None:
        """Waits until an attempt may start, or raises the error that ends the call."""
        call, loop, clock = self.call, self._loop, self._state.clock
        if loop is not None and loop.cancel_requests():
            await loop.sleep(0, clock)  # a pending cancellation comes before our limits
            self._earlier_cancels = loop.cancel_requests()
        if clock.time() >= call.deadline:
            raise self._denied(None)
        if self._limiter is not None:
            await self._wait_for_permit(self._limiter)
            while not self._hooks.may_start():
                self._release_nowait(None)
                await self._hooks.before_acquire(call.deadline)
                await self._wait_for_permit(self._limiter)
        scope = self._start_attempt(clock.time())
        if isinstance(permit := self._permit, NestedPermit) and permit.borrowing:
            # The statistics count a lent slot, and a charge that was passed on, only once.
            scope.counted = False
            next(self._state.counters.ended)
            if permit.prepaid:
                next(self._state.counters.prepaid)

    def succeeded(self) -> None:
        """Ends an attempt whose value needs no classifying."""
        self._end_attempt(None)
        if self._loop is None:
            reports.warn_of_overrun(self._state, self._fn, self._scope)
        self._release_nowait(SUCCESS)

    async def returned(self, value: object) -> bool:
        """Ends an attempt that returned. True means retry, and false that the value is the result.

        Raises:
            GaveUp: The value is a failure, and there is no further attempt.
        """
        self._end_attempt(None)
        return await self._decide(value, raised=False)

    async def failed(self, error: BaseException, timed_out: bool = False) -> bool:
        """Ends an attempt that raised. True means retry, and false that the error is the result.

        Raises:
            AttemptTimeout, DeadlineExceeded: The error is the attempt's time running out.
        """
        call, loop = self.call, self._loop
        cancelled = self._end_attempt(error) or timed_out
        expired_inside = isinstance(error, DeadlineExceeded) and error._expired == call.expires
        if cancelled or expired_inside or self._hooks.is_timeout(error):
            return await self._timed_out(error)
        if isinstance(error, Exception) and not (
            loop is not None and loop.hides_cancellation(error, self._earlier_cancels)
        ):
            return await self._decide(error, raised=True)
        self._release_nowait(None)
        return False

    async def backoff(
        self, retry_args: tuple[Any, ...] = (), retry_kwargs: dict[str, Any] | None = None
    ) -> None:
        """Sleeps until the retry is due, holding no permit. The retry gets these arguments."""
        clock = self._state.clock
        await self._hooks.before_backoff()
        try:
            await self._call_before_retry()
            reports.warn_of_spent_argument(self._state, self._fn, retry_args, retry_kwargs or {})
            clock.record_backoff(self.call.wait)
            await (self._loop or THREADS).sleep(self.call.wait, clock)
            await self._hooks.before_acquire(self.call.deadline)
        finally:
            self._hooks.after_backoff()

    def abort(self) -> None:
        """Ends the attempt, if there is one, with no verdict."""
        try:
            self._end_attempt(None)
        finally:
            self._release_nowait(None)

    def hedged(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        """`fn`, with a second copy for each slow attempt if the call is hedged and async."""
        loop, delay = self._loop, self.options.hedge
        if loop is None or delay is None or not self.call.may_hedge:
            return fn
        from letup.runtime.calls.hedging import Hedge

        async def race(*args: Any, **kwargs: Any) -> Any:
            assert self._scope is not None
            return await Hedge(self._scope, loop, self._hooks, fn, args, kwargs).run(delay)

        return race

    def has_fallback(self, error: BaseException) -> bool:
        """Whether the call ended with `error` because the guard gave up, and has a fallback."""
        return self._gave_up and self.options.fallback is not None and isinstance(error, Exception)

    async def fall_back(self, error: BaseException) -> Any:
        assert self.options.fallback is not None
        value = await awaited(self.options.fallback(error), self._loop is None, "fallback")
        for outer in enclosing_attempts(streams=False):  # so that no journal saves the value
            acted = self.call.may_have_acted or None in outer.log.keys_since(outer.stamp)
            outer.call.inner_fallback = Fallback(self._fn, error, value, acted)
        return value

    def stop_timeout(self, error: BaseException | None = None) -> bool:
        """Lifts the attempt's time limit, before control passes to code that is not its own.

        Returns True if `error` is the timeout's cancellation.
        """
        scope = self._scope
        assert scope is not None
        scope.expires, scope.may_prepay = inf, False
        timeout, scope.timeout = scope.timeout, None
        return bool(timeout and self._loop and self._loop.end_timeout(timeout, error))

    def allow_yield(self) -> None:
        """Lets the running block yield to a consumer, which the attempt must not cancel."""
        assert self._scope is not None
        if self._scope.timeout is not None:
            reports.warn_of_yield(self._state)
        self._scope.read_timeout = self.call.expires - self.call.started
        self.stop_timeout()

    async def _call_before_retry(self) -> None:
        if (before_retry := self.options.before_retry) is not None:
            args, kwargs = self.arguments
            result = before_retry(self._last[0], self.call.attempts, *args, **kwargs)
            await awaited(result, self._loop is None, "before_retry")

    def _use_limiter(self, limiter: LimiterBackend[Any] | None) -> None:
        if limiter is not None and self._parent is not None and find_lender(limiter, self._hooks):
            limiter = NestedLimiter(limiter, self._hooks)
        self._limiter = limiter

    async def _wait_for_permit(self, limiter: LimiterBackend[Any]) -> None:
        call = self.call
        try:
            with cancelled_by(None if call.attempts else self._hooks.stop_token):
                answer = await limiter.acquire(self._loop or THREADS, call.demand, call.deadline)
                match answer:  # not `isinstance`: an interrupt in a call would lose the permit
                    case None | Rejected():
                        raise self._denied(answer)
                self._permit = answer
        except StoreError as error:
            error.attempts, self._gave_up = call.attempts, True
            raise

    def _start_attempt(self, now: float) -> AttemptScope:
        call, state = self.call, self._state
        if call.attempts:
            del self._last
            call.inner_fallback = None
            self._stamp = stamp()
            next(state.counters.retries)
        call.admitted(now)
        scope = AttemptScope(state, self._parent, call, self._stamp, self._limiter, self._permit)
        self._scope = self._attempt = scope
        next(state.counters.attempts)
        scope.token = _set_innermost(scope)
        if call.expires < inf and self._loop is not None:
            scope.timeout = self._loop.start_timeout(call.expires, state.clock)
        return scope

    def _end_attempt(self, error: BaseException | None) -> bool:
        """Closes the attempt's scope and timeout. True if `error` is the timeout's cancellation."""
        if (scope := self._scope) is None:
            return False
        scope.open = False
        if scope.counted:
            scope.counted = False
            next(self._state.counters.ended)
        if (token := scope.token) is not None:
            scope.token = None
            try:  # noqa: SIM105 (`suppress` is slow for a path that every call takes)
                _reset_innermost(token)
            except ValueError:  # closed from another context, as an abandoned task is
                pass
        if scope.loan is not None and scope.loan.close():
            self._permit = None
        if (timeout := scope.timeout) is None or self._loop is None:
            return False
        scope.timeout = None
        return self._loop.end_timeout(timeout, error)

    def _release_nowait(self, verdict: Verdict) -> None:
        if self._permit is not None and self._limiter is not None:
            loan = None if self._scope is None else self._scope.loan
            if loan is not None and loan.verdict is not None and not isinstance(verdict, Failure):
                verdict = loan.verdict
            self._limiter.release_nowait(self._permit, verdict)
        self._permit = self._scope = None

    def _keep_slot(self, verdict: Verdict) -> Callable[[], None]:
        """Reports the verdict, and returns the function that frees the slot."""
        limiter, permits, counters = self._limiter, [self._permit], self._state.counters
        if limiter is not None and self._permit is not None:
            limiter.release_nowait(self._permit, verdict, keep_slot=True)
        self._permit = self._scope = None
        next(counters.held)

        def release() -> None:
            while permits:
                next(counters.ended)
                if (permit := permits.pop()) is not None and limiter is not None:
                    limiter.release_nowait(permit, None)

        return release

    async def _timed_out(self, cause: BaseException) -> bool:
        call = self.call
        verdict = call.timed_out()
        if call.stop is not None:
            self._release_nowait(verdict)
            self._note_effects(cause, verdict)
            raise self._deadline_exceeded() from cause
        timeout = AttemptTimeout(f"the attempt took over {call.policy.timeout:g} s", call.attempts)
        timeout.__cause__ = cause
        if await self._decide(timeout, raised=True):
            return True
        raise timeout

    async def _decide(self, outcome: Any, raised: bool) -> bool:
        """Classifies the outcome, releases the permit, and returns True if there is a retry."""
        state, call, limiter = self._state, self.call, self._limiter
        backend, counters = self._loop or THREADS, state.counters
        if self._loop is None:
            reports.warn_of_overrun(state, self._fn, self._scope)
        token = judged.set(Judged(self.inputs, self._attempt))
        try:
            verdict = self._hooks.classify(state.classifier, outcome, raised)
        finally:
            judged.reset(token)
        if raised or isinstance(verdict, Failure):
            self._note_effects(outcome, verdict)
        if not isinstance(verdict, Failure):
            if self._hooks.holds_slot and not raised:
                self._hooks.hold_slot(outcome, self._keep_slot(verdict))
            self._release_nowait(verdict)
            return False
        next(counters.throttled if isinstance(verdict, Throttled) else counters.failures)
        free_retry = False
        if verdict.isolated or isinstance(verdict, Fatal):
            self._release_nowait(None)
        if limiter is not None and self._permit is not None:
            free_retry = await limiter.release(backend, self._permit, verdict)
        self._permit = self._scope = None

        if not isinstance(verdict, Fatal):
            nested = call.policy.nested == "stop" and self._gave_up_inside(outcome)
            call.stop = StopReason.NESTED if nested else self._hooks.stop_reason()
            if call.may_have_acted and call.stop is None:
                call.stop = StopReason.UNSAFE
        step = call.released(verdict, free_retry, state.clock.time(), state.clock.draw)
        if step is Step.CHECK_RETRY:
            step = call.retry_checked(await self._check_retry(free_retry))
        if step is Step.BACKOFF:
            self._last = outcome, raised
            if raised:
                error_marks.note_raised(outcome)
            reports.emit_event("retry", state, self._fn, call, outcome)
            return True
        error = self._give_up(outcome, raised)
        if raised:
            return False
        raise error

    def _note_effects(self, outcome: object, verdict: Verdict) -> None:
        """Tells the call and the attempts around it if the failed one may have had an effect."""
        call, attempt = self.call, self._attempt
        if attempt is None or self._hooks.is_request or self._hooks.continues():
            return  # a client applies the rule itself, and records the effect
        keys: list[str | None] = [None] if may_have_acted(verdict) else []
        if not self._state.classifier.assumes_idempotent:
            keys += attempt.log.keys_since(self._stamp) + error_marks.marked_keys(
                outcome, self._stamp
            )
        if not all(key and is_same_on_retry(key, self.inputs()) for key in set(keys)):
            call.may_have_acted = True
            Effect(None, enclosing_logs())

    def _gave_up_inside(self, outcome: object) -> bool:
        return error_marks.gave_up_inside(outcome, self._stamp, blocking=self._loop is None)

    async def _check_retry(self, free_retry: bool) -> StopReason | None:
        if self._limiter is None:
            return None
        return await self._limiter.allow_retry(self._loop or THREADS, self.call.wait, free_retry)

    def _denied(self, rejected: Rejected | None) -> Exception:
        """The error for a call that gets no permit. After an attempt, that is its last failure."""
        self.call.denied(rejected)
        if self.call.attempts:
            return self._give_up(*self._last)
        if rejected is None:
            return self._deadline_exceeded()
        message, seconds = self._report_give_up(None), rejected.retry_after
        if rejected.queue_full:
            return QueueFull(message)
        length = "until it is closed" if seconds == inf else f"for {seconds:.3g} s more"
        return CircuitOpen(f"{message} {length}", 0, seconds)

    def _give_up(self, outcome: Any, raised: bool) -> Exception:
        message = self._report_give_up(outcome)
        if raised:
            reports.add_note(outcome, message, keep_others=self.call.stop is StopReason.NESTED)
        return self._marked(outcome if raised else GaveUp(message, self.call.attempts, outcome))

    def _deadline_exceeded(self) -> Exception:
        error = DeadlineExceeded(self._report_give_up(None), self.call.attempts)
        error._expired = self.call.deadline
        return self._marked(error)

    def _report_give_up(self, outcome: object) -> str:
        self._gave_up = True
        next(self._state.counters.gave_up)
        return str(reports.emit_event("give-up", self._state, self._fn, self.call, outcome))

    def _marked(self, error: Exception) -> Exception:
        """Keeps outer guards from retrying what this call has retried."""
        call, shared = self.call, unnested(self._limiter)
        if call.stop is StopReason.FATAL:
            error_marks.mark_fatal(error)
        lender = find_lender(shared) if shared and call.stop is StopReason.DEADLINE else None
        if lender is not None and lender.expires == call.deadline:
            # The timeout of this guard's own outer attempt cut the retries short, so that call
            # goes on with those that are left.
            lender.call.retries.spend(max(call.attempts - 1, 0))
        elif call.retried:
            error_marks.mark(error, self._began, self._stamp)
        return error
