"""Charges the hops of an attempt: its requests after the first, as for a redirect."""

from math import inf

from letup.core.limits.limit import Rejected
from letup.core.retry.state import StopReason
from letup.errors import DeadlineExceeded
from letup.guard import state_of
from letup.http.adapters.call import HttpCall
from letup.runtime.calls.attempt import GuardedAttempt
from letup.runtime.calls.guarded_call import circuit_open
from letup.runtime.calls.recharge import charge_further_request, holds_back_requests
from letup.runtime.scope import innermost
from letup.runtime.state import GuardState


async def before_hop(url: object) -> None:
    """As `charge_hop`, for a client that reports an attempt's first request too."""
    if isinstance(attempt := innermost.get(), GuardedAttempt):
        if attempt.has_sent:
            await charge_hop(url)
        attempt.has_sent = True


async def charge_hop(url: object) -> None:
    """Waits until the guard of `url` allows the running attempt one more request."""
    attempt = innermost.get()
    if not (isinstance(attempt, GuardedAttempt) and attempt.open):
        return
    if isinstance(request := attempt.call.hooks, HttpCall):
        await _wait_for_permit(attempt, state_of(request.adapter.guard_for(url)))
        request.start_time_limit()


async def _wait_for_permit(attempt: GuardedAttempt, state: GuardState) -> None:
    """Waits for the limits of `state`. The attempt's timeout stops meanwhile."""
    call, clock = attempt.call, state.clock
    limiter = state.limiter_for(call.key)
    if limiter is None or not holds_back_requests(state, limiter):
        return
    began = clock.time()
    attempt.leave()
    try:
        answer = await charge_further_request(attempt, call, limiter)
        later = inf if answer is None else attempt.expires + clock.time() - began
        attempt.expires = call.expires = min(later, call.deadline)
    finally:
        attempt.enter()
    if answer is None:
        error = DeadlineExceeded("the deadline leaves no time for the next request")
        error._expired = call.deadline
        raise error
    if isinstance(answer, Rejected):
        reason = StopReason.OUTAGE if answer.outage else StopReason.BREAKER
        raise circuit_open(reason.value, call.attempts, answer)
