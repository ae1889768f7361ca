"""What an attempt waits for when it cannot start at once: an estimate, its route and a permit."""

from math import inf

from letup.core.limits.limit import Permit, Rejected
from letup.errors import StoreError
from letup.runtime.backends.cancel_token import cancelled_by
from letup.runtime.backends.threads import THREADS
from letup.runtime.calls import error_marks, reports
from letup.runtime.calls.attempt_scope import AttemptScope, enclosing_attempts
from letup.runtime.calls.guarded_call import GuardedCall
from letup.runtime.calls.nesting import nested_demand, outer_attempts, try_prepay
from letup.runtime.calls.recharge import charge_late_request
from letup.runtime.deadlocks.watch import watched_acquire
from letup.runtime.limiters.backend import LimiterBackend, refund

_LONGEST_TRIAL = 120.0
"""The seconds for which calls wait for a trial, which may itself be waiting for one of them."""


async def wait_to_start(attempt: AttemptScope, call: GuardedCall) -> bool:
    """Makes all of an attempt's waits, and returns whether it may start."""
    with cancelled_by(None if call.attempts else call.hooks.stop_token):
        if call.lacks_estimate:
            await _wait_for_estimate(attempt, call)
            if call.state.clock.time() >= call.start_by:
                return False
        if attempt.limiter is None:
            return True
        try:
            await _wait_for_limits(attempt, call, attempt.limiter)
        except StoreError as error:
            error.attempts, call.gave_up = call.attempts, True
            raise
        return attempt.permit is not None


async def _wait_for_estimate(attempt: AttemptScope, call: GuardedCall) -> None:
    """Makes the attempt the guard's trial, or waits until the trial shows what a call costs.

    Raises:
        PolicyError: A trial has succeeded, and has settled nothing.
    """
    trials, clock, estimates = call.state.trials, call.state.clock, call.state.config.estimates
    assert estimates is not None
    waiter, trial, until = (call.loop or THREADS).waiter(clock), None, inf
    try:
        while True:
            trials.waiters[waiter] = None
            succeeded = trials.succeeded  # first, since a trial settles before it ends
            if not (error := estimates.refusal(call.demand.amounts)):
                break
            with clock.lock:
                if not (trials.running or trials.succeeded):
                    trials.running = attempt
                if trials.running is not trial:
                    trial, until = trials.running, clock.time() + _LONGEST_TRIAL
            if succeeded or clock.time() >= until:
                error_marks.mark_fatal(error)  # so a map stops, and a job goes back to its queue
                raise error
            if trial in (attempt, *enclosing_attempts()) or clock.time() >= call.start_by:
                return
            await waiter.wait(min(until, call.start_by), "queue limit")
    finally:
        trials.waiters.pop(waiter, None)
        if trials.running is None:
            trials.wake_next()
    call.demand = call.demand._replace(amounts=estimates.complete(call.demand.amounts))
    call.lacks_estimate = False


async def _wait_for_limits(
    attempt: AttemptScope, call: GuardedCall, limiter: LimiterBackend
) -> None:
    """Waits for the route's quota, then a permit. The quota may become known in between."""
    take_route_quota = call.hooks.take_route_quota
    while True:
        while wait := take_route_quota(call.start_by):
            await (call.loop or THREADS).sleep(wait, call.state.clock)
        await _wait_for_permit(attempt, call, limiter)
        if attempt.permit is None or attempt.prepaid or not take_route_quota(call.start_by):
            return
        refund(limiter, attempt.permit, call.demand)
        attempt.permit = None


async def _wait_for_permit(
    attempt: AttemptScope, call: GuardedCall, limiter: LimiterBackend
) -> None:
    backend, demand, deadline = call.loop or THREADS, call.demand, call.start_by
    if outer := outer_attempts(limiter, call.hooks):
        attempt.outer = outer
        if call.hooks.is_request and try_prepay(attempt, outer[0]):
            await _start_prepaid(attempt, call, outer[0])
            return
        demand = nested_demand(demand, outer)
    elif permit := limiter.try_acquire(backend, demand):
        attempt.permit = permit
        return
    if attempt.state.has_slots:
        name = reports.name_of(attempt.state, call.fn)
        answer = await watched_acquire(limiter, backend, demand, deadline, name, call)
    else:
        answer = await limiter.acquire(backend, demand, deadline)
    match answer:  # not `isinstance`: an interrupt in a call would lose the permit
        case None | Rejected():
            attempt.rejected = answer
        case _:
            attempt.permit = answer


async def _start_prepaid(attempt: AttemptScope, call: GuardedCall, outer: AttemptScope) -> None:
    """Takes the outer attempt's place. Its cost is this call's, which a retry pays again."""
    cost = outer.permit.demand.amounts if outer.permit else None
    call.demand = call.demand._replace(amounts=call.demand.amounts or cost)
    if not isinstance(answer := await charge_late_request(attempt, call), Permit):
        attempt.release(None)
        attempt.permit, attempt.rejected = None, answer
